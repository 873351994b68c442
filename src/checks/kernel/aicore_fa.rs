use super::pipes::{Group, PipeUse, SHEET, classify_groups};
use super::prelude::*;
use crate::analysis::{Tensor, tensors};
use crate::model::Kernel;

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("FA Operator Perf Analysis", "FA算子性能分析"),
    summary: Phrase(
        "Flash attention with unaligned shapes or idle pipes",
        "shape 未对齐或流水线有余量的 FlashAttention",
    ),
    doc: Phrase(
        "Groups `FlashAttentionScore` kernels and their gradients by name and shape. A group is unaligned if its head size or its sequence length is no multiple of 128; for variable lengths only the head size counts. It is bound if loading is at 80%, or the vector pipe (the fixpipe, going backward) is at 75%. Otherwise it has headroom, and the fix removes the part of its time in which the busiest pipe rests.",
        "按名称和 shape 对 `FlashAttentionScore` 及其反向 kernel 分组。若 head 维度或序列长度不是 128 的整数倍，则为未对齐（变长场景只看 head 维度）；若搬入达到 80%，或 Vector 流水线（反向为 fixpipe）达到 75%，则已达瓶颈；否则仍有余量，优化即去掉最忙流水线空闲的那部分时间。",
    ),
    settings: &[],
    sheet: SHEET,
    run: Run::Rank(run),
};

const ALIGNMENT: u64 = 128;

fn run(cx: &Context) -> Drafts {
    let op_type = |kernel: &Kernel| cx.profile.text(kernel.op_type);
    let selected = |kernel: &Kernel| {
        matches!(op_type(kernel), "FlashAttentionScore" | "FlashAttentionScoreGrad")
    };
    let judge = |group: &Group| {
        let kernel = group.kernel();
        let (inputs, outputs) =
            (tensors(cx.profile, kernel.inputs)?, tensors(cx.profile, kernel.outputs)?);
        let variable = cx.profile.text(kernel.task.name).to_lowercase().contains("varlen");
        let backward = op_type(kernel).ends_with("Grad");
        let (second, both) =
            if backward { ("fixpipe", "fixpipe_and_mte2") } else { ("vec", "vec_and_mte2") };
        let odd = unaligned(&inputs, &outputs, variable);
        Some(match (odd, group.mean("mte2") >= 0.8, group.mean(second) >= 0.75) {
            (Some(what), ..) => PipeUse::Unaligned(what),
            (_, true, true) => PipeUse::Bound(both),
            (_, true, _) => PipeUse::Bound("mte2"),
            (_, _, true) => PipeUse::Bound(second),
            _ => PipeUse::Headroom,
        })
    };
    let title = Phrase("Flash attention does not fill its pipes", "FlashAttention 未能跑满流水线");
    classify_groups(cx, title, selected, judge)?
        .advise([
            Phrase("Pad the sequence length and the head size to multiples of 128.", "把序列长度和 head 维度补齐到 128 的整数倍。"),
            Phrase(
                "For causal attention, pass sparse_mode with the compressed mask, so that masked tiles are skipped.",
                "因果 attention 请传入 sparse_mode 和压缩后的 mask，以跳过被遮蔽的分块。",
            ),
        ])
        .into_drafts()
}

fn unaligned(inputs: &[Tensor], outputs: &[Tensor], variable: bool) -> Option<String> {
    // The softmax statistics are B,N,S,8: the forward pass's first output, and an input going backward.
    let statistics = outputs.iter().chain(inputs).find_map(|tensor| match tensor.dims[..] {
        [_, heads, length, 8] if !variable => Some((heads, length)),
        _ => None,
    });
    let head_size = match (&inputs.first()?.dims[..], statistics) {
        (&[_, _, hidden], Some((heads, _))) => hidden.checked_div(heads),
        (&[_, _, size], None) if variable => Some(size),
        (&[_, _, _, size], _) => Some(size),
        _ => None,
    };
    let sizes =
        [("head size", head_size), ("sequence length", statistics.map(|(_, length)| length))];
    let odd = sizes.into_iter().filter_map(|(what, size)| {
        Some(format!("{what} {}", size.filter(|size| size % ALIGNMENT != 0)?))
    });
    odd.reduce(|first, second| format!("{first}, {second}"))
}
