use rustc_hash::FxHashMap;

use super::pipes::{Group, PipeUse, SHEET, classify_groups};
use super::prelude::*;
use crate::model::{Core, Kernel, Name};

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Vector Operator Perf Analysis", "Vector算子性能分析"),
    summary: Phrase("Vector kernels with idle pipes", "流水线有余量的 Vector kernel"),
    doc: Phrase(
        "Takes the types of vector kernel that matter to the computing time, and groups them by name and shape. A group is bound if its vector, load and store pipes add up to 90%, or one of them is at 70%. Otherwise it has headroom, and the fix removes the part of its time in which the busiest pipe rests.",
        "选取在计算时间中占比可观的 Vector kernel 类型，按名称和 shape 分组。若 Vector、搬入、搬出三条流水线之和达到 90%，或其中之一达到 70%，则已达瓶颈；否则仍有余量，优化即去掉最忙流水线空闲的那部分时间。",
    ),
    settings: &[TYPE_SHARE],
    sheet: SHEET,
    run: Run::Rank(run),
};

const TYPE_SHARE: Setting = Setting {
    key: "type_share",
    default: 0.01,
    doc: Phrase(
        "A type counts from this share of all kernel time",
        "某类型占全部 kernel 耗时的比例达到此值才参与检查",
    ),
};

fn run(cx: &Context) -> Drafts {
    let mut by_type: FxHashMap<Name, Nanos> = FxHashMap::default();
    cx.analysis.kernels().for_each(|(_, kernel)| {
        *by_type.entry(kernel.op_type).or_default() += kernel.task.span.duration()
    });
    let least = by_type.values().copied().sum::<Nanos>().scaled(cx.setting(&TYPE_SHARE));
    let selected = |kernel: &Kernel| {
        matches!(kernel.core, Core::Vector | Core::MixedVector) && by_type[&kernel.op_type] >= least
    };
    let judge = |group: &Group| {
        let ratios = ["mte2", "mte3", "vec"].map(|pipe| (pipe, group.mean(pipe)));
        let together =
            (ratios.iter().map(|(_, ratio)| ratio).sum::<f64>() >= 0.9).then_some("vec_mte2_mte3");
        let bound =
            together.or(ratios.iter().find(|&&(_, ratio)| ratio >= 0.7).map(|&(pipe, _)| pipe));
        Some(bound.map_or(PipeUse::Headroom, PipeUse::Bound))
    };
    let title = Phrase("Vector kernels do not fill their pipes", "Vector kernel 未能跑满流水线");
    classify_groups(cx, title, selected, judge)?
        .advise([Phrase(
            "Small tensors spend their time starting up, and short last dimensions waste the vector lanes: merge such calls, or reshape so that the last dimension is long and a multiple of 32 bytes.",
            "小张量的耗时主要在启动开销，最后一维过短则会浪费向量宽度：请合并这类调用，或调整 shape，使最后一维足够长且为 32 字节的整数倍。",
        )])
        .into_drafts()
}
