use super::gc;
use super::host_stalls::covering_event;
use super::prelude::*;
use crate::analysis::scope::is_step_mark;
use crate::base::intervals::Intervals;
use crate::base::stats::median_time;
use crate::base::text::counted;
use crate::checks::short_frame;
use crate::model::{EventId, Layer};

pub const CHECK: Check = Check {
    family: Family::Schedule,
    category: Phrase("Conjectured Gc", "Conjectured Gc"),
    summary: Phrase(
        "Long stalls of the host that nothing else explains",
        "无法解释的 Host 侧长时间停顿",
    ),
    doc: Phrase(
        "Looks at long gaps of the device, and at shorter ones that are ten times the longest gap of a usual step. It takes away what fetches, collections, compilation, allocation, synchronisation and work on the CPU explain; if half the threshold is left and the runtime is all but silent in it, that is an unexplained stall. The evidence names the function or operator that holds it. Where collections were not recorded, rare stalls that no one function holds are put down to them. A server's time without requests is no stall. The fix removes the unexplained time. `FREE_DURATION_FOR_GC_ANALYSIS` in the environment also sets the threshold.",
        "检查设备的长时间空闲，以及虽然较短、但达到一般 step 最长空闲 10 倍的空闲。扣除取数、垃圾回收、编译、内存申请、同步和 CPU 侧计算与通信能够解释的部分后，若剩余时间达到阈值的一半，且其间几乎没有运行时调用，即视为无法解释的停顿。证据给出占据该停顿的函数或算子。若未采集垃圾回收，偶发且不固定在某个函数中的停顿会被判断为垃圾回收。推理服务没有请求的时间不算停顿。优化即去掉这段无法解释的时间。也可用环境变量 `FREE_DURATION_FOR_GC_ANALYSIS` 设置阈值。",
    ),
    settings: &[LONG_GAP, RARE_GAP],
    sheet: gc::SHEET.named(Phrase("ConjecturedGcAnalysis", "ConjecturedGcAnalysis")),
    run: Run::Rank(run),
};

const LONG_GAP: Setting = Setting {
    key: "long_gap_us",
    default: 200_000.0,
    doc: Phrase("A gap is long above this length", "设备空闲超过此时长即视为过长"),
};

const RARE_GAP: Setting = Setting {
    key: "rare_gap_us",
    default: 20_000.0,
    doc: Phrase(
        "A gap that few steps have counts from this length",
        "只在少数 step 出现的空闲达到此时长即计入",
    ),
};

const LONGEST_COLLECTION: Nanos = Nanos(1_000_000_000);

/// Above either of these the host is launching, however slowly, and not stalled.
const BUSY_SHARE: f64 = 0.01;
const CALLS_PER_MICROSECOND: f64 = 0.0001;

pub(super) struct Stall {
    pub unexplained: Intervals,
    longest: Span,
}

pub(super) fn stalls(cx: &Context) -> Vec<Stall> {
    let host = &cx.profile.host;
    let setting = |it: &Setting| Nanos::from_micros(it.value(CheckId::ConjecturedGc, cx.config));
    let (gaps, steps) = (cx.analysis.gaps(), &cx.analysis.steps);
    let longest = |window| gaps.within(window).map(Span::duration).max().unwrap_or_default();
    let usual = median_time(steps.counted().map(|step| longest(step.window)));
    let rare = (steps.counted >= 3).then(|| usual.scaled(10.0).max(setting(&RARE_GAP)));
    let long = rare.into_iter().fold(setting(&LONG_GAP), Nanos::min);
    let stall = |gap: Span| {
        let unexplained: Intervals = cx
            .analysis
            .overhead_within(gap)
            .flat_map(|it| cx.analysis.cpu.held.gaps_within(it))
            .collect();
        let longest = unexplained.iter().max_by_key(|span| span.duration())?;
        let calls = host.threads().flat_map(|thread| {
            unexplained.iter().flat_map(move |span| host.starting_in(thread, Layer::Runtime, span))
        });
        let calls: Vec<Span> = calls.map(|(_, call)| call.span).collect();
        let (count, time) = (calls.len() as f64, unexplained.total());
        let calling = unexplained.intersect(&calls.into_iter().collect()).total();
        let is_stall = time >= long.per(2)
            && calling.share_of(time) < BUSY_SHARE
            && count < CALLS_PER_MICROSECOND * time.micros();
        is_stall.then_some(Stall { unexplained, longest })
    };
    let is_known = !cx.profile.info.settings.launches_only;
    gaps.iter().filter(|gap| is_known && gap.duration() > long).filter_map(stall).collect()
}

