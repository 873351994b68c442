//! Chains of plain kernels that are one well-known operation.

use std::ops::Range;

use super::clues::Clue;
use super::operation::Operation::{self, *};
use super::{Label, Phase};
use crate::config::ModelPart;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Pattern {
    CrossEntropy,
    Attention,
    RmsNorm,
    LayerNorm,
    Rope,
    /// The cosines and sines of RoPE, worked out again in every layer.
    RopeTables,
    SwiGlu,
    Adam,
}

pub struct Unfused {
    pub pattern: Pattern,
    /// What one fused kernel would replace, as positions in the profile. Products are left out.
    pub kernels: Vec<usize>,
}

/// An operation, and whether it may be absent.
type Link = (Operation, bool);

const fn need(operation: Operation) -> Link {
    (operation, false)
}

const fn maybe(operation: Operation) -> Link {
    (operation, true)
}

/// The pattern, a rare kernel in it, and what lies before and after that, both from the inside out.
const CHAINS: [(Pattern, Operation, &[Link], &[Link]); 6] = [
    (
        Pattern::LayerNorm,
        Rsqrt,
        &[maybe(Add), need(Mean), need(Pow), need(Sub), need(Mean)],
        &[need(Mul), maybe(Mul), maybe(Add)],
    ),
    (Pattern::RmsNorm, Rsqrt, &[maybe(Add), need(Mean), need(Pow)], &[need(Mul), maybe(Mul)]),
    (Pattern::Rope, Neg, &[maybe(Mul)], &[need(Concat), need(Mul), maybe(Mul), need(Add)]),
    (Pattern::RopeTables, Cos, &[], &[maybe(Mul), need(Sin), maybe(Mul)]),
    (Pattern::SwiGlu, Silu, &[], &[need(Mul)]),
    (
        Pattern::Attention,
        Softmax,
        &[maybe(Mask), maybe(Add), maybe(Mask), maybe(Mul), maybe(Div), need(BatchProduct)],
        &[maybe(Mask), maybe(Mask), maybe(Mul), maybe(Div), need(BatchProduct)],
    ),
];

/// No chain has more casts and copies in a row.
const MOST_MOVES: usize = 4;

/// The position of the last link that is there. `positions` lead away from `key`.
fn follow(
    clues: &[Clue],
    key: usize,
    positions: impl Iterator<Item = usize> + Clone,
    links: &[Link],
) -> Option<usize> {
    let (mut reached, mut rest) = (key, positions);
    for &(operation, is_optional) in links {
        let mut ahead = rest.clone();
        // The gate's activation may come before the product that it is multiplied with.
        let is_passed = |at: usize| {
            clues[at].operation == Move || clues[key].operation == Silu && clues[at].is_product
        };
        let next = ahead.by_ref().take(MOST_MOVES + 1).find(|&at| !is_passed(at));
        match next.filter(|&at| clues[at].operation == operation) {
            Some(at) => (reached, rest) = (at, ahead),
            None if is_optional => {}
            None => return None,
        }
    }
    Some(reached)
}

