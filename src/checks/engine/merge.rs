//! Joins the findings of a job and of its ranks.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::registry::Run;
use crate::base::text::text;
use crate::base::time::Nanos;
use crate::checks::rank::peak_memory::PEAK_FACT;
use crate::checks::{CheckId, Finding};
use crate::job::Job;

/// The check, its wording without the figures, and the other rank that is blamed.
type MergeKey = (CheckId, String, Option<u32>);

/// What the rank gains, the time concerned, and the peak memory in MiB.
type Weight = (Option<Nanos>, Nanos, u64);

fn merge_key(finding: &Finding) -> MergeKey {
    // A finding about settings says all in its advice, so ranks with other advice stay apart.
    let is_about_settings = [CheckId::CaptureQuality, CheckId::Env].contains(&finding.check);
    let advice = finding.advice.iter().filter(|_| is_about_settings);
    let wording = String::from_iter(advice.chain([&finding.title]).map(|text| text.en.as_str()));
    let wording = wording.replace(|c: char| c.is_ascii_digit() || c == '.', "");
    let blamed = finding.rank.filter(|rank| !finding.ranks.contains(rank));
    (finding.check, wording, blamed)
}

fn own_gain(finding: &Finding) -> Option<Nanos> {
    finding.fixes.first().map(|fix| fix.gain)
}

fn weight(finding: &Finding) -> Weight {
    let peak = finding.evidence.first().and_then(|row| row.facts.get(PEAK_FACT)?.number());
    (own_gain(finding), finding.time, peak.unwrap_or(0.0) as u64)
}

/// Only the costliest of similar findings is shown, so the others need not keep their evidence
/// while a large job is read. Ranks that stand out are shown apart, so each size has its costliest.
#[derive(Default)]
pub struct EvidenceTrimmer(FxHashMap<(MergeKey, i32), Weight>);

impl EvidenceTrimmer {
    pub fn trim(&mut self, finding: &mut Finding) {
        const SIZES_PER_DOUBLING: f64 = 4.0;
        let size = (own_size(finding).micros().log2() * SIZES_PER_DOUBLING) as i32;
        let key = (merge_key(finding), size);
        if self.0.get(&key).is_none_or(|most| *most < weight(finding)) {
            self.0.insert(key, weight(finding));
            return;
        }
        // A job's finding may take its call sites from these rows.
        let is_replaced = matches!(finding.check.definition().run, Run::RankThenJob(..));
        let kept = if is_replaced { 3 } else { 1 };
        finding.evidence_omitted += finding.evidence.len().saturating_sub(kept);
        finding.evidence.truncate(kept);
        finding.evidence.shrink_to_fit();
        if !is_replaced {
            finding.evidence.iter_mut().for_each(|row| row.stack = Vec::new());
        }
    }
}

/// Makes one finding of similar ones, since a fix to code reaches every rank that runs it. Ranks
/// that lose twice as much as the rest of their stage have a fault of their own, and stay apart.
pub fn merge_similar(findings: Vec<Finding>, job: &Job) -> Vec<Finding> {
    let mut groups: IndexMap<MergeKey, Vec<Finding>> = IndexMap::new();
    for finding in findings {
        groups.entry(merge_key(&finding)).or_default().push(finding);
    }
    let stage_of = |finding: &Finding| job.topology.stage_of(*finding.ranks.first()?);
    let mut merged = Vec::new();
    for ((.., blamed), mut similar) in groups {
        similar.sort_by_key(|finding| std::cmp::Reverse(weight(finding)));
        let mut by_stage: FxHashMap<_, Vec<Nanos>> = FxHashMap::default();
        for finding in &similar {
            by_stage.entry(stage_of(finding)).or_default().push(own_size(finding));
        }
        by_stage.values_mut().for_each(|sizes| sizes.sort_by_key(|&size| std::cmp::Reverse(size)));
        let stands_out = |finding: &Finding| {
            let sizes = &by_stage[&stage_of(finding)];
            let (own, usual) = (own_size(finding), sizes[sizes.len() / 2]);
            let matters = own_gain(finding).is_some_and(|gain| job.share(gain) >= NOTICEABLE);
            // A rank's time in collectives may be mostly its wait for the others.
            matters && own.per(2) > usual && finding.check != CheckId::ExposedCommunication
        };
        let (apart, usual): (Vec<_>, Vec<_>) = similar.into_iter().partition(stands_out);
        for mut alike in [apart, usual].map(Vec::into_iter) {
            merged.extend(alike.next().map(|costliest| join(costliest, alike, blamed)));
        }
    }
    merged
}

const NOTICEABLE: f64 = 0.01;

fn own_size(finding: &Finding) -> Nanos {
    finding.fixes.first().map_or(Nanos::ZERO, |fix| fix.most)
}

/// The most affected rank gives the evidence.
fn join(
    mut costliest: Finding,
    others: impl Iterator<Item = Finding>,
    blamed: Option<u32>,
) -> Finding {
    let own = costliest.ranks.first().copied();
    for other in others {
        costliest.ranks.extend(other.ranks);
        costliest.profiles.extend(other.profiles);
        costliest.fixes.extend(other.fixes);
        costliest.saving_max = costliest.saving_max.max(other.saving_max);
        costliest.estimate |= other.estimate;
    }
    let Some(rank) = own.filter(|_| costliest.ranks.len() > 1) else { return costliest };
    costliest.ranks.sort_unstable();
    costliest.profiles.sort_unstable();
    let whose = text!("The figures are those of rank {rank}.", "以上数据取自 rank {rank}。");
    Finding { rank: blamed, detail: costliest.detail.then(whose), ..costliest }
}

/// A job's finding that blames a rank takes the operators and source lines from the ranks' own
/// findings that it replaces, since a job keeps no host events.
pub fn inherit_call_sites(findings: &mut [Finding], replaced: &[Finding]) {
    for finding in findings.iter_mut().filter(|finding| finding.rank.is_some()) {
        let same_check = replaced.iter().filter(|own| own.check == finding.check);
        for row in &mut finding.evidence {
            let mut own_rows = same_check.clone().flat_map(|own| &own.evidence);
            let Some(own) = own_rows.find(|own| own.at == row.at) else { continue };
            (row.operator, row.source) = (own.operator.clone(), own.source.clone());
            row.stack.clone_from(&own.stack);
            row.facts.extend(own.facts.clone());
        }
    }
}
