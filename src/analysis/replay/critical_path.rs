//! The chain of work that a step waits for, from its end back to its start.

use std::borrow::Cow;
use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::graph::NodeId;
use super::prediction::Prediction;
use super::rank::{RankGraph, Work};
use crate::analysis::scope::is_step_mark;
use crate::analysis::{Cause, Ledger};
use crate::base::intervals::overlapping;
use crate::base::time::{Nanos, Span};
use crate::model::{EventId, Name, Task, TaskId};

/// The time of a critical path that one thing takes.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct PathPart {
    pub cause: Cause,
    pub rank: Option<u32>,
    /// The kernel, collective, operator or function. Empty for all the rest of the cause.
    pub name: String,
    /// The innermost frame outside library code.
    pub source: Option<String>,
    #[serde(rename = "time_us")]
    pub time: Nanos,
}

/// A piece of a critical path.
#[derive(Clone, Copy)]
pub struct Stretch {
    /// As recorded. Its length is the one after the change.
    pub span: Span,
    pub cause: Cause,
    pub track: Track,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Track {
    Task(TaskId),
    /// With the call that stalls, or else the launch that comes next.
    Host(Option<EventId>),
    /// A pause, or time of which only the total is known.
    None,
}

impl RankGraph<'_> {
    /// The typical step's critical path as it was recorded, in time order.
    pub fn typical_path(&self) -> &[Stretch] {
        self.typical_path.get_or_init(|| {
            let (step, none) = (self.typical_step(), self.spread(&[]));
            self.path(step, self.run().steps[step].duration, &none, &none)
        })
    }

    /// The same for the steps that count and are wanted, by their positions among all steps.
    pub fn recorded_paths(
        &self,
        is_wanted: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = Vec<Stretch>> {
        let (typical, none) = (self.typical_step(), self.spread(&[]));
        let steps = self.run().steps.iter().enumerate();
        let steps =
            steps.filter(move |(at, step)| step.counts && is_wanted(at + self.index.first_step));
        steps.map(move |(at, step)| match at == typical {
            true => self.typical_path().to_vec(),
            false => self.path(at, step.duration, &none, &none),
        })
    }

    fn path(&self, step: usize, duration: Nanos, cuts: &[Nanos], shifts: &[Nanos]) -> Vec<Stretch> {
        let mut path = Vec::new();
        self.walk_back(step, duration, (cuts, shifts), |stretch| path.push(stretch));
        path.reverse();
        path
    }

    /// Along the critical path after a change, which makes the step last `duration`.
    fn walk_back(
        &self,
        step: usize,
        duration: Nanos,
        (cuts, shifts): (&[Nanos], &[Nanos]),
        mut visit: impl FnMut(Stretch),
    ) {
        let pause =
            if self.index.program.is_empty() { Cause::IdleUnknown } else { Cause::IdleDevice };
        let mut left = duration;
        for id in self.graph.path_to(self.run().steps[step].node, shifts) {
            let node = self.node(id);
            let (cause, track) = match node.work {
                Work::Task(task) => (pause, Track::Task(task)),
                Work::Host(event) => (Cause::IdleDispatch, Track::Host(event)),
                _ => (pause, Track::None),
            };
            let whole = self.time_on_path(id, shifts);
            let own = (node.length() - cuts[id as usize]).max(Nanos::ZERO);
            // A wait for a rank that was not captured grows by what it absorbs.
            let own = if node.cause == Cause::CommWait { whole } else { own.min(whole) };
            let pieces = [
                (node.span.end, own, node.cause, track),
                (node.span.start, whole - own, cause, Track::None),
            ];
            for (end, time, cause, track) in pieces {
                let time = time.min(left);
                left -= time;
                let span = Span::new(end - time, end);
                if time.is_positive() {
                    visit(Stretch { span, cause, track });
                }
            }
            if !left.is_positive() {
                break;
            }
        }
    }

    /// From the end of the node that it waits for to its own end.
    fn time_on_path(&self, node: NodeId, shifts: &[Nanos]) -> Nanos {
        let end = |node: NodeId| self.node(node).span.end + shifts[node as usize];
        let awaited = self.graph.awaited(node, shifts);
        awaited.map_or(Nanos::ZERO, |edge| end(node) - end(edge.from)).max(Nanos::ZERO)
    }

    /// The typical step's critical path after a change.
    pub fn path_after(&self, cuts: &[Nanos], prediction: &Prediction) -> Vec<Stretch> {
        let step = self.typical_step();
        self.path(step, prediction.steps[step], cuts, &prediction.shifts)
    }

    /// The time of that path by cause.
    pub fn ledger_after(&self, cuts: &[Nanos]) -> Ledger {
        let (step, after, mut ledger) =
            (self.typical_step(), self.graph.predict(cuts), Ledger::default());
        let add = |stretch: Stretch| ledger[stretch.cause] += stretch.span.duration();
        self.walk_back(step, after.steps[step], (cuts, &after.shifts), add);
        ledger
    }

    pub fn ledger_of(path: &[Stretch]) -> Ledger {
        let mut ledger = Ledger::default();
        path.iter().for_each(|stretch| ledger[stretch.cause] += stretch.span.duration());
        ledger
    }

    /// A path's time by cause, name and source line.
    pub fn parts_of(&self, path: &[Stretch]) -> Vec<PathPart> {
        // Finding a line is slow, so it is done once for each of very many short stretches' names.
        const EXACT_UP_TO: usize = 50_000;
        let (profile, origins) = (self.analysis.profile, &self.analysis.origins);
        let mut sums: FxHashMap<(Cause, Label, Name), Nanos> = FxHashMap::default();
        let stride = path.len().div_ceil(EXACT_UP_TO).max(1);
        let worth_a_line = path.iter().map(|it| it.span.duration()).sum::<Nanos>().per(EXACT_UP_TO);
        let mut lines: FxHashMap<Label, Name> = FxHashMap::default();
        for (position, stretch) in path.iter().enumerate() {
            self.for_each_piece(stretch, |cause, label, event, time| {
                let line = || event.map(|it| origins.site(it).source).unwrap_or_default();
                let source = match position % stride == 0 || time >= worth_a_line {
                    true => *lines.entry(label).insert_entry(line()).get(),
                    false => *lines.entry(label).or_insert_with(line),
                };
                *sums.entry((cause, label, source)).or_default() += time;
            });
        }
        let parts = sums.into_iter().map(|((cause, label, source), time)| PathPart {
            cause,
            rank: profile.info.rank,
            name: self.text_of(label).into(),
            source: (!source.is_empty()).then(|| profile.text(source).into()),
            time,
        });
        largest_parts(parts)
    }

    /// A stretch as an operator's time, a function's or a task's, for drawing it.
    pub fn name_of(&self, stretch: &Stretch) -> Cow<'_, str> {
        let mut longest = (Nanos::ZERO, Label::Call(Name::default()));
        self.for_each_piece(stretch, |_, label, _, time| {
            longest = if time > longest.0 { (time, label) } else { longest };
        });
        self.text_of(longest.1)
    }

