//! `export_summary`, notebooks, the forms of the viewer's tables, and what a terminal shows.

use std::process::Command;

use serde_json::Value;

use super::capture::jobs as both_forms;
use super::jobs;
use crate::cluster_support::{cluster, csv_rows, recipe, table_rows};
use crate::harness::ignore_unless_strict;
use crate::support::{Run, msprof_analyze, reference};

#[test]
fn summaries_have_the_python_tools_columns() {
    let (run, output) = cluster(&reference("data/pytorch/db/level1"), &["-m", "export_summary"]);
    assert!(!run.stdout.contains("cluster_analysis.db"), "{}", run.stdout);
    let folder = output
        .path()
        .join("cluster_analysis_output/ExportSummary/rank0_ascend_pt/ASCEND_PROFILER_OUTPUT");
    let kernels = csv_rows(&folder.join("kernel_details.csv"));
    let columns = [
        "op_name",
        "op_type",
        "task_type",
        "block_dim",
        "output_shapes",
        "task_duration",
        "task_id",
        "aic_total_cycles",
    ];
    assert_eq!(kernels.len(), 191);
    assert_eq!(
        columns.map(|name| kernels[2][name].as_str()),
        ["Conv2D1", "Conv2D", "AI_CORE", "16", "\"32,8,55,55,8\"", "314.667", "11065", "8973314"]
    );
    // The Python tool has 160.768 for this gap, and 500 launches for the 191 tasks.
    assert_eq!(kernels[1]["task_wait_time"], "100.602");
    let calls = csv_rows(&folder.join("api_statistic.csv"));
    assert_eq!(calls.iter().find(|row| row["API Name"] == "launch").unwrap()["Count"], "191");

    let (_, output) = cluster(
        &reference("data/pytorch/text/level1"),
        &["-m", "export_summary", "--rank_list", "1"],
    );
    let ranks = output.path().join("cluster_analysis_output/ExportSummary");
    assert!(!ranks.join("rank0_ascend_pt").exists());
    assert_eq!(
        csv_rows(&ranks.join("rank1_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv")).len(),
        191
    );
}

#[test]
fn ranks_with_text_and_analysis_databases_get_both_forms() {
    let job = reference("data/wild/llm-train-4rank");
    let (run, output) = cluster(&job, &["--agent"]);
    let message = &run.json()["message"];
    assert!(message["db_path"].as_str().unwrap().ends_with("cluster_analysis.db"));
    assert_eq!(message["csv_path"].as_array().unwrap().len(), 4);
    let steps =
        csv_rows(&output.path().join("cluster_analysis_output/cluster_step_trace_time.csv"));
    assert_eq!((steps.len(), table_rows(&output, "ClusterStepTraceTime").len()), (6, 6));
    let (run, _) = cluster(&job, &["--export_type", "text"]);
    assert!(!run.stdout.contains("cluster_analysis.db"), "{}", run.stdout);
}

#[test]
fn masking_covers_every_group_unless_some_are_named() {
    let (job, mode) = (
        reference("data/wild/llm-train-4rank"),
        ["-m", "computational_op_masking", "--rank_list", "2"],
    );
    let kinds = |flags: &[&str]| {
        recipe(&job, flags, "ComputationalOperatorMaskingLinearity", "parallelType")
    };
    let all = kinds(&mode);
    assert!(
        ["dp+edp", "dp", "pp", "dp_cp", "embd"].iter().all(|it| all.contains(&it.to_string())),
        "{all:?}"
    );
    assert_eq!(kinds(&[&mode[..], &["--parallel_types", "pp"]].concat()), ["pp"]);
}

