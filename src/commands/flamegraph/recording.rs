//! What every kind of input is read into.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::profile::Weight;
use super::stacks::Stacks;
use crate::base::error::file_error;
use crate::base::text::{Text, percent, text};
use crate::model::Warning;

pub struct Recording {
    pub path: PathBuf,
    pub stacks: Stacks,
    pub kind: Kind,
    pub events: EventFilter,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Samples from perf. Each stack starts with its thread, and is weighted by the period.
    Samples,
    /// Stacks that were folded already, so the number of samples is unknown.
    Folded,
    /// Nanoseconds from an NPU profile, over this many steps.
    Profile { weight: Weight, steps: usize },
}

impl Recording {
    pub fn new(path: &Path, kind: Kind, wanted_event: Option<&str>) -> Self {
        let events =
            EventFilter { wanted: wanted_event.map(str::to_owned), ..EventFilter::default() };
        let (path, stacks) = (path.to_owned(), Stacks::default());
        Self { path, stacks, kind, events, warnings: Vec::new() }
    }

    pub fn warn(&mut self, message: Text) {
        self.warnings.push(Warning::note(&self.path, message));
    }

    pub fn warn_of_loss(&mut self, message: Text) {
        self.warnings.push(Warning::damage(&self.path, message));
    }

    /// The factor that makes the weights of `baseline` comparable with these. Profiles are
    /// compared per step. A recording's length is arbitrary, so recordings are compared by share.
    pub fn scale_of(&self, baseline: &Self) -> f64 {
        match (self.kind, baseline.kind) {
            (Kind::Profile { steps, .. }, Kind::Profile { steps: before, .. }) => {
                steps.max(1) as f64 / before.max(1) as f64
            }
            _ => self.stacks.total().weight as f64 / baseline.stacks.total().weight as f64,
        }
    }

    /// Fails if there is nothing to draw, and warns of what makes the picture less useful.
    pub fn validated(mut self) -> Result<Self> {
        let others = self.events.others().join(", ");
        let weight = self.stacks.total().weight;
        match (&self.events.wanted, self.events.chosen()) {
            (Some(wanted), None) if !others.is_empty() => {
                let remedy = text!("give --event one of: {others}", "--event 可选：{others}");
                return Err(file_error(
                    &self.path,
                    text!("no samples of {wanted}", "没有 {wanted} 的样本"),
                    remedy,
                ));
            }
            _ if weight == 0 => {
                let remedy = text!(
                    "record while the program is busy: perf record -F 99 -g -p PID",
                    "请在程序繁忙时采样：perf record -F 99 -g -p PID"
                );
                return Err(file_error(&self.path, text!("no samples", "没有样本"), remedy));
            }
            _ if weight > i64::MAX as u64 => {
                let (cause, remedy) = (
                    text!("the weights add up to over 2^63", "权重之和超过了 2^63"),
                    text!("scale them down", "请按比例缩小权重"),
                );
                return Err(file_error(&self.path, cause, remedy));
            }
            (None, Some(event)) if !others.is_empty() => self.warn(text!(
                "showing {event}; choose one of the other events with --event: {others}",
                "当前显示 {event}；可用 --event 选择其他事件：{others}"
            )),
            _ => {}
        }
        if self.kind == Kind::Samples {
            self.warn_of_missing_symbols();
        }
        Ok(self)
    }

    /// For a recording whose samples carry no call chains.
    pub fn suggest_call_chains(&mut self) {
        self.warn(text!(
            "the samples have no call chains, so each stack is one frame; record with `perf record -g`",
            "样本不含调用链，每个调用栈只有一帧；请用 `perf record -g` 采集"
        ));
    }

    fn warn_of_missing_symbols(&mut self) {
        let mut modules = BTreeMap::<&str, u64>::new();
        for (stack, totals) in self.stacks.iter() {
            let leaf = stack.last().map_or("", |&leaf| self.stacks.name(leaf));
            if let Some(module) = leaf.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                *modules.entry(module).or_default() += totals.weight;
            }
        }
        let share = modules.values().sum::<u64>() as f64 / self.stacks.total().weight as f64;
        if share <= 0.2 {
            return;
        }
        let mut modules: Vec<(&str, u64)> = modules.into_iter().collect();
        modules.sort_by_key(|&(_, weight)| Reverse(weight));
        let heaviest: Vec<&str> = modules.iter().take(5).map(|&(module, _)| module).collect();
        let (share, modules) = (percent(share), heaviest.join(", "));
        self.warn(text!(
            "{share} of the weight is in code without symbols ({modules}); install its debug \
             symbols, or point --symfs at a copy of the recording machine's files",
            "{share} 的权重落在没有符号的代码中（{modules}）；请安装调试符号，或用 --symfs \
             指向采集机器上文件的副本"
        ));
    }
}

/// Picks the one event that is drawn: the wanted one, or else the first that is seen.
#[derive(Default)]
pub struct EventFilter {
    wanted: Option<String>,
    seen: Vec<String>,
    chosen: Option<usize>,
}

impl EventFilter {
    /// Whether a sample of this event counts.
    pub fn admit(&mut self, event: &str) -> bool {
        if let Some(index) = self.seen.iter().position(|seen| seen == event) {
            return self.chosen == Some(index);
        }
        let is_wanted = self.wanted.as_deref().is_none_or(|wanted| is_named(event, wanted));
        let is_chosen = self.chosen.is_none() && is_wanted;
        if is_chosen {
            self.chosen = Some(self.seen.len());
        }
        self.seen.push(event.to_owned());
        is_chosen
    }

    pub fn chosen(&self) -> Option<&str> {
        Some(self.seen[self.chosen?].as_str()).filter(|event| !event.is_empty())
    }

    pub fn others(&self) -> Vec<&str> {
        let others = self.seen.iter().map(String::as_str);
        others.filter(|&event| Some(event) != self.chosen() && !event.is_empty()).collect()
    }
}

/// `cpu-clock` also names `cpu-clock:ppp` and `cpu-clock/freq=99/`.
fn is_named(event: &str, wanted: &str) -> bool {
    event.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '/']))
}
