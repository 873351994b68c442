//! The gate: how much a figure may grow. A limit passes only if its figure was judged.

use std::fmt;

use serde::{Serialize, Serializer};
use wildmatch::WildMatch;

use super::batches;
use super::comparability::sides_where;
use super::ranks::RankPair;
use super::waterfall::Shift;
use super::{Comparison, Snapshot};
use crate::base::stats::{median_time, quantile, ratio, round_to};
use crate::base::text::{Phrase, Text, byte_size, text};
use crate::base::time::Nanos;

#[derive(Clone, Debug, PartialEq)]
pub enum Figure {
    /// The median and the mean step.
    Step,
    Mean,
    P99,
    Memory,
    /// The time per step of the kernels whose name or type matches.
    Kernel(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, schemars::JsonSchema)]
pub struct Limit {
    /// `step`, `mean`, `p99`, `memory`, or `kernel:` and a pattern.
    #[schemars(with = "String")]
    pub what: Figure,
    #[serde(rename = "limit_share")]
    pub share: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LimitStatus {
    Passed,
    Exceeded,
    Unjudged,
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct LimitResult {
    #[serde(flatten)]
    pub limit: Limit,
    pub status: LimitStatus,
    /// In µs, or in bytes of memory. The figures are of the rank and the steps where it grew most.
    pub base: Option<f64>,
    pub comparison: Option<f64>,
    pub change_share: Option<f64>,
    pub rank: Option<u32>,
    pub summary: Text,
}

/// One value of a figure on both sides.
struct Reading {
    name: Text,
    /// Which steps it is of, if not of all.
    steps: Option<Text>,
    values: [f64; 2],
    share: f64,
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Step => f.write_str("step"),
            Self::Mean => f.write_str("mean"),
            Self::P99 => f.write_str("p99"),
            Self::Memory => f.write_str("memory"),
            Self::Kernel(pattern) => write!(f, "kernel:{pattern}"),
        }
    }
}

impl Serialize for Figure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Limit {
    fn percent(&self) -> f64 {
        round_to(100.0 * self.share, 6)
    }

    /// As it is written on the command line.
    pub fn flag(&self) -> String {
        match &self.what {
            Figure::Step => format!("--max-regression {}%", self.percent()),
            what => format!("--limit {what}={}%", self.percent()),
        }
    }

    /// Every pair of ranks must pass.
    pub fn check(&self, comparison: &Comparison, sides: [&[Snapshot]; 2]) -> LimitResult {
        let is_of_steps = matches!(self.what, Figure::Step | Figure::Mean | Figure::P99);
        let mut doubt = comparison.missing.first().cloned();
        let mut worst: Option<(&RankPair, Reading)> = None;
        for pair in &comparison.ranks {
            if let Some(obstacle) = pair.obstacles.first().filter(|_| self.what != Figure::Memory) {
                doubt.get_or_insert_with(|| obstacle.clone());
                continue;
            }
            let unpaired = pair.unpaired.iter().filter(|_| self.what != Figure::Memory);
            doubt = doubt
                .or(unpaired.chain(pair.doubts.iter().filter(|_| is_of_steps)).next().cloned());
            match self.readings(pair, [0, 1].map(|side| &sides[side][pair.positions[side]])) {
                Ok(readings) => {
                    let own = readings.into_iter().map(|reading| (pair, reading));
                    worst = own.chain(worst).max_by(|a, b| a.1.share.total_cmp(&b.1.share));
                }
                Err(reason) => doubt = doubt.or(Some(reason)),
            }
        }
        // Damaged inputs give figures, but not ones to rely on.
        let worst = worst.filter(|_| !comparison.partial);
        let (status, summary) = match (&worst, doubt) {
            (Some((pair, reading)), _) if reading.share > self.share => {
                (LimitStatus::Exceeded, self.sentence(reading, pair, comparison))
            }
            (Some((pair, reading)), None) => {
                (LimitStatus::Passed, self.sentence(reading, pair, comparison))
            }
            (_, doubt) => {
                let opening = Text::new("The result is inconclusive.", "无法判定。");
                (LimitStatus::Unjudged, opening.then(doubt.unwrap_or_else(|| self.no_match())))
            }
        };
        let value = |side: usize| worst.as_ref().map(|(_, it)| round_to(it.values[side], 3));
        LimitResult {
            limit: self.clone(),
            status,
            base: value(0),
            comparison: value(1),
            change_share: worst.as_ref().map(|(_, reading)| round_to(reading.share, 6)),
            rank: worst.as_ref().and_then(|(pair, _)| pair.rank),
            summary,
        }
    }

