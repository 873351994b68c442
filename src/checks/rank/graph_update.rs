use rustc_hash::FxHashMap;

use super::prelude::*;
use crate::analysis::submitted_at;
use crate::base::time::Timestamp;
use crate::model::is_released_by_host;

pub const CHECK: Check = Check {
    family: Family::Schedule,
    category: Phrase("Graph Update", "图内参数更新"),
    summary: Phrase("A running graph that waits for the host", "执行中的图在等待 Host"),
    doc: Phrase(
        "A task of a graph may wait for an event that the host records once it has updated the task's arguments, as attention does in vLLM-Ascend's whole graphs. This takes the device's idle time before such tasks. It needs the trace or the database, which have the event records and waits. The fix removes the host's work from the graph's launch to its last update.",
        "图中的任务可能要等待 Host 更新完其参数后记录的 event，vLLM-Ascend 整图中的 attention 即是如此。本检查统计这类任务之前的设备空闲时间，需要含有 event 记录与等待的 trace 或数据库。优化即去掉 Host 从下发图到最后一次更新之间的工作。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

const ADVICE: [Phrase; 2] = [
    Phrase(
        "The host needs longer to update a layer than the device needs to run one. Make that loop cheaper: work out what all layers share, such as sequence lengths and the workspace, once per step.",
        "Host 更新一层所需的时间比设备执行一层还长。请降低该循环的开销：序列长度、workspace 等各层相同的内容，每个 step 只计算一次。",
    ),
    Phrase(
        "Give the launching threads cores of their own. A larger batch also hides the updates, as each layer then runs for longer.",
        "让下发线程独占 CPU 核。更大的 batch 会使每层执行得更久，同样可以掩盖这些更新。",
    ),
];

fn run(cx: &Context) -> Drafts {
    cx.require_npu()?;
    cx.require_runtime_calls()?;
    let kernels = &cx.profile.device.kernels;
    let (mut items, mut updated_until) = (Items::default(), FxHashMap::<u32, Timestamp>::default());
    for (index, kernel) in cx.analysis.kernels() {
        let task = &kernel.task;
        let Some((replay, asked)) = task.launch.replay.zip(submitted_at(cx.profile, task)) else {
            continue;
        };
        let since = *updated_until.entry(replay).or_insert(asked);
        let Some(origin) = task.launch.origin().filter(|_| is_released_by_host(cx.profile, task))
        else {
            continue;
        };
        updated_until.insert(replay, asked);
        let name = cx.profile.type_or_name(kernel);
        let item = items.row(name, || Item::new(text!("before {name}", "{name} 之前")));
        let free = index.checked_sub(1).map_or(task.span.start, |it| kernels[it].task.span.end);
        let wait = Span::new(free, task.span.start);
        item.record(wait, Some(origin));
        let idle = cx.analysis.idle_within(wait).filter(|slice| slice.cause != Cause::IdleDevice);
        item.idle += idle.map(|slice| slice.span.duration()).sum();
        item.remove(Part::Host(origin.thread, Span::new(since, asked), HostTime::Overhead));
        item.remove(Part::Handover(index));
    }
    let (count, idle) = (cx.count_per_step(items.count()), cx.per_step(items.idle()));
    let Some(longest) = items.iter().max_by_key(|it| it.idle).filter(|_| idle.is_positive()) else {
        return Ok(Vec::new());
    };
    let place = longest.name.clone();
    let detail = text!(
        "Inside the graph, {count} tasks per step wait for an event that the host records after it has updated their arguments. The device is idle there for {idle} per step, above all {place}.",
        "每个 step 的图中有 {count} 个任务要等待 Host 更新完参数后记录的 event。设备为此每个 step 空闲 {idle}，主要发生在 {place}。",
        place
    );
    let title = Phrase(
        "The graph waits for the host to update its tasks",
        "图在等待 Host 更新其中任务的参数",
    );
    Draft::new(title, detail, items)
        .advise(ADVICE)
        .snippet(cx.options(Remedy::CpuBinding))
        .into_drafts()
}
