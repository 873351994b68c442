//! Makes one finding of the like findings of a job's ranks.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use crate::checks::Finding;
use crate::text::text;
use crate::time::Nanos;

/// The check, the priority, the title without its figures, and the other rank that is blamed.
type Likeness = (String, u8, String, Option<u32>);

fn likeness(finding: &Finding) -> Likeness {
    let wording = finding.title.en.replace(|c: char| c.is_ascii_digit() || c == '.', "");
    let blamed = finding.rank.filter(|rank| !finding.ranks.contains(rank));
    (finding.check.clone(), finding.priority as u8, wording, blamed)
}

fn weight(finding: &Finding) -> (Option<Nanos>, Nanos) {
    (finding.saving, finding.time)
}

/// Only the costliest of like findings is shown, so the others need not keep all their evidence
/// while a large job is read.
#[derive(Default)]
pub struct Leaders(FxHashMap<Likeness, (Option<Nanos>, Nanos)>);

impl Leaders {
    pub fn slim(&mut self, finding: &mut Finding) {
        const ROWS_KEPT: usize = 3;
        match self.0.get_mut(&likeness(finding)) {
            Some(leader) if *leader >= weight(finding) => {
                finding.evidence_omitted += finding.evidence.len().saturating_sub(ROWS_KEPT);
                finding.evidence.truncate(ROWS_KEPT);
                finding.evidence.shrink_to_fit();
            }
            _ => _ = self.0.insert(likeness(finding), weight(finding)),
        }
    }
}

/// Ranks move in step, so the most affected one decides what a fix saves.
pub fn merge(findings: Vec<Finding>) -> Vec<Finding> {
    let mut alike: IndexMap<Likeness, Vec<Finding>> = IndexMap::new();
    findings
        .into_iter()
        .for_each(|finding| alike.entry(likeness(&finding)).or_default().push(finding));
    let join = |((.., blamed), like): (Likeness, Vec<Finding>)| {
        let ranks: Vec<u32> = like.iter().flat_map(|finding| &finding.ranks).copied().collect();
        let profiles = like.iter().flat_map(|finding| &finding.profiles).copied().collect();
        let leader = like.into_iter().rev().max_by_key(weight)?;
        let (&[rank], [_, _, ..]) = (&leader.ranks[..], &ranks[..]) else { return Some(leader) };
        let whose = text!("The figures are those of rank {rank}.", "以上数据取自 rank {rank}。");
        let detail = leader.detail.clone().then(whose);
        Some(Finding { rank: blamed, ranks, profiles, detail, ..leader })
    };
    alike.into_iter().filter_map(join).collect()
}
