//! Reads perf.data without perf.

mod address_space;
mod container;
mod demangle;
mod elf;
mod locate;
mod machine;
mod modules;
mod symbols;

use std::fs::File;
use std::path::Path;

use anyhow::{Error, Result};
use linux_perf_data::linux_perf_event_reader::constants::PERF_RECORD_MISC_MMAP_BUILD_ID;
use linux_perf_data::linux_perf_event_reader::{
    BranchSampleFormat, EventRecord, Mmap2FileId, RawEventRecord, RecordType, SampleFormat,
    SamplingPolicy,
};
use linux_perf_data::{PerfFile, PerfFileRecord};

use self::container::{PerfDataError, Records};
use self::locate::Locator;
use self::machine::{Machine, Mmap};
use self::modules::Modules;
use super::recording::{Kind, Recording};
use crate::base::error::file_error;
use crate::base::text::text;
use crate::read::lines::unreadable;

pub const MAGIC: &[u8] = b"PERFILE2";

/// The two kinds of mmap record have the same fields but no common type.
macro_rules! mmap {
    ($record:ident, $build_id:expr) => {
        Mmap {
            pid: $record.pid,
            mode: $record.cpu_mode,
            address: $record.address,
            length: $record.length,
            offset: $record.page_offset,
            path: $record.path.as_slice(),
            build_id: $build_id,
        }
    };
}

pub struct PerfData<'a> {
    path: &'a Path,
    header: PerfFile,
    records: Records,
}

impl<'a> PerfData<'a> {
    /// Reads `file`. Messages name `path`, of which it may be a copy.
    pub fn open(file: &Path, path: &'a Path) -> Result<Self> {
        let file = File::open(file).map_err(|cause| unreadable(path, cause))?;
        let (header, records) = Records::open(file).map_err(|fault| explain(path, fault))?;
        Ok(Self { path, header, records })
    }

    pub fn is_better_read_by_perf(&self) -> bool {
        self.needs_unwinding() || self.has(SampleFormat::READ)
    }

    /// `--call-graph dwarf` and `lbr` record raw stacks or branches, not user call chains.
    fn needs_unwinding(&self) -> bool {
        let mut events = self.header.event_attributes().iter();
        self.has(SampleFormat::STACK_USER)
            || events.any(|e| e.attr.branch_sample_format.contains(BranchSampleFormat::CALL_STACK))
    }

    fn has(&self, field: SampleFormat) -> bool {
        self.header.event_attributes().iter().any(|event| event.attr.sample_format.contains(field))
    }

    pub fn read(mut self, event: Option<&str>, symfs: Option<&Path>) -> Result<Recording> {
        if self.has(SampleFormat::READ) {
            let cause = text!(
                "samples that carry counter values (the :S modifier) need perf to decode",
                "带计数器值的样本（:S 修饰符）只能由 perf 解码"
            );
            let remedy = text!(
                "install perf, or give its path to --perf_bin",
                "请安装 perf，或用 --perf_bin 指定其路径"
            );
            return Err(file_error(self.path, cause, remedy));
        }
        let mut recording = Recording::new(self.path, Kind::Samples, event);
        let locator = Locator::new(self.path, symfs, self.header.os_release().ok().flatten());
        let build_ids = self.header.build_ids().unwrap_or_default().into_values();
        let build_ids = build_ids.map(|file| (file.path, file.build_id)).collect();
        let mut machine = Machine::new(Modules::new(locator), build_ids);
        let lost = self.replay(&mut machine, &mut recording);
        let lost = lost.map_err(|fault| explain(self.path, fault))?;

        if lost > 0 {
            recording.warn_of_loss(text!(
                "records were lost while recording: {lost}; lower the frequency (-F) or enlarge \
                 the buffer (-m)",
                "采集时丢失了 {lost} 条记录；请降低采样频率（-F）或增大缓冲区（-m）"
            ));
        }
        if self.needs_unwinding() {
            recording.warn_of_loss(text!(
                "only perf can unwind this recording (--call-graph dwarf or lbr), so callers are \
                 missing; install perf, or give its path to --perf_bin",
                "该记录（--call-graph dwarf 或 lbr）只能由 perf 回溯调用栈，因此缺少调用方；\
                 请安装 perf，或用 --perf_bin 指定其路径"
            ));
        } else if !self.has(SampleFormat::CALLCHAIN) {
            recording.suggest_call_chains();
        }
        if !machine.modules.changed.is_empty() {
            let files = machine.modules.changed.join(", ");
            recording.warn(text!(
                "rebuilt since the recording, so their symbols were not used: {files}",
                "以下文件在采集后被重新构建，未使用其符号：{files}"
            ));
        }
        Ok(recording)
    }

