use std::hash::BuildHasher;

use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use super::prelude::*;
use crate::analysis::Workload;
use crate::model::{Core, Kernel};

pub const CHECK: Check = Check {
    family: Family::Schedule,
    category: Phrase("Fusible Operator Analysis", "可融合算子分析"),
    summary: Phrase(
        "Recurring runs of small kernels that one kernel could do",
        "可由一个 kernel 完成的重复小 kernel 序列",
    ),
    doc: Phrase(
        "Searches each stream for runs of 3 to 10 kernels, of at least two kinds, that recur with the same shapes. Collectives, AI CPU kernels, matrix products, convolutions, attention and the chains that `unfused_ops` names end a run. A run is host bound if its kernels fill little of its span, and memory bound if it has only vector kernels and they mostly load and store. Runs are chosen by saving and never overlap. The fix leaves one launch for each, and the longest of its vector kernels.",
        "在每条 stream 上查找由 3 到 10 个（至少两种）kernel 组成、且以相同 shape 重复出现的序列；通信算子、AI CPU kernel、矩阵乘、卷积、attention 以及 `unfused_ops` 已识别的序列会截断序列。若 kernel 只占序列跨度的一小部分，则受限于 Host；若全部为 Vector kernel 且时间主要用于搬入搬出，则受限于内存。按收益从高到低选取互不重叠的序列。优化后每个序列只剩一次下发，Vector kernel 只剩最长的一个。",
    ),
    settings: &[RUNS, BUSY_SHARE, MEMORY_SHARE],
    sheet: Sheet::leading(&[
        ("start index", Field::Fact("first_kernel")),
        ("end index", Field::Fact("last_kernel")),
        ("total time(us)", Field::Time),
        ("execution time(us)", Field::Fact("execution_us")),
        ("mte time(us)", Field::Fact("memory_us")),
        ("occurrences", Field::Calls),
        ("mte bound", Field::Fact("memory_bound")),
        ("host bound", Field::Fact("host_bound")),
    ])
    .named(Phrase("OPERATOR SEQUENCE ANALYSIS BASE", "可融合算子分析")),
    run: Run::Rank(run),
};

const RUNS: Setting = Setting {
    key: "runs_per_step",
    default: 5.0,
    doc: Phrase(
        "A sequence must recur more often than this per step",
        "序列在每个 step 中的出现次数须超过此值",
    ),
};
const BUSY_SHARE: Setting = Setting {
    key: "busy_share",
    default: 0.4,
    doc: Phrase(
        "A run is host bound if its kernels fill less of it than this",
        "kernel 占序列跨度的比例低于此值即受限于 Host",
    ),
};
const MEMORY_SHARE: Setting = Setting {
    key: "memory_share",
    default: 0.8,
    doc: Phrase(
        "A run is memory bound if loads and stores take more of its core time than this",
        "搬入搬出占核内耗时的比例超过此值即受限于内存",
    ),
};

const LENGTHS: std::ops::RangeInclusive<usize> = 3..=10;

/// A kernel in stream order.
struct Slot {
    index: usize,
    span: Span,
    /// A hash of its name and shapes.
    identity: u64,
    /// Slots with the same number follow each other on a stream with no other kind of task between.
    stretch: usize,
    is_vector: bool,
    /// Time loading and storing, and time on the cores, in µs.
    memory: f64,
    on_core: f64,
}

#[derive(Clone, Copy)]
struct Occurrence {
    start: usize,
    host_bound: bool,
    memory_bound: bool,
    saving: Nanos,
}

