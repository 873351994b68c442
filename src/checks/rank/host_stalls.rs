//! Evidence for the checks on stalls of the host.

use rustc_hash::FxHashMap;

use super::prelude::*;
use crate::analysis::{CpuCall, Segment, Site};
use crate::model::{EventId, Layer, Name};

/// The calls of one cause, grouped by name and by where in the program they were made. The fix
/// removes them.
pub struct Stalls {
    pub items: Items<(Name, Site)>,
    /// In start order.
    pub calls: Vec<(Span, EventId)>,
}

impl Stalls {
    pub fn of(cx: &Context, cause: Cause) -> Self {
        Self::only(cx, cause, |_| true)
    }

    pub fn only(cx: &Context, cause: Cause, is_wanted: impl Fn(&Segment) -> bool) -> Self {
        let mut idle: FxHashMap<EventId, Nanos> = FxHashMap::default();
        for slice in cx.analysis.counted_idle().filter(|slice| slice.cause == cause) {
            slice.event.inspect(|&event| *idle.entry(event).or_default() += slice.span.duration());
        }
        let counted = cx
            .analysis
            .host
            .stalls(cause)
            .filter(|stall| cx.analysis.steps.cover(stall.span) && is_wanted(stall));
        let mut calls: Vec<(Span, EventId)> =
            counted.map(|stall| (stall.span, stall.event)).collect();
        calls.sort();
        let mut stalls = Self { items: Items::default(), calls };
        for (span, event) in stalls.calls.clone() {
            let item = stalls.row(cx, event);
            item.record(span, Some(event));
            item.idle += idle.remove(&event).unwrap_or_default();
            item.remove(Part::Host(event.thread, span, HostTime::Of(cause)));
        }
        stalls
    }

    pub fn row(&mut self, cx: &Context, call: EventId) -> &mut Item {
        let name = cx.profile.host.event(call).name;
        self.items.row((name, cx.analysis.origins.site(call)), || cx.call_item(name))
    }

    /// Whether some call lasts `slow`, and the calls leave the device idle.
    pub fn idles_device(&self, cx: &Context, slow: Nanos) -> bool {
        const NOTICEABLE: Nanos = Nanos(1_000_000);
        self.items.longest() >= slow && cx.per_step(self.items.idle()) >= NOTICEABLE
    }

    /// A sentence on how often the calls happen and how long they take.
    pub fn figures(&self, cx: &Context) -> Text {
        let (count, total) = (self.items.count(), self.items.time());
        let (calls, time, share) =
            (cx.count_per_step(count), cx.per_step(total), percent(cx.share(total)));
        let (mean, longest) = (total.per(count), self.items.longest());
        text!(
            "Calls per step: {calls}, taking {time} ({share} of the step); the mean is {mean} and the longest {longest}.",
            "每个 step 调用 {calls} 次，共 {time}（占 step 的 {share}）；平均 {mean}，最长 {longest}。"
        )
    }

    pub fn draft(self, title: Phrase, detail: Text) -> Draft {
        Draft::new(title, detail, self.items)
    }
}

/// A row for each name and place of these calls. The fix removes `removed` of what they hold up.
pub fn cpu_rows(cx: &Context, calls: &[CpuCall], removed: HostTime) -> Items<(Name, Site)> {
    let (analysis, mut items) = (cx.analysis, Items::default());
    for call in calls.iter().filter(|call| analysis.steps.cover(call.held)) {
        let name = cx.profile.host.event(call.event).name;
        let site = call.caller.map(|caller| analysis.origins.site(caller)).unwrap_or_default();
        let item = items.row((name, site), || cx.call_item(name));
        item.record(call.held, call.caller);
        item.idle += analysis.idle_within(call.held).map(|slice| slice.span.duration()).sum();
        item.remove(Part::Host(call.thread, call.held, removed));
    }
    items
}

/// The operator that covers most of a stall, or the Python function that holds it: whichever is
/// shorter.
pub fn covering_event(cx: &Context, stall: Span) -> Option<EventId> {
    let (host, origins) = (&cx.profile.host, &cx.analysis.origins);
    let blamed =
        cx.analysis.idle_within(stall).find_map(|slice| slice.event).map(|event| event.thread);
    let middle = stall.start + stall.duration().per(2);
    let covers =
        |id: &EventId| host.event(*id).span.clip(stall).duration() >= stall.duration().per(2);
    let candidates = |thread| {
        let operator = host.innermost_at(thread, Layer::Operator, middle);
        let function =
            origins.function_filling(thread, stall).filter(|it| it.layer == Layer::Python);
        let function = function.or_else(|| origins.function_holding(thread, stall));
        [function, operator.and_then(|it| host.lineage(it).find(covers))]
    };
    let threads = blamed.into_iter().chain(cx.analysis.host.main);
    threads.flat_map(candidates).flatten().min_by_key(|&id| host.event(id).span.duration())
}
