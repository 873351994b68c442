//! Flags of `digest`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use indicatif::DecimalBytes;

use super::Exit;
use super::advisor::warning_line;
use super::presentation::Presentation;
use crate::checks;
use crate::config::Config;
use crate::digest::{Settings, Shard, Tally, write_all};
use crate::output::{console, terminal};
use crate::read::Source;
use crate::text::{Text, text};

#[derive(Args)]
pub struct Arguments {
    /// A profile, or a folder or archive of profiles
    #[arg(short = 'd', long, value_name = "PATH")]
    profiling_path: PathBuf,
    /// Folder for the digests; several workers may share it
    #[arg(short, long, value_name = "DIR")]
    output_path: PathBuf,
    /// Do share I of N, counted from 0; `auto` takes both from srun, mpirun or torchrun
    #[arg(long, value_name = "I/N|auto")]
    shard: Option<Shard>,
    /// TOML file of thresholds, chip figures and patterns
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Which export to read where a capture has both
    #[arg(long, value_enum, default_value_t)]
    source: Source,
    /// Run the checks on this step only
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    step: Option<i64>,
    /// Exit with status 1 if any input was damaged
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    presentation: Presentation,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let config = Config::load(arguments.config.as_deref())?;
    checks::validate(&config)?;
    let settings = Settings { config: &config, source: arguments.source, step: arguments.step };
    let shard = arguments.shard.unwrap_or(Shard::WHOLE);
    let tally = write_all(&arguments.profiling_path, &arguments.output_path, shard, settings)?;
    let language = arguments.presentation.language();
    for warning in &tally.warnings {
        console::warn(warning_line(warning, language));
    }
    let summary = summary(&tally, arguments.shard);
    arguments.presentation.print(&tally, |language| terminal::wrap("", summary.get(language)))?;

    // A launcher ends all workers when one fails, so one bad rank must not fail its worker.
    let nothing = shard == Shard::WHOLE && tally.written.is_empty() && tally.kept.is_empty();
    if nothing || (arguments.strict && tally.warnings.iter().any(|warning| warning.damage)) {
        console::error("not every capture could be read; see the warnings");
        return Ok(Exit::NoResult);
    }
    Ok(Exit::Success)
}

fn summary(tally: &Tally, shard: Option<Shard>) -> Text {
    let (written, kept, failed) = (tally.written.len(), tally.kept.len(), tally.failed.len());
    let (from, to) = (DecimalBytes(tally.profile_bytes), DecimalBytes(tally.digest_bytes));
    let whose = shard.map(|shard| text!("Shard {shard}:", "分片 {shard}：")).unwrap_or_default();
    whose.then(text!(
        "{written} written, {kept} up to date, {failed} unreadable. {from} of profiles make {to} of digests.",
        "新生成 {written} 份，{kept} 份已是最新，{failed} 份无法读取。{from} 的 profile 缩减为 {to} 的摘要。"
    ))
}
