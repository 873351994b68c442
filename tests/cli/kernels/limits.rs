//! Each limit and its cure, on kernels with a planted fault.

use serde_json::{Value, json};

use super::table::{Call, Table};
use super::{json, run, unwrapped};
use crate::advisor_support::{advisor, list, report};

const SQUARE: &str = "1024,1024;1024,1024>1024,1024";

fn judged(call: Call) -> Value {
    let before = Call::cube("MatMulV3", 430.0, "4096,4096;4096,4096>4096,4096");
    json(&Table::of([before, call.clone()]), &["--kernel", call.name])["kernels"][0].take()
}

#[test]
fn each_fault_gets_its_limit_and_its_cure() {
    let scalar: &[_] = &[("aiv_scalar", 0.99)];
    let loading: &[_] = &[("aic_mac", 0.1), ("aic_mte2", 0.92)];
    let (cube, vector) = (Call::cube, Call::vector);
    for (call, limit, fault, cure) in [
        (
            Call { pipes: scalar, ..vector("matmul_custom", 80_000.0, SQUARE) },
            "scalar",
            "cube_unused",
            "Mmad",
        ),
        (
            Call { pipes: scalar, ..vector("matmul_custom", 80_000.0, "") },
            "scalar",
            "cube_unused",
            "Mmad",
        ),
        (
            Call { pipes: &[("aiv_vec", 0.9)], ..vector("matmul_custom", 900.0, SQUARE) },
            "vector",
            "cube_unused",
            "tl.dot",
        ),
        (
            Call {
                pipes: &[("aiv_scalar", 0.85), ("aiv_vec", 0.04)],
                ..vector("triton_gate", 7_300.0, "")
            },
            "scalar",
            "scalar_bound",
            "vector instructions",
        ),
        (
            Call {
                pipes: scalar,
                ..vector("FloorDiv", 5_800.0, "900000 INT64; INT64>900000 INT64")
            },
            "scalar",
            "wide_type",
            "int32",
        ),
        (
            Call { pipes: loading, blocks: 4096, ..cube("matmul_kernel", 2_413.0, SQUARE) },
            "blocks",
            "many_blocks",
            "num_aicore",
        ),
        (
            Call { pipes: loading, ..cube("matmul_kernel", 2_413.0, SQUARE) },
            "memory",
            "reloading",
            "larger tiles",
        ),
        (
            Call { pipes: &[("aiv_mte2", 0.6)], ..vector("Slice", 13.0, "16000,3>16000,1") },
            "memory",
            "reloading",
            "contiguous",
        ),
        (
            Call { blocks: 4, ..vector("Softmax", 600.0, "4,4000000>4,4000000") },
            "blocks",
            "few_blocks",
            "core count",
        ),
        (
            Call {
                pipes: &[("aiv_mte2", 0.2), ("aiv_scalar", 0.7)],
                ..vector("Add", 3.0, "64;64>64")
            },
            "launch",
            "launch_bound",
            "fuse",
        ),
        (
            Call {
                pipes: &[("aiv_mte2", 0.3), ("aiv_vec", 0.4)],
                ..vector("Gelu", 300.0, "4096,1024>4096,1024")
            },
            "vector",
            "idle_pipes",
            "double buffering",
        ),
    ] {
        let row = judged(call);
        assert_eq!([&row["limit"], &row["faults"][0]], [limit, fault], "{row}");
        assert!(row["advice"][0].as_str().unwrap().contains(cure), "{row}");
    }
}

#[test]
fn a_few_blocks_alone_show_no_core_count_and_get_no_price() {
    let table = Table::of([Call { blocks: 8, ..Call::vector("add_custom", 900.0, "") }]);
    let row = &json(&table, &[])["kernels"][0];
    assert_eq!([&row["limit"], &row["target_us"]], [&json!("blocks"), &Value::Null]);
    assert!(row["why"].to_string().contains("does not show the chip's cores"));
}

#[test]
fn far_too_many_blocks_show_without_a_peak_too() {
    let product = Call {
        blocks: 4096,
        pipes: &[("aic_mac", 0.1), ("aic_mte2", 0.92)],
        ..Call::cube("matmul_kernel", 2_400.0, SQUARE)
    };
    let row = &json(&Table::of([product]).without("_total_cycles"), &[])["kernels"][0];
    assert_eq!(
        json!([row["limit"], row["efficiency"], row["target_us"]]),
        json!(["blocks", null, 240.0])
    );
}

