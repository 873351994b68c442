//! The replay of a job: what its step becomes when some ranks change.
//!
//! `graph` joins the ranks' outlines. If a rank has none, the slowest rank of each step sets the
//! pace, and prices are estimates. `loads` and `sharing` turn fixes into changes of either.

mod critical_path;
mod graph;
mod loads;
mod sharing;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use self::graph::JobGraph;
use self::loads::Loads;
use super::{Job, Participant};
use crate::analysis::Cause;
use crate::analysis::replay::{FixSet, PathPart, Prediction, Trust};
use crate::base::stats::{median_time, round_to};
use crate::base::time::Nanos;

pub enum JobFix {
    /// A fix that ranks priced alone.
    Stored(Vec<StoredFix>),
    /// In each step, these ranks compute and idle no longer than the median of their peers.
    LikePeers(Vec<u32>),
    /// In each step, the ranks of a stage and its micro-batches all have the mean work.
    EvenWork,
    /// Between each pair of collectives, the ranks of a stage all have the mean work.
    EvenExperts,
    BalanceStages,
    /// Collectives move their data in this much less time.
    Transfers(Vec<(Participant, Nanos)>),
    /// The rank that was not captured, and that these wait for so long, arrives on time.
    OnTime(Vec<(Participant, Nanos)>),
    /// Half of these waits between stages go, on the stage that waits least.
    HalveBubble(Vec<(Participant, Nanos)>),
}

#[derive(Clone, Copy)]
pub struct StoredFix {
    /// A position among the ranks.
    pub rank: usize,
    pub set: FixSet,
    /// What it gains if the rank never waits.
    pub gain: Nanos,
}

pub struct JobReplay<'a> {
    pub job: &'a Job<'a>,
    graph: Option<(JobGraph, Prediction)>,
}

#[derive(Clone)]
pub struct Outcome {
    /// In the mean step.
    pub gain: Nanos,
    pub by_step: Vec<(Option<i64>, Nanos)>,
}

impl JobFix {
    /// Leaves the other ranks as they are, where a fix is made rank by rank. False if none is left.
    pub fn narrow(&mut self, chosen: &BTreeSet<u32>) -> bool {
        let Self::LikePeers(ranks) = self else { return true };
        ranks.retain(|rank| chosen.contains(rank));
        !ranks.is_empty()
    }

    /// Whether it treats waiting that other fixes may remove.
    pub fn is_symptom(&self) -> bool {
        matches!(self, Self::HalveBubble(_))
    }
}

impl<'a> JobReplay<'a> {
    pub fn of(job: &'a Job<'a>) -> Self {
        let with_recorded = |it: JobGraph| {
            let recorded = it.graph.predict(&vec![Nanos::ZERO; it.graph.len()]);
            (it, recorded)
        };
        Self { job, graph: JobGraph::of(job).map(with_recorded) }
    }

    pub fn step(&self) -> Nanos {
        self.job.step_time
    }

    pub fn is_sound(&self) -> bool {
        self.graph.as_ref().is_some_and(|(it, _)| it.graph.cycles == 0)
    }

    /// `None` if no rank knows its own, as in digests of version 1.
    pub fn trust(&self, ranks: impl Iterator<Item = Trust>) -> Option<Trust> {
        let trust = ranks.reduce(Trust::least)?;
        let Some((graph, _)) = &self.graph else {
            return Some(Trust { has_order: false, ..trust });
        };
        // Other ranks explain much of what one alone cannot.
        let path = self.critical_path(&[]);
        let pausing = path.iter().filter(|it| it.cause == Cause::IdleUnknown).map(|it| it.time);
        let explained = 1.0 - pausing.sum::<Nanos>().share_of(path.iter().map(|it| it.time).sum());
        Some(Trust {
            explained_share: round_to(explained.max(trust.explained_share), 4),
            cycles: trust.cycles + graph.graph.cycles,
            ..trust
        })
    }

    pub fn predict(&self, fixes: &[&JobFix]) -> Outcome {
        let (mut outcome, shifts) = match &self.graph {
            Some((graph, recorded)) => {
                let after = graph.graph.predict(&graph.cuts(self.job, fixes));
                (graph.outcome(recorded, &after), Some((graph, after.shifts)))
            }
            None => (self.by_totals(fixes, true), None),
        };
        for fix in fixes {
            let JobFix::HalveBubble(waits) = fix else { continue };
            let left = |&(call, wait): &(Participant, Nanos)| {
                let more = shifts.as_ref().map(|(graph, shifts)| graph.longer_wait(call, shifts));
                (call, (wait + more.unwrap_or_default()).max(Nanos::ZERO))
            };
            let gain = self.least_waiting_stage(waits.iter().map(left)).per(2);
            outcome.gain += gain;
            outcome.by_step.iter_mut().for_each(|step| step.1 += gain);
        }
        outcome
    }

