//! The `kernels` subcommand, and the advisor's judgement of kernels.

mod compare;
mod limits;
mod listing;
mod onboard;
mod real;
mod table;
mod work;

use std::path::Path;

use serde_json::Value;

use crate::advisor_support::list;
use crate::support::{Run, msprof_analyze};

/// Any files go to a folder that is thrown away.
fn run(path: &Path, flags: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    Run::of(
        msprof_analyze().args(["kernels", "-d"]).arg(path).args(flags).current_dir(folder.path()),
    )
}

#[track_caller]
fn json(path: &Path, flags: &[&str]) -> Value {
    run(path, &[flags, &["--json"]].concat()).json()
}

fn against(new: &Path, base: &Path, flags: &[&str]) -> Run {
    run(new, &[&["-bp", base.to_str().unwrap()], flags].concat())
}

#[track_caller]
fn comparison(new: &Path, base: &Path) -> Value {
    against(new, base, &["--json"]).json()["comparison"].take()
}

/// The costliest row of this type.
#[track_caller]
fn kernel<'a>(report: &'a Value, op_type: &str) -> &'a Value {
    list(report, "kernels").iter().find(|row| row["type"] == op_type).expect(op_type)
}

fn types(report: &Value) -> Vec<&str> {
    list(report, "kernels").iter().map(|row| row["type"].as_str().unwrap()).collect()
}

/// The text on one line, so that wrapping cannot part its words.
fn unwrapped(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
