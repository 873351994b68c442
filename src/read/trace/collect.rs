//! Turns parsed events into compact records. This runs on every event of the trace.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::lanes::{
    DeviceEvent, DeviceKind, FlowEnd, FlowKind, Label, LaneId, Lanes, MemoryEvent, SliceKind,
};
use crate::base::time::{Nanos, Span, Timestamp};
use crate::model::{
    AwaitedEvent, Core, Detail, DetailId, FrequencySample, HostEvent, Layer, Name, Place,
    PlaneRole, PlaneTask, Range, Sample, StackId, StreamTask, SyncKind, Task,
};
use crate::read::intern::{Memo, SharedNames};
use crate::read::json::{Event, Events, Value};
use crate::read::timeline::{
    Call, Parts, is_copy, is_hccl_name, notify_id, plane_role, remote_peer,
};

#[derive(Clone, Copy)]
enum Category {
    Host(Layer),
    Device(DeviceKind),
    GpuSync,
    GpuRange,
    Iteration,
    None,
    Ignored,
}

impl Category {
    #[inline]
    fn of(text: &[u8]) -> Self {
        match text {
            b"" => Self::None,
            b"cpu_op" | b"user_annotation" | b"operator" => Self::Host(Layer::Operator),
            b"python_function" => Self::Host(Layer::Python),
            b"enqueue" | b"dequeue" => Self::Host(Layer::Queue),
            b"cuda_runtime" | b"cuda_driver" | b"runtime" => Self::Host(Layer::Runtime),
            b"gc" => Self::Host(Layer::Gc),
            b"kernel" => Self::Device(DeviceKind::GpuKernel),
            b"gpu_memcpy" | b"gpu_memset" | b"memcpy" | b"memset" => Self::Device(DeviceKind::Copy),
            b"cuda_sync" => Self::GpuSync,
            b"gpu_user_annotation" => Self::GpuRange,
            b"iteration time" => Self::Iteration,
            _ if text.iter().any(u8::is_ascii_uppercase) => Self::of(&text.to_ascii_lowercase()),
            _ => Self::Ignored,
        }
    }
}

/// The arguments that mean something to us.
#[derive(Default)]
struct Args<'a> {
    correlation: Value<'a>,
    /// Some ROCm traces have no other link between a launch and its kernel.
    external_id: Value<'a>,
    stack: Value<'a>,
    shapes: Value<'a>,
    types: Value<'a>,
    values: Value<'a>,
    task_type: Option<Value<'a>>,
    on_a_plane: bool,
    /// The layer of a CANN call.
    level: Option<Value<'a>>,
    /// Whether it is an mstx range on the host.
    is_mstx: bool,
    on_a_stream: bool,
}

impl<'a> Args<'a> {
    #[inline]
    fn of(event: &Event<'a>) -> Self {
        let mut args = Self::default();
        for &(key, value) in &event.args {
            match key {
                b"connection_id" | b"correlation_id" | b"correlation" => args.correlation = value,
                b"External id" => args.external_id = value,
                b"Call stack" => args.stack = value,
                b"Input Dims" => args.shapes = value,
                b"Input type" => args.types = value,
                b"Concrete Inputs" => args.values = value,
                // A collective's one tensor.
                b"count" => args.shapes = value,
                b"data_type" => args.types = value,
                b"Task Type" => args.task_type = Some(value),
                b"dst rank" | b"transport type" | b"notify_id" => args.on_a_plane = true,
                b"level" | b"Level" => args.level = Some(value),
                b"event_type" => args.is_mstx = true,
                b"Physic Stream Id" => args.on_a_stream = true,
                _ => {}
            }
        }
        args
    }

    /// Only equality matters, so the low half of a larger id serves.
    fn correlation(&self) -> Option<u32> {
        let id = self.correlation.unsigned().or_else(|| self.external_id.unsigned());
        id.map(|id| id as u32).filter(|&id| id != u32::MAX)
    }
}

pub struct Collector<'a> {
    shared: &'a SharedNames,
    parts: Parts,
    names: Memo<Name>,
    cells: Memo<Name>,
    details: Memo<DetailId>,
    stacks: Memo<StackId>,
    task_kinds: Memo<(Option<DeviceKind>, Option<SyncKind>)>,
    plane_roles: Memo<Option<PlaneRole>>,
    lanes: Lanes,
}

impl<'a> Collector<'a> {
    pub fn new(shared: &'a SharedNames, parts: Parts) -> Self {
        let (names, cells, details, stacks, task_kinds, plane_roles, lanes) = Default::default();
        Self { shared, parts, names, cells, details, stacks, task_kinds, plane_roles, lanes }
    }

