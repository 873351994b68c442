//! `computational_op_masking`: how much of each kind of group's communication no kernel hides.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Input, RecipeOutput, steps};
use crate::base::stats::round_to;
use crate::base::table::{Table, row};
use crate::base::text::{Phrase, percent, text};
use crate::base::time::Nanos;
use crate::commands::cluster::preview::{Column, Preview, RANK, STEP, Unit};

const SHOWN: [Column; 6] = [
    Column("parallelType", Unit::Plain, Phrase("group", "通信域")),
    Column("rankId", Unit::Plain, RANK),
    Column("stepId", Unit::Plain, STEP),
    Column("totalCommunicationOperatorTime", Unit::Ns, Phrase("communication", "通信")),
    Column("totalTimeWithoutCommunicationBlackout", Unit::Ns, Phrase("exposed", "未掩盖")),
    Column("ratioOfUnmaskedCommunication", Unit::Share, Phrase("of the step", "占 step")),
];

pub fn run(input: &Input) -> Result<RecipeOutput> {
    let mut table = Table::new([
        "stepId",
        "parallelType",
        "stepStartTime",
        "stepEndTime",
        "totalCommunicationOperatorTime",
        "timeRatioOfStepCommunicationOperator",
        "totalTimeWithoutCommunicationBlackout",
        "ratioOfUnmaskedCommunication",
        "rankId",
    ]);
    let (mut worst, all_kinds) =
        (None, input.options.kinds.clone().unwrap_or_else(|| every_kind(input)));
    for (rank, step) in steps(input.ranks) {
        let span = step.marked.unwrap_or(step.window);
        for kinds in &all_kinds {
            let is_wanted = |kind| kinds.contains(kind);
            let parts = step.communicating.iter().filter(|part| part.kinds.iter().any(is_wanted));
            let time: Nanos = parts.clone().map(|part| part.time).sum();
            let exposed: Nanos = parts.map(|part| part.exposed).sum();
            let [share, exposed_share] =
                [time, exposed].map(|time| round_to(time.share_of(span.duration()), 5));
            if time.is_positive() {
                let name = kinds.join("+");
                let head = row![step.row.id, name.as_str(), span.start.0, span.end.0];
                table.push([head, row![time.0, share, exposed.0, exposed_share, rank]].concat());
                worst = worst.max(Some((exposed, percent(exposed_share), name, rank)));
            }
        }
    }
    let (what, remedy) = match input.options.kinds {
        Some(_) => (
            text!("collectives in groups of these kinds", "这些类型的通信域中的通信算子"),
            text!(
                "leave out --parallel_types to see the kinds; their names are in profiler_metadata.json",
                "去掉 --parallel_types 即可看到全部类型，其名称来自 profiler_metadata.json"
            ),
        ),
        None => (
            text!("collectives on a timeline", "带时间线的通信算子"),
            text!(
                "keep kernel_details.csv, the trace or the database",
                "请保留 kernel_details.csv、trace 或数据库"
            ),
        ),
    };
    input.require(worst.is_some(), what, remedy)?;
    let (exposed, share, name, rank) = worst.unwrap_or_default();
    let summary = text!(
        "The most exposed communication is that of {name} on rank {rank}: {exposed}, {share} of its step.",
        "未被掩盖最多的是 rank {rank} 上的 {name} 通信：{exposed}，占该 step 的 {share}。"
    );
    let file = "computational_operator_masking_linearity.csv";
    let preview = Preview::largest_rows(&table, "totalTimeWithoutCommunicationBlackout", &SHOWN);
    Ok(RecipeOutput::new(summary, preview).table(
        "ComputationalOperatorMaskingLinearity",
        file,
        table,
    ))
}

/// The Python tool's rows, which scripts look for, and then every other kind that the ranks use.
fn every_kind(input: &Input) -> Vec<Vec<String>> {
    const USUAL: [&str; 6] = ["edp", "dp", "ep", "pp", "mp", "tp"];
    let parts = steps(input.ranks).flat_map(|(_, step)| &step.communicating);
    let others = BTreeSet::from_iter(parts.flat_map(|part| &part.kinds).map(String::as_str));
    let single = USUAL.into_iter().chain(others.into_iter().filter(|kind| !USUAL.contains(kind)));
    [vec!["dp".into(), "edp".into()]]
        .into_iter()
        .chain(single.map(|kind| vec![kind.into()]))
        .collect()
}
