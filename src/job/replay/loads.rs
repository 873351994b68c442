//! What each rank has to do in each step, after some fixes.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::graph::JobGraph;
use super::{JobFix, StoredFix};
use crate::analysis::replay::{FixSet, Layer, NodeId, Segment};
use crate::analysis::{Bound, Cause};
use crate::base::stats::median_time;
use crate::base::time::Nanos;
use crate::job::{ByStep, Job, Rank};

pub struct Loads<'a> {
    pub(super) job: &'a Job<'a>,
    /// By rank and step.
    pub steps: Vec<BTreeMap<Option<i64>, Load>>,
    /// By rank. Empty without a graph.
    pub(super) segments: Vec<Vec<Piece>>,
    /// By rank: the stored fixes that are made.
    made: Vec<FixSet>,
    /// By node of the graph.
    pub cuts: Vec<Nanos>,
}

/// Time outside collectives.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub computing: Nanos,
    pub idle: Nanos,
}

/// A segment of an outline.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub node: usize,
    pub step: Option<i64>,
    pub work: u16,
    /// A dummy batch has no work to give or take.
    pub is_dummy: bool,
    pub left: Load,
    /// What making its rank like the peers took away.
    pub excess: Load,
    /// The host's time in it that no fix has taken, whether or not the device is idle meanwhile.
    pub on_host: Nanos,
    /// Its computing as a multiple of what stored fixes take it to be.
    stretch: f64,
}

impl Load {
    pub fn total(self) -> Nanos {
        self.computing + self.idle
    }

    fn add(&mut self, more: Self) {
        (self.computing, self.idle) = (self.computing + more.computing, self.idle + more.idle);
    }

    /// Changed as `was` is to `is`.
    pub(super) fn scaled(self, was: Self, is: Self) -> Self {
        let scale = |own: Nanos, was: Nanos, is: Nanos| match was.is_positive() {
            true => own.scaled(is.share_of(was)),
            false => own,
        };
        Self {
            computing: scale(self.computing, was.computing, is.computing),
            idle: scale(self.idle, was.idle, is.idle),
        }
    }
}

impl Piece {
    /// What is still there of a stored fix's time.
    fn take(&mut self, layer: &Layer, is_own: bool) -> Nanos {
        let computes = layer.kind == Bound::Compute;
        let (left, excess) = match computes {
            true => (&mut self.left.computing, &mut self.excess.computing),
            false => (&mut self.left.idle, &mut self.excess.idle),
        };
        let gone = if is_own { layer.time.clamp(Nanos::ZERO, *excess) } else { Nanos::ZERO };
        let time = match computes {
            true if gone.is_positive() => layer.time - gone,
            true => layer.time.scaled(self.stretch),
            false => (layer.time - gone).min(self.on_host),
        };
        (*left, *excess) = ((*left - time).max(Nanos::ZERO), *excess - gone);
        self.on_host -= if computes { Nanos::ZERO } else { time };
        time
    }

    /// Returns by how much that shortens it.
    pub(super) fn set(&mut self, load: Load) -> Nanos {
        let was = std::mem::replace(&mut self.left, load);
        self.stretch *=
            if was.computing.is_positive() { load.computing.share_of(was.computing) } else { 1.0 };
        self.on_host -= was.idle - load.idle;
        was.total() - load.total()
    }
}

