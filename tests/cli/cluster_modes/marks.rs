//! `mstx_sum` and `ep_load_balance`.

use super::capture::jobs as both_forms;
use super::{jobs, rows};
use crate::cluster_support::{cluster, csv_rows};
use crate::support::reference;

const SUM: [&str; 2] = ["-m", "mstx_sum"];

#[test]
fn marked_calls_are_nested_numbered_and_compared_across_ranks() {
    let columns = "StepId Name Count MinNs MinRank Q1Ns MedianNs Q3Ns MaxNs MaxRank SumNs";
    assert_eq!(
        rows(&jobs::marks(), &SUM, "MSTXAllCannStats", columns)[..4],
        [
            "1 load 3 205000 0 220000 235000 280000 325000 2 765000",
            "1 train 3 1600000 2 1750000 1900000 1950000 2000000 0 5500000",
            "1 train::=layer_0 3 312000 0 312500 313000 314500 316000 2 941000",
            "1 train::=layer_1 3 320000 0 320500 321000 322500 324000 2 965000",
        ]
    );
}

/// The Python tool has zero for the framework, and for the device time of marks.
#[test]
fn each_layer_has_the_times_that_were_planted() {
    let flags = [&SUM[..], &["--rank_list", "2", "--step_id", "2"]].concat();
    let columns = "Name StepId FrameworkDurationNs CannDurationNs DeviceDurationNs";
    assert_eq!(
        rows(&jobs::marks(), &flags, "MSTXMarkStats", columns),
        [
            "train 2 1600000 1600000 4904000",
            "train::=layer_1 2 328000 328000 428000",
            "load 2 310000 325000 680000",
            "train::=layer_0 2 320000 320000 420000",
        ]
    );
}

#[test]
fn csv_files_of_marks_are_in_milliseconds_and_names_stay_text() {
    let [job, _] = both_forms(1, |capture| {
        capture.on_stream("=SUM(A1)", (10, 1510), 10, (100, 2600));
        capture.on_stream("lost_stop", (2000, 2000), 10, (2700, 2700));
    });
    let (run, output) = cluster(job.path(), &[&SUM[..], &["--export_type", "text"]].concat());
    assert!(
        run.stderr.contains("lost_stop") && !run.stderr.contains("no device"),
        "{}",
        run.stderr
    );
    let rows = csv_rows(&output.path().join("cluster_analysis_output/MstxSum/mark_stats.csv"));
    let cells = ["Name", "CannDuration(Ms)", "DeviceDuration(Ms)", "StepId"].map(|it| &rows[0][it]);
    assert_eq!((rows.len(), cells.map(String::as_str)), (1, ["'=SUM(A1)", "1.5", "2.5", "0"]));
}

#[test]
fn tokens_are_added_up_by_rank_and_compared_within_each_expert_group() {
    let (job, flags) = (jobs::experts(), ["-m", "ep_load_balance"]);
    assert_eq!(
        rows(&job, &flags, "EPTokensSummary", "rank epRanks inputShapesSummary"),
        ["0 0,1 1400", "1 0,1 1000", "2 2,3 600", "3 2,3 2200"]
    );
    assert_eq!(
        rows(&job, &flags, "TopEPTokensInfo", "epRanks tokensDiff"),
        ["2,3 1600", "0,1 400"]
    );
    let one_step = [&flags[..], &["--step_id", "2"]].concat();
    assert_eq!(rows(&job, &one_step, "TopEPTokensInfo", "tokensDiff"), ["800", "200"]);
}

/// The Python tool would add the 16 experts of the weight and of the scale.
#[test]
fn the_scales_of_a_quantised_product_are_no_tokens() {
    let job = both_forms(1, |capture| {
        let shapes = ["768,2048;16,2048,1536;;16,1536;;;;16;768", "768,1536"];
        capture.operator("npu::npu_grouped_matmul", 10, &[("GroupedMatmul", shapes, (50, 90))]);
    });
    assert_eq!(
        rows(&job, &["-m", "ep_load_balance"], "EPTokensSummary", "inputShapesSummary"),
        ["768"]
    );
}

#[test]
fn equal_shapes_do_not_pass_for_an_even_load() {
    let (run, _) = cluster(&reference("data/cases/hot_experts"), &["-m", "ep_load_balance"]);
    let text = run.stdout.replace('\n', " ");
    assert!(text.contains("may be padded") && text.contains("18.0 ms on rank 2"), "{text}");
}
