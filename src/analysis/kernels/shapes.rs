//! A profile's kernels by name and shapes, each with its work and its judgement.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::counters::cube_cycles_column;
use super::judgement::{Judgement, Thresholds};
use super::measured::Measured;
use super::operators;
use super::peak::{Basis, Figure, Peak, flops_per_cycle};
use super::pipes::{Pipe, PipeColumns};
use super::products::Layouts;
use super::tensors::tensors;
use super::work::{Work, Workload};
use crate::analysis::Analysis;
use crate::base::parallel::get_or_make;
use crate::base::stats::{median_time, quantile};
use crate::base::time::Nanos;
use crate::config::Config;
use crate::model::{EventId, Kernel, Name, Profile, Tensors};

/// In GB/s. No cache is this fast, so a kernel that seems to be touches only a part of its tensors.
const IMPOSSIBLE_BANDWIDTH: f64 = 10_000.0;
/// A kernel that moves this many bytes gets most of them from memory, and not from a cache.
const BEYOND_CACHES: f64 = (384 << 20) as f64;

pub struct KernelShapes {
    pub peak: Peak,
    /// The costliest first.
    pub all: Vec<KernelShape>,
}

/// The calls of one kernel with one set of shapes and blocks.
pub struct KernelShape {
    /// In start order.
    pub calls: Vec<Call>,
    /// How many of the first calls are warm-up.
    pub warm_up: usize,
    /// The kernel of the median call, as a position in the profile.
    pub typical: usize,
    /// Its operator type, or the framework's operator where the shapes are that operator's.
    pub op_type: Name,
    pub inputs: Tensors,
    /// Of such an operator, where they decide its work: strides, padding and the like.
    pub arguments: Name,
    pub measured: Measured,
    pub judgement: Judgement,
}

/// One kernel. Where only the framework's operator has shapes, it is all that the operator
/// launched, and `kernel` is the longest of those.
#[derive(Clone, Copy)]
pub struct Call {
    pub kernel: usize,
    pub time: Nanos,
}

/// The name, inputs, outputs, blocks, and an operator's other arguments.
type Key = (Name, Tensors, Tensors, u32, Name);

impl Analysis<'_> {
    /// Of the steps that count. It is worked out once, for all checks.
    pub fn kernel_shapes(&self, config: &Config) -> &KernelShapes {
        let counted = || self.kernels().map(|(index, _)| index);
        get_or_make(&self.kernel_shapes, || KernelShapes::of(self.profile, counted(), config))
    }
}

impl KernelShapes {
    /// `selected` are positions in the profile's kernels, in order.
    pub fn of(profile: &Profile, selected: impl Iterator<Item = usize>, config: &Config) -> Self {
        let kernels = &profile.device.kernels;
        let groups = group(profile, selected);
        let (columns, layouts) = (PipeColumns::of(profile), layouts(profile, groups.keys()));
        let cube_cycles = cube_cycles_column(profile);
        let shape = |((name, inputs, .., arguments), (calls, of_operator)): (
            Key,
            (Vec<Call>, Option<Work>),
        )| {
            let times = Vec::from_iter(calls.iter().map(|call| call.time));
            let warm_up = warm_up_calls(&times);
            let mut steady = calls[warm_up..].to_vec();
            let middle = steady.len() / 2;
            let typical =
                steady.select_nth_unstable_by_key(middle, |it| (it.time, it.kernel)).1.kernel;
            let kernel = &kernels[typical];
            let op_type = if name != kernel.task.name { name } else { kernel.op_type };
            let label = profile.names.readable(op_type.or(name));
            let work = of_operator.or_else(|| match inputs == kernel.inputs {
                true => own_work(profile, &label, kernel, &layouts),
                false => Some(Work::default()),
            });
            let mut measured = Measured {
                time: median_time(times[warm_up..].iter().copied()),
                core: kernel.core,
                blocks: kernel.blocks,
                workload: work.as_ref().map_or_else(|| Workload::of(&label), |it| it.workload),
                work,
                pipes: columns.as_ref().and_then(|columns| columns.pipes(kernel)),
                board: None,
            };
            let cycles = cube_cycles.and_then(|it| profile.counters.get(kernel, it));
            hold_to_counters(&mut measured, cycles);
            let judgement = Judgement::default();
            KernelShape { calls, warm_up, typical, op_type, inputs, arguments, measured, judgement }
        };
        let mut all: Vec<KernelShape> = Vec::from_iter(groups).into_par_iter().map(shape).collect();
        all.par_sort_by_cached_key(|shape| Reverse(shape.time()));
        let typical = Vec::from_iter(all.iter().map(|shape| &kernels[shape.typical]));
        let peak = Peak::of(profile, &typical, &config.chip);
        judge(&mut all, &peak, Thresholds::of(config));
        Self { peak, all }
    }
}

