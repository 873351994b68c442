//! The plan: up to three fixes in order, each priced with those before it made.

use serde::Serialize;

use super::finding::Finding;
use crate::base::time::Nanos;

const LENGTH: usize = 3;

#[derive(Clone, Copy, Serialize, schemars::JsonSchema)]
pub struct PlanEntry {
    /// A position in `findings`.
    pub finding: usize,
    /// With the earlier entries made, so these add up.
    #[serde(rename = "saving_us")]
    pub saving: Nanos,
    /// The mean step after it.
    #[serde(rename = "step_us")]
    pub step: Nanos,
}

/// It ends before the first fix that is not among the findings, since later gains rest on that.
pub fn plan_of(findings: &[Finding]) -> Vec<PlanEntry> {
    let entry = |place: usize| {
        let is_there = |it: &Finding| it.planned.is_some_and(|planned| planned.place == place);
        let finding = findings.iter().position(is_there)?;
        let planned = findings[finding].planned?;
        Some(PlanEntry { finding, saving: planned.saving, step: planned.step })
    };
    let mut plan: Vec<PlanEntry> = (0..LENGTH).map_while(entry).collect();
    // One that only prepares the next is of no use without it.
    let before = plan.first().map_or(Nanos::ZERO, |first| first.step + first.saving);
    while plan.pop_if(|last| last.saving.share_of(before) < 0.009).is_some() {}
    plan
}
