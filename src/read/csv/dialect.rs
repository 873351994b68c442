//! Works out from a file's start how it was saved.

use csv::{ByteRecord, ReaderBuilder};

use super::header::Header;
use super::number::Mark;

/// How many rows may stand above the header.
const TITLE_ROWS: usize = 32;

pub struct Dialect {
    pub(super) separator: u8,
    /// `None` if no number shows it.
    pub(super) mark: Option<Mark>,
    pub(super) body_offset: usize,
    pub(super) lines_before_body: u64,
}

pub(super) fn reader(separator: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    builder
}

/// The first row that, under some separator, has all of the `required` columns.
pub fn find_header(sample: &[u8], required: &[&str]) -> Option<(Header, Dialect)> {
    b",;\t|".iter().find_map(|&separator| {
        let mut rows = reader(separator).from_reader(sample);
        let mut record = ByteRecord::new();
        let next_row = |_| rows.read_byte_record(&mut record).ok()?.then(|| Header::new(&record));
        let complete =
            |header: &Header| required.iter().all(|column| header.find(column).is_some());
        let header = (0..TITLE_ROWS).map_while(next_row).find(complete)?;
        let body = rows.position().clone();

        let measurements: Vec<usize> = header.measurements().collect();
        let shown = rows.byte_records().map_while(Result::ok).find_map(|record| {
            measurements.iter().find_map(|&index| Mark::shown_by(super::trim(record.get(index)?)))
        });
        // A spreadsheet that writes decimal commas does not separate its cells by commas.
        let mark = shown.or((separator == b',').then_some(Mark::Point));
        let (body_offset, lines_before_body) = (body.byte() as usize, body.line() - 1);
        Some((header, Dialect { separator, mark, body_offset, lines_before_body }))
    })
}
