//! Makes findings of drafts. `rank` and `job` replay the fixes; the priority, the share of the
//! step, the worst step and the limit on evidence are the same for both.

mod evidence;
mod job;
mod rank;
mod rank_draft;
mod replayer;

pub use self::job::{job_fixes, price_on_job};
pub use self::rank::{RankReplay, price_on_rank};
pub use self::rank_draft::RankDraft;
use super::draft::{Blame, Draft};
use super::finding::{Evidence, Finding, Planned, Priority, WorstStep};
use super::registry::CheckId;
use crate::analysis::replay::MOST_FIXES;
use crate::base::stats::round_to;
use crate::base::text::Text;
use crate::base::time::Nanos;
use crate::config::Config;

const MAX_EVIDENCE: usize = 100;

/// What the replay says of a fix, per step.
struct Price {
    saving: Nanos,
    most: Nanos,
    /// The mean step before any fix.
    step: Nanos,
    worst_step: Option<WorstStep>,
    hidden_by: Option<Text>,
    estimate: bool,
    planned: Option<Planned>,
    plan_length: usize,
}

impl Price {
    fn harms(&self) -> bool {
        self.saving.share_of(self.step) < -0.005
    }
}

/// Whether a fix gains so much less than it could that a report should say why.
fn is_hidden(saving: Nanos, most: Nanos) -> bool {
    saving < most.per(2)
}

fn worst_step(gains: impl DoubleEndedIterator<Item = (Option<i64>, Nanos)>) -> Option<WorstStep> {
    let (id, saving) = gains.rev().max_by_key(|&(_, saving)| saving)?;
    Some(WorstStep { id, saving: saving.max(Nanos::ZERO) })
}

fn place_in(plan: &[(usize, Nanos)], fix: usize, step: Nanos) -> Option<Planned> {
    let place = plan.iter().position(|entry| entry.0 == fix)?;
    let gained: Nanos = plan[..=place].iter().map(|entry| entry.1).sum();
    Some(Planned { place, saving: plan[place].1, step: step - gained })
}

impl Finding {
    /// Without a price as yet.
    fn of<S>(
        check: CheckId,
        draft: Draft<S>,
        ranks: Vec<u32>,
        time: Nanos,
        evidence: impl ExactSizeIterator<Item = Evidence>,
        config: &Config,
    ) -> Self {
        let kept = if config.keeps_all_evidence { usize::MAX } else { MAX_EVIDENCE };
        Self {
            check,
            priority: draft.least_priority.unwrap_or(Priority::Info),
            title: draft.title,
            detail: draft.detail,
            rank: match draft.blame {
                Blame::ThisRank => ranks.first().copied(),
                Blame::Other(rank) => rank,
            },
            ranks,
            profiles: Vec::new(),
            saving: None,
            saving_max: None,
            saving_share: None,
            hidden_by: None,
            overlaps_plan: false,
            estimate: false,
            worst_step: None,
            time,
            calls: 0.0,
            evidence_omitted: evidence.len().saturating_sub(kept),
            evidence: evidence.take(kept).collect(),
            advice: draft.advice,
            snippet: draft.snippet,
            commands: None,
            measured_on: None,
            fixes: Vec::new(),
            planned: None,
        }
    }

    /// Raises the priority to that of the gain alone, or in the plan.
    fn set_price(&mut self, price: Price, config: &Config) {
        // A fix may do harm until the plan's earlier ones are made.
        let harms = price.planned.is_some() && price.harms();
        let saving = if harms { price.saving } else { price.saving.max(Nanos::ZERO) };
        let best = price.planned.map_or(saving, |planned| planned.saving.max(saving));
        let earned = Priority::of(Some(best.share_of(price.step)), config.priority);
        // The first of two fixes that gain only together.
        let earned = if price.planned.is_some() { earned.min(Priority::Low) } else { earned };
        self.priority = self.priority.min(earned);
        self.saving = Some(saving);
        // A plan that stops short of its limit has left nothing worth adding.
        self.overlaps_plan = price.planned.is_none()
            && (1..MOST_FIXES).contains(&price.plan_length)
            && saving.share_of(price.step) >= 0.02;
        self.saving_max = Some(price.most.min(price.step).max(best));
        self.saving_share = Some(round_to(saving.share_of(price.step), 6));
        (self.hidden_by, self.estimate) = (price.hidden_by, price.estimate);
        (self.worst_step, self.planned) = (price.worst_step, price.planned);
    }
}
