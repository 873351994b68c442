//! The reference folder's serving cases, and its real traces.

use super::*;
use crate::advisor_support::{assert_near, finding};
use crate::support::reference;

fn case(name: &str) -> Value {
    report(&reference(&format!("data/cases/{name}")))
}

#[test]
fn each_case_leads_with_its_cause_and_the_gain_that_its_fix_has() {
    let cases = [
        ("gloo_metadata/before", "cpu_collective", 4_010.0, "gloo:all_reduce"),
        ("graph_waits_for_update/before", "graph_update", 1_320.0, "FusedInferAttentionScore"),
        ("triton_recompile", "recompilation", 2.0 * 2.5e6 / 12.0, "do_not_specialize"),
        ("unrecorded_gc", "conjectured_gc", 2.0 * 150e3 / 24.0, "probably garbage collection"),
        ("cpu_fallback", "cpu_fallback", 9_000.0, "torchvision::nms falls back"),
        ("graph_size_exceeded", "graph_coverage", 2_600.0, "3 of 8 decodes are larger"),
        ("piecewise_graphs/before", "graph_coverage", 7_140.0, "FULL_DECODE_ONLY"),
        ("synchronous_scheduling/before", "async_scheduling", 682.0, "--async-scheduling"),
        // Four ranks share the 2.4 ms that one has too much.
        ("hot_experts", "slow_rank", 1_800.0, "Rank 2 has the hot experts"),
    ];
    for (name, check, truth, words) in cases {
        let report = case(name);
        assert_says(assert_leads(&report, check, truth), &[words]);
        assert!(
            !fixes(&report).iter().any(|it| ["sync_stream", "host_bound"].contains(it)),
            "{name}"
        );
    }
}

#[test]
fn prefills_and_pauses_between_requests_are_no_fault() {
    let mixed = case("prefill_among_decodes");
    assert_eq!(
        [&of_kind(&mixed, "prefill")["count"], &of_kind(&mixed, "decode")["count"]],
        [2, 14]
    );
    let idle = case("idle_between_requests");
    assert_eq!(idle["verdict"]["bound"], "compute");
    assert_near(&of_kind(&idle, "waiting")["time_us"], 3e6, 1e3);
    for report in [mixed, idle] {
        assert_eq!((fixes(&report), finding(&report, "step_jitter")), (vec![], None));
    }
}

#[test]
fn ranks_that_run_dummy_batches_are_idle_and_their_peers_are_not_slow() {
    let report = case("dummy_batches");
    assert_eq!(finding(&report, "idle_ranks").unwrap()["ranks"], serde_json::json!([2, 3]));
    assert_says(&report["verdict"], &["Ranks 2-3 have no requests"]);
    for check in ["slow_rank", "uneven_work", "collective_wait"] {
        assert_eq!(finding(&report, check), None);
    }
}

#[test]
fn real_traces_have_the_batches_that_their_annotations_give() {
    let sglang = report(&reference("data/wild/gpu-sglang-decode"));
    assert_eq!(
        (&serving(&sglang)["engine"], list(serving(&sglang), "kinds").len()),
        (&"SGLang".into(), 1)
    );
    let (decode, step) = (of_kind(&sglang, "decode"), &sglang["profiles"][0]["steps"][0]);
    assert_eq!(
        (&decode["count"], &step["batch_size"], &step["graphs"]),
        (&1.into(), &32.into(), &"whole".into())
    );
    assert!(decode["graph_share"].as_f64() > Some(0.9));

    let vllm = report(&reference("data/wild/gpu-vllm-piecewise"));
    let step = &vllm["profiles"][0]["steps"][0];
    assert_eq!(
        [&serving(&vllm)["engine"], &step["kind"], &step["graphs"]],
        ["vLLM", "mixed", "piecewise"]
    );
    assert_eq!([&step["batch_size"], &step["tokens"]], [9 + 37, 8155 + 37]);
    for report in [sglang, vllm] {
        let said = report["findings"].to_string();
        assert!(!["npu", "Ascend", "ASCEND"].iter().any(|word| said.contains(word)), "{said}");
    }
}

#[test]
fn training_and_other_inference_is_no_server() {
    for name in [
        "wild/llm-train-4rank",
        "wild/gpu-alexnet",
        "wild/mlp-cann91",
        "wild/paddle-embed",
        "cases/cpu_fallback",
    ] {
        let report = report(&reference(&format!("data/{name}")));
        assert!(list(&report, "profiles").iter().all(|it| it["serving"].is_null()), "{name}");
    }
}
