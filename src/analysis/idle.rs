//! Gives every moment of an idle device one cause, by following the launch of the task that ends
//! the gap back through the threads that led to it.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::host_activity::Segment;
use super::{Activity, Cause, HostActivity};
use crate::base::intervals::{Intervals, overlapping};
use crate::base::time::{Span, Timestamp};
use crate::model::{EventId, Profile, Task, ThreadId, is_released_by_host};

#[derive(Clone, Copy, Debug)]
pub struct IdleSlice {
    pub span: Span,
    pub cause: Cause,
    /// The host event to blame. For time outside any operator, the next operator on its thread.
    pub event: Option<EventId>,
}

pub fn explain(
    profile: &Profile,
    activity: &Activity,
    host: &HostActivity,
    steps: Span,
) -> Vec<IdleSlice> {
    if profile.device.unordered {
        return Vec::new();
    }
    let device = &profile.device;
    let mut tasks: Vec<&Task> = device
        .kernels
        .iter()
        .map(|k| &k.task)
        .chain(device.collectives.iter().map(|c| &c.task))
        .collect();
    tasks.sort_by_key(|task| task.span.start);
    let explainer =
        Explainer { profile, host, copying: &activity.copying, replaying: replaying(profile) };
    let gaps: Vec<Span> = activity.busy.gaps_within(steps).collect();
    let explain_run = |gaps: &[Span]| {
        let mut canvas = Canvas::default();
        for &gap in gaps {
            let next = tasks.get(tasks.partition_point(|task| task.span.start < gap.end));
            explainer.explain(gap, next.copied(), &mut canvas);
        }
        canvas.slices.sort_by_key(|slice| slice.span.start);
        canvas.slices
    };
    gaps.par_chunks(2048).map(explain_run).collect::<Vec<_>>().concat()
}

/// From the first task of each replay to its last.
fn replaying(profile: &Profile) -> Intervals {
    let mut replays: FxHashMap<u32, Span> = FxHashMap::default();
    for task in profile.device.tasks() {
        if let Some(replay) = task.launch.replay {
            replays
                .entry(replay)
                .and_modify(|span| *span = span.hull(task.span))
                .or_insert(task.span);
        }
    }
    replays.into_values().collect()
}

/// When the device had the task. Host and device clocks disagree, so it is never after its start.
fn launch_time(profile: &Profile, task: &Task) -> Option<Timestamp> {
    Some(profile.host.event(task.launch.handover()?).span.end.min(task.span.start))
}

struct Explainer<'a> {
    profile: &'a Profile,
    host: &'a HostActivity,
    copying: &'a Intervals,
    replaying: Intervals,
}

impl Explainer<'_> {
    /// Paints causes in order of precedence.
    fn explain(&self, gap: Span, next: Option<&Task>, canvas: &mut Canvas) {
        canvas.blank.push(gap);
        canvas.paint(self.copying.spans(), plain(Cause::IdleCopy));
        if !next.is_some_and(|task| is_released_by_host(self.profile, task)) {
            canvas.paint(self.replaying.spans(), plain(Cause::IdleDevice));
        }
        let launch = next.map(|task| task.launch).unwrap_or_default();
        let submitter = launch.origin().map(|event| event.thread).or(self.host.main);
        if let (Some(coverage), Some(submitter)) = (self.host.coverage, submitter) {
            let launched = next.and_then(|task| launch_time(self.profile, task)).unwrap_or(gap.end);
            let enqueued =
                launch.enqueue.map_or(launched, |event| self.profile.host.event(event).span.end);
            let threads =
                || [submitter].into_iter().chain(self.host.partners(submitter).iter().copied());
            let from = |start: Timestamp| Span::new(start, gap.end);

            canvas.paint(&self.host.collections, blamed(gap));
            if let Some(consumer) = launch.dequeue.map(|event| event.thread) {
                canvas.paint(&self.host.thread(consumer).stalled, blamed(from(enqueued)));
            }
            threads()
                .for_each(|thread| canvas.paint(&self.host.thread(thread).stalled, blamed(gap)));
            canvas.paint(&[from(launched)], plain(Cause::IdleDevice));
            canvas.paint(&[from(enqueued)], |&span| IdleSlice {
                span,
                cause: Cause::IdleDispatch,
                event: launch.origin(),
            });
            threads().for_each(|thread| {
                canvas.paint(&self.host.thread(thread).dispatching, blamed(gap))
            });
            canvas.fill(coverage, |span| IdleSlice {
                span,
                cause: Cause::IdlePython,
                event: self.next_operator(threads(), span.end),
            });
        }
        canvas.fill(gap, |span| plain(Cause::IdleUnknown)(&span));
    }

    fn next_operator(
        &self,
        threads: impl Iterator<Item = ThreadId>,
        time: Timestamp,
    ) -> Option<EventId> {
        let first_on = |thread| {
            let segments = &self.host.thread(thread).dispatching;
            segments.get(segments.partition_point(|segment| segment.span.start < time))
        };
        threads
            .filter_map(first_on)
            .min_by_key(|segment| segment.span.start)
            .map(|segment| segment.event)
    }
}

fn plain(cause: Cause) -> impl Fn(&Span) -> IdleSlice {
    move |&span| IdleSlice { span, cause, event: None }
}

/// A segment explains only the part of it that lies in `scope`.
fn blamed(scope: Span) -> impl Fn(&Segment) -> IdleSlice {
    move |segment| {
        let span =
            Span::new(segment.span.start.max(scope.start).min(segment.span.end), segment.span.end);
        IdleSlice { span, cause: segment.cause, event: Some(segment.event) }
    }
}

/// A gap that is being explained. What is painted first stays.
#[derive(Default)]
struct Canvas {
    blank: Vec<Span>,
    scratch: Vec<Span>,
    slices: Vec<IdleSlice>,
}

impl Canvas {
    /// `items` are sorted and do not overlap.
    fn paint<T>(&mut self, items: &[T], slice: impl Fn(&T) -> IdleSlice) {
        for blank in self.blank.drain(..) {
            let mut from = blank.start;
            for painted in overlapping(items, blank, |item| slice(item).span).iter().map(&slice) {
                let span = painted.span.clip(blank);
                if !span.is_empty() {
                    self.scratch.extend((from < span.start).then_some(Span::new(from, span.start)));
                    self.slices.push(IdleSlice { span, ..painted });
                    from = span.end;
                }
            }
            self.scratch.extend((from < blank.end).then_some(Span::new(from, blank.end)));
        }
        std::mem::swap(&mut self.blank, &mut self.scratch);
    }

    /// Paints all that is still blank in `scope`.
    fn fill(&mut self, scope: Span, slice: impl Fn(Span) -> IdleSlice) {
        let painted = self.slices.len();
        self.paint(&[scope], plain(Cause::IdleUnknown));
        self.slices[painted..].iter_mut().for_each(|new| *new = slice(new.span));
    }
}
