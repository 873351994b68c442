//! `slow_link`: collectives of one type, size and width, among which one took strikingly long.

use std::collections::BTreeMap;

use anyhow::Result;

use super::spread::{Line, Spread, preview, table};
use super::{Call, Input, RecipeOutput, calls, group_name, last_and_first};
use crate::base::table::{Table, row};
use crate::base::text::{Phrase, Text, text};
use crate::base::time::Nanos;
use crate::commands::cluster::preview::{Column, Unit};
use crate::job::{Job, MatchedCollective};

const OUTLIER_SIGMAS: f64 = 3.0;

/// The type, the number of ranks and the size in bytes.
type Key<'a> = (&'a str, usize, u64);

const SHOWN: [Column; 2] = [
    Column(
        "opTypeRelatedRanksDataSize",
        Unit::Plain,
        Phrase("type, ranks and bytes", "类型、rank 数和字节数"),
    ),
    Column("maxRank", Unit::Plain, Phrase("slowest rank", "最慢的 rank")),
];

pub fn run(input: &Input) -> Result<RecipeOutput> {
    let job = input.job;
    let mut outliers = Vec::new();
    for (key, collectives) in buckets(input)? {
        let spread = Spread::of(collectives.iter().map(|it| shortest(job, it).duration.0));
        let farthest = (spread.marks[4] - spread.mean).max(spread.mean - spread.marks[0]);
        let offset = spread.deviation.filter(|&sigma| sigma > 0.0).map(|sigma| farthest / sigma);
        if let Some(offset) = offset.filter(|&offset| offset > OUTLIER_SIGMAS) {
            outliers.push((offset, key, spread, collectives));
        }
    }
    outliers.sort_by(|a, b| b.0.total_cmp(&a.0));
    outliers.truncate(input.top(15));

    let mut lines = Vec::new();
    let mut operations = Table::new(
        "rankId groupName communicationTime opName opType dataType dataSize transmitTime relatedRanks".split(' '),
    );
    for (offset, (kind, width, bytes), spread, mut collectives) in outliers {
        collectives.sort_by_cached_key(|it| std::cmp::Reverse(shortest(job, it).duration));
        let ends = [0, collectives.len() - 1].map(|end| shortest(job, collectives[end]).rank);
        lines.push((
            row![format!("{kind}{width}_{bytes}")],
            spread,
            row![offset, ends[0], ends[1]],
        ));
        for collective in collectives {
            let (name, group) = (job.names.text(collective.name), group_name(job, collective));
            let data_type = payload(input, collective).map(|payload| payload.0.as_str());
            let shared =
                row![name, kind, data_type, bytes, shortest(job, collective).duration.0, width];
            for Call { rank, duration, .. } in calls(job, collective) {
                operations.push([row![rank, group.as_str(), duration.0], shared.clone()].concat());
            }
        }
    }
    let summary = summary(lines.first());
    let sums =
        table(&["opTypeRelatedRanksDataSize"], &["offsetRatio", "maxRank", "minRank"], lines);
    let output = RecipeOutput::new(summary, preview(&sums, &SHOWN));
    let output = output.table("SlowLinkSum", "slow_link_sum.csv", sums);
    Ok(output.table("SlowLinkOps", "slow_link_ops.csv", operations))
}

fn shortest(job: &Job, collective: &MatchedCollective) -> Call {
    last_and_first(&calls(job, collective))[0]
}

/// The data type and the size in bytes.
fn payload<'a>(input: &'a Input, collective: &MatchedCollective) -> Option<&'a (String, u64)> {
    let of_rank = |call: &Call| input.ranks[&call.rank].payloads.get(call.at.collective as usize);
    calls(input.job, collective).iter().find_map(|call| of_rank(call)?.as_ref())
}

fn buckets<'a>(input: &'a Input) -> Result<BTreeMap<Key<'a>, Vec<&'a MatchedCollective>>> {
    let mut buckets: BTreeMap<Key, Vec<_>> = BTreeMap::new();
    for collective in input.collectives()? {
        let Some(&(_, bytes)) = payload(input, collective) else { continue };
        let key = (input.job.name_of(collective).op_type, collective.participants.len(), bytes);
        buckets.entry(key).or_default().push(collective);
    }
    let remedy = text!("keep the trace or the database", "请保留 trace 或数据库");
    input
        .require(
            !buckets.is_empty(),
            text!("the sizes of its collectives", "通信算子的数据量"),
            remedy,
        )
        .map(|()| buckets)
}

fn summary(worst: Option<&Line>) -> Text {
    let Some((key, spread, _)) = worst else {
        return Text::new(
            "None found: no collective lies 3σ from others of its type and size, which takes 11 or more of them. `advisor all` compares the links themselves.",
            "未发现异常：没有通信算子偏离同类型、同数据量的算子 3σ 以上（至少需要 11 个样本）。`advisor all` 可直接比较各条链路。",
        );
    };
    let (key, [usual, longest]) = (&key[0], [2, 4].map(|mark| Nanos(spread.marks[mark] as i64)));
    text!(
        "Collectives of the kind {key} vary the most: they take up to {longest}, against a median of {usual}.",
        "{key} 这类通信算子波动最大：最长 {longest}，中位数 {usual}。"
    )
}
