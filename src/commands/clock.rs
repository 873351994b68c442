//! The clock and the steps by which `query` and `export` place an event.

use std::collections::BTreeMap;

use crate::analysis::{Step, Steps};
use crate::base::time::{Nanos, Span, Timestamp};
use crate::model::{Layer, Place, Profile};
use crate::read::sources::Sources;

pub const LAYERS: [Layer; 5] =
    [Layer::Operator, Layer::Python, Layer::Queue, Layer::Runtime, Layer::Gc];

/// When each device's list of tasks begins. That is often with the profiler's own task, which a
/// profile does not keep.
#[derive(Default)]
pub struct FirstTasks(BTreeMap<Option<u32>, Timestamp>);

impl FirstTasks {
    pub fn of(sources: &Sources) -> Self {
        let mut first = BTreeMap::new();
        for listed in sources.listed_tasks().into_iter().flat_map(|found| found.data) {
            let earliest = first.entry(listed.task.device).or_insert(listed.task.span.start);
            *earliest = listed.task.span.start.min(*earliest);
        }
        Self(first)
    }

    pub fn on(&self, profile: &Profile) -> Option<Timestamp> {
        let is_own =
            |device: Option<u32>| device.zip(profile.info.device).is_none_or(|(a, b)| a == b);
        self.0.iter().filter(|it| is_own(*it.0)).map(|it| *it.1).min()
    }
}

/// From the capture's first event to its last. `None` if nothing in it has a time.
pub fn extent(profile: &Profile, first_task: Option<Timestamp>) -> Option<Span> {
    let Profile { host, device, ranges, .. } = profile;
    let on_host = LAYERS.into_iter().flat_map(|layer| host.events(layer)).map(|it| it.1.span);
    let on_threads = ranges.iter().filter(|it| matches!(it.place, Place::Thread(_)));
    let tasks = (device.tasks())
        .chain(device.carriers.iter().map(|it| &it.task))
        .chain(device.other_tasks.iter().map(|it| &it.task));
    let planes = device.collectives.iter().flat_map(|it| &it.planes).map(|it| it.span);
    let lanes = [&device.overlap.computing, &device.overlap.communication, &device.overlap.free];
    let on_device =
        tasks.map(|it| it.span).chain(planes).chain(lanes.into_iter().flatten().copied());
    on_host
        .chain(on_threads.map(|it| it.span))
        .chain(profile.step_marks.iter().map(|it| it.span))
        .chain(on_device.filter(|_| !device.unordered))
        .chain(first_task.map(|at| Span::new(at, at)))
        .reduce(Span::hull)
}

/// A time that a user gave, if it counts from the epoch and not from the capture's start.
pub fn epoch_time(time: Nanos) -> Option<Timestamp> {
    // No capture lasts ten years, and none is older than that after the epoch.
    const TEN_YEARS: Nanos = Nanos(10 * 365 * 86_400 * 1_000_000_000);
    (time >= TEN_YEARS).then_some(Timestamp(time.0))
}

/// The step during which the device is at `time`.
pub fn step_on_device(steps: &Steps, time: Timestamp) -> Option<&Step> {
    step_at(steps, time, |step| step.window)
}

/// The step on which the host works at `time`.
pub fn step_on_host(steps: &Steps, time: Timestamp) -> Option<&Step> {
    step_at(steps, time, |step| step.on_host.unwrap_or(step.window))
}

fn step_at(steps: &Steps, time: Timestamp, span: impl Fn(&Step) -> Span) -> Option<&Step> {
    let begun = steps.all.partition_point(|step| span(step).start <= time);
    steps.all[..begun].last().filter(|step| span(step).contains(time))
}
