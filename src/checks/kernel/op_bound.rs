use super::pipes::Pipes;
use super::prelude::*;

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Operator No Bound Issues", "算子瓶颈"),
    summary: Phrase(
        "Kernels that keep none of their pipes busy",
        "没有任何一条流水线跑满的 kernel",
    ),
    doc: Phrase(
        "A well-tuned kernel keeps one pipe busy nearly all the time. This lists the kernels of some length on which no pipe of any core that they ran on is busy. The fix removes the part of their time in which even the busiest pipe rests, which assumes the same work perfectly pipelined. The longest go into an AOE tuning file in the output folder.",
        "调优充分的 kernel 会让某一条流水线几乎一直繁忙。此检查列出耗时较长、但所在核上没有任何流水线繁忙的 kernel。优化即去掉连最忙的流水线也空闲的那部分时间，并假设同样的工作能够完美流水。耗时最长的 kernel 会写入输出目录下的 AOE 调优文件。",
    ),
    settings: &[BUSY_RATIO, LONG_KERNEL],
    sheet: Sheet::leading(&[
        ("op_name", Field::Name),
        ("op_type", Field::Fact("op_type")),
        ("task_type", Field::Fact("task_type")),
        ("task_duration", Field::MeanTime),
        ("vec_ratio", Field::Fact("vec_ratio")),
        ("mac_ratio", Field::Fact("mac_ratio")),
        ("scalar_ratio", Field::Fact("scalar_ratio")),
        ("mte1_ratio", Field::Fact("mte1_ratio")),
        ("mte2_ratio", Field::Fact("mte2_ratio")),
        ("mte3_ratio", Field::Fact("mte3_ratio")),
        ("block_dim", Field::Fact("block_dim")),
    ])
    .with_tensors(),
    run: Run::Rank(run),
};

const BUSY_RATIO: Setting = Setting {
    key: "busy_ratio",
    default: 0.8,
    doc: Phrase("A pipe is busy above this ratio", "流水线占比超过此值即视为繁忙"),
};
pub const LONG_KERNEL: Setting = Setting {
    key: "long_kernel_us",
    default: 20.0,
    doc: Phrase("Only kernels longer than this are judged", "只检查耗时超过此值的 kernel"),
};

pub const TUNE: Phrase = Phrase(
    "For CANN's own kernels, let AOE search for a better tiling; the operator_tuning_file beside this report lists them.",
    "对于 CANN 内置的 kernel，可让 AOE 搜索更优的 tiling；与本报告一同生成的 operator_tuning_file 列出了这些 kernel。",
);

pub fn tune_command(cx: &Context) -> String {
    let dump = "# First run a step after torch_npu.npu.set_aoe(\"DUMP_DIR\").\n";
    let dump = if cx.is_torch_npu() { dump } else { "" };
    format!(
        "{dump}aoe --job_type=2 --model_path=DUMP_DIR --tune_ops_file=operator_tuning_file_TIME.cfg"
    )
}

fn run(cx: &Context) -> Drafts {
    let pipes = Pipes::require(cx)?;
    let (busy, long) = (cx.setting(&BUSY_RATIO), cx.time_setting(&LONG_KERNEL));
    let mut items = Items::default();
    for (index, kernel) in
        cx.analysis.kernels().filter(|(_, kernel)| kernel.task.span.duration() > long)
    {
        if let Some((pipe, ratio)) = pipes.busiest(kernel).filter(|&(_, ratio)| ratio <= busy) {
            let item = cx.kernel_row(&mut items, index);
            item.shorten(Part::Kernel(index), 1.0 - ratio);
            if item.kernel == Some(index) {
                item.fact("busiest_pipe", pipe).fact("block_dim", kernel.blocks);
            }
        }
    }
    items.iter_mut().for_each(|(_, item)| pipes.add_facts(item));
    let (count, time, busy) =
        (cx.count_per_step(items.count()), cx.per_step(items.time()), percent(busy));
    let detail = text!(
        "Kernels with no pipe above {busy}, per step: {count}, taking {time}. The saving assumes perfect pipelining, so expect a part of it.",
        "每个 step 有 {count} 个 kernel 的各条流水线占比都不超过 {busy}，共 {time}。收益按完美流水估算，实际只能获得其中一部分。"
    );
    Draft::new(Phrase("Kernels leave all their pipes partly idle", "部分 kernel 的各条流水线都未跑满"), detail, items)
        .advise([
            Phrase(
                "For library kernels, try larger or aligned shapes and a newer CANN. In your own, overlap copies with arithmetic by double buffering.",
                "对于库中的 kernel，可尝试更大或对齐的 shape，以及更新的 CANN；对于自定义 kernel，可用双缓冲让搬运与计算重叠。",
            ),
            TUNE,
        ])
        .snippet(Some(tune_command(cx)))
        .triggered(true)
        .into_drafts()
}
