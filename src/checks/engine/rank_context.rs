//! What a check on one rank may look at, and the reasons for which it cannot run.

use std::hash::Hash;

use rustc_hash::FxHashSet;

use super::draft::{Item, Items, Skipped, require};
use super::registry::{CheckId, Setting};
use crate::analysis::replay::Part;
use crate::analysis::{Analysis, Batch, Step};
use crate::base::stats::round_to;
use crate::base::text::{Phrase, Text};
use crate::base::time::Nanos;
use crate::config::{Config, Remedy};
use crate::model::{Collective, Kernel, Layer, Missing, Name, Profile, Tensors};

pub struct Context<'a> {
    pub profile: &'a Profile,
    pub analysis: &'a Analysis<'a>,
    pub config: &'a Config,
    pub(super) check: CheckId,
}

pub const SERVERS_ONLY: Phrase = Phrase("it applies to inference servers only", "仅适用于推理服务");

/// What makes two kernels the same work.
pub type KernelKey = (Name, Tensors, Tensors);

fn kernel_key(kernel: &Kernel) -> KernelKey {
    (kernel.task.name, kernel.inputs, kernel.outputs)
}

impl Context<'_> {
    pub fn setting(&self, setting: &Setting) -> f64 {
        setting.value(self.check, self.config)
    }

    /// A setting in microseconds.
    pub fn time_setting(&self, setting: &Setting) -> Nanos {
        Nanos::from_micros(self.setting(setting))
    }

    pub fn per_step(&self, total: Nanos) -> Nanos {
        total.per(self.analysis.steps.counted)
    }

    pub fn count_per_step(&self, count: usize) -> f64 {
        round_to(count as f64 / self.analysis.steps.counted.max(1) as f64, 2)
    }

    /// `total` as a share of all the time in the steps that count.
    pub fn share(&self, total: Nanos) -> f64 {
        total.share_of(self.analysis.steps.counted_time.total())
    }

    /// A row for a host call, without the prefix of a CANN call.
    pub fn call_item(&self, name: Name) -> Item {
        Item::named(self.profile.text(name).rsplit('@').next().unwrap_or_default())
    }

    pub fn kernel_row_by<'i, K: Hash + Eq>(
        &self,
        items: &'i mut Items<K>,
        key: K,
        index: usize,
    ) -> &'i mut Item {
        let Kernel { task, .. } = &self.profile.device.kernels[index];
        let item = items.row(key, || Item::named(self.profile.names.readable(task.name)));
        if item.record(task.span, task.launch.origin()) {
            item.kernel = Some(index);
        }
        item
    }

    /// Counts a collective in the row for its kind and group, which takes the longest one's name.
    pub fn collective_row<'i, K: Hash + Eq>(
        &self,
        items: &'i mut Items<K>,
        key: K,
        collective: &Collective,
    ) -> &'i mut Item {
        let item = items.row(key, Item::default);
        if item.record(collective.task.span, collective.task.launch.origin()) {
            item.name = Text::verbatim(self.profile.text(collective.task.name));
            item.fact("group", self.profile.group_label(collective));
        }
        item
    }

    /// Fusing kernels is taken to leave the longest of them.
    pub fn remove_all_but_longest(
        &self,
        item: &mut Item,
        kernels: impl Iterator<Item = usize> + Clone,
    ) {
        let longest = kernels
            .clone()
            .max_by_key(|&index| self.profile.device.kernels[index].task.span.duration());
        kernels
            .filter(|&index| Some(index) != longest)
            .for_each(|index| item.remove(Part::Kernel(index)));
    }

    /// A recorded environment variable. It is empty if it was unset.
    pub fn variable(&self, name: &str) -> Option<&str> {
        Some(self.profile.info.environment.as_ref()?.get(name)?.trim())
    }

    /// Whether the capture has such a name anywhere: an operator, a call, a kernel or a frame.
    pub fn has_name(&self, is_wanted: impl FnMut(&str) -> bool) -> bool {
        self.profile.names.tabulate(is_wanted).contains(&true)
    }

    /// Whether advice may name torch_npu's functions and variables.
    pub fn is_torch_npu(&self) -> bool {
        self.profile.info.is_pytorch() && !self.profile.info.is_gpu()
    }

    pub fn is_server(&self) -> bool {
        self.analysis.server.is_some()
    }

    /// The lines that set a remedy in a server's engine. `None` for other workloads.
    pub fn options(&self, remedy: Remedy) -> Option<String> {
        let server = self.analysis.server.as_ref()?;
        let engine = server.engine.as_deref();
        // Stacks would show an engine that we know.
        let may_be_known =
            engine.is_some() || server.looks_like_engine && !self.profile.host.has(Layer::Python);
        self.config.options(engine, self.profile.info.is_gpu(), remedy).filter(|_| may_be_known)
    }

    /// The steps that count, each with its batch.
    pub fn batches(&self) -> impl Iterator<Item = (&Step, &Batch)> {
        self.analysis.steps.counted().filter_map(|step| Some((step, step.batch.as_ref()?)))
    }

    pub fn has_backward_pass(&self) -> bool {
        let is_of_training = |name: &str| {
            ["Backward", "Backprop", "Grad", "Optimizer.step#"].iter().any(|it| name.contains(it))
        };
        !self.is_server()
            && (self.profile.info.distributed_args.is_some() || self.has_name(is_of_training))
    }

    /// Whether the capture shows that its last step runs no shape that earlier steps did not.
    pub fn shapes_repeat(&self) -> bool {
        let steps = &self.analysis.steps;
        let shaped = || self.analysis.kernels().filter(|(_, it)| !it.inputs.shapes.is_empty());
        let last = shaped().map(|(index, _)| steps.of_kernel[index]).max();
        let keys = |in_last: bool| -> FxHashSet<KernelKey> {
            let chosen = shaped().filter(|&(at, _)| (Some(steps.of_kernel[at]) == last) == in_last);
            chosen.map(|(_, kernel)| kernel_key(kernel)).collect()
        };
        last.is_some() && keys(true).is_subset(&keys(false))
    }

    pub fn lacks(&self, missing: Missing) -> Skipped {
        Skipped(self.profile.lack(missing))
    }

    pub fn require_data(&self, present: bool, missing: Missing) -> Result<(), Skipped> {
        if present { Ok(()) } else { Err(self.lacks(missing)) }
    }

    pub fn require_steps(&self) -> Result<(), Skipped> {
        self.require_data(self.analysis.steps.counted > 0, Missing::DeviceTasks)
    }

    pub fn require_server(&self) -> Result<(), Skipped> {
        self.require_steps()?;
        require(self.is_server(), SERVERS_ONLY)
    }

    pub fn require_timeline(&self) -> Result<(), Skipped> {
        self.require_steps()?;
        if !self.profile.device.unordered {
            return Ok(());
        }
        self.require_kernels()?;
        Err(Skipped(Text::new(
            "no usable start times: pass the profiler's original trace, kernel table or database",
            "没有可用的开始时间：请提供 profiler 生成的原始 trace、kernel 表或数据库",
        )))
    }

    pub fn require_host(&self) -> Result<(), Skipped> {
        self.require_steps()?;
        self.require_data(self.analysis.host.coverage.is_some(), Missing::HostEvents)?;
        self.require_timeline()
    }

    /// Host events of a kind that only some profilers collect.
    pub fn require_host_data(&self, present: bool, missing: Missing) -> Result<(), Skipped> {
        self.require_data(present || self.profile.can_collect(missing), missing)?;
        self.require_host()?;
        self.require_data(present, missing)
    }

    pub fn require_operators(&self) -> Result<(), Skipped> {
        self.require_host_data(self.profile.host.has(Layer::Operator), Missing::Operators)
    }

    pub fn require_pytorch_operators(&self) -> Result<(), Skipped> {
        self.require_operators()?;
        let reason = Phrase("it applies to PyTorch only", "仅适用于 PyTorch");
        require(self.profile.info.is_pytorch(), reason)
    }

    /// A recording may have launches alone, and then the lack of other calls proves nothing.
    pub fn require_more_than_launches(&self) -> Result<(), Skipped> {
        self.require_data(!self.profile.info.settings.launches_only, Missing::CannCalls)
    }

    pub fn require_runtime_calls(&self) -> Result<(), Skipped> {
        self.require_more_than_launches()?;
        self.require_host_data(self.profile.host.has(Layer::Runtime), Missing::CannCalls)
    }

    pub fn require_npu(&self) -> Result<(), Skipped> {
        require(!self.profile.info.is_gpu(), Phrase("it does not apply to a GPU", "不适用于 GPU"))
    }

    pub fn require_kernels(&self) -> Result<(), Skipped> {
        self.require_steps()?;
        self.require_data(
            self.profile.device.listed_kernels().next().is_some(),
            Missing::KernelList,
        )
    }

    /// Something about the kernels that level 1 adds.
    pub fn require_kernel_details(&self, has: impl Fn(&Kernel) -> bool) -> Result<(), Skipped> {
        self.require_npu()?;
        self.require_kernels()?;
        self.require_data(self.profile.device.kernels.iter().any(has), Missing::KernelDetails)
    }

    pub fn require_shapes(&self) -> Result<(), Skipped> {
        self.require_kernel_details(|kernel| !kernel.inputs.shapes.is_empty())
    }

    /// Something about the collectives that level 1 adds. A capture without any has nothing to lack.
    fn require_collective_details(
        &self,
        has: impl Fn(&Collective) -> bool,
        missing: Missing,
    ) -> Result<(), Skipped> {
        self.require_steps()?;
        let collectives = &self.profile.device.collectives;
        // No level records details of a collective that is a kernel.
        let silent = collectives.iter().all(|collective| collective.kernel.is_some())
            && self.analysis.steps.counted().all(|step| !step.vendor.communication.is_positive());
        if silent || collectives.iter().any(has) {
            return Ok(());
        }
        self.require_npu()?;
        Err(self.lacks(missing))
    }

    pub fn require_planes(&self, has: impl Fn(&Collective) -> bool) -> Result<(), Skipped> {
        self.require_collective_details(has, Missing::Planes)
    }

    pub fn require_traffic(&self) -> Result<(), Skipped> {
        self.require_collective_details(|collective| collective.traffic.is_some(), Missing::Traffic)
    }
}
