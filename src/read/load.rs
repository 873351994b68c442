//! Chooses a capture's sources, reads them in parallel and hands them to `assemble`.

use std::path::Path;

use anyhow::{Error, Result};
use clap::ValueEnum;

use super::assemble::{self, Supplements};
use super::database::{self, analysis};
use super::discover::{Capture, FileKind, WHAT_TO_PASS, as_warning};
use super::input::InputFile;
use super::intern::SharedNames;
use super::operators::Operators;
use super::timeline::{Parts, Timeline};
use super::{graph_dump, kernel_table, memory_tables, raw, step_table, trace, traffic};
use crate::base::error::{FileError, file_error};
use crate::base::progress::Progress;
use crate::base::text::{Text, shell_word, text};
use crate::model::tables::Tables;
use crate::model::{Format, Info, Memory, Profile, RoleRule, Roles, Sample, StreamTask, Warning};

/// Which export to read where a capture has both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Source {
    /// The database if there is a sound one, else the text files
    #[default]
    Auto,
    Text,
    Db,
}

#[derive(Clone, Copy, Default)]
pub struct LoadOptions<'a> {
    pub source: Source,
    /// Whether to read the memory tables and the graph dump, which only some checks need.
    pub extras: bool,
    /// The user's rules, which come before the built-in ones.
    pub roles: &'a [RoleRule],
    pub progress: Option<&'a Progress>,
}

impl Source {
    fn prefers_database(self, capture: &Capture) -> bool {
        self != Self::Text && capture.has(FileKind::Database)
    }
}

fn timelines(capture: &Capture, source: Source) -> &[InputFile] {
    capture.all(if source.prefers_database(capture) { FileKind::Database } else { FileKind::Trace })
}

/// A progress bar over the timelines that loading these captures will read.
pub fn progress_over<'a>(
    captures: impl IntoIterator<Item = &'a Capture>,
    source: Source,
) -> Progress {
    let files = captures.into_iter().flat_map(|capture| timelines(capture, source));
    Progress::new(files.map(|file| file.size).sum())
}

/// An estimate of the bytes that loading and analysing a capture takes. The model is about as large
/// as a dense timeline, and the parser's buffers come on top.
pub fn memory_needed(capture: &Capture, source: Source) -> u64 {
    const LEAST_BYTES: u64 = 8 << 20;
    const BUFFER_BYTES: u64 = 64 << 20;
    let tables = capture.files.range(FileKind::KernelTable..FileKind::Raw).flat_map(|(_, it)| it);
    let bytes: u64 =
        timelines(capture, source).iter().chain(tables).map(InputFile::likely_size).sum();
    LEAST_BYTES + bytes + 2 * bytes.min(BUFFER_BYTES)
}

/// What `export` has read of a capture already, so that no file is parsed again.
#[derive(Default)]
pub(super) struct AlreadyRead {
    pub names: SharedNames,
    pub trace: Option<Timeline>,
    pub table: Option<Operators>,
    pub raw: Option<Timeline>,
    /// Every task, and the sampled counters. They may come from other files than the timeline.
    pub listings: Option<(Vec<StreamTask>, Vec<Sample>)>,
}

/// One profile per device of the capture, which nearly always means one.
pub fn load(capture: &Capture, options: LoadOptions) -> Result<Vec<Profile>> {
    load_rest(capture, options, AlreadyRead::default())
}

pub(super) fn load_rest(
    capture: &Capture,
    options: LoadOptions,
    known: AlreadyRead,
) -> Result<Vec<Profile>> {
    let AlreadyRead { names, trace, table, raw, listings } = known;
    let loader = Loader { capture, options, names: &names };
    let read_timeline = || match capture.files.keys().any(|kind| kind.is_analysable()) {
        true => loader.timeline(trace, table),
        false => loader.unparsed(raw),
    };
    let (timeline, supplements) = rayon::join(read_timeline, || loader.supplements());
    let (mut timeline, (supplements, warnings)) = (timeline?, supplements?);
    timeline.warnings.splice(0..0, capture.warnings.iter().cloned());
    timeline.warnings.extend(warnings);
    if let Some(listings) = listings {
        (timeline.device.other_tasks, timeline.device.samples) = listings;
    }
    let (host, device) = (&timeline.host, &timeline.device);
    let nothing = !device.has_tasks()
        && device.overlap.computing.is_empty()
        && device.overlap.communication.is_empty()
        && host.threads().next().is_none()
        && supplements.tables.steps.is_empty()
        && supplements.tables.operations.is_empty();
    if nothing {
        return Err(nothing_usable(capture, &timeline.warnings));
    }
    let (info, roles) = (capture.info.clone(), Roles::new(options.roles));
    Ok(assemble::profiles(info, timeline, supplements, names.into_inner(), &roles))
}

