//! What a rank's model adds to a digest.

use std::collections::BTreeMap;

use crate::base::wire::wire;
use crate::digest::v1::{Micros, Span};
use crate::{analysis, config};

wire! {
    pub struct Model for analysis::ModelSummary {
        layers: usize,
        micro_batches: usize,
        inferred: Vec<Inferred>,
        phases_us: BTreeMap<Phase, Micros> => phases,
        parts_us: BTreeMap<Part, Micros> => part_times,
        rates: Rates,
        peak_tflops: Option<Figure>,
        without_shapes_share: f64,
        peak_use: Option<PeakUse>,
        parts: Vec<PartSummary>,
        by_layer: Vec<LayerTime>,
        unlike_layers: Vec<UnlikeLayer>,
        passes: Vec<StepPasses>,
    }
    pub struct Rates for analysis::Rates {
        tflops: Option<f64>,
        mfu: Option<f64>,
    }
    pub struct Figure for analysis::Figure {
        value: f64,
        basis: Basis,
    }
    pub struct PeakUse for analysis::PeakUse {
        useful: f64,
        recomputation: f64,
        slow_products: f64,
        products_without_shapes: f64,
        other_kernels: f64,
        communication: f64,
        idle: f64,
    }
    pub struct PartSummary for analysis::PartSummary {
        part: Part,
        phases_us: BTreeMap<Phase, Micros> => phases,
        rates: Rates,
        kernels_us: Vec<(String, Micros)> => kernels,
    }
    pub struct LayerTime for analysis::LayerTime {
        forward_us: Micros => forward,
        backward_us: Micros => backward,
    }
    pub struct UnlikeLayer for analysis::UnlikeLayer {
        layer: usize,
        time_us: Micros => time,
        usual_us: Micros => usual,
        has_same_kernels: bool,
        kernel: String,
    }
    pub struct StepPasses for analysis::StepPasses {
        step: Option<i64>,
        passes: Vec<Pass>,
    }
    pub struct Pass for analysis::ModelPass {
        is_backward: bool,
        micro_batch: u16,
        span: Span,
        is_at_an_end: bool,
    }
    pub enum Inferred for analysis::Inferred {
        "phases" => Phases,
        "layers" => Layers,
        "parts" => Parts,
    }
    pub enum Phase for analysis::Phase {
        "forward" => Forward,
        "recomputation" => Recomputation,
        "backward" => Backward,
        "optimizer" => Optimizer,
    }
    pub enum Part for config::ModelPart {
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
    pub enum Basis for analysis::Basis {
        "config" => Config,
        "device_record" => DeviceRecord,
        "counters" => Counters,
        "counters_at_least" => CountersAtLeast,
        "other_shapes" => OtherShapes,
        "slowest_of_kind" => SlowestOfKind,
    }
}
