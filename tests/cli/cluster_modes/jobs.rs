//! Constructed jobs that have what the real captures lack: marks, recorded FLOPs and expert groups.

use std::path::Path;

use serde_json::json;
use tempfile::TempDir;

use super::capture::{Capture, jobs};
use crate::advisor_support::put;
use crate::support::reference;

/// Its hash ends in 612.
const PIPELINE_GROUP: &str = "group_name_0";
const NORM: [&str; 2] = ["512,1024;1024", "512,1024"];
/// 2³⁰ FLOPs.
const PRODUCT: [&str; 2] = ["512,1024;1024,1024", "512,1024"];

/// Two steps of two blocks on two ranks, of which rank 1 is the slower.
pub fn model() -> [TempDir; 2] {
    jobs(2, |capture| {
        let slow = 20 * i64::from(capture.rank);
        for step in 1..=2 {
            let start = 2000 * step;
            capture.step(step, (start, start + 2000));
            capture.range("QwenModel", "Module", (start + 10, start + 800));
            for at in [start + 20, start + 400] {
                capture.range("AscendRMSNorm", "Module", (at, at + 30));
                capture.operator("npu::rms_norm", at + 5, &[("RmsNorm", NORM, (at + 30, at + 45))]);
                capture.range("RowParallelLinearV2", "Module", (at + 40, at + 70));
                capture.range("1073741824-mm", "mfu_flops", (at + 42, at + 60));
                let span = (at + 70, at + 80 + 5 * step + slow);
                capture.operator("aten::mm", at + 45, &[("MatMulV2", PRODUCT, span)]);
            }
            capture.range("Sampler", "Module", (start + 900, start + 950));
            let kernels = [
                ("Cast", NORM, (start + 950, start + 955)),
                ("ArgMax", NORM, (start + 960, start + 990)),
            ];
            capture.operator("aten::argmax", start + 910, &kernels);
        }
    })
}

pub fn nsight(folder: &Path) -> String {
    let path = folder.join("gpu.sqlite");
    rusqlite::Connection::open(&path).unwrap().execute_batch(include_str!("nsight.sql")).unwrap();
    path.to_str().unwrap().to_owned()
}

/// The real AlexNet capture of two ranks, with a range around each module.
pub fn marked_alexnet() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for rank in 0..2 {
        let file = format!(
            "rank{rank}_ascend_pt/ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler_{rank}.db"
        );
        let path = folder.path().join(&file);
        put(&path, std::fs::read(reference("data/pytorch/db/level1").join(file)).unwrap());
        put(&folder.path().join(format!("rank{rank}_ascend_pt/profiler_info_{rank}.json")), "{}");
        rusqlite::Connection::open(path)
            .unwrap()
            .execute_batch(include_str!("modules.sql"))
            .unwrap();
    }
    folder
}

/// On each of three ranks: a pair of marks, and a range with another in it twice.
pub fn marks() -> [TempDir; 2] {
    jobs(3, |capture| {
        let more = i64::from(capture.rank.pow(2));
        for step in 1..=2 {
            let at = 10_000 * step;
            capture.step(step, (at, at + 10_000));
            capture.on_stream("load_start", (at + 10, at + 10), 10, (at + 100, at + 100));
            let (stop, done) = (at + 200 + 30 * more, at + 500 + 70 * more);
            capture.on_stream("load_stop", (stop, stop), 25, (done, done));
            capture.on_stream(
                "train",
                (at + 1000, at + 3000 - 100 * more),
                10,
                (at + 1100, at + 6000 + more),
            );
            for start in [at + 1200, at + 2000] {
                let end = start + 300 + step * more + (start - at) / 100;
                capture.on_stream("=layer", (start, end), 10, (start + 50, end + 150));
            }
            capture.operator(
                "aten::mm",
                at + 1020,
                &[("MatMulV2", PRODUCT, (at + 1100, at + 1200))],
            );
        }
    })
}

