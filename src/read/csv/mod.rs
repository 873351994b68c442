//! The one CSV layer. It reads a table as the profiler wrote it or as a spreadsheet saved it again:
//! any usual separator, decimal mark and header spelling, with title, blank and total rows.

mod dialect;
mod header;
mod number;
mod records;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{Cursor, Read};

use anyhow::Result;
use csv::ByteRecord;

use self::dialect::Dialect;
pub use self::dialect::find_header;
pub use self::header::{Column, Header};
use self::number::{Mark, Numeral};
use super::input::{COPY_AGAIN, InputFile, Stream, peek, unreadable};
use super::intern::{Memo, SharedNames};
use super::limits::Limit;
use crate::base::error::{describe_io, file_error};
use crate::base::text::{counted, escape_invalid, text};
use crate::base::time::{Nanos, Timestamp, parse_micros, parse_plain_micros};
use crate::model::{Name, Warning};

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
        let Self { file, header, dialect, text, .. } = self;
        // Lines are counted only when a message needs one.
        let line_of = |record: &ByteRecord| {
            let offset = record.position().map_or(0, csv::Position::byte);
            file.open_text(None).map(|text| records::line_at(text, offset))
        };
        let (mut count, mut lost) = (0, 0);
        let (mut first_loss, mut first_undecodable, mut cut) = (None, None, None);
        let ending = records::for_each(text, dialect.separator, |record, is_ended| {
            count += 1;
            let row = Row { record, dialect: &dialect, is_undecodable: Cell::new(false) };
            let is_units = count == dialect.leading_rows + 1 && row.has_no_digit();
            if count <= dialect.leading_rows
                || is_units
                || row.is_remark(&header, self.keeps_totals)
            {
                return Ok(());
            }
            if !is_ended && record.len() < header.len() {
                cut = Some(line_of(record)?);
                return Ok(());
            }
            let spills = !self.ends_in_free_text && row.spills(&header);
            match if spills { Err(Rejected::Lacks("layout")) } else { visit(&row) } {
                Ok(()) => {}
                Err(Rejected::Lacks(what)) => {
                    lost += 1;
                    if first_loss.is_none() {
                        first_loss = Some((line_of(record)?, what));
                    }
                }
                Err(Rejected::Ambiguous(value)) => {
                    let line = line_of(record)?;
                    let cause = text!(
                        "line {line}: in {value:?}, the separator may mark decimals or thousands",
                        "第 {line} 行：无法判断 {value:?} 中的分隔符是小数点还是千位分隔符"
                    );
                    let remedy = text!(
                        "save the file without thousands separators, or use the profiler's original",
                        "请在保存时去掉千位分隔符，或使用 profiler 生成的原始文件"
                    );
                    return Err(file_error(&file.path, cause, remedy));
                }
            }
            if row.is_undecodable.get() && first_undecodable.is_none() {
                first_undecodable = Some(line_of(record)?);
            }
            Ok(())
        })?;
        let mut damage = Vec::new();
        if let Some((line, what)) = first_loss {
            let rows = counted(lost, "row");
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
        } else if let Some(line) = cut {
            damage.push(text!("the file is cut off in line {line}", "文件在第 {line} 行被截断"));
        }
        let undecodable = first_undecodable.map(|line| text!(
            "some names are not UTF-8 (first on line {line}), so their bytes are shown as %XX; save the file as UTF-8",
            "部分名称不是 UTF-8 编码（第一处在第 {line} 行），其字节以 %XX 显示；请将文件另存为 UTF-8"
        ));
        let damage = damage.into_iter().map(|message| Warning::damage(&file.path, message));
        Ok(damage.chain(undecodable.map(|message| Warning::note(&file.path, message))).collect())
    }
}

pub struct Row<'a> {
    record: &'a ByteRecord,
    dialect: &'a Dialect,
    /// Set once a cell that is not UTF-8 has been read as text.
    is_undecodable: Cell<bool>,
}

/// A start time, and whether a spreadsheet has rounded it beyond use.
#[derive(Clone, Copy)]
pub struct Moment {
    pub at: Timestamp,
    pub rounded: bool,
}

