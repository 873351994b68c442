//! Opens what `--perf-data` names and hands it to the reader that suits its content.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::Result;

use super::native::{self, PerfData};
use super::recording::Recording;
use super::textual;
use crate::base::error::{failure, file_error};
use crate::base::process::Temporary;
use crate::base::text::text;
use crate::read::input::decode;
use crate::read::lines::{open_text, progress_over, unreadable};

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub event: Option<&'a str>,
    /// Decode perf.data with this program instead of natively.
    pub perf: Option<&'a Path>,
    /// A folder that stands for the recording machine's `/`.
    pub symfs: Option<&'a Path>,
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn read(path: &Path, options: Options) -> Result<Recording> {
    let recording = if is_stdin(path) {
        let name = Path::new("stdin");
        read_stream(decode(Box::new(io::stdin()), name)?, name, options)
    } else if path.is_dir() && path.join("data").is_file() {
        // `perf record --threads` writes a folder, which only perf reads.
        read_with(options.perf.unwrap_or(Path::new("perf")), path, path, options)
    } else if is_plain_perf_data(path) {
        read_perf_data(path, path, options)
    } else {
        read_stream(open_text(path, Some(&progress_over(path)))?, path, options)
    };
    recording?.validated()
}

fn is_plain_perf_data(path: &Path) -> bool {
    let mut magic = [0; 8];
    let mut read = || File::open(path)?.read_exact(&mut magic);
    path.is_file() && read().is_ok() && magic == native::MAGIC
}

fn read_stream(mut input: impl Read, path: &Path, options: Options) -> Result<Recording> {
    let mut magic = Vec::new();
    input.by_ref().take(8).read_to_end(&mut magic).map_err(|cause| unreadable(path, cause))?;
    let mut input = magic.as_slice().chain(input);
    if magic != native::MAGIC {
        textual::read(input, path, options.event)
    } else {
        // The format keeps its index at the end, so a stream is copied to a file first.
        let (mut file, copy) = Temporary::file().map_err(|cause| {
            failure(text!(
                "cannot keep a copy of the recording in the temporary folder (TMPDIR): {cause}",
                "无法把采样数据暂存到临时目录（TMPDIR）：{cause}"
            ))
        })?;
        io::copy(&mut input, &mut file).map_err(|cause| unreadable(path, cause))?;
        read_perf_data(copy.path(), path, options)
    }
}

/// Reads `file`. Messages name `path`, of which it may be a copy.
fn read_perf_data(file: &Path, path: &Path, options: Options) -> Result<Recording> {
    let data = PerfData::open(file, path)?;
    if let Some(perf) = options.perf {
        return read_with(perf, file, path, options);
    }
    if data.is_better_read_by_perf()
        && let Ok(script) = PerfScript::start(Path::new("perf"), file, options)
    {
        return script.read(path, options);
    }
    data.read(options.event, options.symfs)
}

fn read_with(perf: &Path, file: &Path, path: &Path, options: Options) -> Result<Recording> {
    let script = PerfScript::start(perf, file, options).map_err(|cause| {
        let remedy = text!(
            "install perf and give its path to --perf_bin",
            "请安装 perf，并用 --perf_bin 指定其路径"
        );
        file_error(perf, text!("cannot run it: {cause}", "无法运行：{cause}"), remedy)
    });
    script?.read(path, options)
}

/// A running `perf script`.
struct PerfScript {
    child: Child,
    /// A file, since a second pipe could fill up while we read the first.
    messages: File,
}

impl PerfScript {
    fn start(perf: &Path, file: &Path, options: Options) -> io::Result<Self> {
        let messages = tempfile::tempfile()?;
        let mut command = Command::new(perf);
        command.args(["script", "-i"]).arg(file);
        if let Some(symfs) = options.symfs {
            command.arg("--symfs").arg(symfs);
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(messages.try_clone()?);
        Ok(Self { child: command.spawn()?, messages })
    }

    fn read(mut self, path: &Path, options: Options) -> Result<Recording> {
        let output = self.child.stdout.take().expect("standard output is piped");
        let recording = textual::read(output, path, options.event);
        let status = self.child.wait()?;
        let said = self.first_messages()?;
        if !status.success() {
            let cause = text!(
                "`perf script` failed ({status}): {said}",
                "`perf script` 执行失败（{status}）：{said}"
            );
            let remedy = text!(
                "use the version of perf that made the recording, as the file's owner",
                "请以文件属主的身份，使用与采样时相同版本的 perf"
            );
            return Err(file_error(path, cause, remedy));
        }
        let mut recording = recording?;
        let message = text!("perf says: {said}", "perf 提示：{said}");
        if said.contains(" lost ") {
            recording.warn_of_loss(message);
        } else if !said.is_empty() {
            recording.warn(message);
        }
        Ok(recording)
    }

    fn first_messages(&mut self) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.messages.rewind()?;
        self.messages.by_ref().take(600).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).split_whitespace().collect::<Vec<_>>().join(" "))
    }
}
