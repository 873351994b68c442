//! Completes each task's chain of operator, enqueue, dequeue and launch call from the links that
//! the format happens to record, and recognises the replays of graphs.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::time::Timestamp;
use crate::model::{
    Device, EventId, Host, Info, Launch, Layer, Name, Names, Task, is_graph_launch,
};

/// The runtime's calls by their correlation ids.
pub struct Calls(Vec<(u32, EventId)>);

impl Calls {
    pub fn of(host: &Host) -> Self {
        Self(host.by_correlation(Layer::Runtime))
    }

    /// The first with this id.
    pub fn get(&self, id: u32) -> Option<EventId> {
        let (own, call) = *self.0.get(self.0.partition_point(|it| it.0 < id))?;
        (own == id).then_some(call)
    }
}

pub fn complete(device: &mut Device, host: &Host, calls: &Calls, names: &Names, info: &Info) {
    device.change_tasks(|task| {
        task.launch.call = task.correlation.and_then(|id| calls.get(id)).or(task.launch.call);
    });
    if !device.unordered {
        if info.is_from_mspti() {
            identify_graphs(device);
        }
        mark_replays(device, host, names, info.is_from_mspti());
    }
    device.change_tasks(|task| fill_chain(&mut task.launch, host));
}

pub fn fill_chain(launch: &mut Launch, host: &Host) {
    let last_enqueue = |operator: EventId| {
        host.starting_in(operator.thread, Layer::Queue, host.event(operator).span)
            .take(8)
            .last()
            .map(|(id, _)| id)
    };
    let queued = match launch.call {
        Some(call) => host.around(call, Layer::Queue),
        None => launch.operator.and_then(last_enqueue),
    };
    [launch.enqueue, launch.dequeue] =
        queued.and_then(|end| host.trip(end)).map_or([None; 2], |ends| ends.map(Some));
    launch.operator =
        launch.operator.or_else(|| host.around(launch.enqueue.or(launch.call)?, Layer::Operator));
}

/// msPTI has no model ids. It gives each replayed task the correlation id that it was captured
/// with, so the tasks of a graph are those that first run in a row, and then equally often.
fn identify_graphs(device: &mut Device) {
    let identity =
        |task: &Task| Some((task.device, task.stream, task.correlation.filter(|&id| id > 0)?));
    let mut runs: FxHashMap<_, usize> = FxHashMap::default();
    device.tasks().filter_map(identity).for_each(|task| *runs.entry(task).or_default() += 1);
    let mut tasks: Vec<&mut Task> = device.tasks_mut().collect();
    tasks.sort_by_key(|task| (task.device, task.span.start));
    let mut graphs = FxHashMap::default();
    // The count of the task before, if that was the first run of a graph's task.
    let (mut graph, mut open) = (0, None);
    for task in tasks {
        let before = open.take();
        let Some(identity) = identity(task).filter(|identity| runs[identity] > 1) else { continue };
        task.model = Some(*graphs.entry(identity).or_insert_with(|| {
            open = Some(runs[&identity]);
            // The capture may end in the middle of a replay.
            graph +=
                u32::from(before.is_none_or(|count: usize| count.abs_diff(runs[&identity]) > 1));
            graph
        }));
    }
}

/// A GPU links a replay's tasks to the one call. An NPU gives them the graph's model id and links
/// them to nothing, or to the calls that once captured them; there, a task that runs again starts
/// the next replay.
fn mark_replays(device: &mut Device, host: &Host, names: &Names, by_correlation: bool) {
    let launches_graph = names.tabulate(is_graph_launch);
    let is_graph_call = |id: EventId| launches_graph[host.event(id).name.index()];
    let mut graph_calls: Vec<(Timestamp, EventId)> = (host.events(Layer::Runtime))
        .filter(|&(id, _)| is_graph_call(id) && !host.lineage(id).skip(1).any(is_graph_call))
        .map(|(id, event)| (event.span.start, id))
        .collect();
    graph_calls.sort_unstable();
    let mut tasks: Vec<&mut Task> = device
        .tasks_mut()
        .filter(|task| task.model.is_some() || task.launch.call.is_some_and(is_graph_call))
        .collect();
    // Every layer repeats the same names, so without ids nothing tells one replay from the next.
    tasks.retain(|task| {
        by_correlation || task.id.is_some() || task.launch.call.is_some_and(is_graph_call)
    });
    tasks.sort_by_key(|task| task.span.start);
    let mut uses: FxHashMap<EventId, usize> = FxHashMap::default();
    tasks
        .iter()
        .filter_map(|task| task.launch.call)
        .for_each(|call| *uses.entry(call).or_default() += 1);
    tasks.retain(|task| task.launch.call.is_none_or(|call| uses[&call] > 1 || is_graph_call(call)));

    let mut starts: Vec<Timestamp> = Vec::new();
    let mut by_call: FxHashMap<EventId, u32> = FxHashMap::default();
    let mut running: FxHashMap<Option<u32>, (u32, FxHashSet<_>)> = FxHashMap::default();
    for task in &mut tasks {
        let mut begin = || {
            starts.push(task.span.start);
            starts.len() as u32 - 1
        };
        task.launch.replay = Some(match task.launch.call.filter(|&call| is_graph_call(call)) {
            Some(call) => *by_call.entry(call).or_insert_with(begin),
            None => {
                let (replay, seen) =
                    running.entry(task.model).or_insert_with(|| (begin(), FxHashSet::default()));
                let identity = match by_correlation {
                    true => (task.stream, task.correlation, Name::default()),
                    false => (task.stream, task.id, task.name),
                };
                if !seen.insert(identity) {
                    (*replay, *seen) = (begin(), FxHashSet::from_iter([identity]));
                }
                *replay
            }
        });
    }
    for task in tasks.into_iter().filter(|task| !task.launch.call.is_some_and(is_graph_call)) {
        let replay = task.launch.replay.unwrap_or(0) as usize;
        let in_order = (graph_calls.len() == starts.len()).then_some(replay);
        let latest = || graph_calls.partition_point(|call| call.0 <= starts[replay]).checked_sub(1);
        let call = in_order.or_else(latest).map(|index| graph_calls[index].1);
        task.launch = Launch { call, replay: task.launch.replay, ..Launch::default() };
    }
}
