use super::judged::{drafts, require_pipes};
use super::prelude::*;
use crate::analysis::Fault;

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Cube Unit Unused", "未使用Cube单元"),
    summary: Phrase(
        "Matrix products that run on the scalar or the vector unit",
        "在 Scalar 或 Vector 单元上执行的矩阵乘",
    ),
    doc: Phrase(
        "Fires for a matrix product, convolution or attention whose cube unit does nothing, if it has at least 16 FLOPs for each byte. Without shapes, it must be named as a matrix product and be scalar-bound. The fix gives it the time of a good kernel on the cube unit, where the chip's peak is known.",
        "矩阵乘、卷积或 attention 完全没有使用 Cube 单元，且每字节的计算量不低于 16 FLOP 时触发。没有 shape 时，要求其名称表明是矩阵乘且为 Scalar 瓶颈。若已知芯片峰值，优化即让它达到 Cube 上优秀 kernel 的耗时。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

fn run(cx: &Context) -> Drafts {
    require_pipes(cx)?;
    Ok(drafts(cx, &[Fault::CubeUnused], |_| true))
}
