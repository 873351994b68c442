//! Forward, recomputation, backward or optimizer, for each kernel of a training step.
//!
//! Some kernels run in one phase only. They form runs, and what lies between two runs is shared out.

use std::ops::Range;

use super::Phase;
use super::clues::Clue;
use super::marks::Marked;
use super::operation::Operation;

/// From one telling kernel to the last of the same phase.
struct Run {
    phase: Phase,
    range: Range<usize>,
    /// How many of its kernels tell.
    size: usize,
}

pub fn of(clues: &[Clue], marked: &[Marked], shows_recomputation: bool) -> Vec<Phase> {
    let mut phases = infer(clues);
    let last_backward =
        marked.iter().rposition(|it| it.phase.is_some_and(Phase::is_in_backward_pass));
    for (at, (phase, marked)) in phases.iter_mut().zip(marked).enumerate() {
        *phase = match (marked.phase, *phase) {
            (None, inferred) => inferred,
            (Some(Phase::Backward), Phase::Recomputation) if !shows_recomputation => *phase,
            // Gradients are clipped outside the optimizer's own step.
            (Some(Phase::Forward), Phase::Optimizer) => Phase::Optimizer,
            (Some(Phase::Forward), Phase::Backward) if Some(at) > last_backward => Phase::Optimizer,
            (Some(marked), _) => marked,
        };
    }
    phases
}

fn infer(clues: &[Clue]) -> Vec<Phase> {
    let mut runs = runs(clues);
    find_recomputation(&mut runs, clues);
    let mut phases = vec![Phase::Forward; clues.len()];
    let mut start = 0;
    for (at, run) in runs.iter().enumerate() {
        let gap_until = |end: usize| &clues[run.range.end..end];
        let end = match runs.get(at + 1) {
            Some(next)
                if next.phase != Phase::Optimizer && clues[next.range.start].follows_handover =>
            {
                next.range.start
            }
            Some(next) => run.range.end + share(gap_until(next.range.start), run.phase, next.phase),
            None => clues.len(),
        };
        phases[start..end].fill(run.phase);
        // An optimizer without a fused kernel has no run.
        if at + 1 == runs.len() && run.phase == Phase::Backward {
            let own = share(gap_until(end), run.phase, Phase::Optimizer);
            phases[run.range.end + own..].fill(Phase::Optimizer);
        }
        start = end;
    }
    let zeroed = clues.iter().take_while(|it| it.operation == Operation::Zero).count();
    phases[..zeroed].fill(Phase::Optimizer);
    phases
}

fn runs(clues: &[Clue]) -> Vec<Run> {
    let (mut runs, mut is_cut) = (Vec::<Run>::new(), false);
    for (at, clue) in clues.iter().enumerate() {
        is_cut |= clue.follows_handover || clue.opens_pass;
        let Some(phase) = clue.phase else { continue };
        match runs.last_mut() {
            Some(run) if run.phase == phase && !is_cut => {
                (run.range.end, run.size) = (at + 1, run.size + 1);
            }
            _ => runs.push(Run { phase, range: at..at + 1, size: 1 }),
        }
        is_cut = false;
    }
    runs
}

/// Forward work is done again if it is clearly less than a pass, and leads straight into gradients.
fn find_recomputation(runs: &mut [Run], clues: &[Clue]) {
    let mut pass = 0;
    for at in 0..runs.len().saturating_sub(1) {
        let (run, next) = (&runs[at], &runs[at + 1]);
        if run.phase != Phase::Forward {
            continue;
        }
        let leads_back = next.phase == Phase::Backward
            && !clues[run.range.end..=next.range.start].iter().any(|it| it.follows_handover);
        let embeds = clues[run.range.start].opens_pass;
        match leads_back && !embeds && 5 * run.size <= 3 * pass {
            // The gradients of convolutions are convolutions too.
            true if clues[run.range.clone()].iter().all(|it| it.part.is_none()) => {
                runs[at].phase = Phase::Backward;
            }
            true => runs[at].phase = Phase::Recomputation,
            false => pass = pass.max(run.size),
        }
    }
}

/// How many of the kernels between two runs belong to the first.
fn share(gap: &[Clue], before: Phase, after: Phase) -> usize {
    let products = Vec::from_iter(
        (0..gap.len()).filter(|&at| gap[at].is_product || gap[at].is_expert_product),
    );
    let product = |number: usize| products.get(number).copied().unwrap_or(gap.len());
    if after == Phase::Optimizer {
        // Muon has products of its own, after the gradients' norm.
        let norm = gap.iter().position(|it| it.operation == Operation::Update).unwrap_or(gap.len());
        let from = products.iter().rfind(|&&at| at < norm).map_or(0, |last| last + 1);
        let updates = |it: &Clue| {
            it.is_flat || matches!(it.operation, Operation::Update | Operation::Addcdiv)
        };
        return gap[from..].iter().position(updates).map_or(gap.len(), |at| from + at);
    }
    if let Some(handover) = gap.iter().rposition(|it| it.follows_handover) {
        return handover;
    }
    // For each product of the forward pass, the backward pass has two.
    let third = products.len() / 3;
    match (before, after) {
        (Phase::Optimizer, _) => product(0),
        (Phase::Forward, Phase::Backward) => {
            // The backward pass begins by filling the loss's gradient with ones.
            let from = third.checked_sub(1).map_or(0, product);
            let seed = gap[from..].iter().rposition(|it| it.operation == Operation::Fill);
            seed.map_or(product(third), |at| from + at)
        }
        (Phase::Backward, _) => product(products.len() - third),
        _ => product(third),
    }
}
