//! Whether two captures measured the same thing in the same way.

use super::Snapshot;
use super::similarity::run_like_kernels;
use super::step_groups::GroupPair;
use super::verdict::{Judgement, Verdict};
use super::waterfall::CauseShift;
use crate::analysis::StepBasis;
use crate::base::stats::ratio;
use crate::base::text::{Phrase, Text, text};
use crate::base::time::Nanos;

pub const SIDES: [Phrase; 2] = [Phrase("the base", "基准侧"), Phrase("the comparison", "比对侧")];

/// The sides of which something is true, or `None` if it is of neither.
pub fn sides_where(holds: [bool; 2]) -> Option<Text> {
    match holds {
        [true, true] => Some(Text::new("each side", "两侧均")),
        [false, false] => None,
        [base, _] => Some(SIDES[usize::from(!base)].into()),
    }
}

/// The one side of which something is true.
fn only_side(holds: [bool; 2]) -> Option<Text> {
    sides_where(holds).filter(|_| holds[0] != holds[1])
}

/// Why the step times of this pair cannot be judged.
pub fn obstacles(pair: [&Snapshot; 2]) -> Vec<Text> {
    let profiles = pair.map(Snapshot::summary);
    if let Some(side) = sides_where(profiles.map(|profile| !profile.step.is_positive())) {
        return vec![text!("Device work is missing on {side}.", "{side}没有设备侧数据。", side)];
    }
    let mut reasons = Vec::new();
    if let [Some(base), Some(new)] = profiles.map(|profile| profile.level)
        && base != new
    {
        reasons.push(text!(
            "The base was captured at Level{base} and the comparison at Level{new}; the level itself changes the step time.",
            "基准侧的采集级别为 Level{base}，比对侧为 Level{new}；采集级别本身就会影响 step 耗时。"
        ));
    }
    reasons.extend(other_units(pair));
    let untimed = profiles.map(|profile| profile.counted_steps().all(|step| step.start.is_none()));
    let hostless = pair.map(|side| !side.totals.recorded.operators);
    reasons.extend(only_side(untimed).or(only_side(hostless)).map(|side| {
        text!(
            "There is no host timeline on {side}, so its steps are measured differently.",
            "{side}没有 Host 侧时间线，两侧 step 的计时方式不同。",
            side
        )
    }));
    reasons
}

/// Why a step of one side may not be what a step of the other is.
fn other_units(pair: [&Snapshot; 2]) -> Option<Text> {
    use StepBasis::{Capture, Layers, Repetition, RepetitionOrLayers};
    let profiles = pair.map(Snapshot::summary);
    let counts = profiles.map(|profile| profile.counted_steps().count());
    let is_whole = profiles.map(|profile| profile.counted_steps().all(|step| step.id.is_none()));
    let is_marked =
        profiles.map(|it| it.counted_steps().any(|step| step.id.is_some() && !step.inferred));
    let kernels = pair.map(|side| {
        let calls: usize = side.totals.kernels.iter().map(|kernel| kernel.durations.calls).sum();
        ratio(calls as f64, side.totals.steps as f64)
    });
    let within = |factor: f64| kernels[0].max(kernels[1]) <= factor * kernels[0].min(kernels[1]);
    let bases = profiles.map(|profile| profile.step_basis);
    let ([base, new], [base_count, count]) = (kernels.map(f64::round), counts);
    let is_same = match bases {
        _ if is_marked == [true; 2] => true,
        // Marks take in the host's work around the kernels, which a whole capture may not.
        _ if is_marked.contains(&true) && is_whole.contains(&true) => false,
        [Some(Capture | Layers), Some(Capture | Layers)] => true,
        [Some(RepetitionOrLayers), Some(RepetitionOrLayers)] if base_count != count => {
            return Some(text!(
                "The kernels repeat {base_count} times on the base and {count} times on the comparison, and may be layers or iterations. Mark the steps, or capture as many on each side.",
                "kernel 序列在基准侧重复 {base_count} 次，在比对侧重复 {count} 次，无法区分是各层还是多次迭代。请标记 step，或在两侧采集相同的次数。"
            ));
        }
        // Twice the kernels in half the steps is another period of the same pattern.
        [Some(Repetition), Some(Repetition)] => base_count == count || within(1.8),
        [Some(base), Some(new)] if base == new => true,
        [Some(_), Some(_)] => {
            let [base, new] = profiles.map(|profile| profile.step_groups.first());
            let has_like =
                |group, others: &[_]| others.iter().any(|it| run_like_kernels(group, it));
            base.is_some_and(|it| has_like(it, &profiles[1].step_groups))
                && new.is_some_and(|it| has_like(it, &profiles[0].step_groups))
        }
        // A digest of an earlier release does not say how its steps were found.
        _ => is_whole == [true; 2] || within(1.3),
    };
    (!is_same).then(|| match only_side(is_whole) {
        _ if bases.contains(&None) && !is_marked.contains(&true) => Text::new(
            "A digest of an earlier release divides the kernels into other steps. Make it again.",
            "早期版本生成的摘要文件对 step 的划分与当前不同。请重新生成摘要文件。",
        ),
        Some(side) => text!(
            "There are no steps on {side}, so a whole capture would be set against one step.",
            "{side}没有 step，整段采集不能与单个 step 相比。",
            side
        ),
        None => text!(
            "The steps may not be the same unit: one has {base} kernels on the base and {new} on the comparison, and they are not marked on both. Mark them with the profiler's step().",
            "两侧的 step 可能不是同一单位：基准侧每个 step 有 {base} 个 kernel，比对侧有 {new} 个，且并非两侧都有 step 标记。请用 profiler 的 step() 标记。"
        ),
    })
}

