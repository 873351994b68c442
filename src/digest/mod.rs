//! One rank, reduced to what reports and cross-rank analysis need. Every command that reads many
//! ranks works from digests, whether it makes them on the spot or finds them on disk.

mod file;
mod gaps;
mod identity;
mod inputs;
mod shard;
mod statistics;
mod step_figures;
mod store;
mod timeline;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use self::gaps::{Gap, MAX_GAPS, MAX_GAPS_OF_A_STEP};
pub use self::identity::Identity;
pub use self::inputs::Inputs;
pub use self::shard::Shard;
pub use self::statistics::{KernelKind, Statistics};
pub use self::step_figures::StepFigures;
pub use self::store::{Tally, write_all};
pub use self::timeline::{Attendance, Cost, GroupUse, StepTime, Timeline};
use crate::compare::Totals;
use crate::config::Config;
use crate::model::Profile;
use crate::model::tables::Tables;
use crate::read::Source;
use crate::report::{self, Diagnosis};

/// What decides a digest's content, beside the profile.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub config: &'a Config,
    pub source: Source,
    pub step: Option<i64>,
}

/// This is a stored format: a change that older files do not satisfy needs a new `file::VERSION`.
#[derive(Serialize, Deserialize)]
pub struct Digest {
    pub identity: Identity,
    pub diagnosis: Diagnosis,
    pub timeline: Timeline,
    pub tables: Tables,
    pub totals: Totals,
    /// Always there in a file. Otherwise it is worked out only for those who ask.
    pub statistics: Statistics,
}

impl Digest {
    pub fn of(profile: &Profile, settings: Settings) -> Result<Self> {
        Self::reduce(profile, settings, false)
    }

    fn in_full(profile: &Profile, settings: Settings) -> Result<Self> {
        Self::reduce(profile, settings, true)
    }

    fn reduce(profile: &Profile, settings: Settings, with_statistics: bool) -> Result<Self> {
        let analysis = report::analyse(profile, settings.config, settings.step)?;
        let mut tables = Tables::clone(&profile.tables);
        if tables.steps.is_empty() {
            tables.steps = step_figures::step_rows(&analysis);
        }
        let (diagnosis, (timeline, totals)) = rayon::join(
            || Diagnosis::of(&analysis, settings.config),
            || rayon::join(|| Timeline::of(&analysis), || Totals::of(&analysis)),
        );
        Ok(Self {
            identity: Identity::of(&profile.info),
            diagnosis,
            timeline,
            tables,
            totals,
            statistics: if with_statistics {
                Statistics::of(&analysis)
            } else {
                Statistics::default()
            },
        })
    }
}
