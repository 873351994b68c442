use super::judged::drafts;
use super::op_bound::{LONG_KERNEL, with_tuning};
use super::prelude::*;
use crate::analysis::Fault;

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Block Dim Issues", "AICore核数"),
    summary: Phrase(
        "Kernels with too few blocks for the cores, or far too many",
        "block 数未用满所有核，或远多于核数的 kernel",
    ),
    doc: Phrase(
        "Needs the chip's core counts, from `[chip]`, the device record or the cycle counters. A kernel of B blocks on N cores runs in ceil(B / N) waves. It has too few blocks if a quarter of those places are empty; the fix removes the empty share of its time, down to the time of a good kernel. It has too many if it runs eight waves or more of short blocks and is far below its roof; the fix gives it the time of a good kernel. The longest kernels go into an AOE tuning file in the output folder.",
        "需要芯片的核数，取自 `[chip]`、设备信息或 cycle 计数。B 个 block 在 N 个核上需要 ceil(B / N) 轮。空位达到四分之一即为 block 过少，优化即去掉空位所占比例的耗时，但不低于优秀 kernel 的耗时；达到八轮、每个 block 都很短且远低于性能上限即为 block 过多，优化即让它达到优秀 kernel 的耗时。耗时最长的 kernel 会写入输出目录下的 AOE 调优文件。",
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
    let few = drafts(cx, &[Fault::FewBlocks], |_| true).into_iter().map(|it| with_tuning(cx, it));
    let found = Vec::from_iter(few.chain(drafts(cx, &[Fault::ManyBlocks], |_| true)));
    if found.is_empty() && cx.analysis.kernel_shapes(cx.config).peak.cube_cores.is_none() {
        let lack = cx.profile.lack(Missing::CoreCounts);
        return Err(Skipped(text!(
            "{lack}; or set [chip] cube_cores and vector_cores in --config",
            "{lack}；也可在 --config 中设置 [chip] 的 cube_cores 和 vector_cores",
            lack
        )));
    }
    Ok(found)
}
