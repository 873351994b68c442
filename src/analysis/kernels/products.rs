//! The work of matrix products, convolutions and attention.

use rustc_hash::FxHashMap;

use super::tensors::{Tensor, product, total_bytes};
use super::work::{ShapeFlaw, Work};

/// Loads are fastest from rows of a multiple of this many bytes.
const ROW_BYTES: f64 = 512.0;

pub fn matmul(name: &str, inputs: &[Tensor], outputs: &[Tensor]) -> Option<Work> {
    let [left, right, rest @ ..] = inputs else { return None };
    // Some custom kernels list their result as one more input.
    let result = outputs.first().or(rest.last())?;
    let ([left_batch, height, width], [right_batch, down, across], [batch, rows, columns]) =
        (left.matrices()?, right.matrices()?, result.matrices()?);
    // Eight 4-bit numbers are stored as one of 32 bits.
    let packing = |operand: &Tensor| if operand.data_type == "int32" { 8.0 } else { 1.0 };
    let is_grouped = name.contains("group");
    let products = if is_grouped && right_batch > 1.0 {
        // Each row meets the weights of one group.
        left_batch * height * down * across * packing(right)
    } else {
        let is_tiled = [left, right, result].iter().any(|it| it.is_fractal());
        let is_alike = |a: f64, b: f64| a == b || is_tiled && (a - b).abs() < 32.0;
        let other = |known: f64, sides: [f64; 2]| {
            let nearer = usize::from((sides[1] - known).abs() <= (sides[0] - known).abs());
            is_alike(sides[nearer], known).then_some(sides[1 - nearer])
        };
        let depth = match packing(right) > 1.0 {
            true => other(rows, [width, height])? * packing(left),
            false => {
                let depth = other(columns, [down, across])?;
                // The left operand is less often padded.
                [width, height].into_iter().find(|&side| is_alike(side, depth))?.min(depth)
            }
        };
        let repeats = match () {
            // The gradient of grouped weights: each group has a part of the depth.
            () if is_grouped => 1.0,
            () if batch == 1.0 && left_batch == right_batch => left_batch,
            () => batch,
        };
        repeats * rows * columns * depth
    };
    let odd_row = [left, right].into_iter().filter(|it| !it.is_fractal()).find_map(|operand| {
        let row = *operand.dims.last()?;
        let bytes = row as f64 * operand.element_bytes();
        (bytes > ROW_BYTES && bytes % ROW_BYTES > 0.0).then_some(ShapeFlaw::Row(row))
    });
    Some(Work {
        data_type: if packing(left) > 1.0 { "int4".into() } else { left.data_type.clone() },
        flops: Some(2.0 * products),
        bytes: Some(total_bytes(inputs.iter().chain(outputs))),
        // The rows are a capacity, and a group without any is not read.
        is_upper_bound: is_grouped,
        flaw: odd_row,
        ..Work::default()
    })
}

/// The FLOPs of a product that gathers its rows from other ranks, or scatters its result to them.
pub fn fused_matmul(inputs: &[Tensor], outputs: &[Tensor]) -> Option<f64> {
    let [left, weights, ..] = inputs else { return None };
    let rows = |tensor: &Tensor| tensor.matrices().map(|[batch, rows, _]| batch * rows);
    let [groups, down, across] = weights.matrices().filter(|_| weights.data_type != "int32")?;
    (groups == 1.0).then_some(2.0 * rows(left)?.max(rows(outputs.first()?)?) * down * across)
}

/// The tensors behind those in a padded device format, as the capture's conversions show them.
#[derive(Default)]
pub struct Layouts(FxHashMap<(Vec<u64>, String), Option<Tensor>>);

impl Layouts {
    pub fn add_conversion(&mut self, from: &Tensor, to: &Tensor) {
        let (plain, padded) = if is_padded(to) { (from, to) } else { (to, from) };
        if is_padded(padded) && !is_padded(plain) {
            let known = self.0.entry((padded.dims.clone(), padded.format.clone()));
            // Tensors of several sizes may be padded to the same one.
            known.or_insert_with(|| Some(plain.clone())).take_if(|it| it.dims != plain.dims);
        }
    }