impl<'a> Loads<'a> {
    /// The fixes are made in turn.
    pub fn after(job: &'a Job<'a>, graph: Option<&JobGraph>, fixes: &[&JobFix]) -> Self {
        let of_rank = |(position, rank): (usize, &Rank)| {
            // A fused product's computing lies within its call, and no segment has it.
            let within_calls =
                if graph.is_some() { job.product_times(position) } else { ByStep::new() };
            let steps = rank.steps.iter().map(|step| {
                let (computing, fused) = (step.ledger[Cause::Compute], within_calls.get(&step.id));
                let idle = step.own_time() - computing;
                (step.id, Load { computing: computing - fused.copied().unwrap_or_default(), idle })
            });
            steps.collect()
        };
        let is_reshaped = fixes.iter().any(|fix| {
            matches!(
                fix,
                JobFix::LikePeers(_)
                    | JobFix::EvenWork
                    | JobFix::EvenExperts
                    | JobFix::BalanceStages
            )
        });
        let pieces = |rank| graph.filter(|_| is_reshaped).map(|graph| pieces(job, graph, rank));
        let mut loads = Self {
            job,
            steps: job.ranks.iter().enumerate().map(of_rank).collect(),
            segments: (0..job.ranks.len())
                .into_par_iter()
                .with_min_len(64)
                .map(|rank| pieces(rank).unwrap_or_default())
                .collect(),
            made: vec![0; job.ranks.len()],
            cuts: vec![Nanos::ZERO; graph.map_or(0, |it| it.graph.len())],
        };
        for fix in fixes {
            match (fix, graph) {
                (JobFix::Stored(on_ranks), Some(graph)) => loads.cut_outlines(graph, on_ranks),
                (JobFix::Stored(on_ranks), None) => loads.deduct(on_ranks),
                (JobFix::LikePeers(ranks), _) => loads.make_like_peers(ranks),
                (JobFix::EvenExperts, Some(_)) => {
                    loads.stages().iter().for_each(|stage| loads.even_out_pieces(stage, false))
                }
                (JobFix::EvenWork | JobFix::EvenExperts, _) => loads.even_out(),
                (JobFix::BalanceStages, _) => loads.balance_stages(),
                _ => {}
            }
        }
        loads
    }

    pub fn slowest(&self, step: Option<i64>) -> Nanos {
        self.steps
            .iter()
            .filter_map(|steps| Some(steps.get(&step)?.total()))
            .max()
            .unwrap_or_default()
    }

    fn cut_outlines(&mut self, graph: &JobGraph, fixes: &[StoredFix]) {
        let job = self.job;
        let stage_of = |rank: usize| job.topology.stage_of(job.ranks[rank].id);
        let mut shares: BTreeMap<Option<usize>, i64> = BTreeMap::new();
        (0..job.ranks.len()).for_each(|rank| *shares.entry(stage_of(rank)).or_default() -= 1);
        fixes.iter().for_each(|fix| *shares.entry(stage_of(fix.rank)).or_default() += 2);
        for &StoredFix { rank, set, .. } in fixes {
            // A fault that most peers lack is part of what made the rank slow.
            let is_own = shares[&stage_of(rank)] <= 0;
            self.change_pieces(rank, |loads| loads.cut_outline(graph, rank, set, is_own));
            self.made[rank] |= set;
        }
    }

    fn cut_outline(&mut self, graph: &JobGraph, rank: usize, set: FixSet, is_own: bool) {
        let (base, calls, outline) =
            (graph.bases[rank], &graph.calls[rank], self.job.outline(rank));
        let (mut by_arrival, made) = (None, self.made[rank]);
        for layer in outline.fixes.chosen(set).filter(|layer| layer.fixes & made == 0) {
            let node = base + layer.node;
            if let Some(segment) = layer.node.checked_sub(outline.anchors) {
                let piece =
                    self.segments[rank].get_mut(segment as usize).filter(|_| !layer.is_removal());
                self.cuts[node as usize] +=
                    piece.map_or(layer.time, |piece| piece.take(layer, is_own));
                continue;
            }
            let by_arrival: &FxHashMap<_, _> =
                by_arrival.get_or_insert_with(|| calls.iter().map(|it| (it.arrival, it)).collect());
            if let Some(call) = by_arrival.get(&node) {
                self.cuts[call.gate as usize] += layer.time;
            } else if let Some(call) = by_arrival.get(&node.wrapping_sub(1)) {
                // The other ranks show how much of it was the transfer.
                let share = call.transfer.share_of(call.own_transfer).min(1.0);
                self.cuts[node as usize] += layer.time.scaled(share);
            }
        }
    }

