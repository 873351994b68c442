//! The summary on the terminal: the verdict, the plan, the ledger, then the fixes.

use std::ptr;

use super::wording::{ledger_rows, profile_table, time_text};
use super::{Report, model, serving};
use crate::base::table::{Table, row};
use crate::base::text::{Language, Phrase, Text, percent, text};
use crate::checks::{CheckId, Finding, Status};
use crate::commands::findings::Entry;
use crate::commands::replay::path_table;
use crate::digest::{ProfileSummary, Serving};
use crate::output::terminal::{
    BOLD, DIM, RED, YELLOW, command, paint, paint_lines, printable, table, wrap,
};

/// Fixes shown with evidence and advice, how much of each, and rows in any list.
const IN_FULL: usize = 3;
const EVIDENCE_ROWS: usize = 3;
const ADVICE_SHOWN: usize = 2;
const LIST_ROWS: usize = 16;
const BATCH_ROWS: usize = 6;
const PATH_ROWS: usize = 4;
const STAGE_COLUMNS: usize = 4;

pub fn render(report: &Report, language: Language) -> String {
    let say = |phrase: Phrase| phrase.get(language);
    let heading = |phrase| format!("\n{}\n", paint(BOLD, say(phrase)));
    let mut out = paint_lines(BOLD, &wrap("", report.verdict.summary.get(language)));
    out.extend(
        report.partial_notice().map(|notice| paint_lines(YELLOW, &wrap("", notice.get(language)))),
    );
    let benchmark = report.findings.iter().find(|it| it.check == CheckId::KernelBenchmark);
    out.extend(benchmark.map(|it| paint_lines(YELLOW, &wrap("", it.sentence().get(language)))));
    if !report.plan.is_empty() {
        out += &heading(Phrase("Plan", "优化计划"));
        out += &wrap("  ", report.plan_sentence().get(language));
        out += &table(&report.plan_table(language), 2);
        let caveats = Some(report.plan_caveats()).filter(|it| !it.en.is_empty());
        out.extend(caveats.map(|it| paint_lines(DIM, &wrap("  ", it.get(language)))));
        out += if report.profiles.len() == 1 { "\n" } else { "" };
    }
    out += &match &report.profiles[..] {
        [only] => profile(only, language),
        several => profiles(several, language) + &of_job(report, language),
    };

    if !report.critical_path.is_empty() {
        out += &heading(Phrase("Critical path of the typical step", "典型 step 的关键路径"));
        out += &table(&path_table(&report.critical_path, PATH_ROWS, language), 2);
    }

    let fixes: Vec<&Finding> = report.fixes().collect();
    out += &heading(Phrase("What to change", "优化建议"));
    if fixes.is_empty() {
        out += &wrap("  ", report.no_fixes_notice().get(language));
    }
    // With few findings, as under `--only`, there is room for those without a price too.
    let all = Vec::from_iter(report.in_order().filter(|it| it.check != CheckId::Overall));
    let is_narrowed =
        report.checks.iter().all(|it| all.iter().any(|found| found.check == it.check));
    let first = if is_narrowed { &all } else { &fixes };
    let first = &first[..first.len().min(IN_FULL)];
    let entries = first.iter().zip(1..).map(|(it, number)| fix(report, it, number, language));
    out += &entries.collect::<Vec<_>>().join("\n");
    let mut others = Vec::from_iter(report.in_order());
    others.retain(|&it| it.check != CheckId::Overall && !first.iter().any(|&fix| ptr::eq(fix, it)));
    if !others.is_empty() {
        out += &(heading(Phrase("Also found", "其他发现")) + &list(report, &others, language));
    }

    if let Some((_, busiest)) = report.busiest_model().filter(|it| it.1.has_structure()) {
        out += &heading(model::TITLE);
        out.extend(report.model_sentences().iter().map(|it| wrap("  ", it.get(language))));
        let stages = report.stage_table(STAGE_COLUMNS, language);
        let parts = (busiest.layers > 0).then(|| busiest.part_table(1, language));
        let shown = Some(stages).filter(|it| !it.rows.is_empty()).or(parts);
        out.extend(shown.filter(|it| !it.rows.is_empty()).map(|it| table(&it, 2)));
    }

    out.extend(report.comparison.as_ref().map(|it| it.terminal(language)));
    out += &format!("\n{}", wrap("", report.check_counts().get(language)));
    let [open, close] = language.pick([" (", ")"], ["（", "）"]);
    for status in [Status::Failed, Status::Skipped] {
        for (reason, ids) in report.by_reason(status, language) {
            let line = wrap(
                &format!("  {} ", say(status.label())),
                &format!(
                    "{}{open}{reason}{close}",
                    Vec::from_iter(ids.iter().map(|it| it.as_str())).join(", ")
                ),
            );
            out += &paint_lines(if status == Status::Failed { RED } else { DIM }, &line);
        }
    }
    out
}

