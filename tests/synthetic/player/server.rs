//! Plays an inference server of one rank, shaped like vLLM-Ascend with a small dense model.

use serde_json::json;

use super::Random;
use crate::synthetic::{Collective, HARDWARE, Job, Kernel, LAUNCH_US};

const HIDDEN: u32 = 4096;
const VOCABULARY: u32 = 151_936;
const UPDATE_STREAM: u32 = 9;
const RUNNER: &str = "vllm_ascend/worker/model_runner_v1.py";

#[derive(Clone, Copy, Debug)]
pub enum Round {
    Prefill {
        requests: u32,
        tokens: u32,
    },
    Decode(u32),
    /// No request, while the peers have this many each.
    Dummy(u32),
    /// No request for this long.
    Idle(f64),
    /// The host stops for this long, and leaves no event.
    Pause(f64),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Graphs {
    None,
    Piecewise,
    /// For up to this many tokens.
    Whole(u32),
}

/// A host fault before each pass, or in it.
#[derive(Clone, Copy)]
pub enum Hindrance {
    Gloo(f64),
    /// The host takes this long to update each layer of a whole graph.
    Update(f64),
}

#[derive(Clone)]
pub struct Server {
    pub layers: u32,
    pub graphs: Graphs,
    /// The host's time between two steps, and in each eager operator.
    pub scheduling_us: f64,
    pub operator_us: f64,
    pub is_asynchronous: bool,
    pub has_frames: bool,
    pub has_annotations: bool,
    /// The layers and the hidden size of a draft model, which runs twice after each decode.
    pub draft: Option<(u32, u32)>,
    pub hindrance: Option<Hindrance>,
    /// A factor for the time of a decode's products.
    pub decode_factor: f64,
    /// For a rank of several: the wait in each layer's collective, in a dummy batch.
    pub dummy_wait_us: Option<f64>,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            layers: 4,
            graphs: Graphs::Whole(64),
            scheduling_us: 120.0,
            operator_us: 150.0,
            is_asynchronous: false,
            has_frames: false,
            has_annotations: false,
            draft: None,
            hindrance: None,
            decode_factor: 1.0,
            dummy_wait_us: None,
        }
    }
}

/// Requests come and go, and the server sometimes has none.
pub fn traffic(seed: u64, steps: usize) -> Vec<Round> {
    let (mut random, mut rounds, mut running) = (Random::new(&[seed]), Vec::new(), 0);
    let load = random.pick(&[0.05, 0.15, 0.4]);
    while rounds.len() < steps {
        if running == 0 || running < 56 && random.chance(load) {
            let requests = 1 + random.below(8);
            rounds.push(Round::Prefill { requests, tokens: 1024 + random.below(3072) });
            running += requests;
        }
        rounds.push(Round::Decode(running));
        running = if random.chance(0.05) { 0 } else { running - u32::from(random.chance(0.3)) };
        if running == 0 {
            let time = random.pick(&[5e3, 1e5, 3e6]);
            rounds.push(Round::Idle(random.between(time, 2.0 * time)));
        }
    }
    rounds.pop_if(|last| matches!(last, Round::Idle(_)));
    rounds
}

/// A product loads its weight at 1,200 GB/s, or computes at 260 TFLOP/s, whichever takes longer.
fn product(rows: u32, inner: u32, columns: u32) -> Kernel {
    let weight = f64::from(inner) * f64::from(columns);
    let [loading, computing] = [2.0 * weight / 1.2e6, 2.0 * f64::from(rows) * weight / 260e6];
    let time = (loading.max(computing) + 0.05 * f64::from(rows.min(256))).round();
    let busy = |own: f64| (0.9 * own / time * 100.0).round() / 100.0;
    Kernel::cube("MatMulV2", time)
        .shapes(&format!("{rows},{inner};{columns},{inner}"), &format!("{rows},{columns}"))
        .pipes(&[("aic_mac", busy(computing)), ("aic_mte2", busy(loading).max(0.5))])
}

fn elementwise(op_type: &str, rows: u32, columns: u32) -> Kernel {
    let shape = format!("{rows},{columns}");
    let time = (5.0 + 4.0 * f64::from(rows) * f64::from(columns) / 1.2e6).round();
    Kernel::vector(op_type, time).shapes(&shape, &shape)
}

