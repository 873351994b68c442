//! Every `unsafe` line of the library: thin, safe wrappers with no decisions in them. The
//! declarations hold for glibc on x86-64 and AArch64, the two platforms that CANN has.

pub mod hooks;
pub mod mspti;
pub mod os;
pub mod sync;
