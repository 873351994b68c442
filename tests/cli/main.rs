//! End-to-end tests: they run the binary as a user would. One module per subject.

mod advisor_outputs;
mod advisor_real;
mod advisor_support;
mod flamegraph;
mod flamegraph_native;
mod flamegraph_profile;
mod fusion_trace;
mod inputs_damage;
mod inputs_layouts;
mod simulator;
mod support;
#[path = "../../src/synthetic/mod.rs"]
mod synthetic;
