//! `mstx_sum`: how long the program's marked stretches take, on the host and on the device.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::marks::{Mark, Nesting, marks};
use super::profiles::{Profiles, Rank};
use super::spread::Spread;
use super::{Need, RecipeOutput};
use crate::base::stats::ratio;
use crate::base::table::{Cell, Table, row};
use crate::base::text::{Phrase, Text, clip, counted, text};
use crate::base::time::Nanos;
use crate::commands::cluster::destination::{Export, TimeUnit};
use crate::commands::cluster::preview::{Column, NAME, Preview, RANK, STEP, Unit};
use crate::model::Warning;

const NEED: Need = Need(
    Phrase(
        "mstx ranges, or marks named NAME_start and NAME_stop",
        "mstx range 或成对的 _start、_stop 打点",
    ),
    Phrase(
        "mark the code with torch_npu.npu.mstx, and profile with mstx=True",
        "请用 torch_npu.npu.mstx 在代码中打点，并在采集时设置 mstx=True",
    ),
);
/// Each with its table and its file.
const LAYERS: [(&str, &str, &str); 3] = [
    ("Framework", "MSTXAllFrameworkStats", "all_fwk_stats.csv"),
    ("Cann", "MSTXAllCannStats", "all_cann_stats.csv"),
    ("Device", "MSTXAllDeviceStats", "all_device_stats.csv"),
];
const CANN: usize = 1;
const SHOWN: [Column; 6] = [
    Column("Name", Unit::Plain, NAME),
    Column("Rank", Unit::Plain, RANK),
    Column("StepId", Unit::Plain, STEP),
    Column("FrameworkDurationNs", Unit::Ns, Phrase("framework", "框架侧")),
    Column("CannDurationNs", Unit::Ns, Phrase("CANN", "CANN 侧")),
    Column("DeviceDurationNs", Unit::Ns, Phrase("device", "设备侧")),
];

struct Stretch {
    name: String,
    step: i64,
    /// By layer.
    times: [Option<Nanos>; 3],
}

pub fn run(profiles: &mut Profiles) -> Result<RecipeOutput> {
    let parts = profiles.read(stretches)?.parts;
    let unpaired = parts.iter().find(|(_, part)| !part.1.is_empty());
    if let Some((rank, (_, names))) = unpaired {
        let list = clip(&names.join(", "), 200);
        profiles.warnings.push(Warning::note(profiles.request.path, text!(
            "marks without their _start or _stop are left out, such as these of rank {rank}: {list}",
            "缺少对应 _start 或 _stop 的打点已被忽略，例如 rank {rank} 上的：{list}"
        )));
    }
    profiles.require(&parts, |part| !part.0.is_empty(), &NEED)?;

    let mut lines = Vec::new();
    for (&rank, (stretches, _)) in &parts {
        let totals = [0, 1, 2].map(|layer| stretches.iter().filter_map(|it| it.times[layer]).sum());
        lines.extend(stretches.iter().map(|it| {
            let shares = [0, 1, 2].map(|at| Some(100.0 * it.times[at]?.share_of(totals[at])));
            (rank, it, shares)
        }));
    }
    lines.sort_by(|a, b| b.2[CANN].unwrap_or(0.0).total_cmp(&a.2[CANN].unwrap_or(0.0)));
    let columns =
        LAYERS.map(|it| [format!("{}DurationNs", it.0), format!("{}DurationRatio(%)", it.0)]);
    // The Python tool's database has its row numbers, and its CSV file has not.
    let index = (profiles.export == Export::Db).then_some("index");
    let headers =
        index.into_iter().chain(["Name"]).chain(columns.iter().flatten().map(String::as_str));
    let mut table = Table::new(headers.chain(["Rank", "StepId"]));
    let mut by_name: BTreeMap<(i64, &str), Vec<(u32, &Stretch)>> = BTreeMap::new();
    for (number, &(rank, stretch, shares)) in lines.iter().enumerate() {
        let figures =
            (0..3).flat_map(|at| row![stretch.times[at].map(|it| it.0 as f64), shares[at]]);
        let head = index.map(|_| Cell::from(number)).into_iter().chain(row![&*stretch.name]);
        table.push(head.chain(figures).chain(row![rank, stretch.step]));
        by_name.entry((stretch.step, &stretch.name)).or_default().push((rank, stretch));
    }

    let summary = summary(&Vec::from_iter(lines.iter().map(|it| (it.0, it.1))));
    let preview = Preview::largest_rows(&table, "CannDurationNs", &SHOWN);
    let mut output =
        RecipeOutput::new(summary, preview).table("MSTXMarkStats", "mark_stats.csv", table);
    for (layer, (_, name, file)) in LAYERS.into_iter().enumerate() {
        output = output.table(name, file, statistics(&by_name, layer));
    }
    Ok(RecipeOutput { unit: TimeUnit::Millis, ..output })
}