fn run(cx: &Context) -> Drafts {
    cx.require_more_than_launches()?;
    cx.require_host()?;
    let (host, mut items) = (&cx.profile.host, Items::default());
    for Stall { unexplained, longest } in stalls(cx) {
        let event = covering_event(cx, longest);
        let name = event.map(|event| host.event(event).name);
        let item = items.row(name, || match name {
            Some(name) => Item::named(cx.profile.text(name)),
            None => Item::new(Text::new("no recorded event", "没有记录到事件")),
        });
        item.record(Span::at(longest.start, unexplained.total()), event);
        let thread = event.map(|event| event.thread).or(cx.analysis.host.main);
        let Some(thread) = thread else { continue };
        unexplained
            .iter()
            .for_each(|span| item.remove(Part::Host(thread, span, HostTime::Overhead)));
    }
    let (longest, count) = (items.longest(), items.count());
    // A collection strikes wherever the program happens to allocate.
    let has_one_place =
        |item: &Item| item.event.is_some_and(|it| is_function(cx, it)) && 2 * item.count > count;
    let is_collection = !records_collections(cx)
        && 4 * count <= cx.analysis.steps.counted
        && longest < LONGEST_COLLECTION
        && !items.iter().any(has_one_place);
    if is_collection {
        let (pauses, steps) = (counted(count, "pause"), cx.analysis.steps.counted);
        let detail = text!(
            "In {steps} steps the host has {pauses} of up to {longest}, in which it launches nothing. Python's full collections look like that, and this capture did not record them.",
            "{steps} 个 step 中 Host 停顿了 {count} 次，最长 {longest}，其间没有下发任何任务。这符合 Python 全量垃圾回收的特征，而本次未采集垃圾回收。"
        );
        let title = Phrase(
            "Rare pauses of the host, probably garbage collection",
            "Host 侧偶发停顿，很可能是垃圾回收",
        );
        let draft =
            Draft::new(title, detail, items).advise([gc::FREEZE]).advise(advise_on_collections(cx));
        return draft.snippet(Some(gc::snippet(cx))).triggered(true).into_drafts();
    }
    let detail = text!(
        "The host launches nothing for up to {longest} at a time, and no fetch, compilation or synchronisation accounts for it.",
        "Host 最长有 {longest} 没有下发任何任务，且无法用取数、编译或同步来解释。"
    );
    let place =
        items.iter().find(|item| has_one_place(item)).map(|item| short_frame(&item.name.en));
    let title = match place {
        Some(place) => text!("The host stalls in {place}", "Host 在 {place} 中停顿"),
        None => Text::new("The host stalls for no recorded reason", "Host 侧出现原因不明的停顿"),
    };
    let advice = match cx.is_server() {
        true => Phrase(
            "Look at the event named in the evidence. Compiling a grammar or a kernel, preparing images and logging are the usual causes: move them off the thread that launches.",
            "先查看证据中的事件。常见原因是编译语法约束或 kernel、预处理图像和写日志：可把它们移出下发线程。",
        ),
        false => Phrase(
            "Look at the event named in the evidence. Checkpoints, logging and evaluation are the usual causes: move them to another thread, or do them less often.",
            "先查看证据中的事件。常见原因是保存 checkpoint、写日志和评估：可移到其他线程，或降低频率。",
        ),
    };
    Draft::new(title, detail, items)
        .advise([advice])
        .advise(advise_on_collections(cx))
        .triggered(true)
        .into_drafts()
}

/// A step's mark covers every stall, and says nothing of one.
fn is_function(cx: &Context, event: EventId) -> bool {
    !is_step_mark(cx.profile.text(cx.profile.host.event(event).name))
}

fn records_collections(cx: &Context) -> bool {
    cx.profile.info.settings.records_gc || cx.profile.host.has(Layer::Gc)
}

/// `None` if collections were recorded, for then the stall is not one.
fn advise_on_collections(cx: &Context) -> Option<Text> {
    (!records_collections(cx)).then(|| match cx.is_server() {
        true => Text::new(
            "An engine's profiler records no garbage collection. To see whether this is one, log the collections from gc.callbacks in the worker.",
            "引擎的 profiler 不会记录垃圾回收。可在 worker 中通过 gc.callbacks 记录每次回收，以确认是否如此。",
        ),
        false => {
            let remedy = cx.profile.remedy(Missing::Collections);
            text!(
                "It may be Python's garbage collection, which was not recorded: {remedy}.",
                "也可能是 Python 垃圾回收，本次未采集：{remedy}。",
                remedy
            )
        }
    })
}
