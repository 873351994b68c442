//! The ranks of one job, with each collective matched across them.

mod barriers;
mod clocks;
mod differences;
mod fused;
mod links;
mod peers;
mod pipeline;
pub mod rank_summary;
pub mod replay;
mod runs;
mod sends;
mod stragglers;
pub mod summary;
mod topology;
mod waits;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rustc_hash::FxHashMap;

use self::barriers::Barrier;
pub use self::differences::{Difference, differences};
pub use self::links::{End, Link, links};
use self::peers::PartTimes;
pub use self::peers::StepPart;
pub use self::pipeline::{Interleaving, Pipeline, ScheduledPass};
pub use self::rank_summary::RankSummaries;
use self::rank_summary::RankSummary;
pub use self::runs::{may_be_one_run, mixed_runs, split_into_jobs};
pub use self::sends::Direction;
pub use self::stragglers::{ByStep, Straggler, stragglers};
use self::topology::Topology;
pub use self::waits::{Culprit, Wait, waits};
use crate::base::stats::median_time;
use crate::base::text::{ranges, text};
use crate::base::time::Nanos;
use crate::job::summary::{CollectiveTiming, FUSED_GROUP, Identity, StepTime};
use crate::model::{CollectiveName, Name, Names, Warning};

pub struct Job<'a> {
    pub names: &'a Names,
    /// In order of rank.
    pub ranks: Vec<Rank<'a>>,
    pub topology: Topology,
    pub matches: Vec<MatchedCollective>,
    pub barriers: Vec<Barrier>,
    /// The steps that count: those that every rank has, and that none sets aside.
    pub steps: BTreeSet<Option<i64>>,
    /// Their mean duration on the median rank.
    pub step_time: Nanos,
    part_times: PartTimes,
}

pub struct Rank<'a> {
    pub id: u32,
    /// Its position in the roster, and so among the report's profiles.
    pub profile: usize,
    pub summary: &'a RankSummary,
    /// The meeting that each of its collectives is part of.
    pub matches: Vec<usize>,
    /// Those of its summary, with what the other ranks reveal about its fused kernels.
    pub steps: Vec<StepTime>,
    step_positions: FxHashMap<Option<i64>, usize>,
    /// By position among its collectives.
    fused_waits: FxHashMap<u32, Nanos>,
}

/// One collective, on all the captured ranks that took part.
pub struct MatchedCollective {
    pub name: Name,
    pub group: u64,
    pub participants: Vec<Participant>,
}

/// A position in [`Job::ranks`], and one in that rank's collectives.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Participant {
    pub rank: u32,
    pub collective: u32,
}

impl RankSummaries {
    pub fn jobs(&self) -> Vec<Job<'_>> {
        let ranked = |at: usize| Some((self.ranks[at].identity.rank?, at));
        let jobs = split_into_jobs(&self.identities()).into_iter();
        jobs.map(|job| Job::new(self, job.into_iter().filter_map(ranked).collect())).collect()
    }

    pub fn identities(&self) -> Vec<&Identity> {
        self.ranks.iter().map(|rank| &rank.identity).collect()
    }
}

impl<'a> Job<'a> {
    fn new(summaries: &'a RankSummaries, profiles: BTreeMap<u32, usize>) -> Self {
        let rank = |(id, profile): (u32, usize)| {
            let summary = &summaries.ranks[profile];
            let steps = summary.steps.clone();
            let step_positions = steps.iter().map(|step| step.id).zip(0..).collect();
            let (matches, fused_waits) = Default::default();
            Rank { id, profile, summary, matches, steps, step_positions, fused_waits }
        };
        let mut ranks: Vec<Rank> = profiles.into_iter().map(rank).collect();
        let topology = survey(&ranks);
        let matches = match_collectives(&mut ranks, &topology, &summaries.names);
        let steps = counted_steps(&ranks);
        let mut job = Self {
            names: &summaries.names,
            ranks,
            topology,
            matches,
            barriers: Vec::new(),
            steps,
            step_time: Nanos::ZERO,
            part_times: PartTimes::default(),
        };
        job.settle_fused_calls();
        job.settle_barriers();
        let times = job.ranks.iter().filter_map(|rank| job.mean(rank, |step| step.ledger.total()));
        job.step_time = median_time(times);
        job
    }

