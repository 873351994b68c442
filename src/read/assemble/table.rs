//! Joins a kernel table, which has types, shapes and counters, with the trace, which has the links
//! to the host.

use std::collections::VecDeque;
use std::iter::successors;
use std::path::Path;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::parallel::PER_THREAD;
use crate::base::text::{Text, counted, text};
use crate::base::time::{Nanos, Span, Timestamp};
use crate::model::{Collective, Core, Device, Kernel, Name, Names, Task, Warning};
use crate::read::intern::SharedNames;
use crate::read::operators::{Operator, Operators};
use crate::read::timeline::{Timeline, is_hccl_name, sort_by_start};

/// Old exporters round the two files' times differently.
const CLOCK_SLACK: Nanos = Nanos(1_000);

pub fn join_table(
    mut trace: Timeline,
    table: Operators,
    table_path: Option<&Path>,
    names: &SharedNames,
) -> Timeline {
    let unscoped = unscoped_names(&trace, &table, &names.lock());
    let as_traced = |task: &Task| Task {
        name: unscoped.get(&task.name).copied().unwrap_or(task.name),
        ..*task
    };
    let mut table = separate_collectives(table, &names.lock());
    if let Some(path) = table_path.filter(|_| are_of_different_runs(&trace, &table)) {
        let message = Text::new(
            "its kernels lie outside the time of the trace, so it is from another run and is not used",
            "其中的 kernel 不在 trace 的时间范围内，应属于另一次采集，未被使用",
        );
        trace.warnings.push(Warning::damage(path, message));
        return trace;
    }
    trace.counters = table.counters;
    let (traced, listed) = (&mut trace.device, &mut table.device);
    let by_order = listed.unordered && traced.has_tasks();
    let slack = (!by_order).then_some(CLOCK_SLACK);
    if by_order {
        // The trace supplies the times that the table has lost.
        table.warnings.pop();
    } else {
        traced.unordered = listed.unordered;
        sort_by_start(&mut listed.kernels, |kernel| &kernel.task);
        sort_by_start(&mut listed.collectives, |collective| &collective.task);
    }
    trace.warnings.append(&mut table.warnings);

    let complete = |kernel: &mut Kernel, matched: &Kernel| {
        adopt(&mut kernel.task, &matched.task, by_order);
        kernel.core = if kernel.core == Core::Unknown { matched.core } else { kernel.core };
    };
    // The two lists are usually the same, and then need no search.
    let is_same = |(listed, traced): (&Kernel, &Kernel)| {
        let apart = (listed.task.span.start - traced.task.span.start).0.saturating_abs();
        as_traced(&listed.task).name == traced.task.name && apart <= CLOCK_SLACK.0
    };
    let mut missing = Vec::new();
    if listed.kernels.len() == traced.kernels.len()
        && listed.kernels.par_iter().zip(&traced.kernels).with_min_len(PER_THREAD).all(is_same)
    {
        let pairs = listed.kernels.par_iter_mut().zip(&traced.kernels).with_min_len(PER_THREAD);
        pairs.for_each(|(kernel, matched)| complete(kernel, matched));
    } else {
        let mut matcher = TaskMatcher::of(traced.kernels.iter().map(|kernel| &kernel.task), slack);
        for kernel in &mut listed.kernels {
            matcher
                .take(&as_traced(&kernel.task))
                .inspect(|&at| complete(kernel, &traced.kernels[at]));
        }
        let last_listed = listed.kernels.iter().map(|kernel| kernel.task.span.start).max();
        let unlisted = matcher.left().into_iter().map(|index| traced.kernels[index]);
        missing.extend(unlisted.filter(|kernel| Some(kernel.task.span.start) > last_listed));
    }
    if let Some(path) = table_path.filter(|_| !missing.is_empty()) {
        trace.warnings.push(Warning::damage(path, ends_early(missing.len())));
    }
    traced.kernels = std::mem::take(&mut listed.kernels);
    traced.kernels.extend(missing);

    let mut matcher =
        TaskMatcher::of(traced.collectives.iter().map(|collective| &collective.task), slack);
    for mut collective in listed.collectives.drain(..) {
        collective.task = as_traced(&collective.task);
        match matcher.take(&collective.task).map(|index| &mut traced.collectives[index]) {
            Some(matched) => {
                adopt(&mut collective.task, &matched.task, by_order);
                (matched.task, matched.op_type) = (collective.task, collective.op_type);
            }
            None if by_order => {}
            None => traced.collectives.push(collective),
        }
    }
    trace
}