    fn plain<'a>(&'a self, tensor: &'a Tensor) -> &'a Tensor {
        let known = self.0.get(&(tensor.dims.clone(), tensor.format.clone()));
        known.and_then(Option::as_ref).unwrap_or(tensor)
    }
}

fn is_padded(tensor: &Tensor) -> bool {
    tensor.format.contains("C1HWC0") || tensor.format.starts_with("FRACTAL_Z")
}

/// A feature map's channels, and the positions of one sample.
fn feature_map(tensor: &Tensor) -> Option<(u64, f64)> {
    let channels = match (tensor.format.as_str(), &tensor.dims[..]) {
        ("NC1HWC0", &[_, c1, _, _, c0]) | ("NDC1HWC0", &[_, _, c1, _, _, c0]) => {
            c1.checked_mul(c0)?
        }
        ("NHWC" | "NDHWC", &[_, _, .., channels])
        | ("NCHW" | "NCDHW" | "NCL" | "ND", &[_, channels, _, ..]) => channels,
        _ => return None,
    };
    Some((channels, product(&tensor.dims[1..]) / channels as f64))
}

/// In each pass, every weight is used once for each position of the forward pass's output.
pub fn convolution(
    name: &str,
    inputs: &[Tensor],
    outputs: &[Tensor],
    layouts: &Layouts,
) -> Option<Work> {
    // The others are biases, and sizes given as tensors.
    let mut large = inputs.iter().filter(|it| it.dims.len() > 2);
    let (first, second, result) = (large.next()?, large.next()?, outputs.first()?);
    let is_forward = !name.contains("backprop") && !name.contains("transpose");
    let (input, weights, output) = match () {
        () if is_forward => (first, second, result),
        () if name.contains("backpropfilter") => (first, result, second),
        () if name.contains("backpropinput") => (result, first, second),
        () => (result, second, first),
    };
    let ((stored, area), (_, positions)) = (feature_map(input)?, feature_map(output)?);
    let (real, plain_weights) = (feature_map(layouts.plain(input))?.0, layouts.plain(weights));
    let is_unresolved = is_padded(plain_weights);
    let used = if is_unresolved { real as f64 / stored as f64 } else { 1.0 };
    let channels = [real, stored];
    let flaw = match () {
        () if is_forward && positions == 1.0 && area > 1.0 => {
            Some(ShapeFlaw::WholeFilter { channels })
        }
        () => (real <= stored / 2).then_some(ShapeFlaw::PaddedChannels { channels }),
    };
    Some(Work {
        data_type: first.data_type.clone(),
        flops: Some(2.0 * plain_weights.elements() * used * positions * output.dims[0] as f64),
        bytes: Some(total_bytes(inputs.iter().chain(outputs).map(|it| layouts.plain(it)))),
        is_upper_bound: is_unresolved,
        flaw,
        ..Work::default()
    })
}

/// The share of the scores that a causal mask leaves.
pub fn causal_share(queries: f64, keys: f64) -> f64 {
    if queries <= keys { 1.0 - queries / keys / 2.0 } else { keys / queries / 2.0 }
}

/// The backward pass has five matrix products to the forward pass's two.
pub const BACKWARD_ATTENTION: f64 = 2.5;

