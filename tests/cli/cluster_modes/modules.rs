//! `module_statistic`, `operator_mfu` and `calibrate_npu_gpu`.

use calamine::{Reader, Xlsx};

use super::capture::jobs as both_forms;
use super::{jobs, rows};
use crate::advisor_support::put;
use crate::cluster_support::{cluster, csv_rows, recipe, table_rows};
use crate::support::reference;

const MODULES: [&str; 2] = ["-m", "module_statistic"];
const MFU: [&str; 2] = ["-m", "operator_mfu"];
const LINE: &str = "parentModule module opName kernelList totalKernelDuration(ns) opCount";

#[test]
fn kernel_time_is_listed_by_module_and_operator() {
    assert_eq!(
        rows(&jobs::model(), &MODULES, "ModuleStatistic", &format!("rankID {LINE}"))[3..],
        [
            "1 QwenModel AscendRMSNorm npu::rms_norm aclnnRmsNorm 60000 4",
            "1 QwenModel RowParallelLinearV2 aten::mm aclnnMatMulV2 150000 4",
            "1  Sampler aten::argmax aclnnCast, aclnnArgMax 70000 2",
        ]
    );
}

#[test]
fn backward_operators_of_a_real_capture_go_to_their_forward_modules() {
    let job = jobs::marked_alexnet();
    let marked = recipe(job.path(), &MODULES, "ModuleStatistic", LINE);
    assert_eq!(marked.len(), 66);
    assert_eq!(
        marked[0],
        "MyDistributedDataParallel/MyAlexNet/MySequential MyConv2d Conv2D trans_TransData_0, trans_TransData_1, Conv2D1, trans_TransData_2 402789 1"
    );
    assert_eq!(
        marked[13],
        " [Backward]MyCrossEntropyLoss aclnnInplaceOne aclnnInplaceOne_OnesLikeAiCore_OnesLike 1540 1"
    );
    assert_eq!(
        marked[14],
        " [Backward]MyCrossEntropyLoss aclnnNLLLossBackward aclnnNLLLossBackward_CastAiCore_Cast, aclnnNLLLossBackward_NLLLossGradAiCore_NLLLossGrad 12980 1"
    );
    let times = marked.iter().map(|line| line.rsplit(' ').nth(1).unwrap().parse::<u64>().unwrap());
    assert_eq!(times.sum::<u64>(), 11_587_766);
    // Without the ranges, the profiler's own events give the same table.
    let unmarked = recipe(&reference("data/pytorch/db/level1"), &MODULES, "ModuleStatistic", LINE);
    assert_eq!(unmarked, Vec::from_iter(marked.iter().map(|line| line.replace("My", ""))));
}

#[test]
fn text_output_is_a_workbook_for_each_rank() {
    let [job, _] = jobs::model();
    let (_, output) = cluster(job.path(), &[&MODULES[..], &["--export_type", "text"]].concat());
    let path =
        output.path().join("cluster_analysis_output/ModuleStatistic/module_statistic_1.xlsx");
    let (_, cells) = &calamine::open_workbook::<Xlsx<_>, _>(path).unwrap().worksheets()[0];
    let line =
        |row: &[calamine::Data]| Vec::from_iter(row.iter().map(ToString::to_string)).join("|");
    assert_eq!(
        Vec::from_iter(cells.rows().take(2).map(line)),
        [
            "Parent Module|Module|Op Name|Kernel List|Total Kernel Duration(ns)|Avg Kernel Duration(ns)|Op Count",
            "QwenModel|AscendRMSNorm|npu::rms_norm|aclnnRmsNorm|60000|15000|4",
        ]
    );
}

