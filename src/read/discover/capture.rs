//! The files of one rank's capture, and what their names and side files say about it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::exports::{newest_export, table_name};
use super::kind::{FileKind, is_renamed_op_summary};
use crate::base::error::{FileError, describe_in_line};
use crate::base::text::text;
use crate::model::{Files, Format, Info, Warning};
use crate::read::database;
use crate::read::input::{InputFile, LocalFile, Location};
use crate::read::side_files::{self, unsigned};

#[derive(Clone)]
pub struct Capture {
    /// The path is that of the capture's folder, or of its only file.
    pub info: Info,
    pub files: BTreeMap<FileKind, Vec<InputFile>>,
    /// The rest of its folders: other tables, raw data, and the results of an inner `PROF_*`.
    pub other_files: Vec<InputFile>,
    pub warnings: Vec<Warning>,
    /// When it was made: the timestamp in its name, then the recorded end of collection.
    pub(super) age: (Option<String>, Option<u64>),
}

impl Capture {
    pub(super) fn new(path: PathBuf, files: BTreeMap<FileKind, Vec<InputFile>>) -> Self {
        let age = (timestamp_in(&path), None);
        let mut capture = Self {
            info: Info { path, ..Info::default() },
            files,
            other_files: Vec::new(),
            warnings: Vec::new(),
            age,
        };
        capture.info.format = capture.format();
        capture.info.files = capture.kinds_of_file();
        capture.info.rank = capture.rank_in_names();
        capture.read_side_files();
        capture
    }

    pub fn all(&self, kind: FileKind) -> &[InputFile] {
        self.files.get(&kind).map_or(&[], Vec::as_slice)
    }

    pub fn first(&self, kind: FileKind) -> Option<&InputFile> {
        self.all(kind).first()
    }

    pub fn has(&self, kind: FileKind) -> bool {
        self.first(kind).is_some()
    }

    pub fn every_file(&self) -> impl Iterator<Item = &InputFile> {
        self.files.values().flatten().chain(&self.other_files)
    }

    /// The newest export of each CSV table, by a name such as `op_statistic`.
    pub fn tables(&self) -> BTreeMap<String, Vec<InputFile>> {
        let mut tables: BTreeMap<String, Vec<InputFile>> = BTreeMap::new();
        let own = self.all(FileKind::KernelTable);
        let is_own = |file: &InputFile| own.iter().any(|own| own.path == file.path);
        for file in self.every_file().filter(|it| it.plain_name().ends_with(".csv") && !is_own(it))
        {
            tables.entry(table_name(file)).or_default().push(file.clone());
        }
        tables.values_mut().for_each(|files| *files = newest_export(std::mem::take(files)));
        if let Some(first) = own.first() {
            // A file that the user names passes for a kernel table, whatever table it is.
            let kind = FileKind::by_name(&first.path).or_else(|| FileKind::by_content(first));
            let name = table_name(first);
            let is_renamed = kind == Some(FileKind::KernelTable) && name != "op_summary";
            tables.insert(if is_renamed { "kernel_details".into() } else { name }, own.to_vec());
        }
        tables
    }

    /// Keeps an unpacked copy of a packed database, which is about to be opened more than once.
    pub fn unpack_database(&mut self) {
        for file in self.files.get_mut(&FileKind::Database).into_iter().flatten() {
            if let Ok(LocalFile::Temporary(path)) = file.to_local() {
                file.location = Location::Unpacked(path);
            }
        }
    }

    fn format(&self) -> Format {
        let timelines =
            self.files.iter().filter(|(kind, _)| kind.is_timeline()).flat_map(|(_, files)| files);
        let names: Vec<String> = timelines.map(InputFile::plain_name).collect();
        let any = |prefix: &str| names.iter().any(|name| name.starts_with(prefix));
        let folder = self.info.path.file_name().unwrap_or_default().to_string_lossy();
        match () {
            () if any("ascend_mindspore") || folder.ends_with("ascend_ms") => Format::MindSpore,
            () if any("msmonitor") => Format::Msmonitor,
            () if self.has(FileKind::ProfilerInfo) => Format::PyTorch,
            () if any("msprof") || any("op_summary") || folder.starts_with("PROF_") => {
                Format::Msprof
            }
            () if self.first(FileKind::KernelTable).is_some_and(is_renamed_op_summary) => {
                Format::Msprof
            }
            () => Format::PyTorch,
        }
    }

    fn kinds_of_file(&self) -> Files {
        let or_database = |kind| self.has(kind) || self.has(FileKind::Database);
        Files {
            timeline: or_database(FileKind::Trace),
            kernel_table: or_database(FileKind::KernelTable),
            traffic: self.has(FileKind::Traffic) || self.has(FileKind::Analysis),
            memory: or_database(FileKind::MemorySamples),
            metadata: or_database(FileKind::Metadata),
            device_info: self.has(FileKind::DeviceInfo),
        }
    }

    fn rank_in_names(&self) -> Option<u32> {
        let last_number = |file: &InputFile| {
            file.plain_name().rsplit_once('.')?.0.rsplit_once('_')?.1.parse().ok()
        };
        let ranked = |file: &&InputFile| {
            ["ascend_", "msmonitor_"].iter().any(|start| file.plain_name().starts_with(start))
        };
        let database = self.first(FileKind::Database).filter(ranked);
        self.first(FileKind::ProfilerInfo).and_then(last_number).or(database.and_then(last_number))
    }

    /// The name of a recording has only a process id. Damage is left for the reader to report.
    pub(super) fn ask_database_for_rank(&mut self) {
        if self.info.rank.is_none() {
            self.unpack_database();
            let stored = |file| database::read_info(file).ok()?.0.rank;
            self.info.rank = self.first(FileKind::Database).and_then(stored);
        }
    }

    fn read_side_files(&mut self) {
        for kind in [FileKind::ProfilerInfo, FileKind::Metadata, FileKind::DeviceInfo] {
            let json = match self.first(kind).map(side_files::parse) {
                Some(Ok(json)) => json,
                Some(Err(error)) => {
                    self.warnings.push(as_warning(&self.info.path, &error));
                    continue;
                }
                None => continue,
            };
            let info = &mut self.info;
            match kind {
                FileKind::ProfilerInfo => {
                    side_files::apply_profiler_info(&json, info);
                    self.age.1 = json["end_info"]["collectionTimeEnd"].as_u64();
                }
                FileKind::DeviceInfo => side_files::apply_device_info(&json, info),
                _ => json
                    .as_object()
                    .into_iter()
                    .flatten()
                    .for_each(|(key, value)| side_files::apply_metadata(key, value, info)),
            }
            info.rank = info.rank.or(unsigned(&json["rank_id"]));
        }
    }
}

/// A failure that the rest of the work survives.
pub fn as_warning(subject: &Path, error: &anyhow::Error) -> Warning {
    match error.downcast_ref() {
        Some(FileError { path, cause, remedy }) => {
            Warning::damage(path, text!("{cause}; {remedy}", "{cause}；{remedy}", cause, remedy))
        }
        None => Warning::damage(subject, describe_in_line(error)),
    }
}

/// The last run of 14 to 17 digits in a name: `YYYYMMDDhhmmss`, perhaps with milliseconds.
pub fn timestamp_in(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    let is_timestamp = |part: &&str| {
        (14..=17).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit())
    };
    name.rsplit(['_', '.']).find(is_timestamp).map(str::to_owned)
}
