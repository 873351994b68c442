use super::host_bound::named_stalls;
use super::prelude::*;
use crate::analysis::{Holder, Segment, Turnaround};
use crate::base::intervals::{Intervals, overlapping};
use crate::base::stats::median_time;
use crate::checks::short_frame;

pub const CHECK: Check = Check {
    family: Family::Schedule,
    category: Phrase("Asynchronous Scheduling", "异步调度"),
    summary: Phrase(
        "The device is idle while a server prepares its next step",
        "推理服务准备下一个 step 时设备处于空闲",
    ),
    doc: Phrase(
        "For servers. It looks for a host that waits for a step's tokens before it prepares the next. The evidence is the functions that hold the device's idle time between two passes, by self time; library code and frames that merely wait count for their callers. The fix lets the host run one step ahead, as asynchronous scheduling does, and its saving leaves out what the findings on the host's stalls would gain too. A server must read its tokens, so a short turnaround is no finding, here or under `sync_stream` and `host_bound`.",
        "适用于推理服务。检查 Host 是否先等到一个 step 的 token，才开始准备下一个。证据是两次前向之间占据设备空闲时间的函数，按自身耗时统计；库代码和只是在等待的栈帧计入其调用者。优化即像异步调度那样让 Host 领先一个 step，其收益不含针对 Host 停顿的其他发现同样能带来的部分。推理服务总要读回 token，因此较短的间隔不算问题，`sync_stream` 和 `host_bound` 也不报告它。",
    ),
    settings: &[SHORT_TURNAROUND],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

const SHORT_TURNAROUND: Setting = Setting {
    key: "short_turnaround_us",
    default: 300.0,
    doc: Phrase(
        "The host's usual share of the idle time between two passes is short up to this length",
        "两次前向之间由 Host 造成的设备空闲，通常不超过此时长即视为较短",
    ),
};

/// The idle time in a turnaround that the host's ordinary work accounts for.
fn overhead(cx: &Context, turnaround: &Turnaround, named: &Intervals) -> Intervals {
    let counted = cx.analysis.steps.counted_time.within(turnaround.on_device);
    let idle = counted.flat_map(|span| cx.analysis.overhead_within(span));
    idle.flat_map(|span| named.gaps_within(span)).collect()
}

/// Those that follow a pass and lead to another that counts.
fn between_passes<'t>(cx: &Context, all: &'t [Turnaround]) -> impl Iterator<Item = &'t Turnaround> {
    let inner = all.get(1..all.len().saturating_sub(1)).unwrap_or_default();
    let counted = &cx.analysis.steps.counted_time;
    inner
        .iter()
        .filter(|it| counted.total_within(Span::at(it.on_device.end, Nanos(1))).is_positive())
}

fn usual_overhead(cx: &Context, all: &[Turnaround], named: &Intervals) -> Nanos {
    median_time(between_passes(cx, all).map(|it| overhead(cx, it, named).total()))
}

/// A server's turnarounds that are short, if most are.
pub(super) fn short_turnarounds(cx: &Context, named: &Intervals) -> Vec<Turnaround> {
    let short = Nanos::from_micros(SHORT_TURNAROUND.value(CheckId::AsyncScheduling, cx.config));
    let mut all = cx.analysis.turnarounds();
    let are_short = usual_overhead(cx, &all, named) <= short;
    all.retain(|it| are_short && overhead(cx, it, named).total() <= short.scaled(2.0));
    all
}

