//! `export`'s tables take `--step`, `--from` and `--to`, on the clock that `query` has.

use super::{rows, training};
use crate::cluster_support::csv_rows;
use crate::export_support::{export, export_to_folder, saved};
use crate::support::reference;

/// One column of a table.
fn cells(table: &str, title: &str) -> Vec<String> {
    let mut reader = csv::Reader::from_reader(table.as_bytes());
    let position = reader.headers().unwrap().iter().position(|it| it == title).unwrap();
    reader.records().map(|row| row.unwrap()[position].to_owned()).collect()
}

#[test]
fn a_step_keeps_the_rows_that_the_vendor_gives_to_it() {
    let set = reference("data/wild/mlp-cann91");
    let files = walkdir::WalkDir::new(&set).into_iter().map(|it| it.unwrap().into_path());
    let vendors =
        csv_rows(&files.into_iter().find(|it| it.ends_with("kernel_details.csv")).unwrap());
    let of_steps =
        Vec::from_iter(vendors.iter().filter(|it| ["4", "5"].contains(&&*it["Step Id"])));
    let table = saved(&set, "kernel_details --step 4-5");
    for title in ["Task ID", "Name"] {
        assert_eq!(
            cells(&table, title),
            Vec::from_iter(of_steps.iter().map(|it| it[title].clone()))
        );
    }
    let count = |table: &str| {
        cells(&saved(&set, table), "Count")
            .iter()
            .map(|it| it.parse::<usize>().unwrap())
            .sum::<usize>()
    };
    assert_eq!(count("op_statistic --step 4-5"), of_steps.len());
    assert!((1..count("api_statistic") / 4).contains(&count("api_statistic --step 4")));
    export(&set, "--data_type op_statistic --step 99")
        .assert_fails(2, &["no such step", "3, 4, 5"]);
}

#[test]
fn a_window_keeps_whole_rows_that_overlap_it() {
    let job = training();
    let start = rows(job.path(), "SELECT start_us FROM kernels WHERE duration_us = 10000")[0][0]
        .as_f64()
        .unwrap();
    let table = saved(
        job.path(),
        &format!("kernel_details --from {} --to {}", start + 9_999.0, start + 10_050.0),
    );
    assert_eq!(cells(&table, "Duration(us)"), ["10000", "100"]);
    export(job.path(), "--data_type op_statistic --from 100s")
        .assert_fails(1, &["the filter leaves none"]);
}

#[test]
fn a_table_without_times_is_whole_and_says_so() {
    let capture = reference("data/pytorch/db/level2/rank0_ascend_pt");
    let (_, run) = export_to_folder(&capture, "--data_type hbm,op_statistic --to 40ms");
    run.assert_fails(0, &["hbm covers the whole capture"]);
    assert!(!run.stderr.contains("op_statistic"), "{}", run.stderr);
}

#[test]
fn messages_follow_the_language() {
    let job = training();
    let (_, run) = export_to_folder(job.path(), "--split -l cn");
    assert!(run.stdout.contains("kernel_details_0.csv（12 行）"), "{}", run.stdout);
    run.assert_fails(0, &["已跳过", "请用 msprof --dvpp-profiling=on 采集"]);
}
