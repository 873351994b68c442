//! `advisor all` beside the Python tool: `cargo bench --bench advisor`.
//!
//! Words after `--` keep only the cases whose name holds one of them.

mod support;

use std::process::Command;

use anyhow::Result;
use support::{BINARY, Peer, grown, measure, print_header, print_row, reference, scratch};

const TEXT: &str = "data/pytorch/text/level2/rank0_ascend_pt";
const DATABASE: &str = "data/pytorch/db/level2/rank0_ascend_pt";

/// A name, a real profile, how often its step is repeated, and whether the Python tool runs too.
const CASES: [(&str, &str, Option<&str>, bool); 4] = [
    ("real 2.3 MB trace", TEXT, None, true),
    ("100 MB trace", TEXT, Some("49"), true),
    ("1 GB trace", TEXT, Some("486"), false),
    ("278 MB database", DATABASE, Some("486"), true),
];

fn main() -> Result<()> {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let (peer, output) = (Peer::install()?, tempfile::tempdir_in(scratch("")?)?);
    print_header();
    for (work, source, repeat, with_peer) in CASES {
        if !wanted.is_empty() && !wanted.iter().any(|word| work.contains(word)) {
            continue;
        }
        let profile = repeat
            .map_or_else(|| reference(source), |repeat| grown(source, &["--repeat", repeat]))?;
        let advisor = |program: &std::ffi::OsStr| {
            let mut command = Command::new(program);
            command
                .args(["advisor", "all", "-l", "en", "--force", "-d"])
                .arg(&profile)
                .current_dir(output.path());
            command
        };
        let ours = measure(&mut advisor(BINARY.as_ref()), 7)?;
        print_row(work, "msprof-analyze", &ours);
        if with_peer {
            let theirs = measure(&mut advisor(peer.program.as_ref()), 1)?;
            print_row("", &peer.label, &theirs);
            println!(
                "{:34} {:.0} times faster in wall time",
                "",
                theirs.wall.div_duration_f64(ours.wall)
            );
        }
    }
    Ok(())
}
