//! Where the program stalls, and for which task it waits there.

use super::tasks::{Placed, Tasks};
use crate::analysis::{Analysis, Cause};
use crate::base::intervals::overlapping;
use crate::base::stats::quantile;
use crate::base::time::{Nanos, Span, Timestamp};
use crate::model::{EventId, Layer, TaskId, ThreadId};

/// How far the clocks of the host and the device may disagree.
const SKEW: Nanos = Nanos(50_000);

#[derive(Clone, Copy)]
pub(super) struct Stall {
    pub span: Span,
    pub cause: Cause,
    pub event: Option<EventId>,
    pub awaited: Awaited,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Awaited {
    Nothing,
    /// The work before the first step.
    EarlierWork,
    /// The task that ended last, and the one that was launched last, if that had ended too.
    Tasks(u32, Option<u32>),
}

pub(super) struct HostWaits<'a> {
    analysis: &'a Analysis<'a>,
    tasks: &'a Tasks<'a>,
    threads: &'a [ThreadId],
    /// By position in launch order: the task that ends last of those launched so far.
    last_to_end: Vec<u32>,
}

impl<'a> HostWaits<'a> {
    pub fn new(analysis: &'a Analysis<'a>, tasks: &'a Tasks<'a>, threads: &'a [ThreadId]) -> Self {
        let latest = tasks.by_launch.iter().scan(None, |latest: &mut Option<u32>, &task| {
            let ends_later =
                |other: &u32| tasks.get(*other).span().end > tasks.get(task).span().end;
            Some(*latest.insert(latest.filter(ends_later).unwrap_or(task)))
        });
        Self { analysis, tasks, threads, last_to_end: latest.collect() }
    }

    /// In time order, and without overlaps.
    pub fn stalls(&self, within: Span) -> Vec<Stall> {
        let host = &self.analysis.host;
        let of_threads = self.threads.iter().map(|&thread| &host.thread(thread).stalled);
        let mut stalls = Vec::from_iter(self.waits_for_requests());
        for segments in [&host.collections].into_iter().chain(of_threads) {
            let recorded = overlapping(segments, within, |it| it.span).iter().map(|it| Stall {
                span: it.span,
                cause: it.cause,
                event: Some(it.event),
                awaited: self.awaited_in(it.cause, it.event, it.span),
            });
            stalls = fill_in(stalls, recorded);
        }
        let stalls = fill_in(stalls, self.blocked_launches());
        let mut recorded = host.stalls(Cause::IdleSync);
        let records_waits = recorded.any(|stall| stall.event.layer == Layer::Runtime);
        let unrecorded = (!records_waits)
            .then(|| self.silent_waits())
            .into_iter()
            .flatten()
            .filter(|it| is_free(&stalls, it.span));
        let unrecorded: Vec<Stall> = unrecorded.collect();
        let mut stalls = fill_in(stalls, unrecorded.into_iter());
        stalls.iter_mut().for_each(|stall| stall.span = stall.span.clip(within));
        stalls.retain(|stall| !stall.span.is_empty());
        stalls
    }

    /// No fix brings a request sooner, and a host that has none cannot stay ahead of the device.
    fn waits_for_requests(&self) -> impl Iterator<Item = Stall> {
        self.analysis.server.iter().flat_map(|server| server.waiting.iter()).map(|span| {
            let last = self.tasks.launched_by(span.start).checked_sub(1);
            let awaited =
                last.map_or(Awaited::EarlierWork, |it| Awaited::Tasks(self.last_to_end[it], None));
            Stall { span, cause: Cause::IdleUnknown, event: None, awaited }
        })
    }

    fn awaited_in(&self, cause: Cause, event: EventId, call: Span) -> Awaited {
        let profile = self.analysis.profile;
        let name = profile.text(profile.host.event(event).name);
        if !matches!(cause, Cause::IdleSync | Cause::IdleMemory) {
            return Awaited::Nothing;
        }
        // A blocking copy waits for its own task too.
        let launched_until = if name.contains("emcpy") { call.end } else { call.start };
        // Only these wait for all that came before them, whether or not they had to this time.
        let drains = cause == Cause::IdleSync && !name.contains("Event");
        let Some(last) = self.tasks.launched_by(launched_until).checked_sub(1) else {
            return if drains { Awaited::EarlierWork } else { Awaited::Nothing };
        };
        let end_of = |task: u32| self.tasks.get(task).span().end;
        let has_ended = |task: &u32| end_of(*task) <= call.end + SKEW;
        let newest = Some(self.tasks.by_launch[last]).filter(has_ended).filter(|_| drains);
        let was_launched = |task: &u32| self.tasks.get(*task).launched_by <= launched_until;
        let woke_it = || {
            let latest = self.tasks.ended_by(call.end).take(16).find(was_launched)?;
            let waited = end_of(latest) - call.start;
            (cause == Cause::IdleSync && waited > call.end - end_of(latest)).then_some(latest)
        };
        let drained = Some(self.last_to_end[last]).filter(has_ended);
        let drained = drained.filter(|&task| drains || end_of(task) > call.start + SKEW);
        drained
            .or_else(woke_it)
            .or(newest)
            .map_or(Awaited::Nothing, |it| Awaited::Tasks(it, newest))
    }

