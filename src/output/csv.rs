//! Tables as CSV.

use std::io::Write;

use anyhow::Result;

use crate::table::Cell;

pub fn write<H: AsRef<[u8]>>(
    out: &mut dyn Write,
    headers: impl IntoIterator<Item = H>,
    rows: impl Iterator<Item = Result<Vec<Cell>>>,
) -> Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(headers).map_err(std::io::Error::from)?;
    for row in rows {
        writer.write_record(row?.iter().map(field)).map_err(std::io::Error::from)?;
    }
    Ok(writer.flush()?)
}

/// A spreadsheet would run text that starts as a formula does.
fn field(cell: &Cell) -> String {
    match cell {
        Cell::Text(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => {
            format!("'{text}")
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use crate::table::row;

    #[test]
    fn text_stays_text_and_numbers_stay_numbers() {
        let mut out = Vec::new();
        super::write(&mut out, ["a", "b"], [Ok(row!["=SUM(1,2)", -1.5])].into_iter()).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "a,b\n\"'=SUM(1,2)\",-1.5\n");
    }
}
