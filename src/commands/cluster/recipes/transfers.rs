//! `p2p_pairing`: one id for a send and its receive, as `group_sender_receiver_serial`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::marked_collectives::{self, MarkedCollective};
use super::profiles::{Profiles, Rank};
use super::rank_database::{self, Additions};
use super::{Need, RecipeOutput, SEE_INSPECT};
use crate::base::table::{Table, row};
use crate::base::text::{Phrase, Text, counted, text};
use crate::base::time::Span;
use crate::commands::cluster::preview::{Column, DURATION, NAME, Preview, RANK, Unit};
use crate::job::{Direction, Job, Participant};
use crate::model::{CollectiveName, PlaneRole, TaskId, group_hash};

const NEED: Need = Need(Phrase("sends or receives", "点对点通信算子"), SEE_INSPECT);
const SHOWN: [Column; 5] = [
    Column("opName", Unit::Plain, NAME),
    Column("rankId", Unit::Plain, RANK),
    Column("peerRankId", Unit::Plain, Phrase("peer", "对端")),
    Column("opConnectionId", Unit::Plain, Phrase("id", "id")),
    Column("durationNs", Unit::Ns, DURATION),
];

/// One rank's side of a transfer. A batch has one for each partner.
#[derive(Clone)]
pub struct Transfer {
    pub name: String,
    pub span: Span,
    pub id: Option<String>,
    /// The last three digits of the group's hash.
    digits: u64,
    /// The whole hash, where it is known.
    group: Option<u64>,
    /// The positions of the sender and the receiver in the group, if they are recorded.
    ends: Option<[u32; 2]>,
    peer: Option<u32>,
    is_inferred: bool,
}

pub type Transfers = BTreeMap<u32, Vec<Transfer>>;

pub fn run(profiles: &mut Profiles) -> Result<RecipeOutput> {
    let ranks = profiles.read(|rank| {
        let marked = marked_collectives::of_rank(rank);
        (of_rank(rank, &marked), marked)
    })?;
    profiles.require(&ranks.parts, |part| !part.0.is_empty(), &NEED)?;
    let mut transfers: Transfers =
        ranks.parts.iter().map(|(&rank, it)| (rank, it.0.clone())).collect();
    pair(&ranks.summaries.jobs()[0], &mut transfers);
    let files = rank_database::write_all(profiles, &ranks.databases, |rank| Additions {
        collectives: &ranks.parts[&rank].1,
        transfers: &transfers[&rank],
        ..Additions::default()
    })?;
    let table = table(&transfers);
    let output =
        RecipeOutput::new(summary(&transfers), Preview::largest_rows(&table, "durationNs", &SHOWN));
    Ok(RecipeOutput { files, ..output.table("P2PPairing", "p2p_pairing.csv", table) })
}

pub fn of_rank(rank: &Rank, marked: &[MarkedCollective]) -> Vec<Transfer> {
    let profile = rank.profile;
    let transfer = |name: &str, span, digits, group, own: Option<u32>, other: Option<u32>| {
        let is_receive = Direction::of(name) == Direction::Receive;
        let ends = own.zip(other).filter(|_| Direction::of(name) != Direction::Both);
        let ends = ends.map(|(own, other)| if is_receive { [other, own] } else { [own, other] });
        Transfer {
            name: name.into(),
            span,
            id: None,
            digits,
            group,
            ends,
            peer: None,
            is_inferred: false,
        }
    };
    let mut found = Vec::new();
    for (collective, at) in profile.device.collectives.iter().zip(0..) {
        let name = profile.collective_name(collective);
        if !name.is_point_to_point || !rank.keeps(rank.step_of(TaskId::Collective(at))) {
            continue;
        }
        let signals = collective.planes.iter().filter(|it| {
            matches!(it.role, PlaneRole::Wait | PlaneRole::Signal | PlaneRole::RdmaFlight)
        });
        let mut ends = BTreeSet::from_iter(signals.filter_map(|it| it.position.zip(it.peer)));
        let (own, other) = ends.pop_first().filter(|_| ends.is_empty()).unzip();
        let digits = name.group_digits.or(collective.group_hash).unwrap_or(0) % 1000;
        let (name, span) = (profile.text(collective.task.name), collective.task.span);
        found.push(transfer(name, span, digits, collective.group_hash, own.map(u32::from), other));
    }
    for it in marked.iter().filter(|it| CollectiveName::parse(&it.name).is_point_to_point) {
        let hash = group_hash(&it.group);
        let group = profile.info.groups.iter().find(|group| group.hash == hash);
        let own = group.and_then(|group| group.ranks.binary_search(&profile.info.rank?).ok());
        found.push(transfer(
            &it.name,
            it.span,
            hash % 1000,
            Some(hash),
            own.map(|at| at as u32),
            it.peer,
        ));
    }
    found
}

