//! `export`: every result table as CSV, and timelines that open.
//!
//! [`Sources`] reads a capture, `types` declares the tables and `render` writes them. `trace` draws
//! the same profile that the advisor analyses.

mod devices;
mod filter;
mod render;
mod report;
mod selection;
mod sheet;
pub mod trace;
mod types;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};

pub use self::devices::Devices;
use self::filter::Filter;
pub use self::report::Report;
use self::report::{ExportedTable, Outputs, Skipped};
use self::selection::Selection;
pub use self::selection::{ALL, sheet};
pub use self::sheet::Sheet;
use self::trace::TraceExport;
use crate::base::error::{file_error, is_usage_error};
use crate::base::text::{Language, Phrase, Text, text};
use crate::model::Warning;
use crate::output::console;
use crate::output::terminal::{BOLD, paint};
use crate::read::sources::Sources;
pub use crate::read::sources::TableSource;
use crate::read::{Capture, Discovery, FileKind, as_warning, discover};

pub struct Request {
    pub project: PathBuf,
    pub devices: Devices,
    pub types: Vec<String>,
    /// Whether `all` is every type in a file of its own.
    pub split: bool,
    pub delivery: Delivery,
    pub output: Option<PathBuf>,
    pub source: TableSource,
    pub trace: trace::Options,
    pub strict: bool,
    pub language: Language,
}

/// Where the tables go. A trace is a file, unless it is only listed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Files,
    Terminal,
    /// In the report.
    Values,
    /// Only their sources are looked up.
    Listing,
}

pub fn export(request: &Request) -> Result<Report> {
    let project = request.project.as_path();
    let beside = if project.is_dir() { project } else { project.parent().unwrap_or(project) };
    let mut outputs = Outputs::new(request.output.as_deref().unwrap_or(beside).to_owned());
    let Discovery { mut captures, warnings } = discover(project)?;
    outputs.warnings.extend(warnings);
    outputs.protect(captures.iter().flat_map(Capture::every_file).map(|file| file.path.as_path()));

    let selection = Selection::new(&request.types, request.split, &captures)?;
    let is_listing = request.delivery == Delivery::Listing;
    let has_tables = is_listing || selection.combined || !selection.tables.is_empty();
    let draws = selection.trace && !is_listing;
    request.trace.check_ranks(&captures)?;
    captures.retain(|capture| has_tables || request.trace.takes_rank_of(capture));
    let captures = open(captures, request.source, draws);

    let chosen = if has_tables { table_devices(request, &captures)? } else { BTreeSet::new() };
    let has_titles = chosen.len() > 1 || selection.combined || selection.tables.len() > 1;
    let needs_trace = selection.required.contains(trace::NAME);
    // A trace that was not asked for by name may fail without failing the tables.
    let or_warn = |result: Result<()>, outputs: &mut Outputs| match result {
        Err(error) if !needs_trace && !is_usage_error(&error) => {
            outputs.warnings.push(Warning { damage: false, ..as_warning(project, &error) });
            Ok(())
        }
        result => result,
    };
    let mut traces = None;
    if draws && (needs_trace || captures.iter().any(|sources| sources.timeline().is_some())) {
        let planned = TraceExport::new(request, &captures).map(|it| traces = Some(it));
        or_warn(planned, &mut outputs)?;
    }
    for mut sources in captures {
        let devices = Vec::from_iter(sources.devices.intersection(&chosen).copied());
        let filters = Filter::all(&sources, &devices, request)?;
        for device in devices {
            let (delivery, language, filter) =
                (request.delivery, request.language, filters.get(&device));
            DeviceTables { sources: &sources, device, filter, delivery, language, has_titles }
                .run(&selection, &mut outputs)?;
        }
        let is_used = !sources.devices.is_disjoint(&chosen)
            || traces.as_ref().is_some_and(|it| it.draws(&sources));
        let drawn = traces.as_mut().map_or(Ok(()), |traces| traces.add(&mut sources, &mut outputs));
        outputs.warnings.extend(sources.into_warnings().into_iter().filter(|_| is_used));
        or_warn(drawn, &mut outputs)?;
    }
    or_warn(traces.map_or(Ok(()), |traces| traces.finish(&mut outputs)), &mut outputs)?;
    if !is_listing {
        ensure_data(request, &selection, &outputs)?;
    }
    outputs.finish(request.strict)
}

