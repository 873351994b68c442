//! Version 1 of the digest. Users keep these files, so no stored name or type here may change.
//!
//! A later version is a module beside this one, which uses the types here that it leaves alone,
//! and one more arm in `file`.

mod charts;
mod diagnosis;
mod summary;
mod tables;
mod values;

use self::charts::Charts;
use self::diagnosis::Diagnosis;
pub use self::diagnosis::Warning;
use self::summary::{Identity, Statistics, Timeline, Totals};
use self::tables::Tables;
pub use self::values::{Cause, Ledger, Micros, Span, Text};
use super::file;
use crate::base::wire::wire;

pub const VERSION: u32 = 1;

wire! {
    pub struct Header for file::Header {
        format: String,
        version: u32,
        program: String,
        rank: Option<u32>,
        path: String,
        captures: usize,
        config: Option<String>,
        step: Option<i64>,
        fingerprint: String,
    }
    pub struct Body for file::Body {
        digests: Vec<Digest>,
        warnings: Vec<Warning>,
    }
    pub struct Digest for super::Digest {
        identity: Identity,
        diagnosis: Diagnosis,
        timeline: Timeline,
        tables: Tables,
        totals: Totals,
        statistics: Statistics,
        #[serde(skip_serializing_if = "Option::is_none")]
        portrait: Option<Charts> => charts,
    }
}
