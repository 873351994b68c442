//! The rows of `TASK`, joined with the tables that describe them.

use rustc_hash::FxHashMap;

use super::planes;
use super::unified::{Unified, connection};
use crate::model::{
    Collective, Core, Device, Kernel, Name, Place, PlaneTask, Range, StreamTask, SyncKind, Task,
    Tensors, group_hash,
};
use crate::read::operators::{Operator, Operators};
use crate::read::sqlite::Field;
use crate::read::timeline::{is_copy, order_planes};

/// What the tasks are read for. Each purpose passes over the tables that it does not need.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Profile,
    /// Kernels and collectives, without planes.
    Operators,
    /// Every task, in `other_tasks`.
    Listing,
}

#[derive(Default)]
pub struct Tasks {
    pub device: Device,
    /// It has the counters, and for [`Purpose::Operators`] the kernels.
    pub operators: Operators,
    pub ranges: Vec<Range>,
}

pub fn read(source: Unified, purpose: Purpose) -> Tasks {
    let read_counters = || (purpose != Purpose::Listing).then(|| source.counters());
    let ((mut tasks, kernel_ids), counters) = rayon::join(|| join(source, purpose), read_counters);
    let (counters, rows) = counters.unwrap_or_default();
    let listed = tasks.operators.rows.iter_mut().map(|operator| &mut operator.kernel);
    rows.assign(listed.chain(&mut tasks.device.kernels).zip(kernel_ids));
    tasks.operators.counters = counters;
    tasks
}

/// The tasks, and the global task id of each kernel.
fn join(source: Unified, purpose: Purpose) -> (Tasks, Vec<i64>) {
    let (collectives, by_operation) = collectives(source);
    let by_connection: FxHashMap<u32, usize> = collectives
        .iter()
        .zip(0..)
        .filter_map(|(it, at)| Some((it.task.correlation?, at)))
        .collect();
    let ((kernels, kernel_of), planes) = rayon::join(
        || if purpose == Purpose::Listing { Default::default() } else { kernels(source) },
        || {
            if purpose == Purpose::Operators {
                Default::default()
            } else {
                planes::read(source, &by_operation, &collectives)
            }
        },
    );
    let (ranges, range_names) = host_ranges(source);
    let device = Device { collectives, ..Device::default() };
    let (mut tasks, mut kernel_ids) = (Tasks { device, ranges, ..Tasks::default() }, Vec::new());
    let Tasks { device, operators, ranges } = &mut tasks;
    match purpose {
        Purpose::Operators => {
            operators.rows.reserve_exact(kernels.len() + device.collectives.len())
        }
        _ => device.kernels.reserve_exact(kernels.len()),
    }
    let mut meaning_of = source.derived(|task_type| {
        let (is_range, core) =
            (task_type.eq_ignore_ascii_case("mstx"), Core::parse(task_type.as_bytes()));
        (is_copy(task_type), is_range, SyncKind::parse(task_type), core)
    });
    for_each_task(source, |task, task_type, global_id, context| {
        let plane = global_id.and_then(|id| planes.find(id, task.span));
        let (is_copy, is_range, sync, task_core) = meaning_of(task_type);
        let in_collective = plane.is_some();
        let other = StreamTask { task, task_type, sync, in_collective, awaited: None };
        if purpose == Purpose::Listing {
            device.other_tasks.push(other);
        } else if let Some((owner, plane)) = plane {
            if let Some(collective) = owner.map(|index| &mut device.collectives[index]) {
                collective.task.device = collective.task.device.or(task.device);
                collective.task.model = collective.task.model.or(task.model);
                collective.planes.push(PlaneTask { span: task.span, stream: task.stream, ..plane });
            }
        } else if let Some(&position) = global_id.and_then(|id| kernel_of.get(&id)) {
            // The type alone does not make a kernel: the tasks that drive collectives look the same.
            let (mut kernel, [core, hf32]) = kernels[position];
            kernel.task = Task { name: kernel.task.name, ..task };
            match purpose {
                Purpose::Operators => operators.rows.push(Operator {
                    kernel,
                    core,
                    hf32,
                    context,
                    ..Operator::default()
                }),
                // At level 0 only the task has a type, and mixed kernels have that of the cube unit.
                _ if kernel.core == Core::Unknown && task_core != Core::Cube => {
                    device.kernels.push(Kernel { core: task_core, ..kernel })
                }
                _ => device.kernels.push(kernel),
            }
            kernel_ids.extend(global_id);
        } else if is_copy && purpose == Purpose::Profile {
            device.copies.push(Task { name: task_type, ..task });
        } else if sync.is_some() && purpose == Purpose::Profile {
            device.other_tasks.push(other);
        } else if is_range {
            let name = task.correlation.and_then(|id| range_names.get(&id).copied());
            let place = Place::Stream { device: task.device, stream: task.stream };
            let (name, domain) = (name.unwrap_or_default(), Name::default());
            ranges.push(Range {
                span: task.span,
                name,
                place,
                domain,
                correlation: task.correlation,
            });
        } else if let Some(&index) = task.correlation.and_then(|id| by_connection.get(&id)) {
            let collective = &mut device.collectives[index].task;
            collective.device = collective.device.or(task.device);
        }
    });
    device.collectives.iter_mut().for_each(|collective| order_planes(&mut collective.planes));
    (tasks, kernel_ids)
}

