//! Types made from everything that ran on a device's streams: kernels, copies and events.

use rustc_hash::FxHashMap;

use super::copy::copy;
use super::query::sqlite;
use super::statistics::{Durations, durations_by_key, sort_by_total};
use super::{DataType, MaybeSheet, Method, View, need};
use crate::base::table::{Cell, row};
use crate::base::text::Phrase;
use crate::model::StreamTask;
use crate::model::{Name, Task};
use crate::read::sources::csv_tables;

const TASK_TIMES: Phrase = Phrase(
    "collect with msprof --task-time=on, or with ProfilerActivity.NPU in PyTorch, and keep the trace",
    "请用 msprof --task-time=on 采集，或在 PyTorch 中开启 ProfilerActivity.NPU，并保留 trace",
);

pub const TASK_SCHEDULER: DataType = DataType {
    name: "task_scheduler",
    columns: "Time(%),Time(us),Count,Avg(us),Min(us),Max(us),Waiting(us),Running(us),Pending(us),Type,API,Task ID,Op Name,Stream ID",
    remedy: TASK_TIMES,
    methods: &[
        sqlite(
            "runtime",
            "ReportTask",
            "SELECT timeratio, time, count, avg, min, max, waiting, running, pending, type, api, task_id, NULL, stream_id
             FROM {table} ORDER BY time DESC, type",
        )
        .method(),
        Method::Derive(|view| match csv_tables::has_task_summary(view.sources) {
            true => copy(view.sources, "task_time", view.device),
            false => scheduler(view),
        }),
    ],
};

pub const TASK_TIME: DataType = DataType {
    name: "task_time",
    columns: "kernel_name,kernel_type,stream_id,task_id,task_time(us),task_start(us),task_stop(us)",
    remedy: TASK_TIMES,
    methods: &[Method::Derive(|view| {
        let found = need!(view.sources.tasks());
        let whole = found.data.iter().filter(move |task| {
            view.owns(task.task.device) && !task.in_collective && view.keeps(&task.task)
        });
        let row =
            move |&StreamTask { task: Task { name, stream, id, span, .. }, task_type, .. }| {
                row![
                    view.text(name),
                    view.text(task_type),
                    stream,
                    id,
                    span.duration(),
                    span.start,
                    span.end
                ]
            };
        view.sheet(&found.origin, whole.map(row))
    })],
};

fn scheduler(view: View<'_>) -> MaybeSheet<'_> {
    let (sources, found) = (view.sources, need!(view.sources.tasks()));
    let own = || found.data.iter().filter(|task| view.owns(task.task.device));
    // The CSV table lacks the ids that tie a task to its call, and the trace has them.
    let traced = own().all(|task| task.task.correlation.is_none()).then(|| sources.traced_tasks());
    let linked = own().chain(traced.unwrap_or_default());
    let mut apis: FxHashMap<u32, Name> = FxHashMap::default();
    for call in sources.calls().into_iter().flat_map(|found| &found.data) {
        call.connection.map(|connection| apis.entry(connection).or_insert(call.name));
    }
    let mut api_of = FxHashMap::default();
    for StreamTask { task, .. } in linked.filter(|task| view.owns(task.task.device)) {
        let api = task.correlation.and_then(|connection| apis.get(&connection));
        api.map(|&api| api_of.entry((task.stream, task.id)).or_insert(api));
    }
    let mut groups = durations_by_key(own().filter(|it| view.keeps(&it.task)).map(
        |StreamTask { task, task_type, .. }| {
            ((task.stream, task.id, *task_type, task.name), task.span.duration())
        },
    ));
    let whole = sort_by_total(sources, &mut groups, |&(_, _, kind, name)| name.or(kind));
    let rows = groups.into_iter().map(move |((stream, id, kind, name), durations)| {
        let Durations { count, total, min, max, .. } = durations;
        let times =
            row![durations.percent_of(whole), total, count, durations.mean_micros(), min, max];
        let states = row![Cell::Empty, total, Cell::Empty];
        let api = api_of.get(&(stream, id)).map(|&api| view.text(api));
        [times, states, row![view.text(kind), api, id, view.text(name), stream]].concat()
    });
    view.sheet(&found.origin, rows)
}