    /// None at all if no kernel matches on this rank, as on a pipeline stage that has no such layer.
    fn readings(&self, pair: &RankPair, sides: [&Snapshot; 2]) -> Result<Vec<Reading>, Text> {
        type Of = fn(&[Nanos]) -> Nanos;
        let median: (_, Of) = (Phrase("The median step", "step 耗时中位数"), |times| {
            median_time(times.iter().copied())
        });
        let mean: (_, Of) = (Phrase("The mean step", "step 平均耗时"), |times| {
            times.iter().copied().sum::<Nanos>().per(times.len())
        });
        let p99: (_, Of) =
            (Phrase("The 99th percentile of the step", "step 耗时的 P99"), |times| {
                let mut times: Vec<f64> = times.iter().map(|it| it.micros()).collect();
                times.sort_by(f64::total_cmp);
                Nanos::from_micros(quantile(&times, 0.99))
            });
        let figures = match &self.what {
            Figure::Step => vec![mean, median],
            Figure::Mean => vec![mean],
            Figure::P99 => vec![p99],
            Figure::Memory => return memory(sides),
            Figure::Kernel(pattern) => return kernels(pattern, pair, sides),
        };
        let mut readings = Vec::new();
        for change in pair.set_aside.iter().filter(|change| change.change_share > 0.0) {
            let name = match change.is_same_work {
                true => Phrase("The kernel time that is set aside", "未计入部分的 kernel 耗时"),
                false => Phrase(
                    "The time of all steps with the kernels that are set aside",
                    "各 step 与未计入部分的 kernel 的总耗时",
                ),
            };
            let why = Some(change.reason.label().into());
            readings.push(Reading::of_times(name.into(), why, change.judged));
        }
        // A server has many sizes with few steps each, which are judged together.
        let groups =
            pair.groups.iter().filter(|it| pair.kinds.is_empty() || batches::stands_out(it));
        let groups = groups.map(|group| {
            let times = group
                .members(sides)
                .map(|steps| Vec::from_iter(steps.iter().map(|it| it.duration)));
            ((pair.groups.len() > 1).then(|| group.label(sides[1].summary())), times)
        });
        let kinds = pair.kinds.iter().map(|it| (Some(it.kind.label().into()), it.times.clone()));
        for (steps, times) in kinds.chain(groups) {
            let read = |&(name, of): &(Phrase, Of)| {
                Reading::of_times(
                    name.into(),
                    steps.clone(),
                    Shift::new(times.each_ref().map(|it| of(it))),
                )
            };
            readings.extend(figures.iter().map(read));
        }
        Ok(readings)
    }

    fn no_match(&self) -> Text {
        let what = &self.what;
        text!(
            "No kernel in the steps matches {what}; the sheet KernelCompare lists their types.",
            "step 中没有与 {what} 匹配的 kernel；各 kernel 类型见 KernelCompare 工作表。"
        )
    }

    fn sentence(&self, reading: &Reading, pair: &RankPair, comparison: &Comparison) -> Text {
        let is_memory = self.what == Figure::Memory;
        let [base, new] = reading.values.map(|value| match is_memory {
            true => byte_size(value as u64),
            false => Nanos::from_micros(value).to_string(),
        });
        let whose = (comparison.ranks.len() > 1).then(|| Text::verbatim(&pair.name));
        let place = whose
            .into_iter()
            .chain(reading.steps.clone())
            .reduce(|rank, steps| text!("{rank}, {steps}", "{rank}，{steps}", rank, steps));
        let place =
            place.map(|place| text!(" ({place})", "（{place}）", place)).unwrap_or_default();
        let (name, limit, exact) = (&reading.name, self.percent(), 100.0 * reading.share);
        // As many decimals as it takes to tell the change from the limit.
        let decimals = (2..7).find(|&it| (round_to(exact, it) > limit) == (exact > limit));
        let share = format!("{:.*}%", decimals.unwrap_or(7) as usize, exact.abs());
        if reading.share == 0.0 {
            return text!(
                "{name}{place} stayed at {base}.",
                "{name}{place}仍为 {base}。",
                name,
                place
            );
        }
        let change = match (is_memory, reading.share > 0.0) {
            (true, true) => text!("{share} larger", "增加了 {share}"),
            (true, false) => text!("{share} smaller", "减少了 {share}"),
            (false, true) => text!("{share} slower", "增加了 {share}"),
            (false, false) => text!("{share} faster", "减少了 {share}"),
        };
        text!(
            "{name}{place} is {change}, from {base} to {new}, and the limit is {limit}%.",
            "{name}{place}：从 {base} 变为 {new}，{change}，上限为 {limit}%。",
            name,
            place,
            change
        )
    }
}

