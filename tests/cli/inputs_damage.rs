//! Incomplete and damaged captures: a clear error, or a result that says what it lacks.

use std::io::Write;

use serde_json::{Value, json};

use crate::advisor_support::*;
use crate::inputs_layouts::{tar, zip};
use crate::synthetic::demo as jobs;

fn without_events(unwanted: impl Fn(&Value) -> bool) -> tempfile::TempDir {
    let (profile, mut trace) = (copy_of(&demo("slow")), jobs::slow().trace());
    trace.as_array_mut().unwrap().retain(|event| !unwanted(event));
    put(&profile.path().join(TRACE), trace.to_string());
    profile
}

#[test]
fn nothing_to_read_is_one_clear_error() {
    let root = tempfile::tempdir().unwrap();
    advisor(root.path(), &[])
        .assert_fails(1, &[root.path().to_str().unwrap(), "the folder is empty", "help:"]);
    advisor(&root.path().join("absent"), &[]).assert_fails(2, &["absent: no such file or folder"]);
    for (name, content, cause) in [
        (
            "a/ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler_0.db",
            "not a database at all",
            "not a SQLite database",
        ),
        ("b/trace_view.json", "", "the file is empty"),
        ("c/kernel_details.csv", "x,y\n1,2\n", "no header row has the columns Name, Duration"),
        ("d/trace_view.json", "{\"name\": 1}", "not a trace"),
        ("e/run.zip", "PK\x03\x04 and no more", "the archive cannot be read"),
    ] {
        put(&root.path().join(name), content);
        let run = advisor(&root.path().join(&name[..1]), &[]);
        run.assert_fails(1, &[name, cause]);
        assert!(run.stdout.is_empty() && run.stderr.lines().count() == 2, "{}", run.stderr);
    }
}

#[test]
fn unparsed_captures_get_the_command_that_parses_them() {
    let root = tempfile::tempdir().unwrap();
    let (pytorch, msprof) = (
        root.path().join("w_ascend_pt"),
        root.path().join("my runs/PROF_000001_20260101120000000_X"),
    );
    put(&pytorch.join("profiler_info.json"), "{}");
    put(
        &pytorch.join("PROF_000001_20260101120000000_X/device_0/data/stars_soc.data.0.slice_0"),
        "raw",
    );
    put(&msprof.join("host/data/aging.api_event.data.slice_0"), "raw");
    advisor(&pytorch, &[]).assert_fails(
        1,
        &[
            "unparsed",
            &format!("torch_npu.profiler.profiler.analyse({:?})", pytorch.to_str().unwrap()),
        ],
    );
    advisor(&msprof, &[])
        .assert_fails(1, &[&format!("msprof --export=on --output='{}'", msprof.display())]);
}

#[test]
fn framework_events_alone_are_no_device_data_and_nothing_is_clean() {
    let profile = without_events(|event| event["pid"] != 1);
    std::fs::remove_file(profile.path().join(KERNELS)).unwrap();
    let report = report(profile.path());
    assert_partial(&report, &["no device data"]);
    assert!(report["verdict"]["bound"] == "unknown" && report["profiles"][0]["steps"] == json!([]));
    assert_eq!(checks_with(&report, "clean"), ["env"]);
}

#[test]
fn without_links_the_device_checks_run_and_the_share_is_reported() {
    let report = report(
        without_events(|event| event["cat"] == "async_npu" || event["name"] == "Node@launch")
            .path(),
    );
    assert!(
        report["profiles"][0]["launcher_share"] == 0.0
            && checks_with(&report, "clean").contains(&"op_bound".into())
    );
    assert!(
        finding(&report, "capture_quality").unwrap()["detail"]
            .as_str()
            .unwrap()
            .contains("0% have a known launcher")
    );
    assert_eq!(report["findings"][0]["check"], "dataloader");
}

#[test]
fn broken_ranks_are_listed_and_the_others_analysed() {
    let root = tempfile::tempdir().unwrap();
    jobs::slow().write(&root.path().join("rank0"));
    put(&root.path().join("rank1/ASCEND_PROFILER_OUTPUT/trace_view.json"), "");
    put(&root.path().join("rank2/profiler_info_2.json"), "{}");
    put(
        &root.path().join("rank2/ASCEND_PROFILER_OUTPUT/step_trace_time.csv"),
        "Step,Computing,Communication(Not Overlapped),Free\n1,100.5,800,99.5\n",
    );
    let report = report(root.path());
    assert_partial(&report, &["rank1", "empty"]);
    let totals = &report["profiles"][1];
    assert!(
        totals["rank"] == 2
            && totals["step_us"] == 1000.0
            && totals["verdict"]["bound"] == "communication"
    );
}

