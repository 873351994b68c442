//! Loads the CSV files of an export, which hold totals but no timeline.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::locate::file_name;
use super::{Options, open_text, unreadable};
use crate::error::file_error;
use crate::simulator::model::{CoreName, Ticks, Warnings};
use crate::simulator::pipe::Pipe;
use crate::simulator::soc::{Clock, Family, Soc};
use crate::simulator::source::{Frame, SourceMap};
use crate::text::{counted, text};

const REMEDY: &str = "pass the *_instr_exe.csv of a simulator export, or better its dump";

pub struct Totals {
    pub path: PathBuf,
    pub clock: Clock,
    pub cores: Vec<CoreTotals>,
    pub warnings: Warnings,
}

pub struct CoreTotals {
    pub name: CoreName,
    pub instructions: Vec<InstructionTotal>,
    /// The user's own lines, each with its executions and cycles.
    pub lines: Vec<(Frame, u64, Ticks)>,
}

pub struct InstructionTotal {
    pub mnemonic: String,
    pub pc: u64,
    pub pipe: Pipe,
    pub count: u64,
    pub cycles: Ticks,
}

pub fn is_instruction_table(name: &str) -> bool {
    CoreName::split(name).is_some_and(|(_, rest)| rest.starts_with("_instr_exe"))
        && name.ends_with(".csv")
}

pub fn read(folder: &Path, files: &[PathBuf], options: &Options) -> Result<Totals> {
    let mut warnings = Warnings::default();
    let mut source = SourceMap::default();
    source.library_prefixes.clone_from(&options.library_prefixes);
    // Of several exports into one folder, the one with the latest stamp comes last and wins.
    let name_of = |file| CoreName::split(&file_name(file)).map(|(name, _)| name);
    let files: BTreeMap<CoreName, &PathBuf> =
        files.iter().map(|file| (name_of(file).unwrap_or_default(), file)).collect();
    let mut cores = Vec::new();
    for (name, file) in files {
        let columns = ["instr", "addr", "pipe", "call_count", "cycles"];
        let instructions =
            rows(file, columns, &mut warnings, |[instr, addr, pipe, count, cycles]| {
                Some(InstructionTotal {
                    mnemonic: instr.to_owned(),
                    pc: quantity(addr)?,
                    pipe: Pipe::named(pipe.as_bytes())?,
                    count: quantity(count)?,
                    cycles: quantity(cycles)? as Ticks,
                })
            })?;
        let code = file.with_file_name(file_name(file).replace("_instr_exe", "_code_exe"));
        let mut lines = Vec::new();
        if code != *file && code.is_file() {
            lines =
                rows(&code, ["code", "call_count", "cycles"], &mut warnings, |[at, n, cycles]| {
                    Some((Frame::parse(at)?, quantity(n)?, quantity(cycles)? as Ticks))
                })?;
        }
        lines.retain(|(frame, ..)| source.is_own(frame));
        if instructions.is_empty() {
            return Err(file_error(file, "has no readable row", REMEDY));
        }
        cores.push(CoreTotals { name, instructions, lines });
    }
    options.select(&mut cores, |core| core.name, folder)?;
    let message = text!(
        "CSV files have no timeline, and their cycles include time spent queued; pass the dump \
         or trace.json to find what bounds the kernel",
        "CSV 不含时间线，其 cycles 包含排队时间；如需定位瓶颈，请提供 dump 或 trace.json"
    );
    warnings.note(folder, message);
    // Every figure stays in cycles, so an assumed clock deserves no warning.
    let clock = options.clock(&Soc::typical(Family::A2), folder, &mut Warnings::default());
    Ok(Totals { path: folder.to_owned(), clock, cores, warnings })
}

/// A count, which older exports write as `12.0`.
fn quantity(text: &str) -> Option<u64> {
    let value: f64 = text.parse().ok()?;
    ((0.0..1e14).contains(&value) && value.fract() == 0.0).then_some(value as u64)
}

/// Parses the named columns of each row, and warns of the rows that `parse` refuses.
fn rows<T, const N: usize>(
    file: &Path,
    columns: [&str; N],
    warnings: &mut Warnings,
    parse: impl Fn([&str; N]) -> Option<T>,
) -> Result<Vec<T>> {
    let mut bytes = Vec::new();
    io::copy(&mut open_text(file)?, &mut bytes).map_err(|cause| unreadable(file, cause))?;
    let text = String::from_utf8_lossy(&bytes);
    let mut table = [b',', b';', b'\t'].into_iter().find_map(|delimiter| {
        let mut csv = csv::ReaderBuilder::new();
        csv.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut records = csv.from_reader(text.as_bytes()).into_records().flatten();
        let positions = records.find_map(|header| {
            let position = |name: &&str| header.iter().position(|h| h.eq_ignore_ascii_case(name));
            columns.iter().map(position).collect::<Option<Vec<usize>>>()
        })?;
        Some((positions, records))
    });
    let Some((positions, records)) = &mut table else {
        let cause = format!("has no header with the columns {}", columns.join(", "));
        return Err(file_error(file, cause, REMEDY));
    };
    let (mut parsed, mut count) = (Vec::new(), 0);
    for record in records.filter(|record| record.iter().any(|cell| !cell.is_empty())) {
        match parse(std::array::from_fn(|i| record.get(positions[i]).unwrap_or_default())) {
            Some(row) => parsed.push(row),
            None => count += 1,
        }
    }
    if count > 0 {
        let rows = counted(count, "unreadable row");
        let message =
            text!("skipped {rows}; export it again", "{count} 行无法解析，已跳过；请重新导出");
        warnings.damage(file, message);
    }
    Ok(parsed)
}
