use super::op_bound::{LONG_KERNEL, TUNE, tune_command};
use super::prelude::*;
use crate::model::Core;

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Block Dim Issues", "AICore核数"),
    summary: Phrase("Kernels whose blocks leave cores unused", "block 数未能用满所有核的 kernel"),
    doc: Phrase(
        "Needs the chip's core counts, from the device information or from `[chip]` in the configuration file. A kernel of B blocks on N cores of its own kind runs in ceil(B / N) waves, and the last may be partly empty. The fix removes the empty share of its time, which assumes equal blocks and perfect scaling. The longest kernels go into an AOE tuning file in the output folder.",
        "需要芯片的核数，取自设备信息或配置文件的 `[chip]`。B 个 block 在 N 个同类核上需要 ceil(B / N) 轮，最后一轮可能有核空闲。优化即去掉空闲核所占比例的耗时，并假设各 block 耗时相同且可线性扩展。耗时最长的 kernel 会写入输出目录下的 AOE 调优文件。",
    ),
    settings: &[LONG_KERNEL],
    sheet: Sheet::leading(&[
        ("op_name", Field::Name),
        ("op_type", Field::Fact("op_type")),
        ("task_type", Field::Fact("task_type")),
        ("task_duration", Field::MeanTime),
        ("income", Field::Saving),
        ("block_dim", Field::Fact("block_dim")),
        ("mix_block_dim", Field::Fact("mix_block_dim")),
    ])
    .with_tensors(),
    run: Run::Rank(run),
};

fn run(cx: &Context) -> Drafts {
    cx.require_kernel_details(|kernel| kernel.blocks > 0)?;
    let (configured, recorded) = (&cx.config.chip, &cx.profile.info.chip);
    let Some(cubes) = configured.cube_cores.or(recorded.cube_cores) else {
        let lack = cx.profile.lack(Missing::CoreCounts);
        return Err(Skipped(text!(
            "{lack}; or set [chip] cube_cores and vector_cores in --config",
            "{lack}；也可在 --config 中设置 [chip] 的 cube_cores 和 vector_cores",
            lack
        )));
    };
    let vectors = configured.vector_cores.or(recorded.vector_cores).unwrap_or(cubes);
    let long = cx.time_setting(&LONG_KERNEL);
    let mut items = Items::default();
    for (index, kernel) in
        cx.analysis.kernels().filter(|(_, kernel)| kernel.task.span.duration() > long)
    {
        let cores = match kernel.core {
            Core::Cube | Core::MixedCube => cubes,
            Core::Vector | Core::MixedVector => vectors,
            _ => continue,
        };
        if !kernel.blocks.is_multiple_of(cores) {
            let slots = f64::from(kernel.blocks.div_ceil(cores)) * f64::from(cores);
            let item = cx.kernel_row(&mut items, index);
            item.shorten(Part::Kernel(index), 1.0 - f64::from(kernel.blocks) / slots);
            item.fact("block_dim", kernel.blocks)
                .fact("mix_block_dim", kernel.mix_blocks)
                .fact("cores", cores);
        }
    }
    let (count, time) = (cx.count_per_step(items.count()), cx.per_step(items.time()));
    let detail = text!(
        "The chip has {cubes} cube and {vectors} vector cores. Kernels whose block count is no multiple of theirs, per step: {count}, taking {time}.",
        "芯片有 {cubes} 个 Cube 核和 {vectors} 个 Vector 核。每个 step 有 {count} 个 kernel 的 block 数不是核数的整数倍，共 {time}。"
    );
    Draft::new(Phrase("Kernels leave cores without a block", "部分 kernel 没有用满所有核"), detail, items)
        .advise([
            Phrase(
                "In your own kernels, tile the work into a multiple of the core count. For library kernels, enlarge the dimension that they split.",
                "自定义 kernel 请把任务切分为核数的整数倍；库中的 kernel 可增大其切分的那一维。",
            ),
            TUNE,
        ])
        .snippet(Some(tune_command(cx)))
        .triggered(true)
        .into_drafts()
}
