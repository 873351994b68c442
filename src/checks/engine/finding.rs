//! What the checks hand to the report. These types are also the JSON that programs read.

use clap::ValueEnum;
use indexmap::IndexMap;
use serde::Serialize;

use super::registry::CheckId;
use crate::analysis::replay::FixSet;
use crate::analysis::split_frame;
use crate::base::table::Cell;
use crate::base::text::{Phrase, Text};
use crate::base::time::{Nanos, Timestamp};
use crate::config::PriorityShares;

/// Times are per step: the mean over the steps that count.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Finding {
    pub check: CheckId,
    pub priority: Priority,
    pub title: Text,
    pub detail: Text,
    /// The rank to blame, if there is a single one.
    pub rank: Option<u32>,
    /// The ranks affected.
    pub ranks: Vec<u32>,
    /// Positions in the report's list of profiles.
    pub profiles: Vec<usize>,
    /// The gain from this fix alone. `None` if there is no fix, or no known cause. It is negative
    /// only for a fix in the plan that does harm before the earlier ones.
    #[serde(rename = "saving_us")]
    pub saving: Option<Nanos>,
    /// The gain if nothing else then held the step back.
    #[serde(rename = "saving_max_us")]
    pub saving_max: Option<Nanos>,
    /// The saving as a share of the mean step.
    pub saving_share: Option<f64>,
    /// What keeps the fix from gaining most of `saving_max_us`.
    pub hidden_by: Option<Text>,
    /// Whether the plan's fixes gain the same time, so that little is left of its saving after them.
    pub overlaps_plan: bool,
    /// Whether the saving rests on totals, or on a graph that explains too little of the step.
    pub estimate: bool,
    /// The step with the largest saving.
    pub worst_step: Option<WorstStep>,
    /// The time that the finding concerns, priced or not.
    #[serde(rename = "time_us")]
    pub time: Nanos,
    pub calls: f64,
    /// The most costly first.
    pub evidence: Vec<Evidence>,
    /// Further rows of evidence, which count in the figures above but are not listed.
    pub evidence_omitted: usize,
    pub advice: Vec<Text>,
    /// Code or shell lines to copy.
    pub snippet: Option<String>,
    /// Only in the advisor's report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commands: Option<Commands>,
    /// The position of the profile that gives the evidence. `None` for a finding on a job.
    #[serde(skip)]
    pub measured_on: Option<usize>,
    /// The fix, on each rank that has it.
    #[serde(skip)]
    pub fixes: Vec<RankFix>,
    #[serde(skip)]
    pub planned: Option<Planned>,
}

/// Shell commands that follow a finding up, from the folder in which the advisor ran.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Commands {
    /// Lists every row of its evidence.
    pub evidence: String,
    /// Lists the calls behind the first row, or what ran during the longest of them.
    pub calls: Option<String>,
    /// Replays its fix. `None` without a price, and from digests.
    pub what_if: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct RankFix {
    pub rank: Option<u32>,
    /// Its bit in the rank's outline. Empty from a digest of version 1.
    pub set: FixSet,
    /// What the rank gains if it never waits for another.
    pub gain: Nanos,
    /// The most that it can gain by its own work.
    pub most: Nanos,
    pub is_general: bool,
}

/// A finding's place in the plan.
#[derive(Clone, Copy, Debug)]
pub struct Planned {
    pub place: usize,
    /// With the earlier fixes made.
    pub saving: Nanos,
    /// The mean step after it.
    pub step: Nanos,
}

#[derive(Clone, Copy, Debug, Serialize, schemars::JsonSchema)]
pub struct WorstStep {
    pub id: Option<i64>,
    #[serde(rename = "saving_us")]
    pub saving: Nanos,
}

/// A group of similar occurrences, and the longest of them.
#[derive(Clone, Debug, Default, Serialize, schemars::JsonSchema)]
pub struct Evidence {
    /// The operator, kernel, collective or setting.
    pub name: Text,
    pub calls: f64,
    #[serde(rename = "time_us")]
    pub time: Nanos,
    #[serde(rename = "saving_us")]
    pub saving: Option<Nanos>,
    #[serde(rename = "longest_us")]
    pub longest: Nanos,
    /// When the longest occurrence began, on the capture's clock.
    #[serde(rename = "timestamp_us")]
    pub at: Option<Timestamp>,
    /// The framework operator behind it.
    pub operator: Option<String>,
    /// The innermost frame outside library code.
    pub source: Option<String>,
    /// Innermost first.
    pub stack: Vec<String>,
    pub facts: IndexMap<String, Cell>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, schemars::JsonSchema, ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    High,
    Medium,
    Low,
    #[value(skip)]
    Info,
}

impl Priority {
    pub fn of(share: Option<f64>, shares: PriorityShares) -> Self {
        match share.filter(|&share| share > 0.0) {
            Some(share) if share >= shares.high => Self::High,
            Some(share) if share >= shares.medium => Self::Medium,
            Some(share) if share >= shares.low => Self::Low,
            _ => Self::Info,
        }
    }

    /// The English label is also its name in JSON.
    pub fn label(self) -> Phrase {
        match self {
            Self::High => Phrase("high", "高"),
            Self::Medium => Phrase("medium", "中"),
            Self::Low => Phrase("low", "低"),
            Self::Info => Phrase("info", "提示"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, schemars::JsonSchema)]
pub struct CheckResult {
    pub check: CheckId,
    pub status: Status,
    /// Why it was skipped or failed.
    pub reason: Option<Text>,
    pub profiles: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Failed,
    Fired,
    Clean,
    Skipped,
}

impl Status {
    /// The English label is also its name in JSON.
    pub fn label(self) -> Phrase {
        match self {
            Self::Failed => Phrase("failed", "执行失败"),
            Self::Fired => Phrase("fired", "有发现"),
            Self::Clean => Phrase("clean", "无问题"),
            Self::Skipped => Phrase("skipped", "未检查"),
        }
    }
}

impl Evidence {
    pub fn new(name: Text, time: Nanos) -> Self {
        Self { name, time, ..Self::default() }
    }

    pub fn fact(mut self, key: &str, value: impl Into<Cell>) -> Self {
        self.facts.insert(key.to_owned(), value.into());
        self
    }

    /// The file's last two path components, the line and the function: `model/net.py:88 forward`.
    pub fn short_source(&self) -> Option<String> {
        self.source.as_deref().map(short_frame)
    }
}

pub fn short_frame(frame: &str) -> String {
    let Some((path, line, function)) = split_frame(frame) else { return frame.to_owned() };
    let start = path.rmatch_indices('/').nth(1).map_or(0, |(slash, _)| slash + 1);
    format!("{}:{line} {function}", &path[start..])
}