/// The exporter's summaries alone. They are a small part of a capture, and read in no time.
pub fn load_tables(capture: &Capture, source: Source) -> Result<(Info, Tables, Vec<Warning>)> {
    let options = LoadOptions { source, ..LoadOptions::default() };
    let loader = Loader { capture, options, names: &SharedNames::default() };
    let (supplements, losses) = loader.supplements()?;
    let (mut info, mut warnings) =
        (capture.info.clone(), [&capture.warnings[..], &losses].concat());
    if source.prefers_database(capture) {
        let recorded = loader.optional(FileKind::Database, &mut warnings, database::read_info)?;
        assemble::complete_info(&mut info, recorded);
    }
    Ok((info, supplements.tables, warnings))
}

/// A profile that has nothing but such summaries.
pub fn profile_of_tables(tables: Tables) -> Option<Profile> {
    let supplements = Supplements { tables, ..Supplements::default() };
    let (info, timeline, names) = Default::default();
    assemble::profiles(info, timeline, supplements, names, &Roles::new(&[])).pop()
}

struct Loader<'a> {
    capture: &'a Capture,
    options: LoadOptions<'a>,
    names: &'a SharedNames,
}

impl Loader<'_> {
    fn has_text(&self) -> bool {
        self.capture.has(FileKind::Trace) || self.capture.has(FileKind::KernelTable)
    }

    /// For a capture that has raw data at most.
    fn unparsed(&self, decoded: Option<Timeline>) -> Result<Timeline> {
        let decode = || raw::decode(&raw::Side::all(self.capture.every_file()), self.names);
        let decoded = decoded.map_or_else(decode, |decoded| Ok(Some(decoded)))?;
        decoded.filter(|raw| raw.device.has_tasks()).ok_or_else(|| not_exported(self.capture))
    }

    fn timeline(&self, trace: Option<Timeline>, table: Option<Operators>) -> Result<Timeline> {
        let absent = |what: Text| {
            file_error(
                &self.capture.info.path,
                text!("it has no {what} export", "其中没有{what}格式的导出结果", what),
                text!("leave out --source", "请去掉 --source"),
            )
        };
        match (self.options.source, self.capture.first(FileKind::Database)) {
            (Source::Db, None) => Err(absent(text!("database", "数据库"))),
            (Source::Text, Some(_)) if !self.has_text() => Err(absent(text!("text", "文本"))),
            (Source::Text, _) | (_, None) => self.text(trace, table),
            (source, Some(file)) => {
                let timeline = database::read(file, self.names, self.options.extras);
                self.options.progress.inspect(|progress| progress.advance(file.size));
                let sound = timeline.as_ref().is_ok_and(|timeline| timeline.warnings.is_empty());
                if sound || source == Source::Db || !self.has_text() {
                    return timeline;
                }
                let mut text = self.text(trace, table)?;
                let message = Text::new(
                    "the database is damaged, so the text export is used",
                    "数据库已损坏，改用文本格式的导出结果",
                );
                text.warnings.push(Warning::note(&file.path, message));
                Ok(text)
            }
        }
    }

    fn text(&self, trace: Option<Timeline>, table: Option<Operators>) -> Result<Timeline> {
        let (capture, names, parts) = (self.capture, self.names, Parts::ANALYSIS);
        let read_trace =
            || trace::read(capture.all(FileKind::Trace), names, parts, self.options.progress);
        let read_table = || kernel_table::read(capture.all(FileKind::KernelTable), names, parts);
        let (trace, (table, memory)) = rayon::join(
            || trace.map_or_else(read_trace, Ok),
            || rayon::join(|| table.map_or_else(read_table, Ok), || self.memory()),
        );
        let (memory, mut warnings) = memory?;
        let (trace, table) = match (trace, table) {
            (Err(error), Err(_)) => return Err(error),
            (trace, table)
                if !self.capture.has(FileKind::Trace)
                    || !self.capture.has(FileKind::KernelTable) =>
            {
                (trace?, table?)
            }
            (trace, table) => {
                (self.or_warn(trace, &mut warnings)?, self.or_warn(table, &mut warnings)?)
            }
        };
        let table_path = self.capture.first(FileKind::KernelTable).map(|file| file.path.as_path());
        let mut timeline = assemble::join_table(trace, table, table_path, names);
        timeline.warnings.extend(warnings);
        if !memory.samples.is_empty() || !memory.allocations.is_empty() {
            timeline.memory = memory;
        }
        Ok(timeline)
    }

    fn memory(&self) -> Result<(Memory, Vec<Warning>)> {
        let (mut memory, mut warnings) = Default::default();
        if self.options.extras {
            let allocations = self.optional(FileKind::Allocations, &mut warnings, |file| {
                memory_tables::read_allocations(file, self.names)
            })?;
            memory = Memory {
                allocations,
                samples: self.optional(
                    FileKind::MemorySamples,
                    &mut warnings,
                    memory_tables::read_samples,
                )?,
            };
        }
        Ok((memory, warnings))
    }

    /// The source is chosen per kind of data: a text export may carry an `analysis.db`.
    fn supplements(&self) -> Result<(Supplements, Vec<Warning>)> {
        let mut found = Supplements::default();
        let warnings = &mut Vec::new();
        let from_database = self.options.source.prefers_database(self.capture)
            && self.capture.has(FileKind::Analysis);
        let Tables { steps, operations, links } = &mut found.tables;
        if !from_database {
            *steps = self.optional(FileKind::StepTable, warnings, step_table::read)?;
            *operations = self.optional(FileKind::Traffic, warnings, traffic::read)?.operations;
            *links = self.optional(FileKind::Links, warnings, traffic::read)?.links;
        }
        if steps.is_empty() || operations.is_empty() || links.is_empty() {
            let analysis = self.optional(FileKind::Analysis, warnings, analysis::read)?;
            fill(steps, analysis.steps);
            fill(operations, analysis.operations);
            fill(links, analysis.links);
        }
        if self.options.extras {
            found.graph = self.optional(FileKind::Graph, warnings, graph_dump::read)?;
        }
        Ok((found, std::mem::take(warnings)))
    }

    /// Reads a file that the capture can do without.
    fn optional<T: Default>(
        &self,
        kind: FileKind,
        warnings: &mut Vec<Warning>,
        read: impl FnOnce(&InputFile) -> Result<(T, Vec<Warning>)>,
    ) -> Result<T> {
        let Some(file) = self.capture.first(kind) else { return Ok(T::default()) };
        let (value, losses) = self.or_warn(read(file), warnings)?;
        warnings.extend(losses);
        Ok(value)
    }

    /// Turns an unusable file into a warning.
    fn or_warn<T: Default>(&self, result: Result<T>, warnings: &mut Vec<Warning>) -> Result<T> {
        match result {
            Err(error) if error.is::<FileError>() => {
                warnings.push(as_warning(&self.capture.info.path, &error));
                Ok(T::default())
            }
            result => result,
        }
    }
}

