//! The `cluster` subcommand: a job's tables and recipes, and its conclusion.

mod command;
mod conclusion;
mod destination;
mod mode;
mod notebook;
mod preview;
mod rank_filter;
mod recipes;
mod tables;

pub use self::command::{Report, Request, run};
pub use self::destination::Export;
pub use self::mode::Mode;
pub use self::recipes::Options;
