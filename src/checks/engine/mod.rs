//! Runs the checks side by side, then has the replay price their drafts.

pub mod draft;
pub mod finding;
pub mod job_context;
pub mod merge;
pub mod plan;
mod pricing;
pub mod rank_context;
pub mod registry;
pub mod sheet;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;

use anyhow::Result;
use rayon::prelude::*;

use self::draft::{Draft, OnJob, Skipped, require};
use self::finding::{CheckResult, Finding, Status};
use self::job_context::JobContext;
pub use self::pricing::RankReplay;
use self::pricing::{RankDraft, job_fixes, price_on_job, price_on_rank};
use self::rank_context::Context;
use self::registry::{CheckId, Run};
use crate::analysis::Analysis;
use crate::analysis::replay::{Cut, RankGraph};
use crate::base::error::failure;
use crate::base::text::{Phrase, Text, text};
use crate::config::Config;
use crate::job::replay::{JobFix, JobReplay};
use crate::job::{Link, waits};

/// The findings of a set of checks in order of precedence, and how each check ended.
#[derive(Default)]
pub struct Checked {
    pub findings: Vec<Finding>,
    pub results: Vec<CheckResult>,
}

const NEEDS_JOB: Phrase = Phrase(
    "it compares ranks: pass a folder with two or more ranks of one job",
    "需要比较多个 rank：请指定包含同一任务至少两个 rank 的目录",
);

const NO_DEVICE_DATA: Phrase = Phrase(
    "no rank has device data; `inspect` says what each capture lacks",
    "没有任何 rank 含有设备侧数据；`inspect` 可列出各份数据缺少的内容",
);

/// What checks found on a rank, before the replay prices it.
pub struct Drafted(Vec<Attempt<Draft>>);

/// The outer error is a check's panic.
type Attempt<D> = (CheckId, thread::Result<Result<Vec<D>, Skipped>>);

/// Runs every check on one rank. Those that need a job are skipped. It needs no graph, so that
/// one can be built meanwhile.
pub fn check_rank(analysis: &Analysis, config: &Config) -> Drafted {
    // Several checks need these, and each would work them out.
    rayon::join(|| analysis.structure(config), || analysis.kernel_shapes(config));
    draft_on_rank(registered(), analysis, config)
}

impl Drafted {
    pub fn price(
        self,
        analysis: &Analysis,
        graph: Option<&RankGraph>,
        config: &Config,
    ) -> (Checked, RankReplay) {
        let (drafts, results) = self.cut(graph);
        let (findings, replay) = price_on_rank(drafts, analysis, graph, config);
        (Checked::new(findings, results), replay)
    }

    fn cut(self, graph: Option<&RankGraph>) -> (Vec<RankDraft>, Vec<CheckResult>) {
        let attempts = attempt_all(self.0, |check, attempt| {
            let drafts = attempt.unwrap_or_else(|panic| resume_unwind(panic))?;
            Ok(drafts.into_iter().map(|draft| RankDraft::new(check, draft, graph)).collect())
        });
        conclude(attempts, &[])
    }
}

/// Runs the checks on a job, and prices their findings together with `on_ranks`, those of its
/// ranks. The results replace those that the ranks have for the same checks.
pub fn check_job(
    replay: &JobReplay,
    links: &[Link],
    on_ranks: Vec<Finding>,
    config: &Config,
) -> Checked {
    run_on_job(&registered(), replay, links, on_ranks, config)
}

/// What one check's fixes cut from a rank's graph, whatever they gain. `is_chosen` gets each
/// draft's English title.
pub fn cuts_of_check(
    check: CheckId,
    is_chosen: impl Fn(&str) -> bool,
    graph: &RankGraph,
    config: &Config,
) -> Vec<Cut> {
    let checks = vec![(check, check.definition().run)];
    let (drafts, _) = draft_on_rank(checks, graph.analysis, config).cut(Some(graph));
    drafts.into_iter().filter(|it| is_chosen(&it.draft.title.en)).flat_map(|it| it.cuts).collect()
}

/// The same for a check on a job.
pub fn fixes_of_check(
    check: CheckId,
    is_chosen: impl Fn(&str) -> bool,
    replay: &JobReplay,
    links: &[Link],
    config: &Config,
) -> Vec<JobFix> {
    let (mut drafts, _) = draft_on_job(&[(check, check.definition().run)], replay, links, config);
    drafts.retain(|(_, draft)| is_chosen(&draft.title.en));
    job_fixes(drafts)
}

