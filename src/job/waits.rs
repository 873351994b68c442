//! Who waited for whom. All members leave a collective together, so the one that spent the least
//! time in it came last. That needs no common clock, which the nodes of a cluster do not have.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Job, MatchedCollective, Participant};
use crate::base::stats::median_time;
use crate::base::time::Nanos;

/// Exposed time that one rank lost in one collective.
pub struct Wait {
    pub matched: usize,
    pub participant: Participant,
    pub time: Nanos,
    pub on: Culprit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Culprit {
    /// Where the delay began: the last arrival, or the rank that had held that one up.
    Rank(u32),
    /// The last of the captured ranks, in a group that has or may have others.
    LastCaptured(u32),
    /// Another pipeline stage.
    Pipeline,
    /// Even the last captured arrival waited this long.
    Nobody,
}

/// How one meeting came to be delayed.
struct Delay {
    culprit: Culprit,
    /// The shortest stay. `None` if the awaited rank is not among the seats.
    floor: Option<Nanos>,
    last: Participant,
}

/// The waits of the steps that count.
pub fn waits(job: &Job) -> Vec<Wait> {
    let delays: Vec<Delay> = job.matches.iter().map(|matched| delay(job, matched)).collect();
    let upstream = upstream(job, &delays);
    let mut waits = Vec::new();
    for (index, (matched, delay)) in job.matches.iter().zip(&delays).enumerate() {
        let origin = delays[origin(index, &upstream)].culprit;
        // A rank without requests loses nothing by waiting.
        let loses = |&&it: &&Participant| {
            job.counts(it) && job.rank_in(it).busy_step(job.step_id(it)).is_some()
        };
        for &participant in matched.participants.iter().filter(loses) {
            let late = delay.wait_of(job, participant);
            let shared = job.wait(participant) - late;
            let on = blame(job, participant, matched, delay.culprit, origin);
            let parts = [(late, on), (shared, Culprit::Nobody)].into_iter();
            let parts = parts.filter(|(time, _)| time.is_positive());
            waits.extend(parts.map(|(time, on)| Wait { matched: index, participant, time, on }));
        }
    }
    waits
}

impl Culprit {
    pub fn rank(self) -> Option<u32> {
        match self {
            Self::Rank(rank) | Self::LastCaptured(rank) => Some(rank),
            Self::Pipeline | Self::Nobody => None,
        }
    }
}

impl Delay {
    fn wait_of(&self, job: &Job, participant: Participant) -> Nanos {
        let timing = job.timing(participant);
        let beyond = |floor| (timing.span.duration() - floor).min(timing.exposed);
        self.floor.map_or(timing.wait, beyond)
    }
}

fn delay(job: &Job, matched: &MatchedCollective) -> Delay {
    let last =
        matched.participants.iter().copied().min_by_key(|&participant| job.duration(participant));
    let last = last.expect("a meeting starts with one seat");
    let (floor, last_rank) = (Some(job.duration(last)), job.rank_in(last).id);
    if job.topology.is_whole(matched.group, matched.participants.len()) {
        return Delay { culprit: Culprit::Rank(last_rank), floor, last };
    }
    let in_pipeline = job.topology.groups[&matched.group].is_pipeline();
    match awaited_elsewhere(job, matched) {
        Some(rank) => Delay { culprit: Culprit::Rank(rank), floor: None, last },
        None if in_pipeline => Delay { culprit: Culprit::Pipeline, floor: None, last },
        None => Delay { culprit: Culprit::LastCaptured(last_rank), floor, last },
    }
}

/// The one rank outside the seats that at least half of them wait for.
fn awaited_elsewhere(job: &Job, matched: &MatchedCollective) -> Option<u32> {
    let present: FxHashSet<u32> =
        matched.participants.iter().map(|&participant| job.rank_in(participant).id).collect();
    let group = job.topology.groups[&matched.group].recorded.as_ref();
    let awaited = |&participant: &Participant| match group.map(|group| &group.ranks[..]) {
        Some(&[a, b]) => Some(if job.rank_in(participant).id == a { b } else { a }),
        _ => job.topology.rank_at(matched.group, job.timing(participant).awaited?),
    };
    let mut votes: BTreeMap<u32, usize> = BTreeMap::new();
    for rank in
        matched.participants.iter().filter_map(awaited).filter(|rank| !present.contains(rank))
    {
        *votes.entry(rank).or_default() += 1;
    }
    votes.retain(|_, votes| 2 * *votes >= matched.participants.len());
    votes.first_key_value().filter(|_| votes.len() == 1).map(|(&rank, _)| rank)
}

/// What a rank lost in other groups since it last met a group.
#[derive(Clone, Copy, Default)]
struct Backlog {
    total: Nanos,
    /// The longest of those waits, and its meeting.
    longest: Option<(Nanos, usize)>,
}

/// For each meeting, the earlier one in which its last arrival was itself held up, if that
/// explains at least half of the lateness.
fn upstream(job: &Job, delays: &[Delay]) -> Vec<Option<usize>> {
    let mut of_last = vec![Backlog::default(); delays.len()];
    let mut of_others: Vec<Vec<Nanos>> = vec![Vec::new(); delays.len()];
    for (rank, position) in job.ranks.iter().zip(0..) {
        let mut backlogs: FxHashMap<u64, Backlog> =
            rank.summary.groups.keys().map(|&group| (group, Backlog::default())).collect();
        for (&matched, collective) in rank.matches.iter().zip(0..) {
            let (participant, group) =
                (Participant { rank: position, collective }, job.matches[matched].group);
            let brought = backlogs.remove(&group).unwrap_or_default();
            match delays[matched].last == participant {
                true => of_last[matched] = brought,
                false => of_others[matched].push(brought.total),
            }
            let wait = delays[matched].wait_of(job, participant);
            for backlog in backlogs.values_mut() {
                backlog.total += wait;
                backlog.longest = backlog.longest.max(Some((wait, matched)));
            }
            backlogs.insert(group, Backlog::default());
        }
    }
    let trace = |(index, others): (usize, Vec<Nanos>)| {
        let (delay, backlog) = (&delays[index], of_last[index]);
        let early = job.matches[index]
            .participants
            .iter()
            .filter(|&&participant| participant != delay.last);
        let lateness = early.map(|&participant| delay.wait_of(job, participant)).max()?;
        let inherited = backlog.total - median_time(others);
        let explains =
            delay.floor.is_some() && inherited.is_positive() && inherited >= lateness.per(2);
        backlog.longest.filter(|_| explains).map(|(_, matched)| matched)
    };
    of_others.into_iter().enumerate().map(trace).collect()
}

/// The end of a chain of waits. Collectives that overlap can form a circle, which has no origin,
/// and then the meeting answers for itself.
fn origin(matched: usize, upstream: &[Option<usize>]) -> usize {
    const LONGEST_CHAIN: usize = 64;
    let chain = std::iter::successors(Some(matched), |&matched| upstream[matched]);
    chain.take(LONGEST_CHAIN).find(|&matched| upstream[matched].is_none()).unwrap_or(matched)
}

/// Stages do different work, so a wait for another stage is never one rank's fault.
fn blame(
    job: &Job,
    participant: Participant,
    matched: &MatchedCollective,
    direct: Culprit,
    origin: Culprit,
) -> Culprit {
    let (topology, waiter) = (&job.topology, job.rank_in(participant).id);
    let culprit = if origin.rank() == Some(waiter) { direct } else { origin };
    let stages =
        culprit.rank().and_then(|rank| topology.stage_of(rank)).zip(topology.stage_of(waiter));
    let crosses = stages.is_some_and(|(theirs, ours)| theirs != ours);
    if crosses || topology.groups[&matched.group].is_pipeline() {
        Culprit::Pipeline
    } else {
        culprit
    }
}

#[cfg(test)]
mod tests {
    use super::origin;

    #[test]
    fn a_chain_ends_at_its_origin_and_a_circle_where_it_was_entered() {
        assert_eq!(origin(2, &[None, Some(0), Some(1)]), 0);
        assert_eq!(origin(2, &[Some(1), Some(0), Some(1)]), 2);
    }
}
