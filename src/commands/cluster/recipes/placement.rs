//! Which module each of a rank's operators ran in, and what it launched.

use std::collections::BTreeMap;

use super::marks::{Nesting, marks, outer_first};
use super::profiles::Rank;
use crate::analysis::module_tree::module_events;
use crate::analysis::{Label, Phase};
use crate::base::text::Text;
use crate::base::time::{Nanos, Span, Timestamp};
use crate::config::ModelPart;
use crate::model::{EventId, Layer, Profile, TaskId};

/// What tells the modules, the most exact first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// The program's ranges.
    Ranges,
    /// The profiler's `nn.Module` events.
    Events,
    Inferred,
}

pub struct Placement<'a> {
    /// In start order.
    pub modules: Vec<ModuleCall>,
    /// In start order.
    pub operators: Vec<OperatorCall<'a>>,
}

#[derive(Clone)]
pub struct ModuleCall {
    /// The modules around it, as `Net/Block`.
    pub parent: String,
    pub name: String,
    pub is_backward: bool,
}

pub struct OperatorCall<'a> {
    /// A position in [`Placement::modules`].
    pub module: usize,
    pub name: &'a str,
    pub start: Timestamp,
    /// Kernels, then collectives.
    pub tasks: Vec<Launched<'a>>,
}

pub struct Launched<'a> {
    pub id: TaskId,
    pub name: &'a str,
    pub time: Nanos,
}

/// The name of the operator behind a kernel that none is known to have launched.
const NO_OPERATOR: &str = "None";

impl Basis {
    pub const ALL: [Self; 3] = [Self::Ranges, Self::Events, Self::Inferred];

    /// What a reader has to know about it.
    pub fn note(self) -> Text {
        match self {
            Self::Ranges => Text::default(),
            Self::Events => Text::new(
                "The modules are those of the nn.Module events.",
                "模块取自 nn.Module 事件。",
            ),
            Self::Inferred => Text::new(
                "No modules are marked, so the model's parts are inferred from the kernels.",
                "没有模块打点，模型的各部分是根据 kernel 推断的。",
            ),
        }
    }
}

impl ModuleCall {
    pub fn label(&self) -> String {
        format!("{}{}", if self.is_backward { "[Backward]" } else { "" }, self.name)
    }
}

pub fn join(outer: &str, inner: &str) -> String {
    if outer.is_empty() || inner.is_empty() {
        [outer, inner].concat()
    } else {
        format!("{outer}/{inner}")
    }
}

impl<'a> Placement<'a> {
    /// By the most exact basis that places anything.
    pub fn best(rank: &Rank<'a>) -> Option<(Basis, Self)> {
        Basis::ALL.into_iter().find_map(|basis| Some((basis, Self::by(rank, basis)?)))
    }

    pub fn by(rank: &Rank<'a>, basis: Basis) -> Option<Self> {
        let profile = rank.profile;
        match basis {
            Basis::Ranges => Self::by_ranges(rank, |domain, _| domain == "Module"),
            Basis::Events => {
                let events = module_events(profile).map(|id| profile.host.event(id));
                Self::within(
                    rank,
                    events.map(|it| (it.span, class(profile.text(it.name)))).collect(),
                )
            }
            Basis::Inferred => Self::inferred(rank),
        }
    }

    /// `is_module` gets the domain and the name of a range.
    pub fn by_ranges(rank: &Rank<'a>, is_module: impl Fn(&str, &str) -> bool) -> Option<Self> {
        let mut ranges = marks(rank.profile);
        ranges.retain(|it| !it.host.is_empty() && is_module(it.domain, it.name));
        Self::within(rank, ranges.iter().map(|it| (it.in_program(rank.profile), it.name)).collect())
    }

    fn within(rank: &Rank<'a>, forward: Vec<(Span, &str)>) -> Option<Self> {
        if forward.is_empty() {
            return None;
        }
        let call = |name: &str| ModuleCall {
            parent: String::new(),
            name: name.into(),
            is_backward: false,
        };
        let mut spans = Vec::from_iter(forward.into_iter().map(|(span, name)| (span, call(name))));
        spans.extend(backward_calls(rank.profile, &nest(spans.clone())));
        let (nesting, modules) = nest(spans);

        let host = &rank.profile.host;
        let mut launches: BTreeMap<EventId, Vec<Launched>> = BTreeMap::new();
        for task in launched(rank) {
            if let Some(origin) = rank.profile.device.task(task.id).launch.origin() {
                launches.entry(origin).or_default().push(task);
            }
        }
        let mut operators = Vec::new();
        for (id, tasks) in launches {
            let event = host.event(id);
            let name = if id.layer == Layer::Operator {
                rank.profile.text(event.name)
            } else {
                NO_OPERATOR
            };
            let start = event.span.start;
            operators.extend(nesting.around(event.span).map(|module| OperatorCall {
                module,
                name,
                start,
                tasks,
            }));
        }
        operators.sort_by_key(|it| it.start);
        (!operators.is_empty()).then_some(Self { modules, operators })
    }

