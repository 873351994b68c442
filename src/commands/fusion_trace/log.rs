//! Reads the timers of MxRec logs as spans.

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Error, Result};

use super::clock::Clock;
use super::line::{self, Entry, TimeError};
use crate::base::error::file_error;
use crate::base::text::{Phrase, Text, text};
use crate::base::time::{Nanos, Span, Timestamp};
use crate::model::Warning;
use crate::read::lines::{BrokenLines, for_each_line, open_text, progress_over};
use crate::read::recsdk_config::Pipe;

pub struct HostSpan<'a> {
    pub span: Span,
    pub rank: u32,
    /// A position among the configured pipes.
    pub pipe: usize,
    pub timer: &'a str,
    pub log: &'a Path,
    pub line: u64,
    pub table: Option<Rc<str>>,
    pub batch: Option<u64>,
}

#[derive(Default)]
pub struct Logs<'a> {
    /// In input order, and never empty.
    pub spans: Vec<HostSpan<'a>>,
    pub broken_lines: u64,
    pub warnings: Vec<Warning>,
}

const RAISE_LEVEL: Phrase = Phrase(
    "run the job with GLOG_stderrthreshold=-1, which logs the DEBUG timers",
    "请设置 GLOG_stderrthreshold=-1 后重新运行任务，以输出 DEBUG 级别的计时日志",
);

pub fn read<'a>(paths: &[&'a Path], pipes: &'a [Pipe], clock: &Clock) -> Result<Logs<'a>> {
    let mut logs = Logs::default();
    let mut without_spans = Vec::new();
    for path in paths {
        let mut reader = Reader::new(path, pipes, clock);
        let before = logs.spans.len();
        reader.read(&mut logs.spans)?;
        logs.broken_lines += reader.broken.count;
        logs.warnings.extend(reader.damage());
        if logs.spans.len() == before {
            without_spans.push(reader);
        }
    }
    if let (true, Some(reader)) = (logs.spans.is_empty(), without_spans.first()) {
        return Err(reader.why_no_spans());
    }
    let empty = Text::new("it holds none of the timers", "其中没有任何所配置的计时");
    logs.warnings.extend(without_spans.iter().map(|log| Warning::note(log.path, empty.clone())));
    let has_other_timers = pipes.iter().map(|pipe| pipe.timers.len()).sum::<usize>() > 1;
    if has_other_timers && logs.spans.iter().all(|span| span.timer == "getAndProcess") {
        let remedy = Text::from(RAISE_LEVEL);
        let message = text!(
            "only getAndProcess was logged; {remedy}",
            "日志中只有 getAndProcess；{remedy}",
            remedy
        );
        logs.warnings.push(Warning::note(logs.spans[0].log, message));
    }
    Ok(logs)
}

struct Reader<'a, 'c> {
    path: &'a Path,
    pipes: &'a [Pipe],
    clock: &'c Clock,
    previous: Option<Timestamp>,
    tables: BTreeSet<Rc<str>>,
    broken: BrokenLines,
    /// Why a line with a timer had no time, if that happened.
    time_error: Option<TimeError>,
    /// A few timers that no pipe lists.
    other_timers: BTreeSet<String>,
}

impl<'a, 'c> Reader<'a, 'c> {
    fn new(path: &'a Path, pipes: &'a [Pipe], clock: &'c Clock) -> Self {
        let (previous, tables, broken, time_error, other_timers) = Default::default();
        Self { path, pipes, clock, previous, tables, broken, time_error, other_timers }
    }

    fn read(&mut self, spans: &mut Vec<HostSpan<'a>>) -> Result<()> {
        let progress = progress_over(self.path);
        let file = open_text(self.path, Some(&progress))?;
        for_each_line(file, self.path, |line| {
            let mut is_whole = true;
            for entry in line::entries(&line::strip_colours(line.text)) {
                is_whole &= self.entry(&entry, line.number, spans);
            }
            if !is_whole {
                self.broken.note(line.number);
            }
            Ok(())
        })
    }

