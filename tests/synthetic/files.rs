//! A job as the files of a PyTorch text export.

use std::path::Path;

use serde_json::{Value, json};

use super::{CANN, HARDWARE, HCCL, Job, Kernel, PYTHON, timestamp};

const PIPES: [&str; 9] = [
    "aic_mac",
    "aic_scalar",
    "aic_mte1",
    "aic_mte2",
    "aic_fixpipe",
    "aiv_vec",
    "aiv_scalar",
    "aiv_mte2",
    "aiv_mte3",
];

pub fn group_id(group: u32) -> String {
    format!("group_name_{group}")
}

/// What stands for a group in the names of its collectives.
pub fn group_hash(group: u32) -> u64 {
    let fold = |factor: u32| {
        let step = |hash: u32, byte| hash.wrapping_mul(factor).wrapping_add(u32::from(byte));
        u64::from(group_id(group).bytes().fold(0, step))
    };
    (fold(29) << 32) | fold(131)
}

impl Job {
    /// Each file's path inside the rank's folder, and its content.
    pub fn files(&self) -> Vec<(String, String)> {
        let options = json!({"_profiler_level": "Level1", "_gc_detect_threshold": self.records_gc.then_some(1)});
        let info = json!({"constructed": true, "config": {"experimental_config": options}, "rank_id": self.rank});
        let mut metadata = self.metadata.clone();
        metadata.insert("ENV_VARIABLES".into(), self.environment.iter().copied().collect());
        let mut files = vec![
            (format!("profiler_info_{}.json", self.rank), format!("{info:#}\n")),
            ("profiler_metadata.json".into(), format!("{:#}\n", json!(metadata))),
        ];
        let mut output = |name: &str, content: String| {
            files.push((format!("ASCEND_PROFILER_OUTPUT/{name}"), content))
        };
        output("trace_view.json", self.trace().to_string());
        output("kernel_details.csv", self.kernel_table());
        if !self.collectives.is_empty() {
            output("communication.json", self.traffic().to_string());
        }
        if !self.blocks.is_empty() {
            output("operator_memory.csv", self.allocations());
            output("memory_record.csv", self.memory_samples());
        }
        files
    }

