//! On real captures, the tables hold the figures of the vendor's files and of the advisor.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{answer, query, rows};
use crate::advisor_support::{assert_near, contents, list, put, report};
use crate::export_support::export_to_folder;
use crate::support::reference;

const TEXT: &str = "data/pytorch/text/level2/rank0_ascend_pt";
const DATABASE: &str = "data/pytorch/db/level2/rank0_ascend_pt";

pub fn folders_in(relative: &str) -> Vec<PathBuf> {
    let entries = reference(relative).read_dir().unwrap().map(|it| it.unwrap().path());
    let mut folders = Vec::from_iter(entries.filter(|it| it.is_dir() && !it.ends_with("licenses")));
    folders.sort();
    folders
}

pub fn every_set() -> Vec<PathBuf> {
    ["data/wild", "data/msprof", "data/pytorch/text", "data/pytorch/db"].map(folders_in).concat()
}

/// The calls and time of each type in a vendor's kernel table, without its collectives.
fn vendor_sums(table: &Path) -> BTreeMap<String, (usize, f64)> {
    let mut sums = BTreeMap::<String, (usize, f64)>::new();
    let mut reader = csv::ReaderBuilder::new().flexible(true).from_path(table).unwrap();
    let headers = reader.headers().unwrap().clone();
    for row in reader.records().map(Result::unwrap) {
        let cell = |titles: &[&str]| {
            headers.iter().zip(&row).find(|it| titles.contains(&it.0)).map_or("", |it| it.1.trim())
        };
        let name = cell(&["Name", "Op Name"]);
        let core = cell(&["Accelerator Core", "Task Type"]);
        if !["HCCL", "COMMUNICATION"].contains(&core) && !name.starts_with("hcom_") {
            let key = Some(cell(&["Type", "OP Type"]))
                .filter(|it| !["N/A", ""].contains(it))
                .unwrap_or(name);
            let sum =
                sums.entry(if key.starts_with("_Z") { "C++" } else { key }.to_owned()).or_default();
            *sum = (
                sum.0 + 1,
                sum.1 + cell(&["Duration(us)", "Task Duration(us)"]).parse::<f64>().unwrap(),
            );
        }
    }
    sums
}

#[test]
fn kernel_sums_equal_the_vendors_tables() {
    let mut compared = 0;
    for set in every_set() {
        let files = walkdir::WalkDir::new(&set).into_iter().map(|it| it.unwrap().into_path());
        let is_table = |path: &PathBuf| {
            let name = path.file_name().unwrap().to_string_lossy();
            name.ends_with(".csv")
                && (name.contains("kernel_details") || name.contains("op_summary"))
        };
        for table in files.filter(is_table) {
            // With its trace, where that lies beside it.
            let folder = table.parent().unwrap();
            let is_export = ["ASCEND_PROFILER_OUTPUT", "mindstudio_profiler_output"]
                .iter()
                .any(|it| folder.ends_with(it));
            let sql =
                "SELECT iif(coalesce(type, name) LIKE '%(%', 'C++', coalesce(type, name)) AS key,
                       count(*), sum(duration_us) FROM kernels GROUP BY key ORDER BY key";
            let (found, expected) =
                (answer(if is_export { folder } else { &table }, &[sql]), vendor_sums(&table));
            let counts =
                Vec::from_iter(list(&found, "rows").iter().map(|it| json!([it[0], it[1]])));
            assert_eq!(
                counts,
                Vec::from_iter(expected.iter().map(|(key, it)| json!([key, it.0]))),
                "{table:?}"
            );
            for (row, (calls, time)) in list(&found, "rows").iter().zip(expected.values()) {
                // Older files have digits finer than a nanosecond.
                assert_near(&row[2], *time, 0.001 * *calls as f64);
            }
            compared += 1;
        }
    }
    assert!(compared >= 30, "{compared}");
}

#[test]
fn kernel_sums_from_a_database_equal_its_own_task_table() {
    for level in folders_in("data/pytorch/db") {
        let capture = level.join("rank0_ascend_pt");
        let copy = tempfile::NamedTempFile::new().unwrap();
        let mut files = contents(&capture).into_iter();
        put(
            copy.path(),
            files.find(|it| it.0.ends_with("ascend_pytorch_profiler_0.db")).unwrap().1,
        );
        let sql = "SELECT count(*), sum(endNs - startNs) FROM TASK JOIN COMPUTE_TASK_INFO USING (globalTaskId)";
        let database = rusqlite::Connection::open(copy.path()).unwrap();
        let (count, nanos): (i64, i64) =
            database.query_row(sql, [], |it| Ok((it.get(0)?, it.get(1)?))).unwrap();
        let found = rows(&capture, "SELECT count(*), sum(duration_us) FROM kernels");
        assert_eq!(found, json!([[count, nanos as f64 / 1e3]]), "{level:?}");
    }
}

