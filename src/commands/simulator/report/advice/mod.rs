//! Turns the analyses into things to do, each with the ticks that it would save.

mod pipeline;
mod sync;

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::Serialize;

use super::{Focus, Report};
use crate::base::stats::ratio;
use crate::base::text::{Phrase, Text};
use crate::checks::{Priority, Status};
use crate::commands::simulator::model::{CoreName, Ticks};
use crate::config::PriorityShares;

/// Why a check could not be made.
type Skipped = Phrase;
type Checked = Result<Option<Finding>, Skipped>;

enum Check {
    OfRun(fn(&Report) -> Checked),
    OfCore(fn(&Report, &Focus) -> Checked),
}

const CHECKS: [(&str, Check); 10] = [
    ("deadlock", Check::OfRun(sync::deadlock)),
    ("unmatched_wait", Check::OfRun(sync::unmatched_wait)),
    ("double_buffering", Check::OfCore(pipeline::double_buffering)),
    ("imbalance", Check::OfCore(pipeline::imbalance)),
    ("flag_stall", Check::OfCore(sync::flag_stall)),
    ("full_barrier", Check::OfCore(sync::full_barrier)),
    ("small_transfers", Check::OfCore(pipeline::small_transfers)),
    ("icache_miss", Check::OfCore(pipeline::icache_miss)),
    ("ramp", Check::OfCore(pipeline::ramp)),
    ("bounding_pipe", Check::OfCore(pipeline::bounding_pipe)),
];

#[derive(Serialize, schemars::JsonSchema)]
pub struct Finding {
    pub check: &'static str,
    pub priority: Priority,
    pub title: Text,
    /// The core that the figures are of.
    pub core: Option<CoreName>,
    /// That one, and the other examined cores that have the same finding.
    pub cores: Vec<CoreName>,
    /// An estimate, where there is a sound one.
    pub saving_ticks: Option<Ticks>,
    pub saving_max_ticks: Option<Ticks>,
    pub evidence: Vec<Text>,
    pub advice: Vec<Text>,
}

impl Finding {
    fn new(title: Text, evidence: Text, advice: Text) -> Self {
        Self {
            check: "",
            priority: Priority::Info,
            title,
            core: None,
            cores: Vec::new(),
            saving_ticks: None,
            saving_max_ticks: None,
            evidence: vec![evidence],
            advice: vec![advice],
        }
    }

    /// Prices the finding, or drops it if even its most is too little to mention.
    fn priced(self, focus: &Focus, saving: Option<Ticks>, most: Ticks) -> Option<Self> {
        let usage = &focus.usage;
        let share = |ticks| ratio(ticks as f64, usage.span_ticks as f64);
        let level = |ticks| Priority::of(Some(share(ticks)), PriorityShares::default());
        // A mere upper limit does not earn the top priority.
        let priority = saving.map_or(level(most).max(Priority::Medium), level);
        let (saving_ticks, saving_max_ticks) = (saving, Some(most));
        let priced =
            Self { priority, core: Some(focus.core), saving_ticks, saving_max_ticks, ..self };
        (level(most) <= Priority::Medium).then_some(priced)
    }
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct CheckResult {
    pub check: &'static str,
    pub status: Status,
    pub reason: Option<Text>,
}

/// The findings, most pressing first, and how each check ended.
pub fn run(report: &Report) -> (Vec<Finding>, Vec<CheckResult>) {
    let (mut findings, mut statuses) = (Vec::new(), Vec::new());
    for (check, kind) in CHECKS {
        let results: Vec<Checked> = match kind {
            Check::OfRun(run) => vec![run(report)],
            Check::OfCore(run) => report.details.iter().map(|focus| run(report, focus)).collect(),
        };
        let (status, reason) = match results.first() {
            _ if results.iter().any(|result| matches!(result, Ok(Some(_)))) => {
                (Status::Fired, None)
            }
            Some(&Err(why)) if results.iter().all(Result::is_err) => {
                (Status::Skipped, Some(why.into()))
            }
            _ => (Status::Clean, None),
        };
        statuses.push(CheckResult { check, status, reason });
        findings.extend(results.into_iter().flatten().flatten().map(|f| Finding { check, ..f }));
    }
    findings.sort_by_key(|f| {
        (f.check != "deadlock", f.priority, Reverse((f.saving_ticks, f.saving_max_ticks)))
    });
    (merge(findings), statuses)
}

/// Makes one of the findings that differ only in their figures. The first has the figures.
fn merge(findings: Vec<Finding>) -> Vec<Finding> {
    let mut merged: IndexMap<_, Finding> = IndexMap::new();
    for finding in findings {
        // A pipe's name may end in a digit, so only whole words are figures.
        let words = finding.title.en.split(' ').filter(|word| word.parse::<Ticks>().is_err());
        let (core, title) = (finding.core, Vec::from_iter(words).join(" "));
        let kept = merged.entry((finding.check, title, finding.advice.clone())).or_insert(finding);
        kept.cores.extend(core);
    }
    merged.into_values().collect()
}

pub fn all_skipped() -> Vec<CheckResult> {
    let reason = Phrase("CSV files have no timeline", "CSV 不含时间线");
    let skip =
        |(check, _)| CheckResult { check, status: Status::Skipped, reason: Some(reason.into()) };
    CHECKS.into_iter().map(skip).collect()
}
