//! The demo profiles, carried in the binary for those who have nothing else.

use std::path::Path;

use anyhow::Result;
use include_dir::{Dir, File, include_dir};
use serde::Serialize;

use crate::base::error::file_error;
use crate::base::text::{Language, Phrase, shell_word, text};
use crate::output::file::Staged;
use crate::output::terminal::{printable, wrap};

static DEMO: Dir = include_dir!("$CARGO_MANIFEST_DIR/fixtures/demo");

/// The start of each pair's folders, the subcommands that find and prove its fix, and what it is.
const PAIRS: [(&str, [&str; 2], Phrase); 4] = [
    (
        "",
        ["advisor all", "compare"],
        Phrase("A training job with a slow dataloader:", "数据加载缓慢的训练任务："),
    ),
    (
        "server-",
        ["advisor all", "compare"],
        Phrase("An inference server whose graphs are too small:", "捕获的图过小的推理服务："),
    ),
    (
        "llm-",
        ["advisor all", "compare"],
        Phrase(
            "An LLM on two pipeline stages, with an unfused loss:",
            "两级流水线上 loss 未融合的大模型训练：",
        ),
    ),
    (
        "kernel-",
        ["kernels", "kernels"],
        Phrase(
            "A custom kernel that runs on the scalar unit:",
            "运行在 Scalar 单元上的自定义 kernel：",
        ),
    ),
];

#[derive(Serialize, schemars::JsonSchema)]
pub struct Written {
    schema_version: u32,
    slow: String,
    fixed: String,
    /// Commands to try: two for each pair of runs.
    next: Vec<String>,
}

/// Writes all files or none, and replaces nothing but an earlier copy of itself.
pub fn write(folder: &Path) -> Result<Written> {
    let stage = |file: &File| {
        let (path, content) = (folder.join(file.path()), file.contents());
        if std::fs::read(&path).is_ok_and(|existing| existing != content) {
            let cause = text!("the demo would replace this file", "示例数据会覆盖这个文件");
            return Err(file_error(&path, cause, text!("choose a new folder", "请换一个新目录")));
        }
        Staged::bytes(&path, content)
    };
    let staged: Vec<Staged> = DEMO.dirs().flat_map(files_in).map(stage).collect::<Result<_>>()?;
    Staged::publish_all(staged)?;
    let runs = |start: &str| ["slow", "fixed"].map(|run| folder.join(format!("{start}{run}")));
    let commands = |(start, [find, prove], _): (&str, [&str; 2], Phrase)| {
        let [slow, fixed] = runs(start).map(|run| shell_word(&run));
        [
            format!("msprof-analyze {find} -d {slow}"),
            format!("msprof-analyze {prove} -bp {slow} -d {fixed}"),
        ]
    };
    let [slow, fixed] = runs("").map(|run| run.display().to_string());
    Ok(Written {
        schema_version: 1,
        slow,
        fixed,
        next: PAIRS.into_iter().flat_map(commands).collect(),
    })
}

fn files_in(folder: &'static Dir<'static>) -> Vec<&'static File<'static>> {
    folder.files().chain(folder.dirs().flat_map(files_in)).collect()
}

impl Written {
    pub fn render(&self, language: Language) -> String {
        let opening = language.pick(
            "Wrote constructed profiles, each before and after a fix. Find the fault, then check the fix.",
            "已写入人工构造的 profile，每组都有优化前后两份。先找出问题，再验证优化效果。",
        );
        let part = |((.., about), commands): ((&str, [&str; 2], Phrase), &[String])| {
            let commands = commands.iter().map(|command| format!("  {}\n", printable(command)));
            wrap("", about.get(language)) + &commands.collect::<String>()
        };
        wrap("", opening)
            + &PAIRS.into_iter().zip(self.next.chunks(2)).map(part).collect::<String>()
    }
}
