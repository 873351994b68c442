//! Flags of `advisor`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};

use super::Exit;
use super::agent::{self, Answer};
use super::presentation::Presentation;
use super::reading::{OfKind, Reading};
use crate::base::error::describe;
use crate::base::text::{Text, text};
use crate::checks::{self, CheckId, Family, Priority, Status};
use crate::commands::advisor::report::{self, Brief, Report};
use crate::commands::advisor::{Request, advise, manual, write_files};
use crate::model::Warning;
use crate::output::{console, terminal};

#[derive(Subcommand)]
pub enum Command {
    /// Run every check
    All(Box<Arguments>),
    /// Run the checks on kernels
    Computation(Box<Arguments>),
    /// Run the checks on the host's scheduling
    Schedule(Box<Arguments>),
    /// List the checks
    List(Presentation),
    /// Say when a check fires, how it is priced and what its settings are
    Explain {
        /// A check's id, as `advisor list` shows it
        check: String,
        #[command(flatten)]
        presentation: Presentation,
    },
}

#[derive(Args)]
pub struct Arguments {
    /// A profile, a folder or archive of profiles, or one trace, kernel table or database
    #[arg(short = 'd', long, value_name = "PATH")]
    profiling_path: PathBuf,
    /// Folder for the HTML report, the workbook and the tuning file
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output_path: PathBuf,
    /// A profile to compare with (also -bp)
    #[arg(long, value_name = "PATH")]
    benchmark_profiling_path: Option<PathBuf>,
    #[command(flatten)]
    presentation: Presentation,
    /// Print Markdown for a merge-request comment
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Print one line of JSON in the Python tool's shape, and write no reports
    #[arg(long, conflicts_with_all = ["json", "markdown"])]
    agent: bool,
    /// Print only the verdict, the plan and the next commands, and write no reports
    #[arg(long, conflicts_with = "markdown")]
    brief: bool,
    #[command(flatten)]
    reading: Reading,
    /// Analyse only this step
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    step: Option<i64>,
    #[command(flatten)]
    of_kind: OfKind,
    /// Report only these checks
    #[arg(long, value_name = "CHECK,…", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave out these checks
    #[arg(long, value_name = "CHECK,…", value_delimiter = ',')]
    skip: Vec<String>,
    /// Exit with status 3 if a finding has this priority or a higher one
    #[arg(long, value_name = "PRIORITY", ignore_case = true)]
    fail_on: Option<Priority>,
    #[command(flatten)]
    _ignored: Ignored,
}

/// The layout, the framework and the versions are detected, and there are no limits to lift.
#[derive(Args)]
#[command(next_help_heading = "Accepted for the Python tool's scripts, and ignored")]
struct Ignored {
    /// Also -cv
    #[arg(long, value_name = "VERSION")]
    cann_version: Option<String>,
    /// Also -tv
    #[arg(long, value_name = "VERSION")]
    torch_version: Option<String>,
    /// Also -pt
    #[arg(long, value_name = "TYPE")]
    profiling_type: Option<String>,
    #[arg(long)]
    force: bool,
    #[arg(long)]
    debug: bool,
}

pub fn run(command: Command) -> Result<Exit> {
    match command {
        Command::All(arguments) => diagnose(&arguments, None),
        Command::Computation(arguments) => diagnose(&arguments, Some(Family::Computation)),
        Command::Schedule(arguments) => diagnose(&arguments, Some(Family::Schedule)),
        Command::List(presentation) => {
            presentation.print(&Vec::from_iter(CheckId::all().map(manual::as_json)), manual::list)
        }
        Command::Explain { check, presentation } => {
            let id = CheckId::parse(&check)?;
            presentation.print(&manual::as_json(id), |language| manual::explain(id, language))
        }
    }
}

