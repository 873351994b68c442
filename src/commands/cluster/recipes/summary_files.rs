//! `export_summary`: two of `export`'s tables for each rank, under the Python tool's column names.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use super::profiles::Profiles;
use super::{Need, RecipeOutput, SEE_INSPECT};
use crate::base::table::{Cell, Table, row};
use crate::base::text::{Phrase, Text, counted, text};
use crate::commands::cluster::preview::{Column, Preview, RANK, Unit};
use crate::commands::cluster::rank_filter::RankFilter;
use crate::commands::export::{Sheet, sheet};
use crate::job::summary::Identity;
use crate::model::{Counters, Warning};
use crate::output::csv::{self, Writer};
use crate::output::file::Staged;
use crate::read::sources::{Sources, TableSource};
use crate::read::{self, Discovery, Source};

const NEED: Need = Need(Phrase("kernels or CANN calls", "kernel 或 CANN 接口调用"), SEE_INSPECT);
const SHOWN: [Column; 3] = [
    Column("rank", Unit::Plain, RANK),
    Column("kernels", Unit::Plain, Phrase("kernels", "kernel 数")),
    Column("calls", Unit::Plain, Phrase("CANN APIs", "CANN 接口数")),
];
/// The Python tool's header, and that of `export`. The counters follow, and then the wait.
const KERNEL_COLUMNS: [(&str, &str); 19] = [
    ("op_name", "Name"),
    ("block_dim", "Block Dim"),
    ("mix_block_dim", "Mix Block Dim"),
    ("op_type", "Type"),
    ("task_type", "Accelerator Core"),
    ("input_formats", "Input Formats"),
    ("input_shapes", "Input Shapes"),
    ("input_data_types", "Input Data Types"),
    ("output_shapes", "Output Shapes"),
    ("output_formats", "Output Formats"),
    ("output_data_types", "Output Data Types"),
    ("op_state", "OP State"),
    ("task_start_time", "Start Time(us)"),
    ("task_duration", "Duration(us)"),
    ("device_id", "Device_id"),
    ("model_id", "Model ID"),
    ("stream_id", "Stream ID"),
    ("context_id", "Context ID"),
    ("task_id", "Task ID"),
];

pub fn run(profiles: &mut Profiles) -> Result<RecipeOutput> {
    let request = profiles.request;
    let Discovery { captures, warnings } = profiles.find(request.path)?;
    profiles.warnings.extend(warnings);
    let choice = match request.settings.source {
        Source::Auto => TableSource::Auto,
        Source::Text => TableSource::Text,
        Source::Db => TableSource::Db,
    };
    let (mut filter, mut written) = (RankFilter::new(request, request.path), BTreeMap::new());
    for capture in captures {
        // Some captures have their rank only in the database.
        let stored = || Some(read::load_tables(&capture, request.settings.source).ok()?.0);
        let info = capture.info.rank.is_none().then(stored).flatten();
        let identity = Identity::of(info.as_ref().unwrap_or(&capture.info));
        let folder = profiles.mirror(&capture.info.path).join("ASCEND_PROFILER_OUTPUT");
        profiles.warnings.extend(capture.warnings.clone());
        let (sources, mut steps) = (Sources::new(capture, choice, false), BTreeSet::new());
        let table = |name| sheet(name, &sources, *sources.devices.first()?).ok();
        let kernels =
            table("kernel_details").map(|it| kernels(it, &folder, request.step, &mut steps));
        let calls = table("api_statistic").map(|it| calls(it, &folder));
        let files = [kernels.transpose()?, calls.transpose()?];
        written.extend(filter.accept(&identity, steps.into_iter()).map(|rank| (rank, files)));
        profiles.warnings.extend(sources.into_warnings());
    }
    profiles.warnings.extend(filter.finish()?);
    profiles.require(&written, |files| files.iter().any(Option::is_some), &NEED)?;
    profiles.warnings.extend(request.step.map(|_| {
        Warning::note(
            request.path,
            Text::new(
                "api_statistic.csv covers the whole capture, whichever step is chosen",
                "api_statistic.csv 统计整份采集，不受所选 step 的影响",
            ),
        )
    }));

    let mut shown = Table::new(SHOWN.map(|column| column.0));
    for (&rank, files) in &written {
        let [kernels, calls] = files.each_ref().map(|file| file.as_ref().map(|it| it.1));
        shown.push(row![rank, kernels, calls]);
    }
    let count = written.values().filter(|files| files.iter().any(Option::is_some)).count();
    let ranks = counted(count, "rank");
    let summary = text!("The tables of {ranks} are exported.", "已导出 {count} 个 rank 的表。");
    let files = written.into_values().flatten().flatten().map(|(file, _)| file).collect();
    Ok(RecipeOutput { files, ..RecipeOutput::new(summary, Preview::first_rows(&shown, &SHOWN)) })
}