/// Finding a capture's devices may take its trace. Parsed traces are kept for the export, unless
/// together they would take too much memory.
fn open(captures: Vec<Capture>, source: TableSource, draws: bool) -> Vec<Sources> {
    const KEPT_TRACE_BYTES: u64 = 256 << 20;
    let traces = captures.iter().flat_map(|capture| capture.all(FileKind::Trace));
    let forgets =
        captures.len() > 1 && traces.map(|file| file.size).sum::<u64>() > KEPT_TRACE_BYTES;
    let open = |capture| {
        let mut sources = Sources::new(capture, source, draws);
        if forgets {
            sources.forget_trace();
        }
        sources
    };
    captures.into_iter().map(open).collect()
}

fn table_devices(request: &Request, captures: &[Sources]) -> Result<BTreeSet<u32>> {
    let lists_all = request.delivery == Delivery::Listing && request.devices == Devices::Sole;
    let wanted = if lists_all { Devices::All } else { request.devices };
    let captures = Vec::from_iter(captures);
    let chosen = devices::choose(wanted, &captures, &request.project)?;
    devices::ensure_distinct(&chosen, &captures)?;
    Ok(chosen)
}

/// Fails if a type that was named has no data, or if nothing has any.
fn ensure_data(request: &Request, selection: &Selection, outputs: &Outputs) -> Result<()> {
    let is_lacking = |skipped: &&Skipped| {
        selection.required.contains(&skipped.name)
            && !outputs.tables.iter().any(|table| table.name == skipped.name)
    };
    if let Some(Skipped { name, reason, .. }) = outputs.skipped.iter().find(is_lacking) {
        let remedy = Text::new(
            reason.en.trim_start_matches(NO_DATA.0),
            reason.zh.trim_start_matches(NO_DATA.1),
        );
        return Err(no_data(
            request,
            outputs,
            text!("it has no {name} data", "没有 {name} 数据"),
            remedy,
        ));
    }
    if outputs.tables.is_empty() && outputs.traces.is_empty() {
        let remedy = text!(
            "run --list to see the collection option that each type needs",
            "可用 --list 查看各类型所需的采集选项"
        );
        return Err(no_data(
            request,
            outputs,
            text!("it has data for none of the types", "所选类型都没有数据"),
            remedy,
        ));
    }
    Ok(())
}

const NO_DATA: Phrase = Phrase("no data: ", "没有数据：");

/// Damage is a likelier reason than a collection option.
fn no_data(request: &Request, outputs: &Outputs, cause: Text, remedy: Text) -> Error {
    match outputs.damage() {
        Some(damage) => {
            let damage = damage.text();
            let cause = text!(
                "{cause} that can be read\n  {damage}",
                "{cause}可供读取\n  {damage}",
                cause,
                damage
            );
            file_error(
                &request.project,
                cause,
                text!(
                    "if the data is not there either, {remedy}",
                    "如果该文件中也没有这类数据，{remedy}",
                    remedy
                ),
            )
        }
        None if request.source != TableSource::Auto => {
            let cause = text!("{cause} in the chosen source", "在指定的数据源中，{cause}", cause);
            file_error(
                &request.project,
                cause,
                text!("leave out --source, or {remedy}", "请去掉 --source；或者，{remedy}", remedy),
            )
        }
        None => file_error(&request.project, cause, remedy),
    }
}

/// The tables of one device.
struct DeviceTables<'a> {
    sources: &'a Sources,
    device: u32,
    filter: Option<&'a Filter>,
    delivery: Delivery,
    language: Language,
    has_titles: bool,
}

