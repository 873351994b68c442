//! Every command that a finding carries is run, and shows what the finding says.

use std::path::Path;

use serde_json::Value;

use super::real::folders_in;
use super::{column, training, written};
use crate::advisor_support::{advisor, contents, finding, list, put};
use crate::cluster_support::traced;
use crate::support::{Run, msprof_analyze, reference, shell};
use crate::synthetic::{Job, Kernel};

/// What these save is what the fixes of their causes leave to them. `what-if` makes one fix alone.
const LEAVE_TIME_TO_OTHERS: [&str; 5] =
    ["host_bound", "exposed_communication", "step_jitter", "collective_wait", "packet_size"];

fn run(command: &Value, folder: &Path) -> Option<Value> {
    let run = Run::of(shell(&format!("{} --json", command.as_str()?)).current_dir(folder));
    assert_eq!(run.status, 0, "{command}: {}", run.stderr);
    Some(run.json())
}

/// Returns the report.
fn follow(path: &Path, flags: &[&str]) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let report = advisor(path, &[flags, &["--json"]].concat()).json();
    for finding in list(&report, "findings") {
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
            let [ours, alone] = [finding, &replayed].map(|it| it["saving_us"].as_f64().unwrap());
            let is_own = !LEAVE_TIME_TO_OTHERS.contains(&finding["check"].as_str().unwrap());
            let most =
                if is_own { 0.01 * ours.abs() + 1.0 } else { 0.6 * ours.abs().max(alone) + 1.0 };
            assert!((ours - alone).abs() <= most, "{commands}: {alone}, and not {ours}");
        }
    }
    assert!(contents(folder.path()).is_empty());
    report
}

#[test]
fn on_the_constructed_cases() {
    let cases = folders_in("data/cases").into_iter().filter(|it| !it.ends_with("gate"));
    assert!(cases.map(|it| list(&follow(&it, &[]), "findings").len()).sum::<usize>() > 100);
}

#[test]
fn on_real_captures() {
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
    }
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