pub fn ensure_none_failed(results: &[CheckResult]) -> Result<()> {
    match results.iter().find(|result| result.status == Status::Failed) {
        Some(CheckResult { check, .. }) => Err(failure(text!(
            "the check {check} failed; the rest of the report stands",
            "检查项 {check} 执行失败；报告的其余内容仍然有效"
        ))),
        None => Ok(()),
    }
}

fn registered() -> Vec<(CheckId, Run)> {
    CheckId::all().map(|id| (id, id.definition().run)).collect()
}

pub(super) fn run_on_job(
    checks: &[(CheckId, Run)],
    replay: &JobReplay,
    links: &[Link],
    on_ranks: Vec<Finding>,
    config: &Config,
) -> Checked {
    let (drafts, results) = draft_on_job(checks, replay, links, config);
    let is_replaced = |own: &Finding| results.iter().any(|result| result.check == own.check);
    let (replaced, kept): (Vec<_>, Vec<_>) = on_ranks.into_iter().partition(is_replaced);
    let mut findings = price_on_job(drafts, merge::merge_similar(kept, replay.job), replay, config);
    merge::inherit_call_sites(&mut findings, &replaced);
    Checked::new(findings, results)
}

impl Checked {
    fn new(findings: Vec<Finding>, mut results: Vec<CheckResult>) -> Self {
        let has_fired =
            |it: &&mut CheckResult| findings.iter().any(|found| found.check == it.check);
        results.iter_mut().filter(has_fired).for_each(|result| result.status = Status::Fired);
        Self { findings, results }
    }
}

pub(super) fn draft_on_rank(
    checks: Vec<(CheckId, Run)>,
    analysis: &Analysis,
    config: &Config,
) -> Drafted {
    Drafted(attempt_all(checks, |check, run| match run {
        Run::Rank(run) | Run::RankThenJob(run, _) => {
            run(&Context { profile: analysis.profile, analysis, config, check })
        }
        Run::Job(_) => Err(Skipped(NEEDS_JOB.into())),
    }))
}

fn draft_on_job(
    checks: &[(CheckId, Run)],
    replay: &JobReplay,
    links: &[Link],
    config: &Config,
) -> (Vec<(CheckId, Draft<OnJob>)>, Vec<CheckResult>) {
    let job_part = |&(check, run): &(CheckId, Run)| match run {
        Run::Job(run) | Run::RankThenJob(_, run) => Some((check, run)),
        Run::Rank(_) => None,
    };
    let (checks, job) = (Vec::from_iter(checks.iter().filter_map(job_part)), replay.job);
    let profiles: Vec<usize> = job.ranks.iter().map(|rank| rank.profile).collect();
    let waits = waits(job);
    let attempts = attempt_all(checks, |check, run: registry::JobCheck| {
        require(job.step_time.is_positive(), NO_DEVICE_DATA)?;
        let drafts = run(&JobContext { job, replay, config, waits: &waits, links, check })?;
        Ok(drafts.into_iter().map(|draft| (check, draft)).collect())
    });
    conclude(attempts, &profiles)
}

/// A check that panics fails alone.
fn attempt_all<R: Send, D: Send>(
    checks: Vec<(CheckId, R)>,
    draft: impl Fn(CheckId, R) -> Result<Vec<D>, Skipped> + Sync,
) -> Vec<Attempt<D>> {
    let guarded = |(id, run): (CheckId, R)| (id, catch_unwind(AssertUnwindSafe(|| draft(id, run))));
    checks.into_par_iter().with_max_len(1).map(guarded).collect()
}

/// A check that ran is clean until a draft of it becomes a finding.
fn conclude<D>(attempts: Vec<Attempt<D>>, profiles: &[usize]) -> (Vec<D>, Vec<CheckResult>) {
    let (mut drafts, mut results) = (Vec::new(), Vec::new());
    for (check, attempt) in attempts {
        let (status, reason) = match attempt {
            Ok(Ok(more)) => {
                drafts.extend(more);
                (Status::Clean, None)
            }
            Ok(Err(Skipped(reason))) => (Status::Skipped, Some(reason)),
            Err(panic) => (Status::Failed, Some(describe_panic(&*panic))),
        };
        results.push(CheckResult { check, status, reason, profiles: profiles.to_vec() });
    }
    (drafts, results)
}

fn describe_panic(panic: &(dyn Any + Send)) -> Text {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    let message = owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or_default();
    text!(
        "a bug in msprof-analyze: {message}; please report it",
        "msprof-analyze 内部错误：{message}；请反馈此问题"
    )
}