#[test]
fn good_kernels_have_a_limit_and_no_fault() {
    let weights = Call::cube("MatMulV2", 200.0, "16,4096;24576,4096>16,24576");
    for (call, limit) in [
        (
            Call {
                pipes: &[("aic_mte2", 0.97), ("aic_mac", 0.78)],
                ..Call::cube("MatMulV2", 125.0, "4096,4096;4096,1024>4096,1024")
            },
            "cube",
        ),
        (Call { pipes: &[("aic_mte2", 0.96), ("aic_mac", 0.1)], ..weights }, "memory"),
        (
            Call { blocks: 4096, ..Call::vector("Add", 90.0, "4096,4096;4096,4096>4096,4096") },
            "memory",
        ),
        (
            Call {
                pipes: &[("aiv_vec", 0.92)],
                ..Call::vector("Erf", 400.0, "4096,4096>4096,4096")
            },
            "vector",
        ),
    ] {
        let row = judged(call);
        assert_eq!([&row["limit"], &row["faults"]], [&json!(limit), &json!([])], "{row}");
    }
}

#[test]
fn padded_channels_are_priced_by_their_share_and_a_whole_filter_as_a_product() {
    let first_fix = |weights, convolution| {
        let table = Table::of([
            Call::vector(
                "TransData",
                9.0,
                "4096,3,14,14 FLOAT16 NCHW>4096,1,14,14,16 FLOAT16 NC1HWC0",
            ),
            Call::vector("TransData", 9.0, weights),
            Call {
                pipes: &[("aic_mte2", 0.95), ("aic_mac", 0.3)],
                ..Call::cube("Conv2D", 8_000.0, convolution)
            },
        ]);
        report(&table)["findings"][0].take()
    };
    let whole = first_fix(
        "1024,3,14,14 FLOAT16 NCHW>196,64,16,16 FLOAT16 FRACTAL_Z",
        "4096,1,14,14,16 FLOAT16 NC1HWC0;196,64,16,16 FLOAT16 FRACTAL_Z>4096,64,1,1,16 FLOAT16 NC1HWC0",
    );
    assert!(
        whole["saving_us"].as_f64().unwrap() > 7_900.0
            && whole["advice"][0].to_string().contains("F.linear")
    );
    let padded = first_fix(
        "64,3,3,3 FLOAT16 NCHW>9,4,16,16 FLOAT16 FRACTAL_Z",
        "4096,1,14,14,16 FLOAT16 NC1HWC0;9,4,16,16 FLOAT16 FRACTAL_Z>4096,4,14,14,16 FLOAT16 NC1HWC0",
    );
    assert_eq!(padded["saving_us"], 8_000.0 * 13.0 / 16.0);
    assert!(padded["detail"].to_string().contains("3 input channels are padded to 16"));
}

#[test]
fn a_table_without_shapes_or_counters_is_unknown_and_says_what_to_capture() {
    let table = || {
        Table::of([
            Call::cube("MatMulV2", 900.0, SQUARE),
            Call::vector("Relu", 80.0, "4096,4096>4096,4096"),
        ])
    };
    let bare = table().without("_ratio").without("_total_cycles");
    for (table, remedy) in [(table().without(" Shapes"), "Level1"), (bare, "PipeUtilization")] {
        let report = json(&table, &[]);
        assert!(list(&report, "kernels").iter().all(|row| row["limit"] == "unknown"), "{report}");
        let text = unwrapped(&run(&table, &[]).stdout);
        assert!(text.starts_with("This capture does not show") && text.contains(remedy), "{text}");
    }
}

#[test]
fn the_advisor_points_to_kernels_for_a_benchmark_only() {
    let points =
        |path: &std::path::Path| unwrapped(&advisor(path, &[]).stdout).contains("kernel benchmark");
    assert!(points(&Table::of(vec![Call::cube("matmul_kernel", 12.0, SQUARE); 9])));
    assert!(!points(&crate::advisor_support::demo("fixed")));
}
