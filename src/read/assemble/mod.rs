//! Joins what the readers found into immutable profiles, the same way for every format.

mod collectives;
mod frequency;
mod graph_updates;
mod launches;
mod repairs;
mod roles;
mod streams;
mod table;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use self::table::join_table;
use super::timeline::{Timeline, sort_by_start};
use super::traffic;
use crate::base::intervals::Intervals;
use crate::base::text::{Text, text};
use crate::base::time::Nanos;
use crate::model::tables::{StepRow, Tables};
use crate::model::{
    Device, Format, GraphNode, Host, Info, Layer, Missing, Names, Overlap, Place, Profile, Roles,
    StepMark, StepTotals, Task, Warning,
};

/// What comes from other files than the timeline.
#[derive(Default)]
pub struct Supplements {
    pub tables: Tables,
    pub graph: Vec<GraphNode>,
}

pub fn profiles(
    mut info: Info,
    timeline: Timeline,
    supplements: Supplements,
    mut names: Names,
    roles: &Roles,
) -> Vec<Profile> {
    let Timeline {
        host,
        mut device,
        mut counters,
        mut ranges,
        memory,
        step_marks,
        info: recorded,
        mut warnings,
        ..
    } = timeline;
    complete_info(&mut info, recorded);
    sort_by_start(&mut device.kernels, |kernel| &kernel.task);
    sort_by_start(&mut device.collectives, |collective| &collective.task);
    sort_by_start(&mut device.copies, |copy| copy);
    ranges.sort_by_key(|range| range.span.start);
    if device.has_tasks() {
        device.overlap = Overlap::default();
    } else {
        device.unordered =
            device.overlap.computing.is_empty() && device.overlap.communication.is_empty();
    }
    let tables = Arc::new(supplements.tables);
    let traffic = tables.operations.iter().filter_map(|row| traffic::collective(row, &mut names));
    let unmatched = collectives::complete(&mut device, traffic.collect(), &info, &names);
    let calls = launches::Calls::of(&host);
    launches::complete(&mut device, &host, &calls, &names, &info);
    let absurd = repairs::drop_absurd_counters(&device, &mut counters);
    warnings.extend(
        unmatched.into_iter().chain(absurd).map(|message| Warning::note(&info.path, message)),
    );

    let step_marks = Some(host_step_marks(&host, &names))
        .filter(|marks| !marks.is_empty())
        .unwrap_or(step_marks);
    let (names, host, counters) = (Arc::new(names), Arc::new(host), Arc::new(counters));
    let devices = split(device);
    let several = devices.len() > 1;
    let mut memory = Some(memory).filter(|_| !several);
    let profile = |(id, mut device): (Option<u32>, Device)| {
        let is_here =
            |other: Option<u32>| other.zip(id.or(info.device)).is_none_or(|(a, b)| a == b);
        device.other_tasks.retain(|other| is_here(other.task.device));
        device.samples.retain(|sample| is_here(sample.device));
        frequency::select(&mut device, id.or(info.device));
        let mut ranges = ranges.clone();
        ranges.retain(
            |range| !matches!(range.place, Place::Stream { device, .. } if !is_here(device)),
        );
        let own = |step: &&StepRow| !several || step.device == id;
        let mut profile = Profile {
            info: Info {
                device: id.or(info.device),
                rank: info.rank.filter(|_| !several),
                ..info.clone()
            },
            names: names.clone(),
            host: host.clone(),
            counters: counters.clone(),
            device,
            step_marks: step_marks.clone(),
            step_totals: tables.steps.iter().filter(own).filter_map(step_totals).collect(),
            ranges,
            tables: tables.clone(),
            memory: memory.take().unwrap_or_default(),
            graph: supplements.graph.clone(),
            warnings: warnings.clone(),
        };
        profile.step_marks.sort_by_key(|mark| mark.span);
        check_completeness(&mut profile);
        let device = &mut profile.device;
        if !device.unordered {
            let shortened = repairs::shorten_overruns(&mut device.kernels, &names);
            profile.warnings.extend(shortened.map(|message| Warning::note(&info.path, message)));
        }
        roles::assign(device, roles, &names, info.is_gpu());
        streams::complete(device, &host, &calls);
        graph_updates::link(device);
        profile
    };
    devices.into_iter().map(profile).collect()
}

