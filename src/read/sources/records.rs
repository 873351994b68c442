//! Each kind of record, from the first source that has it.

use std::collections::BTreeSet;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::{Found, Sources, csv_tables, sqlite_folders};
use crate::base::text::text;
use crate::model::{Core, Layer, Role, Roles, Sample, StepMark, StreamTask, Task, Warning};
use crate::read::assemble::host_step_marks;
use crate::read::database::device::{self, Purpose, Tasks};
use crate::read::database::unified::connection;
use crate::read::operators::{Operator, Operators};
use crate::read::side_files::unsigned;
use crate::read::timeline::{Call, Parts, Timeline};
use crate::read::{FileKind, kernel_table};

impl Sources {
    pub(super) fn find_devices(&self) -> BTreeSet<u32> {
        let rank = self.capture.info.rank;
        let of_tasks =
            |tasks: &mut dyn Iterator<Item = &Task>| tasks.filter_map(|task| task.device).collect();
        let of_tables = || {
            let named = self.tables.keys().map(|name| csv_tables::devices(self, self.table(name)));
            named.flatten().find(|devices| !devices.is_empty())
        };
        let ways: [&dyn Fn() -> Option<BTreeSet<u32>>; 5] = [
            &|| Some(self.device_sides().filter_map(|side| side.device).collect()),
            &|| Some(self.unified()?.devices()),
            &|| Some(of_tasks(&mut self.operators()?.data.rows.iter().map(Operator::task))),
            &of_tables,
            &|| {
                let listed = &rank.is_none().then(|| self.trace())??.data.device.other_tasks;
                Some(of_tasks(&mut listed.iter().map(|listed| &listed.task)))
            },
        ];
        let found = ways.iter().filter_map(|way| way()).find(|devices| !devices.is_empty());
        if let (None, Some(rank)) = (&found, rank) {
            let message = text!(
                "the capture does not name its device, so its rank, {rank}, stands for it",
                "采集结果未记录设备号，以 rank {rank} 代替"
            );
            self.warn([Warning::note(self.path(), message)]);
        }
        found.unwrap_or([rank.unwrap_or(0)].into())
    }

    /// In start order.
    pub fn operators(&self) -> Option<&Found<Operators>> {
        let read = || {
            let mut found = (self.stored_operators())
                .or_else(|| self.parsed_operators())
                .or_else(|| self.kernel_table("op_summary"))
                .or_else(|| self.kernel_table("kernel_details"))
                .or_else(|| sorted(self.path(), self.operators_of(self.raw()?)))
                .or_else(|| self.gpu_operators())?;
            let has_steps = found.data.rows.iter().any(|row| row.task().recorded_step.is_some());
            let is_elsewhere =
                self.table("kernel_details").first().is_some_and(|file| file.path != found.origin);
            if !has_steps
                && is_elsewhere
                && let Some(stepped) = self.kernel_table("kernel_details")
            {
                for Operator { kernel, .. } in &mut found.data.rows {
                    let listed = stepped.data.find(&kernel.task);
                    kernel.task.recorded_step = listed.and_then(|it| it.task().recorded_step);
                }
            }
            Some(found)
        };
        self.cache.operators.get_or_init(read).as_ref()
    }

    fn stored_operators(&self) -> Option<Found<Operators>> {
        let unified = self.unified()?;
        let Tasks { device, mut operators, .. } = device::read(unified, Purpose::Operators);
        let core = self.name(Core::Communication.label());
        operators
            .rows
            .extend(device.collectives.iter().map(|it| Operator::of_collective(it, core)));
        operators.assign_steps(&unified.step_marks(), |visit| {
            unified.database.for_each_row(
                "CANN_API",
                ["connectionId", "startNs"],
                |[link, start]| {
                    if let Some(start) = start.time() {
                        visit(connection(link), start);
                    }
                    Some(())
                },
            );
        });
        sorted(&unified.database.path, operators)
    }

    /// The sqlite folders keep collectives elsewhere, so those come from a table.
    fn parsed_operators(&self) -> Option<Found<Operators>> {
        let Found { origin, mut data } = self.or_warn(sqlite_folders::operators(self))?;
        let table = self.kernel_table("op_summary").or_else(|| self.kernel_table("kernel_details"));
        if let Some(table) = table.filter(|_| !data.rows.iter().any(Operator::is_collective)) {
            for mut row in table.data.rows.into_iter().filter(Operator::is_collective) {
                row.kernel.counters = None;
                data.rows.push(row);
            }
        }
        sorted(&origin, data)
    }

    fn kernel_table(&self, name: &str) -> Option<Found<Operators>> {
        let (files, parts) = (self.table(name), Parts { host: false, listings: true });
        let origin = &files.first()?.path;
        let table = self.or_warn(kernel_table::read(files, &self.names, parts).map(Some))?;
        self.warn(table.warnings.clone());
        sorted(origin, table)
    }

