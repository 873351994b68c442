//! What `record` costs the workload, beside a client of msPTI that only walks the buffers; and what
//! a kill loses. Both run on the tests' stand-in for CANN, which needs `cc`.

#[path = "../tests/cli/record/stand_in/mod.rs"]
mod stand_in;
mod support;

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use stand_in::StandIn;
use support::{binary, run, scratch};

const RUNS: usize = 5;
const GOAL_NANOS: f64 = 200.0;

/// Of the workload's process, all threads together.
struct Usage {
    cpu_nanos: f64,
    peak_megabytes: f64,
    /// Of the whole command, which for `record` includes writing the database.
    wall: Duration,
}

struct Cost {
    nanos_per_record: f64,
    peak_megabytes: f64,
}

fn main() -> Result<()> {
    let cann = StandIn::build(&scratch("record")?);
    println!(
        "{:<30} {:>12} {:>12} {:>8} {:>9} {:>9} {:>9}",
        "work", "walker ns", "record ns", "ours ns", "walker MB", "record MB", "extra s"
    );
    let costs = [
        compare(&cann, "1M records, 500 names", "", "burst 500000 500", 1e6)?,
        compare(&cann, "4M records, 500 names", "", "burst 2000000 500", 4e6)?,
        compare(&cann, "1M records, 100,000 names", "", "burst 500000 100000", 1e6)?,
        compare(&cann, "1M callbacks", "--callbacks=runtime", "calls 500000", 1e6)?,
    ];
    let [short, long, ..] = &costs;
    let growth = long.peak_megabytes / short.peak_megabytes;
    ensure!(growth < 1.5, "four times the records took {growth:.1} times the memory");

    let losses = (0..RUNS).map(|run| lost_at_kill(&cann, 100 + run * 12));
    let worst = losses.collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or_default();
    println!("SIGKILL lost at most the last {worst:?}");
    ensure!(worst <= Duration::from_secs(1), "a kill lost more than a second");
    let is_met = costs.iter().all(|cost| cost.nanos_per_record < GOAL_NANOS);
    ensure!(is_met, "a record costs more than {GOAL_NANOS} ns");
    Ok(())
}

fn compare(cann: &StandIn, work: &str, flag: &str, script: &str, records: f64) -> Result<Cost> {
    let walker = median(|| {
        let mut command = Command::new(&cann.workload);
        command.env("LD_PRELOAD", &cann.library).arg(format!("usage; client; {script}; flush"));
        let started = Instant::now();
        usage(&run(&mut command)?, started)
    })?;
    let ours = median(|| {
        let started = Instant::now();
        let (outcome, printed) = record(cann, flag, &format!("usage; {script}"))?;
        ensure!(outcome["partial"] == false, "records were lost: {}", outcome["warnings"]);
        ensure!(recorded(&outcome)? as f64 == records, "records are missing: {outcome}");
        usage(&printed, started)
    })?;
    let [base, total] = [&walker, &ours].map(|usage| usage.cpu_nanos / records);
    let (cost, extra) = (total - base, ours.wall.saturating_sub(walker.wall).as_secs_f64());
    let [floor, peak] = [&walker, &ours].map(|usage| usage.peak_megabytes);
    println!(
        "{work:<30} {base:>12.0} {total:>12.0} {cost:>8.0} {floor:>9.0} {peak:>9.0} {extra:>9.1}"
    );
    Ok(Cost { nanos_per_record: cost, peak_megabytes: peak })
}

/// The workload makes a call every 10 ms, and then kills itself.
fn lost_at_kill(cann: &StandIn, calls: usize) -> Result<Duration> {
    let script = "api 3 launch 1 2 3 4; sleep 10;".repeat(calls) + "raise 9";
    let lost = calls as u64 - recorded(&record(cann, "", &script)?.0)?;
    Ok(Duration::from_millis(10 * lost))
}

/// The result, and what the workload printed.
fn record(cann: &StandIn, flag: &str, script: &str) -> Result<(Value, String)> {
    let folder = tempfile::tempdir_in(&cann.home)?;
    let mut command = Command::new(binary());
    command.env("ASCEND_HOME_PATH", &cann.home).args(["record", "--json", "-o"]).arg(folder.path());
    let output =
        command.args(flag.split_whitespace()).arg("--").arg(&cann.workload).arg(script).output()?;
    let printed = String::from_utf8_lossy(&output.stderr).into_owned();
    Ok((serde_json::from_slice(&output.stdout).with_context(|| printed.clone())?, printed))
}

fn recorded(outcome: &Value) -> Result<u64> {
    let process = &outcome["processes"][0];
    let records = process["records"].as_object().context("nothing was recorded")?.values();
    Ok(records.chain([&process["callbacks"]]).filter_map(Value::as_u64).sum())
}

fn usage(printed: &str, started: Instant) -> Result<Usage> {
    let figure = |name: &str| {
        let value = printed.lines().find_map(|line| line.strip_prefix(name)?.parse::<f64>().ok());
        value.with_context(|| format!("no {name}in: {printed}"))
    };
    let peak_megabytes = figure("peak_kib ")? * 1024.0 / 1e6;
    Ok(Usage { cpu_nanos: figure("cpu_ns ")?, peak_megabytes, wall: started.elapsed() })
}

fn median(measure: impl Fn() -> Result<Usage>) -> Result<Usage> {
    let mut runs = (0..RUNS).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    runs.sort_by(|a, b| a.cpu_nanos.total_cmp(&b.cpu_nanos));
    Ok(runs.swap_remove(RUNS / 2))
}
