//! `operator_mfu`: the share of the chip's peak that each product reaches, by kernel and by module.

use std::collections::BTreeMap;

use anyhow::Result;

use super::marks::marks;
use super::modules::{self, Line};
use super::placement::Placement;
use super::profiles::{Profiles, Rank};
use super::{Need, RecipeOutput};
use crate::analysis::{Figure, KernelShape, KernelShapes, tensors};
use crate::base::stats::{ratio, round_to};
use crate::base::table::{Cell, Table, row};
use crate::base::text::{Phrase, Text, percent, text};
use crate::base::time::Nanos;
use crate::commands::cluster::Export;
use crate::commands::cluster::preview::{CALLS, Column, Preview, RANK, TOTAL, Unit};
use crate::model::{Core, TaskId};

const NEED: Need = Need(
    Phrase("products with FLOPs or shapes", "带 FLOPs 或 shape 的矩阵类 kernel"),
    Phrase(
        "profile at Level1 with record_shapes=True, or with with_flops=True and mstx=True",
        "请以 Level1 采集并设置 record_shapes=True，或同时设置 with_flops=True 和 mstx=True",
    ),
);
/// In a workbook, and in the database.
const KERNEL_HEADERS: [(&str, &str); 13] = [
    ("Rank ID", "rank_id"),
    ("Op Name", "op_name"),
    ("Kernel Name", "kernel_name"),
    ("Kernel Start(ns)", "kernel_start(ns)"),
    ("Kernel End(ns)", "kernel_end(ns)"),
    ("Kernel Duration(ns)", "kernel_duration(ns)"),
    ("MFU", "mfu"),
    ("actual_tflops", "actual_tflops"),
    ("chip_peak_tflops", "chip_peak_tflops"),
    ("flops", "flops"),
    ("flops_op_name", "flops_op_name"),
    ("input_shapes", "input_shapes"),
    ("output_shapes", "output_shapes"),
];
const MODULE_HEADERS: &str = "rank_id parent_module module op_name kernel_list total_kernel_duration(ns) avg_kernel_duration(ns) op_count avg_mfu";
const SHOWN: [Column; 6] = [
    Column("name", Unit::Plain, Phrase("kernel", "kernel")),
    Column("rank", Unit::Plain, RANK),
    Column("calls", Unit::Plain, CALLS),
    Column("time", Unit::Ns, TOTAL),
    Column("tflops", Unit::Plain, Phrase("TFLOP/s", "TFLOP/s")),
    Column("mfu", Unit::Share, Phrase("MFU", "MFU")),
];

/// Of one kernel.
struct Rate {
    flops: f64,
    time: Nanos,
    peak: Option<Figure>,
    /// The operator that the FLOPs are those of.
    source: String,
}

/// By position in the profile.
type Rates = BTreeMap<usize, Rate>;

/// Several rates together.
#[derive(Clone, Copy, Default)]
struct Sum {
    calls: usize,
    flops: f64,
    time: Nanos,
    /// The time of those whose peak is known, and the ns that they would take at that peak.
    rated: Nanos,
    at_peak: f64,
    peak_may_be_higher: bool,
}

struct Part {
    kernels: Vec<Vec<Cell>>,
    modules: Vec<Vec<Cell>>,
    by_type: BTreeMap<String, Sum>,
    total: Sum,
    is_recorded: bool,
}

pub fn run(profiles: &mut Profiles) -> Result<RecipeOutput> {
    let mut parts = profiles.read(part)?.parts;
    profiles.require(&parts, |part| !part.kernels.is_empty(), &NEED)?;
    parts.retain(|_, part| !part.kernels.is_empty());
    let mut shown = Table::new(SHOWN.map(|it| it.0));
    for (&rank, part) in &parts {
        for (name, sum) in &part.by_type {
            shown.push(row![
                &**name,
                rank,
                sum.calls,
                sum.time.0,
                format!("{:.1}", sum.tflops()),
                sum.mfu()
            ]);
        }
    }
    let output = RecipeOutput::new(summary(&parts), Preview::largest_rows(&shown, "time", &SHOWN));
    let (kernels, modules): (BTreeMap<_, _>, BTreeMap<_, _>) =
        parts.into_iter().map(|(rank, it)| ((rank, it.kernels), (rank, it.modules))).unzip();
    if profiles.export == Export::Text {
        let headers = [&["Rank ID"], &modules::HEADERS.map(|it| it.0)[..], &["Avg MFU"]].concat();
        let output =
            output.workbooks("operator_mfu_kernel", &KERNEL_HEADERS.map(|it| it.0), kernels);
        return Ok(output.workbooks("operator_mfu_module", &headers, modules));
    }
    let rows = |by_rank: BTreeMap<u32, Vec<Vec<Cell>>>| by_rank.into_values().flatten().collect();
    let kernels = Table { rows: rows(kernels), ..Table::new(KERNEL_HEADERS.map(|it| it.1)) };
    let modules = Table { rows: rows(modules), ..Table::new(MODULE_HEADERS.split(' ')) };
    let output = output.table("OperatorMFU", "operator_mfu_kernel.csv", kernels);
    Ok(output.table("ModuleMFU", "operator_mfu_module.csv", modules))
}

