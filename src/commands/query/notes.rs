//! Warnings about the inputs, and the reasons for empty tables and columns.

use std::path::Path;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};

use super::statement::Usage;
use super::tables::Lack;
use crate::base::error::file_error;
use crate::base::text::{Text, text};
use crate::model::Warning;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Note {
    pub warning: Warning,
    /// What it explains the emptiness of.
    pub table: Option<String>,
    pub column: Option<String>,
    /// See [`Lack::is_unknown`].
    pub is_unknown: bool,
}

impl From<Warning> for Note {
    fn from(warning: Warning) -> Self {
        Self { warning, table: None, column: None, is_unknown: false }
    }
}

impl Note {
    pub fn on_table(path: &Path, table: &str, Lack { reason, is_unknown }: Lack) -> Self {
        Self { table: Some(table.to_owned()), is_unknown, ..Warning::note(path, reason).into() }
    }

    pub fn on_column(path: &Path, table: &str, column: &str, reason: Text) -> Self {
        let lack = Lack { reason, is_unknown: true };
        Self { column: Some(column.to_owned()), ..Self::on_table(path, table, lack) }
    }

    /// That a capture had nothing to list is no news, if the query has found rows in other tables.
    fn concerns(&self, usage: &Usage, has_rows: bool) -> bool {
        let Some(table) = &self.table else { return true };
        usage.reads(table)
            && self.column.as_ref().is_none_or(|column| usage.names(table, column))
            && (self.is_unknown || !has_rows || usage.tables().count() == 1)
    }
}

/// Those that concern a query, with one warning for each reason.
pub fn warnings(notes: &[Note], usage: &Usage, has_rows: bool) -> Vec<Warning> {
    let mut warnings = IndexSet::new();
    let mut by_reason: IndexMap<&Text, (IndexSet<String>, IndexSet<&str>)> = IndexMap::new();
    for note in notes.iter().filter(|it| it.concerns(usage, has_rows)) {
        let Some(table) = &note.table else {
            warnings.insert(note.warning.clone());
            continue;
        };
        let (subjects, files) = by_reason.entry(&note.warning.message).or_default();
        subjects.insert(note.column.as_ref().map_or(table.clone(), |it| format!("{table}.{it}")));
        files.insert(&note.warning.file);
    }
    for (reason, (subjects, files)) in by_reason {
        let (subjects, more) = (Vec::from_iter(subjects).join(", "), files.len() - 1);
        let others =
            (more > 0).then(|| text!(" (here and in {more} more)", "（另有 {more} 份相同）"));
        let others = others.unwrap_or_default();
        let message =
            text!("{subjects}{others}: {reason}", "{subjects}{others}：{reason}", others, reason);
        warnings.insert(Warning::note(Path::new(files[0]), message));
    }
    warnings.into_iter().collect()
}

/// For a query whose tables are all empty. Its answer would read as a fact, where nothing is known.
pub fn ensure_known(notes: &[Note], usage: &Usage) -> Result<()> {
    let is_lack = |it: &&Note| it.is_unknown && it.column.is_none();
    let lack = |table| notes.iter().filter(is_lack).find(|it| it.table.as_deref() == Some(table));
    let Some((table, note)) = usage.tables().find_map(|it| Some((it.name, lack(it.name)?))) else {
        return Ok(());
    };
    let Warning { file, message, .. } = &note.warning;
    let damage = notes.iter().map(|it| &it.warning).find(|it| it.damage).map(Warning::text);
    let damage = damage.map(|it| text!("\n  {it}", "\n  {it}", it)).unwrap_or_default();
    let (cause, remedy) = match message.en.split_once(": ").zip(message.zh.split_once('：')) {
        _ if message.en.starts_with("not collected") => (
            message.clone(),
            text!("`inspect` says what it has", "可用 `inspect` 查看其中有哪些数据"),
        ),
        Some((en, zh)) => (Text::new(en.0, zh.0), Text::new(en.1, zh.1)),
        None => (
            message.clone(),
            text!("`inspect` says what it lacks", "可用 `inspect` 查看其中缺少哪些数据"),
        ),
    };
    let cause = text!(
        "cannot fill the table {table}: {cause}{damage}",
        "无法生成 {table} 表：{cause}{damage}",
        cause,
        damage
    );
    Err(file_error(Path::new(file), cause, remedy))
}
