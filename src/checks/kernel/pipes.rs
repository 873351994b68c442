//! Pipe utilisation counters, and the classification that the three `aicore_*` checks share.

use super::prelude::*;
use crate::base::stats::round_to;
use crate::model::{Kernel, Profile};

const PIPES: [&str; 7] = ["vec", "mac", "scalar", "mte1", "mte2", "mte3", "fixpipe"];

/// The ratio columns of each pipe: the cube's, the vector unit's, or an undivided core's.
pub struct Pipes<'a> {
    profile: &'a Profile,
    columns: Vec<(&'static str, usize)>,
}

impl<'a> Pipes<'a> {
    pub fn of(profile: &'a Profile) -> Option<Self> {
        let column = |pipe: &'static str, unit: &str| {
            Some((pipe, profile.counters.column(&format!("{unit}{pipe}_ratio"))?))
        };
        let columns: Vec<_> = PIPES
            .into_iter()
            .flat_map(|pipe| ["aic_", "aiv_", ""].map(|unit| column(pipe, unit)))
            .flatten()
            .collect();
        (!columns.is_empty()).then_some(Self { profile, columns })
    }

    pub fn require(cx: &Context<'a>) -> Result<Self, Skipped> {
        cx.require_npu()?;
        cx.require_kernels()?;
        Self::of(cx.profile).ok_or_else(|| cx.lacks(Missing::PipeCounters))
    }

    /// A unit that the kernel did not run on shows zero, so the largest value is the one that counts.
    pub fn ratio(&self, kernel: &Kernel, pipe: &str) -> f64 {
        let columns = self.columns.iter().filter(|(name, _)| *name == pipe);
        columns
            .filter_map(|&(_, column)| self.profile.counters.get(kernel, column))
            .fold(0.0, f64::max)
    }

    /// `None` if the kernel has no counters, or only zeros.
    pub fn busiest(&self, kernel: &Kernel) -> Option<(&'static str, f64)> {
        let ratios = self
            .columns
            .iter()
            .filter_map(|&(pipe, column)| Some((pipe, self.profile.counters.get(kernel, column)?)));
        ratios.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|&(_, ratio)| ratio > 0.0)
    }

    pub fn add_facts(&self, item: &mut Item) {
        const KEYS: [&str; 7] = [
            "vec_ratio",
            "mac_ratio",
            "scalar_ratio",
            "mte1_ratio",
            "mte2_ratio",
            "mte3_ratio",
            "fixpipe_ratio",
        ];
        let Some(kernel) = item.kernel.map(|index| &self.profile.device.kernels[index]) else {
            return;
        };
        for (key, pipe) in KEYS.into_iter().zip(PIPES) {
            item.fact(
                key,
                Some(round_to(self.ratio(kernel, pipe), 3)).filter(|&ratio| ratio > 0.0),
            );
        }
    }
}

/// Kernels of one name and shape.
pub struct Group<'a> {
    pipes: &'a Pipes<'a>,
    pub members: &'a [usize],
}

impl Group<'_> {
    pub fn kernel(&self) -> &Kernel {
        &self.pipes.profile.device.kernels[self.members[0]]
    }

    pub fn mean(&self, pipe: &str) -> f64 {
        let kernels = self.members.iter().map(|&index| &self.pipes.profile.device.kernels[index]);
        kernels.map(|kernel| self.pipes.ratio(kernel, pipe)).sum::<f64>()
            / self.members.len() as f64
    }
}

/// How well a group of kernels uses the pipes.
pub enum PipeUse {
    /// A shape that the unit handles badly, described.
    Unaligned(String),
    /// The pipes that are as busy as they get.
    Bound(&'static str),
    Headroom,
}

pub const SHEET: Sheet =
    Sheet::leading(&[("Type", Field::Fact("standing")), ("Description", Field::Name)]);

/// A row per group that `judge` classifies. Only headroom has a price: the part of the time in
/// which even the busiest pipe is idle.
pub fn classify_groups(
    cx: &Context,
    title: Phrase,
    selected: impl Fn(&Kernel) -> bool,
    judge: impl Fn(&Group) -> Option<PipeUse>,
) -> Result<Draft, Skipped> {
    let pipes = &Pipes::require(cx)?;
    cx.require_shapes()?;
    let (mut items, mut times) = (Items::default(), [Nanos::ZERO; 3]);
    for (key, members) in cx.kernel_groups(|it| selected(it) && pipes.busiest(it).is_some()) {
        let group = Group { pipes, members: &members };
        let Some(pipe_use) = judge(&group) else { continue };
        members.iter().for_each(|&index| _ = cx.kernel_row(&mut items, index));
        let item = items.row(key, Item::default);
        let means = PIPES.into_iter().map(|pipe| (pipe, group.mean(pipe)));
        let (pipe, busiest) = means.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        let (slot, label, reason) = match pipe_use {
            PipeUse::Unaligned(what) => (0, "unaligned", what),
            PipeUse::Bound(pipes) => (1, "bound", pipes.to_owned()),
            PipeUse::Headroom => {
                members.iter().for_each(|&index| item.shorten(Part::Kernel(index), 1.0 - busiest));
                (2, "headroom", percent(1.0 - busiest))
            }
        };
        times[slot] += item.time;
        item.fact("standing", label).fact(label, reason);
        item.fact("busiest_pipe", pipe).fact("busiest_ratio", round_to(busiest, 3));
    }
    let [unaligned, bound, headroom] = times.map(|time| cx.per_step(time));
    let detail = text!(
        "Per step: {headroom} in kernels whose busiest pipe has headroom, {unaligned} in kernels with unaligned shapes, and {bound} in kernels that a pipe bounds.",
        "每个 step 中：最忙流水线仍有余量的 kernel 共 {headroom}，shape 未对齐的 kernel 共 {unaligned}，已达流水线瓶颈的 kernel 共 {bound}。"
    );
    Ok(Draft::new(title, detail, items)
        .triggered(unaligned.is_positive() || headroom.is_positive()))
}
