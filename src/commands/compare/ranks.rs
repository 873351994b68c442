//! Pairs the ranks of two runs, judges each pair, and picks the pair that speaks for them.

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::Serialize;

use super::batches::{self, KindPair};
use super::comparability::{SIDES, obstacles};
use super::set_aside::{self, SetAsideChange};
use super::side::identities;
use super::step_groups::{self, GroupPair};
use super::verdict::{Judgement, Measure, Verdict};
use super::waterfall::{Shift, judged_ledgers};
use super::{Snapshot, wording};
use crate::analysis::Bound;
use crate::base::text::{Text, ranges, text};
use crate::base::time::Nanos;
use crate::job::split_into_jobs;

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct RankPair {
    pub base_rank: Option<u32>,
    pub rank: Option<u32>,
    /// `rank 3`, or the profile's path if the profiles are not the ranks of one job.
    pub name: String,
    /// The figures are those of the first group.
    #[serde(flatten)]
    pub judgement: Judgement,
    /// The change outside collectives. Ranks that wait for each other differ only in this.
    #[serde(rename = "own_change_us")]
    pub own_change: Nanos,
    /// Among each side's snapshots.
    #[serde(skip)]
    pub positions: [usize; 2],
    /// Never empty. The first decides the verdict.
    #[serde(skip)]
    pub groups: Vec<GroupPair>,
    #[serde(skip)]
    pub kinds: Vec<KindPair>,
    #[serde(skip)]
    pub set_aside: Vec<SetAsideChange>,
    /// Why no step time can be judged.
    #[serde(skip)]
    pub obstacles: Vec<Text>,
    /// Which steps have nothing to be compared with, if they take much time.
    #[serde(skip)]
    pub unpaired: Option<Text>,
    /// Which changes may or may not be chance.
    #[serde(skip)]
    pub doubts: Vec<Text>,
    #[serde(skip)]
    pub cautions: Vec<Text>,
}

impl RankPair {
    fn new(sides: [&[Snapshot]; 2], positions: [usize; 2], name: String) -> Self {
        let pair = [0, 1].map(|side| &sides[side][positions[side]]);
        let counted = step_groups::count_alike(pair.map(Snapshot::summary));
        let profiles = [&*counted[0], &*counted[1]];
        let step_groups::Pairing { mut groups, kinds, obstacle, unpaired, cautions } =
            step_groups::pair_up(profiles);
        let (mut obstacles, set_aside) = (obstacles(pair), set_aside::between(profiles));
        obstacles.extend(obstacle);
        let verdict = match kinds.is_empty() {
            true => step_groups::lead(&mut groups),
            false => batches::lead(&kinds, &mut groups),
        };
        let mut judgement = Judgement { verdict, ..groups[0].judgement };

        let is_doubtful = |verdict| verdict == Verdict::Inconclusive;
        let of_groups = groups
            .iter()
            .filter(|it| kinds.is_empty() && is_doubtful(it.judgement.verdict))
            .map(|group| {
                wording::doubt(
                    &group.judgement,
                    (groups.len() > 1).then(|| group.label(profiles[1])),
                )
            });
        let of_kinds = kinds.iter().filter(|it| is_doubtful(it.judgement.verdict));
        let of_kinds =
            of_kinds.map(|it| wording::doubt(&it.judgement, Some(it.kind.label().into())));
        let of_set_aside = set_aside.iter().filter(|it| is_doubtful(it.verdict));
        let doubts: Vec<Text> = of_groups
            .take(3)
            .chain(of_kinds)
            .chain(of_set_aside.map(wording::set_aside_doubt))
            .collect();
        if !obstacles.is_empty() || pair.iter().any(|side| side.is_partial()) {
            judgement.verdict = Verdict::Inconclusive;
        } else if verdict != Verdict::Slower {
            if set_aside.iter().any(|it| it.verdict == Verdict::Slower) {
                (judgement.verdict, judgement.judged_by) = (Verdict::Slower, Measure::SetAside);
            } else if unpaired.is_some() || !doubts.is_empty() {
                judgement.verdict = Verdict::Inconclusive;
            }
        }
        let own = judged_ledgers(pair, &groups[0])
            .map(|ledger| ledger.total() - ledger.bound_by(Bound::Communication));
        Self {
            base_rank: profiles[0].rank,
            rank: profiles[1].rank,
            name,
            judgement,
            own_change: Shift::new(own).change,
            positions,
            groups,
            kinds,
            set_aside,
            obstacles,
            unpaired,
            doubts,
            cautions,
        }
    }