/// Finds the chains of one step. Their kernels then tell what a fused one would.
pub fn chains(clues: &mut [Clue]) -> Vec<Unfused> {
    let (mut found, mut free) = (Vec::new(), 0);
    for key in 0..clues.len() {
        let fits =
            |&(pattern, operation, before, after): &(Pattern, Operation, &[Link], &[Link])| {
                (key >= free && clues[key].operation == operation).then_some(())?;
                let first = follow(clues, key, (free..key).rev(), before)?;
                Some((pattern, first..follow(clues, key, key + 1..clues.len(), after)? + 1))
            };
        let Some((pattern, mut range)) = CHAINS.iter().find_map(fits) else { continue };
        let is_backward = clues[key].phase == Some(Phase::Backward);
        let is_move = |&at: &usize| clues.get(at).is_some_and(|it| it.operation == Move);
        match pattern {
            Pattern::Attention => {}
            // Its result is cast.
            Pattern::RopeTables => range.end += usize::from(is_move(&range.end)),
            // Its input is cast or sliced first.
            _ => range.start -= (free..range.start).rev().take(2).take_while(is_move).count(),
        }
        free = range.end;
        let chain = &mut clues[range];
        let kernels = chain
            .iter()
            .filter(|it| !it.is_product && it.fused.is_none())
            .map(Clue::kernel)
            .collect();
        let part = match pattern {
            Pattern::RmsNorm | Pattern::LayerNorm => Some(ModelPart::Norms),
            Pattern::Attention => Some(ModelPart::Attention),
            _ => None,
        };
        for clue in chain.iter_mut().filter(|_| part.is_some()) {
            let phase = if is_backward { Phase::Backward } else { Phase::Forward };
            (clue.part, clue.phase, clue.is_product) = (part, Some(phase), false);
        }
        found.push(Unfused { pattern, kernels });
    }
    found
}

/// Each pass needs its tables once, and for queries and keys alike.
pub fn keep_repeated_tables(found: &mut Vec<Unfused>, clues: &[Clue], passes: &[Range<usize>]) {
    const FEWEST: usize = 3;
    let pass_of =
        |it: &Unfused| passes.partition_point(|pass| clues[pass.start].kernel() <= it.kernels[0]);
    let (mut all, mut seen) = (vec![0; passes.len() + 1], vec![false; passes.len() + 1]);
    found
        .iter()
        .filter(|it| it.pattern == Pattern::RopeTables)
        .for_each(|it| all[pass_of(it)] += 1);
    found.retain(|it| {
        it.pattern != Pattern::RopeTables
            || std::mem::replace(&mut seen[pass_of(it)], true) && all[pass_of(it)] >= FEWEST
    });
}

/// The loss of each pass, forward and backward, if its softmax is a kernel or several of its own.
pub fn losses(clues: &[Clue], labels: &[Label], passes: &[Range<usize>]) -> Vec<Unfused> {
    let of_loss = |pass: &Range<usize>| {
        pass.clone().filter(|&at| labels[at].part == ModelPart::Loss && clues[at].fused.is_none())
    };
    let is_unfused = |pass: &Range<usize>| {
        let has = |operation| of_loss(pass).any(|at| clues[at].operation == operation);
        has(Max) && has(Exp) && has(Sum)
            || has(LogSoftmax) && of_loss(pass).any(|at| clues[at].part == Some(ModelPart::Loss))
    };
    let unfused = |pass: &Range<usize>| Unfused {
        pattern: Pattern::CrossEntropy,
        kernels: of_loss(pass).map(|at| clues[at].kernel()).collect(),
    };
    let all = passes.iter().map(unfused).filter(|it| it.kernels.len() > 1);
    if passes.iter().any(is_unfused) { all.collect() } else { Vec::new() }
}

/// From the first moment's update to the last weight's, one entry for each weight or list of them.
pub fn optimizer(clues: &[Clue], labels: &[Label]) -> Vec<Unfused> {
    let own = Vec::from_iter(
        (0..clues.len())
            .filter(|&at| labels[at].phase == Phase::Optimizer && clues[at].fused.is_none()),
    );
    let ends = Vec::from_iter((0..own.len()).filter(|&at| clues[own[at]].operation == Addcdiv));
    /// Before the `addcdiv` lie the decay, the two moments, a root, a division and an addition.
    const UPDATE: usize = 8;
    let mut free = 0;
    let update = |end: usize| {
        let first = std::mem::replace(&mut free, end + 1).max(end.saturating_sub(UPDATE));
        let kernels = own[first..=end].iter().map(|&at| clues[at].kernel());
        Unfused { pattern: Pattern::Adam, kernels: kernels.collect() }
    };
    ends.into_iter().map(update).filter(|it| it.kernels.len() > 2).collect()
}
