//! The device's tasks as nodes, each on a lane on which tasks follow one another.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::NodeId;
use super::rank::{Builder, Node, TaskNodes, Work};
use crate::analysis::{Analysis, Cause};
use crate::base::time::{Nanos, Span, Timestamp};
use crate::model::{EventId, Name, Task, TaskId};

/// A task may be recorded as starting this long before the one that it follows ends.
pub(super) const OVERLAP: Nanos = Nanos(25_000);

pub(super) struct Placed<'a> {
    pub id: TaskId,
    pub task: &'a Task,
    /// A position among all steps.
    pub step: u32,
    pub lane: u32,
    /// The task before it on its lane, as a position in [`Tasks::all`].
    pub previous: Option<u32>,
    pub nodes: TaskNodes,
    /// When the program launched it, if that is known and may have held it back.
    pub launched: Option<Timestamp>,
    /// The same for every task: one without a launch of its own goes with the one before it.
    pub launched_by: Timestamp,
}

pub(super) struct Tasks<'a> {
    /// In start order. The other lists are positions in this one.
    pub all: Vec<Placed<'a>>,
    pub by_end: Vec<u32>,
    pub by_launch: Vec<u32>,
    pub lanes: usize,
    pub steps: Range<usize>,
}

/// HCCL names no stream. A group has one for its collectives, and others for sends and receives.
#[derive(PartialEq, Eq, Hash)]
enum Stream<'a> {
    Numbered(Option<u32>),
    Group(Option<u64>, Name, &'a str),
}

impl Placed<'_> {
    pub fn span(&self) -> Span {
        self.task.span
    }

    pub fn last_node(&self) -> NodeId {
        self.nodes.first + if self.is_collective() { 2 } else { 0 }
    }

    pub fn is_collective(&self) -> bool {
        matches!(self.id, TaskId::Collective(_))
    }

    /// Whether it ended in time for another task to have waited for it.
    pub fn precedes(&self, later: &Self) -> bool {
        self.nodes.first < later.nodes.first && ends_before(self.span(), later.span())
    }
}

/// The same for a task of this length. Long ones are timed less exactly.
pub(super) fn overlap_of(length: Nanos) -> Nanos {
    length.per(10).clamp(OVERLAP, Nanos(250_000)).min(length.per(2))
}

fn ends_before(earlier: Span, later: Span) -> bool {
    earlier.end - later.start <= overlap_of(earlier.duration().min(later.duration()))
}

impl<'a> Tasks<'a> {
    pub fn new(analysis: &Analysis<'a>, steps: Range<usize>, builder: &mut Builder) -> Self {
        let windows = &analysis.steps.all;
        let step_of = |(id, task): (TaskId, &'a Task)| {
            let step = match id {
                TaskId::Kernel(at) => analysis.steps.of_kernel[at as usize]?,
                TaskId::Collective(at) => analysis.steps.of_collective[at as usize]?,
                TaskId::Copy(_) => {
                    let step = windows.partition_point(|step| step.window.end <= task.span.start);
                    windows.get(step).filter(|it| it.window.contains(task.span.start))?;
                    step as u32
                }
            };
            steps.contains(&(step as usize)).then_some((id, task, step))
        };
        let mut listed: Vec<_> =
            analysis.profile.device.identified_tasks().filter_map(step_of).collect();
        listed.sort_by_key(|(_, task, _)| task.span.start);

        let mut tasks = Self {
            all: Vec::with_capacity(listed.len()),
            by_end: Vec::from_iter(0..listed.len() as u32),
            by_launch: Vec::from_iter(0..listed.len() as u32),
            lanes: 0,
            steps,
        };
        let mut streams: FxHashMap<Stream, Vec<u32>> = FxHashMap::default();
        let mut graph_calls = FxHashSet::default();
        let mut busy_until = builder.end_of(0);
        for (id, task, step) in listed {
            let lasts = streams.entry(stream_of(analysis, id, task)).or_default();
            let previous = tasks.take_place(lasts, task.span);
            let lane = previous.map_or(tasks.lanes as u32, |it| tasks.all[it as usize].lane);
            tasks.lanes += usize::from(previous.is_none());
            // One call launches a whole graph, and can hold back only its first task. Another
            // may release a later one.
            let is_within_graph =
                (task.launch.replay).is_some_and(|it| !graph_calls.insert((it, task.launch.call)));
            let was_idle = task.span.start - busy_until > OVERLAP;
            let launched = launch_of(analysis, task, was_idle).filter(|_| !is_within_graph);
            let along = || {
                let before = tasks.all.last().filter(|_| is_within_graph);
                Some(before.or_else(|| previous.map(|it| &tasks.all[it as usize]))?.launched_by)
            };
            let launched_by = match analysis.host.coverage {
                Some(_) => launched.or_else(along).unwrap_or(task.span.start),
                None => task.span.start,
            };
            let first = add_nodes(analysis, id, task.span, builder);
            let nodes = TaskNodes { first, launch: None, handover: None, is_queued: true };
            tasks.all.push(Placed { id, task, step, lane, previous, nodes, launched, launched_by });
            busy_until = busy_until.max(task.span.end);
        }
        rayon::join(
            || tasks.by_end.sort_by_key(|&at| tasks.all[at as usize].span().end),
            || tasks.by_launch.sort_by_key(|&at| tasks.all[at as usize].launched_by),
        );
        tasks
    }

