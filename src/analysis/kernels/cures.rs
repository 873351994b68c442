//! What each fault of a kernel is called, and what to do about it.

use super::judgement::{Fault, Judgement, KernelLimit};
use crate::base::text::Phrase;

impl Fault {
    pub fn label(self) -> Phrase {
        match self {
            Self::AiCpu => Phrase("Runs on the AI CPU", "在 AI CPU 上执行"),
            Self::CubeUnused => {
                Phrase("Matrix product without the cube unit", "矩阵乘未使用 Cube 单元")
            }
            Self::WideType => {
                Phrase("64-bit data on the scalar unit", "64 位数据退化为 Scalar 计算")
            }
            Self::ScalarBound => Phrase("Scalar-bound kernel", "Scalar 瓶颈"),
            Self::LaunchBound => {
                Phrase("Calls too small to fill the pipes", "单次调用过小，流水未跑满")
            }
            Self::WholeFilter => {
                Phrase("Convolution that should be a matrix product", "应改写为矩阵乘的卷积")
            }
            Self::PaddedChannels => {
                Phrase("Convolution on padded channels", "卷积的通道大多是填充")
            }
            Self::ManyBlocks => Phrase("Far too many blocks", "block 数过多"),
            Self::FewBlocks => Phrase("Cores without a block", "block 数未用满所有核"),
            Self::Imbalance => Phrase("Uneven blocks", "各 block 负载不均"),
            Self::Unaligned => Phrase("Slow on an unaligned shape", "shape 未对齐，性能偏低"),
            Self::Reloading => Phrase("Far more loading than the data needs", "搬运耗时远超所需"),
            Self::SmallTransfers => Phrase("Loads in small pieces", "单次搬运量过小"),
            Self::WastedCube => {
                Phrase("Cube unit busy with little useful work", "Cube 繁忙但有效计算少")
            }
            Self::IdlePipes => Phrase("No pipe is kept busy", "各条流水都未跑满"),
            Self::BankConflicts => Phrase("Bank conflicts", "bank 冲突"),
            Self::BelowRoof => Phrase("Far below the roof", "远低于性能上限"),
        }
    }

