//! Steps that the program names: by the profiler's marks, by step ids in the kernel table, or by
//! the annotations and frames of a serving engine.

use rustc_hash::FxHashMap;

use super::{Step, StepBasis, Steps};
use crate::analysis::name_matcher::NameMatcher;
use crate::base::time::{Nanos, Span, Timestamp};
use crate::config::Config;
use crate::model::{Layer, Place, Profile, Task};

/// When the program asked for a task. Its operator may be an annotation that began long before.
pub fn submitted_at(profile: &Profile, task: &Task) -> Option<Timestamp> {
    let (launch, origin) = (task.launch, task.launch.origin()?);
    let on_same_thread = launch.enqueue.or(launch.call).filter(|it| it.thread == origin.thread);
    Some(profile.host.event(on_same_thread.unwrap_or(origin)).span.start)
}

pub fn of_profiler(profile: &Profile, opening: Option<Timestamp>) -> Option<Steps> {
    let marks = &profile.step_marks;
    let first = marks.first()?;
    let by_id: FxHashMap<i64, usize> = marks.iter().map(|mark| mark.id).zip(0..).collect();
    let step_of = |task: &Task| {
        // A graph's iterations are marked on the device, after the call that starts them.
        let on_device = task.launch.replay.is_some() && first.thread.is_none();
        let launched = submitted_at(profile, task).filter(|_| !on_device);
        let recorded = task.recorded_step.and_then(|id| by_id.get(&id).copied());
        let time = launched.unwrap_or(task.span.start);
        // Work launched between two marks belongs to the later one.
        let by_time = marks.partition_point(|mark| mark.span.end <= time);
        let by_time = (time >= first.span.start && by_time < marks.len()).then_some(by_time);
        recorded.filter(|_| launched.is_none()).or(by_time)
    };
    let mut since = first.span.start;
    let steps = marks.iter().map(|mark| {
        let on_host = Span::new(std::mem::replace(&mut since, mark.span.end), mark.span.end);
        Step { id: Some(mark.id), window: mark.span, on_host: Some(on_host), ..Step::default() }
    });
    Some(Steps::tile(profile, StepBasis::Marks, steps.collect(), opening, step_of))
}

/// The kernel table names the steps, but there is no trace to say when they began.
pub fn of_step_ids(profile: &Profile, opening: Option<Timestamp>) -> Option<Steps> {
    let numbered = || profile.device.tasks().filter(|task| task.recorded_step.is_some());
    let window = Span::at(numbered().map(|task| task.span.start).min()?, Nanos::ZERO);
    let mut ids: Vec<i64> = numbered().filter_map(|task| task.recorded_step).collect();
    ids.sort_unstable();
    ids.dedup();
    let steps = ids.iter().map(|&id| Step { id: Some(id), window, ..Step::default() }).collect();
    let step_of = |task: &Task| ids.binary_search(&task.recorded_step?).ok();
    Some(Steps::tile(profile, StepBasis::StepIds, steps, opening, step_of))
}

/// A step lasts from one call of the engine to the next, as sampling may follow the call.
pub fn of_engine(profile: &Profile, config: &Config, opening: Option<Timestamp>) -> Option<Steps> {
    let calls = engine_calls(profile, config)?;
    let (first, last) = (*calls.first()?, *calls.last()?);
    let ends = calls.iter().skip(1).map(|call| call.start).chain([last.end]);
    let steps = calls.iter().zip(ends).zip(1..).map(|((call, end), id)| {
        let window = Span::new(call.start, end);
        Step { id: Some(id), window, on_host: Some(window), inferred: true, ..Step::default() }
    });
    // Work that the engine launches before its first recorded call is the end of an earlier step.
    let earlier = |task: &&Task| submitted_at(profile, task).is_some_and(|at| at < first.start);
    let opening = opening.max(profile.device.tasks().filter(earlier).map(|it| it.span.end).max());
    let step_of = |task: &Task| {
        let time = submitted_at(profile, task).unwrap_or(task.span.start);
        calls.partition_point(|call| call.start <= time).checked_sub(1)
    };
    Some(Steps::tile(profile, StepBasis::Annotations, steps.collect(), opening, step_of))
}

/// `step`, `step 12` or `Step_12`, as programs name their own ranges.
fn is_numbered_step(name: &str) -> bool {
    let word = name.trim_end_matches(|c: char| c.is_ascii_digit() || " _#".contains(c));
    word.eq_ignore_ascii_case("step")
}

/// The outermost events of the first pattern that has any with device work in them. A dummy batch
/// is a call too, and a draft model's pass is none.
fn engine_calls(profile: &Profile, config: &Config) -> Option<Vec<Span>> {
    let (patterns, serving) = (&config.steps.annotations, &config.serving);
    let [mut matcher, mut dummies, mut drafts] =
        [patterns, &serving.dummy_frames, &serving.draft_frames]
            .map(|patterns| NameMatcher::of_list(&profile.names, patterns));
    let (mut rules, dummy) = (FxHashMap::default(), usize::MAX);
    let mut found: FxHashMap<(usize, u64), Vec<Span>> = FxHashMap::default();
    let events =
        [Layer::Operator, Layer::Python].into_iter().flat_map(|it| profile.host.events(it));
    let events = events.map(|(id, event)| (event.name, profile.host.tid(id.thread), event.span));
    let ranges = profile.ranges.iter().filter_map(|range| match range.place {
        Place::Thread(thread) => Some((range.name, thread, range.span)),
        Place::Stream { .. } => None,
    });
    for (name, thread, span) in events.chain(ranges) {
        let numbered = || is_numbered_step(profile.text(name)).then_some(patterns.len());
        let rule = rules.entry(name).or_insert_with(|| {
            let rule = matcher.first_rule(name).or_else(numbered).filter(|_| !drafts.matches(name));
            if dummies.matches(name) { Some(dummy) } else { rule }
        });
        rule.inspect(|&rule| found.entry((rule, thread)).or_default().push(span));
    }
    for (rule, thread) in Vec::from_iter(found.keys().copied().filter(|key| key.0 != dummy)) {
        let batches = found.get(&(dummy, thread)).cloned().unwrap_or_default();
        found.entry((rule, thread)).or_default().extend(batches);
    }
    if found.is_empty() {
        return None;
    }
    let launched = |task: &Task| submitted_at(profile, task).unwrap_or(task.span.start);
    let mut launches: Vec<Timestamp> =
        profile.device.kernels.iter().map(|kernel| launched(&kernel.task)).collect();
    launches.sort_unstable();
    let before = |time: Timestamp| launches.partition_point(|&launch| launch < time);
    for calls in found.values_mut() {
        calls.sort_by_key(|call| (call.start, std::cmp::Reverse(call.end)));
        // Calls that follow one another may overlap by rounding.
        calls.dedup_by(|inner, outer| inner.end <= outer.end);
        // An engine without requests still calls its model runner, which returns at once.
        calls.retain(|call| before(call.start) < before(call.end));
    }
    let found = found.into_iter().filter(|(_, calls)| !calls.is_empty());
    let best = found.min_by_key(|((pattern, thread), calls)| {
        (*pattern, std::cmp::Reverse(calls.len()), *thread)
    });
    best.map(|(_, calls)| calls)
}
