//! The file that `--save` writes.

use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde_json::json;

use super::{answer, query, rows, training};
use crate::advisor_support::{KERNELS, contents, demo, list, put};
use crate::cluster_support::csv_rows;

fn released() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/query-v1/demo.db")
}

#[test]
fn a_saved_file_is_plain_sqlite_and_answers_as_its_capture_does() {
    let job = training();
    let file = job.path().join("all tables.db");
    let saved = answer(job.path(), &["--save", file.to_str().unwrap()]);
    assert_eq!(saved["saved"], file.to_str().unwrap());

    let plain = Connection::open(&file).unwrap();
    let number = |sql| plain.query_row(sql, [], |row| row.get::<_, f64>(0)).unwrap();
    assert_eq!(
        ["SELECT sum(duration_us) FROM kernels", "PRAGMA user_version"].map(number),
        [16_800.0, 1.0]
    );

    let schema = answer(&file, &["--schema"]);
    for table in list(&schema, "rows").iter().filter(|it| it[1].is_null()) {
        let sql = format!("SELECT * FROM {}", table[0].as_str().unwrap());
        let [ours, theirs] = [&*file, job.path()].map(|path| query(path, &[&sql, "--json"]));
        assert_eq!(
            (ours.status, ours.stdout, ours.stderr),
            (theirs.status, theirs.stdout, theirs.stderr)
        );
    }
    query(&file, &["SELECT * FROM memory"]).assert_fails(1, &["profile_memory=True"]);
    query(&file, &["totals", "--step", "1"]).assert_fails(2, &["WHERE"]);

    plain.execute_batch("CREATE VIEW sums AS SELECT sum(duration_us) FROM kernels").unwrap();
    assert_eq!(rows(&file, "SELECT * FROM sums"), json!([[16800.0]]));
}

#[test]
fn saving_replaces_only_a_file_that_it_wrote() {
    let job = training();
    let before = contents(job.path());
    let save = |file: &Path| query(job.path(), &["--save", file.to_str().unwrap()]);
    save(&job.path().join("worker_ascend_pt").join(KERNELS)).assert_fails(1, &["did not write it"]);
    save(&job.path().join("worker_ascend_pt")).assert_fails(1, &["folder"]);
    assert!(contents(job.path()) == before);

    // Nor is it taken for a profiler's database afterwards.
    let file = job.path().join("worker_ascend_pt/msprof_1.db");
    assert_eq!([save(&file).status, save(&file).status], [0, 0]);
    assert_eq!(contents(job.path()).len(), before.len() + 1);
    assert_eq!(rows(job.path(), "SELECT count(*) FROM kernels"), json!([[12]]));
}

#[test]
fn a_file_of_version_1_opens_and_its_columns_are_all_still_written() {
    let listed = csv_rows(&demo("slow").join(KERNELS));
    let total: f64 = listed.iter().map(|it| it["Duration(us)"].parse::<f64>().unwrap()).sum();
    let found = rows(&released(), "SELECT count(*), round(sum(duration_us)) FROM kernels");
    assert_eq!(found, json!([[listed.len(), total.round()]]));
    assert_eq!(answer(&released(), &["gaps", "limit=1"])["rows"][0][4], "idle_dataloader");

    let folder = tempfile::tempdir().unwrap();
    let new = folder.path().join("new.db");
    answer(&demo("slow"), &["--save", new.to_str().unwrap()]);
    let sql = "SELECT t.name, c.name, c.type FROM sqlite_schema t, pragma_table_info(t.name) c";
    let [old, new] = [&released(), &new].map(|file| answer(file, &[sql]));
    let gone = list(&old, "rows").iter().filter(|it| !list(&new, "rows").contains(it));
    assert_eq!(serde_json::Value::from_iter(gone.cloned()), json!([]));
}

#[test]
fn a_newer_or_damaged_file_is_refused_with_its_remedy() {
    let (folder, bytes) = (tempfile::tempdir().unwrap(), std::fs::read(released()).unwrap());
    let file = folder.path().join("other.db");
    put(&file, &bytes);
    Connection::open(&file).unwrap().pragma_update(None, "user_version", 2).unwrap();
    query(&file, &["totals"]).assert_fails(1, &["other.db", "version 2", "upgrade"]);
    put(&file, &bytes[..bytes.len() / 2]);
    query(&file, &["totals"]).assert_fails(1, &["other.db", "--save"]);
}
