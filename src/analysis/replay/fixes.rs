//! The fixes of one rank, in a form in which any set of them can be made together.

use rayon::prelude::*;

use super::graph::{FOREVER, NodeId};
use crate::analysis::Bound;
use crate::base::time::Nanos;

/// A bit for each fix.
pub type FixSet = u64;
pub const MAX_FIXES: usize = FixSet::BITS as usize;

/// By how much a fix shortens a node. It is negative if the node gets longer.
#[derive(Clone, Copy)]
pub struct Cut {
    pub node: NodeId,
    pub time: Nanos,
}

/// Time of a node that goes away with any one of some fixes.
#[derive(Clone, Copy, Debug)]
pub struct Layer {
    pub node: NodeId,
    pub fixes: FixSet,
    pub time: Nanos,
    pub kind: Bound,
}

/// In order of node.
#[derive(Clone, Debug, Default)]
pub struct Fixes(pub Vec<Layer>);

impl Fixes {
    /// Each fix has at most one cut of a node. `describe` gives a node's kind and its length.
    pub(super) fn new(fixes: Vec<Vec<Cut>>, describe: impl Fn(NodeId) -> (Bound, Nanos)) -> Self {
        let mut cuts: Vec<(NodeId, Nanos, u32)> =
            Vec::with_capacity(fixes.iter().map(Vec::len).sum());
        for (own, fix) in fixes.into_iter().zip(0..MAX_FIXES as u32) {
            cuts.extend(own.into_iter().map(|cut| (cut.node, cut.time, fix)));
        }
        // A stable sort makes use of each fix's own order.
        cuts.par_sort();
        let mut layers = Vec::with_capacity(cuts.len());
        for of_node in cuts.chunk_by(|a, b| a.0 == b.0) {
            let node = of_node[0].0;
            let (kind, length) = describe(node);
            // A stretch of the host may hold several calls, but a task is one piece of work.
            let side_by_side =
                kind == Bound::Host && of_node.iter().map(|cut| cut.1).sum::<Nanos>() <= length;
            let mut below = Nanos::ZERO;
            for (at, &(_, time, fix)) in of_node.iter().enumerate() {
                let (fixes, time) = match side_by_side || !time.is_positive() {
                    true => (1 << fix, time),
                    false => {
                        let deeper = of_node[at..].iter().fold(0, |set, cut| set | 1 << cut.2);
                        (deeper, time - std::mem::replace(&mut below, time))
                    }
                };
                layers.extend((time != Nanos::ZERO).then_some(Layer { node, fixes, time, kind }));
            }
        }
        Self(layers)
    }

    /// By node, and one more: where its layers begin.
    pub(super) fn first_layers(&self, nodes: usize) -> Vec<u32> {
        let mut first = vec![0; nodes + 1];
        self.0.iter().for_each(|layer| first[layer.node as usize + 1] += 1);
        (1..first.len()).for_each(|at| first[at] += first[at - 1]);
        first
    }

    pub fn only(mut self, set: FixSet) -> Self {
        self.0.iter_mut().for_each(|layer| layer.fixes &= set);
        self.0.retain(|layer| layer.fixes != 0);
        self
    }

    pub fn chosen(&self, set: FixSet) -> impl Iterator<Item = &Layer> {
        self.0.iter().filter(move |layer| layer.fixes & set != 0)
    }

    /// By node.
    pub fn cuts(&self, set: FixSet, nodes: usize) -> Vec<Nanos> {
        let mut cuts = vec![Nanos::ZERO; nodes];
        self.chosen(set).for_each(|layer| cuts[layer.node as usize] += layer.time);
        cuts
    }
}

impl Cut {
    /// Whether it takes away a dependency, and not time.
    pub fn is_removal(self) -> bool {
        self.time >= FOREVER.per(2)
    }
}

impl Layer {
    pub fn is_removal(&self) -> bool {
        Cut { node: self.node, time: self.time }.is_removal()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fixes_of_one_task_overlap_and_those_of_different_calls_add_up() {
        let [first, second] = [30, 50].map(|time| vec![Cut { node: 0, time: Nanos(time) }]);
        let together = |kind, length| {
            let fixes = Fixes::new(vec![first.clone(), second.clone()], |_| (kind, Nanos(length)));
            [0b01, 0b10, 0b11].map(|set| fixes.cuts(set, 1)[0].0)
        };
        assert_eq!(together(Bound::Compute, 100), [30, 50, 50]);
        assert_eq!(together(Bound::Host, 100), [30, 50, 80]);
        assert_eq!(together(Bound::Host, 50), [30, 50, 50]);
    }
}
