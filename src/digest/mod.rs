//! One rank, reduced to what reports and cross-rank analysis need. Every command that reads many
//! ranks works from digests, whether it makes them on the spot or finds them on disk.

mod file;
mod inputs;
mod shard;
mod store;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use self::inputs::Inputs;
pub use self::shard::Shard;
pub use self::store::{Tally, write_all};
use crate::config::Config;
use crate::model::Profile;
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
    pub diagnosis: Diagnosis,
}

impl Digest {
    pub fn of(profile: &Profile, settings: Settings) -> Result<Self> {
        Ok(Self { diagnosis: report::diagnose(profile, settings.config, settings.step)? })
    }
}
