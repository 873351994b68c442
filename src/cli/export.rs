//! Flags of `export`.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::presentation::Presentation;
use super::{Exit, flags};
use crate::base::error::usage_error;
use crate::base::text::{Language, Text, text};
use crate::base::time::Nanos;
use crate::commands::export::{
    ALL, Delivery, Devices, Report, Request, TableSource, export, trace,
};
use crate::output::console;
use crate::output::terminal::printable;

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
    /// Keep one step, or a range such as 3-5
    #[arg(long, value_name = "ID", value_parser = steps)]
    step: Option<RangeInclusive<i64>>,
    /// Keep what follows this time since the capture's start (such as 1.5s, 20ms) or the epoch
    #[arg(long, value_name = "TIME", value_parser = flags::time)]
    from: Option<Nanos>,
    /// Keep what precedes this time
    #[arg(long, value_name = "TIME", value_parser = flags::time)]
    to: Option<Nanos>,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    trace: TraceArguments,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "With --data-type trace")]
struct TraceArguments {
    /// Leave out shorter events; a time without a unit is in microseconds
    #[arg(long, value_name = "TIME", value_parser = flags::time)]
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

fn devices(text: &str) -> Result<Devices, Text> {
    match text.eq_ignore_ascii_case(ALL) {
        true => Ok(Devices::All),
        false => text
            .parse()
            .map(Devices::One)
            .or(Err(text!("expected a device's number, or all", "应为设备号或 all"))),
    }
}

fn steps(text: &str) -> Result<RangeInclusive<i64>, Text> {
    flags::range(text).ok_or(text!(
        "expected a step's id, or a range such as 3-5",
        "应为 step 编号，或 3-5 这样的范围"
    ))
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let (language, list) = (arguments.presentation.language(), arguments.list);
    let report = export(&arguments.request()?)?;
    arguments.presentation.warn(&report.warnings);
    if !list {
        report_skipped(&report, language);
    }
    arguments.presentation.print(&report, |language| {
        let lines = if list { report.listing(language) } else { report.written_files(language) };
        lines.iter().map(|line| printable(line) + "\n").collect()
    })
}

/// One line for each reason.
fn report_skipped(report: &Report, language: Language) {
    let mut by_reason: indexmap::IndexMap<&Text, indexmap::IndexSet<String>> = Default::default();
    for skipped in &report.skipped {
        let elsewhere = report.tables.iter().any(|table| table.name == skipped.name);
        let place = if elsewhere {
            format!("{} {}", language.pick(" on device", " 于设备"), skipped.device)
        } else {
            String::new()
        };
        by_reason.entry(&skipped.reason).or_default().insert(format!("{}{place}", skipped.name));
    }
    for (reason, names) in by_reason {
        let names = Vec::from_iter(names).join(", ");
        console::warn(
            &text!("skipped {names}: {reason}", "已跳过 {names}：{reason}", reason),
            language,
        );
    }
}

impl Arguments {
    fn request(&self) -> Result<Request> {
        let draws =
            self.split || self.data_type.iter().any(|name| name.eq_ignore_ascii_case(trace::NAME));
        if !draws && self.trace != TraceArguments::default() {
            let cause = text!(
                "--min-duration, --rank, --merge and --gzip shape only the trace",
                "--min-duration、--rank、--merge 和 --gzip 只对 trace 有效"
            );
            return Err(usage_error(
                cause,
                text!(
                    "leave them out, or add trace to --data_type",
                    "请去掉这些选项，或在 --data_type 中加上 trace"
                ),
            ));
        }
        let TraceArguments { min_duration, ref rank, merge, gzip } = self.trace;
        let (steps, from, to, ranks) = (self.step.clone(), self.from, self.to, rank.clone());
        let delivery = match () {
            () if self.list => Delivery::Listing,
            () if self.save_file || self.split || self.output.is_some() => Delivery::Files,
            () if self.presentation.json => Delivery::Values,
            () => Delivery::Terminal,
        };
        let min_duration = min_duration.unwrap_or_default();
        Ok(Request {
            project: self.project.clone(),
            devices: self.deviceid.unwrap_or(Devices::Sole),
            types: if self.data_type.is_empty() {
                vec![ALL.to_owned()]
            } else {
                self.data_type.clone()
            },
            split: self.split || self.list,
            delivery,
            output: self.output.clone(),
            source: self.source,
            trace: trace::Options { steps, from, to, min_duration, ranks, merge, gzip },
            strict: self.strict,
            language: self.presentation.language(),
        })
    }
}
