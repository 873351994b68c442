//! Each step in the vendor's terms, worked out from the tasks.

use std::collections::BTreeMap;

use crate::analysis::{Analysis, Step};
use crate::base::intervals::Intervals;
use crate::base::time::{Nanos, Span};
use crate::model::Collective;
use crate::model::tables::StepRow;

pub struct StepFigures {
    pub row: StepRow,
    /// The step as the program marked it.
    pub marked: Option<Span>,
    pub window: Span,
    /// Memory copies, and their time outside kernels and collectives.
    pub copying: Nanos,
    pub exposed_copying: Nanos,
    pub communicating: Vec<Communicating>,
}

/// The time during which exactly these kinds of group, such as `dp` and `tp`, were in a collective.
/// A group without metadata is a kind of its own.
pub struct Communicating {
    pub kinds: Vec<String>,
    pub time: Nanos,
    pub exposed: Nanos,
}

pub fn step_figures(analysis: &Analysis) -> Vec<StepFigures> {
    let steps = &analysis.steps;
    let mut collectives: Vec<Vec<&Collective>> = vec![Vec::new(); steps.all.len()];
    for (collective, step) in analysis.profile.device.collectives.iter().zip(&steps.of_collective) {
        if let (Some(step), None) = (step, &collective.kernel) {
            collectives[*step as usize].push(collective);
        }
    }
    steps.all.iter().zip(collectives).map(|(step, own)| figures(analysis, step, &own)).collect()
}

/// The step table of a capture that has none. Without marked steps it is one unnumbered row.
pub fn step_rows(analysis: &Analysis) -> Vec<StepRow> {
    let rows = step_figures(analysis).into_iter().map(|figures| figures.row);
    let add = |sum: StepRow, row: StepRow| StepRow {
        values: std::array::from_fn(|column| Some(sum.values[column]? + row.values[column]?)),
        ..sum
    };
    match analysis.steps.all.iter().any(|step| step.inferred) {
        true => rows.reduce(add).map(|sum| StepRow { id: None, ..sum }).into_iter().collect(),
        false => rows.collect(),
    }
}

fn figures(analysis: &Analysis, step: &Step, collectives: &[&Collective]) -> StepFigures {
    let Analysis { profile, activity, .. } = analysis;
    let mark = profile.step_marks.iter().find(|mark| Some(mark.id) == step.id && !step.inferred);
    let communication = Intervals::from_iter(collectives.iter().map(|c| c.task.span)).total();
    let receives = collectives.iter().filter(|c| profile.collective_name(c).is_receive());
    let bubble: Nanos = receives.map(|c| c.task.span.duration()).sum();
    let first_task = activity.busy.within(step.window).next();
    let preparing = mark.zip(first_task).map(|(mark, task)| task.start - mark.span.start);
    let exposed = step.vendor.communication;
    let values = [
        step.vendor.computing,
        exposed,
        (communication - exposed).max(Nanos::ZERO),
        communication.max(exposed),
        step.vendor.free,
        step.vendor.computing + exposed + step.vendor.free - bubble,
        bubble,
        exposed - bubble,
        preparing.unwrap_or_default(),
    ];
    let copies = &profile.device.copies;
    let from = |time| copies.partition_point(|copy| copy.span.start < time);
    let copies =
        copies[from(step.window.start)..from(step.window.end)].iter().map(|copy| copy.span);
    StepFigures {
        row: StepRow {
            id: step.id,
            device: profile.info.device,
            values: values.map(|time| Some(time.micros())),
        },
        marked: mark.map(|mark| mark.span),
        window: step.window,
        copying: copies.clone().map(Span::duration).sum(),
        exposed_copying: Intervals::from_iter(copies).subtract(&activity.busy).total(),
        communicating: communicating(analysis, collectives),
    }
}

/// Divides the time in collectives so that any union of kinds is a plain sum.
fn communicating(analysis: &Analysis, collectives: &[&Collective]) -> Vec<Communicating> {
    let mut by_kind: BTreeMap<String, Vec<Span>> = BTreeMap::new();
    for collective in collectives.iter().filter(|_| !analysis.profile.device.unordered) {
        let kind = analysis.profile.group_label(collective);
        by_kind.entry(kind).or_default().push(collective.task.span);
    }
    let mut parts = vec![(Vec::new(), Intervals::from_iter(by_kind.values().flatten().copied()))];
    for (kind, spans) in by_kind {
        let active = Intervals::from_iter(spans);
        let split = |(kinds, time): (Vec<String>, Intervals)| {
            let with_it = [&kinds[..], std::slice::from_ref(&kind)].concat();
            [(with_it, time.intersect(&active)), (kinds, time.subtract(&active))]
        };
        parts = parts.into_iter().flat_map(split).filter(|(_, time)| !time.is_empty()).collect();
    }
    let measure = |(kinds, time): (Vec<String>, Intervals)| Communicating {
        kinds,
        time: time.total(),
        exposed: time.subtract(&analysis.activity.computing).total(),
    };
    parts.into_iter().filter(|(kinds, _)| !kinds.is_empty()).map(measure).collect()
}
