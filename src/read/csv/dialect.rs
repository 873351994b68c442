//! Works out from a file's start how it was saved.

use super::header::{Column, Header};
use super::number::Mark;
use super::records::{Record, Records};

/// How many rows may stand above the header.
const TITLE_ROWS: usize = 32;

pub struct Dialect {
    pub(super) separator: u8,
    /// By column; `None` if no number shows it.
    marks: Vec<Option<Mark>>,
    /// Where the header ends.
    pub(super) body_offset: usize,
    pub(super) header_line: u64,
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
        let (mut rows, mut record) = (Records::new(sample, separator, 1), Record::default());
        let next_row = |_| rows.read(&mut record).ok()?.then(|| Header::new(&record));
        let complete =
            |header: &Header| required.iter().all(|column| header.find(column).is_some());
        let header = (0..TITLE_ROWS).map_while(next_row).find(complete)?;
        let (body_offset, header_line) = rows.position();
        let body = std::iter::from_fn(|| rows.read(&mut record).ok()?.then(|| record.clone()));
        let marks = decimal_marks(&header, &Vec::from_iter(body), separator);
        Some((header, Dialect { separator, marks, body_offset, header_line }))
    })
}

/// Each column's own numbers decide, and else those of the others, if they agree. A timestamp's
/// point says nothing about a comma elsewhere: spreadsheets keep timestamps as text.
fn decimal_marks(header: &Header, records: &[Record], separator: u8) -> Vec<Option<Mark>> {
    const TIMESTAMP_DIGITS: usize = 11;
    let cells =
        |index: usize| records.iter().filter_map(move |record| record.get(index)).map(super::trim);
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
