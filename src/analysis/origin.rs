//! From any host event to the operator and the user's source line behind it.

use super::open_frames::OpenFrames;
use crate::base::patterns::Patterns;
use crate::config::Config;
use crate::model::{EventId, Host, Layer, Name, Profile, StackId};

/// Where in the program something was asked for. Either part may be absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    /// The outermost framework operator.
    pub operator: Name,
    /// The innermost frame outside library code.
    pub source: Name,
}

/// Operators have a namespace. Other events of their layer are annotations around Python code,
/// such as `ProfilerStep#3`, `Optimizer.step#SGD.step` and the user's `record_function` ranges.
pub fn is_operator(name: &str) -> bool {
    name.contains("::") || name.starts_with("aclnn") || name.contains("Backward")
}

/// How near a frame is to the user's own code.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Nearness {
    #[default]
    Framework,
    /// An installed package, which is all there is when the program itself is installed.
    Package,
    User,
}

impl Nearness {
    fn of(frame: &str) -> Self {
        const FRAMEWORK: [&str; 19] = [
            "torch/",
            "triton/",
            "zmq/",
            "concurrent/",
            "subprocess.py",
            "selectors.py",
            "socket.py",
            "copy.py",
            "torch_npu/",
            "mindspore/",
            "multiprocessing/",
            "threading.py",
            "contextlib.py",
            "runpy.py",
            "typing.py",
            "queue.py",
            "functools.py",
            "logging/",
            "asyncio/",
        ];
        // Python function events have their paths cut short, so packages show only by name.
        const PACKAGES: [&str; 9] = [
            "torchvision/",
            "transformers/",
            "numpy/",
            "PIL/",
            "deepspeed/",
            "accelerate/",
            "apex/",
            "vllm",
            "tqdm/",
        ];
        let installed = frame.rsplit_once("-packages/").map(|(_, path)| path);
        let starts = |prefixes: &[&str]| {
            prefixes.iter().any(|prefix| installed.unwrap_or(frame).starts_with(prefix))
        };
        let standard_library = installed.is_none()
            && (frame.contains("/lib/python") || frame.contains("/lib64/python"));
        match () {
            () if !frame.contains("): ")
                || frame.starts_with('<')
                || standard_library
                || starts(&FRAMEWORK) =>
            {
                Self::Framework
            }
            () if installed.is_some() || starts(&PACKAGES) => Self::Package,
            () => Self::User,
        }
    }
}

pub struct Origins<'a> {
    pub(super) profile: &'a Profile,
    host: &'a Host,
    /// By name.
    operators: Vec<bool>,
    nearness: Vec<Nearness>,
    /// The frames that merely wait, then those in which an engine waits for work.
    waiting: Vec<[bool; 2]>,
    /// By stack.
    sources: Vec<Name>,
    pub open_frames: OpenFrames<'a>,
}

impl<'a> Origins<'a> {
    pub fn new(profile: &'a Profile, config: &Config) -> Self {
        let lists = [&config.host.waiting, &config.serving.waiting_frames];
        let (has_frames, lists) =
            (profile.host.has(Layer::Python), lists.map(|it| Patterns::of_list(it)));
        let waiting = profile
            .names
            .par_tabulate(|name| lists.each_ref().map(|it| has_frames && it.matches(name)));
        let nearness = profile.names.par_tabulate(Nearness::of);
        let nearer = |outer: Name, inner: Name| {
            let near = nearness[inner.index()];
            if near > Nearness::Framework && near >= nearness[outer.index()] {
                inner
            } else {
                outer
            }
        };
        let sources = profile.names.fold_stacks(Name::default(), nearer);
        Self {
            profile,
            host: &profile.host,
            operators: profile.names.par_tabulate(is_operator),
            nearness,
            waiting,
            sources,
            open_frames: OpenFrames::of(profile),
        }
    }

    pub(super) fn is_library(&self, frame: EventId) -> bool {
        self.nearness[self.host.event(frame).name.index()] == Nearness::Framework
    }

    pub fn merely_waits(&self, frame: EventId) -> bool {
        self.waiting[self.host.event(frame).name.index()][0]
    }

    pub fn waits_for_work(&self, frame: EventId) -> bool {
        self.waiting[self.host.event(frame).name.index()][1]
    }

    /// The event on the program's own thread: a call on the queue's thread leads to its enqueue.
    fn requester(&self, event: EventId) -> EventId {
        let queued = if event.layer == Layer::Queue {
            Some(event)
        } else {
            self.host.around(event, Layer::Queue)
        };
        let enqueue =
            queued.filter(|_| event.layer != Layer::Operator).and_then(|end| self.host.trip(end));
        enqueue.map_or(event, |[enqueue, _]| enqueue)
    }

