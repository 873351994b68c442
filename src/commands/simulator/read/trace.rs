//! Loads an exported `trace.json` or `visualize_data.bin`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::locate::file_name;
use super::{Options, unreadable};
use crate::base::error::file_error;
use crate::base::text::{Phrase, counted, text};
use crate::commands::simulator::detail;
use crate::commands::simulator::export::blocks;
use crate::commands::simulator::model::{
    Core, CoreName, Format, Instruction, Run, Ticks, Warnings, span,
};
use crate::commands::simulator::pipe::Pipe;
use crate::commands::simulator::soc::{Clock, Family, KNOWN_MHZ, Soc};
use crate::commands::simulator::source::{Frame, SourceMap};
use crate::read::input::Stream;
use crate::read::json;
use crate::read::lines::open_text;

const REMEDY: Phrase = Phrase(
    "pass the trace.json or visualize_data.bin of a simulator export, or its dump",
    "请指定仿真导出的 trace.json 或 visualize_data.bin，或对应的 dump",
);

pub fn read(path: &Path, options: &Options) -> Result<Run> {
    // A core's own trace names its pipes but not its core; the folder does.
    let folder = path.canonicalize().ok().and_then(|path| path.parent().map(file_name));
    let own_core = folder.and_then(|name| CoreName::parse(&name)).unwrap_or_default();
    let mut events = TraceReader { own_core, ..TraceReader::default() };
    let parse = |batch: &mut json::Events| {
        Vec::from_iter(std::iter::from_fn(|| batch.advance().map(Event::new)))
    };
    let absorb = |batch: Vec<Event>| batch.into_iter().for_each(|event| events.take(event));
    let mut warnings = Warnings::default();
    let scanned = match json::scan(open(path)?, Default::default(), parse, absorb) {
        Ok(scanned) => scanned,
        Err(json::ScanError::Read(cause)) => return Err(unreadable(path, cause)),
        Err(_) => {
            return Err(file_error(
                path,
                text!("is no simulator trace", "不是仿真器的 trace"),
                REMEDY,
            ));
        }
    };
    if !scanned.flaws.is_empty() || scanned.read_error.is_some() {
        let message = text!(
            "it is damaged or cut off, so only its complete events are used; export it again",
            "文件已损坏或被截断，仅使用其中完整的事件；请重新导出"
        );
        warnings.damage(path, message);
    }
    if events.cores.values().all(|(_, slices)| slices.iter().all(|s| s.kind != Kind::Instruction)) {
        return Err(file_error(
            path,
            text!("holds no simulated instructions", "其中没有仿真指令"),
            REMEDY,
        ));
    }
    let count = events.unusable + events.open.len();
    if count > 0 {
        let events = counted(count, "event");
        let message = text!(
            "skipped {events} without a usable time or track; export it again",
            "{count} 个事件缺少有效的时间或泳道，已跳过；请重新导出"
        );
        warnings.damage(path, message);
    }
    let clock = match (options.given_clock(), events.inferred_mhz()) {
        (None, Some(mhz)) => Clock { mhz, assumed: false },
        _ => options.clock(&Soc::typical(Family::A2), path, &mut warnings),
    };
    let shortened = text!(
        "a trace shortens sets, barriers and waits and omits unfinished instructions; the dump \
         gives exact figures",
        "trace 会缩短 set、barrier 和 wait，且不含未完成的指令；分析 dump 可得到精确结果"
    );
    warnings.note(path, shortened);

    let TraceReader { cores, mut source, .. } = events;
    let mut cores: Vec<Core> = cores.into_values().map(|core| in_ticks(core, clock)).collect();
    cores.retain(|core| !core.instructions.is_empty());
    options.select(&mut cores, |core| core.name, path)?;
    source.library_prefixes.clone_from(&options.library_prefixes);
    Ok(Run { path: path.to_owned(), format: Format::Trace, clock, cores, source, warnings })
}

fn open(path: &Path) -> Result<Stream<'static>> {
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("bin")) {
        return open_text(path, None);
    }
    match blocks::find_trace(path).map_err(|cause| unreadable(path, cause))? {
        Some(payload) => Ok(Box::new(payload)),
        None => Err(file_error(
            path,
            text!(
                "has no timeline block, like a profile of a device",
                "其中没有时间线数据，可能是上板采集的结果"
            ),
            REMEDY,
        )),
    }
}

struct Event {
    ph: String,
    name: String,
    pid: String,
    tid: String,
    id: String,
    ts: Option<f64>,
    dur: Option<f64>,
    code: String,
    detail: String,
    pc: u64,
    bytes: u64,
    /// Of a process, in a metadata event.
    label: String,
}

impl Event {
    fn new(event: &json::Event) -> Self {
        let arg = |key| event.arg(key).unwrap_or_default();
        let number = |value: json::Value| value.number().filter(|it| (0.0..1e12).contains(it));
        Self {
            ph: event.phase().text().into(),
            name: event.name().text().into(),
            pid: event.pid().text().into(),
            tid: event.tid().text().into(),
            id: event.id().text().into(),
            ts: number(event.ts()),
            dur: number(event.dur()),
            code: arg("code").text().into(),
            detail: arg("detail").text().into(),
            pc: detail::hex(&arg("pc_addr").text()).unwrap_or(0),
            bytes: number(arg("process_bytes")).unwrap_or(0.0) as u64,
            label: arg("name").text().into(),
        }
    }

