//! The demo profiles, carried in the binary for those who have nothing else.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::base::error::file_error;
use crate::base::text::{Language, shell_word, text};
use crate::output::file::Staged;
use crate::output::terminal::{printable, wrap};

/// The files of each capture, with their paths.
macro_rules! carried {
    ($($capture:literal),*) => {
        [$([
            carried!(@ $capture, "ASCEND_PROFILER_OUTPUT/kernel_details.csv"),
            carried!(@ $capture, "ASCEND_PROFILER_OUTPUT/trace_view.json"),
            carried!(@ $capture, "profiler_info_0.json"),
            carried!(@ $capture, "profiler_metadata.json"),
        ]),*]
    };
    (@ $capture:literal, $file:literal) => {
        (concat!($capture, "/", $file), include_bytes!(concat!("../../fixtures/demo/", $capture, "/", $file)))
    };
}

const CAPTURES: [[(&str, &[u8]); 4]; 4] = carried![
    "slow/resnet_ascend_pt",
    "fixed/resnet_ascend_pt",
    "server-slow/worker_ascend_pt",
    "server-fixed/worker_ascend_pt"
];

#[derive(Serialize, schemars::JsonSchema)]
pub struct Written {
    schema_version: u32,
    slow: String,
    fixed: String,
    server_slow: String,
    server_fixed: String,
    /// Commands to try: two for the training job, then two for the server.
    next: Vec<String>,
}

/// Writes all files or none, and replaces nothing but an earlier copy of itself.
pub fn write(folder: &Path) -> Result<Written> {
    let stage = |&(name, content): &(&str, &[u8])| {
        let path = folder.join(name);
        if std::fs::read(&path).is_ok_and(|existing| existing != content) {
            let cause = text!("the demo would replace this file", "示例数据会覆盖这个文件");
            return Err(file_error(&path, cause, text!("choose a new folder", "请换一个新目录")));
        }
        Staged::bytes(&path, content)
    };
    let staged: Vec<Staged> = CAPTURES.iter().flatten().map(stage).collect::<Result<_>>()?;
    Staged::publish_all(staged)?;
    let runs = ["slow", "fixed", "server-slow", "server-fixed"].map(|run| folder.join(run));
    let commands = |pair: &[PathBuf]| {
        let [slow, fixed] = [0, 1].map(|run| shell_word(&pair[run]));
        [
            format!("msprof-analyze advisor all -d {slow}"),
            format!("msprof-analyze compare -bp {slow} -d {fixed}"),
        ]
    };
    let next = runs.chunks(2).flat_map(commands).collect();
    let [slow, fixed, server_slow, server_fixed] = runs.map(|run| run.display().to_string());
    Ok(Written { schema_version: 1, slow, fixed, server_slow, server_fixed, next })
}

impl Written {
    pub fn render(&self, language: Language) -> String {
        let about = language.pick(
            [
                "Wrote two constructed profiles of a training job, before and after its dataloader was fixed. Find the fault, then check the fix:",
                "And two of an inference server, before and after it captured graphs for its larger batches:",
            ],
            [
                "已写入两份人工构造的训练任务 profile，分别对应修复数据加载之前和之后。先找出问题，再验证修复效果：",
                "另有两份推理服务的 profile，分别对应为较大的 batch 捕获图之前和之后：",
            ],
        );
        let part = |(about, commands): (&str, &[String])| {
            let commands = commands.iter().map(|command| format!("  {}\n", printable(command)));
            wrap("", about) + &commands.collect::<String>()
        };
        about.into_iter().zip(self.next.chunks(2)).map(part).collect()
    }
}