/// `visit` gets a task without a name, then its type, global id and context id.
fn for_each_task(source: Unified, mut visit: impl FnMut(Task, Name, Option<i64>, Option<u32>)) {
    let columns = [
        "startNs",
        "endNs",
        "deviceId",
        "connectionId",
        "taskType",
        "streamId",
        "taskId",
        "modelId",
        "globalTaskId",
        "contextId",
    ];
    source.database.for_each_row("TASK", columns, |fields| {
        let [start, end, device, link, task_type, stream, id, model, global_id, context] = fields;
        let [device, stream, id, model, context] =
            [device, stream, id, model, context].map(Field::id);
        let (span, correlation) = (start.until(end)?, connection(link));
        let task = Task { span, device, stream, id, model, correlation, ..Task::default() };
        visit(task, source.name(task_type), global_id.integer(), context);
        Some(())
    });
}

/// The mstx ranges and marks on the host, and their names by the connection id of their tasks.
fn host_ranges(source: Unified) -> (Vec<Range>, FxHashMap<u32, Name>) {
    let (mut ranges, mut names) = (Vec::new(), FxHashMap::default());
    let columns = ["startNs", "endNs", "message", "globalTid", "connectionId", "domainId"];
    source.database.for_each_row("MSTX_EVENTS", columns, |fields| {
        let [start, end, message, thread, link, domain] = fields;
        let (span, name) = (start.until(end).or(start.until(start))?, source.name(message));
        let tid = thread.integer().unwrap_or(0) as u32;
        let (place, correlation) = (Place::Thread(tid.into()), connection(link));
        ranges.push(Range { span, name, place, domain: source.name(domain), correlation });
        names.extend(correlation.map(|id| (id, name)));
        Some(())
    });
    (ranges, names)
}

/// A kernel without its time and place, then its core and its HF32 flag as they are stored.
type KernelRow = (Kernel, [Name; 2]);

/// The kernels, and their positions by global task id.
fn kernels(source: Unified) -> (Vec<KernelRow>, FxHashMap<i64, usize>) {
    let mut core_of = source.derived(|text| Core::parse(text.as_bytes()));
    let mut is_dynamic =
        source.derived(|state| (!state.is_empty()).then_some(!matches!(state, "static" | "0")));
    let columns = [
        "globalTaskId",
        "name",
        "opType",
        "taskType",
        "opState",
        "hf32Eligible",
        // Where there is a `blockNum`, `blockDim` is a string: the shape of a SIMT kernel's block.
        "blockNum|blockDim|block_dim",
        "mixBlockNum|mixBlockDim",
        "inputShapes",
        "inputDataTypes",
        "inputFormats",
        "outputShapes",
        "outputDataTypes",
        "outputFormats",
    ];
    let (mut rows, mut positions) = (Vec::new(), FxHashMap::default());
    let mut add = |fields: [Field; 14]| {
        let [id, name, op_type, core, state, hf32, blocks, mixed, tensors @ ..] = fields;
        let [inputs, outputs] = Tensors::sides(tensors.map(|part| source.name(part)));
        let core = source.name(core);
        let kernel = Kernel {
            task: Task { name: source.given_name(name), ..Task::default() },
            op_type: source.name(op_type),
            core: core_of(core),
            dynamic: is_dynamic(source.name(state)),
            blocks: blocks.id().unwrap_or(0),
            mix_blocks: mixed.id().unwrap_or(0),
            inputs,
            outputs,
            counters: None,
        };
        positions.insert(id.integer()?, rows.len());
        rows.push((kernel, [core, source.name(hf32)]));
        Some(())
    };
    // The second table has the AI CPU kernels that carry collectives.
    for table in ["COMPUTE_TASK_INFO", "COMMUNICATION_SCHEDULE_TASK_INFO"] {
        source.database.for_each_row(table, columns, &mut add);
    }
    (rows, positions)
}

/// The collectives, and their positions by operation id.
fn collectives(source: Unified) -> (Vec<Collective>, FxHashMap<i64, usize>) {
    let (mut collectives, mut positions) = (Vec::new(), FxHashMap::default());
    let mut hash_of = source.derived(|id| (!id.is_empty()).then(|| group_hash(id)));
    let columns = [
        "startNs",
        "endNs",
        "opName",
        "opType",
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
        |[start, end, name, op_type, group, link, id, device, elements, data_type]| {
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
                op_type: source.name(op_type),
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
