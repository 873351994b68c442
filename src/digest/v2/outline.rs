//! An outline on disk: tables of whole numbers, a column after another, with times in nanoseconds.
//! Node numbers are stored as differences, which repeat from step to step and so pack well.

use serde::{Deserialize, Serialize};

use crate::analysis::Bound;
use crate::analysis::replay::{self, Call, Fixes, Layer, NodeId, Pause, Run, Segment, StepEnd};
use crate::base::time::{Nanos, Span, Timestamp};
use crate::base::wire::Wire;

#[derive(Serialize, Deserialize)]
pub struct Outline {
    anchors: u32,
    /// `to`, `to` less `from`, slack, computing, on the host, pausing, idle beyond that, step, work.
    segments: Table<9>,
    /// Collective, arrival, wait.
    calls: Table<3>,
    /// Node, start, length.
    pauses: Table<3>,
    /// Node, set of fixes, time, whether it is a kernel's.
    layers: Table<4>,
    /// Node, duration, whether it counts, the host's work.
    steps: Table<4>,
    step_ids: Vec<Option<i64>>,
    /// The host's start and end, and the device's start.
    bounds: [NodeId; 3],
    lead_gained: i64,
    ends_in_wait: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Table<const N: usize>(Vec<Vec<i64>>);

impl<const N: usize> Table<N> {
    /// The first `rising` columns are stored as differences.
    fn of(rows: impl Iterator<Item = [i64; N]>, rising: usize) -> Self {
        let (mut columns, mut last) = (vec![Vec::new(); N], [0; N]);
        for row in rows {
            (0..N)
                .for_each(|at| columns[at].push(row[at] - if at < rising { last[at] } else { 0 }));
            last = row;
        }
        Self(columns)
    }

    fn rows(&self, rising: usize) -> impl Iterator<Item = [i64; N]> {
        let count = (0..N).map(|at| self.0.get(at).map_or(0, Vec::len)).min().unwrap_or(0);
        let mut last = [0_i64; N];
        (0..count).map(move |row| {
            let carried = |at: usize| if at < rising { last[at] } else { 0 };
            last = std::array::from_fn(|at| self.0[at][row].wrapping_add(carried(at)));
            last
        })
    }
}

impl Wire<replay::Outline> for Outline {
    fn store(outline: replay::Outline) -> Self {
        let replay::Outline { anchors, segments, calls, pauses, host_work, fixes, run } = outline;
        let segments = segments.iter().map(|it| {
            let [to, from] = [it.to, it.from].map(i64::from);
            let times = [it.slack, it.computing, it.on_host, it.pausing, it.idle - it.pausing];
            let [slack, computing, on_host, pausing, idle] = times.map(|time| time.0);
            [
                to,
                to - from,
                slack,
                computing,
                on_host,
                pausing,
                idle,
                it.step.into(),
                it.work.into(),
            ]
        });
        let calls = calls.iter().map(|it| [it.collective.into(), it.arrival.into(), it.wait.0]);
        let pauses =
            pauses.iter().map(|it| [it.node.into(), it.span.start.0, it.span.duration().0]);
        let layers = fixes.0.iter().map(|it| {
            [it.node.into(), it.fixes as i64, it.time.0, (it.kind == Bound::Compute).into()]
        });
        let steps = run
            .steps
            .iter()
            .zip(host_work)
            .map(|(it, work)| [it.node.into(), it.duration.0, it.counts.into(), work.0]);
        Self {
            anchors,
            segments: Table::of(segments, 1),
            calls: Table::of(calls, 2),
            pauses: Table::of(pauses, 1),
            layers: Table::of(layers, 1),
            steps: Table::of(steps, 1),
            step_ids: run.steps.iter().map(|step| step.id).collect(),
            bounds: [run.host_start, run.host_end, run.device_start],
            lead_gained: run.lead_gained.0,
            ends_in_wait: run.ends_in_wait,
        }
    }

    fn load(self) -> replay::Outline {
        let segment = |[to, back, slack, computing, on_host, pausing, idle, step, work]: [i64;
                           9]| Segment {
            to: to as NodeId,
            from: to.wrapping_sub(back) as NodeId,
            slack: Nanos(slack),
            computing: Nanos(computing),
            on_host: Nanos(on_host),
            pausing: Nanos(pausing),
            idle: Nanos(idle) + Nanos(pausing),
            step: step as u32,
            work: work as u16,
        };
        let call = |[collective, arrival, wait]: [i64; 3]| Call {
            collective: collective as u32,
            arrival: arrival as NodeId,
            wait: Nanos(wait),
        };
        let pause = |[node, start, length]: [i64; 3]| Pause {
            node: node as NodeId,
            span: Span::at(Timestamp(start), Nanos(length)),
        };
        let layer = |[node, fixes, time, computes]: [i64; 4]| Layer {
            node: node as NodeId,
            fixes: fixes as u64,
            time: Nanos(time),
            kind: if computes == 1 { Bound::Compute } else { Bound::Host },
        };
        let step = |([node, duration, counts, _], &id): ([i64; 4], &Option<i64>)| StepEnd {
            node: node as NodeId,
            id,
            duration: Nanos(duration),
            counts: counts == 1,
        };
        let [host_start, host_end, device_start] = self.bounds;
        replay::Outline {
            anchors: self.anchors,
            segments: self.segments.rows(1).map(segment).collect(),
            calls: self.calls.rows(2).map(call).collect(),
            pauses: self.pauses.rows(1).map(pause).collect(),
            host_work: self.steps.rows(1).map(|[.., work]| Nanos(work)).collect(),
            fixes: Fixes(self.layers.rows(1).map(layer).collect()),
            run: Run {
                host_start,
                host_end,
                device_start,
                steps: self.steps.rows(1).zip(&self.step_ids).map(step).collect(),
                lead_gained: Nanos(self.lead_gained),
                ends_in_wait: self.ends_in_wait,
            },
        }
    }
}
