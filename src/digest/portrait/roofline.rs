//! Each shape's arithmetic against its memory traffic, under the roofs that the `roofline` check
//! uses: the chip's configured peaks, or else the best rates in the capture.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::kernels::{Kind, Usage};
use crate::analysis::{Analysis, Work, Workload, data_type};
use crate::chart::word;
use crate::config::ChipSpec;
use crate::model::Name;

const MAX_POINTS: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct Roofline {
    pub roof_gb_per_s: f64,
    /// Whether every roof is from the configuration file.
    pub configured: bool,
    /// The shapes with the most time.
    pub points: Vec<Point>,
    pub omitted: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Point {
    pub usage: Usage,
    /// `matmul`, `convolution` or `attention`.
    pub workload: String,
    pub data_type: String,
    pub tflops: f64,
    pub gb_per_s: f64,
    pub roof_tflops: f64,
}

impl Roofline {
    pub fn of(analysis: &Analysis, kinds: &[Kind], chip: &ChipSpec) -> Option<Self> {
        let profile = analysis.profile;
        let mut countable: FxHashMap<Name, bool> = FxHashMap::default();
        let mut measure = |kind: &Kind| {
            let op_type = kind.kernel.op_type;
            let is_known = || Workload::of(profile.text(op_type)).is_some();
            let counts = *countable.entry(op_type).or_insert_with(is_known);
            let work = Work::of(profile, Some(kind.kernel).filter(|_| counts)?)?;
            // Per nanosecond, FLOPs are GFLOP/s and bytes are GB/s.
            let nanos = kind.time.0 as f64 / kind.calls as f64;
            let rates = [work.flops / nanos / 1e3, work.bytes / nanos];
            rates.iter().all(|rate| rate.is_normal()).then_some((work, rates))
        };
        let mut measured: Vec<_> =
            kinds.iter().filter_map(|kind| Some((kind, measure(kind)?))).collect();
        measured.sort_by_key(|(kind, _)| Reverse(kind.time));

        let (mut best_tflops, mut best_gb_per_s) = (IndexMap::<_, f64>::new(), 0.0_f64);
        for (_, (work, [tflops, gb_per_s])) in &measured {
            let best = best_tflops.entry((work.workload, &work.data_type)).or_default();
            (*best, best_gb_per_s) = (best.max(*tflops), best_gb_per_s.max(*gb_per_s));
        }
        let usable = |peak: &f64| peak.is_normal() && *peak > 0.0;
        let peak = |name: &str| {
            let found = chip.tflops.iter().find(|(spelling, _)| data_type(spelling) == name);
            found.map(|(_, peak)| *peak).filter(usable)
        };
        let bandwidth = chip.memory_gb_per_s.filter(usable);
        let point = |(kind, (work, [tflops, gb_per_s])): &(&Kind, (Work, [f64; 2]))| Point {
            usage: kind.usage(analysis),
            workload: match work.workload {
                Workload::Matmul => "matmul",
                Workload::Convolution => "convolution",
                Workload::Attention => "attention",
            }
            .to_owned(),
            data_type: word(&work.data_type),
            tflops: *tflops,
            gb_per_s: *gb_per_s,
            roof_tflops: peak(&work.data_type)
                .unwrap_or(best_tflops[&(work.workload, &work.data_type)]),
        };
        (!measured.is_empty()).then(|| Self {
            roof_gb_per_s: bandwidth.unwrap_or(best_gb_per_s),
            configured: bandwidth.is_some()
                && best_tflops.keys().all(|(_, name)| peak(name).is_some()),
            points: measured.iter().take(MAX_POINTS).map(point).collect(),
            omitted: measured.len().saturating_sub(MAX_POINTS),
        })
    }

    /// The share that a shape reaches of the roof above it.
    pub fn efficiency(&self, point: &Point) -> f64 {
        (point.tflops / point.roof_tflops).max(point.gb_per_s / self.roof_gb_per_s).min(1.0)
    }
}

impl Point {
    pub fn flops_per_byte(&self) -> f64 {
        1e3 * self.tflops / self.gb_per_s
    }
}
