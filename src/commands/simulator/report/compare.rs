//! Two runs side by side. PCs move between builds, so it goes by pipe, mnemonic and source line.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::{Focus, Report};
use crate::base::error::file_error;
use crate::base::stats::ratio;
use crate::base::text::{Text, percent, text};
use crate::commands::simulator::analysis::{ranked, short_line};
use crate::commands::simulator::model::Ticks;

const UNCHANGED_BELOW: f64 = 0.01;

#[derive(Serialize, schemars::JsonSchema)]
pub struct Comparison {
    pub verdict: ComparisonVerdict,
    pub summary: Text,
    pub baseline: String,
    pub base_span_ticks: Ticks,
    pub span_ticks: Ticks,
    pub pipe_work: Vec<Change>,
    pub pipe_stall: Vec<Change>,
    pub mnemonics: Vec<Change>,
    /// Own time and stall. The two builds may lie in different folders, so files go by name.
    pub lines: Vec<Change>,
}

#[derive(Clone, Copy, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ComparisonVerdict {
    Faster,
    Slower,
    Unchanged,
    Inconclusive,
}

/// Summed over the cores that the two reports look at closely. The largest change comes first.
#[derive(Serialize, schemars::JsonSchema)]
pub struct Change {
    pub name: String,
    pub base_ticks: Ticks,
    pub ticks: Ticks,
}

impl Comparison {
    pub fn of(base: &Report, new: &Report) -> Result<Self> {
        let (before, after) = (span(base)?, span(new)?);
        let change = ratio((after - before).abs() as f64, before as f64);
        let by = percent(change);
        let (verdict, opening) = if base.warnings.partial || new.warnings.partial || before == 0 {
            let opening =
                text!("Inconclusive, as a run is incomplete", "有一次仿真不完整，无法下结论");
            (ComparisonVerdict::Inconclusive, opening)
        } else if change < UNCHANGED_BELOW {
            (ComparisonVerdict::Unchanged, text!("Unchanged", "与基准持平"))
        } else if after < before {
            (ComparisonVerdict::Faster, text!("Faster, with {by} less time", "耗时比基准减少 {by}"))
        } else {
            (ComparisonVerdict::Slower, text!("Slower, with {by} more time", "耗时比基准增加 {by}"))
        };
        let changes = |figures: fn(&Focus) -> Vec<(&str, Ticks)>| changes([base, new], figures);
        let has_lines =
            |report: &Report| report.details.iter().any(|f| !f.detail.hot.hot_lines.is_empty());
        let lines = changes(|focus| {
            let hot = focus.detail.hot.hot_lines.iter();
            hot.map(|hot| (short_line(&hot.line), hot.own_ticks + hot.stall_ticks)).collect()
        });
        Ok(Self {
            verdict,
            summary: text!(
                "{opening}: {after} ticks against the baseline's {before}.",
                "{opening}：基准 {before} 个 tick，本次 {after} 个。",
                opening
            ),
            baseline: base.path.clone(),
            base_span_ticks: before,
            span_ticks: after,
            pipe_work: changes(|f| {
                f.usage.pipes.iter().map(|p| (p.pipe.name(), p.work_ticks)).collect()
            }),
            pipe_stall: changes(|f| {
                f.usage.pipes.iter().map(|p| (p.pipe.name(), p.stall_ticks)).collect()
            }),
            mnemonics: changes(|focus| {
                let hot = focus.detail.hot.hot_mnemonics.iter();
                hot.map(|hot| (hot.mnemonic.as_str(), hot.cost.own_ticks)).collect()
            }),
            lines: if has_lines(base) && has_lines(new) { lines } else { Vec::new() },
        })
    }
}

fn span(report: &Report) -> Result<Ticks> {
    report.kernel.as_ref().map(|kernel| kernel.span_ticks).ok_or_else(|| {
        let cause = text!("CSV files have no timeline to compare", "CSV 文件没有时间线，无法比对");
        file_error(
            Path::new(&report.path),
            cause,
            text!("pass the dump or trace.json of this run", "请指定这次运行的 dump 或 trace.json"),
        )
    })
}

fn changes(reports: [&Report; 2], figures: fn(&Focus) -> Vec<(&str, Ticks)>) -> Vec<Change> {
    let mut totals: BTreeMap<&str, [Ticks; 2]> = BTreeMap::new();
    for (side, report) in reports.into_iter().enumerate() {
        for (name, ticks) in report.details.iter().flat_map(figures) {
            totals.entry(name).or_default()[side] += ticks;
        }
    }
    let present = totals.into_iter().filter(|(_, ticks)| *ticks != [0, 0]);
    let changes = present.map(|(name, [base_ticks, ticks])| Change {
        name: name.to_owned(),
        base_ticks,
        ticks,
    });
    ranked(changes, |change| (change.ticks - change.base_ticks).abs())
}
