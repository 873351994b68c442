//! FLOPs, bytes and the peak, against figures worked out by hand.

use serde_json::{Value, json};

use super::table::{Call, Table};
use super::{json, kernel};
use crate::advisor_support::{assert_near, put};

/// The FLOPs and the bytes of the last call, which is slow enough for any count.
fn counts(calls: &[(&'static str, &'static str)]) -> [Option<f64>; 2] {
    let table = Table::of(calls.iter().map(|(name, tensors)| Call::cube(name, 9e4, tensors)));
    let report = json(&table, &["--all"]);
    ["flops", "bytes"].map(|key| kernel(&report, calls[calls.len() - 1].0)[key].as_f64())
}

fn flops(name: &'static str, tensors: &'static str) -> Option<f64> {
    counts(&[(name, tensors)])[0]
}

#[test]
fn products_however_they_are_transposed_batched_tiled_or_quantised() {
    let mkn = 2.0 * 64.0 * 320.0 * 128.0;
    let bytes = 2.0 * (64.0 * 320.0 + 320.0 * 128.0 + 64.0 * 128.0) + 4.0 * 128.0;
    assert_eq!(
        counts(&[("MatMulV2", "64,320;320,128;128 FLOAT>64,128")]),
        [Some(mkn), Some(bytes)]
    );
    for (name, tensors, batch) in [
        ("MatMulV3", "320,64;128,320>64,128", 1.0),
        (
            "MatMulV2",
            "20,4,16,16 FLOAT16 FRACTAL_NZ;8,20,16,16 FLOAT16 FRACTAL_NZ>8,4,16,16 FLOAT16 FRACTAL_NZ",
            1.0,
        ),
        ("QuantBatchMatmulV3", "64,320 INT8;4,20,16,32 INT8 FRACTAL_NZ;128 FLOAT>64,128", 1.0),
        ("WeightQuantBatchMatmulV2", "64,320;320,16 INT32;128>64,128", 1.0),
        ("BatchMatMul", "2,3,64,320;2,3,320,128>2,3,64,128", 6.0),
        ("BatchMatMulV2", "5,64,320;320,128>5,64,128", 5.0),
        ("BatchMatMulV2", "5,64,320;5,320,128>64,128", 5.0),
        ("TransposeBatchMatMul", "64,5,320;5,320,128>64,5,128", 5.0),
        ("my_gemm", "64,320;320,128;64,128", 1.0),
        // Eight experts share the rows, going forward and for the weights' gradient.
        ("GroupedMatmul", "64,320;8,320,128;8 INT64>64,128", 1.0),
        ("GroupedMatmul", "320,64;64,128;8 INT64>8,320,128", 1.0),
        ("GroupedMatmulSwigluQuant", "64,320 INT8;8,320,128 INT8>64,64 INT8", 1.0),
    ] {
        assert_eq!(flops(name, tensors), Some(batch * mkn), "{name} {tensors}");
    }
    for tensors in
        ["64,320;77,128>64,128", "64,x;320,128>64,128", "-1,320;320,128>-1,128", "0,0;0,0>0,0"]
    {
        assert_eq!(flops("MatMulV2", tensors), None, "{tensors}");
    }
}

#[test]
fn convolutions_in_each_pass_and_without_their_padding() {
    let expected = Some(2.0 * 32.0 * 28.0 * 28.0 * 128.0 * 64.0 * 9.0);
    for (name, tensors) in [
        ("Conv2D", "32,64,56,56 FLOAT16 NCHW;128,64,3,3>32,128,28,28 FLOAT16 NCHW"),
        ("Conv2DBackpropInput", "4 INT32;128,64,3,3;32,128,28,28>32,64,56,56"),
        (
            "Conv2DBackpropFilter",
            "32,56,56,64 FLOAT16 NHWC;4 INT32;32,28,28,128 FLOAT16 NHWC>128,3,3,64",
        ),
    ] {
        assert_eq!(flops(name, tensors), expected, "{name}");
    }
    let padded = counts(&[
        ("TransData", "8,3,32,32 FLOAT16 NCHW>8,1,32,32,16 FLOAT16 NC1HWC0"),
        ("TransData", "64,3,3,3 FLOAT16 NCHW>9,4,16,16 FLOAT16 FRACTAL_Z"),
        (
            "Conv2D",
            "8,1,32,32,16 FLOAT16 NC1HWC0;9,4,16,16 FLOAT16 FRACTAL_Z>8,4,32,32,16 FLOAT16 NC1HWC0",
        ),
    ]);
    let (pixels, weights) = (8.0 * 32.0 * 32.0, 64.0 * 27.0);
    assert_eq!(padded, [2.0 * pixels * weights, 2.0 * (pixels * (3.0 + 64.0) + weights)].map(Some));
}

