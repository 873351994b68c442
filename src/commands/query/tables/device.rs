//! The tables of what the device did.

use std::cmp::Reverse;

use super::view::{Context, RankView};
use super::{CAUSE, COUNTED, DURATION, LINE, OPERATOR, SOURCE, START, STEP, key, table};
use crate::analysis::{Cause, Exposure, IdleSlice, Ledger};
use crate::base::table::Cell;
use crate::base::text::Phrase;
use crate::base::time::{Nanos, Span, Timestamp};
use crate::checks::short_frame;
use crate::commands::clock::step_on_device;
use crate::commands::export::trace::FREQUENCY;
use crate::model::{Collective, Kernel, Role, Task};

const STREAM: Phrase = Phrase("The stream that ran it", "所在的 stream");
const STACK: Phrase = Phrase("The stack of its launch, in `stacks`", "下发时的调用栈，见 `stacks`");
const LAUNCH: Phrase =
    Phrase("The `id` in `host_events` that launched it", "下发它的事件在 `host_events` 中的 `id`");

table! {
    KERNELS = "kernels", Phrase(
        "A row for each kernel, as the vendor's `op_statistic` counts them",
        "每个 kernel 一行，范围与厂商的 `op_statistic` 相同",
    );
    Rank(view) for KernelRow { id, kernel: it, role, position, context } in kernels(view);
    "id": Integer, Phrase("Its number within the profile", "在该 profile 中的编号") => id;
    "step": Integer, STEP => context.step();
    "counted": Integer, COUNTED => context.counted();
    "name": Text, Phrase("Its name, demangled", "名称（已还原 C++ 符号）") => view.readable(it.task.name);
    "type": Text, Phrase("Its operator type", "算子类型") => view.readable(it.op_type);
    "role": Text, Phrase(
        "`compute`; `carrier` if it only runs a collective; else its role in `collectives`",
        "`compute`；仅承载通信算子时为 `carrier`；其余为它在 `collectives` 中的角色",
    ) => role_name(role);
    "core": Text, Phrase("The kind of core, such as `AI_CORE`", "核的类型，如 `AI_CORE`") => it.core.label();
    "stream": Integer, STREAM => it.task.stream;
    "start_us": Moment, START => view.on_device(it.task.span.start);
    "duration_us": Real, DURATION => it.task.span.duration();
    "gap_us": Real, Phrase("The device's idle time just before it", "它之前设备的空闲时间")
        => gap_before(view, &it.task).map(Span::duration);
    "gap_cause": Text, Phrase("The ledger's cause for most of that time", "这段空闲在耗时账本中的主要原因")
        => gap_before(view, &it.task).and_then(|gap| main_cause(view, gap)).map(|it| it.0.cause.key());
    "shapes": Text, Phrase("Its inputs' shapes, separated by `;`", "各输入的 shape，以 `;` 分隔")
        => view.text(it.inputs.shapes);
    "data_types": Text, Phrase("Their data types", "各输入的数据类型") => view.text(it.inputs.types);
    "formats": Text, Phrase("Their formats", "各输入的格式") => view.text(it.inputs.formats);
    "output_shapes": Text, Phrase("Its outputs' shapes", "各输出的 shape") => view.text(it.outputs.shapes);
    "blocks": Integer, Phrase("Its number of blocks", "block 数") => Some(it.blocks).filter(|&count| count > 0);
    "flops": Real, Phrase("Its useful arithmetic, as `kernels` counts it", "有效计算量，算法同 `kernels` 子命令")
        => view.shape(position).and_then(|it| it.measured.work.as_ref()?.flops);
    "bytes": Real, Phrase("The memory traffic that it needs", "必需的访存量")
        => view.shape(position).and_then(|it| it.measured.work.as_ref()?.bytes);
    "operator": Text, OPERATOR => context.operator();
    "source": Text, SOURCE => context.source();
    "line": Text, LINE => context.line();
    "stack": Integer, STACK => context.stack();
    "host_event": Integer, LAUNCH => view.event_id(context.event);
    "phase": Text, Phrase(
        "`forward`, `recomputation`, `backward` or `optimizer`",
        "`forward`、`recomputation`、`backward` 或 `optimizer`",
    ) => key(view.label(position).map(|it| it.phase));
    "part": Text, Phrase("The part of the model, such as `attention`", "所属的模型部分，如 `attention`")
        => key(view.label(position).map(|it| it.part));
    "layer": Integer, Phrase("From 0 among the rank's layers", "层号，在该 rank 内从 0 起")
        => view.label(position).and_then(|it| it.layer).map(u32::from);
    "micro_batch": Integer, Phrase("From 0 within its step", "micro-batch 编号，在 step 内从 0 起")
        => view.label(position).and_then(|it| it.micro_batch).map(u32::from);
}

