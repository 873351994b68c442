//! A finding as the page words it.

use super::profile::ProfileDetail;
use super::{View, highlights};
use crate::base::text::{Phrase, clip, percent, text};
use crate::base::time::Nanos;
use crate::checks::{CheckId, Commands, Evidence, Finding, Priority, Sheet, fact_label};
use crate::commands::advisor::report::wording::time_text;
use crate::output::html::bind_units;

pub const MAX_EVIDENCE: usize = 20;
const MAX_ADVICE: usize = 12;
const MAX_FRAMES: usize = 32;
const MAX_FACTS: usize = 20;
const SNIPPET_LINES: usize = 40;
const NAME_LENGTH: usize = 200;

pub struct Card {
    pub number: usize,
    pub check: CheckId,
    pub priority: Priority,
    pub title: String,
    pub detail: String,
    /// Empty without a price.
    pub saving: String,
    /// What the saving is of the step, or else the time concerned.
    pub price_note: String,
    /// For an entry of the plan: its saving there, and the step after it.
    pub planned: Option<[String; 2]>,
    /// Whom it affects, in a report of several profiles.
    pub scope: String,
    /// What hides it, its upper bound and its worst step, where they say more than the saving.
    pub remarks: Vec<String>,
    /// The source line of its costliest evidence.
    pub source: String,
    pub advice: Vec<String>,
    pub snippet: String,
    pub evidence: Vec<EvidenceRow>,
    pub evidence_omitted: usize,
    /// What each shows, and the command.
    pub commands: Vec<(&'static str, String)>,
    /// When its check fires, and how it is priced.
    pub method: &'static str,
    /// Its key among a timeline's highlights, if one has it.
    pub highlight: Option<String>,
    /// Another part of the page that shows it: an id, and a link's text.
    pub figure: Option<(&'static str, &'static str)>,
    /// What its links open: a position among the profiles, and the step that it speaks of.
    pub profile: Option<usize>,
    pub step: Option<i64>,
}

pub struct EvidenceRow {
    pub name: String,
    /// Calls, time, longest and saving.
    pub figures: [String; 4],
    /// When the longest began.
    pub at: String,
    pub operator: String,
    pub source: String,
    /// Those that its check adds, and those that every kernel has, which are folded.
    pub facts: Vec<[String; 2]>,
    pub kernel_facts: Vec<[String; 2]>,
    /// Innermost first, each with whether it is the user's own line.
    pub stack: Vec<(String, bool)>,
    pub frames_omitted: usize,
    pub highlight: Option<String>,
}

impl Card {
    pub fn new(view: View, finding: &Finding, number: usize, featured: &[ProfileDetail]) -> Self {
        let target = target(view, finding, number, featured);
        let highlight = |row| {
            let key = highlights::key(number, row);
            target?.highlighted.contains(&key).then_some(key)
        };
        let shown = finding.evidence.iter().take(view.budget.of(MAX_EVIDENCE)).enumerate();
        let evidence: Vec<EvidenceRow> =
            shown.map(|(row, item)| EvidenceRow::new(view, item, highlight(Some(row)))).collect();
        let snippet = finding.snippet_in(view.language);
        let snippet = snippet.iter().flat_map(|it| it.lines()).take(SNIPPET_LINES);
        let saving = time_text(finding.saving.filter(|_| finding.gains_alone()));
        let share = percent(finding.saving_share.unwrap_or(0.0));
        let price_note = match finding.saving {
            None => finding.price(),
            Some(_) if saving.is_empty() => text!("saves nothing yet", "目前没有收益"),
            Some(_) => text!("saved per step ({share})", "每个 step 可节省（{share}）"),
        };
        let planned = view.report.plan.get(number - 1).map(|entry| {
            let (step, share) =
                (entry.step, percent(entry.saving.share_of(view.report.step_before_plan())));
            [
                entry.saving.to_string(),
                view.say(&text!(
                    "saved per step ({share}), leaving {step}",
                    "每个 step 可节省（{share}），之后为 {step}"
                )),
            ]
        });
        Self {
            number,
            check: finding.check,
            priority: finding.priority,
            title: bind_units(&view.say(&finding.title)),
            detail: view.say(&finding.detail),
            saving,
            planned,
            price_note: view.say(&price_note),
            scope: clip(&finding.scope(&view.report.profiles, view.language), 120),
            remarks: remarks(view, finding),
            source: evidence.first().map(|row| row.source.clone()).unwrap_or_default(),
            advice: finding.advice.iter().take(MAX_ADVICE).map(|it| view.say(it)).collect(),
            snippet: snippet.map(|line| clip(line, 400)).collect::<Vec<_>>().join("\n"),
            evidence_omitted: finding.evidence.len() + finding.evidence_omitted - evidence.len(),
            evidence,
            commands: commands(view, finding),
            method: finding.check.definition().doc.get(view.language),
            highlight: highlight(None),
            figure: figure(finding, target).map(|(id, text)| (id, text.get(view.language))),
            profile: target.map(|it| it.index),
            step: worst_step(finding).map(|it| it.0),
        }
    }

    /// Which of an evidence row's figures any row has.
    pub fn has_figure(&self, column: &usize) -> bool {
        self.evidence.iter().any(|row| !row.figures[*column].is_empty())
    }

    pub fn has_times(&self) -> bool {
        self.evidence.iter().any(|row| !row.at.is_empty())
    }

