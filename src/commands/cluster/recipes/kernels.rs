//! `compute_op_sum`: kernel durations by type and by name.

use anyhow::Result;

use super::spread::{Durations, Spread, largest_sum_first, overall_and_by_rank, preview, table};
use super::{Input, RecipeOutput};
use crate::base::table::row;
use crate::base::text::{Phrase, percent, text};
use crate::commands::cluster::preview::{Column, RANK, Unit};

const SHOWN: [Column; 3] = [
    Column("OpType", Unit::Plain, Phrase("type", "类型")),
    Column("TaskType", Unit::Plain, Phrase("core", "核类型")),
    Column("Rank", Unit::Plain, RANK),
];

pub fn run(input: &Input) -> Result<RecipeOutput> {
    let (mut by_type, mut by_name) = (Durations::new(), Vec::new());
    for (&rank, stats) in input.ranks {
        for (kind, durations) in &stats.kernels {
            let types =
                [&kind.op_type, &kind.core].map(|text| if text.is_empty() { "N/A" } else { text });
            by_type.entry(types).or_default().entry(rank).or_default().extend(durations);
            if input.options.by_name {
                let shapes = match kind.input_shapes.as_str() {
                    "" => "N/A".to_owned(),
                    shapes => format!("\"{shapes}\""),
                };
                let key = row![kind.name.as_str(), types[0], types[1], shapes];
                by_name.push((key, Spread::of(durations.iter().copied()), row![rank]));
            }
        }
    }
    let remedy = text!(
        "keep kernel_details.csv, the trace or the database",
        "请保留 kernel_details.csv、trace 或数据库"
    );
    input.require(!by_type.is_empty(), text!("kernels", "kernel"), remedy)?;
    let [overall, by_rank] = overall_and_by_rank(by_type);
    let (name, time) = (&overall[0].0[0], overall[0].1.total());
    let share =
        percent(overall[0].1.sum / overall.iter().map(|line| line.1.sum).sum::<f64>().max(1.0));
    let summary = text!(
        "Kernels of type {name} take the most time: {time} over all ranks, {share} of all kernel time.",
        "{name} 类型的 kernel 耗时最多：所有 rank 合计 {time}，占 kernel 总耗时的 {share}。"
    );
    let columns = ["OpName", "OpType", "TaskType", "InputShapes"];
    let by_rank = table(&columns[1..3], &["Rank"], by_rank);
    let output = RecipeOutput::new(summary, preview(&by_rank, &SHOWN))
        .table("ComputeOpAllRankStats", "all_stats.csv", table(&columns[1..3], &[], overall))
        .table("ComputeOpPerRankStatsByOpType", "rank_stats_by_optype.csv", by_rank);
    if !input.options.by_name {
        return Ok(output);
    }
    let by_name = table(&columns, &["Rank"], largest_sum_first(by_name));
    Ok(output.table("ComputeOpPerRankStatsByOpName", "rank_stats_by_opname.csv", by_name))
}
