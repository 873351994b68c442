//! The `kernels` subcommand: what limits each kernel, and whether a new version of it is faster.
//!
//! Each path becomes a [`Side`] of rows, one for each kernel and shape. It needs no steps.

mod change;
mod comparison;
mod gate;
mod matching;
mod onboard;
pub mod render;
mod row;
mod selection;
mod side;
mod summary;

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use self::comparison::Comparison;
use self::row::Row;
pub use self::selection::{Filter, Order};
use self::side::{Chip, Side};
use crate::analysis::KernelLimit;
use crate::base::text::Text;
use crate::commands::compare::Limit;
use crate::digest::Settings;
use crate::model::Warning;

pub struct Request<'a> {
    pub new: (&'a Path, Filter<'a>),
    pub base: Option<(&'a Path, Filter<'a>)>,
    pub settings: Settings<'a>,
    pub limits: &'a [Limit],
    /// These three choose what is listed. They change no share and no comparison.
    pub limited_by: &'a [KernelLimit],
    pub order: Order,
    pub top: Option<usize>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Report {
    schema_version: u32,
    summary: Text,
    path: String,
    /// Whether an input was damaged.
    pub partial: bool,
    pub warnings: Vec<Warning>,
    /// Of the first capture. Each kernel has the roof that it was held against.
    chip: Chip,
    /// The costliest first, unless `--sort` says otherwise.
    kernels: Vec<Row>,
    /// How many more `--top` left out.
    omitted: usize,
    /// The kernels around a benchmark, which count in nothing else.
    harness: Vec<String>,
    /// How many kernels a benchmark ran before it replayed its graph. They count in nothing else.
    before_replays: usize,
    /// What a fuller capture would add, and how to get it.
    missing: Vec<Text>,
    /// With a base.
    pub comparison: Option<Comparison>,
}

pub fn report(request: &Request) -> Result<Report> {
    let open = |(path, filter): (&Path, Filter)| Side::open(path, filter, request.settings);
    let (new, base) = rayon::join(|| open(request.new), || request.base.map(open).transpose());
    let (new, base) = (new?, base?);
    let comparison = base.as_ref().map(|base| Comparison::of(base, &new, request.limits));
    let summary =
        comparison.as_ref().map_or_else(|| summary::of(&new.rows), |it| it.summary.clone());
    let Side { path, mut rows, chip, harness, before_replays, missing, mut warnings } = new;
    let of_base = base.into_iter().flat_map(|base| base.warnings);
    warnings.extend(Vec::from_iter(of_base.filter(|warning| !warnings.contains(warning))));
    rows.retain(|row| request.limited_by.is_empty() || request.limited_by.contains(&row.limit));
    request.order.sort(&mut rows);
    let omitted = rows.split_off(request.top.unwrap_or(usize::MAX).min(rows.len())).len();
    Ok(Report {
        schema_version: 1,
        summary,
        path,
        partial: warnings.iter().any(|warning| warning.damage),
        warnings,
        chip,
        kernels: rows,
        omitted,
        harness,
        before_replays,
        missing,
        comparison,
    })
}
