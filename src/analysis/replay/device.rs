//! What each task waits for: its launch, the task before it on its lane, and tasks of other lanes.
//!
//! Few captures say which event a stream waits for, so most edges between lanes are inferred.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::NodeId;
use super::host::HostLanes;
use super::host_waits::usual_length;
use super::rank::{Builder, Node, TaskNodes};
use super::tasks::{OVERLAP, Placed, Tasks, overlap_of};
use crate::analysis::Analysis;
use crate::base::parallel::PER_THREAD;
use crate::base::time::{Nanos, Timestamp};
use crate::model::{StreamTask, SyncKind, TaskId};

/// A longer pause after a launch, or between two tasks, is not the usual one.
pub(super) const USUAL_LAUNCH_LIMIT: Nanos = Nanos(100_000);
const USUAL_GAP_LIMIT: Nanos = Nanos(10_000);

/// A task, and one of another lane that it waits for. Both are positions in [`Tasks::all`].
type Link = (u32, u32);

/// Returns the ends of the steps.
pub(super) fn connect(
    analysis: &Analysis,
    tasks: &Tasks,
    host: Option<&HostLanes>,
    device_start: NodeId,
    builder: &mut Builder,
) -> Vec<NodeId> {
    let handed_over = |task: &Placed| task.nodes.handover.or(task.nodes.launch);
    let ready = |task: &Placed| handed_over(task).map(|node| builder.end_of(node));
    let free = |task: &Placed| task.previous.map(|previous| tasks.get(previous).span().end);
    let starved = tasks.all.iter().filter(|task| ready(task) > free(task));
    let queued = tasks.all.iter().filter(|task| ready(task) < free(task));
    let (launch_pause, gap) = rayon::join(
        || usual_length(starved.filter_map(|it| Some(it.span().start - ready(it)?))),
        || usual_length(queued.filter_map(|it| Some(it.span().start - free(it)?))),
    );
    let launch_pause = launch_pause.min(USUAL_LAUNCH_LIMIT);
    let gap = gap.clamp(Nanos::ZERO, USUAL_GAP_LIMIT);

    let mut links = Vec::new();
    if tasks.lanes > 1 {
        let unblocked = |task: &Placed| free(task).max(ready(task).map(|it| it + launch_pause));
        let (by_timing, by_order) = rayon::join(
            || awaited_by_timing(tasks, unblocked),
            || never_overtaken(analysis, tasks),
        );
        links = [by_timing, by_order].concat();
        links.extend(awaited_by_events(analysis, tasks));
        links.extend(finished_within_steps(tasks));
        links.par_sort_unstable();
        links.dedup();
    }
    let mut links = links.into_iter().peekable();
    let mut sources = Vec::new();
    for (task, position) in tasks.all.iter().zip(0..) {
        sources.clear();
        sources.push((task.previous.map_or(device_start, |it| tasks.get(it).last_node()), gap));
        while let Some((_, other)) = links.next_if(|link| link.0 == position) {
            sources.push((tasks.get(other).last_node(), gap));
        }
        let on_device = sources.len();
        sources.extend(handed_over(task).map(|node| (node, launch_pause)));
        let is_queued = builder.depend(task.nodes.first, &sources) < on_device;
        builder.index.set(task.id, TaskNodes { is_queued, ..task.nodes });
    }
    add_step_ends(analysis, tasks, host, device_start, builder)
}

/// A task that could have started earlier waited for whatever ended just before it did start.
fn awaited_by_timing(
    tasks: &Tasks,
    unblocked: impl Fn(&Placed) -> Option<Timestamp> + Sync,
) -> Vec<Link> {
    const NEAREST: usize = 96;
    let mut is_followed = vec![false; tasks.all.len()];
    let follows = |task: &Placed| {
        task.previous.filter(|&it| task.span().start - tasks.get(it).span().end <= OVERLAP)
    };
    tasks.all.iter().filter_map(follows).for_each(|it| is_followed[it as usize] = true);
    let add_links = |mut links: Vec<Link>, position: u32| {
        let task = tasks.get(position);
        // The last of a backlog of collectives still needs the work that came before it.
        let ends_backlog =
            task.is_collective() && task.launched.is_none() && !is_followed[position as usize];
        let since = unblocked(task).filter(|_| !ends_backlog);
        if since.is_some_and(|since| task.span().start - since <= Nanos(2_000)) {
            return links;
        }
        let ended =
            tasks.ended_by(task.span().start + overlap_of(task.span().duration())).take(NEAREST);
        let ended = ended.take_while(|&other| Some(tasks.get(other).span().end) > since);
        let candidates = ended.filter(|&other| {
            let other = tasks.get(other);
            other.lane != task.lane
                && other.precedes(task)
                && other.launched <= task.launched.or(other.launched)
        });
        let mut latest = None;
        let together = candidates.take_while(|&other| {
            let end = tasks.get(other).span().end;
            *latest.get_or_insert(end) - end <= OVERLAP
        });
        links.extend(together.map(|other| (position, other)));
        links
    };
    let positions = (0..tasks.all.len() as u32).into_par_iter().with_min_len(PER_THREAD);
    positions.fold(Vec::new, add_links).flatten_iter().collect()
}

