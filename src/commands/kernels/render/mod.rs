//! The report for people. Every output shows the same [`content`].

mod content;
mod files;
pub mod markdown;
pub mod terminal;

pub use self::files::write_files;
