//! Chrome trace JSON, written as a stream in the form that Perfetto draws correctly.
//!
//! Perfetto reads times and ids as `f64` and drops slices that partly overlap on a thread. So
//! times count from an origin, ids are small, and a track grows lanes as its slices need them.

use std::io::{self, Write};

use serde::Serialize;

use crate::base::time::{Nanos, Span, Timestamp};

/// Writes one trace. Processes and tracks are shown in the order in which they are declared.
pub struct TraceWriter<W: Write> {
    out: W,
    origin: Timestamp,
    is_empty: bool,
    processes: u32,
    tracks: u32,
    last_tid: u32,
    last_flow: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(u32);

/// A named row of a process. It appears with its first slice.
pub struct Track {
    process: Process,
    name: String,
    order: u32,
    lanes: Lanes,
    threads: Vec<Thread>,
}

/// The lane on which a slice was drawn, which a flow needs to find the slice again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    pid: u32,
    tid: u32,
}

impl<W: Write> TraceWriter<W> {
    /// Starts a trace whose times count from `origin`. The fields of `header`, which is a struct
    /// or a map, come before `traceEvents`.
    pub fn new(mut out: W, origin: Timestamp, header: &impl Serialize) -> io::Result<Self> {
        let header = serde_json::to_string(header)?;
        let fields = header.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        let fields = fields.expect("a trace header is a struct or a map");
        let comma = if fields.is_empty() { "" } else { "," };
        write!(out, "{{{fields}{comma}\"traceEvents\":[")?;
        Ok(Self { out, origin, is_empty: true, processes: 0, tracks: 0, last_tid: 0, last_flow: 0 })
    }

    /// Writes an event as it is, for viewers that want their own keys, ids or key order.
    pub fn raw(&mut self, event: &impl Serialize) -> io::Result<()> {
        self.separate()?;
        Ok(serde_json::to_writer(&mut self.out, event)?)
    }

    pub fn process(&mut self, pid: u32, name: &str) -> io::Result<Process> {
        self.processes += 1;
        self.label("process", Thread { pid, tid: 0 }, name, self.processes.into())?;
        Ok(Process(pid))
    }

    pub fn track(&mut self, process: Process, name: &str, layout: Layout) -> Track {
        self.tracks += 1;
        let (name, lanes) = (name.to_owned(), Lanes::new(layout));
        Track { process, name, order: self.tracks, lanes, threads: Vec::new() }
    }

    /// Draws a slice on the lowest lane that has room for it. `args` is a struct or a map.
    /// Slices may come in any order, but [`drawing_order`] needs the fewest lanes.
    pub fn slice(
        &mut self,
        track: &mut Track,
        name: &str,
        span: Span,
        args: &impl Serialize,
    ) -> io::Result<Thread> {
        let lane = track.lanes.place(span);
        if lane == track.threads.len() {
            self.add_lane(track)?;
        }
        let thread = track.threads[lane];
        self.open("X", name, thread)?;
        self.time(",\"ts\":", span.start - self.origin)?;
        self.time(",\"dur\":", span.duration())?;
        self.close(args)?;
        Ok(thread)
    }

    /// Draws an arrow between the slices that hold the two points. `category` is a plain word.
    pub fn flow(
        &mut self,
        category: &'static str,
        name: &str,
        from: (Thread, Timestamp),
        to: (Thread, Timestamp),
    ) -> io::Result<()> {
        self.last_flow += 1;
        for (phase, (thread, time)) in [("s", from), ("f", to)] {
            self.open(phase, name, thread)?;
            self.time(",\"ts\":", time - self.origin)?;
            self.words([",\"cat\":\"", category, "\""])?;
            self.number(",\"id\":", self.last_flow.into())?;
            self.words([",\"bp\":\"e\"}"])?;
        }
        Ok(())
    }

    /// Sets a counter from `time` on. A value that is not finite has no JSON form and is left out.
    pub fn counter(
        &mut self,
        process: Process,
        name: &str,
        time: Timestamp,
        value: f64,
    ) -> io::Result<()> {
        if !value.is_finite() {
            return Ok(());
        }
        self.open("C", name, Thread { pid: process.0, tid: 0 })?;
        self.time(",\"ts\":", time - self.origin)?;
        write!(self.out, ",\"args\":{{\"value\":{value}}}}}")
    }

    /// Ends the trace and hands back the output, which is not flushed.
    pub fn finish(mut self) -> io::Result<W> {
        self.out.write_all(b"]}")?;
        Ok(self.out)
    }

