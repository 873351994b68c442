//! Which kernels are taken, and in what order.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use indexmap::IndexSet;
use wildmatch::WildMatch;

use super::row::{Identity, Row};
use crate::base::error::usage_error;
use crate::base::text::{Text, clip, text};

#[derive(Clone, Copy)]
pub struct Filter<'a> {
    /// Patterns, of which any may match.
    pub kernels: &'a [String],
    pub shapes: &'a [String],
    pub rank: Option<u32>,
    pub with_harness: bool,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Order {
    /// The time of all calls
    #[default]
    Time,
    /// What mending the first fault would gain
    Gain,
    Median,
    Calls,
    /// The lowest share of the roof first
    Efficiency,
    Tflops,
    Bandwidth,
    Name,
}

/// Whether a pattern matches the whole of a kernel's name or type, whatever the case.
pub fn names(pattern: &str, id: &Identity) -> bool {
    let glob = WildMatch::new_case_insensitive(pattern);
    glob.matches(&id.name)
        || glob.matches(&id.label())
        || id.op_type.iter().any(|it| glob.matches(it))
}

impl Filter<'_> {
    fn accepts_name(self, id: &Identity) -> bool {
        self.kernels.is_empty() || self.kernels.iter().any(|pattern| names(pattern, id))
    }

    pub fn accepts(self, id: &Identity) -> bool {
        let has = |pattern: &String| id.shapes.iter().any(|it| WildMatch::new(pattern).matches(it));
        self.accepts_name(id) && (self.shapes.is_empty() || self.shapes.iter().any(has))
    }

    pub fn keeps_harness(self) -> bool {
        self.with_harness || !self.kernels.is_empty()
    }

    /// Refuses patterns that leave nothing, and says what there is.
    pub fn ensure_matches<'i>(
        self,
        path: &Path,
        ids: impl Iterator<Item = &'i Identity> + Clone,
    ) -> Result<()> {
        const LISTED: usize = 8;
        if ids.clone().any(|id| self.accepts(id)) {
            return Ok(());
        }
        let named = Vec::from_iter(ids.clone().filter(|id| self.accepts_name(id)));
        let shape = |id: &&Identity| clip(id.shapes.as_deref().unwrap_or("none"), 60);
        let (wanted, what, present): (_, _, IndexSet<String>) = match named.is_empty() {
            true => (self.kernels, text!("kernels", "kernel"), ids.map(Identity::label).collect()),
            false => (self.shapes, text!("shapes", "shape"), named.iter().map(shape).collect()),
        };
        let listed = Vec::from_iter(present.into_iter().take(LISTED)).join("  ");
        let (path, wanted) = (path.display(), Text::new(wanted.join(" or "), wanted.join(" 或 ")));
        Err(usage_error(
            text!(
                "no kernel in {path} matches {wanted}",
                "{path} 中没有与 {wanted} 匹配的 kernel",
                wanted
            ),
            text!(
                "* stands for any text; the costliest {what} are: {listed}",
                "* 可匹配任意文本；耗时最多的 {what} 有：{listed}",
                what
            ),
        ))
    }
}

impl Order {
    /// `rows` are by time, which stays the order of equals. Those without the figure come last.
    pub fn sort(self, rows: &mut [Row]) {
        let figure: fn(&Row) -> Option<f64> = match self {
            Self::Time => return,
            Self::Name => return rows.sort_by_cached_key(|row| row.id.label()),
            Self::Gain => return rows.sort_by_key(|row| Reverse(row.gain())),
            Self::Median => return rows.sort_by_key(|row| Reverse(row.median)),
            Self::Calls => return rows.sort_by_key(|row| Reverse(row.calls)),
            Self::Efficiency => |row| Some(-row.efficiency?),
            Self::Tflops => |row| row.tflops,
            Self::Bandwidth => |row| row.gb_per_s,
        };
        rows.sort_by(|a, b| {
            figure(b).unwrap_or(f64::MIN).total_cmp(&figure(a).unwrap_or(f64::MIN))
        });
    }
}
