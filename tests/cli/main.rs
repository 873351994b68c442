//! End-to-end tests: they run the binary as a user would. One module per subject.

mod simulator;
mod support;
