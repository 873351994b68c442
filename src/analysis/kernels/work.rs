//! The useful arithmetic and the compulsory memory traffic of a kernel, from its shapes and types.

use super::products::{self, Layouts};
use super::tensors::{Tensor, total_bytes};

/// The kinds of work that belong on the cube unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Workload {
    Matmul,
    Convolution,
    Attention,
}

/// Of one call.
#[derive(Clone, Debug, Default)]
pub struct Work {
    /// `None` for element-wise, reducing and all other kernels.
    pub workload: Option<Workload>,
    /// The type that is multiplied, as [`data_type`](super::data_type) spells it.
    pub data_type: String,
    /// Without padding and masked positions. A multiply-add is two, and an element-wise or reducing
    /// kernel has one for each element. `None` if the shapes do not settle it.
    pub flops: Option<f64>,
    /// What it needs of each input, and each output, once.
    pub bytes: Option<f64>,
    /// Whether it may use only a part of its tensors, so that the true counts may be lower.
    pub is_upper_bound: bool,
    pub flaw: Option<ShapeFlaw>,
}

/// A property of the shapes that may explain why a kernel is slow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ShapeFlaw {
    /// A convolution whose filter covers its whole input, with its real and its stored channels.
    WholeFilter {
        channels: [u64; 2],
    },
    PaddedChannels {
        channels: [u64; 2],
    },
    /// An operand's rows have this many elements, which is no multiple of 512 bytes.
    Row(u64),
    HeadSize(u64),
    SequenceLength(u64),
}

impl Workload {
    /// By operator type, or by the name of a custom kernel.
    pub fn of(op_type: &str) -> Option<Self> {
        const COMMUNICATING: [&str; 4] = ["allgather", "allreduce", "reducescatter", "alltoall"];
        // Inductor names its vector kernels after the operators near them.
        const INDUCTOR: [&str; 4] = ["triton_poi_", "triton_red_", "triton_per_", "triton_unk_"];
        const ATTENTION: [&str; 5] = [
            "flashattention",
            "fusedinferattention",
            "pagedattention",
            "flash_attention",
            "flash_attn",
        ];
        let name = op_type.to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        match () {
            () if has(&COMMUNICATING) || has(&INDUCTOR) => None,
            () if has(&["matmul", "gemm"]) && !name.starts_with("gemma") => Some(Self::Matmul),
            () if name.starts_with("conv2d") || name.starts_with("conv3d") => {
                Some(Self::Convolution)
            }
            () => has(&ATTENTION).then_some(Self::Attention),
        }
    }

    /// Its name in JSON and in digests.
    pub fn label(self) -> &'static str {
        match self {
            Self::Matmul => "matmul",
            Self::Convolution => "convolution",
            Self::Attention => "attention",
        }
    }
}

/// How a kernel outside the cube unit goes through its tensors.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    ElementWise,
    Reducing,
    /// It reads and writes all of them, with more or less arithmetic than one operation each.
    Streaming,
    /// It reads as much of its input as it writes.
    Selecting,
    /// It reads nothing.
    Filling,
    /// It writes a few places of a large tensor.
    Scattering,
}

impl Access {
    /// By operator type, whatever its version.
    pub fn of(op_type: &str) -> Option<Self> {
        const TYPES: [(Access, &str); 6] = [
            (
                Access::ElementWise,
                "abs add addcdiv addcmul adds axpy clipbyvalue cos div equal erf exp fastgelu \
                 floor floordiv floormod gelu gelugrad greater greaterequal isclose isfinite \
                 leakyrelu less lessequal log logicaland logicalnot logicalor maskedfill maximum \
                 minimum mul muls neg notequal pow pows realdiv reciprocal relu relugrad rsqrt \
                 select sigmoid sigmoidgrad silugrad sin sqrt square sub swish swishgrad tanh \
                 tanhgrad",
            ),
            (
                Access::Reducing,
                "argmax argmaxwithvalue argmin argminwithvalue lpnorm reduceall reduceany \
                 reducemax reducemean reducemin reduceprod reducesum",
            ),
            (
                Access::Streaming,
                "addrmsnorm applyadam applyadamw broadcastto cast concat concatd dynamicquant \
                 layernorm logsoftmax logsoftmaxgrad pack rmsnorm rmsnormgrad \
                 rotarypositionembedding rotarypositionembeddinggrad softmax softmaxgrad split \
                 splitv splitvd swiglu swiglugrad tensormove tile transdata transpose",
            ),
            (
                Access::Selecting,
                "asstrided embedding gather gatherelements gathernd index slice stridedslice \
                 stridedsliced",
            ),
            (Access::Filling, "fill fills memset oneslike range zeroslike"),
            (Access::Scattering, "indexput inplaceindexadd maskedscatter viewcopy"),
        ];
        let name = op_type.to_lowercase();
        let unversioned = name.strip_suffix(|c: char| c.is_ascii_digit());
        let name = unversioned.and_then(|it| it.strip_suffix('v')).unwrap_or(&name);
        let listed = TYPES.iter().find(|(_, types)| types.split(' ').any(|it| it == name));
        let scatters = name.contains("scatter") || name.contains("cache");
        listed.map(|&(access, _)| access).or(scatters.then_some(Self::Scattering))
    }
}

impl Work {
    pub fn of(op_type: &str, inputs: &[Tensor], outputs: &[Tensor], layouts: &Layouts) -> Self {
        let (workload, name) = (Workload::of(op_type), op_type.to_lowercase());
        let counted = match workload {
            Some(Workload::Matmul) => products::matmul(&name, inputs, outputs),
            Some(Workload::Convolution) => products::convolution(&name, inputs, outputs, layouts),
            Some(Workload::Attention) => products::attention(&name, inputs, outputs),
            None => Self::off_the_cube(&name, inputs, outputs),
        };
        Self { workload, ..counted.unwrap_or_default() }.usable()
    }

    fn off_the_cube(name: &str, inputs: &[Tensor], outputs: &[Tensor]) -> Option<Self> {
        let access = Access::of(name);
        let most = |side: &[Tensor]| side.iter().map(Tensor::elements).fold(0.0, f64::max);
        let written = match outputs {
            // The weights and the two moments are updated in place.
            [] if name.starts_with("applyadam") => total_bytes(inputs.iter().take(3)),
            outputs => total_bytes(outputs),
        };
        let read = match access {
            Some(Access::Scattering) => return None,
            Some(Access::Filling) => 0.0,
            Some(Access::Selecting) => written + total_bytes(inputs.iter().skip(1)),
            _ => total_bytes(inputs),
        };
        let largest = inputs.iter().chain(outputs).rev();
        let largest = largest.max_by(|a, b| a.bytes().total_cmp(&b.bytes()))?;
        Some(Self {
            data_type: largest.data_type.clone(),
            flops: match access {
                Some(Access::ElementWise) => Some(most(outputs)),
                Some(Access::Reducing) => Some(most(inputs)),
                _ => None,
            },
            bytes: Some(read + written),
            is_upper_bound: access.is_none(),
            ..Self::default()
        })
    }

    /// Leaves out the counts that empty or absurd shapes give.
    pub(super) fn usable(self) -> Self {
        let usable = |count: Option<f64>| count.filter(|it| (1.0..1e30).contains(it));
        Self { flops: usable(self.flops), bytes: usable(self.bytes), ..self }
    }

    pub fn flops_per_byte(&self) -> Option<f64> {
        Some(self.flops? / self.bytes?)
    }
}
