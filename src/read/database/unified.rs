//! The unified database with its strings, and the tables that several readers share.

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::base::text::Text;
use crate::model::{Counters, Kernel, Name, StepMark, Warning};
use crate::read::input::InputFile;
use crate::read::intern::SharedNames;
use crate::read::sqlite::{Database, Field};
use crate::read::timeline::Call;

/// Owns what a [`Unified`] borrows.
pub struct UnifiedFile {
    database: Arc<Database>,
    /// By their id in `STRING_IDS`.
    strings: FxHashMap<i64, Name>,
}

impl UnifiedFile {
    pub fn open(file: &InputFile, names: &SharedNames) -> Result<Self> {
        let (database, mut strings) = (Database::open(file)?, FxHashMap::default());
        database.for_each_row("STRING_IDS", ["id", "value"], |[id, value]| {
            strings.insert(id.integer()?, names.intern_cell(&value.text()));
            Some(())
        });
        Ok(Self { database: Arc::new(database), strings })
    }

    pub fn with<'a>(&'a self, names: &'a SharedNames) -> Unified<'a> {
        Unified { database: &self.database, strings: &self.strings, names }
    }

    pub fn into_warnings(self) -> Vec<Warning> {
        Arc::into_inner(self.database).map(super::warnings).unwrap_or_default()
    }
}

#[derive(Clone, Copy)]
pub struct Unified<'a> {
    pub database: &'a Arc<Database>,
    strings: &'a FxHashMap<i64, Name>,
    pub names: &'a SharedNames,
}

impl Unified<'_> {
    /// The string that a cell refers to.
    #[inline]
    pub fn name(self, field: Field) -> Name {
        field.integer().and_then(|id| self.strings.get(&id).copied()).unwrap_or_default()
    }

    /// The name of a kernel or a call, which must be there if the cell refers to one.
    #[inline]
    pub fn given_name(self, field: Field) -> Name {
        let Some(id) = field.id() else { return Name::default() };
        self.strings.get(&id.into()).copied().unwrap_or_else(|| self.lost_name())
    }

    #[cold]
    fn lost_name(self) -> Name {
        let message = Text::new(
            "table STRING_IDS lacks the names of some kernels or calls",
            "表 STRING_IDS 缺少部分 kernel 或调用的名称",
        );
        self.database.note_damage("names", message);
        Name::default()
    }

    /// Looks up what `derive` makes of a string, working it out once per string.
    pub fn derived<T: Copy>(self, derive: impl Fn(&str) -> T) -> impl FnMut(Name) -> T {
        let mut known: FxHashMap<Name, T> = FxHashMap::default();
        move |name| {
            *known.entry(name).or_insert_with(|| {
                let text = self.names.lock().text(name).to_owned();
                derive(&text)
            })
        }
    }

    /// An `ENUM_*` table. Its ids differ between versions.
    pub fn enumeration(self, table: &str) -> FxHashMap<i64, String> {
        let mut values = FxHashMap::default();
        self.database.for_each_row(table, ["id", "name"], |[id, name]| {
            values.insert(id.integer()?, name.text());
            Some(())
        });
        values
    }

    /// In start order.
    pub fn step_marks(self) -> Vec<StepMark> {
        let mut marks = Vec::new();
        self.database.for_each_row("STEP_TIME", ["id", "startNs", "endNs"], |[id, start, end]| {
            marks.push(StepMark { id: id.integer()?, span: start.until(end)?, thread: None });
            Some(())
        });
        marks.sort_by_key(|mark| mark.span);
        marks
    }

    /// The low half of a global thread id; the high half is the process.
    pub fn tid(self, global: Field) -> u32 {
        global.integer().map(|global| global as u32).unwrap_or_else(|| {
            let message = Text::new(
                "some host events have no thread, so their stalls may go unnoticed",
                "部分 Host 侧事件缺少线程号，其造成的停顿可能无法识别",
            );
            self.database.note_damage("globalTid", message);
            0
        })
    }

    pub fn for_each_call(self, mut visit: impl FnMut(Call)) {
        let usual =
            [(20000, "acl"), (15000, "model"), (10000, "node"), (5500, "hccl"), (5000, "runtime")];
        let stored = self.enumeration("ENUM_API_TYPE");
        let levels = usual.into_iter().chain(stored.iter().map(|(&id, name)| (id, name.as_str())));
        let levels: FxHashMap<i64, Name> =
            levels.map(|(id, name)| (id, self.names.intern_cell(name))).collect();
        let columns = ["startNs", "endNs", "type", "globalTid", "connectionId", "name"];
        self.database.for_each_row(
            "CANN_API",
            columns,
            |[start, end, level, thread, link, name]| {
                visit(Call {
                    span: start.until(end)?,
                    level: level
                        .integer()
                        .and_then(|id| levels.get(&id).copied())
                        .unwrap_or_default(),
                    name: self.given_name(name),
                    process: thread.integer().map(|global| (global >> 32) as u32),
                    thread: self.tid(thread),
                    connection: connection(link),
                    ..Call::default()
                });
                Some(())
            },
        );
    }

    /// The hardware counters, and whose rows they are.
    pub fn counters(self) -> (Counters, CounterRows) {
        let mut stored: IndexSet<Name, FxBuildHasher> = IndexSet::default();
        let mut columns: Vec<Vec<f64>> = Vec::new();
        let mut rows = CounterRows::default();
        let mut repeats: FxHashMap<(i64, usize), usize> = FxHashMap::default();
        self.database.for_each_row("TASK_PMU_INFO", ["globalTaskId", "name", "value"], |fields| {
            let [id, name, value] = fields;
            let (id, index) = (id.integer()?, stored.insert_full(self.name(name)).0);
            columns.resize_with(stored.len(), Vec::new);
            let (column, mut row) = (&mut columns[index], rows.row_for(id, 0));
            if column.get(row).is_some_and(|earlier| !earlier.is_nan()) {
                let run = repeats.entry((id, index)).and_modify(|run| *run += 1).or_insert(1);
                row = rows.row_for(id, *run);
            }
            column.resize(column.len().max(row + 1), f64::NAN);
            column[row] = value.number().unwrap_or(f64::NAN);
            Some(())
        });
        let titled = stored.into_iter().zip(columns).filter_map(|(name, mut values)| {
            let title =
                (!name.is_empty()).then(|| Counters::title_of(self.names.lock().text(name)))?;
            // Times are nanoseconds here, and microseconds in the model as in the CSV files.
            if Counters::canonical(&title).ends_with("_time") {
                values.iter_mut().for_each(|value| *value /= 1e3);
            }
            Some((title, values))
        });
        let (titles, columns): (Vec<String>, Vec<Vec<f64>>) = titled.unzip();
        let mut counters = Counters::new(titles);
        for row in 0..rows.len() as usize {
            let added = counters.add_row();
            for (cell, column) in counters.row_mut(added).iter_mut().zip(&columns) {
                *cell = column.get(row).copied().unwrap_or(f64::NAN);
            }
        }
        (counters, rows)
    }
}

