//! What a report says of a rank's model. It is of the main group of steps, as unlike steps are
//! never averaged.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::rates::{CubeWork, PeakUse, Rates, Tally, cube_work, fused_work};
use super::siblings::{LayerTime, Layers, UnlikeLayer};
use super::{Label, ModelPass, Phase, Structure};
use crate::analysis::{Analysis, Figure, Ledger, function_name};
use crate::base::stats::round_to;
use crate::base::text::clip;
use crate::base::time::Nanos;
use crate::config::{Config, KernelClass, ModelPart};
use crate::model::{Name, Profile, Task};

/// Steps with this many passes together are enough to choose a typical one from.
const PASSES_KEPT: usize = 512;

/// Times are those of kernels, per step, in the first of `step_groups`.
#[derive(Clone, Debug, Default, Serialize, schemars::JsonSchema)]
pub struct ModelSummary {
    /// Those that this rank runs. Zero if none are found.
    pub layers: usize,
    /// The forward passes of a step.
    pub micro_batches: usize,
    /// What comes from the order and the names of kernels, and not from host events or ranges.
    pub inferred: Vec<Inferred>,
    #[serde(rename = "phases_us")]
    pub phases: BTreeMap<Phase, Nanos>,
    #[serde(rename = "parts_us")]
    pub part_times: BTreeMap<ModelPart, Nanos>,
    /// Over the whole step.
    #[serde(flatten)]
    pub rates: Rates,
    /// For the data type of the largest product.
    pub peak_tflops: Option<Figure>,
    /// The share of kernel time in products whose FLOPs the shapes do not settle.
    pub without_shapes_share: f64,
    pub peak_use: Option<PeakUse>,
    pub parts: Vec<PartSummary>,
    pub by_layer: Vec<LayerTime>,
    pub unlike_layers: Vec<UnlikeLayer>,
    /// Of a pipeline's first steps.
    #[serde(skip)]
    pub passes: Vec<StepPasses>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Inferred {
    Phases,
    Layers,
    Parts,
}

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct PartSummary {
    pub part: ModelPart,
    #[serde(rename = "phases_us")]
    pub phases: BTreeMap<Phase, Nanos>,
    /// Over the time of its own kernels.
    #[serde(flatten)]
    pub rates: Rates,
    /// Its costliest types of kernel.
    #[serde(rename = "kernels_us")]
    pub kernels: Vec<(String, Nanos)>,
}

#[derive(Clone, Debug)]
pub struct StepPasses {
    pub step: Option<i64>,
    pub passes: Vec<ModelPass>,
}

#[derive(Default)]
struct PartTally {
    phases: BTreeMap<Phase, Nanos>,
    work: Tally,
    kernels: FxHashMap<Name, Nanos>,
}

#[derive(Default)]
struct Tallies {
    parts: BTreeMap<ModelPart, PartTally>,
    layers: Layers,
    work: Tally,
    time: Nanos,
    /// The time whose phase is marked, and that whose part is.
    marked: [Nanos; 2],
}

impl ModelSummary {
    /// `None` without kernels.
    pub fn of(analysis: &Analysis, config: &Config) -> Option<Self> {
        let (structure, steps) = (analysis.structure(config), &analysis.steps);
        let tallies = Tallies::of(analysis, config);
        tallies.time.is_positive().then_some(())?;
        let count = steps.main_group().count();
        let own = || steps.main_group().map(|(at, step)| (step, &structure.steps[at]));
        let mut by_layers = Vec::from_iter(own().map(|it| it.1));
        by_layers.sort_by_key(|it| (it.layers, it.passes.len()));
        let typical = by_layers[count / 2];

        let mut phases = BTreeMap::new();
        for (&phase, &time) in tallies.parts.values().flat_map(|it| &it.phases) {
            *phases.entry(phase).or_default() += time;
        }
        let [of_phases, of_parts] = tallies.marked.map(|it| it.share_of(tallies.time));
        let inferred = [
            (Inferred::Phases, steps.is_training && of_phases < 0.9),
            (Inferred::Layers, typical.layers > 0 && !typical.has_marked_layers),
            (Inferred::Parts, tallies.parts.len() > 1 && of_parts < 0.5),
        ];
        let mut ledger = Ledger::default();
        for (cause, time) in own().flat_map(|it| it.0.ledger.iter()) {
            ledger[cause] += time;
        }
        let kept = PASSES_KEPT.div_ceil(typical.passes.len().max(1));
        let passes = own().filter(|it| it.1.is_in_pipeline).take(kept);
        let passes =
            passes.map(|(step, it)| StepPasses { step: step.id, passes: it.passes.clone() });
        let parts =
            tallies.parts.iter().map(|(&part, it)| it.summary(part, count, analysis.profile));
        let parts = Vec::from_iter(parts);
        let forward = typical.passes.iter().filter(|it| !it.is_backward);
        Some(Self {
            layers: typical.layers,
            micro_batches: forward
                .map(|it| usize::from(it.micro_batch) + 1)
                .max()
                .unwrap_or_default(),
            inferred: inferred.into_iter().filter(|it| it.1).map(|it| it.0).collect(),
            phases: per_step(&phases, count),
            part_times: parts.iter().map(|it| (it.part, it.time())).collect(),
            rates: tallies.work.rates(ledger.total()),
            peak_tflops: tallies.work.peak(),
            without_shapes_share: round_to(tallies.work.uncounted().share_of(tallies.time), 6),
            peak_use: tallies.work.peak_use(&ledger),
            parts,
            by_layer: tallies.layers.times(count),
            unlike_layers: tallies.layers.unlike(count, analysis.profile),
            passes: passes.collect(),
        })
    }

