//! What the page draws of one profile. Its size is bounded, whatever the profile's.

mod kernels;
mod memory;
mod roofline;
mod scene;

use serde::{Deserialize, Serialize};

pub use self::kernels::{Kernels, Ranking, Usage};
pub use self::memory::MemoryCurve;
pub use self::roofline::{Point, Roofline};
pub use self::scene::{FURTHER_STYLES, Scene};
use crate::analysis::Analysis;
use crate::chart::FULL_DETAIL;
use crate::config::Config;

/// Of more captures than this, only the first is portrayed.
const MOST_PORTRAYED: usize = 32;

/// Digests store it, so a new field needs a default.
#[derive(Serialize, Deserialize)]
pub struct Portrait {
    /// A typical step, then the worst if there are several. Empty without start times.
    pub scenes: Vec<Scene>,
    pub kernels: Kernels,
    pub roofline: Option<Roofline>,
    pub memory: Option<MemoryCurve>,
}

impl Portrait {
    /// How many pieces a step may have in the portrait of one of `captures`, if it gets one.
    pub fn detail(is_first: bool, captures: usize) -> Option<usize> {
        const LEAST_DETAIL: usize = 2000;
        (is_first || captures <= MOST_PORTRAYED)
            .then(|| (FULL_DETAIL / captures.max(1)).max(LEAST_DETAIL))
    }

    pub fn of(analysis: &Analysis, config: &Config, detail: usize) -> Self {
        let (kernels, kinds) = Kernels::of(analysis);
        Self {
            scenes: scene::typical_and_worst(analysis, detail),
            kernels,
            roofline: Roofline::of(analysis, &kinds, &config.chip),
            memory: MemoryCurve::of(&analysis.profile.memory.samples),
        }
    }
}
