//! One row of a table, and its cells as numbers, times and names.

use std::borrow::Cow;
use std::cell::Cell;

use csv::ByteRecord;

use super::dialect::Dialect;
use super::number::{self, Mark, Numeral};
use super::{Column, Header, Rejected};
use crate::base::text::escape_invalid;
use crate::base::time::{Nanos, Timestamp, parse_micros, parse_plain_micros};
use crate::model::Name;
use crate::read::intern::{Memo, SharedNames};

pub struct Row<'a> {
    record: &'a ByteRecord,
    dialect: &'a Dialect,
    /// Set once a cell that is not UTF-8 has been read as text.
    pub(super) is_undecodable: Cell<bool>,
}

/// A start time, and whether a spreadsheet has rounded it beyond use.
#[derive(Clone, Copy)]
pub struct Moment {
    pub at: Timestamp,
    pub rounded: bool,
}

impl<'a> Row<'a> {
    pub(super) fn new(record: &'a ByteRecord, dialect: &'a Dialect) -> Self {
        Self { record, dialect, is_undecodable: Cell::new(false) }
    }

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

    pub(super) fn has_no_digit(&self) -> bool {
        !self.record.as_slice().iter().any(u8::is_ascii_digit)
    }

    /// A blank row, a total, a note under the table or a repeat of the header.
    pub(super) fn is_remark(&self, header: &Header, keeps_totals: bool) -> bool {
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
    pub(super) fn spills(&self, header: &Header) -> bool {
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
pub(super) fn trim(cell: &[u8]) -> &[u8] {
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
