//! What `cluster` says about a job, and how its report is printed.

use std::cmp::Reverse;
use std::path::PathBuf;

use serde::Serialize;

use super::command::Report;
use crate::base::text::{Language, Text, counted, ranges, text};
use crate::base::time::Nanos;
use crate::checks::{CheckId, CheckResult, Checked, Finding, Status, check_job};
use crate::commands::findings::Entry;
use crate::config::Config;
use crate::job::replay::JobReplay;
use crate::job::{Job, links};
use crate::output::terminal::{BOLD, paint_lines, wrap, written};

const FINDINGS_SHOWN: usize = 5;

#[derive(Serialize, schemars::JsonSchema)]
pub struct Conclusion {
    ranks: Vec<u32>,
    missing_ranks: Vec<u32>,
    stages: Vec<Vec<u32>>,
    #[serde(rename = "step_us")]
    step: Nanos,
    findings: Vec<Finding>,
    pub checks: Vec<CheckResult>,
}

impl Conclusion {
    pub fn of(job: &Job, config: &Config) -> Self {
        let Checked { mut findings, results: mut checks } =
            check_job(&JobReplay::of(job), &links(job), Vec::new(), config);
        // The exporter's tables are too coarse to say what a collective waits for.
        findings.retain(|finding| finding.check != CheckId::CollectiveWait);
        checks.retain(|result| result.check != CheckId::CollectiveWait);
        findings.sort_by_key(|finding| Reverse(finding.saving));
        Self {
            ranks: job.ranks.iter().map(|rank| rank.id).collect(),
            missing_ranks: job.topology.missing(),
            stages: job.topology.stages().into_values().collect(),
            step: job.step_time,
            findings,
            checks,
        }
    }

    pub fn summary(&self) -> Text {
        let (count, step) = (self.ranks.len(), self.step);
        let ranks = counted(count, "rank");
        let is_clean = |id| self.checks.iter().any(|r| r.check == id && r.status == Status::Clean);
        let answer = match self.findings.first() {
            Some(finding) => finding.sentence(),
            None if !is_clean(CheckId::SlowRank) => {
                Text::new("The ranks could not be compared.", "无法比较各 rank。")
            }
            None if self.missing_ranks.is_empty() => Text::new("No rank is slow.", "没有慢卡。"),
            None => Text::new(
                "None of the captured ranks is slow. `advisor all` can tell whether they wait for another.",
                "已采集的 rank 中没有慢卡。`advisor all` 可判断它们是否在等待其他 rank。",
            ),
        };
        answer.then(text!(
            "On the {ranks} captured, a step takes {step} from its first task to its last.",
            "在已采集的 {count} 个 rank 上，每个 step 从首个任务到最后一个任务耗时 {step}。"
        ))
    }

    fn render(&self, language: Language) -> String {
        let mut out = String::new();
        if self.stages.len() > 1 {
            let stages: Vec<String> =
                self.stages.iter().map(|ranks| format!("({})", ranges(ranks))).collect();
            out += &wrap(language.pick("Pipeline stages: ", "流水线 stage："), &stages.join(" "));
        }
        for (finding, number) in self.findings.iter().zip(1..).take(FINDINGS_SHOWN) {
            out += &format!("\n{}", Entry::of(finding, language).render(number, 2, language));
        }
        out += "\n";
        for CheckResult { check, status, reason, .. } in &self.checks {
            let reason = reason.as_ref().map(|reason| format!(" ({})", reason.get(language)));
            let line = format!("{}{}", status.label().get(language), reason.unwrap_or_default());
            out += &wrap(&format!("  {check:<21}"), &line);
        }
        out
    }
}

impl Report {
    pub fn render(&self, language: Language) -> String {
        let partial =
            Text::new("The result is partial; see the warnings.", "结果不完整，请查看告警。");
        let summary =
            self.summary.clone().then(if self.partial { partial } else { Text::default() });
        let mut out = paint_lines(BOLD, &wrap("", summary.get(language)));
        out.extend(self.conclusion.as_ref().map(|conclusion| conclusion.render(language)));
        out += &self.preview.render(language);
        out + &written(&Vec::from_iter(self.files.iter().map(PathBuf::from)), language)
    }
}
