//! A new version against a base, and the gate.

use serde_json::json;

use super::table::{Call, Table};
use super::{against, comparison, json, unwrapped};
use crate::advisor_support::{assert_near, edit, list};
use crate::synthetic::player::Random;

fn small() -> Call {
    Call::cube("matmul_kernel", 100.0, "2048,2048;2048,2048>2048,2048")
}

fn large() -> Call {
    Call::cube("matmul_kernel", 5_000.0, "8192,8192;8192,8192>8192,8192")
}

/// `count` iterations, in which each call varies by up to 0.6%.
fn noisy(seed: u64, count: usize, iteration: &[Call]) -> Vec<Call> {
    let mut random = Random::new(&[seed]);
    let calls = iteration.iter().cycle().take(count * iteration.len());
    calls.map(|call| call.scaled(random.factor(0.006))).collect()
}

#[test]
fn seven_in_a_thousand_is_seen_over_forty_calls_and_gated() {
    let base = Table::of(noisy(1, 40, &[small()]));
    for (factor, verdict, status) in
        [(1.007, "slower", 3), (1.0, "unchanged", 0), (0.993, "faster", 0)]
    {
        let new = Table::of(noisy(2, 40, &[small().scaled(factor)]));
        let result = comparison(&new, &base);
        let [low, high] = [0, 1].map(|end| result["interval"][end].as_f64().unwrap());
        assert!(result["verdict"] == verdict && (low..high).contains(&(factor - 1.0)), "{result}");
        assert_eq!(against(&new, &base, &["--max-regression", "0.3%"]).status, status, "{factor}");
        assert_eq!(against(&new, &base, &["--max-regression", "2%"]).status, 0);
    }
}

#[test]
fn a_large_shape_does_not_hide_a_small_one_from_the_gate() {
    let base = Table::of([noisy(1, 20, &[small()]), noisy(2, 20, &[large()])].concat());
    let new = Table::of([noisy(3, 20, &[small().scaled(1.2)]), noisy(4, 20, &[large()])].concat());
    let result = comparison(&new, &base);
    let verdicts = Vec::from_iter(list(&result, "pairs").iter().map(|pair| &pair["verdict"]));
    assert_eq!(verdicts, ["unchanged", "slower"]);
    against(&new, &base, &["--max-regression", "5%"])
        .assert_fails(3, &["matmul_kernel (2048,2048;2048,2048)"]);
    against(&new, &base, &["--limit", "kernel:matmul*=5%"])
        .assert_fails(3, &["--limit kernel:matmul*=5%"]);
    assert_eq!(against(&new, &base, &["--shape", "8192*", "--max-regression", "5%"]).status, 0);
}

#[test]
fn several_kernels_against_one_go_by_the_iteration() {
    let step = |name, micros| Call::vector(name, micros, "4096,4096>4096,4096");
    let several = noisy(1, 10, &[step("Sub", 70.0), step("Exp", 80.0), step("Sub", 70.0)]);
    let one = noisy(2, 35, &[step("fused_softmax", 110.0)]);
    let apart = comparison(&Table::of(one.clone()), &Table::of(several.clone()));
    let both = Table::of([several, one].concat());
    let flags = ["--kernel", "fused*", "--base-kernel", "Sub", "--base-kernel", "Exp"];
    for result in [apart, json(&both, &flags)["comparison"].take()] {
        assert_eq!(
            [&result["verdict"], &result["only_base"][0]["calls_per_iteration"]],
            [&json!("faster"), &json!(2.0)]
        );
        assert_near(&result["base_us"], 220.0, 1.0);
        assert_near(&result["change_share"], -0.5, 0.005);
    }
}

#[test]
fn other_blocks_names_or_numbers_of_calls_are_still_the_same_kernel() {
    let base = Table::of([noisy(1, 10, &[small()]), noisy(2, 10, &[large()])].concat());
    let retuned = Call { name: "matmul_v2", blocks: 48, ..large().scaled(0.8) };
    let result = comparison(
        &Table::of([noisy(3, 10, &[small()]), noisy(4, 25, &[retuned])].concat()),
        &base,
    );
    assert_eq!((list(&result, "pairs").len(), &result["verdict"]), (2, &json!("faster")));
    assert_near(&result["change_share"], -1_000.0 / 5_100.0, 0.005);
}

#[test]
fn what_cannot_be_judged_does_not_pass() {
    let base = Table::of(noisy(1, 10, &[small()]));
    let damaged = Table::of(noisy(2, 10, &[small()]));
    edit(&damaged, |text| text[..text.len() - 60].to_owned());
    let other_work = Call { name: "other_gemm", ..large().scaled(0.9) };
    for (new, words) in [
        (Table::of(noisy(2, 10, &[large()])), "few kernels and shapes in common"),
        (Table::of(noisy(2, 10, &[small(), large()])), "that the base lacks"),
        (Table::of(noisy(2, 10, &[other_work])), "different work"),
        (Table::of([small().scaled(1.05)]), "Capture more calls"),
        (damaged, "damaged"),
    ] {
        against(&new, &base, &["--max-regression", "6%"]).assert_fails(3, &["inconclusive", words]);
    }
    against(&base, &base, &["--limit", "kernel:conv*=5%"]).assert_fails(3, &["inconclusive"]);
    against(&base, &base, &["--limit", "p99=5%"]).assert_fails(2, &["kernel:GLOB=PERCENT"]);
}

#[test]
fn a_model_that_calls_a_kernel_more_often_is_not_said_to_be_unchanged() {
    let names = (0..40).map(|at| &*format!("Kernel{at}").leak());
    let model = Vec::from_iter(names.map(|name| Call { name, ..small() }));
    let with = |calls| Table::of(noisy(1, 10, &[model.clone(), vec![large(); calls]].concat()));
    against(&with(2), &with(1), &["--max-regression", "6%"]).assert_fails(3, &["further calls"]);
    let said = unwrapped(&against(&with(2), &with(1), &[]).stdout);
    assert!(said.contains("call for call") && said.contains("36% of the new run's"), "{said}");
}

#[test]
fn a_comparison_leads_with_its_verdict_and_writes_its_files() {
    let (base, new) =
        (Table::of(noisy(1, 9, &[small()])), Table::of(noisy(2, 9, &[small().scaled(0.9)])));
    let text = unwrapped(&against(&new, &base, &[]).stdout);
    assert!(
        text.starts_with("Faster: a call of matmul_kernel goes from") && text.ends_with(".xlsx"),
        "{text}"
    );
    let markdown =
        against(&new, &base, &["--markdown", "-l", "cn", "--max-regression", "1%"]).stdout;
    assert!(markdown.starts_with("### 变快") && markdown.contains("通过"), "{markdown}");
}
