//! A job as grids of coloured cells. Where there are too many ranks or steps for a cell each, a
//! cell stands for several and shows the worst of them, so that one bad rank is never averaged away.

use std::collections::{BTreeMap, BTreeSet};

use super::{JobSummary, Report};
use crate::analysis::Bound;
use crate::cluster::{End, Link};
use crate::stats::median_time;
use crate::text::{Phrase, Text, percent, text};
use crate::time::Nanos;

const WIDTH: usize = 1024;
const MAX_RANK_COLUMNS: usize = 128;
const MAX_STEP_ROWS: usize = 32;
const MAX_LINK_CELLS_ACROSS: usize = 64;
const LARGEST_CELL: usize = 32;
const LABELS_PER_AXIS: usize = 16;

pub struct HeatMap {
    pub title: Phrase,
    pub caption: Phrase,
    pub legend: [&'static str; 5],
    /// In pixels, without the labels.
    pub width: usize,
    pub height: usize,
    pub cell: (usize, usize),
    /// The middle of a column or a row, and its label.
    pub columns: Vec<(usize, String)>,
    pub rows: Vec<(usize, String)>,
    pub cells: Vec<Spot>,
}

pub struct Spot {
    pub x: usize,
    pub y: usize,
    /// A position in the legend.
    pub heat: usize,
    pub tip: Text,
}

/// Sorted values, several to a cell if need be.
struct Axis {
    values: Vec<i64>,
    per_cell: usize,
    pitch: usize,
}

impl Axis {
    fn new(values: impl IntoIterator<Item = i64>, max_cells: usize, length: usize) -> Self {
        let values = Vec::from_iter(BTreeSet::from_iter(values));
        let per_cell = values.len().div_ceil(max_cells).max(1);
        let pitch = (length / values.len().div_ceil(per_cell).max(1)).min(LARGEST_CELL);
        Self { values, per_cell, pitch }
    }

    fn offset(&self, value: i64) -> usize {
        self.values.partition_point(|&other| other < value) / self.per_cell * self.pitch
    }

    fn length(&self) -> usize {
        self.values.len().div_ceil(self.per_cell) * self.pitch
    }