    /// The events of the operator layer around an event, innermost first.
    pub fn operators(&self, event: EventId) -> impl Iterator<Item = EventId> + '_ {
        let innermost = match event.layer {
            Layer::Operator => Some(event),
            _ => self.host.around(self.requester(event), Layer::Operator),
        };
        innermost.into_iter().flat_map(|innermost| self.host.lineage(innermost))
    }

    pub fn outermost_operator(&self, event: EventId) -> Option<EventId> {
        self.operators(event).filter(|&id| self.operators[self.host.event(id).name.index()]).last()
    }

    pub fn site(&self, event: EventId) -> Site {
        let operator =
            self.outermost_operator(event).map(|id| self.host.event(id).name).unwrap_or_default();
        let source = match self.locate(event) {
            Located::Stack(stack) => self.sources[stack.index()],
            Located::Frame(frame) => {
                let nearness = |id: EventId| self.nearness[self.host.event(id).name.index()];
                let near = self.frames(frame).filter(|&(id, _)| nearness(id) > Nearness::Framework);
                let nearest = near.min_by_key(|&(id, _)| std::cmp::Reverse(nearness(id)));
                nearest.and_then(|(id, callee)| self.frame_name(id, callee)).unwrap_or_default()
            }
            Located::Nowhere => Name::default(),
        };
        Site { operator, source }
    }

    /// The Python frames behind an event, innermost first.
    pub fn stack(&self, event: EventId) -> Vec<Name> {
        match self.locate(event) {
            Located::Stack(stack) => self.profile.names.frames(stack).collect(),
            Located::Frame(frame) => {
                let name =
                    |(id, callee)| self.frame_name(id, callee).unwrap_or(self.host.event(id).name);
                self.frames(frame).map(name).collect()
            }
            Located::Nowhere => Vec::new(),
        }
    }

    /// A frame and its callers, each with the frame that it calls.
    fn frames(&self, frame: EventId) -> impl Iterator<Item = (EventId, Option<EventId>)> + '_ {
        let callees = std::iter::once(None).chain(self.host.lineage(frame).map(Some));
        self.host.lineage(frame).zip(callees)
    }

    /// `None` if the recorded line is outdated, and the right one is unknown.
    fn frame_name(&self, frame: EventId, callee: Option<EventId>) -> Option<Name> {
        match self.open_frames.is_outdated(frame, callee) {
            true => self.open_frames.with_line(frame, self.host.event(callee?).span),
            false => Some(self.host.event(frame).name),
        }
    }

    fn locate(&self, event: EventId) -> Located {
        if event.layer == Layer::Python {
            return Located::Frame(event);
        }
        // A backward operator has no stack, but its forward operator shows which line it is for.
        let own_or_forward = |id: EventId| [Some(id), self.forward(id)].into_iter().flatten();
        let is_step = |id: &EventId| {
            self.profile.text(self.host.event(*id).name).starts_with("ProfilerStep#")
        };
        let stack = |id: EventId| self.profile.names.detail(self.host.event(id).detail).stack;
        let recorded =
            self.operators(event).flat_map(own_or_forward).find(|&id| !stack(id).is_empty());
        let framed = || {
            let call = self.forward_call(event).unwrap_or_else(|| self.requester(event));
            self.host.around(call, Layer::Python)
        };
        let recorded = recorded.filter(|id| !is_step(id)).map(|id| Located::Stack(stack(id)));
        recorded.or_else(|| framed().map(Located::Frame)).unwrap_or(Located::Nowhere)
    }

    /// The forward operator that an event of the backward pass works for.
    pub fn forward_call(&self, event: EventId) -> Option<EventId> {
        self.operators(event).find_map(|id| self.forward(id))
    }

    /// The flow ends on the backward operator, which the engine's own event wraps.
    fn forward(&self, id: EventId) -> Option<EventId> {
        if self.host.forward_of.is_empty() {
            return None;
        }
        let mut itself_and_child =
            self.host.starting_in(id.thread, Layer::Operator, self.host.event(id).span).take(2);
        let wraps = self.operators[self.host.event(id).name.index()];
        let wrapped = || {
            itself_and_child
                .find_map(|(inner, _)| self.host.forward_of.get(&inner))
                .filter(|_| wraps)
        };
        self.host.forward_of.get(&id).or_else(wrapped).copied()
    }

    /// An operator's name without the autograd engine's prefix.
    pub fn label(&self, operator: Name) -> &'a str {
        let name = self.profile.text(operator);
        name.strip_prefix("autograd::engine::evaluate_function: ").unwrap_or(name)
    }
}

enum Located {
    Stack(StackId),
    Frame(EventId),
    Nowhere,
}
