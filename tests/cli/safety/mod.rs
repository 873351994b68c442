//! Under default settings nothing is lost or leaked: whatever else is in the folder, whatever else
//! runs, and whatever the machine allows.

mod cluster;
mod limits;
mod refusals;
mod replacing;
mod runs;
mod secrets;
mod signals;

use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::advisor_support::{contents, list, put};
use crate::support::{Run, shell};
use crate::synthetic::{Collective, Job, Kernel};

/// Where a test's commands run.
struct Place(TempDir);

impl Place {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, relative: &str) -> std::path::PathBuf {
        self.0.path().join(relative)
    }

    fn run(&self, script: &str) -> Run {
        Run::of(shell(script).current_dir(self.0.path()))
    }

    /// Runs a script of which every command must succeed.
    #[track_caller]
    fn succeed(&self, script: &str) -> Run {
        let run = self.run(&format!("set -e; {script}"));
        assert_eq!(run.status, 0, "{script}: {}", run.stderr);
        run
    }

    #[track_caller]
    fn report(&self, input: &str) -> Value {
        let run = self.run(&format!("msprof-analyze advisor all --json -o reports -d {input}"));
        crate::advisor_support::without_commands(run.json())
    }

    fn files(&self, folder: &str) -> Vec<String> {
        contents(&self.path(folder)).keys().map(|name| name.display().to_string()).collect()
    }

    /// Writes a rank with two steps that start `seconds` after those of others.
    fn rank(&self, folder: &str, rank: u32, seconds: i64) {
        write_rank(&self.path(folder), rank, seconds, Value::Null);
    }
}

fn write_rank(folder: &Path, rank: u32, seconds: i64, distributed_args: Value) {
    let mut job = Job::steps(2, |job, _| {
        job.run("aten::mm", &Kernel::cube("MatMulV2", 2_000.0));
        job.communicate(&Collective::all_reduce(1 << 20));
    });
    job.rank = rank;
    job.metadata.insert("distributed_args".into(), distributed_args);
    // Every constructed time is in the first second after 1,700,000,000.
    let second = (1_700_000_000 + seconds).to_string();
    for (name, content) in job.files() {
        put(&folder.join(name), content.replace("1700000000", &second));
    }
}

/// The ranks of each job in a report.
fn jobs(report: &Value) -> Value {
    json!(Vec::from_iter(list(report, "jobs").iter().map(|job| &job["ranks"])))
}

fn paths(report: &Value) -> Vec<&str> {
    list(report, "profiles").iter().map(|profile| profile["path"].as_str().unwrap()).collect()
}
