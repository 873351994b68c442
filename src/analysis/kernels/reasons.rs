//! A judgement in words, with the figures that it rests on.

use super::judgement::{Fault, Judgement, KernelLimit, Lack};
use super::measured::Measured;
use super::pipes::Pipe;
use super::work::ShapeFlaw;
use crate::base::stats::significant;
use crate::base::text::{Phrase, Text, counted, percent, text};
use crate::model::{Core, Missing, Profile};

impl KernelLimit {
    /// The English label is also its name in JSON.
    pub fn label(self) -> Phrase {
        match self {
            Self::Cube => Phrase("cube", "Cube"),
            Self::Vector => Phrase("vector", "Vector"),
            Self::Memory => Phrase("memory", "访存"),
            Self::Scalar => Phrase("scalar", "Scalar"),
            Self::Blocks => Phrase("blocks", "分核"),
            Self::Launch => Phrase("launch", "启动"),
            Self::Unknown => Phrase("unknown", "未知"),
        }
    }
}

impl Pipe {
    fn label(self) -> Phrase {
        match self {
            Self::Vec => Phrase("the vector unit", "Vector 单元"),
            Self::Mac => Phrase("the cube unit", "Cube 单元"),
            Self::Scalar => Phrase("the scalar unit", "Scalar 单元"),
            Self::Mte1 => Phrase("the pipe from L1 (mte1)", "L1 搬运流水（mte1）"),
            Self::Mte2 => Phrase("the load pipe (mte2)", "搬入流水（mte2）"),
            Self::Mte3 => Phrase("the store pipe (mte3)", "搬出流水（mte3）"),
            Self::Fixpipe => Phrase("the cube's store pipe (fixpipe)", "Cube 搬出流水（fixpipe）"),
        }
    }
}

/// `the load pipe (mte2), at 92%`.
fn busy((pipe, ratio): (Pipe, f64)) -> Text {
    let (pipe, ratio) = (Text::from(pipe.label()), percent(ratio));
    text!("{pipe}, at {ratio}", "{pipe}，占比 {ratio}", pipe)
}

impl Judgement {
    /// Its faults or its busiest pipe, then how near to its roof it is.
    pub fn why(&self, kernel: &Measured) -> Text {
        let faults = self.faults.iter().filter_map(|&fault| self.explain(fault, kernel));
        let busiest = kernel.pipes.filter(|_| self.faults.is_empty()).map(|pipes| {
            let pipe = busy(pipes.busiest_worker());
            text!("Its busiest pipe is {pipe}.", "最忙的是{pipe}。", pipe)
        });
        let on_dsa = (kernel.core == Core::Dsa)
            .then(|| Text::new("It runs on the random-number unit.", "它在随机数单元上执行。"));
        let lacks = self.lacks.iter().map(|lack| lack.sentence().into());
        let sentences = faults.chain(busiest).chain(on_dsa).chain(self.against_roof(kernel));
        sentences.chain(lacks).fold(Text::default(), Text::then)
    }

    /// A product is told in TFLOP/s, unless memory is its nearer roof by far.
    fn against_roof(&self, kernel: &Measured) -> Option<Text> {
        let (efficiency, is_bound) = (self.efficiency?, kernel.work.as_ref()?.is_upper_bound);
        let arithmetic = kernel.tflops().zip(self.roof.tflops);
        let ((rate, roof), unit) =
            match arithmetic.filter(|(it, roof)| 4.0 * it / roof.value >= efficiency) {
                Some(pair) => (pair, "TFLOP/s"),
                None => (kernel.gb_per_s().zip(self.roof.gb_per_s)?, "GB/s"),
            };
        let most = if is_bound { Text::new("at most ", "不超过") } else { Text::new("", "为") };
        let (rate, share, peak) =
            (significant(rate), percent(rate / roof.value), roof.amount(unit));
        Some(match roof.basis.is_lower_bound() {
            true => text!(
                "Its useful work is {most}{rate} {unit}, on a chip that can do {peak}.",
                "有效性能{most} {rate} {unit}，而芯片可达{peak}。",
                most,
                peak
            ),
            false => text!(
                "Its useful work is {most}{rate} {unit}, {share} of the chip's {peak}.",
                "有效性能{most} {rate} {unit}，是芯片峰值 {peak} 的 {share}。",
                most,
                peak
            ),
        })
    }

