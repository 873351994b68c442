//! Real captures, whose structure their tables or their sources give.

use serde_json::json;

use super::model;
use crate::advisor_support::{assert_near, finding, list, report};
use crate::support::reference;

#[test]
fn an_llms_last_stage_is_slow_for_its_head_and_its_unfused_loss() {
    let report = report(&reference("data/wild/llm-train-4rank"));
    let [first, last] = [0, 2].map(|rank| &report["profiles"][rank]["model"]);
    for (stage, tflops) in [(first, 21.7), (last, 31.1)] {
        assert_eq!([&stage["layers"], &stage["micro_batches"]], [14, 2]);
        assert_near(&stage["tflops"], tflops, 0.05);
    }
    // The table's kernels on the vocabulary take 178.2 ms, 99.8 ms of it in the loss.
    let time = |part: &str| last["parts_us"][part].as_f64().unwrap();
    assert_near(&(time("head") + time("loss")).into(), 178_200.0, 1_000.0);
    assert_near(&last["parts_us"]["loss"], 99_800.0, 1_000.0);
    for part in ["attention", "mlp", "optimizer"] {
        assert_near(&first["parts_us"][part], time(part), 0.01 * time(part));
    }
    let (imbalance, loss) = (
        finding(&report, "stage_imbalance").unwrap(),
        list(&report, "findings")
            .iter()
            .find(|it| it["title"] == "Cross-entropy is not fused")
            .unwrap(),
    );
    assert!(imbalance["title"].as_str().unwrap().ends_with("in the head and loss"));
    assert_eq!(
        [&loss["title"], &loss["ranks"]],
        [&json!("Cross-entropy is not fused"), &json!([2])]
    );
    assert_near(&loss["time_us"], 99_800.0, 1_000.0);
    let planned = list(&report, "plan")
        .iter()
        .map(|it| &report["findings"][it["finding"].as_u64().unwrap() as usize]);
    let of_the_two = planned.into_iter().find(|&it| it == loss || it == imbalance);
    assert_eq!(of_the_two, Some(loss));
}

#[test]
fn served_models_have_their_known_layers() {
    // Qwen3-8B and gpt-oss-20b.
    for (capture, layers, part) in
        [("gpu-sglang-decode", 36, "mlp"), ("gpu-vllm-piecewise", 24, "experts")]
    {
        let report = report(&reference(&format!("data/wild/{capture}")));
        let model = model(&report);
        assert_eq!(model["layers"], layers);
        let share = |part: &str| {
            model["parts_us"][part].as_f64().unwrap()
                / model["phases_us"]["forward"].as_f64().unwrap()
        };
        assert!(share(part) > 0.4 && share("other") < 0.01, "{}", model["parts_us"]);
        // A graph's kernels have no shapes.
        assert!(model["tflops"].is_null() && model["without_shapes_share"].as_f64() > Some(0.8));
    }
}

/// Phases follow one another here, so kernel time with another phase shows in the totals.
#[test]
fn a_kernel_table_alone_gives_the_phases_that_host_events_do() {
    let capture = reference("data/pytorch/text/level1/rank0_ascend_pt");
    let [whole, table] =
        [capture.clone(), capture.join("ASCEND_PROFILER_OUTPUT/kernel_details.csv")]
            .map(|it| report(&it));
    let [marked, inferred] = [&whole, &table].map(model);
    assert_eq!(
        [marked, inferred].map(|it| list(it, "inferred").contains(&json!("phases"))),
        [false, true]
    );
    for (phase, time) in marked["phases_us"].as_object().unwrap() {
        assert_near(
            &inferred["phases_us"][phase],
            time.as_f64().unwrap(),
            0.02 * time.as_f64().unwrap(),
        );
    }
    assert_eq!(marked["phases_us"].as_object().unwrap().len(), 3);
}

#[test]
fn checkpointed_blocks_are_recomputed() {
    let report = report(&reference("data/wild/gpu-ddp-resnet"));
    let model = model(&report);
    assert_eq!(model["layers"], 8, "ResNet-18 has eight blocks");
    let forward: f64 =
        list(model, "by_layer").iter().map(|it| it["forward_us"].as_f64().unwrap()).sum();
    assert_near(&model["phases_us"]["recomputation"], forward, 0.15 * forward);
}

#[test]
fn a_pipeline_has_four_micro_batches_on_four_stages() {
    let report = report(&reference("data/wild/pipeline-8rank"));
    let pipeline = &report["jobs"][0]["pipeline"];
    assert_eq!(
        [&pipeline["stage_count"], &pipeline["micro_batches"], &pipeline["chunks"]],
        [4, 4, 1]
    );
    assert_near(&pipeline["least_bubble_share"], 3.0 / 7.0, 1e-6);
    assert!(pipeline["bubble_share"].as_f64() > Some(3.0 / 7.0));
    let span = |stage: usize, phase: &str, micro_batch: usize| {
        let mut passes = list(&pipeline["stages"][stage], "passes").iter();
        let pass =
            passes.find(|it| it["phase"] == phase && it["micro_batch"] == micro_batch).unwrap();
        let start = pass["start_us"].as_f64().unwrap();
        [start, start + pass["duration_us"].as_f64().unwrap()]
    };
    for (stage, micro_batch) in (0..3).flat_map(|stage| (0..4).map(move |it| (stage, it))) {
        assert!(
            span(stage, "forward", micro_batch)[1] <= span(stage + 1, "forward", micro_batch)[0]
        );
        assert!(
            span(stage + 1, "backward", micro_batch)[1] <= span(stage, "backward", micro_batch)[0]
        );
    }
    assert!(list(pipeline, "stages").iter().all(|it| list(it, "passes").len() == 8));
}
