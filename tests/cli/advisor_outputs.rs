//! The advisor's flags, files and exit statuses.

use std::path::{Path, PathBuf};

use calamine::{Data, Reader, Xlsx};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::advisor_support::*;
use crate::support::{Run, msprof_analyze};
use crate::synthetic::{Job, Kernel};

fn written(folder: &Path, extension: &str) -> PathBuf {
    folder.join(
        contents(folder).into_keys().find(|path| path.extension().unwrap() == extension).unwrap(),
    )
}

fn run_into(profile: &Path, output: &Path, flags: &[&str]) -> Run {
    Run::of(
        msprof_analyze()
            .args(["advisor", "all", "-d"])
            .arg(profile)
            .arg("-o")
            .arg(output)
            .args(flags),
    )
}

#[test]
fn the_demo_has_a_slow_dataloader_and_its_twin_has_not() {
    let (slow, fixed) = (report(&demo("slow")), report(&demo("fixed")));
    let first = &slow["findings"][0];
    assert!(
        slow["verdict"]["bound"] == "host"
            && first["check"] == "dataloader"
            && first["priority"] == "high"
    );
    assert_near(&first["saving_us"], 45_500.0, 0.001);
    assert!(finding(&fixed, "dataloader").is_none() && fixed["verdict"]["bound"] == "compute");
}

#[test]
fn the_terminal_has_the_verdict_first_and_fits_in_both_languages() {
    for (language, opening) in [("en", "Host-bound"), ("cn", "Host 侧瓶颈")] {
        let run = advisor(&demo("slow"), &["-l", language]);
        assert!(
            run.stdout.starts_with(opening)
                && run.stderr.is_empty()
                && !run.stdout.contains('\x1b'),
            "{}",
            run.stdout
        );
        assert!(
            run.stdout.lines().all(|line| line.width() <= 100) && run.stdout.contains("45.5 ms"),
            "{}",
            run.stdout
        );
    }
    let by_locale =
        Run::of(msprof_analyze().env("LC_ALL", "zh_CN.GBK").args(["advisor", "explain", "gc"]));
    assert!(
        by_locale.stdout.contains("垃圾回收") && by_locale.stdout.contains("long_pause_us = 1000")
    );
}

#[test]
fn files_have_the_python_tools_names_sheets_and_columns() {
    let (output, before) = (tempfile::tempdir().unwrap(), contents(&demo("slow")));
    assert_eq!(run_into(&demo("slow"), &output.path().join("new"), &[]).status, 0);
    let names: Vec<String> = contents(output.path())
        .keys()
        .map(|path| path.to_str().unwrap().replace(char::is_numeric, "0"))
        .collect();
    assert_eq!(
        names,
        ["new/log/mstt_advisor_00000000000000.xlsx", "new/mstt_advisor_00000000000000.html"]
    );
    assert_eq!(contents(&demo("slow")), before);

    let mut workbook: Xlsx<_> = calamine::open_workbook(written(output.path(), "xlsx")).unwrap();
    assert_eq!(
        workbook.sheet_names()[..3],
        ["problems", "Overall Summary", "Slow Dataloader Issues"]
    );
    let problems = workbook.worksheet_range("problems").unwrap();
    let rows: Vec<&[Data]> = problems.rows().collect();
    let leading = [
        "category",
        "description",
        "suggestion",
        "problem count",
        "total_time(us)",
        "time ratio",
        "income(us)",
        "income ratio",
    ];
    assert_eq!(rows[0][..8], leading.map(|title| Data::String(title.into())));
    assert_eq!(rows[1][6], Data::Float(45_500.0));
}

