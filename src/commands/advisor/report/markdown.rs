//! The report as a merge-request comment.

use super::wording::ledger_rows;
use super::{Report, model};
use crate::base::table::{Table, row};
use crate::base::text::{Language, Text, percent};
use crate::checks::{Finding, Status};
use crate::commands::replay::path_table;
use crate::output::markdown::{escape, table};

/// Comments have a size limit, so long lists are cut; the count of fixes is stated.
const LIST_ROWS: usize = 16;
const EVIDENCE_ROWS: usize = 5;
const PATH_ROWS: usize = 8;

pub fn render(report: &Report, language: Language) -> String {
    let say = |text: &Text| escape(text.get(language));
    let mut out = format!("### {}\n\n", say(&report.verdict.summary));
    if let Some(notice) = report.partial_notice() {
        out += &format!("**{}**\n\n", say(&notice));
    }
    for warning in report.warnings.iter().take(LIST_ROWS) {
        out += &format!("> {}: {}\n\n", escape(&warning.file), say(&warning.message));
    }
    if !report.plan.is_empty() {
        let sentence = report.plan_sentence().then(report.plan_caveats());
        let title = language.pick("Plan", "优化计划");
        out += &format!(
            "#### {title}\n\n{}\n\n{}\n",
            say(&sentence),
            table(&report.plan_table(language))
        );
    }
    if let [profile] = &report.profiles[..] {
        let mut ledger = Table::new(
            language.pick(["The mean step", "Time", "Share"], ["平均 step", "耗时", "占比"]),
        );
        for (cause, time, share) in ledger_rows(&profile.ledger) {
            ledger.push(row![cause.label().get(language), time.to_string(), percent(share)]);
        }
        out += &format!("{}\n\n{}\n", say(&profile.step_sentence()), table(&ledger));
    }
    if let Some((_, server)) = report.busiest_server() {
        let tables = [server.kind_table(language), server.batch_table(PATH_ROWS, language)];
        out.extend(tables.iter().filter(|it| !it.rows.is_empty()).map(|it| table(it) + "\n"));
    }
    if !report.critical_path.is_empty() {
        let title = language.pick("Critical path of the typical step", "典型 step 的关键路径");
        let path = table(&path_table(&report.critical_path, PATH_ROWS, language));
        out += &format!("<details><summary>{title}</summary>\n\n{path}\n</details>\n\n");
    }
    if let Some((_, busiest)) = report.busiest_model().filter(|it| it.1.has_structure()) {
        let sentences =
            String::from_iter(report.model_sentences().iter().map(|it| say(it) + "\n\n"));
        let tables = [busiest.part_table(1, language), report.stage_table(PATH_ROWS, language)];
        let tables = tables.iter().filter(|it| !it.rows.is_empty()).map(|it| table(it) + "\n");
        let (title, tables) = (model::TITLE.get(language), String::from_iter(tables));
        out += &format!("<details><summary>{title}</summary>\n\n{sentences}{tables}</details>\n\n");
    }
    let fixes: Vec<&Finding> = report.fixes().collect();
    out += &format!("#### {} ({})\n\n", language.pick("What to change", "优化建议"), fixes.len());
    if fixes.is_empty() {
        out += &format!("{}\n\n", say(&report.no_fixes_notice()));
    }
    for (finding, number) in fixes.iter().zip(1..).take(LIST_ROWS) {
        out += &fix(report, finding, number, language);
    }
    out.extend(report.comparison.as_ref().map(|it| it.markdown(language)));
    out += &format!("{}\n\n", say(&report.check_counts()));
    for status in [Status::Failed, Status::Skipped] {
        for (reason, ids) in report.by_reason(status, language) {
            let (label, ids) = (
                status.label().get(language),
                Vec::from_iter(ids.iter().map(|it| it.as_str())).join("`, `"),
            );
            out += &format!("- {label} `{ids}`: {}\n", escape(&reason));
        }
    }
    out
}

fn fix(report: &Report, finding: &Finding, number: usize, language: Language) -> String {
    let say = |text: &Text| escape(text.get(language));
    let (priority, scope) = (
        finding.priority.label().get(language),
        escape(&finding.scope(&report.profiles, language)),
    );
    let headers =
        language.pick(["Evidence", "Calls", "Saving", "Where"], ["证据", "次数", "可节省", "位置"]);
    let evidence = finding.evidence_table(headers, EVIDENCE_ROWS, language);
    let advice: String =
        finding.advice.iter().map(|advice| format!("- {}\n", say(advice))).collect();
    format!(
        "**{number}. {}** ({priority}, `{}`): {} {scope}\n\n<details><summary>{}</summary>\n\n{}\n\n{}\n{advice}\n</details>\n\n",
        say(&finding.title),
        finding.check,
        say(&finding.price()),
        language.pick("Evidence and advice", "证据与建议"),
        say(&finding.detail),
        table(&evidence),
    )
}
