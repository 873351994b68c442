//! The advisor's checks. A check is one file in `rank/`, `kernel/` or `job/`, and one `pub mod` line
//! there. It does no I/O and sees no other check's findings. It returns drafts that describe a fix,
//! and `engine` has the replay price them.

mod engine;
mod glossary;
mod job;
mod kernel;
mod rank;
#[cfg(test)]
mod tests;

pub use self::engine::finding::{
    CheckResult, Commands, Evidence, Finding, Planned, Priority, RankFix, Status, WorstStep,
    short_frame,
};
pub use self::engine::merge::EvidenceTrimmer;
pub use self::engine::plan::{PlanEntry, plan_of};
pub use self::engine::registry::{CheckId, Family, Setting, validate};
pub use self::engine::sheet::{Field, Sheet};
pub use self::engine::{
    Checked, Drafted, RankReplay, check_job, check_rank, cuts_of_check, ensure_none_failed,
    fixes_of_check,
};
pub use self::glossary::fact_label;

/// What a check's file needs.
mod prelude {
    pub(super) use super::engine::draft::{Draft, Drafts, Item, Items, OnJob, Skipped, require};
    pub(super) use super::engine::job_context::JobContext;
    pub(super) use super::engine::rank_context::{Context, SERVERS_ONLY};
    pub(super) use super::engine::registry::{Check, Run};
    pub(super) use super::{CheckId, Evidence, Family, Field, Setting, Sheet};
    pub(super) use crate::analysis::Cause;
    pub(super) use crate::analysis::replay::{HostTime, Part};
    pub(super) use crate::base::text::{Phrase, Text, percent, text};
    pub(super) use crate::base::time::{Nanos, Span};
    pub(super) use crate::config::{Remedy, StepKind};
    pub(super) use crate::job::replay::JobFix;
    pub(super) use crate::model::Missing;
}