table! {
    COLLECTIVES = "collectives", Phrase(
        "A row for each collective, send, receive and kernel that communicates",
        "每个集合通信、send、receive 及带通信的 kernel 一行",
    );
    Rank(view) for (it, exposure, context) in collectives(view);
    "step": Integer, STEP => context.step();
    "counted": Integer, COUNTED => context.counted();
    "name": Text, Phrase("Its name", "名称") => view.readable(it.task.name);
    "type": Text, Phrase("Its kind, such as `allReduce`", "类型，如 `allReduce`")
        => view.profile.collective_name(it).kind;
    "role": Text, Phrase(
        "`collective`, `carrier`, `fused_exchange` or `fused_product`",
        "`collective`、`carrier`、`fused_exchange` 或 `fused_product`",
    ) => role_name(it.role);
    "group_name": Text, Phrase("Its group: `tp`, `dp`, or else its number", "通信域：`tp`、`dp` 等，或其编号")
        => view.profile.group_label(it);
    "start_us": Moment, START => view.on_device(it.task.span.start);
    "duration_us": Real, DURATION => it.task.span.duration();
    "exposed_us": Real, Phrase("The part that no other task hides", "未被其他任务掩盖的时间")
        => exposure.transfer + exposure.wait + exposure.unsplit + exposure.computing;
    "transfer_us": Real, Phrase("Of that, moving data", "其中传输数据的时间") => exposure.transfer;
    "wait_us": Real, Phrase(
        "Of that, waiting for a peer, as far as this rank can tell",
        "其中等待对端的时间（仅据本 rank 判断）",
    ) => exposure.wait;
    "elements": Integer, Phrase("The size of its tensor", "张量的元素个数") => it.elements;
    "data_type": Text, Phrase("Their data type", "元素的数据类型") => view.text(it.data_type);
    "bytes": Real, Phrase("What it moved, by the vendor's analysis", "传输的字节数（据厂商的分析）")
        => it.traffic.as_ref().map(|it| it.distinct_links().map(|it| it.bytes).sum::<f64>().round().abs());
    "operator": Text, OPERATOR => context.operator();
    "source": Text, SOURCE => context.source();
    "line": Text, LINE => context.line();
    "stack": Integer, STACK => context.stack();
    "host_event": Integer, LAUNCH => view.event_id(context.event);
}

table! {
    GAPS = "gaps", Phrase(
        "A row for each stretch of a step in which the device runs no kernel or collective",
        "step 中设备既无 kernel 也无通信的每段时间一行",
    );
    Rank(view) for (gap, (cause, time), context) in gaps(view);
    "step": Integer, STEP => context.step();
    "counted": Integer, COUNTED => context.counted();
    "start_us": Moment, START => gap.start;
    "duration_us": Real, DURATION => gap.duration();
    "cause": Text, CAUSE => cause.key();
    "cause_us": Real, Phrase("The time of that cause, which is the gap's largest", "该原因的时间，是这段空闲中最多的") => time;
    "next_task": Text, Phrase("The kernel or collective that follows", "随后的 kernel 或通信算子")
        => next_task(view, gap.end).map(|task| view.readable(task.name));
    "operator": Text, Phrase(
        "The operator that the host is in, or else comes to next",
        "Host 当时所在的算子，否则为其后的第一个算子",
    ) => context.operator();
    "source": Text, SOURCE => context.source();
    "line": Text, LINE => context.line();
    "host_event": Integer, Phrase("The `id` in `host_events` to blame", "造成空闲的事件在 `host_events` 中的 `id`")
        => view.event_id(context.event);
}

