//! How much a rank's experts have to do, in a mixture of experts.

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::analysis::name_matcher::NameMatcher;
use crate::analysis::{Analysis, tensors};
use crate::base::stats::{ratio, round_to};
use crate::base::time::Nanos;
use crate::config::Config;
use crate::model::{Profile, Tensors};

/// In the mean step.
#[derive(Clone, Copy, Debug, Default, Serialize, schemars::JsonSchema)]
pub struct ExpertLoad {
    /// In the experts' products.
    #[serde(rename = "time_us")]
    pub time: Nanos,
    /// The rows of such a product, on average. Null without shapes, and if every call has the same:
    /// then they are the size of a buffer.
    pub tokens: Option<f64>,
}

impl ExpertLoad {
    /// The tokens of one product. They are one matrix, or several before the stacked weights.
    pub fn rows(profile: &Profile, inputs: Tensors) -> Option<u64> {
        let inputs = tensors(profile, inputs)?;
        let matrices = inputs.iter().take_while(|it| it.dims.len() == 2).count();
        let are_tokens = inputs.get(matrices).is_some_and(|next| next.dims.len() > 2);
        let tokens = &inputs[..if are_tokens { matrices.max(1) } else { 1 }];
        tokens.iter().try_fold(0, |sum: u64, it| sum.checked_add(*it.dims.first()?))
    }

    pub fn of(analysis: &Analysis, config: &Config) -> Option<Self> {
        let profile = analysis.profile;
        let mut experts = NameMatcher::of_list(&profile.names, &config.serving.expert_kernels);
        let (mut time, mut calls) = (Nanos::ZERO, FxHashMap::<_, usize>::default());
        for (index, kernel) in analysis.kernels() {
            if experts.matches(kernel.op_type.or(kernel.task.name)) {
                time += kernel.task.span.duration();
                let step =
                    analysis.steps.of_kernel[index].map(|it| &analysis.steps.all[it as usize]);
                *calls.entry((step.map(|it| it.group), kernel.inputs)).or_default() += 1;
            }
        }
        let rows = calls.into_iter().filter_map(|((group, inputs), count)| {
            Some((group, Self::rows(profile, inputs)?, count))
        });
        let mut rows = Vec::from_iter(rows);
        rows.sort_unstable();
        let varies = rows.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1);
        let sum = rows.iter().map(|&(_, rows, count)| rows as f64 * count as f64).sum();
        let mean = ratio(sum, rows.iter().map(|it| it.2 as f64).sum());
        let load = Self {
            time: time.per(analysis.steps.counted),
            tokens: varies.then(|| round_to(mean, 1)),
        };
        time.is_positive().then_some(load)
    }
}
