use super::judged::{SHEET_BY_STANDING, drafts, require_pipes};
use super::prelude::*;
use crate::analysis::{Fault, KernelShape, Workload};

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("FA Operator Perf Analysis", "FA算子性能分析"),
    summary: Phrase(
        "Attention that is slow on unaligned shapes, or too small",
        "shape 未对齐而偏慢，或规模过小的 attention",
    ),
    doc: Phrase(
        "An attention kernel is unaligned if it is far below its roof and its head size is no multiple of 16, or its sequence length none of 128; the fix gives it the time of a good kernel. It is launch-bound if it is short and no pipe works for 40% of its time; the fix removes up to 5 µs of each call.",
        "attention 远低于性能上限，且 head 维度不是 16 的整数倍或序列长度不是 128 的整数倍时为未对齐，优化即让它达到优秀 kernel 的耗时；耗时很短、且没有流水的占比达到 40% 时为启动瓶颈，优化后每次调用最多减少 5 µs。",
    ),
    settings: &[],
    sheet: SHEET_BY_STANDING,
    run: Run::Rank(run),
};

fn run(cx: &Context) -> Drafts {
    require_pipes(cx)?;
    cx.require_shapes()?;
    let selected = |it: &KernelShape| it.measured.workload == Some(Workload::Attention);
    Ok(drafts(cx, &[Fault::Unaligned, Fault::LaunchBound], selected))
}
