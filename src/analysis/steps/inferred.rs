//! Steps of a capture that names none, from the kernels alone. The optimizer and the sampler say
//! where a step ends; failing those, graph launches; failing those, repetition.

use std::ops::Range;

use super::{SetAside, Step, StepBasis, Steps, graphs, layers, passes};
use crate::base::time::{Nanos, Span, Timestamp};
use crate::config::{Config, KernelClass};
use crate::model::{Kernel, Layer, Profile};

/// Each step as positions among the kernels, in order. Other kernels are outside the steps.
pub struct Iterations {
    pub basis: StepBasis,
    pub ranges: Vec<Range<usize>>,
}

impl Iterations {
    /// `bounds` has each step's first kernel, then the position after the last step.
    pub fn between(basis: StepBasis, bounds: &[usize]) -> Self {
        Self { basis, ranges: bounds.windows(2).map(|pair| pair[0]..pair[1]).collect() }
    }
}

/// `whole` is the span of all device work.
pub fn steps(
    profile: &Profile,
    classes: &[KernelClass],
    config: &Config,
    whole: Span,
    opening: Option<Timestamp>,
) -> Steps {
    let all = &profile.device.kernels;
    let first = all.partition_point(|kernel| Some(kernel.task.span.start) < opening);
    let (kernels, classes) = (&all[first..], &classes[first..]);
    let found = passes::ended_by_optimizer(profile, kernels, &config.steps)
        .or_else(|| passes::ended_by_sampler(profile, kernels, classes, config))
        .or_else(|| graphs::launches(profile, kernels))
        .unwrap_or_else(|| layers::or_iterations(profile, kernels));
    let Iterations { basis, ranges } = found;
    if ranges.iter().all(|range| range.len() == kernels.len()) {
        let operators = profile.host.events(Layer::Operator).map(|(_, event)| event.span);
        let step = Step { window: operators.fold(whole, Span::hull), ..Step::default() };
        return Steps::tile(profile, basis, vec![step], opening, |_| Some(0));
    }

    let (mut steps, mut starts) = (Vec::new(), Vec::new());
    let start_of = |index: usize| kernels[index].task.span.start;
    let mut add = |first: usize, id: Option<i64>, until: Timestamp| {
        let set_aside = id.is_none().then_some(SetAside::OutsideIterations);
        let window = Span::new(whole.start, until);
        steps.push(Step { id, window, inferred: true, set_aside, ..Step::default() });
        starts.push(start_of(first));
    };
    let mut next = 0;
    for (range, id) in ranges.iter().zip(1..) {
        if next < range.start {
            // The pause after set-up is part of it. Repetition cannot tell set-up from the end of
            // an earlier iteration, so there the first step keeps the pause.
            let until = if basis.is_repetition() { whole.start } else { start_of(range.start) };
            add(next, None, until);
        }
        add(range.start, Some(id), whole.start);
        next = range.end;
    }
    if next < kernels.len() {
        add(next, None, whole.start);
    }
    Steps::tile(profile, basis, steps, opening, |task| {
        Some(starts[1..].partition_point(|&start| start <= task.span.start))
    })
}

/// The idle time before a kernel.
pub fn pause_before(kernels: &[Kernel], index: usize) -> Nanos {
    let end = index.checked_sub(1).map(|before| kernels[before].task.span.end);
    end.map_or(Nanos::ZERO, |end| kernels[index].task.span.start - end)
}

pub fn duration_of(kernels: &[Kernel]) -> Nanos {
    kernels.iter().map(|kernel| kernel.task.span).reduce(Span::hull).unwrap_or_default().duration()
}

/// The first kernel after set-up: loading, initialising and compiling leave the device idle for
/// far longer than a step takes. Only pauses up to the kernel at `last` count.
pub fn after_set_up(kernels: &[Kernel], last: usize, step: Nanos) -> usize {
    const LONG_PAUSE: Nanos = Nanos(500_000_000);
    let is_long = |&index: &usize| pause_before(kernels, index) >= LONG_PAUSE.max(step.scaled(5.0));
    (1..=last).rev().find(is_long).unwrap_or(0)
}
