//! `query`, the commands that findings carry, and the short outputs for agents.

mod agent;
mod commands;
mod export;
mod mistakes;
mod named;
mod real;
mod saved;
mod sql;

use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Run, msprof_analyze};
use crate::synthetic::{Job, Kernel};

fn query(path: &Path, words: &[&str]) -> Run {
    Run::of(msprof_analyze().args(["query", "-d"]).arg(path).args(words))
}

#[track_caller]
fn answer(path: &Path, words: &[&str]) -> Value {
    query(path, &[words, &["--json"]].concat()).json()
}

#[track_caller]
fn rows(path: &Path, sql: &str) -> Value {
    answer(path, &[sql])["rows"].take()
}

#[track_caller]
fn column(answer: &Value, name: &str) -> Vec<Value> {
    let position = answer["columns"].as_array().unwrap().iter().position(|it| it == name).unwrap();
    answer["rows"].as_array().unwrap().iter().map(|row| row[position].clone()).collect()
}

fn written(job: &Job) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    job.write(&folder.path().join("worker_ascend_pt"));
    folder
}

/// Four steps. Each fetches a batch for 5 ms, then runs a product of 1, 2, 3 or 10 ms from line 20
/// and two additions of 100 µs from line 21.
fn training() -> TempDir {
    written(&Job::steps(4, |job, step| {
        let product =
            Kernel::cube("MatMulV2", [1_000.0, 2_000.0, 3_000.0, 10_000.0][step as usize % 4]);
        job.at("src/train.py(10): train").fetch("_SingleProcessDataLoaderIter", 5_000.0);
        job.at("src/train.py(20): train").run("aten::mm", &product.shapes("64,32;32,16", "64,16"));
        job.at("src/train.py(21): train");
        job.run("aten::add", &Kernel::vector("Add", 100.0))
            .run("aten::add", &Kernel::vector("Add", 100.0));
        job.catch_up();
    }))
}
