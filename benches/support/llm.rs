//! A real LLM step, repeated, with the host events that its capture lacks.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};

const START: f64 = 1e12;

/// About `kernels` kernels, from the rows of a kernel table of one step. Each is launched as
/// `torch_npu` does: an operator, a trip through the task queue, and CANN's calls.
pub fn write(table: &Path, folder: &Path, kernels: usize) -> Result<()> {
    let mut reader = csv::Reader::from_path(table)?;
    let header = reader.headers()?.clone();
    let column = |name| header.iter().position(|it| it == name).context(name);
    let [step_id, name, op_type] = [column("Step Id")?, column("Name")?, column("Type")?];
    let [core, start] = [column("Accelerator Core")?, column("Start Time(us)")?];
    let [duration, shapes] = [column("Duration(us)")?, column("Input Shapes")?];
    let rows = reader.records().collect::<Result<Vec<_>, _>>()?;
    let number = |row: &csv::StringRecord, at: usize| row[at].trim().parse::<f64>();
    let (first, last) = (number(&rows[0], start)?, rows.last().context("no kernels")?);
    let period = number(last, start)? + number(last, duration)? - first + 1000.0;

    let output = folder.join("ASCEND_PROFILER_OUTPUT");
    std::fs::create_dir_all(&output)?;
    let mut table = csv::Writer::from_path(output.join("kernel_details.csv"))?;
    table.write_record(&header)?;
    let mut trace = BufWriter::new(File::create(output.join("trace_view.json"))?);
    write!(trace, "[")?;
    for (pid, name) in (1..).zip(["Python", "CANN", "Ascend Hardware", "HCCL"]) {
        let event = format!(r#""name": "process_name", "pid": {pid}, "tid": 0"#);
        write!(trace, r#"{{"ph": "M", {event}, "args": {{"name": "{name}"}}}}, "#)?;
    }
    let mut slice = |(pid, tid): (u32, u32),
                     cat: &str,
                     name: &str,
                     at: f64,
                     length: f64,
                     args: &str| {
        let what =
            format!(r#""ph": "X", "name": "{name}", "pid": {pid}, "tid": {tid}, "cat": "{cat}""#);
        write!(trace, r#"{{{what}, "ts": "{at:.3}", "dur": {length:.3}, "args": {{{args}}}}}, "#)
    };
    let (mut id, mut host) = (0, 0.0_f64);
    for step in 0..kernels.div_ceil(rows.len()) {
        let begin = START + step as f64 * period;
        slice((1, 1), "cpu_op", &format!("ProfilerStep#{step}"), begin, period, "")?;
        for row in &rows {
            let asked = host.max(begin + number(row, start)? - first) + 1.0;
            let (at, length) =
                (begin + 500.0 + number(row, start)? - first, number(row, duration)?);
            // The host runs ahead, so a launch must be quick enough for a run of short kernels.
            let unit = ((at - asked) / 200.0).clamp(0.01, 1.0);
            (id, host) = (id + 1, asked + 8.0 * unit);
            let (queued, link) =
                (format!(r#""correlation_id": {id}"#), format!(r#""connection_id": {id}"#));
            let call = row[name].split('_').next().unwrap_or_default();
            let dims = format!(r#""Input Dims": "{}""#, row[shapes].trim_matches('"'));
            let operator = format!("aten::{}", row[op_type].to_lowercase());
            let mut on_host = |lane, cat, name: &str, (from, length): (f64, f64), args: &str| {
                slice(lane, cat, name, asked + from * unit, length * unit, args)
            };
            on_host((1, 1), "cpu_op", &operator, (0.0, 8.0), &dims)?;
            on_host((1, 1), "enqueue", &format!("Enqueue@{call}"), (5.0, 2.0), &queued)?;
            on_host((1, 2), "dequeue", &format!("Dequeue@{call}"), (8.0, 7.0), &queued)?;
            on_host((2, 2), "", &format!("AscendCL@{call}"), (9.0, 5.0), "")?;
            on_host((2, 2), "", "Node@launch", (10.0, 3.0), &link)?;
            let pid = if &row[core] == "COMMUNICATION" { 4 } else { 3 };
            let args = format!(r#""Task Type": "{}", {link}"#, &row[core]);
            slice((pid, 2), "", &row[name], at, length, &args)?;
            let (step, at) = (step.to_string(), format!("{at:.3}"));
            let cell = |(column, text)| match column {
                _ if column == step_id => step.as_str(),
                _ if column == start => at.as_str(),
                _ => text,
            };
            table.write_record(row.iter().enumerate().map(cell))?;
        }
    }
    write!(trace, "{{}}]")?;
    trace.flush()?;
    Ok(table.flush()?)
}
