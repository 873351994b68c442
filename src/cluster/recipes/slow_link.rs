//! `slow_link`: collectives of one type, size and width, among which one took strikingly long.

use std::collections::BTreeMap;

use anyhow::Result;

use super::spread::{Spread, table};
use super::{Dish, Input, TableName, group_name, last_and_first, type_of};
use crate::job::Meeting;
use crate::table::{Table, row};
use crate::text::{Text, text};

const OUTLIER_SIGMAS: f64 = 3.0;

pub fn run(input: &Input) -> Result<Dish> {
    let job = input.job;
    let last = |meeting: &Meeting| last_and_first(job, meeting)[0];
    let transmit = |meeting: &Meeting| job.duration(last(meeting)).0;
    let payload = |meeting: &Meeting| {
        meeting.seats.iter().find_map(|&seat| {
            input.ranks[&job.rank_in(seat).id].payloads.get(seat.collective as usize)?.as_ref()
        })
    };
    let mut buckets: BTreeMap<(&str, usize, u64), Vec<&Meeting>> = BTreeMap::new();
    for meeting in input.meetings()? {
        if let Some((_, bytes)) = payload(meeting) {
            buckets
                .entry((type_of(job, meeting), meeting.seats.len(), *bytes))
                .or_default()
                .push(meeting);
        }
    }
    input.require(
        !buckets.is_empty(),
        "the sizes of its collectives",
        "keep the trace or the database",
    )?;

    let mut odd = Vec::new();
    for (key, meetings) in buckets {
        let spread = Spread::of(meetings.iter().map(|meeting| transmit(meeting)));
        let farthest = (spread.marks[4] - spread.mean).max(spread.mean - spread.marks[0]);
        let offset = spread.deviation.filter(|&sigma| sigma > 0.0).map(|sigma| farthest / sigma);
        odd.extend(
            offset
                .filter(|&offset| offset > OUTLIER_SIGMAS)
                .map(|offset| (offset, key, spread, meetings)),
        );
    }
    odd.sort_by(|a, b| b.0.total_cmp(&a.0));
    odd.truncate(input.top(15));

    let mut lines = Vec::new();
    let mut operations = Table::new(
        "rankId groupName communicationTime opName opType dataType dataSize transmitTime relatedRanks".split(' '),
    );
    for (offset, (kind, width, bytes), spread, mut meetings) in odd {
        meetings.sort_by_key(|meeting| std::cmp::Reverse(transmit(meeting)));
        let [slowest, fastest] =
            [0, meetings.len() - 1].map(|end| job.rank_in(last(meetings[end])).id);
        lines.push((
            row![format!("{kind}{width}_{bytes}")],
            spread,
            row![offset, slowest, fastest],
        ));
        for meeting in meetings {
            let (name, group) = (job.names.text(meeting.name), group_name(job, meeting));
            let (data_type, shortest) = (payload(meeting).map(|p| p.0.as_str()), transmit(meeting));
            for &seat in &meeting.seats {
                let (rank, time) = (job.rank_in(seat).id, job.duration(seat).0);
                operations.push(row![
                    rank,
                    group.as_str(),
                    time,
                    name,
                    kind,
                    data_type,
                    bytes,
                    shortest,
                    width
                ]);
            }
        }
    }
    let summary = lines.first().map_or_else(
        || Text::new(
            "None found: no collective lies 3σ from others of its type and size, which takes 11 or more of them. `advisor all` compares the links themselves.",
            "未发现异常：没有通信算子偏离同类型、同数据量的算子 3σ 以上（至少需要 11 个样本）。`advisor all` 可直接比较各条链路。",
        ),
        |(key, spread, _)| {
            let [usual, longest] = [2, 4].map(|mark| crate::time::Nanos(spread.marks[mark] as i64));
            let key = &key[0];
            text!(
                "Collectives of the kind {key} vary the most: they take up to {longest}, against a median of {usual}.",
                "{key} 这类通信算子波动最大：最长 {longest}，中位数 {usual}。"
            )
        },
    );
    let sums =
        table(&["opTypeRelatedRanksDataSize"], &["offsetRatio", "maxRank", "minRank"], lines);
    let tables = vec![
        (TableName("SlowLinkSum", "slow_link_sum.csv"), sums),
        (TableName("SlowLinkOps", "slow_link_ops.csv"), operations),
    ];
    Ok(Dish { summary, tables })
}
