//! Turns the names given to `--data_type` into the tables and the trace to export.

use std::collections::BTreeSet;

use anyhow::Result;
use indexmap::IndexSet;

use super::filter::Filter;
use super::sheet::Sheet;
use super::{trace, types};
use crate::base::error::usage_error;
use crate::base::text::{Phrase, text};
use crate::read::Capture;
use crate::read::sources::Sources;

pub const ALL: &str = "all";

#[derive(Default)]
pub struct Selection {
    /// Tables that each get a file.
    pub tables: IndexSet<String>,
    /// Those of them, and the trace, without which the export fails.
    pub required: IndexSet<String>,
    /// Whether the legacy types also go into one file.
    pub combined: bool,
    pub trace: bool,
}

impl Selection {
    /// With `split`, `all` stands for every type on its own.
    pub fn new(names: &[String], split: bool, captures: &[Capture]) -> Result<Self> {
        let found: Vec<String> = captures.iter().flat_map(|it| it.tables().into_keys()).collect();
        let others: BTreeSet<&str> = found
            .iter()
            .map(String::as_str)
            .filter(|table| {
                ![ALL, trace::NAME].contains(table)
                    && !types::declared().any(|kind| kind.covers(table))
            })
            .collect();
        let tables: Vec<&str> = types::declared().map(|kind| kind.name).chain(others).collect();
        let mut selection = Self::default();
        for name in names.iter().map(|name| name.trim().to_lowercase().replace('-', "_")) {
            match name.as_str() {
                ALL if split => {
                    selection.tables.extend(tables.iter().map(|&name| name.to_owned()));
                    selection.trace = true;
                    continue;
                }
                ALL => {
                    selection.combined = true;
                    continue;
                }
                trace::NAME => selection.trace = true,
                table if tables.contains(&table) => drop(selection.tables.insert(name.clone())),
                _ => {
                    let choices = [&[ALL, trace::NAME][..], &tables].concat().join(", ");
                    let remedy = text!(
                        "pass one of these to --data_type: {choices}",
                        "--data_type 可选：{choices}"
                    );
                    return Err(usage_error(
                        text!("there is no data type {name:?}", "没有名为 {name:?} 的数据类型"),
                        remedy,
                    ));
                }
            }
            selection.required.insert(name);
        }
        Ok(selection)
    }
}

/// A type's table, or what to do about its absence.
pub fn sheet<'a>(name: &str, sources: &'a Sources, device: u32) -> Result<Sheet<'a>, Phrase> {
    filtered_sheet(name, sources, device, None)
}

pub(super) fn filtered_sheet<'a>(
    name: &str,
    sources: &'a Sources,
    device: u32,
    filter: Option<&'a Filter>,
) -> Result<Sheet<'a>, Phrase> {
    match types::declared().find(|kind| kind.name == name) {
        Some(kind) => kind.sheet(sources, device, filter),
        None => types::undeclared(sources, name, device).ok_or(Phrase(
            "run --list to see which types have data",
            "可用 --list 查看哪些类型有数据",
        )),
    }
}