#[test]
fn recorded_flops_are_held_against_the_chips_peak() {
    let job = jobs::model();
    let columns = "rank_id op_name kernel_duration(ns) mfu actual_tflops chip_peak_tflops flops flops_op_name";
    let kernels = rows(&job, &MFU, "OperatorMFU", columns);
    assert_eq!(kernels.len(), 8);
    assert_eq!(kernels[0], "0 aten::mm 15000 0.2427 71.58 294.91 1073741824 mm");
    assert_eq!(kernels[7], "1 aten::mm 40000 0.091 26.84 294.91 1073741824 mm");
    let modules = rows(&job, &MFU, "ModuleMFU", "module avg_mfu");
    assert_eq!(modules[..3], ["AscendRMSNorm ", "RowParallelLinearV2 21.24%", "Sampler "]);
}

/// 2 × 512 × 1024 × 1024 FLOPs in 20 µs, on 20 cores that do 8192 in each of 1800 cycles a µs. The
/// Python tool gives the cast these FLOPs too, and has no result without the range.
#[test]
fn a_cast_gets_no_flops_and_shapes_stand_in_for_a_record() {
    for is_recorded in [true, false] {
        let job = both_forms(1, |capture| {
            if is_recorded {
                capture.range("1073741824-linear", "mfu_flops", (5, 30));
            }
            let cast = ("Cast", ["512,1024", "512,1024"], (40, 42));
            let product = ("MatMulV2", ["512,1024;1024,1024", "512,1024"], (50, 70));
            capture.operator("aten::linear", 10, &[cast, product]);
        });
        assert_eq!(
            rows(&job, &MFU, "OperatorMFU", "kernel_name flops actual_tflops mfu"),
            ["aclnnMatMulV2 1073741824 53.69 0.182"]
        );
    }
}

#[test]
fn without_a_peak_there_is_a_rate_and_no_mfu() {
    let [job, _] = jobs::model();
    (0..2).for_each(|rank| {
        std::fs::remove_dir_all(job.path().join(format!("rank{rank}_ascend_pt/PROF_1"))).unwrap()
    });
    let (run, output) = cluster(job.path(), &MFU);
    assert!(run.stdout.contains("[chip]"), "{}", run.stdout);
    let first = &table_rows(&output, "OperatorMFU")[0];
    assert_eq!([&first["actual_tflops"], &first["mfu"]], ["71.58", ""]);
}

fn calibration(job: &std::path::Path, baseline: &str, more: &[&str]) -> Vec<String> {
    let flags =
        [&["-m", "calibrate_npu_gpu", "--baseline_profiling_path", baseline], more].concat();
    let (run, output) = cluster(job, &flags);
    assert_eq!(run.status, 0, "{}", run.stderr);
    let columns = [
        "(NPU) Module",
        "(GPU) Module",
        "Match Type",
        "(GPU) Op Name",
        "(GPU) Op Count",
        "(NPU) Total Kernel Duration(%)",
        "(NPU/GPU) Module Time Ratio",
        "(NPU-GPU,us) Module Time Diff",
    ];
    let rows = table_rows(&output, "CompareProfileReportRank0");
    rows.iter().map(|row| columns.map(|name| row[name].as_str()).join("|")).collect()
}

/// The Python tool calls the second match fuzzy too, and ignores the threshold.
#[test]
fn modules_meet_their_namesakes_on_the_gpu() {
    let folder = tempfile::tempdir().unwrap();
    let baseline = jobs::nsight(folder.path());
    for job in jobs::model() {
        assert_eq!(
            calibration(job.path(), &baseline, &[]),
            [
                "Sampler|Sampler|rule|None|1|35.00%|3.5|50",
                "AscendRMSNorm|RMSNorm|rule|vllm::rms_norm|2|30.00%|3|40",
                "RowParallelLinearV2|RowParallelLinear|fuzzy|aten::mm|2|35.00%|0.44|-90",
            ]
        );
        let strict = calibration(job.path(), &baseline, &["--fuzzy_threshold", "0.99"]);
        assert_eq!(
            strict[2..],
            ["|RowParallelLinear||aten::mm|2|||", "RowParallelLinearV2|||||35.00%||"]
        );
    }
}

