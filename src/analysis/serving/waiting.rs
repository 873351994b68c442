//! The time in which a server has no request. It becomes steps of its own, which do not count.

use super::Batch;
use crate::analysis::name_matcher::NameMatcher;
use crate::analysis::steps::submitted_at;
use crate::analysis::{HostActivity, Origins, SetAside, Step, StepBasis, Steps};
use crate::base::intervals::{Intervals, overlapping};
use crate::base::stats::median_time;
use crate::base::time::{Nanos, Span};
use crate::config::{ServingPatterns, StepKind};
use crate::model::{Layer, Profile};

/// A shorter pause is the scheduler's, however quick that usually is. A longer one is not, however
/// slow.
const PAUSE: [Nanos; 2] = [Nanos(2_000_000), Nanos(20_000_000)];
/// No collection or scheduler takes this long.
const LONG_SILENCE: Nanos = Nanos(1_000_000_000);

/// The device's longest idle time before a step's pass begins, or after the last step's.
#[derive(Clone, Copy)]
struct Gap {
    span: Span,
    /// Positions among the steps.
    before: Option<usize>,
    after: Option<usize>,
    /// The kernel that ends it.
    next: Option<usize>,
}

struct Judge<'a> {
    profile: &'a Profile,
    host: &'a HostActivity,
    origins: &'a Origins<'a>,
    frames: NameMatcher<'a>,
    /// A wait for a request is at least this long.
    least: Nanos,
    has_prefills: bool,
}

/// Returns that time.
pub fn split_off(
    steps: &mut Steps,
    profile: &Profile,
    (host, origins): (&HostActivity, &Origins),
    patterns: &ServingPatterns,
) -> Intervals {
    if profile.device.unordered {
        return Intervals::default();
    }
    let gaps = gaps(steps, profile);
    let kind = |step: Option<usize>| steps.all[step?].kind();
    let ordinary = gaps.iter().filter(|gap| kind(gap.after) == Some(StepKind::Decode));
    let usual = median_time(ordinary.map(|gap| gap.span.duration()));
    let mut judge = Judge {
        profile,
        host,
        origins,
        frames: NameMatcher::of_list(&profile.names, &patterns.waiting_frames),
        least: usual.scaled(3.0).clamp(PAUSE[0], PAUSE[1]),
        has_prefills: steps.all.iter().any(|step| step.kind() == Some(StepKind::Prefill)),
    };
    let waits = gaps.into_iter().filter_map(|gap| Some((gap, judge.wait_in(gap, steps)?)));
    let waits = Vec::from_iter(waits);
    insert(steps, profile, &waits)
}

fn gaps(steps: &Steps, profile: &Profile) -> Vec<Gap> {
    let kernels = &profile.device.kernels;
    let collectives: Intervals = profile.device.collectives.iter().map(|it| it.task.span).collect();
    let longest = |span: Span| collectives.gaps_within(span).max_by_key(|gap| gap.duration());
    let (mut gaps, mut before, mut from) = (Vec::new(), None, 0);
    let mut busy_until = steps.span().start;
    for (position, step) in steps.all.iter().enumerate() {
        let Some(Batch { opening: Some(opening), sampler, layers, .. }) = &step.batch else {
            continue;
        };
        let last = sampler.or(layers.as_ref().map(|it| *it.end())).unwrap_or(*opening);
        let mut best: Option<Gap> = None;
        for (next, kernel) in kernels.iter().enumerate().take(last + 1).skip(from) {
            let idle = Span::new(busy_until, kernel.task.span.start);
            let span = (next <= *opening).then(|| longest(idle)).flatten();
            if let Some(span) = span.filter(|it| Some(it.duration()) > best.map(Gap::length)) {
                best = Some(Gap { span, before, after: Some(position), next: Some(next) });
            }
            busy_until = busy_until.max(kernel.task.span.end);
        }
        gaps.extend(best);
        (before, from) = (Some(position), from.max(last + 1));
    }
    let end = kernels.iter().skip(from).map(|it| it.task.span.end).fold(busy_until, Ord::max);
    let last = longest(Span::new(end, steps.span().end))
        .filter(|it| before.is_some() && it.end == steps.span().end);
    gaps.extend(last.map(|span| Gap { span, before, after: None, next: None }));
    gaps
}

impl Gap {
    fn length(self) -> Nanos {
        self.span.duration()
    }
}

