use super::host_stalls::cpu_rows;
use super::prelude::*;

pub const CHECK: Check = Check {
    family: Family::Schedule,
    category: Phrase("CPU Fallback", "算子回退到 CPU"),
    summary: Phrase(
        "Operators that have no kernel for the device, and run on the CPU",
        "没有设备侧 kernel、回退到 CPU 执行的算子",
    ),
    doc: Phrase(
        "Looks for operators that call `aten::_to_cpu`, as PyTorch's fallback does. Such an operator waits for the device, copies its inputs to the host, computes there and copies back. The fix removes all that; it is generous, as a kernel for the device takes time too.",
        "查找调用了 `aten::_to_cpu` 的算子，这是 PyTorch 回退机制的特征。这类算子先等待设备，把输入拷到 Host，在 CPU 上计算后再拷回。优化即去掉整个过程；由于设备侧 kernel 同样耗时，该估计偏乐观。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

const USE_TORCHVISION_NPU: Phrase = Phrase(
    "Install torchvision_npu and import it after torch_npu: it has NPU kernels for nms, roi_align, roi_pool and deform_conv2d.",
    "请安装 torchvision_npu 并在 torch_npu 之后导入：它提供 nms、roi_align、roi_pool 和 deform_conv2d 的 NPU 实现。",
);
const REPLACE: Phrase = Phrase(
    "Write it with operators that the device has, or see whether a newer release of the device's PyTorch plug-in has it.",
    "请改用设备支持的算子实现，或确认更新版本的 PyTorch 设备插件是否已支持它。",
);

fn run(cx: &Context) -> Drafts {
    cx.require_pytorch_operators()?;
    let items = cpu_rows(cx, &cx.analysis.cpu.fallbacks, HostTime::All);
    let Some(longest) = items.iter().max_by_key(|item| item.idle) else { return Ok(Vec::new()) };
    let name = longest.name.en.clone();
    let title = text!("{name} falls back to the CPU", "{name} 回退到 CPU 执行");
    let (calls, idle) = (cx.count_per_step(items.count()), cx.per_step(items.idle()));
    let detail = text!(
        "It has no kernel for the device, so its inputs are copied to the host and it runs there. Calls per step: {calls}, for which the device is idle for {idle}.",
        "它没有设备侧 kernel，因此输入被拷到 Host 并在 CPU 上计算。每个 step 调用 {calls} 次，设备因此空闲 {idle}。"
    );
    let is_vision =
        cx.is_torch_npu() && items.iter().any(|it| it.name.en.starts_with("torchvision::"));
    Draft::new(title, detail, items)
        .advise(is_vision.then_some(USE_TORCHVISION_NPU))
        .advise([REPLACE])
        .snippet(is_vision.then_some("import torch_npu\nimport torchvision_npu"))
        .triggered(true)
        .into_drafts()
}
