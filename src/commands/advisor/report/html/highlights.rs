//! Where a finding's evidence lies in a drawn step.
//!
//! A row of evidence is a group of similar occurrences, and knows the time only of the longest. That
//! one is pinned; the others are found by what they share: name, shapes and source line.

use rustc_hash::FxHashMap;

use super::View;
use super::findings::MAX_EVIDENCE;
use crate::analysis::Cause;
use crate::base::chart::{Chart, word};
use crate::base::table::Cell;
use crate::base::time::Span;
use crate::checks::{Evidence, Finding};
use crate::digest::charts::StepChart;
use crate::model::CollectiveName;
use crate::output::html::{Highlight, Highlights};

/// Names a whole finding, or one row of its evidence.
pub fn key(number: usize, row: Option<usize>) -> String {
    match row {
        None => format!("{number}"),
        Some(row) => format!("{number}.{}", row + 1),
    }
}

/// `findings` are those on the page, and `step_chart` is of the profile at position `profile`.
pub fn find(
    view: View,
    findings: &[&Finding],
    profile: usize,
    step_chart: &StepChart,
) -> Highlights {
    let (index, rank) = (Index::of(&step_chart.chart), view.report.profiles[profile].rank);
    let mut highlights = Highlights::new();
    for (finding, number) in findings.iter().zip(1..) {
        let is_blamed =
            rank.is_some() && finding.rank == rank && view.report.is_of_same_job(finding, profile);
        if !is_blamed && !finding.profiles.contains(&profile) {
            continue;
        }
        let has_the_figures =
            rank.is_some() && finding.fixes.first().is_some_and(|it| it.rank == rank);
        let causes = finding.check.causes();
        let of_cause = |&label: &usize| index.is_of(label, causes);
        let mut whole = Highlight {
            labels: index.of_ledger.iter().copied().filter(of_cause).collect(),
            pin: None,
        };
        for (row, item) in finding.evidence.iter().enumerate() {
            // Other ranks have other clocks, so a time means nothing there.
            let seen_here = match item.facts.get("seen_on_rank") {
                Some(seen) => *seen == Cell::from(rank),
                None => finding.profiles == [profile] || has_the_figures,
            };
            let pin = pin(item, step_chart.window).filter(|_| seen_here);
            let labels = index.matching(item, causes);
            whole.labels.extend(&labels);
            whole.pin = whole.pin.or(pin.filter(|_| row == 0));
            if row < view.budget.of(MAX_EVIDENCE) {
                highlights.insert(key(number, Some(row)), Highlight { labels, pin });
            }
        }
        whole.labels.sort_unstable();
        whole.labels.dedup();
        highlights.insert(key(number, None), whole);
    }
    highlights.retain(|_, found| found.pin.is_some() || !found.labels.is_empty());
    highlights
}

fn pin(item: &Evidence, window: Span) -> Option<[i64; 2]> {
    let span = Span::at(item.at?, item.longest).clip(window);
    (!span.is_empty()).then(|| [(span.start - window.start).0, span.duration().0])
}

/// A chart's labels by what evidence knows of them.
struct Index<'a> {
    chart: &'a Chart,
    /// The ledger's pieces go by the call that they are blamed on, and by its operator.
    by_name: FxHashMap<&'a str, Vec<usize>>,
    of_ledger: Vec<usize>,
}

impl<'a> Index<'a> {
    fn of(chart: &'a Chart) -> Self {
        let mut index = Self { chart, by_name: FxHashMap::default(), of_ledger: Vec::new() };
        for (position, &label) in chart.labels.iter().enumerate() {
            let [name, detail, operator, _] = chart.texts(label);
            let names =
                if name.is_empty() { [family(detail), operator] } else { [family(name), ""] };
            for name in names.into_iter().filter(|name| !name.is_empty()) {
                index.by_name.entry(name).or_default().push(position);
            }
            index.of_ledger.extend(name.is_empty().then_some(position));
        }
        index
    }

    fn is_of(&self, label: usize, causes: &[Cause]) -> bool {
        causes.iter().any(|cause| cause.key() == self.chart.style(self.chart.labels[label]))
    }

    /// By the row's own name, or if nothing has that, by its operator.
    fn matching(&self, item: &Evidence, causes: &[Cause]) -> Vec<usize> {
        let shapes = item.facts.get("input_shapes").map(|shapes| word(&shapes.to_string()));
        let source = item.short_source().map(|source| word(&source));
        let agrees = |wanted: &Option<String>, found: &str| {
            found.is_empty() || wanted.as_ref().is_none_or(|wanted| wanted == found)
        };
        // Idle time is claimed where it lies; the calls behind it may run at other times too.
        let only_idle = causes.iter().any(|cause| cause.is_overhead());
        let fits = |&label: &usize| match self.chart.texts(self.chart.labels[label]) {
            ["", _, _, line] => self.is_of(label, causes) && agrees(&source, line),
            _ if only_idle => false,
            [_, detail, ..] if shapes.is_some() && !detail.is_empty() => agrees(&shapes, detail),
            [.., line] => agrees(&source, line),
        };
        let named = |name: &String| {
            let labels = self.by_name.get(family(&word(name)))?.iter().copied().filter(fits);
            let mut labels: Vec<usize> = labels.collect();
            labels.dedup();
            // A collective that runs once a step is not the others of its kind.
            let is_itself = |&label: &usize| self.chart.texts(self.chart.labels[label])[0] == name;
            let is_numbered = CollectiveName::parse(name).group_digits.is_some();
            if item.calls <= 1.0 && is_numbered && labels.iter().any(is_itself) {
                labels.retain(is_itself);
            }
            (!labels.is_empty()).then_some(labels)
        };
        named(&item.name.en).or_else(|| named(item.operator.as_ref()?)).unwrap_or_default()
    }
}

/// What similar calls share of their names: a collective's kind and group without its serial number,
/// and a CANN call's name without its prefix.
fn family(name: &str) -> &str {
    CollectiveName::parse(name.rsplit('@').next().unwrap_or(name)).series
}