/// A task waits for what was launched before it on another lane, unless the capture shows a task
/// of its lane overtaking such work. This finds the dependencies that had slack.
fn never_overtaken(analysis: &Analysis, tasks: &Tasks) -> Vec<Link> {
    const RECENT_LANES: usize = 6;
    let kind = |task: &Placed| match task.id {
        TaskId::Collective(at) => {
            let collective = &analysis.profile.device.collectives[at as usize];
            analysis.profile.collective_name(collective).kind
        }
        _ => "",
    };
    let (mut links, mut overtaken) = (Vec::new(), FxHashSet::default());
    // The last task of each lane, the latest first.
    let mut recent: Vec<u32> = Vec::new();
    for &position in &tasks.by_launch {
        let task = tasks.get(position);
        let own = recent.iter().position(|&other| tasks.get(other).lane == task.lane);
        for &other in &recent[..own.unwrap_or(recent.len())] {
            let earlier = tasks.get(other);
            let pair = (earlier.lane, kind(earlier), task.lane);
            match earlier.precedes(task) {
                true => links.push((pair, (position, other))),
                false => _ = overtaken.insert(pair),
            }
        }
        own.inspect(|&own| _ = recent.remove(own));
        recent.insert(0, position);
        recent.truncate(RECENT_LANES);
    }
    links.into_iter().filter(|(pair, _)| !overtaken.contains(pair)).map(|it| it.1).collect()
}

/// A GPU trace names the event of a wait. On an NPU it is the one that was recorded last.
fn awaited_by_events(analysis: &Analysis, tasks: &Tasks) -> Vec<Link> {
    let of_kind =
        |kind| analysis.profile.device.other_tasks.iter().filter(move |it| it.sync == Some(kind));
    if of_kind(SyncKind::EventWait).next().is_none() {
        return Vec::new();
    }
    let mut records: Vec<&StreamTask> = of_kind(SyncKind::EventRecord).collect();
    records.sort_by_key(|record| record.task.span.end);
    let mut streams: FxHashMap<Option<u32>, Vec<u32>> = FxHashMap::default();
    tasks
        .all
        .iter()
        .zip(0..)
        .for_each(|(it, at)| streams.entry(it.task.stream).or_default().push(at));
    let is_named = of_kind(SyncKind::EventWait).any(|wait| wait.awaited.is_some());
    let positions: FxHashMap<TaskId, u32> =
        tasks.all.iter().filter(|_| is_named).map(|task| task.id).zip(0..).collect();

    let link = |wait: &StreamTask| {
        let own = streams.get(&Some(wait.task.stream?))?;
        if let Some(awaited) = wait.awaited {
            let call = wait.task.correlation;
            let next = own.partition_point(|&it| tasks.get(it).task.correlation < call);
            return Some((*own.get(next)?, *positions.get(&awaited.task?)?));
        }
        let start_of = |task: &u32| tasks.get(*task).span().start;
        let next = own.partition_point(|task| start_of(task) < wait.task.span.start);
        let earlier =
            &records[..records.partition_point(|it| it.task.span.end <= wait.task.span.end)];
        let record = earlier.last().filter(|record| record.task.stream != wait.task.stream)?;
        let theirs = streams.get(&record.task.stream)?;
        let before = theirs.partition_point(|task| start_of(task) < record.task.span.start);
        Some((*own.get(next)?, theirs[before.checked_sub(1)?]))
    };
    let links = of_kind(SyncKind::EventWait).filter_map(link);
    links.filter(|&(task, other)| tasks.get(other).precedes(tasks.get(task))).collect()
}

/// The next step needs the results of a step's collectives, even if kernels hid them all.
fn finished_within_steps(tasks: &Tasks) -> Vec<Link> {
    let (mut links, mut step) = (Vec::new(), 0);
    let mut open: FxHashMap<u32, u32> = FxHashMap::default();
    for (task, position) in tasks.all.iter().zip(0..) {
        if task.is_collective() {
            open.insert(task.lane, position);
        } else if matches!(task.id, TaskId::Kernel(_)) && task.step > step {
            step = task.step;
            let is_due =
                |&other: &u32| tasks.get(other).step < step && tasks.get(other).precedes(task);
            links.extend(
                open.drain().map(|(_, other)| other).filter(is_due).map(|it| (position, it)),
            );
        }
    }
    links
}

/// A step ends with its last task, or with its mark on the host.
fn add_step_ends(
    analysis: &Analysis,
    tasks: &Tasks,
    host: Option<&HostLanes>,
    device_start: NodeId,
    builder: &mut Builder,
) -> Vec<NodeId> {
    let mut lasts: Vec<Vec<(u32, NodeId)>> = vec![Vec::new(); tasks.steps.len()];
    for task in tasks.all.iter().rev() {
        let of_step = &mut lasts[task.step as usize - tasks.steps.start];
        let window = analysis.steps.all[task.step as usize].window;
        // One that runs on beside the next step does not end this one.
        let counts = task.span().end <= window.end + OVERLAP;
        if counts && of_step.iter().all(|&(lane, _)| lane != task.lane) {
            of_step.push((task.lane, task.last_node()));
        }
    }
    let mut previous = device_start;
    let mut ends = Vec::new();
    for (step, lasts) in analysis.steps.all[tasks.steps.clone()].iter().zip(lasts) {
        let mark = host.and_then(|host| host.step_ends[ends.len()]);
        let sources = lasts.into_iter().map(|(_, node)| node).chain(mark).chain([previous]);
        previous = builder.add(Node::moment(step.window.end));
        builder.depend(previous, &Vec::from_iter(sources.map(|node| (node, Nanos::ZERO))));
        ends.push(previous);
    }
    ends
}
