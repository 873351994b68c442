//! What else lies on a stream: event records, waits and notifications, and the program's ranges.

use super::{Name, Task, TaskId};
use crate::base::time::Span;

/// A task as its stream lists it. It has a name only if it ran an operator.
#[derive(Clone, Copy, Debug, Default)]
pub struct StreamTask {
    pub task: Task,
    /// As the source spells it, such as `EVENT_WAIT`.
    pub task_type: Name,
    pub sync: Option<SyncKind>,
    /// Whether it is one action of a collective.
    pub in_collective: bool,
    /// Only GPU traces record this. On an NPU, a wait must be paired with its record by time.
    pub awaited: Option<AwaitedEvent>,
}

/// How a task orders the work of streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncKind {
    EventRecord,
    EventWait,
    NotifyRecord,
    NotifyWait,
    /// The host waits for a stream, an event or the whole device.
    HostWait,
}

impl SyncKind {
    /// By a task's type, in any of the spellings of CANN and of PyTorch on a GPU.
    pub fn parse(task_type: &str) -> Option<Self> {
        let spelling = task_type.to_ascii_uppercase().replace(' ', "_");
        Some(match spelling.trim_end_matches("_SQE") {
            "EVENT_RECORD" | "CAPTURE_RECORD" => Self::EventRecord,
            "EVENT_WAIT" | "STREAM_WAIT_EVENT" | "CAPTURE_WAIT" => Self::EventWait,
            "NOTIFY_RECORD" | "WRITE_VALUE" | "MEM_WRITE_VALUE" => Self::NotifyRecord,
            "NOTIFY_WAIT" | "MEM_WAIT_VALUE" => Self::NotifyWait,
            "STREAM_SYNC" | "EVENT_SYNC" | "CONTEXT_SYNC" => Self::HostWait,
            _ => return None,
        })
    }
}

/// The event that a wait is for.
#[derive(Clone, Copy, Debug)]
pub struct AwaitedEvent {
    /// The stream on which the event was recorded.
    pub stream: u32,
    /// The correlation id of the host call that recorded it.
    pub record_call: u32,
    /// The last task launched on that stream before the call. The wait lasts until it ends.
    pub task: Option<TaskId>,
}

/// An mstx range or mark, or an annotation as a GPU ran it. A mark has no length.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub span: Span,
    pub name: Name,
    pub place: Place,
    /// The mstx domain of a range on the host, such as `Module`.
    pub domain: Name,
    /// Shared by a range on the host and the same range on a stream. Only databases have it.
    pub correlation: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// By the operating system's id.
    Thread(u64),
    Stream {
        device: Option<u32>,
        stream: Option<u32>,
    },
}