    /// Launches that return only once their copy has run, or once a full queue has room again.
    fn blocked_launches(&self) -> impl Iterator<Item = Stall> {
        let host = &self.analysis.profile.host;
        let call_of = |task: &Placed| {
            let call = task.task.launch.enqueue.or(task.task.launch.call)?;
            let counts = task.launched.is_some() && self.threads.contains(&call.thread);
            counts.then(|| (call, host.event(call).span))
        };
        let calls = self.tasks.all.iter().filter_map(call_of);
        let usual = usual_length(calls.map(|(_, span)| span.duration()));
        self.tasks.by_launch.iter().filter_map(move |&position| {
            let task = self.tasks.get(position);
            let (call, span) = call_of(task)?;
            let is_copy = matches!(task.id, TaskId::Copy(_));
            let own = (is_copy && span.end > task.span().start + SKEW).then_some(position);
            let awaited = Awaited::Tasks(own.or_else(|| self.held_by_queue(span, usual))?, None);
            Some(Stall { span, cause: Cause::IdleSync, event: Some(call), awaited })
        })
    }

    /// The task whose end let a slow launch go on, if very many were waiting to run.
    pub fn held_by_queue(&self, call: Span, usual: Nanos) -> Option<u32> {
        const FULL: usize = 256;
        if call.duration() <= usual.scaled(3.0) {
            return None;
        }
        let mut ended = self.tasks.ended_by(call.end);
        let waiting = self.tasks.launched_by(call.start).saturating_sub(ended.len());
        ended.next().filter(|&task| waiting >= FULL && self.tasks.get(task).span().end > call.start)
    }

    /// A program that does nothing for long, and goes on just as the device falls idle, waited for
    /// it. Level 0 records no such call.
    fn silent_waits(&self) -> impl Iterator<Item = Stall> {
        const LONG: Nanos = Nanos(200_000);
        let launch = |at: usize| Some(self.tasks.get(*self.tasks.by_launch.get(at)?).launched_by);
        self.last_to_end.iter().enumerate().filter_map(move |(at, &task)| {
            let idle = self.tasks.get(task).span().end;
            if idle - launch(at)? < LONG || launch(at + 1).is_some_and(|next| next < idle) {
                return None;
            }
            let silence = self.silence_around(idle)?;
            let (before, after) = (idle - silence.start, silence.end - idle);
            let awaited = Awaited::Tasks(task, None);
            let stall = Stall { span: silence, cause: Cause::IdleSync, event: None, awaited };
            (before >= LONG && after <= LONG.min(before.per(10))).then_some(stall)
        })
    }

    /// From the last moment before `time` at which an event began or ended, to the first from it on.
    fn silence_around(&self, time: Timestamp) -> Option<Span> {
        let profile = self.analysis.profile;
        let marks = profile.step_marks.partition_point(|mark| mark.span.start < time);
        let near = profile.step_marks.iter().skip(marks.saturating_sub(1)).take(2);
        let mut spans: Vec<Span> = near.map(|mark| mark.span).collect();
        for &thread in self.threads {
            for layer in [Layer::Operator, Layer::Python, Layer::Queue, Layer::Runtime] {
                let later = Span::new(time, Timestamp(i64::MAX));
                spans.extend(
                    profile.host.starting_in(thread, layer, later).next().map(|it| it.1.span),
                );
                let earlier = profile.host.last_started(thread, layer, time - Nanos(1));
                let around = earlier.into_iter().flat_map(|event| profile.host.lineage(event));
                spans.extend(around.map(|event| profile.host.event(event).span));
            }
        }
        let bounds = || spans.iter().flat_map(|span| [span.start, span.end]);
        let before = bounds().filter(|&bound| bound < time).max()?;
        Some(Span::new(before, bounds().filter(|&bound| bound >= time).min()?))
    }
}

/// The lower quartile, which the calls that had to wait do not move.
pub(super) fn usual_length(lengths: impl Iterator<Item = Nanos>) -> Nanos {
    const SAMPLE: usize = 4096;
    let mut lengths: Vec<f64> = lengths.take(SAMPLE).map(|length| length.0 as f64).collect();
    lengths.sort_by(f64::total_cmp);
    if lengths.is_empty() { Nanos::ZERO } else { Nanos(quantile(&lengths, 0.25) as i64) }
}

fn is_free(stalls: &[Stall], span: Span) -> bool {
    overlapping(stalls, span, |stall| stall.span).is_empty()
}

/// Adds what `known` leaves free of `more`, which is in time order. Only a stall's last piece waits.
fn fill_in(known: Vec<Stall>, more: impl Iterator<Item = Stall>) -> Vec<Stall> {
    let mut pieces: Vec<Stall> = Vec::new();
    for stall in more {
        let mut from =
            pieces.last().map_or(stall.span.start, |it| it.span.end.max(stall.span.start));
        for taken in overlapping(&known, stall.span, |it| it.span) {
            let span = Span::new(from, taken.span.start);
            pieces.extend((!span.is_empty()).then_some(Stall {
                span,
                awaited: Awaited::Nothing,
                ..stall
            }));
            from = from.max(taken.span.end);
        }
        let span = Span::new(from, stall.span.end);
        pieces.extend((!span.is_empty()).then_some(Stall { span, ..stall }));
    }
    pieces.extend(known);
    pieces.sort_by_key(|stall| stall.span.start);
    pieces
}
