//! The `cluster` subcommand: from a folder of ranks to `cluster_analysis_output` and a conclusion.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::conclusion::Conclusion;
use super::destination::{Destination, Export};
use super::mode::{Mode, Work};
use super::preview::Preview;
use super::rank_filter::{RankFilter, ensure_one_run};
use super::recipes::{self, Options, Profiles, RankStats, Recipe, RecipeOutput, Run};
use super::tables::{Collector, Forms, Parts};
use crate::base::error::{file_error, usage_error};
use crate::base::text::{Text, text};
use crate::checks;
use crate::digest::{Inputs, Settings};
use crate::job::rank_summary::RankSummaries;
use crate::job::summary::Timeline;
use crate::model::Warning;
use crate::model::tables::Tables;
use crate::read::FileKind;

const SCHEMA_VERSION: u32 = 1;
const OUTPUT_FOLDER: &str = "cluster_analysis_output";
/// MindStudio Insight makes it from the text files, beside the output folder.
const VIEWERS_COPY: &str = "cluster.db";

pub struct Request<'a> {
    pub path: &'a Path,
    /// The parent of the output folder.
    pub output: Option<&'a Path>,
    pub mode: Mode,
    pub export: Option<Export>,
    /// Empty for all.
    pub ranks: &'a BTreeSet<u32>,
    pub step: Option<i64>,
    pub options: &'a Options,
    pub settings: Settings<'a>,
}

#[derive(Default, Serialize, schemars::JsonSchema)]
pub struct Report {
    pub schema_version: u32,
    pub mode: &'static str,
    pub summary: Text,
    pub partial: bool,
    pub warnings: Vec<Warning>,
    #[serde(flatten)]
    pub conclusion: Option<Conclusion>,
    #[serde(skip)]
    pub preview: Preview,
    pub files: Vec<String>,
}

pub fn run(request: &Request) -> Result<Report> {
    let mode = request.mode.name;
    let mut report = Report { schema_version: SCHEMA_VERSION, mode, ..Report::default() };
    let files = match request.mode.work {
        Work::Tables(parts, folder) => write_tables(request, parts, folder, &mut report)?,
        Work::Recipe(recipe) => run_recipe(request, recipe, &mut report)?,
    };
    report.files = files.iter().map(|path| path.display().to_string()).collect();
    report.warnings = indexmap::IndexSet::<_>::from_iter(report.warnings).into_iter().collect();
    report.partial = report.warnings.iter().any(|warning| warning.damage);
    Ok(report)
}

fn write_tables(
    request: &Request,
    parts: Parts,
    recipe_folder: Option<&str>,
    report: &mut Report,
) -> Result<Vec<PathBuf>> {
    let (mut summaries, mut collector) = (RankSummaries::default(), Collector::new(parts)?);
    let (mut filter, mut added) = (RankFilter::new(request, request.path), Ok(()));
    let inputs = Inputs::find(request.path)?.of_ranks(request.ranks)?;
    let has = |kinds: &[FileKind]| match &inputs {
        Inputs::Profiles(found) => {
            found.captures.iter().any(|it| kinds.iter().any(|&kind| it.has(kind)))
        }
        Inputs::Digests { .. } => false,
    };
    let (has_database, has_text) =
        (has(&[FileKind::Analysis]), has(&[FileKind::StepTable, FileKind::Traffic]));
    let warnings = inputs.for_each_table(request.settings, |identity, mut tables| {
        let Some(rank) = filter.accept(&identity, tables.steps.iter().map(|row| row.id)) else {
            return;
        };
        request.step.inspect(|&step| keep_step(&mut tables, step));
        summaries.add(identity, Timeline::of_tables(&tables, request.settings.config), &tables);
        if added.is_ok() {
            added = collector.add(rank, tables);
        }
    })?;
    added?;
    report.warnings = [warnings, filter.finish()?].concat();
    ensure_one_run(&summaries, request.path)?;
    let job = &summaries.jobs()[0];
    report.warnings.extend(job.missing_ranks_warning().filter(|_| request.ranks.is_empty()));
    let has_communication = collector.has_communication();
    if !has_communication {
        let cause = text!(
            "no rank has communication tables (communication.json or analysis.db)",
            "所有 rank 都没有通信表（communication.json 或 analysis.db）"
        );
        let remedy = Text::from(super::recipes::SEE_INSPECT);
        if recipe_folder.is_some() {
            return Err(file_error(request.path, cause, remedy));
        }
        report.warnings.push(Warning::note(
            request.path,
            text!(
                "{cause}, so only step times are written; {remedy}",
                "{cause}，因此只写出 step 耗时；{remedy}",
                cause,
                remedy
            ),
        ));
    }

    // The viewer's tables come in each form that the ranks have.
    let from_database = summaries.ranks.iter().all(|it| it.identity.from_database);
    let (as_database, as_text) = match request.export {
        Some(export) => (export == Export::Db, export != Export::Db),
        None if recipe_folder.is_some() => (true, false),
        None => (from_database || has_database, !from_database || has_text),
    };
    let folder = request.folder(recipe_folder.filter(|_| as_text));
    let mut destination =
        Destination::new(&folder, if as_database { Export::Db } else { Export::Text })?;
    let for_viewer = as_text && recipe_folder.is_none();
    let forms = Forms { files: for_viewer, rows: as_database || !for_viewer };
    report.warnings.extend(collector.write(job, request.path, forms, &mut destination)?);
    let conclusion = Conclusion::of(job, request.settings.config);
    (report.summary, report.conclusion) = (conclusion.summary(), Some(conclusion));
    let viewers_copy = folder.with_file_name(VIEWERS_COPY);
    if for_viewer && viewers_copy.exists() && destination.changes_files() {
        report.warnings.push(Warning::note(&viewers_copy, text!(
            "MindStudio Insight keeps the earlier tables in this file; remove it to see the new ones",
            "MindStudio Insight 在此文件中缓存了之前的表；删除该文件后才能看到新结果"
        )));
    }
    if request.export == Some(Export::Notebook) {
        destination.notebook(report.mode, &report.summary, parts.chart())?;
    }
    destination.publish()
}