impl<'a> Row<'a> {
    /// Trimmed, and empty where the column or the value is absent.
    #[inline(always)]
    pub fn bytes(&self, column: Option<Column>) -> &'a [u8] {
        let cell = column.and_then(|column| self.record.get(column.index));
        match trim(cell.unwrap_or_default()) {
            b"N/A" | b"#N/A" | b"n/a" | b"NA" | b"NULL" | b"null" | b"None" | b"NaN" | b"nan"
            | b"-" => &[],
            cell => cell,
        }
    }

    /// Bytes that are not UTF-8 are escaped, and the file gets a warning.
    pub fn text(&self, column: Option<Column>) -> Cow<'a, str> {
        let text = escape_invalid(self.bytes(column));
        if matches!(text, Cow::Owned(_)) {
            self.is_undecodable.set(true);
        }
        text
    }

    pub fn name(&self, column: Option<Column>, memo: &mut Memo<Name>, names: &SharedNames) -> Name {
        memo.get([self.bytes(column)], || names.intern_cell(&self.text(column)))
    }

    /// In the column's base unit: µs for a time and bytes for a size.
    #[inline]
    pub fn number(&self, column: Option<Column>) -> Result<Option<f64>, Rejected> {
        let value = match number::short_decimal(self.bytes(column), self.dialect.mark(column)) {
            None => self.numeral(column)?.and_then(|numeral| numeral.value()),
            value => value,
        };
        Ok(value.zip(column).map(|(value, column)| value * column.scale))
    }

    /// A number with all of its digits, a decimal point and no other separator.
    pub fn digits(&self, column: Option<Column>) -> Result<Option<Cow<'a, [u8]>>, Rejected> {
        Ok(self
            .numeral(column)?
            .filter(|number| number.value().is_some())
            .map(|number| number.digits))
    }

    /// A count or an id, in which any separator can only mark thousands.
    pub fn integer(&self, column: Option<Column>) -> Option<i64> {
        number::integer(self.bytes(column))
    }

    /// An id, of which 4294967295 means "none".
    pub fn id(&self, column: Option<Column>) -> Option<u32> {
        u32::try_from(self.integer(column)?).ok().filter(|&id| id != u32::MAX)
    }

    pub fn duration(&self, column: Option<Column>) -> Result<Option<Nanos>, Rejected> {
        Ok(self.number(column)?.filter(|&micros| micros >= 0.0).map(Nanos::from_micros))
    }

    pub fn moment(&self, column: Option<Column>) -> Result<Option<Moment>, Rejected> {
        let is_usual = column.is_some_and(|it| it.scale == 1.0)
            && self.dialect.mark(column) == Some(Mark::Point);
        if is_usual && let Some(nanos) = parse_plain_micros(self.bytes(column)) {
            return Ok(Some(Moment { at: Timestamp(nanos), rounded: false }));
        }
        let (Some(numeral), Some(column)) = (self.numeral(column)?, column) else {
            return Ok(None);
        };
        let digits = numeral.digits.as_ref();
        let in_unit = |exponent: &[u8]| parse_micros(&[digits, exponent].concat());
        let nanos = match column.scale {
            // Old files give nanoseconds without saying so, and those overflow as microseconds.
            1.0 => parse_micros(digits).or_else(|| in_unit(b"e-3")),
            scale => in_unit(format!("e{}", scale.log10().round()).as_bytes()),
        };
        Ok(nanos.map(|nanos| Moment { at: Timestamp(nanos), rounded: numeral.lost_whole_digits() }))
    }

    fn numeral(&self, column: Option<Column>) -> Result<Option<Numeral<'a>>, Rejected> {
        let cell = self.bytes(column);
        Numeral::parse(cell, self.dialect.mark(column))
            .map_err(|_| Rejected::Ambiguous(self.text(column).into()))
    }

    fn has_no_digit(&self) -> bool {
        !self.record.as_slice().iter().any(u8::is_ascii_digit)
    }

    /// A blank row, a total, a note under the table or a repeat of the header.
    fn is_remark(&self, header: &Header, keeps_totals: bool) -> bool {
        let mut filled =
            self.record.iter().map(trim).enumerate().filter(|(_, cell)| !cell.is_empty());
        let Some((index, first)) = filled.next() else { return true };
        if first[0].is_ascii_digit() {
            return false;
        }
        let alone = filled.next().is_none();
        let gappy = || self.record.iter().any(|cell| trim(cell).is_empty()) || index == 0;
        alone
            || header.is_title_of(index, first)
            || (!keeps_totals && is_total_label(first) && gappy())
    }

    /// Whether it has values beyond the header, as after an unquoted separator.
    fn spills(&self, header: &Header) -> bool {
        // The second byte of a GBK character can be `|`, but no other separator and no quote.
        let may_split_a_character =
            || self.dialect.separator == b'|' && str::from_utf8(self.record.as_slice()).is_err();
        let mut beyond = (header.len()..).map_while(|index| self.record.get(index));
        beyond.any(|cell| !trim(cell).is_empty())
            || (self.record.len() > header.cells && may_split_a_character())
    }
}

fn is_total_label(cell: &[u8]) -> bool {
    const LABELS: [&str; 11] = [
        "total",
        "totals",
        "grand total",
        "subtotal",
        "average",
        "合计",
        "总计",
        "小计",
        "汇总",
        "总和",
        "平均值",
    ];
    // The Chinese labels as Excel saves them. A total must not be counted as one more kernel.
    const IN_GBK: [&[u8]; 6] = [
        b"\xba\xcf\xbc\xc6",
        b"\xd7\xdc\xbc\xc6",
        b"\xd0\xa1\xbc\xc6",
        b"\xbb\xe3\xd7\xdc",
        b"\xd7\xdc\xba\xcd",
        b"\xc6\xbd\xbe\xf9\xd6\xb5",
    ];
    let colons = [&b":"[..], "：".as_bytes(), b"\xa3\xba"];
    let is_label = || {
        let cell = colons.iter().find_map(|colon| cell.strip_suffix(*colon)).unwrap_or(cell);
        LABELS.iter().any(|label| label.as_bytes().eq_ignore_ascii_case(cell))
            || IN_GBK.contains(&cell)
    };
    // Most rows are settled by their first letter.
    cell.len() <= 16
        && (!cell[0].is_ascii() || b"tgsa".contains(&cell[0].to_ascii_lowercase()))
        && is_label()
}

/// Removes ASCII and no-break spaces, and the end-of-file mark of DOS editors.
#[inline(always)]
fn trim(cell: &[u8]) -> &[u8] {
    let is_plain = |byte: Option<&u8>| byte.is_none_or(u8::is_ascii_graphic);
    if is_plain(cell.first()) && is_plain(cell.last()) { cell } else { trim_spaces(cell) }
}

fn trim_spaces(mut cell: &[u8]) -> &[u8] {
    while let [0xc2, 0xa0, rest @ ..] | [rest @ .., 0xc2, 0xa0] | [rest @ .., 0x1a] =
        cell.trim_ascii()
    {
        cell = rest;
    }
    cell.trim_ascii()
}
