use super::allocator;
use super::prelude::*;
use crate::base::stats::{ratio, round_to};
use crate::base::text::byte_size;
use crate::base::time::Timestamp;
use crate::model::MemorySample;

pub const CHECK: Check = Check {
    family: Family::Memory,
    category: Phrase("Peak Memory", "内存峰值"),
    summary: Phrase(
        "Peak device memory, who holds it, and whether it grows",
        "设备内存峰值、占用者及其是否持续增长",
    ),
    doc: Phrase(
        "Needs `profile_memory=True`. It reports the allocator's peak, the operators whose allocations are alive at that moment, and how much is reserved beyond it. Growth is reported when, over three or more steps, each ends with more memory allocated than the one before. Of several ranks, the one with the highest peak is shown. It has no price in time.",
        "需要设置 `profile_memory=True`。报告分配器的内存峰值、峰值时刻仍存活的内存分别由哪些算子申请，以及超出峰值的预留量。若在至少三个 step 中，每个 step 结束时的已分配内存都多于前一个，则报告内存增长。多个 rank 时显示峰值最高的一个。不估算时间收益。",
    ),
    settings: &[UNUSED_SHARE],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

const UNUSED_SHARE: Setting = Setting {
    key: "unused_share",
    default: 0.25,
    doc: Phrase(
        "Share of reserved memory never allocated from which fragmentation is mentioned",
        "预留内存中从未被分配的比例达到此值时提示内存碎片",
    ),
};

/// Every row has it, and of several ranks the report shows the one where it is largest.
pub const PEAK_FACT: &str = "peak_mib";

const MIB: f64 = 1024.0 * 1024.0;

fn run(cx: &Context) -> Drafts {
    let memory = &cx.profile.memory;
    let highest = memory.samples.iter().rev().max_by_key(|sample| sample.allocated_bytes);
    let peak = highest.ok_or_else(|| cx.lacks(Missing::Memory))?;
    let reserved = memory.samples.iter().map(|sample| sample.reserved_bytes).max().unwrap_or(0);
    let items = holders(cx, peak).into_iter().map(|(name, (bytes, blocks))| {
        let mut item = Item { at: Some(peak.at), ..Item::new(name) };
        item.fact("held_mib", round_to(bytes as f64 / MIB, 3));
        item.fact("blocks", Some(blocks).filter(|&blocks| blocks > 0));
        item.fact(PEAK_FACT, round_to(peak.allocated_bytes as f64 / MIB, 3));
        item
    });

    let (top, kept) = (byte_size(peak.allocated_bytes), byte_size(reserved));
    let mut detail = text!(
        "At the peak {top} is allocated; the allocator reserves up to {kept}.",
        "峰值时已分配 {top}，分配器最多预留 {kept}。"
    );
    let growth = growth_per_step(cx, &memory.samples).map(byte_size);
    if let Some(growth) = &growth {
        detail = detail.then(text!(
            "Each step ends with {growth} more allocated than the one before.",
            "每个 step 结束时的已分配内存平均比前一个多 {growth}。"
        ));
    }
    let fragmented =
        1.0 - ratio(peak.allocated_bytes as f64, reserved as f64) >= cx.setting(&UNUSED_SHARE);
    let title = if growth.is_some() {
        Phrase("Device memory grows with every step", "设备内存随 step 持续增长")
    } else {
        Phrase("Peak device memory", "设备内存峰值")
    };
    let snippet = fragmented.then(|| allocator::expandable_segments_snippet(cx)).flatten();
    let advice = [
        growth.map(|_| if cx.is_server() { KEPT_FOR_REQUESTS } else { LEAK }),
        snippet.as_ref().map(|_| FRAGMENTED),
    ];
    let draft = Draft::new(title, detail, items).advise(advice.into_iter().flatten());
    Ok(vec![draft.snippet(snippet).triggered(true)])
}

const LEAK: Phrase = Phrase(
    "Something keeps tensors from earlier steps, often a list of losses or outputs. Store plain numbers, or tensors detached from their gradients.",
    "有对象一直持有之前 step 的张量，常见的是保存 loss 或输出的列表。请改为保存普通数值，或已脱离梯度计算的张量。",
);
const KEPT_FOR_REQUESTS: Phrase = Phrase(
    "Something keeps tensors from earlier steps. See whether the memory comes back when the requests end.",
    "有对象一直持有之前 step 的张量。请确认请求结束后这些内存是否会释放。",
);
const FRAGMENTED: Phrase = Phrase(
    "Much of the reserved memory is never used. If memory is short, let the allocator grow its segments.",
    "预留内存中有较大部分从未使用。如果内存紧张，请启用可扩展内存段。",
);

/// The bytes and blocks that each operator holds at the peak, the most first.
fn holders(cx: &Context, peak: &MemorySample) -> Vec<(Text, (u64, usize))> {
    let mut by_name: indexmap::IndexMap<&str, (u64, usize)> = indexmap::IndexMap::new();
    let has_passed = |time: Option<Timestamp>| time.is_some_and(|at| at <= peak.at);
    let blocks = cx.profile.memory.allocations.iter();
    for block in blocks.filter(|block| has_passed(block.allocated) && !has_passed(block.released)) {
        let held = by_name.entry(cx.profile.text(block.name)).or_default();
        *held = (held.0.saturating_add(block.bytes), held.1 + 1);
    }
    let earlier = by_name.values().fold(peak.allocated_bytes, |left, it| left.saturating_sub(it.0));
    let label = |name: &str| match name {
        "" => Text::new("no operator", "不属于任何算子"),
        name => Text::verbatim(name),
    };
    let mut holders = Vec::from_iter(by_name.into_iter().map(|(name, held)| (label(name), held)));
    holders.push((Text::new("allocated before the capture", "采集开始前已分配"), (earlier, 0)));
    holders.retain(|(_, (bytes, _))| *bytes > 0);
    holders.sort_by_key(|(_, (bytes, _))| std::cmp::Reverse(*bytes));
    holders
}

fn growth_per_step(cx: &Context, samples: &[MemorySample]) -> Option<u64> {
    cx.require_timeline().ok()?;
    let at_end = |end| {
        samples[..samples.partition_point(|sample| sample.at < end)]
            .last()
            .map(|sample| sample.allocated_bytes)
    };
    let levels: Vec<u64> =
        cx.analysis.steps.counted().filter_map(|step| at_end(step.window.end)).collect();
    let grows = levels.len() >= 3 && levels.is_sorted_by(|earlier, later| earlier < later);
    grows.then(|| (levels[levels.len() - 1] - levels[0]) / (levels.len() as u64 - 1))
}
