use super::prelude::*;
use crate::model::Layer;

pub const CHECK: Check = Check {
    family: Family::Schedule,
    category: Phrase("SyncBatchNorm Issues", "SyncBatchNorm Issues"),
    summary: Phrase(
        "SyncBatchNorm makes the ranks meet in every layer",
        "SyncBatchNorm 使各 rank 在每一层都要同步",
    ),
    doc: Phrase(
        "Looks at `SyncBatchNorm` operators, forward and backward. The fix removes their time on the host, and the collectives that they launch. It also fires on the number of forward calls per step.",
        "检查前向和反向的 `SyncBatchNorm` 算子。优化即去掉它们在 Host 上的耗时，以及它们下发的通信算子。每个 step 的前向调用次数过多时也会触发。",
    ),
    settings: &[MANY_CALLS],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

const MANY_CALLS: Setting = Setting {
    key: "calls_per_step",
    default: 20.0,
    doc: Phrase(
        "Fires from this many forward calls per step",
        "每个 step 的前向调用次数达到此值时触发",
    ),
};

fn run(cx: &Context) -> Drafts {
    cx.require_operators()?;
    let host = &cx.profile.host;
    // Whether the name is that of the forward operator, if it is one of the two.
    let forward = cx.profile.names.tabulate(|name| {
        [("SyncBatchNorm", true), ("SyncBatchNormBackward", false)]
            .iter()
            .find(|(known, _)| name.eq_ignore_ascii_case(known))
            .map(|&(_, forward)| forward)
    });
    let (mut items, mut spans, mut forward_calls) = (Items::default(), Vec::new(), 0);
    for (id, event) in host.events(Layer::Operator) {
        let Some(is_forward) =
            forward[event.name.index()].filter(|_| cx.analysis.steps.cover(event.span))
        else {
            continue;
        };
        let item = items.row(event.name, || Item::named(cx.profile.text(event.name)));
        item.record(event.span, Some(id));
        item.remove(Part::Host(id.thread, event.span, HostTime::All));
        spans.push(event.span);
        forward_calls += usize::from(is_forward);
    }
    for (index, collective) in cx.analysis.collectives().filter(|_| !spans.is_empty()) {
        let Some(origin) = collective.task.launch.origin() else { continue };
        let mut around = cx.analysis.origins.operators(origin).map(|id| host.event(id).name);
        let Some(name) = around.find(|name| forward[name.index()].is_some()) else { continue };
        let item = items.row(name, || Item::named(cx.profile.text(name)));
        item.remove(Part::Transfer(index));
        item.remove(Part::Wait(index));
    }
    let (calls, time) = (cx.count_per_step(forward_calls), cx.per_step(items.time()));
    let detail = text!(
        "Forward calls per step: {calls}. With the backward pass they hold the host for {time}, and each waits for the slowest rank.",
        "每个 step 前向调用 {calls} 次，连同反向共占用 Host {time}，且每次都要等待最慢的 rank。"
    );
    Draft::new(Phrase("SyncBatchNorm synchronises the ranks in every layer", "SyncBatchNorm 在每一层同步各 rank"), detail, items)
        .advise([
            Phrase(
                "If each rank's batch is large enough for accuracy, use plain BatchNorm in place of SyncBatchNorm.",
                "如果单卡 batch 足以保证精度，请用普通 BatchNorm 代替 SyncBatchNorm。",
            ),
            Phrase(
                "Otherwise pack each layer's sum, sum of squares and count into one tensor, and reduce them in one collective.",
                "否则可把每层的和、平方和与样本数拼成一个张量，只做一次集合通信。",
            ),
        ])
        .triggered(calls >= cx.setting(&MANY_CALLS))
        .into_drafts()
}
