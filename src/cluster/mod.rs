//! Many ranks at once: the job that they form, and the `cluster` subcommand.

mod command;
mod conclusion;
mod destination;
mod differences;
mod job;
mod links;
mod member;
mod recipes;
mod tables;
mod topology;
mod waits;

pub use self::command::{Mode, Outcome, Request, run};
pub use self::destination::Export;
pub use self::differences::differences;
pub use self::job::{Job, Meeting, Rank, Seat};
pub use self::links::{End, Link, links};
pub use self::member::Roster;
pub use self::recipes::Options;
pub use self::waits::{Culprit, Wait, waits};
