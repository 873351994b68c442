//! One analysed profile, with what several of its tables share. Each part is made on first use.

use std::cell::{OnceCell, RefCell};

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::device::Sampled;
use super::flag;
use crate::analysis::{Analysis, KernelShape, KernelShapes, Label, Site, Step};
use crate::base::table::Cell;
use crate::base::time::{Nanos, Timestamp};
use crate::checks::short_frame;
use crate::commands::clock::LAYERS;
use crate::digest::Settings;
use crate::model::{EventId, HostEvent, Name, Profile};

pub struct RankView<'a> {
    pub profile: &'a Profile,
    pub(super) analysis: &'a Analysis<'a>,
    pub(super) sampled: &'a [&'a Sampled],
    settings: Settings<'a>,
    readable: RefCell<FxHashMap<Name, Cell>>,
    shapes: OnceCell<(KernelShapes, FxHashMap<usize, usize>)>,
    stacks: OnceCell<Stacks>,
    event_ids: OnceCell<FxHashMap<EventId, u32>>,
    inner_times: OnceCell<FxHashMap<EventId, Nanos>>,
}

/// The distinct stacks from which tasks were launched.
#[derive(Default)]
pub(super) struct Stacks {
    pub all: IndexSet<Vec<Name>, FxBuildHasher>,
    of_launch: FxHashMap<EventId, usize>,
}

/// A row's place in the program and among the steps.
#[derive(Clone)]
pub(super) struct Context<'a> {
    view: &'a RankView<'a>,
    step: Option<&'a Step>,
    pub event: Option<EventId>,
    site: OnceCell<Site>,
}

impl<'a> RankView<'a> {
    pub fn new(
        analysis: &'a Analysis<'a>,
        sampled: &'a [&'a Sampled],
        settings: Settings<'a>,
    ) -> Self {
        let (readable, shapes, stacks, event_ids, inner_times) = Default::default();
        let profile = analysis.profile;
        Self {
            profile,
            analysis,
            sampled,
            settings,
            readable,
            shapes,
            stacks,
            event_ids,
            inner_times,
        }
    }

    /// `None` if `--step` or `--step-kind` leaves the row out.
    pub(super) fn context(
        &'a self,
        step: Option<&'a Step>,
        event: Option<EventId>,
    ) -> Option<Context<'a>> {
        let chosen = self.settings.steps;
        let is_kept = (chosen.step.is_none() || step.is_some())
            && chosen.kind.is_none_or(|kind| step.and_then(Step::kind) == Some(kind));
        is_kept.then(|| Context { view: self, step, event, site: OnceCell::new() })
    }

    pub(super) fn step(&self, position: Option<u32>) -> Option<&'a Step> {
        position.map(|at| &self.analysis.steps.all[at as usize])
    }

    pub(super) fn text(&self, name: Name) -> Cell {
        self.profile.text(name).into()
    }

    pub(super) fn readable(&self, name: Name) -> Cell {
        let demangle = || self.profile.names.readable(name).into_owned().into();
        self.readable.borrow_mut().entry(name).or_insert_with(demangle).clone()
    }

    /// Null where the capture's start times cannot be used.
    pub(super) fn on_device(&self, time: Timestamp) -> Cell {
        (!self.profile.device.unordered).then_some(time).into()
    }

    pub(super) fn label(&self, kernel: Option<usize>) -> Option<Label> {
        self.analysis.structure(self.settings.config).labels[kernel?]
    }

    /// Among all kernels, also those of steps that are set aside.
    pub(super) fn shape(&self, kernel: Option<usize>) -> Option<&KernelShape> {
        let (shapes, positions) = self.shapes.get_or_init(|| {
            let all = 0..self.profile.device.kernels.len();
            let shapes = KernelShapes::of(self.profile, all, self.settings.config);
            let numbered = shapes.all.iter().enumerate();
            let calls =
                numbered.flat_map(|(at, it)| it.calls.iter().map(move |it| (it.kernel, at)));
            let positions = calls.collect();
            (shapes, positions)
        });
        Some(&shapes.all[*positions.get(&kernel?)?])
    }

    pub(super) fn stacks(&self) -> &Stacks {
        self.stacks.get_or_init(|| {
            let (mut stacks, device) = (Stacks::default(), &self.profile.device);
            let tasks = device.tasks().chain(device.carriers.iter().map(|it| &it.task));
            for event in tasks.filter_map(|task| task.launch.origin()) {
                let frames = self.analysis.origins.stack(event);
                if !frames.is_empty() {
                    stacks.of_launch.insert(event, stacks.all.insert_full(frames).0);
                }
            }
            stacks
        })
    }

    /// In the order of their ids.
    pub(super) fn host_events(&self) -> impl Iterator<Item = (EventId, &'a HostEvent)> + use<'a> {
        let host = &*self.profile.host;
        LAYERS.into_iter().flat_map(|layer| host.events(layer))
    }

    pub(super) fn event_id(&self, event: Option<EventId>) -> Option<u32> {
        let number = || self.host_events().map(|it| it.0).zip(0..).collect();
        self.event_ids.get_or_init(number).get(&event?).copied()
    }

    /// The time of an event's children.
    pub(super) fn inner_time(&self, event: EventId) -> Nanos {
        let times = self.inner_times.get_or_init(|| {
            let mut times = FxHashMap::<_, Nanos>::default();
            for (id, child) in self.host_events() {
                if let Some(parent) = self.profile.host.parent(id) {
                    let around = self.profile.host.event(parent).span;
                    *times.entry(parent).or_default() += child.span.clip(around).duration();
                }
            }
            times
        });
        times.get(&event).copied().unwrap_or_default()
    }
}

impl Context<'_> {
    pub fn step(&self) -> Option<i64> {
        self.step?.id
    }

    pub fn counted(&self) -> Cell {
        flag(self.step.is_some_and(|step| step.set_aside.is_none()))
    }

    fn site(&self) -> Site {
        let find = || self.event.map(|it| self.view.analysis.origins.site(it)).unwrap_or_default();
        *self.site.get_or_init(find)
    }

    pub fn operator(&self) -> &str {
        self.view.analysis.origins.label(self.site().operator)
    }

    pub fn source(&self) -> &str {
        self.view.profile.text(self.site().source)
    }

    pub fn line(&self) -> String {
        short_frame(self.source())
    }

    pub fn stack(&self) -> Option<usize> {
        self.view.stacks().of_launch.get(&self.event?).copied()
    }
}
