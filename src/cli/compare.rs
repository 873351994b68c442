//! Flags of `compare`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::Exit;
use super::presentation::Presentation;
use super::reading::{OfKind, Reading};
use crate::base::text::{Text, text};
use crate::commands::compare::{
    Figure, Limit, LimitStatus, Matching, Request, Selection, Topic, compare, render, write_files,
};
use crate::output::{console, terminal};

#[derive(Args)]
pub struct Arguments {
    /// The run after the change: a profile, a GPU trace, a digest, or a folder or archive of them
    #[arg(short = 'd', long, value_name = "PATH")]
    profiling_path: PathBuf,
    /// The run before the change (also -bp)
    #[arg(long, value_name = "PATH")]
    benchmark_profiling_path: PathBuf,
    /// Folder for the HTML report and the workbook
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output_path: PathBuf,
    /// Exit with status 3 if the step is slower by more than this, as in 5%, or cannot be judged
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent, allow_hyphen_values = true)]
    max_regression: Option<f64>,
    /// The same for one figure: mean, p99, memory or kernel:GLOB, as in p99=10%. May be repeated
    #[arg(long, value_name = "WHAT=PERCENT", value_parser = parse_limit)]
    limit: Vec<Limit>,
    #[command(flatten)]
    presentation: Presentation,
    /// Print Markdown for a merge-request comment
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Use only this step of the base
    #[arg(long, value_name = "ID", requires = "comparison_step", allow_negative_numbers = true)]
    base_step: Option<i64>,
    /// Use only this step of the comparison
    #[arg(long, value_name = "ID", requires = "base_step", allow_negative_numbers = true)]
    comparison_step: Option<i64>,
    #[command(flatten)]
    of_kind: OfKind,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    sheets: SheetFlags,
    #[command(flatten)]
    _ignored: Unneeded,
}

#[derive(Args)]
#[command(next_help_heading = "Sheets (all of them, unless an --enable flag is given)")]
struct SheetFlags {
    /// Computing, communication and free time
    #[arg(long)]
    enable_profiling_compare: bool,
    /// Collectives and their plane tasks
    #[arg(long)]
    enable_communication_compare: bool,
    /// Device time by module, or by operator if a side has no module events
    #[arg(long)]
    enable_operator_compare: bool,
    /// Allocations by operator
    #[arg(long)]
    enable_memory_compare: bool,
    /// Host time by operator
    #[arg(long)]
    enable_api_compare: bool,
    /// Kernels by type and input shapes
    #[arg(long)]
    enable_kernel_compare: bool,
    /// Write statistics only, and align no sequences
    #[arg(long)]
    disable_details: bool,
    /// Compare operators even if both sides have module events
    #[arg(long)]
    disable_module: bool,
    /// Group kernels by type and core, not by shapes
    #[arg(long)]
    use_kernel_type: bool,
    /// Pair operators only if their input shapes are equal too
    #[arg(long)]
    use_input_shape: bool,
    /// Names to replace on both sides before pairing, as in "{'old': 'new'}"
    #[arg(long, value_name = "DICT", value_parser = parse_dictionary)]
    op_name_map: Option<BTreeMap<String, String>>,
    /// Replace paired operators that have more kernels than this by their children
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(4..))]
    max_kernel_num: Option<u32>,
}

/// GPU kernels find their launches by correlation id, and there are no limits to lift.
#[derive(Args)]
#[command(next_help_heading = "Accepted for the Python tool's scripts, and ignored")]
struct Unneeded {
    #[arg(long, value_name = "NAME")]
    gpu_flow_cat: Option<String>,
    #[arg(long)]
    force: bool,
    #[arg(long)]
    debug: bool,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let language = arguments.presentation.language();
    let config = arguments.reading.config()?;
    let settings = |step| arguments.reading.settings(&config, arguments.of_kind.and(step));
    let of_step = arguments.max_regression.map(|share| Limit { what: Figure::Step, share });
    let limits: Vec<Limit> = of_step.into_iter().chain(arguments.limit.iter().cloned()).collect();
    let (comparison, sheets) = compare(&Request {
        sides: [
            (&arguments.benchmark_profiling_path, settings(arguments.base_step)),
            (&arguments.profiling_path, settings(arguments.comparison_step)),
        ],
        selection: &arguments.sheets.selection(),
        limits: &limits,
    })?;
    arguments.presentation.warn(&comparison.warnings);
    let files = write_files(&comparison, sheets, &arguments.output_path, language)?;
    arguments.presentation.print(&comparison, |language| match arguments.markdown {
        true => render::markdown::render(&comparison, language),
        false => {
            render::terminal::render(&comparison, language) + &terminal::written(&files, language)
        }
    })?;
    arguments.reading.accept(comparison.partial)?;
    let mut exit = Exit::Success;
    for result in comparison.limits.iter().filter(|it| it.status != LimitStatus::Passed) {
        let (flag, summary) = (result.limit.flag(), &result.summary);
        console::error(&text!("{flag}: {summary}", "{flag}：{summary}", summary), language);
        exit = Exit::Gate;
    }
    Ok(exit)
}

