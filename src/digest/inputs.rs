//! The profiles or digests under a path, as a stream of digests.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::ReportCharts;
use super::batches::in_batches;
use super::file::{self, Body, EXTENSION, Header};
use super::{Digest, Extras, Settings};
use crate::analysis::Selection;
use crate::analysis::replay::RankGraph;
use crate::base::error::{failure, usage_error};
use crate::base::progress::Progress;
use crate::base::text::{ranges, text};
use crate::base::time::Span;
use crate::job::summary::Identity;
use crate::model::tables::Tables;
use crate::model::{Info, Profile, Warning};
use crate::read::{self, Capture, Discovery, LoadOptions};

/// Bytes in memory for each byte of a stored digest, at most.
const DIGEST_EXPANSION: u64 = 50;

pub enum Inputs {
    Profiles(Discovery),
    Digests { root: PathBuf, files: Vec<PathBuf> },
}

impl Inputs {
    /// Where there are both, the profiles win: they cannot be stale.
    pub fn find(path: &Path) -> Result<Self> {
        let is_digest = |path: &Path| path.extension().is_some_and(|end| end == EXTENSION);
        let stored = |files| Self::Digests { root: path.to_owned(), files };
        if is_digest(path) && path.is_file() {
            return Ok(stored(vec![path.to_owned()]));
        }
        read::discover(path).map(Self::Profiles).or_else(|error| {
            let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
            let files: Vec<PathBuf> = entries
                .flatten()
                .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
                .filter(|entry| entry.file_type().is_file() && is_digest(entry.path()))
                .map(walkdir::DirEntry::into_path)
                .collect();
            if files.is_empty() { Err(error) } else { Ok(stored(files)) }
        })
    }

    /// None for digests.
    pub fn captures(&self) -> &[Capture] {
        match self {
            Self::Profiles(found) => &found.captures,
            Self::Digests { .. } => &[],
        }
    }

    /// Skips the other ranks, and refuses a rank that is not there. An empty set means all ranks.
    pub fn of_ranks(mut self, wanted: &BTreeSet<u32>) -> Result<Self> {
        if wanted.is_empty() {
            return Ok(self);
        }
        let ranks: Vec<Option<u32>> = match &self {
            Self::Profiles(found) => {
                found.captures.iter().map(|capture| capture.info.rank).collect()
            }
            Self::Digests { files, .. } => {
                files.iter().map(|path| file::read_header(path).ok()?.rank).collect()
            }
        };
        // Some captures reveal their rank only once they are read.
        let known: Option<BTreeSet<u32>> = ranks.iter().copied().collect();
        if let Some(known) = known.filter(|known| !wanted.is_subset(known)) {
            let [absent, known] = [wanted - &known, known].map(|set| ranges(&Vec::from_iter(set)));
            return Err(usage_error(
                text!("there is no profile of rank {absent}", "没有 rank {absent} 的 profile"),
                text!("the ranks are {known}", "现有的 rank：{known}"),
            ));
        }
        if let Self::Profiles(found) = &mut self {
            found
                .captures
                .retain(|capture| capture.info.rank.is_none_or(|rank| wanted.contains(&rank)));
        }
        Ok(self)
    }

    /// Hands over each digest, by rank. Only a few profiles are in memory at a time. An input
    /// that cannot be read becomes a warning, unless none can.
    pub fn for_each(self, settings: Settings, take: impl FnMut(Digest)) -> Result<Vec<Warning>> {
        self.digests(settings, |_| Extras::default(), take)
    }

    /// The same, with a [`Digest::charts`] for the captures whose stored digests would have one.
    pub fn for_each_with_charts(
        self,
        settings: Settings,
        take: impl FnMut(Digest),
    ) -> Result<Vec<Warning>> {
        let captures = self.captures();
        let (first, count) = (captures.first().map(|it| it.info.path.clone()), captures.len());
        let extras = |capture: &Capture| Extras {
            charts: ReportCharts::detail(Some(&capture.info.path) == first.as_ref(), count),
            // A database may hold several devices.
            is_alone: count == 1 && capture.info.rank.is_some(),
            ..Extras::default()
        };
        self.digests(settings, extras, take)
    }

    /// The same, with [`Digest::statistics`].
    pub fn for_each_in_full(
        self,
        settings: Settings,
        take: impl FnMut(Digest),
    ) -> Result<Vec<Warning>> {
        self.digests(
            settings,
            |_| Extras { statistics: true, skips_replay: true, ..Extras::default() },
            take,
        )
    }

