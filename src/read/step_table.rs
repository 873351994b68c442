//! `step_trace_time.csv`: the vendor's totals per step.

use anyhow::Result;

use super::csv::{CsvFile, Rejected};
use super::input::InputFile;
use crate::model::Warning;
use crate::model::tables::StepRow;

pub const REQUIRED: [&str; 3] = ["Computing", "Communication(Not Overlapped)", "Free"];

pub fn read(file: &InputFile) -> Result<(Vec<StepRow>, Vec<Warning>)> {
    let csv = CsvFile::open(file, &REQUIRED)?;
    let [step, device] = ["Step", "Device ID"].map(|name| csv.header.find(name));
    let required = REQUIRED.map(|name| (name, csv.header.find(name)));
    let columns = StepRow::COLUMNS.map(|(name, _)| csv.header.find(name));
    let mut steps = Vec::new();
    let warnings = csv.for_each_row(|row| {
        for (name, column) in required {
            row.duration(column)?.ok_or(Rejected::Lacks(name))?;
        }
        let values = columns.map(|column| row.number(column).ok().flatten());
        steps.push(StepRow { id: row.integer(step), device: row.id(device), values });
        Ok(())
    })?;
    Ok((steps, warnings))
}
