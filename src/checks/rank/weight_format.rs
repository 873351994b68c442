use super::prelude::*;
use crate::analysis::tensors;
use crate::config::KernelClass;
use crate::model::Kernel;

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Weight Format", "权重格式"),
    summary: Phrase(
        "A server's weights are not in the cube unit's own format",
        "推理服务的权重未使用 Cube 单元的原生格式",
    ),
    doc: Phrase(
        "For servers on an NPU. A decode's matrix products mostly load weights, and those in `ND` are rearranged on the way, while those in `FRACTAL_NZ` are not. It fires when products with `ND` weights take much of the decodes' time. There is no price: the gain depends on the shapes and the chip, and may be none.",
        "适用于 NPU 上的推理服务。decode 的矩阵乘主要耗时在加载权重，`ND` 格式的权重在加载途中需要重排，`FRACTAL_NZ` 则不需要。权重为 `ND` 的矩阵乘占 decode 耗时的比例较高时触发。不估算收益：收益取决于 shape 和芯片，也可能没有。",
    ),
    settings: &[MIN_SHARE],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

const MIN_SHARE: Setting = Setting {
    key: "min_share",
    default: 0.3,
    doc: Phrase("Fires from this share of the decodes' time", "占 decode 耗时的比例达到此值时触发"),
};

fn run(cx: &Context) -> Drafts {
    cx.require_server()?;
    cx.require_shapes()?;
    let (steps, mut items) = (&cx.analysis.steps, Items::default());
    let decodes = |step: u32| steps.all[step as usize].kind() == Some(StepKind::Decode);
    let is_plain = |kernel: &Kernel| {
        let inputs = tensors(cx.profile, kernel.inputs).unwrap_or_default();
        inputs.get(1).is_some_and(|weight| weight.format == "ND" && weight.dims.len() >= 2)
    };
    let mut known = rustc_hash::FxHashMap::default();
    for (index, kernel) in cx.analysis.kernels() {
        if cx.analysis.classes[index] == KernelClass::Matmul
            && steps.of_kernel[index].is_some_and(decodes)
            && *known.entry(kernel.inputs).or_insert_with(|| is_plain(kernel))
        {
            cx.kernel_row_by(&mut items, kernel.task.name, index);
        }
    }
    let decoding = steps.counted().filter(|step| step.kind() == Some(StepKind::Decode));
    let share = items.time().share_of(decoding.map(|step| step.duration()).sum());
    let shown = percent(share);
    let detail = text!(
        "Matrix products whose weights are in ND take {shown} of the decodes' time.",
        "权重为 ND 格式的矩阵乘占 decode 耗时的 {shown}。"
    );
    let advice = Phrase(
        "Try the weights in FRACTAL_NZ, converted once as they are loaded, and keep that only if `compare` shows a gain.",
        "可尝试在加载时把权重一次性转换为 FRACTAL_NZ；仅当 `compare` 显示有收益时才保留。",
    );
    Draft::new(Phrase("The weights are in the ND format", "权重使用的是 ND 格式"), detail, items)
        .advise([advice])
        .snippet(cx.options(Remedy::WeightFormat))
        .triggered(share >= cx.setting(&MIN_SHARE))
        .into_drafts()
}
