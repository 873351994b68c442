use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::prelude::*;
use super::{async_scheduling, conjectured_gc};
use crate::analysis::{IdleSlice, Site, is_profiler_frame};
use crate::base::intervals::Intervals;
use crate::checks::short_frame;
use crate::model::{EventId, HostEvent, Layer, Name, ThreadId};

pub const CHECK: Check = Check {
    family: Family::Schedule,
    category: Phrase("Host Bound", "Host 侧瓶颈"),
    summary: Phrase(
        "The operators and source lines that starve the device",
        "导致设备空等的算子和源码行",
    ),
    doc: Phrase(
        "Takes the idle time in which the host is dispatching operators or running code between them, less long stalls, work on the CPU in the device's place, a server's short turnarounds and the profiler's own functions. Each moment goes to the outermost operator on the threads that lead to the next task. Time outside operators goes to the Python function that holds it, by self time and never one that merely waits, or else to the operator that follows it. The fix removes all such work from the host, so its saving is what a graph could gain at best, less what the findings on the host's stalls would gain too. An operator that takes 1 ms a call and most of that idle time is a finding of its own, whose fix removes only it. So is a function that launches nothing for 1 ms at a time and 3% of the step.",
        "统计 Host 下发算子或执行算子之间的代码时设备的空闲时间，并扣除长时间停顿、CPU 侧的计算与通信、推理服务两次前向之间较短的间隔，以及 profiler 自身的函数。每一时刻都归于通向下一个设备任务的线程上的最外层算子；算子之外的时间按自身耗时归于占据它的 Python 函数（不含只是在等待的函数），否则归于其后的算子。优化即去掉 Host 上的全部此类工作，因此收益是图模式所能达到的上限，但不含针对 Host 停顿的其他发现同样能带来的收益。若某个算子每次调用达到 1 ms，且占这部分空闲时间的大半，则单独列为一条发现，其优化只去掉它本身；每次持续 1 ms 不下发任务、合计占 step 3% 的函数同理。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Culprit {
    Operator,
    Function(Name),
    CodeBefore,
}

const SLOW_CALL: Nanos = Nanos(1_000_000);

type Rows = Items<(Culprit, Site)>;

/// The host's time that the ledger takes for ordinary work, and that other checks have a name for.
pub(super) fn named_stalls(cx: &Context) -> Intervals {
    let stalls = conjectured_gc::stalls(cx);
    stalls.iter().flat_map(|it| it.unexplained.iter()).chain(cx.analysis.cpu.held.iter()).collect()
}

fn run(cx: &Context) -> Drafts {
    cx.require_host()?;
    let named = named_stalls(cx);
    let short = async_scheduling::short_turnarounds(cx, &named);
    // The device's span would also cover later launches, where the host is ahead.
    let turning = short.iter().flat_map(|it| cx.analysis.overhead_within(it.on_device));
    let mut spared: Vec<Span> = named.iter().chain(turning).collect();
    let mut items = idle_rows(cx, &mut spared);
    let calls = [dominant_call(cx, &items), longest_function(cx, &spared)].into_iter().flatten();
    let calls =
        IndexMap::<Name, EventId>::from_iter(calls.map(|it| (cx.profile.host.event(it).name, it)));
    let mut drafts = Vec::new();
    for (name, call) in calls {
        let own = items.extract(|_, item| called(cx, item) == Some(name));
        drafts.push(named_draft(cx, call, own, &mut spared));
    }
    let mut items: Vec<Item> = items.into_iter().collect();
    if items.is_empty() {
        // The device hides it all, until other fixes make the device faster.
        items.push(hidden_work(cx));
    }
    items[0].remove(Part::Overhead);
    short
        .iter()
        .flat_map(|it| it.kernels.clone())
        .for_each(|it| items[0].spare(Part::Handover(it)));
    if let Some(main) = cx.analysis.host.main {
        let spared = Intervals::from_iter(spared);
        spared.iter().for_each(|span| items[0].spare(Part::Host(main, span, HostTime::Overhead)));
    }
    drafts.push(general_draft(cx, items));
    Ok(drafts)
}

/// Adds the profiler's own work to `spared`, since that ends with the capture.
fn idle_rows(cx: &Context, spared: &mut Vec<Span>) -> Rows {
    let stalls = Intervals::from_iter(spared.iter().copied());
    let mut items = Items::default();
    let mut sites: FxHashMap<EventId, Site> = FxHashMap::default();
    let mut last_seen: FxHashMap<(Culprit, Site), Option<EventId>> = FxHashMap::default();
    let slices = cx.analysis.counted_idle().filter(|slice| slice.cause.is_overhead());
    let rest = |slice: IdleSlice| {
        stalls.gaps_within(slice.span).map(move |span| IdleSlice { span, ..slice })
    };
    for slice in slices.flat_map(rest) {
        let (culprit, event) = culprit(cx, slice);
        if matches!(culprit, Culprit::Function(name) if is_profiler_frame(cx.profile.text(name))) {
            spared.push(slice.span);
            continue;
        }
        let mut site = event
            .map(|event| *sites.entry(event).or_insert_with(|| cx.analysis.origins.site(event)))
            .unwrap_or_default();
        site.operator = site
            .operator
            .or(event.map(|event| cx.profile.host.event(event).name).unwrap_or_default());
        let item = items.row((culprit, site), || Item::new(describe(cx, culprit, site)));
        item.record(slice.span, event);
        // Kernels may cut one call's idle time into several slices.
        item.count -=
            usize::from(last_seen.insert((culprit, site), event) == Some(event) && event.is_some());
        item.idle += slice.span.duration();
    }
    items
}

/// The function or operator that a row is about. One about the code before an operator has none.
fn called(cx: &Context, item: &Item) -> Option<Name> {
    let name = cx.profile.host.event(item.event?).name;
    let text = cx.profile.text(name);
    [text, cx.analysis.origins.label(name)].contains(&item.name.en.as_str()).then_some(name)
}

fn program_threads(cx: &Context) -> impl Iterator<Item = ThreadId> {
    cx.analysis.host.main.into_iter().chain(cx.analysis.host.backward_threads().iter().copied())
}

fn dispatching(cx: &Context) -> impl Iterator<Item = Span> {
    program_threads(cx).flat_map(|it| &cx.analysis.host.thread(it).dispatching).map(|it| it.span)
}

/// A call of what is most of the idle time, if that is slow in itself and not just frequent.
fn dominant_call(cx: &Context, items: &Rows) -> Option<EventId> {
    let mut calls: FxHashMap<Name, (usize, Nanos, Option<EventId>)> = FxHashMap::default();
    for (name, item) in items.iter().filter_map(|item| Some((called(cx, item)?, item))) {
        let (count, idle, _) = calls.entry(name).or_insert((0, Nanos::ZERO, item.event));
        (*count, *idle) = (*count + item.count, *idle + item.idle);
    }
    let (count, idle, call) = calls.into_values().max_by_key(|&(_, idle, call)| (idle, call))?;
    let call = call.filter(|_| idle > items.idle().per(2) && idle.per(count) >= SLOW_CALL)?;
    // If others are nearly as slow, it is only the one that the device happens to wait for.
    let (host, name) = (&cx.profile.host, cx.profile.host.event(call).name);
    let own = host.events_on(call.thread, call.layer).filter(|(_, it)| it.name == name);
    let own: Intervals = own.map(|(_, it)| it.span).collect();
    let slow: Intervals =
        dispatching(cx).filter(|it| it.duration() >= idle.per(5 * count)).collect();
    (slow.subtract(&own).total() < own.total().per(2)).then_some(call)
}

/// A call of the function that keeps the host longest from launching. It may hold the step back
/// though the device is still busy meanwhile.
fn longest_function(cx: &Context, spared: &[Span]) -> Option<EventId> {
    let (analysis, main) = (cx.analysis, cx.analysis.host.main?);
    let stalled = program_threads(cx).flat_map(|it| &analysis.host.thread(it).stalled);
    let stalled = stalled.chain(&analysis.host.collections).map(|it| it.span);
    let explained: Intervals =
        dispatching(cx).chain(stalled).chain(spared.iter().copied()).collect();
    let mut functions: FxHashMap<Name, (Nanos, EventId)> = FxHashMap::default();
    let gaps = explained.gaps_within(analysis.host.coverage?);
    for gap in gaps.filter(|&gap| gap.duration() >= SLOW_CALL && analysis.steps.cover(gap)) {
        let Some(call) = analysis.origins.function_filling(main, gap) else { continue };
        let HostEvent { name, span, .. } = *cx.profile.host.event(call);
        // One that mostly launches, or only wraps the profiler, is not what takes the time.
        if gap.duration() >= span.duration().scaled(0.8)
            && !is_profiler_frame(cx.profile.text(name))
        {
            functions.entry(name).or_insert((Nanos::ZERO, call)).0 += span.clip(gap).duration();
        }
    }
    let (time, call) = functions.into_values().max()?;
    (cx.share(time) >= cx.config.priority.medium).then_some(call)
}

/// The fix removes every call of that name, also those that the device hides today.
fn named_draft(cx: &Context, call: EventId, mut rows: Vec<Item>, spared: &mut Vec<Span>) -> Draft {
    let (host, idle) = (&cx.profile.host, cx.per_step(rows.iter().map(|row| row.idle).sum()));
    let name = host.event(call).name;
    let calls = || {
        let named = host.events_on(call.thread, call.layer).filter(|(_, it)| it.name == name);
        named.filter(|(_, it)| cx.analysis.steps.cover(it.span))
    };
    if rows.len() < 2 {
        let mut row = Item {
            idle: rows.iter().map(|row| row.idle).sum(),
            ..Item::named(cx.analysis.origins.label(name))
        };
        calls().for_each(|(id, it)| _ = row.record(it.span, Some(id)));
        rows = vec![row];
    }
    let mut spans = Intervals::from_iter(calls().map(|(_, it)| it.span));
    // A function that holds a wait may launch the whole model too.
    let launching: Intervals = dispatching(cx).filter(|_| call.layer == Layer::Python).collect();
    if spans.intersect(&launching).total() > spans.total().per(10) {
        let quiet = spans.subtract(&launching);
        spans = quiet.iter().filter(|span| span.duration() >= SLOW_CALL.per(5)).collect();
    }
    spans.iter().for_each(|span| rows[0].remove(Part::Host(call.thread, span, HostTime::Overhead)));
    spared.extend(spans.iter());
    let (label, time) = (short_frame(&rows[0].name.en), cx.per_step(spans.total()));
    let title = text!("The host spends too long in {label}", "Host 在 {label} 中耗时过长");
    let detail = text!(
        "It takes the host {time} per step, and the device is idle for {idle} of that.",
        "它每个 step 占用 Host {time}，其中设备空闲 {idle}。"
    );
    Draft::new(title, detail.then(stack_note(cx)), rows).advise([MOVE_CODE])
}

fn hidden_work(cx: &Context) -> Item {
    let mut item = Item::new(Text::new("dispatching operators", "下发算子"));
    let counted = dispatching(cx).filter(|&span| cx.analysis.steps.cover(span));
    counted.for_each(|span| _ = item.record(span, None));
    item
}

fn stack_note(cx: &Context) -> Text {
    match cx.profile.names.has_stacks() || cx.profile.host.has(Layer::Python) {
        true => Text::new(
            "Recording stacks slows the host, so confirm this with with_stack=False.",
            "采集调用栈本身会拖慢 Host，请用 with_stack=False 再确认一次。",
        ),
        false => Text::default(),
    }
}

fn general_draft(cx: &Context, items: Vec<Item>) -> Draft {
    let ledger = cx.analysis.steps.mean_ledger();
    let (dispatching, elsewhere) = (ledger[Cause::IdleDispatch], ledger[Cause::IdlePython]);
    let kernels: Vec<Nanos> =
        cx.analysis.kernels().map(|(_, kernel)| kernel.task.span.duration()).collect();
    let count = cx.count_per_step(kernels.len());
    let mean = kernels.iter().copied().sum::<Nanos>().per(kernels.len());
    let detail = text!(
        "The device is idle for {dispatching} per step while the host dispatches operators, and for {elsewhere} while it runs other code. Kernels per step: {count}, of {mean} on average.",
        "每个 step 中，Host 下发算子时设备空闲 {dispatching}，Host 执行其他代码时设备空闲 {elsewhere}。每个 step 有 {count} 个 kernel，平均耗时 {mean}。"
    );
    let graphs = uses_graphs(cx);
    let fewer = match (cx.is_server(), graphs) {
        (true, _) => FOR_SERVER,
        (false, true) => WIDEN_GRAPHS,
        (false, false) => FEWER_LAUNCHES,
    };
    let mut advice = vec![fewer, MOVE_CODE];
    if elsewhere > dispatching {
        advice.reverse();
    }
    // Capturing a graph is an error at level 2 of the queue, and blocking launches turn it off.
    let can_deepen = !graphs
        && cx.variable("ASCEND_LAUNCH_BLOCKING") != Some("1")
        && cx.variable("TASK_QUEUE_ENABLE") != Some("2");
    let can_pin = matches!(cx.variable("CPU_AFFINITY_CONF"), None | Some("" | "0"));
    let tunings = [
        (can_deepen, DEEPEN_QUEUE, "export TASK_QUEUE_ENABLE=2  # not with graph capture"),
        (can_pin, PIN_THREADS, "export CPU_AFFINITY_CONF=2"),
    ];
    let tunings = tunings
        .into_iter()
        .filter(|&(applies, ..)| applies && cx.is_torch_npu() && !cx.is_server());
    let (tunings, lines): (Vec<Phrase>, Vec<&str>) = tunings.map(|it| (it.1, it.2)).unzip();
    let title = Phrase(
        "The host launches work more slowly than the device runs it",
        "Host 下发任务的速度跟不上设备执行",
    );
    let draft =
        Draft::new(title, detail.then(stack_note(cx)), items).advise(advice).advise(tunings);
    let binding = cx.options(Remedy::CpuBinding);
    let draft = draft.advise(cx.is_server().then_some(PIN_THREADS));
    draft.snippet((!lines.is_empty()).then(|| lines.join("\n")).or(binding)).general()
}

fn uses_graphs(cx: &Context) -> bool {
    cx.profile.device.tasks().any(|task| task.model.is_some() || task.launch.replay.is_some())
        || cx.has_name(|name| name.contains("aclmdlRI") || name.ends_with("GraphLaunch"))
}

const FEWER_LAUNCHES: Phrase = Phrase(
    "Give the device more work per launch: a larger batch, fused operators, or a graph for fixed shapes.",
    "让每次下发带给设备更多工作：增大 batch，使用融合算子，shape 固定时可使用图模式。",
);
const FOR_SERVER: Phrase = Phrase(
    "Launch less per step: capture graphs for the sizes that occur, short prefills included, and bring into them the operators that run around them.",
    "减少每个 step 的下发：为实际出现的各种大小（包括较短的 prefill）捕获图，并把图前后执行的算子也纳入图中。",
);
const WIDEN_GRAPHS: Phrase = Phrase(
    "The job already runs graphs. Launch fewer and larger ones, and bring into them any operators that run in between.",
    "该任务已使用图模式。请使用更少、更大的图，并把图之间执行的算子也纳入图中。",
);
const MOVE_CODE: Phrase = Phrase(
    "Take the host work that the evidence points to out of the step, or move it behind a long kernel's launch.",
    "把证据所指的 Host 侧处理移出 step，或挪到长耗时 kernel 下发之后执行。",
);
const DEEPEN_QUEUE: Phrase = Phrase(
    "If you capture no graph, level 2 of the task queue moves more of each launch to its thread. It may raise peak memory.",
    "若不捕获图，可使用 Level 2 任务队列，把更多下发工作交给队列线程；内存峰值可能因此上升。",
);
const PIN_THREADS: Phrase = Phrase(
    "Pin the launching threads to cores of their own, unless your launcher already does.",
    "把下发线程绑定到专用的 CPU 核；若启动程序已经绑核则无需设置。",
);

fn culprit(cx: &Context, slice: IdleSlice) -> (Culprit, Option<EventId>) {
    if slice.cause == Cause::IdleDispatch {
        let operator = slice.event.and_then(|event| cx.analysis.origins.outermost_operator(event));
        return (Culprit::Operator, operator.or(slice.event));
    }
    let host = &cx.profile.host;
    let thread = slice.event.map(|event| event.thread).or(cx.analysis.host.main);
    match thread.and_then(|thread| cx.analysis.origins.function_filling(thread, slice.span)) {
        Some(frame) => (Culprit::Function(host.event(frame).name), Some(frame)),
        None => (Culprit::CodeBefore, slice.event),
    }
}

fn describe(cx: &Context, culprit: Culprit, site: Site) -> Text {
    let operator = cx.analysis.origins.label(site.operator);
    match culprit {
        Culprit::Function(name) => Text::verbatim(cx.profile.text(name)),
        Culprit::Operator if !operator.is_empty() => Text::verbatim(operator),
        Culprit::CodeBefore if !operator.is_empty() => {
            text!("code before {operator}", "{operator} 之前的代码")
        }
        _ => Text::new("code outside operators", "算子之外的代码"),
    }
}
