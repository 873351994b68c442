//! What `export` lists of one capture. Each kind of data is read when a table first needs it, once, from the
//! first source that has it: the unified database, the `sqlite` folders, CSV files, the trace, and
//! last the raw data. A source that cannot be read becomes a warning, and the next one is tried.

pub mod csv_tables;
mod records;
pub mod sqlite_folders;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;

use super::database::unified::{Unified, UnifiedFile};
use super::discover::{newest_export, table_name};
use super::intern::SharedNames;
use super::load::{AlreadyRead, load_rest};
use super::operators::Operators;
use super::raw::{self, Side};
use super::sqlite::Database;
use super::timeline::{Call, Parts, Timeline};
use super::{Capture, FileKind, InputFile, LoadOptions, Source, as_warning, trace};
use crate::model::{Name, Profile, StreamTask, Warning};

/// Which files to read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum TableSource {
    /// For each table, the first of the others that has its data
    #[default]
    Auto,
    /// The unified database
    Db,
    /// The sqlite folders of the host and the devices
    Sqlite,
    /// CSV files and the trace
    Text,
    /// The data folders of the host and the devices (experimental)
    Raw,
}

impl TableSource {
    pub fn allows(self, source: Self) -> bool {
        self == Self::Auto || self == source
    }
}

/// Data, and the file or folder that it comes from.
pub struct Found<T> {
    pub origin: PathBuf,
    pub data: T,
}

impl<T> Found<Vec<T>> {
    /// `None` if the list is empty.
    pub fn any(origin: impl Into<PathBuf>, data: Vec<T>) -> Option<Self> {
        (!data.is_empty()).then(|| Self { origin: origin.into(), data })
    }
}

pub struct Sources {
    pub capture: Capture,
    pub names: SharedNames,
    /// Never empty.
    pub devices: BTreeSet<u32>,
    choice: TableSource,
    /// Whether [`Self::profiles`] will be called, for which a trace's host events are kept.
    for_profiles: bool,
    sides: Vec<Side>,
    tables: BTreeMap<String, Vec<InputFile>>,
    databases: Vec<InputFile>,
    traces: Vec<InputFile>,
    warnings: RefCell<Vec<Warning>>,
    cache: Cache,
}

type Lazy<T> = OnceCell<Option<T>>;

#[derive(Default)]
struct Cache {
    sqlite: RefCell<BTreeMap<PathBuf, Option<Arc<Database>>>>,
    unified: Lazy<UnifiedFile>,
    trace: Lazy<Found<Timeline>>,
    raw: Lazy<Timeline>,
    operators: Lazy<Found<Operators>>,
    tasks: Lazy<Found<Vec<StreamTask>>>,
    calls: Lazy<Found<Vec<Call>>>,
}

impl Sources {
    pub fn new(mut capture: Capture, choice: TableSource, for_profiles: bool) -> Self {
        if for_profiles && choice.allows(TableSource::Db) {
            capture.unpack_database();
        }
        // An inner `PROF_*` folder may have an export that the framework's own files lack.
        let files_of = |kind: FileKind| match capture.all(kind) {
            [] => {
                let others = capture.other_files.iter();
                newest_export(
                    others
                        .filter(|it| FileKind::by_name(&it.path) == Some(kind))
                        .cloned()
                        .collect(),
                )
            }
            own => own.to_vec(),
        };
        let (mut databases, traces) = (files_of(FileKind::Database), files_of(FileKind::Trace));
        databases.retain(|file| file.size > 0 || capture.every_file().count() == 1);
        let (sides, tables) = (Side::all(capture.every_file()), capture.tables());
        let (names, devices, warnings, cache) = Default::default();
        let sources = Self {
            capture,
            names,
            devices,
            choice,
            for_profiles,
            sides,
            tables,
            databases,
            traces,
            warnings,
            cache,
        };
        Self { devices: sources.find_devices(), ..sources }
    }

    pub fn path(&self) -> &Path {
        &self.capture.info.path
    }

    /// What a trace would be drawn from.
    pub fn timeline(&self) -> Option<&Path> {
        let tables = self.table("op_summary").iter().chain(self.table("kernel_details"));
        let exported = self.databases.iter().chain(&self.traces).chain(tables).next();
        let has_raw = self.device_sides().any(|side| side.files_in("data").next().is_some());
        exported.map(|file| file.path.as_path()).or(has_raw.then_some(self.path()))
    }

    /// Frees the parsed trace. It is parsed again if it is needed.
    pub fn forget_trace(&mut self) {
        self.cache.trace.take();
    }

