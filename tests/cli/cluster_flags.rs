//! The modes and flags of `cluster`, on constructed jobs.

use serde_json::Value;

use crate::advisor_support::{contents, copy, put};
use crate::cluster_support::{WORLD, cluster, recipe, summaries, traced};
use crate::support::{Run, msprof_analyze, reference};
use crate::synthetic::Kernel;

fn pair() -> tempfile::TempDir {
    summaries(2, |rank, summary| {
        _ = summary.compute(100.0).reduce(WORLD, &[0, 1], 0.0, 1.0).link(rank, 1 - rank, 1.0)
    })
}

#[test]
fn it_is_the_default_subcommand_and_adds_only_its_own_folder_to_the_input() {
    let job = pair();
    let before = contents(job.path());
    for _ in 0..2 {
        let run = Run::of(msprof_analyze().arg("-d").arg(job.path()).arg("--force"));
        assert!(run.stdout.starts_with("No rank is slow."), "{}{}", run.stdout, run.stderr);
    }
    let mut after = contents(job.path());
    after.retain(|name, _| !name.starts_with("cluster_analysis_output"));
    assert_eq!(after, before);
    assert_eq!(contents(&job.path().join("cluster_analysis_output")).len(), 4);
}

#[test]
fn each_mode_leaves_out_the_other_ones_file() {
    for (mode, wanted) in [
        ("communication_time", "cluster_communication.json"),
        ("communication_matrix", "cluster_communication_matrix.json"),
    ] {
        let output = cluster(pair().path(), &["-m", mode]).1;
        let files = contents(&output.path().join("cluster_analysis_output"));
        let names: Vec<&str> = files.keys().map(|name| name.to_str().unwrap()).collect();
        assert_eq!(names, [wanted, "cluster_step_trace_time.csv", "communication_group.json"]);
    }
}

#[test]
fn what_cannot_be_done_is_refused_and_nothing_is_written() {
    let job = pair();
    let cases: [(&[&str], i32, &[&str]); 9] = [
        (&["-m", "mstx_sum"], 1, &["no rank has mstx ranges", "mstx=True"]),
        (&["-m", "nonsense"], 2, &["no mode", "hccl_sum"]),
        (&["-m", "calibrate_npu_gpu"], 2, &["--baseline_profiling_path"]),
        (&["--rank_list", "1,5"], 2, &["rank 5", "0-1"]),
        (&["--rank_list", "one"], 2, &["--rank_list"]),
        (&["--step_id", "9"], 2, &["no step 9", "its steps are 1"]),
        (&["-m", "cluster_time_compare_summary"], 2, &["--bp"]),
        (&["-m", "freq_analysis"], 1, &["no rank has AI Core frequencies"]),
        (&["-m", "compute_op_sum"], 1, &["no rank has kernels", "kernel_details.csv"]),
    ];
    for (flags, status, words) in cases {
        let (run, output) = cluster(job.path(), flags);
        run.assert_fails(status, words);
        assert!(contents(output.path()).is_empty());
    }
    let twice = tempfile::tempdir().unwrap();
    ["a", "b"].iter().for_each(|name| copy(job.path(), &twice.path().join(name)));
    cluster(twice.path(), &[]).0.assert_fails(1, &["more than one job", "rank 0"]);
}

#[test]
fn a_damaged_database_in_the_output_is_named_and_kept() {
    let job = pair();
    let path = job.path().join("cluster_analysis_output/cluster_analysis.db");
    put(&path, "notes of mine, in a file with an unlucky name");
    Run::of(msprof_analyze().args(["-m", "hccl_sum", "-d"]).arg(job.path()))
        .assert_fails(1, &["cluster_analysis.db", "move"]);
    assert!(std::fs::read_to_string(path).unwrap().starts_with("notes"));
}

