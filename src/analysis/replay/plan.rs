//! Chooses fixes one after another, each priced with the earlier ones made.

use std::cmp::Reverse;

use crate::base::time::Nanos;

/// A fix that gains less than this share of the step ends the plan.
const LEAST_SHARE: f64 = 0.01;
/// A fix that gains this share of the best gain is as good as the best.
const AS_GOOD: f64 = 0.9;
pub const MOST_FIXES: usize = 6;
const PAIRED: usize = 6;

#[derive(Default)]
pub struct Candidate {
    /// The caller's number for it.
    pub fix: usize,
    /// It cannot gain more.
    pub most: Nanos,
    /// Fixes that have the first right to any gain that they share with it.
    pub causes: Vec<usize>,
    /// A symptom is treated once its causes are gone.
    pub is_symptom: bool,
    /// Fixes that remove work which this one only spreads. One that takes much of its gain is made
    /// first.
    pub precedents: Vec<usize>,
}

/// Says what sets of fixes gain, each made in its order.
pub trait Gauge {
    /// They are asked for together, since that can be quicker.
    fn gains(&self, sets: &[Vec<usize>]) -> Vec<Nanos>;
}

/// Each fix with its gain. Of fixes that are as good, the earlier candidate is taken, so they
/// should be listed from the most specific to the most general.
pub fn plan(candidates: &[Candidate], step: Nanos, gauge: &impl Gauge) -> Vec<(usize, Nanos)> {
    let least = step.scaled(LEAST_SHARE).max(Nanos(1));
    let mut after = After { gauge, made: Vec::new(), gained: Nanos::ZERO };
    let mut plan = Vec::new();
    while plan.len() < MOST_FIXES {
        let open = |is_symptom: bool| -> Vec<&Candidate> {
            let is_open = |it: &&Candidate| it.is_symptom == is_symptom && it.most >= least;
            candidates.iter().filter(is_open).filter(|it| !after.made.contains(&it.fix)).collect()
        };
        let next = best(&open(false), least, &after)
            .or_else(|| first_of_pair(open(false), least, &after))
            .or_else(|| best(&open(true), least, &after));
        let Some((fix, more)) = next else { break };
        plan.push((fix, more));
        after.made.push(fix);
        after.gained += more;
    }
    plan
}

/// Further gains, once some fixes are made.
struct After<'a, G> {
    gauge: &'a G,
    made: Vec<usize>,
    gained: Nanos,
}

impl<G: Gauge> Gauge for After<'_, G> {
    fn gains(&self, sets: &[Vec<usize>]) -> Vec<Nanos> {
        let with_made = |more: &Vec<usize>| {
            let more = more.iter().filter(|fix| !self.made.contains(fix));
            Vec::from_iter(self.made.iter().chain(more).copied())
        };
        let gains = self.gauge.gains(&Vec::from_iter(sets.iter().map(with_made)));
        gains.into_iter().map(|gain| gain - self.gained).collect()
    }
}

fn best(open: &[&Candidate], least: Nanos, gauge: &impl Gauge) -> Option<(usize, Nanos)> {
    let wholes = gauge.gains(&Vec::from_iter(open.iter().map(|it| vec![it.fix])));
    let mut by_gain = Vec::from_iter(0..open.len());
    by_gain.sort_by_key(|&at| Reverse(wholes[at]));
    let (mut own, mut needed) = (vec![Nanos::ZERO; open.len()], least);
    for at in by_gain {
        if wholes[at] >= needed {
            own[at] = open[at].own_gain(wholes[at], gauge);
            needed = needed.max(own[at].scaled(AS_GOOD));
        }
    }
    let best = own.iter().position(|&gain| gain >= needed)?;
    let takes_much = |&at: &usize| {
        let together = || gauge.gains(&[vec![open[at].fix, open[best].fix]])[0];
        open[best].precedents.contains(&open[at].fix)
            && wholes[at] >= wholes[best].per(2).max(least)
            && together() - wholes[at] < wholes[best].scaled(0.75)
    };
    let chosen = (0..open.len()).filter(takes_much).max_by_key(|&at| wholes[at]).unwrap_or(best);
    Some((open[chosen].fix, wholes[chosen]))
}

impl Candidate {
    /// The part of its `whole` gain that its causes would leave to it.
    pub fn own_gain(&self, whole: Nanos, gauge: &impl Gauge) -> Nanos {
        if self.causes.is_empty() || !whole.is_positive() {
            return whole;
        }
        let gains = gauge.gains(&self.sets_for_own_gain());
        whole.min(gains[1] - gains[0])
    }

    pub fn sets_for_own_gain(&self) -> [Vec<usize>; 2] {
        [self.causes.clone(), [&self.causes[..], &[self.fix]].concat()]
    }
}

/// Two limits that lie level with each other gain nothing until both are gone.
fn first_of_pair(
    mut open: Vec<&Candidate>,
    least: Nanos,
    gauge: &impl Gauge,
) -> Option<(usize, Nanos)> {
    open.sort_by_key(|it| Reverse(it.most));
    let fixes = Vec::from_iter(open.iter().take(PAIRED).map(|it| it.fix));
    let (worth_it, gain) = (least.scaled(3.0), |set: Vec<usize>| gauge.gains(&[set])[0]);
    if fixes.len() < 2 || gain(fixes.clone()) < worth_it {
        return None;
    }
    let pairs = (1..fixes.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
    let pairs = Vec::from_iter(pairs.map(|(a, b)| vec![fixes[a], fixes[b]]));
    let (pair, together) = pairs.iter().zip(gauge.gains(&pairs)).rev().max_by_key(|it| it.1)?;
    (together >= worth_it).then(|| (pair[0], gain(vec![pair[0]]).max(Nanos::ZERO)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each fix lowers one of several limits, and the highest limit is the step.
    struct Limits<'a>(&'a [(i64, i64)]);

    impl Limits<'_> {
        fn step(&self, made: &[usize]) -> Nanos {
            let limit = |(fix, &(was, is)): (usize, _)| if made.contains(&fix) { is } else { was };
            Nanos(self.0.iter().enumerate().map(limit).max().unwrap())
        }
    }

    impl Gauge for Limits<'_> {
        fn gains(&self, sets: &[Vec<usize>]) -> Vec<Nanos> {
            sets.iter().map(|made| self.step(&[]) - self.step(made)).collect()
        }
    }

    fn plan_for(limits: &[(i64, i64)]) -> Vec<(usize, i64)> {
        let candidate = |fix| Candidate { fix, most: Nanos(1000), ..Candidate::default() };
        let (candidates, limits) =
            (Vec::from_iter((0..limits.len()).map(candidate)), Limits(limits));
        let plan = plan(&candidates, limits.step(&[]), &limits);
        plan.into_iter().map(|(fix, gain)| (fix, gain.0)).collect()
    }

    #[test]
    fn a_limit_is_fixed_once_it_shows_and_the_gains_add_up() {
        assert_eq!(plan_for(&[(700, 300), (1000, 200), (100, 0)]), [(1, 300), (0, 400)]);
    }

    #[test]
    fn two_level_limits_are_fixed_together() {
        assert_eq!(plan_for(&[(1000, 600), (1000, 500)]), [(0, 0), (1, 400)]);
    }
}
