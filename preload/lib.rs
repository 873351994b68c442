//! The library that `msprof-analyze record` preloads into a workload. It subscribes to msPTI and
//! copies what msPTI reports into a spool file. `build.rs` compiles it, and the binary embeds it.
//!
//! It is a guest in someone else's process, so:
//!
//! - It cannot panic. The lints below keep such code out, and a test checks that none is linked.
//! - The workload's threads only copy records into memory of a fixed size. All waiting, for msPTI
//!   or the disk, is done by one thread of its own. What does not fit is dropped and counted.
//! - It holds no file descriptor, handles no signal and prints nothing.
//! - It has no `std`, and so asks for no particular version of glibc.
//!
//! All `unsafe` code is in `sys`.

#![no_std]
#![deny(unsafe_code, clippy::undocumented_unsafe_blocks)]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod format;
mod queue;
mod session;
mod settings;
mod spool;
mod strings;
#[allow(unsafe_code)]
mod sys;
mod worker;
