//! Captures that time a few kernels in a loop, and the kernels around that loop.

use rustc_hash::{FxHashMap, FxHashSet};

use super::shapes::KernelShape;
use super::tensors::tensors;
use super::work::Access;
use crate::analysis::BENCHMARK_KERNELS;
use crate::base::time::Nanos;
use crate::model::{Kernel, Profile};

/// A flat buffer of this many bytes is there to empty the L2 cache.
const FLUSH_BYTES: f64 = (64 << 20) as f64;

const LOOP_CALLS: usize = 3;

/// Whether it has few kinds of kernel, and no collectives.
pub fn is_benchmark(profile: &Profile) -> bool {
    let kinds = profile.device.kernels.iter().map(|it| it.op_type.or(it.task.name));
    let kinds = FxHashSet::from_iter(kinds).len();
    (1..=BENCHMARK_KERNELS).contains(&kinds) && profile.device.collectives.is_empty()
}

/// How many kernels a benchmark of a graph runs eagerly, to warm up, before it only replays.
pub fn before_replays(profile: &Profile) -> usize {
    let is_replayed = |it: &Kernel| it.task.model.is_some() || it.task.launch.replay.is_some();
    let kernels = &profile.device.kernels;
    let first = kernels.iter().position(is_replayed).unwrap_or(0);
    let replays = || kernels[first..].iter().filter(|it| is_replayed(it)).count();
    if is_benchmark(profile) && 2 * replays() > kernels.len() - first { first } else { 0 }
}

/// By shape: whether it only makes a benchmark's inputs, empties the cache or checks the results.
pub fn harness(profile: &Profile, shapes: &[KernelShape]) -> Vec<bool> {
    let none = vec![false; shapes.len()];
    if !is_benchmark(profile) {
        return none;
    }
    let labels = Vec::from_iter(shapes.iter().map(|shape| shape.label(profile)));
    let serves = |(shape, label): (&KernelShape, &String)| {
        let inputs = tensors(profile, shape.inputs).unwrap_or_default();
        let is_flat =
            inputs.first().is_some_and(|it| it.dims.len() == 1 && it.bytes() >= FLUSH_BYTES);
        let flushes =
            is_flat && matches!(Access::of(label), Some(Access::Filling | Access::Reducing));
        flushes || label.contains("Random")
    };
    let mut harness = Vec::from_iter(shapes.iter().zip(&labels).map(serves));

    let mut calls: FxHashMap<&str, usize> = FxHashMap::default();
    let repeats = |&at: &usize| !harness[at] && shapes[at].calls.len() >= LOOP_CALLS;
    let repeating = Vec::from_iter((0..shapes.len()).filter(repeats));
    repeating
        .iter()
        .for_each(|&at| *calls.entry(&labels[at]).or_default() += shapes[at].calls.len());
    let most = calls.values().copied().max().unwrap_or(0);
    let is_rare = |at: usize| {
        let is_housekeeping = Access::of(&labels[at]).is_some();
        match calls.get(labels[at].as_str()) {
            Some(&count) => is_housekeeping && 2 * count < most,
            // A reference runs once or twice, to check the result.
            None => (if is_housekeeping { 2 } else { 4 }) * shapes[at].calls.len() < most,
        }
    };
    // The first call is often apart from the loop, to compile the kernel and check its result.
    let span = |shape: &KernelShape| Some(shape.calls.get(1)?.kernel..shape.calls.last()?.kernel);
    let loops = repeating.iter().filter(|&&at| !is_rare(at)).filter_map(|&at| span(&shapes[at]));
    let loops = Vec::from_iter(loops);
    let in_loops: Nanos = repeating.iter().map(|&at| shapes[at].time()).sum();
    for (at, shape) in shapes.iter().enumerate() {
        let is_looped =
            || shape.calls.iter().any(|call| loops.iter().any(|it| it.contains(&call.kernel)));
        // What takes longer than the loop, and is no housekeeping, may be the point of the capture.
        let is_minor = Access::of(&labels[at]).is_some() || shape.time() < in_loops;
        harness[at] |= is_rare(at) && is_minor && !is_looped();
    }
    // With nothing else in the loop, they are what is timed.
    let most_of = |wanted: bool| {
        let of_kind = shapes.iter().zip(&harness).filter(|(_, it)| **it == wanted);
        of_kind.map(|(shape, _)| shape.calls.len()).max().unwrap_or(0)
    };
    if most_of(false) == 0 || most_of(false) == 1 && most_of(true) > 4 { none } else { harness }
}
