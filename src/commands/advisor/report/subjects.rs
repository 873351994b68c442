//! The profiles that findings speak of, which the page shows in depth.

use indexmap::IndexSet;

use super::Report;
use crate::checks::Finding;

impl Report {
    /// Whether a profile is of the job that a finding is about.
    pub fn is_of_same_job(&self, finding: &Finding, profile: usize) -> bool {
        let mut jobs = self.jobs.iter().filter(|job| job.profiles.contains(&profile));
        finding.profiles.first().is_some_and(|one| jobs.any(|job| job.profiles.contains(one)))
    }

    /// The rank that it blames, or else the one whose figures it gives. `None` for a finding on
    /// several ranks as a whole.
    pub fn subject_of(&self, finding: &Finding) -> Option<usize> {
        let rank = finding.rank.or(finding.fixes.first().and_then(|fix| fix.rank));
        let is_meant = |&index: &usize| {
            rank.is_some()
                && self.profiles[index].rank == rank
                && self.is_of_same_job(finding, index)
        };
        let only = <[usize; 1]>::try_from(&finding.profiles[..]).ok().map(|[only]| only);
        (0..self.profiles.len()).find(is_meant).or(only)
    }

    /// Those of the fixes, the plan's first.
    pub fn subjects(&self, most: usize) -> IndexSet<usize> {
        let mut subjects = IndexSet::new();
        for subject in self.fixes().filter_map(|finding| self.subject_of(finding)) {
            subjects.extend((subjects.len() < most).then_some(subject));
        }
        subjects
    }
}
