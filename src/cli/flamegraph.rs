//! The flags of `flamegraph`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{ArgGroup, Args};

use super::Exit;
use super::recsdk::Common;
use crate::base::error::{file_error, usage_error};
use crate::base::text::{Text, text};
use crate::commands::flamegraph::profile::{self, Weight};
use crate::commands::flamegraph::{self, Filter, Recording, input};

#[derive(Args)]
#[command(group = ArgGroup::new("input").required(true).args(["perf_data", "profiling_path"]))]
pub struct Arguments {
    /// perf.data, the text of `perf script`, or folded stacks; - is standard input
    #[arg(long, value_name = "FILE")]
    perf_data: Option<PathBuf>,

    /// An NPU profile, to draw its Python stacks
    #[arg(short = 'd', long, value_name = "PATH", conflicts_with_all = ["event", "symfs", "perf_bin"])]
    profiling_path: Option<PathBuf>,

    /// What the width of a profile's stacks stands for [default: host]
    #[arg(long, conflicts_with = "perf_data")]
    weight: Option<Weight>,

    /// The rank to draw, if the profile has several [default: the first]
    #[arg(long, conflicts_with = "perf_data")]
    rank: Option<u32>,

    /// An earlier input of the same kind, for a differential graph
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,

    /// The graph. Its page, the folded stacks and call_stacks.txt go beside it
    #[arg(long, value_name = "FILE", default_value = "flamegraph.svg")]
    output_svg: PathBuf,

    /// The least share, from 0 to 1, that a function needs to be listed [default: 0.05]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    threshold: Option<f64>,

    /// A function to leave out of the list; may be repeated [default: [libc.so.6]]
    #[arg(long, value_name = "NAME")]
    ignore: Option<Vec<String>>,

    /// The event to draw, if several were recorded [default: the first]
    #[arg(long, value_name = "NAME")]
    event: Option<String>,

    /// A folder that stands for the recording machine's /, to take symbols from
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,

    /// Decode perf.data by running this perf, instead of natively
    #[arg(long, value_name = "PROGRAM")]
    perf_bin: Option<PathBuf>,

    /// Accepted for RecSDK's perf.py, and not needed
    #[arg(long, value_name = "DIR")]
    flamegraph_path: Option<PathBuf>,

    #[command(flatten)]
    common: Common,
}

fn share(text: &str) -> Result<f64, Text> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or(text!(
        "give a number from 0 to 1, such as 0.05 for 5%",
        "应为 0 到 1 之间的数，如 0.05 表示 5%"
    ))
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let Arguments { common, output_svg, .. } = arguments;
    let (config, warnings) = common.config(output_svg, "--output_svg")?;
    let filter = Filter {
        threshold: arguments.threshold.unwrap_or(config.threshold),
        ignores: arguments.ignore.as_ref().unwrap_or(&config.ignores),
    };
    let (recording, baseline) = match (&arguments.perf_data, &arguments.profiling_path) {
        (Some(path), _) => read_perf(arguments, path)?,
        (_, Some(path)) => read_profiles(arguments, path)?,
        (None, None) => unreachable!("the parser requires one of them"),
    };
    let mut report =
        flamegraph::draw(&recording, baseline.as_ref(), &filter, output_svg, common.language())?;
    report.warnings.splice(..0, warnings);
    common.print(&report, &report.warnings, |language| report.render(language))
}

fn read_profiles(arguments: &Arguments, path: &Path) -> Result<(Recording, Option<Recording>)> {
    let read = |path| profile::read(path, arguments.rank, arguments.weight.unwrap_or_default());
    Ok((read(path)?, arguments.baseline.as_deref().map(read).transpose()?))
}

fn read_perf(arguments: &Arguments, path: &Path) -> Result<(Recording, Option<Recording>)> {
    let baseline = arguments.baseline.as_deref();
    if input::is_stdin(path) && baseline.is_some_and(input::is_stdin) {
        return Err(usage_error(
            text!("both inputs are standard input", "两个输入都是标准输入"),
            text!("save one of them to a file", "请先把其中一个保存为文件"),
        ));
    }
    if let Some(symfs) = arguments.symfs.as_ref().filter(|symfs| !symfs.is_dir()) {
        return Err(file_error(
            symfs,
            text!("not a folder", "不是目录"),
            text!(
                "give --symfs the folder that stands for /",
                "--symfs 应为与采样机器的 / 对应的目录"
            ),
        ));
    }
    let options = input::Options {
        event: arguments.event.as_deref(),
        perf: arguments.perf_bin.as_deref(),
        symfs: arguments.symfs.as_deref(),
    };
    let recording = input::read(path, options)?;
    // Of several events, the baseline has to show the same one.
    let picked = recording.events.chosen().filter(|_| !recording.events.others().is_empty());
    let options = input::Options { event: options.event.or(picked), ..options };
    let baseline = baseline.map(|path| input::read(path, options)).transpose()?;
    Ok((recording, baseline))
}
