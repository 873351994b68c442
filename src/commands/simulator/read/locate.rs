//! Finds dumps and exports from any level of an `OPPROF_*` tree.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use walkdir::WalkDir;

use super::{totals, unreadable};
use crate::base::error::file_error;
use crate::base::text::{Phrase, text};
use crate::commands::simulator::model::CoreName;
use crate::read::onboard;

/// From a folder of runs down to a core's folder is seven levels.
const DEEPEST: usize = 8;
const TRACES: [&str; 2] = ["trace.json", "visualize_data.bin"];

const EMPTY_LOGS_REMEDY: Phrase = Phrase(
    "on an A5 or a 310P, set flush_level to 2 in the simulator's \
    config.json; on an A2 or A3, collect with --dump=on",
    "A5 或 310P 请把仿真器 config.json 中的 flush_level 设为 2；A2 或 A3 请在采集时加上 --dump=on",
);

pub enum Input {
    Dump(Dump),
    /// `trace.json` or `visualize_data.bin`.
    Trace(PathBuf),
    /// The `*_instr_exe.csv` of one export.
    Csv {
        folder: PathBuf,
        files: Vec<PathBuf>,
    },
}

impl Input {
    pub fn path(&self) -> &Path {
        match self {
            Self::Dump(Dump { folder, .. }) | Self::Csv { folder, .. } => folder,
            Self::Trace(file) => file,
        }
    }
}

/// A folder in which at least one core has both instruction logs.
pub struct Dump {
    pub folder: PathBuf,
    pub cores: Vec<CoreLogs>,
}

#[derive(Default)]
pub struct CoreLogs {
    pub core: CoreName,
    pub issued: Log,
    pub completed: Log,
    pub icache: Log,
}

impl CoreLogs {
    pub fn has_both(&self) -> bool {
        self.issued.bytes() > 0 && self.completed.bytes() > 0
    }

    pub fn bytes(&self) -> u64 {
        self.issued.bytes() + self.completed.bytes() + self.icache.bytes()
    }
}

/// The files of one log and their sizes, by age: 0 is the newest.
#[derive(Default)]
pub struct Log(BTreeMap<usize, (PathBuf, u64)>);

impl Log {
    /// The files that hold anything, oldest first.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.0.values().rev().filter(|(_, size)| *size > 0).map(|(path, _)| path.as_path())
    }

    pub fn newest(&self) -> &Path {
        self.files().last().unwrap_or(Path::new(""))
    }

    pub fn missing_parts(&self) -> usize {
        self.0.last_key_value().map_or(0, |(oldest, _)| oldest + 1 - self.0.len())
    }

    fn bytes(&self) -> u64 {
        self.0.values().map(|(_, size)| size).sum()
    }
}

impl Dump {
    /// Looks beside the logs, then in the kernel's shared `dump` folder. For the `tmp_dump` of an
    /// unfinished run, it searches the whole run.
    pub fn side_file(&self, name: &str) -> Option<PathBuf> {
        let folder = fs::canonicalize(&self.folder).ok()?;
        let mut places = vec![self.folder.join(name)];
        if folder.ends_with("tmp_dump") {
            let walk = WalkDir::new(folder.parent()?).max_depth(4).sort_by_file_name();
            let files = walk.into_iter().flatten().filter(|entry| entry.file_name() == name);
            let mut files: Vec<PathBuf> = files.map(|entry| entry.into_path()).collect();
            // The logs that remain are those of the latest launch.
            files.sort_by_cached_key(|file| file.metadata().and_then(|m| m.modified()).ok());
            places.extend(files.pop());
        } else {
            places.extend(folder.ancestors().nth(2).map(|kernel| kernel.join("dump").join(name)));
        }
        places.into_iter().find(|path| path.is_file())
    }
}

/// Everything of interest under a path.
#[derive(Default)]
pub struct Found {
    pub dumps: Vec<Dump>,
    /// Folders with instruction logs, but no core that has lines in both.
    pub empty_dumps: Vec<PathBuf>,
    pub exports: Vec<Input>,
    /// Whether there are tables that `msprof op` wrote on a device.
    is_onboard: bool,
}

