//! The data behind the page's timeline, small enough for a browser however long the kernel ran.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::simulator::analysis::timeline::{Lane, Piece, Timeline};
use crate::simulator::model::Ticks;
use crate::simulator::pipe::Pipe;

/// A series with more pieces than this is summed over as many equal stretches of time.
const MOST_PIECES: usize = 10_000;

#[derive(Serialize)]
pub struct Chart {
    start: Ticks,
    span: Ticks,
    /// Whether any series was summed.
    pub coarse: bool,
    labels: Vec<String>,
    rows: Vec<Row>,
}

/// Each series is flat triples: ticks since the end of the piece before, length, and label.
#[derive(Serialize)]
struct Row {
    pipe: Pipe,
    work: Vec<Ticks>,
    stall: Vec<Ticks>,
    barrier: Vec<Ticks>,
}

impl Chart {
    pub fn of(timeline: &Timeline) -> Self {
        let (start, span) = (timeline.window.start.0, timeline.window.duration().0);
        let (mut labels, mut label_of_site, mut coarse) = (Vec::new(), BTreeMap::new(), false);
        let mut series = |pieces: &[Piece]| {
            let mut drawn =
                Vec::from_iter(pieces.iter().map(|p| (p.span.start.0 - start, p.ticks(), p.index)));
            if pieces.len() > MOST_PIECES {
                (drawn, coarse) = (summed(&drawn, span / MOST_PIECES as Ticks + 1), true);
            }
            let (mut flat, mut end) = (Vec::new(), 0);
            for (from, length, index) in drawn {
                let label =
                    *label_of_site.entry(timeline.instruction(index).site).or_insert_with(|| {
                        labels.push(timeline.place(index).label());
                        labels.len() as Ticks - 1
                    });
                flat.extend([from - end, length, label]);
                end = from + length;
            }
            flat
        };
        let row = |lane: &Lane| Row {
            pipe: lane.pipe,
            work: series(&lane.work),
            stall: series(&lane.stalls),
            barrier: series(&lane.barriers),
        };
        let rows = timeline.physical_lanes().map(row).collect();
        Self { start, span, coarse, labels, rows }
    }
}

/// One piece for the pieces that start in each stretch of `width` ticks. It starts with the first
/// of them, is as long as all together, and is named after the longest.
fn summed(pieces: &[(Ticks, Ticks, usize)], width: Ticks) -> Vec<(Ticks, Ticks, usize)> {
    let stretches = pieces.chunk_by(|a, b| a.0 / width == b.0 / width);
    let sum = |stretch: &[(Ticks, Ticks, usize)]| {
        let longest = stretch.iter().max_by_key(|piece| piece.1)?;
        Some((stretch[0].0, stretch.iter().map(|piece| piece.1).sum(), longest.2))
    };
    stretches.filter_map(sum).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summing_keeps_every_tick() {
        let pieces = [(0, 2, 0), (4, 3, 1), (9, 1, 2), (25, 30, 3)];
        assert_eq!(summed(&pieces, 10), [(0, 6, 1), (25, 30, 3)]);
    }
}
