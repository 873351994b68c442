//! Gathers what the processes left in the spool folder, and accounts for all of it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;

use super::database::convert;
use super::kinds::result_meaning;
use super::report::{RecordedProcess, Report, SCHEMA_VERSION, WorkloadExit};
use super::spool::format::{NOTE_EXTENSION, note};
use super::spool::{Spool, files_in};
use crate::base::text::{Text, text};
use crate::model::Warning;
use crate::read::as_warning;

pub struct Collection<'a> {
    output: &'a Path,
    pub processes: Vec<RecordedProcess>,
    pub unconverted: Vec<PathBuf>,
    pub warnings: Vec<Warning>,
}

impl<'a> Collection<'a> {
    pub fn new(output: &'a Path) -> Self {
        Self { output, processes: Vec::new(), unconverted: Vec::new(), warnings: Vec::new() }
    }

    /// Gives the spools that now have a database. One that fails does not stop the others.
    pub fn convert(&mut self, spools: Vec<PathBuf>) -> Vec<PathBuf> {
        let attempt = |path: &PathBuf| convert(&mut Spool::open(path)?, self.output);
        let results: Vec<Result<RecordedProcess>> = spools.par_iter().map(attempt).collect();
        let mut converted = Vec::new();
        for (path, result) in spools.into_iter().zip(results) {
            match result {
                Ok(mut process) => {
                    self.warnings.append(&mut process.warnings);
                    self.processes.push(process);
                    converted.push(path);
                }
                Err(error) => {
                    self.warnings.push(as_warning(&path, &error));
                    self.unconverted.push(path);
                }
            }
        }
        converted
    }

    /// Warns of each process that left a note in place of a spool, and gives the notes.
    pub fn read_notes(&mut self, folder: &Path) -> Vec<PathBuf> {
        let notes = files_in(folder, NOTE_EXTENSION);
        for reason in notes.iter().filter_map(|path| reason_in(path)) {
            let message =
                text!("a process was not recorded: {reason}", "有进程未被记录：{reason}", reason);
            self.warnings.push(Warning::damage(self.output, message));
        }
        notes
    }

    pub fn into_report(mut self, workload: Option<WorkloadExit>) -> Report {
        self.processes.sort_by_key(|process| (process.rank, process.pid));
        Report {
            schema_version: SCHEMA_VERSION,
            workload,
            output: self.output.to_owned(),
            partial: self.warnings.iter().any(|warning| warning.damage),
            processes: self.processes,
            unconverted: self.unconverted,
            warnings: self.warnings,
        }
    }
}

/// What the name of a note says.
pub fn reason_in(path: &Path) -> Option<Text> {
    let mut parts = path.file_name()?.to_str()?.split('.').skip(1);
    Some(match (parts.next()?, parts.next()?.parse().ok()?) {
        (note::FORKED, _) => text!(
            "it was forked without exec, and then used the device; start workers with the spawn method",
            "它由 fork 产生且未执行 exec，随后使用了设备；请以 spawn 方式启动子进程"
        ),
        (note::NO_MSPTI, _) => text!(
            "it finds no msPTI functions in the libraries of LD_PRELOAD",
            "在 LD_PRELOAD 的库中找不到 msPTI 的函数"
        ),
        (note::NO_RESOURCES, _) => {
            text!("it has no memory or thread to spare", "没有可用的内存或线程")
        }
        (note::REFUSED, code) => {
            let why = result_meaning(code);
            text!("msPTI refuses to start ({why})", "msPTI 拒绝启动（{why}）", why)
        }
        _ => return None,
    })
}
