//! Which checks fired, were clean or could not run, and why.

use indexmap::IndexMap;

use super::View;
use super::findings::Card;
use crate::base::text::clip;
use crate::checks::{CheckId, Status};

/// Of one check and status. Many profiles could each give another.
const MAX_REASONS: usize = 40;

pub struct CheckGroup {
    pub status: Status,
    /// By the ranks concerned and the reason. That is empty for a check that ran on all.
    pub reasons: IndexMap<String, Vec<Line>>,
}

pub struct Line {
    pub id: CheckId,
    pub summary: &'static str,
    /// The number of its first finding on the page.
    pub finding: Option<usize>,
}

pub fn groups(view: View, cards: &[Card]) -> Vec<CheckGroup> {
    let group = |status| {
        let line = |id: CheckId| Line {
            id,
            summary: id.definition().summary.get(view.language),
            finding: cards
                .iter()
                .find(|it| status == Status::Fired && it.check == id)
                .map(|it| it.number),
        };
        let reasons = view.report.by_reason(status, view.language).into_iter().take(MAX_REASONS);
        let reasons =
            reasons.map(|(reason, ids)| (clip(&reason, 1200), ids.into_iter().map(line).collect()));
        let mut reasons: IndexMap<String, Vec<Line>> = reasons.collect();
        // What is true of all profiles has no heading, so it comes first.
        reasons.sort_by_cached_key(|reason, _| !reason.is_empty());
        (!reasons.is_empty()).then_some(CheckGroup { status, reasons })
    };
    let order = [Status::Failed, Status::Skipped, Status::Fired, Status::Clean];
    order.into_iter().filter_map(group).collect()
}