    pub fn timing(&self, participant: Participant) -> &'a CollectiveTiming {
        &self.rank_in(participant).summary.collectives[participant.collective as usize].1
    }

    pub fn name_of(&self, matched: &MatchedCollective) -> CollectiveName<'a> {
        self.collective_name(matched.name)
    }

    fn collective_name(&self, name: Name) -> CollectiveName<'a> {
        CollectiveName::parse(self.names.text(name))
    }

    pub fn position_of(&self, id: u32) -> Option<usize> {
        self.ranks.binary_search_by_key(&id, |rank| rank.id).ok()
    }

    pub fn rank_in(&self, participant: Participant) -> &Rank<'a> {
        &self.ranks[participant.rank as usize]
    }

    pub fn rank(&self, id: u32) -> Option<&Rank<'a>> {
        Some(&self.ranks[self.position_of(id)?])
    }

    pub fn duration(&self, participant: Participant) -> Nanos {
        self.timing(participant).span.duration()
    }

    /// The id of the step that a seat lies in.
    pub fn step_id(&self, participant: Participant) -> Option<i64> {
        self.rank_in(participant).summary.step_of(self.timing(participant))?.id
    }

    pub fn counts(&self, participant: Participant) -> bool {
        let step = self.rank_in(participant).summary.step_of(self.timing(participant));
        step.is_some_and(|step| self.steps.contains(&step.id))
    }

    /// A figure's mean over the steps that count. `None` if the rank has none of them.
    pub fn mean(&self, rank: &Rank, figure: impl Fn(&StepTime) -> Nanos) -> Option<Nanos> {
        let times: Vec<Nanos> =
            self.steps.iter().filter_map(|&id| rank.step(id)).map(figure).collect();
        (!times.is_empty()).then(|| times.iter().copied().sum::<Nanos>().per(times.len()))
    }

    pub fn per_step(&self, total: Nanos) -> Nanos {
        total.per(self.steps.len())
    }

    /// The collectives that last `retry` on all their ranks, each with the participants whose RDMA
    /// transfer lasts longer.
    pub fn retransmissions(&self, retry: Nanos) -> Vec<(&MatchedCollective, Vec<Participant>)> {
        let held_all = |collective: &&MatchedCollective| {
            collective.participants.iter().all(|&it| self.duration(it) >= retry)
        };
        let with_senders = self.matches.iter().filter(held_all).map(|collective| {
            let participants = collective.participants.iter().copied();
            (
                collective,
                Vec::from_iter(participants.filter(|&it| self.timing(it).rdma_time > retry)),
            )
        });
        with_senders.filter(|(_, senders)| !senders.is_empty()).collect()
    }

    /// The other ranks that do the same work: those of its pipeline stage.
    pub fn peers(&self, id: u32) -> impl Iterator<Item = &Rank<'a>> {
        let stage = self.topology.stage_of(id);
        self.ranks.iter().filter(move |r| r.id != id && self.topology.stage_of(r.id) == stage)
    }

    /// Profiling a few ranks is a choice. Having most of them and not the rest is a loss.
    pub fn missing_ranks_warning(&self) -> Option<Warning> {
        let missing = Some(self.topology.missing()).filter(|missing| !missing.is_empty())?;
        let (list, captured) = (ranges(&missing), self.ranks.len());
        let (total, ranks) =
            (captured + missing.len(), if missing.len() == 1 { "rank" } else { "ranks" });
        let message = text!(
            "no usable profile of {ranks} {list}; {captured} of at least {total} ranks are analysed",
            "缺少 rank {list} 的可用 profile；该任务至少有 {total} 个 rank，已分析其中 {captured} 个"
        );
        let mut paths = self.ranks.iter().map(|rank| Path::new(&rank.summary.identity.path));
        let first = paths.next()?;
        let common =
            first.ancestors().skip(1).find(|above| paths.clone().all(|p| p.starts_with(above)));
        let folder =
            common.filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        Some(Warning { damage: captured > missing.len(), ..Warning::note(folder, message) })
    }
}

