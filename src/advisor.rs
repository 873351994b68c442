//! The `advisor` subcommand: from a path to a report, and from the report to its files.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;

use crate::config::Config;
use crate::output::file::Staged;
use crate::read::{self, Capture, Discovery, LoadOptions, Source};
use crate::report::{self, Diagnosis, Report};
use crate::text::Language;

pub struct Request<'a> {
    pub path: &'a Path,
    pub config: &'a Config,
    pub source: Source,
    pub step: Option<i64>,
    /// The ids of the checks to report.
    pub checks: &'a [&'static str],
}

/// Each profile is reduced to its diagnosis and dropped, so memory does not grow with their number.
/// A capture that cannot be read becomes a warning, unless none can.
pub fn advise(request: &Request) -> Result<Report> {
    let Discovery { captures, mut warnings } = read::discover(request.path)?;
    let progress = read::progress_over(&captures, request.source);
    let extras = ["peak_memory", "graph_fusion", "capture_quality"]
        .iter()
        .any(|id| request.checks.contains(id));
    let options = LoadOptions { source: request.source, extras, progress: Some(&progress) };
    let diagnose = |capture: &Capture| -> Result<Vec<Diagnosis>> {
        read::load(capture, options)?
            .iter()
            .map(|profile| report::diagnose(profile, request.config, request.step))
            .collect()
    };
    // A thread that waits for others takes on more work, so only whole batches bound what is open.
    let batches = captures.chunks(rayon::current_num_threads());
    let outcomes = batches.flat_map(|batch| batch.par_iter().map(diagnose).collect::<Vec<_>>());

    let (mut diagnoses, mut first_error) = (Vec::new(), None);
    for (capture, outcome) in captures.iter().zip(outcomes) {
        match outcome {
            Ok(found) => diagnoses.extend(found),
            Err(error) => {
                warnings.push(read::as_warning(&capture.info.path, &error));
                first_error.get_or_insert(error);
            }
        }
    }
    match first_error.filter(|_| diagnoses.is_empty()) {
        Some(error) => Err(error),
        None => Ok(report::combine(diagnoses, warnings, |id| request.checks.contains(&id))),
    }
}

/// Writes the page, the workbook and any tuning file, all or none, and returns their paths.
pub fn write_files(report: &Report, folder: &Path, language: Language) -> Result<Vec<PathBuf>> {
    let time = jiff::ZonedDateTime::now().strftime("%Y%m%d%H%M%S");
    let (page, workbook) = rayon::join(
        || report::html::render(report, language),
        || report::workbook::render(report, language),
    );
    let mut files = vec![
        Staged::bytes(&folder.join(format!("mstt_advisor_{time}.html")), page?.as_bytes())?,
        Staged::bytes(&folder.join(format!("log/mstt_advisor_{time}.xlsx")), &workbook?)?,
    ];
    if let Some(kernels) = report::tuning::render(report) {
        files.push(Staged::bytes(
            &folder.join(format!("operator_tuning_file_{time}.cfg")),
            kernels.as_bytes(),
        )?);
    }
    files.into_iter().map(Staged::publish).collect()
}
