//! Ranks that the others wait for, and what each of them costs.

use std::collections::BTreeMap;

use super::{Job, Rank, StepPart, Wait};
use crate::analysis::{Bound, Cause};
use crate::base::stats::median_time;
use crate::base::time::Nanos;

/// Time by step id.
pub type ByStep = BTreeMap<Option<i64>, Nanos>;

pub struct Straggler<'a> {
    /// It may not have been captured.
    pub rank: u32,
    pub waits: Vec<&'a Wait>,
    /// What the other ranks lose by it.
    pub lost: ByStep,
}

/// The ranks that cost the others at least `min_share` of the step, in order of rank.
pub fn stragglers<'a>(job: &Job, waits: &'a [Wait], min_share: f64) -> Vec<Straggler<'a>> {
    let mut by_culprit: BTreeMap<u32, Vec<&Wait>> = BTreeMap::new();
    for wait in waits {
        wait.on.rank().inspect(|&rank| by_culprit.entry(rank).or_default().push(wait));
    }
    let any_matched = job.matches.iter().any(|collective| collective.participants.len() > 1);
    job.ranks.iter().for_each(|rank| _ = by_culprit.entry(rank.id).or_default());
    let matters = |times: &ByStep| {
        let mean = job.mean_of(times);
        mean.is_positive() && job.share(mean) >= min_share
    };
    let lateness = |id: u32, waits: &[&Wait]| {
        let Some(rank) = job.rank(id) else { return job.median_wait(waits) };
        let lost = match any_matched {
            true => job.median_wait(waits),
            // Without collectives to match, the step table still shows who spent longer in them.
            false => {
                let longer = job.excess(rank, StepPart::InCollectives).into_iter();
                longer.map(|(step, time)| (step, Nanos::ZERO - time)).collect()
            }
        };
        if matters(&lost) {
            at_most(&lost, &job.excess(rank, StepPart::OutsideCollectives))
        } else {
            lost
        }
    };
    let all = by_culprit.into_iter().map(|(rank, waits)| Straggler {
        lost: lateness(rank, &waits),
        rank,
        waits,
    });
    let (mut slow, others): (Vec<_>, Vec<_>) = all.partition(|it| matters(&it.lost));
    // Nobody waits for the second slowest rank yet, and stages blame their waits on each other.
    if !slow.is_empty() || !job.topology.stages().is_empty() || !job.barriers.is_empty() {
        let hidden = others.into_iter().filter_map(|it| {
            let excess = &job.excess(job.rank(it.rank)?, StepPart::OutsideCollectives);
            matters(excess).then(|| Straggler { lost: at_most(excess, excess), ..it })
        });
        slow.extend(hidden);
    }
    slow.retain(|it| {
        job.rank(it.rank).is_none_or(|rank| !job.only_takes_its_turn(rank, min_share))
    });
    slow.sort_by_key(|it| it.rank);
    slow
}

fn at_most(times: &ByStep, limits: &ByStep) -> ByStep {
    let limit =
        |(&step, &time): (_, &Nanos)| Some((step, time.min(*limits.get(&step)?).max(Nanos::ZERO)));
    times.iter().filter_map(limit).collect()
}

impl Job<'_> {
    pub fn mean_of(&self, times: &ByStep) -> Nanos {
        self.per_step(times.values().copied().sum())
    }

    /// Whether its extra time moves between the ranks of its stage, and it has no more of that
    /// than chance would give it.
    fn only_takes_its_turn(&self, rank: &Rank, min_share: f64) -> bool {
        let causes = Cause::ALL.into_iter().filter(|cause| cause.bound() != Bound::Communication);
        let excesses = causes.map(|cause| (cause, self.excess(rank, StepPart::Of(cause))));
        let largest = excesses.max_by_key(|(_, times)| self.mean_of(&at_most(times, times)));
        let Some((cause, own)) = largest.filter(|(_, own)| own.len() > 1) else { return false };
        let (excess, extra) = (|rank| self.excess(rank, StepPart::Of(cause)), self.mean_of(&own));
        const SAMPLE: usize = 16;
        let stage = Vec::from_iter(self.peers(rank.id).take(SAMPLE).map(excess));
        let has_its_turn =
            |times: &ByStep| times.values().any(|&it| self.share(it) >= min_share / 2.0);
        let variance = |times: &ByStep| {
            let mean = self.mean_of(times);
            times.values().map(|&it| (it - mean).millis().powi(2)).sum::<f64>()
                / (own.len() - 1) as f64
        };
        let spread =
            stage.iter().chain([&own]).map(variance).sum::<f64>() / (stage.len() + 1) as f64;
        // The more ranks there are, the further out the farthest lies by chance.
        let by_chance = 1.5 + (2.0 * (self.ranks.len() as f64).ln()).sqrt();
        stage.iter().any(has_its_turn)
            && extra.millis() < by_chance * (spread / own.len() as f64).sqrt()
    }

    pub fn share(&self, per_step: Nanos) -> f64 {
        per_step.share_of(self.step_time)
    }

    /// In each step, how long the median waiting rank waited. Ranks wait at the same time, so
    /// their waits do not add up.
    pub fn median_wait(&self, waits: &[&Wait]) -> ByStep {
        let mut sums: BTreeMap<Option<i64>, BTreeMap<u32, Nanos>> = BTreeMap::new();
        for wait in waits {
            let of_step = sums.entry(self.step_id(wait.participant)).or_default();
            *of_step.entry(wait.participant.rank).or_default() += wait.time;
        }
        sums.into_iter().map(|(step, by_rank)| (step, median_time(by_rank.into_values()))).collect()
    }
}
