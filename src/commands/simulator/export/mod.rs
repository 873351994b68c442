//! Writes a run as the vendor's exporter does, for MindStudio Insight, Perfetto and spreadsheets.

pub mod blocks;
mod core_trace;
mod events;
mod lanes;
mod tables;
mod totals;
mod whole_trace;

use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use self::events::EventBuilder;
use self::totals::TotalsByCode;
use super::model::{Core, CoreName, Instruction, Run, Warnings};
use super::read::locate::{self, Dump};
use super::read::{self, Options};
use super::report::SCHEMA_VERSION;
use super::soc::Clock;
use crate::base::error::file_error;
use crate::base::intervals::Intervals;
use crate::base::stats::round_to;
use crate::base::table::{Table, row};
use crate::base::text::text;
use crate::output::file::Staged;

/// What one export holds.
#[derive(Serialize, schemars::JsonSchema)]
pub struct Summary {
    pub dump: String,
    pub output: String,
    pub clock: Clock,
    pub cores: Vec<CoreSummary>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct CoreSummary {
    pub core: CoreName,
    pub instructions: usize,
    pub duration_us: f64,
    pub running_us: f64,
}

/// The result of exporting every dump under a path.
#[derive(Serialize, schemars::JsonSchema)]
pub struct Exported {
    schema_version: u32,
    #[serde(flatten)]
    pub warnings: Warnings,
    pub exports: Vec<Summary>,
}

/// Exports whose files are written but do not have their names yet.
#[derive(Default)]
pub struct Pending {
    pub warnings: Warnings,
    files: Vec<Staged>,
    exports: Vec<Summary>,
}

/// Exports one dump into `output/simulator`, or each of several into a folder of its own that
/// mirrors the input. Also gives the first run, which is loaded last so that only one is held.
pub fn stage_all(
    dumps: &[Dump],
    options: &Options,
    output: &Path,
) -> Result<(Pending, Option<Run>)> {
    let homes = Vec::from_iter(dumps.iter().map(|dump| locate::home(&dump.folder)));
    let mut roots = homes.first().into_iter().flat_map(|home| home.ancestors());
    let shared = roots.find(|root| homes.iter().all(|home| home.starts_with(root)));
    let (mut pending, mut latest) = (Pending::default(), None);
    for (dump, home) in dumps.iter().zip(&homes).rev() {
        drop(latest.take());
        let is_own = homes.iter().filter(|other| *other == home).count() == 1;
        let place = if is_own { home } else { &dump.folder };
        let relative =
            shared.and_then(|root| place.strip_prefix(root).ok()).unwrap_or(Path::new(""));
        let run = latest.insert(read::dump(dump, options)?);
        pending.stage(run, &output.join(relative).join("simulator"))?;
    }
    pending.exports.reverse();
    Ok((pending, latest))
}

impl Pending {
    fn stage(&mut self, run: &Run, folder: &Path) -> Result<()> {
        let builder = EventBuilder::new(run);
        let whole =
            || Staged::write(&folder.join("trace.json"), |out| whole_trace::write(&builder, out));
        let of_core = |core| stage_core(&builder, core, folder);
        let (trace, cores) =
            rayon::join(whole, || run.cores.par_iter().map(of_core).collect::<Result<Vec<_>>>());
        let (trace, (files, by_code)): (_, (Vec<_>, Vec<_>)) = (trace?, cores?.into_iter().unzip());
        let blocks = Staged::write(&folder.join("visualize_data.bin"), |out| {
            blocks::write(run, &by_code, trace.reopen()?, out)
        })?;
        let files = Vec::from_iter([trace, blocks].into_iter().chain(files.into_iter().flatten()));
        if is_vendors_place(folder, &run.path)
            && let Some(file) = files.iter().find(|file| file.would_replace_other())
        {
            let cause = text!(
                "this is where msprof puts its own export, and the file there would be lost",
                "这是 msprof 自身导出结果的位置，原有文件会被覆盖"
            );
            return Err(file_error(
                file.path(),
                cause,
                text!("choose another folder with --output", "请用 --output 换一个目录"),
            ));
        }
        self.files.extend(files);
        self.warnings.absorb(run.warnings.clone());
        self.exports.push(Summary {
            dump: run.path.display().to_string(),
            output: folder.display().to_string(),
            clock: run.clock,
            cores: run.cores.iter().map(|core| summarize(core, run.clock)).collect(),
        });
        Ok(())
    }

    pub fn publish(self) -> Result<Exported> {
        Staged::publish_all(self.files)?;
        Ok(Exported {
            schema_version: SCHEMA_VERSION,
            warnings: self.warnings,
            exports: self.exports,
        })
    }
}

/// msprof writes `simulator` beside a launch's dump, and may then remove the dump.
fn is_vendors_place(export: &Path, dump: &Path) -> bool {
    let Ok(export) = export.canonicalize() else { return false };
    let launch = export.parent().unwrap_or(&export);
    let is_run = |name: &OsStr| name.as_encoded_bytes().starts_with(b"OPPROF_");
    launch.file_name().is_some_and(is_run)
        || launch.join("dump").is_dir()
        || dump.canonicalize().is_ok_and(|dump| locate::home(&dump) == launch)
}

fn stage_core<'a>(
    builder: &EventBuilder,
    core: &'a Core,
    export: &Path,
) -> Result<([Staged; 3], TotalsByCode<'a>)> {
    let folder = export.join(core.name.to_string());
    let (run, table) = (builder.run, |kind| folder.join(format!("{}_{kind}_exe.csv", core.name)));
    let by_code = TotalsByCode::of(core, &run.source);
    let files = [
        Staged::write(&folder.join("trace.json"), |out| core_trace::write(builder, core, out))?,
        Staged::write(&table("instr"), |out| tables::instructions(core, &by_code, run.clock, out))?,
        Staged::write(&table("code"), |out| tables::lines(&by_code, run.clock, out))?,
    ];
    Ok((files, by_code))
}

fn summarize(core: &Core, clock: Clock) -> CoreSummary {
    let busy: Intervals = core.instructions.iter().map(Instruction::span).collect();
    CoreSummary {
        core: core.name,
        instructions: core.instructions.len(),
        duration_us: round_to(clock.micros(core.hull().duration().0), 2),
        running_us: round_to(clock.micros(busy.total().0), 2),
    }
}

impl Summary {
    /// The table that the vendor's exporter prints.
    pub fn table(&self) -> Table {
        let mut table = Table::new(["core_name", "duration_time(us)", "running_time(us)"]);
        for CoreSummary { core, duration_us, running_us, .. } in &self.cores {
            table.push(row![
                core.to_string(),
                format!("{duration_us:.2}"),
                format!("{running_us:.2}")
            ]);
        }
        table
    }
}
