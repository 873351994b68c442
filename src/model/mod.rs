//! One rank's profile, whatever format it came from. Nothing changes it once it is loaded.

mod collective_name;
mod communication;
mod device;
mod graph;
mod host;
mod info;
mod memory;
mod missing;
mod names;
mod role;
mod stream;
pub mod tables;
mod warning;

use std::sync::Arc;

use rayon::prelude::*;

pub use collective_name::CollectiveName;
pub use communication::{Collective, LinkTraffic, PlaneRole, PlaneTask, Traffic};
pub use device::{Core, Counters, Kernel, Launch, Task, TaskId, Tensors};
pub use graph::{GraphNode, GraphTensor};
pub use host::{
    EventId, Host, HostEvent, Layer, ThreadId, gpu_call, is_graph_launch, is_released_by_host,
};
pub use info::{Files, Format, Group, Info, PipelineSchedule, group_hash};
pub use memory::{Allocation, Memory, MemorySample};
pub use missing::Missing;
pub use names::{Detail, DetailId, Name, Names, StackId};
pub use role::{Role, RoleRule, Roles};
pub use stream::{AwaitedEvent, Place, Range, StreamTask, SyncKind};
pub use warning::Warning;

use crate::base::parallel::PER_THREAD;
use crate::base::time::{Nanos, Span, Timestamp};

pub struct Profile {
    pub info: Info,
    /// Devices that one process drove share its names, host events and counter table.
    pub names: Arc<Names>,
    pub host: Arc<Host>,
    pub counters: Arc<Counters>,
    pub device: Device,
    /// In start order.
    pub step_marks: Vec<StepMark>,
    pub step_totals: Vec<StepTotals>,
    /// On the host and on this device, in start order.
    pub ranges: Vec<Range>,
    pub tables: Arc<tables::Tables>,
    pub memory: Memory,
    pub graph: Vec<GraphNode>,
    pub warnings: Vec<Warning>,
}

/// What ran on one device. Kernels, collectives and copies are in start order.
#[derive(Clone, Default)]
pub struct Device {
    /// Those that compute. A kernel that communicates is a collective or a carrier.
    pub kernels: Vec<Kernel>,
    pub collectives: Vec<Collective>,
    /// Kernels that only run a collective of the list above. They count for nothing.
    pub carriers: Vec<Kernel>,
    pub copies: Vec<Task>,
    /// Event records, waits and notifications, in the order of their source. A profile that was
    /// loaded for `export` has all other tasks here too, such as the actions of collectives.
    pub other_tasks: Vec<StreamTask>,
    /// Counters sampled over time. They are loaded only for `export`.
    pub samples: Vec<Sample>,
    /// Each sample holds until the next.
    pub frequency: Vec<FrequencySample>,
    /// The highest frequency sample of any device or die in the capture.
    pub peak_megahertz: f64,
    /// The vendor's summary lanes, kept only when the capture has no tasks.
    pub overlap: Overlap,
    /// Set when start times are missing, rounded or incomplete: only durations can be used.
    pub unordered: bool,
}

#[derive(Clone, Default)]
pub struct Overlap {
    pub computing: Vec<Span>,
    pub communication: Vec<Span>,
    pub free: Vec<Span>,
}

#[derive(Clone, Copy)]
pub struct FrequencySample {
    pub at: Timestamp,
    pub megahertz: f64,
    pub device: Option<u32>,
    /// Some chips have a series for each die.
    pub die: Option<u32>,
}

/// A value of a sampled counter.
#[derive(Clone, Copy)]
pub struct Sample {
    /// As the vendor's traces name it: `HBM 0/Read`.
    pub series: Name,
    /// The key of the value, which names its unit.
    pub unit: Name,
    pub device: Option<u32>,
    pub at: Timestamp,
    pub value: f64,
}

/// A step as the program marked it.
#[derive(Clone, Copy, Debug)]
pub struct StepMark {
    pub id: i64,
    pub span: Span,
    pub thread: Option<ThreadId>,
}

/// A row of the vendor's step table.
#[derive(Clone, Copy, Debug)]
pub struct StepTotals {
    pub id: Option<i64>,
    pub computing: Nanos,
    pub exposed_communication: Nanos,
    pub free: Nanos,
}

impl Device {
    /// Kernels, then collectives, then copies.
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        let kernels = self.kernels.iter().map(|kernel| &kernel.task);
        kernels.chain(self.collectives.iter().map(|c| &c.task)).chain(&self.copies)
    }

    /// The same tasks, with their ids.
    pub fn identified_tasks(&self) -> impl Iterator<Item = (TaskId, &Task)> {
        let kernels = (0..self.kernels.len() as u32).map(TaskId::Kernel);
        let collectives = (0..self.collectives.len() as u32).map(TaskId::Collective);
        kernels.chain(collectives).chain((0..).map(TaskId::Copy)).zip(self.tasks())
    }

    pub fn task(&self, id: TaskId) -> &Task {
        match id {
            TaskId::Kernel(at) => &self.kernels[at as usize].task,
            TaskId::Collective(at) => &self.collectives[at as usize].task,
            TaskId::Copy(at) => &self.copies[at as usize],
        }
    }

    pub fn tasks_mut(&mut self) -> impl Iterator<Item = &mut Task> {
        let kernels = self.kernels.iter_mut().map(|kernel| &mut kernel.task);
        kernels.chain(self.collectives.iter_mut().map(|c| &mut c.task)).chain(&mut self.copies)
    }

    /// On all threads.
    pub fn change_tasks(&mut self, change: impl Fn(&mut Task) + Sync) {
        self.kernels.par_iter_mut().with_min_len(PER_THREAD).for_each(|it| change(&mut it.task));
        self.collectives
            .par_iter_mut()
            .with_min_len(PER_THREAD)
            .for_each(|it| change(&mut it.task));
        self.copies.par_iter_mut().with_min_len(PER_THREAD).for_each(&change);
    }

    /// Everything that the vendor's tables list as a kernel, whatever its role.
    pub fn listed_kernels(&self) -> impl Iterator<Item = &Kernel> {
        let communicating = self.collectives.iter().filter_map(|it| it.kernel.as_deref());
        self.kernels.iter().chain(communicating).chain(&self.carriers)
    }

    pub fn has_tasks(&self) -> bool {
        !self.kernels.is_empty() || !self.collectives.is_empty()
    }
}

impl Profile {
    pub fn text(&self, name: Name) -> &str {
        self.names.text(name)
    }

    /// A kernel's operator type, or its name where the capture has no types.
    pub fn type_or_name(&self, kernel: &Kernel) -> &str {
        self.text(kernel.op_type.or(kernel.task.name))
    }

    pub fn group_of(&self, collective: &Collective) -> Option<&Group> {
        self.info.groups.iter().find(|group| Some(group.hash) == collective.group_hash)
    }

    /// The group's part in the parallel plan if that is known, else whatever identifies it.
    pub fn group_label(&self, collective: &Collective) -> String {
        let planned = self.group_of(collective).map(|group| group.name.clone());
        let digits = || collective.group_hash.map(|hash| format!("{:03}", hash % 1000));
        planned
            .filter(|name| !name.is_empty())
            .or_else(digits)
            .unwrap_or_else(|| self.text(collective.group_label).to_owned())
    }

    pub fn collective_name(&self, collective: &Collective) -> CollectiveName<'_> {
        CollectiveName::parse(self.text(collective.task.name))
    }
}
