//! What the page draws of one profile. Its size is bounded, whatever the profile's.

mod kernels;
mod memory;
mod roofline;
mod step_chart;

pub use self::kernels::{Kernels, Ranking, Usage};
pub use self::memory::MemoryCurve;
pub use self::roofline::{Point, Roofline};
pub use self::step_chart::{FURTHER_STYLES, StepChart};
use crate::analysis::Analysis;
use crate::analysis::replay::RankGraph;
use crate::base::chart::FULL_DETAIL;
use crate::config::Config;

/// With more captures than this, only the first gets charts as it is read.
const MOST_CHARTED: usize = 32;

pub struct ReportCharts {
    /// A typical step, then the worst if there are several. Empty without start times.
    pub step_charts: Vec<StepChart>,
    pub kernels: Kernels,
    pub roofline: Option<Roofline>,
    pub memory: Option<MemoryCurve>,
}

impl ReportCharts {
    pub(super) const LEAST_DETAIL: usize = 2000;

    /// How many pieces a step chart may have. `None` if this capture gets no charts.
    pub fn detail(is_first: bool, captures: usize) -> Option<usize> {
        (is_first || captures <= MOST_CHARTED)
            .then(|| (FULL_DETAIL / captures.max(1)).max(Self::LEAST_DETAIL))
    }

    pub fn of(
        analysis: &Analysis,
        graph: Option<&RankGraph>,
        config: &Config,
        detail: usize,
    ) -> Self {
        Self {
            step_charts: step_chart::typical_and_worst(analysis, graph, detail),
            kernels: Kernels::of(analysis),
            roofline: Roofline::of(analysis, config),
            memory: MemoryCurve::of(&analysis.profile.memory.samples),
        }
    }
}