/// The third is attention.
fn layer(tokens: u32, queries: u32, hidden: u32) -> [Kernel; 7] {
    let query = format!("{queries},{},128", hidden / 128);
    let time = (60.0 + 2.0 * f64::from(queries.min(256)) + 0.1 * f64::from(queries)).round();
    let attention = Kernel { core: "MIX_AIC", ..Kernel::cube("FusedInferAttentionScore", time) };
    [
        elementwise("AddRmsNorm", tokens, hidden),
        product(tokens, hidden, 3 * hidden / 2),
        attention.shapes(&format!("{query};900,128,1024;900,128,1024"), &query),
        product(tokens, hidden, hidden),
        product(tokens, hidden, 6 * hidden),
        elementwise("SwiGlu", tokens, 6 * hidden),
        product(tokens, 3 * hidden, hidden),
    ]
}

impl Server {
    pub fn play(&self, rounds: &[Round]) -> Job {
        let (mut job, mut earlier_step_ends) = (Job::new(), 0.0);
        job.records_gc = false;
        job.clock(1800);
        for &round in rounds {
            match round {
                Round::Pause(time) => _ = job.python(time),
                Round::Idle(time) => {
                    let frame =
                        "vllm/distributed/device_communicators/shm_broadcast.py(590): dequeue";
                    self.within(job.catch_up(), frame, |job| _ = job.python(time));
                }
                Round::Dummy(batch) => {
                    let frame = "vllm_ascend/worker/worker.py(1048): execute_dummy_batch";
                    self.within(&mut job, frame, |job| {
                        job.python(self.scheduling_us);
                        self.forward(job, [batch, 1], (self.layers, HIDDEN), true);
                        job.synchronise("aten::to", "AscendCL@aclrtSynchronizeStream");
                    });
                }
                Round::Prefill { requests, tokens } => {
                    let name = format!("execute_context_{requests}({tokens})_generation_0(0)");
                    self.step(&mut job, &name, [requests, tokens], &mut earlier_step_ends);
                }
                Round::Decode(batch) => {
                    let tokens = batch * if self.draft.is_some() { 3 } else { 1 };
                    let name = format!("execute_context_0(0)_generation_{batch}({tokens})");
                    self.step(&mut job, &name, [batch, tokens], &mut earlier_step_ends);
                }
            }
        }
        job
    }

    fn within(&self, job: &mut Job, frame: &str, body: impl FnOnce(&mut Job)) {
        if self.has_frames { _ = job.frame(frame, body) } else { body(job) }
    }

    fn step(
        &self,
        job: &mut Job,
        annotation: &str,
        [requests, tokens]: [u32; 2],
        earlier_ends: &mut f64,
    ) {
        let is_decode = annotation.starts_with("execute_context_0");
        let execute = |job: &mut Job| {
            self.within(job, &format!("{RUNNER}(1777): execute_model"), |job| {
                self.within(job, &format!("{RUNNER}(850): _prepare_inputs"), |job| {
                    job.python(0.3 * self.scheduling_us);
                    self.within(job, "<built-in method tolist of Tensor>", |job| {
                        _ = job.python(0.7 * self.scheduling_us)
                    });
                });
                self.forward(job, [tokens, tokens], (self.layers, HIDDEN), is_decode);
                sample(job, if is_decode { tokens } else { requests }, HIDDEN);
                for (layers, hidden) in
                    self.draft.into_iter().filter(|_| is_decode).flat_map(|it| [it; 2])
                {
                    self.forward(job, [requests; 2], (layers, hidden), true);
                    sample(job, requests, hidden);
                }
            });
        };
        if self.has_annotations {
            _ = job.within(annotation, execute)
        } else {
            execute(job)
        }
        match self.is_asynchronous {
            true => {
                let wait = (std::mem::replace(earlier_ends, job.idle_from()) - job.host).max(0.0);
                job.call("AscendCL@aclrtSynchronizeEvent", wait + LAUNCH_US);
            }
            false => _ = job.synchronise("aten::to", "AscendCL@aclrtSynchronizeStream"),
        }
    }

