//! Flags of `digest`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use indicatif::DecimalBytes;

use super::Exit;
use super::presentation::Presentation;
use super::reading::Reading;
use crate::analysis::Selection;
use crate::base::error::failure;
use crate::base::text::{Text, text};
use crate::digest::{Request, Shard, WorkerReport, write_all};
use crate::output::terminal;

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
    /// Make the folder hold this input alone: remove the digests of other profiles and runs
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    reading: Reading,
    /// Run the checks on this step only
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    step: Option<i64>,
    #[command(flatten)]
    presentation: Presentation,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let config = arguments.reading.config()?;
    let settings =
        arguments.reading.settings(&config, Selection { step: arguments.step, kind: None });
    let shard = arguments.shard.unwrap_or(Shard::WHOLE);
    let report = write_all(&Request {
        root: &arguments.profiling_path,
        folder: &arguments.output_path,
        shard,
        settings,
        replace: arguments.replace,
    })?;
    arguments.presentation.warn(&report.warnings);
    let summary = summary(&report, arguments.shard);
    arguments.presentation.print(&report, |language| terminal::wrap("", summary.get(language)))?;

    // A launcher ends all workers when one fails, so one bad rank must not fail its worker.
    let nothing = shard == Shard::WHOLE && report.written.is_empty() && report.kept.is_empty();
    let is_damaged = report.warnings.iter().any(|warning| warning.damage);
    if nothing || (arguments.reading.strict && is_damaged) {
        return Err(failure(text!(
            "not every capture could be read; see the warnings",
            "部分采集无法读取，详见上面的警告"
        )));
    }
    Ok(Exit::Success)
}

fn summary(report: &WorkerReport, shard: Option<Shard>) -> Text {
    let (written, kept, failed) = (report.written.len(), report.kept.len(), report.failed.len());
    let (from, to) = (DecimalBytes(report.profile_bytes), DecimalBytes(report.digest_bytes));
    let whose = shard.map(|shard| text!("Shard {shard}:", "分片 {shard}：")).unwrap_or_default();
    whose.then(text!(
        "{written} written, {kept} up to date, {failed} unreadable. {from} of profiles make {to} of digests.",
        "新生成 {written} 份，{kept} 份已是最新，{failed} 份无法读取。{from} 的 profile 缩减为 {to} 的摘要。"
    ))
}