    pub fn collect(&mut self, events: &mut Events) -> Lanes {
        while let Some(event) = events.advance() {
            let used = match event.phase().raw {
                b"X" => self.complete(event),
                b"s" | b"f" if self.parts.host => self.flow(event),
                b"C" => self.counter(event),
                b"M" => self.metadata(event),
                b"i" | b"I" => self.instant(event),
                [_] => Some(()),
                // Some exporters end the array with an empty object.
                _ => event.name().raw.is_empty().then_some(()),
            };
            self.lanes.unusable += usize::from(used.is_none());
        }
        std::mem::take(&mut self.lanes)
    }

    #[inline]
    fn name(&mut self, value: Value) -> Name {
        self.names.get([value.raw], || self.shared.lock().intern(&value.text()))
    }

    /// Like [`Self::name`], but `N/A` is absent.
    fn cell(&mut self, value: Value) -> Name {
        self.cells.get([value.raw], || self.shared.intern_cell(&value.text()))
    }

    #[inline]
    fn complete(&mut self, event: &Event) -> Option<()> {
        let category = Category::of(event.category().raw);
        if matches!(category, Category::Ignored) {
            return Some(());
        }
        let span = Span::at(Timestamp(event.ts().micros()?), Nanos(event.dur().micros()?));
        let args = Args::of(event);
        if let Some(level) = args.level.filter(|_| self.parts.listings) {
            self.call(event, span, &args, level);
        }
        if args.is_mstx {
            self.range(event, span, Place::Thread(lane_part(event.tid())));
        }
        match (category, args.task_type) {
            // Tables need only the steps and the launches on a GPU.
            (Category::Host(Layer::Operator | Layer::Python | Layer::Queue), _)
                if !self.parts.host && !event.name().raw.starts_with(b"ProfilerStep#") => {}
            (Category::Host(layer), _) => self.slice(event, span, &args, SliceKind::Host(layer)),
            (Category::Device(kind), _) => {
                self.device(event, span, &args, kind);
                if self.parts.listings {
                    self.stream_task(event, span, &args, event.category(), None);
                }
            }
            (Category::GpuSync, _) => {
                let sync = SyncKind::parse(&event.name().text());
                self.stream_task(event, span, &args, event.name(), sync);
            }
            (Category::GpuRange, _) => {
                self.range(
                    event,
                    span,
                    Place::Stream { device: id(event.pid()), stream: id(event.tid()) },
                );
            }
            (Category::Iteration, _) => {
                self.lanes.iterations.push((event.arg("Iteration ID")?.unsigned()? as i64, span))
            }
            (_, Some(task_type)) => {
                let (kind, sync) = self.task_kinds.get([event.name().raw, task_type.raw], || {
                    let (name, task_type) = (event.name().text(), task_type.text());
                    let sync = SyncKind::parse(&name).or(SyncKind::parse(&task_type));
                    (classify_task(&name, &task_type), sync)
                });
                if let Some(kind) = kind {
                    self.device(event, span, &args, kind);
                }
                // A subtask is an action of a collective, which its plane describes.
                let stands_alone =
                    || kind.is_none() && event.arg("Subtask Id").and_then(id).is_none();
                if self.parts.listings || (sync.is_some() && stands_alone()) {
                    self.stream_task(event, span, &args, task_type, sync);
                }
            }
            _ if !self.parts.host && (args.on_a_plane || args.level.is_some()) => {}
            _ if args.on_a_plane => self.plane(event, span),
            // On a stream, only mstx ranges and the phases of a fused kernel have no type.
            _ if args.on_a_stream => {
                self.range(event, span, Place::Stream { device: None, stream: id(event.tid()) });
            }
            _ => self.slice(event, span, &args, SliceKind::Plain),
        }
        Some(())
    }

    #[inline]
    fn slice(&mut self, event: &Event, span: Span, args: &Args, kind: SliceKind) {
        let slice =
            HostEvent::new(span, self.name(event.name()), self.detail(args), args.correlation());
        self.lanes.slices_of((lane(event), kind)).push(slice);
    }

    #[inline]
    fn detail(&mut self, args: &Args) -> DetailId {
        if args.stack.raw.is_empty() && args.shapes.raw.is_empty() {
            return DetailId::default();
        }
        self.details.get([args.stack.raw, args.shapes.raw, args.types.raw, args.values.raw], || {
            let stack =
                self.stacks.get([args.stack.raw], || intern_stack(&args.stack.text(), self.shared));
            let lists = [args.shapes, args.types, args.values].map(argument_list);
            let mut names = self.shared.lock();
            let [shapes, types, values] = lists.map(|list| names.intern(&list));
            names.intern_detail(Detail { stack, shapes, types, values })
        })
    }