fn keep_step(tables: &mut Tables, step: i64) {
    tables.steps.retain(|row| row.id == Some(step));
    tables.operations.retain(|operation| operation.key.step == Some(step));
    tables.links.retain(|row| row.key.step == Some(step));
}

fn run_recipe(request: &Request, recipe: &Recipe, report: &mut Report) -> Result<Vec<PathBuf>> {
    let (export, own_folder) =
        (request.export.unwrap_or(Export::Db), request.folder(Some(recipe.folder)));
    let output = match recipe.run {
        Run::OnDigests(run) => run_on_digests(request, recipe, run, report)?,
        Run::OnProfiles(run) => {
            let (folder, warnings) = (own_folder.clone(), &mut report.warnings);
            run(&mut Profiles { request, export, folder, warnings })?
        }
    };
    let RecipeOutput { summary, preview, tables, unit, files } = output;
    // A recipe of files alone leaves the database as it is.
    let mut destination = match export == Export::Db && !tables.is_empty() {
        true => Destination::new(&request.folder(None), Export::Db)?,
        false => Destination::new(&own_folder, Export::Text)?,
    };
    tables.into_iter().try_for_each(|table| destination.table(table, unit))?;
    destination.adopt(files);
    if export == Export::Notebook {
        destination.notebook(recipe.name, &summary, recipe.chart)?;
    }
    (report.summary, report.preview) = (summary, preview);
    destination.publish()
}

fn run_on_digests(
    request: &Request,
    recipe: &Recipe,
    run: fn(&recipes::Input) -> Result<RecipeOutput>,
    report: &mut Report,
) -> Result<RecipeOutput> {
    let baseline = match (&request.options.baseline, recipe.needs_baseline()) {
        (Some(path), true) => Some(gather(request, path, recipe, report)?),
        (None, true) => {
            let name = recipe.name;
            let cause = text!("{name} needs a second cluster", "{name} 需要另一个集群的数据");
            return Err(usage_error(
                cause,
                text!(
                    "give the one to compare with as --bp PATH",
                    "请用 --bp PATH 指定作为基准的集群"
                ),
            ));
        }
        (_, false) => None,
    };
    let (summaries, ranks) = gather(request, request.path, recipe, report)?;
    let job = &summaries.jobs()[0];
    report.warnings.extend(job.missing_ranks_warning().filter(|_| request.ranks.is_empty()));
    let baseline_jobs = baseline.as_ref().map(|(summaries, _)| summaries.jobs());
    let baseline = baseline_jobs.as_ref().zip(baseline.as_ref());
    run(&recipes::Input {
        path: request.path,
        job,
        ranks: &ranks,
        baseline: baseline.map(|(jobs, (_, ranks))| (&jobs[0], ranks)),
        step: request.step,
        options: request.options,
    })
}

fn gather(
    request: &Request,
    path: &Path,
    recipe: &Recipe,
    report: &mut Report,
) -> Result<(RankSummaries, BTreeMap<u32, RankStats>)> {
    let (mut summaries, mut ranks, mut filter) =
        (RankSummaries::default(), BTreeMap::new(), RankFilter::new(request, path));
    let inputs = Inputs::find(path)?.of_ranks(request.ranks)?;
    let warnings = inputs.for_each_in_full(request.settings, |digest| {
        let steps = digest.timeline.steps.iter().map(|step| step.id);
        let Some(rank) = filter.accept(&digest.identity, steps) else { return };
        report.warnings.extend(digest.diagnosis.warnings);
        ranks.insert(rank, RankStats::of(digest.statistics, &digest.tables, recipe, request.step));
        summaries.add(digest.identity, digest.timeline, &digest.tables);
    })?;
    report.warnings.extend([warnings, filter.finish()?].concat());
    ensure_one_run(&summaries, path)?;
    Ok((summaries, ranks))
}

impl Report {
    pub fn ensure_no_check_failed(&self) -> Result<()> {
        self.conclusion.as_ref().map_or(Ok(()), |it| checks::ensure_none_failed(&it.checks))
    }
}

impl Request<'_> {
    /// By default inside the input, where MindStudio Insight looks.
    fn folder(&self, inner: Option<&str>) -> PathBuf {
        let beside = self.path.parent().filter(|_| self.path.is_file());
        let mut folder = self.output.or(beside).unwrap_or(self.path).join(OUTPUT_FOLDER);
        folder.extend(inner);
        folder
    }
}
