//! The unified profiler database, as PyTorch, MindSpore, msprof and msmonitor write it.

pub mod analysis;
pub mod device;
mod host;
mod listings;
pub mod mspti_v1;
mod planes;
pub mod unified;

use anyhow::Result;

use self::device::{Purpose, Tasks};
use self::unified::{Unified, UnifiedFile};
use super::input::InputFile;
use super::intern::SharedNames;
use super::memory_tables::Components;
use super::side_files::apply_metadata;
use super::sqlite::{Database, Field};
use super::timeline::Timeline;
use crate::base::error::file_error;
use crate::base::text::text;
use crate::base::wire::Wire;
use crate::model::{Allocation, FrequencySample, Info, Memory, MemorySample, Warning};

/// Tables of which a profiler database has at least one.
pub const IDENTIFYING_TABLES: [&str; 4] = ["TASK", "PYTORCH_API", "CANN_API", "COMMUNICATION_OP"];

pub fn read(file: &InputFile, names: &SharedNames, with_memory: bool) -> Result<Timeline> {
    let opened = UnifiedFile::open(file, names)?;
    let source = opened.with(names);
    if !IDENTIFYING_TABLES.iter().any(|table| source.database.has(table)) {
        let tables = IDENTIFYING_TABLES.join(", ");
        let cause = text!(
            "not a profiler database: it has none of the tables {tables}",
            "不是 profiler 的数据库：{tables} 这些表都不存在"
        );
        return Err(file_error(
            &file.path,
            cause,
            text!(
                "export the profile again, and let the export finish",
                "请重新导出 profile，并等待导出完成"
            ),
        ));
    }
    let read_memory = || if with_memory { memory(source) } else { Memory::default() };
    let read_tasks = || device::read(source, Purpose::Profile);
    let (host, (Tasks { mut device, operators, ranges }, memory)) =
        rayon::join(|| host::read(source), || rayon::join(read_tasks, read_memory));
    let columns = ["timestampNs", "freq", "deviceId", "dieId"];
    source.database.for_each_row("AICORE_FREQ", columns, |[at, frequency, id, die]| {
        let (at, megahertz) = (at.time()?, frequency.number()?);
        device.frequency.push(FrequencySample { at, megahertz, device: id.id(), die: die.id() });
        Some(())
    });
    Ok(Timeline {
        host: host?.link(&mut device),
        device,
        counters: operators.counters,
        calls: Vec::new(),
        ranges,
        memory,
        step_marks: source.step_marks(),
        info: info(source.database),
        warnings: opened.into_warnings(),
    })
}

/// Who made the capture, without its timeline.
pub fn read_info(file: &InputFile) -> Result<(Info, Vec<Warning>)> {
    let database = Database::open(file)?;
    Ok((info(&database), warnings(database)))
}

/// The damage that reading met, then what `record` lost before there was a database.
fn warnings(database: Database) -> Vec<Warning> {
    let mut recorded: Vec<Warning> = Vec::new();
    database.for_each_row("META_DATA", ["name", "value"], |[name, value]| {
        match &*name.text() {
            "MSPTI_WARNINGS" => {
                let stored: Vec<mspti_v1::Warning> = serde_json::from_str(&value.text()).ok()?;
                recorded.extend(stored.into_iter().map(mspti_v1::Warning::load));
            }
            "MSPTI_VERSION" => {
                let version: u32 = value.text().parse().ok()?;
                let message = text!(
                    "the recording is of version {version}, which this program reads only in part; upgrade msprof-analyze",
                    "该记录的版本为 {version}，本程序只能读取其中一部分；请升级 msprof-analyze"
                );
                let is_newer = version > mspti_v1::VERSION;
                recorded.extend(is_newer.then(|| Warning::damage(&database.path, message)));
            }
            _ => {}
        }
        Some(())
    });
    recorded.iter_mut().for_each(|warning| warning.file = database.path.display().to_string());
    [database.into_warnings(), recorded].concat()
}

fn info(database: &Database) -> Info {
    let mut info = Info { from_database: true, ..Info::default() };
    database.for_each_row("RANK_DEVICE_MAP", ["rankId", "deviceId"], |[rank, device]| {
        (info.rank, info.device) = (info.rank.or(rank.id()), info.device.or(device.id()));
        Some(())
    });
    database.for_each_row("HOST_INFO", ["hostName", "hostUid"], |[name, uid]| {
        info.host_uid = Some(uid.text()).filter(|uid| !uid.is_empty());
        info.host_name = Some(name.text()).filter(|name| !name.is_empty());
        Some(())
    });
    database.for_each_row("NPU_INFO", ["name"], |[name]| {
        info.chip.name = Some(name.text()).filter(|name| !name.is_empty() && name != "UNKNOWN");
        Some(())
    });
    database.for_each_row("META_DATA", ["name", "value"], |[name, value]| {
        apply_metadata(
            &name.text(),
            &serde_json::from_str(&value.text()).unwrap_or_default(),
            &mut info,
        );
        Some(())
    });
    info.settings.records_gc = database.has("GC_RECORD");
    info
}

fn memory(source: Unified) -> Memory {
    let bytes = |field: Field| field.number().map(|bytes| bytes.abs() as u64);
    let mut allocations = Vec::new();
    let columns = ["name", "size", "allocationTime|allocation_time", "releaseTime|release_time"];
    source.database.for_each_row("OP_MEMORY", columns, |[name, size, allocated, released]| {
        let (name, bytes) = (source.name(name), bytes(size)?);
        allocations.push(Allocation {
            name,
            bytes,
            allocated: allocated.time(),
            released: released.time(),
        });
        Some(())
    });
    let mut components = Components::default();
    let mut component_of = source.derived(Components::series_of);
    let columns = [
        "component",
        "timestamp|time_stamp",
        "totalAllocated|total_allocated",
        "totalReserved|total_reserved",
    ];
    source.database.for_each_row(
        "MEMORY_RECORD",
        columns,
        |[component, at, allocated, reserved]| {
            if let Some(series) = component_of(source.name(component))
                && components.wants(series)
            {
                let sample = MemorySample {
                    at: at.time()?,
                    allocated_bytes: bytes(allocated)?,
                    reserved_bytes: bytes(reserved)?,
                };
                components.push(series, sample);
            }
            Some(())
        },
    );
    Memory { allocations, samples: components.widest() }
}
