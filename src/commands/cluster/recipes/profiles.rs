//! Reads the ranks for the recipes that need more of a profile than its digest keeps.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use crate::analysis::Analysis;
use crate::base::error::file_error;
use crate::base::text::text;
use crate::base::time::{Span, Timestamp};
use crate::commands::cluster::rank_filter::{RankFilter, ensure_one_run};
use crate::commands::cluster::{Export, Request};
use crate::config::Config;
use crate::digest::Inputs;
use crate::job::RankSummaries;
use crate::job::summary::{Identity, Timeline};
use crate::model::tables::Tables;
use crate::model::{Missing, Place, Profile, TaskId, Warning};
use crate::read::{Discovery, FileKind, InputFile, Source};

pub struct Profiles<'a> {
    pub request: &'a Request<'a>,
    pub export: Export,
    /// The recipe's own folder.
    pub folder: PathBuf,
    pub warnings: &'a mut Vec<Warning>,
}

pub struct Rank<'a> {
    pub profile: &'a Profile,
    pub analysis: &'a Analysis<'a>,
    pub config: &'a Config,
    /// The one to keep.
    pub step: Option<i64>,
}

/// What a recipe took from each rank.
pub struct Ranks<T> {
    pub parts: BTreeMap<u32, T>,
    pub summaries: RankSummaries,
    /// Of the ranks that were read from one.
    pub databases: BTreeMap<u32, InputFile>,
}

impl Profiles<'_> {
    pub fn find(&self, path: &Path) -> Result<Discovery> {
        let inputs = Inputs::find(path)?;
        let is_baseline = path != self.request.path;
        match if is_baseline { inputs } else { inputs.of_ranks(self.request.ranks)? } {
            Inputs::Profiles(found) => Ok(found),
            Inputs::Digests { .. } => {
                let mode = self.request.mode.name;
                let cause =
                    text!("digests do not keep what {mode} needs", "摘要中没有 {mode} 所需的数据");
                Err(file_error(
                    path,
                    cause,
                    text!("pass the profiles themselves", "请指定原始 profile"),
                ))
            }
        }
    }

    /// Only a few profiles are in memory at a time.
    pub fn read<T: Send>(&mut self, reduce: impl Fn(&Rank) -> T + Sync) -> Result<Ranks<T>> {
        let request @ &Request { path, step, settings, .. } = self.request;
        let found = self.find(path)?;
        let stored = found.captures.iter().filter(|_| settings.source != Source::Text);
        let stored: BTreeMap<PathBuf, InputFile> = stored
            .filter_map(|it| Some((it.info.path.clone(), it.first(FileKind::Database)?.clone())))
            .collect();
        let reduce = |profile: &Profile| {
            let (config, info) = (settings.config, &profile.info);
            let analysis = &Analysis::new(profile, config);
            let part = reduce(&Rank { profile, analysis, config, step });
            let database = stored.get(&info.path).filter(|_| info.from_database).cloned();
            let summary =
                (identity(analysis), Timeline::of(analysis), Tables::clone(&profile.tables));
            let marked = Vec::from_iter(profile.step_marks.iter().map(|mark| Some(mark.id)));
            Ok((part, summary, database, marked, warnings_of(profile)))
        };
        let (parts, summaries, databases) = Default::default();
        let mut ranks = Ranks { parts, summaries, databases };
        let mut filter = RankFilter::new(request, path);
        let warnings = Inputs::for_each_profile(found, settings, reduce, |reduced| {
            let (part, (identity, timeline, tables), database, marked, warnings) = reduced;
            let steps = timeline.steps.iter().map(|step| step.id).chain(marked);
            let Some(rank) = filter.accept(&identity, steps) else { return };
            self.warnings.extend(warnings);
            ranks.parts.insert(rank, part);
            ranks.databases.extend(database.map(|file| (rank, file)));
            ranks.summaries.add(identity, timeline, &tables);
        })?;
        self.warnings.extend([warnings, filter.finish()?].concat());
        ensure_one_run(&ranks.summaries, path)?;
        let missing = ranks.summaries.jobs()[0].missing_ranks_warning();
        self.warnings.extend(missing.filter(|_| request.ranks.is_empty()));
        Ok(ranks)
    }

    /// Fails if no rank has `what`, and names the ranks that lack it if others have it.
    pub fn require<T>(
        &mut self,
        parts: &BTreeMap<u32, T>,
        has: impl Fn(&T) -> bool,
        need: &super::Need,
    ) -> Result<()> {
        let lacking = parts.iter().filter(|(_, part)| !has(part)).map(|(&rank, _)| rank);
        let warning = need.check(self.request.path, &Vec::from_iter(lacking), parts.len())?;
        self.warnings.extend(warning);
        Ok(())
    }

    /// The place in the recipe's folder that a rank's file or folder has in the input.
    pub fn mirror(&self, input: &Path) -> PathBuf {
        let root = self.request.path;
        let own_name = || input.file_name().map(Path::new).filter(|_| !input.is_dir());
        let inner = input.strip_prefix(root).ok().filter(|it| it.file_name().is_some());
        let inner = inner.or_else(own_name).into_iter().flat_map(Path::components);
        // A name in an archive must not lead out of the folder.
        self.folder.join(PathBuf::from_iter(inner.filter(|it| matches!(it, Component::Normal(_)))))
    }
}

/// At `Level_none` the device has marks and no tasks, which is all that some recipes need.
fn warnings_of(profile: &Profile) -> Vec<Warning> {
    let has_marks = profile.ranges.iter().any(|it| matches!(it.place, Place::Stream { .. }));
    let no_tasks = has_marks.then(|| profile.lack(Missing::DeviceTasks));
    profile.warnings.iter().filter(|it| Some(&it.message) != no_tasks.as_ref()).cloned().collect()
}

fn identity(analysis: &Analysis) -> Identity {
    let mut identity = Identity::of(&analysis.profile.info);
    for step in &analysis.steps.all {
        step.id.filter(|_| !step.inferred).inspect(|&id| identity.run.add_step(id));
        identity.run.add_time(step.window);
    }
    identity
}

impl Rank<'_> {
    pub fn step_of(&self, task: TaskId) -> Option<i64> {
        let steps = &self.analysis.steps;
        let position = match task {
            TaskId::Kernel(at) => steps.of_kernel[at as usize],
            TaskId::Collective(at) => steps.of_collective[at as usize],
            TaskId::Copy(_) => None,
        };
        steps.all[position? as usize].id
    }

    /// The step that the host works on at this time. Marks tell it even in a capture without tasks.
    pub fn step_at(&self, time: Timestamp) -> Option<i64> {
        fn latest<T>(all: &[T], time: Timestamp, span: impl Fn(&T) -> Span) -> Option<&T> {
            all[..all.partition_point(|it| span(it).start <= time)]
                .last()
                .filter(|it| time <= span(it).end)
        }
        match &self.profile.step_marks[..] {
            [] => latest(&self.analysis.steps.all, time, |it| it.on_host.unwrap_or(it.window))?.id,
            marks => Some(latest(marks, time, |it| it.span)?.id),
        }
    }

    /// Whether `--step_id` keeps what lies in this step.
    pub fn keeps(&self, step: Option<i64>) -> bool {
        self.step.is_none() || step == self.step
    }

    /// Positions in the profile.
    pub fn kernels(&self) -> impl Iterator<Item = usize> + '_ {
        let all = 0..self.profile.device.kernels.len();
        all.filter(|&at| self.keeps(self.step_of(TaskId::Kernel(at as u32))))
    }
}