    pub fn cure(self) -> Phrase {
        match self {
            Self::AiCpu => Phrase(
                "Use float32, float16 or int32 inputs, or operators that have an AI Core kernel.",
                "改用 float32、float16 或 int32 输入，或换成有 AI Core 实现的算子。",
            ),
            Self::CubeUnused => Phrase(
                "Multiply on the cube unit: Matmul or Mmad in Ascend C, tl.dot in Triton, or torch.matmul on float16 or bfloat16.",
                "改用 Cube 单元计算：Ascend C 用 Matmul 或 Mmad，Triton 用 tl.dot，或直接对 float16、bfloat16 调用 torch.matmul。",
            ),
            Self::WideType => Phrase(
                "Keep the data in int32 or float32 where its range allows. In Triton, compare in float32, as comparisons of integers also fall to the scalar unit.",
                "在取值范围允许时改用 int32 或 float32。Triton 中的整数比较同样会退化为 Scalar，请先转为 float32 再比较。",
            ),
            Self::ScalarBound => Phrase(
                "For a library kernel, express the operation on whole tensors, such as torch.where or masked_fill in place of assignment by index. In your own, replace loops over elements (GetValue and SetValue) with vector instructions, load contiguous blocks, and in Triton compare in float32.",
                "库中的 kernel：改写为对整个张量的运算，例如用 torch.where 或 masked_fill 代替按下标赋值。自定义 kernel：用矢量指令代替逐元素循环（GetValue、SetValue），按连续的块搬运；Triton 中先转为 float32 再比较。",
            ),
            Self::LaunchBound => Phrase(
                "Give each call more data, or fuse it with its neighbours. Tuning its code gains little at this size.",
                "增大单次调用的数据量，或与相邻算子融合。在这个规模下调优 kernel 本身收益很小。",
            ),
            Self::WholeFilter => Phrase(
                "Compute it as a linear layer, which gives the same result: F.linear(x.flatten(1), conv.weight.flatten(1), conv.bias), if the convolution has no padding and one group.",
                "改用结果相同的线性层：F.linear(x.flatten(1), conv.weight.flatten(1), conv.bias)（适用于无 padding、不分组的卷积）。",
            ),
            Self::PaddedChannels => Phrase(
                "Move pixels into channels before it (pixel_unshuffle, with the weights rearranged to match). If its stride equals its filter, reshape to patches and use a linear layer.",
                "先把像素折叠到通道维（pixel_unshuffle，并相应重排权重）。若 stride 等于卷积核大小，可切成 patch 后改用线性层。",
            ),
            Self::ManyBlocks => Phrase(
                "Launch about one block for each core, and loop over larger tiles inside it. In Triton, raise the block sizes, and size the grid by the device's num_aicore or num_vectorcore.",
                "每个核只启动约一个 block，在 block 内循环处理更大的分块。Triton 中请增大 BLOCK 大小，并按设备属性 num_aicore 或 num_vectorcore 设置 grid。",
            ),
            Self::FewBlocks => Phrase(
                "In your own kernel, split the work into a multiple of the core count (GetCoreNumAic, GetCoreNumAiv). For a library kernel, enlarge the dimension that it splits.",
                "自定义 kernel 请把任务切分为核数（GetCoreNumAic、GetCoreNumAiv）的整数倍；库中的 kernel 可增大其切分的那一维。",
            ),
            Self::Imbalance => Phrase(
                "Change the tiling so that every core gets an equal share, and spread the remainder over all of them.",
                "调整 tiling，使每个核分到的任务量相同，并把尾块均摊到各核。",
            ),
            Self::Unaligned => Phrase(
                "Pad that dimension: a matrix's rows to a multiple of 512 bytes (256 elements in half precision), a head to a multiple of 16, a sequence to a multiple of 128.",
                "补齐该维度：矩阵的行长补到 512 字节的整数倍（半精度即 256 个元素），head 维度补到 16 的整数倍，序列长度补到 128 的整数倍。",
            ),
            Self::Reloading => Phrase(
                "In your own kernel, use larger tiles, keep what is reused on the chip, and load contiguous rows of 512 bytes or more. For a library kernel, make the last dimension long and contiguous, or merge small calls into one.",
                "自定义 kernel 请增大分块，把重复使用的数据留在片上，并按 512 字节以上的连续行搬运；库中的 kernel 可让最后一维更长且连续，或把多次小调用合并为一次。",
            ),
            Self::SmallTransfers => Phrase(
                "Move more with each DataCopy: larger tiles, or one strided copy in place of a loop over rows.",
                "增大单次 DataCopy 的数据量：使用更大的分块，或用一次带 stride 的搬运代替逐行循环。",
            ),
            Self::WastedCube => Phrase(
                "Make each dimension and tile a multiple of 16. For causal attention, pass sparse_mode with the compressed mask, so that masked tiles are skipped.",
                "让各维度和分块都是 16 的整数倍。因果 attention 请传入 sparse_mode 和压缩后的 mask，以跳过被遮蔽的分块。",
            ),
            Self::IdlePipes => Phrase(
                "In your own kernel, overlap copies with arithmetic by double buffering; `simulator-insight` shows what each pipe waits for. For a library kernel, try larger or aligned shapes and a newer CANN.",
                "自定义 kernel 可用 double buffer 让搬运与计算重叠，`simulator-insight` 能显示每条流水在等什么；库中的 kernel 可尝试更大或对齐的 shape，以及更新的 CANN。",
            ),
            Self::BankConflicts => Phrase(
                "Shift the operands' addresses in the unified buffer, or change the block stride, so that one instruction's operands lie in different banks.",
                "调整操作数在 UB 中的地址或 block stride，使同一条指令的操作数落在不同的 bank。",
            ),
            Self::BelowRoof => Phrase(
                "Try larger and aligned dimensions, and batch small products together.",
                "尝试增大并对齐各维度，把小矩阵乘合并成批。",
            ),
        }
    }
}

impl Judgement {
    /// For its faults. Without any, what would still make it faster.
    pub fn cures(&self) -> Vec<Phrase> {
        if !self.faults.is_empty() {
            return self.faults.iter().map(|fault| fault.cure()).collect();
        }
        Vec::from_iter(match self.limit {
            KernelLimit::Cube => Some(Phrase(
                "It gets faster with less arithmetic: a narrower type, or less recomputation.",
                "要更快只能减少计算量：改用更窄的数据类型，或减少重计算。",
            )),
            KernelLimit::Memory => Some(Phrase(
                "It gets faster with fewer bytes: fuse it with its neighbours, or use a narrower type.",
                "要更快需减少访存量：与相邻算子融合，或改用更窄的数据类型。",
            )),
            KernelLimit::Vector => Some(Phrase(
                "It gets faster with fewer vector instructions: fewer casts and copies, full-width operations, or half precision.",
                "要更快需减少矢量指令：去掉多余的类型转换和拷贝，用满矢量宽度，或改用半精度。",
            )),
            _ => None,
        })
    }
}