table! {
    STACKS = "stacks", Phrase(
        "A row for each frame of each distinct stack from which a task was launched",
        "下发任务的每种调用栈的每个栈帧一行",
    );
    Rank(view) for (stack, depth, frame) in frames(view);
    "stack": Integer, Phrase("The stack's number within the profile", "调用栈在该 profile 中的编号") => stack;
    "depth": Integer, Phrase("0 for the innermost frame", "最内层的栈帧为 0") => depth;
    "source": Text, Phrase("The frame, as recorded", "栈帧（原样）") => frame;
    "line": Text, LINE => short_frame(frame);
}

table! {
    COUNTERS = "counters", Phrase(
        "A row for each hardware counter of each kernel, and for each sample of the device",
        "每个 kernel 的每个硬件计数器一行，设备的每个采样值一行",
    );
    Rank(view) for (kernel, context, name, at, value) in kernel_counters(view).chain(samples(view));
    "step": Integer, STEP => context.step();
    "kernel": Integer, Phrase("An `id` in `kernels`; null for a sample", "`kernels` 中的 `id`；采样值为空") => kernel;
    "name": Text, Phrase(
        "Such as `aic_mac_ratio` or `AI Core Freq (MHz)`. A kernel's times are in µs",
        "如 `aic_mac_ratio` 或 `AI Core Freq (MHz)`。kernel 的时间单位为 µs",
    ) => name;
    "start_us": Moment, Phrase("When the kernel begins, or the sample is taken", "kernel 的开始时刻，或采样时刻") => at;
    "value": Real, Phrase("Its value", "数值") => value;
}

/// A value of a series that the profiler sampled.
pub struct Sampled {
    pub series: String,
    pub at: Timestamp,
    pub value: f64,
}

struct KernelRow<'a> {
    id: usize,
    kernel: &'a Kernel,
    role: Role,
    /// Among the kernels that compute.
    position: Option<usize>,
    context: Context<'a>,
}

fn kernels<'a>(view: &'a RankView<'a>) -> impl Iterator<Item = KernelRow<'a>> {
    let (device, steps) = (&view.profile.device, &view.analysis.steps);
    let step = |of: &[Option<u32>], at: usize| view.step(of.get(at).copied().flatten());
    let computing = device.kernels.iter().enumerate();
    let computing =
        computing.map(|(at, it)| (it, Role::Compute, Some(at), step(&steps.of_kernel, at)));
    let communicating = device.collectives.iter().enumerate().filter_map(|(at, it)| {
        Some((it.kernel.as_deref()?, it.role, None, step(&steps.of_collective, at)))
    });
    let carriers = device
        .carriers
        .iter()
        .map(|it| (it, Role::Carrier, None, step_on_device(steps, it.task.span.start)));
    let mut all = Vec::from_iter(computing.chain(communicating).chain(carriers));
    if !device.unordered {
        all.sort_by_key(|it| it.0.task.span.start);
    }
    all.into_iter().enumerate().filter_map(|(id, (kernel, role, position, step))| {
        let context = view.context(step, kernel.task.launch.origin())?;
        Some(KernelRow { id, kernel, role, position, context })
    })
}

fn role_name(role: Role) -> &'static str {
    match role {
        Role::Compute => "compute",
        Role::Collective => "collective",
        Role::Carrier => "carrier",
        Role::FusedExchange => "fused_exchange",
        Role::FusedProduct => "fused_product",
    }
}

