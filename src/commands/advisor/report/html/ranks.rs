//! Several profiles side by side.

use std::cmp::Reverse;

use super::View;
use super::ledger::{Entry, Stacks};
use crate::base::text::Phrase;
use crate::commands::advisor::report::wording::profile_table;
use crate::digest::ProfileSummary;
use crate::output::html::DataTable;

const MAX_LISTED: usize = 1024;

/// `None` for a report of one profile.
pub fn overview(view: View) -> Option<(Stacks, DataTable)> {
    let profiles = Some(&view.report.profiles).filter(|profiles| profiles.len() > 1)?;
    let entries = profiles.iter().map(|it| Entry {
        ledger: &it.ledger,
        weight: it.own_time(),
        aside: None,
        step: None,
    });
    let stacks = Stacks::new(
        view,
        &entries.collect::<Vec<_>>(),
        |index| view.label(&profiles[index]),
        [
            Phrase(
                "profiles, and shows the one with the most time outside collectives.",
                "份 profile，显示其中通信之外耗时最多的一份。",
            ),
            Phrase(
                "These spend the most time outside collectives:",
                "以下几份在通信之外耗时最多：",
            ),
        ],
    );
    let mut listed: Vec<&ProfileSummary> = profiles.iter().collect();
    listed.sort_by_key(|profile| Reverse(profile.own_time()));
    listed.truncate(view.budget.of(MAX_LISTED));
    let table = profile_table(&listed, view.language);
    let title =
        Phrase("The figures, by time outside collectives", "详细数据（按通信之外的耗时排序）");
    Some((stacks, view.data_table(title, &table, profiles.len() - listed.len())))
}
