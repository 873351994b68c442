//! A job's ranks and links as heat maps.

use std::collections::BTreeMap;

use super::View;
use super::heat_map::{Axis, HeatMap, Point, Target, Words};
use crate::analysis::Bound;
use crate::base::stats::median_time;
use crate::base::text::{Phrase, Text, clip, percent, text};
use crate::base::time::Nanos;
use crate::commands::advisor::report::{JobSummary, Report};
use crate::job::{End, Link};

const MAX_JOBS: usize = 4;
const WIDTH: usize = 1024;
const MAX_RANK_COLUMNS: usize = 128;
const MAX_STEP_ROWS: usize = 32;
const MAX_CELLS_ACROSS: usize = 64;
const LAG_LIMITS: [f64; 4] = [0.01, 0.03, 0.05, 0.1];

/// A rank's time outside collectives in a step, beside that of its stage's usual rank.
#[derive(Clone, Copy)]
struct Lag {
    profile: usize,
    rank: u32,
    step: i64,
    own: Nanos,
    usual: Nanos,
    duration: Nanos,
}

impl Lag {
    fn share(&self) -> f64 {
        (self.own - self.usual).share_of(self.duration)
    }
}

pub fn heat_maps(view: View) -> Vec<HeatMap> {
    let mut maps = Vec::new();
    for job in view.report.jobs.iter().take(view.budget.of(MAX_JOBS)) {
        let (lags, is_large) = (lags(view.report, job), job.ranks.len() > MAX_RANK_COLUMNS);
        let has_steps = lags.iter().any(|lag| lag.step != lags[0].step);
        maps.extend(is_large.then(|| every_rank(view, &lags)));
        maps.extend((has_steps || !is_large).then(|| ranks_by_step(view, &lags)));
        maps.push(link_matrix(view, job));
    }
    maps.retain(|map| !map.spots.is_empty());
    maps
}

fn lags(report: &Report, job: &JobSummary) -> Vec<Lag> {
    let mut by_stage: BTreeMap<_, Vec<Lag>> = BTreeMap::new();
    for (&rank, &profile) in job.ranks.iter().zip(&job.profiles) {
        let stage = job.stages.iter().position(|ranks| ranks.binary_search(&rank).is_ok());
        for it in report.profiles[profile].counted_steps() {
            let (step, duration) = (it.id.unwrap_or(0), it.duration);
            let own = duration - it.ledger.bound_by(Bound::Communication);
            let lag = Lag { profile, rank, step, own, usual: own, duration };
            by_stage.entry((step, stage)).or_default().push(lag);
        }
    }
    let against_usual = |lags: Vec<Lag>| {
        // Of two ranks the median would lie halfway, and hide half the gap.
        let usual = match lags[..] {
            [a, b] => a.own.min(b.own),
            _ => median_time(lags.iter().map(|lag| lag.own)),
        };
        lags.into_iter().map(move |lag| Lag { usual, ..lag })
    };
    by_stage.into_values().flat_map(against_usual).collect()
}

/// A job's ranks differ, so a rank's number is label enough if the report is of that job alone.
fn target(view: View, profile: usize, rank: u32, step: Option<i64>) -> Target {
    let label = match view.report.is_of_one_workload() {
        true => format!("rank {rank}"),
        false => view.label(&view.report.profiles[profile]),
    };
    Target { profile, label, step }
}

fn lag_meaning() -> Text {
    text!(
        "The colour is how much longer a rank works than the usual rank of its stage, as a share of the step.",
        "颜色表示该 rank 在通信之外比同 stage 其他 rank 多花的时间占 step 的比例。"
    )
}

/// Says what a cell stands for, if for more than one.
fn grouping(ranks: usize) -> Text {
    let sentence = text!(
        "A cell spans {ranks} ranks, and shows the worst.",
        "每格跨 {ranks} 个 rank，显示其中最差者。"
    );
    if ranks > 1 { sentence } else { Text::default() }
}

