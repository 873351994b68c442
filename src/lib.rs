//! Explains where a step's time goes in an Ascend NPU profile, and ranks fixes by the time they
//! save.
//!
//! The supported interface is the command line and its `--json` output; [`run`] is the same
//! command line, in process. `docs/architecture.md` describes the modules behind it.

#![deny(unsafe_code)]
#![warn(clippy::disallowed_macros, clippy::disallowed_methods)]

mod analysis;
mod base;
mod checks;
mod cli;
mod commands;
mod config;
mod digest;
mod job;
mod model;
mod output;
mod read;
#[cfg(test)]
#[path = "../tests/synthetic/mod.rs"]
mod synthetic;

pub use cli::run;

/// For the binary only. It may change in any release.
#[doc(hidden)]
pub mod process {
    pub use crate::base::process::interrupt::watch as watch_signals;
    pub use crate::base::process::memory::{exhausted as out_of_memory, watch as watch_memory};
}

/// For `benches/readers.rs` only. It may change in any release.
#[doc(hidden)]
pub mod readers {
    pub use crate::base::time::parse_micros;
    pub use crate::read::InputFile;
    pub use crate::read::json::{Chunking, Events, scan};
    pub use crate::read::sqlite::Database;
}
