//! The list: warm-up, the harness, filters, and every output.

use calamine::{Data, Reader, Xlsx};
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::table::{Call, Table};
use super::{json, kernel, run, types};
use crate::advisor_support::{contents, demo};

fn product() -> Call {
    Call::cube("matmul_kernel", 500.0, "4096,4096;4096,4096>4096,4096")
}

fn model() -> Table {
    let small = Call { pipes: &[("aiv_scalar", 0.9)], ..Call::vector("Cumsum", 60.0, "4096>4096") };
    let layer = [product(), Call::vector("Relu", 70.0, "4096,4096>4096,4096"), small];
    Table::of(layer.iter().cycle().take(12).cloned())
}

#[test]
fn a_benchmark_loses_its_harness_and_its_warm_up() {
    let inputs = [
        Call::vector("StatelessRandomNormalV2", 900.0, ">4096,4096"),
        Call::vector("Cast", 80.0, "4096,4096 FLOAT>4096,4096"),
    ];
    let flush = Call::vector("ZerosLike", 300.0, "50331648 INT32>50331648 INT32");
    let factors = [9.0, 1.3, 1.0, 1.01, 0.99, 1.0, 1.02, 0.98, 1.0];
    let timed = factors.into_iter().flat_map(|factor| [flush.clone(), product().scaled(factor)]);
    let checks = [
        Call { name: "MatMulV3", ..product() },
        Call::vector("IsClose", 90.0, "4096,4096;4096,4096>4096,4096 BOOL"),
    ];
    let table = Table::of(inputs.into_iter().chain(timed).chain(checks));
    let report = json(&table, &[]);
    assert_eq!(types(&report), ["matmul_kernel"]);
    let row = &report["kernels"][0];
    let figures = ["calls", "warm_up_calls", "median_us", "max_us", "spread_share", "share"]
        .map(|key| &row[key]);
    assert_eq!(json!(figures), json!([9, 2, 500.0, 510.0, 0.005, 1.0]));
    assert_eq!(
        report["harness"],
        json!(["ZerosLike", "StatelessRandomNormalV2", "MatMulV3", "IsClose", "Cast"])
    );
    assert_eq!(types(&json(&table, &["--all"])).len(), 6);
    assert_eq!(types(&json(&table, &["--kernel", "zeros*"])), ["ZerosLike"]);
    // Where nothing else repeats, the filling is what is timed.
    assert_eq!(types(&json(&Table::of(vec![flush; 9]), &[])), ["ZerosLike"]);
}

#[test]
fn filters_orders_and_top() {
    let table = model();
    for (flags, expected) in [
        ("--sort time", &["matmul_kernel", "Relu", "Cumsum"][..]),
        ("--sort gain --top 1", &["Cumsum"]),
        ("--sort efficiency", &["Cumsum", "matmul_kernel", "Relu"]),
        ("--sort name", &["Cumsum", "Relu", "matmul_kernel"]),
        ("--limited-by scalar,memory", &["Relu", "Cumsum"]),
        ("--kernel relu --kernel MATMUL*", &["matmul_kernel", "Relu"]),
        ("--shape 4096,4096", &["Relu"]),
    ] {
        assert_eq!(types(&json(&table, &Vec::from_iter(flags.split(' ')))), expected, "{flags}");
    }
    assert_eq!(json(&table, &["--top", "1"])["omitted"], 2);
    run(&table, &["--kernel", "conv*"]).assert_fails(2, &["conv*", "matmul_kernel  Relu"]);
    run(&table, &["--shape", "7"]).assert_fails(2, &["4096,4096;4096,4096"]);
    run(&table, &["--max-regression", "1%"]).assert_fails(2, &["--benchmark-profiling-path"]);
    run(&demo("slow"), &["--rank", "3"]).assert_fails(2, &["the ranks are 0"]);
}

#[test]
fn a_row_has_its_source_line_and_the_terminal_fits_in_both_languages() {
    let report = json(&demo("slow"), &[]);
    assert_eq!(kernel(&report, "MatMulV2")["source"], "/src/resnet.py(94): forward");
    for (language, opening) in
        [("en", "Scalar-bound kernel: Cumsum."), ("cn", "Scalar 瓶颈：Cumsum。")]
    {
        let text = run(&model(), &["-l", language]).stdout;
        assert!(
            text.starts_with(opening) && text.lines().all(|line| line.width() <= 100),
            "{text}"
        );
    }
}

#[test]
fn a_name_stays_text_in_every_output_and_a_list_writes_files_only_if_asked() {
    let table = Table::of([Call { name: "=1+1 </td>&|*x", ..product() }]);
    let folder = table.parent().unwrap();
    assert!(!run(&table, &[]).stdout.contains("Written"));
    let markdown = run(&table, &["--markdown", "-o", folder.to_str().unwrap()]).stdout;
    assert!(!markdown.contains("</td>") && markdown.contains("| kernel |"), "{markdown}");
    let files = contents(folder);
    let file = |end: &str| {
        files.iter().find(|(path, _)| path.extension().unwrap() == end).unwrap().1.clone()
    };
    assert!(!String::from_utf8(file("html")).unwrap().contains("</td>&|"));
    let sheet =
        Xlsx::new(std::io::Cursor::new(file("xlsx"))).unwrap().worksheet_range("Kernels").unwrap();
    assert_eq!(
        [&sheet[(1, 0)], &sheet[(1, 8)]],
        [&Data::String("=1+1 </td>&|*x".into()), &Data::Float(500.0)]
    );
}
