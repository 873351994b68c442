//! Host events from `PYTORCH_API`, `CANN_API` and `GC_RECORD`.

use anyhow::Result;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::unified::{self, Unified};
use crate::base::time::Timestamp;
use crate::model::{Detail, DetailId, Device, EventId, Host, HostEvent, Layer, Name, StackId};
use crate::read::timeline::{HostTracks, build_host};

/// The host, and what is still needed to tie it to the device.
pub struct Unlinked {
    host: Host,
    links: Vec<Link>,
}

/// An operator's tie to a device task, or to its backward or forward operator.
struct Link {
    connection: u32,
    tid: u64,
    start: Timestamp,
}

pub fn read(source: Unified) -> Result<Unlinked> {
    let ((framework, links), runtime) = rayon::join(|| framework(source), || runtime(source));
    let tracks = framework.events.into_iter().chain(runtime.events);
    Ok(Unlinked { host: build_host(&source.database.path, tracks)?, links })
}

impl Unlinked {
    pub fn link(self, device: &mut Device) -> Host {
        let Self { mut host, mut links } = self;
        links.par_sort_by_key(|link| (link.connection, link.start));
        let operator = |link: &Link| -> Option<EventId> {
            host.innermost_at(host.thread_with_tid(link.tid)?, Layer::Operator, link.start)
        };
        device.change_tasks(|task| {
            let found = task
                .correlation
                .and_then(|id| links.binary_search_by_key(&id, |link| link.connection).ok());
            task.launch.operator = found.and_then(|index| operator(&links[index]));
        });
        let pairs =
            links.par_chunk_by(|a, b| a.connection == b.connection).filter_map(|ends| match ends {
                [forward, backward] => operator(backward).zip(operator(forward)),
                _ => None,
            });
        host.forward_of = pairs.collect();
        host
    }
}

fn framework(source: Unified) -> (HostTracks, Vec<Link>) {
    let (connections, stacks) = rayon::join(|| connections(source), || stacks(source));
    let types = source.enumeration("ENUM_API_TYPE");
    let layer_of = |id: i64| match types.get(&id).map_or("", String::as_str) {
        "queue" => Layer::Queue,
        "trace" => Layer::Python,
        _ => Layer::Operator,
    };
    let mut layers: FxHashMap<i64, Layer> =
        [(50002, Layer::Queue), (50003, Layer::Python)].into_iter().collect();
    layers.extend(types.keys().map(|&id| (id, layer_of(id))));
    let mut details: FxHashMap<Detail, DetailId> = FxHashMap::from_iter([Default::default()]);
    let (mut tracks, mut links) = (HostTracks::default(), Vec::new());
    let columns = [
        "startNs",
        "endNs",
        "globalTid",
        "connectionId",
        "name",
        "inputShapes",
        "inputDtypes",
        "callchainId",
        "type",
    ];
    source.database.for_each_row(
        "PYTORCH_API",
        columns,
        |[start, end, thread, link, name, shapes, types, stack, kind]| {
            let (span, tid) = (start.until(end)?, u64::from(source.tid(thread)));
            let layer =
                kind.integer().and_then(|id| layers.get(&id).copied()).unwrap_or(Layer::Operator);
            let stack = stack.integer().and_then(|id| stacks.get(&id).copied()).unwrap_or_default();
            let stored = Detail {
                stack,
                shapes: source.name(shapes),
                types: source.name(types),
                ..Detail::default()
            };
            let detail = *details.entry(stored).or_insert_with(|| intern_detail(source, stored));
            let mut connected = link.integer().into_iter().flat_map(|id| {
                let rest = &connections[connections.partition_point(|pair| pair.0 < id)..];
                rest.iter().take_while(move |pair| pair.0 == id).map(|pair| pair.1)
            });
            let correlation = if layer == Layer::Queue { connected.next() } else { None };
            links.extend(connected.map(|connection| Link { connection, tid, start: span.start }));
            let event = HostEvent::new(span, source.given_name(name), detail, correlation);
            tracks.add(tid, layer, event);
            Some(())
        },
    );
    (tracks, links)
}

/// Some exporters swap the shapes and the types. A list of shapes has no letters.
fn intern_detail(source: Unified, stored: Detail) -> DetailId {
    let mut names = source.names.lock();
    let [first, second] =
        [stored.shapes, stored.types].map(|name| names.text(name).replace(['\r', '\n'], ""));
    let (shapes, types) =
        if first.contains(char::is_alphabetic) { (second, first) } else { (first, second) };
    let detail = Detail { shapes: names.intern(&shapes), types: names.intern(&types), ..stored };
    names.intern_detail(detail)
}

/// Sorted pairs of an event's link id and a connection; an operator has one pair per kernel.
fn connections(source: Unified) -> Vec<(i64, u32)> {
    let mut pairs = Vec::new();
    source.database.for_each_row("CONNECTION_IDS", ["id", "connectionId"], |[id, connection]| {
        pairs.extend(id.integer().zip(unified::connection(connection)));
        Some(())
    });
    pairs.sort_by_key(|&(id, _)| id);
    pairs
}

fn stacks(source: Unified) -> FxHashMap<i64, StackId> {
    let mut frames: Vec<(i64, u32, Name)> = Vec::new();
    source.database.for_each_row(
        "PYTORCH_CALLCHAINS",
        ["id", "stackDepth", "stack"],
        |[id, depth, frame]| {
            frames.push((id.integer()?, depth.id()?, source.name(frame)));
            Some(())
        },
    );
    frames.sort_by_key(|&(id, depth, _)| (id, depth));
    let chains = frames.chunk_by(|a, b| a.0 == b.0).map(|chain| {
        let mut names = source.names.lock();
        let outermost_first = chain.iter().rev().filter(|frame| !frame.2.is_empty());
        (
            chain[0].0,
            outermost_first
                .fold(StackId::default(), |caller, frame| names.push_frame(caller, frame.2)),
        )
    });
    chains.collect()
}

fn runtime(source: Unified) -> HostTracks {
    let mut tracks = HostTracks::default();
    source.for_each_call(|call| tracks.add_call(&call, source.names));
    let gc = source.names.lock().intern("GC");
    source.database.for_each_row(
        "GC_RECORD",
        ["startNs", "endNs", "globalTid"],
        |[start, end, thread]| {
            let event = HostEvent::new(start.until(end)?, gc, DetailId::default(), None);
            tracks.add(source.tid(thread).into(), Layer::Gc, event);
            Some(())
        },
    );
    tracks
}