    fn explain(&self, fault: Fault, kernel: &Measured) -> Option<Text> {
        let ratio = |pipe| Some(percent(kernel.pipes?.ratio(pipe)));
        let (board, blocks) = (kernel.board.as_ref(), kernel.blocks);
        Some(match fault {
            Fault::AiCpu => text!("It runs on the AI CPU.", "它在 AI CPU 上执行。"),
            Fault::CubeUnused => {
                let pipe = busy(kernel.pipes?.busiest());
                text!(
                    "It multiplies matrices without the cube unit: the work is on {pipe}.",
                    "这是矩阵乘，却完全没有使用 Cube 单元：计算落在 {pipe}。",
                    pipe
                )
            }
            Fault::ScalarBound | Fault::WideType => {
                let (scalar, vector) = (ratio(Pipe::Scalar)?, ratio(Pipe::Vec)?);
                let name = kernel.work.as_ref().map_or("", |work| &work.data_type);
                let wide = text!(
                    "Its data is {name}, for which the vector unit lacks most instructions.",
                    "它的数据类型是 {name}，Vector 单元的多数指令不支持该类型。"
                );
                text!(
                    "The scalar unit is busy for {scalar} of its time and the vector unit for {vector}, so it works on one element at a time.",
                    "Scalar 单元占比 {scalar}，Vector 单元只有 {vector}，说明它在逐个元素处理。"
                )
                .then(if fault == Fault::WideType { wide } else { Text::default() })
            }
            Fault::LaunchBound => {
                let pipes = kernel.pipes?;
                let (time, work) =
                    (kernel.time, kernel.time.scaled(pipes.busiest_worker().1 * pipes.active));
                text!(
                    "No pipe works on data for more than {work} of its {time}; the rest is starting and waiting.",
                    "单次耗时 {time}，其中处理数据最久的流水也只用了 {work}，其余是启动和等待。"
                )
            }
            Fault::WholeFilter | Fault::PaddedChannels | Fault::Unaligned => {
                flaw(kernel.work.as_ref()?.flaw?)
            }
            Fault::ManyBlocks | Fault::FewBlocks => {
                let count = counted(blocks as usize, "block");
                let place = self.cores.map(|cores| {
                    let (en, zh) = (cores.amount("cores").en, cores.amount("个").zh);
                    Text::new(format!(" on {en}"), format!("（核数：{zh}）"))
                });
                let place = place.unwrap_or_default();
                match fault {
                    Fault::ManyBlocks => text!(
                        "It runs {count}{place}, and each is too small to repay its start and its loads.",
                        "它有 {blocks} 个 block{place}，每个 block 太小，抵不上自身的启动和搬运开销。",
                        place
                    ),
                    _ if self.cores.is_none_or(|it| {
                        it.basis.is_lower_bound() && it.value <= f64::from(blocks)
                    }) =>
                    {
                        text!(
                            "It runs only {count}. The capture does not show the chip's cores, but a server chip has 40 vector cores or more.",
                            "它只有 {blocks} 个 block。采集中没有芯片的核数，但服务器芯片至少有 40 个 Vector 核。"
                        )
                    }
                    _ => text!(
                        "It runs {count}{place}, which leaves cores idle.",
                        "它有 {blocks} 个 block{place}，部分核处于空闲。",
                        place
                    ),
                }
            }
            Fault::Imbalance => {
                let (block, times) = (board?.slowest_block.as_ref()?, board?.imbalance?);
                text!(
                    "Block {block} takes {times:.2} times as long as the mean block.",
                    "block {block} 的耗时是各 block 均值的 {times:.2} 倍。"
                )
                .then(
                    board?
                        .idle_blocks
                        .filter(|&idle| idle > 0)
                        .map(|idle| {
                            text!(
                                "Blocks with next to no work: {idle} of {blocks}.",
                                "{blocks} 个 block 中有 {idle} 个几乎没有任务。"
                            )
                        })
                        .unwrap_or_default(),
                )
            }
            Fault::Reloading => {
                let pipe = busy(kernel.pipes?.busiest_mover());
                match board.and_then(|it| it.l2_hit_share).map(percent) {
                    Some(hits) => text!(
                        "It waits for {pipe}, and {hits} of its reads hit the L2 cache: it loads the same bytes many times.",
                        "瓶颈在{pipe}，且 {hits} 的读请求命中 L2 cache：同一份数据被反复搬入。",
                        pipe
                    ),
                    None => text!(
                        "It waits for {pipe}, far longer than its tensors need: it moves the same bytes many times, or in small pieces.",
                        "瓶颈在{pipe}，远超搬运其张量所需的时间：同一份数据被反复搬运，或单次搬运量过小。",
                        pipe
                    ),
                }
            }
            Fault::SmallTransfers => {
                let (pipe, bytes) = (busy(kernel.pipes?.busiest_mover()), board?.bytes_per_load?);
                text!(
                    "It waits for {pipe}, and the mean load is only {bytes:.0} bytes.",
                    "瓶颈在{pipe}，平均每次搬入只有 {bytes:.0} 字节。",
                    pipe
                )
            }
            Fault::WastedCube => {
                let mac = ratio(Pipe::Mac)?;
                text!(
                    "The cube unit is busy for {mac} of its time, mostly with padding, masked tiles or work that its shapes do not show.",
                    "Cube 单元占比 {mac}，但多数用于填充数据、被遮蔽的分块或 shape 未体现的计算。"
                )
            }
            Fault::IdlePipes => {
                let pipe = busy(kernel.pipes?.busiest());
                text!(
                    "Its pipes wait for one another: the busiest is {pipe}.",
                    "各条流水互相等待：最忙的是{pipe}。",
                    pipe
                )
            }
            Fault::BankConflicts => {
                let share = percent(board?.conflict_share?);
                text!(
                    "Conflicts in the unified buffer take {share} of the vector cores' cycles.",
                    "UB 访问冲突占 Vector 核 cycle 的 {share}。"
                )
            }
            Fault::BelowRoof => text!("It is far below its roof.", "它远低于性能上限。"),
        })
    }
}

