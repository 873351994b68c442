//! `freq_analysis`: ranks whose AI Cores ran at another frequency than the cluster's usual one.

use anyhow::Result;

use super::{Input, RecipeOutput};
use crate::base::table::{Table, row};
use crate::base::text::{Phrase, ranges, text};
use crate::commands::cluster::preview::{Column, Preview, RANK, Unit};

/// What an AI Core drops to when it has nothing to do.
const IDLE_MEGAHERTZ: u32 = 800;

const SHOWN: [Column; 2] = [
    Column("rankId", Unit::Plain, RANK),
    Column("aicoreFrequency", Unit::Plain, Phrase("MHz", "MHz")),
];

pub fn run(input: &Input) -> Result<RecipeOutput> {
    let mut highest: Vec<u32> =
        input.ranks.values().filter_map(|own| own.megahertz.last().copied()).collect();
    let remedy = text!(
        "keep the trace or the database of a recent CANN",
        "请使用较新的 CANN 采集，并保留 trace 或数据库"
    );
    input.require(!highest.is_empty(), text!("AI Core frequencies", "AI Core 频率数据"), remedy)?;
    highest.sort_unstable();
    let (usual, measured) = (highest[highest.len() / 2], highest.len());
    let [mut idling, mut abnormal] = [(); 2].map(|()| Table::new(["rankId", "aicoreFrequency"]));
    let mut throttled = Vec::new();
    for (&rank, own) in input.ranks {
        let line = row![rank, format!("{:?}", own.megahertz)];
        match own.megahertz[..] {
            [] => {}
            [only] if only == usual => {}
            [IDLE_MEGAHERTZ, high] if high == usual => idling.push(line),
            _ => {
                abnormal.push(line);
                throttled.push(rank);
            }
        }
    }
    let list = ranges(&throttled);
    let summary = match throttled.is_empty() {
        true => text!(
            "The {measured} ranks with frequency data all work at {usual} MHz.",
            "有频率数据的 {measured} 个 rank 工作频率均为 {usual} MHz。"
        ),
        false => text!(
            "The frequency of rank {list} departs from the usual {usual} MHz.",
            "rank {list} 的频率偏离了正常的 {usual} MHz。"
        ),
    };
    Ok(RecipeOutput::new(summary, Preview::first_rows(&abnormal, &SHOWN))
        .table("AbnormalFrequencyRanks", "abnormal_frequency_ranks.csv", abnormal)
        .table("FreeFrequencyRanks", "free_frequency_ranks.csv", idling))
}