impl<'a> DeviceTables<'a> {
    fn run(&self, selection: &Selection, outputs: &mut Outputs) -> Result<()> {
        if selection.combined {
            let legacy = types::LEGACY.iter().filter_map(|kind| self.prepare(kind.name, outputs));
            let sheets = legacy.collect();
            self.deliver("all_data", sheets, true, outputs)?;
        }
        for name in &selection.tables {
            let sheets = self.prepare(name, outputs).into_iter().collect();
            self.deliver(name, sheets, false, outputs)?;
        }
        if selection.trace && self.delivery == Delivery::Listing {
            self.list_trace(outputs);
        }
        Ok(())
    }

    fn skip(&self, name: &str, Phrase(en, zh): Phrase, outputs: &mut Outputs) {
        let reason = Text::new([NO_DATA.0, en].concat(), [NO_DATA.1, zh].concat());
        outputs.skipped.push(Skipped { name: name.to_owned(), device: self.device, reason });
    }

    fn record(&self, name: &str, source: &Path, columns: Vec<String>) -> ExportedTable {
        let (name, source) = (name.to_owned(), source.display().to_string());
        ExportedTable {
            name,
            device: self.device,
            source,
            columns,
            row_count: None,
            file: None,
            rows: None,
        }
    }

    fn prepare(&self, name: &str, outputs: &mut Outputs) -> Option<(ExportedTable, Sheet<'a>)> {
        let sheet = selection::filtered_sheet(name, self.sources, self.device, self.filter);
        let sheet = sheet.map_err(|remedy| self.skip(name, remedy, outputs)).ok()?;
        if self.filter.is_some() && !sheet.is_filtered {
            let message = text!(
                "{name} covers the whole capture: --step, --from and --to apply to tasks and calls only",
                "{name} 覆盖整份采集：--step、--from 和 --to 只作用于任务和调用"
            );
            outputs.warnings.push(Warning::note(&sheet.origin, message));
        }
        Some((self.record(name, &sheet.origin, sheet.headers.clone()), sheet))
    }

    fn list_trace(&self, outputs: &mut Outputs) {
        match self.sources.timeline() {
            Some(source) => outputs.tables.push(self.record(trace::NAME, source, Vec::new())),
            None => self.skip(
                trace::NAME,
                Phrase("collect with msprof --task-time=on", "请用 msprof --task-time=on 采集"),
                outputs,
            ),
        }
    }

    /// In a `combined` file, each table follows a line with its name and precedes an empty one.
    fn deliver(
        &self,
        stem: &str,
        sheets: Vec<(ExportedTable, Sheet)>,
        combined: bool,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let (mut records, sheets): (Vec<ExportedTable>, Vec<Sheet>) = sheets.into_iter().unzip();
        let mut parts = records.iter_mut().zip(sheets).peekable();
        match self.delivery {
            Delivery::Files if parts.peek().is_some() => {
                let file = outputs.stage(&format!("{stem}_{}.csv", self.device), |out| {
                    parts.try_for_each(|(record, sheet)| {
                        if combined {
                            writeln!(out, "{}", record.name)?;
                        }
                        record.row_count = Some(render::csv(sheet, out)?);
                        Ok(out.write_all(if combined { b"\n" } else { b"" })?)
                    })
                })?;
                records.iter_mut().for_each(|record| record.file = Some(file.clone()));
            }
            Delivery::Terminal => {
                for (index, (record, sheet)) in (outputs.tables.len()..).zip(parts) {
                    if self.has_titles {
                        let title = paint(
                            BOLD,
                            &format!(
                                "{}{} {}",
                                record.name,
                                self.language.pick(", device", "，设备"),
                                self.device
                            ),
                        );
                        console::print(&format!("{}{title}\n", if index > 0 { "\n" } else { "" }))?;
                    }
                    record.row_count = Some(render::print(sheet)?);
                }
            }
            Delivery::Values => {
                for (record, sheet) in parts {
                    record.row_count = Some(render::json(sheet, record.rows.insert(Vec::new()))?);
                }
            }
            Delivery::Files | Delivery::Listing => {}
        }
        outputs.tables.append(&mut records);
        Ok(())
    }
}
