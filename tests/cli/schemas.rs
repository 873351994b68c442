//! Real output follows the published schemas. `record` and the simulator's `run` and `symbols`
//! need tools of their own, so their tests check theirs.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::advisor_support::{demo, put, report};
use crate::cluster_support::traced;
use crate::support::{Run, installed, msprof_analyze, reference};
use crate::synthetic::Kernel;

/// What the validator has against `value`. `schema` is a file's name without `.schema.json`.
fn violations(schema: &str, value: &Value) -> Option<String> {
    let docs = if schema == "advisor" { "docs" } else { "docs/schemas" };
    let schema = format!("{}/{docs}/{schema}.schema.json", env!("CARGO_MANIFEST_DIR"));
    let instance = tempfile::NamedTempFile::new().unwrap();
    put(instance.path(), value.to_string());
    let mut validator = Command::new(installed(&["jsonschema"]));
    validator.args(["--error-format", "{error.json_path}: {error.message:.200}\n", "--instance"]);
    let output = validator.arg(instance.path()).arg(schema).output().unwrap();
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into())
}

#[track_caller]
pub fn assert_valid(schema: &str, value: &Value) {
    assert_eq!(violations(schema, value), None, "{schema}");
}

/// Runs each command in a new folder, where each word of `inputs` stands for its path.
#[track_caller]
fn assert_outputs(inputs: &[(&str, &Path)], commands: &[(&str, &str)]) {
    for (schema, words) in commands {
        let (folder, mut command) = (tempfile::tempdir().unwrap(), msprof_analyze());
        for word in words.split(' ') {
            let input = inputs.iter().find(|(name, _)| *name == word);
            command.arg(input.map_or(Path::new(word), |(_, path)| path));
        }
        assert_valid(schema, &Run::of(command.arg("--json").current_dir(folder.path())).json());
    }
}

#[test]
fn results_on_constructed_profiles_follow_their_schemas() {
    let job = traced(4, 8_000.0, |job| _ = job.run("aten::sort", &Kernel::vector("Sort", 8_000.0)));
    assert_outputs(
        &[("SLOW", &demo("slow")), ("FIXED", &demo("fixed")), ("JOB", job.path())],
        &[
            ("advisor", "advisor all -d FIXED -bp SLOW"),
            ("advisor", "advisor all -d JOB -l cn"),
            ("advisor-brief", "advisor all -d JOB --brief"),
            ("advisor-list", "advisor list"),
            ("advisor-explain", "advisor explain dataloader"),
            ("auto-completion", "auto-completion"),
            ("cluster", "cluster -d JOB -o out"),
            ("cluster", "cluster -d JOB -o out -m compute_op_sum"),
            ("compare", "compare -d FIXED -bp SLOW"),
            ("demo", "demo out"),
            ("what-if", "what-if -d JOB --scale kernel:*=0.5"),
            ("digest", "digest -d JOB -o out"),
            ("export", "export -d SLOW -o out --data_type all"),
            ("export", "export -d SLOW --list"),
            ("flamegraph", "flamegraph -d SLOW"),
            ("inspect", "inspect -d JOB"),
            ("kernels", "kernels -d JOB"),
            ("kernels", "kernels -d FIXED -bp SLOW --max-regression 1%"),
            ("query", "query -d JOB window from=0 to=1s"),
            ("query", "query -d SLOW --save out.db"),
            ("query", "query --schema"),
            ("man", "man out"),
        ],
    );
}

#[test]
fn results_on_real_captures_follow_their_schemas() {
    assert_outputs(
        &[
            ("DB", &reference("data/pytorch/db/level2")),
            ("DIGESTS", &reference("data/released/digest-1/llm-train-4rank")),
            ("OLD", &reference("data/msprof/old_csv")),
            ("PERF", &reference("data/host/perf/threads.perf.txt")),
            ("LOG", &reference("data/host/mxrec/debug.log")),
            ("MSPROF", &reference("data/host/mxrec/msprof")),
            ("DUMP", &reference("data/simulator/910b")),
        ],
        &[
            ("advisor", "advisor all -d DB"),
            ("advisor", "advisor all -d DIGESTS"),
            ("advisor", "advisor all -d OLD"),
            ("flamegraph", "flamegraph --perf_data PERF"),
            ("fusion-trace", "fusion-trace --debug_log LOG --msprof_output MSPROF"),
            ("simulator-export", "simulator-insight export DUMP -o out"),
            ("simulator-report", "simulator-insight report DUMP -o out --baseline DUMP"),
        ],
    );
}

#[test]
fn the_schema_refuses_a_wrong_type_a_wrong_choice_and_a_missing_field() {
    let mut report = report(&demo("slow"));
    report["findings"][0]["time_us"] = "soon".into();
    report["verdict"]["bound"] = "luck".into();
    report["profiles"][0].as_object_mut().unwrap().remove("rank");
    let found = violations("advisor", &report).unwrap();
    for place in ["$.findings[0].time_us", "$.verdict.bound", "'rank' is a required"] {
        assert!(found.contains(place), "no {place} in {found}");
    }
}