    fn add_lane(&mut self, track: &mut Track) -> io::Result<()> {
        const LANES_IN_ORDER: u64 = 1000;
        let pid = track.process.0;
        // Viewers take a thread whose id is the process's for the main one and move it to the top.
        self.last_tid += if self.last_tid + 1 == pid { 2 } else { 1 };
        let thread = Thread { pid, tid: self.last_tid };
        let lane = track.threads.len() as u64;
        track.threads.push(thread);
        let name = match lane {
            0 => track.name.clone(),
            _ => format!("{} #{}", track.name, lane + 1),
        };
        let sort_index = u64::from(track.order) * LANES_IN_ORDER + lane.min(LANES_IN_ORDER - 1);
        self.label("thread", thread, &name, sort_index)
    }

    fn label(&mut self, kind: &str, thread: Thread, name: &str, sort_index: u64) -> io::Result<()> {
        self.open("M", &format!("{kind}_name"), thread)?;
        self.close(&serde_json::json!({ "name": name }))?;
        self.open("M", &format!("{kind}_sort_index"), thread)?;
        self.close(&serde_json::json!({ "sort_index": sort_index }))
    }

    fn open(&mut self, phase: &str, name: &str, Thread { pid, tid }: Thread) -> io::Result<()> {
        self.separate()?;
        self.words(["{\"ph\":\"", phase, "\""])?;
        self.number(",\"pid\":", pid.into())?;
        self.number(",\"tid\":", tid.into())?;
        self.words([",\"name\":"])?;
        Ok(serde_json::to_writer(&mut self.out, name)?)
    }

    fn close(&mut self, args: &impl Serialize) -> io::Result<()> {
        self.out.write_all(b",\"args\":")?;
        serde_json::to_writer(&mut self.out, args)?;
        self.out.write_all(b"}")
    }

    fn separate(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.is_empty) { Ok(()) } else { self.out.write_all(b",") }
    }

    /// These three are several times quicker than `write!`.
    #[inline]
    fn words<const N: usize>(&mut self, words: [&str; N]) -> io::Result<()> {
        words.iter().try_for_each(|word| self.out.write_all(word.as_bytes()))
    }

    #[inline]
    fn number(&mut self, before: &str, number: u64) -> io::Result<()> {
        self.words([before, itoa::Buffer::new().format(number)])
    }

    /// In exact microseconds.
    #[inline]
    fn time(&mut self, before: &str, time: Nanos) -> io::Result<()> {
        let (sign, nanos) = (if time.0 < 0 { "-" } else { "" }, time.0.unsigned_abs());
        self.words([before])?;
        self.number(sign, nanos / 1000)?;
        let digit = |unit: u64| b'0' + (nanos / unit % 10) as u8;
        self.out.write_all(&[b'.', digit(100), digit(10), digit(1)])
    }
}

/// The sort key for a track's slices: by start, and the longer first.
pub fn drawing_order(span: Span) -> impl Ord {
    (span.start, std::cmp::Reverse(span.end))
}

/// What may share a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Only slices that follow one another, as for independent pieces of work.
    Flat,
    /// Also a slice that lies wholly inside another, as for the calls of one thread.
    Nested,
}

/// Spreads spans over lanes, so that no two on a lane partly overlap.
pub struct Lanes {
    layout: Layout,
    /// For each lane, its latest span after those that enclose it.
    open: Vec<Vec<Span>>,
}

impl Lanes {
    pub fn new(layout: Layout) -> Self {
        Self { layout, open: Vec::new() }
    }

