use super::judged::{row, shapes};
use super::prelude::*;
use crate::analysis::{KernelShape, harness, is_benchmark};
use crate::base::text::shell_word;

pub const CHECK: Check = Check {
    family: Family::General,
    category: Phrase("Kernel Benchmark", "单算子测试"),
    summary: Phrase(
        "A capture that times a few kernels, which `kernels` suits better",
        "只测试少数 kernel 的采集，更适合用 `kernels` 分析",
    ),
    doc: Phrase(
        "Fires for a capture without collectives that has at most 16 types of kernel, if it times one type, or up to four that each run once in a step. The time between its kernels is the harness's, so advice on the host seldom matters. It has no price.",
        "采集中没有通信算子、kernel 类型不超过 16 种，且被测的只有一种类型（或不超过四种、每种在每个 step 中只执行一次）时触发。kernel 之间的时间属于测试程序本身，Host 侧的建议通常无关紧要。不估算收益。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

fn run(cx: &Context) -> Drafts {
    const MOST_TIMED: usize = 4;
    cx.require_kernels()?;
    let (all, steps) = (shapes(cx), cx.analysis.steps.counted);
    let loads_data = cx.analysis.steps.mean_ledger()[Cause::IdleDataloader].is_positive();
    if loads_data || !is_benchmark(cx.profile) {
        return Ok(Vec::new());
    }
    let timed = all.iter().zip(harness(cx.profile, all)).filter(|(_, serves)| !serves);
    let timed: Vec<&KernelShape> = timed.map(|(shape, _)| shape).collect();
    let types = rustc_hash::FxHashSet::from_iter(timed.iter().map(|it| it.label(cx.profile))).len();
    let is_once_a_step = steps > 1 && timed.iter().all(|shape| shape.calls.len() <= steps);
    if types > 1 && !(types <= MOST_TIMED && is_once_a_step) {
        return Ok(Vec::new());
    }
    let title = Phrase(
        "This looks like a kernel benchmark, which `msprof-analyze kernels` suits better",
        "这份采集像是单算子测试，更适合用 `msprof-analyze kernels` 分析",
    );
    let detail = Phrase(
        "The time between its kernels belongs to the harness. `kernels` leaves that out, with warm-up and the making of inputs.",
        "kernel 之间的时间属于测试程序本身。`kernels` 会排除这部分时间，以及预热和构造输入的 kernel。",
    );
    let advice = Phrase(
        "Run `kernels` on it. Add -bp and an earlier capture to see whether a change made it faster.",
        "请对它运行 `kernels`；加上 -bp 和修改前的采集，即可判断是否变快。",
    );
    Draft::new(title, detail, timed.iter().map(|shape| row(cx, shape)))
        .advise([advice])
        .snippet(Some(format!("msprof-analyze kernels -d {}", shell_word(&cx.profile.info.path))))
        .blame(None)
        .triggered(true)
        .into_drafts()
}