    fn forward(
        &self,
        job: &mut Job,
        [tokens, queries]: [u32; 2],
        (layers, hidden): (u32, u32),
        is_decode: bool,
    ) {
        let table = format!("{VOCABULARY},{hidden};{tokens};1");
        let embedding =
            elementwise("GatherV2", tokens, hidden).shapes(&table, &format!("{tokens},{hidden}"));
        job.run("aten::embedding", &embedding);
        if let Some(Hindrance::Gloo(time)) = self.hindrance {
            job.within("c10d::allreduce_", |job| _ = job.python(20.0));
            job.on_thread(102, |job| _ = job.within("gloo:all_reduce", |job| _ = job.python(time)));
            job.within("aten::select", |job| _ = job.python(5.0));
        }
        let mut kernels = layer(tokens, queries, hidden);
        for kernel in kernels.iter_mut().filter(|it| is_decode && it.op_type == "MatMulV2") {
            kernel.time *= self.decode_factor;
        }
        match self.graphs {
            Graphs::Whole(most) if is_decode && tokens <= most && self.dummy_wait_us.is_none() => {
                job.call("AscendCL@aclmdlRIExecuteAsync", LAUNCH_US);
                let all = kernels.iter().cycle().take(kernels.len() * layers as usize);
                for (task, kernel) in all.enumerate() {
                    if let (Some(Hindrance::Update(time)), "MIX_AIC") =
                        (self.hindrance, kernel.core)
                    {
                        update(job, time);
                    }
                    in_graph(job, kernel, 1000 * (tokens + 100 * layers) as usize + task);
                }
            }
            Graphs::Piecewise if is_decode => {
                for piece in 0..2 * layers as usize {
                    job.python(self.operator_us).call("AscendCL@aclmdlRIExecuteAsync", LAUNCH_US);
                    let own = if piece % 2 == 0 { &kernels[..2] } else { &kernels[3..] };
                    (0..)
                        .zip(own)
                        .for_each(|(task, kernel)| in_graph(job, kernel, 1000 * piece + task));
                    if piece % 2 == 0 {
                        job.run_slowly(
                            "vllm::unified_attention_with_output",
                            4.0 * self.operator_us,
                            &kernels[2],
                        );
                    }
                }
            }
            _ => {
                for _ in 0..layers {
                    kernels
                        .iter()
                        .for_each(|it| _ = job.run_slowly("aten::linear", self.operator_us, it));
                    if let Some(wait) = self.dummy_wait_us {
                        let wait = if queries < tokens { wait } else { 0.0 };
                        job.communicate(&Collective { wait, ..Collective::all_reduce(131_072) });
                    }
                }
            }
        }
    }
}

fn sample(job: &mut Job, rows: u32, hidden: u32) {
    job.run("aten::matmul", &product(rows, hidden, VOCABULARY));
    let logits = format!("{rows},{VOCABULARY}");
    job.run(
        "aten::argmax",
        &elementwise("ArgMaxV2", rows, VOCABULARY).shapes(&logits, &rows.to_string()),
    );
}

fn in_graph(job: &mut Job, kernel: &Kernel, task: usize) {
    job.execute(&Kernel { graph_task: Some(task), ..kernel.clone() }, json!({}));
}

/// The graph waits for an event, which the host records once it has updated the next task.
fn update(job: &mut Job, time: f64) {
    job.within("npu::npu_fused_infer_attention_score", |job| _ = job.python(time));
    let connection = job.call("AscendCL@aclrtRecordEvent", LAUNCH_US);
    let (start, recorded) = (job.device[0], job.host);
    let record = json!({"Task Type": "EVENT_RECORD", "connection_id": connection});
    job.slice((HARDWARE, UPDATE_STREAM), "EVENT_RECORD", None, (recorded, recorded + 0.1), record);
    job.device[0] = start.max(recorded) + 1.0;
    let wait = json!({"Task Type": "EVENT_WAIT", "Model Id": 1});
    job.slice((HARDWARE, Kernel::COMPUTE_STREAM), "EVENT_WAIT", None, (start, job.device[0]), wait);
}
