//! What each host thread is doing at any moment, as far as it can stall the device.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::Cause;
use super::origin::is_operator;
use crate::base::patterns::Patterns;
use crate::base::time::{Nanos, Span, Timestamp};
use crate::config::HostPatterns;
use crate::model::{EventId, Host, Layer, Name, Profile, ThreadId, gpu_call};

#[derive(Clone, Copy)]
pub struct Segment {
    pub span: Span,
    pub cause: Cause,
    pub event: EventId,
}

#[derive(Default)]
pub struct ThreadActivity {
    /// Fetches, compilations, allocations and synchronisations, in start order. A call inside
    /// another of its kind is left out.
    pub stalls: Vec<Segment>,
    /// The same without overlaps: the innermost wins.
    pub stalled: Vec<Segment>,
    /// Outermost operators and calls, without overlaps.
    pub dispatching: Vec<Segment>,
    pub(super) cpu_collectives: Vec<EventId>,
    /// The operators that show that their callers fall back to the CPU.
    pub(super) fallback_markers: Vec<EventId>,
    runs_backward: bool,
}

#[derive(Default)]
pub struct HostActivity {
    threads: Vec<ThreadActivity>,
    /// Without overlaps. A collection stops every Python thread.
    pub collections: Vec<Segment>,
    /// The thread that runs the training or serving loop.
    pub main: Option<ThreadId>,
    backward: Vec<ThreadId>,
    /// By thread: whether it has a part in launching device work.
    launches: Vec<bool>,
    /// From the first host event to the last, if they can explain the device's idle time at all.
    pub coverage: Option<Span>,
    /// By name.
    roles: Vec<Role>,
}

impl HostActivity {
    pub fn of(profile: &Profile, patterns: &HostPatterns) -> Self {
        let host = &*profile.host;
        let lists = [&patterns.compilers, &patterns.collectives, &patterns.fallbacks];
        let lists = lists.into_iter().enumerate();
        let patterns =
            Patterns::new(lists.flat_map(|(at, list)| list.iter().map(move |it| (at, it))));
        let roles = profile.names.par_tabulate(|name| match patterns.first_rule(name, |_| true) {
            Some(list) => [Role::Compiler, Role::CpuCollective, Role::FallbackMarker][list],
            None => Role::of(name),
        });
        let ids: Vec<ThreadId> = host.threads().collect();
        let threads: Vec<ThreadActivity> =
            ids.par_iter().map(|&thread| ThreadActivity::of(host, thread, &roles)).collect();
        let mut launches = vec![false; ids.len()];
        let mut submitted = vec![0_usize; ids.len()];
        for launch in profile.device.tasks().map(|task| task.launch) {
            launch.origin().inspect(|event| submitted[event.thread.index()] += 1);
            launch
                .origin()
                .into_iter()
                .chain(launch.handover())
                .for_each(|event| launches[event.thread.index()] = true);
        }
        let explains =
            host.has(Layer::Operator) || host.has(Layer::Python) || launches.contains(&true);
        let rank = |thread: &&ThreadId| {
            let activity = &threads[thread.index()];
            (
                !activity.runs_backward,
                submitted[thread.index()],
                host.track(**thread, Layer::Operator).len(),
            )
        };
        let only_worker = || {
            ids.iter().filter(|&&thread| {
                submitted[thread.index()] > 0 || !host.track(thread, Layer::Operator).is_empty()
            })
        };
        let main = profile
            .step_marks
            .iter()
            .find_map(|mark| mark.thread)
            .or_else(|| only_worker().max_by_key(rank).copied());
        let backward: Vec<ThreadId> = ids
            .iter()
            .copied()
            .filter(|&id| threads[id.index()].runs_backward && Some(id) != main)
            .collect();
        main.iter().chain(&backward).for_each(|thread| launches[thread.index()] = true);

        let mut collections: Vec<Segment> = host
            .events(Layer::Gc)
            .map(|(event, gc)| Segment { span: gc.span, cause: Cause::IdleGc, event })
            .collect();
        sort(&mut collections);
        let tracks = ids.iter().flat_map(|&thread| {
            [Layer::Operator, Layer::Python, Layer::Queue, Layer::Runtime]
                .map(|layer| host.track(thread, layer))
        });
        let coverage =
            explains.then(|| tracks.flatten().map(|event| event.span).reduce(Span::hull)).flatten();
        Self {
            threads,
            collections: earliest_wins(collections),
            main,
            backward,
            launches,
            coverage,
            roles,
        }
    }

