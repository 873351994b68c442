//! Flags of `kernels`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args};

use super::Exit;
use super::compare::{parse_limit, parse_percent};
use super::presentation::Presentation;
use super::reading::Reading;
use crate::analysis::KernelLimit;
use crate::base::text::{Text, text};
use crate::commands::compare::{Figure, Limit, LimitStatus};
use crate::commands::kernels::{Filter, Order, Request, render, report};
use crate::output::{console, terminal};

/// Without `--top`, in a table on the terminal or in Markdown.
const ROWS_SHOWN: usize = 12;

#[derive(Args)]
#[command(group(ArgGroup::new("base").multiple(true)))]
pub struct Arguments {
    /// A profile, a kernel table, a GPU trace, the output of `msprof op`, or a folder or archive
    #[arg(short = 'd', long, value_name = "PATH")]
    profiling_path: PathBuf,
    /// The run before the change, to compare with (also -bp)
    #[arg(long, value_name = "PATH", group = "base")]
    benchmark_profiling_path: Option<PathBuf>,
    /// Folder for an HTML report and a workbook [default: . in a comparison, else none are written]
    #[arg(short, long, value_name = "DIR")]
    output_path: Option<PathBuf>,
    /// Take only kernels whose name or type matches, as in 'MatMul*'. May be repeated
    #[arg(long, value_name = "GLOB")]
    kernel: Vec<String>,
    /// The same for the base, where its kernels have other names. Without -bp, they are in -d too
    #[arg(long, value_name = "GLOB", group = "base", requires = "kernel")]
    base_kernel: Vec<String>,
    /// Take only kernels whose input shapes match, as in '4096,1024;*'. May be repeated
    #[arg(long, value_name = "GLOB")]
    shape: Vec<String>,
    /// Take only this rank. Otherwise the calls of a job's ranks are taken together
    #[arg(long, value_name = "ID")]
    rank: Option<u32>,
    /// Keep the kernels that make a benchmark's inputs, empty the cache or check its results
    #[arg(long)]
    all: bool,
    /// List only kernels with these limits
    #[arg(long, value_name = "LIMIT", value_delimiter = ',')]
    limited_by: Vec<KernelLimit>,
    /// The order of the list
    #[arg(long, value_name = "BY", value_enum, default_value_t)]
    sort: Order,
    /// List this many [default: 12 on the terminal, and all in JSON and files]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// Exit with status 3 if the kernels are slower by more than this, as in 2%, or cannot be judged
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent, requires = "base")]
    max_regression: Option<f64>,
    /// The same for some kernels, as in 'kernel:MatMul*=1%'. May be repeated
    #[arg(long, value_name = "kernel:GLOB=PERCENT", value_parser = parse_kernel_limit, requires = "base")]
    limit: Vec<Limit>,
    #[command(flatten)]
    presentation: Presentation,
    /// Print Markdown for a merge-request comment
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    reading: Reading,
}

fn parse_kernel_limit(text: &str) -> Result<Limit, Text> {
    match text.trim().starts_with("kernel:") {
        true => parse_limit(text),
        false => Err(text!(
            "expected kernel:GLOB=PERCENT; --limited-by lists kernels by their limit",
            "应为 kernel:GLOB=PERCENT；如需按瓶颈筛选 kernel，请用 --limited-by"
        )),
    }
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let Arguments { profiling_path, base_kernel, presentation, reading, .. } = arguments;
    let (config, language) = (reading.config()?, presentation.language());
    let filter = Filter {
        kernels: &arguments.kernel,
        shapes: &arguments.shape,
        rank: arguments.rank,
        with_harness: arguments.all,
    };
    let has_own_kernels = !base_kernel.is_empty();
    let base_filter =
        if has_own_kernels { Filter { kernels: base_kernel, ..filter } } else { filter };
    let base =
        arguments.benchmark_profiling_path.as_ref().or(has_own_kernels.then_some(profiling_path));
    let of_all = arguments.max_regression.map(|share| Limit { what: Figure::Step, share });
    let limits: Vec<Limit> = of_all.into_iter().chain(arguments.limit.iter().cloned()).collect();
    let top = arguments.top.map(|count| count as usize);
    let report = report(&Request {
        new: (profiling_path, filter),
        base: base.map(|path| (path.as_path(), base_filter)),
        settings: reading.settings(&config, Default::default()),
        limits: &limits,
        limited_by: &arguments.limited_by,
        order: arguments.sort,
        top,
    })?;
    presentation.warn(&report.warnings);
    let folder = arguments.output_path.clone().or(base.map(|_| ".".into()));
    let files = folder.map(|folder| render::write_files(&report, &folder, language)).transpose()?;
    let rows = top.unwrap_or(ROWS_SHOWN);
    presentation.print(&report, |language| match arguments.markdown {
        true => render::markdown::render(&report, rows, language),
        false => {
            let written = files.map(|files| terminal::written(&files, language));
            render::terminal::render(&report, rows, language) + &written.unwrap_or_default()
        }
    })?;
    reading.accept(report.partial)?;
    let results = report.comparison.iter().flat_map(|comparison| &comparison.limits);
    let failed = results.filter(|result| result.status != LimitStatus::Passed);
    let told = failed.map(|it| {
        let (flag, summary) = (it.limit.flag(), &it.summary);
        console::error(&text!("{flag}: {summary}", "{flag}：{summary}", summary), language);
    });
    Ok(if told.count() > 0 { Exit::Gate } else { Exit::Success })
}
