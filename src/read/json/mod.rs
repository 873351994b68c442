//! Streams the events of a Chrome trace of any size, in parallel and with bounded memory.
//!
//! This parser is our own because it must hand out strings undecoded (a call stack is decoded
//! once, not once per event), tell a cut-off text from a wrong one, and resume after damage.

mod blocks;
mod cursor;
mod event;
mod events;
mod scan;
mod shapes;
#[cfg(test)]
mod tests;

pub use cursor::Value;
pub use event::Event;
pub use events::Events;
pub use scan::{Chunking, Flaw, ScanError, Scanned, scan};
