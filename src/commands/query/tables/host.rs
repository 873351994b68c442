//! The tables of what the program did: its events, its ranges and its use of memory.

use super::view::{Context, RankView};
use super::{COUNTED, DURATION, LINE, OPERATOR, SOURCE, START, STEP, table};
use crate::base::text::Phrase;
use crate::base::time::{Nanos, Timestamp};
use crate::commands::clock::{step_on_device, step_on_host};
use crate::model::{EventId, HostEvent, Layer, Place, Range};

const THREAD: Phrase =
    Phrase("The operating system's id of its thread", "所在线程的操作系统线程号");

table! {
    HOST_EVENTS = "host_events", Phrase(
        "A row for each operator, annotation, Python function, runtime call and collection",
        "每个算子、标注、Python 函数、运行时调用和垃圾回收一行",
    );
    Rank(view) for (number, id, it, context) in events(view);
    "id": Integer, Phrase("Its number within the profile", "在该 profile 中的编号") => number;
    "parent": Integer, Phrase("The `id` of the event of its kind around it", "包含它的同类事件的 `id`")
        => view.event_id(view.profile.host.parent(id));
    "step": Integer, STEP => context.step();
    "counted": Integer, COUNTED => context.counted();
    "thread": Integer, THREAD => view.profile.host.tid(id.thread);
    "kind": Text, Phrase(
        "`operator`, `python`, `queue`, `runtime` or `gc`",
        "`operator`、`python`、`queue`、`runtime` 或 `gc`",
    ) => kind(id.layer);
    "api": Text, Phrase("The layer of a CANN call, such as `AscendCL`", "CANN 调用所属的层，如 `AscendCL`")
        => api_and_name(view, id).0;
    "name": Text, Phrase("Its name", "名称") => api_and_name(view, id).1;
    "start_us": Moment, START => it.span.start;
    "duration_us": Real, DURATION => it.span.duration();
    "self_us": Real, Phrase("Its time outside the events whose `parent` it is", "不含子事件的耗时")
        => (it.span.duration() - view.inner_time(id)).max(Nanos::ZERO);
    "shapes": Text, Phrase("An operator's input shapes, separated by `;`", "算子各输入的 shape，以 `;` 分隔")
        => view.text(view.profile.names.detail(it.detail).shapes);
    "operator": Text, OPERATOR => context.operator();
    "source": Text, SOURCE => context.source();
    "line": Text, LINE => context.line();
}

table! {
    RANGES = "ranges", Phrase(
        "A row for each mstx range or mark, and each annotation as a GPU ran it",
        "每个 mstx 区间或标记一行，GPU 上执行的每个标注一行",
    );
    Rank(view) for (it, thread, stream, context) in ranges(view);
    "step": Integer, STEP => context.step();
    "name": Text, Phrase("Its message", "名称") => view.text(it.name);
    "thread": Integer, Phrase("Its thread; null on the device", "所在线程；设备侧区间为空") => thread;
    "stream": Integer, Phrase("Its stream; null on the host", "所在 stream；Host 侧区间为空") => stream;
    "start_us": Moment, START => it.span.start;
    "duration_us": Real, Phrase("How long it lasts; 0 for a mark", "持续时间；标记为 0") => it.span.duration();
}

table! {
    MEMORY = "memory", Phrase(
        "A row for each sample of the framework's device memory",
        "框架所用设备内存的每次采样一行",
    );
    Rank(view) for (it, context) in during(view, &view.profile.memory.samples, |it| Some(it.at));
    "step": Integer, STEP => context.step();
    "start_us": Moment, Phrase("When it is taken", "采样时刻") => it.at;
    "allocated_bytes": Integer, Phrase("What tensors hold", "张量占用的字节数") => it.allocated_bytes;
    "reserved_bytes": Integer, Phrase("What the allocator holds", "分配器持有的字节数") => it.reserved_bytes;
}

table! {
    ALLOCATIONS = "allocations", Phrase(
        "A row for each block of device memory that the framework allocates",
        "框架申请的每块设备内存一行",
    );
    Rank(view) for (it, context) in during(view, &view.profile.memory.allocations, |it| it.allocated);
    "step": Integer, STEP => context.step();
    "name": Text, Phrase("The operator that allocates it", "申请它的算子") => view.text(it.name);
    "bytes": Integer, Phrase("Its size", "大小") => it.bytes;
    "start_us": Moment, Phrase("When it is allocated; null before the capture", "申请时刻；早于采集时为空") => it.allocated;
    "end_us": Moment, Phrase("When it is released; null after the capture", "释放时刻；晚于采集时为空") => it.released;
}

fn events<'a>(
    view: &'a RankView<'a>,
) -> impl Iterator<Item = (usize, EventId, &'a HostEvent, Context<'a>)> {
    view.host_events().enumerate().filter_map(|(number, (id, event))| {
        let step = step_on_host(&view.analysis.steps, event.span.start);
        Some((number, id, event, view.context(step, Some(id))?))
    })
}

fn kind(layer: Layer) -> &'static str {
    match layer {
        Layer::Operator => "operator",
        Layer::Python => "python",
        Layer::Queue => "queue",
        Layer::Runtime => "runtime",
        Layer::Gc => "gc",
    }
}

fn api_and_name<'a>(view: &RankView<'a>, id: EventId) -> (&'a str, &'a str) {
    let name = view.profile.text(view.profile.host.event(id).name);
    name.rsplit_once('@').filter(|_| id.layer == Layer::Runtime).unwrap_or(("", name))
}

/// Each with its thread or its stream.
fn ranges<'a>(
    view: &'a RankView<'a>,
) -> impl Iterator<Item = (&'a Range, Option<u64>, Option<u32>, Context<'a>)> {
    view.profile.ranges.iter().filter_map(|it| {
        let (steps, start) = (&view.analysis.steps, it.span.start);
        let (thread, stream, step) = match it.place {
            Place::Thread(tid) => (Some(tid), None, step_on_host(steps, start)),
            Place::Stream { stream, .. } => (None, stream, step_on_device(steps, start)),
        };
        Some((it, thread, stream, view.context(step, None)?))
    })
}

/// Each record with the step that the host is in at its time.
fn during<'a, T>(
    view: &'a RankView<'a>,
    records: &'a [T],
    time: fn(&T) -> Option<Timestamp>,
) -> impl Iterator<Item = (&'a T, Context<'a>)> {
    records.iter().filter_map(move |it| {
        let step = time(it).and_then(|at| step_on_host(&view.analysis.steps, at));
        Some((it, view.context(step, None)?))
    })
}
