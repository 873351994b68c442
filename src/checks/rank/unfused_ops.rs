use std::collections::BTreeMap;

use super::prelude::*;
use crate::analysis::{Pattern, Unfused};

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Unfused Operators", "未融合的算子"),
    summary: Phrase(
        "Cross-entropy, attention, norms, RoPE, SwiGLU or Adam written as plain operators",
        "由小算子拼成的交叉熵、attention、归一化、RoPE、SwiGLU 或 Adam",
    ),
    doc: Phrase(
        "Finds each by its chain of kernels, so a kernel table is enough. Casts and copies within a chain are passed over, and data flow is not checked. The fix leaves one launch and the longest kernel of each chain, and all products; of Adam it leaves 35% of the time, as its fused kernel moves 7 tensors for 20. RoPE's cosines and sines stay once in each pass. Only cross-entropy and attention are found in the backward pass too, so the others gain more in training than they are priced at.",
        "根据 kernel 序列识别，因此只需 kernel 表。序列中的类型转换和拷贝会被跳过，不检查数据依赖。优化后每个序列只剩一次下发和其中最长的 kernel，矩阵乘保持不变；Adam 保留 35% 的耗时，因为融合 kernel 只需搬运 7 个张量而非 20 个；RoPE 的 cos 和 sin 每次前向只保留一次。只有交叉熵和 attention 的反向部分会被识别，因此其余各项在训练中的实际收益高于估计值。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

/// The share of an unfused Adam's memory traffic that a fused one saves.
const ADAM_SAVES: f64 = 0.65;

/// Its name, the advice, the call, and MindSpeed's flag.
type Cure = (Phrase, Phrase, &'static str, Option<&'static str>);

fn cure(pattern: Pattern) -> Cure {
    match pattern {
        Pattern::CrossEntropy => (
            Phrase("Cross-entropy", "交叉熵"),
            Phrase(
                "Call torch_npu.npu_cross_entropy_loss on the logits in their own type, without a cast to float32. It needs the whole vocabulary on one rank, and up to 200,000 tokens. For a vocabulary that is split over ranks, recent releases have npu_fused_linear_online_max_sum with npu_fused_cross_entropy_loss_with_max_sum.",
                "请直接对原精度的 logits 调用 torch_npu.npu_cross_entropy_loss，不要先转成 float32。它要求整个词表在同一个 rank 上，且 token 数不超过 200000。词表切分到多个 rank 时，较新的版本提供 npu_fused_linear_online_max_sum 和 npu_fused_cross_entropy_loss_with_max_sum。",
            ),
            "loss = torch_npu.npu_cross_entropy_loss(\n    logits.view(-1, logits.size(-1)), labels.view(-1), reduction=\"none\")[0]",
            None,
        ),
        Pattern::Attention => (
            Phrase("Attention", "attention"),
            Phrase(
                "Call torch_npu.npu_fusion_attention, or in inference npu_fused_infer_attention_score, which never store the scores. In their masks True hides a position.",
                "请调用 torch_npu.npu_fusion_attention（推理时用 npu_fused_infer_attention_score），它们不会保存完整的 score 矩阵。其 mask 中 True 表示遮蔽该位置。",
            ),
            "out = torch_npu.npu_fusion_attention(q, k, v, heads, \"BNSD\", atten_mask=mask, scale=scale)[0]",
            Some("--use-flash-attn"),
        ),
        Pattern::RmsNorm => (
            Phrase("RMSNorm", "RMSNorm"),
            Phrase(
                "Call torch_npu.npu_rms_norm, with the weight in the input's type. After a residual addition, npu_add_rms_norm does both.",
                "请调用 torch_npu.npu_rms_norm，权重须与输入的类型相同。若前面是残差相加，可用 npu_add_rms_norm 一并完成。",
            ),
            "y = torch_npu.npu_rms_norm(x, weight, epsilon=eps)[0]",
            Some("--use-fused-rmsnorm"),
        ),
        Pattern::LayerNorm => (
            Phrase("LayerNorm", "LayerNorm"),
            Phrase(
                "Call torch.nn.functional.layer_norm, which is one kernel.",
                "请调用 torch.nn.functional.layer_norm，它只有一个 kernel。",
            ),
            "y = torch.nn.functional.layer_norm(x, x.shape[-1:], weight, bias, eps)",
            None,
        ),
        Pattern::Rope => (
            Phrase("RoPE", "RoPE"),
            Phrase(
                "Call torch_npu.npu_rotary_mul, with four dimensions in each tensor. If pairs of neighbours are rotated, and not halves, pass rotary_mode=\"interleave\".",
                "请调用 torch_npu.npu_rotary_mul，各张量须为四维。若旋转的是相邻元素对而不是前后两半，请传入 rotary_mode=\"interleave\"。",
            ),
            "q = torch_npu.npu_rotary_mul(q, cos, sin)",
            Some("--use-fused-rotary-pos-emb"),
        ),
        Pattern::RopeTables => (
            Phrase("RoPE's cosines and sines", "RoPE 的 cos 和 sin"),
            Phrase(
                "They depend only on the positions. Work them out once where the angles are made, in the type that the layers use, and pass them to each layer.",
                "它们只取决于位置。请在生成角度的地方按各层所用的精度计算一次，再传给每一层。",
            ),
            "cos, sin = freqs.cos().to(dtype), freqs.sin().to(dtype)",
            None,
        ),
        Pattern::SwiGlu => (
            Phrase("SwiGLU", "SwiGLU"),
            Phrase(
                "Call torch_npu.npu_swiglu. It takes the gate and the value as halves of one tensor, so make the gate and up projections one layer.",
                "请调用 torch_npu.npu_swiglu。它把 gate 和 value 作为同一张量的前后两半传入，因此请把 gate 和 up 两个投影合并为一层。",
            ),
            "y = down_proj(torch_npu.npu_swiglu(gate_up_proj(x)))",
            Some("--use-fused-swiglu"),
        ),
        Pattern::Adam => (
            Phrase("The Adam optimizer", "Adam 优化器"),
            Phrase(
                "Pass fused=True to torch.optim.AdamW, which then runs one kernel for each weight.",
                "请给 torch.optim.AdamW 传入 fused=True，每个权重只需一个 kernel。",
            ),
            "optimizer = torch.optim.AdamW(model.parameters(), lr=lr, fused=True)",
            None,
        ),
    }
}

fn run(cx: &Context) -> Drafts {
    cx.require_npu()?;
    cx.require_kernels()?;
    let mut by_pattern: BTreeMap<Pattern, Vec<&Unfused>> = BTreeMap::new();
    for chain in cx.analysis.unfused(cx.config) {
        by_pattern.entry(chain.pattern).or_default().push(chain);
    }
    // A loss over a few classes is a handful of tiny kernels, like any others.
    const SMALLEST_LOSS: f64 = 0.01;
    let duration = |&index: &usize| cx.profile.device.kernels[index].task.span.duration();
    by_pattern.retain(|&pattern, chains| {
        let time = chains.iter().flat_map(|it| &it.kernels).map(duration).sum();
        pattern != Pattern::CrossEntropy || cx.share(time) >= SMALLEST_LOSS
    });
    Ok(by_pattern.into_iter().map(|(pattern, chains)| draft(cx, pattern, &chains)).collect())
}

fn draft(cx: &Context, pattern: Pattern, chains: &[&Unfused]) -> Draft {
    let kernels = &cx.profile.device.kernels;
    let duration = |index: usize| kernels[index].task.span.duration();
    let (mut items, mut count) = (Items::default(), 0);
    for chain in chains {
        let longest = chain.kernels.iter().copied().max_by_key(|&index| duration(index));
        let longest = longest.filter(|_| pattern != Pattern::RopeTables);
        for &index in &chain.kernels {
            let kernel = &kernels[index];
            let key = (kernel.op_type.or(kernel.task.name), kernel.inputs.shapes);
            let item = items.row(key, || {
                let mut item = Item::named(cx.profile.type_or_name(kernel));
                item.fact("input_shapes", cx.profile.text(kernel.inputs.shapes));
                item.fact("input_data_types", cx.profile.text(kernel.inputs.types));
                item
            });
            if item.record(kernel.task.span, kernel.task.launch.origin()) {
                item.kernel = Some(index);
            }
            match (pattern, Some(index) == longest) {
                (Pattern::Adam, _) => item.shorten(Part::Kernel(index), ADAM_SAVES),
                (_, false) => item.remove(Part::Kernel(index)),
                (_, true) => {}
            }
            if Some(index) != longest {
                item.remove(Part::Launch(index));
            }
        }
        count += chain.kernels.len();
    }
    let (name, advice, call, flag) = cure(pattern);
    let (name, time, count) =
        (Text::from(name), cx.per_step(items.time()), cx.count_per_step(count));
    let title = match pattern {
        Pattern::RopeTables => {
            text!("{name} are worked out again in every layer", "{name}在每一层都重新计算", name)
        }
        _ => text!("{name} is not fused", "{name}未融合", name),
    };
    let is_in_float32 = |item: &&Item| {
        item.kernel.is_some_and(|it| {
            cx.profile.text(kernels[it].inputs.types).split(';').next() == Some("FLOAT")
        })
    };
    let in_float32: Nanos = items.iter().filter(is_in_float32).map(|item| item.time).sum();
    let precision = match in_float32 > items.time().per(2) {
        true => Text::new(", mostly in float32", "，且大多以 float32 计算"),
        false => Text::default(),
    };
    let detail = text!(
        "That is {count} kernels per step, which take {time}{precision}.",
        "每个 step 为此执行 {count} 个 kernel，共耗时 {time}{precision}。",
        precision
    );
    let draft = Draft::new(title, detail, items);
    if !cx.is_torch_npu() && pattern != Pattern::RopeTables {
        return draft.advise([Phrase(
            "Use your framework's fused operator for it, or compile that function as a graph.",
            "请改用所用框架中对应的融合算子，或用图模式编译该函数。",
        )]);
    }
    let flag = flag.filter(|_| cx.analysis.steps.is_training);
    let flag = flag.map(|flag| text!("In MindSpeed, pass {flag}.", "MindSpeed 中可传入 {flag}。"));
    let is_usable =
        cx.is_torch_npu() && (cx.analysis.steps.is_training || pattern != Pattern::Attention);
    draft.advise([advice]).advise(flag).snippet(is_usable.then_some(call))
}
