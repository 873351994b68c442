//! What a reader takes from one source, before the sources are joined into a profile.

use std::path::Path;

use anyhow::Result;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::intern::SharedNames;
use crate::base::error::file_error;
use crate::base::text::text;
use crate::base::time::Span;
use crate::model::{
    Counters, DetailId, Device, Host, HostEvent, Info, Layer, Memory, Name, PlaneRole, PlaneTask,
    Range, StepMark, Task, Warning,
};

/// What to keep beside kernels, collectives, copies, synchronisation and ranges.
#[derive(Clone, Copy)]
pub struct Parts {
    /// Host events, their links to tasks, and the planes of collectives.
    pub host: bool,
    /// What only `export` needs: every task and call as the source lists it, and sampled counters.
    pub listings: bool,
}

impl Parts {
    pub const ANALYSIS: Self = Self { host: true, listings: false };
}

#[derive(Default)]
pub struct Timeline {
    pub host: Host,
    /// With [`Parts::listings`], its `other_tasks` repeat the kernels and copies.
    pub device: Device,
    pub counters: Counters,
    pub calls: Vec<Call>,
    pub ranges: Vec<Range>,
    pub memory: Memory,
    /// Steps that are not host events.
    pub step_marks: Vec<StepMark>,
    /// Only what the source itself says.
    pub info: Info,
    pub warnings: Vec<Warning>,
}

/// A call of one of CANN's layers.
#[derive(Clone, Copy, Default)]
pub struct Call {
    pub span: Span,
    /// `acl`, `model`, `node`, `hccl` or `runtime`.
    pub level: Name,
    pub name: Name,
    /// The family of an `acl` call, such as `ACL_RTS`.
    pub family: Name,
    pub process: Option<u32>,
    pub thread: u32,
    /// Shared with the tasks that it launched.
    pub connection: Option<u32>,
    pub model: Option<u32>,
    pub request: Option<i64>,
}

/// Host events by thread id and layer.
#[derive(Default)]
pub struct HostTracks {
    pub events: IndexMap<(u64, Layer), Vec<HostEvent>, FxBuildHasher>,
    call_names: FxHashMap<[Name; 2], Name>,
}

impl HostTracks {
    pub fn add(&mut self, tid: u64, layer: Layer, event: HostEvent) {
        self.events.entry((tid, layer)).or_default().push(event);
    }

    /// Adds a call under the name that traces give it, such as `AscendCL@aclrtFree`.
    pub fn add_call(&mut self, call: &Call, names: &SharedNames) {
        let name = *self.call_names.entry([call.level, call.name]).or_insert_with(|| {
            let mut names = names.lock();
            let prefix = match names.text(call.level) {
                "runtime" => "Runtime",
                "node" => "Node",
                "model" => "Model",
                "hccl" | "communication" => "HCCL",
                _ => "AscendCL",
            };
            let text = format!("{prefix}@{}", names.text(call.name));
            names.intern(&text)
        });
        let event = HostEvent::new(call.span, name, DetailId::default(), call.connection);
        self.add(call.thread.into(), Layer::Runtime, event);
    }
}

pub fn build_host(
    file: &Path,
    tracks: impl IntoIterator<Item = ((u64, Layer), Vec<HostEvent>)>,
) -> Result<Host> {
    let most = Host::MAX_THREADS;
    let cause = text!("it has more than the limit of {most} threads", "线程数超过了 {most} 的上限");
    Host::new(tracks).ok_or_else(|| {
        file_error(file, cause, text!("profile a shorter stretch", "请缩短采集时长"))
    })
}

/// Whether HCCL gave this name. It tells a collective where a source has no task types.
pub fn is_hccl_name(name: &str) -> bool {
    name.get(.."hcom_".len()).is_some_and(|start| start.eq_ignore_ascii_case("hcom_"))
}

/// Whether a device task of this name or type is an asynchronous memory copy.
pub fn is_copy(name_or_type: &str) -> bool {
    name_or_type.starts_with("MEMCPY") || matches!(name_or_type, "SDMA_SQE" | "PCIE_DMA_SQE")
}

/// The role of a plane task by its type, in any of the vendor's spellings.
pub fn plane_role(task_type: &str) -> Option<PlaneRole> {
    let letters: String = task_type.chars().filter(char::is_ascii_alphabetic).collect();
    Some(match letters.to_lowercase().as_str() {
        "" | "na" => return None,
        "memcpy" | "memcpyasync" | "sdma" | "reduceinline" | "inlinereduce" | "reducetbe"
        | "sendpayload" | "aicpureduce" => PlaneRole::Copy,
        word if word.starts_with("ub") || word.ends_with("withnotify") => PlaneRole::Copy,
        "rdmasend" => PlaneRole::RdmaSend,
        "notifywait" | "dpunotifywait" => PlaneRole::Wait,
        "notifyrecord" | "dpunotifyrecord" | "sendnotify" | "writevalue" => PlaneRole::Signal,
        _ => PlaneRole::Opaque,
    })
}

/// The other end of a plane task, unless it is this rank itself.
pub fn remote_peer(source: Option<u32>, destination: Option<u32>) -> Option<u32> {
    destination.filter(|&rank| rank != u32::MAX && Some(rank) != source)
}

/// Traces write the largest 64-bit number for "none", and databases the largest signed one.
pub fn notify_id(stored: u64) -> Option<u64> {
    (stored < i64::MAX as u64).then_some(stored)
}

/// Sorts a collective's plane tasks and marks the waits that are part of an RDMA transfer.
pub fn order_planes(planes: &mut [PlaneTask]) {
    use PlaneRole::{RdmaFlight, RdmaSend, Wait};
    planes.sort_by_key(|task| (task.plane, task.span.start));
    for plane in planes.chunk_by_mut(|a, b| a.plane == b.plane) {
        let mut before = [PlaneRole::Signal; 4];
        for task in plane {
            // An RDMASend only rings a doorbell; the payload travels during the wait that follows.
            let sent = matches!(
                before,
                [.., RdmaSend, RdmaSend] | [RdmaSend, RdmaSend, RdmaFlight, RdmaSend]
            );
            if task.role == Wait && sent {
                task.role = RdmaFlight;
            }
            before = [before[1], before[2], before[3], task.role];
        }
    }
    planes.sort_by_key(|task| task.span.start);
}

pub fn sort_by_start<T>(items: &mut [T], task: impl Fn(&T) -> &Task) {
    if !items.is_sorted_by_key(|item| task(item).span.start) {
        items.sort_by_cached_key(|item| task(item).span.start);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::{Nanos, Timestamp};

    #[test]
    fn only_waits_behind_an_rdma_payload_count_as_transfer() {
        let types = [
            "Notify_Wait",
            "RDMASend",
            "RDMASend",
            "Notify_Wait",
            "RDMASend",
            "Notify Wait",
            "Notify_Wait",
        ];
        let task = |(name, start): (&str, i64)| PlaneTask {
            span: Span::at(Timestamp(start), Nanos(1)),
            role: plane_role(name).unwrap(),
            ..PlaneTask::default()
        };
        let mut planes: Vec<PlaneTask> = types.into_iter().zip(0..).map(task).collect();
        order_planes(&mut planes);
        let moving: Vec<bool> = planes.iter().map(|task| task.role.moves_data()).collect();
        assert_eq!(moving, [false, true, true, true, true, true, false]);
    }
}
