//! What ranks are compared on: their steps, their collectives, and what filled the time between.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::analysis::replay::Outline;
use crate::analysis::{Analysis, Bound, Cause, ExpertLoad, IdleSlice, Ledger, ModelSummary};
use crate::base::stats::{ratio, round_to};
use crate::base::time::{Nanos, Span, Timestamp};
use crate::config::Config;
use crate::model::tables::Tables;
use crate::model::{Collective, Name, PlaneRole, Profile, Role, group_hash};
use crate::read;

/// How many kernel names, and how many host calls, are kept: the most costly.
const MAX_COSTS: usize = 256;

/// Stands for the group of a fused kernel, which no capture records.
pub const FUSED_GROUP: u64 = u64::MAX;

#[derive(Default)]
pub struct Timeline {
    pub steps: Vec<StepTime>,
    /// In start order, each with its name.
    pub collectives: Vec<(String, CollectiveTiming)>,
    pub groups: BTreeMap<u64, GroupUse>,
    pub costs: Vec<(String, Cost)>,
    /// `None` if the order of tasks is unknown, or no job needs it.
    pub outline: Option<Outline>,
    pub workload: Workload,
}

/// What advice about a rank has to fit.
#[derive(Clone, Default)]
pub struct Workload {
    pub is_server: bool,
    pub engine: Option<String>,
    pub experts: Option<ExpertLoad>,
    /// Its part of the model, if it is in a pipeline.
    pub stage: Option<Box<ModelSummary>>,
}

#[derive(Clone, Copy)]
pub struct StepTime {
    pub id: Option<i64>,
    pub inferred: bool,
    /// False for a step that is excluded.
    pub counts: bool,
    /// A server's rank without requests runs such steps to keep pace with its peers.
    pub is_dummy: bool,
    pub ledger: Ledger,
}

/// One rank's part in one collective.
#[derive(Clone, Copy, Default)]
pub struct CollectiveTiming {
    /// A position in [`Timeline::steps`].
    pub step: Option<u32>,
    pub group: u64,
    /// Its role, if the vendor lists it as a kernel.
    pub kernel_role: Option<Role>,
    /// A hash of a fused product's input shapes. Only equal products take equally long.
    pub shapes: u32,
    pub span: Span,
    /// The time in it that no kernel hides, and the part of that with no data moving.
    pub exposed: Nanos,
    pub wait: Nanos,
    /// The position in the group of the peer that it waits for longest.
    pub awaited: Option<u32>,
    pub rdma_megabytes: f64,
    pub rdma_time: Nanos,
    /// Computing and idle time since the group's previous collective, or the step's start.
    pub computed_before: Nanos,
    pub idled_before: Nanos,
}

#[derive(Default)]
pub struct GroupUse {
    /// What the timeline calls it.
    pub label: String,
    /// The highest position that its transfers name.
    pub last_position: Option<u32>,
}

/// A kernel's time, or the idle time behind a host call, in the mean step.
#[derive(Clone)]
pub struct Cost {
    pub cause: Cause,
    pub calls: f64,
    pub time: Nanos,
    /// The user's line behind the longest occurrence.
    pub source: Option<String>,
}

impl StepTime {
    /// The time outside collectives: what the rank needs if it never has to wait.
    pub fn own_time(&self) -> Nanos {
        self.ledger.total() - self.ledger.bound_by(Bound::Communication)
    }
}

impl Timeline {
    /// The part of a timeline that the exporter's tables give.
    pub fn of_tables(tables: &Tables, config: &Config) -> Self {
        let profile = read::profile_of_tables(tables.clone());
        profile.map(|profile| Self::of(&Analysis::new(&profile, config))).unwrap_or_default()
    }

    pub fn of(analysis: &Analysis) -> Self {
        let profile = analysis.profile;
        let steps = analysis.steps.all.iter().map(|step| StepTime {
            id: step.id,
            inferred: step.inferred,
            counts: step.set_aside.is_none(),
            is_dummy: false,
            ledger: step.ledger,
        });
        let mut timeline = Self { steps: steps.collect(), ..Self::default() };
        let mut previous: FxHashMap<u64, Timestamp> = FxHashMap::default();
        for (index, collective) in profile.device.collectives.iter().enumerate() {
            let group = group_key(profile, collective);
            let since = previous.insert(group, collective.task.span.start);
            let timing = CollectiveTiming { group, ..timing_of(analysis, index, since) };
            timeline.collectives.push((profile.text(collective.task.name).into(), timing));
            let usage = timeline.groups.entry(group).or_insert_with(|| GroupUse {
                label: profile.text(collective.group_label).into(),
                last_position: None,
            });
            let peers = collective.planes.iter().map(|task| task.peer);
            usage.last_position = peers.fold(usage.last_position, Option::max);
        }
        timeline.costs = most_costly(kernel_costs(analysis));
        timeline.costs.extend(most_costly(idle_costs(analysis)));
        timeline
    }
}

