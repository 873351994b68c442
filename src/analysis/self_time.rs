//! Which Python function holds a stretch of the host's time.

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::origin::Origins;
use super::scope::is_step_mark;
use crate::base::time::{Nanos, Span};
use crate::model::{EventId, Layer, ThreadId};

/// What has a function's self time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Holder {
    /// The innermost frame that is neither library code nor merely waits.
    Function(EventId),
    /// The engine's worker waits to be given a batch.
    Scheduler,
    Nobody,
}

impl Origins<'_> {
    /// The self time of the frames within a span, in order of appearance.
    pub fn self_times(&self, thread: ThreadId, span: Span) -> Vec<(Holder, Nanos)> {
        let host = &self.profile.host;
        let open = host.innermost_at(thread, Layer::Python, span.start).into_iter();
        let open = open.flat_map(|id| host.lineage(id));
        let mut frames = Vec::from_iter(open.filter(|&id| host.event(id).span.start < span.start));
        frames.reverse();
        frames.extend(host.starting_in(thread, Layer::Python, span).map(|(id, _)| id));
        let mut holders = FxHashMap::default();
        let mut times = indexmap::IndexMap::<_, Nanos, FxBuildHasher>::default();
        for frame in frames {
            let outer = host.parent(frame).and_then(|parent| holders.get(&parent).copied());
            let holder = match outer {
                Some(Holder::Scheduler) => Holder::Scheduler,
                _ if self.waits_for_work(frame) => Holder::Scheduler,
                _ if self.is_library(frame) || self.merely_waits(frame) => {
                    outer.unwrap_or(Holder::Nobody)
                }
                _ => Holder::Function(frame),
            };
            holders.insert(frame, holder);
            let time = host.event(frame).span.clip(span).duration();
            *times.entry(holder).or_default() += time;
            outer.inspect(|&outer| *times.entry(outer).or_default() -= time);
        }
        times.into_iter().filter(|(_, time)| time.is_positive()).collect()
    }

    /// The longest call of the function whose self time is most of a span.
    pub fn function_holding(&self, thread: ThreadId, span: Span) -> Option<EventId> {
        let mut functions = FxHashMap::<_, (Nanos, Option<(Nanos, EventId)>)>::default();
        for (holder, time) in self.self_times(thread, span) {
            let Holder::Function(call) = holder else { continue };
            let (total, longest) = functions.entry(self.profile.host.event(call).name).or_default();
            (*total, *longest) = (*total + time, (*longest).max(Some((time, call))));
        }
        let (total, longest) = functions.into_values().max()?;
        longest.filter(|_| total >= span.duration().per(2)).map(|(_, call)| call)
    }

    /// The function, else annotation, that fills most of a long span and is mostly inside it. Of
    /// several, it is the one with the self time, or else the outermost.
    pub fn function_filling(&self, thread: ThreadId, span: Span) -> Option<EventId> {
        const WORTH_NAMING: Nanos = Nanos(200_000);
        if span.duration() < WORTH_NAMING {
            return None;
        }
        let Some(outermost) = self.outermost_filling(thread, Layer::Python, span) else {
            return self.outermost_filling(thread, Layer::Operator, span);
        };
        let holder = self.function_holding(thread, span);
        match self.merely_waits(outermost) || self.waits_for_work(outermost) {
            true => holder,
            false => holder.filter(|&it| self.fills(it, span)).or(Some(outermost)),
        }
    }

    /// Whether one call that does not merely wait fills a span.
    pub fn works_through(&self, thread: ThreadId, span: Span) -> bool {
        let outermost = self.outermost_filling(thread, Layer::Python, span);
        outermost.is_some_and(|it| !self.merely_waits(it) && !self.waits_for_work(it))
    }

    fn outermost_filling(&self, thread: ThreadId, layer: Layer, span: Span) -> Option<EventId> {
        let host = &self.profile.host;
        let middle = host.innermost_at(thread, layer, span.start + span.duration().per(2))?;
        host.lineage(middle).filter(|&id| self.fills(id, span)).last()
    }

    fn fills(&self, id: EventId, span: Span) -> bool {
        let event = self.profile.host.event(id);
        event.span.clip(span).duration() >= span.duration().max(event.span.duration()).per(2)
            && !is_step_mark(self.profile.text(event.name))
    }
}
