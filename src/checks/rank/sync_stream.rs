use super::host_stalls::{Stalls, covering_event};
use super::prelude::*;
use crate::analysis::Segment;
use crate::base::intervals::Intervals;
use crate::base::stats::ratio;
use crate::model::{EventId, Layer};

pub const CHECK: Check = Check {
    family: Family::Schedule,
    category: Phrase("Synchronize Stream Issues", "Synchronize Stream Issues"),
    summary: Phrase("Synchronisations drain the launch queue", "同步操作清空了下发队列"),
    doc: Phrase(
        "Looks at stream, device and event synchronisations and blocking copies, by operator and source line. Waiting for a busy device costs nothing in itself. The fix removes the calls, so that the host runs ahead of the device, also into the next step. The host's work after them stays, and is a finding of its own. The rows share the saving by the device's idle time during each call and after it. It also fires when most launches are followed by a synchronisation, as with `ASCEND_LAUNCH_BLOCKING=1`. Without runtime calls, a slow `aten::item` counts as a synchronisation. A server's waits between two passes are left to `async_scheduling`.",
        "按算子和源码行统计 stream、device、event 同步以及阻塞式拷贝。等待繁忙的设备本身没有代价。优化即去掉这些调用，使 Host 领先于设备，并可延续到下一个 step。同步之后的 Host 侧工作保持不变，另列为一条发现。各行按调用期间及之后的设备空闲时间分摊收益。若大多数下发之后都紧跟同步（如 `ASCEND_LAUNCH_BLOCKING=1`），也会触发。没有运行时接口数据时，耗时较长的 `aten::item` 视为同步。推理服务在两次前向之间的等待由 `async_scheduling` 处理。",
    ),
    settings: &[BLOCKING_RATIO],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

const BLOCKING_RATIO: Setting = Setting {
    key: "blocking_ratio",
    default: 0.5,
    doc: Phrase(
        "Share of launches followed by a synchronisation above which launches count as blocking",
        "紧跟同步的下发占比超过此值即视为同步下发",
    ),
};

const KEEP_ON_DEVICE: Phrase = Phrase(
    "Keep values on the device: .item(), .cpu(), .tolist(), print and `if tensor:` each make the host wait. Accumulate there, and read once every few dozen steps.",
    "让数值留在设备上：.item()、.cpu()、.tolist()、print 和 `if tensor:` 都会让 Host 等待。请在设备上累加，每隔几十个 step 读取一次。",
);
const KEEP_HOST_COPY: Phrase = Phrase(
    "Inside a pass, .item(), .cpu(), .tolist() and `if tensor:` each make the host wait. Keep a copy of such values on the host as the batch is prepared, or leave them on the device.",
    "前向过程中的 .item()、.cpu()、.tolist() 和 `if tensor:` 都会让 Host 等待。请在准备 batch 时就在 Host 上保留这些值的副本，或让它们留在设备上。",
);
const COPY_WITHOUT_WAITING: Phrase = Phrase(
    "Copy from and to pinned memory with non_blocking=True, and wait only where the host needs the result.",
    "使用锁页内存并以 non_blocking=True 拷贝，仅在 Host 需要结果时才等待。",
);
const REMOVE_CALLS: Phrase = Phrase(
    "Remove explicit synchronisations from the loop, unless the host needs a result there.",
    "除非 Host 确实需要结果，否则请去掉循环中显式的同步调用。",
);
const ACCUMULATE: &str = "running_loss += loss.detach()  # stays on the device\nif step % 50 == 0:\n    print(running_loss.item())";

fn advice_for(cx: &Context, call: &Item) -> Phrase {
    let operator = call.event.map(|call| cx.analysis.origins.site(call).operator);
    match cx.profile.text(operator.unwrap_or_default()) {
        "aten::to" | "aten::_to_copy" | "aten::copy_" => COPY_WITHOUT_WAITING,
        operator if cx.is_server() && !operator.is_empty() => KEEP_HOST_COPY,
        operator if operator.is_empty() || !cx.profile.info.is_pytorch() => REMOVE_CALLS,
        _ => KEEP_ON_DEVICE,
    }
}

/// `None` if the capture shows that the variable was not set, or if the framework is unknown.
fn advise_unblocking(cx: &Context) -> Option<Text> {
    let is_gpu = cx.profile.info.is_gpu();
    let variable = if is_gpu { "CUDA_LAUNCH_BLOCKING" } else { "ASCEND_LAUNCH_BLOCKING" };
    match cx.variable(variable) {
        Some("1") => Some(text!(
            "Unset {variable}, which is meant for debugging.",
            "请取消 {variable}，它仅用于调试。"
        )),
        None if cx.profile.info.is_pytorch() => Some(text!(
            "If {variable} is set, unset it: it is meant for debugging.",
            "若设置了 {variable}，请取消：它仅用于调试。"
        )),
        _ => None,
    }
}

fn run(cx: &Context) -> Drafts {
    cx.require_more_than_launches()?;
    cx.require_host()?;
    // `async_scheduling` has a server's waits between passes, and `cpu_fallback` those of a fallback.
    let between_passes = cx.analysis.turnarounds().into_iter().map(|it| it.on_host);
    let elsewhere: Intervals = between_passes.chain(cx.analysis.cpu.held.iter()).collect();
    let is_own = |call: &Segment| !elsewhere.total_within(call.span).is_positive();
    let mut syncs = Stalls::only(cx, Cause::IdleSync, is_own);
    for (call, starved) in starvation(cx, &syncs.calls) {
        let item = syncs.row(cx, call);
        let longest = starved.iter().copied().max_by_key(|span| span.duration());
        let longest = longest.filter(|_| item.event == Some(call));
        if let Some(event) = longest.and_then(|span| covering_event(cx, span)) {
            item.fact("then_runs", cx.profile.text(cx.profile.host.event(event).name));
        }
        item.idle += starved.iter().map(|span| span.duration()).sum();
    }
    let blocked = blocking_ratio(cx, &syncs.calls);
    let blocking = blocked > cx.setting(&BLOCKING_RATIO);
    let idle = cx.per_step(syncs.items.idle());
    let detail = syncs.figures(cx).then(text!(
        "The device is idle for {idle} during them, and after them until the queue refills.",
        "在同步期间及之后下发队列重新填满之前，设备空闲 {idle}。"
    ));
    let advice = syncs.items.advice_by_time(|call| advice_for(cx, call));
    let draft = if blocking {
        let blocked = percent(blocked);
        let detail = text!(
            "{blocked} of launches are followed by a synchronisation.",
            "{blocked} 的下发之后紧跟一次同步。"
        )
        .then(detail);
        let title = Phrase(
            "The host waits for nearly every kernel that it launches",
            "Host 几乎每下发一个 kernel 就等待其完成",
        );
        syncs.draft(title, detail).advise(advise_unblocking(cx))
    } else {
        let reads_loss = advice.contains(&KEEP_ON_DEVICE) && cx.has_backward_pass();
        let title =
            Phrase("Synchronisations leave the device without work", "同步操作使设备无任务可执行");
        syncs.draft(title, detail).snippet(reads_loss.then_some(ACCUMULATE))
    };
    draft.advise(advice).triggered(blocking).into_drafts()
}

/// The idle time after each call that the host would have been ahead of, had it not waited.
fn starvation(cx: &Context, calls: &[(Span, EventId)]) -> Vec<(EventId, Vec<Span>)> {
    let activity = &cx.analysis.activity;
    let working = activity.busy.union(&activity.copying);
    // The call whose wait is being spent, and how much of it is left.
    let mut pool: Option<(EventId, Nanos)> = None;
    let (mut starved, end) = (Vec::new(), cx.analysis.steps.span().end);
    for (index, &(span, call)) in calls.iter().enumerate() {
        let waited = working.total_within(span);
        let (owner, mut credit) = match pool.take() {
            Some((earlier, left)) => (if left > waited { earlier } else { call }, left + waited),
            None => (call, waited),
        };
        let until = calls.get(index + 1).map_or(end, |(next, _)| next.start);
        starved.push((owner, spend(cx, Span::new(span.end, until), &mut credit)));
        // Calls in a row pool their waits.
        pool =
            (working.total_within(Span::new(span.end, until)) < credit).then_some((owner, credit));
    }
    starved
}

/// Takes the host's overhead in `window`, from its start, for as long as the credit lasts.
fn spend(cx: &Context, window: Span, credit: &mut Nanos) -> Vec<Span> {
    let take = |idle: Span| {
        let taken = idle.duration().min(*credit);
        *credit -= taken;
        taken.is_positive().then_some(Span::at(idle.start, taken))
    };
    cx.analysis.overhead_within(window).map_while(take).collect()
}

/// The share of launches after which the same thread synchronises before it launches again.
fn blocking_ratio(cx: &Context, calls: &[(Span, EventId)]) -> f64 {
    const FEWEST_LAUNCHES: usize = 10;
    let launches = cx.analysis.kernels().filter_map(|(_, kernel)| {
        kernel.task.launch.call.filter(|_| kernel.task.launch.replay.is_none())
    });
    let syncs = calls.iter().map(|&(_, call)| call).filter(|call| call.layer == Layer::Runtime);
    // Ids sort by thread, then by time.
    let mut events: Vec<(EventId, bool)> =
        launches.map(|call| (call, false)).chain(syncs.map(|call| (call, true))).collect();
    events.sort_unstable();
    events.dedup();
    let launches = events.iter().filter(|(_, is_sync)| !is_sync).count();
    let followed = events
        .windows(2)
        .filter(|pair| !pair[0].1 && pair[1].1 && pair[0].0.thread == pair[1].0.thread)
        .count();
    if cx.count_per_step(launches) < FEWEST_LAUNCHES as f64 {
        0.0
    } else {
        ratio(followed as f64, launches as f64)
    }
}
