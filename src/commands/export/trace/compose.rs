//! Lays a profile out as tracks.

use rustc_hash::FxHashMap;

use super::tracks::{DeviceLayout, Process, Slice, SliceId, TrackKey};
use crate::analysis::replay::RankGraph;
use crate::analysis::{Analysis, Cause};
use crate::base::time::{Span, Timestamp};
use crate::model::{
    Collective, EventId, Launch, Layer, Name, Place, PlaneRole, Profile, Range, Sample, StreamTask,
    Task, ThreadId,
};

pub const FREQUENCY: &str = "AI Core Freq (MHz)";

/// A sampled counter's name, with the unit that its values' key names.
pub fn series_name(name: &str, key: &str) -> String {
    let unit = key.rsplit('(').next().unwrap_or(key).trim_end_matches(')');
    if unit == "value" || unit == name { name.to_owned() } else { format!("{name} ({unit})") }
}

pub struct TrackBuilder<'a> {
    layout: &'a mut DeviceLayout,
    profile: &'a Profile,
    /// The tracks' name for each of the profile's.
    names: Vec<Name>,
    /// By track of the host, and position on it.
    events: FxHashMap<(ThreadId, Layer), Vec<Option<SliceId>>>,
}

impl<'a> TrackBuilder<'a> {
    pub fn compose(layout: &'a mut DeviceLayout, analysis: &Analysis<'a>) {
        let profile = analysis.profile;
        let names = profile.names.tabulate(|text| layout.names.intern(text));
        let mut builder = Self { layout, profile, names, events: FxHashMap::default() };
        let lay_out = || {
            builder.host();
            builder.host_ranges();
            builder.kernels();
            builder.other_tasks();
            let listed = profile.device.collectives.iter().filter(|it| it.kernel.is_none());
            listed.for_each(|collective| builder.collective(collective));
            builder.ledger(analysis);
        };
        let ((), graph) = rayon::join(lay_out, || RankGraph::of(analysis));
        graph.filter(RankGraph::has_order).inspect(|graph| builder.critical_path(graph));
        builder.counters();
    }

    fn drawn(&self, event: EventId) -> Option<SliceId> {
        *self.events.get(&(event.thread, event.layer))?.get(event.index())?
    }

    fn name(&self, name: Name) -> Name {
        self.names[name.index()]
    }

    fn host(&mut self) {
        let host = &self.profile.host;
        let layers = [
            (Layer::Python, Process::Python, " functions"),
            (Layer::Operator, Process::Python, ""),
            (Layer::Queue, Process::Python, " task queue"),
            (Layer::Gc, Process::Python, " garbage collection"),
            (Layer::Runtime, Process::Cann, ""),
        ];
        for ((layer, process, suffix), order) in layers.into_iter().zip(0..) {
            for (id, event) in host.events(layer) {
                if !self.layout.keeps(event.span) {
                    continue;
                }
                let (tid, detail) = (host.tid(id.thread), self.profile.names.detail(event.detail));
                let slice = Slice {
                    span: event.span,
                    name: self.name(event.name),
                    shapes: self.name(detail.shapes),
                    types: self.name(detail.types),
                    connection: event.correlation().filter(|_| layer == Layer::Runtime),
                    ..Slice::default()
                };
                let drawn = self.layout.add(
                    (process, tid, order),
                    || format!("Thread {tid}{suffix}"),
                    slice,
                );
                if layer != Layer::Python {
                    let track = self.events.entry((id.thread, layer)).or_default();
                    track.resize(id.index(), None);
                    track.push(Some(drawn));
                }
            }
        }
        for (id, _) in host.events(Layer::Queue) {
            if let Some(ends) = host.trip(id).filter(|[enqueue, _]| *enqueue == id) {
                let [from, to] = ends.map(|end| self.drawn(end));
                self.layout.connect("async_task_queue", from, to);
            }
        }
    }

    fn host_ranges(&mut self) {
        for &Range { span, name, place, .. } in &self.profile.ranges {
            if let Place::Thread(tid) = place
                && self.layout.keeps(span)
            {
                let slice = Slice { span, name: self.name(name), ..Slice::default() };
                self.layout.add(
                    (Process::Python, tid, u32::MAX),
                    || format!("Thread {tid} mstx"),
                    slice,
                );
            }
        }
    }

    /// Draws a task with the arrows from its launch.
    fn task(
        &mut self,
        key: TrackKey,
        track_name: impl FnOnce() -> String,
        task: &Task,
        slice: Slice,
    ) {
        if !self.layout.keeps(task.span) {
            return;
        }
        let slice = Slice { span: task.span, task: task.id, connection: task.correlation, ..slice };
        let drawn = Some(self.layout.add(key, track_name, slice));
        for (category, event) in
            [("async_npu", task.launch.operator), ("HostToDevice", task.launch.call)]
        {
            self.layout.connect(category, event.and_then(|id| self.drawn(id)), drawn);
        }
    }

    fn on_stream(&mut self, task: &Task, slice: Slice) {
        let name = || task.stream.map_or("Stream".to_owned(), |stream| format!("Stream {stream}"));
        self.task(
            (Process::Hardware, task.stream.unwrap_or(u32::MAX).into(), 0),
            name,
            task,
            slice,
        );
    }

