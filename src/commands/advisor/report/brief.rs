//! `--brief`: the verdict, the plan and the next commands, in a size that no job can change.

use serde::Serialize;

use super::Report;
use crate::analysis::Verdict;
use crate::base::text::{Language, Text, clip, ranges, text};
use crate::base::time::Nanos;
use crate::checks::{CheckId, Finding, Status};
use crate::output::json::to_value;
use crate::output::terminal::{BOLD, YELLOW, command, paint, paint_lines, wrap};

/// As one line of JSON. It leaves room for indenting, or for the fields of `--agent` around it.
const BYTES: usize = 3200;
const FIXES: usize = 3;

#[derive(Serialize, schemars::JsonSchema)]
pub struct Brief {
    pub schema_version: u32,
    pub verdict: Verdict,
    /// Whether any input was damaged or missing.
    pub partial: bool,
    /// How many checks could not run on any profile.
    pub skipped_checks: usize,
    /// The mean step before the plan. Null without a plan.
    #[serde(rename = "step_us")]
    pub step: Option<Nanos>,
    /// The plan's fixes in order. Without a plan, the first fixes of the report.
    pub plan: Vec<BriefFix>,
    /// How many more findings the whole report has.
    pub other_findings: usize,
    /// Commands that show the evidence and the prices, as many as fit.
    pub next: Vec<String>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct BriefFix {
    pub check: CheckId,
    pub title: Text,
    /// The rank to blame, if there is a single one.
    pub rank: Option<u32>,
    /// The ranks affected, such as `0-3, 8`.
    pub ranks: String,
    /// With the earlier fixes made.
    #[serde(rename = "saving_us")]
    pub saving: Option<Nanos>,
    /// The mean step after it. Null without a plan.
    #[serde(rename = "step_us")]
    pub step: Option<Nanos>,
    /// Whether the saving is only an estimate.
    pub estimate: bool,
    /// The line of its costliest evidence.
    pub source: Option<String>,
    /// The first thing to do.
    pub advice: Option<Text>,
}

/// At most so many bytes in either language.
fn shorten(text: &Text, bytes: usize) -> Text {
    Text::new(cut(&text.en, bytes), cut(&text.zh, bytes))
}

fn cut(text: &str, bytes: usize) -> String {
    // JSON writes a quote and a backslash as two bytes.
    let mut used = 0;
    let fits = |c: &char| {
        used += if c.is_control() { 3 } else { c.len_utf8() + usize::from("\"\\".contains(*c)) };
        used <= bytes
    };
    clip(text, text.chars().take_while(fits).count())
}

impl BriefFix {
    fn of(finding: &Finding) -> Self {
        Self {
            check: finding.check,
            title: shorten(&finding.title, 160),
            rank: finding.rank,
            ranks: cut(&ranges(&finding.ranks), 40),
            saving: finding.saving,
            step: None,
            estimate: finding.estimate,
            source: finding
                .evidence
                .first()
                .and_then(|it| it.short_source())
                .map(|it| cut(&it, 80)),
            advice: finding.advice.first().map(|it| shorten(it, 280)),
        }
    }
}

impl Brief {
    pub fn of(report: &Report, language: Language) -> Self {
        let count = if report.plan.is_empty() { FIXES } else { report.plan.len() };
        let fixes = Vec::from_iter(report.fixes().take(count));
        let mut plan = Vec::from_iter(fixes.iter().map(|it| BriefFix::of(it)));
        for (fix, entry) in plan.iter_mut().zip(&report.plan) {
            (fix.saving, fix.step) = (Some(entry.saving), Some(entry.step));
        }
        let has_run = |check| {
            report.checks.iter().any(|it| it.check == check && it.status != Status::Skipped)
        };
        let skipped =
            report.checks.chunk_by(|a, b| a.check == b.check).filter(|it| !has_run(it[0].check));
        let mut brief = Self {
            schema_version: 1,
            verdict: Verdict {
                summary: shorten(&report.verdict.summary, 640),
                ..report.verdict.clone()
            },
            partial: report.partial,
            skipped_checks: skipped.count(),
            step: report.plan.first().map(|_| report.step_before_plan()),
            other_findings: report.findings.len() - plan.len(),
            plan,
            next: Vec::new(),
        };
        // Without a fix, the first finding says what the capture lacks or where the time goes.
        let followed =
            if fixes.is_empty() { Vec::from_iter(report.in_order().take(1)) } else { fixes };
        let commands = followed.iter().filter_map(|it| it.commands.as_ref());
        let mut size = to_value(&brief, language).map_or(BYTES, |it| it.to_string().len());
        for command in commands.flat_map(|it| [Some(&it.evidence), it.what_if.as_ref()]).flatten() {
            // A command is of use only if it is whole.
            let length = serde_json::Value::from(command.as_str()).to_string().len() + 1;
            if size + length <= BYTES && !brief.next.contains(command) {
                size += length;
                brief.next.push(command.clone());
            }
        }
        brief
    }

    pub fn render(&self, language: Language) -> String {
        let mut out = paint_lines(BOLD, &wrap("", self.verdict.summary.get(language)));
        if self.partial {
            let notice = language
                .pick("The result is partial; see the warnings.", "结果不完整，请查看警告。");
            out += &paint_lines(YELLOW, notice);
        }
        let title = match self.step {
            Some(step) => {
                text!("Plan, from a mean step of {step}", "优化计划（平均 step 为 {step}）")
            }
            None => Text::new("What to change", "优化建议"),
        };
        out.extend(
            (!self.plan.is_empty()).then(|| format!("\n{}\n", paint(BOLD, title.get(language)))),
        );
        for (fix, number) in self.plan.iter().zip(1..) {
            out += &wrap(&format!("  {number}. "), fix.title.get(language));
            out += &wrap("     ", &fix.facts(language).join(" · "));
            out.extend(fix.advice.iter().map(|it| wrap("     → ", it.get(language))));
        }
        if !self.next.is_empty() {
            out += &format!("\n{}\n", paint(BOLD, language.pick("Next", "下一步")));
            out.extend(self.next.iter().map(|it| command("  ", it)));
        }
        let Self { other_findings, skipped_checks, .. } = self;
        let rest = text!(
            "Other findings: {other_findings}. Checks that could not run: {skipped_checks}. Leave out --brief to see them.",
            "其他发现：{other_findings} 条。未能执行的检查项：{skipped_checks} 个。去掉 --brief 即可查看。"
        );
        out + "\n" + &wrap("", rest.get(language))
    }
}

impl BriefFix {
    fn facts(&self, language: Language) -> Vec<String> {
        let about = if self.estimate { Text::new("about ", "约 ") } else { Text::default() };
        let saving = self.saving.map(|it| text!("saves {about}{it}", "可节省 {about}{it}", about));
        let step = self.step.map(|it| text!("leaves {it}", "之后为 {it}"));
        let prices = [saving, step].into_iter().flatten().map(|it| it.get(language).to_owned());
        let ranks = (!self.ranks.is_empty()).then(|| format!("rank {}", self.ranks));
        prices.chain([self.check.to_string()]).chain(ranks).chain(self.source.clone()).collect()
    }
}