    /// Whether events of this name compile kernels just in time, as Triton and `torch.compile` do.
    pub fn is_compiler(&self, name: Name) -> bool {
        self.roles[name.index()] == Role::Compiler
    }

    pub fn thread(&self, thread: ThreadId) -> &ThreadActivity {
        &self.threads[thread.index()]
    }

    /// The threads that take turns with this one: the loop's thread blocks while autograd runs.
    pub fn partners(&self, thread: ThreadId) -> &[ThreadId] {
        match self.main {
            Some(main) if main == thread => &self.backward,
            _ if self.backward.contains(&thread) => self.main.as_slice(),
            _ => &[],
        }
    }

    /// The autograd threads that work for the main thread.
    pub fn backward_threads(&self) -> &[ThreadId] {
        self.main.map_or(&[], |main| self.partners(main))
    }

    /// The calls of one cause on the threads that launch device work, thread by thread.
    pub fn stalls(&self, cause: Cause) -> impl Iterator<Item = &Segment> {
        let launching = self.threads.iter().zip(&self.launches).filter(|(_, launches)| **launches);
        let stalls = launching.flat_map(|(thread, _)| &thread.stalls);
        stalls.chain(&self.collections).filter(move |stall| stall.cause == cause)
    }
}

/// What an event's name says about it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Stall(Cause),
    /// Stands in for the fetch event where the framework recorded none.
    FetchFrame,
    /// Stands in for the runtime's synchronisation where runtime calls were not recorded.
    ScalarRead,
    Compiler,
    CpuCollective,
    FallbackMarker,
    Backward,
    Operator,
    Other,
}

/// Reading a scalar from a host tensor takes microseconds; a trip to the device takes longer.
const DEVICE_ROUND_TRIP: Nanos = Nanos(20_000);

impl Role {
    fn of(name: &str) -> Self {
        let call = gpu_call(name).or(name.rsplit('@').next()).unwrap_or(name);
        let is_gpu_call = gpu_call(name).is_some();
        let is_call = name.contains('@') && !name.contains("queue@")
            || is_gpu_call
            || name.starts_with("acl");
        let on_gpu =
            |prefixes: &[&str]| is_gpu_call && prefixes.iter().any(|it| call.starts_with(it));
        let starts =
            |prefixes: &[&str]| is_call && prefixes.iter().any(|prefix| call.starts_with(prefix));
        let synchronises =
            ["StreamSynchronize", "DeviceSynchronize", "EventSynchronize", "CtxSynchronize"]
                .iter()
                .any(|end| call.contains(end));
        match () {
            () if name.starts_with("enumerate(DataLoader)")
                || name.starts_with("enumerate(DataPipe)") =>
            {
                Self::Stall(Cause::IdleDataloader)
            }
            () if name.contains("dataloader.py(") && name.ends_with(": __next__") => {
                Self::FetchFrame
            }
            () if starts(&["aclopCompile", "opCompile"])
                || on_gpu(&["ModuleLoad", "LibraryLoad"]) =>
            {
                Self::Stall(Cause::IdleCompile)
            }
            () if starts(&[
                "aclrtMalloc",
                "aclrtFree",
                "aclMallocMem",
                "aclrtMapMem",
                "aclrtUnmapMem",
                "DevMalloc",
                "DevFree",
            ]) || on_gpu(&["Malloc", "Free", "HostAlloc", "HostMalloc", "HostFree"])
                || on_gpu(&["MemCreate", "MemMap", "MemUnmap", "MemRelease"]) =>
            {
                Self::Stall(Cause::IdleMemory)
            }
            () if starts(&["aclrtSynchronize"])
                || is_call && (synchronises || call == "aclrtMemcpy")
                || on_gpu(&["Memcpy"]) && !call.contains("Async") =>
            {
                Self::Stall(Cause::IdleSync)
            }
            () if matches!(name, "aten::item" | "aten::_local_scalar_dense") => Self::ScalarRead,
            () if name.starts_with("autograd::engine") || name.starts_with("torch::autograd::") => {
                Self::Backward
            }
            () if is_operator(name) => Self::Operator,
            () => Self::Other,
        }
    }
}

