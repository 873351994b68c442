use super::prelude::*;
use crate::analysis::{Roofs, Work};
use crate::base::stats::round_to;

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Roofline", "Roofline分析"),
    summary: Phrase(
        "Matrix products, convolutions and attention far below the roof",
        "远低于性能上限的矩阵乘、卷积和 attention",
    ),
    doc: Phrase(
        "Works out FLOP/s and bytes/s for each shape of matrix product, convolution and flash attention. Counts come from the recorded shapes, with the device format's padding, and attention is counted as if nothing were masked. The roof is the chip's peak if `[chip]` in the configuration file gives it. Otherwise it is the best that this capture achieved for the same kind of kernel and data type, and the best bytes/s of any. The fix lifts the shapes that are far below the roof up to it.",
        "计算每种 shape 的矩阵乘、卷积和 FlashAttention 的 FLOP/s 与 bytes/s。计算量由记录的 shape 推出（含设备格式的 padding），attention 按无 mask 计。若配置文件的 `[chip]` 给出了芯片峰值，则以其为上限；否则取本次采集中同类 kernel、同一数据类型达到的最佳算力，以及所有这些 kernel 中的最佳带宽。优化即让远低于上限的 shape 达到上限。",
    ),
    settings: &[LOW_EFFICIENCY],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

const LOW_EFFICIENCY: Setting = Setting {
    key: "efficiency",
    default: 0.7,
    doc: Phrase(
        "A shape is far below the roof under this share of it",
        "低于上限的此比例即视为远低于上限",
    ),
};

fn run(cx: &Context) -> Drafts {
    cx.require_shapes()?;
    let (mut items, mut rates) = (Items::default(), Vec::new());
    for (key, members) in cx.kernel_groups(|kernel| !kernel.task.span.is_empty()) {
        let first = &cx.profile.device.kernels[members[0]];
        let Some(work) = Work::of(cx.profile, first) else { continue };
        members.iter().for_each(|&index| _ = cx.kernel_row(&mut items, index));
        let mean = items.row(key, Item::default).time.0 as f64 / members.len() as f64;
        rates.push((key, mean, work, members));
    }
    let roofs = Roofs::over(rates.iter().map(|(_, mean, work, _)| (work, *mean)), &cx.config.chip);
    let mut slow = Nanos::ZERO;
    for (key, mean, work, members) in &rates {
        let (flops, bytes) = (work.flops / mean, work.bytes / mean);
        let (compute_roof, bandwidth_roof) = (roofs.gflops(work), roofs.gb_per_s);
        let (of_compute, of_bandwidth) = (flops / compute_roof, bytes / bandwidth_roof);
        let efficiency = of_compute.max(of_bandwidth).min(1.0);
        let item = items.row(*key, Item::default);
        item.fact("tflops", round_to(flops / 1e3, 3))
            .fact("gb_per_s", round_to(bytes, 1))
            .fact("flops_per_byte", round_to(work.flops / work.bytes, 1));
        item.fact("efficiency", round_to(efficiency, 3))
            .fact("limit", if of_compute >= of_bandwidth { "compute" } else { "memory" });
        item.fact("roof_tflops", round_to(compute_roof / 1e3, 3))
            .fact("roof_gb_per_s", round_to(bandwidth_roof, 1));
        if efficiency < cx.setting(&LOW_EFFICIENCY) {
            members.iter().for_each(|&index| item.shorten(Part::Kernel(index), 1.0 - efficiency));
            slow += item.time;
        }
    }
    let (time, limit) = (cx.per_step(slow), percent(cx.setting(&LOW_EFFICIENCY)));
    let roof = match roofs.configured {
        false => Text::new("the best rates in this capture", "本次采集中的最佳性能"),
        true => Text::new("the chip's configured peak", "所配置的芯片峰值"),
    };
    let detail = text!(
        "Shapes below {limit} of {roof} take {time} per step.",
        "低于{roof}的 {limit} 的 shape，每个 step 共耗时 {time}。",
        roof
    );
    Draft::new(Phrase("Some shapes run far below the roof", "部分 shape 的性能远低于上限"), detail, items)
        .advise([Phrase(
            "Bring the slow shapes nearer to the fast ones in the evidence: larger and aligned dimensions, small products batched together, and half precision where accuracy allows.",
            "让慢的 shape 向证据中快的 shape 靠拢：增大并对齐各维度，把小矩阵乘合并成批，在精度允许时使用半精度。",
        )])
        .triggered(slow.is_positive())
        .into_drafts()
}
