//! The checks on one rank. Each `pub mod` line registers one. They are in order of precedence:
//! a later check is not reported for a fix that an earlier one already describes.

pub mod overall;
pub mod env;
pub mod capture_quality;
pub mod dataloader;
pub mod gc;
pub mod op_compile;
pub mod recompilation;
pub mod cpu_collective;
pub mod cpu_fallback;
pub mod memory_ops;
pub mod syncbn;
pub mod conjectured_gc;
pub mod graph_coverage;
pub mod graph_update;
pub mod async_scheduling;
pub mod sync_stream;
pub mod dynamic_shape;
pub mod unfused_ops;
pub mod affinity_api;
pub mod graph_fusion;
pub mod fusible_ops;
pub mod weight_format;
pub mod host_bound;
pub mod device_idle;
pub mod collective_wait;
pub mod packet_size;
pub mod byte_alignment;
pub mod bandwidth_contention;
pub mod moe_exchange;
pub mod exposed_communication;
pub mod step_jitter;
pub mod peak_memory;

mod allocator;
mod host_stalls;

use super::prelude;
