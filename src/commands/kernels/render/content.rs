//! The report's tables, entries and notes, as text.

use crate::analysis::{Board, Figure, KernelLimit, data_type};
use crate::base::stats::significant;
use crate::base::table::{Cell, Table, row};
use crate::base::text::{Language, Phrase, Text, clip, percent, text};
use crate::checks::{Priority, short_frame};
use crate::commands::compare::Verdict;
use crate::commands::kernels::Report;
use crate::commands::kernels::comparison::{Comparison, Lone, signed};
use crate::commands::kernels::row::{Identity, Row};
use crate::commands::kernels::summary::worth_mending;
use crate::config::PriorityShares;

pub const WHY: Phrase = Phrase("Why, and what to change", "原因与优化建议");

pub struct Section {
    pub title: Phrase,
    /// Its first column names the kernel.
    pub table: Table,
    /// By row: shapes, types and source line, which are too long for a narrow table.
    pub details: Vec<String>,
    pub omitted: usize,
}

/// One kernel in full.
pub struct Entry {
    pub priority: Priority,
    pub title: String,
    pub detail: String,
    pub paragraphs: Vec<Text>,
    pub advice: Vec<Text>,
}

impl Section {
    /// It has no column that would be empty.
    fn new<'a, T: 'a>(
        title: Phrase,
        headers: &[Phrase],
        (items, most): (impl ExactSizeIterator<Item = &'a T>, usize),
        language: Language,
        line: impl Fn(&T) -> (Vec<Cell>, String),
    ) -> Self {
        let omitted = items.len().saturating_sub(most);
        let (rows, details) = items.take(most).map(line).unzip();
        let mut table = Table { rows, ..Table::new(headers.iter().map(|it| it.get(language))) };
        for column in (1..headers.len()).rev() {
            if table.rows.iter().all(|row| row[column] == Cell::Empty) {
                table.headers.remove(column);
                table.rows.iter_mut().for_each(|row| _ = row.remove(column));
            }
        }
        Self { title, table, details, omitted }
    }

    /// With the details as the second column.
    pub fn wide(&self, language: Language) -> Table {
        let mut table = self.table.clone();
        table
            .headers
            .insert(1, language.pick("shapes, types and source", "shape、类型与源码位置").into());
        table
            .rows
            .iter_mut()
            .zip(&self.details)
            .for_each(|(row, it)| row.insert(1, it.as_str().into()));
        table
    }
}

const KERNEL: Phrase = Phrase("kernel", "kernel");
const CALLS: Phrase = Phrase("calls", "次数");
const MEDIAN: Phrase = Phrase("median", "中位数");
const LIMIT: Phrase = Phrase("limit", "瓶颈");

fn detail(id: &Identity, source: Option<&String>) -> String {
    let [shapes, types] =
        [&id.shapes, &id.data_types].map(|it| it.iter().flat_map(|it| it.split(';')));
    let first_type =
        shapes.zip(types).find(|(shape, _)| !shape.is_empty()).map(|(_, it)| data_type(it));
    let parts = [
        id.capture.clone(),
        id.shapes.as_deref().map(|shapes| clip(shapes, 56)),
        first_type.filter(|name| !name.is_empty()),
        source.map(|frame| short_frame(frame)),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" · ")
}

/// The comparison's tables, or else the list. Each has at most `most` rows.
pub fn sections(report: &Report, most: usize, language: Language) -> Vec<Section> {
    let mut all = report.comparison.as_ref().map_or_else(
        || vec![list(report, most, language)],
        |comparison| compared(comparison, most, language),
    );
    all.retain(|section| !section.table.rows.is_empty());
    all
}

pub fn list(report: &Report, most: usize, language: Language) -> Section {
    let headers = [
        KERNEL,
        Phrase("share", "占比"),
        CALLS,
        MEDIAN,
        Phrase("±", "±"),
        Phrase("blocks", "block"),
        Phrase("busiest", "最忙流水"),
        Phrase("TFLOP/s", "TFLOP/s"),
        Phrase("GB/s", "GB/s"),
        LIMIT,
    ];
    let line = |it: &Row| {
        let rate = |rate: Option<f64>| {
            let shown =
                rate.map(|rate| if rate < 0.01 { "<0.01".into() } else { significant(rate) });
            shown.map(|shown| {
                if it.is_upper_bound && !shown.starts_with('<') {
                    format!("≤{shown}")
                } else {
                    shown
                }
            })
        };
        let busiest = it.measured.pipes.map(|pipes| pipes.busiest());
        let mark = if it.faults.is_empty() { "" } else { " !" };
        let cells = row![
            it.id.label(),
            percent(it.share),
            it.calls,
            it.median.to_string(),
            it.spread_share.map(percent),
            it.id.blocks,
            busiest.map(|(pipe, ratio)| format!("{} {:.0}%", pipe.name(), 100.0 * ratio)),
            rate(it.tflops),
            rate(it.gb_per_s),
            format!("{}{mark}", it.limit.label().get(language)),
        ];
        (cells, detail(&it.id, it.source.as_ref()))
    };
    let title = Phrase("Kernels (! marks a fault)", "各 kernel（! 表示存在问题）");
    let section = Section::new(title, &headers, (report.kernels.iter(), most), language, line);
    Section { omitted: section.omitted + report.omitted, ..section }
}

fn compared(comparison: &Comparison, most: usize, language: Language) -> Vec<Section> {
    let headers = [
        KERNEL,
        Phrase("base", "基准"),
        Phrase("new", "新版本"),
        Phrase("change", "变化"),
        Phrase("95% interval", "95% 区间"),
        Phrase("verdict", "结论"),
        LIMIT,
    ];
    // What changed comes first, so that a short table has it.
    let mut pairs = Vec::from_iter(&comparison.pairs);
    pairs.sort_by_key(|it| !matches!(it.change.verdict, Verdict::Slower | Verdict::Faster));
    let step = |[from, to]: [String; 2]| if from == to { to } else { format!("{from} → {to}") };
    let title = Phrase("On both sides", "两侧都有的 kernel");
    let both = Section::new(title, &headers, (pairs.into_iter(), most), language, |it| {
        let change = it.change;
        let cells = row![
            step([&it.base, &it.id].map(Identity::label)),
            change.base.to_string(),
            change.new.to_string(),
            signed(change.change_share),
            change.interval.map(|[low, high]| format!("{} … {}", signed(low), signed(high))),
            change.verdict.label().get(language),
            step([it.base_limit, it.limit].map(|it| it.label().get(language).to_owned())),
        ];
        (cells, detail(&Identity { capture: None, ..it.id.clone() }, None))
    });
    let headers = [KERNEL, Phrase("calls an iteration", "每次迭代的次数"), MEDIAN, LIMIT];
    let lone = |title, kernels: &[Lone]| {
        Section::new(title, &headers, (kernels.iter(), most), language, |it| {
            let limit = it.limit.label().get(language);
            (
                row![it.id.label(), it.calls_per_iteration, it.median.to_string(), limit],
                detail(&it.id, None),
            )
        })
    };
    vec![
        both,
        lone(Phrase("Only in the base", "仅基准有的 kernel"), &comparison.only_base),
        lone(Phrase("Only in the new run", "仅新版本有的 kernel"), &comparison.only_new),
    ]
}

/// The kernels most worth mending, or else the first that is listed.
pub fn entries(report: &Report, most: usize, language: Language) -> Vec<Entry> {
    let mut rows = worth_mending(&report.kernels);
    rows.extend(report.kernels.first().filter(|_| rows.is_empty()));
    let entry = |row: &Row| {
        let (name, median) = (row.id.label(), row.median);
        let problem = row.faults.first().map(|fault| Text::from(fault.label()));
        let title =
            problem.map_or(Text::verbatim(&name), |it| text!("{it}: {name}", "{it}：{name}", it));
        let time = match row.target.filter(|_| row.limit != KernelLimit::Launch) {
            Some(target) => {
                text!("{median} a call, {target} at best", "单次 {median}，最好可降到 {target}")
            }
            None => text!("{median} a call", "单次 {median}"),
        };
        let gain = row.gain().map_or(0.5, |gain| gain.share_of(row.time)) * row.share;
        let parts = [time.get(language).to_owned(), detail(&row.id, row.source.as_ref())];
        Entry {
            priority: Priority::of(row.faults.first().map(|_| gain), PriorityShares::default()),
            title: title.get(language).to_owned(),
            detail: parts.join(" · ").trim_end_matches(" · ").to_owned(),
            paragraphs: [row.why.clone()]
                .into_iter()
                .chain(row.board.as_ref().map(on_board))
                .collect(),
            advice: row.advice.clone(),
        }
    };
    rows.into_iter().take(most).map(entry).collect()
}

fn on_board(board: &Board) -> Text {
    let megabytes = |bytes: f64| significant(bytes / 1e6);
    let moved = board.read_bytes.map(megabytes).zip(board.written_bytes.map(megabytes));
    let slow_clock = board.clock_share.filter(|&share| share < 0.99);
    let parts = [
        moved.map(|(read, written)| {
            text!("{read} MB read and {written} MB written", "读 {read} MB，写 {written} MB")
        }),
        board
            .bandwidth_share
            .map(percent)
            .map(|it| text!("at most {it} of a path's bandwidth", "通路带宽利用率最高 {it}")),
        board.l2_hit_share.map(percent).map(|it| text!("{it} of reads hit L2", "L2 读命中率 {it}")),
        board
            .conflict_share
            .map(percent)
            .map(|it| text!("{it} of vector cycles in conflicts", "Vector 冲突占比 {it}")),
        board.imbalance.map(|it| {
            text!("the slowest block at {it:.2} times the mean", "最慢的 block 是均值的 {it:.2} 倍")
        }),
        slow_clock
            .map(percent)
            .map(|it| text!("the clock at {it} of its rating", "频率为额定值的 {it}")),
    ];
    joined(parts).map(|all| text!("Measured: {all}.", "实测：{all}。", all)).unwrap_or_default()
}

fn joined(parts: impl IntoIterator<Item = Option<Text>>) -> Option<Text> {
    parts
        .into_iter()
        .flatten()
        .reduce(|all, more| text!("{all}; {more}", "{all}；{more}", all, more))
}

/// The chip's figures, each with how it is known.
pub fn chip(report: &Report) -> Option<Text> {
    let (peak, rows) = (&report.chip.peak, &report.kernels);
    let memory =
        rows.iter().filter(|row| row.efficiency.is_some()).find_map(|row| row.roof.gb_per_s);
    let figures: [(Option<Figure>, Phrase); 5] = [
        (peak.cube_cores, Phrase("cube cores", "个 Cube 核")),
        (peak.vector_cores, Phrase("vector cores", "个 Vector 核")),
        (peak.megahertz, Phrase("MHz", "MHz")),
        (report.chip.float16_tflops, Phrase("TFLOP/s in float16", "TFLOP/s（float16）")),
        (memory, Phrase("GB/s", "GB/s")),
    ];
    let known =
        Vec::from_iter(figures.into_iter().filter_map(|(figure, unit)| Some((figure?, unit))));
    let alike = known.chunk_by(|a, b| a.0.basis.label() == b.0.basis.label()).map(|figures| {
        let list = |pick: fn(&(Figure, Phrase)) -> String| Vec::from_iter(figures.iter().map(pick));
        let en = list(|(figure, unit)| figure.amount(unit.0).en).join(", ");
        let zh = list(|(figure, unit)| figure.amount(unit.1).zh).join("、");
        let Phrase(basis_en, basis_zh) = figures[0].0.basis.label();
        Some(Text::new(format!("{en} ({basis_en})"), format!("{zh}，{basis_zh}")))
    });
    joined(alike).map(|all| text!("Chip: {all}.", "芯片：{all}。", all))
}

/// What was left out, and what the capture lacks.
pub fn notes(report: &Report) -> Vec<Text> {
    let (en, zh) = (report.harness.join(", "), report.harness.join("、"));
    let harness = (!report.harness.is_empty()).then(|| {
        text!(
            "Left out as the benchmark's harness: {en}. --all keeps them.",
            "以下 kernel 属于测试程序本身，已排除：{zh}。可用 --all 保留。"
        )
    });
    let count = report.before_replays;
    let eager = (count > 0).then(|| {
        text!(
            "Only the replays of the graph count. Kernels before them, which --all keeps: {count}.",
            "只统计图的重放部分。之前的 {count} 个 kernel 已排除，可用 --all 保留。"
        )
    });
    eager.into_iter().chain(harness).chain(report.missing.iter().cloned()).collect()
}

/// What must be read with the verdict: damage, cautions and the gate.
pub fn notices(report: &Report) -> Vec<Text> {
    let partial = text!(
        "Partial result: an input is damaged or incomplete. See the warnings.",
        "结果不完整：输入数据有损坏或缺失，详见警告。"
    );
    let of_comparison = report.comparison.iter().flat_map(|comparison| {
        comparison.cautions.iter().cloned().chain(comparison.limits.iter().map(|it| it.line()))
    });
    report.partial.then_some(partial).into_iter().chain(of_comparison).collect()
}
