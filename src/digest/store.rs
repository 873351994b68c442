//! Keeps a folder of digests up to date with a folder of profiles.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexSet;
use serde::Serialize;

use super::batches::in_batches;
use super::file::{self, Body, Header};
use super::folder::Folder;
use super::inputs::digest_capture;
use super::{Extras, ReportCharts, Settings, Shard};
use crate::base::progress::Progress;
use crate::base::text::Text;
use crate::job::summary::Identity;
use crate::model::Warning;
use crate::read::{self, Capture, Discovery, InputFile};

/// What one worker of `digest` did.
#[derive(Default, Serialize, schemars::JsonSchema)]
pub struct WorkerReport {
    /// The digests that it wrote.
    pub written: Vec<String>,
    /// The digests that were already there, whole and current.
    pub kept: Vec<String>,
    /// Captures that could not be read. Each has a digest that says so, unless a better one stays.
    pub failed: Vec<String>,
    pub profile_bytes: u64,
    pub digest_bytes: u64,
    pub warnings: Vec<Warning>,
}

pub struct Request<'a> {
    pub root: &'a Path,
    pub folder: &'a Path,
    pub shard: Shard,
    pub settings: Settings<'a>,
    /// Whether the digests of other inputs and runs are removed.
    pub replace: bool,
}

enum Update {
    Kept(PathBuf),
    Written(PathBuf),
    /// With the digest that says so, if one was written.
    Failed(Option<PathBuf>),
}

/// Workers share nothing: each file has one owner, and appears whole or not at all.
pub fn write_all(request: &Request) -> Result<WorkerReport> {
    let Request { root, shard, settings, .. } = *request;
    let Discovery { captures, warnings } = read::discover(root)?;
    let own = Vec::from_iter(captures.iter().enumerate().filter(|own| shard.owns(own.0)));
    let worker = Worker {
        request,
        folder: Folder::open(root, request.folder, request.replace),
        total: captures.len(),
        progress: read::progress_over(own.iter().map(|own| own.1), settings.source),
    };
    // The warnings of discovery are stored with the first capture.
    let update = |&(at, capture): &(usize, &Capture)| {
        worker.update(capture, at == 0, if at == 0 { &warnings[..] } else { &[] })
    };
    let needs = |own: &(usize, &Capture)| read::memory_needed(own.1, settings.source);

    let (mut report, mut warnings) = (WorkerReport::default(), IndexSet::new());
    for ((_, capture), result) in own.iter().zip(in_batches(&own, needs, &update)) {
        let (update, own_warnings) = result?;
        let (list, name, digest) = match &update {
            Update::Kept(path) => (&mut report.kept, path, Some(path)),
            Update::Written(path) => (&mut report.written, path, Some(path)),
            Update::Failed(path) => (&mut report.failed, &capture.info.path, path.as_ref()),
        };
        list.push(name.display().to_string());
        report.profile_bytes += files(capture).map(|file| file.size).sum::<u64>();
        report.digest_bytes += digest.and_then(|it| it.metadata().ok()).map_or(0, |it| it.len());
        warnings.extend(own_warnings);
    }
    if request.replace && shard.owns(0) && report.failed.is_empty() {
        worker.folder.remove_others(&captures)?;
    }
    Ok(WorkerReport { warnings: warnings.into_iter().collect(), ..report })
}

struct Worker<'a> {
    request: &'a Request<'a>,
    folder: Folder<'a>,
    total: usize,
    progress: Progress,
}

/// How much of its capture a digest holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Quality {
    Nothing,
    Partial,
    Whole,
}

impl Quality {
    fn of(body: &Body) -> Self {
        let mut warnings = body.digests.iter().flat_map(|digest| &digest.diagnosis.warnings);
        if body.digests.is_empty() {
            Self::Nothing
        } else if warnings.any(|warning| warning.damage) {
            Self::Partial
        } else {
            Self::Whole
        }
    }

    fn in_file(path: &Path) -> Self {
        file::read_body(path).map_or(Self::Nothing, |body| Self::of(&body))
    }
}

