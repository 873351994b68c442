//! Explains where a step's time goes in an Ascend NPU profile, and ranks fixes by the time they
//! save.
//!
//! The supported interface is the command line and its `--json` output; [`run`] is the same
//! command line, in process. `docs/architecture.md` describes the modules behind it.

#![deny(unsafe_code)]

mod advisor;
mod analysis;
mod chart;
mod checks;
mod cli;
mod cluster;
mod compare;
mod config;
mod demo;
mod digest;
mod digits;
mod error;
mod export;
mod flamegraph;
mod fusion_trace;
mod host;
mod inspect;
mod intervals;
mod job;
mod model;
mod output;
mod read;
mod record;
mod report;
mod simulator;
mod stats;
mod summary;
#[cfg(test)]
mod synthetic;
mod table;
#[cfg(test)]
mod testing;
mod text;
mod time;

pub use cli::run;