fn profile(profile: &ProfileSummary, language: Language) -> String {
    const BAR: f64 = 40.0;
    let mut out = wrap("", profile.step_sentence().get(language)).trim_start().to_owned();
    let origin = format!("{} ({})", profile.path, profile.description().get(language));
    out += &paint_lines(DIM, &wrap("", &origin));
    out.extend(profile.serving.as_ref().map(|it| server_tables(it, language)));
    let mut ledger = Table::new([""; 4]);
    for (cause, time, share) in ledger_rows(&profile.ledger) {
        let bar = "█".repeat((share * BAR).round() as usize);
        ledger.push(row![cause.label().get(language), time.to_string(), percent(share), bar]);
    }
    out + &titled(Phrase("Where the mean step goes", "平均 step 的耗时去向"), &ledger, language)
}

fn titled(title: Phrase, rows: &Table, language: Language) -> String {
    match rows.rows.is_empty() {
        true => String::new(),
        false => format!("\n{}\n{}", paint(BOLD, title.get(language)), table(rows, 2)),
    }
}

fn server_tables(server: &Serving, language: Language) -> String {
    titled(serving::BY_KIND, &server.kind_table(language), language)
        + &titled(serving::BY_BATCH, &server.batch_table(BATCH_ROWS, language), language)
}

/// A server's busiest rank, and the experts of a few ranks.
fn of_job(report: &Report, language: Language) -> String {
    let of_server = report.busiest_server().map(|(profile, server)| {
        let (label, sentence) = (&profile.label, profile.step_sentence());
        let sentence = text!("{label}: {sentence}", "{label}：{sentence}", sentence);
        format!("\n{}{}", wrap("", sentence.get(language)), server_tables(server, language))
    });
    let experts = Some(report.expert_table(language)).filter(|it| it.rows.len() <= LIST_ROWS);
    of_server.into_iter().chain(experts.map(|it| titled(serving::BY_RANK, &it, language))).collect()
}

/// The slowest profiles, if there are too many to list.
fn profiles(profiles: &[ProfileSummary], language: Language) -> String {
    let mut shown: Vec<(usize, &ProfileSummary)> = profiles.iter().enumerate().collect();
    shown.sort_by_key(|(_, profile)| std::cmp::Reverse(profile.own_time()));
    shown.truncate(LIST_ROWS);
    shown.sort_by_key(|&(index, _)| index);
    let shown: Vec<&ProfileSummary> = shown.into_iter().map(|(_, profile)| profile).collect();
    let rows = profile_table(&shown, language);
    let more = profiles.len() - shown.len();
    let note = text!(
        "… and {more} more, which spend less time outside collectives",
        "……另有 {more} 份，其通信之外的耗时更少"
    );
    format!("\n{}", cut_table(&rows, more, &note, language))
}

fn fix(report: &Report, finding: &Finding, number: usize, language: Language) -> String {
    let headers = language
        .pick(["", "calls/step", "saving", "where"], ["", "每 step 次数", "可节省", "位置"]);
    let evidence = finding.evidence_table(headers, EVIDENCE_ROWS, language);
    let mut entry = Entry { evidence: Some(evidence), ..Entry::of(finding, language) };
    entry.facts.push(finding.scope(&report.profiles, language));
    entry.advice = &finding.advice[..finding.advice.len().min(ADVICE_SHOWN)];
    // On a server the fix is an option, which is short enough to show.
    let snippet = finding.snippet_in(language);
    let options = snippet.iter().filter(|_| report.profiles.iter().any(|it| it.serving.is_some()));
    let lines =
        options.flat_map(|it| it.lines()).map(|line| format!("         {}\n", printable(line)));
    let commands = finding.commands.iter().flat_map(|it| [Some(&it.evidence), it.what_if.as_ref()]);
    let commands = commands.flatten().map(|it| command("     $ ", it));
    entry.render(number, 2, language)
        + &paint_lines(DIM, &lines.chain(commands).collect::<String>())
}

fn list(report: &Report, findings: &[&Finding], language: Language) -> String {
    let mut rows =
        Table::new(language.pick(["", "saving", "check", ""], ["", "可节省", "检查项", ""]));
    for finding in findings.iter().take(LIST_ROWS) {
        let title = finding.scoped_title(&report.profiles, language);
        rows.push(row![
            finding.priority.label().get(language),
            time_text(finding.saving),
            finding.check.as_str(),
            title
        ]);
    }
    let more = findings.len().saturating_sub(LIST_ROWS);
    let note = text!("… and {more} more in the HTML report", "……另有 {more} 条，详见 HTML 报告");
    cut_table(&rows, more, &note, language)
}

/// A table, and a note if it lacks `more` rows.
fn cut_table(rows: &Table, more: usize, note: &Text, language: Language) -> String {
    table(rows, 2) + &if more > 0 { wrap("  ", note.get(language)) } else { String::new() }
}
