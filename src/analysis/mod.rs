//! What every check needs to know about a profile: its steps, and where their time goes.

mod activity;
pub mod call_tree;
mod cause;
mod cpu_work;
mod host_activity;
mod idle;
mod kernel_class;
mod kernels;
pub mod module_tree;
mod name_matcher;
mod open_frames;
mod origin;
mod overall;
pub mod replay;
pub mod scope;
mod self_time;
mod serving;
mod steps;
mod structure;
mod top_kernels;
mod verdict;

pub use activity::{Activity, Exposure};
pub use cause::{Cause, Ledger};
pub use cpu_work::{CpuCall, CpuWork};
pub use host_activity::{HostActivity, Segment};
pub use idle::IdleSlice;
pub use kernel_class::{KernelDetails, Pass};
pub use kernels::*;
pub use open_frames::{is_profiler_frame, split_frame};
pub use origin::{Origins, Site, is_operator};
pub use overall::{Breakdown, DeviceWork, Overall, overall};
pub use self_time::Holder;
pub use serving::{Batch, ExpertLoad, GraphUse, Server, Turnaround};
pub use steps::{
    BENCHMARK_KERNELS, COMMON_KERNELS, SIZE_DISTANCE, Selection, SetAside, Step, StepBasis, Steps,
    submitted_at,
};
pub use structure::*;
pub use top_kernels::TopKernel;
pub use verdict::{Bound, Verdict};

use crate::base::intervals::{Intervals, overlapping};
use crate::base::time::Span;
use crate::config::{Config, KernelClass};
use crate::model::{Collective, Kernel, Profile};

pub struct Analysis<'a> {
    pub profile: &'a Profile,
    pub steps: Steps,
    pub activity: Activity,
    pub host: HostActivity,
    /// Every moment of the steps in which the device runs no kernel or collective, in time order.
    pub idle: Vec<IdleSlice>,
    pub origins: Origins<'a>,
    /// By kernel.
    pub classes: Vec<KernelClass>,
    pub cpu: CpuWork,
    pub server: Option<Server>,
    kernel_shapes: std::sync::OnceLock<KernelShapes>,
    structure: std::sync::OnceLock<Structure>,
}

impl<'a> Analysis<'a> {
    pub fn new(profile: &'a Profile, config: &Config) -> Self {
        let on_device = || {
            let classes = kernel_class::classify(profile, config);
            (Steps::of(profile, &classes, config), classes)
        };
        let on_host = || (HostActivity::of(profile, &config.host), Origins::new(profile, config));
        let ((mut steps, classes), (mut activity, (host, origins))) =
            rayon::join(on_device, || rayon::join(|| Activity::of(&profile.device), on_host));
        let span = steps.span();
        let (mut idle, (server, cpu)) = rayon::join(
            || idle::explain(profile, &activity, &host, span),
            || {
                let server =
                    Server::recognise(&mut steps, (profile, &classes), (&host, &origins), config);
                (server, CpuWork::of(profile, &host))
            },
        );
        if profile.device.unordered {
            idle = steps::totals::account(profile, &mut steps, &mut activity);
        } else {
            steps.account(profile, &activity, &idle);
        }
        steps.form_groups(profile, &classes);
        steps.set_aside_outliers(profile);
        let (kernel_shapes, structure) = Default::default();
        Self {
            profile,
            steps,
            activity,
            host,
            idle,
            origins,
            classes,
            cpu,
            server,
            kernel_shapes,
            structure,
        }
    }

    /// The kernels that compute in the steps that count, with their positions in the profile.
    pub fn kernels(&self) -> impl Iterator<Item = (usize, &'a Kernel)> + '_ {
        let kernels = self.profile.device.kernels.iter().enumerate();
        kernels.filter(|&(index, _)| self.steps.counts(self.steps.of_kernel[index]))
    }

    /// The same with those that communicate, as the vendor lists them, and their classes.
    pub fn listed_kernels(&self) -> impl Iterator<Item = (KernelClass, &'a Kernel)> + '_ {
        let communicating = self.collectives().filter_map(|(_, it)| it.kernel.as_deref());
        let computing = self.kernels().map(|(index, kernel)| (self.classes[index], kernel));
        computing.chain(communicating.map(|kernel| (KernelClass::FusedCommunication, kernel)))
    }

    /// The collectives of the steps that count, with their positions in the profile.
    pub fn collectives(&self) -> impl Iterator<Item = (usize, &'a Collective)> + '_ {
        let collectives = self.profile.device.collectives.iter().enumerate();
        collectives.filter(|&(index, _)| self.steps.counts(self.steps.of_collective[index]))
    }

    /// The idle slices of the steps that count.
    pub fn counted_idle(&self) -> impl Iterator<Item = IdleSlice> + '_ {
        self.steps.counted_time.iter().flat_map(|window| self.idle_within(window))
    }

    pub fn idle_within(&self, window: Span) -> impl Iterator<Item = IdleSlice> + '_ {
        let slices = overlapping(&self.idle, window, |slice| slice.span).iter();
        slices.map(move |slice| IdleSlice { span: slice.span.clip(window), ..*slice })
    }

    /// The idle time in `window` that the host's general overhead accounts for.
    pub fn overhead_within(&self, window: Span) -> impl Iterator<Item = Span> + '_ {
        self.idle_within(window).filter(|slice| slice.cause.is_overhead()).map(|slice| slice.span)
    }

    /// Whole stretches in which the device does nothing, within the steps that count.
    pub fn gaps(&self) -> Intervals {
        self.counted_idle().map(|slice| slice.span).collect()
    }
}
