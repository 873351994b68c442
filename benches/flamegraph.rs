//! `flamegraph` against `perf script | inferno-collapse-perf | inferno-flamegraph`.
//!
//! It needs `cc`, `perf` and inferno's programs (`cargo install inferno`). Recordings of your own
//! are measured too: `cargo bench --bench flamegraph -- /path/to/perf.data`.

mod support;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use support::{Measurement, binary, measure, print_header, print_row, run, scratch};

const RUNS: usize = 5;
const PIPELINE: &str = r#"set -o pipefail
perf script -i "$1" | inferno-collapse-perf | inferno-flamegraph > pipeline.svg"#;

fn main() -> Result<()> {
    let folder = scratch("flamegraph")?;
    run(Command::new("inferno-flamegraph").arg("--help"))?;
    let (short, long) = (record(&folder, 12)?, record(&folder, 48)?);
    print_header();
    let (short, long) = (compare(&folder, &short)?, compare(&folder, &long)?);
    for path in std::env::args().skip(1).filter(|argument| !argument.starts_with("--")) {
        compare(&folder, &std::fs::canonicalize(path)?)?;
    }
    ensure!(short.samples >= 100_000, "perf took only {} samples", short.samples);
    ensure!(short.speedup >= 3.0, "less than 3 times faster than the pipeline");
    let growth = long.ours.peak_bytes as f64 / short.ours.peak_bytes as f64;
    ensure!(growth < 1.5, "four times the samples took {growth:.1} times the memory");
    Ok(())
}

struct Comparison {
    samples: u64,
    ours: Measurement,
    speedup: f64,
}

fn compare(folder: &Path, recording: &Path) -> Result<Comparison> {
    let mut command = Command::new(binary());
    command.current_dir(folder).args(["flamegraph", "--json", "--perf_data"]).arg(recording);
    let report: serde_json::Value = serde_json::from_str(&run(&mut command)?)?;
    let samples = report["samples"].as_u64().context("no sample count")?;
    let folded = folder.join(report["files"]["folded"].as_str().context("no folded stacks")?);
    let stacks = std::fs::read_to_string(folded)?.lines().count();

    let ours = measure(&mut command, RUNS)?;
    let mut pipeline = Command::new("bash");
    let pipeline = pipeline.current_dir(folder).args(["-c", PIPELINE, "bash"]).arg(recording);
    let theirs = measure(pipeline, RUNS)?;
    let work = format!("{samples} samples, {stacks} stacks");
    print_row(&work, "msprof-analyze", &ours);
    print_row(&work, "perf and inferno", &theirs);
    let speedup = theirs.wall.as_secs_f64() / ours.wall.as_secs_f64();
    println!("{speedup:.1} times faster");
    Ok(Comparison { samples, ours, speedup })
}

/// The workload at 10,000 samples a second, kernel frames included where perf may see them.
fn record(folder: &Path, seconds: u32) -> Result<PathBuf> {
    let (program, recording) = (folder.join("workload"), folder.join(format!("{seconds}s.data")));
    if !recording.exists() {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/flamegraph_workload.c");
        let flags = ["-O0", "-fno-omit-frame-pointer", "-o"];
        run(Command::new("cc").arg(source).args(flags).arg(&program))?;
        let mut perf = Command::new("perf");
        perf.args(["record", "-e", "cpu-clock", "-c", "100000", "-g", "-o"]).arg(&recording);
        run(perf.arg(program).arg(seconds.to_string()))?;
    }
    Ok(recording)
}
