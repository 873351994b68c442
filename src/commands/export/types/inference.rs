//! Types about graph models: what loading them fused, and where each inference's time went.

use anyhow::Result;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::operators::own;
use super::query::{Rows, sqlite};
use super::{DataType, MaybeSheet, Method, View, need};
use crate::base::table::{Cell, row};
use crate::base::text::Phrase;
use crate::base::time::{Span, Timestamp};
use crate::model::Name;
use crate::model::StepMark;
use crate::read::csv::Header;
use crate::read::sources::Found;
use crate::read::sources::sqlite_folders::{Hashes, model_names};
use crate::read::sources::{Sources, csv_tables};
use crate::read::timeline::Call;

const GRAPH_MODEL: Phrase = Phrase(
    "profile a graph model with msprof --model-execution=on --task-time=l1; eager PyTorch runs none",
    "请用 msprof --model-execution=on --task-time=l1 采集图模式的模型；PyTorch eager 模式没有此数据",
);

pub const GE_MODEL_LOAD: DataType = DataType {
    name: "ge_model_load",
    columns: "Model Name,Model ID,Stream ID,Fusion Op,Original Ops,Memory Input(Bytes),Memory Output(Bytes),Memory Weight(Bytes),Memory Workspace(Bytes),Memory Total(Bytes),Task IDs",
    remedy: GRAPH_MODEL,
    methods: &[
        Method::Derive(|view| fusions(view, need!(stored_fusions(view)?))),
        Method::Derive(|view| fusions(view, need!(listed_fusions(view)?))),
    ],
};

pub const GE_MODEL_TIME: DataType = DataType {
    name: "ge_model_time",
    columns: "Model Name,Model ID,Data Index,Request ID,Input Start Time,Input Duration(us),Inference Start Time,Inference Duration(us),Output Start Time,Output Duration(us)",
    remedy: GRAPH_MODEL,
    methods: &[Method::Derive(model_times)],
};

pub const TOP_DOWN: DataType = DataType {
    name: "top_down",
    columns: "Infer ID,Module,API,Start Time,Duration(ns)",
    remedy: Phrase(
        "collect with msprof --ascendcl=on --task-time=on, or at Level1 in PyTorch",
        "请用 msprof --ascendcl=on --task-time=on 采集，或在 PyTorch 中使用 Level1",
    ),
    methods: &[Method::Derive(top_down)],
};

/// Rows of model name, model id, fused operator, its original operators, and five sizes in bytes.
fn stored_fusions(view: View) -> Result<Option<Found<Rows>>> {
    let sql = "SELECT NULL, model_id, '' || fusion_name, op_names, memory_input, memory_output,
                      memory_weight, memory_workspace, memory_total FROM {table}";
    let mut found = need!(sqlite("ge_model_info", "GeFusionOpInfo", sql).rows(view)?);
    let (hashes, models) = (Hashes::of(view.sources), model_names(view.sources));
    for row in &mut found.data {
        row[0] = row[1]
            .number()
            .and_then(|id| models.get(&(id as u32)))
            .map(|&name| view.text(name))
            .into();
        for cell in &mut row[2..4] {
            if let Cell::Text(list) | Cell::Decimal(list) = cell {
                let names: Vec<&str> = list.split(',').map(|name| hashes.resolve(name)).collect();
                *cell = names.join(";").into();
            }
        }
    }
    Ok(Some(found))
}

fn listed_fusions(view: View) -> Result<Option<Found<Rows>>> {
    const TEXTS: [&str; 4] = ["Model Name", "Model ID", "Fusion Op", "Original Ops"];
    let files = view.sources.table("fusion_op");
    let (origin, mut rows) = (&need!(files.first()).path, Vec::new());
    let locate = |header: &Header| {
        let sizes = ["Input", "Output", "Weight", "Workspace", "Total"];
        (
            TEXTS.map(|name| header.find(name)),
            sizes.map(|size| header.find(&format!("Memory {size}"))),
        )
    };
    csv_tables::for_each_row(
        view.sources,
        files,
        &TEXTS[2..],
        locate,
        |(texts, sizes), row, device| {
            let text = |column| Cell::copied(&row.text(column).replace(',', ";"));
            let mut cells = texts.map(text).to_vec();
            for &size in sizes {
                cells.push(row.number(size)?.map(f64::round).into());
            }
            rows.extend(view.owns(device).then_some(cells));
            Ok(())
        },
    )?;
    Ok(Found::any(origin, rows))
}