fn run(cx: &Context) -> Drafts {
    cx.require_shapes()?;
    cx.require_timeline()?;
    let slots = slots(cx);
    let frequent = |runs: usize| cx.count_per_step(runs) > cx.setting(&RUNS);
    let mut sequences = sequences(cx, &slots, &frequent);
    sequences.sort_by_cached_key(|(_, runs)| {
        std::cmp::Reverse(runs.iter().map(|run| run.saving).sum::<Nanos>())
    });
    let mut taken = vec![false; slots.len()];
    let mut items = Vec::new();
    for (length, mut runs) in sequences {
        runs.retain(|run| !taken[run.start..][..length].contains(&true));
        if frequent(runs.len()) {
            runs.iter().for_each(|run| taken[run.start..][..length].fill(true));
            items.push(item(cx, &slots, length, &runs));
        }
    }
    let (count, time) = (items.len(), cx.per_step(items.iter().map(|item| item.time).sum()));
    let detail = text!(
        "Recurring sequences that are bound by the host or by memory: {count}, spanning {time} per step.",
        "有 {count} 种重复序列受限于 Host 或内存，每个 step 共跨越 {time}。"
    );
    let advice = match cx.is_torch_npu() {
        true => Phrase(
            "Replace each sequence with a fused operator if torch_npu has one. Otherwise compile that function with torch.compile, or write it as one Triton or Ascend C kernel.",
            "若 torch_npu 已有对应的融合算子，请直接替换；否则可用 torch.compile 编译该函数，或用 Triton、Ascend C 写成一个 kernel。",
        ),
        false => Phrase(
            "Replace each sequence with a fused operator if your framework has one. Otherwise compile that function as a graph, or write it as one Ascend C kernel.",
            "若所用框架已有对应的融合算子，请直接替换；否则可用图模式编译该函数，或用 Ascend C 写成一个 kernel。",
        ),
    };
    let title = Phrase("Runs of small kernels could be fused", "连续的小 kernel 可以融合");
    Draft::new(title, detail, items).advise([advice]).into_drafts()
}

fn slots(cx: &Context) -> Vec<Slot> {
    let (counters, collectives) = (&cx.profile.counters, &cx.profile.device.collectives);
    let columns =
        |names: &[&str]| names.iter().filter_map(|name| counters.column(name)).collect::<Vec<_>>();
    let loads = columns(&["aic_mte2_time", "aiv_mte2_time", "mte2_time"]);
    let stores = columns(&["aic_fixpipe_time", "aiv_mte3_time", "mte3_time"]);
    let cores = columns(&["aicore_time", "aiv_time"]);
    let values = |kernel: &Kernel, columns: &[usize], combine: fn(f64, f64) -> f64| {
        columns.iter().filter_map(|&column| counters.get(kernel, column)).fold(0.0, combine)
    };
    let mut kernels: Vec<(usize, &Kernel)> = cx.analysis.kernels().collect();
    kernels.sort_by_key(|(_, kernel)| kernel.task.stream);
    let mut is_named = vec![false; cx.profile.device.kernels.len()];
    cx.analysis.unfused(cx.config).flat_map(|it| &it.kernels).for_each(|&it| is_named[it] = true);
    let mut is_product = rustc_hash::FxHashMap::default();
    let (mut slots, mut stretch, mut previous) = (Vec::with_capacity(kernels.len()), 0, None);
    for (index, kernel) in kernels {
        let collectives_before = collectives
            .partition_point(|collective| collective.task.span.start < kernel.task.span.start);
        let place = (kernel.task.stream, cx.analysis.steps.of_kernel[index], collectives_before);
        let stands_alone = matches!(kernel.core, Core::Cube | Core::MixedCube)
            && *(is_product.entry(kernel.op_type))
                .or_insert_with(|| Workload::of(cx.profile.text(kernel.op_type)).is_some());
        let fusible = kernel.core != Core::AiCpu && !stands_alone && !is_named[index];
        stretch +=
            usize::from(std::mem::replace(&mut previous, fusible.then_some(place)) != Some(place));
        slots.extend(fusible.then(|| Slot {
            index,
            span: kernel.task.span,
            identity: FxBuildHasher.hash_one((
                kernel.task.name,
                kernel.inputs.shapes,
                kernel.outputs.shapes,
            )),
            stretch,
            is_vector: matches!(kernel.core, Core::Vector | Core::MixedVector),
            memory: values(kernel, &loads, f64::max) + values(kernel, &stores, f64::max),
            on_core: values(kernel, &cores, |sum, time| sum + time),
        }));
    }
    slots
}

