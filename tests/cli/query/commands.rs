//! Every command that a finding carries is run, and shows what the finding says.

use std::path::Path;

use serde_json::Value;

use super::real::folders_in;
use super::{column, training, written};
use crate::advisor_support::{advisor, contents, finding, list, put};
use crate::cluster_support::traced;
use crate::support::{Run, msprof_analyze, reference, shell};
use crate::synthetic::{Job, Kernel};

/// The bubble is priced after the plan's earlier fixes. The size of packets is priced on the ranks
/// that have the finding, and `what-if` changes every rank that it has a fix for.
const MAY_GAIN_LESS_ALONE: [&str; 2] = ["collective_wait", "packet_size"];

fn run(command: &Value, folder: &Path) -> Option<Value> {
    let run = Run::of(shell(&format!("{} --json", command.as_str()?)).current_dir(folder));
    assert_eq!(run.status, 0, "{command}: {}", run.stderr);
    Some(run.json())
}

/// Returns the report, in which each replayed finding has `is_replayed_alike`.
fn follow(path: &Path, flags: &[&str]) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let mut report = advisor(path, &[flags, &["--json"]].concat()).json();
    for finding in report["findings"].as_array_mut().unwrap() {
        let (commands, listed) = (&finding["commands"], list(finding, "evidence"));
        let evidence = run(&commands["evidence"], folder.path()).unwrap();
        let times = column(&evidence, "time_us");
        let count = listed.len() + finding["evidence_omitted"].as_u64().unwrap() as usize;
        assert_eq!(times.len(), count, "{commands}");
        assert!(listed.iter().zip(times).all(|(row, time)| row["time_us"] == time), "{commands}");

        if let Some(calls) = run(&commands["calls"], folder.path()) {
            let (durations, longest) = (column(&calls, "duration_us"), &listed[0]["longest_us"]);
            let is_by_name =
                commands["calls"].as_str().unwrap().contains(" slowest ") && longest != 0.0;
            assert!(
                if is_by_name { durations.contains(longest) } else { !durations.is_empty() },
                "{commands}"
            );
        }
        if let Some(replayed) = run(&commands["what_if"], folder.path()) {
            let [ours, alone] = [&*finding, &replayed].map(|it| it["saving_us"].as_f64().unwrap());
            let (slack, check) = (0.01 * ours.abs() + 1.0, finding["check"].as_str().unwrap());
            let least = if MAY_GAIN_LESS_ALONE.contains(&check) { 0.75 * ours } else { ours };
            assert!(alone >= least - slack, "{commands}: {alone}, and not {ours}");
            // A general finding leaves a part of its gain to others, and `what-if` does not.
            finding["is_replayed_alike"] = ((ours - alone).abs() <= slack).into();
        }
    }
    assert!(contents(folder.path()).is_empty());
    report
}

#[track_caller]
fn assert_mostly_alike(reports: &[Value]) {
    let findings = Vec::from_iter(reports.iter().flat_map(|it| list(it, "findings")));
    let count = |alike: bool| findings.iter().filter(|it| it["is_replayed_alike"] == alike).count();
    let [alike, unlike] = [true, false].map(count);
    println!(
        "{} findings; what-if gives the price of {alike}, and another for {unlike}",
        findings.len()
    );
    assert!(alike > 30 && alike > 5 * unlike, "{alike} and {unlike}");
}

#[test]
fn on_the_constructed_cases() {
    let cases = folders_in("data/cases").into_iter().filter(|it| !it.ends_with("gate"));
    assert_mostly_alike(&Vec::from_iter(cases.map(|it| follow(&it, &[]))));
}

#[test]
fn each_of_a_checks_findings_has_its_own_evidence_and_price() {
    let job = written(&Job::steps(3, |job, _| {
        for (kinds, time) in
            [(&["Swish", "Mul"][..], 1_000.0), (&["Pow", "ReduceMean", "Rsqrt", "Mul"], 2_000.0)]
        {
            job.run("aten::mm", &Kernel::cube("MatMulV2", 5_000.0));
            kinds.iter().for_each(|it| _ = job.run("aten::op", &Kernel::vector(it, time)));
        }
        job.run("aten::mm", &Kernel::cube("MatMulV2", 5_000.0)).catch_up();
    }));
    let report = follow(job.path(), &["--only", "unfused_ops"]);
    let alike = Vec::from_iter(list(&report, "findings").iter().map(|it| &it["is_replayed_alike"]));
    assert_eq!(alike, [true, true], "{}", report["findings"]);
}

