//! Kernels, collectives, copies and counters from `TASK` and the tables that describe its rows.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::{Source, connection};
use crate::model::{
    Collective, Core, Counters, Device, FrequencySample, Kernel, Name, PlaneTask, Task, Tensors,
    group_hash,
};
use crate::read::recording::{is_copy, order_planes, plane_role, remote_peer};
use crate::read::sqlite::{Field, is_dynamic};
use crate::time::Span;

pub fn read(source: &Source) -> (Device, Counters) {
    let ((mut device, kernel_ids), (counters, rows)) =
        rayon::join(|| tasks(source), || counters(source));
    for (kernel, id) in device.kernels.iter_mut().zip(kernel_ids) {
        kernel.counters = rows.get(&id).copied();
    }
    source.database.for_each_row("AICORE_FREQ", ["timestampNs", "freq"], |[at, frequency]| {
        device.frequency.push(FrequencySample { at: at.time()?, megahertz: frequency.number()? });
        Some(())
    });
    (device, counters)
}

/// What another table says about a row of `TASK`.
enum Described {
    Kernel(Box<Kernel>),
    Plane { operation: Option<i64>, task: PlaneTask },
}

/// The device, and the global task id of each of its kernels.
fn tasks(source: &Source) -> (Device, Vec<i64>) {
    let mut described = FxHashMap::default();
    describe_kernels(source, &mut described);
    describe_planes(source, &mut described);
    let (collectives, by_operation) = collectives(source);
    let mut device = Device { collectives, ..Device::default() };
    let mut kernel_ids = Vec::new();
    let mut copies = source.derived(is_copy);
    let columns = [
        "startNs",
        "endNs",
        "deviceId",
        "connectionId",
        "globalTaskId",
        "taskType",
        "streamId",
        "taskId",
        "modelId",
    ];
    source.database.for_each_row(
        "TASK",
        columns,
        |[start, end, chip, link, global, kind, stream, id, model]| {
            let task = Task {
                span: start.until(end)?,
                name: source.name(kind),
                device: chip.id(),
                stream: stream.id(),
                id: id.id(),
                model: model.id(),
                correlation: connection(link),
                ..Task::default()
            };
            // The type alone does not make a kernel: the tasks that drive collectives look the same.
            match global.integer().and_then(|global| Some((global, described.get(&global)?))) {
                Some((global, Described::Kernel(kernel))) => {
                    device
                        .kernels
                        .push(Kernel { task: Task { name: kernel.task.name, ..task }, ..**kernel });
                    kernel_ids.push(global);
                }
                Some((_, Described::Plane { operation, task: plane })) => {
                    if let Some(&index) =
                        operation.and_then(|operation| by_operation.get(&operation))
                    {
                        let collective = &mut device.collectives[index];
                        collective.task.device = collective.task.device.or(task.device);
                        collective.planes.push(PlaneTask { span: task.span, ..*plane });
                    }
                }
                None if copies(task.name) => device.copies.push(task),
                None => {}
            }
            Some(())
        },
    );
    device.collectives.iter_mut().for_each(|collective| order_planes(&mut collective.planes));
    (device, kernel_ids)
}

fn describe_kernels(source: &Source, described: &mut FxHashMap<i64, Described>) {
    let mut core_of = source.derived(|text| Core::parse(text.as_bytes()));
    let mut dynamic_of = source.derived(is_dynamic);
    let columns = [
        "globalTaskId",
        "name",
        "opType",
        "taskType",
        "opState",
        "blockDim|blockNum|block_dim",
        "mixBlockDim|mixBlockNum",
        "inputShapes",
        "inputDataTypes",
        "inputFormats",
        "outputShapes",
        "outputDataTypes",
        "outputFormats",
    ];
    source.database.for_each_row(
        "COMPUTE_TASK_INFO",
        columns,
        |[id, name, op_type, core, state, blocks, mixed, tensors @ ..]| {
            let [inputs, outputs] = Tensors::sides(tensors.map(|part| source.name(part)));
            let kernel = Kernel {
                task: Task { name: source.name(name), ..Task::default() },
                op_type: source.name(op_type),
                core: core_of(source.name(core)),
                dynamic: dynamic_of(source.name(state)),
                blocks: blocks.id().unwrap_or(0),
                mix_blocks: mixed.id().unwrap_or(0),
                inputs,
                outputs,
                counters: None,
            };
            described.insert(id.integer()?, Described::Kernel(Box::new(kernel)));
            Some(())
        },
    );
}