    fn labels(&self) -> Vec<(usize, String)> {
        let stride = self.values.len().div_ceil(self.per_cell).div_ceil(LABELS_PER_AXIS).max(1);
        let shown = self.values.iter().step_by(stride * self.per_cell);
        shown.map(|&value| (self.offset(value) + self.pitch / 2, value.to_string())).collect()
    }
}

/// A column's value, a row's value, how bad it is, and what to say of it.
type Point<T> = (i64, i64, f64, T);

impl HeatMap {
    /// `limits` are where each colour after the first begins.
    fn draw<T>(
        (title, caption, legend): (Phrase, Phrase, [&'static str; 5]),
        [across, down]: [&Axis; 2],
        limits: [f64; 4],
        points: Vec<Point<T>>,
        tip: impl Fn(&T) -> Text,
    ) -> Self {
        let mut worst: BTreeMap<(usize, usize), (f64, T)> = BTreeMap::new();
        for (column, row, badness, subject) in points {
            let place = (across.offset(column), down.offset(row));
            if worst.get(&place).is_none_or(|known| known.0 < badness) {
                worst.insert(place, (badness, subject));
            }
        }
        let spot = |((x, y), (badness, subject)): (_, (f64, T))| Spot {
            x,
            y,
            heat: limits.partition_point(|&limit| limit <= badness),
            tip: tip(&subject),
        };
        Self {
            title,
            caption,
            legend,
            width: across.length(),
            height: down.length(),
            cell: (across.pitch - 1, down.pitch - 1),
            columns: across.labels(),
            rows: down.labels(),
            cells: worst.into_iter().map(spot).collect(),
        }
    }
}

pub fn heat_maps(report: &Report) -> Vec<HeatMap> {
    let of_job = |job| [ranks_by_step(report, job), link_matrix(job)];
    report.jobs.iter().flat_map(of_job).filter(|map| !map.cells.is_empty()).collect()
}

fn ranks_by_step(report: &Report, job: &JobSummary) -> HeatMap {
    let mut alike: BTreeMap<_, Vec<(u32, Nanos, Nanos)>> = BTreeMap::new();
    for (&rank, &profile) in job.ranks.iter().zip(&job.profiles) {
        let stage = job.stages.iter().position(|ranks| ranks.binary_search(&rank).is_ok());
        for step in report.profiles[profile].counted_steps() {
            let own = step.duration - step.ledger.bound_by(Bound::Communication);
            alike.entry((step.id.unwrap_or(0), stage)).or_default().push((
                rank,
                own,
                step.duration,
            ));
        }
    }
    let mut points = Vec::new();
    for ((step, _), ranks) in alike {
        // Of two ranks the median would lie halfway, and hide half the gap.
        let usual = match ranks[..] {
            [a, b] => a.1.min(b.1),
            _ => median_time(ranks.iter().map(|rank| rank.1)),
        };
        points.extend(ranks.into_iter().map(|(rank, own, duration)| {
            (i64::from(rank), step, (own - usual).share_of(duration), (rank, step, own, usual))
        }));
    }
    let across = Axis::new(points.iter().map(|point| point.0), MAX_RANK_COLUMNS, WIDTH);
    let down = Axis::new(points.iter().map(|point| point.1), MAX_STEP_ROWS, WIDTH / 2);
    let words = (
        Phrase("Ranks by step", "各 rank 逐 step 对比"),
        Phrase(
            "Ranks run across and steps down. The colour is a rank's time outside collectives beyond that of its stage's usual rank, as a share of the step. A cell of several ranks shows the worst; point at it for the figures.",
            "横轴为 rank，纵轴为 step。颜色表示该 rank 在通信之外比同 stage 其他 rank 多花的时间占 step 的比例。一格含多个 rank 时显示最差者；鼠标悬停可查看数值。",
        ),
        ["< 1%", "1–3%", "3–5%", "5–10%", "≥ 10%"],
    );
    HeatMap::draw(
        words,
        [&across, &down],
        [0.01, 0.03, 0.05, 0.1],
        points,
        |&(rank, step, own, usual)| {
            text!(
                "rank {rank}, step {step}: {own}, usually {usual}",
                "rank {rank}，step {step}：{own}，通常为 {usual}"
            )
        },
    )
}

fn link_matrix(job: &JobSummary) -> HeatMap {
    let point = |link| {
        let &Link { from, to: End::Rank(to), .. } = link else { return None };
        Some((i64::from(to), i64::from(from), 1.0 - link.relative_speed(), (link, to)))
    };
    let points: Vec<Point<(&Link, u32)>> = job.links.iter().filter_map(point).collect();
    let ends = points.iter().flat_map(|point| [point.0, point.1]);
    let axis = Axis::new(ends, MAX_LINK_CELLS_ACROSS, WIDTH * 3 / 4);
    let words = (
        Phrase("Links", "链路矩阵"),
        Phrase(
            "A row is a rank, and a column the rank at the other end. The colour is how far a link's bandwidth falls short of like links. A cell of several links shows the worst; point at it for the figures.",
            "行为本端 rank，列为对端 rank。颜色表示该链路带宽比同类链路低多少。一格含多条链路时显示最差者；鼠标悬停可查看数值。",
        ),
        ["< 10%", "10–30%", "30–50%", "50–80%", "≥ 80%"],
    );
    HeatMap::draw(words, [&axis, &axis], [0.1, 0.3, 0.5, 0.8], points, |&(link, to)| {
        let (Link { from, transport, gb_per_s, .. }, share) =
            (link, percent(link.relative_speed()));
        text!(
            "{from} → {to}, {transport}: {gb_per_s:.2} GB/s, {share} of the usual",
            "{from} → {to}，{transport}：{gb_per_s:.2} GB/s，为同类链路的 {share}"
        )
    })
}