impl ThreadActivity {
    fn of(host: &Host, thread: ThreadId, roles: &[Role]) -> Self {
        let (mut stalls, mut fetch_frames, mut dispatching) = (Vec::new(), Vec::new(), Vec::new());
        let (mut cpu_collectives, mut fallback_markers, mut runs_backward) =
            (Vec::new(), Vec::new(), false);
        let sees_runtime = host.has(Layer::Runtime);
        for layer in [Layer::Operator, Layer::Python, Layer::Queue, Layer::Runtime] {
            let mut outermost_until = Timestamp(i64::MIN);
            for (event, recorded) in host.events_on(thread, layer) {
                let (span, role) = (recorded.span, roles[recorded.name.index()]);
                let segment = |cause| Segment { span, cause, event };
                match role {
                    Role::Stall(cause) => stalls.push(segment(cause)),
                    Role::FetchFrame => fetch_frames.push(segment(Cause::IdleDataloader)),
                    Role::ScalarRead if !sees_runtime && span.duration() >= DEVICE_ROUND_TRIP => {
                        stalls.push(segment(Cause::IdleSync))
                    }
                    Role::Compiler => stalls.push(segment(Cause::IdleCompile)),
                    Role::CpuCollective => cpu_collectives.push(event),
                    Role::FallbackMarker => fallback_markers.push(event),
                    Role::Backward => runs_backward = true,
                    _ => {}
                }
                let dispatches = match layer {
                    Layer::Operator => {
                        matches!(
                            role,
                            Role::Operator
                                | Role::Backward
                                | Role::ScalarRead
                                | Role::FallbackMarker
                        )
                    }
                    layer => layer != Layer::Python,
                };
                if dispatches && span.end > outermost_until {
                    outermost_until = span.end;
                    dispatching.push(segment(Cause::IdleDispatch));
                }
            }
        }
        if !stalls.iter().any(|stall| stall.cause == Cause::IdleDataloader) {
            stalls.append(&mut fetch_frames);
        }
        sort(&mut stalls);
        let mut open_until = [Timestamp(i64::MIN); Cause::ALL.len()];
        stalls.retain(|stall| {
            let until = &mut open_until[stall.cause as usize];
            let outermost = stall.span.start >= *until;
            *until = stall.span.end.max(*until);
            outermost
        });
        sort(&mut dispatching);
        Self {
            stalled: innermost_wins(&stalls),
            stalls,
            dispatching: earliest_wins(dispatching),
            cpu_collectives,
            fallback_markers,
            runs_backward,
        }
    }
}

fn sort(segments: &mut [Segment]) {
    segments.sort_by_key(|segment| (segment.span.start, Reverse(segment.span.end)));
}

fn earliest_wins(mut sorted: Vec<Segment>) -> Vec<Segment> {
    let mut taken = Timestamp(i64::MIN);
    sorted.retain_mut(|segment| {
        segment.span = Span::new(segment.span.start.max(taken), segment.span.end);
        taken = segment.span.end;
        !segment.span.is_empty()
    });
    sorted
}

fn innermost_wins(sorted: &[Segment]) -> Vec<Segment> {
    let mut flat = Vec::with_capacity(sorted.len());
    let mut open: Vec<Segment> = Vec::new();
    let mut now = Timestamp(i64::MIN);
    for next in sorted.iter().map(Some).chain([None]) {
        let until = next.map_or(Timestamp(i64::MAX), |next| next.span.start);
        while let Some(&top) = open.last() {
            let shown = Span::new(now, top.span.end.min(until));
            flat.extend((!shown.is_empty()).then_some(Segment { span: shown, ..top }));
            now = shown.end;
            if top.span.end > until {
                break;
            }
            open.pop();
        }
        now = until;
        open.extend(next);
    }
    flat
}