    /// Gives the number of records that the kernel dropped.
    fn replay(
        &mut self,
        machine: &mut Machine,
        recording: &mut Recording,
    ) -> Result<u64, PerfDataError> {
        let events = self.header.event_attributes().iter().enumerate();
        let events: Vec<(String, u64)> = events
            .map(|(index, event)| {
                let name = event.name.clone().unwrap_or_else(|| format!("event{index}"));
                match event.attr.sampling_policy {
                    SamplingPolicy::Period(period) => (name, period.get()),
                    _ => (name, 1),
                }
            })
            .collect();
        let Recording { stacks, events: choice, .. } = recording;
        let (mut lost, mut lost_samples) = (0_u64, 0_u64);
        while let Some(record) = self.records.next(&mut self.header)? {
            let PerfFileRecord::EventRecord { attr_index, record } = record else { continue };
            match parse(&record)? {
                EventRecord::Sample(sample) => {
                    let (event, fixed_period) = &events[attr_index];
                    if choice.admit(event) {
                        machine.sample(&sample, sample.period.unwrap_or(*fixed_period), stacks);
                    }
                }
                EventRecord::Fork(fork) => machine.fork(&fork),
                EventRecord::Comm(name) => machine.rename(&name, stacks),
                EventRecord::Mmap(record) => machine.map(mmap!(record, None)),
                EventRecord::Mmap2(record) => machine.map(match record.file_id {
                    Mmap2FileId::BuildId(id) => mmap!(record, Some(id)),
                    Mmap2FileId::InodeAndVersion(_) => mmap!(record, None),
                }),
                EventRecord::Lost(loss) => lost = lost.saturating_add(loss.count),
                EventRecord::Raw(raw) if raw.record_type == RecordType::LOST_SAMPLES => {
                    let count = raw.data.as_slice().first_chunk().copied().map(u64::from_le_bytes);
                    lost_samples = lost_samples.saturating_add(count.unwrap_or(0));
                }
                _ => {}
            }
        }
        // Newer versions of perf end with a total, which includes the losses reported before.
        Ok(lost.max(lost_samples))
    }
}

fn parse<'a>(record: &RawEventRecord<'a>) -> Result<EventRecord<'a>, PerfDataError> {
    const BUILD_ID_LENGTH: usize = 32;
    let kind = record.record_type;
    let damaged = || {
        PerfDataError::Damaged(text!(
            "a {kind:?} record is malformed",
            "有一条 {kind:?} 记录格式错误"
        ))
    };
    // The parser would panic on this length.
    if record.record_type == RecordType::MMAP2
        && record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID != 0
        && record.data.as_slice().get(BUILD_ID_LENGTH).is_some_and(|&length| length > 20)
    {
        return Err(damaged());
    }
    record.parse().map_err(|_| damaged())
}

fn explain(path: &Path, fault: PerfDataError) -> Error {
    let (cause, remedy) = match fault {
        PerfDataError::Truncated => (
            text!("the recording is truncated", "采样文件被截断"),
            text!(
                "copy it again, or record again with enough disk space",
                "请重新拷贝，或在磁盘空间充足时重新采样"
            ),
        ),
        PerfDataError::Unfinished => (
            text!(
                "the recording is truncated: `perf record` is still running or was killed",
                "采样文件不完整：`perf record` 仍在运行，或已被强行终止"
            ),
            text!(
                "stop `perf record` with Ctrl-C or SIGINT and let it finish",
                "请用 Ctrl-C 或 SIGINT 停止 `perf record`，并等待它写完"
            ),
        ),
        PerfDataError::Damaged(how) => (
            text!("the recording is damaged: {how}", "采样文件已损坏：{how}", how),
            text!(
                "record again; if `perf script` can read it, give its output instead",
                "请重新采样；如果 `perf script` 能读取该文件，也可改用它的输出"
            ),
        ),
    };
    file_error(path, cause, remedy)
}
