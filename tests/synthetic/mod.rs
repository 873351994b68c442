//! Builds profiles for the tests and the demo, by playing a program on a host and a device.
//!
//! It writes the files that the profiler would, and uses nothing else in this crate, so that it is
//! a check on the readers and not an echo of them. Times are in microseconds.

#![allow(dead_code, reason = "the unit tests and the end-to-end tests each use a part of it")]

pub mod demo;
mod demo_llm;
mod files;
pub mod player;
mod specs;

use serde_json::{Value, json};

pub use self::specs::{Collective, Kernel};

pub const MAIN_THREAD: u32 = 100;
/// An operator's time on the host, which ends with its launch call.
pub const OPERATOR_US: f64 = 20.0;
const LAUNCH_US: f64 = 5.0;

const PYTHON: u32 = 1;
const CANN: u32 = 2;
const HARDWARE: u32 = 3;
const HCCL: u32 = 4;

#[derive(Default)]
pub struct Job {
    events: Vec<Value>,
    flows: Vec<Value>,
    /// Step, start, stream and kernel.
    rows: Vec<(Option<u32>, f64, u32, Kernel)>,
    collectives: Vec<(Option<u32>, f64, String, Collective)>,
    /// The group of each lane of collectives. Lane n is thread 2n, and its plane is the next thread.
    lanes: Vec<u32>,
    /// Operator, mebibytes, and the times of allocation and release.
    blocks: Vec<(String, f64, f64, Option<f64>)>,
    host: f64,
    /// When the compute stream and the communication stream fall idle.
    device: [f64; 2],
    thread: u32,
    step: Option<u32>,
    stack: String,
    pub rank: u32,
    pub records_gc: bool,
    pub environment: Vec<(&'static str, &'static str)>,
    pub metadata: serde_json::Map<String, Value>,
}

/// As the profiler writes it: microseconds since the epoch, with three decimals.
pub fn timestamp(time: f64) -> String {
    let nanos = 1_700_000_000_000_000_000 + (time * 1e3).round() as i64;
    format!("{}.{:03}", nanos / 1000, nanos % 1000)
}

impl Job {
    pub fn new() -> Self {
        Self { thread: MAIN_THREAD, lanes: vec![0], records_gc: true, ..Self::default() }
    }

    /// Marked steps, numbered from 1. The host does not start one before the device ends the last.
    pub fn steps(count: u32, body: impl Fn(&mut Self, u32)) -> Self {
        let mut job = Self::new();
        for step in 1..=count {
            job.step = Some(step);
            job.within(&format!("ProfilerStep#{step}"), |job| body(job.at(""), step));
            job.catch_up();
        }
        job
    }

    /// Sets the user's frame, such as `train.py(12): train`, under the operators that follow.
    pub fn at(&mut self, frame: &str) -> &mut Self {
        let library = "/usr/lib/python3/site-packages/torch/nn/modules/module.py(1527): _call_impl";
        self.stack =
            if frame.is_empty() { String::new() } else { format!("{library};\r\n/src/{frame}") };
        self
    }

    /// The host runs code that leaves no event.
    pub fn python(&mut self, time: f64) -> &mut Self {
        self.host += time;
        self
    }

    /// The host runs such code until the device has nothing left to do.
    pub fn catch_up(&mut self) -> &mut Self {
        self.host = self.idle_from();
        self
    }

    /// When the host and the device have done all that they were given.
    pub fn idle_from(&self) -> f64 {
        self.host.max(self.device[0]).max(self.device[1])
    }

    fn slice(
        &mut self,
        (pid, tid): (u32, u32),
        name: &str,
        category: Option<&str>,
        (start, end): (f64, f64),
        args: Value,
    ) {
        let duration = ((end - start) * 1e3).round() / 1e3;
        let mut event = json!({"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": timestamp(start), "dur": duration, "args": args});
        category.inspect(|&category| event["cat"] = category.into());
        self.events.push(event);
    }

    fn scope(&mut self, name: &str, category: &str, body: impl FnOnce(&mut Self)) -> &mut Self {
        let args = if self.stack.is_empty() || category != "cpu_op" {
            json!({})
        } else {
            json!({"Call stack": self.stack})
        };
        let (start, thread) = (self.host, self.thread);
        body(self);
        self.slice((PYTHON, thread), name, Some(category), (start, self.host), args);
        self
    }

    /// An operator or an annotation around whatever `body` does.
    pub fn within(&mut self, name: &str, body: impl FnOnce(&mut Self)) -> &mut Self {
        self.scope(name, "cpu_op", body)
    }

    /// A Python function around whatever `body` does.
    pub fn frame(&mut self, frame: &str, body: impl FnOnce(&mut Self)) -> &mut Self {
        self.scope(frame, "python_function", body)
    }

    pub fn function(&mut self, frame: &str, time: f64) -> &mut Self {
        self.scope(frame, "python_function", |job| job.host += time)
    }

    pub fn fetch(&mut self, iterator: &str, time: f64) -> &mut Self {
        self.within(&format!("enumerate(DataLoader)#_{iterator}DataLoaderIter.__next__"), |job| {
            job.host += time
        })
    }

    pub fn collect_garbage(&mut self, time: f64) -> &mut Self {
        self.scope("GC", "GC", |job| job.host += time)
    }

    /// Runs `body` on another thread while this one waits for it.
    pub fn on_thread(&mut self, thread: u32, body: impl FnOnce(&mut Self)) -> &mut Self {
        let caller = std::mem::replace(&mut self.thread, thread);
        body(self);
        self.thread = caller;
        self
    }

    /// Runs `body` on another thread while this one goes on.
    pub fn in_background(&mut self, thread: u32, body: impl FnOnce(&mut Self)) -> &mut Self {
        let now = self.host;
        self.on_thread(thread, body).host = now;
        self
    }

