//! The one CSV layer. It reads a table as the profiler wrote it or as a spreadsheet saved it again:
//! any usual separator, decimal mark and header spelling, with title, blank and total rows.

mod dialect;
mod header;
mod number;
mod records;
mod row;
#[cfg(test)]
mod tests;

use std::io::{Cursor, Read};
use std::mem::take;

use anyhow::Result;
use rayon::prelude::*;

use self::dialect::Dialect;
pub use self::dialect::find_header;
pub use self::header::{Column, Header};
use self::records::Record;
pub use self::row::Row;
use super::input::{COPY_AGAIN, InputFile, Stream, peek, unreadable};
use super::limits::Limit;
use crate::base::error::{describe_io, file_error};
use crate::base::text::{counted, text};
use crate::model::Warning;

/// How much of a file's start is searched for its header and its way of writing numbers.
pub const SAMPLE_BYTES: u64 = 64 << 10;

pub struct CsvFile {
    file: InputFile,
    pub header: Header,
    dialect: Dialect,
    text: Stream<'static>,
    ends_in_free_text: bool,
    /// Whether rows such as `Average` are data, as they are in the profiler's summary tables.
    pub keeps_totals: bool,
}

/// Why a row was not used.
pub enum Rejected {
    /// It lacks the named value, or has something else in its place.
    Lacks(&'static str),
    /// The file does not show whether this number's separator marks decimals or thousands.
    Ambiguous(String),
}

impl CsvFile {
    /// The header is the first row that has every column of `required` (see [`Header::find`]).
    pub fn open(file: &InputFile, required: &[&str]) -> Result<Self> {
        let failed = |cause| unreadable(&file.path, &cause);
        let (sample, rest) = peek(file.open_text(None)?, SAMPLE_BYTES).map_err(failed)?;
        if sample.trim_ascii().is_empty() {
            return Err(file_error(&file.path, text!("the file is empty", "文件为空"), COPY_AGAIN));
        }
        let Some((header, dialect)) = find_header(&sample, required) else {
            let names = required.iter().map(|aliases| aliases.split('|').next().unwrap_or(aliases));
            let names = names.collect::<Vec<_>>().join(", ");
            let cause =
                text!("no header row has the columns {names}", "找不到包含 {names} 这些列的表头");
            let remedy = text!(
                "restore the header that the profiler wrote, and save the file as UTF-8",
                "请恢复 profiler 写出的表头，并将文件保存为 UTF-8"
            );
            return Err(file_error(&file.path, cause, remedy));
        };
        Ok(Self {
            file: file.clone(),
            header,
            dialect,
            text: Box::new(Cursor::new(sample).chain(rest)),
            ends_in_free_text: false,
            keeps_totals: false,
        })
    }

    /// Accepts rows that run past the header, for a last column that its writer does not escape.
    pub fn ending_in_free_text(self) -> Self {
        Self { ends_in_free_text: true, ..self }
    }

    /// Calls `visit` on each data row, and returns a warning for whatever could not be used.
    pub fn for_each_row(
        self,
        mut visit: impl FnMut(&Row) -> Result<(), Rejected>,
    ) -> Result<Vec<Warning>> {
        self.read(|layout, records, before| {
            let mut rows = Rows { layout, records, before, flaws: Flaws::default() };
            rows.for_each(&mut visit);
            rows.flaws
        })
    }

    /// The same on all threads: `read` makes something of each run of rows, and `absorb` gets
    /// those in the file's order.
    pub fn map_runs<T: Send>(
        self,
        read: impl Fn(&mut Rows) -> T + Sync,
        mut absorb: impl FnMut(T),
    ) -> Result<Vec<Warning>> {
        const RUN: usize = 256;
        self.read(|layout, records, before| {
            let read_run = |(nth, records): (usize, &[Record])| {
                let mut rows =
                    Rows { layout, records, before: before + nth * RUN, flaws: Flaws::default() };
                (read(&mut rows), rows.flaws)
            };
            let runs = records.par_chunks(RUN).enumerate();
            let (parts, flaws): (Vec<_>, Vec<_>) = runs.map(read_run).unzip();
            parts.into_iter().for_each(&mut absorb);
            flaws.into_iter().fold(Flaws::default(), Flaws::then)
        })
    }