/// Rows of counters by global task id. A graph's task keeps its id, and has a row for each run.
#[derive(Default)]
pub struct CounterRows {
    first: FxHashMap<i64, u32>,
    later: FxHashMap<(i64, usize), u32>,
}

impl CounterRows {
    fn len(&self) -> u32 {
        (self.first.len() + self.later.len()) as u32
    }

    fn row_for(&mut self, id: i64, run: usize) -> usize {
        let next = self.len();
        let row = match run {
            0 => self.first.entry(id).or_insert(next),
            _ => self.later.entry((id, run)).or_insert(next),
        };
        *row as usize
    }

    /// Gives each kernel, which comes with its global task id, the row of its run.
    pub fn assign<'a>(&self, kernels: impl Iterator<Item = (&'a mut Kernel, i64)>) {
        let mut repeated = Vec::new();
        for (kernel, id) in kernels {
            kernel.counters = self.first.get(&id).copied();
            repeated.extend(self.later.contains_key(&(id, 1)).then_some((id, kernel)));
        }
        repeated.sort_by_key(|(id, kernel)| (*id, kernel.task.span.start));
        for runs in repeated.chunk_by_mut(|a, b| a.0 == b.0) {
            for (run, (id, kernel)) in runs.iter_mut().enumerate().skip(1) {
                kernel.counters = self.later.get(&(*id, run)).copied();
            }
        }
    }
}

/// Only equality matters, so the low half of a larger id serves.
pub fn connection(field: Field) -> Option<u32> {
    field.integer().filter(|&id| id >= 0).map(|id| id as u32).filter(|&id| id != u32::MAX)
}
