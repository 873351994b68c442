//! Phases, parts, layers and rates of the constructed transformer.

use serde_json::{Value, json};

use super::model;
use super::transformer::{Transformer, Truth};
use crate::advisor_support::{advisor, assert_near, list, put, report};

/// The model's times under the truth's keys.
fn times(model: &Value) -> Truth {
    let named = |kind: &str| {
        let all = model[format!("{kind}s_us")].as_object().unwrap().iter();
        Vec::from_iter(all.map(|(name, time)| (format!("{kind} {name}"), time.as_f64().unwrap())))
    };
    let total =
        |it: &Value| it["forward_us"].as_f64().unwrap() + it["backward_us"].as_f64().unwrap();
    let layers = list(model, "by_layer").iter().enumerate();
    let layers = layers.map(|(layer, it)| (format!("layer {layer}"), total(it)));
    named("phase").into_iter().chain(named("part")).chain(layers).collect()
}

#[test]
fn every_kernel_gets_its_phase_part_and_layer() {
    for choice in 0..32 {
        let [recomputes, has_experts, splits_qkv, has_host, is_first_stage] =
            [0, 1, 2, 3, 4].map(|bit| choice >> bit & 1 == 1);
        let transformer = Transformer {
            recomputes,
            has_experts,
            splits_qkv,
            has_host,
            is_first_stage,
            unfused: if splits_qkv {
                &["RMSNorm", "RoPE", "SwiGLU", "Cross-entropy", "Adam"]
            } else {
                &[]
            },
            ..Transformer::default()
        };
        let (capture, mut truth) = transformer.capture();
        let report = report(capture.path());
        let model = model(&report);
        truth.retain(|key, _| !key.ends_with("flops"));
        assert_eq!(times(model), truth, "{choice:05b}");
        assert_eq!([&model["layers"], &model["micro_batches"]], [4, 2], "{choice:05b}");
        let inferred = list(model, "inferred");
        assert_eq!(inferred.contains(&json!("phases")), !has_host, "{choice:05b}");
        assert_eq!(inferred.contains(&json!("layers")), !has_host, "{choice:05b}");
        assert_eq!(model["unlike_layers"], json!([]), "{choice:05b}");
    }
}

#[test]
fn fused_collectives_chunked_losses_muon_and_evaluation_keep_their_places() {
    let plain = Transformer { unfused: &["Cross-entropy"], ..Transformer::default() };
    for (case, transformer) in [
        ("fused", Transformer { fuses_collectives: true, ..plain }),
        ("chunks", Transformer { loss_chunks: 3, ..plain }),
        ("muon", Transformer { orthogonalises: true, ..plain }),
        ("evaluation", Transformer { trains: false, ..plain }),
    ] {
        let (capture, mut truth) = transformer.capture();
        let report = report(capture.path());
        let (profile, flops) = (&report["profiles"][0], truth.remove("flops").unwrap());
        assert_eq!(times(model(&report)), truth, "{case}");
        assert_eq!(profile["serving"], Value::Null, "{case}");
        let step = list(profile, "step_groups")[0]["median_us"].as_f64().unwrap();
        assert_near(&model(&report)["tflops"], flops / step / 1e6, 0.2);
    }
}

#[test]
fn a_slow_layer_is_named_with_its_kernel() {
    let transformer =
        Transformer { layers: 6, slow_layer: Some((4, 2.0)), ..Transformer::default() };
    let (capture, truth) = transformer.capture();
    let expected = json!([{
        "layer": 4, "time_us": truth["layer 4"], "usual_us": truth["layer 0"],
        "has_same_kernels": true, "kernel": "MatMulV2",
    }]);
    assert_eq!(model(&report(capture.path()))["unlike_layers"], expected);
}

#[test]
fn the_mfu_leaves_out_recomputation_and_the_peak_is_all_accounted_for() {
    let (capture, truth) = Transformer { recomputes: true, ..Transformer::default() }.capture();
    let config = capture.path().join("chip.toml");
    put(&config, "[chip]\ntflops = { float16 = 300 }\n");
    let report = advisor(capture.path(), &["--json", "--config", config.to_str().unwrap()]).json();
    let (model, steps) = (model(&report), list(&report["profiles"][0], "steps"));
    let counted = Vec::from_iter(steps.iter().filter(|it| it["set_aside"].is_null()));
    let step = counted.iter().map(|it| it["duration_us"].as_f64().unwrap()).sum::<f64>()
        / counted.len() as f64;
    let [useful, repeated] = ["flops", "repeated flops"].map(|key| truth[key] / step / 1e6);
    assert_near(&model["tflops"], useful + repeated, 0.01);
    assert_near(&model["mfu"], useful / 300.0, 1e-4);
    let shares = &model["peak_use"];
    assert_near(&shares["recomputation"], repeated / 300.0, 1e-4);
    // The constructed attention kernels have no usable shapes.
    assert_near(&shares["products_without_shapes"], 8.0 * 9000.0 / step, 1e-4);
    let all = shares.as_object().unwrap().values().map(|it| it.as_f64().unwrap());
    assert_near(&all.sum::<f64>().into(), 1.0, 1e-5);
    let head = list(model, "parts").iter().find(|it| it["part"] == "head").unwrap();
    assert_near(&head["tflops"], 2.0 * 4096_f64.powi(3) / 4000e6, 0.01);
}

#[test]
fn a_users_rule_names_a_part() {
    let (capture, truth) = Transformer { has_host: true, ..Transformer::default() }.capture();
    let config = capture.path().join("parts.toml");
    put(&config, "[[model.parts]]\npart = \"experts\"\nmodules = [\"mlp\"]\n");
    let report = advisor(capture.path(), &["--json", "--config", config.to_str().unwrap()]).json();
    // This capture does not link backward kernels to their modules.
    let forward = 8.0 * (900.0 + 200.0 + 900.0 + 50.0);
    assert_near(&model(&report)["parts_us"]["experts"], forward, 0.01);
    assert_near(&model(&report)["parts_us"]["mlp"], truth["part mlp"] - forward, 0.01);
}
