//! Prices the fixes of a job, those of its ranks too, by replaying all its ranks together.

use std::mem::take;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Price, is_hidden, place_in, worst_step};
use crate::analysis::Cause;
use crate::analysis::replay::{Candidate, Gauge, plan};
use crate::base::text::{Text, text};
use crate::base::time::Nanos;
use crate::checks::Family;
use crate::checks::engine::draft::{Draft, OnJob};
use crate::checks::{CheckId, Finding, Priority};
use crate::config::Config;
use crate::job::Job;
use crate::job::replay::{JobFix, JobReplay, Outcome, StoredFix};

struct Entry {
    finding: Finding,
    fix: Option<JobFix>,
    /// Whether it is reported whatever it saves.
    stays: bool,
}

pub fn job_fixes(drafts: Vec<(CheckId, Draft<OnJob>)>) -> Vec<JobFix> {
    drafts.into_iter().filter_map(|(_, draft)| draft.subject.fix).collect()
}

/// `on_ranks` are the ranks' findings, with similar ones merged. They come last in the result.
pub fn price_on_job(
    drafts: Vec<(CheckId, Draft<OnJob>)>,
    on_ranks: Vec<Finding>,
    replay: &JobReplay,
    config: &Config,
) -> Vec<Finding> {
    let job = replay.job;
    let on_job = drafts.into_iter().map(|(check, draft)| job_entry(check, draft, job, config));
    let on_ranks = on_ranks.into_iter().map(|finding| rank_entry(finding, job, config));
    let entries: Vec<Entry> = on_job.chain(on_ranks).collect();
    let candidates = candidates(&entries, replay.step());
    let mut pricer =
        Pricer { replay, entries: &entries, candidates, plan: Vec::new(), known: Mutex::default() };
    pricer.plan = plan(&pricer.candidates, replay.step(), &pricer);
    let prices: Vec<_> = (0..entries.len())
        .into_par_iter()
        .with_min_len(pricer.in_turn(entries.len()))
        .map(|at| pricer.price(at, config))
        .collect();

    let priced = entries.into_iter().zip(prices).filter_map(|(mut entry, price)| {
        // To share out the work anew is no remedy if it slows the job down.
        let harms = |it: &Price| it.planned.is_none() && it.harms();
        if entry.finding.fixes.is_empty() && price.as_ref().is_some_and(harms) {
            return None;
        }
        price.into_iter().for_each(|price| set_price(&mut entry.finding, price, config));
        (entry.stays || entry.finding.priority != Priority::Info).then_some(entry.finding)
    });
    priced.collect()
}

struct Pricer<'a> {
    replay: &'a JobReplay<'a>,
    entries: &'a [Entry],
    candidates: Vec<Candidate>,
    plan: Vec<(usize, Nanos)>,
    known: Mutex<FxHashMap<Vec<usize>, Outcome>>,
}

impl Gauge for Pricer<'_> {
    fn gains(&self, sets: &[Vec<usize>]) -> Vec<Nanos> {
        sets.par_iter()
            .with_min_len(self.in_turn(sets.len()))
            .map(|made| self.predict(made).gain)
            .collect()
    }
}

impl Pricer<'_> {
    /// How many of `count` replays one thread does in turn. Each takes memory for every rank.
    fn in_turn(&self, count: usize) -> usize {
        const RANKS_AT_ONCE: usize = 20_000;
        (count / (RANKS_AT_ONCE / self.replay.job.ranks.len()).max(1)).max(1)
    }

    fn predict(&self, made: &[usize]) -> Outcome {
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = known().get(made).cloned();
        earlier.unwrap_or_else(|| {
            let fixes = made.iter().filter_map(|&at| self.entries[at].fix.as_ref());
            let outcome = self.replay.predict(&Vec::from_iter(fixes));
            known().insert(made.to_vec(), outcome.clone());
            outcome
        })
    }

    /// What one fix gains alone, or a symptom's after the plan's earlier fixes.
    fn outcome(&self, at: usize, fix: &JobFix) -> Outcome {
        if !fix.is_symptom() {
            return self.predict(&[at]);
        }
        let causes = Vec::from_iter(self.plan.iter().map(|it| it.0).take_while(|&it| it != at));
        let gain = self.predict(&[&causes[..], &[at]].concat()).gain - self.predict(&causes).gain;
        Outcome { gain, by_step: Vec::new() }
    }

    fn price(&self, at: usize, config: &Config) -> Option<Price> {
        let (replay, Entry { finding, fix, .. }) = (self.replay, &self.entries[at]);
        let (fix, step) = (fix.as_ref()?, replay.step());
        let Outcome { gain: alone, by_step } = self.outcome(at, fix);
        let candidate = self.candidates.iter().find(|it| it.fix == at)?;
        let is_whole = replay.job.topology.missing().is_empty();
        let of_whole_job = finding.fixes.iter().map(|it| it.most).max().filter(|_| is_whole);
        let own = of_whole_job.or(finding.saving_max).unwrap_or(finding.time);
        let most = own.max(alone).max(replay.gain_without_missing_ranks(fix));
        // All members together tell a transfer from a wait.
        let shows_waits = is_whole && finding.check == CheckId::ExposedCommunication;
        let planned = place_in(&self.plan, at, step);
        // Shared-out work never gains all that the busiest had too much, nor a bubble all waiting.
        let could = match fix {
            JobFix::BalanceStages
            | JobFix::EvenWork
            | JobFix::EvenExperts
            | JobFix::HalveBubble(_) => planned.map_or(alone, |it| it.saving),
            _ => most,
        };
        let is_held_back = is_hidden(alone, could) && could.share_of(step) >= config.priority.low;
        let hidden_by = || match &finding.hidden_by {
            Some(own) if !could_gain_alone(finding, alone) => Some(own.clone()),
            _ => hidden_by(replay, fix, finding),
        };
        Some(Price {
            saving: candidate.own_gain(alone, self),
            most,
            step,
            worst_step: worst_step(by_step.into_iter()),
            hidden_by: is_held_back.then(hidden_by).flatten(),
            estimate: !replay.is_sound() || finding.estimate && !shows_waits,
            planned,
            plan_length: self.plan.len(),
        })
    }
}