/// Two groups of two ranks. The second product of each rank takes its tokens as a list.
pub fn experts() -> [TempDir; 2] {
    jobs(4, |capture| {
        let rank = capture.rank;
        capture.group(
            &format!("group_name_{}", rank / 2),
            "exp",
            &[rank / 2 * 2, rank / 2 * 2 + 1],
        );
        let tokens = [700, 500, 300, 1100][rank as usize];
        let stacked = format!("{tokens},2048;16,2048,1536;;;;;;16");
        let listed = format!("{},2048;100,2048;2,2048,1536;2", tokens - 100);
        for (step, inputs) in [(1, stacked), (2, listed)] {
            let at = 1000 * step;
            capture.step(step, (at, at + 1000));
            let kernel = ("GroupedMatmul", [&*inputs, "1,1536"], (at + 50, at + 50 + tokens / 10));
            capture.operator("npu::npu_grouped_matmul", at + 10, &[kernel]);
        }
    })
}

fn two_stages(capture: &mut Capture) {
    capture.group(PIPELINE_GROUP, "pp", &[0, 1]);
    let sizes = json!({"tensor_model_parallel_size": 1, "pipeline_model_parallel_size": 2, "data_parallel_size": 1});
    capture.metadata.insert("distributed_args".into(), sizes);
}

/// Two stages that run two micro-batches in each of two steps. `is_level_none` leaves only marks of
/// the sends and receives.
pub fn pipeline(is_level_none: bool) -> [TempDir; 2] {
    jobs(2, |capture| {
        two_stages(capture);
        let (rank, mut serial) = (capture.rank, 0);
        // What a stage does, and from when: forward, backward, send and receive.
        let program: [(char, i64); 8] = match rank {
            0 => [
                ('F', 100),
                ('s', 300),
                ('F', 400),
                ('s', 1000),
                ('r', 900),
                ('B', 1100),
                ('r', 1600),
                ('B', 1700),
            ],
            _ => [
                ('r', 300),
                ('F', 400),
                ('B', 600),
                ('s', 900),
                ('r', 1000),
                ('F', 1100),
                ('B', 1300),
                ('s', 1600),
            ],
        };
        for step in 1..=2 {
            capture.step(step, (3000 * step, 3000 * step + 3000));
            for (what, at) in program.map(|(what, at)| (what, 3000 * step + at)) {
                let (host, transfer) = ((at - 60, at - 30), (at + 10, at + 90));
                let [hccl, marked] =
                    if what == 's' { ["send", "Send"] } else { ["receive", "Recv"] };
                match what {
                    'F' => capture.on_stream("forward_step", host, 10, (at, at + 200)),
                    'B' => capture.on_stream("backward_step", host, 10, (at, at + 300)),
                    _ if is_level_none => {
                        let mut message = json!({"opName": format!("Hccl{marked}"), "groupName": PIPELINE_GROUP, "dataType": "bfp16", "count": "4096", "streamId": "5"});
                        message[if what == 's' { "destRank" } else { "srcRank" }] =
                            json!((1 - rank).to_string());
                        capture.on_stream(&message.to_string(), host, 10, transfer);
                    }
                    _ => {
                        let name = format!("hcom_{hccl}__612_{serial}_1");
                        capture.transfer(&name, PIPELINE_GROUP, transfer, [rank, 1 - rank]);
                        serial += 1;
                    }
                }
            }
        }
    })
}

/// One step of DualPipeV on two stages, with as many passes as `counts` gives each.
pub fn dual_pipe(counts: [i64; 2]) -> [TempDir; 2] {
    jobs(2, |capture| {
        two_stages(capture);
        capture
            .metadata
            .insert("pp_info".into(), json!({"pp_type": "DualPipeV", "microbatch_num": 4.0}));
        capture.step(1, (0, 10_000));
        for at in (1..=counts[capture.rank as usize]).map(|pass| 200 * pass) {
            capture.on_stream("forward_backward", (at, at + 80), 10, (at + 20, at + 180));
            capture.on_stream("forward_step", (at + 20, at + 50), 10, (at + 40, at + 100));
        }
    })
}
