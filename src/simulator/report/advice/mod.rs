//! Turns the analyses into things to do, each with the ticks that it would save.

mod pipeline;
mod sync;

use std::cmp::Reverse;

use serde::Serialize;

use super::{Focus, Report};
use crate::simulator::model::{CoreName, Ticks};
use crate::stats::ratio;
use crate::text::{Phrase, Text};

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Priority {
    High,
    Medium,
    Low,
    #[default]
    Info,
}

impl Priority {
    pub fn phrase(self) -> Phrase {
        match self {
            Self::High => Phrase("high", "高"),
            Self::Medium => Phrase("medium", "中"),
            Self::Low => Phrase("low", "低"),
            Self::Info => Phrase("info", "提示"),
        }
    }

    fn of_share(share: f64) -> Self {
        let floors = [(0.05, Self::High), (0.03, Self::Medium), (0.01, Self::Low)];
        floors.into_iter().find(|(floor, _)| share >= *floor).map_or(Self::Info, |(_, level)| level)
    }
}

#[derive(Default, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub priority: Priority,
    pub title: Text,
    pub core: Option<CoreName>,
    /// An estimate, where there is a sound one.
    pub saving_ticks: Option<Ticks>,
    pub saving_max_ticks: Option<Ticks>,
    pub evidence: Vec<Text>,
    pub advice: Vec<Text>,
}

impl Finding {
    fn new(title: Text, evidence: Text, advice: Text) -> Self {
        Self { title, evidence: vec![evidence], advice: vec![advice], ..Self::default() }
    }

    /// Prices the finding, or drops it if even its most is too little to mention.
    fn priced(self, focus: &Focus, saving: Option<Ticks>, most: Ticks) -> Option<Self> {
        let usage = &focus.usage;
        let level = |ticks| Priority::of_share(ratio(ticks as f64, usage.span_ticks as f64));
        // A mere upper limit does not earn the top priority.
        let priority = saving.map_or(level(most).max(Priority::Medium), level);
        let (saving_ticks, saving_max_ticks) = (saving, Some(most));
        let priced =
            Self { priority, core: Some(focus.core), saving_ticks, saving_max_ticks, ..self };
        (level(most) <= Priority::Medium).then_some(priced)
    }
}

#[derive(Serialize)]
pub struct Outcome {
    pub check: &'static str,
    pub status: Status,
    pub reason: Option<Text>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Fired,
    Clean,
    Skipped,
}

/// The findings, most pressing first, and how each check ended.
pub fn run(report: &Report) -> (Vec<Finding>, Vec<Outcome>) {
    let (mut findings, mut outcomes) = (Vec::new(), Vec::new());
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
        outcomes.push(Outcome { check, status, reason });
        findings.extend(results.into_iter().flatten().flatten().map(|f| Finding { check, ..f }));
    }
    findings.sort_by_key(|f| {
        (f.check != "deadlock", f.priority, Reverse((f.saving_ticks, f.saving_max_ticks)))
    });
    (findings, outcomes)
}

pub fn all_skipped() -> Vec<Outcome> {
    let reason = Phrase("CSV files have no timeline", "CSV 不含时间线");
    let skip = |(check, _)| Outcome { check, status: Status::Skipped, reason: Some(reason.into()) };
    CHECKS.into_iter().map(skip).collect()
}
