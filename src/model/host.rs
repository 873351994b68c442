//! What the host's threads did.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{DetailId, Name, Profile, Task};
use crate::base::time::{Span, Timestamp};

/// Each layer has its own recorder and clock, so events nest within a layer but not across layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Layer {
    /// Framework operators and the user's annotations.
    Operator,
    /// Python functions and modules.
    Python,
    /// `Enqueue` and `Dequeue` of the task queue.
    Queue,
    /// CANN, CUDA or HIP calls. CANN names have their prefix, as in `AscendCL@aclrtFree`.
    Runtime,
    Gc,
}

/// A call of CUDA or HIP without its prefix, as the two name their calls alike: `GraphLaunch`.
pub fn gpu_call(name: &str) -> Option<&str> {
    let call = ["cuda", "cu", "hip"].iter().find_map(|prefix| name.strip_prefix(prefix))?;
    call.starts_with(char::is_uppercase).then_some(call)
}

const LAYERS: usize = Layer::Gc as usize + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId(u16);

impl ThreadId {
    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventId {
    pub thread: ThreadId,
    pub layer: Layer,
    index: u32,
}

impl EventId {
    /// Its position on its track.
    pub fn index(self) -> usize {
        self.index as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub struct HostEvent {
    pub span: Span,
    pub name: Name,
    pub detail: DetailId,
    correlation: u32,
    parent: u32,
}

/// Stands for `None` in a [`HostEvent`], of which there are millions.
const ABSENT: u32 = u32::MAX;

impl HostEvent {
    pub fn new(span: Span, name: Name, detail: DetailId, correlation: Option<u32>) -> Self {
        Self { span, name, detail, correlation: correlation.unwrap_or(ABSENT), parent: ABSENT }
    }

    /// Shared by a launch call and its device tasks, and by an enqueue and its dequeue.
    pub fn correlation(&self) -> Option<u32> {
        (self.correlation != ABSENT).then_some(self.correlation)
    }
}

struct Thread {
    /// The operating system's id.
    tid: u64,
    /// By start, a parent before its children.
    layers: [Vec<HostEvent>; LAYERS],
}

#[derive(Default)]
pub struct Host {
    threads: Vec<Thread>,
    /// From a backward operator to the forward operator that it differentiates.
    pub forward_of: FxHashMap<EventId, EventId>,
    /// An enqueue and its dequeue, in the order of their correlation ids.
    trips: Vec<(u32, [EventId; 2])>,
}

impl Host {
    pub const MAX_THREADS: usize = 1 << 16;

    /// Sorts and nests events given by thread id and layer. `None` if there are too many threads.
    pub fn new(tracks: impl IntoIterator<Item = ((u64, Layer), Vec<HostEvent>)>) -> Option<Self> {
        let mut by_tid: BTreeMap<u64, [Vec<HostEvent>; LAYERS]> = BTreeMap::new();
        for ((tid, layer), events) in tracks.into_iter().filter(|track| !track.1.is_empty()) {
            match &mut by_tid.entry(tid).or_default()[layer as usize] {
                track if track.is_empty() => *track = events,
                track => track.extend(events),
            }
        }
        let mut threads: Vec<Thread> =
            by_tid.into_iter().map(|(tid, layers)| Thread { tid, layers }).collect();
        threads.par_iter_mut().flat_map(|thread| &mut thread.layers).for_each(|track| nest(track));
        let mut host =
            (threads.len() <= Self::MAX_THREADS).then(|| Self { threads, ..Self::default() })?;
        host.trips = host.pair_queue_events();
        Some(host)
    }

    fn pair_queue_events(&self) -> Vec<(u32, [EventId; 2])> {
        let start = |id: EventId| self.event(id).span.start;
        let trip = |same: &[(u32, EventId)]| {
            let mut ends = [same[0].1; 2];
            same.iter().for_each(|&(_, id)| ends[usize::from(start(id) >= start(ends[0]))] = id);
            (ends[0] != ends[1]).then_some((same[0].0, ends))
        };
        self.by_correlation(Layer::Queue).chunk_by(|a, b| a.0 == b.0).filter_map(trip).collect()
    }

    /// The events that have a correlation id, in its order. Ids mostly rise with time, so searching
    /// this list stays within the cache, where a hash table would not.
    pub fn by_correlation(&self, layer: Layer) -> Vec<(u32, EventId)> {
        let events = self.events(layer);
        let mut list = Vec::from_iter(events.filter_map(|(id, it)| Some((it.correlation()?, id))));
        list.par_sort_by_key(|it| it.0);
        list
    }

    /// The enqueue and the dequeue of one trip through the task queue, given either.
    pub fn trip(&self, end: EventId) -> Option<[EventId; 2]> {
        let id = self.event(end).correlation()?;
        Some(self.trips[self.trips.binary_search_by_key(&id, |it| it.0).ok()?].1)
    }

    /// The event of another layer, on the same thread, during which this one starts.
    pub fn around(&self, inner: EventId, layer: Layer) -> Option<EventId> {
        self.innermost_at(inner.thread, layer, self.event(inner).span.start)
    }

    pub fn threads(&self) -> impl Iterator<Item = ThreadId> + use<> {
        (0..self.threads.len()).map(|index| ThreadId(index as u16))
    }

    /// The operating system's id of a thread.
    pub fn tid(&self, thread: ThreadId) -> u64 {
        self.threads[thread.index()].tid
    }

    pub fn thread_with_tid(&self, tid: u64) -> Option<ThreadId> {
        let index = self.threads.binary_search_by_key(&tid, |thread| thread.tid).ok()?;
        Some(ThreadId(index as u16))
    }

    pub fn track(&self, thread: ThreadId, layer: Layer) -> &[HostEvent] {
        &self.threads[thread.index()].layers[layer as usize]
    }

    pub fn has(&self, layer: Layer) -> bool {
        self.threads().any(|thread| !self.track(thread, layer).is_empty())
    }

    pub fn event(&self, id: EventId) -> &HostEvent {
        &self.track(id.thread, id.layer)[id.index as usize]
    }

    /// One thread's events of a layer, in start order.
    pub fn events_on(
        &self,
        thread: ThreadId,
        layer: Layer,
    ) -> impl Iterator<Item = (EventId, &HostEvent)> {
        let events = self.track(thread, layer).iter().zip(0..);
        events.map(move |(event, index)| (EventId { thread, layer, index }, event))
    }

    /// All events of a layer, thread by thread.
    pub fn events(&self, layer: Layer) -> impl Iterator<Item = (EventId, &HostEvent)> {
        self.threads().flat_map(move |thread| self.events_on(thread, layer))
    }

    /// The events that start in `span`, in start order.
    pub fn starting_in(
        &self,
        thread: ThreadId,
        layer: Layer,
        span: Span,
    ) -> impl Iterator<Item = (EventId, &HostEvent)> {
        let track = self.track(thread, layer);
        let first = track.partition_point(|event| event.span.start < span.start);
        let events = track[first..].iter().take_while(move |event| event.span.start < span.end);
        events
            .zip(first as u32..)
            .map(move |(event, index)| (EventId { thread, layer, index }, event))
    }

    pub fn parent(&self, id: EventId) -> Option<EventId> {
        let index = self.event(id).parent;
        (index != ABSENT).then_some(EventId { index, ..id })
    }

    /// The event itself, then the events around it, innermost first.
    pub fn lineage(&self, id: EventId) -> impl Iterator<Item = EventId> + '_ {
        std::iter::successors(Some(id), |&id| self.parent(id))
    }

    /// The last event to start by `time`.
    pub fn last_started(&self, thread: ThreadId, layer: Layer, time: Timestamp) -> Option<EventId> {
        let started = self.track(thread, layer).partition_point(|event| event.span.start <= time);
        Some(EventId { thread, layer, index: started.checked_sub(1)? as u32 })
    }

    /// The innermost event that runs at `time`, or starts then.
    pub fn innermost_at(&self, thread: ThreadId, layer: Layer, time: Timestamp) -> Option<EventId> {
        self.lineage(self.last_started(thread, layer, time)?).find(|&id| {
            let span = self.event(id).span;
            span.contains(time) || span.start == time
        })
    }
}

fn nest(track: &mut [HostEvent]) {
    track.sort_by_key(|event| (event.span.start, Reverse(event.span.end)));
    let mut open: Vec<(u32, Timestamp)> = Vec::new();
    for (event, index) in track.iter_mut().zip(0..) {
        while open.last().is_some_and(|&(_, end)| end <= event.span.start) {
            open.pop();
        }
        // An event that outlasts the open one by rounding is its sibling, not its child.
        let middle = event.span.start + event.span.duration().per(2);
        while open.last().is_some_and(|&(_, end)| end < middle) {
            open.pop();
        }
        event.parent = open.last().map_or(ABSENT, |&(parent, _)| parent);
        open.push((index, event.span.end));
    }
}

/// Whether a task of a graph waits for an event that the host records. That call is its launch.
pub fn is_released_by_host(profile: &Profile, task: &Task) -> bool {
    let call = task.launch.call.filter(|_| task.launch.replay.is_some());
    call.is_some_and(|call| !is_graph_launch(profile.text(profile.host.event(call).name)))
}

pub fn is_graph_launch(name: &str) -> bool {
    let call = name.rsplit('@').next().unwrap_or(name);
    ["aclmdlRIExecute", "aclmdlExecute", "ModelExecute"].iter().any(|start| call.starts_with(start))
        || gpu_call(name).is_some_and(|call| call.starts_with("GraphLaunch"))
        || name == "GE@Infer"
}