impl Worker<'_> {
    fn update(
        &self,
        capture: &Capture,
        is_first: bool,
        general: &[Warning],
    ) -> Result<(Update, Vec<Warning>)> {
        let (folder, settings) = (&self.folder, self.request.settings);
        let fingerprint = fingerprint(capture, settings, general);
        let header = Header::new(
            capture.info.rank,
            &folder.source(capture),
            self.total,
            settings,
            fingerprint,
        );
        let is_current = |path: &&PathBuf| {
            file::read_header(path).is_ok_and(|found| found == header)
                && Quality::in_file(path) > Quality::Nothing
        };
        if let Some(path) = folder.namesakes(capture).find(is_current) {
            return Ok((Update::Kept(path.clone()), Vec::new()));
        }

        let mut body = Body { warnings: general.to_vec(), ..Body::default() };
        let extras = Extras {
            statistics: true,
            charts: ReportCharts::detail(is_first, self.total),
            ..Extras::default()
        };
        match digest_capture(capture, settings, extras, &self.progress) {
            Ok(digests) => body.digests = digests,
            Err(error) => body.warnings.push(read::as_warning(&capture.info.path, &error)),
        }
        let own = body.digests.iter().flat_map(|digest| &digest.diagnosis.warnings);
        let mut warnings: Vec<Warning> = body.warnings.iter().chain(own).cloned().collect();
        let quality = Quality::of(&body);
        let identity = body
            .digests
            .first()
            .map_or_else(|| Identity::of(&capture.info), |it| it.identity.clone());
        if let Some(refusal) = self.refusal(capture, &identity, quality) {
            warnings.push(Warning::note(self.request.folder, refusal));
            return Ok((Update::Failed(None), warnings));
        }

        let usual = folder.usual_path(capture);
        let path = folder.publish(file::stage(&usual, header, body)?, capture, &identity)?;
        if path != usual {
            let message = Text::new(
                "it also holds digests of other profiles, which are kept; to keep only these, add --replace",
                "其中还有其他 profile 的摘要，已予保留；如只需保留本次的摘要，请加上 --replace",
            );
            warnings.push(Warning::note(self.request.folder, message));
        }
        let is_readable = quality > Quality::Nothing;
        Ok((if is_readable { Update::Written(path) } else { Update::Failed(Some(path)) }, warnings))
    }

    /// Why a new digest is not stored: it would spoil a better one.
    fn refusal(&self, capture: &Capture, new: &Identity, quality: Quality) -> Option<Text> {
        let folder = &self.folder;
        let is_better = |path: &PathBuf| Quality::in_file(path) > quality;
        match quality {
            // The record of a failure marks every report from the folder as partial.
            Quality::Nothing => {
                let is_only_input = self.total == 1 && !folder.was_empty();
                (is_only_input || folder.namesakes(capture).any(is_better)).then(|| Text::new(
                    "an unreadable profile replaces no digest, so the earlier ones are kept",
                    "无法读取的 profile 不会替换任何摘要，原有摘要已保留",
                ))
            }
            Quality::Partial if !self.request.replace => {
                folder.predecessor(capture, new).is_some_and(is_better).then(|| Text::new(
                    "a damaged profile does not replace the digest of a whole one; to do so, add --replace",
                    "损坏的 profile 不会替换完整 profile 的摘要；如需替换，请加上 --replace",
                ))
            }
            Quality::Partial | Quality::Whole => None,
        }
    }
}

fn files(capture: &Capture) -> impl Iterator<Item = &InputFile> {
    capture.files.values().flatten()
}

fn fingerprint(capture: &Capture, settings: Settings, warnings: &[Warning]) -> String {
    // A member of an archive is as old as the archive.
    let modified =
        |path: &Path| path.ancestors().find_map(|path| path.metadata().ok()?.modified().ok());
    let files: Vec<_> =
        files(capture).map(|file| (&file.path, file.size, modified(&file.path))).collect();
    file::hash(format!("{:?}", (files, settings.source, warnings)).as_bytes())
}
