//! End-to-end tests: they run the binary as a user would. One module per subject.

// Replaces `#[test]` in every module.
#[macro_use]
extern crate test_attribute;

mod advisor_outputs;
mod advisor_real;
mod advisor_steps;
mod advisor_support;
mod chinese;
mod cluster_expected;
mod cluster_flags;
mod cluster_modes;
mod cluster_ranks;
mod cluster_support;
mod compare;
mod digest;
mod export_inputs;
mod export_parsed;
mod export_raw;
mod export_real;
mod export_support;
mod export_system;
mod export_trace;
mod flamegraph;
mod flamegraph_native;
mod flamegraph_profile;
mod fusion_trace;
mod harness;
mod inputs_damage;
mod inputs_fields;
mod inputs_layouts;
mod inputs_streams;
mod integration;
mod kernels;
mod layers;
mod manual;
mod model;
mod query;
mod record;
mod replay;
mod report;
mod roles;
mod schemas;
mod safety;
mod serving;
mod simulator;
mod support;
#[path = "../synthetic/mod.rs"]
mod synthetic;

fn main() -> std::process::ExitCode {
    harness::run()
}
