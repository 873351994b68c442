//! The checks that compare the ranks of a job. Each `pub mod` line registers one.

pub mod slow_rank;
pub mod uneven_work;
pub mod idle_ranks;
pub mod stage_imbalance;
pub mod rdma_retransmission;
pub mod slow_link;

mod experts;
pub(super) mod late_arrivals;

use super::prelude;
