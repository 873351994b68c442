//! Sizes past which an input is refused. Files themselves may be of any size.

use std::io;
use std::path::Path;

use anyhow::Error;

use crate::base::error::{about, failure, with_help};
use crate::base::text::{Text, text};

/// One JSON event or CSV row.
pub const MAX_RECORD_BYTES: usize = 64 << 20;
/// Nested JSON arrays and objects.
pub const MAX_DEPTH: usize = 128;
/// Unpacked bytes per packed byte.
pub const MAX_EXPANSION: u64 = 1000;

/// A limit that an input passed. It ends the reading of the capture: nothing is salvaged.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{}", self.cause().en)]
pub enum Limit {
    Record,

    Depth,

    Expansion,
}

impl Limit {
    /// The limit behind a failed read, if that is why it failed.
    pub fn behind(error: &io::Error) -> Option<Self> {
        let inner = error.get_ref()?;
        inner.downcast_ref().copied().or_else(|| Self::behind(inner.downcast_ref()?))
    }

    /// Unlike a plain file error, this one is never turned into a warning.
    pub fn refuse(self, path: &Path) -> Error {
        failure(with_help(about(path, &self.cause()), self.remedy()))
    }

    pub fn refuse_at(self, path: &Path, offset: u64) -> Error {
        let (path, cause) = (path.display(), self.cause());
        let cause =
            text!("{path} at byte {offset}: {cause}", "{path} 第 {offset} 字节处：{cause}", cause);
        failure(with_help(cause, self.remedy()))
    }

    fn cause(self) -> Text {
        let mebibytes = MAX_RECORD_BYTES >> 20;
        match self {
            Self::Record => text!(
                "an event or row exceeds the limit of {mebibytes} MiB",
                "单个事件或单行超过了 {mebibytes} MiB 的上限"
            ),
            Self::Depth => text!(
                "the JSON nests deeper than the limit of {MAX_DEPTH}",
                "JSON 的嵌套超过了 {MAX_DEPTH} 层的上限"
            ),
            Self::Expansion => text!(
                "it unpacks to more than the limit of {MAX_EXPANSION} times its size",
                "解压后的大小超过了原文件 {MAX_EXPANSION} 倍的上限"
            ),
        }
    }

    fn remedy(self) -> Text {
        match self {
            Self::Record | Self::Depth => {
                text!(
                    "no profiler writes such a file; export the profile again",
                    "profiler 不会生成这样的文件，请重新导出 profile"
                )
            }
            Self::Expansion => text!(
                "if you trust the file, unpack it yourself and pass the result",
                "如果确认文件可信，请自行解压后再指定解压结果"
            ),
        }
    }
}
