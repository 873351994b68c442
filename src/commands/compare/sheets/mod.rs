//! The Python tool's sheets. Their names and headers are English in both languages, because
//! programs read them.

mod align;
mod classes;
mod communication;
mod groups;
mod layout;
mod matching;
mod modules;
mod operators;
mod overall;
mod overall_metrics;
mod subsequence;
mod summed;

use rayon::prelude::*;

pub use self::layout::{Frame, join};
use self::matching::Matcher;
pub use self::matching::Matching;
use self::modules::Modules;
pub use self::overall_metrics::OverallMetric;
pub use self::summed::{Order, Summed};
use super::Snapshot;
use super::comparability::sides_where;
use crate::analysis::call_tree::Calls;
use crate::analysis::scope::{Scope, median_steps};
use crate::analysis::{Analysis, DeviceWork, module_tree};
use crate::base::text::{Text, text};
use crate::output::workbook::Sheet;

/// The sheets that a flag turns on together, in the workbook's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Overall,
    Communication,
    Operators,
    Memory,
    Apis,
    Kernels,
}

pub struct Selection {
    pub topics: Vec<Topic>,
    /// Whether to align sequences, beside adding them up.
    pub details: bool,
    pub modules: bool,
    pub kernels_by_type: bool,
    pub matching: Matching,
}

#[derive(Default)]
pub struct Sheets {
    pub sheets: Vec<Sheet>,
    pub overall_metrics: Vec<OverallMetric>,
    /// Which sheets were wanted and are missing, and why.
    pub omissions: Vec<Text>,
}

/// One side's profile, as the sheets need it.
struct View<'a> {
    analysis: &'a Analysis<'a>,
    scope: Scope<'a>,
    calls: Calls<'a>,
}

impl<'a> View<'a> {
    fn new(analysis: &'a Analysis<'a>) -> Self {
        let scope = Scope::new(analysis);
        Self { analysis, calls: Calls::new(analysis, &scope), scope }
    }

    fn median_step(&self) -> usize {
        median_steps(self.analysis).first().and_then(|&step| self.scope.number(step)).unwrap_or(0)
    }
}

impl Frame {
    pub fn of(pair: [&Snapshot; 2]) -> Self {
        Self::new(pair.map(|side| side.summary().path.clone()), pair.map(|side| side.totals.steps))
    }
}

/// `analyses` is `None` if a side is a digest.
pub fn build(
    pair: [&Snapshot; 2],
    analyses: Option<[&Analysis; 2]>,
    selection: &Selection,
) -> Sheets {
    let frame = Frame::of(pair);
    let views = analyses.map(|[base, new]| rayon::join(|| View::new(base), || View::new(new)));
    let builder = Builder {
        pair,
        frame: &frame,
        selection,
        views: views.as_ref().map(|(base, new)| [base, new]),
    };
    let parts: Vec<_> = selection.topics.par_iter().map(|&topic| builder.topic(topic)).collect();
    let mut all = Sheets::default();
    for part in parts {
        match part {
            Ok(Sheets { sheets, overall_metrics, .. }) => {
                all.sheets.extend(sheets.into_iter().filter(|sheet| !sheet.table.rows.is_empty()));
                all.overall_metrics.extend(overall_metrics);
            }
            Err(reason) if all.omissions.contains(&reason) => {}
            Err(reason) => all.omissions.push(reason),
        }
    }
    all
}

struct Builder<'a> {
    pair: [&'a Snapshot; 2],
    frame: &'a Frame,
    selection: &'a Selection,
    views: Option<[&'a View<'a>; 2]>,
}

impl<'a> Builder<'a> {
    /// The error says why there are no such sheets.
    fn topic(&self, topic: Topic) -> Result<Sheets, Text> {
        let (frame, selection) = (self.frame, self.selection);
        let summed = Summed { totals: self.pair.map(|side| &side.totals), frame };
        let mut overall_metrics = Vec::new();
        let sheets = match topic {
            Topic::Overall => {
                let views = self.views()?;
                let work = views
                    .map(|view| DeviceWork::of(view.analysis, &view.scope, frame.is_per_step()));
                overall_metrics = overall_metrics::overall_metrics(
                    views,
                    frame,
                    work.each_ref().map(|it| it.time),
                );
                vec![overall::sheet(views, frame, &work)]
            }
            Topic::Communication => vec![communication::sheet(self.views()?, frame)],
            Topic::Operators => self.operators(&self.matcher()?),
            Topic::Memory => self.memory(&self.matcher()?)?,
            Topic::Apis => self.require_operators().map(|()| vec![summed.apis(Order::Usual)])?,
            Topic::Kernels => {
                let [base, new] = self.pair.map(|side| side.summary().format.is_gpu());
                match selection.kernels_by_type {
                    _ if base != new => Vec::new(),
                    true => vec![summed.kernel_types(Order::Usual)],
                    false => vec![summed.kernels()],
                }
            }
        };
        Ok(Sheets { sheets, overall_metrics, omissions: Vec::new() })
    }

    fn views(&self) -> Result<[&'a View<'a>; 2], Text> {
        self.views.ok_or_else(|| {
            Text::new(
                "A digest gives the API and kernel sheets; the others need both profiles.",
                "摘要文件只能生成 API 和 kernel 工作表；其余工作表需要两侧完整的 profile。",
            )
        })
    }

    fn require_operators(&self) -> Result<(), Text> {
        sides_where(self.pair.map(|side| !side.totals.recorded.operators)).map_or(Ok(()), |side| {
            Err(text!(
                "No operator, memory or API sheets: they need host operators (ProfilerActivity.CPU) on {side}.",
                "未生成算子、内存和 API 工作表：{side}没有 Host 侧算子（需开启 ProfilerActivity.CPU）。",
                side
            ))
        })
    }

    fn matcher(&self) -> Result<Matcher<'a>, Text> {
        self.require_operators()?;
        Ok(Matcher { views: self.views()?, frame: self.frame, matching: &self.selection.matching })
    }

    fn with_details(&self, statistics: Sheet, details: impl FnOnce() -> Sheet) -> Vec<Sheet> {
        [statistics].into_iter().chain(self.selection.details.then(details)).collect()
    }

    fn operators(&self, matcher: &Matcher) -> Vec<Sheet> {
        let has_modules = |view: &&View| module_tree::has_modules(view.analysis.profile);
        if self.selection.modules && matcher.views.iter().all(has_modules) {
            let modules = Modules::new(matcher);
            return self.with_details(modules.statistics(), || modules.details());
        }
        self.with_details(operators::time_statistics(matcher), || operators::time_details(matcher))
    }

    fn memory(&self, matcher: &Matcher) -> Result<Vec<Sheet>, Text> {
        if let Some(side) = sides_where(matcher.views.map(|view| view.calls.allocations.is_empty()))
        {
            return Err(text!(
                "No memory sheets: they need allocations (profile_memory=True) on {side}.",
                "未生成内存工作表：{side}没有内存申请记录（需开启 profile_memory=True）。",
                side
            ));
        }
        Ok(self.with_details(operators::memory_statistics(matcher), || {
            operators::memory_details(matcher)
        }))
    }
}
