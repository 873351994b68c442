//! End-to-end tests: they run the binary as a user would. One module per subject.

mod flamegraph;
mod flamegraph_native;
mod flamegraph_profile;
mod fusion_trace;
mod support;