fn fill<T>(rows: &mut Vec<T>, fallback: Vec<T>) {
    if rows.is_empty() {
        *rows = fallback;
    }
}

fn not_exported(capture: &Capture) -> Error {
    let path = &capture.info.path;
    if !capture.has(FileKind::Raw) && !capture.has(FileKind::ProfilerInfo) {
        return file_error(
            path,
            text!(
                "it has no trace, kernel table, step table or profiler database",
                "其中没有 trace、kernel 表、step 汇总表或 profiler 数据库"
            ),
            WHAT_TO_PASS,
        );
    }
    let quoted = serde_json::Value::from(path.to_string_lossy());
    let remedy = match capture.info.format {
        Format::Msprof => {
            let path = shell_word(path);
            text!(
                "where CANN is installed, run: msprof --export=on --output={path}",
                "请在装有 CANN 的环境中运行：msprof --export=on --output={path}"
            )
        }
        Format::MindSpore => text!(
            "where CANN is installed, run in Python: from mindspore.profiler.profiler import analyse; analyse({quoted})",
            "请在装有 CANN 的环境中用 Python 运行：from mindspore.profiler.profiler import analyse; analyse({quoted})"
        ),
        _ => text!(
            "where CANN is installed, run in Python: import torch_npu; torch_npu.profiler.profiler.analyse({quoted})",
            "请在装有 CANN 的环境中用 Python 运行：import torch_npu; torch_npu.profiler.profiler.analyse({quoted})"
        ),
    };
    let cause = if capture.has(FileKind::Raw) {
        text!(
            "the capture is unparsed: it has raw data but no exported results",
            "这份采集尚未解析：只有原始数据，没有导出结果"
        )
    } else {
        text!(
            "the capture has no exported results; it may be unparsed",
            "这份采集没有导出结果，可能尚未解析"
        )
    };
    file_error(path, cause, remedy)
}

fn nothing_usable(capture: &Capture, warnings: &[Warning]) -> Error {
    match warnings.iter().find(|warning| warning.damage) {
        Some(warning) => file_error(
            Path::new(&warning.file),
            warning.message.clone(),
            text!(
                "nothing else in the capture is usable; copy or export it again",
                "这份采集中也没有其他可用的数据，请重新拷贝或导出"
            ),
        ),
        None => file_error(
            &capture.info.path,
            text!(
                "it holds no kernels, collectives, steps or host events",
                "其中没有 kernel、通信算子、step 或 Host 侧事件"
            ),
            text!(
                "check that the profiler was running while the program used the device",
                "请确认程序使用设备期间 profiler 处于开启状态"
            ),
        ),
    }
}
