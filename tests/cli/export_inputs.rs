//! Choosing devices, types and files, and what is left behind when an export fails.

use serde_json::json;

use crate::export_support::{Project, assert_rows, export, export_to_folder, names_in, saved};
use crate::support::{Run, msprof_analyze};

const HEADER: &str = "Device_id,Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us)";
const OUTPUT: &str = "mindstudio_profiler_output";

fn with_operators(rows: &str) -> Project {
    let project = Project::new();
    project.table("op_summary", &format!("{HEADER}\n{rows}\n"));
    project
}

fn two_devices() -> Project {
    with_operators("2,a,Add,AI_CORE,100.5,4\n5,m,Mul,AI_CORE,101,6")
}

#[test]
fn the_legacy_command_writes_into_the_project() {
    let project = two_devices();
    let flag = format!("--project={}", project.path.display());
    let arguments = ["export", &flag, "--deviceid=5", "--data_type=op_counter", "--save_file"];
    assert_eq!(Run::of(msprof_analyze().args(arguments)).status, 0);
    let expected = "Model Name,OP Type,Core Type,Count,Total Time(us),Min Time(us),Avg Time(us),Max Time(us),Ratio(%)\nN/A,Mul,AI_CORE,1,6,6,6,6,100\n";
    assert_eq!(std::fs::read_to_string(project.path.join("op_counter_5.csv")).unwrap(), expected);
}

#[test]
fn without_saving_the_table_is_printed() {
    let project = two_devices();
    let run = export(&project.path, "--deviceid 2 --data_type op_statistic");
    let expected = "Device_id  OP Type  Core Type  Count  Total Time(us)  Min Time(us)  Avg Time(us)  Max Time(us)  Ratio(%)\n        2  Add      AI_CORE        1               4             4             4             4       100\n";
    assert_eq!(run.stdout, expected);
    let result = export(&project.path, "--deviceid 2 --data_type ai_core_op_summary --json").json();
    let row =
        json!([null, 4294967295_u32, null, null, null, "a", "Add", "AI_CORE", "100.500", 4, 0, 0]);
    assert_eq!(
        (&result["schema_version"], &result["tables"][0]["rows"]),
        (&json!(1), &json!([row]))
    );
    assert_eq!(names_in(&project.path), [OUTPUT]);
}

#[test]
fn wrong_choices_list_the_right_ones_and_write_nothing() {
    let project = two_devices();
    for (flags, status, words) in [
        ("--data_type op_counter", 2, &["2, 5", "--deviceid all"][..]),
        ("--data_type trace", 2, &["2, 5", "--deviceid all"]),
        ("--data_type op_counter --deviceid 0", 2, &["device 0", "2, 5"]),
        (
            "--data_type op_count --deviceid 2",
            2,
            &["op_count\"", "runtime_api", "top_down", "trace"],
        ),
        ("--data_type op_counter,dvpp --deviceid all", 1, &["no dvpp data", "--dvpp-profiling=on"]),
        ("--data_type runtime_api --deviceid 2", 1, &["--runtime-api=on", "Level2", "acl"]),
        ("--data_type op_counter --deviceid 2 --gzip", 2, &["only the trace"]),
    ] {
        export(&project.path, &format!("{flags} --save_file")).assert_fails(status, words);
        assert_eq!(names_in(&project.path), [OUTPUT], "{flags}");
    }
    export(&project.path.join("absent"), "--list").assert_fails(2, &["absent", "no such file"]);
}

#[test]
fn two_captures_of_one_device_are_never_merged() {
    let project = Project::new();
    for run in ["first", "second"] {
        project.put(
            &format!("{run}/{OUTPUT}/op_summary_20260101120500.csv"),
            format!("{HEADER}\n0,a,Add,AI_CORE,1,4\n"),
        );
    }
    export(&project.path, "--data_type op_counter")
        .assert_fails(2, &["first", "second", "--project"]);
}

#[test]
fn all_joins_the_legacy_tables_and_says_what_it_skipped() {
    let project = two_devices();
    let (folder, run) = export_to_folder(&project.path, "--data_type all --deviceid all");
    assert_eq!(names_in(folder.path()), ["all_data_2.csv", "all_data_5.csv"]);
    let text = std::fs::read_to_string(folder.path().join("all_data_2.csv")).unwrap();
    let sections: Vec<_> = text
        .split_terminator("\n\n")
        .map(|part| (part.lines().next().unwrap(), part.lines().count()))
        .collect();
    assert_eq!(sections, [("ge_basic", 3), ("ai_core_op_summary", 3), ("op_counter", 3)]);
    assert!(
        run.stderr.contains("skipped dvpp: no data: collect with msprof --dvpp-profiling=on"),
        "{}",
        run.stderr
    );

    let listing = export(&project.path, "--list").stdout;
    let lines: Vec<&str> =
        listing.lines().filter(|line| line.starts_with("  op_counter ")).collect();
    assert!(lines.len() == 2 && lines[0].ends_with("op_summary_20260101120500.csv"), "{listing}");
    assert!(listing.contains("device 5") && listing.contains("--sys-io-profiling=on"), "{listing}");
}

#[test]
fn results_in_the_project_are_not_taken_for_input() {
    let project = with_operators("0,a,Add,AI_CORE,100,4");
    let first = export(&project.path, "--split");
    let names = "ai_core_op_summary_0.csv ge_basic_0.csv kernel_details_0.csv mindstudio_profiler_output op_counter_0.csv op_statistic_0.csv op_summary_0.csv trace_0.json";
    assert_eq!(names_in(&project.path).join(" "), names);
    assert_eq!(export(&project.path, "--split").stdout, first.stdout);
    let output = tempfile::tempdir().unwrap();
    let mut advisor = msprof_analyze();
    advisor.args(["advisor", "all", "--json", "-d"]).arg(&project.path).current_dir(output.path());
    assert_eq!(Run::of(&mut advisor).json()["profiles"].as_array().unwrap().len(), 1);
}

