//! Loads the CSV files of an export, which hold totals but no timeline.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Options;
use super::locate::file_name;
use crate::base::error::file_error;
use crate::base::text::{Phrase, text};
use crate::commands::simulator::model::{CoreName, Ticks, Warnings};
use crate::commands::simulator::pipe::Pipe;
use crate::commands::simulator::soc::{Clock, Family, Soc};
use crate::commands::simulator::source::{Frame, SourceMap};
use crate::read::{CsvFile, InputFile, Rejected};

const REMEDY: Phrase = Phrase(
    "pass the *_instr_exe.csv of a simulator export, or better its dump",
    "请指定仿真导出的 *_instr_exe.csv，最好直接指定 dump",
);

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
        let instructions = instructions(file, &mut warnings)?;
        let code = file.with_file_name(file_name(file).replace("_instr_exe", "_code_exe"));
        let has_lines = code != *file && code.is_file();
        let mut lines = if has_lines { lines(&code, &mut warnings)? } else { Vec::new() };
        lines.retain(|(frame, ..)| source.is_own(frame));
        if instructions.is_empty() {
            return Err(file_error(
                file,
                text!("has no readable row", "没有可读取的数据行"),
                REMEDY,
            ));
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

fn instructions(file: &Path, warnings: &mut Warnings) -> Result<Vec<InstructionTotal>> {
    rows(file, ["instr", "pipe"], ["addr", "call_count", "cycles"], warnings, |texts, figures| {
        let ([mnemonic, pipe], [pc, count, cycles]) = (texts, figures);
        let pipe = Pipe::named(pipe.as_bytes()).ok_or(Rejected::Lacks("pipe"))?;
        Ok(InstructionTotal { mnemonic, pc, pipe, count, cycles: cycles as Ticks })
    })
}

fn lines(file: &Path, warnings: &mut Warnings) -> Result<Vec<(Frame, u64, Ticks)>> {
    rows(file, ["code"], ["call_count", "cycles"], warnings, |[code], [count, cycles]| {
        Ok((Frame::parse(&code).ok_or(Rejected::Lacks("code"))?, count, cycles as Ticks))
    })
}

/// Hands `parse` the named columns of text and of counts in each row.
fn rows<T, const TEXTS: usize, const COUNTS: usize>(
    file: &Path,
    texts: [&str; TEXTS],
    counts: [&'static str; COUNTS],
    warnings: &mut Warnings,
    parse: impl Fn([String; TEXTS], [u64; COUNTS]) -> Result<T, Rejected>,
) -> Result<Vec<T>> {
    // The vendor does not escape the quotes of a detail in JSON.
    let required = [&texts[..], &counts[..]].concat();
    let csv = CsvFile::open(&InputFile::on_disk(file)?, &required)?.ending_in_free_text();
    let texts = texts.map(|name| csv.header.find(name));
    let counts = counts.map(|name| (name, csv.header.find(name)));
    let mut parsed = Vec::new();
    let damage = csv.for_each_row(|row| {
        let mut figures = [0; COUNTS];
        for (figure, (name, column)) in figures.iter_mut().zip(counts) {
            let value = row.integer(column).and_then(|value| value.try_into().ok());
            *figure = value.ok_or(Rejected::Lacks(name))?;
        }
        parsed.push(parse(texts.map(|column| row.text(column).into()), figures)?);
        Ok(())
    })?;
    damage.into_iter().for_each(|warning| warnings.add(warning));
    Ok(parsed)
}
