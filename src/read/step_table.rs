//! `step_trace_time.csv`: the vendor's totals per step.

use anyhow::Result;

use super::csv::{CsvFile, Rejected};
use super::input::InputFile;
use crate::model::{StepTotals, Warning};

pub const REQUIRED: [&str; 3] = ["Computing", "Communication(Not Overlapped)", "Free"];

pub fn read(file: &InputFile) -> Result<(Vec<StepTotals>, Vec<Warning>)> {
    let csv = CsvFile::open(file, &REQUIRED)?;
    let [step, device] = ["Step", "Device ID"].map(|name| csv.header.find(name));
    let times = REQUIRED.map(|name| (name, csv.header.find(name)));
    let mut steps = Vec::new();
    let warnings = csv.for_each_row(|row| {
        let [computing, exposed, free] =
            times.map(|(name, column)| row.duration(column)?.ok_or(Rejected::Lacks(name)));
        steps.push(StepTotals {
            id: row.integer(step),
            device: row.id(device),
            computing: computing?,
            exposed_communication: exposed?,
            free: free?,
        });
        Ok(())
    })?;
    Ok((steps, warnings))
}