#[test]
fn a_terminal_shows_times_ranks_and_whole_reasons() {
    let job = reference("data/pytorch/text/level1");
    let shown = |flags: &[&str]| {
        let stdout = cluster(&job, flags).0.stdout;
        Vec::from_iter(stdout.split_once("\n\n").unwrap().1.split_whitespace()).join(" ")
    };
    let reason =
        &recipe(&job, &["-m", "communication_bottleneck"], "CommunicationBottleneck", "reason")[0];
    let text = shown(&["-m", "communication_bottleneck"]);
    assert!(reason.len() > 100 && text.contains(&format!("79.1 ms 1 0 {reason}")), "{text}");
    let text = shown(&["-m", "hccl_sum"]);
    assert!(
        text.starts_with("type rank calls total mean longest hcom_allReduce_ 0 4 106.0 ms"),
        "{text}"
    );
    assert!(
        shown(&["-m", "communication_bottleneck", "--language", "zh"]).contains("迟到 5.61 ms")
    );
}

#[test]
fn digests_are_refused_by_the_recipes_that_need_profiles() {
    let ([job, _], digests) = (jobs::model(), tempfile::tempdir().unwrap());
    let mut digest = msprof_analyze();
    assert_eq!(
        Run::of(digest.arg("digest").arg("-d").arg(job.path()).arg("-o").arg(digests.path()))
            .status,
        0
    );
    cluster(digests.path(), &["-m", "operator_mfu"])
        .0
        .assert_fails(1, &["digests", "pass the profiles"]);
}

#[test]
fn notebooks_run_whatever_the_names_in_a_profile() {
    // Debian's packages are for its own Python, which may not be the first on the path.
    let has_packages = |python: &&str| {
        let imports =
            Command::new(python).args(["-c", "import pandas, matplotlib, IPython"]).output();
        imports.is_ok_and(|it| it.status.success())
    };
    let Some(python) = ["python3", "/usr/bin/python3"].into_iter().find(has_packages) else {
        ignore_unless_strict("pandas, matplotlib or IPython is not installed");
    };
    let [hostile, _] = both_forms(1, |capture| {
        capture.on_stream("\"); raise SystemExit(3) # $\\frac{$ '''\n", (10, 90), 10, (100, 200));
    });
    let [pipeline, _] = jobs::pipeline(false);
    for (job, mode, folder) in
        [(&hostile, "mstx_sum", "MstxSum"), (&pipeline, "pp_chart", "PPChart")]
    {
        let (run, output) = cluster(job.path(), &["-m", mode, "--export_type", "notebook"]);
        assert_eq!(run.status, 0, "{}", run.stderr);
        let folder = output.path().join("cluster_analysis_output").join(folder);
        let notebook: Value =
            serde_json::from_slice(&std::fs::read(folder.join("stats.ipynb")).unwrap()).unwrap();
        let code =
            notebook["cells"].as_array().unwrap().iter().filter(|it| it["cell_type"] == "code");
        let mut script = Vec::from_iter(code.map(|cell| cell["source"].as_str().unwrap()));
        script.push("plt.savefig('chart.png')\nprint(len(plt.gca().patches), 'bars')");
        let mut command = Command::new(python);
        let ran = command
            .args(["-c", &script.join("\n")])
            .env("MPLBACKEND", "agg")
            .current_dir(folder)
            .output()
            .unwrap();
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
        let bars = if mode == "pp_chart" { "8 bars\n" } else { "1 bars\n" };
        assert!(String::from_utf8_lossy(&ran.stdout).ends_with(bars));
    }
}

#[test]
fn a_notebook_names_the_csv_files_beside_it() {
    let [job, _] = jobs::model();
    let (_, output) = cluster(job.path(), &["-m", "operator_mfu", "--export_type", "notebook"]);
    let folder = output.path().join("cluster_analysis_output/OperatorMfu");
    let notebook = std::fs::read_to_string(folder.join("stats.ipynb")).unwrap();
    for (file, rows) in [("operator_mfu_kernel.csv", 8), ("operator_mfu_module.csv", 6)] {
        assert!(notebook.contains(file));
        assert_eq!(csv_rows(&folder.join(file)).len(), rows);
    }
}