    fn kernels(&mut self) {
        for kernel in self.profile.device.listed_kernels() {
            let slice = Slice {
                name: self.name(kernel.task.name),
                kind: self.layout.names.intern(kernel.core.label()),
                shapes: self.name(kernel.inputs.shapes),
                types: self.name(kernel.inputs.types),
                ..Slice::default()
            };
            self.on_stream(&kernel.task, slice);
        }
        for copy in &self.profile.device.copies {
            self.on_stream(copy, Slice { name: self.name(copy.name), ..Slice::default() });
        }
    }

    /// Events, waits and the like. They show why a stream stands still.
    fn other_tasks(&mut self) {
        for &StreamTask { task, task_type, .. } in &self.profile.device.other_tasks {
            // An arrow from the operator would suggest that this is its kernel.
            let task = Task { launch: Launch { operator: None, ..task.launch }, ..task };
            self.on_stream(&task, Slice { name: self.name(task_type), ..Slice::default() });
        }
    }

    fn collective(&mut self, collective: &Collective) {
        let label = self.profile.text(collective.group_label);
        let group = match self.profile.group_of(collective) {
            Some(group) if !group.name.is_empty() => format!("Group {label} ({})", group.name),
            _ => format!("Group {label}").trim_end().to_owned(),
        };
        let order = crate::model::group_hash(label);
        let slice = Slice { name: self.name(collective.task.name), ..Slice::default() };
        self.task((Process::Communication, order, 0), || group.clone(), &collective.task, slice);
        for action in &collective.planes {
            if !self.layout.keeps(action.span) {
                continue;
            }
            let verb = match action.role {
                PlaneRole::Copy => "copy",
                PlaneRole::RdmaSend => "RDMA send",
                PlaneRole::RdmaFlight => "RDMA transfer",
                PlaneRole::Wait => "wait",
                PlaneRole::Signal => "signal",
                PlaneRole::Opaque => self.profile.text(action.name),
            };
            let text = action.peer.map_or(verb.to_owned(), |peer| format!("{verb}, peer {peer}"));
            let (name, kind) = (self.layout.names.intern(&text), self.name(action.link));
            let slice =
                Slice { span: action.span, name, kind, bytes: action.bytes, ..Slice::default() };
            let key = (Process::Communication, order, action.plane.saturating_add(1));
            self.layout.add(key, || format!("Plane {}", action.plane), slice);
        }
    }

    /// The steps, and under them the cause of each stretch of their time.
    fn ledger(&mut self, analysis: &Analysis) {
        let activity = &analysis.activity;
        let busy = [
            (Cause::Compute, &activity.computing),
            (Cause::CommTransfer, &activity.transfer),
            (Cause::CommWait, &activity.wait),
            (Cause::CommUnsplit, &activity.unsplit),
        ];
        for step in &analysis.steps.all {
            let name = step.id.map_or("capture".to_owned(), |id| format!("step {id}"));
            self.entry(0, "Steps", &name, step.window);
            let busy = busy
                .iter()
                .flat_map(|&(cause, time)| time.within(step.window).map(move |span| (span, cause)));
            let idle = analysis.idle_within(step.window).map(|slice| (slice.span, slice.cause));
            let mut entries: Vec<(Span, Cause)> =
                busy.chain(idle).filter(|(span, _)| !span.is_empty()).collect();
            entries.sort_unstable();
            for run in entries.chunk_by(|a, b| a.1 == b.1 && a.0.end == b.0.start) {
                self.entry(1, "Ledger", run[0].1.key(), run[0].0.hull(run[run.len() - 1].0));
            }
        }
    }

    /// Each stretch is named after its cause, and after its task or call if it has one.
    fn critical_path(&mut self, graph: &RankGraph) {
        let mut free = Timestamp(i64::MIN);
        for stretch in graph.recorded_paths(|_| true).flatten() {
            // A track's slices may not overlap, though a task may start before the last one ends.
            let span = Span::new(stretch.span.start.max(free), stretch.span.end);
            if !span.is_empty() && self.layout.keeps(span) {
                let name = match graph.name_of(&stretch) {
                    name if name.is_empty() => stretch.cause.key().to_owned(),
                    name => format!("{}: {name}", stretch.cause.key()),
                };
                self.entry(2, "Critical path", &name, span);
                free = span.end;
            }
        }
    }

    fn entry(&mut self, order: u64, track: &str, name: &str, span: Span) {
        if self.layout.keeps(span) {
            let slice = Slice { span, name: self.layout.names.intern(name), ..Slice::default() };
            self.layout.add((Process::Ledger, order, 0), || track.to_owned(), slice);
        }
    }

    fn counters(&mut self) {
        let mut series: FxHashMap<[Name; 2], Vec<_>> = FxHashMap::default();
        for &Sample { series: name, unit, at, value, .. } in &self.profile.device.samples {
            series.entry([name, unit]).or_default().push((at, value));
        }
        let counters = &mut self.layout.counters;
        for (key, points) in series {
            let [name, unit] = key.map(|name| self.profile.text(name));
            counters.insert(series_name(name, unit), points);
        }
        let frequency =
            self.profile.device.frequency.iter().map(|sample| (sample.at, sample.megahertz));
        counters.entry(FREQUENCY.into()).or_insert_with(|| frequency.collect());
        counters.retain(|_, points| !points.is_empty());
        counters.values_mut().for_each(|points| points.sort_by_key(|&(at, _)| at));
    }
}
