use super::host_stalls::Stalls;
use super::prelude::*;
use crate::analysis::Segment;
use crate::model::Layer;

pub const CHECK: Check = Check {
    family: Family::Schedule,
    category: Phrase("Recompilation", "重新编译"),
    summary: Phrase(
        "Triton or torch.compile compiles after warm-up",
        "预热之后 Triton 或 torch.compile 仍在编译",
    ),
    doc: Phrase(
        "Looks for the frames of Triton's compiler and autotuner, and for the frames and annotations of `torch.compile`'s, in the steps that count. `host.compilers` in the configuration file names more. Triton shows only in a capture with Python stacks. The fix removes the compiling.",
        "在计入统计的 step 中查找 Triton 编译器和自动调优的调用栈帧，以及 `torch.compile` 的栈帧和标注；可在配置文件的 `host.compilers` 中补充。只有采集了 Python 调用栈才能看到 Triton 的编译。优化即去掉这些编译。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

const SPECIALISE_LESS: Phrase = Phrase(
    "Triton compiles a kernel anew for each value of a tl.constexpr argument, and when an integer is 1 or a multiple of 16. Pass sizes that vary, such as the batch size, as plain arguments, and list them in do_not_specialize.",
    "tl.constexpr 参数每取一个新值，或整数参数变为 1、变为 16 的倍数时，Triton 都会重新编译 kernel。请把 batch size 等会变化的大小作为普通参数传入，并列入 do_not_specialize。",
);
const TUNE_LESS: Phrase = Phrase(
    "The autotuner runs again for each new value of its key. Take sizes that vary out of the key, or round them.",
    "key 每出现一个新值，自动调优都会重新执行。请把会变化的大小移出 key，或先取整。",
);
const FIND_GUARD: Phrase = Phrase(
    "Run with TORCH_LOGS=recompiles to see which guard fails. Mark the sizes that vary with torch._dynamo.mark_dynamic, or pad them to a few values.",
    "设置 TORCH_LOGS=recompiles 可查看是哪个 guard 失效。请用 torch._dynamo.mark_dynamic 标记会变化的维度，或把它们 padding 到少数几个取值。",
);
const WARM_UP: Phrase = Phrase(
    "Run each variant once at start-up, so that it is compiled before it is needed.",
    "在启动阶段把每种情况都执行一遍，使其在用到之前完成编译。",
);

pub(super) fn is_just_in_time(cx: &Context, call: &Segment) -> bool {
    cx.analysis.host.is_compiler(cx.profile.host.event(call.event).name)
}

fn run(cx: &Context) -> Drafts {
    cx.require_host()?;
    let calls = Stalls::only(cx, Cause::IdleCompile, |call| is_just_in_time(cx, call));
    cx.require_data(
        !calls.calls.is_empty() || cx.profile.host.has(Layer::Python),
        Missing::Stacks,
    )?;
    let advice = calls.items.advice_by_time(|call| match &call.name.en {
        name if name.contains("autotun") => TUNE_LESS,
        name if name.contains("triton/") => SPECIALISE_LESS,
        name if name.contains("dynamo") => FIND_GUARD,
        _ => WARM_UP,
    });
    let title = match advice.first() {
        Some(&(SPECIALISE_LESS | TUNE_LESS)) => {
            Phrase("Triton compiles kernels inside the step", "Triton 在 step 内编译 kernel")
        }
        Some(&FIND_GUARD) => Phrase(
            "torch.compile compiles again inside the step",
            "torch.compile 在 step 内重新编译",
        ),
        _ => Phrase("Kernels are compiled inside the step", "step 内发生 kernel 编译"),
    };
    let (count, longest, all) = (calls.items.count(), calls.items.longest(), calls.items.time());
    let times = crate::base::text::counted(count, "time");
    let detail = text!(
        "The host compiles {times} in the steps that count, for up to {longest} at a time and {all} in all.",
        "计入统计的 step 中 Host 共编译 {count} 次，单次最长 {longest}，合计 {all}。"
    );
    let warm_up = (!advice.contains(&WARM_UP)).then_some(WARM_UP);
    calls.draft(title, detail).advise(advice).advise(warm_up).triggered(true).into_drafts()
}
