//! Prices the fixes of one rank by replaying its graph.

use std::mem::take;

use rayon::prelude::*;

use super::rank_draft::{FixSize, RankDraft};
use super::replayer::{Gains, Replayer, set_of};
use super::{Price, is_hidden, place_in, worst_step};
use crate::analysis::Analysis;
use crate::analysis::replay::{Candidate, FixSet, Fixes, MAX_FIXES, RankGraph, plan};
use crate::base::time::Nanos;
use crate::checks::{Finding, RankFix};
use crate::config::Config;

/// What a job needs of a rank's fixes.
#[derive(Default)]
pub struct RankReplay {
    pub fixes: Fixes,
    /// Each fix alone, and those of the plan in turn.
    pub likely: Vec<FixSet>,
}

struct Entry {
    draft: RankDraft,
    /// Its number among those that have one.
    fix: Option<usize>,
    novelty: f64,
}

struct Pricer<'a> {
    graph: &'a RankGraph<'a>,
    config: &'a Config,
    replayer: Replayer<'a>,
    step: Nanos,
    /// A gain that is worth a finding.
    least: Nanos,
    /// These two are by fix.
    candidates: Vec<Candidate>,
    gains: Vec<Gains>,
    plan: Vec<(usize, Nanos)>,
    estimate: bool,
}

/// `drafts` are in order of precedence, and so are the findings.
pub fn price_on_rank(
    drafts: Vec<RankDraft>,
    analysis: &Analysis,
    graph: Option<&RankGraph>,
    config: &Config,
) -> (Vec<Finding>, RankReplay) {
    let Some(graph) = graph else {
        let triggered = drafts.into_iter().filter(RankDraft::is_triggered);
        return (
            triggered.map(|it| it.into_finding(analysis, None, config)).collect(),
            RankReplay::default(),
        );
    };
    let step = analysis.steps.counted_time.total().per(analysis.steps.counted);
    let least = step.scaled(config.priority.low).max(Nanos(1));
    let mut entries = worth_replaying(drafts, graph, least);
    let cuts = entries.iter_mut().filter(|it| it.fix.is_some()).map(|it| take(&mut it.draft.cuts));
    let replayer = Replayer::new(graph, cuts.collect());
    let priced = Vec::from_iter(entries.iter().filter(|it| it.fix.is_some()).map(|it| &it.draft));
    let candidates = candidates(&priced);
    let gains = replayer.gains_of(&candidates, least);
    let plan = plan(&candidates, step, &replayer);
    let mut likely = Vec::from_iter(
        (2..=plan.len().min(3))
            .map(|count| set_of(&Vec::from_iter(plan[..count].iter().map(|entry| entry.0)))),
    );

    let estimate = !graph.trust().is_sound();
    let pricer = Pricer { graph, config, replayer, step, least, candidates, gains, plan, estimate };
    let (mut findings, mut kept) = (Vec::new(), 0);
    let price = |it: Entry| Some((it.draft.size.drops_dependency, pricer.finding(it)?));
    let priced: Vec<_> = entries.into_par_iter().with_max_len(1).filter_map(price).collect();
    for (drops_dependency, finding) in priced {
        for fix in &finding.fixes {
            kept |= fix.set;
            // An outline needs the paths that take the place of a dependency.
            likely.extend((fix.most >= least || drops_dependency).then_some(fix.set));
        }
        findings.push(finding);
    }
    (findings, RankReplay { fixes: pricer.replayer.into_fixes().only(kept), likely })
}

/// Several checks may point at one kernel. The most specific has it, unless another adds enough.
fn worth_replaying(drafts: Vec<RankDraft>, graph: &RankGraph, least: Nanos) -> Vec<Entry> {
    let (mut covered, mut numbers) = (graph.spread(&[]), 0..MAX_FIXES - 1);
    let entry = |mut draft: RankDraft| {
        let novelty = draft.novelty(&covered);
        if !draft.is_triggered() && draft.size.limit.scaled(novelty) < least {
            return None;
        }
        draft.draft.is_general |= novelty < 0.5;
        for cut in draft.cuts.iter().filter(|&&cut| graph.is_on_device(cut)) {
            covered[cut.node as usize] = covered[cut.node as usize].max(cut.time);
        }
        let fix = if draft.cuts.is_empty() { None } else { numbers.next() };
        Some(Entry { draft, fix, novelty })
    };
    drafts.into_iter().filter_map(entry).collect()
}

fn candidates(drafts: &[&RankDraft]) -> Vec<Candidate> {
    let candidate = |(fix, it): (usize, &&RankDraft)| {
        let is_cause = |&at: &usize| it.draft.is_general && drafts[at].check.is_cause_of(it.check);
        Candidate {
            fix,
            most: it.size.limit,
            causes: (0..fix).filter(is_cause).collect(),
            ..Candidate::default()
        }
    };
    drafts.iter().enumerate().map(candidate).collect()
}

impl Pricer<'_> {
    /// `None` if it was not triggered, and could gain too little to matter.
    fn finding(&self, Entry { draft, fix, novelty }: Entry) -> Option<Finding> {
        let analysis = self.graph.analysis;
        let Some(fix) = fix else { return Some(draft.into_finding(analysis, None, self.config)) };
        let (gains, FixSize { exposed, of_tasks, may_be_waiting, .. }) =
            (&self.gains[fix], draft.size);
        let saving = self.candidates[fix].own_gain(gains.alone, &self.replayer);
        let planned = place_in(&self.plan, fix, self.step);
        let likeliest = gains.alone.max(gains.unhindered).max(exposed);
        let is_slight = likeliest.scaled(novelty) - (gains.alone - saving) < self.least;
        if is_slight && !draft.is_triggered() && planned.is_none() {
            return None;
        }
        let most = likeliest.max(gains.last).max(of_tasks);
        let is_held_back = is_hidden(gains.alone, most) && most >= self.least;
        let steps = self.graph.graph.runs[0].steps.iter().zip(&gains.by_step);
        let price = Price {
            saving,
            most: most.max(gains.with_peers),
            step: self.step,
            worst_step: worst_step(
                steps.filter(|(it, _)| it.counts).map(|(it, &gain)| (it.id, gain)),
            ),
            hidden_by: is_held_back.then(|| self.replayer.hidden_by(fix, gains, most)),
            estimate: self.estimate || may_be_waiting,
            planned,
            plan_length: self.plan.len(),
        };
        let (rank, is_general) = (analysis.profile.info.rank, draft.draft.is_general);
        let mut finding = draft.into_finding(analysis, Some(saving.max(Nanos::ZERO)), self.config);
        finding.set_price(price, self.config);
        let gain = gains.unhindered.max(gains.alone);
        finding.fixes.push(RankFix { rank, set: 1 << fix, gain, most, is_general });
        Some(finding)
    }
}
