//! `what-if`: replays a rank or a job with some of its work scaled or removed.

mod render;
mod selection;
mod selector;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

pub use self::render::render;
use self::selection::{Matched, Selection};
pub use self::selector::Change;
use self::selector::Selector;
use crate::analysis::replay::{PathPart, RankGraph, Trust};
use crate::base::error::{file_error, usage_error};
use crate::base::stats::{ratio, round_to};
use crate::base::text::{ranges, text};
use crate::base::time::Nanos;
use crate::checks::fixes_of_check;
use crate::digest::{Digest, Inputs, Settings, analyse};
use crate::job::replay::{JobFix, JobReplay, StoredFix};
use crate::job::{Job, RankSummaries, links};
use crate::model::{Profile, Warning};

const SCHEMA_VERSION: u32 = 1;

pub struct Request<'a> {
    pub path: &'a Path,
    pub settings: Settings<'a>,
    pub changes: &'a [Change],
    /// Empty for all.
    pub ranks: &'a BTreeSet<u32>,
}

/// Times are those of the mean step.
#[derive(Serialize, schemars::JsonSchema)]
pub struct Answer {
    pub schema_version: u32,
    #[serde(rename = "step_us")]
    pub step: Nanos,
    #[serde(rename = "predicted_step_us")]
    pub predicted_step: Nanos,
    /// Negative if the step gets longer.
    #[serde(rename = "saving_us")]
    pub saving: Nanos,
    /// The saving if no rank that was not captured held the others back.
    #[serde(rename = "saving_max_us")]
    pub saving_max: Nanos,
    /// Whether it scales collectives whose time may be waiting, and so may promise too much.
    pub may_be_waiting: bool,
    pub changes: Vec<ChangeMade>,
    /// The ranks that were changed.
    pub ranks: Vec<u32>,
    /// What the typical step waits for after the changes, the longest part first.
    pub critical_path: Vec<PathPart>,
    pub replay: Option<Trust>,
    /// Whether any input was damaged or missing.
    pub partial: bool,
    pub warnings: Vec<Warning>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct ChangeMade {
    pub selector: String,
    pub factor: f64,
    /// Per step, on the rank where it names the most time. Null for a check.
    pub calls: Option<f64>,
    #[serde(rename = "time_us")]
    pub time: Nanos,
}

/// One rank after the changes, as far as it can tell alone.
#[derive(Default)]
struct Replayed {
    rank: Option<u32>,
    steps: usize,
    step: Nanos,
    gain: Nanos,
    /// If it never waits for another rank.
    unhindered_gain: Nanos,
    may_be_waiting: bool,
    /// By change. Empty if it is not among the chosen ranks.
    matched: Vec<Matched>,
    path: Vec<PathPart>,
    trust: Option<Trust>,
}

pub fn what_if(request: &Request) -> Result<Answer> {
    let Inputs::Profiles(found) = Inputs::find(request.path)? else {
        return Err(file_error(
            request.path,
            text!("digests do not list the kernels and calls", "摘要中没有 kernel 和调用的明细"),
            text!("pass the profiles", "请指定原始 profile"),
        ));
    };
    let is_job = found.captures.len() > 1;
    let (mut ranks, mut summaries, mut warnings) =
        (Vec::new(), RankSummaries::default(), Vec::new());
    let reduce = |profile: &Profile| replay_rank(profile, request, is_job);
    let general = Inputs::for_each_profile(found, request.settings, reduce, |(rank, digest)| {
        ranks.push(rank);
        warnings.extend(digest.diagnosis.warnings);
        summaries.add(digest.identity, digest.timeline, &digest.tables);
    })?;
    warnings.extend(general);
    check_ranks(request, &ranks)?;
    let jobs = summaries.jobs();
    let job = jobs.iter().find(|job| job.ranks.len() == ranks.len().max(2));
    if job.is_none() && ranks.len() > 1 {
        let count = ranks.len();
        let cause = text!(
            "its {count} profiles are not the ranks of one job",
            "其中的 {count} 份 profile 不属于同一个任务"
        );
        return Err(file_error(
            request.path,
            cause,
            text!(
                "pass one of them, or the folder of one job; `inspect` lists them",
                "请指定其中一份，或单个任务的目录；可用 `inspect` 列出它们"
            ),
        ));
    }
    if ranks.iter().all(|rank| rank.steps == 0) {
        let remedy = text!(
            "capture with the device's activity on; `inspect` says what this capture lacks",
            "请在采集时开启设备侧活动；可用 `inspect` 查看这份采集缺少什么"
        );
        return Err(file_error(
            request.path,
            text!("there is no step to replay", "没有可重放的 step"),
            remedy,
        ));
    }
    warnings.extend(job.and_then(Job::missing_ranks_warning));
    let answer = match job {
        Some(job) => answer_for_job(request, job, &ranks)?,
        None => answer_for_rank(request, &ranks, &[])?,
    };
    Ok(Answer { partial: warnings.iter().any(|warning| warning.damage), warnings, ..answer })
}

fn replay_rank(profile: &Profile, request: &Request, is_job: bool) -> Result<(Replayed, Digest)> {
    let Settings { config, steps, .. } = request.settings;
    let (analysis, rank) = (analyse(profile, config, steps, !is_job)?, profile.info.rank);
    let graph = RankGraph::of(&analysis);
    let mut digest = Digest::of_analysis(&analysis, graph.as_ref(), config);
    let Some(graph) = graph else { return Ok((Replayed { rank, ..Replayed::default() }, digest)) };

    let is_chosen = request.ranks.is_empty() || rank.is_some_and(|it| request.ranks.contains(&it));
    let mut selection = Selection::new(&graph);
    let add = |change: &Change| match change.selector {
        Selector::Check(check, _) if is_job && check.compares_ranks() => Matched::default(),
        _ => selection.add(change, config),
    };
    let matched = request.changes.iter().filter(|_| is_chosen).map(add).collect();
    let cuts = selection.into_cuts();
    let may_be_waiting = graph.may_be_waiting(&cuts);
    if is_job {
        digest.timeline.outline = graph.outline(&graph.fixes(vec![cuts.clone()]), &[1]);
    }
    let [none, cuts] = [&[][..], &cuts].map(|cuts| graph.spread(cuts));
    let [before, after] = [&none, &cuts].map(|cuts| graph.graph.predict(cuts));
    let path = graph.parts_of(&graph.path_after(&cuts, &after));
    let [free, free_after] = [none, cuts].map(|mut cuts| {
        graph.waits().iter().for_each(|wait| cuts[wait.node as usize] = wait.time);
        graph.graph.predict(&cuts).mean
    });
    let replayed = Replayed {
        rank,
        steps: analysis.steps.counted,
        step: before.mean,
        gain: before.mean - after.mean,
        unhindered_gain: free - free_after,
        may_be_waiting,
        matched,
        path,
        trust: digest.diagnosis.summary.replay,
    };
    Ok((replayed, digest))
}

fn check_ranks(request: &Request, ranks: &[Replayed]) -> Result<()> {
    let known = BTreeSet::from_iter(ranks.iter().filter_map(|it| it.rank));
    let absent = ranges(&Vec::from_iter(request.ranks - &known));
    let remedy = match known.is_empty() {
        true => text!(
            "leave out --ranks: no capture here records its rank",
            "这些采集都没有记录 rank，请去掉 --ranks"
        ),
        false => {
            let known = ranges(&Vec::from_iter(known));
            text!("the ranks are {known}", "现有的 rank：{known}")
        }
    };
    match absent.is_empty() {
        true => Ok(()),
        false => Err(usage_error(
            text!("there is no profile of rank {absent}", "没有 rank {absent} 的 profile"),
            remedy,
        )),
    }
}

/// `on_job` are the changes that a check on the job has a fix for.
fn answer_for_rank(request: &Request, ranks: &[Replayed], on_job: &[usize]) -> Result<Answer> {
    let made = |(position, change): (usize, &Change)| {
        let found = ranks.iter().filter_map(|rank| Some((rank.matched.get(position)?, rank.steps)));
        let (most, steps) = match found.clone().max_by_key(|(it, _)| (it.time, it.count)) {
            Some((most, steps)) if most.count > 0 || on_job.contains(&position) => (most, steps),
            _ => return Err(no_match(change, found.flat_map(|(it, _)| it.near.clone()))),
        };
        let calls = round_to(ratio(most.count as f64, steps as f64), 2);
        Ok(ChangeMade {
            selector: change.selector.to_string(),
            factor: change.factor,
            calls: matches!(change.selector, Selector::Named(..)).then_some(calls),
            time: most.time.per(steps),
        })
    };
    let (first, changed) = (&ranks[0], ranks.iter().filter(|rank| !rank.matched.is_empty()));
    Ok(Answer {
        schema_version: SCHEMA_VERSION,
        step: first.step,
        predicted_step: first.step - first.gain,
        saving: first.gain,
        saving_max: first.gain.max(first.unhindered_gain),
        may_be_waiting: first.may_be_waiting,
        changes: request.changes.iter().enumerate().map(made).collect::<Result<_>>()?,
        ranks: changed.filter_map(|it| it.rank).collect(),
        critical_path: first.path.clone(),
        replay: first.trust,
        partial: false,
        warnings: Vec::new(),
    })
}

fn answer_for_job(request: &Request, job: &Job, ranks: &[Replayed]) -> Result<Answer> {
    let replay = JobReplay::of(job);
    let on_ranks = job.ranks.iter().enumerate().filter_map(|(position, rank)| {
        let own = &ranks[rank.profile];
        // One with totals only gains what the others do, if it is among the chosen.
        let follows = !rank.summary.is_detailed() && !own.matched.is_empty();
        (!follows).then_some(StoredFix { rank: position, set: 1, gain: own.unhindered_gain })
    });
    let (mut fixes, mut on_job) = (vec![JobFix::Stored(on_ranks.collect())], Vec::new());
    for (position, change) in request.changes.iter().enumerate() {
        let Selector::Check(check, ref title) = change.selector else { continue };
        let is_chosen = |own: &str| title.as_ref().is_none_or(|it| it.matches(own));
        let mut own =
            fixes_of_check(check, is_chosen, &replay, &links(job), request.settings.config);
        if !own.is_empty() && change.factor != 0.0 {
            let cause = text!(
                "the fix of {check} cannot be made in part",
                "{check} 的优化只能整体应用，不能按比例缩放"
            );
            return Err(usage_error(
                cause,
                text!("use --remove check:{check}", "请改用 --remove check:{check}"),
            ));
        }
        own.retain_mut(|fix| request.ranks.is_empty() || fix.narrow(request.ranks));
        on_job.extend((!own.is_empty()).then_some(position));
        fixes.extend(own);
    }
    let fixes = Vec::from_iter(&fixes);
    let (step, saving) = (replay.step(), replay.predict(&fixes).gain);
    Ok(Answer {
        step,
        predicted_step: step - saving,
        saving,
        saving_max: match job.topology.missing().is_empty() {
            true => saving,
            false => saving.max(replay.gain_without_missing_ranks(fixes[0])),
        },
        may_be_waiting: ranks.iter().any(|it| it.may_be_waiting)
            && !job.topology.missing().is_empty(),
        critical_path: job.name_path(replay.critical_path(&fixes), |profile| &ranks[profile].path),
        replay: replay.trust(ranks.iter().filter_map(|rank| rank.trust)),
        ..answer_for_rank(request, ranks, &on_job)?
    })
}

fn no_match(change: &Change, near: impl Iterator<Item = String>) -> anyhow::Error {
    let remedy = match &change.selector {
        Selector::Check(..) => {
            text!(
                "that check has no fix here; `advisor all` lists those that have",
                "该检查项在这份数据上没有优化建议；`advisor all` 会列出有建议的检查项"
            )
        }
        Selector::Named(_, pattern) => match pattern.nearest(near) {
            near if near.is_empty() => {
                text!(
                    "the capture has none of that kind; `inspect` says what it lacks",
                    "采集中没有这类数据；可用 `inspect` 查看缺少什么"
                )
            }
            near => {
                let near = near.join(", ");
                text!(
                    "the nearest names are {near}; * stands for any text",
                    "最接近的名称有 {near}；* 可匹配任意文本"
                )
            }
        },
    };
    let selector = &change.selector;
    usage_error(text!("{selector} matches nothing", "{selector} 没有匹配到任何内容"), remedy)
}