#[test]
fn hostile_names_stay_text_in_every_output() {
    const NAMES: [&str; 3] = ["</script><b>x", "=1+1", "Cast<half> \"q\" |`\x1b[2J"];
    let (profile, output) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let idle = |name: &str| Kernel {
        name: name.into(),
        ..Kernel::vector("Custom", 900.0).pipes(&[("aiv_vec", 0.2)])
    };
    Job::steps(1, |job, _| NAMES.iter().for_each(|name| _ = job.run("custom::op", &idle(name))))
        .write(profile.path());

    let terminal = Run::of(
        msprof_analyze()
            .env("CLICOLOR_FORCE", "1")
            .args(["advisor", "all", "-d"])
            .arg(profile.path())
            .current_dir(output.path()),
    );
    assert!(terminal.stdout.contains("Cast<half>") && !terminal.stdout.contains("\x1b[2J"));
    let page = std::fs::read_to_string(written(output.path(), "html")).unwrap();
    assert!(
        page.contains("&#60;/script&#62;&#60;b&#62;x")
            && !page.contains("<b>x")
            && !page.contains("<half>")
    );
    let markdown = advisor(profile.path(), &["--markdown"]).stdout;
    assert!(
        markdown.contains(r#"Cast&lt;half&gt; "q" \|\`"#) && !markdown.contains("<b>"),
        "{markdown}"
    );

    let mut workbook: Xlsx<_> = calamine::open_workbook(written(output.path(), "xlsx")).unwrap();
    let sheet = "Operator No Bound Issues";
    assert!(
        workbook
            .worksheet_range(sheet)
            .unwrap()
            .rows()
            .any(|row| row[0] == Data::String("=1+1".into()))
    );
    assert!(workbook.worksheet_formula(sheet).unwrap().is_empty());
    let tuning: Value =
        serde_json::from_slice(&std::fs::read(written(output.path(), "cfg")).unwrap()).unwrap();
    assert_eq!(tuning, json!({"tune_ops_name": NAMES}));
}

#[test]
fn agent_prints_one_line_in_the_python_tools_shape_and_writes_no_reports() {
    let output = tempfile::tempdir().unwrap();
    let log = output.path().join("run.log");
    let agent = |profile: &Path| {
        Run::of(
            msprof_analyze()
                .env("MSPROF_ANALYZE_LOG_FILE", &log)
                .args(["advisor", "all", "--agent", "-d"])
                .arg(profile)
                .current_dir(output.path()),
        )
    };
    let run = agent(&demo("slow"));
    let line = run.json();
    assert!(
        run.stdout.lines().count() == 1
            && line["status"] == "success"
            && line["code"] == 0
            && line["log_path"] == log.to_str().unwrap()
    );
    assert_eq!(line["message"]["问题综述"]["data"][0].as_array().unwrap().len(), 8);
    assert_eq!(line["message"]["整网耗时分析"]["data"][0], json!(["计算时长", "28.295", "38.24%"]));
    assert_eq!(contents(output.path()).into_keys().collect::<Vec<_>>(), [Path::new("run.log")]);

    let failed = agent(output.path());
    let line: Value = serde_json::from_str(&failed.stdout).unwrap();
    assert!(
        failed.status == 1
            && line["status"] == "error"
            && line["message"]["err"].as_str().unwrap().contains("no profile")
    );
}

#[test]
fn the_python_tools_flags_are_accepted_in_either_spelling() {
    let output = tempfile::tempdir().unwrap();
    let run = |subcommand| {
        let mut command = msprof_analyze();
        command.args([
            "advisor",
            subcommand,
            "-cv",
            "8.0.RC1",
            "-tv",
            "2.1.0",
            "-pt",
            "pytorch",
            "--force",
            "--debug",
            "--json",
            "--language=en",
        ]);
        Run::of(
            command
                .arg("--profiling_path")
                .arg(demo("slow"))
                .arg("--output-path")
                .arg(output.path()),
        )
        .json()
    };
    let has = |report: &Value, check: &str| {
        list(report, "checks").iter().any(|result| result["check"] == check)
    };
    let (schedule, computation) = (run("schedule"), run("computation"));
    assert!(
        ["dataloader", "memory_ops", "env", "overall"].iter().all(|check| has(&schedule, check))
            && !has(&schedule, "aicpu")
    );
    assert!(
        ["aicpu", "env", "overall"].iter().all(|check| has(&computation, check))
            && !has(&computation, "dataloader")
    );
    assert_eq!(Run::of(msprof_analyze().args(["advisor", "all", "-H"])).status, 0);
}

#[test]
fn checks_and_steps_can_be_selected() {
    let only = advisor(
        &demo("slow"),
        &["--json", "--only", "dataloader,gc", "--skip", "gc", "--step", "2"],
    )
    .json();
    assert_eq!((list(&only, "checks").len(), list(&only["profiles"][0], "steps").len()), (1, 1));
    assert_near(&only["findings"][0]["saving_us"], 47_000.0, 0.001);
    advisor(&demo("slow"), &["--only", "loader"])
        .assert_fails(2, &["no check \"loader\"", "dataloader"]);
    advisor(&demo("slow"), &["--step", "9"]).assert_fails(1, &["no step 9", "1-4"]);
    assert!(Run::of(msprof_analyze().args(["advisor", "list"])).stdout.contains("collective_wait"));
}

#[test]
fn gates_trip_on_priority_and_on_what_cannot_be_judged() {
    advisor(&demo("slow"), &["--fail-on", "high"]).assert_fails(3, &["dataloader"]);
    assert_eq!(advisor(&demo("fixed"), &["--fail_on", "medium", "--strict"]).status, 0);
    let cut = copy_of(&demo("fixed"));
    edit(&cut.path().join(TRACE), |trace| trace[..trace.len() - 9].into());
    assert_eq!(advisor(cut.path(), &[]).status, 0);
    advisor(cut.path(), &["--strict"]).assert_fails(1, &["cut off", "--strict"]);
    advisor(cut.path(), &["--fail-on", "high"]).assert_fails(3, &["cannot be judged"]);
}

#[test]
fn a_configuration_file_overrides_thresholds_and_mistakes_in_it_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let with = |content: &[u8]| {
        let path = folder.path().join("advisor.toml");
        put(&path, content);
        advisor(&demo("slow"), &["--json", "--config", path.to_str().unwrap()])
    };
    let config = "\u{feff}# 阈值\r\nversion = 1\r\n[checks.step_jitter]\r\nslow_factor = 1.01\r\n";
    let utf16: Vec<u8> = config.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(
        [config.as_bytes(), &utf16].iter().all(|content| finding(
            &with(content).json(),
            "step_jitter"
        )
        .is_some())
    );
    with(b"[checks.gc]\nlong_pause = 1")
        .assert_fails(1, &["advisor.toml", "no setting \"long_pause\""]);
    with(b"[checks.garbage]").assert_fails(1, &["no check \"garbage\""]);
    with(b"\n[priority]\nhigh = 0,05").assert_fails(1, &["line 3"]);
    with(b"[priority]\nhigh = 5").assert_fails(1, &["high <= 1"]);
    with(b"version = 2\nfuture = true").assert_fails(1, &["version 2", "upgrade"]);
}

