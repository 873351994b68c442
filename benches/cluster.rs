//! Many ranks: beside the Python tool, and from 128 to 10,000: `cargo bench --bench cluster`.
//!
//! Words after `--` keep only the parts whose name holds one of them: `peer`, `scale`, `largest`.

mod support;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use support::{Peer, binary, grown, is_wanted, measure, print_header, print_row, scratch};

const WORKS: [(&str, &[&str]); 2] =
    [("advisor all", &["advisor", "all", "-l", "en"]), ("cluster", &["cluster", "-m", "all"])];

fn job(kind: &str) -> Result<PathBuf> {
    let source = format!("data/pytorch/{kind}/level1/rank0_ascend_pt");
    grown(&source, &["--repeat", "4", "--ranks", "16", "--slow-rank", "11"])
}

fn command(program: impl AsRef<OsStr>, words: &[&str], input: &Path, output: &Path) -> Command {
    let mut command = Command::new(program);
    command.args(words).arg("-d").arg(input).arg("-o").arg(output).current_dir(output);
    command
}

fn bytes(folder: &Path) -> f64 {
    let files =
        walkdir::WalkDir::new(folder).into_iter().flatten().flat_map(|file| file.metadata());
    files.filter(|file| file.is_file()).map(|file| file.len() as f64).sum()
}

fn beside_the_peer() -> Result<()> {
    let peer = Peer::install()?;
    for kind in ["text", "db"] {
        let input = job(kind)?;
        for (work, words) in WORKS {
            let run = |program: &OsStr, runs| {
                let output = tempfile::tempdir_in(scratch("")?)?;
                measure(command(program, words, &input, output.path()).arg("--force"), runs)
            };
            let (ours, theirs) = (run(binary().as_ref(), 7)?, run(peer.program.as_ref(), 1)?);
            print_row(&format!("{work}, 16 ranks, {kind}"), "msprof-analyze", &ours);
            print_row("", &peer.label, &theirs);
            println!(
                "{:34} {:.0} times faster in wall time",
                "",
                theirs.wall.div_duration_f64(ours.wall)
            );
        }
        digest(&input, &format!("16 ranks, {kind}"))?;
    }
    Ok(())
}

fn digest(input: &Path, what: &str) -> Result<tempfile::TempDir> {
    let digests = tempfile::tempdir_in(scratch("")?)?;
    let cost = measure(&mut command(binary(), &["digest"], input, digests.path()), 1)?;
    print_row(&format!("digest, {what}"), "msprof-analyze", &cost);
    let (profiles, reduced) = (bytes(input) / 1e6, bytes(digests.path()) / 1e6);
    println!("{:34} {profiles:.0} MB of profiles, {reduced:.2} MB of digests", "");
    Ok(digests)
}

/// The 16 ranks over and over, as hard links under new rank numbers.
fn widened(ranks: usize) -> Result<tempfile::TempDir> {
    const OUTPUT: &str = "ASCEND_PROFILER_OUTPUT";
    let (source, folder) = (job("db")?, tempfile::tempdir_in(scratch("")?)?);
    for rank in 0..ranks {
        let from = source.join(format!("rank{}_ascend_pt", rank % 16));
        let to = folder.path().join(format!("rank{rank}_ascend_pt"));
        std::fs::create_dir_all(to.join(OUTPUT))?;
        let info = |folder: &Path, rank| folder.join(format!("profiler_info_{rank}.json"));
        std::fs::hard_link(info(&from, rank % 16), info(&to, rank))?;
        for file in from.join(OUTPUT).read_dir()?.flatten() {
            std::fs::hard_link(file.path(), to.join(OUTPUT).join(file.file_name()))?;
        }
    }
    Ok(folder)
}

fn at_scale() -> Result<()> {
    for ranks in [128, 1024] {
        let (input, output) = (widened(ranks)?, tempfile::tempdir_in(scratch("")?)?);
        let digests = digest(input.path(), &format!("{ranks} ranks"))?;
        for (from, input) in [("", input.path()), (" digests", digests.path())] {
            for (work, words) in WORKS {
                let cost = measure(&mut command(binary(), words, input, output.path()), 1)?;
                print_row(&format!("{work}, {ranks}{from}"), "msprof-analyze", &cost);
            }
        }
    }
    Ok(())
}

/// Reading so many profiles takes minutes, so it is done only to make their digests.
fn largest() -> Result<()> {
    let (input, output) = (widened(10_000)?, tempfile::tempdir_in(scratch("")?)?);
    let digests = digest(input.path(), "10,000 ranks")?;
    for (work, words) in WORKS {
        let cost = measure(&mut command(binary(), words, digests.path(), output.path()), 1)?;
        print_row(&format!("{work}, 10,000 digests"), "msprof-analyze", &cost);
    }
    Ok(())
}

fn main() -> Result<()> {
    print_header();
    if is_wanted("peer") {
        beside_the_peer()?;
    }
    if is_wanted("scale") {
        at_scale()?;
    }
    if is_wanted("largest") {
        largest()?;
    }
    Ok(())
}