impl LimitResult {
    /// The flag and the status, then the figures.
    pub fn line(&self) -> Text {
        let (flag, summary) = (self.limit.flag(), &self.summary);
        let status = Text::from(match self.status {
            LimitStatus::Passed => Phrase("passed", "通过"),
            LimitStatus::Exceeded => Phrase("exceeded", "超限"),
            LimitStatus::Unjudged => Phrase("not passed", "未通过"),
        });
        text!("{flag}: {status}. {summary}", "{flag}：{status}。{summary}", status, summary)
    }
}

impl Reading {
    fn new(name: Text, steps: Option<Text>, values: [f64; 2]) -> Self {
        // Rounded, so that a change of just the limit passes.
        Self { name, steps, values, share: round_to(ratio(values[1] - values[0], values[0]), 9) }
    }

    fn of_times(name: Text, steps: Option<Text>, shift: Shift) -> Self {
        Self::new(name, steps, [shift.base, shift.new].map(Nanos::micros))
    }
}

fn memory(sides: [&Snapshot; 2]) -> Result<Vec<Reading>, Text> {
    let peaks = sides.map(|side| side.totals.peak_memory.unwrap_or_default());
    if let Some(side) = sides_where(peaks.map(|[allocated, _]| allocated == 0)) {
        return Err(text!(
            "There are no memory records on {side}: set profile_memory=True.",
            "{side}没有内存记录：请设置 profile_memory=True。",
            side
        ));
    }
    let names = [
        Phrase("The peak of allocated memory", "已分配内存峰值"),
        Phrase("The peak of reserved memory", "预留内存峰值"),
    ];
    let read =
        |kind: usize| Reading::new(names[kind].into(), None, peaks.map(|it| it[kind] as f64));
    Ok(vec![read(1), read(0)])
}

/// Each group of steps weighs the same on both sides, so that another mix of steps is no change.
fn kernels(pattern: &str, pair: &RankPair, sides: [&Snapshot; 2]) -> Result<Vec<Reading>, Text> {
    let glob = WildMatch::new(&pattern.to_lowercase());
    let matches = |name: &str| !name.is_empty() && glob.matches(&name.to_lowercase());
    let has_groups = sides.iter().all(|side| !side.totals.kernel_times.is_empty());
    let times = [0, 1].map(|side| {
        let totals = &sides[side].totals;
        if !has_groups {
            let matched = totals.kernels.iter().filter(|kernel| matches(&kernel.name));
            let time: Nanos = matched.map(|kernel| kernel.durations.total).sum();
            return ratio(time.micros(), totals.steps as f64);
        }
        let mut by_group = vec![Nanos::ZERO; sides[side].summary().step_groups.len()];
        let matched =
            totals.kernel_times.iter().filter(|it| matches(&it.name) || matches(&it.op_type));
        for kernel in matched {
            by_group.get_mut(kernel.group).into_iter().for_each(|time| *time += kernel.time);
        }
        let weighed = pair.groups.iter().map(|group| {
            let time: Nanos =
                group.merged[side].iter().filter_map(|&it| by_group.get(it)).copied().sum();
            let counts = [group.base_count, group.count].map(|count| count as f64);
            (counts[1] * ratio(time.micros(), counts[side]), counts[1])
        });
        let (time, steps) = weighed.fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        ratio(time, steps)
    });
    match sides_where(times.map(|time| time == 0.0)) {
        Some(_) if times == [0.0; 2] => Ok(Vec::new()),
        Some(side) => Err(text!(
            "No kernel on {side} matches {pattern}.",
            "{side}没有与 {pattern} 匹配的 kernel。",
            side
        )),
        None => {
            let name = text!("The time per step in {pattern}", "{pattern} 在每个 step 中的耗时");
            Ok(vec![Reading::new(name, None, times)])
        }
    }
}
