//! The files of one capture. Each kind of data is read when a table first needs it, once, from the
//! first source that has it: the unified database, the `sqlite` folders, CSV files, the trace, and
//! last the raw data. A source that cannot be read becomes a warning, and the next one is tried.

mod events;
mod exports;
pub mod parsed;
pub mod records;
pub mod tables;
pub mod unified;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use clap::ValueEnum;

use self::events::Traced;
use self::records::{Call, DeviceTask, Found, Operator, Operators, Step};
use self::unified::Unified;
use super::project::Entry;
use crate::model::{Name, Task, Warning};
use crate::read::database::unified::{Source, Strings};
use crate::read::intern::SharedNames;
use crate::read::raw::{self, Decoded, Side};
use crate::read::sqlite::Database;
use crate::read::{InputFile, Role, as_warning};
use crate::text::text;

/// Which files to read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Choice {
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

impl Choice {
    pub fn allows(self, source: Self) -> bool {
        self == Self::Auto || self == source
    }
}

type Lazy<T> = OnceCell<Option<T>>;

#[derive(Default)]
pub struct Sources {
    pub path: PathBuf,
    pub names: SharedNames,
    choice: Choice,
    database_file: Option<InputFile>,
    sides: Vec<Side>,
    tables: BTreeMap<String, Vec<InputFile>>,
    traces: Vec<InputFile>,
    rank: Option<u32>,
    warnings: RefCell<Vec<Warning>>,
    opened: RefCell<BTreeMap<PathBuf, Option<Rc<Database>>>>,
    unified: Lazy<(Database, Strings)>,
    traced: Lazy<Found<Traced>>,
    decoded: Lazy<Decoded>,
    operators: Lazy<Found<Operators>>,
    tasks: Lazy<Found<Vec<DeviceTask>>>,
    calls: Lazy<Found<Vec<Call>>>,
}

impl Sources {
    pub fn new(path: PathBuf, entries: Vec<Entry>, choice: Choice) -> Self {
        let files: Vec<InputFile> = entries.iter().map(|entry| entry.file.clone()).collect();
        let mut sources = Self { sides: Side::all(&files), choice, ..Self::default() };
        let (mut databases, mut traces) = (Vec::new(), Vec::new());
        for Entry { file, role } in entries {
            let name = exports::table_name(&file);
            let table = match role {
                Some(Role::Database) if file.size > 0 || file.path == path => {
                    databases.push(file);
                    continue;
                }
                Some(Role::Trace) => {
                    traces.push(file);
                    continue;
                }
                Some(Role::ProfilerInfo) => {
                    sources.rank =
                        file.plain_name().split(['_', '.']).find_map(|part| part.parse().ok());
                    continue;
                }
                Some(Role::KernelTable) if name != "op_summary" => "kernel_details".to_owned(),
                Some(Role::KernelTable) => name,
                _ if file.plain_name().ends_with(".csv") => name,
                _ => continue,
            };
            sources.tables.entry(table).or_default().push(file);
        }
        // A framework's files hold all that those of msprof do, and the steps.
        let best = |mut files: Vec<InputFile>| {
            let from_msprof = |file: &InputFile| file.plain_name().starts_with("msprof");
            if !files.iter().all(from_msprof) {
                files.retain(|file| !from_msprof(file));
            }
            exports::newest(files)
        };
        sources.database_file = best(databases).pop();
        sources.traces = best(traces);
        sources
            .tables
            .values_mut()
            .for_each(|files| *files = exports::newest(std::mem::take(files)));
        Self { path, ..sources }
    }

    pub fn has_files(&self) -> bool {
        self.files().next().is_some()
    }

    /// What a trace would be drawn from.
    pub fn timeline(&self) -> Option<&Path> {
        let tables = self.table("op_summary").iter().chain(self.table("kernel_details"));
        let exported = self.database_file.iter().chain(&self.traces).chain(tables).next();
        let has_raw = self.device_sides().any(|side| side.files_in("data").next().is_some());
        exported.map(|file| file.path.as_path()).or(has_raw.then_some(&self.path))
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let sides = self.sides.iter().flat_map(|side| &side.files);
        let files =
            self.database_file.iter().chain(&self.traces).chain(self.tables.values().flatten());
        files.chain(sides).map(|file| file.path.as_path())
    }

    pub fn name(&self, text: &str) -> Name {
        self.names.intern_cell(text)
    }

    pub fn warn(&self, warnings: impl IntoIterator<Item = Warning>) {
        self.warnings.borrow_mut().extend(warnings);
    }

    /// Turns a source that cannot be used into a warning.
    pub fn survive<T>(&self, result: Result<Option<T>>) -> Option<T> {
        result.map_err(|error| self.warn([as_warning(&self.path, &error)])).ok().flatten()
    }

