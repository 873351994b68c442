//! The arithmetic and the memory traffic of a kernel, from its shapes and data types, and the
//! roofs above them.

use rustc_hash::FxHashMap;

use super::tensors::{Tensor, data_type, product, tensors};
use crate::config::ChipSpec;
use crate::model::{Kernel, Profile};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Workload {
    Matmul,
    Convolution,
    Attention,
}

pub struct Work {
    pub workload: Workload,
    /// Of the operands.
    pub data_type: String,
    pub flops: f64,
    /// Each input and output once.
    pub bytes: f64,
}

/// The rates that work is held against: the chip's configured peaks, or else the best that the
/// capture shows. Per nanosecond, FLOPs are GFLOP/s and bytes are GB/s.
pub struct Roofs<'a> {
    gflops: FxHashMap<(Workload, &'a str), f64>,
    pub gb_per_s: f64,
    /// Whether every roof is from the configuration file.
    pub configured: bool,
}

impl<'a> Roofs<'a> {
    /// Each work comes with its mean time in nanoseconds.
    pub fn over(works: impl Iterator<Item = (&'a Work, f64)>, chip: &ChipSpec) -> Self {
        let (mut gflops, mut best_gb_per_s) = (FxHashMap::<_, f64>::default(), 0.0_f64);
        for (work, nanos) in works {
            let best = gflops.entry((work.workload, work.data_type.as_str())).or_default();
            *best = best.max(work.flops / nanos);
            best_gb_per_s = best_gb_per_s.max(work.bytes / nanos);
        }
        let usable = |peak: &f64| peak.is_normal() && *peak > 0.0;
        let bandwidth = chip.memory_gb_per_s.filter(usable);
        let mut configured = bandwidth.is_some();
        for (&(_, name), roof) in &mut gflops {
            let found = chip.tflops.iter().find(|(spelling, _)| data_type(spelling) == name);
            let peak = found.map(|(_, tera)| tera * 1e3).filter(usable);
            (*roof, configured) = (peak.unwrap_or(*roof), configured && peak.is_some());
        }
        Self { gflops, gb_per_s: bandwidth.unwrap_or(best_gb_per_s), configured }
    }

    /// The roof above one of the works that it was made over.
    pub fn gflops(&self, work: &Work) -> f64 {
        self.gflops[&(work.workload, work.data_type.as_str())]
    }
}

impl Workload {
    pub fn of(op_type: &str) -> Option<Self> {
        let op_type = op_type.to_lowercase();
        let communicates =
            ["allgather", "reduce", "alltoall"].iter().any(|word| op_type.contains(word));
        match () {
            () if op_type.contains("matmul") && !communicates => Some(Self::Matmul),
            () if op_type.starts_with("conv2d") || op_type.starts_with("conv3d") => {
                Some(Self::Convolution)
            }
            () if op_type.starts_with("flashattentionscore") => Some(Self::Attention),
            () => None,
        }
    }
}

impl Work {
    /// `None` for other kinds of kernel, and where the shapes do not settle the count.
    pub fn of(profile: &Profile, kernel: &Kernel) -> Option<Self> {
        let workload = Workload::of(profile.text(kernel.op_type))?;
        let op_type = profile.text(kernel.op_type).to_lowercase();
        let (inputs, outputs) =
            (tensors(profile, kernel.inputs)?, tensors(profile, kernel.outputs)?);
        let (first, second, result) = (inputs.first()?, inputs.get(1)?, outputs.first()?);
        let (operand, flops) = match workload {
            Workload::Matmul => (first, matmul(first, second, result, op_type.contains("grouped"))),
            Workload::Convolution if op_type.contains("backpropfilter") => {
                (first, convolution(result, inputs.last()?)?)
            }
            Workload::Convolution if op_type.contains("backpropinput") => {
                let weights = if first.dims.len() > 1 { first } else { second };
                (weights, convolution(weights, inputs.last()?)?)
            }
            Workload::Convolution if op_type.contains("transpose") => return None,
            Workload::Convolution => (first, convolution(second, result)?),
            // The backward pass has five matrix products to the forward pass's two.
            Workload::Attention => (
                first,
                attention(first, second, inputs.iter().chain(&outputs))?
                    * if op_type.ends_with("grad") { 2.5 } else { 1.0 },
            ),
        };
        let bytes = inputs.iter().chain(&outputs).map(Tensor::bytes).sum();
        (flops > 0.0 && flops.is_finite()).then(|| Self {
            workload,
            data_type: operand.data_type.clone(),
            flops,
            bytes,
        })
    }
}

/// The sizes are MK, KN and MN, so their product gives MKN whatever is transposed or tiled.
fn matmul(left: &Tensor, right: &Tensor, result: &Tensor, grouped: bool) -> f64 {
    let batch = |tensor: &Tensor| {
        product(
            &tensor.dims
                [..tensor.dims.len().saturating_sub(if tensor.is_fractal() { 4 } else { 2 })],
        )
    };
    let counted_thrice = if grouped {
        batch(left).max(batch(right)).max(batch(result))
    } else {
        batch(left).min(batch(right))
    };
    2.0 * (left.elements() * right.elements() * result.elements() / counted_thrice).sqrt()
}

/// Every weight is used once per position of the output.
fn convolution(weights: &Tensor, output: &Tensor) -> Option<f64> {
    let channels = match (output.format.as_str(), &output.dims[..]) {
        ("NC1HWC0", [_, c1, _, _, c0]) | ("NDC1HWC0", [_, _, c1, _, _, c0]) => {
            *c1 as f64 * *c0 as f64
        }
        ("NHWC" | "NDHWC", [_, _, .., channels])
        | ("NCHW" | "NCDHW" | "ND", [_, channels, _, ..]) => *channels as f64,
        _ => return None,
    };
    Some(2.0 * weights.elements() * output.elements() / channels)
}

/// As if nothing were masked. The softmax statistics, shaped B,N,S,8, show which axis is the sequence.
fn attention<'a>(
    query: &Tensor,
    key: &Tensor,
    mut all: impl Iterator<Item = &'a Tensor>,
) -> Option<f64> {
    let length = all.find_map(|tensor| match tensor.dims[..] {
        [_, _, length, 8] if tensor.data_type == "float32" => Some(length),
        _ => None,
    })?;
    let axis = query.dims.iter().position(|&dim| dim == length)?;
    Some(4.0 * query.elements() * *key.dims.get(axis)? as f64)
}
