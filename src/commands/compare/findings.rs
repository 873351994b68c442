//! What became of the advisor's findings, and what fixing them saved.

use std::cmp::Reverse;

use indexmap::IndexSet;
use serde::Serialize;

use crate::analysis::{Bound, Cause, Ledger};
use crate::base::text::{Phrase, Text};
use crate::base::time::Nanos;
use crate::checks::{CheckId, CheckResult, Family, Finding, Priority, Status};
use crate::digest::Diagnosis;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FindingStatus {
    Fixed,
    New,
    Remaining,
    /// No finding proves nothing: the check could not run on one side, or other growth may hide it.
    Unchecked,
}

impl FindingStatus {
    /// The English label is also its name in JSON.
    pub fn label(self) -> Phrase {
        match self {
            Self::Fixed => Phrase("fixed", "已解决"),
            Self::New => Phrase("new", "新出现"),
            Self::Remaining => Phrase("remaining", "仍存在"),
            Self::Unchecked => Phrase("unchecked", "未检查"),
        }
    }
}

/// One check that earns a priority on either side. Times are means per step, as prices are.
#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct FindingChange {
    pub check: CheckId,
    pub status: FindingStatus,
    pub title: Text,
    /// Its price on the base side: its gain in the plan, or else alone.
    #[serde(rename = "predicted_saving_us")]
    pub predicted: Option<Nanos>,
    /// Its part of the fall in the ledger; negative for a loss.
    #[serde(rename = "actual_saving_us")]
    pub actual: Option<Nanos>,
    /// Its price on the comparison side.
    #[serde(rename = "remaining_saving_us")]
    pub remaining: Option<Nanos>,
}

/// What the advisor says of one side: of a rank, or of a whole job.
#[derive(Clone)]
pub struct Advice {
    pub findings: Vec<Finding>,
    pub checks: Vec<CheckResult>,
    /// Of a job, the mean over its ranks.
    pub ledger: Ledger,
    pub is_of_job: bool,
}

impl Advice {
    pub fn of(Diagnosis { findings, checks, summary, .. }: &Diagnosis) -> Self {
        Self {
            findings: findings.clone(),
            checks: checks.clone(),
            ledger: summary.ledger,
            is_of_job: false,
        }
    }
}

pub fn between(sides: [&Advice; 2]) -> Vec<FindingChange> {
    let checks: IndexSet<CheckId> = (sides.iter().flat_map(|side| &side.findings))
        .filter(|finding| finding.priority != Priority::Info)
        .map(|finding| finding.check)
        .collect();
    let mut changes: Vec<FindingChange> =
        checks.into_iter().filter_map(|check| change_of(check, sides)).collect();
    // Its price fell because another fix took the same time, and not because it was made.
    let is_overtaken = |change: &FindingChange| {
        let mut own = sides[0].findings.iter().filter(|it| it.check == change.check);
        let has_fallen = |it: &FindingChange| {
            it.remaining.unwrap_or_default() < it.predicted.unwrap_or_default().per(2)
        };
        let is_made = |it: &Finding| {
            it.planned.is_some() && changes.iter().any(|to| to.check == it.check && has_fallen(to))
        };
        has_fallen(change)
            && own.all(|it| it.overlaps_plan)
            && sides[0].findings.iter().any(is_made)
    };
    let overtaken = Vec::from_iter(changes.iter().filter(|it| is_overtaken(it)).map(|it| it.check));
    changes.retain(|change| !overtaken.contains(&change.check));
    let parts: Vec<LedgerPart> =
        changes.iter().map(|change| LedgerPart::of(change.check)).collect();
    let fall = |part: LedgerPart| part.time(&sides[0].ledger) - part.time(&sides[1].ledger);
    let mut share_out = |part: LedgerPart, measured: Nanos| -> Nanos {
        let members = changes.iter_mut().zip(&parts).filter(|(_, own)| **own == part);
        let mut falls: Vec<&mut Nanos> =
            members.filter_map(|(change, _)| change.actual.as_mut()).collect();
        reconcile(&mut falls, measured);
        measured - falls.into_iter().map(|it| *it).sum()
    };
    // A fix on some ranks shows on the others as less waiting.
    let unclaimed = share_out(LedgerPart::Collectives, fall(LedgerPart::Collectives));
    let waiting = if sides[0].is_of_job { unclaimed.max(Nanos::ZERO) } else { Nanos::ZERO };
    let mut others = IndexSet::<LedgerPart>::from_iter(parts.iter().copied());
    others.shift_remove(&LedgerPart::Collectives);
    let gain = |part: LedgerPart| fall(part).max(Nanos::ZERO);
    let gains: Nanos = others.iter().map(|&part| gain(part)).sum();
    for part in others {
        share_out(part, fall(part) + waiting.scaled(gain(part).share_of(gains)));
    }
    changes.sort_by_key(|change| (change.status, Reverse(change.predicted.max(change.remaining))));
    changes
}

/// Gains in the plan add up, as the measured ones do.
fn price(finding: &Finding) -> Option<Nanos> {
    finding.planned.map(|planned| planned.saving).or(finding.saving)
}

