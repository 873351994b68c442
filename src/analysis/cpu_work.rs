//! Work that the CPU does in the device's place: its own collectives, and operators that fell back.

use super::HostActivity;
use crate::base::intervals::{Intervals, overlapping};
use crate::base::time::{Nanos, Span};
use crate::model::{EventId, Layer, Profile, ThreadId};

#[derive(Clone, Copy)]
pub struct CpuCall {
    pub event: EventId,
    /// Where the program asked for it.
    pub caller: Option<EventId>,
    /// The program's thread, and the time for which it is held up.
    pub thread: ThreadId,
    pub held: Span,
}

#[derive(Default)]
pub struct CpuWork {
    /// Only those that the program waits for.
    pub collectives: Vec<CpuCall>,
    pub fallbacks: Vec<CpuCall>,
    /// The time for which they hold the program up.
    pub held: Intervals,
}

impl CpuWork {
    pub(super) fn of(profile: &Profile, activity: &HostActivity) -> Self {
        let (host, Some(main)) = (&profile.host, activity.main) else { return Self::default() };
        let collectives =
            host.threads().flat_map(|thread| &activity.thread(thread).cpu_collectives);
        let collectives =
            Vec::from_iter(collectives.filter_map(|&it| awaited(profile, activity, main, it)));
        let threads = [main].into_iter().chain(activity.backward_threads().iter().copied());
        let markers = threads.flat_map(|thread| &activity.thread(thread).fallback_markers);
        let mut operators = Vec::from_iter(markers.filter_map(|&marker| host.parent(marker)));
        operators.retain(|&id| super::is_operator(profile.text(host.event(id).name)));
        operators.dedup();
        let fallbacks = Vec::from_iter(operators.into_iter().map(|event| CpuCall {
            event,
            caller: Some(event),
            thread: event.thread,
            held: host.event(event).span,
        }));
        let held = collectives.iter().chain(&fallbacks).map(|call| call.held).collect();
        Self { collectives, fallbacks, held }
    }
}

/// A collective runs on a thread of its own. The program waits for it if it runs no operator until
/// the collective ends, and either ran none since it began or goes on just then.
fn awaited(
    profile: &Profile,
    activity: &HostActivity,
    main: ThreadId,
    event: EventId,
) -> Option<CpuCall> {
    const WAKING: Nanos = Nanos(200_000);
    let (host, span) = (&profile.host, profile.host.event(event).span);
    let is_request = |id: EventId| profile.text(host.event(id).name).starts_with("c10d::");
    let dispatching = &activity.thread(main).dispatching;
    let others = overlapping(dispatching, span, |it| it.span).iter();
    let since = others.rev().find(|it| !is_request(it.event)).map_or(span.start, |it| it.span.end);
    let held = Span::new(since.max(span.start), span.end);
    let next = dispatching.get(dispatching.partition_point(|it| it.span.start < span.end));
    let resumes = next.is_some_and(|next| next.span.start - span.end <= WAKING);
    let last = host.last_started(main, Layer::Operator, span.start);
    let caller = last.and_then(|last| host.lineage(last).find(|&id| is_request(id)));
    // Without a request of its own, the program is idle for some other reason.
    let is_throughout = held.duration() >= span.duration().scaled(0.8) && caller.is_some();
    (!held.is_empty() && (resumes || is_throughout)).then_some(CpuCall {
        event,
        caller,
        thread: main,
        held,
    })
}