#[test]
fn on_real_captures() {
    let mut reports = Vec::new();
    for relative in [
        "pytorch/text/level2/rank0_ascend_pt",
        "pytorch/db/level1",
        "wild/gpt3-2023",
        "wild/gpu-alexnet",
        "wild/gpu-vllm-piecewise",
        "wild/llm-train-4rank",
        "wild/mlp-cann91",
        "wild/paddle-embed",
        "wild/triton-msprof",
        "wild/vllm-moe-graph",
    ] {
        let report = follow(&reference(&format!("data/{relative}")), &[]);
        let mut priced = list(&report, "findings").iter().filter(|it| it["saving_us"].is_number());
        assert!(priced.all(|it| it["commands"]["what_if"].is_string()), "{relative}");
        reports.push(report);
    }
    assert_mostly_alike(&reports);
}

#[test]
fn a_finding_on_one_rank_of_a_job_leads_to_that_rank() {
    let job = traced(3, 8_000.0, |job| _ = job.fetch("_SingleProcessDataLoaderIter", 8_000.0));
    let report = follow(job.path(), &["--only", "dataloader"]);
    let commands = &finding(&report, "dataloader").unwrap()["commands"];
    assert!(
        commands["what_if"].as_str().unwrap().ends_with("check:dataloader --ranks 1"),
        "{commands}"
    );
    assert_eq!(column(&run(&commands["calls"], job.path()).unwrap(), "rank"), [1, 1, 1]);
}

#[test]
fn names_and_paths_stay_text_in_a_command() {
    let name = "a'b\" $(touch made) `touch made`; [x]*<i>";
    let job = Job::steps(3, |job, _| {
        job.run("aten::index", &Kernel { core: "AI_CPU", ..Kernel::vector(name, 9_000.0) });
        job.run("aten::add", &Kernel::vector(&name.replace("[x]*", "xy"), 100.0)).catch_up();
    });
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("it's $(touch made)_ascend_pt");
    job.write(&path);
    let report = follow(&path, &[]);
    let calls =
        run(&finding(&report, "aicpu").unwrap()["commands"]["calls"], folder.path()).unwrap();
    assert_eq!(column(&calls, "duration_us"), [9000.0; 3]);
}

#[test]
fn evidence_is_listed_beyond_the_rows_that_a_report_keeps() {
    let job = written(&Job::steps(1, |job, _| {
        for number in 0..130 {
            job.run(
                "aten::index",
                &Kernel { core: "AI_CPU", ..Kernel::vector(&format!("Index{number}"), 500.0) },
            );
        }
        job.catch_up();
    }));
    let report = follow(job.path(), &["--only", "aicpu"]);
    assert_eq!(finding(&report, "aicpu").unwrap()["evidence_omitted"], 30);
}

#[test]
fn commands_keep_the_flags_that_decide_the_findings() {
    let job = training();
    let config = job.path().join("my config.toml");
    put(&config, "[priority]\nlow = 0.002\n");
    let report = follow(job.path(), &["--step", "3", "--config", config.to_str().unwrap()]);
    let command = finding(&report, "dataloader").unwrap()["commands"]["what_if"].to_string();
    assert!(command.contains("my config.toml' --step 3"), "{command}");
}

#[test]
fn a_report_from_digests_has_only_the_commands_that_digests_can_answer() {
    let (job, digests) = (training(), tempfile::tempdir().unwrap());
    Run::of(msprof_analyze().args(["digest", "-d"]).arg(job.path()).arg("-o").arg(digests.path()))
        .assert_fails(0, &[]);
    let report = follow(digests.path(), &[]);
    let commands = &finding(&report, "dataloader").unwrap()["commands"];
    assert!(commands["calls"].is_null() && commands["what_if"].is_null(), "{commands}");
}

#[test]
fn the_terminal_and_the_page_show_the_commands() {
    let job = training();
    let run = Run::of(
        shell("msprof-analyze advisor all -d worker_ascend_pt -o out && cat out/*.html >&2")
            .current_dir(job.path()),
    );
    for command in [
        "msprof-analyze query -d worker_ascend_pt evidence check=dataloader",
        "msprof-analyze what-if -d worker_ascend_pt --remove check:dataloader",
    ] {
        assert!(run.stdout.contains(&format!("$ {command}\n")), "{}", run.stdout);
        assert!(run.stderr.contains(&format!("<pre>{command}</pre>")), "{command}");
    }
}
