//! Time by layer, and the layers that are unlike the others.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Phase;
use crate::base::stats::median_time;
use crate::base::time::Nanos;
use crate::model::{Name, Profile};

/// A layer is unlike its siblings from this ratio, if the difference is this share of all layers.
const RATIO: f64 = 1.25;
const NOTICEABLE: f64 = 0.005;
const FEWEST_SIBLINGS: usize = 3;

/// Kernel time per step.
#[derive(Clone, Copy, Debug, Default, Serialize, schemars::JsonSchema)]
pub struct LayerTime {
    #[serde(rename = "forward_us")]
    pub forward: Nanos,
    /// With its recomputation.
    #[serde(rename = "backward_us")]
    pub backward: Nanos,
}

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct UnlikeLayer {
    pub layer: usize,
    #[serde(rename = "time_us")]
    pub time: Nanos,
    /// The median of the layers that run the same kernels, or else of the commonest kind of layer.
    #[serde(rename = "usual_us")]
    pub usual: Nanos,
    pub has_same_kernels: bool,
    /// The type of kernel that makes most of the difference.
    pub kernel: String,
}

impl LayerTime {
    pub fn total(self) -> Nanos {
        self.forward + self.backward
    }
}

#[derive(Clone, Default)]
struct LayerTally {
    time: LayerTime,
    /// Calls and time by type.
    kernels: FxHashMap<Name, (usize, Nanos)>,
}

#[derive(Default)]
pub(super) struct Layers(Vec<LayerTally>);

impl Layers {
    pub fn add(&mut self, layer: usize, phase: Phase, op_type: Name, time: Nanos) {
        if self.0.len() <= layer {
            self.0.resize(layer + 1, LayerTally::default());
        }
        let own = &mut self.0[layer];
        *if phase == Phase::Forward { &mut own.time.forward } else { &mut own.time.backward } +=
            time;
        let sum = own.kernels.entry(op_type).or_default();
        *sum = (sum.0 + 1, sum.1 + time);
    }

    pub fn times(&self, steps: usize) -> Vec<LayerTime> {
        let mean = |it: LayerTime| LayerTime {
            forward: it.forward.per(steps),
            backward: it.backward.per(steps),
        };
        self.0.iter().map(|it| mean(it.time)).collect()
    }

    /// The one that differs most comes first.
    pub fn unlike(&self, steps: usize, profile: &Profile) -> Vec<UnlikeLayer> {
        const LISTED: usize = 5;
        let mut families: FxHashMap<Vec<(usize, usize)>, Vec<usize>> = FxHashMap::default();
        for (number, layer) in self.0.iter().enumerate() {
            let mut calls = Vec::from_iter(layer.kernels.iter().map(|it| (it.0.index(), it.1.0)));
            calls.sort_unstable();
            families.entry(calls).or_default().push(number);
        }
        let total = |layer: usize| self.0[layer].time.total();
        let least = (0..self.0.len()).map(total).sum::<Nanos>().scaled(NOTICEABLE);
        let commonest = families.values().max_by_key(|it| (it.len(), Reverse(it[0])));
        let mut unlike = Vec::new();
        for family in families.values() {
            let has_same_kernels = family.len() >= FEWEST_SIBLINGS;
            let siblings = if has_same_kernels { Some(family) } else { commonest };
            let Some(siblings) = siblings.filter(|it| it.len() >= FEWEST_SIBLINGS) else {
                continue;
            };
            let usual = median_time(siblings.iter().copied().map(total));
            let typical = siblings.iter().min_by_key(|&&it| (total(it) - usual).0.abs());
            for &layer in family {
                let (less, more) = (total(layer).min(usual), total(layer).max(usual));
                if more > less.scaled(RATIO) && more - less >= least {
                    let kernel =
                        self.largest_difference([layer, *typical.unwrap_or(&layer)], profile);
                    let (time, usual) = (total(layer).per(steps), usual.per(steps));
                    unlike.push(UnlikeLayer { layer, time, usual, has_same_kernels, kernel });
                }
            }
        }
        unlike.sort_by_key(|it| (Reverse((it.time - it.usual).0.abs()), it.layer));
        unlike.truncate(LISTED);
        unlike
    }

    fn largest_difference(&self, layers: [usize; 2], profile: &Profile) -> String {
        let pair = layers.map(|layer| &self.0[layer].kernels);
        let difference = |&name: &Name| {
            let [own, other] = pair.map(|it| it.get(&name).map_or(Nanos::ZERO, |sum| sum.1));
            ((own - other).0.abs(), profile.text(name), name)
        };
        let differences = pair.iter().flat_map(|it| it.keys()).map(difference);
        let largest = differences.max_by_key(|&(size, text, _)| (size, text));
        largest.map(|it| super::summary::short_name(profile, it.2)).unwrap_or_default()
    }
}