    pub fn write(&self, folder: &Path) {
        for (name, content) in self.files() {
            let path = folder.join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(folder))
                .expect("a folder for the profile");
            std::fs::write(path, content).expect("a file of the profile");
        }
    }

    /// As in a real trace, the metadata is in the middle and the flows come last.
    pub fn trace(&self) -> Value {
        let label = |kind, pid, tid: u32, name: &str| json!({"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": {"name": name}});
        let processes =
            [(PYTHON, "Python"), (CANN, "CANN"), (HARDWARE, "Ascend Hardware"), (HCCL, "HCCL")];
        let labels = processes.map(|(pid, name)| label("process_name", pid, 0, name));
        let threads = (0..).zip(&self.lanes).flat_map(|(lane, &group)| {
            let name = format!("Group {} Communication", group_id(group));
            [
                label("thread_name", HCCL, 2 * lane, &name),
                label("thread_name", HCCL, 2 * lane + 1, "Plane 0"),
            ]
        });
        let threads: Vec<Value> = threads.collect();
        let (framework, rest): (Vec<_>, Vec<_>) =
            self.events.iter().partition(|event| event["pid"] == PYTHON);
        framework
            .into_iter()
            .chain(&labels)
            .chain(&threads)
            .chain(rest)
            .chain(&self.flows)
            .cloned()
            .collect()
    }

    pub fn kernel_table(&self) -> String {
        let counters: String = PIPES.map(|pipe| format!(",{pipe}_time(us),{pipe}_ratio")).concat();
        let header = "Step Id,Model ID,Task ID,Stream ID,Name,Type,OP State,Accelerator Core,Start Time(us),Duration(us),Block Dim,\
                      Input Shapes,Input Data Types,Input Formats,Output Shapes,Output Data Types,Output Formats,aicore_time(us),aiv_time(us)";
        let step = |step: &Option<u32>| step.map(|step| step.to_string()).unwrap_or_default();
        let kernels = self.rows.iter().enumerate().map(|(index, (in_step, start, stream, kernel))| {
            let (model, task) = kernel.graph_task.map_or((u32::MAX, index), |task| (1 + task as u32 / 1000, task % 1000));
            let Kernel { name, op_type, state, core, time, blocks, .. } = kernel;
            let (name, when) = (name.replace('"', "\"\""), timestamp(*start));
            let name = if name.contains([',', '"']) { format!("\"{name}\"") } else { name };
            (*start, format!("{},{model},{task},{stream},{name},{op_type},{state},{core},{when}\t,{time},{blocks},{}\n", step(in_step), details(kernel)))
        });
        let collectives = self.collectives.iter().map(|(in_step, start, name, collective)| {
            let (when, time, absent) = (
                timestamp(*start),
                collective.wait + collective.transfer,
                ",N/A".repeat(8 + 2 * PIPES.len()),
            );
            (
                *start,
                format!(
                    "{},4294967295,N/A,N/A,{name},hcom_{}_,N/A,HCCL,{when}\t,{time},0{absent}\n",
                    step(in_step),
                    collective.kind
                ),
            )
        });
        let mut rows: Vec<(f64, String)> = kernels.chain(collectives).collect();
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        format!("{header}{counters}\n") + &rows.into_iter().map(|(_, row)| row).collect::<String>()
    }

    fn traffic(&self) -> Value {
        let mut steps = json!({});
        for (step, start, name, collective) in &self.collectives {
            let (wait, transit) = (collective.wait / 1e3, collective.transfer / 1e3);
            let start: f64 = timestamp(*start).parse().expect("a decimal number");
            let times = json!({"Start Timestamp(us)": start, "Elapse Time(ms)": wait + transit, "Transit Time(ms)": transit, "Wait Time(ms)": wait});
            let links = json!({collective.transport: {"Transit Size(MB)": collective.bytes as f64 / 1e6, "Transit Time(ms)": transit}});
            let record =
                json!({"Communication Time Info": times, "Communication Bandwidth Info": links});
            let is_p2p = matches!(collective.kind, "send" | "receive" | "batchSendRecv");
            let step = &mut steps[step.map_or("step".into(), |step| format!("step{step}"))];
            let operations = &mut step[if is_p2p { "p2p" } else { "collective" }];
            let key = format!("{name}@{}", group_hash(collective.group));
            (operations[key], operations["Total Op Info"]) = (record.clone(), record);
        }
        steps
    }

    fn allocations(&self) -> String {
        let row = |(name, size, from, until): &(String, f64, f64, Option<f64>)| {
            format!(
                "{name},{},{},{}\n",
                size * 1024.0,
                timestamp(*from),
                until.map(timestamp).unwrap_or_default()
            )
        };
        ["Name,Size(KB),Allocation Time(us),Release Time(us)\n".to_owned()]
            .into_iter()
            .chain(self.blocks.iter().map(row))
            .collect()
    }

    fn memory_samples(&self) -> String {
        let changes = self.blocks.iter().flat_map(|&(_, size, from, until)| {
            [Some((from, size)), until.map(|until| (until, -size))]
        });
        let mut changes: Vec<(f64, f64)> = changes.flatten().collect();
        changes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut table, mut allocated, mut reserved) = (
            "Component,Timestamp(us),Total Allocated(MB),Total Reserved(MB)\n".to_owned(),
            0.0,
            0.0,
        );
        for (time, change) in changes {
            allocated += change;
            reserved = f64::max(reserved, allocated);
            table += &format!("PTA,{},{allocated},{reserved}\n", timestamp(time));
        }
        table
    }
}

/// The cells from the input shapes on.
fn details(kernel: &Kernel) -> String {
    let side = |shapes: &str| {
        let list = |item: &str| vec![item; shapes.split(';').count()].join(";");
        format!("\"\"\"{shapes}\"\"\",{},{}", list(kernel.data_type), list(kernel.format))
    };
    let on = |unit: &str| {
        if kernel.pipes.iter().any(|(pipe, _)| pipe.starts_with(unit)) { kernel.time } else { 0.0 }
    };
    let counters = PIPES.map(|pipe| {
        let ratio =
            kernel.pipes.iter().find(|(name, _)| *name == pipe).map_or(0.0, |&(_, ratio)| ratio);
        format!(",{},{ratio}", (ratio * kernel.time * 1e3).round() / 1e3)
    });
    format!(
        "{},{},{},{}{}",
        side(&kernel.inputs),
        side(&kernel.outputs),
        on("aic"),
        on("aiv"),
        counters.concat()
    )
}
