//! The part of a digest that stays in memory while the other ranks are read.

use std::collections::BTreeMap;

use crate::analysis::Cause;
use crate::analysis::replay::Outline;
use crate::job::summary::{
    CollectiveTiming, Cost, GroupUse, Identity, StepTime, Timeline, Workload,
};
use crate::model::tables::{LinkRow, Tables};
use crate::model::{Name, Names};

/// Every profile read so far. Ranks repeat one another's names, so those are interned.
#[derive(Default)]
pub struct RankSummaries {
    pub names: Names,
    pub ranks: Vec<RankSummary>,
}

pub struct RankSummary {
    pub identity: Identity,
    pub steps: Vec<StepTime>,
    pub collectives: Vec<(Name, CollectiveTiming)>,
    pub groups: BTreeMap<u64, GroupUse>,
    /// Its position in each group, where the matrix shows it.
    pub positions: BTreeMap<u64, u32>,
    pub costs: Vec<(Name, Cost)>,
    pub loads: Vec<Load>,
    pub outline: Option<Outline>,
    pub workload: Workload,
}

/// What a rank sent in one step for one kind of collective.
pub struct Load {
    pub step: Option<i64>,
    pub group: u64,
    pub kind: Name,
    pub transport: Name,
    /// The other end's position in the group. `None` for the sum over all of the rank's links.
    pub to: Option<u32>,
    pub megabytes: f64,
    pub millis: f64,
}

impl RankSummaries {
    pub fn add(&mut self, identity: Identity, timeline: Timeline, tables: &Tables) {
        let Timeline { steps, collectives, mut groups, costs, outline, workload } = timeline;
        let mut positions = BTreeMap::new();
        for LinkRow { key, from, to, .. } in &tables.links {
            let Ok(group) = key.group.parse() else { continue };
            let last = &mut groups.entry(group).or_default().last_position;
            *last = (*last).max(Some(*from.max(to)));
            positions.extend((from == to).then_some((group, *from)));
        }
        let summary = RankSummary {
            identity,
            steps,
            collectives: self.intern(collectives),
            groups,
            costs: self.intern(costs),
            loads: self.loads(tables, &positions),
            positions,
            outline,
            workload,
        };
        self.ranks.push(summary);
    }

    fn intern<T>(&mut self, named: Vec<(String, T)>) -> Vec<(Name, T)> {
        // Collecting would keep the old list's larger room.
        let mut interned = Vec::with_capacity(named.len());
        interned.extend(named.into_iter().map(|(name, value)| (self.names.intern(&name), value)));
        interned
    }

    fn loads(&mut self, tables: &Tables, positions: &BTreeMap<u64, u32>) -> Vec<Load> {
        let on_links = tables.links.iter().filter(|row| {
            let is_pick = row.key.parsed_name().pick.is_some_and(|pick| pick != "total");
            row.from != row.to && !is_pick
        });
        let on_links = on_links.map(|LinkRow { key, from, to, load }| {
            let own = key.group.parse().ok().and_then(|group: u64| positions.get(&group));
            let other = if own == Some(to) { from } else { to };
            (key, load.transport.as_str(), Some(*other), load.size, load.time)
        });
        let in_all = tables.operations.iter().flat_map(|operation| {
            let transfers = operation.record.transfers.iter();
            transfers.filter(|(transport, _)| transport.ends_with("DMA")).map(|(transport, sum)| {
                (&operation.key, transport.as_str(), None, sum.size, sum.time)
            })
        });
        let mut sums: BTreeMap<_, (f64, f64)> = BTreeMap::new();
        for (key, transport, to, size, time) in on_links.chain(in_all).filter(|load| load.3 > 0.0) {
            let group: u64 = key.group.parse().unwrap_or_default();
            let sum = sums
                .entry((key.step, group, key.parsed_name().kind.to_lowercase(), transport, to))
                .or_default();
            *sum = (sum.0 + size, sum.1 + time);
        }
        let mut loads = Vec::with_capacity(sums.len());
        for ((step, group, kind, transport, to), (megabytes, millis)) in sums {
            let (kind, transport) = (self.names.intern(&kind), self.names.intern(transport));
            loads.push(Load { step, group, kind, transport, to, megabytes, millis });
        }
        loads
    }
}

impl RankSummary {
    /// Whether its capture lists kernels, and not only the totals of its steps.
    pub fn is_detailed(&self) -> bool {
        self.costs.iter().any(|(_, cost)| cost.cause == Cause::Compute)
    }

    pub fn step_of(&self, timing: &CollectiveTiming) -> Option<&StepTime> {
        self.steps.get(timing.step? as usize)
    }
}
