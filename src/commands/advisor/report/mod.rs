//! The advisor's result: one typed value, which every output renders. It is also the JSON that
//! programs read, so a field, once released, keeps its name and meaning.

pub mod agent;
mod agent_budget;
mod brief;
mod builder;
mod commands;
pub mod html;
mod job;
pub mod markdown;
mod model;
mod model_sheets;
mod plan;
mod serving;
mod sheets;
mod subjects;
pub mod terminal;
pub mod tuning;
mod wording;
pub mod workbook;

use serde::Serialize;

pub use self::brief::Brief;
pub use self::builder::ReportBuilder;
pub use self::commands::Invocation;
pub use self::job::JobSummary;
use crate::analysis::Verdict;
use crate::analysis::replay::{PathPart, Trust};
use crate::checks::{CheckResult, Finding, PlanEntry, Priority, Status};
use crate::commands::compare::Benchmarked;
use crate::digest::{ProfileSummary, ReportCharts};
use crate::model::Warning;

const SCHEMA_VERSION: u32 = 1;

#[derive(Serialize, schemars::JsonSchema)]
pub struct Report {
    pub schema_version: u32,
    pub verdict: Verdict,
    /// Up to three fixes, in the order in which to make them. Empty for several workloads.
    pub plan: Vec<PlanEntry>,
    /// What the typical step waits for, the longest part first. Empty for several workloads.
    pub critical_path: Vec<PathPart>,
    /// Null for several workloads, and from digests of version 1.
    pub replay: Option<Trust>,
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
    pub charts: Vec<Option<ReportCharts>>,
}

impl Report {
    /// The findings that are worth a priority.
    pub fn fixes(&self) -> impl Iterator<Item = &Finding> {
        self.in_order().filter(|finding| finding.priority != Priority::Info)
    }

    pub fn checks_with(&self, status: Status) -> impl Iterator<Item = &CheckResult> {
        self.checks.iter().filter(move |result| result.status == status)
    }
}
