//! Chrome traces from Ascend profilers and from PyTorch on a GPU.
//!
//! Process names may come after their events, so events are first collected by lane, and given
//! their meaning once the whole file is read.

mod collect;
mod flows;
mod lanes;
mod resolve;

use anyhow::{Error, Result};
use serde_json::{Map, Value};

use self::collect::Collector;
use self::lanes::Lanes;
use super::input::{COPY_AGAIN, InputFile, unreadable};
use super::intern::{Pool, SharedNames};
use super::json::{Chunking, Events, Flaw, ScanError, Scanned, scan};
use super::limits::Limit;
use super::side_files::unsigned;
use super::timeline::{Parts, Timeline};
use crate::base::error::{describe_io, file_error};
use crate::base::progress::Progress;
use crate::base::text::{Text, counted, text};
use crate::model::{Info, Warning};

/// Reads the slices of one trace.
pub fn read(
    files: &[InputFile],
    names: &SharedNames,
    parts: Parts,
    progress: Option<&Progress>,
) -> Result<Timeline> {
    let Some(first) = files.first() else { return Ok(Timeline::default()) };
    let collectors = Pool::default();
    let parse = |events: &mut Events| {
        let mut collector = collectors.take().unwrap_or_else(|| Collector::new(names, parts));
        let lanes = collector.collect(events);
        collectors.put(collector);
        lanes
    };
    let (mut lanes, mut members, mut warnings) = (Lanes::default(), Map::new(), Vec::new());
    for file in files {
        let scanned =
            scan(file.open_text(progress)?, Chunking::default(), parse, |part| lanes.append(part));
        let scanned = scanned.map_err(|error| refusal(file, error))?;
        let losses = losses(file, &scanned, std::mem::take(&mut lanes.unusable))?;
        warnings.extend(losses.into_iter().map(|message| Warning::damage(&file.path, message)));
        members.extend(scanned.members);
    }
    drop(collectors);
    let mut timeline = resolve::resolve(&first.path, lanes, names, parts)?;
    apply_members(&members, &mut timeline.info);
    timeline.warnings = warnings;
    Ok(timeline)
}

/// What a GPU trace says about itself beside its events.
fn apply_members(members: &Map<String, Value>, info: &mut Info) {
    info.rank =
        members.get("distributedInfo").and_then(|distributed| unsigned(&distributed["rank"]));
    let chip = members.get("deviceProperties").and_then(|devices| devices[0]["name"].as_str());
    info.chip.name = chip.map(str::to_owned);
    let is_on = |option| members.get(option).and_then(unsigned) == Some(1);
    (info.settings.stacks, info.settings.memory) = (is_on("with_stack"), is_on("profile_memory"));
}

fn losses(file: &InputFile, scanned: &Scanned, unusable: usize) -> Result<Vec<Text>> {
    let describe = |flaw: &Flaw| match *flaw {
        Flaw::CutOff { offset } => text!(
            "the trace is cut off at byte {offset}; its complete events are used, but whatever the exporter writes last, such as the links from operators to kernels, is missing",
            "trace 在第 {offset} 字节处被截断；已使用其中完整的事件，但导出时最后写入的内容（如算子到 kernel 的连线）缺失"
        ),
        Flaw::Unreadable { places, first_offset } => {
            let counted = counted(places, "place");
            text!(
                "the trace is malformed in {counted}, first at byte {first_offset}; the events there are lost",
                "trace 有 {places} 处格式错误，第一处在第 {first_offset} 字节；这些位置的事件已丢失"
            )
        }
    };
    let mut losses: Vec<Text> = scanned.flaws.iter().map(describe).collect();
    if let Some(cause) = &scanned.read_error {
        if let Some(limit) = Limit::behind(cause) {
            return Err(limit.refuse(&file.path));
        }
        let cause = describe_io(cause);
        losses.push(text!("reading stopped early: {cause}", "读取提前中止：{cause}", cause));
    }
    if unusable > 0 {
        let events = counted(unusable, "event");
        losses.push(text!(
            "{events} without a valid phase, time or duration",
            "有 {unusable} 个事件缺少有效的类型、时间或时长"
        ));
    }
    Ok(losses)
}

fn refusal(file: &InputFile, error: ScanError) -> Error {
    match error {
        ScanError::Empty => {
            file_error(&file.path, text!("the file is empty", "文件为空"), COPY_AGAIN)
        }
        ScanError::NotATrace => file_error(
            &file.path,
            text!(
                "not a trace: expected a JSON array of events, or an object with traceEvents",
                "不是 trace：应为事件组成的 JSON 数组，或带有 traceEvents 的对象"
            ),
            COPY_AGAIN,
        ),
        ScanError::Read(cause) => unreadable(&file.path, &cause),
        ScanError::TooDeep { offset } => Limit::Depth.refuse_at(&file.path, offset),
        ScanError::TooLarge { offset } => Limit::Record.refuse_at(&file.path, offset),
    }
}
