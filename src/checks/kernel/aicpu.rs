use super::prelude::*;
use crate::analysis::data_type;
use crate::model::{Core, Kernel};

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("AICPU Issues", "AICPU算子"),
    summary: Phrase("Kernels that fall back to the slow AI CPU", "回退到 AI CPU 执行的 kernel"),
    doc: Phrase(
        "Looks at kernels that ran on the AI CPU, other than those that drive collectives. Where an input has a data type that the AI Core version lacks, it is named as the likely cause. The fix removes the kernels' time. It also fires when one of them is long.",
        "检查在 AI CPU 上执行的 kernel（驱动集合通信的任务除外）。若某个输入的数据类型不被 AI Core 版本支持，会指出它是可能的原因。优化即去掉这些 kernel 的耗时。存在耗时较长的此类 kernel 时也会触发。",
    ),
    settings: &[LONG_KERNEL],
    sheet: Sheet::leading(&[
        ("op_name", Field::Name),
        ("op_type", Field::Fact("op_type")),
        ("task_duration", Field::MeanTime),
    ])
    .with_tensors(),
    run: Run::Rank(run),
};

const LONG_KERNEL: Setting = Setting {
    key: "long_kernel_us",
    default: 20.0,
    doc: Phrase("Fires if an AI CPU kernel lasts this long", "AI CPU kernel 耗时达到此值时触发"),
};

fn run(cx: &Context) -> Drafts {
    // A trace marks AI CPU tasks at any level, even where it does not tell the other cores apart.
    cx.require_kernel_details(|kernel| kernel.core != Core::Unknown)?;
    let mut items = Items::default();
    let (mut retype, mut reformulate) = (false, false);
    for (index, kernel) in cx.analysis.kernels().filter(|(_, kernel)| kernel.core == Core::AiCpu) {
        let site = kernel.task.launch.origin().map(|origin| cx.analysis.origins.site(origin));
        let item = cx.kernel_row_by(&mut items, (kernel.task.name, kernel.inputs, site), index);
        item.remove(Part::Kernel(index));
        if item.count == 1 {
            let op_type = bare_type(cx, kernel);
            let mut types = cx.profile.text(kernel.inputs.types).split(';').map(data_type);
            let unsupported = types.find(|name| !runs_on_ai_core(&op_type, name));
            retype |= unsupported.is_some();
            reformulate |=
                ["index", "indexput", "indexputv2", "nonzero"].contains(&op_type.as_str());
            item.fact("likely_cause", unsupported);
        }
    }
    let (count, time) = (cx.count_per_step(items.count()), cx.per_step(items.time()));
    let long = items.longest() >= cx.time_setting(&LONG_KERNEL);
    let detail = text!(
        "Kernels on the AI CPU per step: {count}, taking {time}.",
        "每个 step 有 {count} 个 kernel 在 AI CPU 上执行，共 {time}。"
    );
    let advice = [retype.then_some(RETYPE), reformulate.then_some(USE_MASKS), Some(REWRITE)];
    let title = Phrase(
        "Kernels run on the AI CPU and not on the AI Core",
        "部分 kernel 在 AI CPU 而非 AI Core 上执行",
    );
    Draft::new(title, detail, items)
        .advise(advice.into_iter().flatten())
        .triggered(long)
        .into_drafts()
}

const RETYPE: Phrase = Phrase(
    "Convert the inputs to float32, float16 or int32 first; the evidence names the data type that the AI Core lacks.",
    "先把输入转换为 float32、float16 或 int32；证据中列出了 AI Core 不支持的数据类型。",
);
const USE_MASKS: Phrase = Phrase(
    "Replace indexing by masks or positions with arithmetic of fixed shape, such as where, masked_fill or a product with the mask.",
    "把按掩码或下标取值改写为固定 shape 的计算，例如 where、masked_fill 或与掩码相乘。",
);
const REWRITE: Phrase = Phrase(
    "Express the computation with operators that have an AI Core kernel, or try a newer CANN, which has more of them.",
    "改用具有 AI Core 实现的算子来表达该计算，或升级 CANN 以获得更多 AI Core 算子。",
);

fn bare_type(cx: &Context, kernel: &Kernel) -> String {
    cx.profile.type_or_name(kernel).rsplit('_').next().unwrap_or_default().to_lowercase()
}

/// Some operators take doubles on the AI Core, but one that is on the AI CPU with them evidently
/// does not, so float64 is in no list.
fn runs_on_ai_core(op_type: &str, data_type: &str) -> bool {
    const EVERYWHERE: [&str; 8] =
        ["", "undefined", "float32", "float16", "bfloat16", "bool", "int32", "uint8"];
    let further: &[&str] = match op_type {
        "cast" => &["uint32", "int64", "uint64"],
        "tensorequal" => &["int8"],
        "equal" => &["int8", "int64"],
        "mul" => &["int8", "int64", "complex64"],
        _ => &["int8", "int16", "int64", "complex64", "complex128"],
    };
    EVERYWHERE.contains(&data_type) || further.contains(&data_type)
}
