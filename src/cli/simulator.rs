//! `simulator-insight`: the order in which each of its commands does things.

mod arguments;

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

pub use self::arguments::Arguments;
use self::arguments::{Command, Reading, Reporting, RunArguments};
use super::Exit;
use super::presentation::Presentation;
use crate::base::error::{file_error, usage_error};
use crate::base::text::{Language, Text, text};
use crate::commands::simulator::collect::{self, Launch, Request, symbols};
use crate::commands::simulator::export::{self, Exported};
use crate::commands::simulator::model::Warnings;
use crate::commands::simulator::read::{self, Loaded, locate};
use crate::commands::simulator::report::{self, Comparison, Report, SCHEMA_VERSION};
use crate::commands::simulator::soc::{Family, Soc};
use crate::output::file::Staged;
use crate::output::json::HasSchema;
use crate::output::{console, terminal};

/// The functions of a kernel library.
#[derive(Serialize, schemars::JsonSchema)]
pub struct Symbols {
    schema_version: u32,
    symbols: Vec<symbols::Function>,
}

pub fn run(arguments: Arguments) -> Result<Exit> {
    let presentation = arguments.presentation;
    let shell = Shell { language: presentation.language(), presentation };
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
        if let Some(mut baseline) = baseline {
            report.comparison = Some(Comparison::of(&baseline, &report)?);
            if !baseline.warnings.partial {
                let own = &report.warnings.list;
                baseline
                    .warnings
                    .list
                    .retain(|new| own.iter().all(|own| own.message != new.message));
            }
            report.warnings.absorb(baseline.warnings);
        }
        Ok(report)
    }
}

/// How results are printed.
struct Shell {
    language: Language,
    presentation: Presentation,
}

impl Shell {
    /// Also settles the SoC in `options`, so that the dump is read as what was simulated.
    fn plan(&self, arguments: &RunArguments, options: &mut read::Options) -> Result<Launch> {
        let RunArguments { output, reading, .. } = arguments;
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
            return Err(usage_error(
                text!("msprof takes a --core-id up to 49", "msprof 的 --core-id 最大为 49"),
                text!("choose lower cores", "请选择编号更小的核"),
            ));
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
        Ok(launch)
    }

    fn simulate(&self, arguments: &RunArguments) -> Result<()> {
        let RunArguments { output, reading, reporting, .. } = arguments;
        let mut options = reading.options(&reporting.library_prefix);
        let launch = self.plan(arguments, &mut options)?;
        if arguments.dry_run {
            return self.print(&launch.dry_run(), launch.script()?);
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
            let remedy = text!(
                "pass the shared library that holds the kernel",
                "请指定包含该 kernel 的动态库"
            );
            return Err(file_error(
                library,
                text!("defines no global function", "其中没有全局函数"),
                remedy,
            ));
        }
        // No table: it would cut the long symbols that are there to be copied.
        let line = |f: &symbols::Function| {
            terminal::printable(&format!("{}  {}", f.symbol, f.signature)) + "\n"
        };
        let lines = functions.iter().map(line).collect();
        self.print(&Symbols { schema_version: SCHEMA_VERSION, symbols: functions }, lines)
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
            let remedy = text!(
                "act on the warnings above, or leave out --strict",
                "请先处理上面的警告，或去掉 --strict"
            );
            return Err(file_error(
                path,
                text!("the result would be partial", "结果将不完整"),
                remedy,
            ));
        }
        Ok(())
    }

    fn warn(&self, warnings: &Warnings) {
        for warning in &warnings.list {
            console::warn(&warning.text(), self.language);
        }
    }

    fn tell(&self, message: Text) {
        console::note(&message, self.language);
    }

    fn print(&self, result: &impl HasSchema, plain: String) -> Result<()> {
        self.presentation.print(result, |_| plain).map(drop)
    }
}
