//! Measures whole processes: wall time, CPU time and peak memory.

#![allow(dead_code, reason = "each benchmark uses a part of this module")]

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

/// The binary to measure: `MSPROF_ANALYZE_BINARY`, such as that of a release, or else cargo's.
pub fn binary() -> PathBuf {
    let built = || env!("CARGO_BIN_EXE_msprof-analyze").into();
    std::env::var_os("MSPROF_ANALYZE_BINARY").map_or_else(built, Into::into)
}

/// Whether a case's name holds one of the words after `--`, if there are any.
pub fn is_wanted(case: &str) -> bool {
    let mut words = std::env::args().skip(1).filter(|word| !word.starts_with("--")).peekable();
    words.peek().is_none() || words.any(|word| case.contains(&word))
}

/// Runs `make` in a process of its own, since a child inherits the peak memory of its parent.
pub fn prepare(make: impl FnOnce() -> Result<()>) -> Result<()> {
    const PREPARE: &str = "--prepare";
    if std::env::args().any(|argument| argument == PREPARE) {
        make()?;
        std::process::exit(0);
    }
    let mut again = Command::new(std::env::current_exe()?);
    run(again.args(std::env::args().skip(1)).arg(PREPARE)).map(drop)
}

/// One run. CPU time includes child processes; peak memory is that of the largest process.
pub struct Measurement {
    pub wall: Duration,
    pub cpu: Duration,
    pub peak_bytes: u64,
}

impl Measurement {
    /// The share of the CPU time during which the other cores were idle, by Amdahl's law.
    pub fn serial_share(&self) -> Option<f64> {
        let cores = std::thread::available_parallelism().ok()?.get() as f64;
        (cores > 1.0).then(|| (cores * self.wall.div_duration_f64(self.cpu) - 1.0) / (cores - 1.0))
    }
}

/// The run with the median wall time out of `runs`. A run that fails is an error.
pub fn measure(command: &mut Command, runs: usize) -> Result<Measurement> {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut results = Vec::new();
    for _ in 0..runs {
        let start = Instant::now();
        let ended =
            command.spawn().with_context(|| format!("cannot start {command:?}"))?.wait4()?;
        let (wall, usage) = (start.elapsed(), ended.rusage);
        ensure!(ended.status.success(), "{command:?} failed: {}", ended.status);
        results.push(Measurement {
            wall,
            cpu: usage.utime + usage.stime,
            peak_bytes: usage.maxrss,
        });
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

pub fn run(command: &mut Command) -> Result<String> {
    // `measure` may have silenced this command.
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// A path under the folder of real profiles, which is not part of the repository.
pub fn reference(relative: &str) -> Result<PathBuf> {
    let beside_checkout = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    let root =
        std::env::var_os("MSPROF_ANALYZE_REFERENCE").map_or_else(beside_checkout, Into::into);
    ensure!(root.is_dir(), "no real profiles in {}; set MSPROF_ANALYZE_REFERENCE", root.display());
    Ok(root.join(relative))
}

/// A real profile grown by the reference folder's scaling tool, such as `["--repeat", "49"]`.
pub fn grown(profile: &str, options: &[&str]) -> Result<PathBuf> {
    let name = format!("{}{}_ascend_pt", profile.replace('/', "-"), options.concat());
    made_once(&name, |made| {
        let mut scale = Command::new("python3");
        scale.arg(reference("tools/scale_profile.py")?).arg(reference(profile)?);
        run(scale.arg(made).args(options)).map(drop)
    })
}

/// An input that `make` writes, unless an earlier run has finished it.
pub fn made_once(name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let path = scratch("profiles")?.join(name);
    if !path.exists() {
        let unfinished = tempfile::tempdir_in(scratch("")?)?;
        make(&unfinished.path().join(name))?;
        std::fs::rename(unfinished.path().join(name), &path)?;
    }
    Ok(path)
}

/// The `bin` folder of a Python environment that has `requirement`, and that package's version.
pub fn python_environment(name: &str, requirement: &str) -> Result<(PathBuf, String)> {
    let environment = scratch(name)?;
    let (bin, package) =
        (environment.join("bin"), requirement.split('=').next().unwrap_or_default());
    let show = || run(Command::new(bin.join("pip")).args(["show", package]));
    let shown = show().or_else(|_| {
        run(Command::new("python3").args(["-m", "venv"]).arg(&environment))?;
        run(Command::new(bin.join("pip")).args(["install", "--quiet", requirement]))?;
        show()
    })?;
    let version = shown.lines().find_map(|line| line.strip_prefix("Version: "));
    Ok((bin, version.context("pip shows no version")?.to_owned()))
}

/// The Python tool, in an environment of its own.
pub struct Peer {
    pub program: PathBuf,
    /// Its name and version, for the `tool` column.
    pub label: String,
}

impl Peer {
    pub fn install() -> Result<Self> {
        let (bin, version) = python_environment("peer", "msprof-analyze==26.2.0")?;
        Ok(Self { program: bin.join("msprof-analyze"), label: format!("Python {version}") })
    }
}
