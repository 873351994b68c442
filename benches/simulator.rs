//! `simulator-insight` on a generated dump of 500 MB, with `grep -c` over the same files beside it.

#[path = "../tests/cli/simulator/kernel.rs"]
mod kernel;
mod support;

use std::fs;
use std::process::Command;

use anyhow::Result;
use kernel::Kernel;
use support::{binary, measure, prepare, print_header, print_row, scratch};

/// Tiles over all cores. Each takes about 5 kB of log.
const TILES: u64 = 94_000;
const RUNS: usize = 5;
const CORES: [u64; 2] = [24, 1];

fn write_dump(cores: u64) -> Result<()> {
    let dump = scratch(&format!("simulator-{cores}"))?.join("dump");
    let kernel = Kernel { tiles: TILES / cores, buffers: 2 };
    for core in 0..cores {
        kernel.write(&dump, &format!("core{}.veccore{}", core / 2, core % 2))?;
    }
    Ok(())
}

fn main() -> Result<()> {
    prepare(|| CORES.into_iter().try_for_each(write_dump))?;
    print_header();
    for cores in CORES {
        let folder = scratch(&format!("simulator-{cores}"))?;
        let (dump, output) = (folder.join("dump"), folder.join("out"));
        let logs = fs::read_dir(&dump)?.map(|e| Ok(e?.path())).collect::<Result<Vec<_>>>()?;
        let bytes = logs.iter().map(|log| Ok(log.metadata()?.len())).sum::<Result<u64>>()?;
        let megabytes = bytes as f64 / 1e6;
        let row = |tool: &str, command: &mut Command| -> Result<()> {
            let result = measure(command, RUNS)?;
            let rate = megabytes / result.wall.as_secs_f64();
            print_row(&format!("{megabytes:.0} MB, {cores} cores: {rate:.0} MB/s"), tool, &result);
            Ok(())
        };
        // With its output on /dev/null, grep would stop at the first match.
        let grep = ["-c", r#"grep -c PC: "$@" > "$0""#];
        row("grep -c", Command::new("sh").args(grep).arg(folder.join("counts")).args(&logs))?;
        for command in ["report", "export"] {
            let mut ours = Command::new(binary());
            row(
                command,
                ours.args(["simulator-insight", command]).arg(&dump).arg("-o").arg(&output),
            )?;
        }
        fs::remove_dir_all(output)?;
    }
    Ok(())
}
