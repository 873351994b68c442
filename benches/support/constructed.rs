//! Profiles that a grown one cannot stand in for: all in one step, or with nothing repeated.

use std::fs::File;
use std::io::{BufWriter, Result, Write};
use std::path::Path;

/// One step of `kernels` kernels, with `variety` distinct names, shapes and stacks among them.
/// They are of every kind that a check looks for, between synchronisations and collectives.
pub fn write(folder: &Path, kernels: u64, variety: u64) -> Result<()> {
    let output = folder.join("ASCEND_PROFILER_OUTPUT");
    std::fs::create_dir_all(&output)?;
    let settings = r#"{"config": {"experimental_config": {"_profiler_level": "Level1"}}}"#;
    std::fs::write(folder.join("profiler_info_0.json"), settings)?;
    let create = |name| File::create(output.join(name)).map(BufWriter::new);
    let mut job = Job {
        trace: create("trace_view.json")?,
        table: create("kernel_details.csv")?,
        memory: create("operator_memory.csv")?,
        totals: create("memory_record.csv")?,
        host: START,
        device: START,
    };
    job.begin()?;
    (0..kernels).try_for_each(|index| job.launch(index, index % variety))?;
    job.end()
}

/// In microseconds, as all times are.
const START: u64 = 1_700_000_000_000_000;

/// The operator, the kernel's type and its core.
const KINDS: [(&str, &str, &str); 9] = [
    ("aten::matmul", "MatMulV2", "AI_CORE"),
    ("aten::add", "Add", "AI_VECTOR_CORE"),
    ("aten::mul", "Mul", "AI_VECTOR_CORE"),
    ("aten::to", "Cast", "AI_VECTOR_CORE"),
    ("aten::softmax", "SoftmaxV2", "AI_VECTOR_CORE"),
    ("aten::permute", "Transpose", "AI_VECTOR_CORE"),
    ("npu::npu_fusion_attention", "FlashAttentionScore", "MIX_AIC"),
    ("aten::contiguous", "TransData", "AI_VECTOR_CORE"),
    ("aten::index_put_", "IndexPut", "AI_CPU"),
];

struct Job {
    trace: BufWriter<File>,
    table: BufWriter<File>,
    memory: BufWriter<File>,
    totals: BufWriter<File>,
    /// When each is free again.
    host: u64,
    device: u64,
}

impl Job {
    fn begin(&mut self) -> Result<()> {
        write!(self.trace, "[")?;
        for (pid, name) in (1..).zip(["Python", "CANN", "Ascend Hardware", "HCCL"]) {
            let event = format!(r#""name": "process_name", "pid": {pid}, "tid": 0"#);
            write!(self.trace, r#"{{"ph": "M", {event}, "args": {{"name": "{name}"}}}}, "#)?;
        }
        writeln!(self.memory, "Name,Size(KB),Allocation Time(us),Release Time(us)")?;
        writeln!(self.totals, "Component,Timestamp(us),Total Allocated(MB),Total Reserved(MB)")?;
        writeln!(
            self.table,
            "Step Id,Task ID,Stream ID,Name,Type,OP State,Accelerator Core,Start Time(us),Duration(us),Block Dim,Input Shapes,Input Data Types,Input Formats,Output Shapes,Output Data Types,Output Formats,aicore_time(us),aic_mac_ratio,aic_mte2_time(us),aic_mte2_ratio,aiv_time(us),aiv_vec_ratio,aiv_mte2_time(us),aiv_mte2_ratio"
        )
    }

    fn slice(
        &mut self,
        pid: u32,
        name: &str,
        (start, length): (u64, u64),
        args: &str,
    ) -> Result<()> {
        let category = if pid == 1 { r#""cat": "cpu_op", "# } else { "" };
        write!(
            self.trace,
            r#"{{"ph": "X", "name": "{name}", "pid": {pid}, "tid": 1, "ts": "{start}.000", "dur": {length}.0, {category}"args": {{{args}}}}}, "#
        )
    }

    fn launch(&mut self, index: u64, variant: u64) -> Result<()> {
        let scattered = |seed: u64| seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        let (operator, kind, core) = KINDS[(scattered(variant) % 9) as usize];
        let (name, rows) = (format!("aclnn{kind}_{variant}_{kind}"), 16 + variant);
        let (asked, length) = (self.host + scattered(index) % 20, 4 + scattered(variant) % 53);
        let start = self.device.max(asked + 22);
        let stack = format!(
            r"/src/layer{}.py({variant}): forward;\r\n/src/model.py({}): forward;\r\n/src/train.py(41): train",
            variant % 97,
            variant / 50
        );
        let detail = format!(r#""Input Dims": "{rows},512;\r\n512,512", "Call stack": "{stack}""#);
        let link = format!(r#""connection_id": {index}"#);
        self.slice(1, operator, (asked, 20), &detail)?;
        self.slice(2, &format!("AscendCL@{kind}_Tiling"), (asked + 5, 5), "")?;
        self.slice(2, "Node@launch", (asked + 15, 5), &link)?;
        self.slice(3, &name, (start, length), &format!(r#""Task Type": "{core}", {link}"#))?;
        let (state, blocks) = (["static", "dynamic"][variant as usize % 2], 8 + variant % 41);
        let (ratio, loading) = ((variant % 10) as f64 / 10.0, length / 2);
        writeln!(
            self.table,
            r#"1,{},2,{name},{kind},{state},{core},{start}.000,{length},{blocks},"{rows},512;512,512",FLOAT16;FLOAT16,ND;ND,"{rows},512",FLOAT16,ND,{length},{ratio},{loading},0.5,{length},{ratio},{loading},0.5"#,
            index % 65_536
        )?;
        writeln!(self.memory, "{operator},{rows},{asked}.000,{}.000", asked + 900)?;
        writeln!(self.totals, "PTA,{asked}.000,{},60000", scattered(index) % 59_000)?;
        (self.host, self.device) = (asked + 20, start + length);
        self.interrupt(index, &detail)
    }

    fn interrupt(&mut self, index: u64, detail: &str) -> Result<()> {
        match index % 100 {
            30 => {
                self.slice(2, "AscendCL@aclrtMalloc", (self.host, 60), "")?;
                self.host += 60;
            }
            60 => {
                let name = format!("hcom_allReduce__503_{}_1", index / 100);
                self.slice(4, &name, (self.device, 80), "")?;
                self.device += 80;
            }
            90 => {
                let wait = (self.host, self.device + 5 - self.host);
                self.slice(1, "aten::item", wait, detail)?;
                self.slice(2, "AscendCL@aclrtSynchronizeStream", wait, "")?;
                self.host = self.device + 5;
            }
            _ => {}
        }
        Ok(())
    }

    fn end(mut self) -> Result<()> {
        self.slice(1, "ProfilerStep#1", (START, self.device.max(self.host) - START), "")?;
        write!(self.trace, "{{}}]")?;
        [self.trace, self.table, self.memory, self.totals].iter_mut().try_for_each(Write::flush)
    }
}