/// Adds the streams and tasks of the operators that have each fusion's name.
fn fusions(view: View<'_>, mut found: Found<Rows>) -> MaybeSheet<'_> {
    let mut places: FxHashMap<Name, [IndexSet<u32>; 2]> = FxHashMap::default();
    for operator in view.sources.operators().into_iter().flat_map(|found| own(view, &found.data)) {
        let [streams, ids] = places.entry(operator.task().name).or_default();
        streams.extend(operator.task().stream);
        ids.extend(operator.task().id);
    }
    for row in &mut found.data {
        let name =
            if let Cell::Text(name) = &row[2] { view.sources.name(name) } else { Name::default() };
        let [streams, ids] = [0, 1].map(|part| {
            let numbers = places.get(&name).into_iter().flat_map(|place| &place[part]);
            Cell::copied(&numbers.map(u32::to_string).collect::<Vec<_>>().join(";"))
        });
        row.insert(2, streams);
        row.push(ids);
    }
    view.sheet(&found.origin, found.data)
}

/// One run of a model.
struct Execution<'a> {
    call: &'a Call,
    input: Option<Span>,
    output: Option<Span>,
}

/// In start order. A copy lies inside its execution, or between it and the next on that thread.
fn executions<'a>(sources: &Sources, calls: &'a [Call]) -> Vec<Execution<'a>> {
    let [model, execute, input, output] =
        ["model", "ModelExecute", "InputCopy", "OutputCopy"].map(|name| sources.name(name));
    let mut executions: Vec<Execution> = Vec::new();
    let (mut latest, mut waiting_input) =
        (FxHashMap::<u32, usize>::default(), FxHashMap::default());
    for call in calls.iter().filter(|call| call.level == model) {
        let current = latest.get(&call.thread).map(|&index| &mut executions[index]);
        match current {
            _ if call.name == execute => {
                latest.insert(call.thread, executions.len());
                executions.push(Execution {
                    call,
                    input: waiting_input.remove(&call.thread),
                    output: None,
                });
            }
            Some(current) if call.name == input && current.call.span.contains(call.span.start) => {
                current.input = Some(call.span);
            }
            _ if call.name == input => drop(waiting_input.insert(call.thread, call.span)),
            Some(current) if call.name == output => drop(current.output.get_or_insert(call.span)),
            _ => {}
        }
    }
    executions
}

