//! `flamegraph`: weighted call stacks as a picture, as folded text and as a table of hot functions.

mod hot;
pub mod input;
mod native;
mod page;
pub mod profile;
mod recording;
mod report;
mod script;
mod stacks;
mod svg;
mod textual;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::hot::Filter;
pub use self::recording::Recording;
pub use self::report::Report;
use self::report::{Files, Input};
use crate::base::text::{Language, Text, text};
use crate::model::Warning;
use crate::output::file::{Staged, ensure_apart};

/// Writes `svg`, and the three files that go beside it.
pub fn draw(
    recording: &Recording,
    baseline: Option<&Recording>,
    filter: &Filter,
    svg: &Path,
    language: Language,
) -> Result<Report> {
    let mut folded_name = recording.path.file_name().unwrap_or("stacks".as_ref()).to_owned();
    folded_name.push(".folded");
    let recordings = || [Some(recording), baseline].into_iter().flatten();
    let mut report = Report {
        schema_version: 1,
        input: recording.into(),
        baseline: baseline.map(Input::from),
        threshold: filter.threshold,
        functions: hot::functions(recording, baseline, filter),
        files: Files {
            svg: svg.to_owned(),
            // With the graph's whole name, so that it replaces no page of the user's.
            page: svg.with_added_extension("html"),
            folded: side_file(svg, &folded_name, "stacks.folded"),
            call_stacks: side_file(svg, "call_stacks.txt".as_ref(), "call_stacks.txt"),
        },
        partial: recordings()
            .flat_map(|recording| &recording.warnings)
            .any(|warning| warning.damage),
        warnings: recordings().flat_map(|recording| recording.warnings.clone()).collect(),
    };
    report.warnings.extend(baseline.and_then(|baseline| mismatch(recording, baseline)));

    let Files { svg, page, folded, call_stacks } = &report.files;
    let inputs: Vec<&Path> = recordings().map(|recording| recording.path.as_path()).collect();
    ensure_apart(&[svg, page, folded, call_stacks], &inputs, "--output_svg")?;
    let stacks = &recording.stacks;
    let (title, subtitle) = captions(&report);
    let captions = svg::Captions {
        title: title.get(language),
        subtitle: subtitle.get(language),
        unit: report.input.unit(),
    };
    let baseline = baseline.map(|baseline| (&baseline.stacks, recording.scale_of(baseline)));
    let staged = [
        Staged::write(svg, |out| Ok(svg::write(out, stacks, baseline, &captions)?))?,
        Staged::bytes(page, page::render(stacks, baseline, &captions, language)?.as_bytes())?,
        Staged::write(folded, |out| {
            Ok(stacks.folded_lines().iter().try_for_each(|line| writeln!(out, "{line}"))?)
        })?,
        Staged::write(call_stacks, |out| {
            Ok(hot::write_call_stacks(out, stacks, &report.functions)?)
        })?,
    ];
    Staged::publish_all(staged)?;
    Ok(report)
}

/// A file beside the graph. If another graph has the usual name, `after.svg` gets `after.ENDING`.
fn side_file(svg: &Path, usual: &OsStr, ending: &str) -> PathBuf {
    let (usual, own) = (svg.with_file_name(usual), svg.with_extension(ending));
    let beside =
        || Path::new(".").join(svg).with_file_name(".").read_dir().into_iter().flatten().flatten();
    let has_another = || beside().any(|file| file.path().extension() == svg.extension());
    if own.exists() || (usual.exists() && !svg.exists() && has_another()) { own } else { usual }
}

fn captions(report: &Report) -> (Text, Text) {
    let input = report.input.description();
    match report.baseline.as_ref().map(Input::description) {
        None => (text!("Flame Graph", "火焰图"), input),
        Some(baseline) => (
            text!(
                "Differential Flame Graph: red grew, blue shrank",
                "差分火焰图：红色增加，蓝色减少"
            ),
            text!("{input}; baseline {baseline}", "{input}；基准 {baseline}", input, baseline),
        ),
    }
}

fn mismatch(recording: &Recording, baseline: &Recording) -> Option<Warning> {
    let (now, before) = (recording.events.chosen()?, baseline.events.chosen()?);
    let message = text!(
        "the baseline counts {before}, not {now}, so the shares may not be comparable",
        "基准统计的是 {before} 而非 {now}，两者的占比可能不可比"
    );
    (now != before).then(|| Warning::note(&baseline.path, message))
}