    /// A GPU's trace is its only list of kernels. Their names stand for their types.
    fn gpu_operators(&self) -> Option<Found<Operators>> {
        // Only Ascend's profilers write that file, so their traces need not be parsed to tell.
        let trace = (!self.capture.has(FileKind::ProfilerInfo)).then(|| self.trace())??;
        let mut operators = trace.data.info.is_gpu().then(|| self.operators_of(&trace.data))?;
        let (roles, communication) = (Roles::new(&[]), self.name(Core::Communication.label()));
        let mut known = FxHashMap::default();
        for Operator { kernel, core, .. } in &mut operators.rows {
            let name = kernel.task.name;
            let role = || roles.of(self.names.lock().text(name), "", Core::Unknown);
            kernel.op_type = name;
            if *known.entry(name).or_insert_with(role) == Role::Collective {
                (kernel.core, *core) = (Core::Communication, communication);
            }
        }
        operators.assign_steps(&self.steps(), |visit| {
            let calls = trace.data.host.events(Layer::Runtime);
            calls.for_each(|(_, call)| visit(call.correlation(), call.span.start));
        });
        sorted(&trace.origin, operators)
    }

    fn operators_of(&self, Timeline { device, counters, .. }: &Timeline) -> Operators {
        let kernel = |&kernel| Operator {
            kernel,
            core: self.name(kernel.core.label()),
            ..Operator::default()
        };
        let core = self.name(Core::Communication.label());
        let collectives = device.collectives.iter().map(|it| Operator::of_collective(it, core));
        let rows = device.kernels.iter().map(kernel).chain(collectives).collect();
        Operators { rows, counters: counters.clone(), ..Operators::default() }
    }

    /// The tasks as their source lists them.
    pub fn listed_tasks(&self) -> Option<Found<Vec<StreamTask>>> {
        let stored = self.unified().and_then(|unified| {
            Found::any(
                &unified.database.path,
                device::read(unified, Purpose::Listing).device.other_tasks,
            )
        });
        stored
            .or_else(|| self.or_warn(sqlite_folders::tasks(self)))
            .or_else(|| self.or_warn(csv_tables::tasks(self)))
            .or_else(|| Found::any(&self.trace()?.origin, self.traced_tasks().to_vec()))
            .or_else(|| Found::any(self.path(), self.raw()?.device.other_tasks.clone()))
    }

    /// The trace's tasks, which have the ids of their calls where a CSV table has none.
    pub fn traced_tasks(&self) -> &[StreamTask] {
        self.trace().map_or(&[], |trace| &trace.data.device.other_tasks)
    }

    /// In start order. An operator's task has its name, and its core for a type.
    pub fn tasks(&self) -> Option<&Found<Vec<StreamTask>>> {
        let read = || {
            let mut found = self.listed_tasks()?;
            found.data.sort_by_key(|task| task.task.span.start);
            let operators = self.operators().filter(|found| !found.data.unordered);
            for task in &mut found.data {
                let operator = operators.and_then(|operators| operators.data.find(&task.task));
                if let Some(operator) = operator.filter(|it| !it.is_collective()) {
                    task.task.name = task.task.name.or(operator.task().name);
                    (task.task_type, task.in_collective) =
                        (operator.core.or(task.task_type), false);
                }
            }
            Some(found)
        };
        self.cache.tasks.get_or_init(read).as_ref()
    }

    /// In start order.
    pub fn calls(&self) -> Option<&Found<Vec<Call>>> {
        let stored = || {
            let (unified, mut calls) = (self.unified()?, Vec::new());
            unified.for_each_call(|call| calls.push(call));
            Found::any(&unified.database.path, calls)
        };
        let traced = || {
            let info = self.host_side().and_then(|host| host.json("info.json").ok());
            let (trace, process) = (self.trace()?, info.and_then(|info| unsigned(&info["pid"])));
            let calls = trace.data.calls.iter().map(|&call| Call { process, ..call });
            Found::any(&trace.origin, calls.collect())
        };
        let read = || {
            let mut found = stored()
                .or_else(|| self.or_warn(sqlite_folders::calls(self)))
                .or_else(traced)
                .or_else(|| Found::any(self.path(), self.raw()?.calls.clone()))?;
            found.data.sort_by_key(|call| call.span.start);
            Some(found)
        };
        self.cache.calls.get_or_init(read).as_ref()
    }

    /// Whether single calls can be had without reading the trace.
    pub fn has_stored_calls(&self) -> bool {
        self.unified().is_some_and(|unified| unified.database.has("CANN_API"))
            || self.host_side().is_some_and(|host| self.sqlite(host, "api_event").is_some())
    }

    /// In start order.
    pub fn steps(&self) -> Vec<StepMark> {
        let stored = self.unified().map(|it| it.step_marks()).filter(|steps| !steps.is_empty());
        let traced = || Some(host_step_marks(&self.trace()?.data.host, &self.names.lock()));
        let mut steps = stored.or_else(traced).unwrap_or_default();
        steps.sort_by_key(|step| step.span);
        steps
    }

    /// The counters that the trace has sampled.
    pub fn traced_samples(&self) -> Option<Found<&[Sample]>> {
        let trace = self.trace()?;
        Some(Found { origin: trace.origin.clone(), data: &trace.data.device.samples })
    }
}

/// `None` if there are no rows.
fn sorted(origin: &Path, mut data: Operators) -> Option<Found<Operators>> {
    data.sort();
    (!data.rows.is_empty()).then(|| Found { origin: origin.to_owned(), data })
}
