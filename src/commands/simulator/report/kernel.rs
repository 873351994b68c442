//! The kernel as a whole: which part of it is looked at, and how its cores compare.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::Result;
use serde::Serialize;

use crate::base::error::file_error;
use crate::base::stats::ratio;
use crate::base::text::{Text, text};
use crate::base::time::Span;
use crate::commands::simulator::analysis::pipes::CoreUse;
use crate::commands::simulator::detail;
use crate::commands::simulator::model::{Core, CoreKind, CoreName, Run, Ticks};
use crate::commands::simulator::soc::Clock;

#[derive(Serialize, schemars::JsonSchema)]
pub struct Kernel {
    pub span_ticks: Ticks,
    pub span_us: f64,
    pub last_core: CoreName,
    pub imbalance: Vec<Imbalance>,
}

/// Among the cores of one kind.
#[derive(Serialize, schemars::JsonSchema)]
pub struct Imbalance {
    pub kind: CoreKind,
    pub cores: usize,
    pub slowest_core: CoreName,
    pub largest_span_ticks: Ticks,
    pub mean_span_ticks: f64,
    /// The largest span over the mean.
    pub ratio: f64,
}

impl Kernel {
    pub fn of(cores: &[CoreUse], clock: Clock) -> Option<Self> {
        let last = cores.iter().rev().max_by_key(|core| core.end_tick)?;
        let span_ticks = last.end_tick - cores.iter().map(|core| core.start_tick).min()?;
        let imbalance = by_kind(cores).into_iter().filter_map(|(kind, members)| {
            let spans = || members.iter().map(|&index| &cores[index]);
            let slowest = spans().rev().max_by_key(|core| core.span_ticks)?;
            let mean =
                spans().map(|core| core.span_ticks as f64).sum::<f64>() / members.len() as f64;
            Some(Imbalance {
                kind,
                cores: members.len(),
                slowest_core: slowest.core,
                largest_span_ticks: slowest.span_ticks,
                mean_span_ticks: mean,
                ratio: ratio(slowest.span_ticks as f64, mean),
            })
        });
        let (span_us, last_core) = (clock.micros(span_ticks), last.core);
        Some(Self { span_ticks, span_us, last_core, imbalance: imbalance.collect() })
    }
}

fn by_kind(cores: &[CoreUse]) -> BTreeMap<CoreKind, Vec<usize>> {
    let mut kinds: BTreeMap<CoreKind, Vec<usize>> = BTreeMap::new();
    for (index, core) in cores.iter().enumerate() {
        kinds.entry(core.core.kind).or_default().push(index);
    }
    kinds
}

/// Cores of one kind run the same code, so the last to finish stands for them all.
pub fn last_of_each_kind(cores: &[CoreUse]) -> Vec<usize> {
    let last = |members: Vec<usize>| members.into_iter().rev().max_by_key(|&i| cores[i].end_tick);
    by_kind(cores).into_values().filter_map(last).collect()
}

/// One pass through a marked region, written `ID` or `ID:PASS`.
#[derive(Clone, Copy, Debug, Serialize, schemars::JsonSchema)]
pub struct MarkChoice {
    pub id: u32,
    /// From 1.
    pub pass: usize,
}

impl FromStr for MarkChoice {
    type Err = Text;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (id, pass) = text.split_once(':').unwrap_or((text, "1"));
        let id = if id.starts_with("0x") { detail::hex(id) } else { id.parse().ok() };
        let choice = id.and_then(|id| id.try_into().ok()).zip(pass.parse().ok().filter(|&p| p > 0));
        let choice = choice.map(|(id, pass)| Self { id, pass });
        choice.ok_or(text!(
            "expected a mark's id, or its id and which pass through it, such as 1:3",
            "应为打点的 ID，或“ID:第几次经过”，如 1:3"
        ))
    }
}

/// The cores to analyse, each with the stretch of time to look at.
pub fn windows(run: &Run, mark: Option<MarkChoice>) -> Result<Vec<(&Core, Span)>> {
    let cores = run.cores.iter().filter(|core| !core.instructions.is_empty());
    let Some(MarkChoice { id, pass }) = mark else {
        return Ok(cores.map(|core| (core, core.hull())).collect());
    };
    let windows = Vec::from_iter(cores.filter_map(|core| {
        let chosen = core.marks.iter().filter(|mark| mark.id == id).nth(pass - 1)?;
        Some((core, chosen.region.span()))
    }));
    if windows.is_empty() {
        let span = |to| {
            Vec::from_iter(marks(run).iter().map(|m| format!("{}:1 {to} {0}:{}", m.id, m.passes)))
        };
        let known = Text::new(span("to").join(", "), span("到").join("、"));
        let remedy = if known.en.is_empty() {
            text!(
                "put TRACE_START and TRACE_STOP in the kernel, and build with -DASCENDC_TRACE_ON",
                "请在 kernel 中加入 TRACE_START 和 TRACE_STOP，并加上 -DASCENDC_TRACE_ON 编译"
            )
        } else {
            text!("choose among {known}", "可选：{known}", known)
        };
        return Err(file_error(
            &run.path,
            text!("has no pass {pass} through mark {id}", "没有第 {pass} 次经过打点 {id} 的记录"),
            remedy,
        ));
    }
    Ok(windows)
}

/// A mark on the core that spends longest in it.
#[derive(Serialize, schemars::JsonSchema)]
pub struct MarkUse {
    pub id: u32,
    pub core: CoreName,
    pub passes: usize,
    pub ticks: Ticks,
}

pub fn marks(run: &Run) -> Vec<MarkUse> {
    let mut totals: BTreeMap<(u32, CoreName), (usize, Ticks)> = BTreeMap::new();
    for core in &run.cores {
        for mark in &core.marks {
            let (passes, ticks) = totals.entry((mark.id, core.name)).or_default();
            *passes += 1;
            *ticks += mark.region.cycles();
        }
    }
    let uses =
        totals.into_iter().map(|((id, core), (passes, ticks))| MarkUse { id, core, passes, ticks });
    let mut uses = Vec::from_iter(uses);
    uses.sort_by_key(|mark| (mark.id, -mark.ticks));
    uses.dedup_by_key(|mark| mark.id);
    uses
}
