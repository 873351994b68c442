//! One step as a chart: the ledger's causes, the critical path, the host's threads, and the device's tasks.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::analysis::replay::{RankGraph, Stretch, Track};
use crate::analysis::{Analysis, Cause, Site, Step};
use crate::base::chart::{Chart, Lane, Row};
use crate::base::intervals::overlapping;
use crate::base::text::{Phrase, Text, text};
use crate::base::time::{Span, Timestamp};
use crate::checks::short_frame;
use crate::model::{EventId, Layer, Name, Task, ThreadId};

/// The styles that follow those of the ledger's causes. A host call that can stall the device has
/// the style of that cause.
pub const FURTHER_STYLES: [(&str, Phrase); 2] = [
    ("host", Phrase("host call", "Host 侧调用")),
    ("collective", Phrase("collective", "通信算子")),
];
const HOST: u8 = Cause::ALL.len() as u8;
const COLLECTIVE: u8 = HOST + 1;
const MAX_THREADS: usize = 4;
const OPERATOR_DEPTH: usize = 3;
/// Rows for tasks that run side by side. The last shows what it can of any further ones.
const PARALLEL_TASKS: usize = 4;

/// A label's notes are a detail (a kernel's shapes, or the call that idle time is blamed on), the
/// operator and the source line. A piece of the ledger's lane has no name.
pub struct StepChart {
    pub step: Option<i64>,
    pub window: Span,
    pub chart: Chart,
}

#[derive(Clone, Copy)]
enum Item<'a> {
    Cause(Cause, Option<EventId>),
    /// Whether it is worth finding its source line.
    Call(EventId, bool),
    OnPath(Track),
    /// With its input shapes.
    Task(&'a Task, Name),
}

#[derive(Default, PartialEq, Eq, Hash)]
struct LabelKey {
    name: Name,
    detail: Name,
    /// Whether the detail is what comes after the piece.
    leads_to_detail: bool,
    /// It repeats a piece of another lane, and evidence should not find both.
    is_on_path: bool,
    site: Site,
}

pub fn typical_and_worst(
    analysis: &Analysis,
    graph: Option<&RankGraph>,
    detail: usize,
) -> Vec<StepChart> {
    let mut steps: Vec<(usize, &Step)> = analysis.steps.main_group().collect();
    steps.retain(|(_, step)| !analysis.profile.device.unordered && !step.window.is_empty());
    steps.sort_by_key(|(_, step)| step.window.duration());
    let Some(last) = steps.len().checked_sub(1) else { return Vec::new() };
    let draw = |(position, step): (usize, &Step)| {
        let path = graph.and_then(|graph| graph.recorded_paths(|it| it == position).next());
        StepChartBuilder { analysis, step }.step_chart(&path.unwrap_or_default(), detail)
    };
    [last / 2].into_iter().chain((last > 0).then_some(last)).map(|at| draw(steps[at])).collect()
}

struct StepChartBuilder<'a> {
    analysis: &'a Analysis<'a>,
    step: &'a Step,
}

type Rows<'a> = Vec<Row<Item<'a>>>;

impl<'a> StepChartBuilder<'a> {
    fn step_chart(&self, path: &[Stretch], detail: usize) -> StepChart {
        let device = &self.analysis.profile.device;
        let kernels = self.starting(&device.kernels, |kernel| &kernel.task).iter();
        let collectives = self.starting(&device.collectives, |it| &it.task).iter();
        let copies = self.starting(&device.copies, |task| task).iter();
        let unshaped = |task| (task, Name::default());
        let mut lanes = vec![(text!("Cause", "耗时原因"), vec![self.causes()])];
        lanes.push((text!("Critical path", "关键路径"), vec![self.critical_path(path)]));
        lanes.extend(self.host_lanes());
        lanes.extend([
            (
                text!("Kernels", "Kernel"),
                self.tasks(kernels.map(|it| (&it.task, it.inputs.shapes)), Cause::Compute as u8),
            ),
            (
                text!("Collectives", "通信算子"),
                self.tasks(collectives.map(|it| unshaped(&it.task)), COLLECTIVE),
            ),
            (text!("Copies", "内存拷贝"), self.tasks(copies.map(unshaped), Cause::IdleCopy as u8)),
        ]);
        let further = FURTHER_STYLES.map(|(class, _)| class);
        let styles = [&Cause::ALL.map(Cause::key)[..], &further].concat();
        let chart = Chart::new(
            self.step.window.duration().0,
            &styles,
            lanes.into_iter().map(|(name, rows)| Lane { name, rows }).collect(),
            detail,
            |item| self.identify(item),
            |key| self.describe(key),
        );
        StepChart { step: self.step.id, window: self.step.window, chart }
    }