    /// Reduces each profile in a way of the caller's own, which digests are not enough for.
    pub fn for_each_profile<T: Send>(
        found: Discovery,
        settings: Settings,
        reduce: impl Fn(&Profile) -> Result<T> + Sync,
        take: impl FnMut(T),
    ) -> Result<Vec<Warning>> {
        let from_capture = |capture: &Capture, progress: &Progress| {
            load(capture, settings, progress)?.iter().map(&reduce).collect()
        };
        stream_profiles(found, settings, from_capture, take)
    }

    /// The exporter's tables alone. A trace is opened only for a capture that lacks them.
    pub fn for_each_table(
        self,
        settings: Settings,
        mut take: impl FnMut(Identity, Tables),
    ) -> Result<Vec<Warning>> {
        let reduce = |digest: Digest| (digest.identity, digest.tables, digest.diagnosis.warnings);
        let from_capture = |capture: &Capture, progress: &Progress| {
            let (info, tables, warnings) = read::load_tables(capture, settings.source)?;
            match tables.steps.is_empty() || info.rank.is_none() {
                true => Ok(digest_capture(capture, settings, Extras::default(), progress)?
                    .into_iter()
                    .map(reduce)
                    .collect()),
                false => Ok(vec![(identity_of_tables(capture, &info, &tables), tables, warnings)]),
            }
        };
        let mut own = Vec::new();
        let general =
            self.stream(settings, from_capture, reduce, |(identity, tables, warnings)| {
                own.extend(warnings);
                take(identity, tables);
            })?;
        Ok([general, own].concat())
    }

    fn digests(
        self,
        settings: Settings,
        extras: impl Fn(&Capture) -> Extras + Sync,
        take: impl FnMut(Digest),
    ) -> Result<Vec<Warning>> {
        let from_capture = |capture: &Capture, progress: &Progress| {
            digest_capture(capture, settings, extras(capture), progress)
        };
        self.stream(settings, from_capture, |digest| digest, take)
    }

    fn stream<T: Send>(
        self,
        settings: Settings,
        from_capture: impl Fn(&Capture, &Progress) -> Result<Vec<T>> + Sync,
        from_digest: impl Fn(Digest) -> T + Sync,
        take: impl FnMut(T),
    ) -> Result<Vec<Warning>> {
        match self {
            Self::Profiles(found) => stream_profiles(found, settings, from_capture, take),
            Self::Digests { root, files } => {
                let mut files: Vec<(Option<Header>, PathBuf)> =
                    files.into_iter().map(|path| (file::read_header(&path).ok(), path)).collect();
                files.sort_by_cached_key(|(header, _)| {
                    header.as_ref().map(|header| (header.rank, PathBuf::from(&header.path)))
                });
                for (header, path) in &files {
                    header.iter().try_for_each(|header| check_settings(header, path, settings))?;
                }
                let read = |(_, path): &(_, PathBuf)| {
                    let Body { digests, warnings } = file::read_body(path)?;
                    Ok((digests.into_iter().map(&from_digest).collect(), warnings))
                };
                let paths = files.iter().map(|(_, path)| path.as_path());
                let warnings = unfinished(&root, &files).into_iter().collect();
                let needs = |(_, path): &(_, PathBuf)| {
                    path.metadata().map_or(0, |it| it.len()) * DIGEST_EXPANSION
                };
                gather(paths.zip(in_batches(&files, needs, &read)), warnings, take)
            }
        }
    }
}

impl ReportCharts {
    /// Reads a rank of a large job again, to draw it.
    pub fn of_capture(
        capture: &Capture,
        device: Option<u32>,
        settings: Settings,
    ) -> Result<Option<Self>> {
        let progress = read::progress_over(std::slice::from_ref(capture), settings.source);
        let profiles = load(capture, settings, &progress)?;
        let Some(profile) = profiles.iter().find(|it| it.info.device == device) else {
            return Ok(None);
        };
        let analysis = super::analyse(profile, settings.config, settings.steps, false)?;
        let graph = RankGraph::of(&analysis);
        Ok(Some(Self::of(&analysis, graph.as_ref(), settings.config, Self::LEAST_DETAIL)))
    }
}

