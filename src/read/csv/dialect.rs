//! Works out from a file's start how it was saved.

use csv::ByteRecord;

use super::header::{Column, Header};
use super::number::Mark;
use super::records;

/// How many rows may stand above the header.
const TITLE_ROWS: usize = 32;

pub struct Dialect {
    pub(super) separator: u8,
    /// By column; `None` if no number shows it.
    marks: Vec<Option<Mark>>,
    /// The header and the titles above it.
    pub(super) leading_rows: usize,
}

impl Dialect {
    #[inline]
    pub(super) fn mark(&self, column: Option<Column>) -> Option<Mark> {
        *self.marks.get(column?.index)?
    }
}

/// The first row that, under some separator, has all of the `required` columns.
pub fn find_header(sample: &[u8], required: &[&str]) -> Option<(Header, Dialect)> {
    b",;\t|".iter().find_map(|&separator| {
        let mut rows = records::reader(sample, separator).into_byte_records().flatten();
        let headers = rows.by_ref().take(TITLE_ROWS).map(|row| Header::new(&row));
        let (header, leading_rows) = headers
            .zip(1..)
            .find(|(header, _)| required.iter().all(|column| header.find(column).is_some()))?;
        let marks = decimal_marks(&header, &Vec::from_iter(rows), separator);
        Some((header, Dialect { separator, marks, leading_rows }))
    })
}

/// Each column's own numbers decide, and else those of the others, if they agree. A timestamp's
/// point says nothing about a comma elsewhere: spreadsheets keep timestamps as text.
fn decimal_marks(header: &Header, records: &[ByteRecord], separator: u8) -> Vec<Option<Mark>> {
    const TIMESTAMP_DIGITS: usize = 11;
    let cells = |index: usize| {
        records.iter().filter_map(move |record| record.get(index)).map(super::row::trim)
    };
    let has_comma = |index| cells(index).any(|cell| cell.contains(&b','));
    if separator == b',' && !header.measurements().any(has_comma) {
        return vec![Some(Mark::Point); header.len()];
    }
    let mut marks = vec![None; header.len()];
    let mut witnessed = Vec::new();
    for index in header.measurements() {
        if let Some((cell, mark)) =
            cells(index).find_map(|cell| Some((cell, Mark::shown_by(cell)?)))
        {
            marks[index] = Some(mark);
            let is_timestamp =
                cell.iter().take_while(|byte| byte.is_ascii_digit()).count() >= TIMESTAMP_DIGITS;
            witnessed.push((is_timestamp, mark));
        }
    }
    let commas_elsewhere =
        header.measurements().any(|index| marks[index].is_none() && has_comma(index));
    witnessed
        .retain(|&(is_timestamp, mark)| !(is_timestamp && mark == Mark::Point && commas_elsewhere));
    let agreed = witnessed
        .first()
        .map(|&(_, mark)| mark)
        .filter(|&first| witnessed.iter().all(|&(_, mark)| mark == first));
    marks.into_iter().map(|mark| mark.or(agreed)).collect()
}
