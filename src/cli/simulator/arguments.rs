//! The flags of `simulator-insight`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Subcommand, value_parser};

use crate::base::text::{Text, text};
use crate::cli::presentation::Presentation;
use crate::commands::simulator::read::CoreFilter;
use crate::commands::simulator::report::MarkChoice;

#[derive(Args)]
#[command(mut_arg("json", |flag| flag.global(true)))]
#[command(mut_arg("language", |flag| flag.global(true)))]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub presentation: Presentation,
}

#[derive(Subcommand)]
pub enum Command {
    /// Simulate a kernel with `msprof op simulator`, then export and report
    Run(RunArguments),
    /// Say what bounds a kernel, from a simulator dump or an export
    Report {
        /// An OPPROF_* folder at any level, or a trace.json, visualize_data.bin or CSV file
        path: PathBuf,
        /// Folder for simulator_insight.html
        #[arg(short, long, value_name = "DIR", default_value = ".", alias = "output-path")]
        output: PathBuf,
        #[command(flatten)]
        reading: Reading,
        #[command(flatten)]
        reporting: Reporting,
    },
    /// Convert a simulator dump for MindStudio Insight and Perfetto, without CANN
    Export {
        /// An OPPROF_* folder at any level, or a folder of simulator logs
        path: PathBuf,
        /// Folder in which to write simulator/
        #[arg(short, long, value_name = "DIR", alias = "output-path")]
        output: PathBuf,
        #[command(flatten)]
        reading: Reading,
    },
    /// Look up a kernel's mangled symbol
    Symbols {
        /// The shared library or program that holds the kernel
        library: PathBuf,
        /// The kernel's name [default: list every function]
        name: Option<String>,
    },
}

#[derive(Args)]
pub struct RunArguments {
    /// The host program that launches the kernel
    #[arg(long, value_name = "APP")]
    pub application: PathBuf,
    /// The kernel's name, signature or mangled symbol
    #[arg(long, value_name = "NAME", alias = "kernel-name")]
    pub kernel: String,
    /// The library that holds the kernel [default: look in and beside the program]
    #[arg(long, value_name = "LIB")]
    pub kernel_lib: Option<PathBuf>,
    /// Folder for the dump, the export and the report
    #[arg(
        short,
        long,
        value_name = "DIR",
        default_value = "simulator_insight",
        alias = "output-path"
    )]
    pub output: PathBuf,
    /// Stop the program after this long, and report on what it has run
    #[arg(long, value_name = "MINUTES", default_value_t = 30)]
    #[arg(value_parser = value_parser!(u16).range(1..=2880))]
    pub timeout: u16,
    /// How many launches of the kernel to simulate; the report is on the first
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u16).range(1..=5000))]
    pub launch_count: u16,
    /// The msprof program
    #[arg(long, value_name = "PATH", default_value = "msprof")]
    pub msprof: PathBuf,
    /// Print the command and its environment, and run nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub reporting: Reporting,
    /// Arguments for the program
    #[arg(last = true, value_name = "ARGS")]
    pub arguments: Vec<OsString>,
}

#[derive(Args)]
pub struct Reading {
    /// The simulated chip, such as Ascend910B1, Ascend950PR_9599 or Ascend310P1
    #[arg(long, value_name = "SOC")]
    pub soc_version: Option<String>,
    /// The clock rate, in place of the chip's
    #[arg(long, value_name = "MHZ", value_parser = clock_rate)]
    pub clock_mhz: Option<f64>,
    /// Only these cores, by logical number or name: 0,1 or core3.veccore1
    #[arg(long, value_name = "CORES", value_delimiter = ',')]
    pub core_id: Vec<CoreFilter>,
    /// The kernel's ELF file, for source lines [default: the dump's aicore_binary.o]
    #[arg(long, value_name = "FILE")]
    pub kernel_object: Option<PathBuf>,
    /// Fail if part of the run is missing from the input
    #[arg(long)]
    pub strict: bool,
}

#[derive(Args)]
pub struct Reporting {
    /// An earlier dump or export to compare with
    #[arg(long, value_name = "PATH")]
    pub baseline: Option<PathBuf>,
    /// Look only at one pass through a TRACE_START region [default pass: 1]
    #[arg(long, value_name = "ID[:PASS]")]
    pub mark: Option<MarkChoice>,
    /// Charge code under this path to the line that calls it (may be repeated)
    #[arg(long, value_name = "PATH")]
    pub library_prefix: Vec<String>,
    /// Rows in each table
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pub top: u16,
}

fn clock_rate(text: &str) -> Result<f64, Text> {
    let rate = text.parse().ok().filter(|mhz| (1.0..=100_000.0).contains(mhz));
    rate.ok_or(text!("expected a rate from 1 to 100000 MHz", "应为 1 到 100000 之间的频率（MHz）"))
}