    pub fn has_places(&self) -> bool {
        let is_placed = |row: &EvidenceRow| !(row.operator.is_empty() && row.source.is_empty());
        self.evidence.iter().any(|row| is_placed(row) || !row.stack.is_empty())
    }
}

fn commands(view: View, finding: &Finding) -> Vec<(&'static str, String)> {
    let Some(Commands { evidence, calls, what_if }) = finding.commands.clone() else {
        return Vec::new();
    };
    let all = [
        (Phrase("All its evidence", "全部证据"), Some(evidence)),
        (Phrase("The calls behind the first row", "第一行证据对应的调用"), calls),
        (Phrase("The step after the fix", "修复后的 step"), what_if),
    ];
    all.into_iter()
        .filter_map(|(label, command)| Some((label.get(view.language), command?)))
        .collect()
}

/// The profile on the page that shows a finding: the one that it speaks of, unless its evidence is
/// on a rank that waits for that one. Where that is not on the page, another that has the fault.
fn target<'a>(
    view: View,
    finding: &Finding,
    number: usize,
    featured: &'a [ProfileDetail],
) -> Option<&'a ProfileDetail> {
    let (subject, key) = (view.report.subject_of(finding), highlights::key(number, None));
    let is_blamed = finding.rank.is_some_and(|rank| finding.ranks.contains(&rank));
    let concerned = featured.iter().filter(|it| {
        Some(it.index) == subject || !is_blamed && finding.profiles.contains(&it.index)
    });
    concerned.min_by_key(|it| (!it.highlighted.contains(&key), Some(it.index) != subject))
}

/// The step in which it saves clearly more than in the others.
fn worst_step(finding: &Finding) -> Option<(i64, Nanos)> {
    let (saving, worst) = (finding.saving.filter(|it| it.is_positive())?, finding.worst_step?);
    Some((worst.id?, worst.saving)).filter(|_| worst.saving > saving.scaled(1.1))
}

fn remarks(view: View, finding: &Finding) -> Vec<String> {
    let worst = worst_step(finding)
        .map(|(id, saving)| text!("{saving} in step {id}", "step {id} 中可节省 {saving}"));
    finding.remarks().iter().chain(&worst).map(|it| view.say(it)).collect()
}

fn figure(finding: &Finding, target: Option<&ProfileDetail>) -> Option<(&'static str, Phrase)> {
    let any = |has: fn(&ProfileDetail) -> bool| target.is_some_and(has);
    match finding.check {
        CheckId::Roofline if any(|it| it.roofline.is_some()) => {
            Some(("roofline", Phrase("See the roofline", "查看 Roofline")))
        }
        CheckId::PeakMemory if any(|it| it.memory.is_some()) => {
            Some(("memory", Phrase("See memory over time", "查看内存曲线")))
        }
        CheckId::StageImbalance | CheckId::UnfusedOps if any(|it| it.model.is_some()) => {
            Some(("model", Phrase("See the model", "查看模型")))
        }
        CheckId::SlowRank | CheckId::StageImbalance | CheckId::UnevenWork | CheckId::SlowLink => {
            Some(("ranks", Phrase("Compare the ranks", "对比各 rank")))
        }
        CheckId::StepJitter if target.is_some() => {
            Some(("steps", Phrase("Compare the steps", "对比各 step")))
        }
        _ => None,
    }
}

impl EvidenceRow {
    fn new(view: View, item: &Evidence, highlight: Option<String>) -> Self {
        let name = |text: &str| clip(text, NAME_LENGTH);
        // These are sentences that the advice has too.
        let facts =
            item.facts.iter().filter(|(key, _)| !["setting", "effect"].contains(&key.as_str()));
        let facts = facts.take(view.budget.of(MAX_FACTS));
        let facts =
            facts.map(|(key, value)| [key, value.to_string().trim_end_matches(';')].map(name));
        let is_common = |[key, _]: &[String; 2]| {
            let tensors = &Sheet::TENSOR_FACTS[1..];
            ["op_type", "task_type"].iter().chain(tensors).any(|common| common == key)
        };
        let (mut kernel_facts, mut facts): (Vec<_>, Vec<_>) = facts.partition(is_common);
        for [key, _] in kernel_facts.iter_mut().chain(&mut facts) {
            *key = fact_label(key, view.language).to_owned();
        }
        let frames = item.stack.iter().take(view.budget.of(MAX_FRAMES));
        let stack: Vec<_> = frames
            .map(|it| (name(without_install_path(it)), item.source.as_ref() == Some(it)))
            .collect();
        let operator = item.operator.as_deref().filter(|it| !item.name.en.contains(it));
        Self {
            name: name(item.name.get(view.language)),
            figures: [
                item.calls_text(),
                time_text(Some(item.time)),
                time_text(Some(item.longest)),
                time_text(item.saving),
            ],
            operator: name(operator.unwrap_or_default()),
            source: name(&item.short_source().unwrap_or_default()),
            at: item.at.map(|at| at.to_string()).unwrap_or_default(),
            facts,
            kernel_facts,
            frames_omitted: item.stack.len() - stack.len(),
            stack,
            highlight,
        }
    }
}

/// A package's frame, from the package's own folder on.
fn without_install_path(frame: &str) -> &str {
    frame.rsplit_once("-packages/").map_or(frame, |(_, inside)| inside)
}