#[test]
fn ranks_and_steps_can_be_chosen() {
    let job = traced(3, 0.0, |_| {});
    let choice = ["--rank_list", "0,2", "--step_id", "2", "--export_type", "db", "-m"];
    let with = |mode| [&choice[..], &[mode]].concat();
    assert_eq!(
        recipe(job.path(), &with("all"), "ClusterStepTraceTime", "step index computing"),
        ["2 0 24000", "2 2 24000"]
    );
    let kernels =
        recipe(job.path(), &with("compute_op_sum"), "ComputeOpAllRankStats", "OpType Count SumNs");
    assert_eq!(kernels, ["MatMulV2 2 40000000", "Index 2 8000000"]);
}

#[test]
fn recipes_find_what_was_planted() {
    let healthy = traced(3, 0.0, |_| {});
    let job = traced(3, 5_000.0, |job| {
        _ = job.clock(1200).run("aten::sort", &Kernel::vector("Sort", 5_000.0))
    });
    let flags = [
        "-m",
        "cluster_time_compare_summary",
        "--step_id",
        "1",
        "--bp",
        healthy.path().to_str().unwrap(),
    ];
    let changes = recipe(
        job.path(),
        &flags,
        "ClusterTimeCompareSummary",
        "rank computationDiff communicationWaitStageTimeDiff",
    );
    assert_eq!(changes, ["0 0 5000", "1 5000 0", "2 0 5000"]);
    assert_eq!(
        recipe(
            job.path(),
            &["-m", "freq_analysis"],
            "AbnormalFrequencyRanks",
            "rankId aicoreFrequency"
        ),
        ["1 [1200, 1800]"]
    );
    assert_eq!(
        recipe(job.path(), &["-m", "slow_rank"], "SlowRank", "rankId slowAffectCount waitCausedNs"),
        ["1 0 15000000"]
    );
}

#[test]
fn slow_link_lists_the_one_collective_that_stands_out() {
    let real = reference("data/pytorch/db/level1/rank0_ascend_pt");
    let job = tempfile::tempdir().unwrap();
    copy(&real, &job.path().join("rank0_ascend_pt"));
    let flags = ["-m", "slow_link"];
    assert!(recipe(job.path(), &flags, "SlowLinkSum", "Count").is_empty());
    assert!(cluster(job.path(), &flags).0.stdout.starts_with("None found"));

    // Fifteen short collectives like the 88.75 ms one, which lies 15 / √16 deviations from their mean.
    let path =
        job.path().join("rank0_ascend_pt/ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler_0.db");
    let database = rusqlite::Connection::open(path).unwrap();
    let copy_first = "INSERT INTO COMMUNICATION_OP (opName, startNs, endNs, groupName, opId, dataType, count)
        SELECT opName, endNs + ?1, endNs + ?1 + 1000, groupName, 900 + ?1, dataType, count FROM COMMUNICATION_OP ORDER BY startNs LIMIT 1";
    (1..=15).for_each(|nth| _ = database.execute(copy_first, [nth]).unwrap());
    let elements: i64 = database
        .query_row("SELECT count FROM COMMUNICATION_OP ORDER BY startNs", [], |row| row.get(0))
        .unwrap();
    let found = recipe(
        job.path(),
        &flags,
        "SlowLinkSum",
        "opTypeRelatedRanksDataSize Count MaxNs offsetRatio",
    );
    let (row, offset) = found[0].rsplit_once(' ').unwrap();
    assert_eq!(row, format!("hcom_allReduce_1_{} 16 88750993", elements * 4));
    assert!((offset.parse::<f64>().unwrap() - 3.75).abs() < 1e-9);
}

#[test]
fn an_agent_gets_one_line_either_way() {
    let job = pair();
    let ask = |mode| {
        let mut command = msprof_analyze();
        command
            .args(["--agent", "-m", mode, "-d"])
            .arg(job.path())
            .env("MSPROF_ANALYZE_LOG_FILE", job.path().join("log"));
        let run = Run::of(&mut command);
        (run.status, serde_json::from_str::<Value>(&run.stdout).unwrap())
    };
    let (status, line) = ask("hccl_sum");
    assert!(
        status == 0 && std::path::Path::new(line["message"]["db_path"].as_str().unwrap()).exists()
    );
    let (status, line) = ask("freq_analysis");
    assert!(status == 1 && line["status"] == "error");
}
