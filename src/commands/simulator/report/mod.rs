//! One typed report, which the terminal, HTML and JSON all render.

mod advice;
mod chart;
mod compare;
pub mod html;
mod kernel;
mod prose;
mod sections;
pub mod terminal;
mod totals;
mod verdict;

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

pub use self::compare::Comparison;
pub use self::kernel::MarkChoice;
use self::kernel::{Kernel, MarkUse};
pub use self::prose::PARTIAL;
use self::verdict::Verdict;
use super::analysis::bubbles::PipeBubbles;
use super::analysis::deadlock::{self, Unmatched};
use super::analysis::pipes::CoreUse;
use super::analysis::timeline::Timeline;
use super::analysis::{Detail, ranked};
use super::model::{CoreName, Format, Run, Warnings};
use super::read::Loaded;
use super::soc::Clock;
use crate::base::error::file_error;
use crate::base::text::text;

pub const SCHEMA_VERSION: u32 = 1;

#[derive(Serialize, schemars::JsonSchema)]
pub struct Report {
    schema_version: u32,
    verdict: Verdict,
    #[serde(flatten)]
    pub warnings: Warnings,
    path: String,
    format: Format,
    clock: Clock,
    /// The region to which everything else is restricted.
    mark: Option<MarkChoice>,
    /// `None` for an input without a timeline.
    kernel: Option<Kernel>,
    findings: Vec<advice::Finding>,
    checks: Vec<advice::CheckResult>,
    cores: Vec<CoreUse>,
    /// The last core of each kind to finish, the one with the busiest pipe first.
    details: Vec<Focus>,
    unmatched_flags: Vec<Unmatched>,
    #[serde(skip)]
    flags_are_matchable: bool,
    marks: Vec<MarkUse>,
    /// All that CSV files tell.
    totals: Option<totals::Summary>,
    pub comparison: Option<Comparison>,
}

#[derive(Serialize, schemars::JsonSchema)]
struct Focus {
    core: CoreName,
    #[serde(skip)]
    usage: CoreUse,
    #[serde(flatten)]
    detail: Detail,
    #[serde(skip)]
    chart: chart::PipeChart,
    #[serde(skip)]
    has_miss_log: bool,
}

impl Report {
    pub fn of(loaded: &Loaded, mark: Option<MarkChoice>) -> Result<Self> {
        match loaded {
            Loaded::Timeline(run) => Self::of_run(run, mark),
            Loaded::Totals(totals) if mark.is_some() => {
                let remedy = text!(
                    "pass the dump or trace.json, or leave out --mark",
                    "请指定 dump 或 trace.json，或去掉 --mark"
                );
                Err(file_error(
                    &totals.path,
                    text!("CSV files do not tell when a mark ran", "CSV 文件没有记录打点的时刻"),
                    remedy,
                ))
            }
            Loaded::Totals(totals) => Ok(Self {
                totals: Some(totals::Summary::of(totals)),
                checks: advice::all_skipped(),
                ..Self::blank(&totals.path, Format::Csv, totals.clock, &totals.warnings)
            }),
        }
    }

    fn of_run(run: &Run, mark: Option<MarkChoice>) -> Result<Self> {
        let windows = kernel::windows(run, mark)?;
        let usage = |&(core, window): &_| CoreUse::of(&Timeline::new(run, core, window));
        let cores: Vec<CoreUse> = windows.par_iter().map(usage).collect();
        let focus = |index: usize| {
            let (core, window) = windows[index];
            let timeline = Timeline::new(run, core, window);
            Focus {
                core: core.name,
                usage: cores[index].clone(),
                detail: Detail::of(&timeline),
                chart: chart::PipeChart::of(&timeline),
                has_miss_log: core.misses.is_some(),
            }
        };
        let details: Vec<Focus> =
            kernel::last_of_each_kind(&cores).into_par_iter().map(focus).collect();
        let unmatched = deadlock::unmatched(run);
        let mut report = Self {
            mark,
            kernel: Kernel::of(&cores, run.clock),
            details: ranked(details, |focus| focus.usage.floor_ticks()),
            flags_are_matchable: unmatched.is_some(),
            unmatched_flags: unmatched.unwrap_or_default(),
            marks: kernel::marks(run),
            cores,
            ..Self::blank(&run.path, run.format, run.clock, &run.warnings)
        };
        report.verdict = Verdict::of(&report);
        (report.findings, report.checks) = advice::run(&report);
        Ok(report)
    }

    fn blank(path: &std::path::Path, format: Format, clock: Clock, warnings: &Warnings) -> Self {
        Self {
            schema_version: SCHEMA_VERSION,
            verdict: Verdict::without_timeline(),
            warnings: warnings.clone(),
            path: path.display().to_string(),
            format,
            clock,
            mark: None,
            kernel: None,
            findings: Vec::new(),
            checks: Vec::new(),
            cores: Vec::new(),
            details: Vec::new(),
            unmatched_flags: Vec::new(),
            flags_are_matchable: false,
            marks: Vec::new(),
            totals: None,
            comparison: None,
        }
    }
}

impl Focus {
    fn bounding_bubbles(&self) -> Option<&PipeBubbles> {
        self.detail.bubbles.iter().find(|bubbles| Some(bubbles.pipe) == self.usage.bound)
    }
}
