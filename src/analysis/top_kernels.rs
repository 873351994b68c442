//! The kernels that take the most time.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Analysis, Step, function_name};
use crate::base::stats::{ratio, round_to};
use crate::base::text::clip;
use crate::base::time::Nanos;
use crate::model::{Name, Role};

/// All calls of one kernel in the mean step.
#[derive(Clone, Debug, Default, Serialize, schemars::JsonSchema)]
pub struct TopKernel {
    pub name: String,
    /// Null where the capture has no operator types.
    #[serde(rename = "type")]
    pub op_type: Option<String>,
    pub calls: f64,
    /// A sum of durations.
    #[serde(rename = "time_us")]
    pub time: Nanos,
    /// Of the mean step.
    pub share: f64,
}

impl TopKernel {
    pub const LISTED: usize = 10;

    pub fn of(analysis: &Analysis) -> Vec<Self> {
        Self::of_steps(analysis, |_| true)
    }

    /// In the mean of the chosen steps, of those that count.
    pub fn of_steps(analysis: &Analysis, is_chosen: impl Fn(&Step) -> bool) -> Vec<Self> {
        let (names, steps) = (&analysis.profile.names, &analysis.steps);
        let chosen = Vec::from_iter(steps.counted().filter(|it| is_chosen(it)).map(Step::duration));
        let (count, whole) = (chosen.len(), chosen.into_iter().sum());
        let is_in = |step: Option<u32>| step.is_some_and(|it| is_chosen(&steps.all[it as usize]));
        let mut sums: FxHashMap<(Name, Name), (usize, Nanos)> = FxHashMap::default();
        let plain = analysis
            .kernels()
            .filter(|&(index, _)| is_in(steps.of_kernel[index]))
            .map(|(_, kernel)| (kernel, kernel.task.span.duration()));
        let products = analysis.collectives().filter(|&(index, it)| {
            it.role == Role::FusedProduct && is_in(steps.of_collective[index])
        });
        let products = products.filter_map(|(index, it)| {
            Some((it.kernel.as_deref()?, analysis.activity.exposure[index].computing))
        });
        for (kernel, duration) in plain.chain(products) {
            let (calls, time) = sums.entry((kernel.task.name, kernel.op_type)).or_default();
            (*calls, *time) = (*calls + 1, *time + duration);
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_unstable_by(|(a, (_, one)), (b, (_, other))| {
            let texts = |&(name, op_type): &(Name, Name)| (names.text(name), names.text(op_type));
            other.cmp(one).then_with(|| texts(a).cmp(&texts(b)))
        });
        let kernel = |((name, op_type), (calls, time)): ((Name, Name), (usize, Nanos))| Self {
            name: names.readable(name).into(),
            op_type: (!op_type.is_empty()).then(|| names.readable(op_type).into()),
            calls: round_to(ratio(calls as f64, count as f64), 4),
            time: time.per(count),
            share: round_to(time.share_of(whole), 6),
        };
        sums.into_iter().take(Self::LISTED).map(kernel).collect()
    }

    /// The mean over the lists of several profiles, whose mean step is `step`.
    pub fn mean(lists: &[&[Self]], step: Nanos) -> Vec<Self> {
        let mut sums: IndexMap<&str, Self> = IndexMap::new();
        for kernel in lists.iter().copied().flatten() {
            let empty = || Self { calls: 0.0, time: Nanos::ZERO, ..kernel.clone() };
            let sum = sums.entry(&kernel.name).or_insert_with(empty);
            sum.calls += kernel.calls / lists.len() as f64;
            sum.time += kernel.time.per(lists.len());
            sum.share = sum.time.share_of(step);
        }
        let mut kernels = Vec::from_iter(sums.into_values());
        kernels.sort_by_key(|kernel| Reverse(kernel.time));
        kernels
    }

    /// The shortest name that tells it from the others of `all`.
    pub fn label(&self, all: &[Self]) -> String {
        const LENGTH: usize = 64;
        let is_unique = all.iter().filter(|other| other.op_type == self.op_type).count() == 1;
        let name = self.op_type.as_ref().filter(|_| is_unique).unwrap_or(&self.name);
        clip(&function_name(name), LENGTH)
    }
}
