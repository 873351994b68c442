//! A training step ends at the optimizer, and a serving step at the sampler.

use rustc_hash::FxHashSet;

use super::inferred::{Iterations, after_set_up, duration_of};
use super::marks::submitted_at;
use super::{StepBasis, layers};
use crate::analysis::name_matcher::NameMatcher;
use crate::analysis::serving::kernels::{Traits, traits};
use crate::base::intervals::Intervals;
use crate::base::time::{Nanos, Span};
use crate::config::{Config, KernelClass, StepPatterns};
use crate::model::{Kernel, Layer, Profile};

/// Whether each kernel is of the optimizer: by its name, or by the annotation around its launch.
pub fn of_optimizer(profile: &Profile, kernels: &[Kernel], patterns: &StepPatterns) -> Vec<bool> {
    let mut matcher = NameMatcher::of_list(&profile.names, &patterns.optimizers);
    let annotations = profile.host.events(Layer::Operator).map(|(_, event)| event);
    let annotated: Intervals =
        annotations.filter(|event| matcher.matches(event.name)).map(|event| event.span).collect();
    let is_annotated = |kernel: &Kernel| {
        let launch = submitted_at(profile, &kernel.task);
        launch.is_some_and(|at| annotated.within(Span::at(at, Nanos(1))).next().is_some())
    };
    let is_optimizer = |kernel: &Kernel| {
        matcher.matches(kernel.op_type.or(kernel.task.name))
            || !annotated.is_empty() && is_annotated(kernel)
    };
    kernels.iter().map(is_optimizer).collect()
}

pub fn ended_by_optimizer(
    profile: &Profile,
    kernels: &[Kernel],
    patterns: &StepPatterns,
) -> Option<Iterations> {
    let (bounds, _) = cut_after(kernels, &of_optimizer(profile, kernels, patterns), |_| false)?;
    Some(Iterations::between(StepBasis::Optimizer, &bounds))
}

/// The same kernels serve other ends too, so they count only after a pass through layers.
pub fn ended_by_sampler(
    profile: &Profile,
    kernels: &[Kernel],
    classes: &[KernelClass],
    config: &Config,
) -> Option<Iterations> {
    let traits = traits(profile, kernels, classes, config);
    let mut is_end = Vec::from_iter(traits.iter().map(|it| it.samples));
    if !is_end.contains(&true) {
        return None;
    }
    end_dummy_batches(&traits, &mut is_end);
    let opens_pass =
        |at: usize| traits[at..].iter().take_while(|it| !it.is_product).any(|it| it.embeds);
    let (mut bounds, pass) = cut_after(kernels, &is_end, opens_pass)?;
    join_drafts(&traits, &mut bounds);
    layers::has_layers(pass).then(|| Iterations::between(StepBasis::Sampler, &bounds))
}

/// A pass that samples nothing ends where the next begins: as long before that one's embedding as
/// the first step that follows a sampler does.
fn end_dummy_batches(traits: &[Traits], is_end: &mut [bool]) {
    let (mut sampler, mut lead, mut products) = (None, None, 0);
    let mut openings = Vec::new();
    for (index, kernel) in traits.iter().enumerate() {
        if kernel.embeds {
            openings.extend((products > 1).then_some(index));
            let after_sampler = sampler.take().filter(|_| products == 0);
            (lead, products) = (lead.or(after_sampler.map(|at| index - at)), 0);
        }
        if kernel.samples {
            (sampler, products) = (Some(index), 0);
        }
        products += usize::from(kernel.is_product);
    }
    for opening in openings {
        let last_product = traits[..opening].iter().rposition(|it| it.is_product).unwrap_or(0);
        is_end[opening.saturating_sub(lead.unwrap_or(1)).max(last_product)] = true;
    }
}

/// A draft model may have as many kernels as its target, but has far smaller weights.
fn join_drafts(traits: &[Traits], bounds: &mut Vec<usize>) {
    let weight = |pair: &[usize]| -> Option<f32> {
        let pass = traits[pair[0]..pair[1]].split_inclusive(|it| it.samples).next();
        // Without the head, which a dummy batch lacks and which may outweigh a small model.
        let products = pass.unwrap_or_default().iter().filter(|it| it.is_product);
        // Kernels in a graph may have no shapes.
        products.rev().skip(1).map(|it| (it.weight > 0.0).then_some(it.weight)).sum()
    };
    let weights = Vec::from_iter(bounds.windows(2).map(weight));
    let target = weights.iter().flatten().copied().fold(0.0, f32::max);
    let mut weights = weights.into_iter();
    bounds.retain(|_| weights.next().flatten().is_none_or(|weight| 3.0 * weight >= target));
}

/// The bounds of the steps, and a typical pass. A short run of kernels that ends the same way is
/// more of the same step: the next tensor's update, or a draft model's pass.
fn cut_after<'a>(
    kernels: &'a [Kernel],
    is_end: &[bool],
    opens_pass: impl Fn(usize) -> bool,
) -> Option<(Vec<usize>, &'a [Kernel])> {
    const SHORTEST_PASS: usize = 4;
    let ends = (0..kernels.len()).filter(|&index| is_end[index]).map(|index| index + 1);
    let runs: Vec<_> =
        ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end)).collect();
    let covered = runs.last()?.end;

    // By kernels, not by runs, since an optimizer makes thousands of short ones.
    let mut by_length = runs.clone();
    by_length.sort_by_key(|run| run.len());
    let mut seen = 0;
    let typical = by_length.into_iter().find(|run| {
        seen += run.len();
        4 * seen >= 3 * covered
    });
    let typical = typical.filter(|run| run.len() >= SHORTEST_PASS)?;
    let is_pass = |length: usize| 4 * length > typical.len();

    let mut bounds: Vec<usize> =
        runs.iter().filter(|run| is_pass(run.len())).map(|run| run.start).collect();
    let rest = &kernels[covered..];
    if rest.len() > 2 * covered {
        return None;
    }
    let is_alone = bounds.len() == 1;
    let goes_on = is_pass(rest.len()) && begins_like(rest, &kernels[typical.clone()]);
    bounds.push(if is_alone && !goes_on { kernels.len() } else { covered });
    let last = &kernels[bounds[bounds.len() - 2]..bounds[bounds.len() - 1]];
    if is_alone {
        // Set-up lies before the second half of the pass, which says how long a step takes.
        let middle = typical.end - typical.len() / 2;
        let step = duration_of(&kernels[middle..bounds[1]]).scaled(2.0);
        bounds[0] = bounds[0].max(after_set_up(kernels, middle, step));
    } else {
        let first = bounds[0]..bounds[1];
        bounds[0] = bounds[0].max(after_set_up(kernels, first.end - 1, duration_of(last)));
        let fewest = bounds[1..].windows(2).map(|pair| pair[1] - pair[0]).min()?;
        // The capture began inside the first step.
        if 10 * (bounds[1] - bounds[0]) < 9 * fewest && !opens_pass(bounds[0]) {
            bounds.remove(0);
        }
    }
    Some((bounds, &kernels[typical]))
}

/// Whether the kernels after a step's end are the start of another, and not more of that step.
fn begins_like(rest: &[Kernel], pass: &[Kernel]) -> bool {
    let names = |kernels: &[Kernel]| FxHashSet::from_iter(kernels.iter().map(|it| it.task.name));
    let start = names(&pass[..rest.len().min(pass.len())]);
    2 * start.intersection(&names(rest)).count() > start.len()
}