    /// `visit` gets each batch, and the number of rows before it.
    fn read(
        self,
        mut visit: impl FnMut(&Layout, &[Record], usize) -> Flaws,
    ) -> Result<Vec<Warning>> {
        let Self { file, header, dialect, text, ends_in_free_text, keeps_totals } = self;
        let layout = Layout { header, dialect, ends_in_free_text, keeps_totals };
        // Lines are counted only when a message needs one.
        let line_at = |offset: u64| file.open_text(None).map(|text| records::line_at(text, offset));
        let (mut count, mut flaws) = (0, Flaws::default());
        let ending = records::for_each_batch(text, layout.dialect.separator, |records| {
            flaws = take(&mut flaws).then(visit(&layout, records, count));
            count += records.len();
            let Some((offset, value)) = &flaws.ambiguous else { return Ok(()) };
            let line = line_at(*offset)?;
            let cause = text!(
                "line {line}: in {value:?}, the separator may mark decimals or thousands",
                "第 {line} 行：无法判断 {value:?} 中的分隔符是小数点还是千位分隔符"
            );
            let remedy = text!(
                "save the file without thousands separators, or use the profiler's original",
                "请在保存时去掉千位分隔符，或使用 profiler 生成的原始文件"
            );
            Err(file_error(&file.path, cause, remedy))
        })?;
        let mut damage = Vec::new();
        if let Some((offset, what)) = flaws.first_loss {
            let (line, lost, rows) = (line_at(offset)?, flaws.lost, counted(flaws.lost, "row"));
            damage.push(text!(
                "{rows} could not be used; the first, on line {line}, has no valid {what}",
                "有 {lost} 行无法使用；第一处在第 {line} 行，缺少有效的 {what}"
            ));
        }
        if let Err(cause) = ending {
            if let Some(limit) = Limit::behind(&cause) {
                return Err(limit.refuse(&file.path));
            }
            let cause = describe_io(&cause);
            damage.push(text!("reading stopped early: {cause}", "读取提前中止：{cause}", cause));
        } else if let Some(line) = flaws.cut.map(line_at).transpose()? {
            damage.push(text!("the file is cut off in line {line}", "文件在第 {line} 行被截断"));
        }
        let undecodable = flaws.first_undecodable.map(line_at).transpose()?.map(|line| text!(
            "some names are not UTF-8 (first on line {line}), so their bytes are shown as %XX; save the file as UTF-8",
            "部分名称不是 UTF-8 编码（第一处在第 {line} 行），其字节以 %XX 显示；请将文件另存为 UTF-8"
        ));
        let damage = damage.into_iter().map(|message| Warning::damage(&file.path, message));
        Ok(damage.chain(undecodable.map(|message| Warning::note(&file.path, message))).collect())
    }
}

/// What tells a row of data from any other.
struct Layout {
    header: Header,
    dialect: Dialect,
    ends_in_free_text: bool,
    keeps_totals: bool,
}

/// What is wrong with some rows, which go by their byte offsets.
#[derive(Default)]
struct Flaws {
    lost: usize,
    first_loss: Option<(u64, &'static str)>,
    first_undecodable: Option<u64>,
    cut: Option<u64>,
    ambiguous: Option<(u64, String)>,
}

impl Flaws {
    fn then(self, later: Self) -> Self {
        Self {
            lost: self.lost + later.lost,
            first_loss: self.first_loss.or(later.first_loss),
            first_undecodable: self.first_undecodable.or(later.first_undecodable),
            cut: later.cut.or(self.cut),
            ambiguous: self.ambiguous.or(later.ambiguous),
        }
    }
}

/// A run of a file's rows.
pub struct Rows<'a> {
    layout: &'a Layout,
    records: &'a [Record],
    /// How many rows come before them.
    before: usize,
    flaws: Flaws,
}

impl Rows<'_> {
    /// Visits those that hold data.
    pub fn for_each(&mut self, mut visit: impl FnMut(&Row) -> Result<(), Rejected>) {
        let (Layout { header, dialect, ends_in_free_text, keeps_totals }, flaws) =
            (self.layout, &mut self.flaws);
        for ((record, is_ended), number) in self.records.iter().zip(self.before..) {
            let (row, offset) =
                (Row::new(record, dialect), record.position().map_or(0, csv::Position::byte));
            let is_units = number == dialect.leading_rows && row.has_no_digit();
            if number < dialect.leading_rows || is_units || row.is_remark(header, *keeps_totals) {
                continue;
            }
            if !is_ended && record.len() < header.len() {
                flaws.cut = Some(offset);
                continue;
            }
            let spills = !ends_in_free_text && row.spills(header);
            match if spills { Err(Rejected::Lacks("layout")) } else { visit(&row) } {
                Ok(()) => {}
                Err(Rejected::Lacks(what)) => {
                    flaws.lost += 1;
                    flaws.first_loss.get_or_insert((offset, what));
                }
                Err(Rejected::Ambiguous(value)) => {
                    flaws.ambiguous = Some((offset, value));
                    return;
                }
            }
            if row.is_undecodable.get() {
                flaws.first_undecodable.get_or_insert(offset);
            }
        }
    }
}
