//! `hccl_sum`: durations of collectives by type, and the longest ones.

use std::collections::BTreeMap;

use anyhow::Result;

use super::spread::{Durations, Spread, overall_and_by_rank, preview, table};
use super::{Input, RecipeOutput, calls, group_name, last_and_first};
use crate::base::table::{Table, row};
use crate::base::text::{Phrase, text};
use crate::base::time::Nanos;
use crate::commands::cluster::preview::{Column, RANK, Unit};

const SHOWN: [Column; 2] =
    [Column("OpType", Unit::Plain, Phrase("type", "类型")), Column("Rank", Unit::Plain, RANK)];

pub fn run(input: &Input) -> Result<RecipeOutput> {
    let job = input.job;
    let (mut by_type, mut longest, mut groups) = (Durations::new(), Vec::new(), BTreeMap::new());
    for collective in input.collectives()? {
        let calls = calls(job, collective);
        let of_type = by_type.entry([job.name_of(collective).op_type]).or_default();
        calls.iter().for_each(|call| of_type.entry(call.rank).or_default().push(call.duration.0));
        let spread = Spread::of(calls.iter().map(|call| call.duration.0));
        let [last, first] = last_and_first(&calls);
        longest.push((row![job.names.text(collective.name)], spread, row![last.rank, first.rank]));
        groups.entry(collective.group).or_insert_with(|| group_name(job, collective));
    }
    longest.sort_by(|a, b| b.1.mean.total_cmp(&a.1.mean));
    longest.truncate(input.top(15));
    let (name, mean, last) = (&longest[0].0[0], Nanos(longest[0].1.mean as i64), &longest[0].2[0]);
    let summary = text!(
        "The longest collective is {name}: {mean} on average, and shortest on rank {last}.",
        "耗时最长的通信算子是 {name}：平均 {mean}，在 rank {last} 上最短。"
    );

    let [overall, by_rank] = overall_and_by_rank(by_type);
    let mut names = Table::new(["GroupName", "GroupId", "Ranks"]);
    for (hash, name) in groups {
        let users: Vec<String> =
            job.topology.groups[&hash].users.iter().map(u32::to_string).collect();
        names.push(row![name, format!("{:03}", hash % 1000), users.join(";")]);
    }
    let longest = table(&["OpName"], &["MinRank", "MaxRank"], longest);
    let by_rank = table(&["OpType"], &["Rank"], by_rank);
    Ok(RecipeOutput::new(summary, preview(&by_rank, &SHOWN))
        .table("HcclAllRankStats", "all_stats.csv", table(&["OpType"], &[], overall))
        .table("HcclPerRankStats", "rank_stats.csv", by_rank)
        .table("HcclTopOpStats", "top_op_stats.csv", longest)
        .table("HcclGroupNameMap", "group_name_map.csv", names))
}