#[test]
fn an_unwritable_output_is_an_error_and_leaves_nothing() {
    let output = tempfile::tempdir().unwrap();
    put(&output.path().join("log"), "a file where the folder should be");
    run_into(&demo("slow"), output.path(), &[]).assert_fails(1, &["log", "cannot write"]);
    assert_eq!(contents(output.path()).len(), 1);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ended = std::process::Command::new(env!("CARGO_BIN_EXE_msprof-analyze"))
        .args(["advisor", "list"])
        .stdout(writer)
        .output()
        .unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty());
}

#[test]
fn the_report_does_not_depend_on_the_number_of_threads() {
    let output = tempfile::tempdir().unwrap();
    let with = |threads| {
        Run::of(
            msprof_analyze()
                .env("RAYON_NUM_THREADS", threads)
                .args(["advisor", "all", "--json", "-d"])
                .arg(demo("slow"))
                .current_dir(output.path()),
        )
        .json()
    };
    assert_eq!(with("1"), with("7"));
}

#[test]
fn runs_within_a_second_keep_each_others_reports() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"
        msprof-analyze demo demo
        # The next minute's names are taken, whichever second this is.
        for later in {0..60}; do
            time=$(date -d "$later seconds" +%Y%m%d%H%M%S)
            echo kept | tee {mstt_advisor,performance_comparison_result}_$time.html
        done >/dev/null
        before=$(ls *.html | wc -l)
        msprof-analyze advisor all -d demo/slow && msprof-analyze compare -d demo/slow -bp demo/fixed
        echo "lost $((before - $(grep -lx kept *.html | wc -l))), new $(($(ls *.html | wc -l) - before))""#;
    let run = Run::of(crate::support::shell(script).env("TZ", "UTC").current_dir(&folder));
    assert!(run.stdout.ends_with("lost 0, new 2\n"), "{}{}", run.stdout, run.stderr);
}

#[test]
fn separate_workloads_are_counted_and_not_averaged() {
    let both = tempfile::tempdir().unwrap();
    for run in ["slow", "fixed"] {
        crate::advisor_support::copy(&demo(run), &both.path().join(run).join("resnet_ascend_pt"));
    }
    let summary = &advisor(both.path(), &["--json"]).json()["verdict"]["summary"];
    let expected = "These are 2 separate workloads. Their profiles: 1 host-bound, 1 compute-bound.";
    assert!(summary.as_str().unwrap().starts_with(expected), "{summary}");
}