fn flaw(flaw: ShapeFlaw) -> Text {
    let padding = |[real, stored]: [u64; 2]| match real < stored {
        true => text!(
            "Its {real} input channels are padded to {stored}, and the padding is loaded and multiplied too.",
            "它的 {real} 个输入通道被填充到 {stored} 个，填充部分同样要搬运和计算。"
        ),
        false => Text::default(),
    };
    match flaw {
        ShapeFlaw::WholeFilter { channels } => text!(
            "Its filter covers its whole input, so it is a matrix product that runs as a convolution.",
            "卷积核覆盖整个输入，它实际上是以卷积方式执行的矩阵乘。"
        )
        .then(padding(channels)),
        ShapeFlaw::PaddedChannels { channels } => padding(channels),
        ShapeFlaw::Row(length) => text!(
            "An operand has rows of {length} elements, which is no multiple of 512 bytes and may slow its loads.",
            "有一个操作数的行长为 {length} 个元素，不是 512 字节的整数倍，可能拖慢搬运。"
        ),
        ShapeFlaw::HeadSize(size) => text!(
            "Its head size of {size} is no multiple of 16.",
            "head 维度 {size} 不是 16 的整数倍。"
        ),
        ShapeFlaw::SequenceLength(length) => text!(
            "Its sequence length of {length} is no multiple of 128.",
            "序列长度 {length} 不是 128 的整数倍。"
        ),
    }
}

impl Lack {
    /// What to capture or configure. `None` if nothing helps.
    pub fn remedy(self, profile: &Profile) -> Option<Text> {
        let has_shapes = || profile.device.kernels.iter().any(|it| !it.inputs.shapes.is_empty());
        // A library kernel has a type, and shapes wherever it has that.
        let is_custom =
            || profile.device.kernels.iter().all(|it| it.blocks > 0 && it.op_type.is_empty());
        let capture = |missing: Missing| {
            let (what, remedy) = (Text::from(missing.label()), profile.remedy(missing));
            text!("For {what}: {remedy}.", "{what}：{remedy}。", what, remedy)
        };
        Some(match self {
            Self::Count => return None,
            Self::Peak => text!(
                "For the chip's peak, set [chip] tflops and memory_gb_per_s in --config.",
                "芯片峰值：请在 --config 中设置 [chip] 的 tflops 和 memory_gb_per_s。"
            ),
            Self::Shapes if profile.info.is_gpu() => text!(
                "With record_shapes=True, the work of PyTorch's own products, convolutions and element-wise operators is counted, outside graphs.",
                "设置 record_shapes=True 后，可统计图模式之外 PyTorch 自带的矩阵乘、卷积和逐元素算子的计算量。"
            ),
            Self::Counters if profile.info.is_gpu() => return None,
            Self::Shapes if has_shapes() || is_custom() => text!(
                "For a custom kernel that reports no shapes, capture it with `msprof op`, which measures the bytes that it moves.",
                "未上报 shape 的自定义 kernel 可用 `msprof op` 采集，它会实测 kernel 的搬运量。"
            ),
            Self::Shapes => capture(Missing::KernelDetails),
            Self::Counters => capture(Missing::PipeCounters),
        })
    }

    fn sentence(self) -> Phrase {
        match self {
            Self::Shapes => Phrase(
                "It has no shapes, so its useful work is not known.",
                "它没有 shape 信息，无法得知有效计算量。",
            ),
            Self::Counters => Phrase("It has no pipe counters.", "它没有流水利用率计数器。"),
            Self::Count => Phrase(
                "Its shapes do not show how much work it does.",
                "从 shape 无法确定它的实际计算量。",
            ),
            Self::Peak => Phrase("The chip's peak is not known.", "芯片峰值未知。"),
        }
    }
}