#[test]
fn an_input_is_never_replaced() {
    let (project, content) = (Project::new(), format!("{HEADER}\n0,a,Add,AI_CORE,100,4\n"));
    project.put("op_summary_0.csv", &content);
    export(&project.path, "--data_type op_summary --save_file")
        .assert_fails(1, &["replace this input", "--output"]);
    assert_eq!(names_in(&project.path), ["op_summary_0.csv"]);
    assert_eq!(std::fs::read_to_string(project.path.join("op_summary_0.csv")).unwrap(), content);
}

#[test]
fn the_newest_export_is_read_with_its_slices_in_order() {
    let project = Project::new();
    for (name, value) in [
        ("20260101120000", 0),
        ("slice_0_20260102120000", 1),
        ("slice_10_20260102120001", 3),
        ("slice_2_20260102120000", 2),
    ] {
        project.put(&format!("{OUTPUT}/aicpu_{name}.csv"), format!("Device_id,Node\n0,{value}\n"));
    }
    assert_rows(&project.path, "aicpu", &["0,1", "0,2", "0,3"]);
}

#[test]
fn names_cannot_run_as_formulas_and_numbers_are_untouched() {
    let project = with_operators(
        "0,a,=1+1,AI_CORE,1,4\n0,b,+cmd,AI_CORE,9,3\n0,c,-x,AI_CORE,19,2\n0,d,\"@SUM(1,\"\"2\"\")\",AI_CORE,29,1",
    );
    let text = saved(&project.path, "op_statistic");
    let types: Vec<_> =
        text.lines().skip(1).map(|line| line.split(",AI_CORE").next().unwrap()).collect();
    assert_eq!(types, ["0,'=1+1", "0,'+cmd", "0,'-x", "0,\"'@SUM(1,\"\"2\"\")\""]);
    project.table("step_trace", "Device_id,=Title,Gap(us),Index\n0,-2+3,-1.5,-1\n");
    assert_eq!(
        saved(&project.path, "step_trace"),
        "Device_id,'=Title,Gap(us),Index\n0,'-2+3,-1.5,-1\n"
    );
}

#[test]
fn damage_is_reported_and_the_next_source_is_used() {
    let project = with_operators("0,a,Add,AI_CORE,1,4\n0,b,Mul,AI_CORE,9,soon");
    project.put("msprof_20260101120500.db", "not a database");
    let run = export(&project.path, "--data_type op_counter --json");
    assert_eq!(
        (&run.json()["partial"], &run.json()["tables"][0]["row_count"]),
        (&json!(true), &json!(1))
    );
    assert!(
        run.stderr.contains("not a SQLite database") && run.stderr.contains("line 3"),
        "{}",
        run.stderr
    );
    export(&project.path, "--data_type acl")
        .assert_fails(1, &["msprof_20260101120500.db", "not a SQLite"]);

    let (folder, strict) = export_to_folder(&project.path, "--data_type op_counter --strict");
    strict.assert_fails(1, &["--strict"]);
    assert_eq!(names_in(folder.path()), [""; 0]);
}

#[test]
fn an_operator_belongs_to_the_step_that_launched_it() {
    let project = Project::new();
    project.database(
        "ascend_pytorch_profiler.db",
        &[
            ("STRING_IDS(id, value)", "(1, 'late'), (2, 'unlinked'), (3, 'hcom_send__1')"),
            ("STEP_TIME(id, startNs, endNs)", "(7, 1000, 2000), (8, 2001, 9000)"),
            (
                "CANN_API(startNs, endNs, type, globalTid, connectionId, name)",
                "(1500, 1600, 10000, 1, 40, 1)",
            ),
            (
                "TASK(startNs, endNs, deviceId, connectionId, globalTaskId)",
                "(3000, 4000, 0, 40, 1), (6000, 6500, 0, -1, 2), (4500, 5000, 1, 41, 3)",
            ),
            ("COMPUTE_TASK_INFO(globalTaskId, name)", "(1, 1), (2, 2)"),
            ("COMMUNICATION_OP(startNs, endNs, opName, connectionId)", "(4500, 5000, 3, 41)"),
        ],
    );
    let columns = |device: u32| {
        let result = export(
            &project.path,
            &format!("--data_type kernel_details --json --deviceid {device}"),
        )
        .json();
        result["tables"][0]["rows"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| json!([row[0], row[5], row[11]]))
            .collect::<Vec<_>>()
    };
    assert_eq!(columns(0), [json!([7, "late", 0]), json!([8, "unlinked", 2])]);
    assert_eq!(columns(1), [json!([8, "hcom_send__1", 0])]);
}

#[test]
fn decimal_commas_are_read_beside_start_times_that_kept_their_point() {
    let (project, header) = (Project::new(), HEADER.replace(',', ";"));
    let rows =
        "0;a;Add;AI_CORE;1700000000000100.125\t;2,780\n0;b;Add;AI_CORE;1700000000000200.5\t;0,5";
    project.table("op_summary", &format!("{header}\n{rows}\n"));
    assert_rows(&project.path, "op_statistic", &["0,Add,AI_CORE,2,3.28,0.5,1.64,2.78,100"]);
}