#[test]
fn attention_by_layout_mask_and_pass() {
    let full = 4.0 * 2.0 * 8.0 * 1024.0 * 1024.0 * 128.0;
    for (name, tensors, share) in [
        ("FlashAttentionScore", "2,8,1024,128;2,8,1024,128;2,8,1024,128>2,8,1024,8 FLOAT", 1.0),
        ("FlashAttentionScore", "2,1024,8,128;2,512,2,128;2,512,2,128>2,8,1024,8 FLOAT", 0.5),
        (
            "FlashAttentionScore",
            "1024,2,1024;1024,2,256;1024,2,256;;2048,2048 BOOL>2,8,1024,8 FLOAT",
            0.5,
        ),
        (
            "FlashAttentionScore",
            "2,1024,1024;2,1024,1024;2,1024,1024;1024,1024 BOOL>2,8,1024,8 FLOAT",
            0.5,
        ),
        // A mask for each sample may be one of padding.
        (
            "FlashAttentionScore",
            "2,1024,1024;2,1024,1024;2,1024,1024;2,1,1024,1024 BOOL>2,8,1024,8 FLOAT",
            1.0,
        ),
        ("FlashAttentionScore", "2,8,1024,128;2,8,1024,128;2,8,1024,64>2,8,1024,8 FLOAT", 0.75),
        (
            "FlashAttentionScoreGrad",
            "1024,2,1024;1024,2,256;1024,2,256;1024,2,1024;2048,2048 BOOL;2,8,1024,8 FLOAT>1024,2,1024",
            1.25,
        ),
        (
            "PromptFlashAttention",
            "2,8,1024,128;2,8,2048,128;2,8,2048,128;2048,2048 INT8>2,8,1024,128",
            1.5,
        ),
    ] {
        assert_eq!(flops(name, tensors), Some(share * full), "{tensors}");
    }
    let flat = "1024,2,1024;1024,2,1024;1024,2,1024;1,1,1024,1024>131072 FLOAT";
    assert_eq!(flops("FlashAttentionScore", flat), Some(full));
    assert_eq!(
        flops("FlashAttentionScore", "1024,2,1024;1024,2,1024;1024,2,1024>131072 FLOAT"),
        None
    );
    let packed = "2048,8,128;2048,8,128;2048,8,128>2048,8,8 FLOAT";
    let paged = "12,32,128;3000,128,512;3000,128,512>12,32,128";
    assert_eq!(
        [flops("FlashAttentionScore", packed), flops("FusedInferAttentionScore", paged)],
        [None; 2]
    );
    // Packed tokens count only if they are one sequence.
    let one = "1024,16,128;1024,4,128;1024,4,128;2048,2048 INT8;1 INT64;1 INT64>1024,16,128";
    let two = "1024,16,128;1024,4,128;1024,4,128;2048,2048 INT8;2 INT64;2 INT64>1024,16,128";
    let grad = "1024,16,128;1024,4,128;1024,4,128;1024,16,128;1024,16,8 FLOAT>1024,16,128";
    assert_eq!(flops("FusedInferAttentionScore", one), Some(full / 2.0));
    assert_eq!(flops("FusedInferAttentionScore", two), None);
    assert_eq!(flops("FlashAttentionScoreGrad", grad), None);
}

