//! What the tests of `export` share.

use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;

use crate::support::{Run, msprof_analyze};

/// `flags` are separated by spaces.
pub fn export(project: &Path, flags: &str) -> Run {
    Run::of(
        msprof_analyze().arg("export").arg("--project").arg(project).args(flags.split_whitespace()),
    )
}

/// Exports into a new folder, which the first value keeps alive.
pub fn export_to_folder(project: &Path, flags: &str) -> (TempDir, Run) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = msprof_analyze();
    command.arg("export").arg("--project").arg(project).arg("--output").arg(folder.path());
    (folder, Run::of(command.args(flags.split_whitespace())))
}

/// The text of the one file that a type gives. Flags may follow the type's name.
#[track_caller]
pub fn saved(project: &Path, data_type: &str) -> String {
    let (folder, run) = export_to_folder(project, &format!("--data_type {data_type}"));
    assert_eq!(run.status, 0, "{}", run.stderr);
    let [name] = &names_in(folder.path())[..] else { panic!("not one file: {}", run.stdout) };
    std::fs::read_to_string(folder.path().join(name)).unwrap()
}

/// Checks the lines that follow the header.
#[track_caller]
pub fn assert_rows(project: &Path, data_type: &str, expected: &[&str]) {
    assert_eq!(
        saved(project, data_type).lines().skip(1).collect::<Vec<_>>(),
        expected,
        "{data_type}"
    );
}

pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<String> = entries.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

/// A `PROF_*` folder that a test fills.
pub struct Project {
    pub path: PathBuf,
    _root: TempDir,
}

impl Project {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        Self { path: root.path().join("PROF_000001_20260101120000000_X"), _root: root }
    }

    /// Monotonic time 1 s is 1,700,000,000 s after the epoch. Then the host's counter, which runs
    /// at 100 MHz, reads 1,000; and the device's, at 50 MHz, reads 2,000.
    pub fn with_clocks(platform: &str) -> Self {
        let project = Self::new();
        let start =
            json!({"collectionTimeBegin": "1700000000000000", "clockMonotonicRaw": "1000000000"});
        let device = json!({"hwts_frequency": "50", "aic_frequency": "1000", "ai_core_num": 20, "ai_cpu": "6,7"});
        let info = json!({"CPU": [{"Frequency": "100"}], "DeviceInfo": [device], "pid": "77", "platform_version": platform});
        for (side, ending) in [("host", ""), ("device_0", ".0")] {
            project.put(&format!("{side}/start_info{ending}"), start.to_string());
            project.put(&format!("{side}/info.json{ending}"), info.to_string());
            let log = "[Host]\nclock_monotonic_raw: 1000000000\ncntvct: 1000\ncntvct_diff: 10\n";
            project.put(&format!("{side}/host_start.log{ending}"), log);
        }
        project.put("device_0/dev_start.log.0", "clock_monotonic_raw: 5\ncntvct: 2000\n");
        project
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.place(name), content).unwrap();
    }

    /// A file of msprof's text export.
    pub fn table(&self, name: &str, content: &str) {
        self.put(&format!("mindstudio_profiler_output/{name}_20260101120500.csv"), content);
    }

    /// Adds tables to a database. Each is given as `name(columns)` and its rows in SQL.
    pub fn database(&self, name: &str, tables: &[(&str, &str)]) {
        let connection = rusqlite::Connection::open(self.place(name)).unwrap();
        for (table, rows) in tables {
            let sql = format!("CREATE TABLE {table}; INSERT INTO {table} VALUES {rows}");
            connection.execute_batch(&sql).unwrap();
        }
    }

    fn place(&self, name: &str) -> PathBuf {
        let path = self.path.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}
