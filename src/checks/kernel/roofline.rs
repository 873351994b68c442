use super::judged::{drafts, shapes};
use super::prelude::*;
use crate::analysis::{Fault, Lack, Thresholds};

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Roofline", "Roofline分析"),
    summary: Phrase(
        "Kernels whose useful work is far below what the chip can do",
        "有效性能远低于芯片能力的 kernel",
    ),
    doc: Phrase(
        "Counts each shape's useful FLOPs and compulsory bytes, and holds them against the chip's peak, which is from `[chip]`, the device record or the cycle counters. A shape that is far below its roof is listed by cause: a convolution that is really a matrix product, padded channels, far more loading than its data needs, or a cube unit that is busy with padding. The fix gives it the time of a good kernel, which reaches 70% of the roof; for a convolution that is 50% of the cube's peak, and for attention 40%.",
        "统计每种 shape 的有效计算量和必需的访存量，并与芯片峰值（取自 `[chip]`、设备信息或 cycle 计数）比较。远低于上限的 shape 按原因列出：实为矩阵乘的卷积、通道填充、搬运耗时远超所需，或 Cube 忙于计算填充数据。优化即让它达到优秀 kernel 的耗时：上限的 70%，卷积为 Cube 峰值的 50%，attention 为 40%。",
    ),
    settings: &[LOW_EFFICIENCY],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

const LOW_EFFICIENCY: Setting = Setting {
    key: "efficiency",
    default: Thresholds::DEFAULT.low_efficiency,
    doc: Phrase(
        "A shape is far below the roof under this share of it; convolutions and attention get less in proportion",
        "低于上限的此比例即视为远低于上限；卷积和 attention 的门限按比例降低",
    ),
};

fn run(cx: &Context) -> Drafts {
    cx.require_shapes()?;
    let lacks_peak = shapes(cx).iter().any(|it| it.judgement.lacks.contains(&Lack::Peak));
    if lacks_peak && shapes(cx).iter().all(|it| it.judgement.efficiency.is_none()) {
        return Err(Skipped(Text::new(
            "the capture does not show the chip's peak: set [chip] tflops and memory_gb_per_s in --config",
            "无法从采集中得知芯片峰值：请在 --config 中设置 [chip] 的 tflops 和 memory_gb_per_s",
        )));
    }
    let faults = [
        Fault::WholeFilter,
        Fault::PaddedChannels,
        Fault::Reloading,
        Fault::WastedCube,
        Fault::BelowRoof,
    ];
    Ok(drafts(cx, &faults, |_| true))
}
