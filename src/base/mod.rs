//! What every other module uses. Nothing here knows what a profile is.

pub mod chart;
pub mod digits;
pub mod error;
pub mod intervals;
pub mod parallel;
pub mod patterns;
pub mod process;
pub mod progress;
pub mod stats;
pub mod table;
#[cfg(test)]
pub mod testing;
pub mod text;
pub mod time;
pub mod wire;
