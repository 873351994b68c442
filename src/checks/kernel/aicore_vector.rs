use rustc_hash::FxHashMap;

use super::judged::{SHEET_BY_STANDING, drafts, require_pipes, shapes};
use super::prelude::*;
use crate::analysis::{Fault, KernelShape};
use crate::model::{Core, Name};

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Vector Operator Perf Analysis", "Vector算子性能分析"),
    summary: Phrase(
        "Vector kernels that are too small to fill their pipes",
        "规模过小、流水未跑满的 Vector kernel",
    ),
    doc: Phrase(
        "Takes the types of vector kernel that matter to the computing time. A shape is launch-bound if it is short and no pipe works for 40% of its time. The fix, fewer and larger calls, removes up to 5 µs of each.",
        "选取在计算时间中占比可观的 Vector kernel 类型。耗时很短、且没有流水的占比达到 40% 的 shape 为启动瓶颈。优化即合并为更少、更大的调用，每次调用最多减少 5 µs。",
    ),
    settings: &[TYPE_SHARE],
    sheet: SHEET_BY_STANDING,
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
    require_pipes(cx)?;
    cx.require_shapes()?;
    let mut by_type: FxHashMap<Name, Nanos> = FxHashMap::default();
    shapes(cx).iter().for_each(|it| *by_type.entry(it.op_type).or_default() += it.time());
    let least = by_type.values().copied().sum::<Nanos>().scaled(cx.setting(&TYPE_SHARE));
    let selected = |it: &KernelShape| {
        matches!(it.measured.core, Core::Vector | Core::MixedVector)
            && by_type[&it.op_type] >= least
    };
    Ok(drafts(cx, &[Fault::LaunchBound], selected))
}
