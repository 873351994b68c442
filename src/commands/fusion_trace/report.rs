//! The typed result, and its form on a terminal.

use std::path::PathBuf;

use serde::Serialize;

use super::clock::ZoneSource;
use super::load::{PipeStats, SpanStats};
use super::waits::Waits;
use crate::base::table::{Cell, Table, row};
use crate::base::text::{Language, Phrase, Text, counted, percent, text};
use crate::base::time::{Nanos, Timestamp};
use crate::model::Warning;
use crate::output::terminal::{self, BOLD, paint, printable};

#[derive(Serialize, schemars::JsonSchema)]
pub struct Report {
    pub schema_version: u32,
    pub output: PathBuf,
    pub origin_epoch_us: Timestamp,
    pub utc_offset: String,
    pub zone_source: ZoneSource,
    /// If the zone is unknown: the offsets under which the log would overlap the kernels.
    pub possible_offsets: Vec<String>,
    pub ranks: Vec<u32>,
    pub host_spans: usize,
    pub broken_log_lines: u64,
    pub pipes: Vec<PipeStats>,
    /// Summed over the devices.
    pub waits: Option<Waits>,
    pub devices: Vec<Device>,
    pub partial: bool,
    pub warnings: Vec<Warning>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Device {
    pub device: u32,
    pub capture: PathBuf,
    pub kernels: usize,
    #[serde(flatten)]
    pub waits: Waits,
}

impl Report {
    pub fn render(&self, language: Language) -> String {
        let verdict = terminal::wrap("", self.verdict().get(language));
        let mut page = paint(BOLD, verdict.trim_end()) + "\n\n";
        page += &terminal::table(&self.pipe_table(language), 2);
        if !self.devices.is_empty() {
            page = page + "\n" + &terminal::table(&self.device_table(language), 2);
        }
        let [zone, written] =
            [self.zone(), self.written()].map(|text| printable(text.get(language)));
        format!("{page}\n{zone}\n{written}\n")
    }

    fn verdict(&self) -> Text {
        if let [first, .., last] = &self.possible_offsets[..] {
            return text!(
                "Give the log's time zone with --tz to learn which pipe the device waits for. The \
                 log overlaps the kernels under several zones, from {first} to {last}.",
                "请用 --tz 指定日志的时区，才能判断设备在等待哪条流水线。从 {first} 到 {last} 的多个时区都能使日志与算子重叠。"
            );
        }
        let Some(waits) = self.waits.as_ref().filter(|waits| waits.window_us.is_positive()) else {
            return self.busiest_pipe();
        };
        let (time, share) = (waits.waiting_us, percent(waits.waiting_us.share_of(waits.window_us)));
        if !time.is_positive() {
            return text!("The device never waits.", "设备没有等待。");
        }
        let of_waiting = |part: Nanos| percent(part.share_of(time));
        let awaited = waits.pipes.iter().find(|pipe| Some(&pipe.name) == waits.waits_for.as_ref());
        if let Some(pipe) = awaited {
            let (name, part) = (&pipe.name, of_waiting(pipe.awaited_us));
            return text!(
                "The device waits for {name}: {part} of its waiting is traced to that pipe. It \
                 waits {share} of the time ({time}).",
                "设备在等待 {name}：{part} 的等待可追溯到该流水线。等待占设备时间的 {share}（{time}）。"
            );
        }
        let unexplained = text!(
            "The device waits {share} of the time ({time}), and the waits cannot be traced to a pipe.",
            "等待占设备时间的 {share}（{time}），但无法追溯到某条流水线。"
        );
        let running = waits.pipes.iter().rev().max_by_key(|pipe| pipe.running_us);
        let running = running.filter(|pipe| pipe.running_us.is_positive()).map(|pipe| {
            let (name, part) = (&pipe.name, of_waiting(pipe.running_us));
            text!(
                "{name} is at work during {part} of them.",
                "其中 {part} 的时间里 {name} 正在运行。"
            )
        });
        unexplained.then(running.unwrap_or_default())
    }

