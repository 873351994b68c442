//! Tasks of a graph that wait for an event which the host records, as attention does while an
//! engine updates its arguments. That call becomes the task's launch.

use rustc_hash::FxHashMap;

use crate::base::time::{Nanos, Timestamp};
use crate::model::{Device, Launch, StreamTask, SyncKind};

/// A wait ends at most this long after the record that it is for.
const WAKING: Nanos = Nanos(25_000);

pub fn link(device: &mut Device) {
    let of_kinds = |kinds: [SyncKind; 2]| {
        let tasks = device.other_tasks.iter().filter(|it| !it.in_collective);
        tasks.filter(move |it| it.sync.is_some_and(|kind| kinds.contains(&kind)))
    };
    let waits = of_kinds([SyncKind::EventWait, SyncKind::NotifyWait]);
    let mut waits = Vec::from_iter(waits.filter(|it| it.task.model.is_some()));
    if waits.is_empty() || device.unordered {
        return;
    }
    let mut streams: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    for (index, kernel) in device.kernels.iter().enumerate() {
        streams.entry(kernel.task.stream).or_default().push(index);
    }
    // On a stream without kernels, a record waits for nothing but its launch.
    let is_the_hosts = |it: &&StreamTask| {
        it.task.model.is_none()
            && it.task.launch.call.is_some()
            && !streams.contains_key(&it.task.stream)
    };
    let records = of_kinds([SyncKind::EventRecord, SyncKind::NotifyRecord]);
    let mut records = Vec::from_iter(records.filter(is_the_hosts).map(|it| it.task));
    records.sort_by_key(|it| it.span.end);
    waits.sort_by_key(|it| it.task.span.end);

    let kernels = &device.kernels;
    let held = |wait: &StreamTask| {
        let own = streams.get(&wait.task.stream)?;
        let next = own.partition_point(|&it| kernels[it].task.span.start < wait.task.span.start);
        let kernel = *own.get(next)?;
        Some((kernels[kernel].task.launch.replay?, kernel, wait.task.span.end))
    };
    let held = Vec::from_iter(waits.into_iter().filter_map(held));
    let (mut links, mut since) = (Vec::new(), Timestamp(i64::MIN));
    for of_replay in held.chunk_by(|a, b| a.0 == b.0) {
        let (.., last) = of_replay[of_replay.len() - 1];
        let by = |time: Timestamp| records.partition_point(|it| it.span.end <= time);
        let own = &records[by(since.min(last))..by(last)];
        for (nth, &(replay, kernel, end)) in of_replay.iter().enumerate() {
            // In order if there is a record for each wait, as a host that is ahead leaves no trace.
            let in_order = (own.len() == of_replay.len()).then(|| &own[nth]);
            let by_time = || records[..by(end)].last().filter(|it| end - it.span.end <= WAKING);
            let record = in_order.filter(|it| it.span.end <= end).or_else(by_time);
            links.extend(record.map(|it| (kernel, Launch { replay: Some(replay), ..it.launch })));
        }
        since = last;
    }
    for (kernel, launch) in links {
        device.kernels[kernel].task.launch = launch;
    }
}