    /// Puts the next task behind the latest one of its stream that it can follow. Tasks that run
    /// side by side under one stream id get lanes of their own.
    fn take_place(&self, lasts: &mut Vec<u32>, span: Span) -> Option<u32> {
        const MAX_LANES: usize = 32;
        let (next, is_full) = (self.all.len() as u32, lasts.len() == MAX_LANES);
        let span_of = |last: u32| self.all[last as usize].span();
        let free = lasts.iter_mut().filter(|last| is_full || ends_before(span_of(**last), span));
        let distance = |last: u32| (span.start - span_of(last).end).0.saturating_abs();
        match free.min_by_key(|last| distance(**last)) {
            Some(last) => Some(std::mem::replace(last, next)),
            None => {
                lasts.push(next);
                None
            }
        }
    }

    pub fn get(&self, position: u32) -> &Placed<'a> {
        &self.all[position as usize]
    }

    /// Those that have ended by `time`, the latest first.
    pub fn ended_by(&self, time: Timestamp) -> impl ExactSizeIterator<Item = u32> {
        let count = self.by_end.partition_point(|&at| self.get(at).span().end <= time);
        self.by_end[..count].iter().rev().copied()
    }

    /// How many the program had launched by `time`.
    pub fn launched_by(&self, time: Timestamp) -> usize {
        self.by_launch.partition_point(|&at| self.get(at).launched_by <= time)
    }
}

fn stream_of<'a>(analysis: &Analysis<'a>, id: TaskId, task: &Task) -> Stream<'a> {
    let (TaskId::Collective(at), None) = (id, task.stream) else {
        return Stream::Numbered(task.stream);
    };
    let collective = &analysis.profile.device.collectives[at as usize];
    let name = analysis.profile.collective_name(collective);
    let direction = if name.is_point_to_point { name.kind } else { "" };
    Stream::Group(collective.group_hash, collective.group_label, direction)
}

/// A task without a link that ends a gap is taken to have been launched just then, as in the ledger.
fn launch_of(analysis: &Analysis, task: &Task, was_idle: bool) -> Option<Timestamp> {
    let coverage = analysis.host.coverage?;
    let launch = task.launch;
    match launch.enqueue.or(launch.handover()) {
        Some(event) => Some(done_with(analysis, event, task)),
        None => Some(task.span.start).filter(|&start| was_idle && coverage.contains(start)),
    }
}

/// When a call had passed a task on: at its end, unless the task started before that.
pub(super) fn done_with(analysis: &Analysis, call: EventId, task: &Task) -> Timestamp {
    let call = analysis.profile.host.event(call).span;
    task.span.start.clamp(call.start, call.end)
}

fn add_nodes(analysis: &Analysis, id: TaskId, span: Span, builder: &mut Builder) -> NodeId {
    let (activity, work) = (&analysis.activity, Work::Task(id));
    match id {
        TaskId::Kernel(at) => {
            builder.add(Node::new(span, Cause::Compute, work, activity.alone[at as usize]))
        }
        TaskId::Copy(_) => {
            let alone = span.duration() - activity.busy.total_within(span);
            builder.add(Node::new(span, Cause::IdleCopy, work, alone))
        }
        TaskId::Collective(at) => {
            let (whole, exposed) = (activity.phases[at as usize], activity.exposure[at as usize]);
            let waiting = Span::at(span.start, whole.wait).clip(span);
            let arrival = builder.add(Node { work: Work::Arrival(at), ..Node::moment(span.start) });
            builder.add_after(arrival, Node::new(waiting, Cause::CommWait, work, exposed.wait));
            let (own, cause) = (Span::new(waiting.end, span.end), whole.cause_of_work());
            let transfer = Node::new(own, cause, work, exposed.total() - exposed.wait);
            builder.add_after(arrival + 1, transfer);
            arrival
        }
    }
}
