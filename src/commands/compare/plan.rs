//! The base's plan, beside what happened.

use serde::Serialize;

use super::findings::{Advice, FindingChange, FindingStatus};
use crate::base::text::{Text, text};
use crate::base::time::Nanos;
use crate::checks::{CheckId, PlanEntry, plan_of};

#[derive(Default, Serialize, schemars::JsonSchema)]
pub struct PlanOutcome {
    pub entries: Vec<PlannedFix>,
    /// The mean step that the plan promised after the entries that were fixed. Null unless those
    /// are its first ones.
    #[serde(rename = "predicted_step_us")]
    pub predicted_step: Option<Nanos>,
    /// The mean step on the comparison side.
    #[serde(rename = "actual_step_us")]
    pub actual_step: Nanos,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct PlannedFix {
    pub check: CheckId,
    pub title: Text,
    pub status: FindingStatus,
    #[serde(rename = "saving_us")]
    pub saving: Nanos,
    /// The mean step after it.
    #[serde(rename = "step_us")]
    pub step: Nanos,
}

impl PlanOutcome {
    pub fn of([base, new]: [&Advice; 2], changes: &[FindingChange]) -> Self {
        let entry = |PlanEntry { finding, saving, step }| {
            let (check, title) = (base.findings[finding].check, &base.findings[finding].title);
            let status = changes.iter().find(|change| change.check == check)?.status;
            Some(PlannedFix { check, title: title.clone(), status, saving, step })
        };
        let entries = Vec::from_iter(plan_of(&base.findings).into_iter().map_while(entry));
        let is_fixed = |entry: &&PlannedFix| entry.status == FindingStatus::Fixed;
        let first = Vec::from_iter(entries.iter().take_while(is_fixed));
        let is_in_order = first.len() == entries.iter().filter(is_fixed).count();
        let predicted_step = first.last().filter(|_| is_in_order).map(|entry| entry.step);
        Self { entries, predicted_step, actual_step: new.ledger.total() }
    }

    /// Empty if there is no prediction for what was fixed.
    pub fn sentence(&self) -> Text {
        let actual = self.actual_step;
        let sentence = self.predicted_step.map(|predicted| {
            text!(
                "For the fixes that were made, the plan promised a mean step of {predicted}. It is {actual}.",
                "对于已完成的优化，计划预测的平均 step 为 {predicted}，实际为 {actual}。"
            )
        });
        sentence.unwrap_or_default()
    }
}
