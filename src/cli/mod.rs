//! The command line: a thin shell that resolves flags, calls a subcommand and sets the exit status.

mod advisor;
mod agent;
mod chinese;
mod cluster;
mod compare;
mod demo;
mod digest;
mod export;
mod flags;
mod flamegraph;
mod fusion_trace;
mod inspect;
mod integration;
mod kernels;
mod language;
mod presentation;
mod query;
mod reading;
mod record;
mod recsdk;
mod schemas;
mod simulator;
mod what_if;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::base::error::{describe, is_usage_error};
use crate::base::process::{memory, threads};
use crate::base::text::Language;
use crate::output::console;

#[derive(Parser)]
#[command(name = "msprof-analyze", version, about, max_term_width = 100)]
#[command(after_help = "Every flag may be written with _ or -.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Say where each step's time goes, and rank fixes by the time they save
    #[command(subcommand)]
    Advisor(advisor::Command),
    /// Predict the step after a change: faster kernels, a call removed, a finding fixed
    WhatIf(what_if::Arguments),
    /// Ask a capture anything, in SQL or by a named query
    Query(Box<query::Arguments>),
    /// Draw a flame graph of a perf recording, or of the Python stacks in an NPU profile
    Flamegraph(flamegraph::Arguments),
    /// Merge an MxRec log with NPU kernels, and name the pipe that the device waits for
    FusionTrace(fusion_trace::Arguments),
    /// Compare the ranks of a job, and write MindStudio Insight's tables (the default)
    Cluster(Box<cluster::Arguments>),
    /// Reduce each rank to a small file that `advisor` and `cluster` read in its place
    Digest(digest::Arguments),
    /// Say whether a change made the step faster or slower, and why
    Compare(Box<compare::Arguments>),
    /// Say what limits each kernel, and whether a new version is faster
    Kernels(Box<kernels::Arguments>),
    /// List the captures under a path, with what each has and lacks
    Inspect(inspect::Arguments),
    /// From a kernel to its pipeline stalls, through the CANN simulator
    SimulatorInsight(Box<simulator::Arguments>),
    /// Write result tables as CSV, and timelines that Perfetto opens
    Export(export::Arguments),
    /// Profile an unmodified program through msPTI, and watch it live
    Record(Box<record::Arguments>),
    /// Write small constructed profiles, each before and after a fix, to try the other subcommands on
    Demo(demo::Arguments),
    /// Show how to switch on completion with the Tab key
    AutoCompletion(integration::Completion),
    /// Write the manual pages
    Man(integration::Manual),
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success,
    NoResult,
    Usage,
    Gate,
    /// The status of the program that `record` ran.
    Workload(u8),
}

impl Exit {
    fn of(error: &anyhow::Error) -> Self {
        if is_usage_error(error) { Self::Usage } else { Self::NoResult }
    }
}

/// Runs `msprof-analyze` with the given arguments, the first being the program's name.
///
/// The status is 0 with a result, 1 without one, 2 for wrong usage and 3 when a gate trips.
/// `record` passes on the status of its workload. No other subcommand touches the caller's signals.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
    let mut arguments = flags::normalize(arguments.into_iter().map(Into::into));
    let language = language::choose(&mut arguments);
    memory::note_language(language);
    let arguments = cluster::as_default(arguments);
    let outcome = match integration::Shell::asking() {
        Some(shell) => console::print(&format!("{}\n", shell.loader())).map(|()| Exit::Success),
        None => match Cli::try_parse_from(&arguments) {
            Ok(cli) => dispatch(cli.command),
            Err(message) => Ok(explain_usage(&message, &arguments, language)),
        },
    };
    let exit = outcome.unwrap_or_else(|error| {
        console::error(&describe(&error), language);
        Exit::of(&error)
    });
    ExitCode::from(match exit {
        Exit::Success => 0,
        Exit::NoResult => 1,
        Exit::Usage => 2,
        Exit::Gate => 3,
        Exit::Workload(status) => status,
    })
}

fn explain_usage(message: &clap::Error, arguments: &[OsString], language: Language) -> Exit {
    match language {
        // Help that cannot be printed, as into a closed pipe, needs no further word.
        Language::English => drop(message.print()),
        Language::Chinese => chinese::explain(message, Cli::command(), arguments),
    }
    if message.use_stderr() { Exit::Usage } else { Exit::Success }
}

fn dispatch(command: Command) -> Result<Exit> {
    // `record` shares the machine and its limits with the workload.
    threads::start(if matches!(command, Command::Record(_)) { 16 } else { usize::MAX });
    match command {
        Command::Advisor(command) => advisor::run(command),
        Command::WhatIf(arguments) => what_if::run(&arguments),
        Command::Query(arguments) => query::run(&arguments),
        Command::Flamegraph(arguments) => flamegraph::run(&arguments),
        Command::FusionTrace(arguments) => fusion_trace::run(&arguments),
        Command::Cluster(arguments) => cluster::run(&arguments),
        Command::Digest(arguments) => digest::run(&arguments),
        Command::Compare(arguments) => compare::run(&arguments),
        Command::Kernels(arguments) => kernels::run(&arguments),
        Command::Inspect(arguments) => inspect::run(&arguments),
        Command::SimulatorInsight(arguments) => simulator::run(*arguments),
        Command::Export(arguments) => export::run(&arguments),
        Command::Record(arguments) => record::run(&arguments),
        Command::Demo(arguments) => demo::run(&arguments),
        Command::AutoCompletion(arguments) => integration::complete(&arguments, Cli::command()),
        Command::Man(arguments) => integration::write_manual(&arguments, Cli::command()),
    }
}
