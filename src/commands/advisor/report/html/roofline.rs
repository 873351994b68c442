//! The roofline plot, and its points as a table.

use indexmap::IndexMap;

use super::{View, kernels};
use crate::base::stats::significant as rate;
use crate::base::table::{Table, row};
use crate::base::text::{Phrase, Text, percent, text};
use crate::base::time::Nanos;
use crate::digest::ReportCharts;
use crate::digest::charts::{Point, Roofline};
use crate::output::html::{Axis, DataTable, Dot, Key, Note, Plot, Shape};

const MAX_ROOFS: usize = 3;
/// Points are named from the one that would gain most at its roof.
const NAMED_POINTS: usize = 5;

pub struct RooflineFigure {
    pub caption: String,
    pub plot: Plot,
    pub table: DataTable,
}

impl RooflineFigure {
    pub fn new(view: View, charts: &ReportCharts) -> Option<Self> {
        let roofline = charts.roofline.as_ref()?;
        let gain = |it: &Point| it.usage.time.scaled(1.0 - roofline.efficiency(it).unwrap_or(0.0));
        let mut points: Vec<&Point> = roofline.points.iter().collect();
        points.sort_by_key(|point| std::cmp::Reverse(gain(point)));
        let has_roof = points.iter().any(|it| roofline.efficiency(it).is_some());
        let roof = match (roofline.configured, has_roof) {
            (true, _) => {
                text!("The roof is the chip's configured peak.", "上限取所配置的芯片峰值。")
            }
            (_, true) => text!(
                "The roof is what the capture shows of the chip, which may do more; [chip] in --config sets it.",
                "上限由本次采集推出，芯片的实际能力可能更高；可在 --config 的 [chip] 中设置。"
            ),
            _ => text!(
                "The capture does not show the chip's peak, so no roof is drawn; [chip] in --config sets it.",
                "无法从采集中得知芯片峰值，因此未画出上限；可在 --config 的 [chip] 中设置。"
            ),
        };
        let lines = text!(
            "Memory limits those under the slope, and arithmetic those under a flat roof; a mark far below the line could be faster.",
            "斜线下方受内存带宽限制，水平线下方受算力限制；离线越远，提升空间越大。"
        );
        let caption = text!(
            "Each mark is one shape of kernel, sized by its time.",
            "每个点是一种 shape 的 kernel，大小表示耗时。"
        );
        let caption = caption.then(if has_roof { lines } else { Text::default() }).then(roof);
        Some(Self {
            caption: view.say(&caption),
            plot: plot(view, roofline, &points, charts.kernels.steps),
            table: table(view, roofline, &points, charts.kernels.steps),
        })
    }
}

fn workload(point: &Point) -> Phrase {
    match point.workload.as_str() {
        "matmul" => Phrase("matrix product", "矩阵乘"),
        "convolution" => Phrase("convolution", "卷积"),
        _ => Phrase("attention", "attention"),
    }
}

