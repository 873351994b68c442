//! The Python stacks of an NPU profile, weighted by time.

mod program;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;

use self::program::Program;
use super::recording::{Kind, Recording};
use super::stacks::{Frame, Stacks};
use crate::analysis::{Analysis, Cause, IdleSlice};
use crate::base::error::{file_error, usage_error};
use crate::base::text::{Phrase, Text, text};
use crate::base::time::{Nanos, Span};
use crate::config::Config;
use crate::model::{Layer, Missing, Profile, ThreadId, Warning};
use crate::read::{self, LoadOptions};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, schemars::JsonSchema, ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Weight {
    /// The time that the host spent in each stack
    #[default]
    Host,
    /// The time of the kernels that each stack launched
    Device,
    /// The time for which each stack left the device idle
    Idle,
}

impl Weight {
    pub fn label(self) -> Phrase {
        match self {
            Self::Host => Phrase("host time", "Host 耗时"),
            Self::Device => Phrase("kernel time", "kernel 耗时"),
            Self::Idle => Phrase("device idle time", "设备空闲时间"),
        }
    }
}

pub fn read(path: &Path, rank: Option<u32>, weight: Weight) -> Result<Recording> {
    let (profile, warnings) = load(path, rank)?;
    let has_frames = profile.host.has(Layer::Python) || profile.names.has_stacks();
    if !has_frames && !profile.host.has(Layer::Operator) {
        let remedy = match profile.can_collect(Missing::Stacks) {
            true => profile.remedy(Missing::Stacks),
            false => text!(
                "use your framework's profiler, with with_stack=True",
                "请使用框架自带的 profiler，并设置 with_stack=True"
            ),
        };
        return Err(file_error(
            &profile.info.path,
            text!("it has no Python stacks or operators", "其中没有 Python 调用栈，也没有算子"),
            remedy,
        ));
    }
    let analysis = Analysis::new(&profile, &Config::load(None)?);
    let kind = Kind::Profile { weight, steps: analysis.steps.counted };
    let mut recording = Recording::new(&profile.info.path, kind, None);
    recording.warnings = [warnings, profile.warnings.clone()].concat();
    let (stacks, program) = (&mut recording.stacks, Program::new(&analysis));
    let mut builder = StackBuilder { analysis: &analysis, program, stacks, stack: Vec::new() };
    match weight {
        Weight::Host => builder.host(),
        Weight::Device => builder.device(),
        Weight::Idle => analysis.counted_idle().for_each(|slice| builder.idle(slice)),
    }
    if recording.stacks.total().weight == 0 {
        let what = Text::from(weight.label());
        let cause = text!("it has no {what} to draw", "其中没有可绘制的{what}", what);
        let remedy = text!(
            "profile both the CPU and the NPU activity, or choose another --weight",
            "请同时采集 CPU 和 NPU 的活动，或换一个 --weight"
        );
        return Err(file_error(&recording.path, cause, remedy));
    }
    if !has_frames {
        let remedy = profile.remedy(Missing::Stacks);
        recording.warn(text!(
            "it has no Python stacks, so only operators are drawn; {remedy}",
            "其中没有 Python 调用栈，仅绘制算子；{remedy}",
            remedy
        ));
    }
    let set_aside = analysis.steps.all.iter().filter_map(|step| step.set_aside);
    for reason in set_aside.map(|reason| reason.label().into()).collect::<BTreeSet<Text>>() {
        recording.warn(text!(
            "some time is left out: {reason}",
            "部分时间未计入：{reason}",
            reason
        ));
    }
    recording.validated()
}

