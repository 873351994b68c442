//! Where a profile came from and how it was captured.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

#[derive(Clone, Debug, Default)]
pub struct Info {
    pub path: PathBuf,
    pub format: Format,
    /// Whether the tasks came from a database and not from text files.
    pub from_database: bool,
    pub rank: Option<u32>,
    pub device: Option<u32>,
    pub host_name: Option<String>,
    pub host_uid: Option<String>,
    pub settings: Settings,
    pub files: Files,
    /// By component, such as `cann` and `torch_npu`.
    pub versions: BTreeMap<String, String>,
    /// The recorded environment variables; an empty value means unset.
    pub environment: Option<BTreeMap<String, String>>,
    pub groups: Vec<Group>,
    /// The sizes of `distributed_args`, such as `pipeline_model_parallel_size`.
    pub parallelism: BTreeMap<String, u32>,
    /// All of `distributed_args`, as recorded.
    pub distributed_args: Option<serde_json::Map<String, serde_json::Value>>,
    pub schedule: Option<PipelineSchedule>,
    pub chip: Chip,
}

/// What a training script recorded as `pp_info`.
#[derive(Clone, Debug)]
pub struct PipelineSchedule {
    /// In lower case, such as `dualpipev`.
    pub kind: String,
    pub micro_batches: Option<u32>,
}

/// The profiler that wrote a capture.
// It is for display: other code asks what the capture has, or what is `Missing`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    PyTorch,
    MindSpore,
    Msprof,
    Msmonitor,
    /// `msprof-analyze record`.
    Mspti,
    /// PyTorch on a GPU.
    Kineto,
}

impl Info {
    pub fn is_gpu(&self) -> bool {
        self.format.is_gpu()
    }

    /// Such a capture has no task ids and no model ids.
    pub fn is_from_mspti(&self) -> bool {
        matches!(self.format, Format::Mspti | Format::Msmonitor)
    }

    /// Whether the job is known to be PyTorch's. msprof and its like do not tell the framework.
    pub fn is_pytorch(&self) -> bool {
        matches!(self.format, Format::PyTorch | Format::Kineto)
    }
}

impl Format {
    pub fn is_gpu(self) -> bool {
        self == Self::Kineto
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::PyTorch => "PyTorch",
            Self::MindSpore => "MindSpore",
            Self::Msprof => "msprof",
            Self::Msmonitor => "msmonitor",
            Self::Mspti => "msPTI",
            Self::Kineto => "PyTorch GPU",
        }
    }
}

/// Profiler options, where the capture records them. One that is not recorded reads as off.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub level: Option<u8>,
    pub records_gc: bool,
    /// Whether the CANN calls are the launches of kernels and little else.
    pub launches_only: bool,
    pub host: bool,
    pub device: bool,
    pub stacks: bool,
    pub memory: bool,
    pub pipe_counters: bool,
    pub active_steps: u32,
}

/// Which kinds of file the capture has. A database stands for all that it can hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct Files {
    pub timeline: bool,
    pub kernel_table: bool,
    pub traffic: bool,
    pub memory: bool,
    pub metadata: bool,
    pub device_info: bool,
}

/// A communication group that this rank belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub id: String,
    pub hash: u64,
    /// Its part in the parallel plan: `dp`, `tp`, `pp`…
    pub name: String,
    /// Sorted, so that a position in the group indexes it.
    pub ranks: Vec<u32>,
}

/// Facts about the hardware. None is ever assumed.
#[derive(Clone, Debug, Default)]
pub struct Chip {
    pub name: Option<String>,
    pub cube_cores: Option<u32>,
    pub vector_cores: Option<u32>,
    pub megahertz: Option<f64>,
}

/// The number by which the vendor's communication tables name the group with this id.
pub fn group_hash(id: &str) -> u64 {
    let fold = |factor: u32| {
        id.chars().fold(0_u32, |hash, c| hash.wrapping_mul(factor).wrapping_add(u32::from(c)))
    };
    u64::from(fold(29)) << 32 | u64::from(fold(131))
}

#[cfg(test)]
mod tests {
    #[test]
    fn group_hashes_are_those_in_real_communication_tables() {
        assert_eq!(super::group_hash("group_name_0"), 5_862_276_093_215_481_612);
        assert_eq!(super::group_hash("group_name_19"), 3_985_310_405_473_756_128);
    }
}
