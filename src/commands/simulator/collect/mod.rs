//! Runs a kernel in the simulator, through `msprof op simulator`.

mod launch;
pub mod symbols;
mod symptoms;

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::Result;

pub use self::launch::{DryRun, Launch, Request};
use super::model::Warnings;
use super::read::locate::{self, Found};
use super::read::unreadable;
use crate::base::error::file_error;
use crate::base::text::text;

/// What a run of the simulator left behind: at least one dump or export.
pub struct Collected {
    pub found: Found,
    pub folder: PathBuf,
    pub warnings: Warnings,
}

/// msprof continues after the program fails, so its files and log decide, not its exit status.
pub fn collect(launch: &Launch) -> Result<Collected> {
    let (folder, log) = (&launch.folder, launch.log());
    let unwritable = |cause| {
        file_error(
            folder,
            text!("cannot write: {cause}", "无法写入：{cause}"),
            text!("choose another --output folder", "请用 --output 换一个目录"),
        )
    };
    // msprof refuses a folder that others can write to.
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unwritable)?;
    let file = File::create(&log).map_err(unwritable)?;
    let mut command = launch.command();
    command.stdin(Stdio::null()).stdout(file.try_clone().map_err(unwritable)?).stderr(file);
    let status = command.status().map_err(|cause| {
        let remedy = text!(
            "source CANN's set_env.sh, or name the program with --msprof",
            "请先 source CANN 的 set_env.sh，或用 --msprof 指定该程序"
        );
        file_error(
            Path::new(command.get_program()),
            text!("cannot start: {cause}", "无法启动：{cause}"),
            remedy,
        )
    })?;

    let text = fs::read(&log).map_err(|cause| unreadable(&log, cause))?;
    let run_log = symptoms::RunLog { log: &log, text: &String::from_utf8_lossy(&text), status };
    let newest = newest_run(folder);
    let found = locate::search(&newest)?;
    if found.dumps.is_empty() && found.exports.is_empty() {
        return Err(run_log.failure(&found));
    }
    Ok(Collected { found, folder: newest, warnings: run_log.warnings() })
}

/// The latest `OPPROF_<time>_*` in `folder`, or `folder` itself, where some releases write.
fn newest_run(folder: &Path) -> PathBuf {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let runs = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("OPPROF_"));
    runs.map(|entry| entry.path()).max().unwrap_or_else(|| folder.to_owned())
}
