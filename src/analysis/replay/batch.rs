//! Replays many sets of a rank's fixes, several in each sweep of its graph.
//!
//! A node's shifts are needed only until the last node that depends on it, so nodes share a few
//! slots, and a sweep needs next to no memory.

use rayon::prelude::*;

use super::fixes::{FixSet, Fixes};
use super::graph::{FOREVER, Graph, NodeId};
use super::prediction::Changes;
use crate::base::time::Nanos;

const LANES: usize = 6;
/// On a smaller graph, a sweep is too short to share among threads.
const LARGE_GRAPH: usize = 50_000;

pub struct Batches<'a> {
    graph: &'a Graph,
    pub fixes: Fixes,
    /// By node, and one more: where its layers begin.
    first_layer: Vec<u32>,
    /// By node.
    slots: Vec<u32>,
    slot_count: usize,
}

/// The steps of the run, and the mean of those that count.
#[derive(Clone)]
pub struct Steps {
    pub each: Vec<Nanos>,
    pub mean: Nanos,
}

struct Batch<'a, const N: usize>(&'a Batches<'a>, [FixSet; N]);

impl<const N: usize> Changes<N> for Batch<'_, N> {
    #[inline(always)]
    fn cuts(&self, node: NodeId) -> [Nanos; N] {
        let Self(Batches { fixes, first_layer, .. }, sets) = self;
        let mut cuts = [Nanos::ZERO; N];
        for layer in
            &fixes.0[first_layer[node as usize] as usize..first_layer[node as usize + 1] as usize]
        {
            let time = layer.time.0.clamp(-FOREVER.0, FOREVER.0);
            for (cut, set) in cuts.iter_mut().zip(sets) {
                cut.0 += if layer.fixes & set == 0 { 0 } else { time };
            }
        }
        cuts
    }

    #[inline(always)]
    fn slot(&self, node: NodeId) -> usize {
        self.0.slots[node as usize] as usize
    }
}

impl<'a> Batches<'a> {
    /// The graph has one run.
    pub fn new(graph: &'a Graph, fixes: Fixes) -> Self {
        let ((slots, slot_count), first_layer) =
            rayon::join(|| assign_slots(graph), || fixes.first_layers(graph.len()));
        Self { graph, first_layer, fixes, slots, slot_count }
    }

    pub fn replay(&self, sets: &[FixSet]) -> Vec<Steps> {
        let threads = if self.graph.len() < LARGE_GRAPH { 1 } else { rayon::current_num_threads() };
        let replay = |sets: &[FixSet]| match sets.len() {
            1 => self.sweep::<1>(sets),
            2 | 3 => self.sweep::<3>(sets),
            _ => self.sweep::<LANES>(sets),
        };
        let lanes = sets.len().div_ceil(threads).clamp(1, LANES);
        sets.par_chunks(lanes).with_max_len(1).flat_map_iter(replay).collect()
    }

    fn sweep<const N: usize>(&self, sets: &[FixSet]) -> Vec<Steps> {
        let batch = Batch::<N>(self, std::array::from_fn(|lane| sets[lane.min(sets.len() - 1)]));
        let mut shifts = vec![[Nanos::ZERO; N]; self.slot_count];
        self.graph.play(&batch, &mut shifts);
        let (run, shifts, batch) = (&self.graph.runs[0], &shifts, &batch);
        let steps = |lane: usize| {
            let shift = move |node| shifts[batch.slot(node)][lane];
            Steps { each: run.durations(shift).collect(), mean: run.mean(shift) }
        };
        (0..sets.len()).map(steps).collect()
    }
}

/// Nodes that depend on nothing, and those that a run reads, have slots of their own.
fn assign_slots(graph: &Graph) -> (Vec<u32>, usize) {
    let mut uses = vec![0_u32; graph.len()];
    graph.edges().iter().for_each(|edge| uses[edge.from as usize] += 1);
    let run = &graph.runs[0];
    let read = run.steps.iter().map(|step| step.node).chain([run.host_end]);
    read.chain(graph.peer_waits.iter().map(|it| it.since)).for_each(|it| uses[it as usize] += 1);
    let (mut slots, mut free, mut count) = (vec![0; graph.len()], Vec::new(), 0);
    for &node in &graph.order {
        let edges = graph.edges_into(node);
        for from in edges.iter().map(|edge| edge.from as usize) {
            uses[from] -= 1;
            free.extend((uses[from] == 0).then_some(slots[from]));
        }
        uses[node as usize] += u32::from(edges.is_empty());
        let shared = if edges.is_empty() { None } else { free.pop() };
        slots[node as usize] = shared.unwrap_or(count);
        count += u32::from(shared.is_none());
        free.extend((uses[node as usize] == 0).then_some(slots[node as usize]));
    }
    (slots, count as usize)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::super::fixes::Cut;
    use super::super::graph::{GraphBuilder, Run, StepEnd};
    use super::*;
    use crate::analysis::Bound;

    proptest! {
        #![proptest_config(crate::base::testing::seeded(64))]
        #[test]
        fn a_batch_gives_what_each_of_its_sets_gives_alone(
            nodes in vec((1..4_u32, 1..9_u32, 0..50_i64, 0..40_i64, 0..3_usize), 8..40),
        ) {
            let (mut builder, mut fixes) = (GraphBuilder::default(), vec![Vec::new(); 3]);
            let last = builder.add_nodes(nodes.len() + 2) + nodes.len() as NodeId + 1;
            for (&(near, far, slack, time, fix), node) in nodes.iter().zip(2_u32..) {
                builder.add_edge(node.saturating_sub(near), node, Nanos::ZERO);
                builder.add_edge(node.saturating_sub(far), node, Nanos(slack));
                fixes[fix].push(Cut { node, time: Nanos(time) });
            }
            builder.add_peer_wait(6, 3, Nanos(20));
            let step = |node| StepEnd { node, id: None, duration: Nanos(5_000), counts: true };
            let steps = vec![step(5), step(last)];
            builder.runs.push(Run { host_start: 1, host_end: last - 2, steps, ..Run::default() });
            let (graph, fixes) = (builder.finish(), Fixes::new(fixes, |_| (Bound::Compute, FOREVER)));
            let sets = Vec::from_iter(0..8);
            let alone = sets.iter().map(|&set| graph.predict(&fixes.cuts(set, graph.len())));
            let alone = Vec::from_iter(alone.map(|it| (it.steps, it.mean)));
            let together = Batches::new(&graph, fixes).replay(&sets).into_iter();
            prop_assert_eq!(Vec::from_iter(together.map(|it| (it.each, it.mean))), alone);
        }
    }
}
