//! Where the steps of a capture begin and end, which of them are alike, and which count.

mod accounting;
mod backlog;
mod basis;
mod graphs;
mod groups;
mod inferred;
mod layers;
mod marks;
mod outliers;
mod passes;
mod repetition;
mod selection;
pub(super) mod totals;
mod windows;

use serde::Serialize;

pub use self::basis::StepBasis;
pub use self::groups::{BENCHMARK_KERNELS, COMMON_KERNELS, SIZE_DISTANCE};
pub use self::marks::submitted_at;
pub use self::selection::Selection;
use super::{Batch, Breakdown, Cause, Ledger};
use crate::base::intervals::Intervals;
use crate::base::stats::median;
use crate::base::text::Phrase;
use crate::base::time::{Nanos, Span};
use crate::config::{Config, KernelClass, StepKind};
use crate::model::Profile;

#[derive(Clone, Debug, Default)]
pub struct Step {
    /// `None` for a capture that is one unnamed window, and for work outside the iterations.
    pub id: Option<i64>,
    pub window: Span,
    /// When the host works on it, if marks tell. The host may be several steps ahead of the device.
    pub on_host: Option<Span>,
    /// Whether the id is ours, and not the program's.
    pub inferred: bool,
    pub set_aside: Option<SetAside>,
    /// Only a server's steps have one.
    pub batch: Option<Batch>,
    /// A position in [`Steps::groups`], if the step counts.
    pub group: usize,
    pub kernels: usize,
    /// The share of its kernels that graphs ran.
    pub graph_share: f64,
    /// The mean logarithm of its tensors' sizes, where those tell steps apart.
    pub log_size: Option<f64>,
    pub ledger: Ledger,
    /// The vendor's three figures. They cover the span of the step's device work, not its window.
    pub vendor: Breakdown,
    /// Idle time from the window's start to the first kernel or collective, copies aside.
    pub lead_in: Nanos,
}

impl Step {
    pub fn duration(&self) -> Nanos {
        self.window.duration()
    }

    pub fn kind(&self) -> Option<StepKind> {
        self.batch.as_ref()?.kind
    }

    /// A place in the window for a cause's time, in a capture that records no order of its own.
    pub fn nominal_span(&self, cause: Cause) -> Span {
        let earlier = self.ledger.iter().filter(|&(other, _)| other < cause);
        Span::at(self.window.start + earlier.map(|(_, time)| time).sum(), self.ledger[cause])
    }
}

/// Why a step is left out of the medians and the prices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SetAside {
    WarmUp,
    StartUpSkew,
    CutOff,
    /// Work before or after the inferred iterations.
    OutsideIterations,
    /// A server had no request.
    NoRequest,
    /// It is not of the kind that was asked for.
    OtherKind,
}

impl SetAside {
    pub fn label(self) -> Phrase {
        match self {
            Self::WarmUp => Phrase("warm-up", "预热"),
            Self::StartUpSkew => {
                Phrase("ranks started at different times", "各 rank 启动时间不一致")
            }
            Self::CutOff => Phrase("cut off", "采集不完整"),
            Self::OutsideIterations => Phrase("outside the iterations", "不属于任何迭代"),
            Self::NoRequest => Phrase("no request", "没有请求"),
            Self::OtherKind => Phrase("of another kind", "其他类型"),
        }
    }
}

#[derive(Default)]
pub struct Steps {
    pub all: Vec<Step>,
    pub basis: StepBasis,
    /// Positions in `all`, by kernel and by collective.
    pub of_kernel: Vec<Option<u32>>,
    pub of_collective: Vec<Option<u32>>,
    /// The steps that count, by the work that they do: positions in `all`. The group that takes
    /// the most time comes first.
    pub groups: Vec<Vec<usize>>,
    /// The windows of the steps that are not set aside.
    pub counted_time: Intervals,
    pub counted: usize,
    counted_on_host: Intervals,
    /// Whether steps are alike whatever their shapes, as in training.
    ignores_shapes: bool,
    /// Whether the capture has a backward pass or an optimizer.
    pub is_training: bool,
}

