use super::host_stalls::Stalls;
use super::prelude::*;
use super::recompilation::is_just_in_time;
use crate::model::{EventId, Layer};

pub const CHECK: Check = Check {
    family: Family::Schedule,
    category: Phrase("Operator Dispatch Issues", "算子下发"),
    summary: Phrase("Operators go through online compilation", "算子经由在线编译路径下发"),
    doc: Phrase(
        "Looks at `aclopCompileAndExecute` calls. Even when the compiled kernel is cached, that path is far slower than a prebuilt operator, so the time spent compiling is shown apart from the time of the calls. The fix removes the calls; that is generous, as the replacement launch takes time too. It also fires on the number of calls per step.",
        "检查 `aclopCompileAndExecute` 调用。即使命中编译缓存，这条路径也远慢于预编译算子，因此真正的编译耗时与调用总耗时分开列出。优化即去掉这些调用；由于替代的下发方式同样耗时，该估计偏乐观。每个 step 的调用次数过多时也会触发。",
    ),
    settings: &[MANY_CALLS],
    sheet: Sheet::leading(&[
        ("Issues", Field::Constant("operator dispatch")),
        ("op name", Field::Name),
        ("counts", Field::Calls),
        ("total time", Field::Time),
    ]),
    run: Run::Rank(run),
};

const MANY_CALLS: Setting = Setting {
    key: "calls_per_step",
    default: 20.0,
    doc: Phrase("Fires from this many calls per step", "每个 step 的调用次数达到此值时触发"),
};

const USE_PREBUILT: Phrase = Phrase(
    "Turn off online compilation and private tensor formats before the first operator runs. On Atlas A2 and A3 both are off by default: there, look for code that turns them on, and replace operators that have no prebuilt version.",
    "请在第一个算子执行前关闭在线编译和私有格式。Atlas A2、A3 上二者默认关闭：此时请查找开启它们的代码，并替换没有预编译版本的算子。",
);
const SNIPPET: &str = "torch_npu.npu.set_compile_mode(jit_compile=False)\ntorch_npu.npu.config.allow_internal_format = False";
const USE_ACLNN: Phrase = Phrase(
    "Use the prebuilt aclnn operators in place of aclopCompileAndExecute, or turn off your framework's online compilation.",
    "请用预编译的 aclnn 算子代替 aclopCompileAndExecute，或关闭所用框架的在线编译。",
);
const WARM_UP: Phrase = Phrase(
    "A kernel is loaded when it first runs. Run every shape once before the steps that matter.",
    "kernel 在首次执行时加载。请在正式的 step 之前把每种 shape 都执行一遍。",
);

fn run(cx: &Context) -> Drafts {
    cx.require_runtime_calls()?;
    let calls = Stalls::only(cx, Cause::IdleCompile, |call| !is_just_in_time(cx, call));
    let compiles = cx.profile.names.tabulate(|name| name.ends_with("@opCompile"));
    let runtime_calls = |&(span, call): &(Span, EventId)| {
        cx.profile.host.starting_in(call.thread, Layer::Runtime, span).map(|(_, event)| event)
    };
    let inside = calls.calls.iter().flat_map(runtime_calls).filter(|it| compiles[it.name.index()]);
    let compiling: Nanos = inside.map(|event| event.span.duration()).sum();
    let mut detail = calls.figures(cx);
    if compiling.is_positive() {
        let compiling = cx.per_step(compiling);
        detail = detail.then(text!(
            "Compiling itself takes {compiling} of that.",
            "其中真正的编译耗时为 {compiling}。"
        ));
    }
    let many = cx.count_per_step(calls.items.count()) >= cx.setting(&MANY_CALLS);
    let online =
        Phrase("Operators are dispatched through the online compiler", "算子经由在线编译路径下发");
    let (title, advice) = match cx.profile.info.is_gpu() {
        true => (Phrase("Kernels are loaded inside the step", "step 内发生 kernel 加载"), WARM_UP),
        false => (online, if cx.is_torch_npu() { USE_PREBUILT } else { USE_ACLNN }),
    };
    let draft = calls.draft(title, detail).advise([advice]);
    draft.snippet(cx.is_torch_npu().then_some(SNIPPET)).triggered(many).into_drafts()
}
