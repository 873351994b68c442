//! Collectives and the transfers inside them.

use super::{Kernel, Name, Role, Task};
use crate::base::time::{Nanos, Span};

/// A collective or point-to-point operation. Its name is the same on all ranks of its group.
#[derive(Clone, Debug, Default)]
pub struct Collective {
    pub task: Task,
    /// Any but [`Role::Compute`].
    pub role: Role,
    /// Set if the vendor lists it as a kernel, and so counts it as computing.
    pub kernel: Option<Box<Kernel>>,
    /// The vendor's `OP Type`, where a table or a database gives it.
    pub op_type: Name,
    /// What the timeline calls its group.
    pub group_label: Name,
    /// See [`group_hash`](super::group_hash).
    pub group_hash: Option<u64>,
    /// The size of its tensor, in elements of `data_type`.
    pub elements: Option<u64>,
    pub data_type: Name,
    /// In start order. Empty below profiler level 1.
    pub planes: Vec<PlaneTask>,
    pub traffic: Option<Traffic>,
}

/// One action of a collective on one of its parallel planes.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlaneTask {
    pub span: Span,
    /// Its type as the vendor spells it, such as `Notify_Wait`.
    pub name: Name,
    pub role: PlaneRole,
    pub plane: u32,
    /// The stream that ran it. The event waits and records on it order the whole collective.
    pub stream: Option<u32>,
    /// The notification that it records or waits for, as the vendor numbers it.
    pub notify: Option<u64>,
    /// This rank's position in the group.
    pub position: Option<u16>,
    /// The other end as a position in the group, if that is another rank.
    pub peer: Option<u32>,
    pub bytes: u64,
    /// `SDMA`, `RDMA`, `UB`, `ROCE` or `LOCAL`.
    pub transport: Name,
    /// `ON_CHIP`, `HCCS`, `PCIE`, `ROCE`…
    pub link: Name,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PlaneRole {
    /// `Memcpy`, `Reduce_Inline`, `Ub_Write_Or_Read` and their like.
    Copy,
    RdmaSend,
    /// A `Notify_Wait` during which an RDMA payload is on the wire.
    RdmaFlight,
    /// Any other `Notify_Wait`.
    Wait,
    Signal,
    /// It may move data or wait: a task that hides what it does, or one that we do not know.
    #[default]
    Opaque,
}

impl PlaneRole {
    pub fn moves_data(self) -> bool {
        matches!(self, Self::Copy | Self::RdmaSend | Self::RdmaFlight)
    }
}

/// The vendor's analysis of one collective.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    /// As seen on the main plane alone, so it may be zero although data moved.
    pub transit: Nanos,
    pub wait: Nanos,
    /// Transports that carried data. `SDMA` repeats the links inside a node.
    pub links: Vec<LinkTraffic>,
}

#[derive(Clone, Debug)]
pub struct LinkTraffic {
    pub transport: String,
    pub bytes: f64,
    /// Summed over parallel links.
    pub time: Nanos,
}

impl Traffic {
    pub fn over(&self, transport: &str) -> Option<&LinkTraffic> {
        self.links.iter().find(|link| link.transport == transport)
    }

    /// Each byte once: within the node, then between nodes.
    pub fn distinct_links(&self) -> impl Iterator<Item = &LinkTraffic> {
        let summarised = self.over("SDMA").is_some();
        let is_part = |link: &LinkTraffic| matches!(&*link.transport, "HCCS" | "PCIE" | "SIO");
        let counts = move |link: &&LinkTraffic| !(summarised && is_part(link));
        self.links.iter().filter(counts)
    }
}

impl LinkTraffic {
    /// Per link, in GB/s.
    pub fn bandwidth(&self) -> f64 {
        crate::base::stats::ratio(self.bytes, self.time.0 as f64)
    }
}
