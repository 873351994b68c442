//! The host's lanes. The program is one, since its threads take turns: it is cut at every launch
//! and every stall. Each thread of the task queue is another.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::graph::NodeId;
use super::host_waits::{Awaited, HostWaits, Stall, usual_length};
use super::rank::{Builder, Node, Work};
use super::tasks::{Tasks, done_with};
use crate::analysis::{Analysis, Cause};
use crate::base::intervals::overlapping;
use crate::base::parallel::PER_THREAD;
use crate::base::time::{Nanos, Span, Timestamp};
use crate::model::{EventId, ThreadId};

pub(super) struct HostLanes {
    pub start: NodeId,
    pub end: NodeId,
    /// By step of the graph: where the program is done with it, if marks tell.
    pub step_ends: Vec<Option<NodeId>>,
    /// Whether it waits for the device between two steps, in a place that the first step lacks.
    pub waits_between_steps: bool,
}

/// Walks along the program's time.
struct Program<'a> {
    tasks: &'a Tasks<'a>,
    builder: &'a mut Builder,
    stalls: &'a [Stall],
    device_start: NodeId,
    last: NodeId,
}

impl HostLanes {
    /// Also notes each task's launch. `None` if the capture has no host.
    pub fn add(
        analysis: &Analysis,
        tasks: &mut Tasks,
        device_start: NodeId,
        builder: &mut Builder,
    ) -> Option<Self> {
        let launches =
            || tasks.by_launch.iter().filter_map(|&at| Some((tasks.get(at).launched?, at)));
        let (first, last) = (launches().next()?.0, launches().next_back()?.0);
        let steps = &analysis.steps.all[tasks.steps.clone()];
        let (opening, closing) = (steps.first()?, steps.last()?);
        let start = opening.on_host.unwrap_or(opening.window).start.min(first);
        let latest = closing.on_host.unwrap_or(closing.window).end.max(last);
        let threads = program_threads(analysis, tasks);
        let waits = HostWaits::new(analysis, tasks, &threads);
        let stalls = waits.stalls(Span::new(start, latest));
        // Without marks, what the program does after its last wait or launch is the next step's.
        let last_wait = stalls.iter().rfind(|stall| stall.awaited != Awaited::Nothing);
        let end = match closing.on_host {
            Some(_) => latest,
            None => last_wait.map_or(last, |stall| stall.span.end.max(last)),
        };

        let start = builder.add(Node::moment(start));
        let mut program = Program { tasks, builder, stalls: &stalls, device_start, last: start };
        let mut marks = steps.iter().map(|step| step.on_host.map(|span| span.end)).peekable();
        let (mut step_ends, mut launch_nodes) = (Vec::new(), vec![None; tasks.all.len()]);
        for (time, task) in launches().map(|(time, at)| (time, Some(at))).chain([(end, None)]) {
            while let Some(mark) = marks.next_if(|mark| task.is_none() || *mark < Some(time)) {
                step_ends.push(mark.map(|mark| program.advance(mark, None)));
            }
            let origin = task.and_then(|at| tasks.get(at).task.launch.origin());
            let node = program.advance(time, origin);
            task.inspect(|&at| launch_nodes[at as usize] = Some(node));
        }
        let end = program.last;
        builder.index.program = start..end + 1;
        builder.index.program_threads.clone_from(&threads);
        let handovers = add_queues(analysis, tasks, &waits, &launch_nodes, builder);
        set_exposed(analysis, &mut builder.nodes[start as usize..]);
        let waits_between_steps = waits_between_steps(tasks, &stalls, first);
        for ((task, launch), handover) in tasks.all.iter_mut().zip(launch_nodes).zip(handovers) {
            (task.nodes.launch, task.nodes.handover) = (launch, handover);
        }
        Some(Self { start, end, step_ends, waits_between_steps })
    }
}

/// The main thread, autograd's, and any other that launches a good part of the work.
fn program_threads(analysis: &Analysis, tasks: &Tasks) -> Vec<ThreadId> {
    let mut launches: BTreeMap<ThreadId, usize> = BTreeMap::new();
    for origin in tasks.all.iter().filter_map(|it| it.task.launch.origin()) {
        *launches.entry(origin.thread).or_default() += 1;
    }
    let mut threads = Vec::from_iter(analysis.host.main);
    threads.extend(analysis.host.backward_threads());
    launches.retain(|thread, count| *count * 5 >= tasks.all.len() && !threads.contains(thread));
    threads.extend(launches.into_keys());
    threads
}

/// One step cannot show it, and then the device's idle start is taken to be what every step has.
fn waits_between_steps(tasks: &Tasks, stalls: &[Stall], first_launch: Timestamp) -> bool {
    let has_wait = |span: Span| {
        overlapping(stalls, span, |it| it.span).iter().any(|it| it.awaited != Awaited::Nothing)
    };
    let launches = Vec::from_iter(tasks.by_launch.iter().map(|&at| tasks.get(at)));
    let boundaries = launches.windows(2).filter(|pair| pair[0].step < pair[1].step);
    let waits =
        boundaries.map(|pair| has_wait(Span::new(pair[0].launched_by, pair[1].launched_by)));
    let (with, all) = waits.fold((0, 0), |(with, all), it| (with + usize::from(it), all + 1));
    all == 0 || 2 * with >= all && !has_wait(Span::new(Timestamp(i64::MIN / 2), first_launch))
}

