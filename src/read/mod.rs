//! From files to profiles. Readers keep what they can and say what they dropped; only unusable
//! input is an error. No input is ever modified.

mod assemble;
pub mod csv;
pub mod database;
mod discover;
mod graph_dump;
pub mod input;
pub mod intern;
pub mod json;
mod kernel_table;
mod limits;
pub mod lines;
mod load;
mod memory_tables;
pub mod nsight;
pub mod onboard;
pub mod operators;
pub mod raw;
pub mod recsdk_config;
pub mod side_files;
pub mod sources;
pub mod sqlite;
mod step_table;
#[cfg(test)]
mod tests;
pub mod timeline;
mod trace;
mod traffic;
mod window;

pub use self::csv::{CsvFile, Rejected};
pub use discover::{Capture, Discovery, FileKind, Found, as_warning, discover, find, timestamp_in};
pub use input::{InputFile, unreadable};
pub use load::{
    LoadOptions, Source, load, load_tables, memory_needed, profile_of_tables, progress_over,
};