    pub fn time(&self) -> Nanos {
        self.part_times.values().copied().sum()
    }

    pub fn time_of(&self, part: ModelPart) -> Nanos {
        self.part_times.get(&part).copied().unwrap_or_default()
    }

    /// Whether it is more than one heap of kernels.
    pub fn has_structure(&self) -> bool {
        self.layers > 0 || self.phases.len() > 1
    }
}

impl PartSummary {
    pub fn time(&self) -> Nanos {
        self.phases.values().copied().sum()
    }
}

fn per_step(totals: &BTreeMap<Phase, Nanos>, steps: usize) -> BTreeMap<Phase, Nanos> {
    totals.iter().map(|(&phase, time)| (phase, time.per(steps))).collect()
}

pub(super) fn short_name(profile: &Profile, name: Name) -> String {
    clip(&function_name(&profile.names.readable(name)), 60)
}

impl Tallies {
    fn of(analysis: &Analysis, config: &Config) -> Self {
        let (device, steps) = (&analysis.profile.device, &analysis.steps);
        let Structure { labels, fused, .. } = analysis.structure(config);
        let is_main = |step: Option<u32>| {
            steps.counts(step) && step.is_some_and(|step| steps.all[step as usize].group == 0)
        };
        let without_shapes =
            |task: &Task| CubeWork { flops: None, peak: None, time: task.span.duration() };
        let shapes = analysis.kernel_shapes(config);
        let works = cube_work(shapes, device.kernels.len());
        // An operator's lesser kernels have no call of their own.
        let mut has_call = vec![false; works.len()];
        shapes.all.iter().flat_map(|it| &it.calls).for_each(|call| has_call[call.kernel] = true);
        let mut tallies = Self::default();
        for (index, kernel) in device.kernels.iter().enumerate() {
            let Some(label) = labels[index].filter(|_| is_main(steps.of_kernel[index])) else {
                continue;
            };
            use KernelClass::{Conv, FlashAttention, Matmul, PagedAttention};
            let is_product =
                matches!(analysis.classes[index], Matmul | Conv | FlashAttention | PagedAttention)
                    && analysis.profile.info.is_gpu()
                    && has_call[index];
            let work = works[index].or(is_product.then(|| without_shapes(&kernel.task)));
            tallies.add(
                label,
                kernel.op_type.or(kernel.task.name),
                kernel.task.span.duration(),
                work,
            );
        }
        for (at, (it, &step)) in device.collectives.iter().zip(&steps.of_collective).enumerate() {
            let Some(&label) = fused.get(&at).filter(|_| is_main(step)) else { continue };
            let work = it.kernel.as_deref().and_then(|it| fused_work(analysis.profile, it, shapes));
            let work = work.or(Some(without_shapes(&it.task)));
            tallies.add(label, it.op_type.or(it.task.name), it.task.span.duration(), work);
        }
        tallies
    }

    fn add(&mut self, label: Label, op_type: Name, time: Nanos, work: Option<CubeWork>) {
        let part = self.parts.entry(label.part).or_default();
        *part.phases.entry(label.phase).or_default() += time;
        *part.kernels.entry(op_type).or_default() += time;
        if let Some(work) = work {
            let is_repeated = label.phase == Phase::Recomputation;
            part.work.add(work, is_repeated);
            self.work.add(work, is_repeated);
        }
        label.layer.inspect(|&layer| self.layers.add(layer.into(), label.phase, op_type, time));
        self.time += time;
        let marks = [label.has_marked_phase, label.has_marked_part];
        self.marked.iter_mut().zip(marks).filter(|it| it.1).for_each(|(sum, _)| *sum += time);
    }
}

impl PartTally {
    fn summary(&self, part: ModelPart, steps: usize, profile: &Profile) -> PartSummary {
        const LISTED: usize = 3;
        let mut types = Vec::from_iter(self.kernels.iter().map(|(&name, &time)| (name, time)));
        types.sort_unstable_by_key(|&(name, time)| (std::cmp::Reverse(time), profile.text(name)));
        let listed = types.into_iter().take(LISTED);
        PartSummary {
            part,
            phases: per_step(&self.phases, steps),
            rates: self.work.rates(self.phases.values().copied().sum()),
            kernels: listed
                .map(|(name, time)| (short_name(profile, name), time.per(steps)))
                .collect(),
        }
    }
}