    /// The least pair leads: it has the worst verdict, and of those its own work moved most that way.
    pub fn precedence(&self) -> impl Ord + use<> {
        let own = self.own_change.0;
        let along = match self.judgement.verdict {
            Verdict::Slower => own,
            Verdict::Faster => own.saturating_neg(),
            _ => own.saturating_abs(),
        };
        (self.judgement.verdict, Reverse(along))
    }
}

/// Whether each side's profiles are the ranks of one job, and not separate runs.
pub fn are_ranks(sides: [&[Snapshot]; 2]) -> bool {
    let is_one_job = |side: &[Snapshot]| {
        split_into_jobs(&identities(side)).first().is_some_and(|job| job.len() == side.len())
    };
    sides.into_iter().all(is_one_job)
}

/// At least one pair, and a sentence for each side that lacks ranks. Neither side is empty.
pub fn pair_up(sides: [&[Snapshot]; 2]) -> (Vec<RankPair>, Vec<Text>) {
    let are_ranks = are_ranks(sides);
    let pair = |positions: [usize; 2]| {
        let profile = sides[1][positions[1]].summary();
        let name = match (profile.rank, profile.device) {
            (Some(rank), _) if are_ranks => format!("rank {rank}"),
            (None, Some(device)) => format!("{} device {device}", short_path(&profile.path)),
            _ => short_path(&profile.path).to_owned(),
        };
        RankPair::new(sides, positions, name)
    };
    if let [[_], [_]] = sides {
        return (vec![pair([0, 0])], Vec::new());
    }
    // Profiles that share a rank, or have none, pair up in their order.
    let mut by_rank: IndexMap<Option<u32>, [Vec<usize>; 2]> = IndexMap::new();
    for (side, snapshots) in sides.into_iter().enumerate() {
        for (position, snapshot) in snapshots.iter().enumerate() {
            by_rank.entry(snapshot.summary().rank).or_default()[side].push(position);
        }
    }
    by_rank.sort_keys();
    let matched = by_rank.values().flat_map(|[base, new]| base.iter().zip(new));
    // A server's rank without requests has no steps of its own to judge.
    let is_busy = |at: &[usize; 2]| (0..2).all(|side| !sides[side][at[side]].summary().is_idle());
    let mut pairs =
        Vec::from_iter(matched.map(|(&base, &new)| [base, new]).filter(is_busy).map(pair));
    if pairs.is_empty() {
        pairs.push(pair([0, 0]));
    }
    let lacks = |side: usize| {
        let short = by_rank.iter().filter(|(_, found)| found[side].len() < found[1 - side].len());
        let ranks: Vec<Option<u32>> = short.map(|(&rank, _)| rank).collect();
        let side = Text::from(SIDES[side]);
        (!ranks.is_empty()).then(|| match are_ranks {
            true => {
                let ranks = ranges(&Vec::from_iter(ranks.into_iter().flatten()));
                text!("Missing from {side}: rank {ranks}.", "{side}缺少 rank {ranks}。", side)
            }
            false => text!(
                "Some profiles have no counterpart on {side}. Pass one run on each side.",
                "部分 profile 在{side}找不到对应项。请在两侧各指定一次运行的数据。",
                side
            ),
        })
    };
    (pairs, (0..2).filter_map(lacks).collect())
}

/// The last two components, which tell runs apart that have the same name in different folders.
fn short_path(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    &path[path.rmatch_indices('/').nth(1).map_or(0, |(slash, _)| slash + 1)..]
}
