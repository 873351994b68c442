//! Flags of `what-if`.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::presentation::Presentation;
use super::reading::{OfKind, Reading};
use super::{Exit, flags};
use crate::commands::what_if::{Change, Request, render, what_if};

const SELECTORS: &str = "\
A selector is one of:
  kernel:GLOB      kernels, by name or type
  collective:GLOB  collectives' transfers, by name or kind
  host:GLOB        operators, functions and runtime calls on the host
  line:GLOB        all that a source line does, as in line:train.py:88
  check:ID         the fix of one of the advisor's checks; check:ID:GLOB picks findings by title";

#[derive(Args)]
#[command(after_help = SELECTORS)]
pub struct Arguments {
    /// A profile, or the folder or archive of one job
    #[arg(short = 'd', long, value_name = "PATH")]
    profiling_path: PathBuf,
    /// Multiply the time of what a selector names; 0.5 halves it (repeatable)
    #[arg(long, value_name = "SELECTOR=FACTOR")]
    scale: Vec<String>,
    /// Take away what a selector names, and any waiting inside a host call (repeatable)
    #[arg(long, value_name = "SELECTOR")]
    remove: Vec<String>,
    /// Change only these ranks, such as 0,4-7 [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = flags::rank_range)]
    ranks: Vec<RangeInclusive<u32>>,
    /// Replay only this step
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    step: Option<i64>,
    #[command(flatten)]
    of_kind: OfKind,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let scaled = arguments.scale.iter().map(|text| Change::scale(text));
    let removed = arguments.remove.iter().map(|text| Change::remove(text));
    let changes: Vec<Change> = scaled.chain(removed).collect::<Result<_>>()?;
    let config = arguments.reading.config()?;
    let answer = what_if(&Request {
        path: &arguments.profiling_path,
        settings: arguments.reading.settings(&config, arguments.of_kind.and(arguments.step)),
        changes: &changes,
        ranks: &arguments.ranks.iter().cloned().flatten().collect(),
    })?;
    arguments.presentation.warn(&answer.warnings);
    arguments.presentation.print(&answer, |language| render(&answer, language))?;
    arguments.reading.accept(answer.partial)?;
    Ok(Exit::Success)
}
