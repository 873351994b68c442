//! Writes the tracks of devices as one trace.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

use super::tracks::{DeviceLayout, Process, Slice, touches};
use crate::base::time::{Span, Timestamp};
use crate::output::trace::{Thread, TraceWriter, drawing_order};

#[derive(Serialize)]
struct Header {
    schema_version: u32,
    /// The epoch time of the trace's zero.
    origin_us: Timestamp,
}

/// Keys as in the vendor's traces.
#[derive(Serialize)]
struct Arguments<'a> {
    #[serde(rename = "Task Type", skip_serializing_if = "str::is_empty")]
    task_type: &'a str,
    #[serde(rename = "link type", skip_serializing_if = "str::is_empty")]
    link: &'a str,
    #[serde(rename = "size(Byte)", skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(rename = "Input Dims", skip_serializing_if = "str::is_empty")]
    shapes: &'a str,
    #[serde(rename = "Input type", skip_serializing_if = "str::is_empty")]
    types: &'a str,
    #[serde(rename = "Task Id", skip_serializing_if = "Option::is_none")]
    task: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    connection_id: Option<u32>,
}

/// Draws what lies in `window`, cut to it, and returns the number of slices.
pub fn draw(
    layouts: &[DeviceLayout],
    origin: Timestamp,
    window: Span,
    out: &mut dyn Write,
) -> io::Result<usize> {
    let out = BufWriter::with_capacity(1 << 18, out);
    let mut writer =
        TraceWriter::new(out, origin, &Header { schema_version: 1, origin_us: origin })?;
    let (mut last_pid, mut count) = (0, 0);
    for layout in layouts {
        let window = layout.bounds.map_or(window, |bounds| bounds.clip(window));
        let prefix = if layouts.len() > 1 { format!("{}: ", layout.label) } else { String::new() };
        let mut process = |writer: &mut TraceWriter<_>, name: &str| {
            last_pid += 1;
            writer.process(last_pid, &format!("{prefix}{name}"))
        };
        let mut drawn: Vec<Option<(Thread, Timestamp)>> = vec![None; layout.slices.len()];
        let mut current = None;
        for (&(owner, ..), track) in &layout.tracks {
            let mut visible = track.slices.clone();
            visible.retain(|&id| touches(layout.slices[id].span, window));
            if visible.is_empty() {
                continue;
            }
            visible.sort_by_key(|&id| drawing_order(layout.slices[id].span));
            let handle = match current {
                Some((known, handle)) if known == owner => handle,
                _ => current.insert((owner, process(&mut writer, owner.name())?)).1,
            };
            let mut lanes = writer.track(handle, &track.name, owner.layout());
            count += visible.len();
            for id in visible {
                let Slice { span, name, kind, shapes, types, task, connection, bytes } =
                    layout.slices[id];
                let [name, kind, shapes, types] =
                    [name, kind, shapes, types].map(|name| layout.names.text(name));
                let is_transfer = owner == Process::Communication;
                let (task_type, link) = if is_transfer { ("", kind) } else { (kind, "") };
                let bytes = (bytes > 0).then_some(bytes);
                let arguments = Arguments {
                    task_type,
                    link,
                    bytes,
                    shapes,
                    types,
                    task,
                    connection_id: connection,
                };
                let span = span.clip(window);
                drawn[id] = Some((writer.slice(&mut lanes, name, span, &arguments)?, span.start));
            }
        }
        for flow in &layout.flows {
            if let Some((from, to)) = drawn[flow.from].zip(drawn[flow.to]) {
                // Viewers drop an arrow that points back in time, as clock error can make it do.
                let latest = (layout.slices[flow.to].span.clip(window).end.0 - 1).max(to.1.0);
                let arrival = to.1.max(from.1.min(Timestamp(latest)));
                writer.flow(flow.category, flow.category, from, (to.0, arrival))?;
            }
        }
        if !layout.counters.is_empty() {
            let handle = process(&mut writer, Process::Counters.name())?;
            let extent = layout.slices.iter().map(|slice| slice.span).reduce(Span::hull);
            let window = extent.unwrap_or(window).clip(window);
            for (name, points) in &layout.counters {
                // The value from before the window still holds when it opens.
                let first = points.partition_point(|&(at, _)| at <= window.start).saturating_sub(1);
                for &(at, value) in points[first..].iter().take_while(|&&(at, _)| at <= window.end)
                {
                    writer.counter(handle, name, at.max(window.start), value)?;
                }
            }
        }
    }
    writer.finish()?.flush()?;
    Ok(count)
}
