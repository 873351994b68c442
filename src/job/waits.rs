//! Who waited for whom. All members leave a collective together, so the one that spent the least
//! time in it came last. That needs no common clock, which the nodes of a cluster do not have.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Job, Meeting, Seat};
use crate::stats::median_time;
use crate::time::Nanos;

/// Exposed time that one rank lost in one collective.
pub struct Wait {
    pub meeting: usize,
    pub seat: Seat,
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
    last: Seat,
}

/// The waits of the steps that count.
pub fn waits(job: &Job) -> Vec<Wait> {
    let delays: Vec<Delay> = job.meetings.iter().map(|meeting| delay(job, meeting)).collect();
    let upstream = upstream(job, &delays);
    let mut waits = Vec::new();
    for (index, (meeting, delay)) in job.meetings.iter().zip(&delays).enumerate() {
        let origin = delays[origin(index, &upstream)].culprit;
        for &seat in meeting.seats.iter().filter(|&&seat| job.counts(seat)) {
            let late = delay.wait_of(job, seat);
            let shared = job.attendance(seat).wait - late;
            let on = blame(job, seat, meeting, delay.culprit, origin);
            let parts = [(late, on), (shared, Culprit::Nobody)].into_iter();
            let parts = parts.filter(|(time, _)| time.is_positive());
            waits.extend(parts.map(|(time, on)| Wait { meeting: index, seat, time, on }));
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
    fn wait_of(&self, job: &Job, seat: Seat) -> Nanos {
        let attendance = job.attendance(seat);
        let beyond = |floor| (attendance.span.duration() - floor).min(attendance.exposed);
        self.floor.map_or(attendance.wait, beyond)
    }
}

fn delay(job: &Job, meeting: &Meeting) -> Delay {
    let last = meeting.seats.iter().copied().min_by_key(|&seat| job.duration(seat));
    let last = last.expect("a meeting starts with one seat");
    let (floor, last_rank) = (Some(job.duration(last)), job.rank_in(last).id);
    if job.topology.is_whole(meeting.group, meeting.seats.len()) {
        return Delay { culprit: Culprit::Rank(last_rank), floor, last };
    }
    let in_pipeline = job.topology.groups[&meeting.group].is_pipeline();
    match awaited_elsewhere(job, meeting) {
        Some(rank) => Delay { culprit: Culprit::Rank(rank), floor: None, last },
        None if in_pipeline => Delay { culprit: Culprit::Pipeline, floor: None, last },
        None => Delay { culprit: Culprit::LastCaptured(last_rank), floor, last },
    }
}

/// The one rank outside the seats that at least half of them wait for.
fn awaited_elsewhere(job: &Job, meeting: &Meeting) -> Option<u32> {
    let seated: FxHashSet<u32> = meeting.seats.iter().map(|&seat| job.rank_in(seat).id).collect();
    let group = job.topology.groups[&meeting.group].recorded.as_ref();
    let awaited = |&seat: &Seat| match group.map(|group| &group.ranks[..]) {
        Some(&[a, b]) => Some(if job.rank_in(seat).id == a { b } else { a }),
        _ => job.topology.rank_at(meeting.group, job.attendance(seat).awaited?),
    };
    let mut votes: BTreeMap<u32, usize> = BTreeMap::new();
    for rank in meeting.seats.iter().filter_map(awaited).filter(|rank| !seated.contains(rank)) {
        *votes.entry(rank).or_default() += 1;
    }
    votes.retain(|_, votes| 2 * *votes >= meeting.seats.len());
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
            rank.member.groups.keys().map(|&group| (group, Backlog::default())).collect();
        for (&meeting, collective) in rank.meetings.iter().zip(0..) {
            let (seat, group) = (Seat { rank: position, collective }, job.meetings[meeting].group);
            let brought = backlogs.remove(&group).unwrap_or_default();
            match delays[meeting].last == seat {
                true => of_last[meeting] = brought,
                false => of_others[meeting].push(brought.total),
            }
            let wait = delays[meeting].wait_of(job, seat);
            for backlog in backlogs.values_mut() {
                backlog.total += wait;
                backlog.longest = backlog.longest.max(Some((wait, meeting)));
            }
            backlogs.insert(group, Backlog::default());
        }
    }
    let trace = |(index, others): (usize, Vec<Nanos>)| {
        let (delay, backlog) = (&delays[index], of_last[index]);
        let early = job.meetings[index].seats.iter().filter(|&&seat| seat != delay.last);
        let lateness = early.map(|&seat| delay.wait_of(job, seat)).max()?;
        let inherited = backlog.total - median_time(others);
        let explains =
            delay.floor.is_some() && inherited.is_positive() && inherited >= lateness.per(2);
        backlog.longest.filter(|_| explains).map(|(_, meeting)| meeting)
    };
    of_others.into_iter().enumerate().map(trace).collect()
}

/// The end of a chain of waits. Collectives that overlap can form a circle, which has no origin,
/// and then the meeting answers for itself.
fn origin(meeting: usize, upstream: &[Option<usize>]) -> usize {
    const LONGEST_CHAIN: usize = 64;
    let chain = std::iter::successors(Some(meeting), |&meeting| upstream[meeting]);
    chain.take(LONGEST_CHAIN).find(|&meeting| upstream[meeting].is_none()).unwrap_or(meeting)
}

/// Stages do different work, so a wait for another stage is never one rank's fault.
fn blame(job: &Job, seat: Seat, meeting: &Meeting, direct: Culprit, origin: Culprit) -> Culprit {
    let (topology, waiter) = (&job.topology, job.rank_in(seat).id);
    let culprit = if origin.rank() == Some(waiter) { direct } else { origin };
    let stages =
        culprit.rank().and_then(|rank| topology.stage_of(rank)).zip(topology.stage_of(waiter));
    let crosses = stages.is_some_and(|(theirs, ours)| theirs != ours);
    if crosses || topology.groups[&meeting.group].is_pipeline() {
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
