//! `simulator-insight`: its flags, and the order in which each of its commands does things.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand, value_parser};
use serde::Serialize;
use serde_json::json;

use super::Exit;
use crate::error::{file_error, usage_error};
use crate::output::file::Staged;
use crate::output::{console, json, terminal};
use crate::simulator::collect::{self, Launch, Request, symbols};
use crate::simulator::export::{self, Exported};
use crate::simulator::model::Warnings;
use crate::simulator::read::{self, CoreFilter, Loaded, locate};
use crate::simulator::report::{self, Comparison, MarkChoice, Report, SCHEMA_VERSION};
use crate::simulator::soc::{Family, Soc};
use crate::text::{Language, Text, text};

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Language of the output [default: by locale]
    #[arg(short, long, global = true)]
    language: Option<Language>,
}

#[derive(Subcommand)]
enum Command {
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
struct RunArguments {
    /// The host program that launches the kernel
    #[arg(long, value_name = "APP")]
    application: PathBuf,
    /// The kernel's name, signature or mangled symbol
    #[arg(long, value_name = "NAME", alias = "kernel-name")]
    kernel: String,
    /// The library that holds the kernel [default: look in and beside the program]
    #[arg(long, value_name = "LIB")]
    kernel_lib: Option<PathBuf>,
    /// Folder for the dump, the export and the report
    #[arg(
        short,
        long,
        value_name = "DIR",
        default_value = "simulator_insight",
        alias = "output-path"
    )]
    output: PathBuf,
    /// Stop the program after this long, and report on what it has run
    #[arg(long, value_name = "MINUTES", default_value_t = 30, value_parser = value_parser!(u16).range(1..=2880))]
    timeout: u16,
    /// How many launches of the kernel to simulate; the report is on the first
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=5000))]
    launch_count: u16,
    /// The msprof program
    #[arg(long, value_name = "PATH", default_value = "msprof")]
    msprof: PathBuf,
    /// Print the command and its environment, and run nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    reporting: Reporting,
    /// Arguments for the program
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
}

#[derive(Args)]
struct Reading {
    /// The simulated chip, such as Ascend910B1, Ascend950PR_9599 or Ascend310P1
    #[arg(long, value_name = "SOC")]
    soc_version: Option<String>,
    /// The clock rate, in place of the chip's
    #[arg(long, value_name = "MHZ", value_parser = clock_rate)]
    clock_mhz: Option<f64>,
    /// Only these cores, by logical number or name: 0,1 or core3.veccore1
    #[arg(long, value_name = "CORES", value_delimiter = ',')]
    core_id: Vec<CoreFilter>,
    /// The kernel's ELF file, for source lines [default: the dump's aicore_binary.o]
    #[arg(long, value_name = "FILE")]
    kernel_object: Option<PathBuf>,
    /// Fail if part of the run is missing from the input
    #[arg(long)]
    strict: bool,
}

#[derive(Args)]
struct Reporting {
    /// An earlier dump or export to compare with
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,
    /// Look only at one pass through a TRACE_START region [default pass: 1]
    #[arg(long, value_name = "ID[:PASS]")]
    mark: Option<MarkChoice>,
    /// Charge code under this path to the line that calls it (may be repeated)
    #[arg(long, value_name = "PATH")]
    library_prefix: Vec<String>,
    /// Rows in each table
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    top: u16,
}

fn clock_rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|mhz| (1.0..=100_000.0).contains(mhz));
    rate.ok_or("expected a rate from 1 to 100000 MHz")
}

pub fn run(arguments: Arguments) -> Result<Exit> {
    let language = arguments.language.unwrap_or_else(Language::from_locale);
    let shell = Shell { language, json: arguments.json };
    match arguments.command {
        Command::Run(arguments) => shell.simulate(&arguments)?,
        Command::Report { path, output, reading, reporting } => {
            let baseline = reporting.baseline(&reading)?;
            let loaded =
                read::load(&locate::one(&path)?, &reading.options(&reporting.library_prefix))?;
            let report = reporting.report(&loaded, baseline)?;
            shell.check(&report.warnings, &reading, &path)?;
            shell.show(&report, &reporting, &output)?;
        }
        Command::Export { path, output, reading } => shell.export(&path, &output, &reading)?,
        Command::Symbols { library, name } => shell.symbols(&library, name.as_deref())?,
    }
    Ok(Exit::Success)
}

impl Reading {
    fn options(&self, library_prefixes: &[String]) -> read::Options {
        read::Options {
            soc: self.soc_version.as_deref().map(Soc::named),
            clock_mhz: self.clock_mhz,
            cores: self.core_id.clone(),
            kernel_object: self.kernel_object.clone(),
            library_prefixes: library_prefixes.to_vec(),
        }
    }
}

impl Reporting {
    fn baseline(&self, reading: &Reading) -> Result<Option<Report>> {
        let Some(path) = &self.baseline else { return Ok(None) };
        // The object on the command line is that of the new build.
        let options =
            read::Options { kernel_object: None, ..reading.options(&self.library_prefix) };
        Report::of(&read::load(&locate::one(path)?, &options)?, self.mark).map(Some)
    }

    fn report(&self, loaded: &Loaded, baseline: Option<Report>) -> Result<Report> {
        let mut report = Report::of(loaded, self.mark)?;
        if let Some(baseline) = baseline {
            report.comparison = Some(Comparison::of(&baseline, &report)?);
            report.warnings.absorb(baseline.warnings);
        }
        Ok(report)
    }
}

