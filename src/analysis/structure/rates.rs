//! The arithmetic that a model gets done, against what the chip could do.

use serde::Serialize;

use crate::analysis::kernels::fused_matmul;
use crate::analysis::{Bound, Figure, KernelShapes, Ledger, tensors};
use crate::base::stats::round_to;
use crate::base::text::Phrase;
use crate::base::time::Nanos;
use crate::model::{Kernel, Profile};

/// The work of one call of a product, a convolution or attention.
#[derive(Clone, Copy)]
pub(super) struct CubeWork {
    /// `None` if the shapes do not settle it.
    pub flops: Option<f64>,
    /// For its data type, in TFLOP/s.
    pub peak: Option<Figure>,
    /// With its operator's other kernels, where only the operator has shapes.
    pub time: Nanos,
}

/// By kernel.
pub(super) fn cube_work(shapes: &KernelShapes, kernels: usize) -> Vec<Option<CubeWork>> {
    let mut all = vec![None; kernels];
    for shape in shapes.all.iter().filter(|it| it.measured.workload.is_some()) {
        let work = shape.measured.work.as_ref();
        let (flops, peak) =
            (work.and_then(|it| it.flops), work.and_then(|it| shapes.peak.tflops(&it.data_type)));
        for call in &shape.calls {
            all[call.kernel] = Some(CubeWork { flops, peak, time: call.time });
        }
    }
    all
}

/// Of a product that is fused with a collective. `None` if its shapes do not settle it.
pub(super) fn fused_work(
    profile: &Profile,
    kernel: &Kernel,
    shapes: &KernelShapes,
) -> Option<CubeWork> {
    let (inputs, outputs) = (tensors(profile, kernel.inputs)?, tensors(profile, kernel.outputs)?);
    let flops = Some(fused_matmul(&inputs, &outputs)?);
    let peak = shapes.peak.tflops(&inputs[0].data_type);
    Some(CubeWork { flops, peak, time: kernel.task.span.duration() })
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    flops: f64,
    /// The time of the calls with FLOPs, and of those without.
    counted: Nanos,
    uncounted: Nanos,
    /// In seconds: what the calls would take at the peak, without and with those done again.
    at_peak: [f64; 2],
    lacks_peak: bool,
    /// Of the call with the most FLOPs.
    peak: Option<(f64, Figure)>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, schemars::JsonSchema)]
pub struct Rates {
    /// The FLOPs of products, convolutions and attention, over the time. Null if those without
    /// shapes take longer than the others.
    pub tflops: Option<f64>,
    /// Their share of the peak, without recomputation. Null also if the peak is unknown.
    pub mfu: Option<f64>,
}

/// Shares of the step. They add up to 1.
#[derive(Clone, Copy, Debug, Default, Serialize, schemars::JsonSchema)]
pub struct PeakUse {
    /// The MFU.
    pub useful: f64,
    /// Products that are done again, at the peak.
    pub recomputation: f64,
    /// What products take beyond their time at the peak.
    pub slow_products: f64,
    pub products_without_shapes: f64,
    pub other_kernels: f64,
    pub communication: f64,
    pub idle: f64,
}

impl Tally {
    pub fn add(&mut self, work: CubeWork, is_repeated: bool) {
        let Some(flops) = work.flops else { return self.uncounted += work.time };
        (self.flops, self.counted) = (self.flops + flops, self.counted + work.time);
        let Some(peak) = work.peak else { return self.lacks_peak = true };
        let seconds = flops / (peak.value * 1e12);
        self.at_peak[0] += if is_repeated { 0.0 } else { seconds };
        self.at_peak[1] += seconds;
        self.peak = self.peak.filter(|it| it.0 >= flops).or(Some((flops, peak)));
    }

    pub fn uncounted(&self) -> Nanos {
        self.uncounted
    }

    pub fn peak(&self) -> Option<Figure> {
        Some(self.peak?.1).map(|it| Figure { value: round_to(it.value, 1), ..it })
    }

    pub fn rates(&self, time: Nanos) -> Rates {
        let seconds = time.millis() / 1e3;
        let is_known = self.flops > 0.0 && self.counted >= self.uncounted && seconds > 0.0;
        Rates {
            tflops: is_known.then(|| round_to(self.flops / seconds / 1e12, 4)),
            mfu: (is_known && !self.lacks_peak).then(|| round_to(self.at_peak[0] / seconds, 6)),
        }
    }

    /// `ledger` is of all the steps together.
    pub fn peak_use(&self, ledger: &Ledger) -> Option<PeakUse> {
        let whole = ledger.total();
        self.rates(whole).mfu?;
        let at_peak = self.at_peak.map(|seconds| seconds * 1e3 / whole.millis());
        let [counted, uncounted] = [self.counted, self.uncounted].map(|it| it.share_of(whole));
        let [compute, communication] =
            [Bound::Compute, Bound::Communication].map(|it| ledger.bound_by(it).share_of(whole));
        // Kernels that run side by side take more than the step gives them.
        let mut reached = 0.0;
        let mut up_to = |share: f64| {
            let end = share.min(compute).max(reached);
            round_to(end - std::mem::replace(&mut reached, end), 6)
        };
        Some(PeakUse {
            useful: up_to(at_peak[0]),
            recomputation: up_to(at_peak[1]),
            slow_products: up_to(counted),
            products_without_shapes: up_to(counted + uncounted),
            other_kernels: up_to(compute),
            communication: round_to(communication, 6),
            idle: round_to(1.0 - compute - communication, 6),
        })
    }
}

impl Rates {
    /// A figure is the mean of those that are known.
    pub fn mean(all: &[Self]) -> Self {
        let mean = |figure: fn(&Self) -> Option<f64>| {
            let known = Vec::from_iter(all.iter().filter_map(figure));
            (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64)
        };
        Self { tflops: mean(|it| it.tflops), mfu: mean(|it| it.mfu) }
    }
}

impl PeakUse {
    /// All but the useful share.
    pub fn losses(&self) -> [(Phrase, f64); 6] {
        [
            (Phrase("recomputation", "重计算"), self.recomputation),
            (Phrase("products below the peak", "未达峰值的矩阵乘"), self.slow_products),
            (
                Phrase("products without shapes", "没有 shape 的矩阵乘"),
                self.products_without_shapes,
            ),
            (Phrase("other kernels", "其他 kernel"), self.other_kernels),
            (Phrase("communication", "通信"), self.communication),
            (Phrase("idle time", "空闲"), self.idle),
        ]
    }
}
