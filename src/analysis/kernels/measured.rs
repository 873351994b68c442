//! All that is known of one kernel at one shape, whatever kind of capture it is from.

use serde::Serialize;

use super::pipes::Pipes;
use super::work::{Work, Workload};
use crate::base::time::Nanos;
use crate::model::Core;

/// Of its median call.
#[derive(Clone, Debug, Default)]
pub struct Measured {
    pub time: Nanos,
    pub core: Core,
    /// Zero if not collected.
    pub blocks: u32,
    /// By its type or name, which a kernel without shapes has too.
    pub workload: Option<Workload>,
    /// `None` without shapes.
    pub work: Option<Work>,
    pub pipes: Option<Pipes>,
    pub board: Option<Board>,
}

/// What only `msprof op` measures.
#[derive(Clone, Debug, Default, Serialize, schemars::JsonSchema)]
pub struct Board {
    /// The slowest block's time over the mean of the blocks on its kind of core.
    pub imbalance: Option<f64>,
    /// Such as `3 (vector0)`.
    pub slowest_block: Option<String>,
    /// Those that take under a tenth of its time, and so have next to no work.
    pub idle_blocks: Option<usize>,
    /// Bytes that the cores read from memory or its cache, and wrote there.
    pub read_bytes: Option<f64>,
    pub written_bytes: Option<f64>,
    /// Bytes for each instruction of the load pipe.
    pub bytes_per_load: Option<f64>,
    /// The share of the busiest path's bandwidth that is used, as the vendor rates it.
    pub bandwidth_share: Option<f64>,
    /// The share of reads that hit the L2 cache.
    pub l2_hit_share: Option<f64>,
    /// The share of the vector cores' cycles that are lost to conflicts, most often between banks.
    pub conflict_share: Option<f64>,
    /// The clock as a share of the rated one.
    pub clock_share: Option<f64>,
}

impl Measured {
    pub fn tflops(&self) -> Option<f64> {
        Some(self.per_nanosecond(self.work.as_ref()?.flops?)? / 1e3)
    }

    /// Of the compulsory bytes, or of those that `msprof op` measured.
    pub fn gb_per_s(&self) -> Option<f64> {
        let measured = || {
            let board = self.board.as_ref()?;
            Some(board.read_bytes? + board.written_bytes?)
        };
        self.per_nanosecond(self.work.as_ref().and_then(|it| it.bytes).or_else(measured)?)
    }

    fn per_nanosecond(&self, count: f64) -> Option<f64> {
        self.time.is_positive().then(|| count / self.time.0 as f64)
    }
}
