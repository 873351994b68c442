//! Ties event records and waits to their host calls, and a wait to the task that it waits for.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::launches::{Calls, fill_chain};
use crate::base::parallel::PER_THREAD;
use crate::base::time::Timestamp;
use crate::model::{Device, Host, Task, TaskId};

pub fn complete(device: &mut Device, host: &Host, calls: &Calls) {
    drop_repeats(device);
    let others = device.other_tasks.par_iter_mut().with_min_len(PER_THREAD);
    others.filter(|other| !other.in_collective).for_each(|other| {
        other.task.launch.call = other.task.correlation.and_then(|id| calls.get(id));
        fill_chain(&mut other.task.launch, host);
    });
    if device.other_tasks.iter().all(|other| other.awaited.is_none()) {
        return;
    }
    let streams = launches_by_stream(device, host);
    for awaited in device.other_tasks.iter_mut().filter_map(|other| other.awaited.as_mut()) {
        let record = calls.get(awaited.record_call).zip(streams.get(&awaited.stream));
        awaited.task = record.and_then(|(call, launches)| {
            let recorded = host.event(call).span.start;
            let earlier = launches.partition_point(|&(launched, ..)| launched <= recorded);
            launches[..earlier].last().map(|&(.., id)| id)
        });
    }
}

/// A full listing of the streams has the kernels and copies too.
fn drop_repeats(device: &mut Device) {
    if device.other_tasks.iter().all(|other| other.sync.is_some()) {
        return;
    }
    let key = |task: &Task| (task.stream, task.id, task.span.start);
    let work = device.listed_kernels().map(|kernel| &kernel.task).chain(&device.copies);
    let work: FxHashSet<_> = work.map(key).collect();
    // A kernel table may round a kernel's time otherwise, but only kernels have names.
    device
        .other_tasks
        .retain(|other| other.task.name.is_empty() && !work.contains(&key(&other.task)));
}

/// For each stream, when each task was launched and when it started, in that order.
fn launches_by_stream(
    device: &Device,
    host: &Host,
) -> FxHashMap<u32, Vec<(Timestamp, Timestamp, TaskId)>> {
    let mut streams: FxHashMap<u32, Vec<_>> = FxHashMap::default();
    for (id, task) in device.identified_tasks() {
        if let Some((stream, call)) = task.stream.zip(task.launch.call) {
            streams.entry(stream).or_default().push((
                host.event(call).span.start,
                task.span.start,
                id,
            ));
        }
    }
    streams.values_mut().for_each(|launches| launches.sort_unstable());
    streams
}