fn diagnose(arguments: &Arguments, family: Option<Family>) -> Result<Exit> {
    if arguments.agent {
        return as_agent(arguments, family);
    }
    let language = arguments.presentation.language();
    let report = arguments.report(family)?;
    arguments.presentation.warn(&report.warnings);
    if arguments.brief {
        let brief = Brief::of(&report, language);
        arguments.presentation.print(&brief, |language| brief.render(language))?;
    } else {
        let files = write_files(&report, &arguments.output_path, language)?;
        arguments.presentation.print(&report, |language| match arguments.markdown {
            true => report::markdown::render(&report, language),
            false => {
                report::terminal::render(&report, language) + &terminal::written(&files, language)
            }
        })?;
    }
    let (exit, reason) = arguments.judge(&report);
    reason.inspect(|reason| console::error(reason, language));
    Ok(exit)
}

fn as_agent(arguments: &Arguments, family: Option<Family>) -> Result<Exit> {
    agent::run(&arguments.presentation, |language, log| {
        let report = arguments.report(family)?;
        let (exit, reason) = arguments.judge(&report);
        let reason = reason.map(|it| it.get(arguments.presentation.language()).to_owned());
        let line = match reason.as_ref().filter(|_| exit == Exit::NoResult) {
            Some(reason) => report::agent::failure(reason, log),
            None if arguments.brief => report::agent::brief(&report, language, log)?,
            None => report::agent::success(&report, language, log)?,
        };
        let warnings = report.warnings.iter().map(|warning| warning.line(language));
        Ok(Answer { line, logged: warnings.chain(reason).collect(), exit })
    })
}

impl Arguments {
    fn report(&self, family: Option<Family>) -> Result<Report> {
        let shown = self.selection(family)?;
        let config = self.reading.config_of_advisor()?;
        let mut report = advise(&Request {
            path: &self.profiling_path,
            benchmark: self.benchmark_profiling_path.as_deref(),
            settings: self.reading.settings(&config, self.of_kind.and(self.step)),
            shown: &shown,
            flags: &Vec::from_iter(
                self.reading.words().into_iter().chain(self.of_kind.words(self.step)),
            ),
        })?;
        if let Some(folder) = std::env::var_os("ADVISOR_RULE_PATH") {
            let message = text!(
                "ADVISOR_RULE_PATH is ignored; put the rules under `affinity` in --config",
                "已忽略 ADVISOR_RULE_PATH；请把规则写入 --config 的 `affinity`"
            );
            report.warnings.push(Warning::note(folder.as_ref(), message));
        }
        Ok(report)
    }

    fn selection(&self, family: Option<Family>) -> Result<impl Fn(CheckId) -> bool> {
        let resolve = |ids: &[String]| -> Result<Vec<_>> {
            ids.iter().map(|id| CheckId::parse(id)).collect()
        };
        let (only, mut skip) = (resolve(&self.only)?, resolve(&self.skip)?);
        if std::env::var("DISABLE_AFFINITY_API")
            .is_ok_and(|value| value.eq_ignore_ascii_case("true"))
        {
            skip.push(CheckId::AffinityApi);
        }
        let in_family = move |own| family.is_none_or(|it| own == it || own == Family::General);
        Ok(move |id: CheckId| {
            let wanted = if only.is_empty() {
                in_family(id.definition().family)
            } else {
                only.contains(&id)
            };
            wanted && !skip.contains(&id)
        })
    }

    /// The exit status, with the reason if it is not success.
    fn judge(&self, report: &Report) -> (Exit, Option<Text>) {
        let tripping = self
            .fail_on
            .and_then(|limit| report.findings.iter().find(|finding| finding.priority <= limit));
        let unjudged =
            report.partial || report.checks.iter().all(|result| result.status == Status::Skipped);
        let usable = checks::ensure_none_failed(&report.checks);
        if let Err(error) = usable.and_then(|()| self.reading.accept(report.partial)) {
            return (Exit::NoResult, Some(describe(&error)));
        }
        let reason = match tripping {
            Some(finding) => {
                let (check, priority) = (finding.check, Text::from(finding.priority.label()));
                text!("{check} has {priority} priority", "{check} 的优先级为{priority}", priority)
            }
            None if self.fail_on.is_some() && unjudged => {
                text!(
                    "cannot be judged, as the input is partial or no check could run",
                    "输入不完整或没有可执行的检查项，无法判定"
                )
            }
            None => return (Exit::Success, None),
        };
        (Exit::Gate, Some(text!("--fail-on: {reason}", "--fail-on：{reason}", reason)))
    }
}