    /// The profiles, made from what was read already. Only the warnings are of use afterwards.
    pub fn profiles(&mut self) -> Result<Vec<Profile>> {
        let tasks = self.listed_tasks().map_or(Vec::new(), |found| found.data);
        let stored = self.unified().map(Unified::samples);
        let samples = stored.or_else(|| Some(self.trace()?.data.device.samples.clone()));
        let (capture, cache) = (&self.capture, &mut self.cache);
        (cache.tasks, cache.calls) = Default::default();
        let is_own = |kind, origin: &Path| capture.first(kind).is_some_and(|it| it.path == origin);
        let trace = cache.trace.take().flatten().filter(|it| is_own(FileKind::Trace, &it.origin));
        let table =
            cache.operators.take().flatten().filter(|it| is_own(FileKind::KernelTable, &it.origin));
        let known = AlreadyRead {
            names: std::mem::take(&mut self.names),
            trace: trace.map(|found| found.data),
            table: table.map(|found| found.data),
            raw: cache.raw.take().flatten(),
            listings: Some((tasks, samples.unwrap_or_default())),
        };
        let source = match self.choice {
            TableSource::Db => Source::Db,
            TableSource::Text => Source::Text,
            _ => Source::Auto,
        };
        load_rest(capture, LoadOptions { source, ..LoadOptions::default() }, known)
    }

    pub fn name(&self, text: &str) -> Name {
        self.names.intern_cell(text)
    }

    pub fn warn(&self, warnings: impl IntoIterator<Item = Warning>) {
        self.warnings.borrow_mut().extend(warnings);
    }

    /// Turns a source that cannot be used into a warning.
    pub fn or_warn<T>(&self, result: Result<Option<T>>) -> Option<T> {
        result.map_err(|error| self.warn([as_warning(self.path(), &error)])).ok().flatten()
    }

    pub fn into_warnings(self) -> Vec<Warning> {
        let mut warnings = self.warnings.into_inner();
        let unified = self.cache.unified.into_inner().flatten();
        warnings.extend(unified.into_iter().flat_map(UnifiedFile::into_warnings));
        let opened = self.cache.sqlite.into_inner().into_values().flatten();
        warnings.extend(opened.filter_map(Arc::into_inner).flat_map(Database::into_warnings));
        warnings
    }

    pub fn unified(&self) -> Option<Unified<'_>> {
        let file = self.databases.first().filter(|_| self.choice.allows(TableSource::Db))?;
        let open = || self.or_warn(UnifiedFile::open(file, &self.names).map(Some));
        Some(self.cache.unified.get_or_init(open).as_ref()?.with(&self.names))
    }

    pub fn host_side(&self) -> Option<&Side> {
        self.sides.iter().find(|side| side.device.is_none())
    }

    pub fn device_sides(&self) -> impl Iterator<Item = &Side> {
        self.sides.iter().filter(|side| side.device.is_some())
    }

    /// A file of a `sqlite` folder. Older names end in the device's number.
    pub fn sqlite(&self, side: &Side, name: &str) -> Option<Arc<Database>> {
        let is_it =
            |file: &&InputFile| file.plain_name().ends_with(".db") && table_name(file) == name;
        let file = side
            .files_in("sqlite")
            .find(is_it)
            .filter(|_| self.choice.allows(TableSource::Sqlite))?;
        let open = || self.or_warn(Database::open(file).map(Some)).map(Arc::new);
        self.cache.sqlite.borrow_mut().entry(file.path.clone()).or_insert_with(open).clone()
    }

    /// The slices of a CSV table.
    pub fn table(&self, name: &str) -> &[InputFile] {
        self.tables
            .get(name)
            .filter(|_| self.choice.allows(TableSource::Text))
            .map_or(&[], Vec::as_slice)
    }

    fn trace(&self) -> Option<&Found<Timeline>> {
        let origin = &self.traces.first().filter(|_| self.choice.allows(TableSource::Text))?.path;
        let read = || {
            let parts = Parts { host: self.for_profiles, listings: true };
            let data =
                self.or_warn(trace::read(&self.traces, &self.names, parts, None).map(Some))?;
            self.warn(data.warnings.clone());
            Some(Found { origin: origin.clone(), data })
        };
        self.cache.trace.get_or_init(read).as_ref()
    }

    /// Raw data is not decoded where the vendor has parsed it, as that leaves nothing out.
    fn raw(&self) -> Option<&Timeline> {
        let is_parsed = !self.databases.is_empty()
            || !self.traces.is_empty()
            || self.device_sides().any(|side| self.sqlite(side, "ascend_task").is_some());
        let decode = || {
            let decoded = self.or_warn(raw::decode(&self.sides, &self.names))?;
            self.warn(decoded.warnings.clone());
            Some(decoded)
        };
        let is_wanted =
            self.choice == TableSource::Raw || (self.choice == TableSource::Auto && !is_parsed);
        is_wanted.then(|| self.cache.raw.get_or_init(decode).as_ref())?
    }
}
