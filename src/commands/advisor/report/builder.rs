//! Joins the digests of any number of profiles into one report.

use std::cmp::Reverse;
use std::mem::take;

use indexmap::{IndexMap, IndexSet};

use super::wording::label_profiles;
use super::{JobSummary, Report, SCHEMA_VERSION, plan};
use crate::analysis::{Bound, Ledger, TopKernel, Verdict};
use crate::base::text::{Phrase, Text, text};
use crate::checks::{CheckId, CheckResult, EvidenceTrimmer, Finding, check_job, plan_of};
use crate::config::Config;
use crate::digest::{Diagnosis, Digest, ProfileSummary, ReportCharts};
use crate::job::replay::JobReplay;
use crate::job::{RankSummaries, links, mixed_runs};
use crate::model::Warning;

/// Up to this many profiles, every finding keeps all its evidence until the end.
const KEPT_WHOLE: usize = 64;

#[derive(Default)]
pub struct ReportBuilder {
    diagnoses: Vec<Diagnosis>,
    charts: Vec<Option<ReportCharts>>,
    summaries: RankSummaries,
    trimmer: EvidenceTrimmer,
}

impl ReportBuilder {
    pub fn add(&mut self, digest: Digest) {
        let (mut diagnosis, index) = (digest.diagnosis, self.diagnoses.len());
        for finding in &mut diagnosis.findings {
            (finding.profiles, finding.measured_on) = (vec![index], Some(index));
            if index >= KEPT_WHOLE && digest.identity.rank.is_some() {
                self.trimmer.trim(finding);
            }
        }
        self.diagnoses.push(diagnosis);
        self.charts.push(digest.charts);
        self.summaries.add(digest.identity, digest.timeline, &digest.tables);
    }

    pub fn finish(
        mut self,
        warnings: Vec<Warning>,
        config: &Config,
        shown: impl Fn(CheckId) -> bool,
    ) -> Report {
        let mut warnings = IndexSet::<Warning>::from_iter(warnings);
        warnings.extend(mixed_runs(&self.summaries.identities()));
        let (mut profiles, mut findings, mut jobs) = (Vec::new(), Vec::new(), Vec::new());
        let mut whole = match &self.diagnoses[..] {
            [only] => Some((only.summary.critical_path.clone(), only.summary.replay)),
            _ => None,
        };
        for job in self.summaries.jobs().iter().filter(|job| job.ranks.len() > 1) {
            warnings.extend(job.missing_ranks_warning());
            let replay = JobReplay::of(job);
            jobs.push(compare_ranks(&replay, config, &mut self.diagnoses, &mut findings));
            if job.ranks.len() == self.diagnoses.len() {
                let summary = |profile: usize| &self.diagnoses[profile].summary;
                let path =
                    job.name_path(replay.critical_path(&[]), |at| &summary(at).critical_path);
                whole = Some((
                    path,
                    replay.trust((0..job.ranks.len()).filter_map(|at| summary(at).replay)),
                ));
            }
        }
        let mut checks: IndexMap<CheckId, Vec<CheckResult>> = IndexMap::new();
        for (index, diagnosis) in self.diagnoses.into_iter().enumerate() {
            profiles.push(diagnosis.summary);
            warnings.extend(diagnosis.warnings);
            findings.extend(diagnosis.findings);
            for result in diagnosis.checks.into_iter().filter(|result| shown(result.check)) {
                add_result(checks.entry(result.check).or_default(), result, index);
            }
        }
        label_profiles(&mut profiles);
        findings.retain(|finding| shown(finding.check));
        findings.sort_by_key(|finding| (Reverse(finding.saving), finding.priority));
        checks.values_mut().for_each(|results| results.sort_by_key(|result| result.status));
        let plan = if whole.is_some() { plan_of(&findings) } else { Vec::new() };
        let ledger = Ledger::mean(profiles.iter().map(|profile| &profile.ledger));
        let (critical_path, replay) = whole.unwrap_or_default();
        Report {
            schema_version: SCHEMA_VERSION,
            verdict: plan::headline(verdict(&profiles, &jobs), &ledger, &plan, &findings),
            plan,
            critical_path,
            replay,
            partial: warnings.iter().any(|warning| warning.damage),
            warnings: warnings.into_iter().collect(),
            profiles,
            jobs,
            findings,
            checks: checks.into_values().flatten().collect(),
            comparison: None,
            charts: self.charts,
        }
    }
}