/// The file, and how many rows it has. `steps` gets those that the kernels are in.
fn kernels(
    Sheet { headers, rows, .. }: Sheet,
    folder: &Path,
    step: Option<i64>,
    steps: &mut BTreeSet<Option<i64>>,
) -> Result<(Staged, usize)> {
    let find = |header: &str| headers.iter().position(|it| it == header);
    let first_counter = find("Context ID").map_or(headers.len(), |at| at + 1);
    let mut counters = Vec::from_iter(
        (first_counter..headers.len()).map(|at| (Counters::canonical(&headers[at]), Some(at))),
    );
    // In the order of the names that the database has for them.
    counters.sort_by_key(|it| {
        it.0.replace("aicore_time", "aic_total_time").replace("aiv_time", "aiv_total_time")
    });
    let columns: Vec<(String, Option<usize>)> = (KERNEL_COLUMNS.iter())
        .map(|&(theirs, ours)| (theirs.to_owned(), find(ours)))
        .chain(counters)
        .chain([("task_wait_time".to_owned(), find("Wait Time(us)"))])
        .collect();
    let (step_column, mut count) = (find("Step Id"), 0);
    let file = Staged::write(&folder.join("kernel_details.csv"), |out| {
        let mut writer = Writer::new(out, columns.iter().map(|column| &column.0))?;
        rows(&mut |row| {
            let own = step_column.and_then(|at| row[at].number()).map(|id| id as i64);
            steps.insert(own);
            if step.is_some() && own != step {
                return Ok(());
            }
            for (header, at) in &columns {
                match at.map_or(&Cell::Empty, |at| &row[at]) {
                    Cell::Empty => writer.text("N/A"),
                    Cell::Text(shapes) if header.ends_with("_shapes") => {
                        writer.text(&format!("\"{shapes}\""))
                    }
                    Cell::Text(text) => writer.text(text),
                    figure => writer.figure(&figure.to_string()),
                }
            }
            count += 1;
            writer.end_row()
        })?;
        writer.finish()
    })?;
    Ok((file, count))
}

fn calls(Sheet { headers, rows, .. }: Sheet, folder: &Path) -> Result<(Staged, usize)> {
    let columns = ["API Name", "Time(us)", "Count", "Min(us)", "Max(us)"];
    let columns = columns.map(|header| headers.iter().position(|it| it == header));
    let mut lines = Vec::new();
    rows(&mut |row| {
        let [name, total, count, min, max] =
            columns.map(|at| at.map_or(Cell::Empty, |at| row[at].clone()));
        let [total, min, max] =
            [total, min, max].map(|it| Some((it.number()? * 1e3).round() as i64));
        let mean = total.zip(count.number()).map(|(total, count)| total as f64 / count);
        lines.push((total, row![name, total, count, mean, min, max]));
        Ok(())
    })?;
    lines.sort_by_key(|line| Reverse(line.0));
    let headers =
        ["API Name", "Total Time(ns)", "Count", "Avg Time(ns)", "Min Time(ns)", "Max Time(ns)"];
    let (count, lines) = (lines.len(), lines.into_iter().map(|line| Ok(line.1)));
    let file =
        Staged::write(&folder.join("api_statistic.csv"), |out| csv::write(out, headers, lines))?;
    Ok((file, count))
}