    /// A CANN call, named with its prefix. It gives the id that ties device tasks to it.
    pub fn call(&mut self, name: &str, time: f64) -> usize {
        let connection = self.events.len();
        self.slice(
            (CANN, self.thread),
            name,
            None,
            (self.host, self.host + time),
            json!({"connection_id": connection}),
        );
        self.host += time;
        connection
    }

    /// An operator that waits for the device in the given call.
    pub fn synchronise(&mut self, operator: &str, call: &str) -> &mut Self {
        let wait = (self.device[0].max(self.device[1]) - self.host).max(0.0) + LAUNCH_US;
        self.within(operator, |job| _ = job.call(call, wait))
    }

    /// An operator that launches one kernel.
    pub fn run(&mut self, operator: &str, kernel: &Kernel) -> &mut Self {
        self.run_slowly(operator, OPERATOR_US, kernel)
    }

    pub fn run_slowly(&mut self, operator: &str, host_time: f64, kernel: &Kernel) -> &mut Self {
        let asked = self.host;
        self.within(operator, |job| {
            let connection = job.python(host_time - LAUNCH_US).call("Node@launch", LAUNCH_US);
            let start = job.execute(kernel, json!({"connection_id": connection}));
            job.link(asked, (HARDWARE, kernel.stream), start);
        })
    }

    /// One call that runs a captured graph, with a pause of the device before each later kernel.
    pub fn replay(&mut self, kernels: &[Kernel], pause: f64) -> &mut Self {
        self.call("AscendCL@aclmdlRIExecuteAsync", LAUNCH_US);
        for (index, kernel) in kernels.iter().enumerate() {
            self.device[0] += if index > 0 { pause } else { 0.0 };
            self.execute(&Kernel { graph_task: Some(index), ..kernel.clone() }, json!({}));
        }
        self
    }

    /// Kernels that were launched before the capture began. The profiler may not record them.
    pub fn backlog(&mut self, kernels: &[Kernel], recorded: bool) -> &mut Self {
        for kernel in kernels {
            match recorded {
                true => _ = self.execute(kernel, json!({})),
                false => self.device[0] += kernel.time,
            }
        }
        self
    }

    fn execute(&mut self, kernel: &Kernel, mut args: Value) -> f64 {
        let stream = &mut self.device[usize::from(kernel.stream != Kernel::COMPUTE_STREAM)];
        let start = self.host.max(*stream);
        *stream = start + kernel.time;
        args["Task Type"] = kernel.core.into();
        self.slice(
            (HARDWARE, kernel.stream),
            &kernel.name,
            None,
            (start, start + kernel.time),
            args,
        );
        self.rows.push((self.step, start, kernel.stream, kernel.clone()));
        start
    }

    fn link(&mut self, asked: f64, (pid, tid): (u32, u32), start: f64) {
        let id = self.flows.len();
        let end = |phase, pid, tid, time| json!({"ph": phase, "name": "torch_to_npu", "cat": "async_npu", "id": id, "pid": pid, "tid": tid, "ts": timestamp(time)});
        self.flows.extend([end("s", PYTHON, self.thread, asked), end("f", pid, tid, start)]);
    }

    /// A copy to the device on the compute stream.
    pub fn copy(&mut self, time: f64) -> &mut Self {
        self.within("aten::copy_", |job| {
            let args = json!({"Task Type": "PCIE_DMA_SQE", "connection_id": job.call("AscendCL@aclrtMemcpyAsync", LAUNCH_US)});
            let start = job.host.max(job.device[0]);
            job.device[0] = start + time;
            job.slice((HARDWARE, Kernel::COMPUTE_STREAM), "MEMCPY_ASYNC", None, (start, start + time), args);
        })
    }

    /// A collective after the kernels so far. Later kernels wait for it unless it is overlapped.
    pub fn communicate(&mut self, collective: &Collective) -> &mut Self {
        let asked = self.host;
        self.within("c10d::collective_", |job| {
            let connection = job.call("Node@launch", LAUNCH_US);
            let start = job.host.max(job.device[0]).max(job.device[1]);
            let (arrival, end) = (start + collective.wait, start + collective.wait + collective.transfer);
            job.device = [if collective.overlapped { job.device[0] } else { end }, end];
            let name = format!("hcom_{}__612_{}_1", collective.kind, job.collectives.len());
            job.slice((HCCL, 0), &name, None, (start, end), json!({"connection_id": connection}));
            let plane = |bytes| json!({"src rank": job.rank, "dst rank": collective.peer, "transport type": collective.transport, "link type": "HCCS", "size(Byte)": bytes});
            let (waiting, moving) = (plane(0), plane(collective.bytes));
            job.slice((HCCL, 1), "Notify_Wait", None, (start, arrival), waiting);
            job.slice((HCCL, 1), "Memcpy", None, (arrival, end), moving);
            job.link(asked, (HCCL, 0), start);
            job.collectives.push((job.step, start, name, collective.clone()));
        })
    }

    /// The AI Core's frequency from the time at which the compute stream is next free.
    pub fn clock(&mut self, megahertz: u32) -> &mut Self {
        let time = timestamp(self.host.max(self.device[0]));
        self.events.push(json!({"ph": "C", "name": "AI Core Freq", "pid": 5, "tid": 0, "ts": time, "args": {"MHz": megahertz}}));
        self
    }

    /// Memory that is allocated now, and held for `time` or for ever.
    pub fn allocate(&mut self, operator: &str, mebibytes: f64, time: Option<f64>) -> &mut Self {
        self.blocks.push((
            operator.to_owned(),
            mebibytes,
            self.host,
            time.map(|time| self.host + time),
        ));
        self.python(1.0)
    }
}
