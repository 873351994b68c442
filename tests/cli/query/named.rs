//! The named queries.

use serde_json::{Value, json};

use super::{answer, column, query, rows, training};
use crate::advisor_support::list;
use crate::support::{Run, msprof_analyze};

#[test]
fn totals_slowest_lines_and_gaps_give_the_planted_figures() {
    let job = training();
    let ask = |words: &[&str], name| Value::from(column(&answer(job.path(), words), name));
    assert_eq!(ask(&["totals"], "total_us"), json!([16000.0, 800.0]));
    assert_eq!(
        ask(&["slowest", "name=MatMul*", "limit=2"], "duration_us"),
        json!([10000.0, 3000.0])
    );
    assert_eq!(ask(&["slowest", "name=aten::mm", "limit=1"], "kind"), json!(["operator"]));
    assert_eq!(ask(&["slowest", "name=MatMulV2", "shapes=1,1"], "kind"), json!([]));
    assert_eq!(ask(&["lines"], "line"), json!(["src/train.py:20 train", "src/train.py:21 train"]));
    for (line, calls) in [
        ("train.py:21", json!([8])),
        ("src/train.py:20", json!([4])),
        ("rain.py:20", json!([])),
        ("train.py:2", json!([])),
    ] {
        assert_eq!(ask(&["line", &format!("line={line}")], "calls"), calls, "{line}");
    }
    assert_eq!(ask(&["gaps", "limit=4"], "cause"), Value::from(vec!["idle_dataloader"; 4]));
}

#[test]
fn a_window_has_what_overlaps_it_by_relative_or_epoch_times() {
    let job = training();
    let sql = "SELECT start_us, origin_us FROM kernels, ranks WHERE duration_us = 10000";
    let found = rows(job.path(), sql);
    let (start, origin) =
        (found[0][0].as_f64().unwrap(), found[0][1].as_str().unwrap().parse::<f64>().unwrap());
    for zero in [0.0, origin] {
        let [from, to] = [("from", 9_000.0), ("to", 10_050.0)]
            .map(|(name, at)| format!("{name}={}", zero + start + at));
        let window = answer(job.path(), &["window", &from, &to, "shortest=50us"]);
        assert_eq!(column(&window, "operator"), ["aten::mm", "aten::add"], "{from}");
    }
}

#[test]
fn every_listed_query_runs_and_its_printed_sql_gives_the_same_rows() {
    let job = training();
    let listed = Run::of(msprof_analyze().args(["query", "--list", "--json"])).json();
    let text = Run::of(msprof_analyze().args(["query", "--list"])).stdout;
    let values = ["from=0", "to=1s", "name=*[d']*", "line=train.py:20", "check=dataloader"];
    assert!(list(&listed, "rows").len() >= 10);
    for row in list(&listed, "rows") {
        let (name, usage) = (row[0].as_str().unwrap(), row[1].as_str().unwrap());
        let needed = values
            .into_iter()
            .filter(|it| usage.contains(&format!(" {}=", it.split('=').next().unwrap())));
        let words = Vec::from_iter([name].into_iter().chain(needed));
        let found = answer(job.path(), &words);
        assert!(text.contains(usage) && !list(&found, "rows").is_empty(), "{name}");
        let sql = Run::of(msprof_analyze().args(["query", "--sql"]).args(&words)).stdout;
        assert_eq!(rows(job.path(), &sql), found["rows"], "{sql}");
    }
    query(job.path(), &["slowest", "name=none"]).assert_fails(0, &["no rows"]);
}
