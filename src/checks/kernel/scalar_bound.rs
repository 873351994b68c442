use super::judged::{drafts, require_pipes};
use super::prelude::*;
use crate::analysis::Fault;

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Scalar-Bound Kernels", "Scalar瓶颈"),
    summary: Phrase("Kernels that work on one element at a time", "逐个元素处理数据的 kernel"),
    doc: Phrase(
        "Fires for a kernel whose scalar unit is busy for 60% of its time, for 10 µs or more, and twice as long as any other pipe, unless it is near its roof all the same. Kernels on 64-bit data are a finding of their own, as the vector unit lacks most instructions for it. The fix removes the scalar unit's time, down to that of the next pipe or of a good kernel.",
        "Scalar 单元占比达到 60%、耗时不少于 10 µs，且是其他任一流水的两倍以上时触发（已接近性能上限的除外）。64 位数据的 kernel 单独列出，因为 Vector 单元的多数指令不支持这类数据。优化即去掉 Scalar 单元的耗时，但不低于次忙流水或优秀 kernel 的耗时。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

fn run(cx: &Context) -> Drafts {
    require_pipes(cx)?;
    Ok(drafts(cx, &[Fault::WideType, Fault::ScalarBound], |_| true))
}
