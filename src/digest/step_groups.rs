//! What is kept of each group of steps that do the same work.

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::Serialize;

use super::serving::{BatchSummary, spread};
use crate::analysis::{Analysis, BENCHMARK_KERNELS};
use crate::base::stats::{ratio, round_to};
use crate::base::time::Nanos;
use crate::model::{Kernel, Name, Profile};

/// Steps that do the same work, judged by their kernels' names and shapes.
#[derive(Clone, Debug, Default, Serialize, schemars::JsonSchema)]
pub struct StepGroup {
    /// That of its first step.
    #[serde(flatten)]
    pub batch: BatchSummary,
    pub count: usize,
    #[serde(rename = "median_us")]
    pub median: Nanos,
    #[serde(rename = "p99_us")]
    pub p99: Nanos,
    /// The share of their kernels that graphs ran.
    pub graph_share: f64,
    /// Per step.
    pub kernels: f64,
    /// The type and the input shapes of the longest kernel in the group's first step.
    pub example: String,
    #[serde(skip)]
    pub work: GroupWork,
}

/// What the group's first step runs, so that the groups of two captures can be paired.
#[derive(Clone, Debug, Default)]
pub struct GroupWork {
    /// The commonest kernel types, with their counts.
    pub types: Vec<(String, usize)>,
    /// The mean logarithm of its tensors' sizes. `None` without shapes, and in training, where
    /// they follow the sequence length.
    pub log_size: Option<f64>,
    /// Each kernel's input shapes and data types, if the step is as small as a benchmark's call.
    pub inputs: Vec<String>,
}

impl StepGroup {
    /// In the order of `Steps::groups`.
    pub fn all(analysis: &Analysis) -> Vec<Self> {
        let (profile, steps) = (analysis.profile, &analysis.steps);
        let mut of_first: Vec<Vec<&Kernel>> = vec![Vec::new(); steps.groups.len()];
        for (index, kernel) in analysis.kernels() {
            let Some(step) = steps.of_kernel[index].map(|step| step as usize) else { continue };
            let group = steps.all[step].group;
            of_first[group].extend((steps.groups[group][0] == step).then_some(kernel));
        }
        let group = |(members, kernels): (&Vec<usize>, Vec<&Kernel>)| {
            let members = || members.iter().map(|&index| &steps.all[index]);
            let count = members().len();
            let mean = |sum: f64| round_to(ratio(sum, count as f64), 4);
            let [median, p99] = spread(members());
            let longest = kernels.iter().max_by_key(|kernel| kernel.task.span.duration());
            let example = longest.map(|kernel| {
                let name = profile.names.readable(kernel.op_type.or(kernel.task.name));
                format!("{name} {}", profile.text(kernel.inputs.shapes)).trim_end().to_owned()
            });
            let log_size = members().next().and_then(|first| first.log_size);
            Self {
                count,
                batch: members().next().map(BatchSummary::of).unwrap_or_default(),
                median,
                p99,
                graph_share: mean(members().map(|step| step.graph_share).sum()),
                kernels: mean(members().map(|step| step.kernels as f64).sum()),
                example: example.unwrap_or_default(),
                work: GroupWork::of(profile, &kernels, log_size),
            }
        };
        steps.groups.iter().zip(of_first).map(group).collect()
    }
}

impl GroupWork {
    fn of(profile: &Profile, kernels: &[&Kernel], log_size: Option<f64>) -> Self {
        const TYPES: usize = 32;
        let mut counts: IndexMap<Name, usize, rustc_hash::FxBuildHasher> = IndexMap::default();
        for kernel in kernels {
            *counts.entry(kernel.op_type.or(kernel.task.name)).or_default() += 1;
        }
        counts.sort_by_cached_key(|_, &count| Reverse(count));
        let named = |(name, count)| (profile.text(name).to_owned(), count);
        let inputs = |kernel: &&Kernel| {
            format!("{} {}", profile.text(kernel.inputs.shapes), profile.text(kernel.inputs.types))
        };
        let is_small = log_size.is_some() && kernels.len() <= BENCHMARK_KERNELS;
        Self {
            types: counts.into_iter().take(TYPES).map(named).collect(),
            log_size,
            inputs: if is_small { kernels.iter().map(inputs).collect() } else { Vec::new() },
        }
    }
}
