//! From the judgement of kernels to drafts. Each kernel is in the draft of its first fault only.

use indexmap::IndexMap;

use super::prelude::*;
use crate::analysis::{Fault, KernelShape, Pipe, PipeColumns, function_name};
use crate::base::stats::round_to;
use crate::base::text::clip;
use crate::checks::Priority;

/// A fault that cannot be priced is worth a priority from this share of the step.
const LARGE_SHARE: f64 = 0.2;
const NAME_LENGTH: usize = 48;

/// The Python tool's sheet for its three checks on kinds of kernel.
pub const SHEET_BY_STANDING: Sheet =
    Sheet::leading(&[("Type", Field::Fact("standing")), ("Description", Field::Name)]);

pub fn require_pipes(cx: &Context) -> Result<(), Skipped> {
    cx.require_npu()?;
    cx.require_kernels()?;
    cx.require_data(PipeColumns::of(cx.profile).is_some(), Missing::PipeCounters)
}

pub fn shapes<'a>(cx: &Context<'a>) -> &'a [KernelShape] {
    &cx.analysis.kernel_shapes(cx.config).all
}

/// A draft for each of `faults` that some selected kernel has as its first.
pub fn drafts(
    cx: &Context,
    faults: &[Fault],
    selected: impl Fn(&KernelShape) -> bool,
) -> Vec<Draft> {
    let mut by_fault: IndexMap<Fault, Vec<&KernelShape>> = IndexMap::new();
    for shape in shapes(cx) {
        let first = shape.judgement.faults.first().filter(|it| faults.contains(it));
        if let Some(&fault) = first.filter(|_| selected(shape)) {
            by_fault.entry(fault).or_default().push(shape);
        }
    }
    by_fault.into_iter().map(|(fault, shapes)| draft(cx, fault, &shapes)).collect()
}

fn draft(cx: &Context, fault: Fault, shapes: &[&KernelShape]) -> Draft {
    let gain = |it: &KernelShape| it.judgement.gain(&it.measured);
    let weight = |it: &&&KernelShape| (it.time().scaled(gain(it).unwrap_or(0.0)), it.time());
    let worst = shapes.iter().rev().max_by_key(weight).unwrap_or(&shapes[0]);
    let item = |shape: &&KernelShape| {
        let mut item = row(cx, shape);
        if let Some(share) = gain(shape) {
            shape.calls.iter().for_each(|call| item.shorten(Part::Kernel(call.kernel), share));
        }
        item.fact("standing", if fault == Fault::Unaligned { "unaligned" } else { "headroom" });
        item
    };
    let (problem, name) = (Text::from(fault.label()), short_label(cx, worst));
    let title = text!("{problem}: {name}", "{problem}：{name}", problem);
    let (each, why) = (worst.measured.time, worst.judgement.why(&worst.measured));
    let mut detail = text!("A call of {name} takes {each}.", "{name} 单次耗时 {each}。").then(why);
    if let Some(target) = worst.judgement.target.filter(|_| fault != Fault::LaunchBound) {
        detail = detail.then(text!(
            "The saving assumes {target} a call, which is the best case.",
            "收益按单次 {target} 估算，这是最理想的情况。"
        ));
    }
    if shapes.len() > 1 {
        let count = shapes.len();
        let time = cx.per_step(shapes.iter().map(|it| it.time()).sum());
        detail = detail.then(text!(
            "{count} kernels or shapes have this fault, and take {time} per step.",
            "共有 {count} 种 kernel 或 shape 存在此问题，每个 step 耗时 {time}。"
        ));
    }
    let unpriced = shapes.iter().filter(|it| gain(it).is_none()).map(|it| it.time()).sum();
    let is_large = cx.share(unpriced) >= LARGE_SHARE && fault != Fault::Unaligned;
    let draft = Draft::new(title, detail, shapes.iter().map(item)).advise(worst.judgement.cures());
    Draft {
        least_priority: Some(if is_large { Priority::Medium } else { Priority::Info }),
        ..draft
    }
}

pub fn short_label(cx: &Context, shape: &KernelShape) -> String {
    clip(&function_name(&shape.label(cx.profile)), NAME_LENGTH)
}

/// A row of evidence, without a fix.
pub fn row(cx: &Context, shape: &KernelShape) -> Item {
    let KernelShape { measured, judgement, calls, .. } = shape;
    let mut rows = Items::default();
    calls.iter().for_each(|call| _ = cx.kernel_row_by(&mut rows, (), call.kernel));
    let mut item = Item { time: shape.time(), ..rows.into_iter().next().unwrap_or_default() };
    let rounded = |value: Option<f64>, decimals| value.map(|it| round_to(it, decimals));
    let count = |count: u32| Some(count).filter(|&it| it > 0);
    item.fact("limit", judgement.limit.label().0)
        .fact("efficiency", rounded(judgement.efficiency, 3))
        .fact("tflops", rounded(measured.tflops(), 3))
        .fact("gb_per_s", rounded(measured.gb_per_s(), 1))
        .fact(
            "flops_per_byte",
            rounded(measured.work.as_ref().and_then(|it| it.flops_per_byte()), 1),
        )
        .fact("roof_tflops", rounded(judgement.roof.tflops.map(|it| it.value), 3))
        .fact("roof_gb_per_s", rounded(judgement.roof.gb_per_s.map(|it| it.value), 1))
        .fact("block_dim", count(measured.blocks))
        .fact("mix_block_dim", count(cx.profile.device.kernels[shape.typical].mix_blocks))
        .fact("cores", judgement.cores.map(|it| it.value));
    if let Some(pipes) = measured.pipes {
        let (pipe, ratio) = pipes.busiest();
        item.fact("busiest_pipe", pipe.name()).fact("busiest_ratio", round_to(ratio, 3));
        for pipe in Pipe::ALL.into_iter().filter(|&pipe| pipes.ratio(pipe) > 0.0) {
            item.fact(pipe.column(), round_to(pipes.ratio(pipe), 3));
        }
    }
    item
}
