//! Flags of `export`.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::{Exit, flags};
use crate::base::error::usage_error;
use crate::base::text::Language;
use crate::base::time::Nanos;
use crate::commands::export::{
    ALL, Delivery, Devices, Report, Request, TableSource, export, trace,
};
use crate::output::terminal::printable;
use crate::output::{console, json};

#[derive(Args)]
pub struct Arguments {
    /// A folder that the profiler wrote, a folder or archive of them, or one of their files
    #[arg(short = 'd', long, value_name = "PATH", alias = "profiling-path")]
    project: PathBuf,
    /// The device to export, or all; needed if there are several
    #[arg(long, value_name = "N|all", alias = "device-id", value_parser = devices)]
    deviceid: Option<Devices>,
    /// Types to export, separated by commas: a table's name, trace, or all for the legacy tables
    #[arg(long, value_name = "TYPE", value_delimiter = ',')]
    #[arg(required_unless_present_any = ["list", "split"])]
    data_type: Vec<String>,
    /// Write <TYPE>_<DEVICE>.csv instead of printing a table
    #[arg(long)]
    save_file: bool,
    /// The folder to write to; implies --save-file [default: the project's folder]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Write every type that has data to a file of its own
    #[arg(long)]
    split: bool,
    /// Show each type's source, or why it has none
    #[arg(long, conflicts_with_all = ["save_file", "output", "split"])]
    list: bool,
    /// Which files of a capture to read
    #[arg(long, value_enum, default_value_t)]
    source: TableSource,
    /// Fail, and write nothing, if an input is damaged
    #[arg(long)]
    strict: bool,
    /// Print the typed result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    trace: TraceArguments,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "With --data-type trace")]
struct TraceArguments {
    /// Keep one step, or a range such as 3-5
    #[arg(long, value_name = "ID", value_parser = steps)]
    step: Option<RangeInclusive<i64>>,
    /// Keep what follows this time since the trace's start (such as 1.5s, 20ms) or the epoch
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Nanos>,
    /// Keep what precedes this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<Nanos>,
    /// Leave out shorter events; a time without a unit is in microseconds
    #[arg(long, value_name = "TIME", value_parser = time)]
    min_duration: Option<Nanos>,
    /// Ranks to export, separated by commas
    #[arg(long, value_name = "N", value_delimiter = ',')]
    rank: Vec<u32>,
    /// Put all ranks, or those of --rank, into one trace on one clock
    #[arg(long)]
    merge: bool,
    /// Compress the trace
    #[arg(long)]
    gzip: bool,
}

fn devices(text: &str) -> Result<Devices, &'static str> {
    match text.eq_ignore_ascii_case(ALL) {
        true => Ok(Devices::All),
        false => text.parse().map(Devices::One).or(Err("expected a device's number, or all")),
    }
}

fn steps(text: &str) -> Result<RangeInclusive<i64>, &'static str> {
    flags::range(text).ok_or("expected a step's id, or a range such as 3-5")
}

fn time(text: &str) -> Result<Nanos, &'static str> {
    let nanos = flags::duration(text, "us").and_then(|time| time.as_nanos().try_into().ok());
    nanos.map(Nanos).ok_or("expected a time such as 500us, 20ms or 1.5s")
}

pub fn run(arguments: Arguments) -> Result<Exit> {
    let (json, list) = (arguments.json, arguments.list);
    let report = export(&arguments.into_request()?)?;
    for warning in &report.warnings {
        console::warn(warning.line(Language::English));
    }
    if !list {
        report_skipped(&report);
    }
    let lines = if list { report.listing() } else { report.written_files() };
    console::print(&match json {
        true => json::render(&report, Language::English)?,
        false => lines.iter().map(|line| printable(line) + "\n").collect(),
    })?;
    Ok(Exit::Success)
}

/// One line for each reason.
fn report_skipped(report: &Report) {
    let mut by_reason: indexmap::IndexMap<&str, indexmap::IndexSet<String>> = Default::default();
    for skipped in &report.skipped {
        let elsewhere = report.tables.iter().any(|table| table.name == skipped.name);
        let place =
            if elsewhere { format!(" on device {}", skipped.device) } else { String::new() };
        by_reason.entry(&skipped.reason).or_default().insert(format!("{}{place}", skipped.name));
    }
    for (reason, names) in by_reason {
        console::warn(format_args!("skipped {}: {reason}", Vec::from_iter(names).join(", ")));
    }
}

impl Arguments {
    fn into_request(self) -> Result<Request> {
        let draws =
            self.split || self.data_type.iter().any(|name| name.eq_ignore_ascii_case(trace::NAME));
        if !draws && self.trace != TraceArguments::default() {
            let cause = "--step, --from, --to, --min-duration, --rank, --merge and --gzip shape only the trace";
            return Err(usage_error(cause, "leave them out, or add trace to --data_type"));
        }
        let TraceArguments { step, from, to, min_duration, rank, merge, gzip } = self.trace;
        let delivery = match () {
            () if self.list => Delivery::Listing,
            () if self.save_file || self.split || self.output.is_some() => Delivery::Files,
            () if self.json => Delivery::Values,
            () => Delivery::Terminal,
        };
        let min_duration = min_duration.unwrap_or_default();
        Ok(Request {
            project: self.project,
            devices: self.deviceid.unwrap_or(Devices::Sole),
            types: if self.data_type.is_empty() { vec![ALL.to_owned()] } else { self.data_type },
            split: self.split || self.list,
            delivery,
            output: self.output,
            source: self.source,
            trace: trace::Options { steps: step, from, to, min_duration, ranks: rank, merge, gzip },
            strict: self.strict,
        })
    }
}