pub fn search(path: &Path) -> Result<Found> {
    let metadata = fs::metadata(path).map_err(|cause| unreadable(path, cause))?;
    if metadata.is_dir() {
        return walk(path, DEEPEST);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let (folder, file) = (folder.unwrap_or(Path::new(".")).to_owned(), path.to_owned());
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let export = match extension.to_str() {
        _ if onboard::is_table(path) => return Ok(Found { is_onboard: true, ..Found::default() }),
        Some("json" | "bin") => Input::Trace(file),
        Some("csv") => Input::Csv { folder, files: vec![file] },
        _ if log_name(&file_name(path)).is_some() => return walk(&folder, 1),
        _ => return Ok(Found::default()),
    };
    Ok(Found { exports: vec![export], ..Found::default() })
}

/// The one run under `path`: a dump if there is any, as an export has lost detail.
pub fn one(path: &Path) -> Result<Input> {
    let mut found = search(path)?;
    let mut inputs: Vec<Input> = found.dumps.drain(..).map(Input::Dump).collect();
    // An export that stands beside a dump was made from it; any other is a run of its own.
    let homes: Vec<PathBuf> = inputs.iter().map(|input| home(input.path())).collect();
    let stands_alone = |export: &Input| {
        !homes.iter().any(|home| {
            export.path().starts_with(home) || home.starts_with(self::home(export.path()))
        })
    };
    inputs.extend(found.exports.drain(..).filter(stands_alone));
    if inputs.len() > 1 {
        let paths = inputs.iter().map(|input| format!("\n    {}", input.path().display()));
        let paths = paths.collect::<String>();
        let remedy = text!("pass one of them:{paths}", "请指定其中一个：{paths}");
        let count = inputs.len();
        return Err(file_error(
            path,
            text!("holds {count} runs", "其中包含 {count} 次运行"),
            remedy,
        ));
    }
    inputs.pop().ok_or_else(|| found.why_no_dump(path))
}

/// The folder of the launch that a dump or an export belongs to.
pub fn home(path: &Path) -> PathBuf {
    let is_detail = |folder: &Path| {
        let name = file_name(folder);
        ["dump", "tmp_dump", "simulator"].iter().chain(&TRACES).any(|detail| *detail == name)
    };
    path.ancestors().find(|folder| !is_detail(folder)).unwrap_or(path).to_owned()
}

impl Found {
    pub fn why_no_dump(&self, path: &Path) -> Error {
        if self.is_onboard && self.exports.is_empty() {
            return onboard::is_for_kernels(path);
        }
        if let Some(folder) = self.empty_dumps.first() {
            let cause = text!(
                "the instruction logs are empty, or one of the two kinds is missing",
                "指令日志为空，或两类日志缺了一类"
            );
            return file_error(folder, cause, EMPTY_LOGS_REMEDY);
        }
        if !self.exports.is_empty() {
            let remedy = text!(
                "`simulator-insight report` reads the export; to keep the logs of an A2 \
                          or A3, collect with --dump=on",
                "导出结果可用 `simulator-insight report` 读取；如需在 A2 或 A3 上保留日志，请在采集时加上 --dump=on"
            );
            return file_error(
                path,
                text!("holds an export but no simulator logs", "其中只有导出结果，没有仿真日志"),
                remedy,
            );
        }
        let remedy = text!(
            "pass the OPPROF_* folder that `msprof op simulator` wrote, or the folder \
                      with core*instr_log.dump and core*instr_popped_log.dump; an A2 or A3 keeps \
                      these only with --dump=on",
            "请指定 `msprof op simulator` 生成的 OPPROF_* 目录，或含有 core*instr_log.dump 和 core*instr_popped_log.dump 的目录；A2 和 A3 只在加上 --dump=on 时才保留这些文件"
        );
        file_error(
            path,
            text!("found no simulator dump or export", "没有找到仿真 dump 或导出结果"),
            remedy,
        )
    }
}

fn walk(root: &Path, depth: usize) -> Result<Found> {
    let mut logs: BTreeMap<PathBuf, BTreeMap<CoreName, CoreLogs>> = BTreeMap::new();
    let mut exports: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    let mut on_device: BTreeSet<PathBuf> = BTreeSet::new();
    for entry in WalkDir::new(root).max_depth(depth).follow_links(true).sort_by_file_name() {
        let file = match entry {
            Ok(entry) if entry.file_type().is_file() => entry.into_path(),
            Err(cause) if cause.depth() == 0 => return Err(unreadable(root, cause)),
            // Folders that have nothing to do with the run may be closed to this user.
            _ => continue,
        };
        let (name, folder) = (file_name(&file), file.parent().unwrap_or(root).to_owned());
        if let Some((core, kind, age)) = log_name(&name) {
            let size = file.metadata().map_err(|cause| unreadable(&file, cause))?.len();
            let of_core = logs.entry(folder).or_default().entry(core).or_default();
            of_core.core = core;
            kind(of_core).0.insert(age, (file, size));
        } else if onboard::is_table(&file) {
            on_device.insert(folder);
        } else if TRACES.contains(&name.as_str()) || totals::is_instruction_table(&name) {
            let of_core = folder != root && CoreName::parse(&file_name(&folder)).is_some();
            let export = folder.parent().filter(|_| of_core).unwrap_or(&folder);
            exports.entry(export.to_owned()).or_default().push(file);
        }
    }
    // A run on a device has files of these names too, without any instructions in them.
    exports.retain(|folder, _| !on_device.contains(folder));
    let exports = exports.into_iter().filter_map(|(folder, files)| best_export(folder, files));
    let mut found =
        Found { exports: exports.collect(), is_onboard: !on_device.is_empty(), ..Found::default() };
    for (folder, cores) in logs {
        if cores.values().any(CoreLogs::has_both) {
            found.dumps.push(Dump { folder, cores: cores.into_values().collect() });
        } else {
            found.empty_dumps.push(folder);
        }
    }
    Ok(found)
}

fn best_export(folder: PathBuf, mut files: Vec<PathBuf>) -> Option<Input> {
    if let Some(trace) = TRACES.iter().map(|name| folder.join(name)).find(|t| files.contains(t)) {
        return Some(Input::Trace(trace));
    }
    files.retain(|file| totals::is_instruction_table(&file_name(file)));
    (!files.is_empty()).then_some(Input::Csv { folder, files })
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

type LogKind = fn(&mut CoreLogs) -> &mut Log;

/// The core, kind and age of a log named like `core0.veccore1.instr_log.2.dump`.
fn log_name(name: &str) -> Option<(CoreName, LogKind, usize)> {
    let (core, rest) = CoreName::split(name)?;
    let (kind, suffix) = rest.strip_prefix(['.', '_'])?.split_once("_log.")?;
    let kind: LogKind = match kind {
        "instr_popped" => |logs| &mut logs.issued,
        "instr" => |logs| &mut logs.completed,
        "ifu.icache" | "icache" => |logs| &mut logs.icache,
        _ => return None,
    };
    let age = match suffix.split_once('.').unwrap_or(("0", suffix)) {
        (age, "dump" | "log") | ("dump", age) => age.parse::<u16>().ok()?,
        _ => return None,
    };
    Some((core, kind, age.into()))
}