/// Also the names of the marks that have no partner.
fn stretches(rank: &Rank) -> (Vec<Stretch>, Vec<String>) {
    let step_of = |mark: &Mark| rank.step_at(mark.in_program(rank.profile).start);
    let mut all = marks(rank.profile);
    all.retain(|mark| rank.keeps(step_of(mark)));
    let (instants, ranges): (Vec<Mark>, Vec<Mark>) =
        all.into_iter().partition(|it| it.host.is_empty());
    // Steps that the program did not number may be counted differently on each rank.
    let is_numbered = rank.step.is_some() || !rank.analysis.steps.all.iter().any(|it| it.inferred);
    let stretch = |name: &str, first: &Mark, times| {
        let step = step_of(first).filter(|_| is_numbered).unwrap_or(0);
        Stretch { name: name.to_owned(), step, times }
    };
    let (mut found, mut unpaired) = (Vec::new(), Vec::new());
    let mut open: BTreeMap<(u64, &str), Vec<&Mark>> = BTreeMap::new();
    for mark in &instants {
        if let Some(name) = mark.name.strip_suffix("_start") {
            open.entry((mark.thread, name)).or_default().push(mark);
        } else if let Some(name) = mark.name.strip_suffix("_stop") {
            let Some(start) = open.get_mut(&(mark.thread, name)).and_then(Vec::pop) else {
                unpaired.push(mark.name.to_owned());
                continue;
            };
            let [from, to] = [start, mark].map(|it| {
                let at = it.host.start;
                [it.called_at(rank.profile, at), Some(at), it.device.map(|it| it.span.start)]
            });
            found.push(stretch(name, start, [0, 1, 2].map(|at| Some(to[at]? - from[at]?))));
        }
    }
    unpaired.extend(open.into_values().flatten().map(|mark| mark.name.to_owned()));
    for (range, path) in ranges.iter().zip(paths(&ranges)) {
        let [start, end] =
            [range.host.start, range.host.end].map(|at| range.called_at(rank.profile, at));
        let called = start.zip(end).map(|(start, end)| end - start);
        let on_device = range.device.map(|it| it.span.duration());
        found.push(stretch(&path, range, [called, Some(range.host.duration()), on_device]));
    }
    number_repeats(&mut found);
    (found, unpaired)
}

/// `outer::inner`, among the ranges of one thread.
fn paths(ranges: &[Mark]) -> Vec<String> {
    let mut paths = Vec::from_iter(ranges.iter().map(|range| range.name.to_owned()));
    let mut by_thread: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
    (0..ranges.len()).for_each(|at| by_thread.entry(ranges[at].thread).or_default().push(at));
    for own in by_thread.into_values() {
        let nesting = Nesting::of(own.iter().map(|&at| ranges[at].host));
        for (&at, parent) in own.iter().zip(nesting.parents) {
            parent.inspect(|&parent| paths[at] = format!("{}::{}", paths[own[parent]], paths[at]));
        }
    }
    paths
}

/// The calls of one name in a step are told apart, so that each is compared across the ranks.
fn number_repeats(stretches: &mut [Stretch]) {
    let mut calls: FxHashMap<(i64, String), Vec<usize>> = FxHashMap::default();
    for (at, stretch) in stretches.iter().enumerate() {
        calls.entry((stretch.step, stretch.name.clone())).or_default().push(at);
    }
    for repeats in calls.into_values().filter(|it| it.len() > 1) {
        repeats
            .into_iter()
            .zip(0..)
            .for_each(|(at, number)| stretches[at].name += &format!("_{number}"));
    }
}

/// By step, the name whose longest call stands out most comes first.
fn statistics(by_name: &BTreeMap<(i64, &str), Vec<(u32, &Stretch)>>, layer: usize) -> Table {
    let mut lines = Vec::new();
    for (&(step, name), calls) in by_name {
        let times = calls.iter().filter_map(|&(rank, it)| Some((it.times[layer]?, rank)));
        let (least, most) = (times.clone().min(), times.clone().rev().max_by_key(|it| it.0));
        let Some(((_, least), (_, most))) = least.zip(most) else { continue };
        let Spread { count, sum, mean, deviation, marks: [min, q1, median, q3, max] } =
            Spread::of(times.map(|it| it.0.0));
        let dispersion = 100.0 * ratio(max - q3, sum);
        let cells = row![
            name, count, mean, deviation, min, least, q1, median, q3, max, most, sum, dispersion,
            step
        ];
        lines.push((step, dispersion, cells));
    }
    lines.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    let mut table = Table::new(
        "Name Count MeanNs StdNs MinNs MinRank Q1Ns MedianNs Q3Ns MaxNs MaxRank SumNs Dispersion(%) StepId".split(' '),
    );
    table.rows.extend(lines.into_iter().map(|line| line.2));
    table
}

fn summary(stretches: &[(u32, &Stretch)]) -> Text {
    let count = stretches.len();
    let calls = counted(count, "marked call");
    let longest = |layer: usize| {
        let times =
            stretches.iter().filter_map(|&(rank, it)| Some((it.times[layer]?, rank, &it.name)));
        times.rev().max_by_key(|it| it.0)
    };
    let on_host = longest(CANN).map(|(time, rank, name)| {
        text!(
            "Of {calls}, the longest on the host is {name}: {time} on rank {rank}.",
            "共 {count} 段打点，Host 侧最长的是 rank {rank} 上的 {name}：{time}。"
        )
    });
    let on_device = longest(2).map(|(time, rank, name)| {
        text!(
            "On the device it is {name}: {time} on rank {rank}.",
            "设备侧最长的是 rank {rank} 上的 {name}：{time}。"
        )
    });
    on_host.unwrap_or_default().then(on_device.unwrap_or_default())
}
