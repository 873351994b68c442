//! The `advisor` subcommand: from a path to a report, and from the report to its files.

pub mod manual;
pub mod report;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::report::{Invocation, Report, ReportBuilder};
use crate::base::text::Language;
use crate::checks::CheckId;
use crate::commands::compare::{Benchmark, Snapshot};
use crate::digest::{Inputs, ProfileSummary, ReportCharts, Settings};
use crate::output::file::{Staged, free_time};
use crate::output::lock::FolderLock;

pub struct Request<'a> {
    pub path: &'a Path,
    /// A profile to compare with.
    pub benchmark: Option<&'a Path>,
    pub settings: Settings<'a>,
    /// The checks to report.
    pub shown: &'a dyn Fn(CheckId) -> bool,
    /// What the findings' commands need to read as `settings` do, ready for a shell.
    pub flags: &'a [String],
}

/// Each profile is reduced to its diagnosis and dropped, so memory does not grow with their number.
/// A capture that cannot be read becomes a warning, unless none can.
pub fn advise(request: &Request) -> Result<Report> {
    let settings = request.settings;
    let inputs = Inputs::find(request.path)?;
    let is_on_digests = matches!(inputs, Inputs::Digests { .. });
    let benchmark = request.benchmark.map(|path| Benchmark::open(path, settings)).transpose()?;
    let (mut builder, mut snapshots) = (ReportBuilder::default(), Vec::new());
    let captures = inputs.captures().to_vec();
    let mut warnings = inputs.for_each_with_charts(settings, |digest| {
        snapshots.extend(benchmark.is_some().then(|| Snapshot::of(&digest)));
        builder.add(digest);
    })?;
    let comparison = benchmark.map(|benchmark| benchmark.against(&snapshots, &warnings));
    warnings.extend(comparison.iter().flat_map(|it| it.comparison.warnings.clone()));
    let mut report = builder.finish(warnings, settings.config, request.shown);
    report.add_commands(&Invocation { path: request.path, flags: request.flags, is_on_digests });
    // Only now is it known which ranks of a large job are worth drawing.
    for index in report.subjects(report::html::MAX_SUBJECTS) {
        let ProfileSummary { path, device, .. } = &report.profiles[index];
        let capture = captures.iter().find(|it| it.info.path.display().to_string() == *path);
        if let Some(capture) = capture.filter(|_| report.charts[index].is_none()) {
            report.charts[index] = ReportCharts::of_capture(capture, *device, settings)?;
        }
    }
    Ok(Report { comparison, ..report })
}

/// Writes the page, the workbook and any tuning file, all or none, and returns their paths.
pub fn write_files(report: &Report, folder: &Path, language: Language) -> Result<Vec<PathBuf>> {
    let (page, workbook) = rayon::join(
        || report::html::render(report, language),
        || report::workbook::render(report, language),
    );
    let page_path = |time: &str| folder.join(format!("mstt_advisor_{time}.html"));
    let _lock = FolderLock::acquire(folder)?;
    let time = free_time(jiff::ZonedDateTime::now().datetime(), page_path);
    let mut files = vec![
        Staged::bytes(&page_path(&time), page?.as_bytes())?,
        Staged::bytes(&folder.join(format!("log/mstt_advisor_{time}.xlsx")), &workbook?)?,
    ];
    if let Some(kernels) = report::tuning::render(report) {
        files.push(Staged::bytes(
            &folder.join(format!("operator_tuning_file_{time}.cfg")),
            kernels.as_bytes(),
        )?);
    }
    Staged::publish_all(files)
}
