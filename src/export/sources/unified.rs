//! The unified database: `msprof_*.db` or `ascend_pytorch_profiler*.db`.

use std::collections::BTreeSet;

use anyhow::Result;
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::records::{
    Call, DeviceTask, Found, Operator, Operators, Sample, Step, counter_header, step_at,
};
use crate::model::{Core, Counters, Kernel, Name, Task, Tensors};
use crate::read::InputFile;
use crate::read::intern::SharedNames;
use crate::read::sqlite::{Database, Field, is_dynamic};
use crate::time::Timestamp;

pub const MEGABYTE: f64 = (1 << 20) as f64;

pub struct Unified {
    pub database: Database,
    strings: FxHashMap<i64, Name>,
}

impl Unified {
    pub fn open(file: &InputFile, names: &SharedNames) -> Result<Self> {
        let (database, mut strings) = (Database::open(file)?, FxHashMap::default());
        database.for_each_row("STRING_IDS", ["id", "value"], |[id, value]| {
            strings.insert(id.integer()?, names.intern_cell(&value.text()));
            Some(())
        });
        Ok(Self { database, strings })
    }

    fn name(&self, field: Field) -> Name {
        field.integer().and_then(|id| self.strings.get(&id).copied()).unwrap_or_default()
    }

    /// Those that ran tasks, or else those that were sampled.
    pub fn devices(&self) -> BTreeSet<u32> {
        const SAMPLED: &str = "COMMUNICATION_OP HBM LLC DDR NPU_MEM NPU_MODULE_MEM NIC ROCE HCCS PCIE SAMPLE_PMU_SUMMARY";
        let mut devices = BTreeSet::new();
        for tables in ["TASK", SAMPLED, "RANK_DEVICE_MAP"] {
            for table in tables.split(' ') {
                self.database.for_each_row(table, ["deviceId"], |[device]| {
                    devices.extend(device.id());
                    Some(())
                });
            }
            if !devices.is_empty() {
                break;
            }
        }
        devices
    }

    /// Calls `visit` with each task, named by its type, its global id and its context.
    fn for_each_task(&self, mut visit: impl FnMut(Task, Option<i64>, Option<u32>)) {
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
        self.database.for_each_row("TASK", columns, |fields| {
            let [start, end, device, link, kind, stream, id, model, global, context] = fields;
            let [device, correlation, stream, id, model] =
                [device, link, stream, id, model].map(Field::id);
            let (span, name) = (start.until(end)?, self.name(kind));
            let task =
                Task { span, name, device, stream, id, model, correlation, ..Task::default() };
            visit(task, global.integer(), context.id());
            Some(())
        });
    }

    pub fn tasks(&self) -> Option<Found<Vec<DeviceTask>>> {
        let mut of_collectives = FxHashSet::default();
        self.database.for_each_row("COMMUNICATION_TASK_INFO", ["globalTaskId"], |[id]| {
            of_collectives.extend(id.integer());
            Some(())
        });
        let mut tasks = Vec::new();
        self.for_each_task(|task, global, _| {
            let in_collective = global.is_some_and(|id| of_collectives.contains(&id));
            let (kind, task) = (task.name, Task { name: Name::default(), ..task });
            tasks.push(DeviceTask { task, kind, in_collective });
        });
        Found::any(&self.database.path, tasks)
    }

    pub fn operators(&self, names: &SharedNames) -> Option<Found<Operators>> {
        let ((counters, counter_rows), (mut rows, global_ids)) =
            rayon::join(|| self.counters(names), || self.operator_rows(names));
        for (operator, id) in rows.iter_mut().zip(global_ids) {
            operator.kernel.counters = counter_rows.get(&id).copied();
        }
        Operators { rows, counters, unordered: false }.found(&self.database.path)
    }

    /// Kernels, then collectives; and the global task id of each kernel.
    fn operator_rows(&self, names: &SharedNames) -> (Vec<Operator>, Vec<i64>) {
        let (described, mut collectives) = (self.descriptions(names), self.collectives(names));
        let mut collective_devices: FxHashMap<Option<u32>, Option<u32>> =
            collectives.iter().map(|operator| (operator.task().correlation, None)).collect();
        let (mut rows, mut global_ids) = (Vec::with_capacity(described.len()), Vec::new());
        self.for_each_task(|task, global, context| {
            if let Some((&id, operator)) = global.and_then(|id| described.get_key_value(&id)) {
                let task = Task { name: operator.task().name, ..task };
                rows.push(Operator {
                    kernel: Kernel { task, ..operator.kernel },
                    context,
                    ..*operator
                });
                global_ids.push(id);
            } else if let Some(device) = collective_devices.get_mut(&task.correlation) {
                *device = task.device;
            }
        });
        for Operator { kernel: Kernel { task, .. }, .. } in &mut collectives {
            task.device = task.device.or(collective_devices[&task.correlation]);
        }
        rows.append(&mut collectives);
        self.assign_steps(&mut rows);
        (rows, global_ids)
    }