    fn device(&mut self, event: &Event, span: Span, args: &Args, kind: DeviceKind) {
        let task = Task { name: self.name(event.name()), ..task(event, span, args) };
        self.lanes.device.push(DeviceEvent { lane: lane(event), task, kind });
    }

    fn stream_task(
        &mut self,
        event: &Event,
        span: Span,
        args: &Args,
        task_type: Value,
        sync: Option<SyncKind>,
    ) {
        // A task that runs no operator has its type for a name.
        let is_in_a_name = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
        let (name, task_type) = match event.name() {
            name if name.raw == task_type.raw || !name.raw.iter().any(is_in_a_name) => {
                (Name::default(), self.cell(name))
            }
            name => (self.cell(name), self.cell(task_type)),
        };
        let awaited = event.arg("wait_on_stream").and_then(|stream| {
            let record_call = id(event.arg("wait_on_cuda_event_record_corr_id")?)?;
            Some(AwaitedEvent { stream: id(stream)?, record_call, task: None })
        });
        let task = Task { name, ..task(event, span, args) };
        let listed = StreamTask { task, task_type, sync, in_collective: false, awaited };
        self.lanes.stream_tasks.push((lane_part(event.pid()), listed));
    }

    fn range(&mut self, event: &Event, span: Span, place: Place) {
        let name = self.name(event.name());
        let domain = self.cell(event.arg("domain").unwrap_or_default());
        let range = Range { span, name, place, domain, correlation: None };
        self.lanes.ranges.push((lane_part(event.pid()), range));
    }

    fn call(&mut self, event: &Event, span: Span, args: &Args, level: Value) {
        let after_prefix = memchr::memchr(b'@', event.name().raw).map_or(0, |at| at + 1);
        let call = Call {
            span,
            level: self.cell(level),
            name: self.cell(Value { raw: &event.name().raw[after_prefix..], ..event.name() }),
            family: self.cell(event.arg("Mode").unwrap_or_default()),
            thread: event.arg("Thread Id").and_then(id).or(id(event.tid())).unwrap_or(0),
            connection: args.correlation(),
            model: event.arg("item_id").and_then(id).filter(|_| level.raw == b"model"),
            ..Call::default()
        };
        self.lanes.calls.push(call);
    }

    fn plane(&mut self, event: &Event, span: Span) {
        let Some(role) =
            self.plane_roles.get([event.name().raw], || plane_role(&event.name().text()))
        else {
            return;
        };
        let arg = |key| event.arg(key).unwrap_or_default();
        let (lane, from) = (lane(event), id(arg("src rank")));
        let task = PlaneTask {
            span,
            name: self.name(event.name()),
            role,
            plane: lane.tid as u32,
            stream: id(arg("stream id")),
            notify: arg("notify_id").unsigned().and_then(notify_id),
            position: from.and_then(|it| it.try_into().ok()),
            peer: remote_peer(from, id(arg("dst rank"))),
            bytes: arg("size(Byte)").unsigned().unwrap_or(0),
            transport: self.name(arg("transport type")),
            link: self.name(arg("link type")),
        };
        self.lanes.planes.push((lane, task));
    }

    #[inline]
    fn flow(&mut self, event: &Event) -> Option<()> {
        let kind = match event.category().raw {
            b"async_npu" => FlowKind::OperatorToTask,
            b"HostToDevice" => FlowKind::CallToTask,
            b"fwdbwd" | b"forward_backward" => FlowKind::ForwardToBackward,
            // The ends of the other flows share a correlation id, which says the same.
            _ => return Some(()),
        };
        let (id, at) = (FxBuildHasher.hash_one(event.id().raw), Timestamp(event.ts().micros()?));
        self.lanes.flows.push(FlowEnd {
            kind,
            is_start: event.phase().raw == b"s",
            id,
            tid: lane_part(event.tid()),
            at,
        });
        Some(())
    }

