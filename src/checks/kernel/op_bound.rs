use super::judged::{drafts, require_pipes};
use super::prelude::*;
use crate::analysis::{Fault, Thresholds};

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Operator No Bound Issues", "算子瓶颈"),
    summary: Phrase(
        "Kernels that keep none of their pipes busy",
        "没有任何一条流水线跑满的 kernel",
    ),
    doc: Phrase(
        "Lists the kernels of some length on which no pipe is busy, unless their useful work is near the roof. The fix removes the part of their time in which even the busiest pipe rests, down to the time of a good kernel. The longest go into an AOE tuning file in the output folder. Both settings hold for the other checks on kernels too, and for `kernels`.",
        "列出耗时较长、且没有任何流水繁忙的 kernel（有效性能已接近上限的除外）。优化即去掉连最忙的流水也空闲的那部分时间，但不低于优秀 kernel 的耗时。耗时最长的 kernel 会写入输出目录下的 AOE 调优文件。两项设置同样适用于其他 kernel 检查项和 `kernels`。",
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
    default: Thresholds::DEFAULT.busy_ratio,
    doc: Phrase("A pipe is busy above this ratio", "流水线占比超过此值即视为繁忙"),
};
pub const LONG_KERNEL: Setting = Setting {
    key: "long_kernel_us",
    default: Thresholds::DEFAULT.long_kernel_us,
    doc: Phrase("Only kernels longer than this are judged", "只检查耗时超过此值的 kernel"),
};

/// Adds the advice to tune with AOE, and its command.
pub fn with_tuning(cx: &Context, draft: Draft) -> Draft {
    let advice = Phrase(
        "For CANN's own kernels, let AOE search for a better tiling; the operator_tuning_file beside this report lists them.",
        "对于 CANN 内置的 kernel，可让 AOE 搜索更优的 tiling；与本报告一同生成的 operator_tuning_file 列出了这些 kernel。",
    );
    let dump = "# First run a step after torch_npu.npu.set_aoe(\"DUMP_DIR\").\n";
    let dump = if cx.is_torch_npu() { dump } else { "" };
    draft.advise([advice]).snippet(Some(format!(
        "{dump}aoe --job_type=2 --model_path=DUMP_DIR --tune_ops_file=operator_tuning_file_TIME.cfg"
    )))
}

fn run(cx: &Context) -> Drafts {
    require_pipes(cx)?;
    let drafts = drafts(cx, &[Fault::IdlePipes], |_| true);
    Ok(drafts.into_iter().map(|draft| with_tuning(cx, draft)).collect())
}