    /// Kernels in a row that have one place in the model make a call of that part.
    fn inferred(rank: &Rank<'a>) -> Option<Self> {
        let (profile, labels) = (rank.profile, &rank.analysis.structure(rank.config).labels);
        let placed = launched(rank).filter_map(|task| {
            let TaskId::Kernel(at) = task.id else { return None };
            Some((labels[at as usize]?, &profile.device.kernels[at as usize], task))
        });
        let (mut modules, mut operators) = (Vec::new(), Vec::<OperatorCall>::new());
        let (mut open, mut has_parts) = (None, false);
        for (Label { phase, part, layer, micro_batch, .. }, kernel, task) in placed {
            let (place, operator) = (
                (rank.step_of(task.id), phase, part, layer, micro_batch),
                kernel.task.launch.operator,
            );
            let before = open.replace((place, operator));
            if before.is_none_or(|it| it.0 != place) {
                let again = if phase == Phase::Recomputation { "recomputation" } else { "" };
                let parent = join(again, layer.map_or("", |_| "layers"));
                let is_backward = matches!(phase, Phase::Recomputation | Phase::Backward);
                modules.push(ModuleCall { parent, name: part.label().0.into(), is_backward });
                has_parts |= !matches!(part, ModelPart::Other | ModelPart::Optimizer);
            }
            match operators.last_mut().filter(|_| operator.is_some() && before == open) {
                Some(last) => last.tasks.push(task),
                None => operators.push(OperatorCall {
                    module: modules.len() - 1,
                    name: operator.map_or(profile.type_or_name(kernel), |id| {
                        profile.text(profile.host.event(id).name)
                    }),
                    start: kernel.task.span.start,
                    tasks: vec![task],
                }),
            }
        }
        has_parts.then_some(Self { modules, operators })
    }
}

/// `Linear` of `nn.Module: Linear_3`.
fn class(event: &str) -> &str {
    let name = event.split_once(':').map_or(event, |(_, name)| name.trim_start());
    name.rsplit_once('_')
        .filter(|(_, number)| number.parse::<u64>().is_ok())
        .map_or(name, |it| it.0)
}

/// Sorts the calls, and puts the path of the calls around each before its own.
fn nest(mut calls: Vec<(Span, ModuleCall)>) -> (Nesting, Vec<ModuleCall>) {
    calls.sort_by_key(|call| outer_first(call.0));
    let nesting = Nesting::of(calls.iter().map(|call| call.0));
    let mut modules: Vec<ModuleCall> = Vec::with_capacity(calls.len());
    for ((_, mut call), parent) in calls.into_iter().zip(&nesting.parents) {
        // A backward call has its forward call's whole path already.
        if let Some(outer) = parent.map(|at| &modules[at]).filter(|_| !call.is_backward) {
            (call.parent, call.is_backward) = (join(&outer.parent, &outer.name), outer.is_backward);
        }
        modules.push(call);
    }
    (nesting, modules)
}

/// The backward operators of one forward call that run in a row make a call of that module.
fn backward_calls(
    profile: &Profile,
    (nesting, modules): &(Nesting, Vec<ModuleCall>),
) -> Vec<(Span, ModuleCall)> {
    let span = |id: &EventId| profile.host.event(*id).span;
    let links = profile.host.forward_of.iter();
    let mut placed = Vec::from_iter(
        links.filter_map(|(back, forth)| Some((span(back), nesting.around(span(forth))?))),
    );
    placed.sort();
    let call = |run: &[(Span, usize)]| {
        let whole = run.iter().fold(run[0].0, |whole, it| whole.hull(it.0));
        (whole, ModuleCall { is_backward: true, ..modules[run[0].1].clone() })
    };
    placed.chunk_by(|a, b| a.1 == b.1).map(call).collect()
}

/// The kernels and collectives of the chosen step. A collective goes by its type.
fn launched<'a>(rank: &Rank<'a>) -> impl Iterator<Item = Launched<'a>> {
    let profile = rank.profile;
    let tasks = profile.device.identified_tasks();
    let tasks =
        tasks.filter(|&(id, _)| !matches!(id, TaskId::Copy(_)) && rank.keeps(rank.step_of(id)));
    tasks.map(move |(id, task)| {
        let name = match id {
            TaskId::Collective(at) => {
                profile.collective_name(&profile.device.collectives[at as usize]).op_type
            }
            _ => profile.text(task.name),
        };
        Launched { id, name, time: task.span.duration() }
    })
}