/// `None` for several packed sequences and for a paged cache, whose lengths no shape shows.
pub fn attention(name: &str, inputs: &[Tensor], outputs: &[Tensor]) -> Option<Work> {
    /// The side of the mask that stands for a triangle of any size.
    const COMPRESSED_MASK: u64 = 2048;
    const LARGEST_HEAD: u64 = 576;
    let [query, key, value, rest @ ..] = inputs else { return None };
    // Training keeps the softmax's statistics, as B,N,S,8. They tell the layout.
    let statistics = outputs.iter().chain(rest).find_map(|tensor| match tensor.dims[..] {
        [batch, heads, length, 8] if tensor.data_type == "float32" => Some([batch, heads, length]),
        _ => None,
    });
    // Packed tokens are T,N,D. They come with a list of the sequences' lengths.
    let lists = rest.iter().filter(|it| it.data_type == "int64" && it.dims.len() == 1);
    let sequences = lists.map(|it| it.dims[0]).max();
    let is_packed = statistics.is_none()
        && matches!(query.dims[..], [tokens, heads, size] if size <= LARGEST_HEAD
            && (sequences.is_some()
                || outputs.iter().chain(rest).any(|it| it.dims == [tokens, heads, 8])));
    let axis = match (statistics, &query.dims[..], &key.dims[..]) {
        (_, queries, keys) if is_packed => {
            let is_own =
                matches!(keys, &[tokens, _, size] if [tokens, size] == [queries[0], queries[2]]);
            (sequences == Some(1) && is_own).then_some(0)?
        }
        (Some([batch, _, length]), &[a, b, _], &[_, _, _]) => {
            usize::from([a, b] != [length, batch])
        }
        (Some([_, heads, length]), &[_, a, b, _], &[_, _, _, _]) => {
            1 + usize::from([a, b] == [heads, length])
        }
        // Early releases flatten the statistics. Then only a mask tells which axis is the sequence.
        (None, queries, keys) if name.starts_with("flashattentionscore") => {
            let fits = |axis: &usize| {
                let sides = queries.get(*axis).zip(keys.get(*axis)).filter(|(side, _)| **side > 1);
                sides.is_some_and(|(&a, &b)| rest.iter().any(|it| it.dims.ends_with(&[a, b])))
            };
            let axes = Vec::from_iter((0..queries.len().saturating_sub(1)).filter(fits));
            <[usize; 1]>::try_from(axes).ok()?[0]
        }
        (None, &[batch, _, _, _], &[same, a, b, _]) if batch == same => 1 + usize::from(b > a),
        (None, &[batch, _, hidden], &[same, _, _]) if batch == same && hidden > LARGEST_HEAD => 1,
        _ => return None,
    };
    let (queries, keys) = (query.dims[axis], key.dims[axis]);
    let is_mask = |it: &&Tensor| it.dims.len() >= 2 && it.element_bytes() == 1.0;
    let mask = rest.iter().find(is_mask).and_then(Tensor::matrices);
    // A mask that all samples share is no padding mask.
    let is_causal = mask.is_some_and(|mask| {
        [[queries, keys], [COMPRESSED_MASK; 2]]
            .iter()
            .any(|&[down, across]| mask == [1.0, down as f64, across as f64])
    });
    let share = if is_causal { causal_share(queries as f64, keys as f64) } else { 1.0 };
    let passes =
        if name.contains("grad") || name.contains("bwd") { BACKWARD_ATTENTION } else { 1.0 };
    let both_products = 2.0 * query.elements() * (1.0 + value.elements() / key.elements());
    let head_size = match (&query.dims[..], statistics) {
        (&[_, _, _, size], _) => Some(size),
        (&[_, _, size], _) if is_packed => Some(size),
        (&[_, _, hidden], Some([_, heads, _])) => hidden.checked_div(heads),
        _ => None,
    };
    let odd_length = (queries > 1 && queries % 128 != 0).then_some(queries);
    let odd_head = head_size.filter(|size| size % 16 != 0).map(ShapeFlaw::HeadSize);
    Some(Work {
        data_type: query.data_type.clone(),
        flops: Some(both_products * keys as f64 * share * passes),
        bytes: Some(total_bytes(inputs.iter().chain(outputs))),
        // In inference the keys are a cache, which may be partly empty.
        is_upper_bound: statistics.is_none() && !is_packed || mask.is_some() && !is_causal,
        flaw: odd_head.or(odd_length.map(ShapeFlaw::SequenceLength)),
        ..Work::default()
    })
}
