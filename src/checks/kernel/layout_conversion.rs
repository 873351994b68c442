use rustc_hash::FxHashMap;

use super::prelude::*;
use crate::analysis::data_type;
use crate::model::{Kernel, Name};

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Layout Conversion", "格式与类型转换"),
    summary: Phrase(
        "Kernels that only change a tensor's layout or type",
        "只改变张量排布或类型的 kernel",
    ),
    doc: Phrase(
        "Adds up TransData, Transpose and Cast kernels, and the copies that make a tensor contiguous, by the operator and the source line that cause them, and by the types and formats that they convert. Without stacks it groups them by shape. The fix removes their time, which assumes that all of them can be avoided; some casts are the price of mixed precision.",
        "按引发它们的算子、源码行以及转换前后的类型与格式，汇总 TransData、Transpose、Cast 以及使张量连续的拷贝 kernel；没有调用栈时按 shape 归类。优化即去掉它们的耗时，并假设全部可以避免；部分 Cast 是混合精度的必要代价。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Conversion {
    Format,
    /// One that a prebuilt operator makes of its own operands.
    InnerFormat,
    GpuFormat,
    Transpose,
    Cast,
    Contiguous,
}

impl Conversion {
    /// A kernel's name ends in its type, where the capture has no types.
    fn of_kernel(name: &str) -> Option<Self> {
        let last = name
            .rsplit(['_', '/'])
            .find(|word| word.starts_with(char::is_alphabetic))
            .unwrap_or(name);
        match last
            .trim_end_matches(|c: char| c.is_ascii_digit() || c == '-')
            .trim_end_matches("-op")
        {
            "TransData" | "TransDataSpecial" => Some(Self::Format),
            "Transpose" | "TransposeD" => Some(Self::Transpose),
            "Cast" => Some(Self::Cast),
            "ViewCopy" | "AsStrided" => Some(Self::Contiguous),
            _ => (name.contains("nchwToNhwc") || name.contains("nhwcToNchw"))
                .then_some(Self::GpuFormat),
        }
    }

    fn describe(self) -> (&'static str, Phrase) {
        match self {
            Self::Format => (
                "TransData",
                Phrase(
                    "TransData converts to and from the device's private formats. Keep a tensor in one format across neighbouring operators.",
                    "TransData 用于在私有格式与普通格式之间转换。请让张量在相邻算子之间保持同一格式。",
                ),
            ),
            Self::InnerFormat => (
                "TransData",
                Phrase(
                    "An aclnn operator converts its own operands to a private format and back. Try other shapes for it, above all a shorter or aligned last dimension, or an equivalent operator.",
                    "aclnn 算子在内部把操作数转换为私有格式再转回。可尝试调整其 shape（尤其是缩短或对齐最后一维），或改用等价的算子。",
                ),
            ),
            Self::GpuFormat => (
                "layout change",
                Phrase(
                    "Convolutions convert between NCHW and NHWC. Keep the model and its inputs in torch.channels_last.",
                    "卷积在 NCHW 与 NHWC 之间来回转换。请让模型和输入都使用 torch.channels_last。",
                ),
            ),
            Self::Transpose => (
                "Transpose",
                Phrase(
                    "Store tensors in the layout that their consumer wants, or tell the consumer the layout, as attention's input_layout does.",
                    "按使用方需要的排布存放张量，或把排布告知使用方，例如 attention 的 input_layout 参数。",
                ),
            ),
            Self::Cast => (
                "Cast",
                Phrase(
                    "Create tensors in the type that they are used in, and avoid round trips through float32 for large ones such as logits.",
                    "直接以使用时的类型创建张量，并避免 logits 等大张量在 float32 与低精度之间来回转换。",
                ),
            ),
            Self::Contiguous => (
                "contiguous copy",
                Phrase(
                    "A slice or transposed view is copied before use. Make it contiguous once and reuse it, or slice along the first dimension.",
                    "切片或转置得到的视图在使用前会被拷贝。可只做一次 contiguous 并复用，或沿第一维切片。",
                ),
            ),
        }
    }
}

fn run(cx: &Context) -> Drafts {
    cx.require_kernels()?;
    let (profile, origins) = (cx.profile, &cx.analysis.origins);
    let makes_contiguous = profile.names.tabulate(|name| {
        matches!(name, "aten::contiguous" | "contiguous_d_Transpose" | "contiguous_d_Slice")
    });
    let mut known: FxHashMap<Name, Option<Conversion>> = FxHashMap::default();
    let mut conversion_of = |kernel: &Kernel| {
        let name = kernel.op_type.or(kernel.task.name);
        let by_name =
            *known.entry(name).or_insert_with(|| Conversion::of_kernel(profile.text(name)));
        let is_inner = by_name == Some(Conversion::Format)
            && profile.text(kernel.task.name).starts_with("aclnn");
        is_inner.then_some(Conversion::InnerFormat).or(by_name).or_else(|| {
            let mut around = profile.host.lineage(kernel.task.launch.operator?);
            let copies = around.any(|id| makes_contiguous[profile.host.event(id).name.index()]);
            copies.then_some(Conversion::Contiguous)
        })
    };
    let mut items = Items::default();
    for (index, kernel) in cx.analysis.kernels() {
        let Some(conversion) = conversion_of(kernel) else { continue };
        let site =
            kernel.task.launch.origin().map(|origin| origins.site(origin)).unwrap_or_default();
        let shapes = site.source.is_empty().then_some(kernel.inputs.shapes);
        let direction = [kernel.inputs, kernel.outputs].map(|side| (side.types, side.formats));
        let item = cx.kernel_row_by(&mut items, (conversion, site, shapes, direction), index);
        item.remove(Part::Kernel(index));
        if item.count > 1 {
            continue;
        }
        if !site.operator.is_empty() {
            let (kind, operator) = (conversion.describe().0, origins.label(site.operator));
            item.name = text!("{kind} in {operator}", "{operator} 中的 {kind}");
        }
        let [from, to] = direction.map(|(types, _)| data_type(profile.text(types)));
        if conversion == Conversion::Cast && from != to {
            let name = &item.name;
            item.name = text!("{name}, {from} to {to}", "{name}，{from} 转 {to}", name);
        }
    }
    let mut kinds: indexmap::IndexMap<Conversion, Nanos> = indexmap::IndexMap::new();
    items.iter_mut().for_each(|(key, item)| *kinds.entry(key.0).or_default() += item.time);
    kinds.sort_by(|_, a, _, b| b.cmp(a));
    let mut by_label: indexmap::IndexMap<&str, Nanos> = indexmap::IndexMap::new();
    kinds.iter().for_each(|(kind, &time)| *by_label.entry(kind.describe().0).or_default() += time);
    let parts = by_label.iter().map(|(label, &time)| format!("{label} {}", cx.per_step(time)));
    let parts = Vec::from_iter(parts);
    let (count, parts) = (cx.count_per_step(items.count()), parts.join(", "));
    let detail = text!(
        "Conversion kernels per step: {count}; {parts}.",
        "每个 step 有 {count} 个转换 kernel：{parts}。"
    );
    let title =
        Phrase("Kernels spend time converting layouts and types", "格式与类型转换占用了设备时间");
    Draft::new(title, detail, items)
        .advise(kinds.keys().map(|kind| kind.describe().1))
        .snippet(
            (cx.is_torch_npu() && kinds.contains_key(&Conversion::Format)).then_some(NO_FORMATS),
        )
        .into_drafts()
}

const NO_FORMATS: &str = "# The default on Atlas A2 and A3; there, look for code that changes it.\ntorch_npu.npu.config.allow_internal_format = False";
