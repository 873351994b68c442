//! Whether time and memory keep in step with the input: `cargo bench --bench scale`.
//!
//! Words after `--` keep only the cases whose name holds one of them.

#[path = "support/constructed.rs"]
mod constructed;
#[path = "support/llm.rs"]
mod llm;
mod support;
#[path = "../tests/synthetic/mod.rs"]
mod synthetic;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use support::{binary, grown, is_wanted, made_once, measure, prepare, reference, scratch};
use synthetic::player::{Server, traffic};

fn repeated(steps: &str) -> Result<PathBuf> {
    grown("data/pytorch/text/level2/rank0_ascend_pt", &["--repeat", steps])
}

fn one_step(kernels: u64, variety: u64) -> Result<PathBuf> {
    let name = format!("{kernels}-of-{variety}_ascend_pt");
    made_once(&name, |folder| Ok(constructed::write(folder, kernels, variety)?))
}

fn llm_training() -> Result<PathBuf> {
    let rank = "data/wild/llm-train-4rank/rank_2_ascend_pt";
    let table = reference(rank)?.join("ASCEND_PROFILER_OUTPUT/kernel_details.csv");
    made_once("llm_ascend_pt", |folder| llm::write(&table, folder, 1_000_000))
}

/// 28 layers, with requests that come and go. It has 199 kernels in each step.
fn server(steps: usize) -> Result<PathBuf> {
    made_once(&format!("server-{steps}_ascend_pt"), |folder| {
        let server = Server { layers: 28, has_annotations: true, ..Server::default() };
        server.play(&traffic(5, steps)).write(folder);
        Ok(())
    })
}

fn real_gpu_trace() -> Result<PathBuf> {
    made_once("gpu-nccl.json", |path| {
        let packed = File::open(reference("data/wild/gpu-nccl/control/control.json.gz")?)?;
        std::io::copy(&mut flate2::read::GzDecoder::new(packed), &mut File::create(path)?)?;
        Ok(())
    })
}

type Case = (&'static str, fn() -> Result<PathBuf>);

const CASES: [Case; 11] = [
    ("100 MB, steps alike", || repeated("49")),
    ("1 GB, steps alike", || repeated("486")),
    ("5 GB, steps alike", || repeated("2430")),
    ("real GPU trace", real_gpu_trace),
    ("one step, 100,000 kernels", || one_step(100_000, 500)),
    ("one step, 1,000,000 kernels", || one_step(1_000_000, 500)),
    ("10,000 distinct names", || one_step(10_000, 10_000)),
    ("100,000 distinct names", || one_step(100_000, 100_000)),
    ("LLM, 1,000,000 kernels", llm_training),
    ("server, 50 steps", || server(50)),
    ("server, 5,000 steps", || server(5000)),
];

fn main() -> Result<()> {
    let cases = || CASES.into_iter().filter(|(work, _)| is_wanted(work));
    prepare(|| cases().try_for_each(|(_, make)| make().map(drop)))?;
    let output = tempfile::tempdir_in(scratch("")?)?;
    let titles = ["trace MB", "wall s", "CPU s", "peak MB", "serial %", "advisor MB/s", "scan"];
    println!("{:<30}{}", "input", titles.map(|title| format!("{title:>13}")).concat());
    for (work, make) in cases() {
        let profile = make()?;
        let trace = match profile.is_dir() {
            true => profile.join("ASCEND_PROFILER_OUTPUT/trace_view.json"),
            false => profile.clone(),
        };
        let megabytes = trace.metadata()?.len() as f64 / 1e6;
        let run = |mut command: Command, words: &[&str], input: &Path| {
            let runs = if megabytes < 200.0 { 7 } else { 3 };
            measure(command.args(words).arg(input).current_dir(output.path()), runs)
        };
        let scan = run(Command::new("wc"), &["-l"], &trace)?;
        let advisor = run(Command::new(binary()), &["advisor", "all", "-d"], &profile)?;
        let (wall, cpu) = (advisor.wall.as_secs_f64(), advisor.cpu.as_secs_f64());
        let peak = advisor.peak_bytes as f64 / 1e6;
        let serial = 100.0 * advisor.serial_share().unwrap_or(1.0);
        let speeds = [advisor, scan].map(|run| megabytes / run.wall.as_secs_f64());
        let speeds = speeds.map(|speed| format!("{speed:>13.0}")).concat();
        println!(
            "{work:<30}{megabytes:>13.0}{wall:>13.3}{cpu:>13.3}{peak:>13.0}{serial:>13.0}{speeds}"
        );
    }
    Ok(())
}