#[test]
fn ledgers_and_kernels_equal_the_advisors_json() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("all.db");
    for set in every_set() {
        let report = report(&set);
        answer(&set, &["--save", file.to_str().unwrap()]);
        let database = rusqlite::Connection::open(&file).unwrap();
        for (profile, at) in list(&report, "profiles").iter().zip(0_i64..) {
            let assert_is = |sql: &str, name: &Value, expected: &Value| {
                let sql = format!("SELECT coalesce(({sql}), 0) WHERE ?2 NOTNULL");
                let found: f64 =
                    database.query_row(&sql, (at, name.as_str().unwrap()), |it| it.get(0)).unwrap();
                assert!(
                    (found - expected.as_f64().unwrap()).abs() < 0.002,
                    "{set:?} {name}: {found}, {expected}: {sql}"
                );
            };
            for (cause, time) in profile["ledger"].as_object().unwrap() {
                assert_is(
                    "SELECT avg(time_us) FROM ledger WHERE profile = ?1 AND counted AND cause = ?2",
                    &json!(cause),
                    time,
                );
            }
            assert_is(
                "SELECT count(*) FROM kernels WHERE profile = ?1 AND role = ?2",
                &json!("compute"),
                &profile["kernels"],
            );
            assert_is(
                "SELECT count(*) FROM collectives WHERE profile = ?1",
                &json!(""),
                &profile["collectives"],
            );
            for kernel in list(profile, "top_kernels") {
                let sql = "SELECT sum(duration_us) / (SELECT steps FROM ranks WHERE profile = ?1)
                           FROM kernels WHERE profile = ?1 AND counted AND name = ?2";
                assert_is(sql, &kernel["name"], &kernel["time_us"]);
            }
            let unexplained = "SELECT (SELECT sum(duration_us) FROM steps WHERE profile = ?1) - sum(time_us) FROM ledger WHERE profile = ?1";
            assert_is(unexplained, &json!(""), &json!(0));
        }
    }
}

/// The two real captures are separate runs of one job, so only their times differ.
#[test]
fn text_and_database_give_the_same_rows() {
    for sql in [
        "SELECT rank, id, step, counted, name, type, role, core, stream, shapes, data_types, formats,
         output_shapes, blocks, flops, bytes, operator, source, stack, phase, part, layer FROM kernels",
        "SELECT step, type, role, elements, data_type, bytes, operator, source FROM collectives",
        "SELECT * FROM stacks",
        "SELECT step, cause FROM ledger",
        "SELECT kind, name, shapes, source FROM host_events WHERE name GLOB 'aten::*' ORDER BY 2, 3, 4",
        "SELECT bytes FROM allocations ORDER BY 1",
    ] {
        let [text, database] = [TEXT, DATABASE].map(|it| rows(&reference(it), sql));
        assert!(text == database && text[0].is_array(), "{sql}");
    }
    // One run in both forms, with its times.
    let (folder, _) = export_to_folder(&reference(DATABASE), "--data_type kernel_details");
    let sql = "SELECT step, name, type, core, stream, round(start_us - min(start_us) OVER (), 3),
               duration_us, shapes, blocks, flops FROM kernels";
    assert_eq!(rows(folder.path(), sql), rows(&reference(DATABASE), sql));
}

#[test]
fn times_are_those_of_the_exported_trace() {
    for relative in [
        TEXT,
        "data/pytorch/db/level1",
        "data/msprof/matmul_api",
        "data/wild/mlp-cann91",
        "data/wild/gpu-alexnet",
    ] {
        let path = reference(relative);
        let (folder, _) = export_to_folder(&path, "--data_type trace --merge");
        let trace: Value = serde_json::from_slice(
            &std::fs::read(folder.path().join("trace_merged.json")).unwrap(),
        )
        .unwrap();
        let drawn = list(&trace, "traceEvents").iter().filter(|it| it["ph"] == "X");
        let drawn = Vec::from_iter(drawn.map(|it| ["ts", "dur"].map(|key| it[key].as_f64())));
        let found = answer(
            &path,
            &[
                "SELECT start_us, duration_us FROM kernels UNION ALL SELECT start_us, duration_us FROM steps",
            ],
        );
        for row in list(&found, "rows") {
            assert!(drawn.contains(&[0, 1].map(|at| row[at].as_f64())), "{relative}: {row}");
        }
        assert_eq!(
            rows(&path, "SELECT DISTINCT origin_us FROM ranks"),
            json!([[trace["origin_us"]]])
        );
    }
}

#[test]
fn ranks_without_a_list_of_kernels_are_named_and_layers_are_found() {
    let run = query(
        &reference("data/wild/llm-train-4rank"),
        &["SELECT DISTINCT rank, layer >= 0 FROM kernels WHERE part = 'attention'", "--json"],
    );
    assert_eq!(run.json()["rows"], json!([[0, 1], [2, 1]]));
    run.assert_fails(
        0,
        &["rank_1_ascend_pt: kernels (here and in 1 more)", "kernel_details.csv was left out"],
    );
}

#[test]
fn digests_fill_the_tables_of_the_report_and_say_that_they_lack_the_others() {
    let digests = reference("data/released/digest-1/text-level1");
    assert_eq!(rows(&digests, "SELECT duration_us FROM steps"), json!([[155_985.8], [153_888.39]]));
    query(&digests, &["totals"]).assert_fails(1, &["table kernels", "pass the profiles"]);
}
