use rustc_hash::FxHashMap;

use super::prelude::*;
use crate::analysis::Step;
use crate::base::stats::median_time;

pub const CHECK: Check = Check {
    family: Family::General,
    category: Phrase("Step Jitter", "step耗时抖动"),
    summary: Phrase("Steps much slower than the median, and why", "明显慢于中位数的 step 及其原因"),
    doc: Phrase(
        "Needs three steps that do the same work, and compares only those. For each slow step it names the kind of time that most exceeds its median. Extra idle or communication time is already in the price of the check that covers it, so the fix here removes only the extra computing time, and on a server, whose requests differ in length, nothing.",
        "至少需要三个工作内容相同的 step，且只在它们之间比较。对每个慢 step，指出超出中位数最多的那类耗时。多出的空闲或通信时间已计入对应检查项的收益，因此这里的优化只去掉多出的计算时间；推理服务的请求长短不一，因此不估算收益。",
    ),
    settings: &[SLOW_FACTOR],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

const SLOW_FACTOR: Setting = Setting {
    key: "slow_factor",
    default: 1.2,
    doc: Phrase(
        "A step is slow from this multiple of the median",
        "step 耗时达到中位数的此倍数即视为慢",
    ),
};

const FOR_SERVER: Phrase = Phrase(
    "At one batch size, computing varies with the requests' lengths, and that is no fault. If idle time varies, look for compiling, logging or garbage collection.",
    "batch size 相同时，计算耗时会随请求长度变化，这不是问题。若波动来自空闲，请排查编译、日志或垃圾回收。",
);

fn run(cx: &Context) -> Drafts {
    cx.require_steps()?;
    let steps = &cx.analysis.steps;
    require(steps.counted >= 3, Phrase("fewer than three steps count", "计入的 step 少于三个"))?;
    require(
        steps.groups.iter().any(|group| group.len() >= 3),
        Phrase(
            "no three steps have the same kernels and shapes",
            "没有三个 kernel 和 shape 都相同的 step",
        ),
    )?;
    let usual: Vec<Usual> = steps.groups.iter().map(|group| Usual::of(&steps.all, group)).collect();
    let slow_factor = cx.setting(&SLOW_FACTOR);
    let may_be_prefill = |step: &Step| {
        let computing = usual[step.group].ledger[Cause::Compute as usize].scaled(slow_factor);
        cx.is_server() && step.kind().is_none() && step.ledger[Cause::Compute] > computing
    };
    let is_slow = |step: &Step| {
        step.set_aside.is_none()
            && steps.groups[step.group].len() >= 3
            && !may_be_prefill(step)
            && step.duration() > usual[step.group].duration.scaled(slow_factor)
    };

    let mut items = Items::default();
    let mut worst: Option<(Nanos, Nanos, Cause)> = None;
    let mut references = vec![None; steps.all.len()];
    for (index, step) in steps.all.iter().enumerate().filter(|(_, step)| is_slow(step)) {
        let usual = &usual[step.group];
        let (excess, extra) = (
            |cause: &Cause| step.ledger[*cause] - usual.ledger[*cause as usize],
            step.duration() - usual.duration,
        );
        let cause = Cause::ALL.into_iter().max_by_key(excess).unwrap_or(Cause::Compute);
        let (id, label) = (step.id.unwrap_or_default(), Text::from(cause.label()));
        let item = items
            .row(index, || Item::new(text!("step {id}, {label}", "step {id}，{label}", label)));
        item.record(Span::at(step.window.start, extra), None);
        item.fact("step", id)
            .fact("duration_us", step.duration().micros())
            .fact("cause", cause.key())
            .fact("cause_excess_us", excess(&cause).micros());
        worst = worst.max(Some((step.duration(), usual.duration, cause)));
        references[index] = (excess(&Cause::Compute) > extra.per(10))
            .then_some(usual.step)
            .filter(|_| !cx.is_server());
    }
    let Some((slowest, typical, cause)) = worst else { return Ok(Vec::new()) };
    shorten_extra_kernel_time(cx, &mut items, &references);
    let (count, all, label) = (items.count(), steps.counted, Text::from(cause.label()));
    let detail = text!(
        "Slow steps: {count} of {all}. The slowest takes {slowest} against a median of {typical}, and differs most in \"{label}\".",
        "{all} 个 step 中有 {count} 个偏慢。最慢的耗时 {slowest}，中位数为 {typical}，差异最大的是“{label}”。",
        label
    );
    Draft::new(Phrase("Some steps are much slower than the rest", "部分 step 明显慢于其他 step"), detail, items)
        .advise([
            Phrase("Run the advisor with --step on a slow step to rank its own causes.", "用 --step 单独分析某个慢 step，查看它自己的原因排序。"),
            if cx.is_server() { FOR_SERVER } else { Phrase(
                "If computing varies, so do the inputs: batch samples of like length together. If idle time varies, look for logging, checkpoints or garbage collection.",
                "若波动来自计算，说明输入大小不一：请把长度相近的样本放入同一 batch。若波动来自空闲，请排查日志、checkpoint 或垃圾回收。",
            ) },
        ])
        .general()
        .triggered(true)
        .into_drafts()
}

/// The medians of a group of steps.
struct Usual {
    duration: Nanos,
    ledger: [Nanos; Cause::ALL.len()],
    /// The step that is nearest to the median duration.
    step: usize,
}

impl Usual {
    fn of(all: &[Step], group: &[usize]) -> Self {
        let members = || group.iter().map(|&index| &all[index]);
        let duration = median_time(members().map(Step::duration));
        let nearest = group.iter().min_by_key(|&&it| (all[it].duration() - duration).0.abs());
        Self {
            duration,
            ledger: Cause::ALL.map(|cause| median_time(members().map(|step| step.ledger[cause]))),
            step: nearest.copied().unwrap_or_default(),
        }
    }
}

/// Takes away, name by name, the kernel time by which a step exceeds its reference, if it has one.
fn shorten_extra_kernel_time(cx: &Context, items: &mut Items<usize>, references: &[Option<usize>]) {
    let mut is_compared: Vec<bool> = references.iter().map(Option::is_some).collect();
    references.iter().flatten().for_each(|&step| is_compared[step] = true);
    let kernels = || {
        let placed = cx.analysis.kernels().filter_map(|(index, kernel)| {
            Some((index, cx.analysis.steps.of_kernel[index]? as usize, &kernel.task))
        });
        placed.filter(|&(_, step, _)| is_compared[step])
    };
    let mut totals: FxHashMap<_, Nanos> = FxHashMap::default();
    for (_, step, task) in kernels() {
        *totals.entry((step, task.name)).or_default() += task.span.duration();
    }
    for (index, step, task) in kernels() {
        let Some(reference) = references[step] else { continue };
        let own = totals[&(step, task.name)];
        let extra = own - totals.get(&(reference, task.name)).copied().unwrap_or_default();
        items.row(step, Item::default).shorten(Part::Kernel(index), extra.share_of(own));
    }
}