    /// The lowest lane, from 0, that has room for `span`.
    pub fn place(&mut self, span: Span) -> usize {
        let still_open = |open: &[Span]| open.partition_point(|outer| outer.end > span.start);
        let has_room = |open: &Vec<Span>| match open[..still_open(open)].last() {
            None => true,
            Some(outer) => {
                let in_order = open.last().is_some_and(|latest| latest.start <= span.start);
                self.layout == Layout::Nested && in_order && span.end <= outer.end
            }
        };
        let lane = self.open.iter().position(has_room).unwrap_or(self.open.len());
        if lane == self.open.len() {
            self.open.push(Vec::new());
        }
        let open = &mut self.open[lane];
        open.truncate(still_open(open));
        open.push(span);
        lane
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::base::time::Nanos;

    const EPOCH: i64 = 1_736_412_474_714_258_990;

    fn span(start: i64, length: i64) -> Span {
        Span::at(Timestamp(EPOCH + start), Nanos(length))
    }

    fn written(fill: impl FnOnce(&mut TraceWriter<Vec<u8>>) -> io::Result<()>) -> String {
        let mut trace = TraceWriter::new(Vec::new(), Timestamp(EPOCH), &json!({"v": 2})).unwrap();
        fill(&mut trace).unwrap();
        String::from_utf8(trace.finish().unwrap()).unwrap()
    }

    #[test]
    fn raw_events_follow_the_header_unchanged() {
        let text = written(|trace| {
            trace.raw(&json!({"args": {}, "ph": "B", "pid": "core0"}))?;
            trace.raw(&json!({"ph": "E"}))
        });
        let expected = r#"{"v":2,"traceEvents":[{"args":{},"ph":"B","pid":"core0"},{"ph":"E"}]}"#;
        assert_eq!(text, expected);
    }

    #[test]
    fn overlapping_slices_get_named_lanes_and_flows_find_them() {
        let text = written(|trace| {
            let process = trace.process(1, "NPU \"0\"")?;
            let mut track = trace.track(process, "AI_CORE", Layout::Flat);
            let first = trace.slice(&mut track, "a", span(1, 2000), &json!({"line": 7}))?;
            let second = trace.slice(&mut track, "b", span(1500, 1000), &json!({}))?;
            trace.flow(
                "flow",
                "launch",
                (first, span(1, 0).start),
                (second, span(1500, 0).start),
            )?;
            trace.counter(process, "MHz", span(250, 0).start, 1800.0)?;
            trace.counter(process, "MHz", span(500, 0).start, f64::NAN)
        });
        let label = |tid: u32, name: &str, args: Value| json!({"ph": "M", "pid": 1, "tid": tid, "name": name, "args": args});
        let flow = |phase: &str, tid: u32, ts: f64| {
            json!({"ph": phase, "pid": 1, "tid": tid, "name": "launch", "ts": ts,
                   "cat": "flow", "id": 1, "bp": "e"})
        };
        let expected = json!([
            label(0, "process_name", json!({"name": "NPU \"0\""})),
            label(0, "process_sort_index", json!({"sort_index": 1})),
            label(2, "thread_name", json!({"name": "AI_CORE"})),
            label(2, "thread_sort_index", json!({"sort_index": 1000})),
            {"ph": "X", "pid": 1, "tid": 2, "name": "a", "ts": 0.001, "dur": 2.0,
             "args": {"line": 7}},
            label(3, "thread_name", json!({"name": "AI_CORE #2"})),
            label(3, "thread_sort_index", json!({"sort_index": 1001})),
            {"ph": "X", "pid": 1, "tid": 3, "name": "b", "ts": 1.5, "dur": 1.0, "args": {}},
            flow("s", 2, 0.001),
            flow("f", 3, 1.5),
            {"ph": "C", "pid": 1, "tid": 0, "name": "MHz", "ts": 0.25, "args": {"value": 1800}},
        ]);
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["traceEvents"], expected);
    }

    #[test]
    fn only_a_nested_layout_keeps_a_call_under_its_caller() {
        let spans = [span(0, 10), span(2, 3), span(5, 5), span(8, 4), span(10, 1)];
        let lanes = |layout| {
            let mut lanes = Lanes::new(layout);
            spans.map(|span| lanes.place(span))
        };
        assert_eq!(lanes(Layout::Nested), [0, 0, 0, 1, 0]);
        assert_eq!(lanes(Layout::Flat), [0, 1, 1, 2, 0]);
    }

    proptest! {
        #![proptest_config(crate::base::testing::seeded(512))]

        #[test]
        fn no_order_of_spans_makes_them_partly_overlap(
            pairs in prop::collection::vec((0..40_i64, 0..20_i64), 0..24),
            nested: bool,
        ) {
            let mut lanes = Lanes::new(if nested { Layout::Nested } else { Layout::Flat });
            let place = |&(start, length): &(i64, i64)| {
                (lanes.place(span(start, length)), span(start, length))
            };
            let placed: Vec<(usize, Span)> = pairs.iter().map(place).collect();
            for (index, &(lane, a)) in placed.iter().enumerate() {
                for &(_, b) in placed[..index].iter().filter(|(other, _)| *other == lane) {
                    prop_assert!(a.clip(b).is_empty() || (nested && b.hull(a) == b));
                }
            }
        }
    }
}
