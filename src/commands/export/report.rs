//! What an export produced, and its files, which are published only if it succeeds.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::base::error::file_error;
use crate::base::text::{Language, Text, counted, text};
use crate::base::time::Timestamp;
use crate::model::Warning;
use crate::output::file::{Staged, ensure_apart};

/// The typed result, which `--json` prints.
#[derive(Serialize, schemars::JsonSchema)]
pub struct Report {
    pub schema_version: u32,
    /// Whether damage to an input cost data.
    pub partial: bool,
    pub warnings: Vec<Warning>,
    pub tables: Vec<ExportedTable>,
    pub traces: Vec<ExportedTrace>,
    pub skipped: Vec<Skipped>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct ExportedTable {
    #[serde(rename = "type")]
    pub name: String,
    pub device: u32,
    pub source: String,
    pub columns: Vec<String>,
    /// Absent from a listing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row_count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<Vec<serde_json::Value>>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct ExportedTrace {
    pub devices: Vec<u32>,
    pub sources: Vec<String>,
    pub file: String,
    pub slices: usize,
    pub origin_us: Timestamp,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Skipped {
    #[serde(rename = "type")]
    pub name: String,
    pub device: u32,
    pub reason: Text,
}

/// Gathers results. No file gets its name until all are written.
#[derive(Default)]
pub struct Outputs {
    folder: PathBuf,
    inputs: Vec<PathBuf>,
    staged: Vec<Staged>,
    pub warnings: Vec<Warning>,
    pub tables: Vec<ExportedTable>,
    pub traces: Vec<ExportedTrace>,
    pub skipped: Vec<Skipped>,
}

impl Outputs {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, ..Self::default() }
    }

    /// Notes files that no output may replace.
    pub fn protect<'a>(&mut self, inputs: impl Iterator<Item = &'a Path>) {
        self.inputs.extend(inputs.map(Path::to_owned));
    }

    pub fn stage(
        &mut self,
        name: &str,
        fill: impl FnOnce(&mut dyn std::io::Write) -> Result<()>,
    ) -> Result<String> {
        let path = self.folder.join(name);
        self.staged.push(Staged::write(&path, fill)?);
        Ok(path.display().to_string())
    }

    pub fn damage(&self) -> Option<&Warning> {
        self.warnings.iter().find(|warning| warning.damage)
    }

    /// Publishes the files, unless `strict` forbids a partial result.
    pub fn finish(self, strict: bool) -> Result<Report> {
        if let Some(Warning { file, message, .. }) = self.damage().filter(|_| strict) {
            let remedy = text!(
                "copy or export the capture again, or leave out --strict for a partial result",
                "请重新拷贝或导出这份采集；去掉 --strict 可得到不完整的结果"
            );
            return Err(file_error(Path::new(file), message.clone(), remedy));
        }
        let partial = self.damage().is_some();
        let outputs: Vec<&Path> = self.staged.iter().map(Staged::path).collect();
        ensure_apart(
            &outputs,
            &self.inputs.iter().map(PathBuf::as_path).collect::<Vec<_>>(),
            "--output",
        )?;
        Staged::publish_all(self.staged)?;
        let warnings: indexmap::IndexMap<_, _> = self
            .warnings
            .into_iter()
            .map(|warning| ((warning.file.clone(), warning.message.en.clone()), warning))
            .collect();
        let (tables, traces, skipped) = (self.tables, self.traces, self.skipped);
        Ok(Report {
            schema_version: 1,
            partial,
            warnings: warnings.into_values().collect(),
            tables,
            traces,
            skipped,
        })
    }
}

impl Report {
    /// A line for each file that was written.
    pub fn written_files(&self, language: Language) -> Vec<String> {
        let saved: Vec<(&String, usize)> = self
            .tables
            .iter()
            .filter_map(|table| Some((table.file.as_ref()?, table.row_count?)))
            .collect();
        let tables = saved.chunk_by(|a, b| a.0 == b.0).map(|parts| {
            let (file, tables) = (parts[0].0, parts.len());
            let count: usize = parts.iter().map(|part| part.1).sum();
            let rows = counted(count, "row");
            match tables {
                1 => text!("wrote {file} ({rows})", "已生成 {file}（{count} 行）"),
                _ => text!(
                    "wrote {file} ({tables} tables, {rows})",
                    "已生成 {file}（{tables} 张表，{count} 行）"
                ),
            }
        });
        let traces = self.traces.iter().map(|ExportedTrace { file, slices: count, .. }| {
            let slices = counted(*count, "slice");
            text!(
                "wrote {file} ({slices}); open it in Perfetto",
                "已生成 {file}（{count} 个片段），可用 Perfetto 打开"
            )
        });
        tables.chain(traces).map(|line| line.get(language).to_owned()).collect()
    }

    /// For each device and type, its source or what to do about its absence.
    pub fn listing(&self, language: Language) -> Vec<String> {
        let found =
            self.tables.iter().map(|table| (table.device, &table.name, table.source.clone()));
        let absent = self.skipped.iter().map(|skipped| {
            (skipped.device, &skipped.name, skipped.reason.get(language).to_owned())
        });
        let mut entries: Vec<(u32, &String, String)> = found.chain(absent).collect();
        entries.sort_by_key(|entry| entry.0);
        let width = entries.iter().map(|entry| entry.1.len()).max().unwrap_or(0);
        let device = |entries: &[(u32, &String, String)]| {
            let lines =
                entries.iter().map(|(_, name, source)| format!("  {name:width$}  {source}"));
            [format!("{} {}", language.pick("device", "设备"), entries[0].0)]
                .into_iter()
                .chain(lines)
                .collect::<Vec<_>>()
        };
        entries.chunk_by(|a, b| a.0 == b.0).flat_map(device).collect()
    }
}
