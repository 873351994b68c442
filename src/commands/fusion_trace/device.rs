//! The kernels and the time zone in what msprof exported.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::tz::TimeZone;
use rustc_hash::FxHashMap;
use walkdir::WalkDir;

use super::clock::recorded_zone;
use crate::base::error::file_error;
use crate::base::text::text;
use crate::base::time::Span;
use crate::model::{Core, Profile, Warning};
use crate::read::lines::unreadable;
use crate::read::{self, LoadOptions, as_warning};

#[derive(Default)]
pub struct Captures {
    /// One for each table and device, with the `PROF_*` folder that it belongs to.
    profiles: Vec<(PathBuf, Profile)>,
    pub tables: Vec<PathBuf>,
    pub zone: Option<TimeZone>,
    pub warnings: Vec<Warning>,
}

/// One device in one capture. It has at least one kernel.
pub struct Npu<'a> {
    pub id: u32,
    pub capture: &'a Path,
    pub kernels: Vec<Kernel<'a>>,
}

pub struct Kernel<'a> {
    pub span: Span,
    pub task_type: &'a str,
    pub op_type: &'a str,
    pub name: &'a str,
}

impl Npu<'_> {
    pub fn window(&self) -> Span {
        self.kernels.iter().map(|kernel| kernel.span).reduce(Span::hull).unwrap_or_default()
    }
}

impl Captures {
    pub fn read(folder: &Path) -> Result<Self> {
        let mut captures = Self::default();
        captures.tables = captures.find_tables(folder)?;
        let mut first_failure = None;
        for table in captures.tables.clone() {
            if let Err(error) = captures.read_table(&table) {
                captures.warnings.push(as_warning(&table, &error));
                first_failure.get_or_insert(error);
            }
        }
        if captures.profiles.is_empty() {
            let folder_word = crate::base::text::shell_word(folder);
            let remedy = text!(
                "where CANN is installed, run: msprof --export=on --output={folder_word}",
                "请在装有 CANN 的环境中运行：msprof --export=on --output={folder_word}"
            );
            let none = || {
                file_error(
                    folder,
                    text!(
                        "no op_summary*.csv in it or below it",
                        "该目录及其子目录中都没有 op_summary*.csv"
                    ),
                    remedy,
                )
            };
            return Err(first_failure.unwrap_or_else(none));
        }
        captures.zone = captures.profiles.iter().find_map(|(capture, _)| zone_of(capture));
        Ok(captures)
    }

    fn find_tables(&mut self, folder: &Path) -> Result<Vec<PathBuf>> {
        folder.metadata().map_err(|cause| unreadable(folder, cause))?;
        let mut tables = Vec::new();
        for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name() {
            match entry {
                Ok(entry) if entry.file_type().is_file() => {
                    let name = entry.file_name().to_string_lossy();
                    if entry.depth() == 0 || name.starts_with("op_summary") && name.contains(".csv")
                    {
                        tables.push(entry.into_path());
                    }
                }
                Ok(_) => {}
                Err(error) => self.warnings.push(as_warning(folder, &error.into())),
            }
        }
        Ok(tables)
    }

    /// Tables are read one by one, since two exports may each hold rows that the other lacks.
    fn read_table(&mut self, table: &Path) -> Result<()> {
        let folder = table.parent().unwrap_or(table);
        let is_export =
            ["mindstudio_profiler_output", "summary"].iter().any(|f| folder.ends_with(f));
        let home = folder.parent().filter(|_| is_export).unwrap_or(folder);
        for capture in read::discover(table)?.captures {
            for mut profile in read::load(&capture, LoadOptions::default())? {
                if profile.device.unordered || !profile.device.has_tasks() {
                    let cause = text!(
                        "it has no kernels with exact start times",
                        "其中没有带精确开始时间的 kernel"
                    );
                    return Err(file_error(
                        table,
                        cause,
                        text!("use the file as msprof exported it", "请使用 msprof 导出的原始文件"),
                    ));
                }
                for warning in profile.warnings.drain(..) {
                    if !self.warnings.contains(&warning) {
                        self.warnings.push(warning);
                    }
                }
                self.profiles.push((home.to_owned(), profile));
            }
        }
        Ok(())
    }

    /// By device id, then by capture.
    pub fn npus(&self) -> Vec<Npu<'_>> {
        let mut npus = BTreeMap::<(u32, &Path), (Vec<Kernel>, FxHashMap<_, usize>)>::new();
        for (table, (capture, profile)) in self.profiles.iter().enumerate() {
            // Older versions of msprof export into `device_N` and have no column for the id.
            let in_name = || capture.file_name()?.to_str()?.strip_prefix("device_")?.parse().ok();
            let id = profile.info.device.or_else(in_name).unwrap_or(0);
            let (kernels, first_table) = npus.entry((id, capture)).or_default();
            let computing = profile.device.listed_kernels();
            let computing = computing.map(|k| (&k.task, k.core, profile.type_or_name(k)));
            let listed = profile.device.collectives.iter().filter(|it| it.kernel.is_none());
            let communicating = listed.map(|collective| {
                let task = &collective.task;
                (task, Core::Communication, profile.collective_name(collective).op_type)
            });
            for (task, core, op_type) in computing.chain(communicating) {
                // Exporting twice repeats rows across files; within a file each row counts.
                let key = (task.stream, task.id, task.span.start);
                if *first_table.entry(key).or_insert(table) == table {
                    let task_type = if core == Core::Unknown { "N/A" } else { core.label() };
                    let name = profile.text(task.name);
                    kernels.push(Kernel { span: task.span, task_type, op_type, name });
                }
            }
        }
        npus.into_iter().map(|((id, capture), (kernels, _))| Npu { id, capture, kernels }).collect()
    }
}

/// From a `start_info*` in the capture, or in its `host` or a `device_N`.
fn zone_of(capture: &Path) -> Option<TimeZone> {
    let capture = if capture.as_os_str().is_empty() { Path::new(".") } else { capture };
    let files = WalkDir::new(capture).max_depth(2).sort_by_file_name().into_iter().flatten();
    let mut infos =
        files.filter(|file| file.file_name().as_encoded_bytes().starts_with(b"start_info"));
    infos.find_map(|file| {
        recorded_zone(&serde_json::from_slice(&std::fs::read(file.path()).ok()?).ok()?)
    })
}
