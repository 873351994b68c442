//! `export` beside the Python tool's `export_summary`: `cargo bench --bench export`.

mod support;

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use support::{Peer, binary, grown, measure, print_header, print_row, scratch};

const REPEAT: [&str; 2] = ["--repeat", "486"];

fn main() -> Result<()> {
    let database = grown("data/pytorch/db/level2/rank0_ascend_pt", &REPEAT)?;
    let output = tempfile::tempdir_in(scratch("")?)?;
    let export = |work: &str, flags: &str, runs: usize| {
        let mut command = Command::new(binary());
        command.args(["export", "--project"]).arg(&database).arg("--output").arg(output.path());
        let result = measure(command.args(flags.split(' ')), runs)?;
        print_row(work, "msprof-analyze", &result);
        anyhow::Ok(result)
    };
    print_header();
    let ours = export("kernel_details, 278 MB database", "--data_type kernel_details", 7)?;

    // The Python tool writes into its input, and skips the files that it finds there.
    let (peer, copy) = (Peer::install()?, tempfile::tempdir_in(scratch("")?)?);
    let rank = copy.path().join("worker_20250101000000000_ascend_pt");
    copy_folder(&database, &rank)?;
    let mut command = Command::new(&peer.program);
    command.args(["cluster", "-m", "export_summary", "--force", "-d"]).arg(copy.path());
    let theirs = measure(&mut command, 1)?;
    print_row("", &peer.label, &theirs);
    let ours_written = rows_in(&output.path().join("kernel_details_0.csv"))?;
    let theirs_written = rows_in(&rank.join("ASCEND_PROFILER_OUTPUT/kernel_details.csv"))?;
    ensure!(ours_written >= theirs_written, "{ours_written} rows, against {theirs_written}");
    let ratio = theirs.wall.div_duration_f64(ours.wall);
    println!("{:34} {ratio:.0} times faster; {ours_written} rows against {theirs_written}", "");

    export("with api_statistic, as it does", "--data_type kernel_details,api_statistic", 7)?;
    export("all legacy types", "--data_type all", 3)?;
    export("trace, whole", "--data_type trace", 3)?;
    export("trace, one step", "--data_type trace --step 60", 3)?;
    Ok(())
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from)?);
        match entry.file_type().is_dir() {
            true => std::fs::create_dir_all(target)?,
            false => _ = std::fs::copy(entry.path(), target)?,
        }
    }
    Ok(())
}

fn rows_in(table: &Path) -> Result<usize> {
    Ok(csv::Reader::from_path(table)?.byte_records().count())
}
