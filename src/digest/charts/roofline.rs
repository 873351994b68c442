//! Each shape's arithmetic against its memory traffic, under the roofs of the `roofline` check.

use super::kernels::Usage;
use crate::analysis::{Analysis, Basis, KernelShape};
use crate::base::chart::word;
use crate::config::Config;

const MAX_POINTS: usize = 100;

pub struct Roofline {
    /// Zero if it is not known.
    pub roof_gb_per_s: f64,
    /// Whether every roof is from the configuration file.
    pub configured: bool,
    /// The shapes with the most time.
    pub points: Vec<Point>,
    pub omitted: usize,
}

pub struct Point {
    pub usage: Usage,
    /// `matmul`, `convolution` or `attention`.
    pub workload: String,
    pub data_type: String,
    pub tflops: f64,
    pub gb_per_s: f64,
    /// Zero if it is not known.
    pub roof_tflops: f64,
}

impl Roofline {
    pub fn of(analysis: &Analysis, config: &Config) -> Option<Self> {
        let is_drawn = |KernelShape { measured, .. }: &&KernelShape| {
            measured.workload.is_some() && measured.tflops().and(measured.gb_per_s()).is_some()
        };
        let shapes = Vec::from_iter(analysis.kernel_shapes(config).all.iter().filter(is_drawn));
        let point = |shape: &&KernelShape| {
            let KernelShape { measured, judgement, .. } = shape;
            Some(Point {
                usage: Usage::of_shape(analysis, shape),
                workload: measured.workload?.label().to_owned(),
                data_type: word(&measured.work.as_ref()?.data_type),
                tflops: measured.tflops()?,
                gb_per_s: measured.gb_per_s()?,
                roof_tflops: judgement.roof.tflops.map_or(0.0, |it| it.value),
            })
        };
        let roofs = || shapes.iter().map(|shape| shape.judgement.roof);
        let mut figures = roofs().flat_map(|roof| [roof.tflops, roof.gb_per_s]);
        (!shapes.is_empty()).then(|| Self {
            roof_gb_per_s: roofs().filter_map(|it| Some(it.gb_per_s?.value)).fold(0.0, f64::max),
            configured: figures.all(|it| it.is_some_and(|it| it.basis == Basis::Config)),
            points: shapes.iter().take(MAX_POINTS).filter_map(point).collect(),
            omitted: shapes.len().saturating_sub(MAX_POINTS),
        })
    }

    /// The share that a shape reaches of the roof above it, if that is known.
    pub fn efficiency(&self, point: &Point) -> Option<f64> {
        let shares = [point.tflops / point.roof_tflops, point.gb_per_s / self.roof_gb_per_s];
        shares.iter().all(|it| it.is_finite()).then(|| shares[0].max(shares[1]).min(1.0))
    }
}

impl Point {
    pub fn flops_per_byte(&self) -> f64 {
        1e3 * self.tflops / self.gb_per_s
    }
}