fn plot(view: View, roofline: &Roofline, points: &[&Point], steps: usize) -> Plot {
    let language = view.language;
    let mut roofs: IndexMap<u64, &Point> = IndexMap::new();
    let roofed = roofline.points.iter().filter(|it| roofline.efficiency(it).is_some());
    roofed.for_each(|it| _ = roofs.entry(it.roof_tflops.to_bits()).or_insert(it));
    let roofs: Vec<&Point> = roofs.into_values().take(MAX_ROOFS).collect();
    let ridge = |tflops: f64| 1e3 * tflops / roofline.roof_gb_per_s;
    let across = points.iter().map(|it| it.flops_per_byte());
    let x = Axis::logarithmic(
        language.pick("FLOPs per byte of memory traffic", "每字节访存的计算量（FLOP/B）"),
        across.chain(roofs.iter().flat_map(|it| [0.5, 3.0].map(|by| by * ridge(it.roof_tflops)))),
    );
    let up = points.iter().map(|it| it.tflops).chain(roofs.iter().map(|it| it.roof_tflops));
    let y = Axis::logarithmic("TFLOP/s", up);
    let on_slope = |tflops: f64| [x.at(ridge(tflops)), y.at(tflops)];

    let (mut shapes, mut lines, bandwidth) = (Vec::new(), Vec::new(), rate(roofline.roof_gb_per_s));
    let highest = roofs.iter().map(|it| it.roof_tflops).fold(0.0, f64::max);
    let slope = || Shape::through("line", [on_slope(highest * 1e-9), on_slope(highest)]);
    shapes.extend((highest > 0.0).then(slope));
    for roof in roofs {
        let (corner, class) = (on_slope(roof.roof_tflops), format!("line {}", roof.workload));
        shapes.push(Shape::through(&class, [corner, [1.0, corner[1]]]));
        let label = format!("{} TFLOP/s, {}", rate(roof.roof_tflops), roof.data_type);
        lines.push(Key::new(class, label));
    }
    lines.extend((highest > 0.0).then(|| Key::new("line", format!("{bandwidth} GB/s"))));
    let mut notes: Vec<Note> = Vec::new();
    let most = points.iter().map(|it| it.usage.time).max().unwrap_or(Nanos(1));
    let (mut dots, mut keys) = (Vec::new(), IndexMap::new());
    for (point, number) in points.iter().zip(1..).take(view.budget.of(points.len())) {
        let (usage, at) = (&point.usage, [x.at(point.flops_per_byte()), y.at(point.tflops)]);
        let (tflops, time) = (rate(point.tflops), usage.time.per(steps));
        let share = roofline.efficiency(point).map(percent);
        let share =
            share.map(|it| text!(", {it} of the roof", "，为上限的 {it}")).unwrap_or_default();
        let figures = text!(
            "{tflops} TFLOP/s{share}; {time} per step",
            "{tflops} TFLOP/s{share}；每个 step {time}",
            share
        );
        dots.push(Dot {
            at,
            size: (8.0 + 14.0 * usage.time.share_of(most).sqrt()).round(),
            class: point.workload.clone(),
            tip: format!("#{number} {}\n{}\n{}", usage.op_type, usage.shapes, view.say(&figures)),
        });
        keys.insert(point.workload.as_str(), workload(point).get(language));
        let is_apart =
            |it: &Note| (it.at[0] - at[0]).abs() > 0.06 || (it.at[1] - at[1]).abs() > 0.05;
        if number <= NAMED_POINTS && notes.iter().all(is_apart) {
            notes.push(Note { at, text: format!("#{number}"), is_beside: true });
        }
    }
    dots.sort_by(|a, b| b.size.total_cmp(&a.size));
    let keys = keys.into_iter().map(|(class, label)| Key::new(format!("dot {class}"), label));
    Plot {
        description: language
            .pick("Roofline; the table below has its points", "Roofline 图，各点数据见下表")
            .into(),
        keys: keys.chain(lines).collect(),
        x,
        y,
        shapes,
        dots,
        notes,
    }
}

fn table(view: View, roofline: &Roofline, points: &[&Point], steps: usize) -> DataTable {
    let same = |title| Phrase(title, title);
    let headers = [
        same("#"),
        kernels::TYPE,
        kernels::SHAPES,
        kernels::DATA_TYPES,
        kernels::TIME,
        same("FLOP/B"),
        same("GB/s"),
        same("TFLOP/s"),
        Phrase("Of the roof", "占上限"),
    ];
    let mut table = Table::new(headers.map(|header| header.get(view.language)));
    for (point, number) in points.iter().zip(1_usize..) {
        table.push(row![
            number,
            point.usage.op_type.as_str(),
            point.usage.shapes.as_str(),
            point.data_type.as_str(),
            point.usage.time.per(steps).to_string(),
            rate(point.flops_per_byte()),
            rate(point.gb_per_s),
            rate(point.tflops),
            roofline.efficiency(point).map(percent),
        ]);
    }
    if points.iter().all(|point| roofline.efficiency(point).is_none()) {
        table.headers.pop();
        return view.data_table(Phrase("Shapes", "各 shape"), &table, roofline.omitted);
    }
    let title =
        Phrase("Shapes, by what they would gain at the roof", "各 shape（按达到上限后的收益排序）");
    view.data_table(title, &table, roofline.omitted).with_bars(headers.len() - 1)
}
