//! The short name of a C++ kernel.

/// Templates that launch many different kernels, and what wraps the real one in their arguments.
const WRAPPERS: [&str; 13] = [
    "device_kernel",
    "Kernel",
    "Kernel2",
    "elementwise_kernel",
    "vectorized_elementwise_kernel",
    "unrolled_elementwise_kernel",
    "reduce_kernel",
    "multi_tensor_apply_kernel",
    "gpu_kernel_impl",
    "gpu_kernel_impl_nocast",
    "BinaryFunctor",
    "AUnaryFunctor",
    "BUnaryFunctor",
];

/// Without its namespace, template arguments and parameters. A wrapper goes by what it wraps.
pub fn function_name(name: &str) -> String {
    let plain = name.replace("(anonymous namespace)::", "");
    let (mut angles, mut brackets, mut outer) = (0, 0, String::new());
    for character in plain.chars() {
        match character {
            '(' if angles == 0 => break,
            '(' => brackets += 1,
            ')' => brackets -= 1,
            '<' if brackets == 0 => angles += 1,
            '>' if brackets == 0 => angles -= 1,
            _ if angles == 0 => outer.push(character),
            _ => {}
        }
    }
    let function = outer.rsplit([':', ' ']).next();
    let Some(function) = function.filter(|it| name.contains(['<', '(']) && !it.is_empty()) else {
        return name.to_owned();
    };
    let is_real = |word: &&str| {
        let lower = word.to_lowercase();
        let has = |part: &&str| lower.contains(part);
        !WRAPPERS.contains(word)
            && (word.ends_with("Ops") || ["kernel", "functor", "attn", "gemm"].iter().any(has))
    };
    let paths = plain.split(|it: char| !it.is_alphanumeric() && !"_:".contains(it));
    let wrapped = paths.filter_map(last_name).find(is_real);
    wrapped.filter(|_| WRAPPERS.contains(&function)).unwrap_or(function).to_owned()
}

/// CUTLASS's users call every product `GemmKernel`, so its namespace tells them apart.
fn last_name(path: &str) -> Option<&str> {
    let kept = if path.ends_with("::GemmKernel") { 2 } else { 1 };
    path.rmatch_indices("::").nth(kept - 1).map_or(Some(path), |(at, _)| path.get(at + 2..))
}

#[test]
fn a_kernel_goes_by_the_function_that_does_its_work() {
    for (name, short) in [
        ("MatMulV2", "MatMulV2"),
        ("void cutlass::device_kernel<ns::fp8::GemmKernel>(P)", "fp8::GemmKernel"),
        ("void ns::(anonymous namespace)::scan<float, 2>(float*)", "scan"),
        ("std::enable_if<(((8)>(0)))&&ns::a<b>::c, void>::type ns::norm<b, 8>(b*)", "norm"),
        ("void cutlass::device_kernel<flash::FlashAttnBwd<flash::Loop<2> > >(P)", "FlashAttnBwd"),
        (
            "void at::native::vectorized_elementwise_kernel<4, at::native::AUnaryFunctor<float, \
             at::native::binary_internal::MulFunctor<float> > >(int)",
            "MulFunctor",
        ),
        ("void at::native::reduce_kernel<512, 1, ReduceOp<float, MeanOps<float> > >(R)", "MeanOps"),
        ("void at::native::elementwise_kernel<128, 4, Own>(int)", "elementwise_kernel"),
    ] {
        assert_eq!(function_name(name), short);
    }
}
