//! How alike the work of two captures' groups of steps is, by their kernels and shapes.

use std::hash::Hash;

use crate::analysis::{COMMON_KERNELS, SIZE_DISTANCE};
use crate::base::stats::ratio;
use crate::digest::StepGroup;

/// Equal for groups whose work cannot be told apart.
pub fn key(group: &StepGroup) -> impl Hash + Eq {
    let work = &group.work;
    (
        group.batch.kind,
        &work.types,
        &work.inputs,
        work.log_size.map(f64::to_bits),
        is_replayed(group),
    )
}

/// A kind that is unknown may be any.
pub fn is_same_kind(a: &StepGroup, b: &StepGroup) -> bool {
    a.batch.kind.zip(b.batch.kind).is_none_or(|(a, b)| a == b)
}

pub fn run_like_kernels(a: &StepGroup, b: &StepGroup) -> bool {
    common_share(a, b) >= COMMON_KERNELS
}

/// `None` if they do other work. A replay is far from an eager step, but still like it.
pub fn distance(a: &StepGroup, b: &StepGroup) -> Option<f64> {
    let by_graphs = if is_replayed(a) == is_replayed(b) { 0.0 } else { 1.0 };
    (is_same_kind(a, b) && run_like_kernels(a, b) && !differ_in_size(a, b))
        .then(|| by_graphs + size_distance(a, b) + 1.0 - common_share(a, b))
}

/// Whether the program is the same and its inputs are not.
pub fn has_other_inputs(a: &StepGroup, b: &StepGroup) -> bool {
    const SAME_KERNELS: f64 = 0.95;
    common_share(a, b) >= SAME_KERNELS && is_replayed(a) == is_replayed(b) && differ_in_size(a, b)
}

fn is_replayed(group: &StepGroup) -> bool {
    group.graph_share >= 0.5
}

/// For a benchmark's call, any other size is other work.
fn differ_in_size(a: &StepGroup, b: &StepGroup) -> bool {
    let is_call = !a.work.inputs.is_empty() && a.work.inputs.len() == b.work.inputs.len();
    size_distance(a, b) > if is_call { 1e-9 } else { SIZE_DISTANCE }
}

fn size_distance(a: &StepGroup, b: &StepGroup) -> f64 {
    a.work.log_size.zip(b.work.log_size).map_or(0.0, |(a, b)| (a - b).abs())
}

/// The kernels that both run, as a share of those that either runs.
fn common_share(a: &StepGroup, b: &StepGroup) -> f64 {
    let [a, b] = [a, b].map(|group| &group.work.types);
    let in_both = |(name, count): &(String, usize)| {
        b.iter().find(|other| other.0 == *name).map(|other| other.1.min(*count))
    };
    let common: usize = a.iter().filter_map(in_both).sum();
    let all: usize = a.iter().chain(b).map(|(_, count)| count).sum();
    if all == 0 { 1.0 } else { ratio(common as f64, all.saturating_sub(common) as f64) }
}