#[test]
fn a_cut_or_malformed_trace_keeps_its_events_and_gives_the_offset() {
    let whole = jobs::slow().trace().to_string();
    let (cut, second_step) = (whole.len() - 5_000, whole.find("\"ProfilerStep#2\"").unwrap());
    let event_start = whole[..second_step].rfind('{').unwrap();
    let malformed = format!("{}\0\0{}", &whole[..second_step], &whole[second_step..]);
    for (content, words) in [
        (&whole[..cut], ["cut off".into(), format!("byte {cut}")]),
        (&malformed, ["malformed".into(), format!("byte {event_start}")]),
    ] {
        let profile = copy_of(&demo("slow"));
        put(&profile.path().join(TRACE), content);
        let report = report(profile.path());
        assert_partial(&report, &["trace_view.json", &words[0], &words[1]]);
        assert_eq!(report["findings"][0]["check"], "dataloader");
    }
}

#[test]
fn a_table_cut_between_rows_is_caught_by_the_trace_or_the_step_table() {
    let profile = copy_of(&demo("slow"));
    edit(&profile.path().join(KERNELS), |table| table.split_inclusive('\n').take(101).collect());
    let with_trace = report(profile.path());
    assert_partial(&with_trace, &["kernel_details.csv", "8 kernels from the trace"]);
    assert_eq!(with_trace["profiles"][0]["kernels"], 108);

    std::fs::remove_file(profile.path().join(TRACE)).unwrap();
    let steps: String = (1..=4).map(|step| format!("{step},28295,0,500\n")).collect();
    put(
        &profile.path().join("ASCEND_PROFILER_OUTPUT/step_trace_time.csv"),
        format!("Step,Computing,Communication(Not Overlapped),Free\n{steps}"),
    );
    assert_partial(&report(profile.path()), &["kernels are missing"]);
}

#[test]
fn rounded_timestamps_keep_durations_and_skip_the_timeline() {
    let root = tempfile::tempdir().unwrap();
    let table = root.path().join("kernel_details.csv");
    for start in
        [(|_| "1.69512E+15".to_owned()) as fn(u32) -> String, |row| format!("16951153787136{row}0")]
    {
        let rows: String =
            (0..10).map(|row| format!("Sort{row},AI_CPU,{},100.25\n", start(row))).collect();
        put(&table, format!("Name,Accelerator Core,Start Time(us),Duration(us)\n{rows}"));
        let report = report(&table);
        assert_partial(&report, &["spreadsheet has rounded"]);
        assert!(
            report["verdict"]["bound"] == "unknown"
                && checks_with(&report, "skipped").contains(&"device_idle".into())
        );
        assert_eq!(finding(&report, "aicpu").unwrap()["saving_us"], 1002.5);
    }
}

#[test]
fn damaged_archives_never_pass_as_whole() {
    let root = tempfile::tempdir().unwrap();
    let (tar, mut zip) = (tar(&demo("slow")), zip(&demo("slow")));
    let packed = zstd::encode_all(&tar[..], 1).unwrap();
    let middle = zip.len() / 2;
    zip[middle] ^= 0x10;
    for (name, content) in [
        ("a.tar", &tar[..tar.len() - 3_000]),
        ("b.tar.zst", &packed[..packed.len() - 20]),
        ("c.zip", &zip),
    ] {
        put(&root.path().join(name), content);
        let run = advisor(&root.path().join(name), &["--json"]);
        assert!(
            run.stderr.contains(name) && (run.status == 1 || run.json()["partial"] == true),
            "{name}: {}",
            run.stderr
        );
    }
}

#[test]
fn each_limit_is_refused_by_name() {
    let profile = copy_of(&demo("slow"));
    put(&profile.path().join(TRACE), format!("[{{\"args\": {}", "[".repeat(200)));
    advisor(profile.path(), &[]).assert_fails(1, &["trace_view.json", "limit of 128"]);

    let mut bomb = zstd::Encoder::new(Vec::new(), 1).unwrap();
    bomb.write_all(&[b"[", &vec![b' '; 8 << 20][..]].concat()).unwrap();
    put(&profile.path().join(TRACE), bomb.finish().unwrap());
    advisor(profile.path(), &[]).assert_fails(1, &["trace_view.json", "limit of 1000 times"]);
}

#[test]
fn a_table_from_another_run_and_a_task_without_a_time_are_not_used() {
    let profile = copy_of(&demo("slow"));
    edit(&profile.path().join(KERNELS), |table| table.replace(",1700000000", ",1700000009"));
    let mixed = report(profile.path());
    assert_partial(&mixed, &["kernel_details.csv", "another run"]);
    assert_eq!(mixed["profiles"][0]["kernels"], 108);

    let path = profile.path().join("other/msprof_0.db");
    crate::inputs_layouts::write_database(&path)
        .execute_batch("UPDATE TASK SET startNs = 0 WHERE globalTaskId = 1")
        .unwrap();
    assert_partial(&report(&path), &["TASK", "1 row"]);
}