    /// The program's ordinary work is divided between its operators and the code around them.
    fn for_each_piece<'s>(
        &'s self,
        &Stretch { span, cause, track }: &Stretch,
        mut take: impl FnMut(Cause, Label<'s>, Option<EventId>, Nanos),
    ) {
        let (profile, analysis) = (self.analysis.profile, self.analysis);
        let call = |event: Option<EventId>| {
            Label::Call(event.map(|event| profile.host.event(event).name).unwrap_or_default())
        };
        let operator = |event: Option<EventId>| {
            call(event.and_then(|event| analysis.origins.outermost_operator(event)).or(event))
        };
        match (track, cause) {
            (Track::Task(id), _) => {
                let (label, task) = self.label_of(id);
                take(cause, label, task.launch.origin(), span.duration());
            }
            (Track::Host(next), Cause::IdlePython) => {
                let mut rest = span.duration();
                let thread = next.map(|event| event.thread).or(analysis.host.main);
                let partners = thread.iter().flat_map(|&it| analysis.host.partners(it));
                for &thread in thread.iter().chain(partners) {
                    let segments = &analysis.host.thread(thread).dispatching;
                    for segment in overlapping(segments, span, |it| it.span) {
                        let time = segment.span.clip(span).duration().min(rest);
                        rest -= time;
                        take(
                            Cause::IdleDispatch,
                            operator(Some(segment.event)),
                            Some(segment.event),
                            time,
                        );
                    }
                }
                let function =
                    thread.and_then(|thread| analysis.origins.function_filling(thread, span));
                take(cause, call(function), function.or(next), rest);
            }
            (Track::Host(event), Cause::IdleDispatch) => {
                take(cause, operator(event), event, span.duration())
            }
            (Track::Host(event), _) => take(cause, call(event), event, span.duration()),
            (Track::None, _) => take(cause, call(None), None, span.duration()),
        }
    }

    fn label_of(&self, task: TaskId) -> (Label<'_>, &Task) {
        let profile = self.analysis.profile;
        let device = &profile.device;
        match task {
            TaskId::Kernel(at) => {
                let kernel = &device.kernels[at as usize];
                (Label::Kernel(kernel.op_type.or(kernel.task.name)), &kernel.task)
            }
            TaskId::Collective(at) => {
                let collective = &device.collectives[at as usize];
                (Label::Collective(profile.collective_name(collective).kind), &collective.task)
            }
            TaskId::Copy(at) => {
                let copy = &device.copies[at as usize];
                (Label::Kernel(copy.name), copy)
            }
        }
    }

    fn text_of<'s>(&'s self, label: Label<'s>) -> Cow<'s, str> {
        match label {
            Label::Kernel(name) => self.analysis.profile.names.readable(name),
            Label::Collective(kind) => kind.into(),
            Label::Call(name) => {
                let name = self.analysis.origins.label(name);
                let name = name.rsplit('@').next().unwrap_or(name);
                if is_step_mark(name) { "" } else { name }.into()
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Label<'a> {
    Kernel(Name),
    Collective(&'a str),
    Call(Name),
}

/// The longest first. Short ones are summed by cause and rank, so the whole stays the same.
pub fn largest_parts(parts: impl Iterator<Item = PathPart>) -> Vec<PathPart> {
    const NAMED: usize = 60;
    fn order(part: &PathPart) -> impl Ord {
        (Reverse(part.time), part.cause, part.rank, &part.name, &part.source)
    }
    let merged = |parts: Vec<PathPart>| {
        let mut sums: FxHashMap<_, Nanos> = FxHashMap::default();
        for PathPart { cause, rank, name, source, time } in parts {
            *sums.entry((cause, rank, name, source)).or_default() += time;
        }
        let sums = sums.into_iter().filter(|(_, time)| time.is_positive());
        let mut parts: Vec<PathPart> = sums
            .map(|((cause, rank, name, source), time)| PathPart { cause, rank, name, source, time })
            .collect();
        parts.sort_unstable_by(|a, b| order(a).cmp(&order(b)));
        parts
    };
    let mut parts = merged(parts.collect());
    parts.iter_mut().skip(NAMED).for_each(|part| (part.name, part.source) = Default::default());
    merged(parts)
}
