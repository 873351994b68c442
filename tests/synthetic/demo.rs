//! The demo: a job shaped like ResNet training, an LLM's pipeline, an inference server and a
//! kernel's benchmark, each before and after a fix. No hardware produced their numbers.

use super::player::{Graphs, Round, Server};
use super::{Job, Kernel};

const AUTOGRAD_THREAD: u32 = 101;

/// Each stage's channels and the side of its feature map.
const STAGES: [(u32, u32); 4] = [(64, 56), (128, 28), (256, 14), (512, 7)];

/// Each file's path in the demo, and its content.
pub fn files() -> Vec<(String, String)> {
    let mut captures =
        vec![("slow/resnet".to_owned(), slow()), ("fixed/resnet".to_owned(), fixed())];
    for (run, is_fixed) in [("slow", false), ("fixed", true)] {
        captures.push((format!("server-{run}/worker"), server(if is_fixed { 24 } else { 16 })));
        captures.push((format!("kernel-{run}/bench"), benchmark(is_fixed)));
        captures.extend(
            [0, 1].map(|rank| {
                (format!("llm-{run}/rank{rank}"), super::demo_llm::stage(rank, is_fixed))
            }),
        );
    }
    let of_capture = |(name, job): &(String, Job)| {
        let is_traced = !name.starts_with("llm") && !name.starts_with("kernel");
        let kept = job
            .files()
            .into_iter()
            .filter(|(file, _)| is_traced || !file.ends_with("trace_view.json"));
        Vec::from_iter(kept.map(|(file, content)| (format!("{name}_ascend_pt/{file}"), content)))
    };
    captures.iter().flat_map(of_capture).collect()
}

/// Forty calls of a custom kernel, whose 64-bit offsets keep it on the scalar unit until it is fixed.
fn benchmark(is_fixed: bool) -> Job {
    let (time, data_type, pipes) = match is_fixed {
        true => (41.0, "INT32", [("aiv_scalar", 0.08), ("aiv_vec", 0.35), ("aiv_mte2", 0.88)]),
        false => (620.0, "INT64", [("aiv_scalar", 0.96), ("aiv_vec", 0.02), ("aiv_mte2", 0.1)]),
    };
    let mut job = Job::new();
    for call in 0..40_u32 {
        let factor = if call == 0 { 1.6 } else { 1.0 + f64::from(call * 7 % 11) / 1000.0 };
        let kernel = Kernel::vector("bucket_kernel", (100.0 * time * factor).round() / 100.0);
        let kernel = Kernel { name: "bucket_kernel".into(), data_type, ..kernel.pipes(&pipes) };
        job.run("bench::bucket", &kernel.shapes("4096,1024", "4096,1024"));
    }
    job
}

/// Batches are built in the training process.
pub fn slow() -> Job {
    Job::steps(4, |job, step| {
        train(
            job.at("train.py(41): train")
                .fetch("SingleProcess", 44_000.0 + 1_500.0 * f64::from(step % 3)),
        )
    })
}

/// The same job with loader workers.
pub fn fixed() -> Job {
    Job::steps(4, |job, step| {
        train(
            job.at("train.py(41): train")
                .fetch("MultiProcessing", 90.0 + 10.0 * f64::from(step % 3)),
        )
    })
}

/// Its graphs were captured for up to `largest` requests, and it comes to have 24.
pub fn server(largest: u32) -> Job {
    let prefill = |requests| [Round::Prefill { requests, tokens: 128 * requests }];
    let rounds = [
        &prefill(16)[..],
        &[Round::Decode(16); 3],
        &prefill(8),
        &[Round::Decode(24); 5],
        &[Round::Idle(400_000.0)],
        &prefill(8),
    ];
    let server = Server {
        layers: 3,
        graphs: Graphs::Whole(largest),
        has_frames: true,
        operator_us: 220.0,
        ..Server::default()
    };
    server.play(&rounds.concat())
}

fn train(job: &mut Job) {
    job.at("train.py(42): train").copy(180.0);
    for (stage, (channels, side)) in (0..).zip(STAGES) {
        let (map, weights) =
            (format!("256,{channels},{side},{side}"), format!("{channels},{channels},3,3"));
        job.at(&format!("resnet.py({}): forward", 88 + stage));
        job.run("aten::conv2d", &convolution("Conv2D", 1_900.0, &format!("{map};{weights}"), &map));
        job.run(
            "aten::batch_norm",
            &Kernel::vector("BatchNorm", f64::from(side) * 12.0).shapes(&map, &map),
        );
        job.run("aten::relu_", &Kernel::vector("Relu", f64::from(side) * 4.0).shapes(&map, &map));
    }
    job.at("resnet.py(94): forward")
        .run("aten::addmm", &Kernel::cube("MatMulV2", 60.0).shapes("256,512;512,1024", "256,1024"));
    job.at("train.py(44): train").run(
        "aten::cross_entropy_loss",
        &Kernel::vector("LogSoftmaxV2", 35.0).shapes("256,1024", "256,1024"),
    );
    job.at("").on_thread(AUTOGRAD_THREAD, |job| {
        for (channels, side) in STAGES.into_iter().rev() {
            let (map, weights) =
                (format!("256,{channels},{side},{side}"), format!("{channels},{channels},3,3"));
            let normalise =
                Kernel::vector("BatchNormGrad", f64::from(side) * 20.0).shapes(&map, &map);
            job.run("autograd::engine::evaluate_function: NativeBatchNormBackward0", &normalise);
            job.within("autograd::engine::evaluate_function: ConvolutionBackward0", |job| {
                job.run(
                    "aten::convolution_backward",
                    &convolution(
                        "Conv2DBackpropInput",
                        2_000.0,
                        &format!("4;{weights};{map}"),
                        &map,
                    ),
                );
                job.run(
                    "aten::convolution_backward",
                    &convolution(
                        "Conv2DBackpropFilter",
                        2_100.0,
                        &format!("{map};4;{map}"),
                        &weights,
                    ),
                );
            });
        }
    });
    job.at("train.py(46): train").run(
        "aten::_foreach_add_",
        &Kernel::vector("ForeachAddList", 420.0).shapes("11689512", "11689512"),
    );
    job.at("train.py(47): train").synchronise("aten::item", "AscendCL@aclrtSynchronizeStream");
}

fn convolution(op_type: &str, time: f64, inputs: &str, output: &str) -> Kernel {
    Kernel { format: "NCHW", ..Kernel::cube(op_type, time).shapes(inputs, output) }
}
