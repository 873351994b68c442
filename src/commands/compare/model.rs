//! What changed by phase, part and layer. These have the same names on every device.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::step_groups::GroupPair;
use super::waterfall::Shift;
use crate::analysis::{ModelSummary, Phase, Rates};
use crate::base::time::Nanos;
use crate::config::ModelPart;
use crate::digest::ProfileSummary;

/// Kernel time per step.
#[derive(Serialize, schemars::JsonSchema)]
pub struct ModelChange {
    pub phases: BTreeMap<Phase, Shift>,
    /// Empty unless both sides have layers.
    pub parts: BTreeMap<ModelPart, Shift>,
    /// Empty unless both sides have equally many.
    pub layers: Vec<Shift>,
    pub base: Rates,
    pub comparison: Rates,
}

impl ModelChange {
    /// A model's figures are of its side's main group of steps, so `leading` must be those.
    pub fn between(sides: [&ProfileSummary; 2], leading: &GroupPair) -> Option<Self> {
        leading.merged.iter().all(|own| own.contains(&0)).then_some(())?;
        let models = [sides[0].model.as_ref()?, sides[1].model.as_ref()?];
        models.iter().all(|it| it.has_structure()).then_some(())?;
        let has_layers = models.iter().all(|it| it.layers > 0);
        let [base, new] = models.map(|it| &it.by_layer);
        let layers = base.iter().zip(new).filter(|_| base.len() == new.len());
        Some(Self {
            phases: shifts(models, |it| &it.phases),
            parts: if has_layers { shifts(models, |it| &it.part_times) } else { BTreeMap::new() },
            layers: layers.map(|(base, new)| Shift::new([base.total(), new.total()])).collect(),
            base: models[0].rates,
            comparison: models[1].rates,
        })
    }

    /// The layers whose change is clearly not that of the median layer, the largest first.
    pub fn unusual_layers(&self) -> Vec<(usize, Shift)> {
        const APART: f64 = 0.1;
        let usual = crate::base::stats::median_time(self.layers.iter().map(|it| it.change));
        let is_apart = |it: &Shift| (it.change - usual).share_of(it.base.max(it.new)).abs() > APART;
        let mut layers =
            Vec::from_iter(self.layers.iter().copied().enumerate().filter(|it| is_apart(&it.1)));
        layers.sort_by_key(|it| std::cmp::Reverse(it.1.size()));
        layers
    }
}

fn shifts<K: Copy + Ord>(
    models: [&ModelSummary; 2],
    times: fn(&ModelSummary) -> &BTreeMap<K, Nanos>,
) -> BTreeMap<K, Shift> {
    let sides = models.map(times);
    let shift = |key: &K| Shift::new(sides.map(|it| it.get(key).copied().unwrap_or_default()));
    BTreeSet::from_iter(sides.iter().flat_map(|it| it.keys()))
        .into_iter()
        .map(|key| (*key, shift(key)))
        .collect()
}