    /// Whether every configured timer in the entry became a span.
    fn entry(&mut self, entry: &Entry, line: u64, spans: &mut Vec<HostSpan<'a>>) -> bool {
        let end = entry.time.ok().and_then(|time| self.clock.instant(time, self.previous));
        self.previous = end.or(self.previous);
        let mut is_whole = true;
        for (before, millis) in line::timers(entry.text) {
            let Some((pipe, timer)) = self.configured(before) else { continue };
            let (Some(end), Some(millis)) = (end, millis) else {
                if self.time_error != Some(TimeError::ImpossibleDate) {
                    self.time_error = entry.time.err().or(self.time_error);
                }
                is_whole = false;
                continue;
            };
            spans.push(HostSpan {
                // The line is written when the work ends.
                span: Span::new(end - Nanos(i64::from(millis) * 1_000_000), end),
                rank: entry.rank,
                pipe,
                timer,
                log: self.path,
                line,
                table: line::table(entry.text).map(|name| self.intern_table(name)),
                batch: line::batch(entry.text),
            });
        }
        is_whole
    }

    fn configured(&mut self, before: &[u8]) -> Option<(usize, &'a str)> {
        let found = self.pipes.iter().enumerate().find_map(|(index, pipe)| {
            let timer = pipe.timers.iter().find(|timer| line::is_labelled(before, timer))?;
            Some((index, timer.as_str()))
        });
        if found.is_none() && self.other_timers.len() < 8 && !line::label(before).is_empty() {
            self.other_timers.insert(String::from_utf8_lossy(line::label(before)).into_owned());
        }
        found
    }

    fn intern_table(&mut self, name: &[u8]) -> Rc<str> {
        let name = String::from_utf8_lossy(name);
        self.tables.get(&*name).cloned().unwrap_or_else(|| {
            let name: Rc<str> = name.into();
            self.tables.insert(name.clone());
            name
        })
    }

    fn damage(&self) -> Option<Warning> {
        let (count, lines) = (self.broken.count, self.broken.listed());
        let cause = match self.time_error {
            Some(TimeError::ImpossibleDate) => Text::new(
                "; some dates are impossible, as from the early MxRec that counts months from 0",
                "；部分日期不存在，早期版本的 MxRec 从 0 开始计月份",
            ),
            _ => Text::default(),
        };
        let message = text!(
            "timer lines without a valid time or duration were skipped: {count} (at {lines}){cause}",
            "已跳过 {count} 行缺少有效时间或耗时的计时日志（行号 {lines}）{cause}",
            cause
        );
        (count > 0).then(|| Warning::damage(self.path, message))
    }

    fn why_no_spans(&self) -> Error {
        let lines = self.broken.listed();
        let (cause, remedy) = match self.time_error {
            Some(TimeError::UnknownPrefix) => (
                text!(
                    "timers were seen without a known prefix (at {lines})",
                    "找到了计时日志，但无法识别其行首格式（行号 {lines}）"
                ),
                text!(
                    "use the log of an MxRec whose lines start with [MxRec][date time]",
                    "请使用每行以 [MxRec][日期 时间] 开头的 MxRec 日志"
                ),
            ),
            Some(TimeError::ImpossibleDate) => (
                text!(
                    "its timer lines have impossible dates (at {lines})",
                    "计时日志中的日期不存在（行号 {lines}）"
                ),
                text!(
                    "an early MxRec counts months from 0; add 1 to each month, or use a later version",
                    "早期版本的 MxRec 从 0 开始计月份；请把月份都加 1，或改用较新的版本"
                ),
            ),
            None if self.broken.count > 0 => (
                text!(
                    "its timer lines have no durations (at {lines})",
                    "计时日志中没有耗时（行号 {lines}）"
                ),
                text!("the log may be cut short; copy it again", "日志可能被截断，请重新拷贝"),
            ),
            None if self.other_timers.is_empty() => {
                (text!("no timers in this log", "日志中没有计时记录"), RAISE_LEVEL.into())
            }
            None => {
                let others = Vec::from_iter(self.other_timers.iter().map(String::as_str));
                let others = others.join(", ");
                let cause = text!(
                    "no timers of any pipe, only others such as {others}",
                    "没有属于任何 pipe 的计时项，只有 {others} 等其他计时项"
                );
                let raise = Text::from(RAISE_LEVEL);
                let remedy = text!(
                    "list them under [mxrec] in config.toml, or {raise}",
                    "请把它们列入 config.toml 的 [mxrec]；或者，{raise}",
                    raise
                );
                return file_error(self.path, cause, remedy);
            }
        };
        file_error(self.path, cause, remedy)
    }
}
