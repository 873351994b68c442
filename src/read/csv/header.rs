//! Finds columns by name, whatever their case, spacing and unit.

use csv::ByteRecord;

use crate::base::text::escape_invalid;

#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub(super) index: usize,
    /// What turns a value into µs or bytes.
    pub(super) scale: f64,
}

const UNITS: [(&str, f64); 11] = [
    ("", 1.0),
    ("us", 1.0),
    ("ns", 1e-3),
    ("ms", 1e3),
    ("s", 1e6),
    ("b", 1.0),
    ("byte", 1.0),
    ("bytes", 1.0),
    ("kb", 1024.0),
    ("mb", 1024.0 * 1024.0),
    ("gb", 1024.0 * 1024.0 * 1024.0),
];

pub struct Header {
    titles: Vec<String>,
    /// The titles as [`key`] reduces them.
    keys: Vec<String>,
    /// How many cells the header row has, with the empty ones at its end.
    pub(super) cells: usize,
}

impl Header {
    pub(super) fn new(record: &ByteRecord) -> Self {
        let mut titles: Vec<String> = record.iter().map(title).collect();
        while titles.last().is_some_and(String::is_empty) {
            titles.pop();
        }
        Self { keys: titles.iter().map(|title| key(title)).collect(), titles, cells: record.len() }
    }

    pub(super) fn len(&self) -> usize {
        self.titles.len()
    }

    /// The column with one of the names in `aliases`, which are separated by `|` and have no unit:
    /// `Start Time` finds `Start Time(us)` and `start_time_ms`.
    pub fn find(&self, aliases: &str) -> Option<Column> {
        aliases.split('|').map(key).find_map(|alias| {
            self.keys.iter().enumerate().find_map(|(index, key)| {
                let unit = key.strip_prefix(&alias)?;
                let &(_, scale) = UNITS.iter().find(|(name, _)| *name == unit)?;
                Some(Column { index, scale })
            })
        })
    }

    /// Every column with its title. Values are taken in the unit that the title names.
    pub fn columns(&self) -> impl Iterator<Item = (&str, Column)> {
        let column = |index| Column { index, scale: 1.0 };
        self.titles.iter().enumerate().map(move |(index, title)| (title.as_str(), column(index)))
    }

    /// Columns of measurements, whose cells show which decimal mark the file uses.
    pub(super) fn measurements(&self) -> impl Iterator<Item = usize> {
        const ENDINGS: [&str; 8] = ["us", "ms", "ns", "kb", "mb", "ratio", "time", "duration"];
        const STEP_TABLE: [&str; 5] = ["comput", "communic", "overlap", "free", "stage"];
        let measures = |key: &str| {
            ENDINGS.iter().any(|end| key.ends_with(end))
                || STEP_TABLE.iter().any(|s| key.starts_with(s))
        };
        (0..self.len()).filter(move |&index| measures(&self.keys[index]))
    }

    pub(super) fn is_title_of(&self, index: usize, cell: &[u8]) -> bool {
        let cell = cell.strip_prefix(b"\xef\xbb\xbf").unwrap_or(cell);
        self.titles.get(index).is_some_and(|title| title.as_bytes() == cell)
    }
}

/// Units are found even where their signs are not UTF-8: `µ` in Windows-1252, and `μ` and the
/// full-width brackets in GBK.
fn title(cell: &[u8]) -> String {
    const SIGNS: [(&str, &str); 4] =
        [("%B5s", "µs"), ("%A6%CC", "µ"), ("%A3%A8", "("), ("%A3%A9", ")")];
    let title = escape_invalid(super::row::trim(cell)).trim_start_matches('\u{feff}').to_owned();
    SIGNS.iter().fold(title, |title, (bytes, sign)| title.replace(bytes, sign))
}

/// Letters and digits only, in lower case.
fn key(title: &str) -> String {
    let plain = title.chars().map(|c| if matches!(c, 'µ' | 'μ' | 'Μ') { 'u' } else { c });
    plain.filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
