//! What a report says about its plan.

use super::Report;
use crate::analysis::{Bound, Cause, Ledger, Verdict};
use crate::base::table::{Table, row};
use crate::base::text::{Language, Text, text};
use crate::base::time::Nanos;
use crate::checks::{CheckId, Family, Finding, PlanEntry, Priority};
use crate::commands::replay::caveats;

/// In a cluster, who holds the others up is never left out, even if a wait hides that for now.
pub fn headline(
    verdict: Verdict,
    ledger: &Ledger,
    plan: &[PlanEntry],
    findings: &[Finding],
) -> Verdict {
    const NOTABLE: f64 = 0.05;
    let verdict = with_first_fix(verdict, ledger, plan, findings);
    let is_slow =
        |it: &Finding| it.check == CheckId::SlowRank && it.time.share_of(ledger.total()) >= NOTABLE;
    let is_named = plan.first().is_some_and(|first| blames_ranks(&findings[first.finding]));
    let culprit = findings.iter().find(|it| !is_named && (blames_ranks(it) || is_slow(it)));
    let idle = findings.iter().find(|it| it.check == CheckId::IdleRanks);
    let sentences = culprit.into_iter().chain(idle).map(Finding::sentence);
    Verdict { summary: sentences.fold(verdict.summary, Text::then), ..verdict }
}

/// The verdict opens the summary if it points the same way as the first fix, or if that is small.
fn with_first_fix(
    verdict: Verdict,
    ledger: &Ledger,
    plan: &[PlanEntry],
    findings: &[Finding],
) -> Verdict {
    const LARGE: f64 = 0.1;
    let Some(first) = plan.first() else { return verdict };
    let (finding, before, after) =
        (&findings[first.finding], first.step + first.saving, first.step);
    let of_verdict = ledger.iter().filter(|(cause, _)| cause.bound() == verdict.bound);
    let agrees = match of_verdict.max_by_key(|&(_, time)| time) {
        Some((Cause::Compute, _)) => finding.check.definition().family == Family::Computation,
        cause => cause.is_some_and(|(cause, _)| finding.check.causes().contains(&cause)),
    };
    let title = &finding.title;
    let summary = if blames_ranks(finding) || !agrees && first.saving.share_of(before) >= LARGE {
        let gain = text!(
            "Fixing that takes the step from {before} to {after}.",
            "解决后 step 可从 {before} 降至 {after}。"
        );
        let gain = if finding.gains_alone() { gain } else { Text::default() };
        finding.sentence().then(gain).then(verdict.summary)
    } else if agrees && verdict.bound == Bound::Host {
        verdict.summary
    } else {
        verdict.summary.then(text!("Fix first: {title}.", "优先处理：{title}。", title))
    };
    Verdict { summary, ..verdict }
}

fn blames_ranks(finding: &Finding) -> bool {
    use CheckId::{RdmaRetransmission, SlowLink, SlowRank, StageImbalance, UnevenWork};
    [SlowRank, UnevenWork, StageImbalance, SlowLink, RdmaRetransmission].contains(&finding.check)
        && finding.priority <= Priority::Medium
}

impl Report {
    pub fn step_before_plan(&self) -> Nanos {
        self.plan.first().map_or(Nanos::ZERO, |first| first.step + first.saving)
    }

    /// "148 ms, then 57 ms, then 34 ms."
    pub fn plan_sentence(&self) -> Text {
        let steps = [self.step_before_plan()].into_iter().chain(self.plan.iter().map(|it| it.step));
        let steps = Vec::from_iter(steps.map(|step| step.to_string())).join(" → ");
        text!("The mean step, fix by fix: {steps}.", "依次优化后的平均 step：{steps}。")
    }

    pub fn plan_caveats(&self) -> Text {
        if self.plan.is_empty() { Text::default() } else { caveats(self.replay) }
    }

    pub fn plan_table(&self, language: Language) -> Table {
        let mut table =
            Table::new(language.pick(["", "saves", "step", "fix"], ["", "节省", "step", "优化项"]));
        for (entry, number) in self.plan.iter().zip(1..) {
            let title = self.findings[entry.finding].scoped_title(&self.profiles, language);
            table.push(row![
                format!("{number}."),
                entry.saving.to_string(),
                entry.step.to_string(),
                title
            ]);
        }
        table
    }

    /// Those of the plan in its order, then the others.
    pub fn in_order(&self) -> impl Iterator<Item = &Finding> {
        let is_planned = |at: &usize| self.plan.iter().any(|entry| entry.finding == *at);
        let mut others = Vec::from_iter((0..self.findings.len()).filter(|at| !is_planned(at)));
        let place = |it: &Finding| it.planned.map_or(usize::MAX, |planned| planned.place);
        others.sort_by_key(|&at| (self.findings[at].priority, place(&self.findings[at])));
        self.plan.iter().map(|entry| entry.finding).chain(others).map(|at| &self.findings[at])
    }
}
