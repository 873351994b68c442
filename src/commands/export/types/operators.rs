//! Types with a row for each operator, or for each kind of operator.

use rustc_hash::FxHashSet;

use super::copy::copy;
use super::counters::CounterColumns;
use super::statistics::{durations_by_key, sort_by_total};
use super::{DataType, MaybeSheet, Method, View, need};
use crate::base::table::{Cell, row};
use crate::base::text::{Phrase, Text};
use crate::base::time::{Nanos, Timestamp};
use crate::commands::export::sheet::{Sheet, headers};
use crate::model::{Kernel, Name, Tensors, Warning};
use crate::read::operators::Operator;
use crate::read::operators::Operators;

const TASK_TIMES: Phrase = Phrase(
    "collect with msprof --task-time=on, or with ProfilerActivity.NPU in PyTorch",
    "请用 msprof --task-time=on 采集，或在 PyTorch 中开启 ProfilerActivity.NPU",
);
const OPERATOR_DETAILS: Phrase = Phrase(
    "collect with msprof --task-time=l1, or at Level1 in PyTorch",
    "请用 msprof --task-time=l1 采集，或在 PyTorch 中使用 Level1",
);

pub const AI_CORE_OP_SUMMARY: DataType = DataType {
    name: "ai_core_op_summary",
    columns: "Model Name,Model ID,Task ID,Stream ID,Infer ID,Op Name,OP Type,Task Type,Task Start Time,Task Duration(us),Task Wait Time(us),Block Dim",
    remedy: TASK_TIMES,
    methods: &[Method::Derive(|view| {
        listing(
            view,
            Collectives::LeftOut,
            |view, operator @ Operator { kernel, .. }, [start, wait]| {
                let task = &kernel.task;
                let (inference, duration) =
                    (operator.iteration.or(task.recorded_step), task.span.duration());
                let ids = row![
                    view.text(operator.model_name),
                    model_id(operator),
                    task.id,
                    task.stream,
                    inference
                ];
                let what =
                    [task.name, kernel.op_type, operator.core].map(|name| view.text(name)).to_vec();
                [ids, what, row![start, duration, wait, kernel.blocks]].concat()
            },
        )
    })],
};

pub const OP_SUMMARY: DataType = DataType {
    name: "op_summary",
    columns: "Device_id,Model ID,Task ID,Stream ID,Op Name,OP Type,OP State,Task Type,Task Start Time(us),Task Duration(us),Task Wait Time(us),Block Dim,Mix Block Dim,HF32 Eligible,Input Shapes,Input Data Types,Input Formats,Output Shapes,Output Data Types,Output Formats,Context ID",
    remedy: TASK_TIMES,
    methods: &[Method::Derive(|view| listing(view, Collectives::Listed, summary))],
};

pub const KERNEL_DETAILS: DataType = DataType {
    name: "kernel_details",
    columns: "Step Id,Device_id,Model ID,Task ID,Stream ID,Name,Type,OP State,Accelerator Core,Start Time(us),Duration(us),Wait Time(us),Block Dim,Mix Block Dim,HF32 Eligible,Input Shapes,Input Data Types,Input Formats,Output Shapes,Output Data Types,Output Formats,Context ID",
    remedy: TASK_TIMES,
    methods: &[Method::Derive(|view| {
        listing(view, Collectives::Listed, |view, operator, times| {
            let mut row = summary(view, operator, times);
            row.insert(0, operator.task().recorded_step.into());
            row
        })
    })],
};

pub const OP_COUNTER: DataType = DataType {
    name: "op_counter",
    columns: "Model Name,OP Type,Core Type,Count,Total Time(us),Min Time(us),Avg Time(us),Max Time(us),Ratio(%)",
    remedy: OPERATOR_DETAILS,
    methods: &[
        Method::Derive(|view| {
            statistics(view, |row| {
                kernel_kind(row).map(|[kind, core]| [row.model_name, kind, core])
            })
        }),
        Method::Derive(|view| {
            let sheet = need!(copy(view.sources, "op_statistic", view.device)?);
            let is_whole = sheet.headers.iter().any(|header| header == "Model Name");
            Ok(Some(if is_whole {
                sheet
            } else {
                sheet.with_first_column("Model Name", Cell::Empty)
            }))
        }),
    ],
};

pub const OP_STATISTIC: DataType = DataType {
    name: "op_statistic",
    columns: "OP Type,Core Type,Count,Total Time(us),Min Time(us),Avg Time(us),Max Time(us),Ratio(%)",
    remedy: OPERATOR_DETAILS,
    methods: &[Method::Derive(|view| statistics(view, kernel_kind)), Method::Copy("op_statistic")],
};

pub const COMMUNICATION_STATISTIC: DataType = DataType {
    name: "communication_statistic",
    columns: "OP Type,Count,Total Time(us),Min Time(us),Avg Time(us),Max Time(us),Ratio(%)",
    remedy: Phrase(
        "profile a job that runs collectives, with msprof --hccl=on or at Level1 in PyTorch",
        "请采集含通信算子的任务，使用 msprof --hccl=on 或 PyTorch 的 Level1",
    ),
    methods: &[
        Method::Derive(|view| {
            statistics(view, |row| row.is_collective().then_some([row.kernel.op_type]))
        }),
        Method::Copy("communication_statistic"),
        Method::Copy("hccl_statistic"),
    ],
};

