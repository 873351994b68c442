//! The program's mstx marks and ranges, each with its times in the framework, in CANN and on the device.

use std::cmp::Reverse;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::base::time::{Span, Timestamp};
use crate::model::{Layer, Place, Profile, Range};

pub struct Mark<'a> {
    pub name: &'a str,
    pub domain: &'a str,
    pub thread: u64,
    /// As CANN saw it. Empty for a mark.
    pub host: Span,
    pub device: Option<&'a Range>,
}

/// In start order, an outer range first.
pub fn marks(profile: &Profile) -> Vec<Mark<'_>> {
    // A trace does not say which two belong together, but a stream keeps the host's order.
    let mut on_streams: FxHashMap<_, VecDeque<&Range>> = FxHashMap::default();
    for range in profile.ranges.iter().filter(|it| matches!(it.place, Place::Stream { .. })) {
        on_streams.entry((range.name, range.correlation)).or_default().push_back(range);
    }
    let marks = profile.ranges.iter().filter_map(|range| {
        let Place::Thread(thread) = range.place else { return None };
        let device =
            on_streams.get_mut(&(range.name, range.correlation)).and_then(VecDeque::pop_front);
        let (name, domain) = (profile.text(range.name), profile.text(range.domain));
        Some(Mark { name, domain, thread, host: range.span, device })
    });
    let mut marks = Vec::from_iter(marks);
    marks.sort_by_key(|mark| outer_first(mark.host));
    marks
}

impl Mark<'_> {
    /// When the framework's own call began. A mark for a stream reaches CANN through the task queue.
    pub fn called_at(&self, profile: &Profile, time: Timestamp) -> Option<Timestamp> {
        let host = &profile.host;
        let thread = host.thread_with_tid(self.thread)?;
        let operator = match host.innermost_at(thread, Layer::Queue, time) {
            Some(dequeue) => host.around(host.trip(dequeue)?[0], Layer::Operator),
            None => host.innermost_at(thread, Layer::Operator, time),
        };
        let operator = host.event(operator?);
        let name = profile.text(operator.name);
        (name.to_lowercase().starts_with("mstx_") || name == "mark_op")
            .then_some(operator.span.start)
    }

    /// The stretch of the program's operators that it encloses.
    pub fn in_program(&self, profile: &Profile) -> Span {
        let ends = [self.host.start, self.host.end];
        let [start, end] = ends.map(|time| self.called_at(profile, time).unwrap_or(time));
        Span::new(start, end)
    }
}

pub fn outer_first(span: Span) -> (Timestamp, Reverse<Timestamp>) {
    (span.start, Reverse(span.end))
}

/// Which of some spans lies within which.
pub struct Nesting {
    spans: Vec<Span>,
    pub parents: Vec<Option<usize>>,
}

impl Nesting {
    /// Ranges that a program never closed may nest without end, and each level lengthens a path.
    const DEEPEST: usize = 100;

    /// The spans are sorted by [`outer_first`].
    pub fn of(spans: impl Iterator<Item = Span>) -> Self {
        let (spans, mut open) = (Vec::from_iter(spans), Vec::<usize>::new());
        let mut parents = Vec::with_capacity(spans.len());
        for (index, span) in spans.iter().enumerate() {
            while open.pop_if(|outer| spans[*outer].end < span.end).is_some() {}
            open.truncate(Self::DEEPEST - 1);
            parents.push(open.last().copied());
            open.push(index);
        }
        Self { spans, parents }
    }

    /// The innermost that holds all of `inner`.
    pub fn around(&self, inner: Span) -> Option<usize> {
        let latest = self.spans.partition_point(|it| it.start <= inner.start).checked_sub(1);
        std::iter::successors(latest, |&at| self.parents[at])
            .find(|&at| inner.end <= self.spans[at].end)
    }
}
