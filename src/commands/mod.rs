//! A module for each subcommand, with its own typed result and the renderings of it.

pub mod advisor;
mod clock;
pub mod cluster;
pub mod compare;
pub mod demo;
pub mod export;
mod findings;
pub mod flamegraph;
pub mod fusion_trace;
pub mod inspect;
pub mod kernels;
pub mod query;
pub mod record;
mod replay;
pub mod simulator;
pub mod what_if;