fn part(rank: &Rank) -> Part {
    let (profile, id) = (rank.profile, rank.profile.info.rank);
    let shapes = KernelShapes::of(profile, rank.kernels(), rank.config);
    let recorded = recorded_rates(rank, &shapes);
    let is_recorded = !recorded.is_empty();
    let rates = if is_recorded { recorded } else { rates_of_shapes(rank, &shapes) };
    let (mut kernels, mut by_type, mut total) =
        (Vec::new(), BTreeMap::<_, Sum>::new(), Sum::default());
    for (&at, rate) in &rates {
        let kernel = &profile.device.kernels[at];
        let operator =
            kernel.task.launch.operator.map(|id| profile.text(profile.host.event(id).name));
        let (name, span) = (profile.text(kernel.task.name), kernel.task.span);
        let [inputs, outputs] = [kernel.inputs, kernel.outputs].map(|it| profile.text(it.shapes));
        kernels.push(row![
            id,
            operator,
            name,
            span.start.0,
            span.end.0,
            rate.time.0,
            rate.mfu().map(|it| round_to(it, 4)),
            round_to(rate.tflops(), 2),
            rate.peak.map(|it| round_to(it.value, 2)),
            rate.flops.round() as i64,
            &*rate.source,
            inputs,
            outputs,
        ]);
        by_type.entry(profile.type_or_name(kernel).to_owned()).or_default().add(rate);
        total.add(rate);
    }
    let placement = Placement::best(rank).filter(|_| !rates.is_empty());
    let lines = placement.iter().flat_map(|(_, placement)| modules::lines(placement));
    let modules =
        lines.map(|line| [row![id], line.cells(), row![mean_mfus(&line, &rates)]].concat());
    Part { kernels, modules: modules.collect(), by_type, total, is_recorded }
}

/// From ranges named `FLOPS-OPERATOR`. An operator's casts and copies do none of that arithmetic.
fn recorded_rates(rank: &Rank, shapes: &KernelShapes) -> Rates {
    let (profile, kernels) = (rank.profile, &rank.profile.device.kernels);
    let launch = |shape, at: usize| {
        Some((profile.host.event(kernels[at].task.launch.origin()?).span.start, at, shape))
    };
    let calls = shapes
        .all
        .iter()
        .flat_map(|shape| shape.calls.iter().filter_map(move |it| launch(shape, it.kernel)));
    let mut launches: Vec<(_, usize, &KernelShape)> = calls.collect();
    launches.sort_by_key(|it| (it.0, it.1));
    let mut rates = Rates::new();
    for mark in marks(profile).iter().filter(|it| it.domain == "mfu_flops") {
        let parsed = mark
            .name
            .split_once('-')
            .and_then(|(count, name)| Some((count.parse::<u64>().ok()?, name)));
        let Some((flops @ 1.., name)) = parsed else { continue };
        let span = mark.in_program(profile);
        let first = launches.partition_point(|it| it.0 < span.start);
        let mut inside = Vec::from_iter(launches[first..].iter().take_while(|it| it.0 <= span.end));
        let multiplies = |it: &&(_, usize, &KernelShape)| {
            it.2.measured.workload.is_some()
                || matches!(kernels[it.1].core, Core::Cube | Core::MixedCube)
        };
        if inside.iter().any(multiplies) {
            inside.retain(multiplies);
        }
        let time = |at: usize| kernels[at].task.span.duration();
        let whole: Nanos = inside.iter().map(|it| time(it.1)).sum();
        for &&(_, at, shape) in inside.iter().filter(|it| time(it.1).is_positive()) {
            let multiplied = shape
                .measured
                .work
                .as_ref()
                .map(|it| it.data_type.clone())
                .filter(|it| !it.is_empty());
            let first_input =
                || Some(tensors(profile, shape.inputs)?.into_iter().next()?.data_type);
            let peak = multiplied.or_else(first_input).and_then(|it| shapes.peak.tflops(&it));
            let flops = flops as f64 * time(at).share_of(whole);
            rates.insert(at, Rate { flops, time: time(at), peak, source: name.to_owned() });
        }
    }
    rates
}