/// A cell for each rank of a large job, in rows like the lines of a text.
fn every_rank(view: View, lags: &[Lag]) -> HeatMap {
    let mut sums: BTreeMap<u32, (Lag, usize)> = BTreeMap::new();
    for lag in lags {
        let add = |(sum, count): &mut (Lag, usize)| {
            (sum.own, sum.usual) = (sum.own + lag.own, sum.usual + lag.usual);
            (sum.duration, *count) = (sum.duration + lag.duration, *count + 1);
        };
        sums.entry(lag.rank).and_modify(add).or_insert((*lag, 1));
    }
    let per_row = MAX_CELLS_ACROSS as i64;
    let point = |(rank, sum): (u32, (Lag, usize))| {
        let column = i64::from(rank) % per_row;
        (column, i64::from(rank) - column, sum.0.share(), sum)
    };
    let points: Vec<Point<(Lag, usize)>> = sums.into_iter().map(point).collect();
    let across = Axis::new(0..per_row, MAX_CELLS_ACROSS, WIDTH);
    let down = Axis::new(points.iter().map(|it| it.1), MAX_CELLS_ACROSS, WIDTH).within(&across, 1);
    let layout = text!(
        "A rank is the number of its row plus that of its column.",
        "每格的 rank 号等于行号加列号。"
    );
    let words = Words {
        title: Phrase("Every rank, in the mean step", "全部 rank（平均 step）"),
        caption: layout.then(lag_meaning()).then(grouping(down.per_cell)),
        limits: LAG_LIMITS,
    };
    let tip = |&(Lag { profile, rank, own, usual, .. }, count): &(Lag, usize)| {
        let (own, usual) = (own.per(count), usual.per(count));
        let tip =
            text!("rank {rank}: {own}, usually {usual}", "rank {rank}：{own}，通常为 {usual}");
        (tip, target(view, profile, rank, None))
    };
    HeatMap::draw(view, words, [&across, &down], points, tip)
}

fn ranks_by_step(view: View, lags: &[Lag]) -> HeatMap {
    let across = Axis::new(lags.iter().map(|lag| lag.rank.into()), MAX_RANK_COLUMNS, WIDTH);
    let down =
        Axis::new(lags.iter().map(|lag| lag.step), MAX_STEP_ROWS, WIDTH / 2).within(&across, 2);
    let layout = text!("Ranks run across and steps down.", "横轴为 rank，纵轴为 step。");
    let words = Words {
        title: Phrase("Ranks by step", "各 rank 逐 step 对比"),
        caption: layout.then(lag_meaning()).then(grouping(across.per_cell)),
        limits: LAG_LIMITS,
    };
    let points = lags.iter().map(|lag| (lag.rank.into(), lag.step, lag.share(), *lag));
    let tip = |&Lag { profile, rank, step, own, usual, .. }: &Lag| {
        let tip = text!(
            "rank {rank}, step {step}: {own}, usually {usual}",
            "rank {rank}，step {step}：{own}，通常为 {usual}"
        );
        (tip, target(view, profile, rank, Some(step)))
    };
    HeatMap::draw(view, words, [&across, &down], points, tip)
}

fn link_matrix(view: View, job: &JobSummary) -> HeatMap {
    let point = |link| {
        let &Link { from, to: End::Rank(to), .. } = link else { return None };
        Some((i64::from(to), i64::from(from), 1.0 - link.relative_speed(), (link, to)))
    };
    let points: Vec<Point<(&Link, u32)>> = job.links.iter().filter_map(point).collect();
    let ends = points.iter().flat_map(|point| [point.0, point.1]);
    let axis = Axis::new(ends, MAX_CELLS_ACROSS, WIDTH * 5 / 8);
    let layout = text!(
        "A row is a rank, and a column the rank at the other end. The colour is how far a link's bandwidth falls short of like links; where there is no cell, none was recorded.",
        "行为本端 rank，列为对端 rank。颜色表示该链路带宽比同类链路低多少；空白处没有传输记录。"
    );
    let words = Words {
        title: Phrase("Links", "链路矩阵"),
        caption: layout.then(grouping(axis.per_cell)),
        limits: [0.1, 0.3, 0.5, 0.8],
    };
    HeatMap::draw(view, words, [&axis, &axis], points, |&(link, to)| {
        let Link { from, gb_per_s, .. } = link;
        let (transport, share) = (clip(&link.transport, 16), percent(link.relative_speed()));
        let tip = text!(
            "{from} → {to}, {transport}: {gb_per_s:.2} GB/s, {share} of the usual",
            "{from} → {to}，{transport}：{gb_per_s:.2} GB/s，为同类链路的 {share}"
        );
        let position = job.ranks.binary_search(from).unwrap_or_default();
        (tip, target(view, job.profiles[position], *from, None))
    })
}
