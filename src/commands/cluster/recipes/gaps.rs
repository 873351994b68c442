//! `free_analysis`: each rank's longest idle stretches, with their causes in the ledger.

use std::cmp::Reverse;

use anyhow::Result;

use super::{Input, RecipeOutput};
use crate::base::error::usage_error;
use crate::base::table::{Table, row};
use crate::base::text::{Phrase, Text, text};
use crate::base::time::Nanos;
use crate::commands::cluster::preview::{Column, Preview, RANK, Unit};
use crate::job::summary::{Gap, MAX_GAPS, MAX_GAPS_OF_A_STEP};

const SHOWN: [Column; 4] = [
    Column("rankId", Unit::Plain, RANK),
    Column("duration(us)", Unit::Us, Phrase("idle", "空闲")),
    Column("pytorchIdleTime(us)", Unit::Us, Phrase("between operators", "算子间隔")),
    Column("cannIdleTime(us)", Unit::Us, Phrase("between launches", "下发间隔")),
];

pub fn run(input: &Input) -> Result<RecipeOutput> {
    let (top, most) =
        (input.top(10), if input.step.is_some() { MAX_GAPS_OF_A_STEP } else { MAX_GAPS });
    if top > most {
        let cause = text!(
            "free_analysis lists at most {most} gaps of a rank here",
            "此时 free_analysis 对每个 rank 最多列出 {most} 段空闲"
        );
        let remedy = text!(
            "lower --top_num; `advisor all` accounts for all idle time",
            "请调小 --top_num；`advisor all` 可统计全部空闲时间"
        );
        return Err(usage_error(cause, remedy));
    }
    let gaps = input
        .ranks
        .iter()
        .flat_map(|(&rank, own)| own.gaps.iter().take(top).map(move |gap| (rank, gap)));
    let longest = gaps.clone().min_by_key(|(_, gap)| Reverse(gap.span.duration()));
    let remedy = text!(
        "keep kernel_details.csv, the trace or the database",
        "请保留 kernel_details.csv、trace 或数据库"
    );
    input.require(longest.is_some(), text!("a timeline with gaps", "含空闲段的时间线"), remedy)?;
    let mut table = Table::new(
        "rankId startTime(us) endTime(us) duration(us) pytorchIdleTime(us) cannIdleTime(us) reason"
            .split(' '),
    );
    let reasons = Vec::from_iter(gaps.clone().map(|(_, gap)| reason(gap)));
    for (rank, gap) in gaps {
        let (start, end, length) =
            (gap.span.start.to_string(), gap.span.end.to_string(), gap.span.duration());
        let [operators, launches] =
            [gap.between_operators, gap.between_launches].map(|t| t.map(Nanos::micros));
        table.push(row![rank, start, end, length.micros(), operators, launches, reason(gap).en]);
    }
    let summary = longest.map(|(rank, gap)| {
        let (length, reason) = (gap.span.duration(), reason(gap));
        text!(
            "The longest gap is {length}, on rank {rank}: {reason}.",
            "最长的空闲为 {length}，出现在 rank {rank}：{reason}。",
            reason
        )
    });
    let preview = Preview::largest_rows(&table, "duration(us)", &SHOWN).with_notes(&reasons);
    Ok(RecipeOutput::new(summary.unwrap_or_default(), preview).table(
        "FreeAnalysis",
        "free_analysis.csv",
        table,
    ))
}

fn reason(gap: &Gap) -> Text {
    let Some((cause, time)) = gap.cause else {
        return Text::new("it lies outside the steps", "不在任何 step 内");
    };
    let (label, call) =
        (Text::from(cause.label()), gap.call.as_ref().map(|call| format!(" ({call})")));
    let call = call.unwrap_or_default();
    text!("{time} of it is \"{label}\"{call}", "其中 {time} 为“{label}”{call}", label)
}
