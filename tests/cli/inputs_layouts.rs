//! Captures as people bring them: renamed, nested, packed, repeated, and from every profiler.

use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use crate::advisor_support::*;
use crate::support::{Run, msprof_analyze};
use crate::synthetic::{Collective, Job, Kernel, demo as jobs};

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

pub fn tar(folder: &Path) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_dir_all("run/rank0", folder).unwrap();
    archive.into_inner().unwrap()
}

pub fn zip(folder: &Path) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in contents(folder) {
        archive
            .start_file(format!("run/{}", name.display()), zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(&content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// All of a report that does not depend on where the profile lies.
fn substance(path: &Path) -> Value {
    let report = report(path);
    assert_eq!(
        (list(&report, "profiles").len(), &report["warnings"]),
        (1, &json!([])),
        "{}",
        path.display()
    );
    json!([report["findings"], report["profiles"][0]["steps"], report["profiles"][0]["rank"]])
}

fn field(report: &Value, key: &str) -> Vec<Value> {
    list(report, "profiles").iter().map(|profile| profile[key].clone()).collect()
}

#[test]
fn renamed_nested_linked_and_packed_profiles_give_the_same_result() {
    let (root, source) = (tempfile::tempdir().unwrap(), demo("slow"));
    let (at, expected) = (|name: &str| root.path().join(name), substance(&source));
    copy(&source, &at("deep/一次 采集/a#b?c%20/renamed"));
    std::os::unix::fs::symlink(&source, at("link")).unwrap();
    put(&at("tgz/profile.tar.gz"), gzip(&tar(&source)));
    put(&at("profile.tar"), tar(&source));
    put(&at("profile.tar.zst"), zstd::encode_all(&tar(&source)[..], 1).unwrap());
    put(&at("attachment"), zip(&source));
    for (name, content) in contents(&source) {
        let name = name.to_str().unwrap();
        put(&at(&format!("gz/{name}.gz")), gzip(&content));
        put(&at(&format!("zst/{name}.zst")), zstd::encode_all(&content[..], 1).unwrap());
        put(
            &at(&format!(
                "names/{}",
                name.replace("ASCEND_PROFILER_OUTPUT", "out")
                    .replace("trace_view", "run 7")
                    .replace("kernel_details", "算子")
            )),
            &content,
        );
    }
    copy(&source, &at("beside/profile"));
    put(&at("beside/profile.zip"), zip(&source));
    let places = [
        "deep",
        "link",
        "link/ASCEND_PROFILER_OUTPUT",
        "tgz",
        "profile.tar",
        "profile.tar.zst",
        "attachment",
        "gz",
        "zst",
        "names",
        "beside",
    ];
    places.iter().for_each(|place| assert_eq!(substance(&at(place)), expected, "{place}"));
}

#[test]
fn resaved_traces_and_tables_give_the_same_result() {
    let expected = substance(&demo("slow"));
    let pretty = |trace: String| {
        format!("{:#}", serde_json::from_str::<Value>(&trace).unwrap()).replace('\n', "\r\n")
    };
    let decimal_commas = |table: String| {
        let mut saved = csv::WriterBuilder::new().delimiter(b';').from_writer(Vec::new());
        for record in
            csv::ReaderBuilder::new().has_headers(false).from_reader(table.as_bytes()).records()
        {
            saved.write_record(record.unwrap().iter().map(|cell| cell.replace('.', ","))).unwrap();
        }
        format!(
            "Kernels of run 7\n\n{};;;\nTotal;;;12\n",
            String::from_utf8(saved.into_inner().unwrap()).unwrap()
        )
    };
    type Change<'a> = &'a dyn Fn(String) -> String;
    let changes: [(&str, Change); 5] = [
        (TRACE, &pretty),
        (TRACE, &|trace| {
            format!("\u{feff}{{\"displayTimeUnit\": \"ms\", \"traceEvents\": {trace}}}\n")
        }),
        (KERNELS, &decimal_commas),
        (KERNELS, &|table| {
            table.replacen("Start Time(us),Duration(us)", "START TIME(US),duration(us)", 1)
        }),
        // The trace supplies the start times that a spreadsheet has rounded away.
        (KERNELS, &|table| {
            table
                .lines()
                .map(|line| {
                    line.split(',')
                        .map(|cell| if cell.ends_with('\t') { "1.7E+15" } else { cell })
                        .collect::<Vec<_>>()
                        .join(",")
                        + "\n"
                })
                .collect()
        }),
    ];
    for (index, (file, change)) in changes.into_iter().enumerate() {
        let profile = copy_of(&demo("slow"));
        edit(&profile.path().join(file), change);
        assert_eq!(substance(profile.path()), expected, "change {index}");
    }
}

#[test]
fn a_lone_trace_or_table_is_a_capture() {
    let (trace, table) = (report(&demo("slow").join(TRACE)), report(&demo("slow").join(KERNELS)));
    assert!(
        trace["findings"][0]["check"] == "dataloader"
            && trace["profiles"][0]["kernels"] == 108
            && trace["profiles"][0]["rank"] == 0
    );
    assert!(
        table["profiles"][0]["kernels"] == 108
            && checks_with(&table, "skipped").contains(&"dataloader".into())
    );
    assert_eq!(
        trace["profiles"][0]["steps"][2]["computing_us"],
        table["profiles"][0]["steps"][2]["computing_us"]
    );
}

#[test]
fn a_rank_without_information_is_one_rank() {
    for info in [None, Some("{}")] {
        let profile = copy_of(&demo("slow"));
        std::fs::remove_file(profile.path().join("profiler_info_0.json")).unwrap();
        info.inspect(|content| put(&profile.path().join("profiler_info.json"), content));
        let report = report(profile.path());
        assert!(field(&report, "rank") == [Value::Null] && report["partial"] == false);
    }
}

#[test]
fn repeats_of_a_rank_yield_to_the_newest_and_other_folders_are_other_workloads() {
    let root = tempfile::tempdir().unwrap();
    jobs::slow().write(&root.path().join("rollout/w_1_20260101120000000_ascend_pt"));
    jobs::fixed().write(&root.path().join("rollout/a_2_20260102120000000_ascend_pt"));
    jobs::slow().write(&root.path().join("update/w_1_20260101120000000_ascend_pt"));
    let report = report(root.path());
    let bounds: Vec<Value> =
        field(&report, "verdict").iter().map(|verdict| verdict["bound"].clone()).collect();
    assert_eq!(
        (bounds, &report["partial"]),
        (vec![json!("compute"), json!("host")], &json!(false))
    );
    assert!(
        report["warnings"][0]["file"]
            .as_str()
            .unwrap()
            .ends_with("rollout/w_1_20260101120000000_ascend_pt")
    );
}

#[test]
fn msprof_slices_are_joined_and_an_older_export_is_passed_over() {
    let (root, job) = (tempfile::tempdir().unwrap(), jobs::slow());
    let output = root.path().join("PROF_000001_20260101120000000_X/mindstudio_profiler_output");
    let (table, events) =
        (job.kernel_table().replacen("Name,Type,", "Op Name,OP Type,", 1), job.trace());
    let (header, rows) = table.split_once('\n').unwrap();
    let (rows, events): (Vec<&str>, &Vec<Value>) =
        (rows.lines().collect(), events.as_array().unwrap());
    for (slice, made) in [(0, "20260101130000"), (1, "20260101130001")] {
        put(
            &output.join(format!("op_summary_slice_{slice}_{made}.csv")),
            format!("{header}\n{}\n", rows.chunks(60).nth(slice).unwrap().join("\n")),
        );
        put(
            &output.join(format!("msprof_slice_{slice}_{made}.json")),
            json!(events.chunks(events.len() / 2 + 1).nth(slice)).to_string(),
        );
    }
    put(&output.join("op_summary_20260101120500.csv"), format!("{header}\n{}\n", rows[0]));
    let report = report(root.path());
    assert_eq!(
        [field(&report, "kernels"), field(&report, "format"), field(&report, "launcher_share")],
        [[json!(108)], [json!("msprof")], [json!(1.0)]]
    );
    assert!(
        report["partial"] == false
            && report["warnings"][0]["message"].as_str().unwrap().contains("newer export")
    );
}

#[test]
fn devices_in_one_table_get_a_profile_each() {
    let root = tempfile::tempdir().unwrap();
    let rows = "0,a,AI_CORE,100.0,50\n1,a,AI_CORE,110.0,70\n0,b,AI_CORE,200.0,10\n";
    put(
        &root.path().join("op_summary_0.csv"),
        format!("Device_id,Op Name,Task Type,Task Start Time(us),Task Duration(us)\n{rows}"),
    );
    let report = report(root.path());
    assert_eq!(
        [field(&report, "device"), field(&report, "step_us")],
        [[json!(0), json!(1)], [json!(110.0), json!(70.0)]]
    );
}

#[test]
fn other_chips_counters_doubled_rows_and_absurd_counters() {
    let root = tempfile::tempdir().unwrap();
    let table = root.path().join("op_summary_20260101120000.csv");
    put(
        &table,
        "Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us),vec_exe_time(us),vec_exe_ratio,mac_exe_ratio\n\
                 slow,Add,AI_CORE,1000.0,100,25,0.25,0\n\
                 twice,Mul,AI_CORE,1100.0,100,90,0.9,0\n\
                 twice,Mul,AI_CORE,1150.0,100,9e9,0.9,0\n\
                 AivKernel,AivKernel,AI_VECTOR_CORE,1250.1,399,1,0.01,0\n\
                 hcom_allReduce__1_0_1,hcom_allReduce_,COMMUNICATION,1250.0,400,N/A,N/A,N/A\n",
    );
    let report = report(&table);
    let profile = &report["profiles"][0];
    assert!(
        profile["kernels"] == 3
            && profile["collectives"] == 1
            && profile["steps"][0]["computing_us"] == 250.0
    );
    assert_eq!(finding(&report, "op_bound").unwrap()["saving_us"], 75.0);
    assert!(
        report["warnings"][0]["message"].as_str().unwrap().contains("1 counter value far larger")
    );
}

const DATABASE: &str = "
    CREATE TABLE STRING_IDS (id, value);
    INSERT INTO STRING_IDS VALUES (1, 'mm'), (2, 'AI_CORE'), (3, 'aic_mac_ratio'), (4, 'aic_mac_time'), (5, 'launch'), (6, 'PTA'), (7, 'aten::empty');
    CREATE TABLE TASK (startNs, endNs, connectionId, globalTaskId, taskType, deviceId);
    INSERT INTO TASK VALUES (1000000, 2000000, 1, 1, NULL, NULL), (9000000, 10000000, 2, 2, NULL, NULL);
    CREATE TABLE COMPUTE_TASK_INFO (name, globalTaskId, taskType, blockNum, opType);
    INSERT INTO COMPUTE_TASK_INFO VALUES (1, 1, 2, NULL, NULL), (1, 2, 2, NULL, NULL);
    CREATE TABLE TASK_PMU_INFO (globalTaskId, name, value);
    INSERT INTO TASK_PMU_INFO VALUES (1, 3, 0.95), (1, 4, 950000), (2, 3, NULL);
    CREATE TABLE CANN_API (startNs, endNs, type, globalTid, connectionId, name);
    INSERT INTO CANN_API VALUES (990000, 1000000, 10000, 7, 1, 5), (8990000, 9000000, 10000, 7, 2, 5);
    CREATE TABLE STEP_TIME (id, startNs, endNs); INSERT INTO STEP_TIME VALUES (3, 990000, 10000000);
    CREATE TABLE GC_RECORD (startNs, endNs, globalTid); INSERT INTO GC_RECORD VALUES (2000000, 8000000, 7);
    CREATE TABLE AICORE_FREQ (timestampNs, freq); INSERT INTO AICORE_FREQ VALUES (1, 1800), (8500000, 900);
    CREATE TABLE MEMORY_RECORD (component, timestamp, totalAllocated, totalReserved); INSERT INTO MEMORY_RECORD VALUES (6, 1500000, 3145728, 4194304);
    CREATE TABLE META_DATA (name, value); INSERT INTO META_DATA VALUES ('ENV_VARIABLES', '{\"HCCL_ALGO\": \"ring\"}');";

pub fn write_database(path: &Path) -> rusqlite::Connection {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let database = rusqlite::Connection::open(path).unwrap();
    database.execute_batch(DATABASE).unwrap();
    database
}

#[test]
fn databases_of_every_profiler_with_nulls_and_absent_tables() {
    for (name, format, rank) in [
        (
            "x_ascend_ms/ASCEND_PROFILER_OUTPUT/ascend_mindspore_profiler_3.db",
            "mindspore",
            json!(3),
        ),
        ("x_ascend_pt/ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler.db", "pytorch", json!(null)),
        ("PROF_000001_20260101120000000_X/msprof_20260101120000.db", "msprof", json!(null)),
        ("msmonitor_77_20260101120000000_5.db", "msmonitor", json!(5)),
        ("msmonitor_77_20260101120000000_-1.db", "msmonitor", json!(null)),
        ("copy of run.sqlite", "pytorch", json!(null)),
    ] {
        let root = tempfile::tempdir().unwrap();
        drop(write_database(&root.path().join(name)));
        let (before, report) = (contents(root.path()), report(root.path()));
        assert_eq!(
            [field(&report, "format"), field(&report, "rank"), field(&report, "kernels")],
            [[json!(format)], [rank], [json!(2)]],
            "{name}"
        );
        assert_eq!(
            ["gc", "frequency"].map(|check| finding(&report, check).unwrap()["saving_us"].clone()),
            [6000.0, 500.0]
        );
        assert!(
            finding(&report, "env").is_some()
                && finding(&report, "peak_memory").unwrap()["detail"]
                    .as_str()
                    .unwrap()
                    .contains("3.0 MiB")
        );
        assert!(report["warnings"] == json!([]) && contents(root.path()) == before);
    }
}

#[test]
fn a_database_is_read_inside_an_archive_and_with_its_pending_journal() {
    let (live, root) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let writer = write_database(&live.path().join("msprof_0.db"));
    put(&root.path().join("packed.zip"), zip(live.path()));
    writer
        .execute_batch("PRAGMA journal_mode = WAL; DELETE FROM TASK WHERE globalTaskId = 2")
        .unwrap();
    copy(live.path(), &root.path().join("killed"));
    let before = contents(root.path());
    assert_eq!(
        ["packed.zip", "killed"]
            .map(|name| report(&root.path().join(name))["profiles"][0]["kernels"].clone()),
        [2, 1]
    );
    assert_eq!(contents(root.path()), before);
}

#[test]
fn with_both_exports_the_source_is_named_and_can_be_chosen() {
    let profile = copy_of(&demo("slow"));
    let database = profile.path().join("ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler_0.db");
    drop(write_database(&database));
    let used = |flags: &[&str]| {
        let report = advisor(profile.path(), &[flags, &["--json"]].concat()).json();
        [report["profiles"][0]["source"].clone(), report["profiles"][0]["kernels"].clone()]
    };
    assert_eq!(
        [used(&[]), used(&["--source", "text"])],
        [[json!("db"), json!(2)], [json!("text"), json!(108)]]
    );
    put(&database, "damaged");
    assert_eq!(used(&[]), [json!("text"), json!(108)]);
    advisor(&demo("slow"), &["--source", "db"]).assert_fails(1, &["no database export"]);
}

#[test]
fn inspect_lists_captures_with_what_they_lack_and_what_to_run() {
    let root = tempfile::tempdir().unwrap();
    let mut job = Job::steps(2, |job, _| {
        _ = job
            .run("aten::mm", &Kernel::cube("MatMulV2", 50.0))
            .communicate(&Collective::all_reduce(1024))
    });
    job.rank = 4;
    job.write(&root.path().join("good"));
    put(&root.path().join("raw_ascend_pt/FRAMEWORK/torch.op_range"), "raw");
    let inspect = |path: &Path, flags: &[&str]| {
        Run::of(msprof_analyze().args(["inspect", "-d"]).arg(path).args(flags))
    };
    let text = inspect(root.path(), &[]).stdout;
    for expected in [
        "2 captures, 1 usable",
        "rank 4, PyTorch text, Level1, 2 kernels, 2 collectives",
        "steps     1-2",
        "with_stack=True",
        "unparsed",
        "advisor all -d",
    ] {
        assert!(text.contains(expected), "no {expected:?} in {text}");
    }
    assert_eq!(inspect(root.path(), &["--json"]).json()["captures"][1]["steps"], json!([1, 2]));
    assert_eq!(inspect(&root.path().join("raw_ascend_pt"), &[]).status, 1);
}