/// MindSpore's table puts the launching operator and a `/` before the name that the trace has.
fn unscoped_names(trace: &Timeline, table: &Operators, names: &Names) -> FxHashMap<Name, Name> {
    let is_scoped = names.tabulate(|name| name.contains('/'));
    let listed = table.rows.iter().map(|row| row.task().name);
    let scoped: FxHashSet<Name> = listed.filter(|name| is_scoped[name.index()]).collect();
    if scoped.is_empty() {
        return FxHashMap::default();
    }
    let traced: FxHashMap<&str, Name> =
        trace.device.tasks().map(|task| (names.text(task.name), task.name)).collect();
    let unscope = |name: Name| {
        let mut endings = successors(Some(names.text(name)), |rest| Some(rest.split_once('/')?.1));
        Some((name, *endings.find_map(|ending| traced.get(ending))?))
    };
    scoped.into_iter().filter_map(unscope).collect()
}

fn separate_collectives(table: Operators, names: &Names) -> Timeline {
    let (mut rows, is_named) = (table.rows, names.tabulate(is_hccl_name));
    let collectives = rows
        .extract_if(.., |row| row.is_collective() || is_named[row.task().name.index()])
        .map(|Operator { kernel, .. }| Collective {
            task: kernel.task,
            op_type: kernel.op_type,
            ..Collective::default()
        })
        .collect();
    let mut kernels = Vec::from_iter(rows.into_iter().map(|row| row.kernel));
    kernels.shrink_to_fit();
    let device = Device { kernels, collectives, unordered: table.unordered, ..Device::default() };
    Timeline { device, counters: table.counters, warnings: table.warnings, ..Timeline::default() }
}

fn are_of_different_runs(trace: &Timeline, table: &Timeline) -> bool {
    let span = |source: &Timeline| source.device.tasks().map(|task| task.span).reduce(Span::hull);
    let apart =
        |(traced, listed): (Span, Span)| traced.end < listed.start || listed.end < traced.start;
    !table.device.unordered
        && trace.device.has_tasks()
        && span(trace).zip(span(table)).is_some_and(apart)
}

fn ends_early(missing: usize) -> Text {
    let kernels = counted(missing, "kernel");
    text!(
        "it ends before the trace does; {kernels} from the trace stand in, without shapes or counters",
        "该表比 trace 提前结束；已从 trace 补入 {missing} 个 kernel，但没有 shape 和计数器"
    )
}

fn adopt(listed: &mut Task, traced: &Task, with_times: bool) {
    listed.launch = traced.launch;
    listed.correlation = traced.correlation;
    listed.stream = listed.stream.or(traced.stream);
    listed.id = listed.id.or(traced.id);
    listed.model = listed.model.or(traced.model);
    listed.device = listed.device.or(traced.device);
    if with_times {
        listed.span = traced.span;
    }
}

/// Pairs the tasks of two lists that are both in start order.
pub struct TaskMatcher {
    /// Start times and positions of the tasks not yet paired.
    by_name: FxHashMap<Name, VecDeque<(Timestamp, usize)>>,
    passed_over: Vec<usize>,
    /// How far the starts of a pair may differ. Without it, the nth of a name is paired with the nth.
    slack: Option<Nanos>,
}

impl TaskMatcher {
    pub fn of<'a>(tasks: impl Iterator<Item = &'a Task>, slack: Option<Nanos>) -> Self {
        let mut by_name: FxHashMap<Name, VecDeque<_>> = FxHashMap::default();
        for (index, task) in tasks.enumerate() {
            by_name.entry(task.name).or_default().push_back((task.span.start, index));
        }
        Self { by_name, passed_over: Vec::new(), slack }
    }

    pub fn take(&mut self, task: &Task) -> Option<usize> {
        let (queue, start) = (self.by_name.get_mut(&task.name)?, task.span.start);
        while let Some((_, index)) =
            queue.pop_front_if(|first| self.slack.is_some_and(|slack| first.0 + slack < start))
        {
            self.passed_over.push(index);
        }
        queue
            .pop_front_if(|first| self.slack.is_none_or(|slack| first.0 <= start + slack))
            .map(|(_, index)| index)
    }

    fn left(self) -> Vec<usize> {
        let mut left = self.passed_over;
        left.extend(self.by_name.into_values().flatten().map(|(_, index)| index));
        left.sort_unstable();
        left
    }
}
