//! `kernel_details.csv` and `op_summary*.csv`: a row per kernel or collective.

use anyhow::Result;

use super::csv::{Column, CsvFile, Header, Rejected, Row, Rows};
use super::input::InputFile;
use super::intern::{Memo, Pool, SharedNames};
use super::operators::{Operator, Operators};
use super::timeline::{Parts, is_hccl_name};
use crate::base::text::Text;
use crate::base::time::{Nanos, Span, Timestamp};
use crate::model::{Core, Counters, Kernel, Name, Task, Tensors, Warning};

const NAME: &str = "Name|Op Name|Kernel Name";
const DURATION: &str = "Duration|Task Duration";
const START: &str = "Start Time|Task Start Time";
const CORE: &str = "Accelerator Core|Task Type";

const REQUIRED: [&str; 2] = [NAME, DURATION];
/// The columns by which a renamed kernel table is recognised.
pub const IDENTIFYING_COLUMNS: [&str; 3] = [NAME, DURATION, CORE];

/// Reads the slices of one table. The rows stay in the order of the files.
pub fn read(files: &[InputFile], names: &SharedNames, parts: Parts) -> Result<Operators> {
    let mut table = Operators::default();
    let (memos, mut starts) = (Pool::<Memo<Name>>::default(), StartTimes::default());
    for (index, file) in files.iter().enumerate() {
        let csv = CsvFile::open(file, &REQUIRED)?;
        if index == 0 {
            table.counters = Counters::new(counter_titles(&csv.header));
        }
        let columns = Columns::locate(&csv.header, &table.counters);
        let read_run = |rows: &mut Rows| {
            let (mut part, mut memo) = (Part::default(), memos.take().unwrap_or_default());
            rows.for_each(|row| {
                let mut name = |column| row.name(column, &mut memo, names);
                let mut kernel = columns.kernel(row, &mut part.starts, &mut name)?;
                kernel.counters = columns.counters(row, &mut part.counters)?;
                part.rows.push(match parts.listings {
                    true => columns.operator(row, kernel, name)?,
                    false => Operator { kernel, ..Operator::default() },
                });
                Ok(())
            });
            memos.put(memo);
            part
        };
        let warnings = csv.map_runs(read_run, |mut part| {
            let first = table.counters.append(&part.counters);
            part.rows.iter_mut().flat_map(|it| &mut it.kernel.counters).for_each(|it| *it += first);
            table.rows.append(&mut part.rows);
            starts.add(&part.starts);
        })?;
        table.warnings.extend(warnings);
    }
    if let (Some(problem), Some(file)) = (starts.problem(), files.first()) {
        table.unordered = true;
        table.warnings.push(Warning::damage(&file.path, problem));
    }
    Ok(table)
}

/// A run of rows.
#[derive(Default)]
struct Part {
    rows: Vec<Operator>,
    /// Row by row.
    counters: Vec<f64>,
    starts: StartTimes,
}

