use super::prelude::*;
use crate::analysis::Site;
use crate::checks::Priority;
use crate::model::{CollectiveName, Device, Task};

pub const CHECK: Check = Check {
    family: Family::Schedule,
    category: Phrase("Device Idle", "设备空闲"),
    summary: Phrase(
        "Idle time that host events do not account for",
        "Host 侧事件无法解释的设备空闲",
    ),
    doc: Phrase(
        "Covers the three kinds of idle time that no check on the host explains, each by the task that ends the gap. Time in which the device only copies memory is priced, since a copy can run beside kernels. Idle time in a capture without host events has no known cause, and so no price. Gaps between tasks that were already launched are reported without a price: they come from the device's scheduler, from waits between streams, or from the profiler's own counters.",
        "覆盖 Host 侧检查项都无法解释的三类空闲，并按结束该空闲的任务归类。设备仅做内存拷贝的时间会估算收益，因为拷贝可以与 kernel 并行。缺少 Host 侧事件时的空闲时间原因未知，因此不估算收益。已下发任务之间的间隙只报告、不估算收益：它们来自设备调度、stream 之间的等待或 profiler 自身的计数器采集。",
    ),
    settings: &[LAUNCHED_SHARE],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

const LAUNCHED_SHARE: Setting = Setting {
    key: "launched_share",
    default: 0.05,
    doc: Phrase(
        "Share of the step from which gaps between launched tasks are reported",
        "已下发任务之间的间隙占 step 的比例达到此值时报告",
    ),
};

fn run(cx: &Context) -> Drafts {
    // The step table gives the idle time even where the tasks cannot be placed.
    if cx.profile.step_totals.is_empty() {
        cx.require_timeline()?
    } else {
        cx.require_steps()?
    }
    let ledger = cx.analysis.steps.mean_ledger();
    let [copying, unknown, launched] =
        [Cause::IdleCopy, Cause::IdleUnknown, Cause::IdleDevice].map(|cause| ledger[cause]);
    let lone_copies = gaps(cx, Cause::IdleCopy);
    let copy_advice = lone_copies.advice_by_time(|copy| advice_for_copy(&copy.name.en));
    let copies = Draft::new(
        Phrase("The device does nothing but copy memory", "设备只在做内存拷贝"),
        text!(
            "Copies run with no kernel beside them for {copying} per step.",
            "每个 step 有 {copying} 只在拷贝，没有 kernel 并行执行。"
        ),
        lone_copies,
    )
    .advise(copy_advice);
    let remedy = cx.profile.remedy(Missing::HostEvents);
    let unexplained = Draft::new(
        Phrase("The device is idle, and the capture cannot say why", "设备空闲，但采集数据无法说明原因"),
        text!(
            "No task runs for {unknown} per step, and there are no host events for that time. The evidence lists the tasks that end the gaps, where they are known.",
            "每个 step 有 {unknown} 没有任务执行，且这段时间没有 Host 侧事件。证据列出了结束这些空闲的任务（如有记录）。"
        ),
        gaps(cx, Cause::IdleUnknown),
    )
    .advise([text!(
        "A slow host is the usual cause. Host events would show it: {remedy}.",
        "最常见的原因是 Host 侧过慢，需要 Host 侧事件才能确认：{remedy}。",
        remedy
    )]);
    // With no price to earn a priority, it takes that of the time concerned.
    let priority = Priority::of(Some(unknown.share_of(ledger.total())), cx.config.priority);
    let least_priority = (priority != Priority::Info).then_some(priority);
    let unexplained = Draft { least_priority, ..unexplained };
    let between = Draft::new(
        Phrase("The device pauses between tasks that it already has", "设备在已下发的任务之间停顿"),
        text!(
            "Launched tasks wait to start for {launched} per step.",
            "每个 step 中，已下发的任务等待启动共 {launched}。"
        ),
        gaps(cx, Cause::IdleDevice),
    )
    .advise((!cx.profile.counters.columns().is_empty()).then_some(WITHOUT_COUNTERS))
    .advise([FEWER_TASKS])
    .triggered(launched.share_of(ledger.total()) >= cx.setting(&LAUNCHED_SHARE));
    Ok([copies, unexplained, between].into_iter().filter(Draft::has_evidence).collect())
}

const WITHOUT_COUNTERS: Phrase = Phrase(
    "Collecting counters adds a pause to every kernel: profile once without them.",
    "采集计数器会给每个 kernel 增加停顿：请先关闭计数器采集一次。",
);
const FEWER_TASKS: Phrase = Phrase(
    "Fuse small kernels, and remove waits between streams.",
    "可融合小 kernel，并减少 stream 之间的等待。",
);

/// A GPU trace names the direction of a copy. An NPU's does not.
fn advice_for_copy(name: &str) -> Phrase {
    match () {
        () if name.contains("DtoD") || name.starts_with("Memset") => Phrase(
            "Copies within the device come from cloning, concatenating and zeroing tensors: write results in place, or use views.",
            "设备内部的拷贝来自张量的复制、拼接和清零：请原地写入结果，或改用视图。",
        ),
        () if name.contains("Pinned") => Phrase(
            "Make copies from and to the host on a second stream, so that kernels run beside them.",
            "请用另一条 stream 执行与 Host 之间的拷贝，使其与 kernel 并行。",
        ),
        () => Phrase(
            "Make copies from and to the host on a second stream, through pinned memory, so that kernels run beside them. Send inputs in their smallest type, and convert them on the device.",
            "请使用锁页内存，在另一条 stream 上执行与 Host 之间的拷贝，使其与 kernel 并行。输入可用最小的数据类型传输，再在设备上转换。",
        ),
    }
}

fn gaps<'a>(cx: &Context<'a>, cause: Cause) -> Items<(&'a str, Option<Site>)> {
    let (mut items, mut stems) = (Items::default(), rustc_hash::FxHashMap::default());
    for slice in cx.analysis.counted_idle().filter(|slice| slice.cause == cause) {
        let task = task_behind(&cx.profile.device, cause, slice.span);
        // Collectives are numbered; their kind is what repeats.
        let name = task.map(|task| task.name).unwrap_or_default();
        let name =
            *stems.entry(name).or_insert_with(|| CollectiveName::parse(cx.profile.text(name)).stem);
        let origin = task.and_then(|task| task.launch.origin());
        let source = origin
            .filter(|_| cause == Cause::IdleCopy)
            .map(|origin| cx.analysis.origins.site(origin));
        let item = items.row((name, source), || match (cause, name) {
            (_, "") => {
                Item::new(Text::new("not followed by a listed task", "其后没有已记录的任务"))
            }
            (Cause::IdleCopy, _) => Item::named(name),
            _ => Item::new(text!("before {name}", "{name} 之前")),
        });
        item.record(slice.span, origin);
        if cause == Cause::IdleCopy {
            let copies = &cx.profile.device.copies;
            let started = |time| copies.partition_point(|copy| copy.span.start <= time);
            let (first, end) =
                (started(slice.span.start).saturating_sub(1), started(slice.span.end));
            for (index, copy) in copies.iter().enumerate().take(end).skip(first) {
                let alone = copy.span.clip(slice.span).duration();
                item.shorten(Part::Copy(index), alone.share_of(copy.span.duration()));
            }
        }
    }
    items
}

/// The copy that fills a gap, or else the task that ends it.
fn task_behind(device: &Device, cause: Cause, gap: Span) -> Option<&Task> {
    let Device { copies, kernels, collectives, .. } = Some(device).filter(|it| !it.unordered)?;
    if cause == Cause::IdleCopy {
        return copies[..copies.partition_point(|copy| copy.span.start <= gap.start)].last();
    }
    let kernel = kernels.get(kernels.partition_point(|it| it.task.span.start < gap.end));
    let collective =
        collectives.get(collectives.partition_point(|it| it.task.span.start < gap.end));
    let next = [kernel.map(|it| &it.task), collective.map(|it| &it.task)];
    next.into_iter().flatten().min_by_key(|task| task.span.start)
}