    fn descriptions(&self, names: &SharedNames) -> FxHashMap<i64, Operator> {
        let columns = [
            "globalTaskId",
            "name",
            "opType",
            "taskType",
            "opState",
            "hf32Eligible",
            "blockDim|blockNum|block_dim",
            "mixBlockDim|mixBlockNum",
            "inputShapes",
            "inputDataTypes",
            "inputFormats",
            "outputShapes",
            "outputDataTypes",
            "outputFormats",
        ];
        let mut described = FxHashMap::default();
        self.database.for_each_row("COMPUTE_TASK_INFO", columns, |fields| {
            let [id, name, op_type, core, state, hf32, blocks, mixed, parts @ ..] = fields;
            let [inputs, outputs] = Tensors::sides(parts.map(|part| self.name(part)));
            let (core, state, names) = (self.name(core), self.name(state), names.lock());
            let kernel = Kernel {
                task: Task { name: self.name(name), ..Task::default() },
                op_type: self.name(op_type),
                core: Core::parse(names.text(core).as_bytes()),
                dynamic: is_dynamic(names.text(state)),
                blocks: blocks.id().unwrap_or(0),
                mix_blocks: mixed.id().unwrap_or(0),
                inputs,
                outputs,
                counters: None,
            };
            let operator = Operator { kernel, core, hf32: self.name(hf32), ..Operator::default() };
            described.insert(id.integer()?, operator);
            Some(())
        });
        described
    }

    fn collectives(&self, names: &SharedNames) -> Vec<Operator> {
        let (core, mut collectives) = (names.intern_cell(Core::Communication.label()), Vec::new());
        let columns = ["startNs", "endNs", "opName", "opType", "connectionId", "deviceId"];
        self.database.for_each_row("COMMUNICATION_OP", columns, |fields| {
            let [start, end, name, op_type, link, device] = fields;
            let (span, name) = (start.until(end)?, self.name(name));
            let task =
                Task { span, name, device: device.id(), correlation: link.id(), ..Task::default() };
            let op_type = self.name(op_type);
            let kernel = Kernel { task, op_type, core: Core::Communication, ..Kernel::default() };
            collectives.push(Operator { kernel, core, ..Operator::default() });
            Some(())
        });
        collectives
    }

    /// An operator belongs to the step that launched it, although it may run during the next.
    fn assign_steps(&self, rows: &mut [Operator]) {
        let steps = self.steps();
        if steps.is_empty() {
            return;
        }
        let mut launches: FxHashMap<u32, Option<Timestamp>> =
            rows.iter().filter_map(|row| Some((row.task().correlation?, None))).collect();
        self.database.for_each_row("CANN_API", ["connectionId", "startNs"], |[link, start]| {
            if let Some(launch) = link.id().and_then(|id| launches.get_mut(&id)) {
                *launch = launch.or(start.time());
            }
            Some(())
        });
        for Operator { kernel: Kernel { task, .. }, .. } in rows {
            let launched = task.correlation.and_then(|id| step_at(&steps, launches[&id]?));
            task.recorded_step = launched.or_else(|| step_at(&steps, task.span.start));
        }
    }

