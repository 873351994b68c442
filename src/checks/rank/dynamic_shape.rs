use super::prelude::*;
use crate::base::stats::ratio;
use crate::model::Layer;

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("Operator Dynamic Shape Issues", "动态shape算子"),
    summary: Phrase(
        "Host time spent on tiling and shape inference",
        "Host 侧用于 tiling 和 shape 推导的时间",
    ),
    doc: Phrase(
        "Reports the share of kernels whose shapes are resolved at run time. That is the normal state in eager mode and has no price in itself. The fix removes the host's tiling and shape inference calls.",
        "报告在运行时才确定 shape 的 kernel 占比。这在 eager 模式下属于正常现象，本身没有代价。优化即去掉 Host 上的 tiling 和 shape 推导调用。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

fn run(cx: &Context) -> Drafts {
    let host = &cx.profile.host;
    cx.require_more_than_launches()?;
    cx.require_npu()?;
    cx.require_kernels()?;
    if cx.profile.device.kernels.iter().all(|kernel| kernel.dynamic.is_none()) {
        cx.require_runtime_calls()?;
    }
    let resolves_shapes = cx.profile.names.tabulate(|name| {
        name.contains('@') && (name.ends_with("Tiling") || name.contains("InferShape"))
    });
    let (mut items, mut last) = (Items::default(), None);
    for (id, call) in
        host.events(Layer::Runtime).filter(|(_, call)| resolves_shapes[call.name.index()])
    {
        let nested = last.is_some_and(|(thread, span): (_, Span)| {
            thread == id.thread && span.contains(call.span.start)
        });
        if nested || !cx.analysis.steps.cover(call.span) {
            continue;
        }
        last = Some((id.thread, call.span));
        let item = items.row(call.name, || cx.call_item(call.name));
        item.record(call.span, Some(id));
        item.remove(Part::Host(id.thread, call.span, HostTime::All));
    }
    let states: Vec<bool> =
        cx.analysis.kernels().filter_map(|(_, kernel)| kernel.dynamic).collect();
    let dynamic =
        ratio(states.iter().filter(|&&dynamic| dynamic).count() as f64, states.len() as f64);
    if dynamic == 0.0 && items.count() == 0 {
        return Ok(Vec::new());
    }
    let (share, time) = (percent(dynamic), cx.per_step(items.time()));
    let stated = text!(
        "{share} of kernels have dynamic shapes, which is usual in eager mode.",
        "{share} 的 kernel 为动态 shape，这在 eager 模式下是常态。"
    );
    let timed = text!(
        "Tiling and shape inference take the host {time} per step.",
        "tiling 和 shape 推导每个 step 占用 Host {time}。"
    );
    let parts = [(!states.is_empty()).then_some(stated), (items.count() > 0).then_some(timed)];
    let detail = parts.into_iter().flatten().fold(Text::default(), Text::then);
    let title = Phrase("Shapes are resolved at run time", "shape 在运行时才确定");
    // A server's shapes follow its requests, so only their cost is worth a word.
    let draft = Draft::new(title, detail, items).triggered(!cx.is_server());
    if !draft.has_evidence() {
        return Ok(vec![draft]);
    }
    let advice = match cx.shapes_repeat() {
        true => Phrase(
            "The shapes are the same in every step, so a captured or compiled graph would resolve them only once.",
            "各 step 的 shape 相同，使用图模式后只需推导一次。",
        ),
        false => Phrase(
            "If shapes change from step to step, pad inputs to a few fixed sizes, so that tiling results are reused.",
            "若 shape 随 step 变化，请把输入补齐到少数几种固定尺寸，使 tiling 结果可以复用。",
        ),
    };
    draft.advise([advice]).into_drafts()
}