fn job_entry(check: CheckId, mut draft: Draft<OnJob>, job: &Job, config: &Config) -> Entry {
    let OnJob { ranks, time, evidence, fix } = take(&mut draft.subject);
    let stays = draft.least_priority.is_some();
    let profiles = ranks.iter().filter_map(|&id| Some(job.rank(id)?.profile)).collect();
    let finding =
        Finding::of(check, draft, Vec::from_iter(ranks), time, evidence.into_iter(), config);
    Entry { finding: Finding { profiles, ..finding }, fix, stays }
}

fn rank_entry(mut finding: Finding, job: &Job, config: &Config) -> Entry {
    let on_ranks = finding.fixes.iter().filter_map(|fix| {
        Some(StoredFix { rank: job.position_of(fix.rank?)?, set: fix.set, gain: fix.gain })
    });
    let fix = (!finding.fixes.is_empty()).then(|| JobFix::Stored(on_ranks.collect()));
    if fix.is_some() && !is_from_version_1(&finding) {
        finding.priority = Priority::Info;
    }
    // The other ranks may explain idle time that a rank alone could not.
    let is_unexplained =
        finding.check == CheckId::DeviceIdle && fix.is_none() && finding.priority != Priority::Info;
    if is_unexplained {
        let idle = |&id: &u32| job.mean(job.rank(id)?, |step| step.ledger[Cause::IdleUnknown]);
        let share = finding.ranks.iter().filter_map(idle).max().map(|idle| job.share(idle));
        finding.priority = Priority::of(share, config.priority);
    }
    Entry { finding, fix, stays: !is_unexplained }
}

fn is_from_version_1(finding: &Finding) -> bool {
    finding.fixes.iter().any(|fix| fix.set == 0)
}

/// Of fixes that are as good, one that names a rank comes first, and the most general last.
fn candidates(entries: &[Entry], step: Nanos) -> Vec<Candidate> {
    let mut order = Vec::from_iter(entries.iter().enumerate());
    order.sort_by_key(|(_, entry)| match entry.finding.check {
        CheckId::SlowRank => 0,
        CheckId::ExposedCommunication | CheckId::StepJitter => 3,
        _ if entry.finding.fixes.is_empty() => 1,
        _ => 2,
    });
    let is_general = |entry: &Entry| entry.finding.fixes.iter().any(|fix| fix.is_general);
    let candidate = |(fix, entry): (usize, &Entry)| {
        let is_cause = |&at: &usize| {
            let (other, check) = (&entries[at], entry.finding.check);
            is_general(entry)
                && !is_general(other)
                && other.fix.is_some()
                && other.finding.check.is_cause_of(check)
        };
        let causes = (0..entries.len()).filter(is_cause).collect();
        // Ranks that have a fault in turn cost the job more than any of them loses.
        let limit = entry.finding.saving_max.filter(|_| !entry.finding.fixes.is_empty());
        let most = limit.map_or(step, |it| it.scaled(4.0));
        let removes_work = |&at: &usize| {
            matches!(entry.fix, Some(JobFix::BalanceStages))
                && entries[at].finding.check.definition().family == Family::Computation
        };
        let (is_symptom, precedents) =
            (entry.fix.as_ref()?.is_symptom(), (0..entries.len()).filter(removes_work).collect());
        Some(Candidate { fix, most, causes, is_symptom, precedents })
    };
    order.into_iter().filter_map(candidate).collect()
}

/// Whether it is the other ranks that hide it, and not something on its own.
fn could_gain_alone(finding: &Finding, saving: Nanos) -> bool {
    finding.fixes.iter().any(|fix| is_hidden(saving, fix.gain) && !is_hidden(fix.gain, fix.most))
}

fn hidden_by(replay: &JobReplay, fix: &JobFix, finding: &Finding) -> Option<Text> {
    let fixed = match finding.fixes.is_empty() {
        true => finding.rank.as_slice(),
        false => &finding.ranks[..],
    };
    Some(match replay.limit_after(fix, fixed)? {
        Some(rank) => {
            text!("rank {rank}, which the others wait for", "其他 rank 所等待的 rank {rank}")
        }
        None => Text::new("a wait for a rank that was not captured", "对未采集 rank 的等待"),
    })
}

fn set_price(finding: &mut Finding, price: Price, config: &Config) {
    if is_from_version_1(finding) {
        finding.planned = price.planned;
        return;
    }
    let saving = price.saving.max(Nanos::ZERO);
    let whole = finding.saving.unwrap_or(finding.time);
    for row in &mut finding.evidence {
        // A rank that waits gains nothing alone, so its rows have no savings to scale.
        let share = match whole.is_positive() {
            true => row.saving.map(|own| own.share_of(whole)),
            false => row.saving.map(|_| row.time.share_of(finding.time)),
        };
        row.saving = share.map(|share| saving.scaled(share.min(1.0)));
    }
    finding.set_price(price, config);
}