/// Each frequent sequence's length and its flagged, disjoint runs. A sequence can be frequent only
/// if its beginning is, so each length looks only at where the one before recurred.
fn sequences(
    cx: &Context,
    slots: &[Slot],
    frequent: &(impl Fn(usize) -> bool + Sync),
) -> Vec<(usize, Vec<Occurrence>)> {
    let limits = (cx.setting(&BUSY_SHARE), cx.setting(&MEMORY_SHARE));
    let mut groups: Vec<Vec<usize>> = vec![(0..slots.len()).collect()];
    let mut found = Vec::new();
    for length in 1..=*LENGTHS.end() {
        let split = |starts: Vec<usize>| {
            let mut by_last: IndexMap<u64, Vec<usize>, FxBuildHasher> = IndexMap::default();
            for start in starts {
                let last = slots
                    .get(start + length - 1)
                    .filter(|last| last.stretch == slots[start].stretch);
                last.inspect(|last| by_last.entry(last.identity).or_default().push(start));
            }
            by_last.into_values().filter(|starts| frequent(starts.len()))
        };
        groups = groups.into_par_iter().flat_map_iter(split).collect();
        let varied = |starts: &&Vec<usize>| {
            slots[starts[0]..][..length]
                .iter()
                .any(|slot| slot.identity != slots[starts[0]].identity)
        };
        let flagged = |starts: &Vec<usize>| {
            let mut runs: Vec<Occurrence> = Vec::new();
            for &start in starts {
                if runs.last().is_none_or(|last| last.start + length <= start) {
                    runs.extend(judge(start, &slots[start..][..length], limits));
                }
            }
            frequent(runs.len()).then_some((length, runs))
        };
        if LENGTHS.contains(&length) {
            found.par_extend(groups.par_iter().filter(varied).filter_map(flagged));
        }
    }
    found
}

fn span_of(run: &[Slot]) -> Span {
    run[0].span.hull(run[run.len() - 1].span)
}

/// Where other streams' kernels fill a run's gaps, the run does not cause the gaps.
fn runs_alone(run: &[Slot]) -> bool {
    run[run.len() - 1].index - run[0].index < 3 * run.len()
}

fn judge(start: usize, run: &[Slot], (busy_share, memory_share): (f64, f64)) -> Option<Occurrence> {
    let (wall, executing) =
        (span_of(run).duration(), run.iter().map(|slot| slot.span.duration()).sum::<Nanos>());
    let (memory, on_core) =
        run.iter().fold((0.0, 0.0), |sums, slot| (sums.0 + slot.memory, sums.1 + slot.on_core));
    let host_bound = executing.share_of(wall) < busy_share && runs_alone(run);
    let memory_bound =
        run.iter().all(|slot| slot.is_vector) && on_core > 0.0 && memory > memory_share * on_core;
    let longest = run.iter().map(|slot| slot.span.duration()).max()?;
    (host_bound || memory_bound).then_some(Occurrence {
        start,
        host_bound,
        memory_bound,
        saving: wall - longest,
    })
}

fn item(cx: &Context, slots: &[Slot], length: usize, runs: &[Occurrence]) -> Item {
    let kernels = &cx.profile.device.kernels;
    let first = &slots[runs[0].start..][..length];
    let names: Vec<&str> =
        first.iter().map(|slot| cx.profile.type_or_name(&kernels[slot.index])).collect();
    let mut item = Item::named(names.join(" > "));
    let (mut executing, mut memory) = (Nanos::ZERO, 0.0);
    for run in runs.iter().map(|run| &slots[run.start..][..length]) {
        item.record(span_of(run), kernels[run[0].index].task.launch.origin());
        if runs_alone(run) {
            run[1..].iter().for_each(|slot| item.remove(Part::Launch(slot.index)));
        }
        let vector_kernels = run.iter().filter(|slot| slot.is_vector).map(|slot| slot.index);
        cx.remove_all_but_longest(&mut item, vector_kernels);
        executing += run.iter().map(|slot| slot.span.duration()).sum();
        memory += run.iter().map(|slot| slot.memory).sum::<f64>();
    }
    let mostly = |flag: fn(&Occurrence) -> bool| {
        if 2 * runs.iter().filter(|run| flag(run)).count() >= runs.len() { "yes" } else { "no" }
    };
    item.fact("first_kernel", first[0].index).fact("last_kernel", first[length - 1].index);
    item.fact("execution_us", cx.per_step(executing).micros())
        .fact("memory_us", cx.per_step(Nanos::from_micros(memory)).micros());
    item.fact("memory_bound", mostly(|run| run.memory_bound))
        .fact("host_bound", mostly(|run| run.host_bound));
    item.fact("input_shapes", cx.profile.text(kernels[first[0].index].inputs.shapes));
    item
}