    pub fn into_warnings(self) -> Vec<Warning> {
        let opened = self.opened.into_inner().into_values().flatten().filter_map(Rc::into_inner);
        let unified = self.unified.into_inner().flatten().map(|(database, _)| database);
        let mut warnings = self.warnings.into_inner();
        warnings.extend(unified.into_iter().chain(opened).flat_map(Database::into_warnings));
        warnings
    }

    pub fn unified(&self) -> Option<Unified<'_>> {
        let file = self.database_file.as_ref().filter(|_| self.choice.allows(Choice::Db))?;
        let names = &self.names;
        let open = || {
            let database = self.survive(Database::open(file).map(Some))?;
            let strings = Strings::read(&database, names);
            Some((database, strings))
        };
        let (database, strings) = self.unified.get_or_init(open).as_ref()?;
        Some(Unified(Source { database, strings, names }))
    }

    pub fn host_side(&self) -> Option<&Side> {
        self.sides.iter().find(|side| side.device.is_none())
    }

    pub fn device_sides(&self) -> impl Iterator<Item = &Side> {
        self.sides.iter().filter(|side| side.device.is_some())
    }

    /// A file of a `sqlite` folder. Older names end in the device's number.
    pub fn sqlite(&self, side: &Side, name: &str) -> Option<Rc<Database>> {
        let is_it = |file: &&InputFile| {
            file.plain_name().ends_with(".db") && exports::table_name(file) == name
        };
        let file =
            side.files_in("sqlite").find(is_it).filter(|_| self.choice.allows(Choice::Sqlite))?;
        let open = || self.survive(Database::open(file).map(Some)).map(Rc::new);
        self.opened.borrow_mut().entry(file.path.clone()).or_insert_with(open).clone()
    }

    /// The slices of a CSV table.
    pub fn table(&self, name: &str) -> &[InputFile] {
        self.tables
            .get(name)
            .filter(|_| self.choice.allows(Choice::Text))
            .map_or(&[], Vec::as_slice)
    }

    pub fn table_names(&self) -> impl Iterator<Item = &str> {
        self.tables.keys().map(String::as_str)
    }

    pub fn traced(&self) -> Option<&Found<Traced>> {
        let origin = &self.traces.first().filter(|_| self.choice.allows(Choice::Text))?.path;
        let read = || {
            let data = self.survive(events::read(self, &self.traces).map(Some))?;
            Some(Found { origin: origin.clone(), data })
        };
        self.traced.get_or_init(read).as_ref()
    }

    /// Raw data is not decoded where the vendor has parsed it, as that leaves nothing out.
    fn decoded(&self) -> Option<&Decoded> {
        let is_parsed = self.database_file.is_some()
            || !self.traces.is_empty()
            || self.device_sides().any(|side| self.sqlite(side, "ascend_task").is_some());
        let decode = || {
            let mut decoded = self.survive(raw::decode(&self.sides, &self.names))?;
            self.warn(decoded.warnings.drain(..));
            Some(decoded)
        };
        let is_wanted = self.choice == Choice::Raw || (self.choice == Choice::Auto && !is_parsed);
        is_wanted.then(|| self.decoded.get_or_init(decode).as_ref())?
    }

    /// Never empty.
    pub fn devices(&self) -> BTreeSet<u32> {
        let of_tasks =
            |tasks: &mut dyn Iterator<Item = &Task>| tasks.filter_map(|task| task.device).collect();
        let of_tables = || {
            let named = self.tables.keys().map(|name| tables::devices(self, self.table(name)));
            named.flatten().find(|devices| !devices.is_empty())
        };
        let ways: [&dyn Fn() -> Option<BTreeSet<u32>>; 5] = [
            &|| Some(self.device_sides().filter_map(|side| side.device).collect()),
            &|| Some(self.unified()?.devices()),
            &|| Some(of_tasks(&mut self.operators()?.data.rows.iter().map(Operator::task))),
            &of_tables,
            &|| {
                let traced = self.rank.is_none().then(|| self.traced())??;
                Some(of_tasks(&mut traced.data.tasks.iter().map(|task| &task.task)))
            },
        ];
        ways.iter().filter_map(|way| way()).find(|devices| !devices.is_empty()).unwrap_or_else(
            || {
                self.warn(self.rank.map(|rank| {
                    let message = text!(
                        "the capture does not name its device, so its rank, {rank}, stands for it",
                        "采集结果未记录设备号，以 rank {rank} 代替"
                    );
                    Warning::note(&self.path, message)
                }));
                [self.rank.unwrap_or(0)].into()
            },
        )
    }

    pub fn operators(&self) -> Option<&Found<Operators>> {
        let table = |name| self.survive(tables::operators(self, name));
        let read = || {
            let mut found = (self.unified().and_then(Unified::operators))
                .or_else(|| {
                    let mut found = self.survive(parsed::operators(self))?;
                    // The sqlite folders keep collectives elsewhere.
                    if let Some(listed) = table("op_summary").or_else(|| table("kernel_details"))
                        && !found.data.rows.iter().any(Operator::is_collective)
                    {
                        found.data.rows.extend(
                            listed
                                .data
                                .rows
                                .iter()
                                .filter(|row| row.is_collective())
                                .map(without_counters),
                        );
                        found.data.sort();
                    }
                    Some(found)
                })
                .or_else(|| table("op_summary"))
                .or_else(|| table("kernel_details"))
                .or_else(|| self.decoded_operators())?;
            let has_steps = found.data.rows.iter().any(|row| row.task().recorded_step.is_some());
            let stepped =
                self.table("kernel_details").first().filter(|file| file.path != found.origin);
            if !has_steps
                && stepped.is_some()
                && let Some(stepped) = table("kernel_details")
            {
                for Operator { kernel, .. } in &mut found.data.rows {
                    let twin = stepped.data.twin_of(&kernel.task);
                    kernel.task.recorded_step = twin.and_then(|twin| twin.task().recorded_step);
                }
            }
            Some(found)
        };
        self.operators.get_or_init(read).as_ref()
    }

    fn decoded_operators(&self) -> Option<Found<Operators>> {
        let decoded = self.decoded()?;
        let operator = |&kernel| Operator {
            kernel,
            core: self.name(kernel.core.label()),
            ..Operator::default()
        };
        let rows = decoded.kernels.iter().map(operator).collect();
        Operators { rows, counters: decoded.counters.clone(), unordered: false }.found(&self.path)
    }

    /// The tasks as their source lists them.
    pub fn listed_tasks(&self) -> Option<Found<Vec<DeviceTask>>> {
        let unnamed = |task: &Task| DeviceTask {
            task: Task { name: Name::default(), ..*task },
            kind: task.name,
            in_collective: false,
        };
        (self.unified().and_then(Unified::tasks))
            .or_else(|| self.survive(parsed::tasks(self)))
            .or_else(|| self.survive(tables::tasks(self)))
            .or_else(|| {
                self.traced().and_then(|found| Found::any(&found.origin, found.data.tasks.clone()))
            })
            .or_else(|| Found::any(&self.path, self.decoded()?.tasks.iter().map(unnamed).collect()))
    }

    /// In start order. An operator's task has its name, and its core for a type.
    pub fn tasks(&self) -> Option<&Found<Vec<DeviceTask>>> {
        let read = || {
            let mut found = self.listed_tasks()?;
            found.data.sort_by_key(|task| task.task.span.start);
            let operators = self.operators().filter(|found| !found.data.unordered);
            for task in &mut found.data {
                let twin = operators.and_then(|operators| operators.data.twin_of(&task.task));
                if let Some(twin) = twin.filter(|twin| !twin.is_collective()) {
                    task.task.name = task.task.name.or(twin.task().name);
                    (task.kind, task.in_collective) = (twin.core.or(task.kind), false);
                }
            }
            Some(found)
        };
        self.tasks.get_or_init(read).as_ref()
    }

    /// In start order.
    pub fn calls(&self) -> Option<&Found<Vec<Call>>> {
        let read = || {
            let mut found = (self.unified().and_then(Unified::calls))
                .or_else(|| self.survive(parsed::calls(self)))
                .or_else(|| {
                    self.traced()
                        .and_then(|found| Found::any(&found.origin, found.data.calls.clone()))
                })
                .or_else(|| Found::any(&self.path, self.decoded()?.calls.clone()))?;
            found.data.sort_by_key(|call| call.span.start);
            Some(found)
        };
        self.calls.get_or_init(read).as_ref()
    }

    /// Whether single calls can be had without reading the trace.
    pub fn has_stored_calls(&self) -> bool {
        self.unified().is_some_and(|unified| unified.0.database.has("CANN_API"))
            || self.host_side().is_some_and(|host| self.sqlite(host, "api_event").is_some())
    }

    /// In start order.
    pub fn steps(&self) -> Vec<Step> {
        let stored = self.unified().map(Unified::steps).filter(|steps| !steps.is_empty());
        stored.or_else(|| Some(self.traced()?.data.steps.clone())).unwrap_or_default()
    }
}

fn without_counters(operator: &Operator) -> Operator {
    let mut operator = *operator;
    operator.kernel.counters = None;
    operator
}
