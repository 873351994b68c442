//! `--step`, `--from` and `--to` for tables: which tasks and calls they keep.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Request;
use super::trace::{Options, touches};
use crate::analysis::{Analysis, Step};
use crate::base::error::file_error;
use crate::base::intervals::Intervals;
use crate::base::text::text;
use crate::base::time::{Span, Timestamp};
use crate::commands::clock::{FirstTasks, extent};
use crate::config::Config;
use crate::model::{Profile, Task};
use crate::read::sources::{Sources, TableSource};
use crate::read::{LoadOptions, Source, load};

/// A row is kept whole, so that its figures stay the vendor's.
pub struct Filter {
    window: Option<Span>,
    steps: Option<ChosenSteps>,
    /// Whether a table has asked about a row, and so is narrowed.
    is_used: Cell<bool>,
}

struct ChosenSteps {
    ids: RangeInclusive<i64>,
    is_unordered: bool,
    /// By start: whether one of them launched the task, which may run in a later window.
    launched: FxHashMap<Timestamp, bool>,
    on_device: Intervals,
    on_host: Intervals,
}

impl Filter {
    /// By device. The steps and the capture's start are the profile's, so this reads that.
    pub fn all(
        sources: &Sources,
        devices: &[u32],
        request: &Request,
    ) -> Result<BTreeMap<u32, Self>> {
        let options = &request.trace;
        if devices.is_empty() || !options.narrows() {
            return Ok(BTreeMap::new());
        }
        let source = match request.source {
            TableSource::Db => Source::Db,
            TableSource::Text => Source::Text,
            _ => Source::Auto,
        };
        let first_tasks = FirstTasks::of(sources);
        let read = LoadOptions { source, ..LoadOptions::default() };
        let (profiles, config) = (load(&sources.capture, read)?, Config::load(None)?);
        let of_device = |&device: &u32| {
            let own =
                profiles.iter().find(|it| it.info.device == Some(device)).or(profiles.first())?;
            Some(Self::of(own, &first_tasks, &config, options).map(|filter| (device, filter)))
        };
        devices.iter().filter_map(of_device).collect()
    }

    fn of(
        profile: &Profile,
        first_tasks: &FirstTasks,
        config: &Config,
        options: &Options,
    ) -> Result<Self> {
        let has_window = options.from.is_some() || options.to.is_some();
        if has_window && profile.device.unordered {
            let remedy = text!(
                "pass a capture that has its trace, its database or its original kernel table",
                "请指定带有 trace、数据库或原始 kernel 表的采集"
            );
            return Err(file_error(
                &profile.info.path,
                text!(
                    "it has no start times for --from and --to",
                    "其中没有开始时间，无法使用 --from 和 --to"
                ),
                remedy,
            ));
        }
        let window = has_window.then(|| {
            options.window(extent(profile, first_tasks.on(profile)).unwrap_or_default().start)
        });
        let chosen = |ids: &RangeInclusive<i64>| {
            let analysis = Analysis::new(profile, config);
            options.bounds(&analysis).map(|_| ChosenSteps::of(&analysis, ids.clone()))
        };
        let steps = options.steps.as_ref().map(chosen).transpose()?;
        Ok(Self { window, steps, is_used: Cell::new(false) })
    }

    pub fn keeps_task(&self, task: &Task) -> bool {
        self.keeps(task.span, |steps| match steps.is_unordered {
            true => task.recorded_step.is_some_and(|id| steps.ids.contains(&id)),
            false => (steps.launched.get(&task.span.start).copied())
                .unwrap_or_else(|| begins_in(&steps.on_device, task.span)),
        })
    }

    pub fn keeps_call(&self, span: Span) -> bool {
        self.keeps(span, |steps| begins_in(&steps.on_host, span))
    }

    fn keeps(&self, span: Span, is_of_steps: impl FnOnce(&ChosenSteps) -> bool) -> bool {
        self.is_used.set(true);
        self.window.is_none_or(|window| touches(span, window))
            && self.steps.as_ref().is_none_or(is_of_steps)
    }

    /// Whether it was asked about a row since the last call.
    pub fn take_use(&self) -> bool {
        self.is_used.take()
    }
}

impl ChosenSteps {
    fn of(Analysis { profile, steps, .. }: &Analysis, ids: RangeInclusive<i64>) -> Self {
        let is_chosen = |step: &Step| step.id.is_some_and(|id| ids.contains(&id));
        let chosen = || steps.all.iter().filter(|it| is_chosen(it));
        let tasks = profile.device.tasks().zip(steps.of_kernel.iter().chain(&steps.of_collective));
        let launched = tasks.map(|(task, step)| {
            (task.span.start, step.is_some_and(|at| is_chosen(&steps.all[at as usize])))
        });
        Self {
            is_unordered: profile.device.unordered,
            launched: launched.collect(),
            on_device: chosen().map(|step| step.window).collect(),
            on_host: chosen().map(|step| step.on_host.unwrap_or(step.window)).collect(),
            ids,
        }
    }
}

fn begins_in(time: &Intervals, span: Span) -> bool {
    let begun = time.spans().partition_point(|it| it.start <= span.start);
    time.spans()[..begun].last().is_some_and(|it| it.contains(span.start))
}
