//! The checks' own documentation, for `advisor list`, `advisor explain` and `docs/checks.md`.

use serde::Serialize;

use crate::base::table::{Table, row};
use crate::base::text::{Language, Text};
use crate::checks::{CheckId, Family, Setting};
use crate::output::terminal::{BOLD, paint, table, wrap};

/// The subcommands of `advisor` that run a check.
fn subcommands(id: CheckId) -> &'static str {
    match id.definition().family {
        Family::General => "all, computation, schedule",
        Family::Computation => "all, computation",
        Family::Schedule => "all, schedule",
        Family::Communication | Family::Memory => "all",
    }
}

/// The documentation of one check.
#[derive(Serialize, schemars::JsonSchema)]
pub struct CheckDoc {
    check: CheckId,
    /// The subcommands of `advisor` that run it.
    subcommands: Vec<&'static str>,
    summary: Text,
    doc: Text,
    settings: Vec<SettingDoc>,
}

/// A key under `[checks.ID]` in the configuration file.
#[derive(Serialize, schemars::JsonSchema)]
struct SettingDoc {
    key: &'static str,
    default: f64,
    doc: Text,
}

pub fn as_json(id: CheckId) -> CheckDoc {
    let check = id.definition();
    let setting =
        |it: &Setting| SettingDoc { key: it.key, default: it.default, doc: it.doc.into() };
    CheckDoc {
        check: id,
        subcommands: subcommands(id).split(", ").collect(),
        summary: check.summary.into(),
        doc: check.doc.into(),
        settings: check.settings.iter().map(setting).collect(),
    }
}

pub fn list(language: Language) -> String {
    let mut rows = Table::new(language.pick(["check", "looks for"], ["检查项", "检查内容"]));
    for id in CheckId::all() {
        rows.push(row![id.as_str(), id.definition().summary.get(language)]);
    }
    table(&rows, 0)
}

pub fn explain(id: CheckId, language: Language) -> String {
    let (check, runs) = (id.definition(), language.pick("Runs under: advisor", "运行于：advisor"));
    let mut out = wrap(&format!("{}  ", paint(BOLD, id.as_str())), check.summary.get(language));
    out += &format!("\n{}\n{runs} {}\n", wrap("", check.doc.get(language)), subcommands(id));
    if !check.settings.is_empty() {
        out += &format!("\n[checks.{id}]\n");
    }
    for Setting { key, default, doc } in check.settings {
        out += &format!("# {}\n{key} = {default}\n", doc.get(language));
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::text::Phrase;

    const OPENING: Phrase = Phrase(
        "# Checks\n\n\
         Generated from the checks themselves; `UPDATE_GENERATED=1 cargo test` rewrites this page.\n\
         `msprof-analyze advisor explain CHECK` prints an entry. [中文](zh/checks.md)\n\n\
         Checks are listed from the most specific. Each describes a fix, and [the replay](replay.md) prices it.\n\
         Any check fires when its fix could gain 1% of the step. Settings go under\n\
         `[checks.<id>]` in the [configuration file](configuration.md).\n\n\
         | Check | Looks for | Runs under |\n|---|---|---|\n",
        "# 检查项\n\n\
         本页由各检查项自动生成，运行 `UPDATE_GENERATED=1 cargo test` 可重新生成。\n\
         `msprof-analyze advisor explain 检查项` 可在终端查看单个条目。[English](../checks.md)\n\n\
         越具体的检查项排得越靠前。每个检查项给出一项优化，其收益由[重放](../replay.md)算出。\n\
         收益可达 step 的 1% 时即会报告。各项设置写在[配置文件](../configuration.md)的 `[checks.<id>]` 下。\n\n\
         | 检查项 | 检查内容 | 所属子命令 |\n|---|---|---|\n",
    );

    fn page(language: Language) -> String {
        let mut page = OPENING.get(language).to_owned();
        for id in CheckId::all() {
            let summary = id.definition().summary.get(language);
            page += &format!("| [`{id}`](#{id}) | {summary} | {} |\n", subcommands(id));
        }
        for (id, check) in CheckId::all().map(|id| (id, id.definition())) {
            // Markdown would show a break in a Chinese line as a space.
            let doc = language.pick(wrap("", check.doc.0), format!("{}\n", check.doc.1));
            page += &format!("\n## {id}\n\n{doc}");
            if !check.settings.is_empty() {
                page += language
                    .pick("\n| Setting | Default | Meaning |", "\n| 设置 | 默认值 | 含义 |");
                page += "\n|---|---|---|\n";
            }
            for Setting { key, default, doc } in check.settings {
                page += &format!("| `{key}` | {default} | {} |\n", doc.get(language));
            }
        }
        page
    }

    #[test]
    fn the_manual_pages_are_current() {
        for (path, language) in
            [("docs/checks.md", Language::English), ("docs/zh/checks.md", Language::Chinese)]
        {
            crate::base::testing::assert_generated(path, page(language).as_bytes());
        }
    }

    #[test]
    fn every_check_is_documented_in_both_languages() {
        let is_chinese = |text: &str| text.contains(crate::base::text::is_han);
        for (id, check) in CheckId::all().map(|id| (id, id.definition())) {
            let settings = check.settings.iter().map(|setting| setting.doc);
            for Phrase(en, zh) in settings.chain([check.summary, check.doc]) {
                assert!(!en.is_empty() && !is_chinese(en) && is_chinese(zh), "{id}: {en} / {zh}");
            }
        }
    }
}
