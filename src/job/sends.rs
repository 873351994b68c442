//! Pairs sends with receives. Their names do not tell, but the two end together.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::clocks::Clocks;
use super::{Job, Participant};
use crate::base::time::{Nanos, Timestamp};
use crate::model::CollectiveName;

/// Two ranks that follow each other in a group.
pub struct Neighbours {
    /// The point-to-point calls of each in that group, by their ends. Never empty.
    pub calls: [Vec<Participant>; 2],
    /// The last and the first, which exchange data only if the stages are interleaved.
    pub wraps: bool,
    group: u64,
    is_whole: bool,
}

pub struct Partner {
    call: Participant,
    pub apart: Nanos,
    pub is_doubtful: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Send,
    Receive,
    Both,
}

pub fn neighbours(job: &Job) -> Vec<Neighbours> {
    let mut groups: BTreeMap<u64, BTreeMap<u32, Vec<Participant>>> = BTreeMap::new();
    for matched in job.matches.iter().filter(|it| job.name_of(it).is_point_to_point) {
        for &call in &matched.participants {
            groups
                .entry(matched.group)
                .or_default()
                .entry(job.rank_in(call).id)
                .or_default()
                .push(call);
        }
    }
    let mut pairs = Vec::new();
    for (group, mut calls) in groups {
        calls.values_mut().for_each(|calls| calls.sort_by_key(|&it| job.timing(it).span.end));
        let recorded = job.topology.groups[&group].recorded.as_ref();
        let members =
            recorded.map_or_else(|| calls.keys().copied().collect(), |it| it.ranks.clone());
        let is_whole = recorded.is_some() && members.iter().all(|rank| calls.contains_key(rank));
        let count = if members.len() > 2 { members.len() } else { members.len() - 1 };
        for (position, next) in (0..count).map(|at| (at, (at + 1) % members.len())) {
            let [Some(ours), Some(theirs)] = [position, next].map(|at| calls.get(&members[at]))
            else {
                continue;
            };
            pairs.push(Neighbours {
                calls: [ours.clone(), theirs.clone()],
                wraps: next == 0,
                group,
                is_whole,
            });
        }
    }
    pairs
}

impl Neighbours {
    /// The second rank's calls that end near `time` and could be the other side of `call`, each
    /// with how near. A batch waits for only one of its peers, which makes the others doubtful.
    pub fn nearest(
        &self,
        job: &Job,
        call: Participant,
        time: Timestamp,
    ) -> impl Iterator<Item = Partner> {
        const AROUND: usize = 3;
        let (theirs, end) = (&self.calls[1], move |call| job.timing(call).span.end);
        let at = theirs.partition_point(|&other| end(other) < time);
        let near = theirs[at.saturating_sub(AROUND)..theirs.len().min(at + AROUND)].iter();
        near.filter_map(move |&other| {
            let ways = [call, other].map(|call| direction(job, call));
            let agrees = [(call, other), (other, call)].map(|(a, b)| self.may_await(job, a, b));
            let is_possible = (0..2).all(|side| agrees[side] || ways[side] == Direction::Both);
            (is_possible && (ways[0] != ways[1] || ways[0] == Direction::Both)).then(|| Partner {
                call: other,
                apart: Nanos((end(other) - time).0.saturating_abs()),
                is_doubtful: self.wraps || agrees.contains(&false),
            })
        })
    }

    fn may_await(&self, job: &Job, call: Participant, other: Participant) -> bool {
        let awaited = job.timing(call).awaited.and_then(|at| job.topology.rank_at(self.group, at));
        awaited.is_none_or(|id| id == job.rank_in(other).id)
    }
}

fn direction(job: &Job, call: Participant) -> Direction {
    let name = job.rank_in(call).summary.collectives[call.collective as usize].0;
    Direction::of(job.names.text(name))
}

impl Direction {
    /// By the name of a point-to-point call, which HCCL or an mstx mark gave it.
    pub fn of(name: &str) -> Self {
        match CollectiveName::parse(name).kind.trim_start_matches("Hccl") {
            "send" | "Send" => Self::Send,
            "receive" | "Receive" | "Recv" => Self::Receive,
            _ => Self::Both,
        }
    }
}

impl Job<'_> {
    /// Each send with its receive, or batch with batch. Every pair is there in both orders.
    pub fn transfers(&self) -> impl Iterator<Item = [Participant; 2]> {
        let partners = pair_sends(self, &Clocks::of(self)).into_iter();
        partners.flat_map(|(call, others)| others.into_iter().map(move |(other, _)| [call, other]))
    }
}

/// By call: the other side's calls, each with when it starts on this call's clock.
pub fn pair_sends(
    job: &Job,
    clocks: &Clocks,
) -> FxHashMap<Participant, Vec<(Participant, Timestamp)>> {
    let common = |call: Participant| clocks.common(call.rank, job.timing(call).span);
    let is_together =
        |apart: Nanos, a, b| apart <= Nanos(50_000) + job.duration(a).min(job.duration(b)).per(4);
    let mut candidates = Vec::new();
    for pair in neighbours(job) {
        let other = pair.calls[1][0];
        let ahead = job.timing(other).span.end - common(other).end;
        for &call in &pair.calls[0] {
            let near = pair.nearest(job, call, common(call).end + ahead);
            // If a neighbour is missing, a call without a partner here may have one there.
            let sure = near.filter(|it| {
                pair.is_whole && !it.is_doubtful || is_together(it.apart, call, it.call)
            });
            candidates.extend(sure.map(|it| (it.apart, it.is_doubtful, call, it.call)));
        }
    }
    candidates
        .sort_by_key(|&(apart, is_doubtful, a, b)| (!is_together(apart, a, b), is_doubtful, apart));
    let mut partners: FxHashMap<Participant, Vec<(Participant, Timestamp)>> = FxHashMap::default();
    for (apart, _, a, b) in candidates {
        let is_free = |call: &Participant| !partners.contains_key(call);
        // A batch may serve both neighbours, or a send and a receive that the other makes apart.
        let can_take = |call: Participant, other: Participant| {
            let within = common(call).contains(common(other).end) || is_together(apart, a, b);
            is_free(&call) || direction(job, call) == Direction::Both && is_free(&other) && within
        };
        if !can_take(a, b) || !can_take(b, a) {
            continue;
        }
        // Clocks drift, so two that end nearly together are taken to end together.
        let is_near = apart <= Nanos(2_000_000).max(job.duration(a).max(job.duration(b)).per(10));
        for (call, other) in [(a, b), (b, a)] {
            let before_end =
                if is_near { job.duration(other) } else { common(call).end - common(other).start };
            partners.entry(call).or_default().push((other, job.timing(call).span.end - before_end));
        }
    }
    partners
}
