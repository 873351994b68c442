//! What the tests of `advisor` and `inspect` share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Run, msprof_analyze};

pub const TRACE: &str = "ASCEND_PROFILER_OUTPUT/trace_view.json";
pub const KERNELS: &str = "ASCEND_PROFILER_OUTPUT/kernel_details.csv";

pub fn demo(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/demo").join(name).join("resnet_ascend_pt")
}

/// Every file under a folder, with its content.
pub fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(folder)
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file());
    files
        .map(|file| {
            (
                file.path().strip_prefix(folder).unwrap().to_owned(),
                std::fs::read(file.path()).unwrap(),
            )
        })
        .collect()
}

pub fn put(path: &Path, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

pub fn copy(from: &Path, to: &Path) {
    contents(from).iter().for_each(|(name, content)| put(&to.join(name), content));
}

pub fn copy_of(profile: &Path) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    copy(profile, folder.path());
    folder
}

pub fn edit(path: &Path, change: impl FnOnce(String) -> String) {
    put(path, change(std::fs::read_to_string(path).unwrap()));
}

/// Runs `advisor all` with its files going to a folder that is thrown away.
pub fn advisor(path: &Path, flags: &[&str]) -> Run {
    let output = tempfile::tempdir().unwrap();
    Run::of(
        msprof_analyze()
            .args(["advisor", "all", "-d"])
            .arg(path)
            .arg("-o")
            .arg(output.path())
            .args(flags),
    )
}

/// It is the same wherever the capture lies, and from its digests.
#[track_caller]
pub fn report(path: &Path) -> Value {
    without_commands(advisor(path, &["--json"]).json())
}

/// The findings' commands name the path that the advisor was given.
pub fn without_commands(mut report: Value) -> Value {
    for finding in report["findings"].as_array_mut().unwrap() {
        finding.as_object_mut().unwrap().shift_remove("commands");
    }
    report
}

pub fn list<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().unwrap()
}

pub fn finding<'a>(report: &'a Value, check: &str) -> Option<&'a Value> {
    list(report, "findings").iter().find(|finding| finding["check"] == check)
}

pub fn checks_with(report: &Value, status: &str) -> Vec<String> {
    let results = list(report, "checks").iter().filter(|result| result["status"] == status);
    results.map(|result| result["check"].as_str().unwrap().to_owned()).collect()
}

/// Checks that the report is marked partial by a warning that holds each of `words`.
#[track_caller]
pub fn assert_partial(report: &Value, words: &[&str]) {
    let warned = list(report, "warnings")
        .iter()
        .any(|warning| words.iter().all(|word| warning.to_string().contains(word)));
    assert!(report["partial"] == true && warned, "no {words:?} in {}", report["warnings"]);
}

#[track_caller]
pub fn assert_near(value: &Value, expected: f64, tolerance: f64) {
    assert!(
        (value.as_f64().unwrap() - expected).abs() <= tolerance,
        "{value} is not {expected} ± {tolerance}"
    );
}
