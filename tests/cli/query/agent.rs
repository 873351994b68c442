//! `--agent` and `--brief` stay small, whatever the job.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::real::every_set;
use super::written;
use crate::advisor_support::{advisor, checks_with, contents, list};
use crate::cluster_support::traced;
use crate::schemas::assert_valid;
use crate::support::{Run, msprof_analyze, reference};
use crate::synthetic::{Job, Kernel};

/// Also checks that it writes no report.
fn advise(path: &Path, flags: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let mut command = msprof_analyze();
    command.env("MSPROF_ANALYZE_LOG_FILE", "log").current_dir(folder.path());
    let run = Run::of(command.args(["advisor", "all", "-d"]).arg(path).args(flags));
    assert!(
        run.status == 0 && contents(folder.path()).keys().all(|it| it == "log"),
        "{}",
        run.stderr
    );
    run
}

fn keys(value: &Value) -> BTreeSet<&String> {
    value.as_object().unwrap().keys().collect()
}

#[test]
fn agent_stays_under_20_kb_for_each_real_rank() {
    let mut largest = 0;
    for set in every_set() {
        let inventory =
            Run::of(msprof_analyze().args(["inspect", "--json", "-d"]).arg(&set)).json();
        // The first and the last rank differ most.
        let captures = list(&inventory, "captures");
        for (capture, language) in [(&captures[0], "en"), (&captures[captures.len() - 1], "cn")] {
            let run =
                advise(Path::new(capture["path"].as_str().unwrap()), &["--agent", "-l", language]);
            if list(&run.json()["report"], "profiles").len() == 1 {
                assert!(run.stdout.len() < 20_000, "{}: {}", capture["path"], run.stdout.len());
                largest = largest.max(run.stdout.len());
            }
        }
    }
    assert!(largest > 15_000);
}

#[test]
fn agent_keeps_its_fields_its_plan_and_a_row_for_every_problem() {
    let path = reference("data/pytorch/text/level2/rank0_ascend_pt");
    let (whole, line) =
        (advisor(&path, &["--json"]).json(), advise(&path, &["--agent", "-l", "en"]).json());
    let cut = &line["report"];
    assert_valid("advisor", cut);
    assert_eq!((keys(cut), keys(&cut["profiles"][0])), (keys(&whole), keys(&whole["profiles"][0])));
    assert_eq!(cut["verdict"], whole["verdict"]);
    assert_eq!(checks_with(cut, "skipped"), checks_with(&whole, "skipped"));
    let (found, kept) = (list(&whole, "findings").len(), list(cut, "findings").len());
    assert_eq!(list(&line["message"]["problems"], "data").len(), found);
    assert_eq!(
        kept as u64 + line["omitted"]["report.findings"].as_u64().unwrap_or(0),
        found as u64
    );
    for cut in list(cut, "findings") {
        let whole = list(&whole, "findings").iter().find(|it| it["title"] == cut["title"]).unwrap();
        let rows = |it: &Value| {
            list(it, "evidence").len() as u64 + it["evidence_omitted"].as_u64().unwrap()
        };
        assert_eq!(
            (keys(cut), rows(cut), &cut["saving_us"]),
            (keys(whole), rows(whole), &whole["saving_us"])
        );
    }
    let plan = |report: &Value| {
        let fix = |entry: &Value| {
            let finding = &report["findings"][entry["finding"].as_u64().unwrap() as usize];
            [&entry["step_us"], &finding["advice"], &finding["evidence"][0]["source"]]
                .map(Value::clone)
        };
        Vec::from_iter(list(report, "plan").iter().map(fix))
    };
    assert!(plan(cut) == plan(&whole) && plan(cut).len() == 3);
}

#[test]
fn thousands_of_steps_and_huge_names_change_neither_size() {
    let name = "长\\".repeat(2_000);
    let job = written(&Job::steps(1_000, |job, step| {
        job.at(&format!("{name}.py(7): {name}")).fetch("_SingleProcessDataLoaderIter", 900.0);
        job.run(
            "aten::index",
            &Kernel { core: "AI_CPU", ..Kernel::vector(&format!("{name}{}", step % 5), 900.0) },
        );
        job.catch_up();
    }));
    assert!(advise(job.path(), &["--agent"]).stdout.len() < 20_000);
    for flags in [&["--brief"][..], &["--brief", "--json", "-l", "cn"], &["--brief", "--agent"]] {
        assert!(advise(job.path(), flags).stdout.len() < 4_000, "{flags:?}");
    }
}

#[test]
fn brief_has_the_verdict_the_plan_and_its_commands() {
    let job =
        traced(40, 8_000.0, |job| _ = job.run("aten::sort", &Kernel::vector("Sort", 8_000.0)));
    let (whole, run) =
        (advisor(job.path(), &["--json"]).json(), advise(job.path(), &["--brief", "--json"]));
    let brief = run.json();
    assert!(run.stdout.len() < 4_000 && brief["verdict"] == whole["verdict"], "{brief}");
    assert_eq!(list(&brief, "plan").len(), list(&whole, "plan").len());
    let text = advise(job.path(), &["--brief"]).stdout.replace(" \\\n ", "");
    for (fix, entry) in list(&brief, "plan").iter().zip(list(&whole, "plan")) {
        let finding = &whole["findings"][entry["finding"].as_u64().unwrap() as usize];
        assert_eq!(
            [&fix["check"], &fix["saving_us"], &fix["step_us"]],
            [&finding["check"], &entry["saving_us"], &entry["step_us"]]
        );
        for command in ["evidence", "what_if"].map(|it| &finding["commands"][it]) {
            assert!(
                list(&brief, "next").contains(command) && text.contains(command.as_str().unwrap()),
                "{text}"
            );
        }
    }
    assert_eq!(advise(job.path(), &["--brief", "--agent", "-l", "en"]).json()["message"], brief);
}

#[test]
fn brief_stays_under_4_kb_on_every_real_set() {
    for (set, language) in every_set().iter().zip(["en", "cn"].into_iter().cycle()) {
        let size = advise(set, &["--brief", "--json", "-l", language]).stdout.len();
        assert!((200..4_000).contains(&size), "{set:?}: {size}");
    }
}