#[test]
fn processes_of_one_export_keep_their_own_correlation_ids() {
    let (folder, [job, _]) = (tempfile::tempdir().unwrap(), jobs::model());
    let baseline = jobs::nsight(folder.path());
    let alone = calibration(job.path(), &baseline, &[]);
    let second = "
        INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME SELECT start, end, 2 * globalTid, correlationId, nameId FROM CUPTI_ACTIVITY_KIND_RUNTIME;
        INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL SELECT start, 2 * end, 1, streamId, correlationId, 2 * globalPid, demangledName FROM CUPTI_ACTIVITY_KIND_KERNEL;";
    rusqlite::Connection::open(&baseline).unwrap().execute_batch(second).unwrap();
    assert_eq!(calibration(job.path(), &baseline, &[]), alone);
}

#[test]
fn a_baseline_that_cannot_be_used_is_named() {
    let (folder, [job, _]) = (tempfile::tempdir().unwrap(), jobs::model());
    let whole = std::fs::read(jobs::nsight(folder.path())).unwrap();
    let cases: [(&str, Option<&[u8]>, &str); 4] = [
        ("absent.sqlite", None, "absent.sqlite"),
        ("run.nsys-rep", Some(b"NVIDIA"), "nsys export"),
        ("text.sqlite", Some(b"hello"), "not a SQLite database"),
        ("cut.sqlite", Some(&whole[..whole.len() - 4096]), "cut off"),
    ];
    for (name, content, words) in cases {
        let path = folder.path().join(name);
        content.inspect(|content| put(&path, content));
        let flags =
            ["-m", "calibrate_npu_gpu", "--baseline_profiling_path", path.to_str().unwrap()];
        let (run, output) = cluster(job.path(), &flags);
        run.assert_fails(1, &[name, words]);
        assert_eq!(output.path().read_dir().unwrap().count(), 0);
    }
}

/// The attention kernels' times are sums over `kernel_details.csv`.
#[test]
fn parts_stand_in_for_modules_where_there_are_only_kernels() {
    let job = reference("data/wild/llm-train-4rank");
    let (run, output) = cluster(&job, &[&MODULES[..], &["--rank_list", "2"]].concat());
    assert!(run.stdout.contains("inferred"), "{}", run.stdout);
    let rows = table_rows(&output, "ModuleStatistic");
    for (operator, module) in
        [("FlashAttentionScore", "attention"), ("FlashAttentionScoreGrad", "[Backward]attention")]
    {
        let own = Vec::from_iter(rows.iter().filter(|row| row["opName"] == operator));
        assert!(
            own.iter()
                .all(|row| row["parentModule"] == "layers" && row["module"].starts_with(module))
        );
        let listed =
            csv_rows(&job.join("rank_2_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv"));
        let micros = listed
            .iter()
            .filter(|row| row["Type"] == operator)
            .map(|row| row["Duration(us)"].parse::<f64>().unwrap());
        let nanos = own.iter().map(|row| row["totalKernelDuration(ns)"].parse::<f64>().unwrap());
        let (expected, found) = (1e3 * micros.sum::<f64>(), nanos.sum::<f64>());
        assert!(expected > 2e7 && (found - expected).abs() < 1.0, "{found} against {expected}");
    }
}

#[test]
fn an_unmarked_npu_meets_a_gpu_trace_part_by_part() {
    let (job, gpu) =
        (reference("data/wild/llm-train-4rank"), reference("data/wild/gpu-sglang-decode"));
    let lines = calibration(&job, gpu.to_str().unwrap(), &["--rank_list", "0"]);
    for part in ["attention|attention|rule", "MLP|MLP|rule", "[Backward]attention|||"] {
        assert!(lines.iter().any(|line| line.starts_with(part)), "no {part} in {lines:?}");
    }
}