fn step_totals(row: &StepRow) -> Option<StepTotals> {
    let [computing, exposed_communication, free] =
        row.totals()?.map(|micros| Nanos::from_micros(micros.max(0.0)));
    Some(StepTotals { id: row.id, computing, exposed_communication, free })
}

/// File names and side files win over what the timeline says about itself.
pub fn complete_info(info: &mut Info, recorded: Info) {
    if matches!(recorded.format, Format::Kineto | Format::Mspti) {
        info.format = recorded.format;
    }
    info.from_database = recorded.from_database;
    info.rank = info.rank.or(recorded.rank);
    info.schedule = info.schedule.take().or(recorded.schedule);
    info.device = info.device.or(recorded.device);
    info.host_name = info.host_name.take().or(recorded.host_name);
    info.host_uid = recorded.host_uid;
    info.distributed_args = info.distributed_args.take().or(recorded.distributed_args);
    info.chip.name = recorded.chip.name;
    info.settings.records_gc |= recorded.settings.records_gc;
    info.settings.host |= recorded.settings.host;
    info.settings.device |= recorded.settings.device;
    info.settings.stacks |= recorded.settings.stacks;
    info.settings.memory |= recorded.settings.memory;
    info.settings.launches_only = recorded.settings.launches_only;
    info.environment = info.environment.take().or(recorded.environment);
    if info.groups.is_empty() {
        info.groups = recorded.groups;
    }
    if info.parallelism.is_empty() {
        info.parallelism = recorded.parallelism;
    }
}

pub fn host_step_marks(host: &Host, names: &Names) -> Vec<StepMark> {
    let ids = names.tabulate(|name| name.strip_prefix("ProfilerStep#")?.parse::<i64>().ok());
    let marks = host.events(Layer::Operator).filter_map(|(id, event)| {
        Some(StepMark { id: ids[event.name.index()]?, span: event.span, thread: Some(id.thread) })
    });
    marks.collect()
}

/// Devices run side by side, so their tasks must never share a timeline.
fn split(device: Device) -> Vec<(Option<u32>, Device)> {
    let mut ids = BTreeSet::new();
    ids.extend(device.kernels.iter().filter_map(|kernel| kernel.task.device));
    if ids.len() <= 1 {
        return vec![(ids.first().copied(), device)];
    }
    let part = |&id: &u32| {
        let on_it = |task: &Task| task.device.or(ids.first().copied()) == Some(id);
        let mut part = device.clone();
        part.kernels.retain(|kernel| on_it(&kernel.task));
        part.collectives.retain(|collective| on_it(&collective.task));
        part.copies.retain(on_it);
        (Some(id), part)
    };
    ids.iter().map(part).collect()
}

/// The step table reveals a kernel list that was cut between two rows, or trimmed by hand.
fn check_completeness(profile: &mut Profile) {
    let expected: Nanos = profile.step_totals.iter().map(|step| step.computing).sum();
    let device = &mut profile.device;
    let found = device.kernels.iter().map(|kernel| kernel.task.span).collect::<Intervals>().total();
    let rounding = Nanos::from_micros(1.0) + expected.scaled(0.002);
    let message = if device.kernels.is_empty() && device.overlap.computing.is_empty() {
        match (expected.is_positive(), device.has_tasks()) {
            (false, false) if device.overlap.communication.is_empty() => {
                profile.lack(Missing::DeviceTasks)
            }
            (false, _) => return,
            (true, _) => {
                device.unordered = true;
                Text::new(
                    "it has no kernel list, so the step table's totals are used",
                    "缺少 kernel 列表，仅使用 step 汇总表中的总耗时",
                )
            }
        }
    } else if !device.unordered && !device.kernels.is_empty() && found + rounding < expected {
        device.unordered = !profile.host.has(Layer::Operator);
        text!(
            "kernels are missing: those listed run for {found}, and the step table has {expected}",
            "kernel 列表不完整：其中的 kernel 共 {found}，而 step 汇总表为 {expected}"
        )
    } else {
        return;
    };
    profile.warnings.push(Warning::damage(&profile.info.path, message));
}
