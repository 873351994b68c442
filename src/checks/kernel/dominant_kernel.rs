use indexmap::IndexMap;

use super::judged::{row, shapes, short_label};
use super::prelude::*;
use crate::analysis::{Fault, KernelShape};

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Dominant Kernels", "耗时占比最大的kernel"),
    summary: Phrase(
        "A kernel that takes much of the step, though no fault in it is known",
        "占 step 比例很大、但未发现问题的 kernel",
    ),
    doc: Phrase(
        "Names each type of kernel that takes a large share of the step, unless the checks on kernels have found a fault in most of its time. It says what limits the kernel and how near to its roof it is, or what the capture lacks to tell. It has no price.",
        "列出占 step 比例很大的 kernel 类型（其大部分耗时已被其他 kernel 检查项指出问题的除外），说明它的瓶颈、与性能上限的差距，或判断所缺少的数据。不估算收益。",
    ),
    settings: &[SHARE],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

const SHARE: Setting = Setting {
    key: "share",
    default: 0.25,
    doc: Phrase(
        "A type dominates from this share of the step",
        "某类型占 step 的比例达到此值时触发",
    ),
};

fn run(cx: &Context) -> Drafts {
    cx.require_kernels()?;
    let mut by_type: IndexMap<_, Vec<&KernelShape>> = IndexMap::new();
    for shape in shapes(cx) {
        let name = cx.profile.device.kernels[shape.typical].task.name;
        by_type.entry(shape.op_type.or(name)).or_default().push(shape);
    }
    Ok(by_type.values().filter_map(|shapes| draft(cx, shapes)).collect())
}

fn draft(cx: &Context, shapes: &[&KernelShape]) -> Option<Draft> {
    // The checks on kinds of kernel pass over some that are launch-bound.
    let is_open = |it: &&&KernelShape| matches!(it.judgement.faults[..], [] | [Fault::LaunchBound]);
    let time: Nanos = shapes.iter().map(|it| it.time()).sum();
    let open: Nanos = shapes.iter().filter(is_open).map(|it| it.time()).sum();
    (cx.share(time) >= cx.setting(&SHARE) && open >= time.per(2)).then_some(())?;
    let KernelShape { measured, judgement, .. } = shapes.iter().find(is_open)?;
    let (name, share, each) = (short_label(cx, shapes[0]), percent(cx.share(time)), measured.time);
    let title = text!("{name} takes {share} of the step", "{name} 占 step 的 {share}");
    let detail =
        text!("At its costliest shape, a call takes {each}.", "耗时最多的 shape 单次耗时 {each}。");
    let remedies = judgement.lacks.iter().filter_map(|lack| lack.remedy(cx.profile));
    let draft = Draft::new(
        title,
        detail.then(judgement.why(measured)),
        shapes.iter().map(|it| row(cx, it)),
    );
    let more = Phrase(
        "`msprof-analyze kernels` lists its shapes, each with its limit.",
        "`msprof-analyze kernels` 可列出它的各个 shape 及其瓶颈。",
    );
    Some(draft.advise(judgement.cures()).advise(remedies).advise([more]).triggered(true))
}