impl Rank<'_> {
    pub fn step(&self, id: Option<i64>) -> Option<&StepTime> {
        self.step_positions.get(&id).map(|&position| &self.steps[position])
    }

    /// `None` also for a dummy batch, which is no measure of what a step takes.
    pub fn busy_step(&self, id: Option<i64>) -> Option<&StepTime> {
        self.step(id).filter(|step| !step.is_dummy)
    }

    /// Whether any of its fused kernels was matched with another rank's.
    pub fn has_fused_peers(&self) -> bool {
        !self.fused_waits.is_empty()
    }
}

fn survey(ranks: &[Rank]) -> Topology {
    let mut topology = Topology::default();
    for Rank { id, summary, .. } in ranks {
        topology.enrol(*id, &summary.identity);
        for (hash, usage) in &summary.groups {
            let view = topology.group(*hash);
            view.users.insert(*id);
            view.last_position = view.last_position.max(usage.last_position);
            view.positions.extend(summary.positions.get(hash).map(|&position| (position, *id)));
        }
    }
    topology.settle();
    topology
}

fn counted_steps(ranks: &[Rank]) -> BTreeSet<Option<i64>> {
    let ids = |counts: bool| -> BTreeSet<Option<i64>> {
        let steps = ranks.iter().flat_map(|rank| &rank.summary.steps);
        steps.filter(|step| step.counts == counts).map(|step| step.id).collect()
    };
    let (counted, aside) = (ids(true), ids(false));
    let kept = Some(&counted - &aside).filter(|kept| !kept.is_empty()).unwrap_or(counted);
    let is_on_all =
        |id: &&Option<i64>| ranks.iter().all(|it| it.steps.is_empty() || it.step(**id).is_some());
    let common = BTreeSet::from_iter(kept.iter().filter(is_on_all).copied());
    if common.is_empty() { kept } else { common }
}

/// HCCL numbers its collectives, so a name is enough. Where names repeat, as NCCL's do, the nth
/// of a step meets the nth.
fn match_collectives(
    ranks: &mut [Rank],
    topology: &Topology,
    names: &Names,
) -> Vec<MatchedCollective> {
    let is_pairwise = names.tabulate(|name| CollectiveName::parse(name).is_point_to_point);
    let is_numbered = names.tabulate(|name| CollectiveName::parse(name).group_digits.is_some());
    let mut matches: Vec<MatchedCollective> = Vec::new();
    let mut known: FxHashMap<_, usize> = FxHashMap::default();
    for (rank, position) in ranks.iter_mut().zip(0..) {
        let summary = rank.summary;
        let key_of = |(name, timing): &(Name, CollectiveTiming)| {
            let step = summary.step_of(timing).filter(|step| !step.inferred);
            (timing.group, *name, step.and_then(|it| it.id).filter(|_| !is_numbered[name.index()]))
        };
        let mut fused_counts: FxHashMap<_, u32> = FxHashMap::default();
        let fused = summary.collectives.iter().filter(|(_, timing)| timing.group == FUSED_GROUP);
        fused.for_each(|call| *fused_counts.entry(key_of(call)).or_default() += 1);
        let mut repeats: FxHashMap<_, u32> = FxHashMap::default();
        for (call, collective) in summary.collectives.iter().zip(0..) {
            let key @ (group, name, _) = key_of(call);
            let nth = *repeats.entry(key).and_modify(|nth| *nth += 1).or_default();
            // A fused kernel names no group. Its peers are of its stage, and call it as often.
            let peers = fused_counts
                .get(&key)
                .map(|&count| (topology.stage_of(rank.id), count, call.1.shapes));
            // Sends of one name join different pairs of ranks, unless the group is one pair.
            let alone = is_pairwise[name.index()] && !topology.is_whole(group, 2);
            let matched =
                *known.entry((key, nth, peers, alone.then_some(position))).or_insert_with(|| {
                    matches.push(MatchedCollective { name, group, participants: Vec::new() });
                    matches.len() - 1
                });
            matches[matched].participants.push(Participant { rank: position, collective });
            rank.matches.push(matched);
        }
    }
    matches
}
