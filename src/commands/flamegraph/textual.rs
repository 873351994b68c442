//! Reads `perf script`'s text or folded stacks, told apart by content.

use std::io::Read;
use std::path::Path;

use anyhow::Result;

use super::recording::{Kind, Recording};
use super::script::{self, FrameLine, Header};
use super::stacks::{Frame, Stacks, UNKNOWN};
use crate::base::error::file_error;
use crate::base::text::text;
use crate::read::lines::{BrokenLines, Line, for_each_line};

pub fn read(input: impl Read, path: &Path, event: Option<&str>) -> Result<Recording> {
    let mut reader = Reader {
        recording: Recording::new(path, Kind::Folded, event),
        sample: None,
        frames: Vec::new(),
        broken: BrokenLines::default(),
        has_call_chains: false,
    };
    let mut is_cut = false;
    for_each_line(input, path, |line| {
        let is_whole = reader.line(&line);
        if !is_whole {
            reader.broken.note(line.number);
        }
        is_cut = !is_whole && !line.is_ended;
        Ok(())
    })?;
    reader.end_sample();
    reader.finish(is_cut)
}

/// Lines are taken for folded stacks until the header of a sample shows otherwise.
struct Reader {
    recording: Recording,
    sample: Option<Sample>,
    /// Of the open sample, leaf first.
    frames: Vec<Frame>,
    broken: BrokenLines,
    has_call_chains: bool,
}

struct Sample {
    thread: Frame,
    weight: u64,
    is_admitted: bool,
    /// The frame on the header line, used when no call chain follows.
    only_frame: Option<Frame>,
}

impl Reader {
    /// Whether the line could be used.
    fn line(&mut self, line: &Line) -> bool {
        let text = line.text;
        if text.is_empty() {
            self.end_sample();
            // The indent of a frame, and nothing after it.
            return line.is_ended || self.recording.kind == Kind::Folded;
        }
        let header = if text[0] == b'\t' { None } else { script::header(text) };
        match (header, self.recording.kind) {
            (Some(header), _) if !text.starts_with(b"# ") => {
                self.start_sample(&header);
                line.is_ended || script::frame(header.rest).is_some_and(|f| f.module.is_some())
            }
            _ if text[0] == b'#' => true,
            (_, Kind::Folded) => self.folded(text),
            _ => {
                let is_indented = text[0].is_ascii_whitespace();
                let frame = script::frame(text).filter(|_| is_indented && self.sample.is_some());
                let Some(frame) = frame else { return false };
                self.frames.push(intern(&frame, &mut self.recording.stacks));
                self.has_call_chains = true;
                line.is_ended || frame.module.is_some()
            }
        }
    }

    fn folded(&mut self, text: &[u8]) -> bool {
        let Some((stack, weight)) = script::folded(text) else { return false };
        let stacks = &mut self.recording.stacks;
        self.frames.extend(stack.split(|&byte| byte == b';').map(|name| stacks.frame(name)));
        stacks.add(&self.frames, weight);
        self.frames.clear();
        true
    }

    fn start_sample(&mut self, header: &Header) {
        self.end_sample();
        let Recording { kind, stacks, events, .. } = &mut self.recording;
        if std::mem::replace(kind, Kind::Samples) == Kind::Folded {
            // Messages from perf that happened to end in a number.
            self.broken.count += std::mem::take(stacks).total().samples;
        }
        let only_frame = script::frame(header.rest).filter(|frame| frame.module.is_some());
        self.sample = Some(Sample {
            thread: stacks.thread(header.thread),
            weight: header.period.unwrap_or(1),
            is_admitted: events.admit(&String::from_utf8_lossy(header.event)),
            only_frame: only_frame.map(|frame| intern(&frame, stacks)),
        });
    }

    fn end_sample(&mut self) {
        if let Some(sample) = self.sample.take().filter(|sample| sample.is_admitted) {
            let stacks = &mut self.recording.stacks;
            if self.frames.is_empty() {
                self.frames.push(sample.only_frame.unwrap_or_else(|| stacks.frame(UNKNOWN)));
            }
            self.frames.push(sample.thread);
            self.frames.reverse();
            stacks.add(&self.frames, sample.weight);
        }
        self.frames.clear();
    }

    fn finish(self, is_cut: bool) -> Result<Recording> {
        let Self { mut recording, broken, .. } = self;
        let (count, lines) = (broken.count, broken.listed());
        let used = recording.stacks.total().samples;
        if recording.kind == Kind::Folded
            && count > 0
            && count - u64::from(is_cut && used > 0) >= used
        {
            let cause = text!(
                "this is not perf.data, the text of `perf script` or folded stacks",
                "这不是 perf.data、`perf script` 的输出或折叠栈"
            );
            let remedy = text!(
                "give the file that `perf record` wrote, or the output of `perf script` \
                          with its default fields",
                "请指定 `perf record` 生成的文件，或 `perf script` 按默认字段输出的文本"
            );
            return Err(file_error(&recording.path, cause, remedy));
        } else if is_cut {
            let cause = text!(
                "the file is truncated: it ends in the middle of a line",
                "文件被截断：最后一行不完整"
            );
            let remedy = text!(
                "copy it again, or remove the unfinished last sample",
                "请重新拷贝，或删掉最后那个不完整的样本"
            );
            return Err(file_error(&recording.path, cause, remedy));
        } else if count > 0 {
            recording.warn_of_loss(text!(
                "lines that are no part of a sample were skipped: {count} (at {lines})",
                "已跳过 {count} 行不属于任何样本的内容（行号 {lines}）"
            ));
        }
        if recording.kind == Kind::Samples && !self.has_call_chains {
            recording.suggest_call_chains();
        }
        Ok(recording)
    }
}

fn intern(frame: &FrameLine, stacks: &mut Stacks) -> Frame {
    match frame.symbol {
        Some(symbol) => stacks.frame(symbol),
        None => stacks.unresolved(frame.module.unwrap_or_default()),
    }
}