/// Profiles on which a check ended in the same way share one result.
fn add_result(results: &mut Vec<CheckResult>, new: CheckResult, profile: usize) {
    match results.iter_mut().find(|old| old.status == new.status && old.reason == new.reason) {
        Some(old) => old.profiles.push(profile),
        None => results.push(CheckResult { profiles: vec![profile], ..new }),
    }
}

/// Moves the findings of a job's ranks to `findings`, joined with those about the whole job.
fn compare_ranks(
    replay: &JobReplay,
    config: &Config,
    diagnoses: &mut [Diagnosis],
    findings: &mut Vec<Finding>,
) -> JobSummary {
    let job = replay.job;
    let on_ranks = job.ranks.iter().flat_map(|rank| take(&mut diagnoses[rank.profile].findings));
    let links = links(job);
    let checked = check_job(replay, &links, on_ranks.collect(), config);
    for (position, rank) in job.ranks.iter().enumerate() {
        if rank.has_fused_peers() || !job.barriers.is_empty() {
            diagnoses[rank.profile].summary.settle_waits(job, position);
        }
        for own in &mut diagnoses[rank.profile].checks {
            if let Some(result) = checked.results.iter().find(|result| result.check == own.check) {
                (own.status, own.reason) = (result.status, result.reason.clone());
            }
        }
    }
    findings.extend(checked.findings);
    JobSummary::of(job, links)
}

fn verdict(profiles: &[ProfileSummary], jobs: &[JobSummary]) -> Verdict {
    let measured: Vec<&ProfileSummary> = profiles
        .iter()
        .filter(|profile| profile.ledger.total().is_positive() && !profile.is_idle())
        .collect();
    let judged = measured.iter().any(|profile| profile.verdict.bound != Bound::Unknown);
    if measured.len() < 2 || !judged {
        return measured.first().copied().unwrap_or(&profiles[0]).verdict.clone();
    }
    let ledger = Ledger::mean(measured.iter().map(|profile| &profile.ledger));
    let kernels: Vec<_> = measured.iter().map(|profile| &profile.top_kernels[..]).collect();
    let is_server = measured.iter().all(|profile| profile.serving.is_some());
    let mean = Verdict::of(&ledger, &TopKernel::mean(&kernels, ledger.total()), is_server);
    let count = measured.len();
    let workloads = profiles.len() - jobs.iter().map(|job| job.ranks.len() - 1).sum::<usize>();
    let summary = match workloads {
        1 => mean.summary.then(text!(
            "This is the mean of {count} profiles.",
            "以上为 {count} 份 profile 的平均值。"
        )),
        _ => separate(workloads, &measured),
    };
    Verdict { summary, ..mean }
}

/// The mean of unrelated steps would describe none of them.
fn separate(workloads: usize, profiles: &[&ProfileSummary]) -> Text {
    let kinds = [
        (Bound::Host, Phrase("host-bound", "受 Host 限制")),
        (Bound::Compute, Phrase("compute-bound", "受计算限制")),
        (Bound::Communication, Phrase("communication-bound", "受通信限制")),
        (Bound::Unknown, Phrase("unexplained", "瓶颈不明")),
    ];
    let counts = kinds.into_iter().filter_map(|(bound, Phrase(en, zh))| {
        let count = profiles.iter().filter(|profile| profile.verdict.bound == bound).count();
        (count > 0).then(|| (format!("{count} {en}"), format!("{count} 份{zh}")))
    });
    let (en, zh): (Vec<String>, Vec<String>) = counts.unzip();
    let counts = Text::new(en.join(", "), zh.join("，"));
    text!(
        "These are {workloads} separate workloads. Their profiles: {counts}. Pass one of them for its own verdict.",
        "共有 {workloads} 个相互独立的任务。其 profile 中：{counts}。单独指定其中一个即可得到它的结论。",
        counts
    )
}