#[test]
fn vector_kernels_count_only_what_they_must_touch() {
    for (name, tensors, expected) in [
        ("Add", "64,100 FLOAT;100>64,100 FLOAT", [Some(6400.0), Some(51_400.0)]),
        ("ReduceSum", "64,100;1 INT64>64", [Some(6400.0), Some(12_936.0)]),
        ("Cast", "6400 INT4>6400 DT_FLOAT8_E4M3FN", [None, Some(9600.0)]),
        ("GatherV2", "150000,64;10 INT32>10,64", [None, Some(2600.0)]),
        ("ZerosLike", "6400>6400", [None, Some(12_800.0)]),
        ("ScatterNdUpdate", "150000,64;10,1 INT32;10,64>150000,64", [None, None]),
    ] {
        assert_eq!(counts(&[(name, tensors)]), expected, "{name}");
    }
}

#[test]
fn counts_that_the_counters_rule_out_are_not_shown() {
    // The rows are a capacity: 2·9216·7168·4096 operations would take 764 µs at the peak.
    let table = Table::of([Call::cube(
        "GroupedMatmul",
        500.0,
        "9216,7168 INT8;2,7168,4096 INT8>9216,4096",
    )]);
    let row = &json(&table, &[])["kernels"][0];
    assert_eq!([&row["tflops"], &row["gb_per_s"], &row["efficiency"]], [&Value::Null; 3]);
}

#[test]
fn the_peak_is_from_the_configuration_the_device_record_or_the_counters() {
    let product =
        |blocks| Call { blocks, ..Call::cube("MatMulV2", 900.0, "4096,4096;4096,4096>4096,4096") };
    let figure = |value: f64, basis| json!({"value": value, "basis": basis});
    for (cubes, megahertz, blocks) in
        [(24, 1800.0, 24), (20, 1650.0, 7), (24, 1850.0, 4096), (32, 1650.0, 100)]
    {
        let chip = &json(&Table::on_chip(cubes, megahertz, [product(blocks)]), &[])["chip"];
        assert_eq!(chip["cube_cores"], figure(cubes.into(), "counters"), "{blocks}");
        assert_near(&chip["float16_tflops"]["value"], f64::from(cubes) * megahertz * 8192e-6, 1e-6);
    }
    // A database has no utilisation, so it shows only the cores that some kernel used.
    let partly = Table::of([product(16)]).without("cube_utilization(%)");
    assert_eq!(json(&partly, &[])["chip"]["cube_cores"], figure(16.0, "counters_at_least"));

    let table = Table::of([product(24)]);
    let folder = table.parent().unwrap().join("a_ascend_pt");
    put(&folder.join("ASCEND_PROFILER_OUTPUT/kernel_details.csv"), std::fs::read(&*table).unwrap());
    let record = r#"{"DeviceInfo": [{"ai_core_num": 25, "aiv_num": 50, "aic_frequency": "2000"}]}"#;
    put(&folder.join("PROF_000001_20260101000000000_X/device_0/info.json.0"), record);
    assert_eq!(json(&folder, &[])["chip"]["float16_tflops"], figure(409.6, "device_record"));

    let config = folder.join("chip.toml");
    put(&config, "[chip]\nmemory_gb_per_s = 1600\ntflops = { fp16 = 300 }");
    let row = &json(&folder, &["--config", config.to_str().unwrap()])["kernels"][0];
    assert_eq!(
        row["roof"],
        json!({"tflops": figure(300.0, "config"), "gb_per_s": figure(1600.0, "config")})
    );
}

#[test]
fn a_shape_is_never_its_own_roof() {
    // Each moves 1.07 GB.
    let copy = |name, micros| Call::vector(name, micros, "16384,16384>16384,16384");
    let report =
        json(&Table::of([copy("Relu", 700.0), copy("Exp", 800.0), copy("Abs", 1000.0)]), &[]);
    assert_near(&kernel(&report, "Relu")["roof"]["gb_per_s"]["value"], 1073.7, 0.1);
    assert_near(&kernel(&report, "Abs")["roof"]["gb_per_s"]["value"], 1342.2, 0.1);
    let alone = json(&Table::of([copy("Relu", 700.0)]), &[]);
    assert_eq!(
        alone["kernels"][0]["roof"]["gb_per_s"],
        json!({"value": 800.0, "basis": "slowest_of_kind"})
    );
}
