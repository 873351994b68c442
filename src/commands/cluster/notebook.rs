//! A Jupyter notebook that loads a mode's CSV files, draws the first one and shows the others.

use serde_json::{Value, json};

pub const FILE_NAME: &str = "stats.ipynb";
const FUNCTIONS: &str = include_str!("../../../templates/cluster/notebook.py");
/// A mode may write a file for each of a thousand ranks.
const TABLES_SHOWN: usize = 8;

/// `chart` is a call of one of [`FUNCTIONS`]. `files` are relative to the notebook.
pub fn build(mode: &str, summary: &str, files: &[String], chart: &str) -> Value {
    let introduction = format!(
        "# {mode}\n\nRun this notebook in the folder that holds it. It needs pandas and matplotlib. \
        `tables` has each CSV file by its name."
    );
    // Text from a profile is only ever a string literal, which JSON and Python spell alike.
    let (summary, files) = (json!(summary), json!(files));
    let code = [
        FUNCTIONS.trim_end().to_owned(),
        format!(
            "FILES = {files}\ntables = {{name: pd.read_csv(name) for name in FILES}}\nprint({summary})"
        ),
        chart.to_owned(),
        format!("for name in FILES[:{TABLES_SHOWN}]:\n    print(name)\n    display(tables[name])"),
    ];
    let code = code.into_iter().zip(1..).map(|(source, number): (String, u32)| {
        json!({
            "cell_type": "code",
            "id": format!("code-{number}"),
            "metadata": {},
            "execution_count": null,
            "outputs": [],
            "source": source,
        })
    });
    let title =
        json!({"cell_type": "markdown", "id": "title", "metadata": {}, "source": introduction});
    json!({
        "cells": Vec::from_iter([title].into_iter().chain(code)),
        "metadata": {
            "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
            "language_info": {"name": "python"},
        },
        "nbformat": 4,
        "nbformat_minor": 5,
    })
}