/// The useful work of products, convolutions and attention, as `kernels` counts it.
fn rates_of_shapes(rank: &Rank, shapes: &KernelShapes) -> Rates {
    let mut rates = Rates::new();
    for shape in &shapes.all {
        let work = shape.measured.work.as_ref().filter(|work| work.workload.is_some());
        let Some((work, flops)) = work.and_then(|work| Some((work, work.flops?))) else { continue };
        let (peak, source) = (shapes.peak.tflops(&work.data_type), shape.label(rank.profile));
        for call in shape.calls.iter().filter(|call| call.time.is_positive()) {
            rates
                .insert(call.kernel, Rate { flops, time: call.time, peak, source: source.clone() });
        }
    }
    rates
}

/// For each of the operator's kernels that has one, like `61.5%,12.0%`.
fn mean_mfus(line: &Line, rates: &Rates) -> Cell {
    let mean = |place: usize| {
        let mfus =
            Vec::from_iter(line.calls.iter().filter_map(|call| match call.tasks.get(place)?.id {
                TaskId::Kernel(at) => rates.get(&(at as usize))?.mfu(),
                _ => None,
            }));
        let mean = 100.0 * ratio(mfus.iter().sum(), mfus.len() as f64);
        (!mfus.is_empty()).then(|| format!("{:?}%", round_to(mean, 2)))
    };
    Cell::Text(Vec::from_iter((0..line.calls[0].tasks.len()).filter_map(mean)).join(","))
}

impl Rate {
    fn tflops(&self) -> f64 {
        ratio(self.flops, self.time.0 as f64) / 1e3
    }

    fn mfu(&self) -> Option<f64> {
        Some(self.tflops() / self.peak?.value)
    }
}

impl Sum {
    fn add(&mut self, rate: &Rate) {
        self.calls += 1;
        self.flops += rate.flops;
        self.time += rate.time;
        if let Some(peak) = rate.peak {
            self.rated += rate.time;
            self.at_peak += rate.flops / peak.value / 1e3;
            self.peak_may_be_higher |= peak.basis.is_lower_bound();
        }
    }

    fn tflops(&self) -> f64 {
        ratio(self.flops, self.time.0 as f64) / 1e3
    }

    fn mfu(&self) -> Option<f64> {
        self.rated.is_positive().then(|| self.at_peak / self.rated.0 as f64)
    }
}

fn summary(parts: &BTreeMap<u32, Part>) -> Text {
    let slowest = parts.iter().min_by(|a, b| a.1.total.tflops().total_cmp(&b.1.total.tflops()));
    let Some((rank, Part { total, .. })) = slowest else { return Text::default() };
    let (tflops, time) = (format!("{:.1}", total.tflops()), total.time);
    let rate = text!(
        "The products are slowest on rank {rank}: {tflops} TFLOP/s in the {time} that they run.",
        "矩阵类 kernel 在 rank {rank} 上最慢：运行 {time}，算力为 {tflops} TFLOP/s。"
    );
    let share = match total.mfu().map(percent) {
        Some(mfu) if total.peak_may_be_higher => {
            text!("That is at most {mfu} of the chip's peak.", "至多达到芯片峰值的 {mfu}。")
        }
        Some(mfu) => text!("That is {mfu} of the chip's peak.", "达到芯片峰值的 {mfu}。"),
        None => Text::new(
            "The chip's peak is unknown, so there is no MFU; give it under [chip] with --config.",
            "芯片峰值未知，无法计算 MFU；可通过 --config 在 [chip] 中给出。",
        ),
    };
    let basis = Text::new(
        "No FLOPs are recorded, so they are counted from the shapes.",
        "未记录 FLOPs，因此根据 shape 计算。",
    );
    rate.then(share).then(if parts.values().all(|it| it.is_recorded) {
        Text::default()
    } else {
        basis
    })
}
