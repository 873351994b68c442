//! Experimental: decodes the `data` folders of a capture that no vendor tool has parsed. It knows
//! calls, tasks, operator names and cycle counts on the 910B and the 310B.

mod device;
mod host;
mod side;
mod slices;

use anyhow::Result;

use self::host::{HostLog, Sent};
pub use self::side::{Side, device_of, side_of};
use self::slices::Slices;
use super::intern::SharedNames;
use super::side_files::unsigned;
use super::timeline::{HostTracks, Timeline, build_host, is_copy, is_hccl_name};
use crate::base::error::file_error;
use crate::base::text::{shell_word, text};
use crate::base::time::Nanos;
use crate::model::{Counters, Kernel, StreamTask, SyncKind, Task, Warning};

/// By `platform_version`.
const CHIPS: [u32; 2] = [5, 7];

/// `None` if no device has a record of its tasks.
pub fn decode(sides: &[Side], names: &SharedNames) -> Result<Option<Timeline>> {
    let has_tasks =
        |side: &&Side| side.files_in("data").any(|file| file.plain_name().contains(".slice_"));
    let devices: Vec<&Side> =
        sides.iter().filter(|side| side.device.is_some()).filter(has_tasks).collect();
    let (Some(first), Some(host)) =
        (devices.first(), sides.iter().find(|side| side.device.is_none()))
    else {
        return Ok(None);
    };
    let folder = first.path.parent().unwrap_or(&first.path);
    let parse_it = format!("msprof --export=on --output={}", shell_word(folder));
    let platform =
        first.json("info.json").ok().and_then(|info| unsigned(&info["platform_version"]));
    if !platform.is_some_and(|platform| CHIPS.contains(&platform)) {
        let cause = text!(
            "the capture is unparsed, and raw data is decoded only for the 910B and the 310B",
            "这份采集尚未解析，而本程序只能解码 910B 和 310B 的原始数据"
        );
        return Err(file_error(
            folder,
            cause,
            text!(
                "where CANN is installed, run: {parse_it}",
                "请在装有 CANN 的环境中运行：{parse_it}"
            ),
        ));
    }

    let mut decoded =
        Timeline { counters: Counters::new(vec!["total_cycles".into()]), ..Timeline::default() };
    let mut slices = Slices::of(host);
    let log = host::read(host, &mut slices, names, &mut decoded.warnings)?;
    let mut undecoded: Vec<String> = slices.rest().collect();
    for side in devices {
        let mut slices = Slices::of(side);
        for run in device::read(side, &mut slices, log.packing, &mut decoded.warnings)? {
            add_run(&mut decoded, &run, side.device, &log, names);
        }
        undecoded.extend(slices.rest());
    }
    let is_collective = |sent: &Sent| is_hccl_name(names.lock().text(sent.name));
    if log.sent.values().flatten().any(is_collective) {
        let message = text!(
            "its collectives are not decoded, so their time looks idle; run: {parse_it}",
            "未解码其中的通信算子，其耗时会被视为空闲；请运行：{parse_it}"
        );
        decoded.warnings.push(Warning::damage(folder, message));
    }
    let mut message = text!(
        "decoded from raw data, which is experimental; for the full results, run: {parse_it}",
        "结果由原始数据解码（实验性功能）；如需完整结果，请运行：{parse_it}"
    );
    if !undecoded.is_empty() {
        let files = undecoded.join(", ");
        message = text!("not decoded: {files}. The rest is", "未解码：{files}。其余").then(message);
    }
    decoded.warnings.push(Warning::note(folder, message));
    let mut tracks = HostTracks::default();
    log.calls.iter().for_each(|call| tracks.add_call(call, names));
    (decoded.host, decoded.calls) = (build_host(folder, tracks.events)?, log.calls);
    Ok(Some(decoded))
}

fn add_run(
    decoded: &mut Timeline,
    run: &device::Run,
    device: Option<u32>,
    log: &HostLog,
    names: &SharedNames,
) {
    const CLOCK_ERROR: Nanos = Nanos(1_000_000);
    let candidates = device.and_then(|device| log.sent.get(&(device, run.key)));
    let sent: Sent = candidates.map_or_else(Sent::default, |sent| {
        let before = sent.partition_point(|sent| sent.at <= run.span.start + CLOCK_ERROR);
        sent[before.saturating_sub(1)]
    });
    let task = Task {
        span: run.span,
        device,
        stream: Some(run.key.0.into()),
        id: Some(run.key.1.into()),
        correlation: sent.connection,
        ..Task::default()
    };
    let task_type = names.lock().text(sent.kind).to_owned();
    let sync = SyncKind::parse(&task_type);
    decoded.device.other_tasks.push(StreamTask {
        task,
        task_type: sent.kind,
        sync,
        ..StreamTask::default()
    });
    decoded.device.copies.extend(is_copy(&task_type).then_some(Task { name: sent.kind, ..task }));
    if !runs_operator(&sent, names) {
        return;
    }
    let counters = run.cycles.map(|cycles| {
        let row = decoded.counters.add_row();
        decoded.counters.row_mut(row)[0] = cycles as f64;
        row
    });
    let node = sent.node.unwrap_or_default();
    decoded.device.kernels.push(Kernel {
        task: Task { name: sent.name, ..task },
        op_type: node.op_type,
        core: node.core,
        blocks: node.blocks,
        counters,
        ..Kernel::default()
    });
}

/// A launch also sends copies and events, and the tasks that drive a collective.
fn runs_operator(sent: &Sent, names: &SharedNames) -> bool {
    let names = names.lock();
    let (kind, name) = (names.text(sent.kind), names.text(sent.name));
    let computes = ["KERNEL", "FFTS", "STARS_COMMON"].iter().any(|start| kind.starts_with(start));
    computes && !name.is_empty() && !is_hccl_name(name)
}
