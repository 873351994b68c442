//! The comparison's tables for a person to read: short, and with times in the unit that suits.

use crate::analysis::Cause;
use crate::base::stats::significant;
use crate::base::table::{Cell, Table, row};
use crate::base::text::{Language, Phrase, Text, text};
use crate::base::time::Nanos;
use crate::checks::short_frame;
use crate::commands::compare::Comparison;
use crate::commands::compare::findings::FindingStatus;
use crate::commands::compare::largest_changes::NamedChange;
use crate::commands::compare::ranks::RankPair;
use crate::commands::compare::verdict::Judgement;
use crate::commands::compare::waterfall::{CauseShift, ContributorShift, Shift};
use crate::commands::compare::wording::{signed, signed_share};
use crate::config::ModelPart;

pub const WATERFALL: Phrase = Phrase("What changed in the median step", "中位 step 的耗时变化");
pub const SIDES: [Phrase; 2] = [Phrase("base", "基准"), Phrase("comparison", "比对")];
pub const CHANGE: Phrase = Phrase("change", "变化");

/// A change under this share of the step gets no line of its own.
const SHOWN_FROM: f64 = 0.002;
/// Nor does a cause's second contributor, under this share of the largest cause's change.
const CONTRIBUTES_FROM: f64 = 0.05;
const MAX_RANKS: usize = 16;
const MAX_GROUPS: usize = 16;

pub struct Section {
    pub title: &'static str,
    pub table: Table,
    /// What the table leaves out, or how to read it.
    pub note: String,
}

/// A line of the waterfall.
pub struct Line {
    pub label: String,
    /// Where in the program a contributor is.
    pub place: String,
    pub is_cause: bool,
    pub shift: Shift,
}

/// The causes, which add up to the change in the step, each with its first `contributors`.
pub fn waterfall(comparison: &Comparison, contributors: usize, language: Language) -> Vec<Line> {
    let Shift { base, new, .. } = comparison.judgement.medians();
    // A side without steps has no times, which is not the same as times of zero.
    if !base.min(new).is_positive() {
        return Vec::new();
    }
    let step = base.max(new);
    let shows = |shift: Shift| shift.size().share_of(step) >= SHOWN_FROM;
    let cause_line = |label: Phrase, shift| Line {
        label: label.get(language).into(),
        place: String::new(),
        is_cause: true,
        shift,
    };
    let (shown, small): (Vec<&CauseShift>, Vec<_>) =
        comparison.waterfall.iter().partition(|cause| shows(cause.shift));
    let least =
        shown.first().map_or(Nanos::ZERO, |cause| cause.shift.size().scaled(CONTRIBUTES_FROM));
    let mut lines = Vec::new();
    for cause in &shown {
        lines.push(cause_line(cause.cause.label(), cause.shift));
        let parts = cause.contributors.iter().take(contributors).enumerate();
        let parts = parts
            .filter(|(index, it)| shows(it.shift) && (*index == 0 || it.shift.size() >= least));
        lines.extend(parts.map(|(_, part)| Line {
            label: contributor_name(cause.cause, part).get(language).into(),
            place: place(part),
            is_cause: false,
            shift: part.shift,
        }));
    }
    if !shown.is_empty() && !small.is_empty() {
        let sum = |time: fn(Shift) -> Nanos| small.iter().map(|cause| time(cause.shift)).sum();
        let rest = Shift::new([sum(|shift| shift.base), sum(|shift| shift.new)]);
        lines.push(cause_line(Phrase("other causes", "其他原因"), rest));
    }
    lines
}

/// Idle time outside any operator, or between launched tasks, is named by what ends it.
pub fn contributor_name(cause: Cause, part: &ContributorShift) -> Text {
    let name = &part.name;
    match cause {
        Cause::IdlePython | Cause::IdleDevice => text!("before {name}", "{name} 之前"),
        _ => Text::verbatim(name),
    }
}

