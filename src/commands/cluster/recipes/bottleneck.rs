//! `communication_bottleneck`: for one rank's longest collectives, who came last and why.

use std::cmp::Reverse;

use anyhow::Result;

use super::{Call, Input, RecipeOutput, calls, last_and_first};
use crate::analysis::Cause;
use crate::base::error::usage_error;
use crate::base::table::{Table, row};
use crate::base::text::{Phrase, Text, percent, ranges, text};
use crate::commands::cluster::preview::{Column, DURATION, NAME, Preview, Unit};
use crate::job::{Job, differences};

/// Calls that differ by less than this share of the longest have no slow rank.
const EVEN_WITHIN: f64 = 0.05;

const SHOWN: [Column; 4] = [
    Column("communicationOp", Unit::Plain, NAME),
    Column("duration(us)", Unit::Us, DURATION),
    Column("slowRankId", Unit::Plain, Phrase("last rank", "最晚的 rank")),
    Column("fastRankId", Unit::Plain, Phrase("first rank", "最早的 rank")),
];

pub fn run(input: &Input) -> Result<RecipeOutput> {
    let job = input.job;
    let id = input.options.rank.unwrap_or(job.ranks[0].id);
    let own_call = |collective| {
        Some((calls(job, collective).into_iter().find(|call| call.rank == id)?, collective))
    };
    let mut own: Vec<_> = input.collectives()?.into_iter().filter_map(own_call).collect();
    if own.is_empty() {
        let ranks = ranges(&Vec::from_iter(input.ranks.keys().copied()));
        let cause =
            text!("rank {id} has no collectives here", "rank {id} 在所选范围内没有通信算子");
        return Err(usage_error(
            cause,
            text!("give --rank_id one of {ranks}", "--rank_id 可选：{ranks}"),
        ));
    }
    own.sort_by_key(|(call, _)| Reverse(call.duration));
    own.truncate(input.top(10));
    let mut table = Table::new(
        "startTime(us) endTime(us) duration(us) communicationOp slowRankId fastRankId reason"
            .split(' '),
    );
    let (mut summary, mut reasons) = (None, Vec::new());
    for (Call { duration: length, at, .. }, collective) in own {
        let [last, first] = last_and_first(&calls(job, collective));
        let uneven = (first.duration - last.duration).share_of(first.duration) >= EVEN_WITHIN;
        let limit = percent(EVEN_WITHIN);
        let reason = match collective.participants.len() {
            1 => Text::new("No other captured rank takes part.", "没有其他已采集的 rank 参与。"),
            _ if uneven => why_late(job, last, first),
            _ => text!(
                "The captured ranks spend the same time in it, within {limit}.",
                "各已采集 rank 的耗时相差不到 {limit}。"
            ),
        };
        let (span, name) = (job.timing(at).span, job.names.text(collective.name));
        let [slow, fast] = [last, first].map(|call| uneven.then_some(call.rank));
        let (start, end) = (span.start.to_string(), span.end.to_string());
        table.push(row![start, end, length.micros(), name, slow, fast, reason.en.as_str()]);
        summary.get_or_insert_with(|| {
            text!(
                "The longest collective of rank {id} is {name}, at {length}.",
                "rank {id} 耗时最长的通信算子是 {name}，耗时 {length}。"
            )
            .then(reason.clone())
        });
        reasons.push(reason);
    }
    let output = RecipeOutput::new(
        summary.unwrap_or_default(),
        Preview::first_rows(&table, &SHOWN).with_notes(&reasons),
    );
    Ok(output.table("CommunicationBottleneck", "communication_bottleneck.csv", table))
}

/// Compares what the two ranks did since their group's previous collective.
fn why_late(job: &Job, last: Call, first: Call) -> Text {
    let (slow, fast) = (job.timing(last.at), job.timing(first.at));
    let (computed, idled) =
        (slow.computed_before - fast.computed_before, slow.idled_before - fast.idled_before);
    let (id, lateness) = (last.rank, first.duration - last.duration);
    let opening = text!("Rank {id} arrives {lateness} late.", "rank {id} 迟到 {lateness}。");
    if computed.max(idled) < lateness.per(4) {
        return opening.then(Text::new(
            "Its own work just before does not explain that: it was held up earlier, or its timeline is missing.",
            "它在此之前的自身工作无法解释这一点：可能更早就已被拖慢，或缺少其时间线。",
        ));
    }
    let on_device = computed >= idled;
    let cause = match on_device {
        true => text!(
            "Device bound: before it, it computes {computed} longer.",
            "设备侧瓶颈：此前它的计算多花了 {computed}。"
        ),
        false => text!(
            "Host bound: before it, its device is idle {idled} longer.",
            "Host 侧瓶颈：此前它的设备多空闲了 {idled}。"
        ),
    };
    let wanted = |cause| (cause == Cause::Compute) == on_device;
    let differing = differences(job, job.rank_in(last.at), &[job.rank_in(first.at)], wanted);
    let names = differing.iter().take(3).map(|row| row.name).collect::<Vec<_>>().join(", ");
    let most =
        text!("Over the step it differs most in {names}.", "整个 step 中差异最大的是 {names}。");
    opening.then(cause).then(if names.is_empty() { Text::default() } else { most })
}