/// Both sides count the transfers between two ranks alike. Calls that do not name their peer, such
/// as batches, are paired by when they end.
pub fn pair(job: &Job, transfers: &mut Transfers) {
    let id = |digits: u64, [from, to]: [u32; 2], serial: u32| {
        format!("{digits:03}_{from}_{to}_{serial}")
    };
    let mut next: FxHashMap<(u64, [u32; 2]), u32> = FxHashMap::default();
    let mut users: FxHashMap<_, Vec<(u32, usize)>> = FxHashMap::default();
    for (&rank, own) in transfers.iter_mut() {
        let mut counts: FxHashMap<_, u32> = FxHashMap::default();
        for (at, it) in own.iter_mut().enumerate() {
            let Some(ends) = it.ends else { continue };
            let count = counts.entry((it.digits, ends)).or_default();
            let id = it.id.insert(id(it.digits, ends, *count));
            users.entry((it.group, id.clone())).or_default().push((rank, at));
            *count += 1;
            next.entry((it.digits, ends))
                .and_modify(|it| *it = (*it).max(*count))
                .or_insert(*count);
        }
    }
    for sides in users.values() {
        if let [one, other] = sides[..] {
            for ((rank, at), (peer, _)) in [(one, other), (other, one)] {
                transfers.entry(rank).or_default()[at].peer = Some(peer);
            }
        }
    }

    let positions: BTreeMap<(u32, Span, String), usize> = (transfers.iter())
        .flat_map(|(&rank, own)| {
            own.iter().zip(0..).map(move |(it, at)| ((rank, it.span, it.name.clone()), at))
        })
        .collect();
    let locate = |call: Participant| {
        let rank = job.rank_in(call);
        let name = job.names.text(rank.summary.collectives[call.collective as usize].0);
        Some((rank.id, *positions.get(&(rank.id, job.timing(call).span, name.to_owned()))?))
    };
    let pairs = job.transfers().filter(|[one, other]| one.rank < other.rank);
    let pairs = pairs
        .filter_map(|[one, other]| Some(([locate(one)?, locate(other)?], job.timing(one).group)));
    for (mut sides, group) in BTreeSet::from_iter(pairs) {
        let calls = sides.map(|(rank, at)| transfers[&rank][at].clone());
        if calls.iter().any(|it| it.ends.is_some() && it.peer.is_some()) {
            continue;
        }
        let [first, second] = calls.each_ref().map(|it| Direction::of(&it.name));
        if first == Direction::Receive || second == Direction::Send {
            sides.reverse();
        }
        let recorded = calls.iter().find(|it| it.ends.is_some()).and_then(|it| it.id.clone());
        let shared = recorded.unwrap_or_else(|| {
            let ends = sides.map(|(rank, _)| position(job, group, rank));
            let serial = next.entry((calls[0].digits, ends)).or_default();
            *serial += 1;
            id(calls[0].digits, ends, *serial - 1)
        });
        for [(rank, at), (peer, _)] in [sides, [sides[1], sides[0]]] {
            let own = transfers.entry(rank).or_default();
            let paired = Transfer {
                id: Some(shared.clone()),
                peer: Some(peer),
                is_inferred: true,
                ..own[at].clone()
            };
            if own[at].is_inferred { own.push(paired) } else { own[at] = paired }
        }
    }
    transfers.values_mut().for_each(|own| own.sort_by_key(|it| it.span.start));
}

/// Among the captured users of a group, if its members are not recorded.
fn position(job: &Job, group: u64, rank: u32) -> u32 {
    let view = &job.topology.groups[&group];
    let recorded = view.recorded.as_ref().and_then(|it| it.ranks.binary_search(&rank).ok());
    recorded.unwrap_or_else(|| view.users.iter().filter(|&&user| user < rank).count()) as u32
}

fn table(transfers: &Transfers) -> Table {
    let mut table = Table::new(
        "rankId opName startNs endNs durationNs opConnectionId peerRankId pairedBy".split(' '),
    );
    for (&rank, own) in transfers {
        for Transfer { name, span, id, peer, is_inferred, .. } in own {
            let basis = id.as_ref().map(|_| if *is_inferred { "timing" } else { "recorded peer" });
            let times = row![span.start.0, span.end.0, span.duration().0];
            table.push([row![rank, &**name], times, row![id.as_deref(), *peer, basis]].concat());
        }
    }
    table
}

fn summary(transfers: &Transfers) -> Text {
    let count = |is: fn(&&Transfer) -> bool| transfers.values().flatten().filter(is).count();
    let (paired, inferred) = (count(|it| it.peer.is_some()) / 2, count(|it| it.is_inferred) / 2);
    let alone = count(|it| it.peer.is_none());
    let (pairs, calls) = (counted(paired, "pair"), counted(alone, "call"));
    let sentences = [
        (true, text!("The sends and receives make {pairs}.", "发送与接收共配成 {paired} 对。")),
        (
            inferred > 0,
            text!(
                "For {inferred} of them no peer is recorded, so they are inferred from when the calls end.",
                "其中 {inferred} 对未记录对端，是根据调用的结束时间推断的。"
            ),
        ),
        (
            alone > 0,
            text!(
                "No partner is found among the captured ranks for {calls}.",
                "有 {alone} 次调用在已采集的 rank 中找不到对端。"
            ),
        ),
    ];
    sentences.into_iter().filter(|it| it.0).fold(Text::default(), |all, (_, next)| all.then(next))
}
