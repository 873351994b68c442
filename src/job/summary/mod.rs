//! What is kept of a rank's analysis, to compare it with other ranks and other runs.

pub mod contributors;
mod gaps;
mod identity;
mod statistics;
pub mod step_figures;
mod timeline;
pub mod totals;

pub use self::gaps::{Gap, MAX_GAPS, MAX_GAPS_OF_A_STEP};
pub use self::identity::{Identity, RunMarks};
pub use self::statistics::{DurationsByStep, KernelKind, Statistics};
pub use self::step_figures::StepFigures;
pub use self::timeline::{
    CollectiveTiming, Cost, FUSED_GROUP, GroupUse, StepTime, Timeline, Workload,
};
pub use self::totals::Totals;
