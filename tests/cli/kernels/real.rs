//! Real captures, whose answers are known from their authors or from another tool.

use serde_json::{Value, json};

use super::{against, comparison, json, kernel};
use crate::advisor_support::{assert_near, list, put, report};
use crate::support::reference;

fn first_fix(report: &Value) -> &Value {
    &report["findings"][report["plan"][0]["finding"].as_u64().unwrap() as usize]
}

#[test]
fn the_patch_embedding_is_a_product_and_its_fix_is_seen() {
    let [conv, linear] =
        ["conv", "linear"].map(|it| reference(&format!("data/wild/paddle-embed/{it}")));
    let advice = report(&conv);
    let fix = first_fix(&advice);
    assert!(
        fix["title"].to_string().contains("Conv2D")
            && fix["detail"].to_string().contains("padded to 16")
    );
    // Its authors' fix took 8,226 µs down to 86.
    assert_near(&fix["saving_us"], 8_140.0, 100.0);
    let flops = [(&conv, "Conv2D"), (&linear, "MatMulV2")]
        .map(|(path, name)| kernel(&json(path, &[]), name)["flops"].clone());
    assert_eq!(flops, [2.0 * 3840.0 * 588.0 * 1152.0; 2]);
    let result = comparison(&linear, &conv);
    assert_eq!(result["verdict"], "faster");
    assert_near(&result["new_us"], 332.58, 0.01);
    // One of the kernels that both have took longer, once.
    assert_eq!(against(&linear, &conv, &["--max-regression", "2%"]).status, 0);
}

#[test]
fn the_slow_index_put_comes_first() {
    let advice = report(&reference("data/cases/slow_index_put"));
    assert_eq!(first_fix(&advice)["title"], "Scalar-bound kernel: IndexPutV2");
}

#[test]
fn the_tuned_kernels_of_a_real_llm_have_no_fault() {
    let report = json(&reference("data/wild/llm-train-4rank"), &[]);
    let faulty = list(&report, "kernels")
        .iter()
        .filter(|it| it["faults"] != json!([]) && it["share"].as_f64() > Some(0.005));
    // The first has the FLOPs of two other products, which take a third of its time.
    assert_eq!(
        Vec::from_iter(faulty.map(|it| &it["type"])),
        ["MatMulV3", "RmsNormGrad", "RmsNormGrad"]
    );
    assert_eq!(kernel(&report, "MatMulV3")["shapes"], "4096,151936;151936,1024");
    let forward = 4.0 * 16.0 * 4096.0 * 4096.0 * 128.0 / 2.0;
    assert_eq!(kernel(&report, "FlashAttentionScore")["flops"], forward);
    assert_eq!(kernel(&report, "FlashAttentionScoreGrad")["flops"], 2.5 * forward);
    let tiled =
        list(&report, "kernels").iter().find(|it| it["shapes"] == "9496,256,16,16;64,256,16,16");
    assert_eq!(tiled.unwrap()["flops"], 2.0 * 4096.0 * 151_936.0 * 1024.0);
}

#[test]
fn the_counters_give_the_chips_that_the_vendor_lists() {
    for (path, cores, megahertz) in [
        ("wild/paddle-embed/conv", 24.0, 1800.0),
        ("wild/llm-train-4rank", 20.0, 1650.0),
        ("wild/triton-950", 28.0, 1650.0),
        ("pytorch/db/level1/rank0_ascend_pt", 24.0, 1800.0),
    ] {
        let chip = &json(&reference(&format!("data/{path}")), &[])["chip"];
        assert_eq!(
            [&chip["cube_cores"]["value"], &chip["megahertz"]["value"]],
            [cores, megahertz],
            "{path}"
        );
    }
}

/// The figures are from TraceLens's tables for the same trace.
#[test]
fn operators_on_a_gpu_have_the_counts_of_tracelens() {
    let report = json(&reference("data/wild/gpu-ddp-resnet"), &[]);
    for (operator, shapes, gflops, mebibytes) in [
        ("convolution", "10,64,56,56;64,64,3,3", 2.312_110_08, Some(7.726_562_5)),
        ("convolution", "10,512,7,7;512,512,3,3", 2.312_110_08, Some(5.457_031_25)),
        ("convolution_backward", "10,64,56,56;10,64,56,56;64,64,3,3", 4.624_220_16, None),
        ("mm", "10,1000;1000,512", 0.010_24, Some(1.005_401_611_328_125)),
        ("add_", "10,64,56,56;10,64,56,56", 0.002_007_04, Some(11.484_375)),
    ] {
        let is_it =
            |row: &&Value| row["type"] == format!("aten::{operator}") && row["shapes"] == shapes;
        let row = list(&report, "kernels").iter().find(is_it).expect(shapes);
        assert_near(&row["flops"], gflops * 1e9, 0.5);
        mebibytes.inspect(|it| assert_near(&row["bytes"], it * 1024.0 * 1024.0, 0.5));
    }
}

#[test]
fn two_halves_of_one_run_are_unchanged() {
    for path in [
        "llm-train-4rank/rank_0_ascend_pt",
        "llm-train-4rank/rank_2_ascend_pt",
        "mlp-cann91/worker_59186_20260601142437309_ascend_pt",
    ] {
        let table =
            reference(&format!("data/wild/{path}/ASCEND_PROFILER_OUTPUT/kernel_details.csv"));
        let text = std::fs::read_to_string(table).unwrap();
        let (lines, folder) = (Vec::from_iter(text.lines()), tempfile::tempdir().unwrap());
        let (first, second) = lines[1..].split_at(lines.len() / 2);
        let [base, new] = [("base.csv", first), ("new.csv", second)].map(|(name, rows)| {
            put(&folder.path().join(name), [&lines[..1], rows].concat().join("\n"));
            folder.path().join(name)
        });
        assert_eq!(comparison(&new, &base)["verdict"], "unchanged", "{path}");
    }
}

/// Its author measured 616.78 and 587.90 µs for a replay.
#[test]
fn a_graph_is_compared_by_its_replays_alone() {
    let [base, new] =
        ["static", "sk"].map(|it| reference(&format!("data/wild/superkernel/profiling-{it}")));
    let result = comparison(&new, &base);
    assert_eq!(result["only_new"][0]["type"], "SuperKernel");
    assert_near(&result["change_share"], -0.03, 0.03);
}
