//! The `compare` subcommand: whether a change made the step faster, and why.
//!
//! Each side is reduced to a [`Snapshot`] per rank, from which the [`Comparison`] follows. Only the
//! detailed sheets need whole profiles. Wherever there is a pair, the base comes first.

mod batches;
mod benchmark;
mod comparability;
mod comparison;
mod findings;
mod largest_changes;
mod limits;
mod model;
mod plan;
mod ranks;
pub mod render;
mod set_aside;
mod sheets;
mod side;
mod similarity;
mod step_groups;
#[cfg(test)]
mod tests;
mod verdict;
mod waterfall;
mod wording;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::benchmark::{Benchmark, Benchmarked};
pub use self::comparison::Comparison;
pub use self::limits::{Figure, Limit, LimitResult, LimitStatus};
pub use self::sheets::{Matching, Selection, Topic};
use self::side::Side;
pub use self::side::Snapshot;
pub use self::verdict::Verdict;
use crate::base::text::Language;
use crate::digest::{Inputs, Settings, analyse};
use crate::output::file::{Staged, free_time};
use crate::output::lock::FolderLock;
use crate::output::workbook::Sheet;

pub struct Request<'a> {
    pub sides: [(&'a Path, Settings<'a>); 2],
    pub selection: &'a Selection,
    pub limits: &'a [Limit],
}

pub fn compare(request: &Request) -> Result<(Comparison, Vec<Sheet>)> {
    // A mistyped path should not wait for the other side to be read.
    let [base, new] = request
        .sides
        .map(|(path, settings)| Ok::<_, anyhow::Error>((path, Inputs::find(path)?, settings)));
    let mut sides =
        both([base?, new?], |(path, inputs, settings)| Side::open(path, inputs, settings))?;
    sides.iter_mut().for_each(|side| side.rename(&request.selection.matching.renames));
    let snapshots = sides.each_ref().map(|side| &side.snapshots[..]);
    let mut comparison =
        Comparison::new(snapshots, sides.each_ref().map(|side| &side.warnings[..]));
    if let [Some(base), Some(new)] = sides.each_ref().map(|side| side.job_advice.as_ref()) {
        comparison.weigh_advice([base, new]);
    }
    comparison.limits = request.limits.iter().map(|it| it.check(&comparison, snapshots)).collect();

    let [base, new] = sides.each_mut();
    let profiles = match base.has_profiles() && new.has_profiles() {
        true => {
            both([(base, comparison.leading[0]), (new, comparison.leading[1])], |(side, at)| {
                side.take_profile(at)
            })?
        }
        false => [None, None],
    };
    let [base, new] = both([0, 1], |side| {
        let Settings { config, steps, .. } = sides[side].settings;
        let is_alone = sides[side].snapshots.len() == 1;
        profiles[side].as_ref().map(|profile| analyse(profile, config, steps, is_alone)).transpose()
    })?;
    let pair = [0, 1].map(|side| &sides[side].snapshots[comparison.leading[side]]);
    let analyses = base.as_ref().zip(new.as_ref()).map(Into::into);
    let built = sheets::build(pair, analyses, request.selection);
    (comparison.overall, comparison.omissions) = (built.overall_metrics, built.omissions);
    Ok((comparison, built.sheets))
}

/// Does the same work on both sides at once.
fn both<T: Send, R: Send>(
    [base, new]: [T; 2],
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<[R; 2]> {
    let (base, new) = rayon::join(|| work(base), || work(new));
    Ok([base?, new?])
}

/// Writes the page and the workbook, both or neither, and returns their paths.
pub fn write_files(
    comparison: &Comparison,
    sheets: Vec<Sheet>,
    folder: &Path,
    language: Language,
) -> Result<Vec<PathBuf>> {
    let page = render::html::page(comparison, language)?;
    let workbook = render::workbook::bytes(comparison, sheets, language)?;
    let path = |time: &str, end| folder.join(format!("performance_comparison_result_{time}.{end}"));
    let now = jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now());
    let _lock = FolderLock::acquire(folder)?;
    let time = free_time(now, |time| path(time, "html"));
    let files = [
        Staged::bytes(&path(&time, "html"), page.as_bytes())?,
        Staged::bytes(&path(&time, "xlsx"), &workbook)?,
    ];
    Staged::publish_all(files)
}