fn run(cx: &Context) -> Drafts {
    cx.require_server()?;
    cx.require_more_than_launches()?;
    cx.require_host()?;
    let (all, named) = (cx.analysis.turnarounds(), named_stalls(cx));
    require(all.len() > 2, Phrase("it needs two passes through the model", "至少需要两次前向"))?;
    let usual = usual_overhead(cx, &all, &named);
    let Some(main) = cx.analysis.host.main.filter(|_| usual > cx.time_setting(&SHORT_TURNAROUND))
    else {
        return Ok(Vec::new());
    };
    let stalls = &cx.analysis.host.thread(main).stalled;
    // The wait for this pass, and not for an earlier one.
    let token_read = |it: &Turnaround| {
        let waits =
            |call: &&Segment| call.cause == Cause::IdleSync && call.span.end >= it.pass_before.end;
        overlapping(stalls, it.on_host, |call| call.span).iter().find(waits).copied()
    };
    let (mut waits, mut functions) = (Items::default(), Items::default());
    for turnaround in &all[1..] {
        let Some(call) = token_read(turnaround) else { continue };
        let name = cx.profile.host.event(call.event).name;
        let item = waits.row((name, cx.analysis.origins.site(call.event)), || cx.call_item(name));
        let lead = cx.analysis.activity.busy.total_within(turnaround.pass_before);
        item.remove(Part::RunAhead(turnaround.on_host, lead));
        if cx.analysis.steps.cover(call.span) {
            item.record(call.span, Some(call.event));
        }
        for idle in overhead(cx, turnaround, &named).iter() {
            add_holders(cx, main, idle, &mut functions);
        }
    }
    if 2 * waits.count() < between_passes(cx, &all).count() {
        return Ok(Vec::new());
    }
    let mut detail = text!(
        "The host waits for each step's tokens, and only then prepares the next. Meanwhile the device is idle, usually for {usual}.",
        "Host 先等到每个 step 的 token，才开始准备下一个 step。其间设备处于空闲，通常为 {usual}。"
    );
    let holder = functions.iter().filter(|it| it.event.is_some()).max_by_key(|it| it.idle);
    if let Some(holder) = holder.filter(|it| it.idle >= functions.idle().per(5)) {
        let (name, share) =
            (short_frame(&holder.name.en), percent(holder.idle.share_of(functions.idle())));
        detail = detail.then(text!("{share} of that is in {name}.", "其中 {share} 花在 {name}。"));
    }
    let title = Phrase(
        "The device is idle while the host schedules the next step",
        "Host 调度下一个 step 时设备处于空闲",
    );
    Draft::new(title, detail, functions.into_iter().chain(waits))
        .advise(ADVICE)
        .snippet(cx.options(Remedy::AsyncScheduling))
        .general()
        .into_drafts()
}

/// Shares out idle time among the functions that hold it. One call may hold several stretches.
fn add_holders(
    cx: &Context,
    thread: crate::model::ThreadId,
    idle: Span,
    items: &mut Items<Result<crate::model::Name, bool>>,
) {
    let mut times = cx.analysis.origins.self_times(thread, idle);
    let rest = idle.duration() - times.iter().map(|it| it.1).sum();
    times.extend(rest.is_positive().then_some((Holder::Nobody, rest)));
    for (holder, time) in times {
        let (key, call) = match holder {
            Holder::Function(call) => (Ok(cx.profile.host.event(call).name), Some(call)),
            other => (Err(other == Holder::Scheduler), None),
        };
        let item = items.row(key, || match key {
            Ok(name) => Item::named(cx.profile.text(name)),
            Err(true) => {
                Item::new(Text::new("the scheduler, in another process", "另一进程中的调度器"))
            }
            Err(false) => Item::new(Text::new("code between two passes", "两次前向之间的代码")),
        });
        item.record(Span::at(idle.start, time), call);
        (item.count, item.idle) = (0, item.idle + time);
    }
}

const ADVICE: [Phrase; 2] = [
    Phrase(
        "Turn on asynchronous scheduling, so that the host prepares a step while the device runs the one before.",
        "请开启异步调度，让 Host 在设备执行上一个 step 时就准备下一个。",
    ),
    Phrase(
        "If it is already set, the engine has turned it off, as some kinds of speculative decoding make it do, or the call in the evidence defeats it by waiting for the device.",
        "若已开启，则可能被引擎自动关闭（部分投机解码方式会如此），或是证据中的调用在等待设备而使其失效。",
    ),
];
