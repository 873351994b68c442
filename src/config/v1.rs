//! Version 1 of the configuration file. Users keep these files: keys may be added here, but none
//! may change or go.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::error::pack;
use crate::base::wire::{Wire, convert, wire};
use crate::config::{self, serving};
use crate::model;

pub const VERSION: u32 = 1;

wire! {
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct Config for config::Config {
        version: Option<u32>,
        priority: Priority,
        chip: Chip,
        checks: BTreeMap<String, BTreeMap<String, f64>>,
        role: Vec<RoleRule>,
        kernel_class: Vec<ClassRule>,
        affinity: Vec<AffinityRule>,
        graph_fusion: Vec<GraphRule>,
        steps: Steps,
        host: Host,
        model: Model,
        serving: Serving,
        engine: Vec<Engine>,
    } without path, keeps_all_evidence;
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct Host for config::HostPatterns {
        compilers: Vec<String>,
        collectives: Vec<String>,
        fallbacks: Vec<String>,
        waiting: Vec<String>,
    }
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct Model for config::ModelPatterns {
        layers: Vec<String>,
        parts: Vec<PartRule>,
    }
    #[serde(deny_unknown_fields)]
    pub struct PartRule for config::PartRule {
        part: ModelPart,
        #[serde(default)] kernels: Vec<String>,
        #[serde(default)] modules: Vec<String>,
    }
    pub enum ModelPart for config::ModelPart {
        "embedding" => Embedding,
        "attention" => Attention,
        "mlp" => Mlp,
        "experts" => Experts,
        "norms" => Norms,
        "head" => Head,
        "loss" => Loss,
        "optimizer" => Optimizer,
        "other" => Other,
    }
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct Serving for config::ServingPatterns {
        cache_kernels: Vec<String>,
        prefill_kernels: Vec<String>,
        decode_kernels: Vec<String>,
        embedding_kernels: Vec<String>,
        expert_kernels: Vec<String>,
        waiting_frames: Vec<String>,
        dummy_frames: Vec<String>,
        draft_frames: Vec<String>,
        batch: Vec<BatchRule>,
    }
    #[serde(deny_unknown_fields)]
    pub struct BatchRule for config::BatchRule {
        pattern: BatchPattern,
        kind: Option<StepKind>,
    }
    pub enum StepKind for config::StepKind {
        "prefill" => Prefill,
        "decode" => Decode,
        "mixed" => Mixed,
        "waiting" => Waiting,
    }
    #[serde(deny_unknown_fields)]
    pub struct Engine for config::Engine {
        name: String,
        device: Option<DeviceKind>,
        #[serde(default)] names: Vec<String>,
        #[serde(default)] options: BTreeMap<Remedy, String>,
    }
    pub enum DeviceKind for serving::DeviceKind {
        "npu" => Npu,
        "gpu" => Gpu,
    }
    pub enum Remedy for config::Remedy {
        "async_scheduling" => AsyncScheduling,
        "enable_graphs" => EnableGraphs,
        "capture_sizes" => CaptureSizes,
        "whole_graph" => WholeGraph,
        "expert_balance" => ExpertBalance,
        "shared_experts" => SharedExperts,
        "request_balance" => RequestBalance,
        "weight_format" => WeightFormat,
        "cpu_binding" => CpuBinding,
        "cpu_collective" => CpuCollective,
        "gc" => Gc,
        "stacks" => Stacks,
    }
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct Steps for config::StepPatterns {
        annotations: Vec<String>,
        optimizers: Vec<String>,
        samplers: Vec<String>,
    }
    #[serde(default, deny_unknown_fields)]
    pub struct Priority for config::PriorityShares {
        high: f64,
        medium: f64,
        low: f64,
    }
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct Chip for config::ChipSpec {
        cube_cores: Option<u32>,
        vector_cores: Option<u32>,
        megahertz: Option<f64>,
        memory_gb_per_s: Option<f64>,
        tflops: BTreeMap<String, f64>,
    }
    #[serde(deny_unknown_fields)]
    pub struct RoleRule for model::RoleRule {
        role: Role,
        #[serde(default)] names: Vec<String>,
        #[serde(default)] types: Vec<String>,
        #[serde(default)] cores: Vec<String>,
    }
    pub enum Role for model::Role {
        "compute" => Compute,
        "collective" => Collective,
        "carrier" => Carrier,
        "fused_exchange" => FusedExchange,
        "fused_product" => FusedProduct,
    }
    #[serde(deny_unknown_fields)]
    pub struct ClassRule for config::ClassRule {
        class: KernelClass,
        #[serde(default)] names: Vec<String>,
        #[serde(default)] types: Vec<String>,
        #[serde(default)] operators: Vec<String>,
    }
    pub enum KernelClass for config::KernelClass {
        "flash_attention" => FlashAttention,
        "paged_attention" => PagedAttention,
        "conv" => Conv,
        "matmul" => Matmul,
        "fused_communication" => FusedCommunication,
        "vector" => Vector,
        "tensor_move" => TensorMove,
        "other_cube" => OtherCube,
        "other" => Other,
    }
    #[serde(deny_unknown_fields)]
    pub struct AffinityRule for config::AffinityRule {
        api: String,
        #[serde(default)] sequences: Vec<Chain>,
        optimizer: Option<String>,
    }
    #[serde(deny_unknown_fields)]
    pub struct GraphRule for config::GraphRule {
        chain: Chain,
        fan_in: Option<usize>,
        shortcut: Option<[usize; 2]>,
    }
}

impl Default for Priority {
    fn default() -> Self {
        Self::store(config::PriorityShares::default())
    }
}

/// It is parsed while the file is read, so that an error has a line number.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Chain(config::Chain);
convert!(Chain, config::Chain, |chain| Chain(chain), |chain| chain.0);

impl TryFrom<String> for Chain {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        config::Chain::parse(text).map(Self).map_err(pack)
    }
}

impl Serialize for Chain {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.text)
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct BatchPattern(serving::BatchPattern);
convert!(BatchPattern, serving::BatchPattern, |it| BatchPattern(it), |it| it.0);

impl TryFrom<String> for BatchPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        serving::BatchPattern::parse(&text).map(Self).map_err(pack)
    }
}

impl Serialize for BatchPattern {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.0.as_str())
    }
}
