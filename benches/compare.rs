//! `compare` with all its sheets, beside the Python tool: `cargo bench --bench compare`.

mod support;

use std::process::Command;

use anyhow::{Result, ensure};
use support::{Peer, binary, grown, measure, print_header, print_row, scratch};

const LEAST_SPEEDUP: f64 = 20.0;

fn main() -> Result<()> {
    let (peer, output) = (Peer::install()?, tempfile::tempdir_in(scratch("")?)?);
    // Two ranks of a real job, each with its step repeated.
    let command = |program: &std::ffi::OsStr, source: &str, repeat: &str| -> Result<Command> {
        let mut command = Command::new(program);
        command.args(["compare", "--force"]).current_dir(output.path());
        for (flag, rank) in [("-bp", 0), ("-d", 1)] {
            let profile = format!("data/pytorch/{source}/level2/rank{rank}_ascend_pt");
            command.arg(flag).arg(grown(&profile, &["--repeat", repeat])?);
        }
        Ok(command)
    };
    print_header();
    let mut slowest = f64::INFINITY;
    for (work, source, repeat) in
        [("two 25 MB traces", "text", "12"), ("two 25 MB databases", "db", "44")]
    {
        let ours = measure(&mut command(binary().as_ref(), source, repeat)?, 7)?;
        let theirs = measure(&mut command(peer.program.as_ref(), source, repeat)?, 1)?;
        let speedup = theirs.wall.div_duration_f64(ours.wall);
        print_row(work, "msprof-analyze", &ours);
        print_row(&format!("  {speedup:.0} times faster than"), &peer.label, &theirs);
        slowest = slowest.min(speedup);
    }
    let large = measure(&mut command(binary().as_ref(), "text", "120")?, 3)?;
    print_row("two 250 MB traces", "msprof-analyze", &large);
    ensure!(slowest >= LEAST_SPEEDUP, "less than {LEAST_SPEEDUP} times faster");
    Ok(())
}
