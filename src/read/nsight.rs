//! The SQLite export of Nsight Systems: kernels, the calls that launched them, and NVTX ranges.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::assemble::{self, Supplements};
use super::input::InputFile;
use super::sqlite::{Database, Field};
use super::timeline::{HostTracks, Timeline, build_host};
use crate::base::error::file_error;
use crate::base::text::{Phrase, text};
use crate::model::{
    DetailId, Format, HostEvent, Info, Kernel, Layer, Name, Names, Place, Profile, Range, RoleRule,
    Roles, Task,
};

const KERNELS: &str = "CUPTI_ACTIVITY_KIND_KERNEL";
/// The `eventType` of a range made by push and pop.
const PUSHED_RANGE: i64 = 59;
/// A global id has the process above these bits, and the thread in them.
const THREAD_BITS: u32 = 24;

pub const HOW_TO_EXPORT: Phrase = Phrase(
    "profile with `nsys profile --trace=cuda,nvtx`, then run `nsys export --type sqlite`",
    "请用 `nsys profile --trace=cuda,nvtx` 采集，再运行 `nsys export --type sqlite`",
);

/// Each process counts its correlation ids for itself.
#[derive(Default)]
struct Process {
    names: Names,
    tracks: HostTracks,
    timeline: Timeline,
}

/// A profile for each process and device. `None` if the file is no such export.
pub fn read(file: &InputFile, roles: &[RoleRule]) -> Result<Option<Vec<Profile>>> {
    if file.plain_name().ends_with(".nsys-rep") {
        return Err(file_error(
            &file.path,
            text!("this report is not exported yet", "该报告尚未导出"),
            HOW_TO_EXPORT,
        ));
    }
    let database = match Database::open(file) {
        Ok(database) if database.has("StringIds") => database,
        Err(error) if file.plain_name().ends_with(".sqlite") => return Err(error),
        _ => return Ok(None),
    };
    let mut processes = processes(&database);
    processes.retain(|_, process| process.timeline.device.has_tasks());
    let warnings = database.into_warnings();
    if processes.is_empty() {
        let damage = warnings.first().map(|it| &it.message);
        let damage = damage.map(|it| text!(": {it}", "：{it}", it)).unwrap_or_default();
        return Err(file_error(
            &file.path,
            text!("it has no kernels{damage}", "其中没有 kernel{damage}", damage),
            HOW_TO_EXPORT,
        ));
    }
    let (mut profiles, roles) = (Vec::new(), Roles::new(roles));
    for Process { names, tracks, timeline } in processes.into_values() {
        let info = Info { path: file.path.clone(), format: Format::Kineto, ..Info::default() };
        let host = build_host(&file.path, tracks.events)?;
        let timeline = Timeline { host, warnings: warnings.clone(), ..timeline };
        profiles.extend(assemble::profiles(info, timeline, Supplements::default(), names, &roles));
    }
    Ok(Some(profiles))
}

fn processes(database: &Database) -> BTreeMap<i64, Process> {
    let mut strings = FxHashMap::default();
    database.for_each_row("StringIds", ["id", "value"], |[id, value]| {
        strings.insert(id.integer()?, value.text());
        Some(())
    });
    let string =
        |id: Field| id.integer().and_then(|id| strings.get(&id)).map_or("", String::as_str);
    let parts = |global: Field| {
        global.integer().map(|id| (id >> THREAD_BITS, id as u64 % (1 << THREAD_BITS)))
    };
    let (mut processes, mut launched_by) = (BTreeMap::<i64, Process>::new(), FxHashMap::default());

    let columns = ["start", "end", "globalTid", "correlationId", "nameId"];
    database.for_each_row("CUPTI_ACTIVITY_KIND_RUNTIME", columns, |[start, end, at, id, name]| {
        let ((pid, tid), span) = (parts(at)?, start.until(end)?);
        let Process { names, tracks, .. } = processes.entry(pid).or_default();
        let call = HostEvent::new(span, names.intern(string(name)), DetailId::default(), id.id());
        tracks.add(tid, Layer::Runtime, call);
        launched_by.insert(id.id(), pid);
        Some(())
    });

    let columns = ["start", "end", "globalTid", "eventType", "text", "textId"];
    database.for_each_row("NVTX_EVENTS", columns, |[start, end, at, kind, text, text_id]| {
        // A range that was still open when the capture ended has no end.
        let Some(span) = start.until(end).filter(|_| kind.integer() == Some(PUSHED_RANGE)) else {
            return Some(());
        };
        let ((pid, tid), text) = (parts(at)?, text.text());
        let text = if text.is_empty() { string(text_id) } else { &text };
        let Process { names, tracks, timeline } = processes.entry(pid).or_default();
        match operator_name(text).map(|name| names.intern(name)) {
            Some(name) => {
                let event = HostEvent::new(span, name, DetailId::default(), None);
                tracks.add(tid, Layer::Operator, event);
            }
            None => {
                let (name, place) = (names.intern(text), Place::Thread(tid));
                let domain = Name::default();
                timeline.ranges.push(Range { span, name, place, domain, correlation: None });
            }
        }
        Some(())
    });

    let columns =
        ["start", "end", "globalPid", "correlationId", "demangledName", "deviceId", "streamId"];
    database.for_each_row(KERNELS, columns, |[start, end, at, id, name, device, stream]| {
        let (span, correlation) = (start.until(end)?, id.id());
        let pid = parts(at).map(|it| it.0).or_else(|| launched_by.get(&correlation).copied())?;
        let Process { names, timeline, .. } = processes.entry(pid).or_default();
        let (name, device, stream) = (names.intern(string(name)), device.id(), stream.id());
        let task = Task { span, name, device, stream, correlation, ..Task::default() };
        timeline.device.kernels.push(Kernel { task, ..Kernel::default() });
        Some(())
    });
    processes
}

/// PyTorch's `emit_nvtx` writes `aten::mm, seq = 4, op_id = 71`.
fn operator_name(text: &str) -> Option<&str> {
    let (name, arguments) = text.split_once(',').unwrap_or((text, ""));
    (name.contains("::") || arguments.contains("op_id = ")).then_some(name)
}
