//! `mstt_advisor_<time>.html`: one offline file. The template escapes every value.

use anyhow::Result;
use askama::Template;

use super::heat_map::{HeatMap, heat_maps};
use super::wording::{ledger_rows, time_text};
use super::{ProfileSummary, Report};
use crate::analysis::{Cause, Ledger};
use crate::checks::Finding;
use crate::text::{Language, Text, percent};

/// The page stays small whatever the input's size; the workbook and the JSON have the rest.
const MAX_FINDINGS: usize = 60;
const MAX_EVIDENCE: usize = 10;
const MAX_PROFILES: usize = 16;
const MAX_STEPS: usize = 50;

#[derive(Template)]
#[template(path = "advisor/report.html")]
struct Page<'a> {
    report: &'a Report,
    language: Language,
    findings: Vec<&'a Finding>,
    /// The mean step of all the profiles.
    ledger: Ledger,
    heat_maps: Vec<HeatMap>,
}

pub fn render(report: &Report, language: Language) -> Result<String> {
    let findings = report.findings.iter().filter(|finding| !finding.is_summary()).collect();
    let ledger = Ledger::mean(
        report
            .profiles
            .iter()
            .map(|profile| &profile.ledger)
            .filter(|ledger| ledger.total().is_positive()),
    );
    Ok(Page { report, language, findings, ledger, heat_maps: heat_maps(report) }.render()?)
}

impl Page<'_> {
    fn t(&self, en: &'static str, zh: &'static str) -> &'static str {
        self.language.pick(en, zh)
    }

    fn say(&self, text: &Text) -> String {
        text.get(self.language).to_owned()
    }

    /// Each cause with any time, and its width in percent of `full`.
    fn segments(ledger: &Ledger, full: &crate::time::Nanos) -> Vec<(Cause, String, String)> {
        let segment = |(cause, time): (Cause, crate::time::Nanos)| {
            (cause, time.to_string(), format!("{:.3}", 100.0 * time.share_of(*full)))
        };
        ledger.iter().filter(|(_, time)| time.is_positive()).map(segment).collect()
    }

    fn legend(ledger: &Ledger) -> Vec<(Cause, String, String)> {
        ledger_rows(ledger)
            .into_iter()
            .map(|(cause, time, share)| (cause, time.to_string(), percent(share)))
            .collect()
    }

    fn overall_rows(&self, profile: &ProfileSummary) -> Vec<(&'static str, bool, String, String)> {
        let rows = profile
            .overall
            .rows(&profile.ledger)
            .into_iter()
            .filter(|&(_, nested, time)| !nested || time.is_positive());
        rows.map(|(label, nested, time)| {
            (
                label.get(self.language),
                nested,
                time.to_string(),
                percent(time.share_of(profile.ledger.total())),
            )
        })
        .collect()
    }

    fn longest_step(profile: &ProfileSummary) -> crate::time::Nanos {
        profile.steps.iter().take(MAX_STEPS).map(|step| step.duration).max().unwrap_or_default()
    }

    fn times(item: &crate::checks::Evidence) -> [String; 3] {
        [item.calls_text(), time_text(Some(item.time)), time_text(item.saving)]
    }
}
