//! Flags of `record`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, value_parser};
use indexmap::IndexMap;

use super::presentation::Presentation;
use super::{Exit, flags};
use crate::base::error::usage_error;
use crate::base::text::{Language, Text, text};
use crate::commands::record::{Domain, Kind, Report, Request, Selection, record, recover};
use crate::model::Warning;
use crate::output::console;

/// A kill loses what msPTI has not handed over yet.
const LONGEST_FLUSH_PERIOD: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Arguments {
    /// Folder for the databases [default: record_TIMESTAMP]
    #[arg(short, long, value_name = "DIR", alias = "output-path")]
    output: Option<PathBuf>,
    #[command(flatten)]
    capture: Capture,
    /// Run nothing, and make databases of the spools that an interrupted `record` left in PATH
    #[arg(long, value_name = "PATH", conflicts_with = "Capture")]
    recover: Option<PathBuf>,
    #[command(flatten)]
    presentation: Presentation,
}

#[derive(Args)]
struct Capture {
    /// The activities to record
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    #[arg(default_value = "kernel,api,communication,marker")]
    kinds: Vec<Kind>,
    /// Also record each entry to and exit from these functions
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    callbacks: Vec<Domain>,
    /// Keep only the mstx marks and ranges of these domains; those without one are in `default`
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    mstx_domain: Vec<String>,
    /// Leave out the mstx marks and ranges of these domains
    #[arg(long, value_name = "LIST", value_delimiter = ',', conflicts_with = "mstx_domain")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    mstx_exclude: Vec<String>,
    /// Begin this long after the start: seconds, or a time such as 500ms or 2m
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    delay: Option<Duration>,
    /// Record for this long, then write the databases and let the workload run on
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    duration: Option<Duration>,
    /// Show device use, kernels, collectives and mstx ranges on standard error as they happen
    #[arg(long)]
    live: bool,
    /// Append the same to a file or pipe, as JSON lines
    #[arg(long, value_name = "FILE")]
    live_json: Option<PathBuf>,
    /// Milliseconds between live updates
    #[arg(long, value_name = "MS", default_value_t = 1000, value_parser = value_parser!(u32).range(10..))]
    interval: u32,
    /// CANN's libmspti.so [default: under ASCEND_HOME_PATH, LD_LIBRARY_PATH or /usr/local/Ascend]
    #[arg(long, value_name = "PATH")]
    mspti_lib: Option<PathBuf>,
    /// The program to run, and its arguments
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let (presentation, language) = (&arguments.presentation, arguments.presentation.language());
    let mut printed = Vec::new();
    let report = match &arguments.recover {
        Some(path) => recover(path, arguments.output.as_deref())?,
        None => arguments.record(|warnings| warn(warnings, &mut printed, language))?,
    };
    warn(&report.warnings, &mut printed, language);
    if report.workload.is_some() && !presentation.json {
        // Standard output is the workload's.
        console::print_aside(&report.render(language));
    } else {
        presentation.print(&report, |language| report.render(language))?;
    }
    let failed = match report.workload {
        Some(ending) if ending.status != 0 => return Ok(Exit::Workload(ending.status)),
        Some(_) => !report.unconverted.is_empty(),
        None => report.processes.is_empty(),
    };
    Ok(if failed { Exit::NoResult } else { Exit::Success })
}

impl Arguments {
    fn record(&self, warn_early: impl FnOnce(&[Warning])) -> Result<Report> {
        let capture = &self.capture;
        let (program, arguments) = capture.command.split_first().ok_or_else(|| {
            let remedy = text!(
                "put it after --, as in: msprof-analyze record -- python train.py",
                "请把命令写在 -- 之后，如：msprof-analyze record -- python train.py"
            );
            usage_error(text!("there is no command to record", "没有给出要采集的命令"), remedy)
        })?;
        let dated =
            || jiff::ZonedDateTime::now().strftime("record_%Y%m%d%H%M%S").to_string().into();
        let request = Request {
            program,
            arguments,
            output: &self.output.clone().unwrap_or_else(dated),
            mspti: capture.mspti_lib.as_deref(),
            selection: capture.selection()?,
            live: capture.live,
            live_feed: capture.live_json.as_deref(),
            interval: capture.interval(),
            reserve_stdout: self.presentation.json,
            language: self.presentation.language(),
        };
        record(&request, warn_early)
    }
}

impl Capture {
    fn interval(&self) -> Duration {
        Duration::from_millis(self.interval.into())
    }

    fn selection(&self) -> Result<Selection> {
        let filters_marks = !self.mstx_domain.is_empty() || !self.mstx_exclude.is_empty();
        if filters_marks && !self.kinds.contains(&Kind::Marker) {
            return Err(usage_error(
                text!("there are no mstx marks to filter", "没有可供筛选的 mstx 打点"),
                text!("add marker to --kinds", "请在 --kinds 中加上 marker"),
            ));
        }
        if self.duration == Some(Duration::ZERO) {
            return Err(usage_error(
                text!("--duration 0 would record nothing", "--duration 为 0 时采集不到任何数据"),
                text!("leave it out to record all", "去掉该选项即可全程采集"),
            ));
        }
        // These two report the same launches.
        let mut kinds = self.kinds.clone();
        kinds.retain(|&kind| kind != Kind::NodeApi || !self.kinds.contains(&Kind::Api));
        Ok(Selection {
            kinds,
            callbacks: self.callbacks.clone(),
            kept_domains: self.mstx_domain.clone(),
            excluded_domains: self.mstx_exclude.clone(),
            delay: self.delay.filter(|delay| !delay.is_zero()),
            duration: self.duration,
            // Two flushes for each live update, so that every update has new records.
            flush_period: (self.interval() / 2).min(LONGEST_FLUSH_PERIOD),
        })
    }
}

/// Prints each message once, however many processes it concerns.
fn warn(warnings: &[Warning], printed: &mut Vec<Text>, language: Language) {
    let mut by_message: IndexMap<&Text, (&Warning, usize)> = IndexMap::new();
    for warning in warnings.iter().filter(|warning| !printed.contains(&warning.message)) {
        by_message
            .entry(&warning.message)
            .and_modify(|(_, more)| *more += 1)
            .or_insert((warning, 0));
    }
    for (warning, more) in by_message.into_values() {
        let others = text!(" (and {more} more like it)", "（另有 {more} 处相同）");
        let (line, others) = (warning.text(), if more > 0 { others } else { Text::default() });
        console::warn(&text!("{line}{others}", "{line}{others}", line, others), language);
        printed.push(warning.message.clone());
    }
}

fn parse_time(text: &str) -> Result<Duration, Text> {
    flags::duration(text, "s").ok_or(text!(
        "expected seconds, or a time such as 500ms, 30s or 2m",
        "应为秒数，或 500ms、30s、2m 这样的时间"
    ))
}
