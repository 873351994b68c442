//! Version 2 of the digest: all that version 1 holds, and what was added since.

mod structure;
mod outline;
mod replay;
mod serving;

use std::mem::take;

use serde::{Deserialize, Serialize};

use self::replay::Replay;
use self::serving::{Batch, Workload};
use self::structure::Model;
use super::v1::{self, Micros, Warning};
use super::{file, step_groups};
use crate::analysis::{self, Bound, Cause, Verdict};
use crate::base::stats::round_to;
use crate::base::wire::{Wire, wire};
use crate::job::summary::totals;
use crate::model;

pub const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct Digest {
    v1: v1::Digest,
    step_basis: Option<StepBasis>,
    step_groups: Vec<StepGroup>,
    /// By step.
    group_of_step: Vec<Option<usize>>,
    kernels_of_step: Vec<usize>,
    top_kernels: Vec<TopKernel>,
    /// The collectives that the vendor lists as kernels.
    kernel_collectives: Vec<KernelCollective>,
    /// By contributor.
    group_of_contributor: Vec<usize>,
    kernel_times: Vec<KernelTime>,
    peak_memory: Option<[u64; 2]>,
    replay: Replay,
    workload: Workload,
    model: Option<Model>,
}

#[derive(Serialize, Deserialize)]
struct KernelCollective {
    /// A position among the timeline's collectives.
    collective: usize,
    role: Role,
    shapes: u32,
}

impl Wire<super::Digest> for Digest {
    fn store(mut digest: super::Digest) -> Self {
        let replay = Replay::take_from(&mut digest);
        let summary = &mut digest.diagnosis.summary;
        let timings = digest.timeline.collectives.iter().enumerate();
        let kernel_collectives = timings.filter_map(|(collective, (_, timing))| {
            let (role, shapes) = (Wire::store(timing.kernel_role?), timing.shapes);
            Some(KernelCollective { collective, role, shapes })
        });
        Self {
            kernel_collectives: kernel_collectives.collect(),
            workload: Workload::take_from(summary),
            model: Wire::store(summary.model.take()),
            step_basis: Wire::store(summary.step_basis),
            step_groups: Wire::store(take(&mut summary.step_groups)),
            group_of_step: summary.steps.iter().map(|step| step.group).collect(),
            top_kernels: Wire::store(take(&mut summary.top_kernels)),
            kernels_of_step: summary.steps.iter().map(|step| step.kernels).collect(),
            group_of_contributor: digest.totals.contributors.iter().map(|it| it.group).collect(),
            kernel_times: Wire::store(take(&mut digest.totals.kernel_times)),
            peak_memory: digest.totals.peak_memory,
            replay,
            v1: Wire::store(digest),
        }
    }

    fn load(self) -> super::Digest {
        let mut digest = self.v1.load();
        let summary = &mut digest.diagnosis.summary;
        self.workload.put_into(summary);
        summary.model = self.model.load();
        summary.step_basis = self.step_basis.load();
        summary.step_groups = self.step_groups.load();
        summary.top_kernels = self.top_kernels.load();
        for (step, group) in summary.steps.iter_mut().zip(self.group_of_step) {
            step.group = group.filter(|&group| group < summary.step_groups.len());
        }
        for KernelCollective { collective, role, shapes } in self.kernel_collectives {
            if let Some((_, timing)) = digest.timeline.collectives.get_mut(collective) {
                (timing.kernel_role, timing.shapes) = (Some(role.load()), shapes);
            }
        }
        for (step, kernels) in summary.steps.iter_mut().zip(self.kernels_of_step) {
            step.kernels = kernels;
        }
        let totals = &mut digest.totals;
        for (contributor, group) in totals.contributors.iter_mut().zip(self.group_of_contributor) {
            contributor.group = group;
        }
        (totals.kernel_times, totals.peak_memory) = (self.kernel_times.load(), self.peak_memory);
        self.replay.put_into(&mut digest);
        digest
    }
}

/// Works out, for a digest of version 1, what its other contents tell.
pub fn upgrade(digest: &mut super::Digest) {
    replay::upgrade(digest);
    let curve = digest.charts.as_ref().and_then(|charts| charts.memory.as_ref());
    digest.totals.peak_memory = curve.map(|curve| curve.peaks());
    let summary = &mut digest.diagnosis.summary;
    let kernels = digest.timeline.costs.iter().filter(|(_, cost)| cost.cause == Cause::Compute);
    let kernels =
        kernels.take(analysis::TopKernel::LISTED).map(|(name, cost)| analysis::TopKernel {
            name: name.clone(),
            op_type: None,
            calls: cost.calls,
            time: cost.time,
            share: round_to(cost.time.share_of(summary.ledger.total()), 6),
        });
    summary.top_kernels = kernels.collect();
    // An unknown verdict may rest on what the capture lacked, which the ledger does not tell.
    if summary.verdict.bound != Bound::Unknown {
        summary.verdict =
            Verdict::of(&summary.ledger, &summary.top_kernels, summary.serving.is_some());
    }
}

wire! {
    pub struct Body for file::Body {
        digests: Vec<Digest>,
        warnings: Vec<Warning>,
    }
    pub enum StepBasis for analysis::StepBasis {
        "marks" => Marks,
        "step_ids" => StepIds,
        "annotations" => Annotations,
        "optimizer" => Optimizer,
        "sampler" => Sampler,
        "graphs" => Graphs,
        "repetition" => Repetition,
        "repetition_or_layers" => RepetitionOrLayers,
        "layers" => Layers,
        "capture" => Capture,
    }
    pub enum Role for model::Role {
        "compute" => Compute,
        "collective" => Collective,
        "carrier" => Carrier,
        "fused_exchange" => FusedExchange,
        "fused_product" => FusedProduct,
    }
    pub struct StepGroup for step_groups::StepGroup {
        batch: Batch,
        count: usize,
        median_us: Micros => median,
        p99_us: Micros => p99,
        graph_share: f64,
        kernels: f64,
        example: String,
        work: GroupWork,
    }
    pub struct GroupWork for step_groups::GroupWork {
        types: Vec<(String, usize)>,
        log_size: Option<f64>,
        inputs: Vec<String>,
    }
    pub struct KernelTime for totals::KernelTime {
        group: usize,
        name: String,
        op_type: String,
        time_us: Micros => time,
    }
    pub struct TopKernel for analysis::TopKernel {
        name: String,
        op_type: Option<String>,
        calls: f64,
        time_us: Micros => time,
        share: f64,
    }
}