    pub fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        self.database.for_each_row("STEP_TIME", ["id", "startNs", "endNs"], |[id, start, end]| {
            steps.push(Step { id: id.integer()?, span: start.until(end)? });
            Some(())
        });
        steps.sort_by_key(|step| step.span);
        steps
    }

    /// The counters, and their rows by global task id.
    fn counters(&self, names: &SharedNames) -> (Counters, FxHashMap<i64, u32>) {
        let mut stored: IndexSet<i64, rustc_hash::FxBuildHasher> = IndexSet::default();
        let mut rows: FxHashMap<i64, u32> = FxHashMap::default();
        let mut columns: Vec<Vec<f64>> = Vec::new();
        self.database.for_each_row("TASK_PMU_INFO", ["globalTaskId", "name", "value"], |fields| {
            let ([id, name, value], next) = (fields, rows.len() as u32);
            let row = *rows.entry(id.integer()?).or_insert(next) as usize;
            let column = stored.insert_full(name.integer()?).0;
            columns.resize_with(stored.len(), Vec::new);
            let column = &mut columns[column];
            column.resize(column.len().max(row + 1), f64::NAN);
            column[row] = value.number().unwrap_or(f64::NAN);
            Some(())
        });
        let titled = stored.iter().zip(columns).filter_map(|(id, values)| {
            Some((counter_header(names.lock().text(*self.strings.get(id)?))?, values))
        });
        let (headers, columns): (Vec<String>, Vec<Vec<f64>>) = titled.unzip();
        // Times are nanoseconds here.
        let divisors: Vec<f64> =
            headers.iter().map(|header| if header.ends_with("(us)") { 1e3 } else { 1.0 }).collect();
        let mut counters = Counters::new(headers);
        for row in 0..rows.len() {
            let added = counters.add_row();
            for (index, cell) in counters.row_mut(added).iter_mut().enumerate() {
                *cell = columns[index].get(row).map_or(f64::NAN, |value| value / divisors[index]);
            }
        }
        (counters, rows)
    }

    pub fn calls(&self, names: &SharedNames) -> Option<Found<Vec<Call>>> {
        let usual =
            [(20000, "acl"), (15000, "model"), (10000, "node"), (5500, "hccl"), (5000, "runtime")];
        let mut levels: FxHashMap<i64, Name> =
            usual.into_iter().map(|(id, name)| (id, names.intern_cell(name))).collect();
        self.database.for_each_row("ENUM_API_TYPE", ["id", "name"], |[id, name]| {
            levels.insert(id.integer()?, names.intern_cell(&name.text()));
            Some(())
        });
        let mut calls = Vec::new();
        let columns = ["startNs", "endNs", "type", "globalTid", "connectionId", "name"];
        self.database.for_each_row(
            "CANN_API",
            columns,
            |[start, end, level, thread, link, name]| {
                calls.push(Call {
                    span: start.until(end)?,
                    level: levels.get(&level.integer()?).copied().unwrap_or_default(),
                    name: self.name(name),
                    process: thread.integer().map(|global| (global >> 32) as u32),
                    thread: thread.integer().unwrap_or(0) as u32,
                    connection: link.id(),
                    ..Call::default()
                });
                Some(())
            },
        );
        Found::any(&self.database.path, calls)
    }

    /// The ranges and marks that the program made through mstx.
    pub fn annotations(&self) -> Vec<Call> {
        let mut marks = Vec::new();
        let columns = ["startNs", "endNs", "message", "globalTid"];
        self.database.for_each_row("MSTX_EVENTS", columns, |[start, end, message, thread]| {
            let (span, name) = (start.until(end).or(start.until(start))?, self.name(message));
            let thread = thread.integer().unwrap_or(0) as u32;
            marks.push(Call { span, name, thread, ..Call::default() });
            Some(())
        });
        marks
    }

    /// Memory and its bandwidths, under the names and in the units of the vendor's traces.
    pub fn samples(&self, names: &SharedNames) -> Vec<Sample> {
        let mut samples = Vec::new();
        let mut read = |table, value, unit, divisor: f64, series: &dyn Fn(&str, &str) -> String| {
            let unit = names.intern_cell(unit);
            let columns = ["deviceId", "timestampNs", value, "hbmId|llcId", "type|mode"];
            self.database.for_each_row(table, columns, |[device, at, value, id, kind]| {
                let kind = match names.lock().text(self.name(kind)) {
                    "read" => "Read",
                    "write" => "Write",
                    "app" => "APP",
                    _ => "Device",
                };
                let (series, at) = (names.intern_cell(&series(&id.text(), kind)), at.time()?);
                let sample = |value| Sample { series, unit, device: device.id(), at, value };
                samples.extend(value.number().map(|value| sample(value / divisor)));
                Some(())
            });
        };
        read("HBM", "bandwidth", "MB/s", MEGABYTE, &|id, kind| format!("HBM {id}/{kind}"));
        read("LLC", "throughput", "MB/s", MEGABYTE, &|id, kind| {
            format!("LLC {id} {kind}/Throughput")
        });
        read("LLC", "hitRate", "%", 1.0, &|id, kind| format!("LLC {id} {kind}/Hit Rate"));
        read("DDR", "read", "MB/s", MEGABYTE, &|_, _| "DDR/Read".into());
        read("DDR", "write", "MB/s", MEGABYTE, &|_, _| "DDR/Write".into());
        read("NPU_MEM", "hbm", "KB", 1024.0, &|_, kind| format!("{kind}/HBM"));
        read("NPU_MEM", "ddr", "KB", 1024.0, &|_, kind| format!("{kind}/DDR"));
        samples
    }
}
