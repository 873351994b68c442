//! The causes among which a step's time is divided.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use serde::Serialize;

use super::Bound;
use crate::base::text::Phrase;
use crate::base::time::Nanos;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Compute,
    CommTransfer,
    CommWait,
    CommUnsplit,
    IdleCopy,
    IdleDataloader,
    IdleGc,
    IdleCompile,
    IdleMemory,
    IdleSync,
    IdleDispatch,
    IdlePython,
    IdleDevice,
    IdleUnknown,
}

impl Cause {
    pub const ALL: [Self; 14] = [
        Self::Compute,
        Self::CommTransfer,
        Self::CommWait,
        Self::CommUnsplit,
        Self::IdleCopy,
        Self::IdleDataloader,
        Self::IdleGc,
        Self::IdleCompile,
        Self::IdleMemory,
        Self::IdleSync,
        Self::IdleDispatch,
        Self::IdlePython,
        Self::IdleDevice,
        Self::IdleUnknown,
    ];

    /// Its name in JSON, and its label.
    fn names(self) -> (&'static str, Phrase) {
        match self {
            Self::Compute => ("compute", Phrase("running kernels", "执行 kernel")),
            Self::CommTransfer => {
                ("comm_transfer", Phrase("communication: moving data", "通信：传输数据"))
            }
            Self::CommWait => {
                ("comm_wait", Phrase("communication: waiting for a peer", "通信：等待对端"))
            }
            Self::CommUnsplit => {
                ("comm_unsplit", Phrase("communication: moving or waiting", "通信：传输或等待"))
            }
            Self::IdleCopy => {
                ("idle_copy", Phrase("idle: only copying memory", "空闲：仅内存拷贝"))
            }
            Self::IdleDataloader => {
                ("idle_dataloader", Phrase("idle: host fetches a batch", "空闲：Host 加载数据"))
            }
            Self::IdleGc => {
                ("idle_gc", Phrase("idle: host collects garbage", "空闲：Host 垃圾回收"))
            }
            Self::IdleCompile => {
                ("idle_compile", Phrase("idle: host compiles operators", "空闲：Host 编译算子"))
            }
            Self::IdleMemory => (
                "idle_memory",
                Phrase("idle: host allocates or frees", "空闲：Host 申请或释放内存"),
            ),
            Self::IdleSync => ("idle_sync", Phrase("idle: host synchronises", "空闲：Host 同步")),
            Self::IdleDispatch => {
                ("idle_dispatch", Phrase("idle: host dispatches operators", "空闲：Host 下发算子"))
            }
            Self::IdlePython => {
                ("idle_python", Phrase("idle: host runs other code", "空闲：Host 执行其他代码"))
            }
            Self::IdleDevice => {
                ("idle_device", Phrase("idle: between launched tasks", "空闲：已下发任务之间"))
            }
            Self::IdleUnknown => {
                ("idle_unknown", Phrase("idle: cause not recorded", "空闲：原因未采集"))
            }
        }
    }

    pub fn key(self) -> &'static str {
        self.names().0
    }

    pub fn label(self) -> Phrase {
        self.names().1
    }

    /// On a critical path, the host's time counts whether or not the device is idle meanwhile.
    pub fn path_label(self) -> Phrase {
        let Phrase(en, zh) = self.label();
        match self {
            Self::IdleDevice => Phrase("pause before a task", "任务启动前的停顿"),
            Self::IdleUnknown => Phrase("not recorded", "未采集"),
            _ => Phrase(en.trim_start_matches("idle: "), zh.trim_start_matches("空闲：")),
        }
    }

    /// As the subject of a sentence on what limits a step.
    pub fn as_limit(self) -> Phrase {
        match self {
            Self::Compute => Phrase("the device's kernels", "设备上的 kernel"),
            Self::CommWait => Phrase("a wait for another rank", "对其他 rank 的等待"),
            Self::CommTransfer | Self::CommUnsplit => Phrase("communication", "通信"),
            Self::IdleCopy => Phrase("memory copies", "内存拷贝"),
            Self::IdleDataloader => Phrase("the dataloader", "DataLoader 取数"),
            Self::IdleGc => Phrase("garbage collection", "垃圾回收"),
            Self::IdleCompile => Phrase("compilation", "算子编译"),
            Self::IdleMemory => Phrase("memory allocation", "内存申请"),
            Self::IdleSync | Self::IdleDispatch | Self::IdlePython => {
                Phrase("the host's pace", "Host 的下发速度")
            }
            Self::IdleDevice | Self::IdleUnknown => Phrase("pauses of the device", "设备的停顿"),
        }
    }

    /// What a step is bound by when this cause fills it.
    pub fn bound(self) -> Bound {
        match self {
            Self::Compute => Bound::Compute,
            Self::CommTransfer | Self::CommWait | Self::CommUnsplit => Bound::Communication,
            Self::IdleDevice | Self::IdleUnknown => Bound::Unknown,
            _ => Bound::Host,
        }
    }

    /// The host's ordinary work, as opposed to a named stall.
    pub fn is_overhead(self) -> bool {
        matches!(self, Self::IdleDispatch | Self::IdlePython)
    }
}

/// Time by cause. In JSON it is an object with every cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(into = "BTreeMap<Cause, Nanos>")]
pub struct Ledger([Nanos; Cause::ALL.len()]);

impl Ledger {
    pub fn iter(&self) -> impl Iterator<Item = (Cause, Nanos)> + use<> {
        Cause::ALL.into_iter().zip(self.0)
    }

    pub fn total(&self) -> Nanos {
        self.0.into_iter().sum()
    }

    pub fn bound_by(&self, bound: Bound) -> Nanos {
        self.iter().filter(|(cause, _)| cause.bound() == bound).map(|(_, time)| time).sum()
    }

    /// Moves time from one cause to another, as far as the first has any.
    pub fn shift(&mut self, from: Cause, to: Cause, time: Nanos) {
        let time = time.min(self[from]).max(Nanos::ZERO);
        self[from] -= time;
        self[to] += time;
    }

    pub fn mean<'a>(ledgers: impl Iterator<Item = &'a Self>) -> Self {
        let (mut sum, mut count) = (Self::default(), 0);
        for ledger in ledgers {
            ledger.iter().for_each(|(cause, time)| sum[cause] += time);
            count += 1;
        }
        Self(sum.0.map(|time| time.per(count)))
    }
}

impl Index<Cause> for Ledger {
    type Output = Nanos;

    fn index(&self, cause: Cause) -> &Nanos {
        &self.0[cause as usize]
    }
}

impl IndexMut<Cause> for Ledger {
    fn index_mut(&mut self, cause: Cause) -> &mut Nanos {
        &mut self.0[cause as usize]
    }
}

impl From<Ledger> for BTreeMap<Cause, Nanos> {
    fn from(ledger: Ledger) -> Self {
        ledger.iter().collect()
    }
}

impl From<BTreeMap<Cause, Nanos>> for Ledger {
    fn from(times: BTreeMap<Cause, Nanos>) -> Self {
        Self(Cause::ALL.map(|cause| times.get(&cause).copied().unwrap_or_default()))
    }
}