    fn rows(&self, count: usize) -> Rows<'a> {
        (0..count).map(|_| Row::new(self.step.window.duration().0)).collect()
    }

    fn offset(&self, time: Timestamp) -> i64 {
        (time - self.step.window.start).0
    }

    fn add(&self, row: &mut Row<Item<'a>>, span: Span, style: u8, it: Item<'a>) {
        row.push(self.offset(span.start), self.offset(span.end), style, it);
    }

    /// The items that start in the step, of items in start order.
    fn starting<T>(&self, items: &'a [T], task: impl Fn(&T) -> &Task) -> &'a [T] {
        let before = |time| items.partition_point(|item| task(item).span.start < time);
        &items[before(self.step.window.start)..before(self.step.window.end)]
    }

    /// The causes tile the window, so the next piece is always the first of one of their lists.
    fn causes(&self) -> Row<Item<'a>> {
        let (activity, window) = (&self.analysis.activity, self.step.window);
        let mut busy = [
            (Cause::Compute, &activity.computing),
            (Cause::CommTransfer, &activity.transfer),
            (Cause::CommWait, &activity.wait),
            (Cause::CommUnsplit, &activity.unsplit),
        ]
        .map(|(cause, time)| (cause, overlapping(time.spans(), window, |span| *span)));
        let mut idle = self.analysis.idle_within(window).peekable();
        let mut row = Row::new(window.duration().0);
        loop {
            let pending = busy.iter_mut().filter(|(_, spans)| !spans.is_empty());
            let next = pending.min_by_key(|(_, spans)| spans[0].start);
            let until = next.as_ref().map_or(window.end, |(_, spans)| spans[0].start);
            while let Some(slice) = idle.next_if(|slice| slice.span.start < until) {
                let item = Item::Cause(slice.cause, slice.event);
                self.add(&mut row, slice.span, slice.cause as u8, item);
            }
            let Some((cause, spans)) = next else { return row };
            self.add(&mut row, spans[0], *cause as u8, Item::Cause(*cause, None));
            *spans = &spans[1..];
        }
    }

    fn critical_path(&self, path: &[Stretch]) -> Row<Item<'a>> {
        let mut row = Row::new(self.step.window.duration().0);
        for &Stretch { span, cause, track } in path {
            let item = Item::OnPath(track);
            self.add(&mut row, span, cause as u8, item);
        }
        row
    }

    fn tasks(&self, tasks: impl Iterator<Item = (&'a Task, Name)>, style: u8) -> Rows<'a> {
        let mut rows = self.rows(PARALLEL_TASKS);
        for (task, shapes) in tasks {
            // The vendor's rounding lets a task overlap the one before very slightly.
            let settled = self.offset(task.span.start + task.span.duration().per(50));
            let free = rows.iter().position(|row| row.end() <= settled);
            let row = &mut rows[free.unwrap_or(PARALLEL_TASKS - 1)];
            self.add(row, task.span, style, Item::Task(task, shapes));
        }
        rows
    }

    /// The loop's thread and autograd's come first, then the busiest.
    fn host_lanes(&self) -> Vec<(Text, Rows<'a>)> {
        let (host, activity) = (&self.analysis.profile.host, &self.analysis.host);
        let backward = activity.main.map_or(&[][..], |main| activity.partners(main));
        let events = |thread, layer| {
            let before = |time| host.track(thread, layer).partition_point(|e| e.span.start < time);
            before(self.step.window.end) - before(self.step.window.start)
        };
        let sort_key = |thread: ThreadId| {
            let count = events(thread, Layer::Operator) + events(thread, Layer::Runtime);
            let is_main = activity.main == Some(thread);
            (is_main || count > 0).then(|| (is_main, backward.contains(&thread), count))
        };
        let mut threads: Vec<_> =
            host.threads().filter_map(|thread| Some((sort_key(thread)?, thread))).collect();
        threads.sort_by_key(|&(sort_key, _)| Reverse(sort_key));
        let dequeues =
            |thread| events(thread, Layer::Queue) > 0 && events(thread, Layer::Operator) == 0;
        let lane = |&((is_main, is_backward, _), thread): &(_, ThreadId)| {
            let tid = host.tid(thread);
            let name = match (is_main, is_backward) {
                (true, _) => text!("Host: main", "Host：主线程"),
                (_, true) => text!("Host: backward", "Host：反向线程"),
                _ if dequeues(thread) => text!("Host: task queue", "Host：任务队列"),
                _ => text!("Thread {tid}", "线程 {tid}"),
            };
            (name, self.thread(thread))
        };
        let mut lanes: Vec<_> = threads.iter().take(MAX_THREADS).map(lane).collect();
        let mut pauses = self.rows(1);
        for pause in overlapping(&activity.collections, self.step.window, |pause| pause.span) {
            let item = Item::Call(pause.event, true);
            self.add(&mut pauses[0], pause.span, pause.cause as u8, item);
        }
        lanes.push((text!("Host: garbage", "Host：垃圾回收"), pauses));
        lanes
    }

    /// Operators by depth, or without them Python functions; under those, the runtime's calls.
    fn thread(&self, thread: ThreadId) -> Rows<'a> {
        let stalled = &self.analysis.host.thread(thread).stalled;
        let stalls = overlapping(stalled, self.step.window, |stall| stall.span).iter();
        let stalls = stalls.map(|stall| (stall.event, stall.cause)).collect();
        let has_operators = !self.analysis.profile.host.track(thread, Layer::Operator).is_empty();
        let program = if has_operators { Layer::Operator } else { Layer::Python };
        let mut rows = self.calls(thread, program, OPERATOR_DEPTH, &stalls);
        rows.extend(self.calls(thread, Layer::Runtime, 1, &stalls));
        rows
    }

    fn calls(
        &self,
        thread: ThreadId,
        layer: Layer,
        depth: usize,
        stalls: &FxHashMap<EventId, Cause>,
    ) -> Rows<'a> {
        let (profile, window) = (self.analysis.profile, self.step.window);
        let host = &profile.host;
        let running = host.innermost_at(thread, layer, window.start).into_iter();
        let running = running.flat_map(|id| host.lineage(id)).map(|id| (id, host.event(id)));
        let running: Vec<_> = running.filter(|(_, call)| call.span.start < window.start).collect();
        let mut rows = self.rows(depth);
        // The calls that are open, each with the row of its children.
        let mut open: Vec<(EventId, usize)> = Vec::new();
        for (id, call) in running.into_iter().rev().chain(host.starting_in(thread, layer, window)) {
            let parent = host.parent(id);
            while open.pop_if(|(outer, _)| Some(*outer) != parent).is_some() {}
            let level = open.last().map_or(0, |&(_, level)| level);
            let shown = level < depth && !profile.text(call.name).starts_with("ProfilerStep#");
            open.push((id, level + usize::from(shown)));
            if shown {
                let stall = stalls.get(&id).copied();
                let located = stall.is_some() || (level == 0 && layer != Layer::Runtime);
                self.add(
                    &mut rows[level],
                    call.span,
                    stall.map_or(HOST, |cause| cause as u8),
                    Item::Call(id, located),
                );
            }
        }
        rows
    }

    fn identify(&self, item: Item) -> LabelKey {
        let site = |event: Option<EventId>| {
            event.map(|event| self.analysis.origins.site(event)).unwrap_or_default()
        };
        let name = |event| self.analysis.profile.host.event(event).name;
        match item {
            Item::Cause(cause, event) => LabelKey {
                detail: event.map(name).unwrap_or_default(),
                leads_to_detail: cause == Cause::IdlePython && event.is_some(),
                site: site(event),
                ..LabelKey::default()
            },
            Item::OnPath(track) => {
                let (name, event) = match track {
                    Track::Task(id) => {
                        let task = self.analysis.profile.device.task(id);
                        (task.name, task.launch.origin())
                    }
                    Track::Host(event) => (event.map(name).unwrap_or_default(), event),
                    Track::None => Default::default(),
                };
                LabelKey { name, is_on_path: true, site: site(event), ..LabelKey::default() }
            }
            Item::Call(event, located) => LabelKey {
                name: name(event),
                site: site(located.then_some(event)),
                ..LabelKey::default()
            },
            Item::Task(task, detail) => LabelKey {
                name: task.name,
                detail,
                site: site(task.launch.origin()),
                ..LabelKey::default()
            },
        }
    }

    fn describe(&self, key: &LabelKey) -> [String; 4] {
        let Analysis { profile, origins, .. } = self.analysis;
        let arrow = if key.leads_to_detail { "→ " } else { "" };
        let name = match profile.names.readable(key.name) {
            std::borrow::Cow::Owned(demangled) => demangled,
            _ => origins.label(key.name).to_owned(),
        };
        [
            if key.is_on_path { format!("▸ {name}") } else { name },
            [arrow, origins.label(key.detail)].concat(),
            origins.label(key.site.operator).to_owned(),
            short_frame(profile.text(key.site.source)),
        ]
    }
}