/// The group's hash, or at level 0 the three digits of it that the collective's name carries.
fn group_key(profile: &Profile, collective: &Collective) -> u64 {
    if collective.role.is_fused() {
        return FUSED_GROUP;
    }
    let label = Some(profile.text(collective.group_label)).filter(|label| !label.is_empty());
    let labelled = || label.map(|label| label.parse().unwrap_or_else(|_| group_hash(label)));
    let digits = || profile.collective_name(collective).group_digits;
    collective.group_hash.or_else(labelled).or_else(digits).unwrap_or_default()
}

fn timing_of(analysis: &Analysis, index: usize, since: Option<Timestamp>) -> CollectiveTiming {
    let (device, activity) = (&analysis.profile.device, &analysis.activity);
    let (collective, exposure) = (&device.collectives[index], activity.exposure[index]);
    let (span, step) = (collective.task.span, analysis.steps.of_collective[index]);
    let step_start = step.map(|step| analysis.steps.all[step as usize].window.start);
    let before = since.max(step_start).filter(|_| !device.unordered);
    let before = Span::new(before.unwrap_or(span.start), span.start);
    let mut waits: BTreeMap<u32, Nanos> = BTreeMap::new();
    for task in collective.planes.iter().filter(|task| task.role == PlaneRole::Wait) {
        let waited = activity.wait.total_within(task.span);
        if let Some(peer) = task.peer.filter(|_| waited.is_positive()) {
            *waits.entry(peer).or_default() += waited;
        }
    }
    let rdma = collective.traffic.as_ref().and_then(|traffic| traffic.over("RDMA"));
    let product = collective.kernel.as_ref().filter(|_| collective.role == Role::FusedProduct);
    CollectiveTiming {
        step,
        group: 0,
        kernel_role: collective.kernel.as_ref().map(|_| collective.role),
        shapes: product.map_or(0, |it| group_hash(analysis.profile.text(it.inputs.shapes)) as u32),
        span,
        exposed: exposure.total(),
        wait: exposure.wait,
        awaited: waits.into_iter().max_by_key(|&(_, wait)| wait).map(|(peer, _)| peer),
        rdma_megabytes: rdma.map_or(0.0, |link| link.bytes / 1e6),
        rdma_time: rdma.map(|link| link.time).unwrap_or_default(),
        computed_before: activity.computing.total_within(before),
        idled_before: before.duration() - activity.busy.total_within(before),
    }
}

fn cost(analysis: &Analysis, cause: Cause, calls: usize, time: Nanos) -> Cost {
    let steps = analysis.steps.counted;
    let calls = round_to(ratio(calls as f64, steps as f64), 4);
    Cost { cause, calls, time: time.per(steps), source: None }
}

fn kernel_costs(analysis: &Analysis) -> Vec<(String, Cost)> {
    let mut totals: FxHashMap<Name, (usize, Nanos)> = FxHashMap::default();
    for (_, kernel) in analysis.kernels() {
        let (calls, time) = totals.entry(kernel.task.name).or_default();
        (*calls, *time) = (*calls + 1, *time + kernel.task.span.duration());
    }
    let named = |(name, (calls, time))| {
        (analysis.profile.names.readable(name).into(), cost(analysis, Cause::Compute, calls, time))
    };
    totals.into_iter().map(named).collect()
}

fn idle_costs(analysis: &Analysis) -> Vec<(String, Cost)> {
    let profile = analysis.profile;
    let mut totals: FxHashMap<(Cause, Name), (usize, Nanos, IdleSlice)> = FxHashMap::default();
    for slice in analysis.counted_idle() {
        let Some(event) = slice.event else { continue };
        let key = (slice.cause, profile.host.event(event).name);
        let (calls, time, longest) = totals.entry(key).or_insert((0, Nanos::ZERO, slice));
        (*calls, *time) = (*calls + 1, *time + slice.span.duration());
        if slice.span.duration() > longest.span.duration() {
            *longest = slice;
        }
    }
    let named = |((cause, name), (calls, time, longest)): (_, (_, _, IdleSlice))| {
        let source = longest.event.map(|event| analysis.origins.site(event).source);
        let source = source.filter(|line| !line.is_empty()).map(|line| profile.text(line).into());
        (profile.text(name).to_owned(), Cost { source, ..cost(analysis, cause, calls, time) })
    };
    totals.into_iter().map(named).collect()
}

fn most_costly(mut costs: Vec<(String, Cost)>) -> Vec<(String, Cost)> {
    costs.sort_by(|(a, x), (b, y)| {
        (Reverse(x.time), a, x.cause).cmp(&(Reverse(y.time), b, y.cause))
    });
    costs.truncate(MAX_COSTS);
    costs
}
