//! What each of a rank's fixes gains, alone and in several other settings.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::is_hidden;
use crate::analysis::replay::{Batches, Candidate, Cut, FixSet, Fixes, Gauge, RankGraph, Steps};
use crate::analysis::{Bound, Cause};
use crate::base::text::Text;
use crate::base::time::Nanos;

pub struct Replayer<'a> {
    graph: &'a RankGraph<'a>,
    batches: Batches<'a>,
    all: FixSet,
    /// One more fix, by which the rank never waits for another. Empty if it never does.
    no_waits: FixSet,
    known: Mutex<FxHashMap<FixSet, Steps>>,
}

pub struct Gains {
    pub alone: Nanos,
    pub by_step: Vec<Nanos>,
    /// If the rank never waits for another.
    pub unhindered: Nanos,
    /// The same after all the other fixes.
    pub last: Nanos,
    /// The most that it gains if the ranks that it waits for get the fix too.
    pub with_peers: Nanos,
}

pub fn set_of(fixes: &[usize]) -> FixSet {
    fixes.iter().fold(0, |set, fix| set | 1 << fix)
}

fn by_step(before: &Steps, after: &Steps) -> Vec<Nanos> {
    before.each.iter().zip(&after.each).map(|(was, is)| *was - *is).collect()
}

impl Gauge for Replayer<'_> {
    fn gains(&self, sets: &[Vec<usize>]) -> Vec<Nanos> {
        self.replay(sets.iter().map(|fixes| set_of(fixes)).chain([0]));
        let known = self.known();
        sets.iter().map(|fixes| known[&0].mean - known[&set_of(fixes)].mean).collect()
    }
}

impl<'a> Replayer<'a> {
    pub fn new(graph: &'a RankGraph<'a>, mut fixes: Vec<Vec<Cut>>) -> Self {
        let (next, waits) = (1 << fixes.len(), graph.waits());
        let no_waits = if waits.is_empty() { 0 } else { next };
        fixes.push(waits);
        let batches = Batches::new(&graph.graph, graph.fixes(fixes));
        Self { graph, batches, all: next - 1, no_waits, known: Mutex::default() }
    }

    pub fn into_fixes(self) -> Fixes {
        self.batches.fixes
    }

    fn known(&self) -> MutexGuard<'_, FxHashMap<FixSet, Steps>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn replay(&self, sets: impl Iterator<Item = FixSet>) {
        let mut new = Vec::from_iter(sets.filter(|set| !self.known().contains_key(set)));
        new.sort_unstable();
        new.dedup();
        let steps = self.batches.replay(&new);
        self.known().extend(new.into_iter().zip(steps));
    }

    /// A fix that cannot gain `least` is not tried after all the others.
    pub fn gains_of(&self, candidates: &[Candidate], least: Nanos) -> Vec<Gains> {
        let (free, all) = (self.no_waits, self.all | self.no_waits);
        let sets = |it: &Candidate| {
            let own = 1 << it.fix;
            let [before_last, last] =
                if it.most >= least { [all & !own, all] } else { [free, free | own] };
            [0, own, free, free | own, before_last, last]
        };
        let general = candidates.iter().filter(|it| !it.causes.is_empty());
        let with_causes = general.flat_map(|it| it.sets_for_own_gain().map(|fixes| set_of(&fixes)));
        self.replay(candidates.iter().flat_map(sets).chain(with_causes));

        let parallelism = &self.graph.analysis.profile.info.parallelism;
        let stages = parallelism.get("pipeline_model_parallel_size").copied().unwrap_or(1);
        let known = self.known();
        let gains = |candidate: &Candidate| {
            let [recorded, after, free, free_after, before_last, last] =
                sets(candidate).map(|it| &known[&it]);
            // A peer may lose in every step what this rank loses in its worst, and so may each stage.
            let worst = by_step(free, free_after).into_iter().max().unwrap_or_default();
            Gains {
                alone: recorded.mean - after.mean,
                by_step: by_step(recorded, after),
                unhindered: free.mean - free_after.mean,
                last: before_last.mean - last.mean,
                with_peers: worst.scaled(stages.into()).min(recorded.mean - free_after.mean),
            }
        };
        candidates.iter().map(gains).collect()
    }

    /// `most` is what it could gain.
    pub fn hidden_by(&self, fix: usize, gains: &Gains, most: Nanos) -> Text {
        if is_hidden(gains.alone, gains.unhindered) && gains.unhindered > gains.last.per(2) {
            return Cause::CommWait.as_limit().into();
        }
        let (graph, fixes) = (self.graph, &self.batches.fixes);
        // A fix that gains next to nothing leaves the path as it is.
        let times = match gains.alone < most.per(10) {
            true => RankGraph::ledger_of(graph.typical_path()),
            false => graph.ledger_after(&fixes.cuts(1 << fix, graph.graph.len())),
        };
        // What hides a fix is of another kind than the fix.
        let longest = fixes.chosen(1 << fix).max_by_key(|layer| layer.time);
        let own = longest.filter(|it| !it.is_removal()).map_or(Bound::Host, |layer| layer.kind);
        let others =
            times.iter().filter(|(cause, time)| cause.bound() != own && time.is_positive());
        others.max_by_key(|&(_, time)| time).map_or(Cause::Compute, |it| it.0).as_limit().into()
    }
}
