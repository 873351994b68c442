//! What msPTI can be asked for. The numbers are msPTI's.

use std::fmt;

use clap::ValueEnum;
use serde::Serialize;

use crate::base::text::{Text, text};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, schemars::JsonSchema, ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Kernel = 2,
    Api = 3,
    Communication = 9,
    Marker = 1,
    #[value(alias = "acl_api")]
    AclApi = 10,
    #[value(alias = "runtime_api")]
    RuntimeApi = 12,
    #[value(alias = "node_api")]
    NodeApi = 11,
    Hccl = 4,
    Memory = 5,
    Memset = 6,
    Memcpy = 7,
    #[value(alias = "external_correlation")]
    ExternalCorrelation = 8,
}

impl Kind {
    pub fn from_number(number: u32) -> Option<Self> {
        Self::value_variants().iter().copied().find(|&kind| kind as u32 == number)
    }
}

/// A family of functions whose entries and exits msPTI can report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Domain {
    Runtime = 1,
    Hccl = 2,
}

impl Domain {
    pub fn from_number(number: u32) -> Option<Self> {
        Self::value_variants().iter().copied().find(|&domain| domain as u32 == number)
    }
}

/// One thing to switch on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feed {
    Activity(Kind),
    Callbacks(Domain),
}

/// As on the command line.
impl fmt::Display for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Activity(kind) => write!(f, "--kinds {}", spelling(kind)),
            Self::Callbacks(domain) => write!(f, "--callbacks {}", spelling(domain)),
        }
    }
}

pub fn spelling(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// The element types of collectives: number, name and size in bytes.
pub const DATA_TYPES: [(u32, &str, u64); 17] = [
    (0, "INT8", 1),
    (1, "INT16", 2),
    (2, "INT32", 4),
    (3, "FP16", 2),
    (4, "FP32", 4),
    (5, "INT64", 8),
    (6, "UINT64", 8),
    (7, "UINT8", 1),
    (8, "UINT16", 2),
    (9, "UINT32", 4),
    (10, "FP64", 8),
    (11, "BFP16", 2),
    (12, "INT128", 16),
    (14, "HIF8", 1),
    (15, "FP8E4M3", 1),
    (16, "FP8E5M2", 1),
    (17, "FP8E8M0", 1),
];

/// What a result code of msPTI means.
pub fn result_meaning(code: u32) -> Text {
    let meaning = match code {
        1 => text!(
            "invalid parameter, as from a CANN too old to have it",
            "参数无效，可能是 CANN 版本过旧，不支持该功能"
        ),
        2 => text!("it has a subscriber already", "已有其他订阅者"),
        4 => text!("device offline", "设备离线"),
        6 => text!("libmspti.so is not in LD_PRELOAD", "LD_PRELOAD 中没有 libmspti.so"),
        999 => text!("internal error", "内部错误"),
        _ => return text!("result {code}", "返回码 {code}"),
    };
    text!("result {code}: {meaning}", "返回码 {code}：{meaning}", meaning)
}
