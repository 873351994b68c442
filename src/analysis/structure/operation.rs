//! The plain operation that a kernel is, whatever the device calls it.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operation {
    /// It changes a type or a layout, or copies.
    Move,
    Add,
    Sub,
    Mul,
    Div,
    Neg,
    Pow,
    Rsqrt,
    Exp,
    Cos,
    Sin,
    Mean,
    Sum,
    Max,
    Concat,
    Silu,
    Mask,
    Softmax,
    LogSoftmax,
    Fill,
    Zero,
    Gather,
    /// The last operation of Adam's update.
    Addcdiv,
    /// What else is done to all gradients or weights: norms, moments and lists of tensors.
    Update,
    BatchProduct,
    #[default]
    Other,
}

/// An Ascend operator's type without its version, then parts of a GPU kernel's name.
const SPELLINGS: [(Operation, &str, &str); 25] = [
    (
        Operation::Addcdiv,
        "addcdiv foreachaddcdivscalarlist foreachaddcdivscalar foreachaddcdivlist",
        "addcdiv",
    ),
    (
        Operation::Update,
        "lpnorm lpnormreduce lerp addcmul nonfinitecheck",
        "multi_tensor_apply lerp_ addcmul normtwoops",
    ),
    (
        Operation::Move,
        "cast slice stridedslice stridedsliced asstrided transpose tensormove split splitv splitvd broadcastto tile memset transdata",
        "copy_kernel",
    ),
    (Operation::Rsqrt, "rsqrt", "rsqrt_kernel"),
    (Operation::Pow, "pow pows square", "pow_tensor"),
    (Operation::Mean, "reducemean reducemeand", "meanops"),
    (Operation::Sum, "reducesum reducesumd", "sum_functor"),
    (Operation::Max, "argmaxwithvalue reducemax reducemaxd", "maxops"),
    (Operation::Add, "add adds", "functor_add functoronself_add"),
    (Operation::Sub, "sub subs", ""),
    (Operation::Mul, "mul muls", "mulfunctor"),
    (Operation::Div, "realdiv div", "divfunctor"),
    (Operation::Neg, "neg", "neg_kernel"),
    (Operation::Cos, "cos", "cos_kernel"),
    (Operation::Sin, "sin", "sin_kernel"),
    (Operation::Exp, "exp", "exp_kernel"),
    (Operation::Concat, "concat concatd", "catarraybatchedcopy"),
    (Operation::Silu, "swish silu", "silu_kernel"),
    (
        Operation::Mask,
        "maskedfill select maximum dropoutdomask dropout dsagenbitmask dsastatelessgenbitmask",
        "masked_fill dropout",
    ),
    (Operation::LogSoftmax, "logsoftmax logsoftmaxgrad", "logsoftmax"),
    (Operation::Softmax, "softmax softmaxgrad", "softmax_warp softmaxforward softmaxbackward"),
    (Operation::Fill, "fill fills oneslike", "fillfunctor"),
    (Operation::Zero, "zeroslike", ""),
    (Operation::Gather, "gather", "indexselect vectorized_gather_kernel"),
    (Operation::BatchProduct, "batchmatmul", ""),
];

impl Operation {
    pub fn of(op_type: &str, is_gpu: bool) -> Self {
        let name = op_type.to_lowercase();
        let unversioned = name.strip_suffix(|c: char| c.is_ascii_digit());
        let plain = unversioned.and_then(|it| it.strip_suffix('v')).unwrap_or(&name);
        let found = SPELLINGS.iter().find(|(_, types, fragments)| match is_gpu {
            true => fragments.split_whitespace().any(|it| name.contains(it)),
            false => types.split(' ').any(|it| it == plain),
        });
        match found {
            Some(&(operation, ..)) => operation,
            None if name.starts_with("foreach") => Self::Update,
            None => Self::Other,
        }
    }
}
