//! Measures whole processes: wall time, CPU time and peak memory.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

pub const BINARY: &str = env!("CARGO_BIN_EXE_msprof-analyze");

/// One run. CPU time includes child processes; peak memory is that of the largest process.
pub struct Measurement {
    pub wall: Duration,
    pub cpu: Duration,
    pub peak_bytes: u64,
}

/// The run with the median wall time out of `runs`. A run that fails is an error.
pub fn measure(command: &mut Command, runs: usize) -> Result<Measurement> {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut results = Vec::new();
    for _ in 0..runs {
        let start = Instant::now();
        let ended = command.spawn().with_context(|| format!("cannot start {command:?}"))?.wait4()?;
        let (wall, usage) = (start.elapsed(), ended.rusage);
        ensure!(ended.status.success(), "{command:?} failed: {}", ended.status);
        results.push(Measurement { wall, cpu: usage.utime + usage.stime, peak_bytes: usage.maxrss });
    }
    results.sort_by_key(|result| result.wall);
    Ok(results.swap_remove(runs / 2))
}

pub fn print_header() {
    println!("{:<34} {:<18} {:>9} {:>9} {:>9}", "work", "tool", "wall s", "CPU s", "peak MB");
}

pub fn print_row(work: &str, tool: &str, result: &Measurement) {
    let (wall, cpu) = (result.wall.as_secs_f64(), result.cpu.as_secs_f64());
    let peak = result.peak_bytes as f64 / 1e6;
    println!("{work:<34} {tool:<18} {wall:>9.3} {cpu:>9.3} {peak:>9.0}");
}

/// A folder for generated inputs, kept between runs and removed by `cargo clean`.
pub fn scratch(name: &str) -> Result<PathBuf> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::create_dir_all(&folder)?;
    Ok(folder)
}
