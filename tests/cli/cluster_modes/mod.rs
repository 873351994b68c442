//! The recipes that read marks, modules and pipelines. Unless a test says otherwise, its values are
//! those that the Python tool 26.2.0 gives on the same databases.

mod capture;
mod jobs;
mod marks;
mod modules;
mod outputs;
mod pipelines;

use tempfile::TempDir;

use crate::cluster_support::recipe;

/// A recipe's rows, which must be the same from databases and from text.
#[track_caller]
fn rows(job: &[TempDir; 2], flags: &[&str], table: &str, columns: &str) -> Vec<String> {
    let [database, text] = job.each_ref().map(|form| recipe(form.path(), flags, table, columns));
    assert_eq!(database, text);
    database
}
