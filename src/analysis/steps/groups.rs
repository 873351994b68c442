//! Groups of steps that do the same work, judged by their kernels' names and shapes and never by
//! their durations. Medians, jitter and warm-up are taken within a group.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Steps, passes};
use crate::analysis::tensors;
use crate::base::stats::ratio;
use crate::config::{KernelClass, StepKind, StepPatterns};
use crate::model::{Kernel, Name, Profile, Tensors};

/// A step with no more kernels is a benchmark's call, in which any other shape is other work.
pub const BENCHMARK_KERNELS: usize = 16;
/// The share of their kernels that two steps have in common at least.
pub const COMMON_KERNELS: f64 = 0.7;
/// By how much the logarithms of their tensors' sizes differ on average at most.
pub const SIZE_DISTANCE: f64 = 0.1;
/// A step is compared with the first steps of this many groups, the latest first.
const GROUPS_TRIED: usize = 64;

/// What a step's kernels are.
#[derive(Default)]
struct Work {
    /// By type: how many, and a sum over the hashes of their shapes.
    types: FxHashMap<Name, (usize, u64)>,
    kernels: usize,
    from_graphs: usize,
    /// A sum over the kernels.
    log_size: f64,
}

impl Steps {
    /// Numbers the groups in order of appearance.
    pub(in crate::analysis) fn form_groups(&mut self, profile: &Profile, classes: &[KernelClass]) {
        // A lone step has no other to be told from, so only a small one is worth a look.
        let is_lone = self.all.len() < 2 && profile.device.kernels.len() > BENCHMARK_KERNELS;
        self.ignores_shapes = is_lone || self.is_training;
        let work = self.work(profile, classes);
        let mut firsts: Vec<(&Work, Option<StepKind>)> = Vec::new();
        let mut batches = FxHashMap::default();
        let mut known: FxHashMap<u64, usize> = FxHashMap::default();
        for (step, work) in self.all.iter_mut().zip(&work) {
            step.kernels = work.kernels;
            step.graph_share = ratio(work.from_graphs as f64, work.kernels as f64);
            step.log_size = (work.log_size > 0.0).then(|| work.log_size / work.kernels as f64);
            let (kind, graphs) = (step.kind(), step.batch.as_ref().and_then(|it| it.graphs));
            let sized = step.batch.as_ref().filter(|it| it.size.or(it.tokens).is_some());
            let next = firsts.len();
            step.group = match sized {
                Some(batch) => *batches.entry(batch.work()).or_insert(next),
                None => *known.entry(work.hash() ^ scatter((kind, graphs))).or_insert_with(|| {
                    let is_like = |&it: &usize| firsts[it].1 == kind && work.is_like(firsts[it].0);
                    (0..next).rev().take(GROUPS_TRIED).find(is_like).unwrap_or(next)
                }),
            };
            firsts.extend((step.group == next).then_some((work, kind)));
        }
    }

    fn work(&self, profile: &Profile, classes: &[KernelClass]) -> Vec<Work> {
        let mut work: Vec<Work> = self.all.iter().map(|_| Work::default()).collect();
        let mut sizes: FxHashMap<[Name; 2], f64> = FxHashMap::default();
        for ((kernel, step), class) in
            profile.device.kernels.iter().zip(&self.of_kernel).zip(classes)
        {
            let Some(work) = step.map(|step| &mut work[step as usize]) else { continue };
            // Without types, the names of matrix products tell their tiles, which follow the shapes.
            let is_tiled = kernel.op_type.is_empty() && *class != KernelClass::Vector;
            let kind = match self.ignores_shapes && is_tiled {
                true => Name::default(),
                false => kernel.op_type.or(kernel.task.name),
            };
            let (count, shapes) = work.types.entry(kind).or_default();
            *count += 1;
            work.kernels += 1;
            work.from_graphs += usize::from(kernel.task.launch.replay.is_some());
            // Training steps differ in their sequence lengths, and are the same work all the same.
            if !self.ignores_shapes {
                *shapes = shapes.wrapping_add(scatter(kernel.inputs));
                let key = [kernel.inputs.shapes, kernel.outputs.shapes];
                work.log_size += *sizes.entry(key).or_insert_with(|| log_size(profile, kernel));
            }
        }
        work
    }
}

impl Work {
    fn hash(&self) -> u64 {
        self.types.iter().map(scatter).fold(self.from_graphs as u64, u64::wrapping_add)
    }

    fn is_like(&self, other: &Self) -> bool {
        let mean =
            |sum: fn(&Self) -> f64| [self, other].map(|it| ratio(sum(it), it.kernels as f64));
        let ([size, other_size], graph_shares) =
            (mean(|it| it.log_size), mean(|it| it.from_graphs as f64));
        let pairs =
            || self.types.iter().filter_map(|(name, own)| Some((own, other.types.get(name)?)));
        let common: usize = pairs().map(|(own, other)| own.0.min(other.0)).sum();
        let same_shapes = match self.kernels.max(other.kernels) <= BENCHMARK_KERNELS {
            true => pairs().all(|(own, other)| own.0 != other.0 || own.1 == other.1),
            false => (size - other_size).abs() <= SIZE_DISTANCE,
        };
        common as f64 >= COMMON_KERNELS * (self.kernels + other.kernels - common) as f64
            && (graph_shares[0] - graph_shares[1]).abs() < 0.5
            && same_shapes
    }
}

/// A hash that may be added to others, as the order of parallel streams' kernels varies.
fn scatter(value: impl std::hash::Hash) -> u64 {
    let hash = FxBuildHasher.hash_one(value);
    (hash ^ hash >> 29).wrapping_mul(hash | 1)
}

/// The mean logarithm of the sizes of a kernel's tensors.
fn log_size(profile: &Profile, kernel: &Kernel) -> f64 {
    let of = |side: Tensors| tensors(profile, side).unwrap_or_default();
    let all = [of(kernel.inputs), of(kernel.outputs)];
    let sizes = || all.iter().flatten().map(|tensor| tensor.elements().max(1.0).ln());
    ratio(sizes().sum(), sizes().count() as f64)
}

pub(super) fn is_training(profile: &Profile, patterns: &StepPatterns) -> bool {
    const KINDS_IN_A_MODEL: usize = 3;
    let kernels = &profile.device.kernels;
    let types: rustc_hash::FxHashSet<Name> =
        kernels.iter().map(|kernel| kernel.op_type.or(kernel.task.name)).collect();
    let is_backward = |&name: &Name| crate::analysis::kernel_class::is_backward(profile.text(name));
    types.len() >= KINDS_IN_A_MODEL && types.iter().any(is_backward)
        || passes::of_optimizer(profile, kernels, patterns).contains(&true)
}