    #[inline]
    fn counter(&mut self, event: &Event) -> Option<()> {
        if let Some(series) = event.name().raw.strip_prefix(b"AI Core Freq") {
            let (at, megahertz) =
                (Timestamp(event.ts().micros()?), event.args.first()?.1.number()?);
            let die =
                series.strip_prefix(b" Die ").and_then(|id| str::from_utf8(id).ok()?.parse().ok());
            let sample = FrequencySample { at, megahertz, device: None, die };
            self.lanes.frequency.push((lane_part(event.pid()), sample));
        }
        // A counter with a second argument is several series under one name.
        if self.parts.listings
            && let [(key, value)] = event.args[..]
            && let Some((at, value)) = event.ts().micros().map(Timestamp).zip(value.number())
        {
            let (series, unit) =
                (self.cell(event.name()), self.cell(Value { raw: key, quoted: true }));
            let sample = Sample { series, unit, device: None, at, value };
            self.lanes.samples.push((lane_part(event.pid()), sample));
        }
        Some(())
    }

    fn metadata(&mut self, event: &Event) -> Option<()> {
        let value = event.args.first().map(|&(_, value)| value).unwrap_or_default();
        let label = match (event.name().raw, value.unsigned()) {
            (b"process_name", _) => Label::ProcessName(self.name(value)),
            (b"process_labels", _) => Label::ProcessLabels(self.name(value)),
            (b"thread_name", _) => Label::ThreadName(self.name(value)),
            (b"thread_sort_index", Some(order)) => Label::ThreadOrder(order),
            _ => return Some(()),
        };
        self.lanes.labels.push((lane(event), label));
        Some(())
    }

    fn instant(&mut self, event: &Event) -> Option<()> {
        let number = |key| event.arg(key).and_then(Value::number);
        if event.name().raw == b"[memory]"
            && number("Device Id").is_some_and(|device| device >= 0.0)
        {
            self.lanes.memory.push(MemoryEvent {
                tid: lane_part(event.tid()),
                at: Timestamp(event.ts().micros()?),
                address: event.arg("Addr").and_then(Value::unsigned),
                bytes: number("Bytes")?,
                totals: number("Total Allocated").zip(number("Total Reserved")),
            });
        }
        Some(())
    }
}

/// Without its name.
fn task(event: &Event, span: Span, args: &Args) -> Task {
    let mut task = Task { span, correlation: args.correlation(), ..Task::default() };
    for &(key, value) in &event.args {
        match key {
            b"Physic Stream Id" | b"Stream Id" | b"stream" => task.stream = id(value),
            b"Task Id" => task.id = id(value),
            b"Model Id" => task.model = id(value),
            b"device" => task.device = id(value),
            _ => {}
        }
    }
    task.stream = task.stream.or(id(event.tid()));
    task
}

#[inline]
fn lane(event: &Event) -> LaneId {
    LaneId { pid: lane_part(event.pid()), tid: lane_part(event.tid()) }
}

#[inline]
fn lane_part(value: Value) -> u64 {
    value.unsigned().unwrap_or_else(|| FxBuildHasher.hash_one(value.raw) | 1 << 63)
}

/// 4294967295 means "none".
fn id(value: Value) -> Option<u32> {
    u32::try_from(value.unsigned()?).ok().filter(|&id| id != u32::MAX)
}

/// `None` for events, notifications and the repeats of a collective's plane tasks.
pub fn classify_task(name: &str, task_type: &str) -> Option<DeviceKind> {
    if is_copy(name) || is_copy(task_type) {
        return Some(DeviceKind::Copy);
    }
    let core = Core::parse(task_type.as_bytes());
    let untyped_kernel = (task_type.starts_with("KERNEL_")
        || matches!(
            task_type,
            "Other" | "N/A" | "" | "FFTS_PLUS" | "UNKNOWN" | "STARS_COMMON" | "DVPP"
        ))
        && name.bytes().any(|byte| byte.is_ascii_lowercase())
        && !name.starts_with("Notify")
        && name != task_type;
    let computes = !matches!(core, Core::Unknown | Core::Communication) || untyped_kernel;
    (computes && !is_hccl_name(name)).then_some(DeviceKind::Kernel(core))
}

/// Frames are listed innermost first.
fn intern_stack(text: &str, shared: &SharedNames) -> StackId {
    let mut names = shared.lock();
    let frames = text.rsplit(';').map(str::trim).filter(|frame| !frame.is_empty());
    frames.fold(StackId::default(), |caller, frame| {
        let frame = names.intern(frame);
        names.push_frame(caller, frame)
    })
}

/// One item per argument, separated by `;`. An NPU trace has a string, a GPU trace a list.
fn argument_list(value: Value) -> String {
    let item = |item: &serde_json::Value| item.to_string().replace(['[', ']', '"'], "");
    match serde_json::from_slice::<Vec<serde_json::Value>>(value.raw) {
        Ok(items) if !value.quoted => items.iter().map(item).collect::<Vec<_>>().join(";"),
        _ => value.text().replace(['\r', '\n'], ""),
    }
}