fn place(part: &ContributorShift) -> String {
    let operator = part.operator.clone().filter(|operator| *operator != part.name);
    operator
        .into_iter()
        .chain(part.source.as_deref().map(short_frame))
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn shift_cells(shift: Shift) -> Vec<Cell> {
    row![shift.base.to_string(), shift.new.to_string(), signed(shift.change)]
}

pub fn shift_headers(first: &'static str, language: Language) -> Vec<&'static str> {
    [first].into_iter().chain([SIDES[0], SIDES[1], CHANGE].map(|it| it.get(language))).collect()
}

pub fn step_line(comparison: &Comparison, language: Language) -> Line {
    let shift = comparison.judgement.medians();
    Line {
        label: language.pick("step", "step 合计").into(),
        place: String::new(),
        is_cause: true,
        shift,
    }
}

/// The tables that follow the waterfall, less the empty ones.
/// By phase and by part, then the few layers that changed unlike the others.
fn model(comparison: &Comparison, language: Language) -> Section {
    const MAX_LAYERS: usize = 3;
    let title =
        language.pick("Kernel time per step, in the model", "每个 step 中模型各处的 kernel 耗时");
    let mut table = Table::new(shift_headers("", language));
    let Some(model) = &comparison.model else {
        return Section { title, table, note: String::new() };
    };
    let named =
        |kind: Phrase, name: Phrase| format!("{}{}", kind.get(language), name.get(language));
    let phases = model.phases.iter().filter(|_| model.phases.len() > 1);
    let phases = phases.map(|(it, &shift)| (named(Phrase("phase: ", "阶段："), it.label()), shift));
    let parts = model.parts.iter().filter(|it| *it.0 != ModelPart::Optimizer);
    let parts = parts.map(|(it, &shift)| (named(Phrase("part: ", "部分："), it.label()), shift));
    let layers = model.unusual_layers().into_iter().take(MAX_LAYERS);
    let layers = layers
        .map(|(it, shift)| (text!("layer {it}", "第 {it} 层").get(language).to_owned(), shift));
    for (label, shift) in phases.chain(parts).chain(layers) {
        table.push([row![label], shift_cells(shift)].concat());
    }
    let rates = model.base.tflops.zip(model.comparison.tflops).map(|(base, new)| {
        let [base, new] = [base, new].map(significant);
        text!(
            "TFLOP/s over the step went from {base} to {new}.",
            "整个 step 的 TFLOP/s 从 {base} 变为 {new}。"
        )
    });
    Section { title, table, note: rates.unwrap_or_default().get(language).to_owned() }
}

pub fn sections(comparison: &Comparison, language: Language) -> Vec<Section> {
    let all = [
        kinds(comparison, language),
        groups(comparison, language),
        model(comparison, language),
        plan(comparison, language),
        findings(comparison, language),
        ranks(comparison, language),
        overall(comparison, language),
    ];
    all.into_iter().filter(|section| !section.table.rows.is_empty()).collect()
}

/// A row for each set of steps: its label, its judgement, and how many each side has.
fn judged(rows: impl Iterator<Item = (Text, Judgement, [usize; 2])>, language: Language) -> Table {
    let headers =
        language.pick(["", "mean", "steps", "verdict"], ["", "平均值变化", "step 数", "结论"]);
    let mut table = Table::new(shift_headers("", language).into_iter().chain(headers));
    for (label, it, [base_count, count]) in rows {
        let rest = row![
            signed_share(it.change_share),
            signed_share(it.mean_change_share),
            format!("{base_count} → {count}"),
            it.verdict.label().get(language)
        ];
        table.push([row![label.get(language)], shift_cells(it.medians()), rest].concat());
    }
    table
}

fn kinds(comparison: &Comparison, language: Language) -> Section {
    // With one size of each kind, the groups say the same.
    let kinds =
        comparison.kinds.iter().filter(|_| comparison.groups.len() > comparison.kinds.len());
    let rows = kinds.map(|it| (it.kind.label().into(), it.judgement, [it.base_count, it.count]));
    let title = language.pick("Kinds of step, at equal sizes", "各类 step（按相同大小比较）");
    Section { title, table: judged(rows, language), note: String::new() }
}

fn groups(comparison: &Comparison, language: Language) -> Section {
    let groups = comparison.groups.iter().filter(|_| comparison.groups.len() > 1).take(MAX_GROUPS);
    let rows = groups
        .map(|it| (it.label(&comparison.comparison), it.judgement, [it.base_count, it.count]));
    let table = judged(rows, language);
    let title =
        language.pick("Groups of like steps, by their medians", "各组同类 step（按中位数）");
    Section { title, table, note: more_in_workbook(comparison.groups.len(), MAX_GROUPS, language) }
}

fn more_in_workbook(all: usize, shown: usize, language: Language) -> String {
    let more = all.saturating_sub(shown);
    let note = (more > 0)
        .then(|| text!("… and {more} more in the workbook", "……另有 {more} 个，详见工作簿"));
    note.unwrap_or_default().get(language).into()
}

fn plan(comparison: &Comparison, language: Language) -> Section {
    let mut table = Table::new(language.pick(
        ["status", "predicted", "step after", "fix"],
        ["状态", "预计节省", "预计 step", "优化项"],
    ));
    let entries = &comparison.plan.entries;
    let is_begun = entries.iter().any(|it| it.status == FindingStatus::Fixed);
    for it in entries.iter().filter(|_| is_begun) {
        let (status, title) = (it.status.label().get(language), it.title.get(language));
        table.push(row![status, it.saving.to_string(), it.step.to_string(), title]);
    }
    let title = language.pick("The base's plan", "基准侧的优化计划");
    Section { title, table, note: comparison.plan.sentence().get(language).into() }
}

fn findings(comparison: &Comparison, language: Language) -> Section {
    let mut table = Table::new(language.pick(
        ["status", "check", "predicted", "actual", "left", "finding"],
        ["状态", "检查项", "预计节省", "实际节省", "仍可节省", "问题"],
    ));
    let time = |time: Option<Nanos>| time.map(|time| time.to_string());
    for it in &comparison.findings {
        let (status, title) = (it.status.label().get(language), it.title.get(language));
        table.push(row![
            status,
            it.check.as_str(),
            time(it.predicted),
            time(it.actual),
            time(it.remaining),
            title
        ]);
    }
    let title = language
        .pick("Findings, with their savings per mean step", "各项问题及其收益（按平均 step 计）");
    let note = (comparison.findings.iter().any(|it| it.status == FindingStatus::Unchecked))
        .then(|| language.pick(
            "Unchecked: the check could not run on one side, or other work grew enough to hide the finding.",
            "未检查：该检查项在一侧无法执行，或其他耗时的增长足以掩盖该问题。",
        ));
    Section { title, table, note: note.unwrap_or_default().into() }
}

fn ranks(comparison: &Comparison, language: Language) -> Section {
    let headers =
        language.pick(["", "outside collectives", "verdict"], ["", "通信之外的变化", "结论"]);
    let mut table = Table::new(shift_headers("", language).into_iter().chain(headers));
    let mut shown: Vec<&RankPair> =
        comparison.ranks.iter().filter(|_| comparison.ranks.len() > 1).collect();
    shown.sort_by_key(|pair| pair.precedence());
    for pair in shown.iter().take(MAX_RANKS) {
        let it = pair.judgement;
        let rest = row![
            signed_share(it.change_share),
            signed(pair.own_change),
            it.verdict.label().get(language)
        ];
        table.push([row![pair.name.as_str()], shift_cells(it.medians()), rest].concat());
    }
    let title = match comparison.are_ranks {
        true => language.pick("Ranks, the worst first", "各 rank（最差的在前）"),
        false => language.pick("Profiles, the worst first", "各 profile（最差的在前）"),
    };
    Section { title, table, note: more_in_workbook(shown.len(), MAX_RANKS, language) }
}

fn overall(comparison: &Comparison, language: Language) -> Section {
    let mut table = Table::new(shift_headers("", language).into_iter().take(3));
    for metric in &comparison.overall {
        let [base, new] =
            [metric.base, metric.comparison].map(|value| value.map(|value| format!("{value:.3}")));
        table.push(row![metric.label.get(language), base, new]);
    }
    let title =
        match [&comparison.base, &comparison.comparison].map(|side| side.counted_steps().count()) {
            [base, new] if base == new && base > 1 => {
                Phrase("On the device, over all steps", "设备侧总览（全部 step 合计）")
            }
            _ => Phrase("On the device, per step", "设备侧总览（每个 step）"),
        };
    Section { title: title.get(language), table, note: String::new() }
}

/// The kernel types and the host operators that changed most.
pub fn largest_changes(comparison: &Comparison, language: Language) -> Vec<Section> {
    let section = |title: Phrase, largest_changes: &[NamedChange]| {
        let calls = language.pick(["base calls", "comparison calls"], ["基准次数", "比对次数"]);
        let mut table = Table::new(shift_headers("", language).into_iter().chain(calls));
        for it in largest_changes {
            table.push(
                [
                    row![it.name.as_str()],
                    shift_cells(it.shift),
                    row![it.base_calls, it.comparison_calls],
                ]
                .concat(),
            );
        }
        (!largest_changes.is_empty()).then(|| Section {
            title: title.get(language),
            table,
            note: String::new(),
        })
    };
    let kernels =
        Phrase("Kernels that changed most, per mean step", "变化最大的 kernel（按平均 step 计）");
    let operators = Phrase(
        "Host operators whose self time changed most, per mean step",
        "自身耗时变化最大的 Host 侧算子（按平均 step 计）",
    );
    section(kernels, &comparison.kernels)
        .into_iter()
        .chain(section(operators, &comparison.operators))
        .collect()
}

/// Each side's label, where it is from, and what its step time rests on.
pub fn sides(comparison: &Comparison, language: Language) -> [[String; 3]; 2] {
    [(SIDES[0], &comparison.base), (SIDES[1], &comparison.comparison)].map(|(label, side)| {
        let origin = format!("{} ({})", side.path, side.description().get(language));
        [label.get(language).into(), origin, side.step_sentence().get(language).into()]
    })
}
