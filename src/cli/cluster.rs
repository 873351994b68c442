//! Flags of `cluster`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Exit;
use super::agent::{self, Answer};
use super::presentation::Presentation;
use super::reading::Reading;
use crate::base::error::usage_error;
use crate::base::text::{Text, text};
use crate::commands::cluster::{self, Export, Mode, Options, Report, Request};
use crate::output::json;

#[derive(Args)]
pub struct Arguments {
    /// A folder or archive with the ranks of one job, or a folder of their digests
    #[arg(short = 'd', long, value_name = "PATH")]
    profiling_path: PathBuf,
    /// Where to put cluster_analysis_output [default: the input folder]
    #[arg(short, long, value_name = "DIR")]
    output_path: Option<PathBuf>,
    #[arg(short, long, default_value = "all", help = format!("What to work out: {}", Mode::names()))]
    mode: String,
    /// The form of the tables [default: db for a recipe, else each form that the input has]
    #[arg(long, value_name = "TYPE")]
    export_type: Option<Export>,
    /// The ranks to read, such as 0,1,8-15
    #[arg(long, value_name = "RANKS", default_value = "all")]
    rank_list: String,
    /// The step to read; -1 for all
    #[arg(long, value_name = "ID", default_value_t = -1, allow_negative_numbers = true)]
    step_id: i64,
    #[command(flatten)]
    presentation: Presentation,
    /// Print one line of JSON in the Python tool's shape
    #[arg(long, conflicts_with = "json")]
    agent: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    recipe: RecipeFlags,
    #[command(flatten)]
    _ignored: Unneeded,
}

#[derive(Args)]
#[command(next_help_heading = "For recipes")]
struct RecipeFlags {
    /// How many rows to keep [default: 15 for hccl_sum and slow_link, 20 for ep_load_balance, else 10]
    #[arg(long, value_name = "N")]
    top_num: Option<NonZeroUsize>,
    /// communication_bottleneck: whose collectives to explain [default: the lowest rank]
    #[arg(long, value_name = "RANK")]
    rank_id: Option<u32>,
    /// compute_op_sum: leave out the table by kernel name
    #[arg(long)]
    exclude_op_name: bool,
    /// cluster_time_compare_summary: the cluster to compare with
    #[arg(long, alias = "benchmark-profiling-path", value_name = "PATH")]
    bp: Option<PathBuf>,
    /// computational_op_masking: kinds of group; `,` joins and `;` separates [default: all]
    #[arg(long, value_name = "KINDS")]
    parallel_types: Option<String>,
    /// calibrate_npu_gpu: the GPU's Nsight Systems export (.sqlite) or PyTorch trace
    #[arg(long, value_name = "PATH", conflicts_with = "bp")]
    baseline_profiling_path: Option<PathBuf>,
    /// calibrate_npu_gpu: how alike two modules' paths must be to match, from 0 to 1
    #[arg(long, value_name = "SHARE", default_value_t = 0.8, value_parser = share)]
    fuzzy_threshold: f32,
    /// calibrate_npu_gpu: also write each side's own table
    #[arg(long)]
    dump_intermediate_results: bool,
}

fn share(text: &str) -> Result<f32, Text> {
    text.parse()
        .ok()
        .filter(|it| (0.0..=1.0).contains(it))
        .ok_or(text!("give a number from 0 to 1", "应为 0 到 1 之间的数"))
}

#[derive(Args)]
#[command(next_help_heading = "Accepted for the Python tool's scripts, and ignored")]
struct Unneeded {
    #[arg(long, value_name = "MODE")]
    parallel_mode: Option<String>,
    #[arg(long)]
    force: bool,
    #[arg(long)]
    data_simplification: bool,
}

/// A command line that starts with a flag of `cluster` means `cluster`.
pub fn as_default(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let is_its_flag = |first: &OsString| {
        first.as_encoded_bytes().starts_with(b"-")
            && ["-h", "--help", "-V", "--version"].iter().all(|own| first != own)
    };
    if arguments.get(1).is_some_and(is_its_flag) {
        arguments.insert(1, "cluster".into());
    }
    arguments
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    if arguments.agent {
        return as_agent(arguments);
    }
    let report = arguments.report()?;
    arguments.presentation.warn(&report.warnings);
    arguments.presentation.print(&report, |language| report.render(language))?;
    report.ensure_no_check_failed()?;
    arguments.reading.accept(report.partial).map(|()| Exit::Success)
}

fn as_agent(arguments: &Arguments) -> Result<Exit> {
    agent::run(&arguments.presentation, |language, log| {
        let report = arguments.report()?;
        report.ensure_no_check_failed()?;
        arguments.reading.accept(report.partial)?;
        let (databases, others): (Vec<_>, Vec<_>) =
            report.files.iter().partition(|it| it.ends_with(".db"));
        let mut message = json!({});
        // Copies of the ranks' databases come before the cluster's own.
        if let Some(database) = databases.last() {
            message["db_path"] = json!(database);
        }
        match others[..] {
            [] => {}
            [only] => message["csv_path"] = json!(only),
            _ => message["csv_path"] = json!(others),
        }
        let line = json!({
            "status": "success",
            "code": 0,
            "message": message,
            "suggestion": report.summary.get(language),
            "log_path": log.to_string_lossy(),
            "report": json::to_value(&report, language)?,
        });
        let logged = report.warnings.iter().map(|warning| warning.line(language)).collect();
        Ok(Answer { line: format!("{line}\n"), logged, exit: Exit::Success })
    })
}

impl Arguments {
    fn report(&self) -> Result<Report> {
        let config = self.reading.config()?;
        let flags = &self.recipe;
        let kinds = |joined: &str| joined.split(',').map(|kind| kind.trim().to_owned()).collect();
        let options = Options {
            top: flags.top_num.map(NonZeroUsize::get),
            rank: flags.rank_id,
            by_name: !flags.exclude_op_name,
            baseline: flags.bp.clone().or(flags.baseline_profiling_path.clone()),
            kinds: flags.parallel_types.as_ref().map(|list| list.split(';').map(kinds).collect()),
            fuzzy_threshold: flags.fuzzy_threshold,
            keeps_sides: flags.dump_intermediate_results,
        };
        cluster::run(&Request {
            path: &self.profiling_path,
            output: self.output_path.as_deref(),
            mode: Mode::find(&self.mode)?,
            export: self.export_type,
            ranks: &self.ranks()?,
            step: Some(self.step_id).filter(|&step| step != -1),
            options: &options,
            settings: self.reading.settings(&config, Default::default()),
        })
    }

    fn ranks(&self) -> Result<BTreeSet<u32>> {
        let items = self.rank_list.split(',').filter(|_| self.rank_list != "all");
        let ranges: Option<Vec<_>> = items.map(super::flags::ranks).collect();
        let list = &self.rank_list;
        let cause = text!(
            "--rank_list {list:?} is not a list of ranks",
            "--rank_list {list:?} 不是有效的 rank 列表"
        );
        let ranges = ranges.ok_or_else(|| {
            usage_error(
                cause,
                text!("write it like 0,1,8-15, or as all", "请写成 0,1,8-15 的形式，或写 all"),
            )
        })?;
        Ok(ranges.into_iter().flatten().collect())
    }
}
