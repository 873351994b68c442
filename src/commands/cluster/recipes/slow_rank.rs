//! `slow_rank`: each collective votes for a rank that spent strikingly little time in it. Votes
//! need four ranks and ignore size, so the waiting that each rank caused is summed as well.
//! A rank is not charged for a delay that it only passes on, nor for one between pipeline stages.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::spread::{Spread, table};
use super::{Call, Input, RecipeOutput, calls, group_name, is_complete, last_and_first};
use crate::analysis::Cause;
use crate::base::table::{Table, row};
use crate::base::text::{Phrase, Text, counted, percent, ranges, text};
use crate::base::time::Nanos;
use crate::commands::cluster::preview::{Column, Preview, RANK, Unit};
use crate::job::{Culprit, Job, waits};

/// One-sided 99.5% critical values of Dixon's test, by sample size. Sizes between are interpolated.
#[rustfmt::skip]
const CRITICAL: [(usize, f64); 36] = [
    (4, 0.920), (5, 0.823), (6, 0.744), (7, 0.680), (8, 0.723), (9, 0.676), (10, 0.638), (11, 0.707),
    (12, 0.675), (13, 0.649), (14, 0.672), (15, 0.649), (16, 0.629), (17, 0.611), (18, 0.595),
    (19, 0.580), (20, 0.568), (21, 0.556), (22, 0.545), (23, 0.536), (24, 0.526), (25, 0.519),
    (26, 0.510), (27, 0.503), (28, 0.496), (29, 0.489), (30, 0.484), (32, 0.473), (40, 0.439),
    (48, 0.414), (60, 0.388), (64, 0.382), (70, 0.372), (80, 0.360), (90, 0.350), (100, 0.341),
];

/// A rank is called slow from this share of the steps' time, as in the check of the same name.
const SLOW_SHARE: f64 = 0.03;

const SHOWN: [Column; 3] = [
    Column("rankId", Unit::Plain, RANK),
    Column("waitCausedNs", Unit::Ns, Phrase("waiting caused", "造成的等待")),
    Column("slowAffectCount", Unit::Plain, Phrase("votes", "得票")),
];

pub fn run(input: &Input) -> Result<RecipeOutput> {
    let job = input.job;
    let mut collectives = input.collectives()?;
    collectives.retain(|it| it.participants.len() > 1);
    let remedy = text!(
        "capture the same steps on two or more ranks of a group",
        "请在同一通信域的至少两个 rank 上采集相同的 step"
    );
    input.require(
        !collectives.is_empty(),
        text!("a collective in common with another", "与其他 rank 共同参与的通信算子"),
        remedy,
    )?;
    // By rank: the waiting that it caused, and its votes.
    let (mut blame, mut voting) = (BTreeMap::<u32, (Nanos, usize)>::new(), Vec::new());
    let (origins, mut between_stages) = (origins(job), Nanos::ZERO);
    for collective in collectives.into_iter().filter(|collective| is_complete(job, collective)) {
        let mut calls = calls(job, collective);
        let [last, first] = last_and_first(&calls);
        let (wait, is_send) =
            (first.duration - last.duration, job.name_of(collective).is_point_to_point);
        match culprit(job, &origins, last, first) {
            None => between_stages += wait,
            Some(rank) if !is_send => blame.entry(rank).or_default().0 += wait,
            Some(_) => {}
        }
        if is_send {
            continue;
        }
        calls.sort_unstable_by_key(|call| (call.duration, call.rank));
        let durations: Vec<i64> = calls.iter().map(|call| call.duration.0).collect();
        let slow = &calls[..low_outliers(&durations)];
        slow.iter().for_each(|call| blame.entry(call.rank).or_default().1 += 1);
        if !slow.is_empty() {
            let ranks: Vec<String> = slow.iter().map(|call| call.rank.to_string()).collect();
            let (name, start) = (job.names.text(collective.name), job.timing(last.at).span.start.0);
            let key = row![ranks.join(","), name, group_name(job, collective), start];
            voting.push((key, Spread::of(durations), Vec::new()));
        }
    }
    let mut ranked = Vec::from_iter(blame.into_iter().filter(|it| it.1 != Default::default()));
    ranked.sort_by_key(|&(_, blame)| Reverse(blame));
    let by_one_rank = ranked.first().map_or(Nanos::ZERO, |&(_, (wait, _))| wait);
    let stages = describe_stages(job, between_stages).filter(|_| between_stages > by_one_rank);
    let summary = stages.unwrap_or_default().then(match ranked.first() {
        Some(&(rank, (wait, votes))) => describe_rank(input, rank, wait, votes),
        None => {
            Text::new("No rank keeps its peers waiting.", "没有任何 rank 使同组的其他 rank 等待。")
        }
    });
    let mut ranks = Table::new(["rankId", "slowAffectCount", "waitCausedNs"]);
    ranked.into_iter().for_each(|(rank, (wait, votes))| ranks.push(row![rank, votes, wait.0]));
    let operations = table(&["SlowRank", "OpName", "GroupName", "Timestamp"], &[], voting);
    Ok(RecipeOutput::new(summary, Preview::first_rows(&ranks, &SHOWN))
        .table("SlowRank", "rank_stats.csv", ranks)
        .table("SlowOpStats", "slow_op_stats.csv", operations))
}

