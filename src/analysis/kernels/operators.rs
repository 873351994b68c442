//! The work of a PyTorch operator, for captures whose kernels have no shapes, as on a GPU.

use super::products::{BACKWARD_ATTENTION, causal_share};
use super::tensors::{Tensor, product, tensors, total_bytes};
use super::work::{Work, Workload};
use crate::model::{Detail, Profile, Tensors};

/// `None` for an operator that is not known, or whose arguments were not recorded.
pub fn work(profile: &Profile, name: &str, detail: Detail) -> Option<Work> {
    /// By their number of operands. A further tensor is where the result goes.
    const ELEMENT_WISE: [&str; 3] = [
        "abs clamp clamp_min exp gelu neg relu rsqrt sigmoid silu sqrt tanh",
        "add div gelu_backward mul pow silu_backward sub threshold_backward",
        "addcdiv addcmul",
    ];
    let name = name.strip_prefix("aten::")?.trim_end_matches('_');
    let lists = Tensors { shapes: detail.shapes, types: detail.types, ..Tensors::default() };
    let all = tensors(profile, lists)?;
    let values: Vec<&str> = profile.text(detail.values).split(';').collect();
    let first = all.first()?;
    let (workload, flops, bytes) = match (name, &all[..]) {
        ("mm" | "bmm" | "_scaled_mm", [left, right, ..]) => matmul(left, right, 0.0)?,
        ("addmm" | "baddbmm", [bias, left, right, ..]) => matmul(left, right, bias.bytes())?,
        ("convolution", [input, weights, bias, ..]) => convolution(input, weights, bias, &values)?,
        ("convolution_backward", [output, input, weights, ..]) => {
            let mut wanted = values.get(10)?.split(',').map(|it| it.trim() == "True");
            let passes = usize::from(wanted.next()?) + usize::from(wanted.next()?);
            let is_transposed = *values.get(7)? == "True";
            let flops = positions(if is_transposed { input } else { output })? * weights.elements();
            let bytes = total_bytes([output, input, weights]);
            // With both gradients, each of the input and the weights is read and written.
            let again = if passes == 2 { total_bytes([input, weights]) } else { 0.0 };
            (Some(Workload::Convolution), 2.0 * flops * passes as f64, bytes + again)
        }
        ("_scaled_dot_product_flash_attention", [query, key, value, ..]) => {
            attention([query, key, value], values.get(4)?, false)?
        }
        ("_scaled_dot_product_flash_attention_backward", [_, query, key, value, ..]) => {
            attention([query, key, value], values.get(11)?, true)?
        }
        ("copy", [to, from, ..]) => (None, 0.0, to.bytes() + from.bytes()),
        ("sum" | "mean", _) => (None, first.elements(), first.bytes()),
        _ => {
            let last = ELEMENT_WISE.iter().position(|names| names.split(' ').any(|it| it == name));
            let operands = all.get(..=last?)?;
            let shaped = operands.iter().filter(|it| !it.dims.is_empty());
            let (elements, width) =
                (broadcast(operands), shaped.map(Tensor::element_bytes).fold(0.0, f64::max));
            (None, elements, total_bytes(operands) + elements * width)
        }
    };
    let operand = if name.contains("add") && workload.is_some() { &all[1] } else { first };
    let (flops, bytes, data_type) = (Some(flops), Some(bytes), operand.data_type.clone());
    Some(Work { workload, data_type, flops, bytes, ..Work::default() }.usable())
}

/// The kind of work, its FLOPs and its bytes.
type Count = (Option<Workload>, f64, f64);

fn matmul(left: &Tensor, right: &Tensor, bias_bytes: f64) -> Option<Count> {
    let ([batch, rows, depth], [_, _, columns]) = (left.matrices()?, right.matrices()?);
    // A product of 8-bit operands is written in at least 16 bits.
    let result = batch * rows * columns * left.element_bytes().max(2.0);
    let bytes = total_bytes([left, right]) + bias_bytes + result;
    Some((Some(Workload::Matmul), 2.0 * batch * rows * columns * depth, bytes))
}

/// Of all samples together.
fn positions(map: &Tensor) -> Option<f64> {
    Some(map.elements() / *map.dims.get(1)? as f64)
}

fn convolution(input: &Tensor, weights: &Tensor, bias: &Tensor, values: &[&str]) -> Option<Count> {
    // One value may stand for every axis.
    let value = |argument: usize, axis: usize| {
        values.get(argument)?.split(',').take(axis + 1).last()?.trim().parse::<f64>().ok()
    };
    let is_transposed = *values.get(6)? == "True";
    let mut outputs = *input.dims.first()? as f64;
    for (axis, (&side, &filter)) in input.dims.iter().zip(&weights.dims).skip(2).enumerate() {
        let (stride, padding) = (value(3, axis)?, value(4, axis)?);
        let reach = value(5, axis)? * (filter as f64 - 1.0) + 1.0;
        outputs *= match is_transposed {
            true => (side as f64 - 1.0) * stride - 2.0 * padding + reach + value(7, axis)?,
            false => ((side as f64 + 2.0 * padding - reach) / stride).floor() + 1.0,
        };
    }
    let (uses, channels) = match is_transposed {
        true => (positions(input)?, *weights.dims.get(1)? as f64 * value(8, 0)?),
        false => (outputs, *weights.dims.first()? as f64),
    };
    let bytes = total_bytes([input, weights, bias]) + outputs * channels * input.element_bytes();
    Some((Some(Workload::Convolution), 2.0 * weights.elements() * uses, bytes))
}

fn attention([query, key, value]: [&Tensor; 3], causal: &str, backward: bool) -> Option<Count> {
    let ([_, queries, _], [_, keys, _]) = (query.matrices()?, key.matrices()?);
    let share = if causal == "True" { causal_share(queries, keys) } else { 1.0 };
    let flops = 4.0 * query.elements() * keys * share;
    let bytes = total_bytes([query, key, value, query]);
    let (flops, bytes) =
        if backward { (BACKWARD_ATTENTION * flops, 2.0 * bytes) } else { (flops, bytes) };
    Some((Some(Workload::Attention), flops, bytes))
}

/// The elements of the result of operands that are broadcast against one another.
fn broadcast(operands: &[Tensor]) -> f64 {
    let side = |axis| operands.iter().filter_map(|it| it.dims.iter().rev().nth(axis)).max();
    product(&Vec::from_iter((0..).map_while(side).copied()))
}
