//! `cann_api_sum`: durations of CANN calls by name.

use std::collections::BTreeMap;

use anyhow::Result;

use super::spread::Spread;
use super::{Input, RecipeOutput};
use crate::base::stats::{median, ratio, round_to};
use crate::base::table::{Table, row};
use crate::base::text::{Phrase, percent, text};
use crate::commands::cluster::preview::{
    CALLS, Column, LONGEST, MEAN, NAME, Preview, RANK, TOTAL, Unit,
};

/// One rank's calls of one name.
struct Calls<'a> {
    rank: u32,
    spread: Spread,
    durations: &'a [i64],
}

const SHOWN: [Column; 7] = [
    Column("name", Unit::Plain, NAME),
    Column("rank", Unit::Plain, RANK),
    Column("totalCount", Unit::Plain, CALLS),
    Column("totalTimeNs", Unit::Ns, TOTAL),
    Column("durationRatio", Unit::Percent, Phrase("share", "占比")),
    Column("averageNs", Unit::Ns, MEAN),
    Column("maxNs", Unit::Ns, LONGEST),
];

pub fn run(input: &Input) -> Result<RecipeOutput> {
    let mut by_name: BTreeMap<&str, Vec<Calls>> = BTreeMap::new();
    let mut by_rank = Table::new(
        "name durationRatio totalTimeNs totalCount averageNs minNs Q1Ns medNs Q3Ns maxNs stdev rank".split(' '),
    );
    for (&rank, stats) in input.ranks {
        let mut own: Vec<_> =
            stats.calls.iter().map(|(name, all)| (name, Spread::of(all.clone()), all)).collect();
        own.sort_by(|a, b| b.1.sum.total_cmp(&a.1.sum));
        let total: f64 = own.iter().map(|calls| calls.1.sum).sum();
        for (name, spread, durations) in own {
            let share = round_to(100.0 * ratio(spread.sum, total), 2);
            let sums =
                row![name.as_str(), share, spread.total().0, spread.count, tenths(spread.mean)];
            let quartiles = Vec::from(spread.marks.map(|mark| tenths(mark).into()));
            by_rank.push([sums, quartiles, row![deviation(&spread), rank]].concat());
            by_name.entry(name).or_default().push(Calls { rank, spread, durations });
        }
    }
    input.require(!by_name.is_empty(), text!("CANN calls", "CANN 接口调用"), super::SEE_INSPECT)?;

    let pooled =
        |ranks: &[Calls]| Spread::of(ranks.iter().flat_map(|calls| calls.durations).copied());
    let mut names: Vec<_> =
        by_name.iter().map(|(&name, ranks)| (name, pooled(ranks), ranks)).collect();
    names.sort_by(|a, b| b.1.sum.total_cmp(&a.1.sum));
    let total: f64 = names.iter().map(|name| name.1.sum).sum();
    let mut overall = Table::new(
        "name timeRatio totalTimeNs totalCount averageNs Q1Ns medNs Q3Ns minNs maxNs stdev minRank maxRank".split(' '),
    );
    for (name, spread, ranks) in &names {
        let marks = |mark: usize| ranks.iter().map(move |calls| tenths(calls.spread.marks[mark]));
        let holders = |mark: usize| {
            let holding =
                ranks.iter().filter(|calls| calls.spread.marks[mark] == spread.marks[mark]);
            holding.map(|calls| calls.rank.to_string()).collect::<Vec<_>>().join(", ")
        };
        // The quartiles enclose those of every rank, as this table's readers expect.
        overall.push(row![
            *name,
            tenths(100.0 * ratio(spread.sum, total)),
            spread.total().0,
            spread.count,
            tenths(spread.mean),
            marks(1).reduce(f64::min),
            tenths(median(marks(2))),
            marks(3).reduce(f64::max),
            spread.marks[0],
            spread.marks[4],
            pooled_deviation(ranks, spread),
            holders(0),
            holders(4),
        ]);
    }
    let (name, time, share) =
        (names[0].0, names[0].1.total(), percent(ratio(names[0].1.sum, total)));
    let summary = text!(
        "{name} takes the most time: {time} over all ranks, {share} of the time in CANN calls.",
        "{name} 耗时最多：所有 rank 合计 {time}，占 CANN 接口总耗时的 {share}。"
    );
    let preview = Preview::largest_rows(&by_rank, "totalTimeNs", &SHOWN);
    Ok(RecipeOutput::new(summary, preview).table("CannApiSum", "all_stats.csv", overall).table(
        "CannApiSumRank",
        "rank_stats.csv",
        by_rank,
    ))
}

fn tenths(value: f64) -> f64 {
    round_to(value, 1)
}

/// Of the calls themselves, not of a sample.
fn deviation(spread: &Spread) -> f64 {
    let count = spread.count as f64;
    tenths(spread.deviation.unwrap_or(0.0) * ratio(count - 1.0, count).sqrt())
}

/// From the figures of each rank's row, as the Python tool pools them.
fn pooled_deviation(ranks: &[Calls], all: &Spread) -> f64 {
    let squares = ranks.iter().map(|Calls { spread, .. }| {
        let (count, shift) = (spread.count as f64, tenths(spread.mean) - all.mean);
        (count - 1.0) * deviation(spread).powi(2) + count * shift.powi(2)
    });
    tenths(ratio(squares.sum(), all.count as f64 - 1.0).sqrt())
}