/// By position among the job's collectives: where the delay began, for those in counted steps.
fn origins(job: &Job) -> FxHashMap<usize, Culprit> {
    let mut waits = waits(job);
    waits.retain(|wait| wait.on != Culprit::Nobody);
    // The longest wait comes last, and so decides.
    waits.sort_by_key(|wait| wait.time);
    waits.into_iter().map(|wait| (wait.matched, wait.on)).collect()
}

/// The rank to charge for the first arrival's wait. `None` if it waits for another stage.
fn culprit(job: &Job, origins: &FxHashMap<usize, Culprit>, last: Call, first: Call) -> Option<u32> {
    let position = job.rank_in(last.at).matches[last.at.collective as usize];
    let same_stage = job.topology.stage_of(last.rank) == job.topology.stage_of(first.rank);
    origins.get(&position).map_or(same_stage.then_some(last.rank), |origin| origin.rank())
}

fn describe_stages(job: &Job, waiting: Nanos) -> Option<Text> {
    let computing = |&id: &u32| job.mean(job.rank(id)?, |step| step.ledger[Cause::Compute]);
    let stages = job.topology.stages().into_iter();
    let (stage, ranks) = stages.max_by_key(|(_, ranks)| ranks.iter().map(computing).max())?;
    let ranks = ranges(&ranks);
    Some(text!(
        "Most of the waiting, {waiting} in all, is between pipeline stages, and stage {stage} (ranks {ranks}) computes longest.",
        "大部分等待（合计 {waiting}）发生在流水线并行的各 stage 之间，其中 stage {stage}（rank {ranks}）的计算时间最长。"
    ))
}

fn describe_rank(input: &Input, rank: u32, wait: Nanos, count: usize) -> Text {
    let steps = if input.step.is_some() { 1 } else { input.job.steps.len() };
    let share = input.job.share(wait.per(steps));
    if share < SLOW_SHARE {
        let share = percent(share);
        return text!(
            "No single rank is slow: the most waiting that one causes is {wait} in all, {share} of the time.",
            "没有单独的慢卡：单个 rank 造成的等待最多合计 {wait}，占总时间的 {share}。"
        );
    }
    let votes = counted(count, "vote");
    let voted = (count > 0).then(|| text!("It has {votes}.", "得 {count} 票。"));
    text!(
        "Rank {rank} causes the most waiting: {wait} in all.",
        "rank {rank} 造成的等待最多：合计 {wait}。"
    )
    .then(voted.unwrap_or_default())
}

/// How many of the sorted values, from the lowest, are outliers.
fn low_outliers(sorted: &[i64]) -> usize {
    let count = sorted.len();
    let Some(above) = CRITICAL.iter().position(|&(size, _)| size >= count) else {
        let spread = Spread::of(sorted.iter().copied());
        let reach = 3.0 * spread.deviation.unwrap_or(0.0);
        let low = sorted.partition_point(|&value| (value as f64) < spread.mean - reach);
        return low.max(usize::from(spread.marks[4] > spread.mean + reach));
    };
    if sorted.chunk_by(i64::eq).count() <= 3 {
        return 0;
    }
    let ((smaller, from), (larger, to)) = (CRITICAL[above.saturating_sub(1)], CRITICAL[above]);
    let critical = to + (from - to) * (larger - count) as f64 / (larger - smaller).max(1) as f64;
    let (neighbour, trimmed) = match count {
        ..8 => (1, 0),
        8..11 => (1, 1),
        11..14 => (2, 1),
        _ => (2, 2),
    };
    let (gap, range) = (sorted[neighbour] - sorted[0], sorted[count - 1 - trimmed] - sorted[0]);
    usize::from(gap as f64 > critical * range as f64)
}

#[cfg(test)]
mod tests {
    use super::low_outliers;

    #[test]
    fn a_vote_needs_a_gap_beyond_the_critical_ratio() {
        assert_eq!(low_outliers(&[0, 93, 96, 100]), 1);
        assert_eq!(low_outliers(&[0, 91, 96, 100]), 0);
        assert_eq!(low_outliers(&[0, 99, 100]), 0);
        assert_eq!(low_outliers(&[0, 99, 100, 100]), 0);
        // For 36 values the critical ratio lies halfway between 0.473 and 0.439.
        let sample = |third| [vec![0, 1, third], vec![1000; 33]].concat();
        assert_eq!((low_outliers(&sample(457)), low_outliers(&sample(455))), (1, 0));
    }

    #[test]
    fn a_large_group_votes_by_three_sigma() {
        assert_eq!(low_outliers(&[vec![0, 1], vec![1000; 126]].concat()), 2);
        assert_eq!(low_outliers(&Vec::from_iter(0..128)), 0);
    }
}