/// `actual` is the fall in price, until `reconcile` corrects it.
fn change_of(check: CheckId, sides: [&Advice; 2]) -> Option<FindingChange> {
    let found: [Vec<&Finding>; 2] =
        sides.map(|side| side.findings.iter().filter(|finding| finding.check == check).collect());
    let ran = |side: &Advice| {
        let mut own = side.checks.iter().filter(|result| result.check == check);
        own.any(|result| matches!(result.status, Status::Fired | Status::Clean))
    };
    let matters =
        |found: &[&Finding]| found.iter().any(|finding| finding.priority != Priority::Info);
    let [predicted, remaining] = found.each_ref().map(|found| {
        found.iter().filter_map(|finding| price(finding)).reduce(|sum, saving| sum + saving)
    });
    // A price that merely crosses the lowest priority's threshold is neither fixed nor new.
    let prices = [predicted, remaining].map(Option::unwrap_or_default);
    let is_steady = prices[0].min(prices[1]) > prices[0].max(prices[1]).per(2);
    let status = match (matters(&found[0]), matters(&found[1])) {
        _ if !sides.into_iter().all(ran) => FindingStatus::Unchecked,
        _ if is_steady => FindingStatus::Remaining,
        (true, true) => FindingStatus::Remaining,
        (true, false) => {
            let time = found[0].iter().map(|finding| finding.time).sum();
            let ledgers = sides.map(|side| &side.ledger);
            when_gone(LedgerPart::of(check), predicted.unwrap_or(time), ledgers)
        }
        (false, _) => FindingStatus::New,
    };
    let fall = predicted.unwrap_or_default() - remaining.unwrap_or_default();
    Some(FindingChange {
        check,
        status,
        title: found.iter().flatten().max_by_key(|finding| finding.saving)?.title.clone(),
        predicted,
        actual: (status != FindingStatus::Unchecked).then_some(fall),
        remaining,
    })
}

/// The status of a finding that only the base has. A longer step takes a price under the lowest
/// priority, and a busier device hides the host and the collectives; neither is a fix.
fn when_gone(part: LedgerPart, price: Nanos, [base, new]: [&Ledger; 2]) -> FindingStatus {
    let half = price.per(2).max(base.total().scaled(0.005));
    let growth = |time: &dyn Fn(&Ledger) -> Nanos| time(new) - time(base);
    let computing = growth(&|ledger| ledger[Cause::Compute]);
    let communicating = growth(&|ledger| LedgerPart::Collectives.time(ledger));
    let cover = match part {
        LedgerPart::Kernels => Nanos::ZERO,
        LedgerPart::Collectives => computing,
        _ => computing + communicating,
    };
    let is_diluted =
        growth(&Ledger::total) >= half && growth(&|it| part.time(it)) + half > Nanos::ZERO;
    match part {
        LedgerPart::Own(cause) if is_diluted && new[cause] > base[cause].per(2) => {
            FindingStatus::Remaining
        }
        LedgerPart::Own(_) if cover < half => FindingStatus::Fixed,
        _ if is_diluted || cover >= half => FindingStatus::Unchecked,
        _ => FindingStatus::Fixed,
    }
}

/// Moves the falls in price so that they add up to the measured one. None moves by more than its
/// own size, so that no finding takes the credit for an unrelated change.
fn reconcile(falls: &mut [&mut Nanos], measured: Nanos) {
    let size = |fall: Nanos| Nanos(fall.0.saturating_abs());
    let unexplained = measured - falls.iter().map(|fall| **fall).sum();
    let factor = unexplained.share_of(falls.iter().map(|fall| size(**fall)).sum()).clamp(-1.0, 1.0);
    for fall in falls {
        let correction = size(**fall).scaled(factor);
        **fall += correction;
    }
}

/// The causes of the ledger in which a check's fix shows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum LedgerPart {
    Own(Cause),
    Kernels,
    Collectives,
    OtherIdleTime,
}

impl LedgerPart {
    fn of(check: CheckId) -> Self {
        match (check.definition().family, check.causes()) {
            (Family::Computation, _) => Self::Kernels,
            (Family::Communication, _) => Self::Collectives,
            (_, &[cause]) => Self::holding(cause),
            _ => Self::OtherIdleTime,
        }
    }

    fn time(self, ledger: &Ledger) -> Nanos {
        ledger.iter().filter(|&(cause, _)| Self::holding(cause) == self).map(|(_, time)| time).sum()
    }

    fn holding(cause: Cause) -> Self {
        use Cause::{Compute, IdleCompile, IdleDataloader, IdleGc, IdleMemory};
        match cause {
            Compute => Self::Kernels,
            IdleDataloader | IdleGc | IdleCompile | IdleMemory => Self::Own(cause),
            _ if cause.bound() == Bound::Communication => Self::Collectives,
            _ => Self::OtherIdleTime,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_measured_fall_is_shared_by_price_but_never_more_than_doubles_one() {
        let reconciled = |measured| {
            let mut falls = [Nanos(30), Nanos(10)];
            reconcile(&mut falls.each_mut(), Nanos(measured));
            falls.map(|fall| fall.0)
        };
        assert_eq!(reconciled(20), [15, 5]);
        assert_eq!(reconciled(1000), [60, 20]);
        assert_eq!(reconciled(-5), [0, 0]);
    }
}