impl SheetFlags {
    fn selection(&self) -> Selection {
        let flags = [
            (self.enable_profiling_compare, Topic::Overall),
            (self.enable_communication_compare, Topic::Communication),
            (self.enable_operator_compare, Topic::Operators),
            (self.enable_memory_compare, Topic::Memory),
            (self.enable_api_compare, Topic::Apis),
            (self.enable_kernel_compare, Topic::Kernels),
        ];
        let all = flags.iter().all(|&(enabled, _)| !enabled);
        Selection {
            topics: flags
                .into_iter()
                .filter(|&(enabled, _)| enabled || all)
                .map(|(_, topic)| topic)
                .collect(),
            details: !self.disable_details,
            modules: !self.disable_module,
            kernels_by_type: self.use_kernel_type,
            matching: Matching {
                renames: self.op_name_map.clone().unwrap_or_default(),
                by_shape: self.use_input_shape,
                max_kernels: self.max_kernel_num.map(|count| count as usize),
            },
        }
    }
}

/// `5%` or `5` as 0.05. A bare `0.05` is refused, as it may mean either 5% or 0.05%.
pub(super) fn parse_percent(text: &str) -> Result<f64, Text> {
    let number = text.trim().strip_suffix('%');
    match number.unwrap_or(text).trim().parse::<f64>() {
        Ok(value) if number.is_none() && 0.0 < value && value < 1.0 => {
            let scaled = crate::base::stats::round_to(value * 100.0, 6);
            Err(text!(
                "write {value}% or {scaled}%, whichever you mean",
                "含义不明确，请写成 {value}% 或 {scaled}%"
            ))
        }
        Ok(value) if value.is_finite() && value >= 0.0 => Ok(value / 100.0),
        _ => Err(text!(
            "expected a percentage that is not negative, such as 5%",
            "应为非负的百分比，如 5%"
        )),
    }
}

/// `WHAT=5%`. A kernel's name may have `=` in it, so the last one counts.
pub(super) fn parse_limit(text: &str) -> Result<Limit, Text> {
    let (what, percent) = text
        .rsplit_once('=')
        .ok_or(text!("expected WHAT=PERCENT, such as mean=5%", "应为 WHAT=PERCENT，如 mean=5%"))?;
    let what = match (what.trim(), what.trim().strip_prefix("kernel:")) {
        ("mean", _) => Figure::Mean,
        ("p99", _) => Figure::P99,
        ("memory", _) => Figure::Memory,
        (_, Some(pattern)) if !pattern.is_empty() => Figure::Kernel(pattern.to_owned()),
        _ => {
            return Err(text!(
                "WHAT is mean, p99, memory or kernel:GLOB, such as 'kernel:MatMul*=5%'",
                "WHAT 可以是 mean、p99、memory 或 kernel:GLOB，如 'kernel:MatMul*=5%'"
            ));
        }
    };
    Ok(Limit { what, share: parse_percent(percent)? })
}

/// A Python dictionary of strings, in either kind of quotes and without escapes.
fn parse_dictionary(text: &str) -> Result<BTreeMap<String, String>, Text> {
    fn quoted(text: &str) -> Option<(&str, &str)> {
        let text = text.trim_start();
        let quote = text.chars().next().filter(|c| matches!(c, '\'' | '"'))?;
        text[1..].split_once(quote).map(|(name, rest)| (name, rest.trim_start()))
    }
    let entries = || {
        let mut rest = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
        let mut entries = BTreeMap::new();
        while !rest.is_empty() {
            let (old, after) = quoted(rest)?;
            let (new, after) = quoted(after.strip_prefix(':')?)?;
            entries.insert(old.to_owned(), new.to_owned());
            rest = if after.is_empty() { after } else { after.strip_prefix(',')?.trim_start() };
        }
        Some(entries)
    };
    entries().ok_or_else(|| {
        text!(
            "expected a dictionary of quoted names, such as \"{{'old': 'new'}}\"",
            "应为字典，名称须加引号，如 \"{{'old': 'new'}}\""
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_in_percent_and_never_ambiguous() {
        assert_eq!(
            ["5%", "5", "0.5%", "0"].map(|text| parse_percent(text).unwrap()),
            [0.05, 0.05, 0.005, 0.0]
        );
        assert_eq!(parse_percent("0.05").unwrap_err().en, "write 0.05% or 5%, whichever you mean");
        assert!(["-1%", "inf", "NaN%", "five", ""].iter().all(|text| parse_percent(text).is_err()));
    }

    #[test]
    fn a_limit_names_its_figure() {
        let what = Figure::Kernel("gemm<n=8>*".into());
        assert_eq!(parse_limit("kernel:gemm<n=8>*=50%").unwrap(), Limit { what, share: 0.5 });
        for text in ["mean", "5%", "median=5%", "kernel:=5%", "p99=", "memory=0.05"] {
            assert!(parse_limit(text).is_err(), "{text}");
        }
    }

    #[test]
    fn names_in_a_dictionary_may_hold_its_punctuation() {
        let names = parse_dictionary(r#" {'aten::a, b': "it's", "c":'}',} "#).unwrap();
        assert_eq!(names, [("aten::a, b".into(), "it's".into()), ("c".into(), "}".into())].into());
        assert_eq!(parse_dictionary("{}").unwrap(), BTreeMap::new());
        for text in ["a:b", "{'a'}", "{'a':'b' 'c':'d'}", "{a:b}", "{'a':1}"] {
            assert!(parse_dictionary(text).is_err(), "{text}");
        }
    }
}