/// The wanted rank, or else the first.
fn load(path: &Path, rank: Option<u32>) -> Result<(Profile, Vec<Warning>)> {
    let read::Discovery { captures, mut warnings } = read::discover(path)?;
    let Some(capture) = captures.iter().find(|c| rank.is_none() || c.info.rank == rank) else {
        let ranks = captures.iter().filter_map(|capture| Some(capture.info.rank?.to_string()));
        let remedy = match ranks.collect::<Vec<_>>().join(", ") {
            ranks if ranks.is_empty() => text!(
                "give -d the one profile to draw, without --rank",
                "请去掉 --rank，用 -d 直接指定要绘制的那份 profile"
            ),
            ranks => text!("give --rank one of: {ranks}", "--rank 可选：{ranks}"),
        };
        let (path, rank) = (path.display(), rank.unwrap_or(0));
        let cause = text!("{path}: no rank {rank}", "{path}：没有 rank {rank}");
        return Err(usage_error(cause, remedy));
    };
    let progress = read::progress_over(std::slice::from_ref(capture), Default::default());
    let options = LoadOptions { progress: Some(&progress), ..LoadOptions::default() };
    let mut profiles = read::load(capture, options)?;
    let alike = captures.iter().filter(|other| rank.is_none() || other.info.rank == rank).count();
    let (count, drawn) = (alike - 1 + profiles.len(), capture.info.path.display());
    if count > 1 {
        let message = text!(
            "of its {count} profiles only the first is drawn, {drawn}; choose with --rank or -d",
            "共有 {count} 份数据，仅绘制第一份 {drawn}；可用 --rank 或 -d 选择"
        );
        warnings.push(Warning::note(path, message));
    }
    Ok((profiles.swap_remove(0), warnings))
}

struct StackBuilder<'a> {
    analysis: &'a Analysis<'a>,
    program: Program<'a>,
    stacks: &'a mut Stacks,
    stack: Vec<Frame>,
}

impl StackBuilder<'_> {
    /// The loop's thread, and any other that launches device work. The rest mostly sleep.
    fn host(&mut self) {
        let Analysis { profile, host, steps, .. } = self.analysis;
        let windows: Vec<Span> = match steps.counted_time.is_empty() {
            true => host.coverage.into_iter().collect(),
            false => steps.counted_time.iter().collect(),
        };
        let launching =
            profile.device.tasks().filter_map(|task| Some(task.launch.operator?.thread));
        let is_independent =
            |thread: &ThreadId| Some(*thread) != host.main && host.partners(*thread).is_empty();
        let others: BTreeSet<ThreadId> = launching.filter(is_independent).collect();
        for window in windows {
            host.main.inspect(|&main| self.add_span(None, main, window));
            others
                .iter()
                .for_each(|&thread| self.add_span(Some("[other threads]"), thread, window));
        }
    }

    fn device(&mut self) {
        let profile = self.analysis.profile;
        for (_, kernel) in self.analysis.listed_kernels() {
            match kernel.task.launch.origin() {
                Some(origin) => self.program.push_callers(origin, &mut self.stack, self.stacks),
                None => self.push("[launch not recorded]"),
            }
            self.push(&profile.names.readable(kernel.op_type.or(kernel.task.name)));
            self.add(kernel.task.span.duration());
        }
    }

    /// Each stack starts with the ledger's cause.
    fn idle(&mut self, IdleSlice { span, cause, event }: IdleSlice) {
        let Analysis { profile, host, origins, .. } = self.analysis;
        let in_program = event.filter(|&event| {
            let operator = origins.operators(event).next().unwrap_or(event);
            operator.thread == event.thread && profile.host.event(event).span.contains(span.start)
        });
        let blocked = match cause {
            Cause::IdleGc => host.main,
            Cause::IdlePython => event.map(|next| next.thread).or(host.main),
            _ => in_program.map(|event| event.thread),
        };
        if let Some(thread) = blocked {
            return self.add_span(Some(cause.key()), thread, span);
        }
        // The task queue is working on an earlier call, so use the stack of that call.
        self.push(cause.key());
        event.inspect(|&event| self.program.push_callers(event, &mut self.stack, self.stacks));
        self.add(span.duration());
    }

    /// Gives each moment of `span` to the stack that `thread` has then.
    fn add_span(&mut self, root: Option<&str>, thread: ThreadId, span: Span) {
        for stretch in self.program.stretches(thread, span) {
            root.inspect(|root| self.push(root));
            self.program.push_during(thread, stretch, &mut self.stack, self.stacks);
            if self.stack.is_empty() {
                self.push("[outside operators]");
            }
            self.add(stretch.duration());
        }
    }

    fn push(&mut self, name: &str) {
        self.stack.push(self.stacks.frame(name.as_bytes()));
    }

    fn add(&mut self, time: Nanos) {
        if time.is_positive() {
            self.stacks.add(&self.stack, time.0.unsigned_abs());
        }
        self.stack.clear();
    }
}
