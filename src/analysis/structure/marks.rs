//! What the host's events and the user's ranges say about a kernel.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Phase;
use crate::analysis::{Analysis, is_operator};
use crate::base::intervals::overlapping;
use crate::base::patterns::Patterns;
use crate::base::time::{Nanos, Span, Timestamp};
use crate::config::{Config, ModelPart};
use crate::model::{EventId, Layer, Name, Place, Task, ThreadId};

const MODULE: &str = "nn.Module:";

#[derive(Clone, Copy, Default)]
pub struct Marked {
    /// `Forward` says only that it is outside the backward pass and the optimizer's step.
    pub phase: Option<Phase>,
    pub part: Option<ModelPart>,
    pub layer: Option<LayerKey>,
    /// Whether the forward call that it stands for is known, so that no layer means none.
    pub is_located: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum LayerKey {
    /// A module or a range with a number in its name.
    Named(Name),
    /// One without, by its start.
    Call(i64),
}

/// What a stretch of time is. Of several parts around a kernel, the earliest rule's counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Meaning {
    Part(usize, ModelPart),
    Layer,
    Phase(Phase),
    Module,
}

/// The outermost stretches of each meaning, in order.
type Scopes = BTreeMap<Meaning, Vec<(Span, LayerKey)>>;

pub struct Marks<'a> {
    analysis: &'a Analysis<'a>,
    /// By thread. `None` is the device.
    scopes: FxHashMap<Option<ThreadId>, Scopes>,
    /// By name: the phase of all that such an operator runs.
    phases: Vec<Option<Phase>>,
    has_autograd: bool,
    /// Whether recomputation, if there is any, shows as calls of modules or of a checkpoint.
    pub shows_recomputation: bool,
}

fn phase_of_operator(name: &str) -> Option<Phase> {
    match () {
        () if name.starts_with("Optimizer.") => Some(Phase::Optimizer),
        () if name.starts_with("Checkpoint") && name.contains("Backward") => {
            Some(Phase::Recomputation)
        }
        () => name.starts_with("autograd::engine::evaluate_function").then_some(Phase::Backward),
    }
}

fn phase_of_range(name: &str) -> Option<Phase> {
    let words = [
        ("forward", Phase::Forward),
        ("recompute", Phase::Recomputation),
        ("backward", Phase::Backward),
        ("optimizer", Phase::Optimizer),
    ];
    let name = name.to_lowercase();
    let name = name.trim_end_matches("step").trim_matches(['_', '-', '.', ' ', '#']);
    words.into_iter().find(|(word, _)| name == *word).map(|(_, phase)| phase)
}

/// Schedules that split the backward pass write `attn(F)`, `attn(B)` and, for weights, `attn(W)`.
fn without_direction(name: &str) -> (&str, Option<Phase>) {
    let endings = [("(F)", Phase::Forward), ("(B)", Phase::Backward), ("(W)", Phase::Backward)];
    let split = |&(ending, phase): &(&str, Phase)| Some((name.strip_suffix(ending)?, Some(phase)));
    endings.iter().find_map(split).unwrap_or((name, None))
}

/// `nn.Module: Block_3` and `model.blocks.3` are `Block` and `blocks`, and both have a number.
fn plain(name: &str) -> (&str, bool) {
    let name = name.strip_prefix(MODULE).unwrap_or(name).trim();
    let bare = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let class = bare.trim_end_matches(['_', '.', ' ', '-', '#']);
    (class.rsplit('.').next().unwrap_or(class), bare.len() < name.len())
}