    /// The gain if the ranks that were not captured never held the others back.
    pub fn gain_without_missing_ranks(&self, fix: &JobFix) -> Nanos {
        if let JobFix::OnTime(waits) = fix {
            // The rank that waits longest shows how late it is.
            let mut by_rank = vec![Nanos::ZERO; self.job.ranks.len()];
            waits.iter().for_each(|&(call, wait)| by_rank[call.rank as usize] += wait);
            return self.job.per_step(by_rank.into_iter().max().unwrap_or_default());
        }
        match &self.graph {
            _ if fix.is_symptom() || self.job.topology.missing().is_empty() => Nanos::ZERO,
            Some((graph, _)) => {
                let step = |fixes: &[&JobFix]| {
                    graph.graph.predict(&graph.without_waits(graph.cuts(self.job, fixes))).mean
                };
                step(&[]) - step(&[fix])
            }
            None => self.by_totals(&[fix], false).gain,
        }
    }

    /// The rank outside `fixed` that holds the job back after a fix. `Some(None)` if that is one
    /// that was not captured.
    pub fn limit_after(&self, fix: &JobFix, fixed: &[u32]) -> Option<Option<u32>> {
        let mut times: BTreeMap<Option<u32>, Nanos> = BTreeMap::new();
        for part in self.critical_path(&[fix]) {
            let rank = part.rank.filter(|_| part.cause != Cause::CommWait);
            *times.entry(rank).or_default() += part.time;
        }
        times.retain(|rank, time| {
            rank.is_none_or(|it| !fixed.contains(&it)) && self.job.share(*time) > 0.01
        });
        times.into_iter().max_by_key(|&(_, time)| time).map(|(rank, _)| rank)
    }

    /// The typical step's time by cause and rank, without names. Idle time has one cause for all
    /// that the host does.
    pub fn critical_path(&self, fixes: &[&JobFix]) -> Vec<PathPart> {
        match &self.graph {
            Some((graph, recorded)) => {
                // A rank that began to capture early has a longer first step than the job.
                let lead_in = (recorded.mean - self.step()).max(Nanos::ZERO);
                graph.critical_path(self.job, &graph.cuts(self.job, fixes), lead_in)
            }
            None => critical_path::of_slowest_rank(self.job, &Loads::after(self.job, None, fixes)),
        }
    }

    /// In each step, all ranks wait for the one that needs longest outside collectives.
    fn by_totals(&self, fixes: &[&JobFix], absorbs: bool) -> Outcome {
        let job = self.job;
        let [before, after] = [&[][..], fixes].map(|fixes| Loads::after(job, None, fixes));
        let is_awaited = fixes.iter().any(|fix| matches!(fix, JobFix::OnTime(_)));
        let absorbs = absorbs && !is_awaited && !job.topology.missing().is_empty();
        let gain = |&id: &Option<i64>| {
            let gain = before.slowest(id) - after.slowest(id);
            let waits =
                job.ranks.iter().filter_map(|rank| Some(rank.step(id)?.ledger[Cause::CommWait]));
            let absorbed = waits.min().filter(|_| absorbs).unwrap_or_default();
            let common: Nanos = fixes.iter().map(|fix| self.common_gain(fix, id)).sum();
            (id, gain - gain.clamp(Nanos::ZERO, absorbed) + common)
        };
        let by_step: Vec<_> = job.steps.iter().map(gain).collect();
        Outcome { gain: job.per_step(by_step.iter().map(|it| it.1).sum()), by_step }
    }

    /// What a fix takes out of a step's collectives, on the median rank that it touches.
    fn common_gain(&self, fix: &JobFix, step: Option<i64>) -> Nanos {
        let (JobFix::Transfers(calls) | JobFix::OnTime(calls)) = fix else { return Nanos::ZERO };
        let mut by_rank: BTreeMap<u32, Nanos> = BTreeMap::new();
        for &(call, time) in calls.iter().filter(|it| self.job.step_id(it.0) == step) {
            *by_rank.entry(call.rank).or_default() += time.min(self.job.timing(call).exposed);
        }
        median_time(by_rank.into_values())
    }

    /// The busiest stage sets the pace, so only its waiting is lost; the others' is slack.
    fn least_waiting_stage(&self, waits: impl Iterator<Item = (Participant, Nanos)>) -> Nanos {
        let job = self.job;
        let mut by_rank = vec![Nanos::ZERO; job.ranks.len()];
        // A send and a receive side by side are one wait.
        let mut seen = FxHashSet::default();
        for (call, wait) in waits.filter(|it| seen.insert((it.0.rank, job.timing(it.0).span.start)))
        {
            by_rank[call.rank as usize] += wait;
        }
        let of_stage = |ranks: Vec<u32>| {
            median_time(ranks.iter().filter_map(|&id| Some(by_rank[job.position_of(id)?])))
        };
        job.per_step(job.topology.stages().into_values().map(of_stage).min().unwrap_or_default())
    }
}
