//! Finds what the selectors name in one profile, and cuts it from the graph.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::selector::{Change, Kind, Pattern, Selector};
use crate::analysis::replay::{Cut, HostTime, Part, RankGraph};
use crate::analysis::scope::is_step_mark;
use crate::analysis::split_frame;
use crate::base::intervals::Intervals;
use crate::base::time::{Nanos, Span};
use crate::checks::cuts_of_check;
use crate::config::Config;
use crate::model::{EventId, HostEvent, Layer, Name, Task, ThreadId};

/// What one selector names, over all the steps that count.
#[derive(Default)]
pub struct Matched {
    pub count: usize,
    pub time: Nanos,
    /// If nothing: names that are like it.
    pub near: Vec<String>,
}

pub struct Selection<'a> {
    graph: &'a RankGraph<'a>,
    /// Factors multiply where selectors overlap.
    kernels: Vec<f64>,
    collectives: Vec<f64>,
    others: Vec<Cut>,
}

impl<'a> Selection<'a> {
    pub fn new(graph: &'a RankGraph<'a>) -> Self {
        let device = &graph.analysis.profile.device;
        let (kernels, collectives) =
            (vec![1.0; device.kernels.len()], vec![1.0; device.collectives.len()]);
        Self { graph, kernels, collectives, others: Vec::new() }
    }

    pub fn into_cuts(self) -> Vec<Cut> {
        let Self { graph, kernels, collectives, others: mut cuts } = self;
        let kernels =
            kernels.into_iter().enumerate().map(|(at, factor)| (Part::Kernel(at), factor));
        let transfers =
            collectives.into_iter().enumerate().map(|(at, it)| (Part::Transfer(at), it));
        let changed = kernels.chain(transfers).filter(|&(_, factor)| factor != 1.0);
        changed.for_each(|(part, factor)| graph.cut(part, 1.0 - factor, &mut cuts));
        graph.settle(&mut cuts);
        cuts
    }

    pub fn add(&mut self, Change { selector, factor }: &Change, config: &Config) -> Matched {
        let (mut matched, factor) = (Matched::default(), *factor);
        let (kind, pattern) = match selector {
            Selector::Named(kind, pattern) => (*kind, pattern),
            Selector::Check(check, title) => {
                let is_chosen = |own: &str| title.as_ref().is_none_or(|it| it.matches(own));
                let cuts = cuts_of_check(*check, is_chosen, self.graph, config);
                let timed = cuts.iter().filter(|cut| !cut.is_removal());
                (matched.count, matched.time) = (cuts.len(), timed.map(|cut| cut.time).sum());
                let kept = cuts.into_iter().filter(|cut| factor == 0.0 || !cut.is_removal());
                self.others
                    .extend(kept.map(|cut| Cut { time: cut.time.scaled(1.0 - factor), ..cut }));
                return matched;
            }
        };
        let analysis = self.graph.analysis;
        let names = &analysis.profile.names;
        let mut known: FxHashMap<Name, bool> = FxHashMap::default();
        let mut is_named = |name: Name| {
            let spelt = || {
                spellings(kind, &names.readable(name), names.text(name))
                    .iter()
                    .any(|it| pattern.matches(it))
            };
            *known.entry(name).or_insert_with(spelt)
        };
        let mut seen = FxHashSet::default();
        let mut is_chosen = |names: Vec<Name>| {
            seen.extend(names.iter().copied());
            names.into_iter().any(&mut is_named)
        };
        let stack = |task: &Task| {
            task.launch.origin().map(|it| analysis.origins.stack(it)).unwrap_or_default()
        };
        let mut take = |task: &Task, own: &mut f64| {
            (matched.count, matched.time) =
                (matched.count + 1, matched.time + task.span.duration());
            *own *= factor;
        };
        for (at, kernel) in analysis.kernels() {
            let names = match kind {
                Kind::Kernel => vec![kernel.op_type, kernel.task.name],
                Kind::Line => stack(&kernel.task),
                _ => break,
            };
            is_chosen(names).then(|| take(&kernel.task, &mut self.kernels[at]));
        }
        for (at, collective) in analysis.collectives() {
            let names = match (kind, &collective.kernel) {
                (Kind::Collective, _) => vec![collective.task.name],
                // A fused product is mostly computing, and users know it as a kernel.
                (Kind::Kernel, Some(kernel)) if collective.role.is_fused() => {
                    vec![kernel.op_type, kernel.task.name]
                }
                (Kind::Line, _) => stack(&collective.task),
                _ => continue,
            };
            is_chosen(names).then(|| take(&collective.task, &mut self.collectives[at]));
        }
        let mut spans: BTreeMap<ThreadId, Vec<Span>> = BTreeMap::new();
        for (id, event) in self.host_events(kind) {
            let names =
                if kind == Kind::Line { analysis.origins.stack(id) } else { vec![event.name] };
            is_chosen(names).then(|| spans.entry(id.thread).or_default().push(event.span));
        }
        self.cut_host(spans, factor, &mut matched);
        if matched.count == 0 {
            let shown = |name: Name| {
                spellings(kind, &names.readable(name), names.text(name)).swap_remove(0)
            };
            matched.near = Pattern::nearest(pattern, seen.into_iter().map(shown));
        }
        matched
    }

    /// Those of the threads that the device depends on. A collection stops them all.
    fn host_events(&self, kind: Kind) -> impl Iterator<Item = (EventId, &'a HostEvent)> + use<'a> {
        let (graph, profile) = (self.graph, self.graph.analysis.profile);
        let layers: &[Layer] = match kind {
            Kind::Host => &[Layer::Operator, Layer::Python, Layer::Runtime, Layer::Gc],
            Kind::Line => &[Layer::Operator, Layer::Runtime],
            _ => &[],
        };
        let events = layers.iter().flat_map(|&layer| profile.host.events(layer));
        events.filter(move |(id, event)| {
            (id.layer == Layer::Gc || graph.follows(id.thread))
                && graph.analysis.steps.cover(event.span)
                && !is_step_mark(profile.text(event.name))
        })
    }

    fn cut_host(
        &mut self,
        spans: BTreeMap<ThreadId, Vec<Span>>,
        factor: f64,
        matched: &mut Matched,
    ) {
        for (thread, spans) in spans {
            // Calls that lie within one another count once.
            for span in Intervals::from_iter(spans).iter() {
                (matched.count, matched.time) = (matched.count + 1, matched.time + span.duration());
                self.graph.cut(
                    Part::Host(thread, span, HostTime::All),
                    1.0 - factor,
                    &mut self.others,
                );
            }
        }
    }
}

/// The ways in which a user may write a name, the shortest telling one first.
fn spellings(kind: Kind, readable: &str, raw: &str) -> Vec<String> {
    let short = match (kind, split_frame(raw)) {
        (Kind::Line, Some((path, line, _))) => {
            let ends = path.rmatch_indices('/').map(|(slash, _)| &path[slash + 1..]).chain([path]);
            ends.map(|end| format!("{end}:{line}")).collect()
        }
        (Kind::Host, Some((.., function))) => vec![function.to_owned()],
        (Kind::Host, None) => vec![raw.rsplit('@').next().unwrap_or(raw).to_owned()],
        (Kind::Collective, _) => {
            let name = crate::model::CollectiveName::parse(raw);
            vec![name.kind.to_owned(), name.stem.to_owned()]
        }
        _ => Vec::new(),
    };
    short.into_iter().chain([readable, raw].map(str::to_owned)).collect()
}