impl KernelShape {
    /// Of all calls.
    pub fn time(&self) -> Nanos {
        self.calls.iter().map(|call| call.time).sum()
    }

    /// Its type, or its name if it has none.
    pub fn label(&self, profile: &Profile) -> String {
        let name = profile.device.kernels[self.typical].task.name;
        profile.names.readable(self.op_type.or(name)).into()
    }
}

/// How many of the first calls are clearly slower than nearly all in the second half.
pub fn warm_up_calls(times: &[Nanos]) -> usize {
    let (first, later) = times.split_at(times.len() / 2);
    let mut later = Vec::from_iter(later.iter().map(|time| time.micros()));
    later.sort_unstable_by(f64::total_cmp);
    // One later call is weak evidence of what is usual.
    let slowest = quantile(&later, 0.9) * if later.len() > 1 { 1.05 } else { 2.0 };
    first.iter().take_while(|time| time.micros() > slowest).count()
}

type Groups = IndexMap<Key, (Vec<Call>, Option<Work>), FxBuildHasher>;

/// Kernels without shapes go by those of their operator. Such a group has its work already, if
/// the operator is one whose work can be counted.
fn group(profile: &Profile, selected: impl Iterator<Item = usize>) -> Groups {
    let (kernels, host) = (&profile.device.kernels, &profile.host);
    let asks_operators = kernels.iter().all(|kernel| kernel.inputs.shapes.is_empty());
    let (mut groups, mut works) = (Groups::default(), FxHashMap::<Key, Option<Work>>::default());
    let mut places: FxHashMap<EventId, usize> = FxHashMap::default();
    for index in selected {
        let kernel = &kernels[index];
        let call = Call { kernel: index, time: kernel.task.span.duration() };
        // All kernels of a graph's replay lie under one operator.
        let launch = Some(kernel.task.launch).filter(|it| asks_operators && it.replay.is_none());
        let around = launch.and_then(|it| it.operator).into_iter().flat_map(|it| host.lineage(it));
        let mut shaped = around
            .filter_map(|id| {
                let detail = profile.names.detail(host.event(id).detail);
                let inputs =
                    Tensors { shapes: detail.shapes, types: detail.types, ..Tensors::default() };
                (!inputs.shapes.is_empty()).then_some((id, inputs, detail))
            })
            .peekable();
        let inputs = shaped.peek().map_or(kernel.inputs, |&(_, inputs, _)| inputs);
        let counted = shaped.find_map(|(id, inputs, detail)| {
            let name = host.event(id).name;
            let key = |values| (name, inputs, Tensors::default(), 0, values);
            let count = || operators::work(profile, profile.text(name), detail);
            let work = works.entry(key(detail.values)).or_insert_with(count).clone()?;
            // A scalar such as a learning rate makes no other shape.
            let is_decisive =
                matches!(work.workload, Some(Workload::Convolution | Workload::Attention));
            Some((id, key(if is_decisive { detail.values } else { Name::default() }), work))
        });
        let Some((operator, key, work)) = counted else {
            let key = (kernel.task.name, inputs, kernel.outputs, kernel.blocks, Name::default());
            groups.entry(key).or_default().0.push(call);
            continue;
        };
        let calls = &mut groups.entry(key).or_insert((Vec::new(), Some(work))).0;
        let place = *places.entry(operator).or_insert(calls.len());
        match calls.get_mut(place) {
            Some(whole) if call.time > kernels[whole.kernel].task.span.duration() => {
                *whole = Call { time: whole.time + call.time, ..call }
            }
            Some(whole) => whole.time += call.time,
            None => calls.push(call),
        }
    }
    groups
}