fn is_known_counter(name: &str) -> bool {
    const PREFIXES: [&str; 4] = ["aic_", "aiv_", "aicore_", "cube_"];
    const PIPES: [&str; 5] = ["mac_", "vec_", "scalar_", "mte", "fixpipe_"];
    const ENDINGS: [&str; 5] = ["_ratio", "_rate", "_cycles", "_bw", "_bound"];
    PREFIXES.iter().chain(&PIPES).any(|prefix| name.starts_with(prefix))
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The columns that are named as counters, and those after `Context ID` that may be.
fn counter_titles(header: &Header) -> Vec<String> {
    let mut after_context = false;
    let is_counter = |title: &&str| {
        let name = Counters::canonical(title);
        let follows = after_context && !name.is_empty();
        after_context |= name == "context_id";
        is_known_counter(&name) || (follows && title.contains('_') && !name.ends_with("_id"))
    };
    header.columns().map(|(title, _)| title).filter(is_counter).map(str::to_owned).collect()
}

struct Columns {
    name: Option<Column>,
    start: Option<Column>,
    duration: Option<Column>,
    op_type: Option<Column>,
    core: Option<Column>,
    state: Option<Column>,
    step: Option<Column>,
    /// Device, stream, task, model, blocks and mixed blocks.
    ids: [Option<Column>; 6],
    /// Shapes, types and formats, of inputs and of outputs.
    tensors: [[Option<Column>; 3]; 2],
    /// In the order of the counter table, each with whether it must hold numbers.
    counters: Vec<(Option<Column>, bool)>,
    /// Those that [`Operator`] adds to a kernel.
    listed: [Option<Column>; 5],
}

impl Columns {
    fn locate(header: &Header, counters: &Counters) -> Self {
        let find = |aliases: &str| header.find(aliases);
        let tensors =
            |side| ["Shapes", "Data Types", "Formats"].map(|part| find(&format!("{side} {part}")));
        let counter = |name: &String| {
            let found = header.columns().find(|(title, _)| Counters::canonical(title) == *name);
            (found.map(|(_, column)| column), is_known_counter(name))
        };
        let ids = [
            "Device ID",
            "Stream ID",
            "Task ID",
            "Model ID",
            "Block Dim|Block Num",
            "Mix Block Dim|Mix Block Num",
        ];
        Self {
            name: find(NAME),
            start: find(START),
            duration: find(DURATION),
            op_type: find("Type|OP Type"),
            core: find(CORE),
            state: find("OP State"),
            step: find("Step ID"),
            ids: ids.map(find),
            tensors: ["Input", "Output"].map(tensors),
            counters: counters.columns().iter().map(counter).collect(),
            listed: [
                "Model Name",
                "HF32 Eligible",
                "Context ID",
                "Infer ID",
                "Wait Time|Task Wait Time",
            ]
            .map(find),
        }
    }

    fn kernel(
        &self,
        row: &Row,
        starts: &mut StartTimes,
        mut name: impl FnMut(Option<Column>) -> Name,
    ) -> Result<Kernel, Rejected> {
        let duration = row.duration(self.duration)?.ok_or(Rejected::Lacks("Duration"))?;
        let span = Span::at(starts.read(row, self.start, duration)?, duration);
        let [device, stream, id, model, blocks, mix_blocks] = self.ids.map(|column| row.id(column));
        let recorded_step = row.integer(self.step);
        let [inputs, outputs] = self.tensors.map(|columns| {
            let [shapes, types, formats] = columns.map(&mut name);
            Tensors { shapes, types, formats }
        });
        let state = row.bytes(self.state);
        let core = match row.bytes(self.core) {
            b"" if str::from_utf8(row.bytes(self.name)).is_ok_and(is_hccl_name) => {
                Core::Communication
            }
            core => Core::parse(core),
        };
        Ok(Kernel {
            task: Task {
                span,
                name: name(self.name),
                device,
                stream,
                id,
                model,
                recorded_step,
                ..Task::default()
            },
            op_type: name(self.op_type),
            core,
            dynamic: (!state.is_empty()).then(|| !state.eq_ignore_ascii_case(b"static")),
            blocks: blocks.unwrap_or(0),
            mix_blocks: mix_blocks.unwrap_or(0),
            inputs,
            outputs,
            counters: None,
        })
    }

    fn operator(
        &self,
        row: &Row,
        kernel: Kernel,
        name: impl FnMut(Option<Column>) -> Name,
    ) -> Result<Operator, Rejected> {
        let [model_name, hf32, context, iteration, wait] = self.listed;
        let [core, model_name, hf32] = [self.core, model_name, hf32].map(name);
        let (context, wait) = (row.id(context), row.duration(wait)?);
        let iteration = row.integer(iteration).filter(|&index| index >= 0);
        Ok(Operator { kernel, core, model_name, hf32, context, iteration, wait })
    }

    /// Adds the row's counters, if it has any, and says which row of `values` they are.
    fn counters(&self, row: &Row, values: &mut Vec<f64>) -> Result<Option<u32>, Rejected> {
        if self.counters.iter().all(|&(column, _)| row.bytes(column).is_empty()) {
            return Ok(None);
        }
        let first = values.len();
        values.resize(first + self.counters.len(), f64::NAN);
        for (value, &(column, is_known)) in values[first..].iter_mut().zip(&self.counters) {
            // An unknown column may be a user's notes.
            let number =
                row.number(column).or_else(|cause| if is_known { Err(cause) } else { Ok(None) });
            *value = number?.unwrap_or(f64::NAN);
        }
        Ok(Some((first / self.counters.len()) as u32))
    }
}

/// Detects start times that are missing, or that a spreadsheet has rounded.
#[derive(Default)]
struct StartTimes {
    absent: bool,
    in_exponent_form: bool,
    count: usize,
    /// Spreadsheets keep 15 digits, which zeroes the last whole digit of epoch microseconds.
    of_fifteen_digits: usize,
    /// Whether the durations show that the clock was finer than that.
    fine_durations: bool,
}

impl StartTimes {
    fn read(
        &mut self,
        row: &Row,
        column: Option<Column>,
        duration: Nanos,
    ) -> Result<Timestamp, Rejected> {
        if column.is_none() {
            self.absent = true;
            return Ok(Timestamp::default());
        }
        let start = row.moment(column)?.ok_or(Rejected::Lacks("Start Time"))?;
        self.in_exponent_form |= start.rounded;
        self.count += 1;
        let is_whole = row.bytes(column).iter().all(u8::is_ascii_digit);
        self.of_fifteen_digits +=
            usize::from(is_whole && start.at.0 >= 10_i64.pow(18) && start.at.0 % 10_000 == 0);
        self.fine_durations |= duration.0 % 1000 != 0;
        Ok(start.at)
    }

    fn add(&mut self, more: &Self) {
        self.absent |= more.absent;
        self.in_exponent_form |= more.in_exponent_form;
        self.count += more.count;
        self.of_fifteen_digits += more.of_fifteen_digits;
        self.fine_durations |= more.fine_durations;
    }

    fn problem(&self) -> Option<Text> {
        const BEYOND_CHANCE: usize = 8;
        if self.absent {
            return Some(Text::new(
                "it has no Start Time column, so only its durations are used",
                "缺少 Start Time 列，仅使用其中的耗时",
            ));
        }
        let all_rounded = self.fine_durations
            && self.count >= BEYOND_CHANCE
            && self.of_fifteen_digits == self.count;
        (self.in_exponent_form || all_rounded).then(|| {
            Text::new(
                "a spreadsheet has rounded its start times, so only its durations are used; pass the profiler's original file",
                "开始时间已被表格软件舍入，仅使用其中的耗时；请改用 profiler 生成的原始文件",
            )
        })
    }
}