impl<'a> Marks<'a> {
    pub fn of(analysis: &'a Analysis<'a>, config: &Config) -> Self {
        let (profile, rules) = (analysis.profile, &config.model.parts);
        let numbered = rules.iter().enumerate();
        let parts =
            Patterns::new(numbered.flat_map(|(at, it)| it.modules.iter().map(move |it| (at, it))));
        let layers = Patterns::of_list(&config.model.layers);
        let understand = |name: &str| {
            let (name, direction) = without_direction(name);
            let (class, is_numbered) = plain(name);
            let part =
                parts.first_rule(class, |_| true).map(|at| Meaning::Part(at, rules[at].part));
            let is_module = name.starts_with(MODULE);
            let layer = (layers.matches(class) || class.is_empty()).then_some(Meaning::Layer);
            let phase = phase_of_range(class).filter(|_| !is_module).map(Meaning::Phase);
            let other = is_module.then_some(Meaning::Module).or(direction.map(Meaning::Phase));
            ([part.or(layer).or(phase), other], is_numbered)
        };

        let (host, names) = (&profile.host, &profile.names);
        let kinds = names.tabulate(|name| (name.starts_with(MODULE), !is_operator(name)));
        let modules = host.events(Layer::Python).filter(|(_, it)| kinds[it.name.index()].0);
        let annotations = host.events(Layer::Operator).filter(|(_, it)| kinds[it.name.index()].1);
        let events = modules.chain(annotations).map(|(id, it)| (Some(id.thread), it.span, it.name));
        let ranges = profile.ranges.iter().filter_map(|range| match range.place {
            Place::Thread(tid) => Some((Some(host.thread_with_tid(tid)?), range.span, range.name)),
            Place::Stream { .. } => Some((None, range.span, range.name)),
        });
        let mut known = FxHashMap::default();
        let mut scopes: FxHashMap<Option<ThreadId>, Scopes> = FxHashMap::default();
        for (clock, span, name) in events.chain(ranges).filter(|it| !it.1.is_empty()) {
            let &mut (meanings, is_numbered) =
                known.entry(name).or_insert_with(|| understand(profile.text(name)));
            let key =
                if is_numbered { LayerKey::Named(name) } else { LayerKey::Call(span.start.0) };
            for meaning in meanings.into_iter().flatten() {
                scopes.entry(clock).or_default().entry(meaning).or_default().push((span, key));
            }
        }
        for stretches in scopes.values_mut().flat_map(|scopes| scopes.values_mut()) {
            stretches.sort_by_key(|(span, _)| (span.start, Reverse(span.end)));
            stretches.dedup_by(|inner, outer| inner.0.start < outer.0.end);
        }

        let phases = names.tabulate(phase_of_operator);
        let has = |phase| phases.contains(&Some(phase));
        let has_modules = scopes.values().any(|it| it.contains_key(&Meaning::Module));
        let (has_autograd, shows_recomputation) =
            (has(Phase::Backward), has_modules || has(Phase::Recomputation));
        Self { analysis, scopes, phases, has_autograd, shows_recomputation }
    }

    pub fn on(&self, task: &Task) -> Marked {
        let launch = task.launch;
        // All of a graph's kernels have one launch.
        let origin = launch.origin().filter(|_| launch.replay.is_none());
        let phase = origin.and_then(|origin| self.phase(origin));
        let forward = match phase {
            Some(Phase::Backward) => origin.and_then(|it| self.analysis.origins.forward_call(it)),
            _ => origin,
        };
        let on_device = self.around(None, task.span.start);
        let mut marked = Marked { phase, is_located: forward.is_some(), ..Marked::default() };
        let around = forward.into_iter().flat_map(|event| self.around_event(event));
        for (meaning, key) in around.chain(on_device) {
            match meaning {
                Meaning::Part(_, part) => marked.part = marked.part.or(Some(part)),
                Meaning::Layer => marked.layer = marked.layer.or(Some(key)),
                Meaning::Phase(named) if phase.is_none_or(|it| it == Phase::Forward) => {
                    marked.phase = Some(named)
                }
                Meaning::Phase(_) | Meaning::Module => {}
            }
        }
        marked
    }

    fn phase(&self, origin: EventId) -> Option<Phase> {
        let host = &self.analysis.profile.host;
        let mut operators = self.analysis.origins.operators(origin).peekable();
        let thread = operators.peek()?.thread;
        let is_in_module = || self.around_event(origin).any(|it| it.0 == Meaning::Module);
        let is_of_autograd = self.analysis.host.backward_threads().contains(&thread);
        match operators.find_map(|id| self.phases[host.event(id).name.index()]) {
            Some(Phase::Backward) if is_in_module() => Some(Phase::Recomputation),
            None if self.has_autograd && is_of_autograd => Some(Phase::Backward),
            phase => phase.or(self.has_autograd.then_some(Phase::Forward)),
        }
    }

    fn around_event(&self, event: EventId) -> impl Iterator<Item = (Meaning, LayerKey)> + '_ {
        self.around(Some(event.thread), self.analysis.profile.host.event(event).span.start)
    }

    fn around(
        &self,
        clock: Option<ThreadId>,
        time: Timestamp,
    ) -> impl Iterator<Item = (Meaning, LayerKey)> + '_ {
        self.scopes.get(&clock).into_iter().flatten().filter_map(move |(&meaning, stretches)| {
            Some((meaning, overlapping(stretches, Span::at(time, Nanos(1)), |it| it.0).first()?.1))
        })
    }
}
