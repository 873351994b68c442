//! `advisor all` beside the Python tool: `cargo bench --bench advisor`.
//!
//! Words after `--` keep only the cases whose name holds one of them.

mod support;

use std::process::Command;

use anyhow::Result;
use support::{
    Peer, binary, grown, is_wanted, measure, print_header, print_row, reference, scratch,
};

const TEXT: &str = "data/pytorch/text/level2/rank0_ascend_pt";
const DATABASE: &str = "data/pytorch/db/level2/rank0_ascend_pt";

/// A name, a real profile, and how often its step is repeated.
const CASES: [(&str, &str, Option<&str>); 3] = [
    ("real 2.3 MB trace", TEXT, None),
    ("100 MB trace", TEXT, Some("49")),
    ("278 MB database", DATABASE, Some("486")),
];

fn main() -> Result<()> {
    let (peer, output) = (Peer::install()?, tempfile::tempdir_in(scratch("")?)?);
    print_header();
    for (work, source, repeat) in CASES {
        if !is_wanted(work) {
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
        let ours = measure(&mut advisor(binary().as_ref()), 7)?;
        print_row(work, "msprof-analyze", &ours);
        let theirs = measure(&mut advisor(peer.program.as_ref()), 1)?;
        print_row("", &peer.label, &theirs);
        println!(
            "{:34} {:.0} times faster in wall time",
            "",
            theirs.wall.div_duration_f64(ours.wall)
        );
    }
    Ok(())
}
