//! Inference servers. Expected values come from playing a server with and without a fix, from the
//! reference folder's cases, and from the annotations of real traces.

mod cases;
mod compare;
mod findings;
mod outputs;
mod steps;

use serde_json::Value;
use tempfile::TempDir;

use crate::advisor_support::{list, report};
use crate::synthetic::player::{Round, Server, traffic};

fn captured(server: &Server, rounds: &[Round]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    server.play(rounds).write(folder.path());
    folder
}

fn report_on(server: &Server, rounds: &[Round]) -> Value {
    report(captured(server, rounds).path())
}

fn prefill(requests: u32, tokens: u32) -> Round {
    Round::Prefill { requests, tokens }
}

fn serving(report: &Value) -> &Value {
    &report["profiles"][0]["serving"]
}

#[track_caller]
fn of_kind<'a>(report: &'a Value, kind: &str) -> &'a Value {
    list(serving(report), "kinds").iter().find(|it| it["kind"] == kind).expect(kind)
}

/// The checks of the findings above `info`.
fn fixes(report: &Value) -> Vec<&str> {
    let found = list(report, "findings").iter().filter(|it| it["priority"] != "info");
    found.map(|it| it["check"].as_str().unwrap()).collect()
}

/// Checks that the plan leads with a check whose saving is within 15% of the truth. No other may
/// save clearly more.
#[track_caller]
fn assert_leads<'a>(report: &'a Value, check: &str, truth: f64) -> &'a Value {
    let first = &report["findings"][report["plan"][0]["finding"].as_u64().unwrap() as usize];
    assert_eq!(first["check"], check, "{:?}", fixes(report));
    assert!(
        report["findings"][0]["saving_us"].as_f64()
            <= first["saving_us"].as_f64().map(|it| it / 0.9)
    );
    crate::advisor_support::assert_near(&first["saving_us"], truth, 0.15 * truth);
    first
}

#[track_caller]
fn assert_says(value: &Value, words: &[&str]) {
    let said = value.to_string();
    words.iter().for_each(|word| assert!(said.contains(word), "no {word:?} in {said}"));
}