    /// What a `B` and its `E` share. In older traces an id is unique only within its core.
    fn identity(&self) -> String {
        format!("{} {} {}", self.pid, self.id, self.name)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Instruction,
    Mark(u32),
    Miss,
}

/// An event in microseconds: the clock is known only once all have been seen.
struct Slice {
    kind: Kind,
    start: f64,
    duration: f64,
    /// Given as the difference of two coarse times, not as a precise duration.
    from_ends: bool,
    instruction: Instruction,
}

#[derive(Default)]
struct TraceReader {
    own_core: CoreName,
    /// The names of numbered processes, which in a core's own trace are its pipes.
    processes: FxHashMap<String, String>,
    /// `B` events whose `E` has not been read yet.
    open: FxHashMap<String, Event>,
    cores: BTreeMap<CoreName, (Core, Vec<Slice>)>,
    source: SourceMap,
    unusable: usize,
}

impl TraceReader {
    fn take(&mut self, event: Event) {
        let used = match event.ph.as_str() {
            "X" => event.dur.and_then(|duration| self.add(&event, duration, false)),
            "B" => {
                let earlier = self.open.insert(event.identity(), event);
                earlier.is_none().then_some(())
            }
            "E" => self.open.remove(&event.identity()).and_then(|begin| {
                let duration = event.ts? - begin.ts?;
                self.add(&begin, duration.max(0.0), true)
            }),
            "M" if event.name == "process_name" => {
                self.processes.insert(event.pid, event.label);
                Some(())
            }
            _ => Some(()),
        };
        self.unusable += usize::from(used.is_none());
    }

    fn add(&mut self, event: &Event, duration: f64, from_ends: bool) -> Option<()> {
        let start = event.ts?;
        let (name, track) = match CoreName::parse(&event.pid) {
            Some(core) => (core, &event.tid),
            None => (self.own_core, self.processes.get(&event.pid)?),
        };
        let pipe = match Pipe::named(track.as_bytes()) {
            Some(Pipe::ScalarLoadStore) => Pipe::Scalar,
            // The trace does not keep the pipe of a SIMT instruction.
            None if track.starts_with("WARP_") => Pipe::RvecExecute,
            pipe => pipe?,
        };
        let kind = match pipe {
            Pipe::CacheMiss => Kind::Miss,
            Pipe::UserMark => Kind::Mark(detail::hex(event.name.strip_prefix("Mark ")?)? as u32),
            _ => Kind::Instruction,
        };
        let pc = event.pc;
        if self.source.stack(pc).is_empty() {
            self.source.insert(pc, event.code.lines().filter_map(Frame::parse));
        }
        let (core, slices) =
            self.cores.entry(name).or_insert_with(|| (Core::new(name), Vec::new()));
        let mut instruction = core.describe(0, (pc, pipe, event.name.as_bytes()), &event.detail);
        instruction.bytes = event.bytes;
        slices.push(Slice { kind, start, duration, from_ends, instruction });
        Some(())
    }

    /// The one known clock under which short durations are whole ticks, if there is one.
    fn inferred_mhz(&self) -> Option<f64> {
        let slices = self.cores.values().flat_map(|(_, slices)| slices);
        let short = slices.filter(|s| !s.from_ends && s.duration > 0.0 && s.duration < 1.0);
        let durations: Vec<f64> = short.map(|slice| slice.duration).take(10_000).collect();
        let is_whole = |ticks: f64| (ticks - ticks.round()).abs() < 1e-3;
        let fitting =
            KNOWN_MHZ.into_iter().filter(|mhz| durations.iter().all(|d| is_whole(d * mhz)));
        // 1650 MHz fits whatever 550 MHz fits, but then no duration would be a single tick.
        let has_single_tick = |mhz: &f64| durations.iter().any(|d| (d * mhz).round() == 1.0);
        match fitting.collect::<Vec<f64>>().as_slice() {
            [only] => Some(*only),
            several => several.iter().copied().find(has_single_tick),
        }
    }
}

fn in_ticks((mut core, slices): (Core, Vec<Slice>), clock: Clock) -> Core {
    let ticks = |micros: f64| (micros * clock.mhz).round().min(1e12) as Ticks;
    for slice in slices {
        let start = ticks(slice.start);
        let whole = ticks(slice.start + slice.duration);
        let end = if slice.from_ends { whole } else { start + ticks(slice.duration) };
        let instruction = Instruction { start, end, ..slice.instruction };
        match slice.kind {
            Kind::Instruction => core.instructions.push(instruction),
            Kind::Miss => core.misses.get_or_insert_default().push(instruction),
            Kind::Mark(id) => core.add_mark(id, span(start, end), (0, 0), ""),
        }
    }
    core.finish();
    core
}