    /// Makes a change to a rank's segments, and the same change to its steps.
    pub(super) fn change_pieces(&mut self, rank: usize, change: impl FnOnce(&mut Self)) {
        let sums = |pieces: &[Piece]| {
            let mut sums: BTreeMap<Option<i64>, Load> = BTreeMap::new();
            for of_step in pieces.chunk_by(|a, b| a.step == b.step) {
                let sum = sums.entry(of_step[0].step).or_default();
                of_step.iter().for_each(|piece| sum.add(piece.left));
            }
            sums
        };
        let before = sums(&self.segments[rank]);
        change(self);
        for ((step, was), is) in before.into_iter().zip(sums(&self.segments[rank]).into_values()) {
            self.steps[rank].entry(step).and_modify(|load| *load = load.scaled(was, is));
        }
    }

    /// A rank that has totals only runs the same code as the others of its stage.
    fn deduct(&mut self, fixes: &[StoredFix]) {
        let job = self.job;
        let mut gains: Vec<Option<Nanos>> = vec![None; job.ranks.len()];
        fixes.iter().for_each(|fix| gains[fix.rank] = Some(fix.gain));
        for stage in self.stages() {
            let (detailed, blind): (Vec<usize>, Vec<usize>) =
                stage.iter().partition(|&&rank| job.ranks[rank].summary.is_detailed());
            let usual = median_time(detailed.iter().map(|&rank| gains[rank].unwrap_or_default()));
            blind.iter().for_each(|&rank| _ = gains[rank].get_or_insert(usual));
        }
        for (steps, gain) in self.steps.iter_mut().zip(gains) {
            steps.values_mut().for_each(|load| load.idle -= gain.unwrap_or_default());
        }
    }

    /// Positions among the ranks.
    pub(super) fn stages(&self) -> Vec<Vec<usize>> {
        let mut stages: BTreeMap<Option<usize>, Vec<usize>> = BTreeMap::new();
        for (position, rank) in self.job.ranks.iter().enumerate() {
            stages.entry(self.job.topology.stage_of(rank.id)).or_default().push(position);
        }
        stages.into_values().collect()
    }

    pub(super) fn set(&mut self, rank: usize, target: impl Fn(Option<i64>, Load) -> Load) {
        let before = self.steps[rank].clone();
        let busy = self.steps[rank]
            .iter_mut()
            .filter(|it| self.job.ranks[rank].busy_step(*it.0).is_some());
        busy.for_each(|(&step, load)| *load = target(step, *load));
        for piece in &mut self.segments[rank] {
            let Some(&was) = before.get(&piece.step) else { continue };
            let left = piece.left.scaled(was, self.steps[rank][&piece.step]);
            self.cuts[piece.node] += piece.set(left);
        }
    }
}

fn pieces(job: &Job, graph: &JobGraph, rank: usize) -> Vec<Piece> {
    let outline = job.outline(rank);
    let is_dummy = |step| job.ranks[rank].step(step).is_some_and(|it| it.is_dummy);
    let steps = Vec::from_iter(outline.run.steps.iter().map(|it| (it.id, is_dummy(it.id))));
    let piece = |(segment, node): (&Segment, NodeId)| {
        let barred = graph.barred.get(&node).copied().unwrap_or_default();
        let (step, is_dummy) = steps[segment.step as usize];
        Piece {
            node: node as usize,
            step,
            is_dummy,
            work: segment.work,
            left: Load {
                computing: segment.computing,
                idle: (segment.idle - barred).max(Nanos::ZERO),
            },
            excess: Load::default(),
            on_host: segment.on_host + segment.pausing.max(Nanos::ZERO),
            stretch: 1.0,
        }
    };
    outline.segments.iter().zip(graph.bases[rank] + outline.anchors..).map(piece).collect()
}