    fn busiest_pipe(&self) -> Text {
        let loads = self.pipes.iter().rev().map(|pipe| &pipe.load).filter(|load| load.count > 0);
        let busiest = loads.max_by(|a, b| a.busy_share.total_cmp(&b.busy_share)).map(|load| {
            let (name, share) = (&load.name, percent(load.busy_share));
            text!("The busiest pipe is {name} ({share}).", "最忙的流水线是 {name}（{share}）。")
        });
        busiest.unwrap_or_default().then(match self.waits {
            None => text!(
                "Add --msprof_output to learn which pipe the device waits for.",
                "加上 --msprof_output 可得知设备在等待哪条流水线。"
            ),
            Some(_) => text!(
                "The log does not cover the kernels, so what the device waits for is unknown.",
                "日志与算子在时间上没有重叠，无法判断设备在等待什么。"
            ),
        })
    }

    fn pipe_table(&self, language: Language) -> Table {
        let waits = self.waits.as_ref().filter(|waits| waits.waiting_us.is_positive());
        let headers = [
            Phrase("Pipe", "流水线"),
            Phrase("Count", "次数"),
            Phrase("Median", "中位数"),
            Phrase("P99", "P99"),
            Phrase("Busy", "忙碌占比"),
        ];
        let headers = headers.into_iter().chain(waits.map(|_| Phrase("Awaited", "被等待")));
        let mut table = Table::new(headers.map(|header| header.get(language)));
        let cells = |indent: &str, load: &SpanStats| {
            let [median, p99] = [load.median_us, load.p99_us].map(|t| t.map(|t| t.to_string()));
            row![
                format!("{indent}{}", load.name),
                load.count,
                median,
                p99,
                percent(load.busy_share)
            ]
        };
        for (index, pipe) in self.pipes.iter().enumerate() {
            let awaited = waits.map(|waits| Cell::from(waits.pipes[index].awaited_us.to_string()));
            table.push(cells("", &pipe.load).into_iter().chain(awaited));
            if pipe.timers.len() > 1 && pipe.load.count > 0 {
                pipe.timers.iter().for_each(|timer| table.push(cells("  ", timer)));
            }
        }
        table
    }

    fn device_table(&self, language: Language) -> Table {
        let mut table = Table::new(language.pick(
            ["Device", "Kernels", "Waiting", "Share", "Waits for"],
            ["设备", "算子数", "等待时间", "占比", "等待对象"],
        ));
        for Device { device, capture, kernels, waits } in &self.devices {
            let name = match self.devices.iter().filter(|other| other.device == *device).count() {
                1 => format!("NPU {device}"),
                _ => {
                    format!("NPU {device} ({})", capture.file_name().unwrap_or_default().display())
                }
            };
            let waiting = Some(waits.waiting_us).filter(|_| waits.window_us.is_positive());
            table.push(row![
                name,
                *kernels,
                waiting.map(|time| time.to_string()),
                waiting.map(|time| percent(time.share_of(waits.window_us))),
                waits.waits_for.clone(),
            ]);
        }
        table
    }

    fn zone(&self) -> Text {
        let offset = &self.utc_offset;
        let source = match self.zone_source {
            ZoneSource::Flag => text!("from --tz", "来自 --tz"),
            ZoneSource::StartInfo => text!("from msprof's start_info", "来自 msprof 的 start_info"),
            ZoneSource::Overlap => text!(
                "the only zone under which they overlap the kernels",
                "唯一能使日志与算子重叠的时区"
            ),
            ZoneSource::Local => text!("this machine's zone", "本机时区"),
        };
        text!(
            "Log times are read as UTC{offset} ({source})",
            "日志时间按 UTC{offset} 解读（{source}）",
            source
        )
    }

    fn written(&self) -> Text {
        let (path, spans) = (self.output.display(), self.host_spans);
        let kernels: usize = self.devices.iter().map(|device| device.kernels).sum();
        let (host, device) = (counted(spans, "host span"), counted(kernels, "kernel"));
        text!(
            "Wrote {path} with {host} and {device}; open it in Perfetto",
            "已写入 {path}，含 {spans} 个 Host 区间和 {kernels} 个算子；可用 Perfetto 打开"
        )
    }
}
