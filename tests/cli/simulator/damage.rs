//! Wrong, empty and damaged input.

use std::fs;

use serde_json::json;

use super::{ONE_TILE, Sandbox, columns};

const ISSUED: &str = "dump/core0.veccore0.instr_popped_log.dump";
const COMPLETED: &str = "dump/core0.veccore0.instr_log.dump";

#[track_caller]
fn assert_both_fail(sandbox: &Sandbox, path: &str, words: &[&str]) {
    for command in ["export", "report"] {
        sandbox.run([command, path, "-o", "out"]).assert_fails(1, words);
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn a_wrong_folder_gets_directions() {
    let sandbox = Sandbox::new();
    sandbox.write("build/notes.txt", "");
    assert_both_fail(
        &sandbox,
        "build",
        &["build: found no simulator dump", "OPPROF_", "--dump=on"],
    );
    assert_both_fail(&sandbox, "missing", &["missing: cannot read"]);
}

#[test]
fn empty_logs_get_their_remedy() {
    assert_both_fail(&Sandbox::with_dump(""), "dump", &["logs are empty", "flush_level"]);
}

#[test]
fn logs_of_something_else_are_refused() {
    let sandbox = Sandbox::with_dump(ONE_TILE);
    sandbox.write(ISSUED, b"\x00\xff\xfe not a log\n");
    assert_both_fail(&sandbox, "dump", &["dump: no issued instruction", "help:"]);
}

#[test]
fn a_log_cut_anywhere_gives_a_result_marked_partial() {
    let sandbox = Sandbox::with_dump(ONE_TILE);
    for file in [COMPLETED, ISSUED] {
        let log = sandbox.read(file);
        for length in (log.len() / 3..log.len()).step_by(23) {
            sandbox.write(file, &log[..length]);
            let report = sandbox.json("report dump");
            assert_eq!(report["partial"], true, "{file} at {length}");
            assert_eq!(report["cores"][0]["pipes"][0]["work_ticks"], 300);
        }
        sandbox.write(file, &log);
    }
    sandbox.write(COMPLETED, sandbox.read(COMPLETED).rsplit_once("_OUT").unwrap().0);
    for command in ["export", "report"] {
        let strict = sandbox.run([command, "dump", "-o", command, "--strict"]);
        strict.assert_fails(1, &[COMPLETED, "cut off mid-line", "--timeout", "partial"]);
        assert!(!sandbox.path(&format!("{command}/simulator/trace.json")).exists());
        assert!(sandbox.run([command, "dump", "-o", command]).stdout.contains("Partial result"));
    }
    assert!(sandbox.read("report/simulator_insight.html").contains("Partial result"));
    assert_eq!(
        sandbox.json("report dump --baseline dump")["comparison"]["verdict"],
        "inconclusive"
    );
}

#[test]
fn a_core_with_one_log_is_reported_missing() {
    let sandbox = Sandbox::with_dump(ONE_TILE);
    sandbox.logs("dump/core1.veccore0", ONE_TILE);
    fs::remove_file(sandbox.path(ISSUED)).unwrap();
    let run = sandbox.run(["report", "dump", "--strict"]);
    run.assert_fails(1, &[COMPLETED, "skipped 1 core with only one of"]);
}

#[test]
fn a_banner_and_an_editors_changes_are_no_damage() {
    let sandbox = Sandbox::with_dump(ONE_TILE);
    let original = sandbox.json("report dump");
    let log = sandbox.read(COMPLETED) + "\n++++++++\n+ core: 0, all done +\n++++++++";
    sandbox.write(COMPLETED, format!("\u{feff}{}", log.replace('\n', "\r\n")));
    assert_eq!(sandbox.json("report dump"), original);
}

#[test]
fn a_soc_of_another_family_is_pointed_out() {
    let report = Sandbox::with_dump(ONE_TILE).json("report dump --soc-version Ascend950PR_9599");
    assert_eq!(report["cores"][0]["instructions"], 7);
    assert!(report["warnings"].to_string().contains("not in the format of Ascend950PR_9599"));
}

#[test]
fn a_cut_trace_is_partial_and_a_foreign_one_is_refused() {
    let sandbox = Sandbox::with_dump(ONE_TILE);
    sandbox.json("export dump -o out");
    let trace = sandbox.read("out/simulator/trace.json");
    sandbox.write("cut.json", &trace[..trace.len() - 300]);
    let report = sandbox.json("report cut.json");
    assert_eq!((&report["partial"], &report["verdict"]["bound"]), (&json!(true), &json!("MTE2")));
    sandbox.write("other.json", r#"{"traceEvents": [{"ph": "X", "pid": 1, "ts": 1, "dur": 1}]}"#);
    sandbox
        .run(["report", "other.json"])
        .assert_fails(1, &["other.json", "no simulated instructions"]);
    sandbox
        .run(["export", "out", "-o", "again"])
        .assert_fails(1, &["an export but no simulator logs"]);
}

#[test]
fn tables_are_read_with_a_stamp_and_with_quotes_escaped_or_not() {
    let sandbox = Sandbox::new();
    let table = r#"instr,addr,pipe,call_count,cycles,running_time(us),detail
BAR,16,ALL,2,30,0.020000,"{"sync_kind":"BARRIER","target_pipe":"ALL"}"
MOV,20,MTE2,1,70,0.040000,"{""processed_bytes"":96,""id"":1}"
"#;
    sandbox.write("out/core0/core0_instr_exe_20260101000000123.csv", table);
    let lines = "code,call_count,cycles,running_time(us)\nsrc/add.cpp:21,8,925,0.500000\n";
    sandbox.write("out/core0/core0_code_exe_20260101000000123.csv", lines);
    let report = sandbox.json("report out");
    let totals = |kind| columns(&report["totals"][kind], &["name", "cycles"]);
    assert_eq!(totals("instructions"), json!([["MOV (0x14)", 70], ["BAR (0x10)", 30]]));
    assert_eq!(
        (totals("lines"), &report["partial"]),
        (json!([["src/add.cpp:21", 925]]), &json!(false))
    );
}