impl Program<'_> {
    /// Returns the node that ends at `time`. A time within a wait counts as the wait's start.
    fn advance(&mut self, time: Timestamp, origin: Option<EventId>) -> NodeId {
        while let Some((&stall, rest)) =
            self.stalls.split_first().filter(|it| it.0.span.start < time)
        {
            self.work_until(stall.span.start, Cause::IdlePython, origin);
            if stall.awaited == Awaited::Nothing {
                self.work_until(stall.span.end.min(time), stall.cause, stall.event);
            }
            // The launch of a blocking copy lies in its own wait.
            let is_inside = time < stall.span.end
                || time == stall.span.end && origin.is_some() && stall.awaited != Awaited::Nothing;
            if is_inside {
                return self.last;
            }
            self.wait(stall);
            self.stalls = rest;
        }
        self.work_until(time, Cause::IdlePython, origin);
        self.last
    }

    fn work_until(&mut self, time: Timestamp, cause: Cause, event: Option<EventId>) {
        let span = Span::new(self.builder.end_of(self.last), time);
        if !span.is_empty() {
            self.last = self.builder.add_after(self.last, host_node(span, cause, event));
        }
    }

    fn wait(&mut self, stall: Stall) {
        let awaited = match stall.awaited {
            Awaited::Nothing => return,
            Awaited::EarlierWork => [Some(self.device_start), None],
            Awaited::Tasks(latest, newest) => [Some(latest), newest.filter(|&it| it != latest)]
                .map(|task| Some(self.tasks.get(task?).last_node())),
        };
        let ends = awaited.into_iter().flatten().map(|node| self.builder.end_of(node));
        let signalled = ends.max().unwrap_or_default();
        let resumed = signalled.clamp(stall.span.start, stall.span.end);
        // It stands at the call's end at the latest, so that the lane stays in time order.
        let signal = self.builder.add(Node { work: Work::Signal, ..Node::moment(resumed) });
        for node in awaited.into_iter().flatten() {
            let slack = signalled - self.builder.end_of(node);
            self.builder.graph.add_edge(node, signal, slack);
        }
        let rest = Span::new(resumed, stall.span.end);
        let node = self.builder.add(host_node(rest, stall.cause, stall.event));
        self.builder.graph.add_edge(signal, node, stall.span.start - signalled);
        self.builder.graph.add_edge(self.last, node, resumed - stall.span.start);
        self.last = node;
    }
}

fn host_node(span: Span, cause: Cause, event: Option<EventId>) -> Node {
    Node::new(span, cause, Work::Host(event), Nanos::ZERO)
}

/// The host's time shows in the ledger where the device is idle.
fn set_exposed(analysis: &Analysis, nodes: &mut [Node]) {
    let of_host =
        nodes.par_iter_mut().with_min_len(PER_THREAD).filter(|it| it.work != Work::Signal);
    of_host.for_each(|it| it.exposed = it.length() - analysis.activity.busy.total_within(it.span));
}

/// Returns, by task, the node in which the task queue hands it to the device.
fn add_queues(
    analysis: &Analysis,
    tasks: &Tasks,
    waits: &HostWaits,
    launches: &[Option<NodeId>],
    builder: &mut Builder,
) -> Vec<Option<NodeId>> {
    let mut by_thread: BTreeMap<ThreadId, Vec<(Span, usize, NodeId)>> = BTreeMap::new();
    for (position, (task, &launch)) in tasks.all.iter().zip(launches).enumerate() {
        let links = task.task.launch;
        let (Some(launch), Some(_), Some(dequeue)) = (launch, links.enqueue, links.dequeue) else {
            continue;
        };
        let start = analysis.profile.host.event(dequeue).span.start;
        let end = done_with(analysis, links.call.unwrap_or(dequeue), task.task);
        by_thread.entry(dequeue.thread).or_default().push((
            Span::new(start, end),
            position,
            launch,
        ));
    }
    let (mut handovers, mut sources) = (vec![None; tasks.all.len()], Vec::new());
    for (thread, mut calls) in by_thread {
        calls.sort_by_key(|(span, ..)| span.end);
        let usual = usual_length(calls.iter().map(|(span, ..)| span.duration()));
        let (first, mut previous) = (builder.nodes.len() as NodeId, None);
        for (call, position, launch) in calls {
            let free = previous.map(|node| builder.end_of(node));
            // A busy thread spends the time between two launches on calls that launch nothing.
            let start = free.filter(|&free| free >= builder.end_of(launch).min(call.start));
            let mut span = Span::new(start.unwrap_or(call.start), call.end);
            let holder = waits.held_by_queue(span, usual).map(|it| tasks.get(it).last_node());
            let holder = holder.filter(|&node| node < tasks.all[position].nodes.first);
            holder.inspect(|&node| span = Span::new(builder.end_of(node), span.end));
            let stalled = overlapping(&analysis.host.thread(thread).stalled, span, |it| it.span);
            let stall =
                stalled.iter().find(|it| it.span.clip(span).duration() > span.duration().per(2));
            let (cause, event) = match stall {
                Some(stall) => (stall.cause, Some(stall.event)),
                None => (Cause::IdleDispatch, tasks.all[position].task.launch.origin()),
            };
            let node = builder.add(host_node(span, cause, event));
            let before = [previous, Some(launch), holder].into_iter().flatten();
            sources.splice(.., before.map(|from| (from, Nanos::ZERO)));
            builder.depend(node, &sources);
            (handovers[position], previous) = (Some(node), Some(node));
        }
        builder.index.queues.push((thread, first..builder.nodes.len() as NodeId));
    }
    handovers
}