fn stream_profiles<T: Send>(
    Discovery { captures, warnings }: Discovery,
    settings: Settings,
    from_capture: impl Fn(&Capture, &Progress) -> Result<Vec<T>> + Sync,
    take: impl FnMut(T),
) -> Result<Vec<Warning>> {
    let progress = read::progress_over(&captures, settings.source);
    let reduce = |capture: &Capture| Ok((from_capture(capture, &progress)?, Vec::new()));
    let paths = captures.iter().map(|capture| capture.info.path.as_path());
    let needs = |capture: &Capture| read::memory_needed(capture, settings.source);
    gather(paths.zip(in_batches(&captures, needs, &reduce)), warnings, take)
}

fn load(capture: &Capture, settings: Settings, progress: &Progress) -> Result<Vec<Profile>> {
    let (source, roles) = (settings.source, &settings.config.role);
    read::load(capture, LoadOptions { source, extras: true, roles, progress: Some(progress) })
}

fn identity_of_tables(capture: &Capture, info: &Info, tables: &Tables) -> Identity {
    let mut identity = Identity::of(info);
    let run = &mut identity.run;
    tables.steps.iter().filter_map(|row| row.id).for_each(|id| run.add_step(id));
    run.add_operations(tables);
    // Level 0 has no table of operations.
    capture
        .ended()
        .filter(|_| run.period.is_none())
        .inspect(|&end| run.add_time(Span::new(end, end)));
    identity
}

pub(super) fn digest_capture(
    capture: &Capture,
    settings: Settings,
    extras: Extras,
    progress: &Progress,
) -> Result<Vec<Digest>> {
    let profiles = load(capture, settings, progress)?;
    profiles.iter().map(|profile| Digest::reduce(profile, settings, extras)).collect()
}

fn gather<'a, T>(
    results: impl Iterator<Item = (&'a Path, Result<(Vec<T>, Vec<Warning>)>)>,
    mut warnings: Vec<Warning>,
    mut take: impl FnMut(T),
) -> Result<Vec<Warning>> {
    let (mut found_any, mut first_error) = (false, None);
    for (path, result) in results {
        match result {
            Ok((found, own_warnings)) => {
                found_any |= !found.is_empty();
                found.into_iter().for_each(&mut take);
                warnings.extend(own_warnings);
            }
            Err(error) => {
                warnings.push(read::as_warning(path, &error));
                first_error.get_or_insert(error);
            }
        }
    }
    let recorded = || {
        let reason = warnings.last().map(Warning::text).unwrap_or_default();
        failure(text!(
            "no digest holds a profile; {reason}",
            "所有摘要中都没有 profile；{reason}",
            reason
        ))
    };
    if found_any { Ok(warnings) } else { Err(first_error.unwrap_or_else(recorded)) }
}

/// The checks ran when the digest was made, so it is too late to give them other settings.
fn check_settings(header: &Header, path: &Path, settings: Settings) -> Result<()> {
    let Selection { step, kind } = settings.steps;
    if kind.is_some() {
        let path = path.display();
        let cause =
            text!("{path}: a digest covers every kind of step", "{path}：摘要不区分 step 的类型");
        return Err(usage_error(
            cause,
            text!(
                "pass the profiles, or leave out --step-kind",
                "请指定原始 profile，或去掉 --step-kind"
            ),
        ));
    }
    let flag = if step.is_some() && step != header.step {
        "--step"
    } else if settings.config_hash().is_some_and(|hash| Some(hash) != header.config) {
        "--config"
    } else {
        return Ok(());
    };
    let path = path.display();
    Err(usage_error(
        text!(
            "{path}: the digest was not made with this {flag}",
            "{path}：生成摘要时用的不是这个 {flag}"
        ),
        text!(
            "give the same {flag} to `msprof-analyze digest`, or pass the profiles",
            "请在运行 `msprof-analyze digest` 时使用相同的 {flag}，或指定原始 profile"
        ),
    ))
}

fn unfinished(root: &Path, files: &[(Option<Header>, PathBuf)]) -> Option<Warning> {
    let expected = files.iter().filter_map(|(header, _)| Some(header.as_ref()?.captures)).max()?;
    let found = files.len();
    let message = text!(
        "only {found} of {expected} captures have a digest; run `msprof-analyze digest` again",
        "{expected} 份采集中只有 {found} 份生成了摘要；请重新运行 `msprof-analyze digest`"
    );
    (found < expected && root.is_dir()).then(|| Warning::damage(root, message))
}
