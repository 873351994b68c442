//! Joins the diagnoses of any number of profiles into one report.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};

use super::{Diagnosis, ProfileSummary, Report, SCHEMA_VERSION};
use crate::analysis::{Bound, Ledger, Verdict};
use crate::checks::{CheckResult, Finding};
use crate::model::Warning;
use crate::text::text;

/// `shown` selects checks by id.
pub fn combine(
    diagnoses: Vec<Diagnosis>,
    warnings: Vec<Warning>,
    shown: impl Fn(&str) -> bool,
) -> Report {
    let (mut profiles, mut findings) = (Vec::new(), Vec::new());
    let mut warnings = IndexSet::<Warning>::from_iter(warnings);
    let mut checks: IndexMap<String, Vec<CheckResult>> = IndexMap::new();
    for (index, diagnosis) in diagnoses.into_iter().enumerate() {
        profiles.push(diagnosis.summary);
        warnings.extend(diagnosis.warnings);
        let own = diagnosis.findings.into_iter().filter(|finding| shown(&finding.check));
        findings.extend(own.map(|finding| Finding { profiles: vec![index], ..finding }));
        for result in diagnosis.checks.into_iter().filter(|result| shown(&result.check)) {
            let results = checks.entry(result.check.clone()).or_default();
            match results
                .iter_mut()
                .find(|known| (known.status, &known.reason) == (result.status, &result.reason))
            {
                Some(known) => known.profiles.push(index),
                None => results.push(CheckResult { profiles: vec![index], ..result }),
            }
        }
    }
    findings.sort_by_key(|finding| Reverse(finding.saving));
    checks.values_mut().for_each(|results| results.sort_by_key(|result| result.status));
    Report {
        schema_version: SCHEMA_VERSION,
        verdict: verdict(&profiles),
        partial: warnings.iter().any(|warning| warning.damage),
        warnings: warnings.into_iter().collect(),
        profiles,
        findings,
        checks: checks.into_values().flatten().collect(),
    }
}

fn verdict(profiles: &[ProfileSummary]) -> Verdict {
    let measured: Vec<&ProfileSummary> =
        profiles.iter().filter(|profile| profile.ledger.total().is_positive()).collect();
    let judged = measured.iter().any(|profile| profile.verdict.bound != Bound::Unknown);
    match measured[..] {
        [_, _, ..] if judged => {
            let count = measured.len();
            let Verdict { bound, summary } =
                Verdict::of(&Ledger::mean(measured.iter().map(|profile| &profile.ledger)));
            Verdict {
                bound,
                summary: summary.then(text!(
                    "This is the mean of {count} profiles.",
                    "以上为 {count} 份 profile 的平均值。"
                )),
            }
        }
        _ => measured.first().copied().unwrap_or(&profiles[0]).verdict.clone(),
    }
}
