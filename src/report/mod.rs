//! The advisor's result: one typed value, which every output renders. It is also the JSON that
//! programs read, so a field, once released, keeps its name and meaning.

pub mod agent;
mod combine;
mod diagnose;
pub mod html;
mod job;
pub mod markdown;
mod merge;
mod portrait;
mod sheets;
pub mod terminal;
pub mod tuning;
mod wording;
pub mod workbook;

use serde::{Deserialize, Serialize};

pub use self::combine::Combiner;
pub use self::diagnose::{Diagnosis, analyse, diagnose};
pub use self::job::JobSummary;
pub use self::portrait::Portrait;
use crate::analysis::{Bound, Ledger, Overall, SetAside, Verdict};
use crate::checks::{CheckResult, Finding, Priority, Status};
use crate::compare::Benchmarked;
use crate::model::{Format, Warning};
use crate::time::{Nanos, Timestamp};

const SCHEMA_VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    pub schema_version: u32,
    pub verdict: Verdict,
    /// Whether any input was damaged or missing.
    pub partial: bool,
    pub warnings: Vec<Warning>,
    pub profiles: Vec<ProfileSummary>,
    /// The sets of two or more profiles that are ranks of one job.
    pub jobs: Vec<JobSummary>,
    /// By saving; those without one come last.
    pub findings: Vec<Finding>,
    pub checks: Vec<CheckResult>,
    /// With `-bp`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Benchmarked>,
    /// By profile: what the page draws of it.
    #[serde(skip)]
    pub portraits: Vec<Option<Portrait>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ProfileSummary {
    pub path: String,
    pub rank: Option<u32>,
    pub device: Option<u32>,
    pub format: Format,
    /// `text` or `db`.
    pub source: String,
    pub level: Option<u8>,
    pub kernels: usize,
    pub collectives: usize,
    /// The share of kernels that are linked to the host.
    pub launcher_share: f64,
    pub verdict: Verdict,
    /// The median, shortest and longest of the steps that count.
    #[serde(rename = "step_us")]
    pub step: Nanos,
    #[serde(rename = "step_min_us")]
    pub step_min: Nanos,
    #[serde(rename = "step_max_us")]
    pub step_max: Nanos,
    /// Of the mean step.
    pub ledger: Ledger,
    pub overall: Overall,
    pub steps: Vec<StepSummary>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StepSummary {
    pub id: Option<i64>,
    pub inferred: bool,
    pub set_aside: Option<SetAside>,
    /// `None` if the capture has no usable timeline.
    #[serde(rename = "start_us")]
    pub start: Option<Timestamp>,
    #[serde(rename = "duration_us")]
    pub duration: Nanos,
    #[serde(rename = "computing_us")]
    pub computing: Nanos,
    #[serde(rename = "exposed_communication_us")]
    pub exposed_communication: Nanos,
    #[serde(rename = "free_us")]
    pub free: Nanos,
    pub ledger: Ledger,
}

impl Report {
    /// The findings that are worth a priority.
    pub fn fixes(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.priority != Priority::Info)
    }

    pub fn checks_with(&self, status: Status) -> impl Iterator<Item = &CheckResult> {
        self.checks.iter().filter(move |result| result.status == status)
    }
}

impl ProfileSummary {
    /// The mean step's time outside collectives: what it needs if it never has to wait.
    pub fn own_time(&self) -> Nanos {
        self.ledger.total() - self.ledger.bound_by(Bound::Communication)
    }

    pub fn counted_steps(&self) -> impl Iterator<Item = &StepSummary> {
        self.steps.iter().filter(|step| step.set_aside.is_none())
    }
}
