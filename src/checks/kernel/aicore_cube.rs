use super::judged::{SHEET_BY_STANDING, drafts, require_pipes};
use super::prelude::*;
use crate::analysis::{Fault, KernelShape, Workload};

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Cube Operator Perf Analysis", "Cube算子性能分析"),
    summary: Phrase(
        "Matrix products that are slow on unaligned shapes, or too small",
        "shape 未对齐而偏慢，或规模过小的矩阵乘",
    ),
    doc: Phrase(
        "A matrix product is unaligned if it is far below its roof and an operand's rows are no multiple of 512 bytes; the fix gives it the time of a good kernel. It is launch-bound if it is short and no pipe works for 40% of its time; the fix, fewer and larger calls, removes up to 5 µs of each.",
        "矩阵乘远低于性能上限、且某个操作数的行长不是 512 字节整数倍的为未对齐，优化即让它达到优秀 kernel 的耗时；耗时很短、且没有流水的占比达到 40% 的为启动瓶颈，优化后每次调用最多减少 5 µs。",
    ),
    settings: &[FOOTPRINT],
    sheet: SHEET_BY_STANDING,
    run: Run::Rank(run),
};

const FOOTPRINT: Setting = Setting {
    key: "footprint_mib",
    default: 100.0,
    doc: Phrase(
        "A launch-bound shape counts from this much input and output per step",
        "每个 step 的输入输出总量达到此值时，才列出启动瓶颈的 shape",
    ),
};

fn run(cx: &Context) -> Drafts {
    require_pipes(cx)?;
    cx.require_shapes()?;
    let least = cx.setting(&FOOTPRINT) * 1024.0 * 1024.0;
    let is_product = |it: &KernelShape| it.measured.workload == Some(Workload::Matmul);
    let moves_enough = |it: &KernelShape| {
        let bytes = it.measured.work.as_ref().and_then(|work| work.bytes);
        is_product(it)
            && bytes.is_some_and(|bytes| bytes * cx.count_per_step(it.calls.len()) >= least)
    };
    let mut found = drafts(cx, &[Fault::Unaligned], is_product);
    found.extend(drafts(cx, &[Fault::LaunchBound], moves_enough));
    Ok(found)
}
