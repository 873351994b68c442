//! `cluster_time_summary` and `cluster_time_compare_summary`: each rank's steps, by kind of time.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Input, RankStats, RecipeOutput, calls, is_complete, last_and_first, steps};
use crate::base::error::file_error;
use crate::base::stats::{ratio, round_to};
use crate::base::table::{Cell, Table, row};
use crate::base::text::{Phrase, text};
use crate::base::time::Nanos;
use crate::commands::cluster::preview::{Column, Preview, RANK, STEP, Unit, signed};
use crate::job::Job;

const METRICS: [&str; 10] = [
    "stepTime",
    "computation",
    "communicationNotOverlapComputation",
    "communicationOverlapComputation",
    "communication",
    "free",
    "communicationWaitStageTime",
    "communicationTransmitStageTime",
    "memory",
    "memoryNotOverlapComputationCommunication",
];
/// The step time, and the three metrics that divide it.
const HEADLINE: [usize; 4] = [0, 1, 2, 5];

const SHOWN: [Column; 7] = [
    Column("rank", Unit::Plain, RANK),
    Column("step", Unit::Plain, STEP),
    Column("stepTime", Unit::Us, Phrase("step time", "step 耗时")),
    Column("computation", Unit::Us, Phrase("computing", "计算")),
    Column(
        "communicationNotOverlapComputation",
        Unit::Us,
        Phrase("exposed communication", "未掩盖的通信"),
    ),
    Column("communicationWaitStageTime", Unit::Us, Phrase("waiting for peers", "等待其他 rank")),
    Column("free", Unit::Us, Phrase("free", "空闲")),
];

const CHANGES_SHOWN: [Column; 7] = [
    Column("rank", Unit::Plain, RANK),
    Column("step", Unit::Plain, STEP),
    Column("stepTimeDiff", Unit::Change, Phrase("step time", "step 耗时")),
    Column("computationDiff", Unit::Change, Phrase("computing", "计算")),
    Column(
        "communicationNotOverlapComputationDiff",
        Unit::Change,
        Phrase("exposed communication", "未掩盖的通信"),
    ),
    Column(
        "communicationWaitStageTimeDiff",
        Unit::Change,
        Phrase("waiting for peers", "等待其他 rank"),
    ),
    Column("freeDiff", Unit::Change, Phrase("free", "空闲")),
];

/// By step and rank, in µs.
type Lines = BTreeMap<(Option<i64>, u32), [Option<f64>; 10]>;

fn lines(job: &Job, ranks: &BTreeMap<u32, RankStats>) -> Lines {
    let mut stages: BTreeMap<(Option<i64>, u32), [Nanos; 2]> = BTreeMap::new();
    for collective in job.matches.iter().filter(|collective| is_complete(job, collective)) {
        let calls = calls(job, collective);
        let transmit = last_and_first(&calls)[0].duration;
        for call in calls {
            let sums = stages.entry((job.step_id(call.at), call.rank)).or_default();
            *sums = [sums[0] + (call.duration - transmit), sums[1] + transmit];
        }
    }
    let mut lines = Lines::new();
    for (rank, step) in steps(ranks) {
        let [computing, exposed, overlapped, communication, free, ..] =
            step.row.values.map(Option::unwrap_or_default);
        let length =
            step.marked.map_or(computing + exposed + free, |span| span.duration().micros());
        let stage =
            |index: usize| stages.get(&(step.row.id, rank)).map(|sums| sums[index].micros());
        let (copying, exposed_copying) = (step.copying.micros(), step.exposed_copying.micros());
        let free = round_to((free - exposed_copying).max(0.0), 3);
        let [a, b, c, d, e, f] =
            [length, computing, exposed, overlapped, communication, free].map(Some);
        lines.insert(
            (step.row.id, rank),
            [a, b, c, d, e, f, stage(0), stage(1), Some(copying), Some(exposed_copying)],
        );
    }
    lines
}

fn means(lines: &[[Option<f64>; 10]]) -> [Nanos; 4] {
    let mean = |metric: usize| {
        ratio(lines.iter().filter_map(|line| line[metric]).sum(), lines.len() as f64)
    };
    HEADLINE.map(|metric| Nanos::from_micros(mean(metric)))
}

pub fn run(input: &Input) -> Result<RecipeOutput> {
    let lines = lines(input.job, input.ranks);
    input.require(!lines.is_empty(), text!("device data", "设备侧数据"), super::SEE_INSPECT)?;
    let mut table = Table::new(["rank", "step"].into_iter().chain(METRICS));
    for (&(step, rank), values) in &lines {
        table.push(row![rank, step.unwrap_or(-1)].into_iter().chain(values.map(Cell::from)));
    }
    let [step, computing, exposed, free] = means(&Vec::from_iter(lines.into_values()));
    let summary = text!(
        "The mean step takes {step}: {computing} computing, {exposed} in exposed communication, {free} free.",
        "平均每个 step 耗时 {step}：计算 {computing}，未被掩盖的通信 {exposed}，空闲 {free}。"
    );
    let preview = Preview::first_rows(&table, &SHOWN);
    Ok(RecipeOutput::new(summary, preview).table(
        "ClusterTimeSummary",
        "cluster_time_summary.csv",
        table,
    ))
}

pub fn compare(input: &Input) -> Result<RecipeOutput> {
    let base = input.baseline.map(|(job, ranks)| lines(job, ranks)).unwrap_or_default();
    let headers =
        METRICS.iter().flat_map(|metric| ["", "Base", "Diff"].map(|end| format!("{metric}{end}")));
    let mut table = Table::new(["rank".to_owned(), "step".to_owned()].into_iter().chain(headers));
    let mut differences = Vec::new();
    for (key @ (step, rank), values) in lines(input.job, input.ranks) {
        let before = base.get(&key).copied().unwrap_or_default();
        let change: [_; 10] = std::array::from_fn(|m| Some(round_to(values[m]? - before[m]?, 3)));
        let cells =
            (0..METRICS.len()).flat_map(|m| [values[m], before[m], change[m]].map(Cell::from));
        table.push(row![rank, step.unwrap_or(-1)].into_iter().chain(cells));
        differences.extend(change[0].map(|_| change));
    }
    if differences.is_empty() {
        let remedy = text!(
            "capture the same ranks and steps in both, or run `compare` on one rank of each",
            "请在两侧采集相同的 rank 和 step，或各取一个 rank 用 `compare` 比对"
        );
        return Err(file_error(
            input.path,
            text!("it shares no rank and step with --bp", "它与 --bp 没有相同的 rank 和 step"),
            remedy,
        ));
    }
    let [step, computing, exposed, free] = means(&differences).map(signed);
    let summary = text!(
        "Against the baseline the mean step changes by {step}: computing {computing}, exposed communication {exposed}, free {free}.",
        "与基准相比，平均每个 step 变化 {step}：计算 {computing}，未被掩盖的通信 {exposed}，空闲 {free}。"
    );
    let file = "cluster_time_compare_summary.csv";
    let preview = Preview::largest_rows(&table, "stepTimeDiff", &CHANGES_SHOWN);
    Ok(RecipeOutput::new(summary, preview).table("ClusterTimeCompareSummary", file, table))
}