fn collectives<'a>(
    view: &'a RankView<'a>,
) -> impl Iterator<Item = (&'a Collective, Exposure, Context<'a>)> {
    let all = view.profile.device.collectives.iter().zip(&view.analysis.activity.exposure);
    all.enumerate().filter_map(|(at, (it, &exposure))| {
        let step = view.step(view.analysis.steps.of_collective.get(at).copied().flatten());
        Some((it, exposure, view.context(step, it.task.launch.origin())?))
    })
}

/// It is empty if the device is busy when the task begins.
fn gap_before(view: &RankView, task: &Task) -> Option<Span> {
    let (busy, start) = (view.analysis.activity.busy.spans(), task.span.start);
    let previous = busy[..busy.partition_point(|it| it.start < start)].last().map(|it| it.end);
    let since = previous.or_else(|| Some(view.analysis.steps.all.first()?.window.start))?;
    (!view.profile.device.unordered).then(|| Span::new(since.min(start), start))
}

/// The longest slice of the cause that takes most of a gap, and that cause's time.
fn main_cause(view: &RankView, gap: Span) -> Option<(IdleSlice, Nanos)> {
    let slices = || view.analysis.idle_within(gap).filter(|it| !it.span.is_empty());
    let mut ledger = Ledger::default();
    slices().for_each(|slice| ledger[slice.cause] += slice.span.duration());
    let main = slices().min_by_key(|it| Reverse((ledger[it.cause], it.span.duration())))?;
    Some((main, ledger[main.cause]))
}

fn gaps<'a>(view: &'a RankView<'a>) -> impl Iterator<Item = (Span, (Cause, Nanos), Context<'a>)> {
    let steps = view.analysis.steps.all.iter().filter(|_| !view.profile.device.unordered);
    steps.flat_map(move |step| {
        view.analysis.activity.busy.gaps_within(step.window).filter_map(move |gap| {
            let (slice, time) = main_cause(view, gap)?;
            Some((gap, (slice.cause, time), view.context(Some(step), slice.event)?))
        })
    })
}

fn next_task<'a>(view: &RankView<'a>, time: Timestamp) -> Option<&'a Task> {
    let (kernels, collectives) = (&view.profile.device.kernels, &view.profile.device.collectives);
    let kernel = kernels.get(kernels.partition_point(|it| it.task.span.start < time));
    let collective = collectives.get(collectives.partition_point(|it| it.task.span.start < time));
    let both = kernel.map(|it| &it.task).into_iter().chain(collective.map(|it| &it.task));
    both.min_by_key(|task| task.span.start)
}

fn frames<'a>(view: &'a RankView<'a>) -> impl Iterator<Item = (usize, usize, &'a str)> {
    view.stacks().all.iter().enumerate().flat_map(move |(stack, frames)| {
        frames.iter().enumerate().map(move |(depth, &it)| (stack, depth, view.profile.text(it)))
    })
}

/// The kernel, the name, the time and the value.
type CounterRow<'a> = (Option<usize>, Context<'a>, &'a str, Cell, f64);

fn kernel_counters<'a>(view: &'a RankView<'a>) -> impl Iterator<Item = CounterRow<'a>> {
    let counters = &*view.profile.counters;
    kernels(view).flat_map(move |KernelRow { id, kernel, context, .. }| {
        counters.columns().iter().enumerate().filter_map(move |(column, name)| {
            let (value, at) =
                (counters.get(kernel, column)?, view.on_device(kernel.task.span.start));
            Some((Some(id), context.clone(), name.as_str(), at, value))
        })
    })
}

fn samples<'a>(view: &'a RankView<'a>) -> impl Iterator<Item = CounterRow<'a>> {
    let frequency = view.profile.device.frequency.iter().map(|it| (FREQUENCY, it.at, it.megahertz));
    let others = view.sampled.iter().filter(|it| it.series != FREQUENCY);
    let all = frequency.chain(others.map(|it| (it.series.as_str(), it.at, it.value)));
    all.filter_map(|(name, at, value)| {
        let context = view.context(step_on_device(&view.analysis.steps, at), None)?;
        Some((None, context, name, at.into(), value))
    })
}