/// How results are printed.
struct Shell {
    language: Language,
    json: bool,
}

impl Shell {
    fn simulate(&self, arguments: &RunArguments) -> Result<()> {
        let RunArguments { output, reading, reporting, .. } = arguments;
        let mut options = reading.options(&reporting.library_prefix);
        let mut warnings = Warnings::default();
        let soc = options.soc.get_or_insert_with(|| {
            let soc = Soc::typical(Family::A2);
            let name = &soc.name;
            let message =
                text!("not given, so the simulated chip is {name}", "未指定，按 {name} 仿真");
            warnings.note(Path::new("--soc-version"), message);
            soc
        });
        let mut cores = Vec::from_iter(reading.core_id.iter().map(|filter| filter.0.number));
        cores.sort();
        cores.dedup();
        if cores.last().is_some_and(|&core| core > 49) {
            return Err(usage_error("msprof takes a --core-id up to 49", "choose lower cores"));
        }
        let request = Request {
            msprof: &arguments.msprof,
            application: &arguments.application,
            arguments: &arguments.arguments,
            kernel: &arguments.kernel,
            kernel_library: arguments.kernel_lib.as_deref(),
            soc,
            launches: arguments.launch_count,
            timeout_minutes: arguments.timeout,
            cores,
            output,
        };
        let launch = Launch::plan(&request, &mut warnings)?;
        self.warn(&warnings);
        if arguments.dry_run {
            return self.print(&launch.json(), launch.script()?);
        }
        // A wrong baseline should not come to light only after a long simulation.
        let baseline = reporting.baseline(reading)?;
        let log = launch.log().display().to_string();
        self.tell(text!("simulating; the log is {log}", "正在仿真，日志见 {log}"));
        let collect::Collected { found, folder, mut warnings } = collect::collect(&launch)?;

        let (exported, first) = export::stage_all(&found.dumps, &options, output)?;
        let loaded = match first {
            Some(run) => Loaded::Timeline(run),
            None => read::load(&found.exports[0], &options)?,
        };
        let mut report = reporting.report(&loaded, baseline)?;
        warnings.absorb(std::mem::take(&mut report.warnings));
        report.warnings = warnings;
        self.check(&report.warnings, reading, &folder)?;
        for summary in exported.publish()?.exports {
            let folder = summary.output;
            self.tell(text!("exported to {folder}", "已导出到 {folder}"));
        }
        self.show(&report, reporting, output)
    }

    fn export(&self, path: &Path, output: &Path, reading: &Reading) -> Result<()> {
        let found = locate::search(path)?;
        if found.dumps.is_empty() {
            return Err(found.why_no_dump(path));
        }
        let (staged, _) = export::stage_all(&found.dumps, &reading.options(&[]), output)?;
        self.check(&staged.warnings, reading, path)?;
        let exported = staged.publish()?;
        self.print(&exported, self.export_tables(&exported))
    }

    fn export_tables(&self, exported: &Exported) -> String {
        let table = |summary: &export::Summary| {
            let folder = terminal::printable(&summary.output);
            let heading = text!("Exported to {folder}", "已导出到 {folder}");
            format!("{}\n{}", heading.get(self.language), terminal::table(&summary.table(), 2))
        };
        let partial =
            exported.warnings.partial.then(|| format!("{}\n", report::PARTIAL.get(self.language)));
        exported.exports.iter().map(table).chain(partial).collect()
    }

    fn symbols(&self, library: &Path, name: Option<&str>) -> Result<()> {
        let functions = match name {
            Some(name) => symbols::look_up(library, name)?,
            None => symbols::functions(library)?,
        };
        if functions.is_empty() {
            let remedy = "pass the shared library that holds the kernel";
            return Err(file_error(library, "defines no global function", remedy));
        }
        // No table: it would cut the long symbols that are there to be copied.
        let line = |f: &symbols::Function| {
            terminal::printable(&format!("{}  {}", f.symbol, f.signature)) + "\n"
        };
        let result = json!({"schema_version": SCHEMA_VERSION, "symbols": functions});
        self.print(&result, functions.iter().map(line).collect())
    }

    fn show(&self, report: &Report, reporting: &Reporting, output: &Path) -> Result<()> {
        let rows = reporting.top.into();
        let page = report::html::render(report, self.language, rows)?;
        let page =
            Staged::bytes(&output.join(report::html::FILE_NAME), page.as_bytes())?.publish()?;
        let page = terminal::printable(&page.display().to_string());
        let pointer = text!("Timeline and full report: {page}\n", "时间线与完整报告：{page}\n");
        self.print(
            report,
            report::terminal::render(report, self.language, rows) + pointer.get(self.language),
        )
    }

    /// Prints the warnings, and under `--strict` refuses a partial result.
    fn check(&self, warnings: &Warnings, reading: &Reading, path: &Path) -> Result<()> {
        self.warn(warnings);
        if warnings.partial && reading.strict {
            let remedy = "act on the warnings above, or leave out --strict";
            return Err(file_error(path, "the result would be partial", remedy));
        }
        Ok(())
    }

    fn warn(&self, warnings: &Warnings) {
        for warning in &warnings.list {
            console::warn(format_args!("{}: {}", warning.file, warning.message.get(self.language)));
        }
    }

    fn tell(&self, message: Text) {
        console::note(message.get(self.language));
    }

    fn print(&self, result: &impl Serialize, plain: String) -> Result<()> {
        console::print(&if self.json { json::render(result, self.language)? } else { plain })
    }
}