fn model_times(view: View<'_>) -> MaybeSheet<'_> {
    let (found, models) = (need!(view.sources.calls()), model_names(view.sources));
    let rows = executions(view.sources, &found.data).into_iter().zip(1_i64..).map(
        move |(execution, index)| {
            let Execution { call, input, output } = execution;
            let name = call.model.and_then(|id| models.get(&id)).map(|&name| view.text(name));
            let times = [input, Some(call.span), output]
                .map(|span| row![span.map(|span| span.start), span.map(Span::duration)]);
            [row![name, call.model, index, call.request], times.concat()].concat()
        },
    );
    view.sheet(&found.origin, rows)
}

/// The layers of one inference, from the top.
#[derive(Default)]
struct Inference {
    id: i64,
    /// Calls from here until the next inference opens belong to this one.
    window: Span,
    acl: Option<(Name, Span)>,
    /// Input, execution and output.
    graph: [Option<Span>; 3],
    launches: Option<Span>,
    tasks: Option<Span>,
}

/// The runs of a model, or else the steps, the single operators, or the whole capture.
fn inferences(sources: &Sources, calls: &[Call]) -> Vec<Inference> {
    let named = |start: &str| {
        let matches = sources.names.lock().tabulate(|name| name.starts_with(start));
        calls.iter().filter(|call| matches[call.name.index()]).collect::<Vec<_>>()
    };
    let (executions, mut requests) = (executions(sources, calls), named("aclmdlExecute"));
    if executions.is_empty() && requests.is_empty() {
        let steps = sources.steps();
        if !steps.is_empty() {
            let step = |step: &StepMark| Inference {
                id: step.id,
                window: step.span,
                ..Inference::default()
            };
            return steps.iter().map(step).collect();
        }
        requests = named("aclopExecute");
    }
    let mut next_start = Timestamp(i64::MAX);
    let latest_first = (0..executions.len().max(requests.len()).max(1)).rev().map(|index| {
        let acl = requests.get(index).map(|call| (call.name, call.span));
        let graph = executions
            .get(index)
            .map_or([None; 3], |run| [run.input, Some(run.call.span), run.output]);
        let spans = graph.into_iter().flatten().chain(acl.map(|(_, span)| span));
        let start = spans.map(|span| span.start).min().unwrap_or(Timestamp(i64::MIN));
        let window = Span::new(start, std::mem::replace(&mut next_start, start));
        Inference { id: index as i64 + 1, window, acl, graph, ..Inference::default() }
    });
    let mut inferences: Vec<Inference> = latest_first.collect();
    inferences.reverse();
    inferences
}

fn top_down(view: View<'_>) -> MaybeSheet<'_> {
    let sources = view.sources;
    let (found_calls, found_tasks) = (sources.calls(), sources.tasks());
    let origin =
        need!(found_calls.map(|found| &found.origin).or(found_tasks.map(|found| &found.origin)));
    let calls = found_calls.map_or(&[][..], |found| &found.data);
    let mut inferences = inferences(sources, calls);
    let windows: Vec<Span> = inferences.iter().map(|inference| inference.window).collect();
    let index_at = |at: Timestamp| {
        let index = windows.partition_point(|window| window.start <= at).checked_sub(1)?;
        windows[index].contains(at).then_some(index)
    };
    let extend = |hull: &mut Option<Span>, span: Span| {
        *hull = Some(hull.map_or(span, |hull| hull.hull(span)))
    };

    let [acl, node, runtime] = ["acl", "node", "runtime"].map(|level| sources.name(level));
    let launches = sources
        .names
        .lock()
        .tabulate(|name| name == "launch" || name.contains("Launch") || name == "ModelExecute");
    let (mut acl_spans, mut sent_in) = (vec![None; windows.len()], FxHashMap::default());
    for call in calls {
        let Some(index) = index_at(call.span.start) else { continue };
        call.connection.map(|connection| sent_in.entry(connection).or_insert(index));
        if call.level == acl {
            extend(&mut acl_spans[index], call.span);
        } else if [node, runtime].contains(&call.level) && launches[call.name.index()] {
            extend(&mut inferences[index].launches, call.span);
        }
    }
    let [enable, disable] =
        ["PROFILING_ENABLE", "PROFILING_DISABLE"].map(|kind| sources.name(kind));
    let tasks = found_tasks.into_iter().flat_map(|found| &found.data);
    for task in tasks
        .filter(|task| view.owns(task.task.device) && ![enable, disable].contains(&task.task_type))
    {
        let sent = task.task.correlation.and_then(|connection| sent_in.get(&connection).copied());
        if let Some(index) = sent.or_else(|| index_at(task.task.span.start)) {
            extend(&mut inferences[index].tasks, task.task.span);
        }
    }

    let rows = inferences.into_iter().zip(acl_spans).flat_map(move |(inference, acl_span)| {
        let Inference { id, acl, graph: [input, infer, output], launches, tasks, .. } = inference;
        let layers = [
            (
                "ACL",
                acl.map(|(name, _)| view.text(name)).into(),
                acl.map(|(_, span)| span).or(acl_span),
            ),
            ("GE", "Input".into(), input),
            ("GE", "Infer".into(), infer),
            ("GE", "Output".into(), output),
            ("Runtime", Cell::Empty, launches),
            ("Task Scheduler", Cell::Empty, tasks),
        ];
        layers.into_iter().filter_map(move |(module, api, span)| {
            span.map(|span| row![id, module, api, span.start, span.duration().0])
        })
    });
    view.sheet(origin, rows)
}