/// What weakens a verdict on this pair without ruling it out.
pub fn cautions(pair: [&Snapshot; 2], group: &GroupPair) -> Vec<Text> {
    let profiles = pair.map(Snapshot::summary);
    let one_step = sides_where([group.base_count, group.count].map(|count| count == 1));
    let one_step = one_step.map(|side| {
        text!(
            "With one step on {side}, chance may explain a change; capture five or more.",
            "{side}只有一个 step，差异可能只是偶然波动；建议采集 5 个以上。",
            side
        )
    });
    let stacks = only_side(pair.map(|side| side.totals.recorded.stacks)).map(|side| {
        text!(
            "Only {side} recorded call stacks, which slows the host down.",
            "只有{side}采集了调用栈，这会拖慢 Host 侧。",
            side
        )
    });
    let gpu = only_side(profiles.map(|profile| profile.format.is_gpu())).map(|side| {
        text!(
            "Only {side} ran on a GPU: operators and modules pair up, kernels do not.",
            "只有{side}运行在 GPU 上：算子和模块可以对应，kernel 无法对应。",
            side
        )
    });
    [one_step, stacks, gpu].into_iter().flatten().collect()
}

/// What else may explain a change between two servers.
pub fn of_servers(
    pair: [&Snapshot; 2],
    judgement: &Judgement,
    group: &GroupPair,
    waterfall: &[CauseShift],
) -> Vec<Text> {
    let [Some(base), Some(new)] = pair.map(|side| side.summary().serving.as_ref()) else {
        return Vec::new();
    };
    let drafts = only_side([base.speculative, new.speculative]).map(|side| {
        text!(
            "Only {side} runs a draft model, so its steps give more tokens each: compare the engines' own throughput too.",
            "只有{side}使用了草稿模型，其每个 step 产出的 token 更多：请同时比较引擎自己统计的吞吐。",
            side
        )
    });
    let attends = |name: &str| {
        ["attention", "attn", "fmha"].iter().any(|it| name.to_lowercase().contains(it))
    };
    let parts =
        waterfall.iter().flat_map(|cause| &cause.contributors).filter(|it| attends(&it.name));
    let change: Nanos = parts.map(|it| it.shift.change).sum();
    let is_attention = matches!(judgement.verdict, Verdict::Slower | Verdict::Faster)
        && group.batch.context.is_none()
        && change.0.signum() == judgement.change.0.signum()
        && 3 * change.0.abs() >= 2 * judgement.change.0.abs();
    let lengths = is_attention.then(|| Text::new(
        "Most of the change is in attention, whose time follows the requests' lengths, and the captures do not record those. Send the same requests to both.",
        "变化主要来自 attention，其耗时取决于请求长度，而采集中没有记录长度。请向两侧发送相同的请求。",
    ));
    drafts.into_iter().chain(lengths).collect()
}
