//! What a server, or a mixture of experts, adds to a digest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::TopKernel;
use crate::analysis::{self, SetAside};
use crate::base::wire::{Wire, wire};
use crate::config;
use crate::digest::v1::{Ledger, Micros};
use crate::digest::{ProfileSummary, serving};

#[derive(Serialize, Deserialize)]
pub struct Workload {
    serving: Option<Serving>,
    experts: Option<ExpertLoad>,
    /// By step, for a server.
    batches: Vec<Batch>,
}

impl Workload {
    pub fn take_from(summary: &mut ProfileSummary) -> Self {
        let steps = summary.steps.iter().filter(|_| summary.serving.is_some());
        Self {
            batches: steps.map(|step| Wire::store(step.batch)).collect(),
            serving: Wire::store(summary.serving.take()),
            experts: Wire::store(summary.experts),
        }
    }

    pub fn put_into(self, summary: &mut ProfileSummary) {
        (summary.serving, summary.experts) = (self.serving.load(), self.experts.load());
        for (step, batch) in summary.steps.iter_mut().zip(self.batches) {
            step.batch = batch.load();
            if step.batch.is_waiting() && step.set_aside == Some(SetAside::OutsideIterations) {
                step.set_aside = Some(SetAside::NoRequest);
            }
        }
    }
}

wire! {
    pub struct Serving for serving::Serving {
        engine: Option<String>,
        kinds: Vec<KindSummary>,
        time_per_output_token_us: Option<Micros> => time_per_output_token,
        output_tokens_per_s: Option<f64>,
        speculative: bool,
        latency_by_batch: Vec<BatchLatency>,
    }
    pub struct KindSummary for serving::KindSummary {
        kind: Option<StepKind>,
        count: usize,
        median_us: Micros => median,
        p99_us: Micros => p99,
        time_us: Micros => time,
        graph_share: f64,
        graphs: BTreeMap<GraphUse, usize>,
        batch_size: Option<[u32; 2]>,
        tokens: Option<[u32; 2]>,
        tokens_per_s: Option<f64>,
        ledger: Ledger,
        top_kernels: Vec<TopKernel>,
    }
    pub struct BatchLatency for serving::BatchLatency {
        batch_size: u32,
        graphs: Option<GraphUse>,
        count: usize,
        median_us: Micros => median,
        p99_us: Micros => p99,
    }
    pub struct Batch for serving::BatchSummary {
        kind: Option<StepKind>,
        batch_size: Option<u32>,
        tokens: Option<u32>,
        graphs: Option<GraphUse>,
        context: Option<u32>,
    }
    pub struct ExpertLoad for analysis::ExpertLoad {
        time_us: Micros => time,
        tokens: Option<f64>,
    }
    pub enum StepKind for config::StepKind {
        "prefill" => Prefill,
        "decode" => Decode,
        "mixed" => Mixed,
        "waiting" => Waiting,
    }
    pub enum GraphUse for analysis::GraphUse {
        "whole" => Whole,
        "piecewise" => Piecewise,
        "eager" => Eager,
    }
}