pub const GE_BASIC: DataType = DataType {
    name: "ge_basic",
    columns: "Model Name,OP Name,Op Type,Task ID,Block Dim,Stream ID,Input Count,Input Formats,Input Shapes,Input Data Types,Output Count,Output Formats,Output Shapes,Output Data Types",
    remedy: OPERATOR_DETAILS,
    methods: &[Method::Derive(descriptions)],
};

#[derive(Clone, Copy, PartialEq)]
enum Collectives {
    Listed,
    LeftOut,
}

pub fn own<'a>(view: View<'a>, operators: &'a Operators) -> impl Iterator<Item = &'a Operator> {
    operators.rows.iter().filter(move |operator| view.owns(operator.task().device))
}

/// A row for each operator: what `describe` makes of the operator and of its start and
/// wait; then its counters.
fn listing<'a>(
    view: View<'a>,
    collectives: Collectives,
    describe: fn(View, &Operator, [Cell; 2]) -> Vec<Cell>,
) -> MaybeSheet<'a> {
    let found = need!(view.sources.operators());
    let (counters, unordered) =
        (CounterColumns::new(view, &found.data.counters), found.data.unordered);
    let headers = [headers(view.columns), counters.headers()].concat();
    let mut previous_end: Option<Timestamp> = None;
    let rows = own(view, &found.data).filter_map(move |operator| {
        let span = operator.task().span;
        let gap = previous_end.replace(span.end).map_or(Nanos::ZERO, |end| span.start - end);
        let wait = operator.wait.or((!unordered).then_some(gap.max(Nanos::ZERO)));
        let is_listed = collectives == Collectives::Listed || !operator.is_collective();
        (is_listed && view.keeps(operator.task())).then(|| {
            let start = (!unordered).then_some(span.start);
            let mut row = describe(view, operator, [start.into(), wait.into()]);
            counters.append(&operator.kernel, &mut row);
            row
        })
    });
    Ok(Sheet::new(&found.origin, headers, rows))
}

fn model_id(operator: &Operator) -> u32 {
    operator.task().model.unwrap_or(u32::MAX)
}

fn summary(view: View, operator: &Operator, [start, wait]: [Cell; 2]) -> Vec<Cell> {
    let Kernel { task, op_type, inputs, outputs, blocks, mix_blocks, dynamic, .. } =
        operator.kernel;
    let state = dynamic.map(|dynamic| if dynamic { "dynamic" } else { "static" });
    let mix_blocks = (!operator.is_collective() && !op_type.is_empty()).then_some(mix_blocks);
    let [name, op_type, core, hf32] =
        [task.name, op_type, operator.core, operator.hf32].map(|name| view.text(name));
    let mut row = row![view.device, model_id(operator), task.id, task.stream, name, op_type, state];
    row.extend(row![core, start, task.span.duration(), wait, blocks, mix_blocks, hf32]);
    for Tensors { shapes, types, formats } in [inputs, outputs] {
        row.extend([shapes, types, formats].map(|name| view.text(name)));
    }
    row.push(operator.context.into());
    row
}

fn kernel_kind(operator: &Operator) -> Option<[Name; 2]> {
    (!operator.is_collective()).then_some([operator.kernel.op_type, operator.core])
}

/// The operators that `key` accepts, added up by what it gives.
fn statistics<const N: usize>(
    view: View<'_>,
    key: fn(&Operator) -> Option<[Name; N]>,
) -> MaybeSheet<'_> {
    let found = need!(view.sources.operators());
    let keyed = own(view, &found.data).filter_map(|row| Some((key(row)?, row.task())));
    let times = keyed.filter(|it| view.keeps(it.1)).map(|(key, task)| (key, task.span.duration()));
    let mut groups = durations_by_key(times);
    if matches!(&groups[..], [(key, _)] if key.iter().all(|name| name.is_empty())) {
        let message = Text::new(
            format!(
                "it has no operator types, so all operators form one group; {}",
                OPERATOR_DETAILS.0
            ),
            "缺少算子类型，所有算子归为一组；请使用 --task-time=l1 或 Level1 采集",
        );
        view.sources.warn([Warning::note(&found.origin, message)]);
    }
    let whole = sort_by_total(view.sources, &mut groups, |key| key[N.saturating_sub(2)]);
    let rows = groups.into_iter().map(move |(key, durations)| {
        key.map(|name| view.text(name)).into_iter().chain(durations.statistics(whole)).collect()
    });
    view.sheet(&found.origin, rows)
}

fn descriptions(view: View<'_>) -> MaybeSheet<'_> {
    let found = need!(view.sources.operators());
    // A scalar has an empty shape, but it has a type.
    let counts = view.sources.names.lock().tabulate(|types| types.split_terminator(';').count());
    let mut seen = FxHashSet::default();
    let described =
        own(view, &found.data).filter(|row| !row.is_collective() && !row.kernel.op_type.is_empty());
    let described = described.filter(move |row| view.keeps(row.task()));
    let rows = described.filter_map(move |&Operator { kernel, model_name, .. }| {
        let Kernel { task, op_type, blocks, inputs, outputs, .. } = kernel;
        let key = ([model_name, task.name, op_type], task.id, blocks, task.stream, inputs, outputs);
        seen.insert(key).then(|| {
            let [inputs, outputs] = [inputs, outputs].map(|Tensors { shapes, types, formats }| {
                row![counts[types.index()], view.text(formats), view.text(shapes), view.text(types)]
            });
            let [model_name, name, op_type] = key.0.map(|name| view.text(name));
            [row![model_name, name, op_type, task.id, blocks, task.stream], inputs, outputs]
                .concat()
        })
    });
    view.sheet(&found.origin, rows)
}