impl Judge<'_> {
    fn wait_in(&mut self, gap: Gap, steps: &Steps) -> Option<Span> {
        let [before, after] = [gap.before, gap.after].map(|step| Some(&steps.all[step?]));
        let launch = gap
            .next
            .and_then(|it| submitted_at(self.profile, &self.profile.device.kernels[it].task));
        // Once the engine has called its model runner, it has a request.
        let call =
            after.and_then(|it| it.on_host).filter(|_| steps.basis == StepBasis::Annotations);
        let ends = [launch, call.map(|it| it.start)].into_iter().flatten();
        let span = Span::new(gap.span.start, ends.fold(gap.span.end, Ord::min));
        if span.duration() < self.least {
            return None;
        }
        if let Some(wait) = self.in_waiting_frames(span) {
            return Some(wait);
        }
        let silence = self.silence(span).filter(|it| it.duration() >= self.least)?;
        // A decode that follows a pause had its requests all along, unless another node prefills.
        let may_have_ended = before.and_then(|it| it.batch.as_ref()?.size) == Some(1);
        let is_new = match after.map(Step::kind) {
            None | Some(Some(StepKind::Prefill)) => true,
            _ => before.is_none() || may_have_ended && !self.has_prefills,
        };
        (is_new || silence.duration() >= LONG_SILENCE).then_some(silence)
    }

    /// From the first such frame to the last, as an idle loop may enter one again and again.
    fn in_waiting_frames(&mut self, span: Span) -> Option<Span> {
        let (host, main) = (&self.profile.host, self.host.main?);
        let mut frames = Vec::new();
        for layer in [Layer::Python, Layer::Operator] {
            let open = host.innermost_at(main, layer, span.start).into_iter();
            let open = open.flat_map(|id| host.lineage(id)).map(|id| host.event(id));
            let events = open.chain(host.starting_in(main, layer, span).map(|it| it.1));
            let waiting = events.filter(|it| self.frames.matches(it.name));
            frames.extend(waiting.map(|it| it.span.clip(span)));
        }
        let frames = Intervals::from_iter(frames);
        let whole = frames.hull().filter(|it| frames.total() >= it.duration().per(10));
        let wait = whole.or_else(|| frames.iter().max_by_key(|it| it.duration()));
        wait.filter(|wait| wait.duration() >= self.least)
    }

    /// The longest stretch in which the host does nothing for the device, and nothing else of note.
    fn silence(&self, span: Span) -> Option<Span> {
        let Some(main) = self.host.main else { return Some(span) };
        let (host, activity) = (&self.profile.host, self.host.thread(main));
        let calls = [Layer::Runtime, Layer::Queue].map(|it| host.starting_in(main, it, span));
        let long = |it: &Span| it.duration() >= span.duration().per(4);
        let [stalls, collections, operators] =
            [&activity.stalled, &self.host.collections, &activity.dispatching]
                .map(|all| overlapping(all, span, |it| it.span).iter().map(|it| it.span));
        let busy = calls.into_iter().flatten().map(|(_, call)| call.span);
        let busy: Intervals =
            busy.chain(stalls).chain(collections).chain(operators.filter(long)).collect();
        let silence = busy.gaps_within(span).max_by_key(|it| it.duration())?;
        (!self.origins.works_through(main, silence)).then_some(silence)
    }
}

/// Makes a step of each wait, out of the windows around it. The kernels on either side of a wait
/// go to the step on that side.
fn insert(steps: &mut Steps, profile: &Profile, waits: &[(Gap, Span)]) -> Intervals {
    let mut added = Vec::new();
    let mut is_replaced = vec![false; steps.all.len()];
    for &(Gap { before, after, next, .. }, wait) in waits {
        let between = before.map_or(0, |it| it + 1)..after.unwrap_or(steps.all.len());
        // Marks go on while there is no request, and leave steps without a pass.
        let is_empty = |step: &Step| step.batch.is_some() && step.set_aside.is_none();
        if !steps.all[between.clone()].iter().all(is_empty) {
            continue;
        }
        let mut window = wait;
        if let Some(step) = before.map(|it| &mut steps.all[it]) {
            step.window = Span::new(step.window.start, wait.start);
            step.on_host = step.on_host.map(|it| Span::new(it.start, wait.start));
        } else {
            window.start = steps.span().start;
        }
        if let Some(step) = after.map(|it| &mut steps.all[it]) {
            step.window = Span::new(wait.end, step.window.end);
            step.on_host = step.on_host.map(|it| Span::new(wait.end, it.end));
        } else {
            window.end = steps.span().end;
        }
        let kernels = &profile.device.kernels;
        let moves = |step: &Option<u32>| {
            step.is_some_and(|it| {
                Some(it as usize) > before && after.is_none_or(|end| it as usize <= end)
            })
        };
        let (earlier, later) = steps.of_kernel.split_at_mut(next.unwrap_or(kernels.len()));
        earlier.iter_mut().rev().take_while(|it| moves(it)).for_each(|it| {
            *it = before.map(|step| step as u32);
        });
        let is_early = |step: &&mut Option<u32>| step.is_some_and(|it| Some(it as usize) < after);
        later.iter_mut().take_while(is_early).for_each(|it| *it = after.map(|step| step as u32));
        is_replaced[between.clone()].fill(true);
        added.push((between.end, window));
    }
    let time = added.iter().map(|it| it.1).collect();
    let has_marks = steps.all.iter().all(|step| step.on_host.is_some());
    let waiting = |window: Span| Step {
        window,
        on_host: has_marks.then_some(window),
        inferred: true,
        set_aside: Some(SetAside::NoRequest),
        batch: Some(Batch { kind: Some(StepKind::Waiting), ..Batch::default() }),
        ..Step::default()
    };
    let (mut added, mut positions) = (added.into_iter().peekable(), Vec::new());
    for (position, step) in std::mem::take(&mut steps.all).into_iter().enumerate() {
        steps.all.extend(added.next_if(|it| it.0 == position).map(|it| waiting(it.1)));
        positions.push((!is_replaced[position]).then_some(steps.all.len() as u32));
        steps.all.extend((!is_replaced[position]).then_some(step));
    }
    steps.all.extend(added.map(|it| waiting(it.1)));
    for step in steps.of_kernel.iter_mut().chain(&mut steps.of_collective) {
        *step = step.and_then(|step| positions[step as usize]);
    }
    time
}