impl Steps {
    /// By the strongest evidence that the capture has.
    pub fn of(profile: &Profile, classes: &[KernelClass], config: &Config) -> Self {
        let is_training = groups::is_training(profile, &config.steps);
        Self { is_training, ..Self::find(profile, classes, config) }
    }

    fn find(profile: &Profile, classes: &[KernelClass], config: &Config) -> Self {
        let device = &profile.device;
        if device.unordered {
            return totals::steps(profile);
        }
        let work = device.tasks().take(device.kernels.len() + device.collectives.len());
        let summarised =
            [&device.overlap.computing, &device.overlap.communication, &device.overlap.free];
        let spans = work.map(|task| task.span).chain(summarised.into_iter().flatten().copied());
        let Some(whole) = spans.reduce(Span::hull) else { return Self::default() };
        let opening = backlog::end(profile);
        marks::of_profiler(profile, opening)
            .or_else(|| marks::of_step_ids(profile, opening))
            .or_else(|| marks::of_engine(profile, config, opening))
            .unwrap_or_else(|| inferred::steps(profile, classes, config, whole, opening))
    }

    pub fn span(&self) -> Span {
        self.all.iter().map(|step| step.window).reduce(Span::hull).unwrap_or_default()
    }

    pub fn counted(&self) -> impl Iterator<Item = &Step> {
        self.all.iter().filter(|step| step.set_aside.is_none())
    }

    pub fn counts(&self, step: Option<u32>) -> bool {
        step.is_some_and(|step| self.all[step as usize].set_aside.is_none())
    }

    /// Whether a host event belongs to the steps that count.
    pub fn cover(&self, span: Span) -> bool {
        let span = Span::at(span.start, span.duration().max(Nanos(1)));
        self.counted_on_host.within(span).next().is_some()
    }

    /// The steps of the group that takes the most time, with their positions.
    pub fn main_group(&self) -> impl Iterator<Item = (usize, &Step)> {
        self.groups.first().into_iter().flatten().map(|&index| (index, &self.all[index]))
    }

    /// Of the main group.
    pub fn median(&self) -> Nanos {
        Nanos(median(self.main_group().map(|(_, step)| step.duration().0 as f64)).round() as i64)
    }

    /// Over all the steps that count, so each group weighs as much as the time that it takes.
    pub fn mean_ledger(&self) -> Ledger {
        Ledger::mean(self.counted().map(|step| &step.ledger))
    }

    /// Works out all that follows from which steps count.
    fn count(&mut self) {
        self.counted = self.counted().count();
        self.counted_time = self.counted().map(|step| step.window).collect();
        self.counted_on_host = self.counted().map(|it| it.on_host.unwrap_or(it.window)).collect();
        let mut groups = vec![Vec::new(); self.all.len()];
        for (index, step) in self.all.iter().enumerate().filter(|(_, it)| it.set_aside.is_none()) {
            groups[step.group].push(index);
        }
        groups.retain(|group| !group.is_empty());
        let time = |group: &[usize]| group.iter().map(|&it| self.all[it].duration()).sum::<Nanos>();
        // A server's many batch sizes cut its commonest kind into small groups.
        let mut of_kind = rustc_hash::FxHashMap::<_, Nanos>::default();
        self.counted().for_each(|step| *of_kind.entry(step.kind()).or_default() += step.duration());
        groups.sort_by_cached_key(|group| {
            let kind = self.all[group[0]].kind();
            (kind == Some(StepKind::Waiting), std::cmp::Reverse((of_kind[&kind], time(group))))
        });
        for (number, group) in groups.iter().enumerate() {
            group.iter().for_each(|&index| self.all[index].group = number);
        }
        self.groups = groups;
    }
}