fn layouts<'a>(profile: &Profile, keys: impl Iterator<Item = &'a Key>) -> Layouts {
    let mut layouts = Layouts::default();
    for &(_, inputs, outputs, ..) in keys.filter(|key| profile.text(key.0).contains("TransData")) {
        if let (Some([from]), Some([to])) =
            (tensors(profile, inputs).as_deref(), tensors(profile, outputs).as_deref())
        {
            layouts.add_conversion(from, to);
        }
    }
    layouts
}

fn own_work(profile: &Profile, label: &str, kernel: &Kernel, layouts: &Layouts) -> Option<Work> {
    let side = |lists: Tensors| match lists.shapes.is_empty() {
        true => Some(Vec::new()),
        false => tensors(profile, lists),
    };
    let (inputs, outputs) = (side(kernel.inputs)?, side(kernel.outputs)?);
    (inputs.len() + outputs.len() > 0).then(|| Work::of(label, &inputs, &outputs, layouts))
}

/// Drops counts that the kernel cannot have done, as when its rows are only a capacity.
fn hold_to_counters(measured: &mut Measured, cube_cycles: Option<f64>) {
    let is_too_fast = measured.gb_per_s().is_some_and(|rate| rate > IMPOSSIBLE_BANDWIDTH);
    let busy = measured.pipes.map(|pipes| pipes.ratio(Pipe::Mac)).filter(|&ratio| ratio > 0.0);
    let Some(work) = &mut measured.work else { return };
    let exceeds = |work: &Work| {
        // The ratio has three decimals.
        let most = cube_cycles? * (busy? + 0.001) * flops_per_cycle(&work.data_type)?;
        Some(work.workload.is_some() && work.flops? > 1.1 * most)
    };
    if work.data_type == "float32" && exceeds(work) == Some(true) {
        work.data_type = "hf32".into();
    }
    // Counters may be corrupt, so they do not overrule shapes that leave no doubt.
    let is_doubtful = work.is_upper_bound || work.workload == Some(Workload::Attention);
    if is_too_fast || is_doubtful && exceeds(work) == Some(true) {
        (work.flops, work.bytes) = (None, None);
    }
}

fn judge(shapes: &mut [KernelShape], peak: &Peak, thresholds: Thresholds) {
    let witness = |(at, KernelShape { measured, .. }): (usize, &KernelShape)| {
        let work = measured.work.as_ref().filter(|work| !work.is_upper_bound)?;
        (work.bytes? >= BEYOND_CACHES).then_some((at, measured.gb_per_s()?))
    };
    let mut witnesses = Vec::from_iter(shapes.iter().enumerate().filter_map(witness));
    witnesses.sort_by(|a, b| b.1.total_cmp(&a.1));
    shapes.par_iter_mut().enumerate().with_min_len(256).for_each(|(at, shape)| {
        let KernelShape { measured, judgement, .. } = shape;
        // A shape is never its own roof. Nor is the best other one, which may only write, or reuse
        // what its neighbour left in the cache.
        let others = witnesses.iter().filter(|(other, _)| *other != at);
        let reached = others.clone().nth((others.count() / 2).max(1)).map(|&(_, rate)| rate);
        let achieved = measured.tflops();
        let is_beyond = |work: &Work| {
            let peak = peak.tflops(&work.data_type).filter(|_| work.workload.is_some());
            let is_sure = |it: &Figure| matches!(it.basis, Basis::DeviceRecord | Basis::Counters);
            let peak = peak.filter(|it| work.is_upper_bound || is_sure(it));
            achieved.zip(peak).is_some_and(|(rate, peak)| rate > 1.1 * peak.value)
        };
        if let Some(work) = &mut measured.work {
            if work.data_type == "float32" && is_beyond(work) {
                work.data_type = "hf32".into();
            }
            if is_beyond(work) {
                (work.flops, work.bytes) = (None, None);
            }
        }
        let roof = peak.roof(measured.work.as_ref(), reached);
        *judgement = Judgement::of(measured, roof, peak.cores(measured.core), thresholds);
    });
}