fn describe_planes(source: &Source, described: &mut FxHashMap<i64, Described>) {
    // Old databases have no enumerations, and refer to plain strings.
    let labels = |table: &str| {
        let intern = |(id, text): (i64, String)| (id, source.names.intern_cell(&text));
        let values: FxHashMap<i64, Name> =
            source.enumeration(table).into_iter().map(intern).collect();
        move |field: Field| {
            field
                .integer()
                .and_then(|id| values.get(&id).copied())
                .unwrap_or_else(|| source.name(field))
        }
    };
    let (transport_of, link_of) =
        (labels("ENUM_HCCL_TRANSPORT_TYPE"), labels("ENUM_HCCL_LINK_TYPE"));
    let mut role_of = source.derived(plane_role);
    let columns = [
        "globalTaskId",
        "opId",
        "taskType",
        "planeId",
        "srcRank",
        "dstRank",
        "size",
        "transportType",
        "linkType",
    ];
    source.database.for_each_row(
        "COMMUNICATION_TASK_INFO",
        columns,
        |[id, operation, kind, plane, from, to, size, transport, link]| {
            let role = role_of(source.name(kind));
            let task = PlaneTask {
                span: Span::default(),
                name: source.name(kind),
                role: role.unwrap_or(crate::model::PlaneRole::Signal),
                plane: plane.id().unwrap_or(0),
                peer: remote_peer(from.id(), to.id()),
                bytes: size.integer().unwrap_or(0).max(0) as u64,
                transport: transport_of(transport),
                link: link_of(link),
            };
            // At level 0 the rows have no type, and so say nothing about their collective.
            described.insert(
                id.integer()?,
                Described::Plane { operation: role.and(operation.integer()), task },
            );
            Some(())
        },
    );
}

/// The collectives, and their positions by operation id.
fn collectives(source: &Source) -> (Vec<Collective>, FxHashMap<i64, usize>) {
    let (mut collectives, mut positions) = (Vec::new(), FxHashMap::default());
    let mut hash_of = source.derived(|id| (!id.is_empty()).then(|| group_hash(id)));
    let columns = [
        "startNs",
        "endNs",
        "opName",
        "groupName",
        "connectionId",
        "opId",
        "deviceId",
        "count",
        "dataType",
    ];
    let data_types = source.enumeration("ENUM_HCCL_DATA_TYPE");
    source.database.for_each_row(
        "COMMUNICATION_OP",
        columns,
        |[start, end, name, group, link, id, device, elements, data_type]| {
            let (span, name, group_label) =
                (start.until(end)?, source.name(name), source.name(group));
            let task = Task {
                span,
                name,
                device: device.id(),
                correlation: connection(link),
                ..Task::default()
            };
            positions.extend(id.integer().map(|id| (id, collectives.len())));
            collectives.push(Collective {
                task,
                group_label,
                group_hash: hash_of(group_label),
                elements: elements.integer().and_then(|count| count.try_into().ok()),
                data_type: data_type
                    .integer()
                    .and_then(|id| data_types.get(&id))
                    .map(|name| source.names.lock().intern(name))
                    .unwrap_or_default(),
                ..Collective::default()
            });
            Some(())
        },
    );
    (collectives, positions)
}

/// The counters, and their rows by global task id.
fn counters(source: &Source) -> (Counters, FxHashMap<i64, u32>) {
    let mut names: IndexSet<Name, rustc_hash::FxBuildHasher> = IndexSet::default();
    let mut rows: FxHashMap<i64, u32> = FxHashMap::default();
    let mut cells: Vec<(u32, u32, f64)> = Vec::new();
    source.database.for_each_row(
        "TASK_PMU_INFO",
        ["globalTaskId", "name", "value"],
        |[id, name, value]| {
            if let (Some(id), Some(value)) = (id.integer(), value.number()) {
                let next = rows.len() as u32;
                cells.push((
                    *rows.entry(id).or_insert(next),
                    names.insert_full(source.name(name)).0 as u32,
                    value,
                ));
            }
            Some(())
        },
    );
    let columns: Vec<String> =
        names.iter().map(|&name| Counters::canonical(source.names.lock().text(name))).collect();
    // Times are nanoseconds here and microseconds in the CSV.
    let divisors: Vec<f64> =
        columns.iter().map(|name| if name.ends_with("_time") { 1e3 } else { 1.0 }).collect();
    let mut counters = Counters::new(columns);
    (0..rows.len()).for_each(|_| _ = counters.add_row());
    for (row, column, value) in cells {
        counters.row_mut(row)[column as usize] = value / divisors[column as usize];
    }
    (counters, rows)
}
