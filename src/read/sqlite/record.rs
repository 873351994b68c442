//! One stored row: a list of types, then the values.

use rusqlite::types::ValueRef;

use super::Field;
use super::schema::Column;

/// Takes a number of one to nine bytes off the front.
#[inline(always)]
pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        number = number << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(number);
        }
    }
    Some(number << 8 | u64::from(*bytes.split_off_first()?))
}

/// Picks the same columns from many records.
pub struct Picker<const N: usize> {
    /// For each stored column up to the last wanted one: where it goes, if anywhere.
    places: Vec<Option<Place>>,
}

#[derive(Clone, Copy)]
struct Place {
    field: usize,
    is_row_id: bool,
    is_real: bool,
}

impl<const N: usize> Picker<N> {
    /// `wanted` are positions in `columns`, none of them twice.
    pub fn new(columns: &[Column], wanted: [Option<usize>; N]) -> Self {
        let count = wanted.iter().flatten().max().map_or(0, |last| last + 1);
        let place = |(position, &Column { is_row_id, is_real, .. })| {
            let field = wanted.iter().position(|&wanted| wanted == Some(position))?;
            Some(Place { field, is_row_id, is_real })
        };
        Self { places: columns[..count].iter().enumerate().map(place).collect() }
    }

    /// `None` if the record is malformed.
    #[inline(always)]
    pub fn pick<'a>(&self, row_id: i64, record: &'a [u8]) -> Option<[Field<'a>; N]> {
        let mut rest = record;
        let header_bytes = usize::try_from(varint(&mut rest)?).ok()?;
        let mut types = record.get(record.len() - rest.len()..header_bytes)?;
        let mut end = header_bytes;
        let mut fields = [Field(ValueRef::Null); N];
        for place in &self.places {
            // A row that is older than a column ends before it.
            if types.is_empty() {
                break;
            }
            let (kind, start) = (varint(&mut types)?, end);
            end = end.checked_add(length_of(kind)?)?;
            let Some(place) = place else { continue };
            let bytes = record.get(start..end)?;
            let whole = |number: i64| match place.is_real {
                true => ValueRef::Real(number as f64),
                false => ValueRef::Integer(number),
            };
            fields[place.field].0 = match kind {
                0 if place.is_row_id => ValueRef::Integer(row_id),
                0 => ValueRef::Null,
                1..=6 => whole(signed_before(record, end, bytes.len())),
                7 => ValueRef::Real(f64::from_be_bytes(bytes.try_into().ok()?)),
                8 | 9 => whole(kind as i64 - 8),
                _ if kind % 2 == 0 => ValueRef::Blob(bytes),
                _ => ValueRef::Text(bytes),
            };
        }
        Some(fields)
    }
}

#[inline(always)]
fn length_of(kind: u64) -> Option<usize> {
    match kind {
        0..=9 => Some([0, 1, 2, 3, 4, 6, 8, 8, 0, 0][kind as usize]),
        10 | 11 => None,
        _ => usize::try_from((kind - 12) / 2).ok(),
    }
}

/// The big-endian number in the `length` bytes before `end`.
#[inline(always)]
fn signed_before(record: &[u8], end: usize, length: usize) -> i64 {
    let word = match record[..end].last_chunk() {
        Some(&word) => i64::from_be_bytes(word),
        None => record[..end].iter().fold(0, |word, &byte| word << 8 | i64::from(byte)),
    };
    let unused = 64 - 8 * length;
    word << unused >> unused
}
