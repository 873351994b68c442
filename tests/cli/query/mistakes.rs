//! A wrong query gets the near names, and missing data gets its reason.

use serde_json::json;

use super::{answer, query, training};
use crate::advisor_support::{TRACE, assert_partial, copy_of, demo, edit};

#[test]
fn a_wrong_name_gets_the_near_ones_before_any_profile_is_read() {
    let empty = tempfile::tempdir().unwrap();
    for (words, expected) in [
        (&["SELECT duration FROM kernels"][..], "nearest columns are duration_us"),
        (&["SELECT \"nmae\" FROM kernels"], "nearest columns are name"),
        (&["SELECT k.shape FROM kernels k"], "nearest columns are shapes"),
        (&["SELECT wait_us FROM kernels"], "wait_us is in collectives"),
        (&["SELECT 1 FROM kernels JOIN steps USING (stepp)"], "nearest columns are step"),
        (&["SELECT * FROM kernel"], "nearest tables are kernels"),
        (&["SELECT medain(1)"], "nearest functions are median"),
        (&["SELECT name FORM kernels k"], "at: kernels k"),
        (&["slowst"], "nearest are slowest"),
        (&["SELECT 1; SELECT 2"], "several statements"),
        (&[" "], "empty"),
        (&["SELECT :a"], ":a has no value"),
        (&["SELECT 1", "a=1"], "no parameter :a"),
        (&["SELECT", "name", "FROM", "kernels"], "put SQL in quotes"),
        (&["window", "from=1ms"], "window needs to"),
        (&["window", "from=soon", "to=1s"], "20ms"),
        (&["gaps", "top=3"], "gaps [limit=10]"),
        (&["gaps", "limit=-1"], "whole number"),
        (&["evidence", "check=datalodaer"], "dataloader"),
    ] {
        query(empty.path(), words).assert_fails(2, &[expected]);
    }
}

#[test]
fn a_query_that_fails_while_it_runs_prints_no_answer() {
    let job = training();
    for (sql, expected) in [
        ("SELECT percentile(duration_us, 101) FROM kernels", "0 to 100"),
        ("SELECT percentile(duration_us, id) FROM kernels", "same for all rows"),
        ("SELECT median(name) FROM kernels", "take numbers"),
    ] {
        let run = query(job.path(), &[sql, "--json"]);
        run.assert_fails(2, &[expected]);
        assert_eq!(run.stdout, "");
    }
}

#[test]
fn a_table_that_the_capture_cannot_fill_says_why() {
    let job = training();
    let words = ["worker_ascend_pt", "table memory", "profile_memory=True"];
    query(job.path(), &["SELECT count(*) FROM memory"]).assert_fails(1, &words);

    let beside =
        answer(job.path(), &["SELECT count(*) FROM kernels LEFT JOIN memory USING (step)"]);
    assert!(
        beside["warnings"][0]["message"].as_str().unwrap().contains("profile_memory=True"),
        "{beside}"
    );

    // That a job ran no collective is a fact, and no lack.
    let none = answer(job.path(), &["SELECT count(*) FROM collectives"]);
    assert_eq!(none["rows"], json!([[0]]));
    assert_eq!(none["warnings"][0]["message"], "collectives: the capture records no collectives");
}

#[test]
fn a_column_that_the_capture_cannot_fill_says_why_if_the_query_names_it() {
    let job = training();
    std::fs::remove_file(job.path().join("worker_ascend_pt").join(TRACE)).unwrap();
    let words = ["kernels.source", "trace_view.json was left out"];
    query(job.path(), &["SELECT source FROM kernels"]).assert_fails(0, &words);
    query(job.path(), &["SELECT source FROM kernels", "-l", "cn"]).assert_fails(0, &["缺少文件"]);
    assert!(!query(job.path(), &["SELECT * FROM kernels"]).stderr.contains("kernels.source"));
}

#[test]
fn a_damaged_input_makes_the_answer_partial_and_strict_refuses_it() {
    let copy = copy_of(&demo("slow"));
    edit(&copy.path().join(TRACE), |text| text[..text.len() / 2].to_owned());
    assert_partial(&answer(copy.path(), &["totals"]), &["trace_view.json"]);
    let file = copy.path().join("all.db");
    let run = query(copy.path(), &["totals", "--strict", "--save", file.to_str().unwrap()]);
    run.assert_fails(1, &["--strict", "trace_view.json"]);
    assert!(run.stdout.is_empty() && !file.exists());
}
