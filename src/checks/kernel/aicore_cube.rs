use super::pipes::{Group, PipeUse, SHEET, classify_groups};
use super::prelude::*;
use crate::analysis::{Tensor, Workload, tensors};
use crate::model::{Core, Kernel};

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Cube Operator Perf Analysis", "Cube算子性能分析"),
    summary: Phrase(
        "Matrix products with unaligned shapes or idle pipes",
        "shape 未对齐或流水线有余量的矩阵乘",
    ),
    doc: Phrase(
        "Groups matrix products by name and shape, and keeps the groups that move enough data per step. A group is unaligned if the rows of an operand are no multiple of 512 bytes. It is bound if the multiplier is at 80% or loading is at 95%. Otherwise it has headroom, and the fix removes the part of its time in which the busiest pipe rests.",
        "按名称和 shape 对矩阵乘分组，只保留每个 step 数据量足够大的组。若某个操作数的行长不是 512 字节的整数倍，则为未对齐；若乘加单元达到 80% 或搬入达到 95%，则已达瓶颈；否则仍有余量，优化即去掉最忙流水线空闲的那部分时间。",
    ),
    settings: &[FOOTPRINT],
    sheet: SHEET,
    run: Run::Rank(run),
};

const FOOTPRINT: Setting = Setting {
    key: "footprint_mib",
    default: 100.0,
    doc: Phrase(
        "A group counts from this much input and output per step",
        "每个 step 的输入输出总量达到此值的组才参与检查",
    ),
};

const ROW_BYTES: f64 = 512.0;

fn run(cx: &Context) -> Drafts {
    let selected = |kernel: &Kernel| {
        matches!(kernel.core, Core::Cube | Core::MixedCube)
            && Workload::of(cx.profile.text(kernel.op_type)) == Some(Workload::Matmul)
    };
    let judge = |group: &Group| {
        let inputs = tensors(cx.profile, group.kernel().inputs)?;
        let outputs = tensors(cx.profile, group.kernel().outputs)?;
        let bytes = inputs.iter().chain(&outputs).map(Tensor::bytes).sum::<f64>()
            * cx.count_per_step(group.members.len());
        (bytes >= cx.setting(&FOOTPRINT) * 1024.0 * 1024.0).then_some(())?;
        let unaligned = inputs.iter().take(2).find_map(unaligned_row);
        Some(match (unaligned, group.mean("mac") >= 0.8, group.mean("mte2") >= 0.95) {
            (Some(row), ..) => PipeUse::Unaligned(format!("row of {row} elements")),
            (_, true, true) => PipeUse::Bound("mac_and_mte2"),
            (_, true, _) => PipeUse::Bound("mac"),
            (_, _, true) => PipeUse::Bound("mte2"),
            _ => PipeUse::Headroom,
        })
    };
    let title = Phrase("Matrix products do not fill the cube unit", "矩阵乘未能跑满 Cube 单元");
    classify_groups(cx, title, selected, judge)?
        .advise([
            Phrase(
                "Pad the last dimension of each operand, such as the vocabulary or hidden size, to a multiple of 512 bytes: 256 elements in half precision.",
                "把各操作数的最后一维（如词表大小、隐藏层维度）补齐到 512 字节的整数倍，半精度下即 256 个元素。",
            ),
            Phrase(
                "Where loading is the limit, give each product more rows: a larger micro-batch, or several projections merged into one.",
                "若瓶颈在数据搬入，请增加每次矩阵乘的行数：增大 micro-batch，或把多个投影合并为一次。",
            ),
        ])
        .into_drafts()
}

/// The length of an operand's rows, if it is not aligned.
fn unaligned_row(operand: &Tensor) -> Option<u64> {
    let row = match operand.dims[..] {
        [.., columns, _, _, tile] if operand.is_fractal() => columns.saturating_mul(tile),
        [.., last] => last,
        [] => return None,
    };
    let element_bytes = operand.bytes() / operand.elements();
    ((row as f64 * element_bytes) % ROW_BYTES > 0.0).then_some(row)
}
