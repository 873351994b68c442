//! Ledgers as bars: one that is labelled in full, and many side by side.

use std::cmp::Reverse;

use askama::Template;

use super::View;
use crate::analysis::{Cause, Ledger};
use crate::base::text::{Language, Phrase, Text, clip, percent, text};
use crate::base::time::Nanos;
use crate::commands::advisor::report::wording::ledger_rows;
use crate::output::html::{Axis, Key, Plot, Shape, css_percent, rectangle};

/// Up to this many ledgers each get a row. More are columns, and the heaviest few get rows too.
const MAX_ROWS: usize = 16;
const HEAVIEST_ROWS: usize = 5;
const MAX_COLUMNS: usize = 128;

pub struct Bar {
    pub total: Nanos,
    /// In the order of the causes, and then largest first.
    pub segments: Vec<Segment>,
    pub legend: Vec<Segment>,
}

pub struct Segment {
    pub class: &'static str,
    pub label: &'static str,
    pub meaning: &'static str,
    pub time: Nanos,
    pub share: String,
    pub width: String,
}

impl Bar {
    pub fn new(ledger: &Ledger, language: Language) -> Self {
        let segment = |&(cause, time, share): &(Cause, Nanos, f64)| Segment {
            class: cause.key(),
            label: cause.label().get(language),
            meaning: meaning(cause).get(language),
            time,
            share: percent(share),
            width: css_percent(share),
        };
        let mut rows = ledger_rows(ledger);
        let legend = rows.iter().map(segment).collect();
        rows.sort_by_key(|row| row.0);
        Self { total: ledger.total(), segments: rows.iter().map(segment).collect(), legend }
    }
}

pub fn key(cause: Cause, language: Language) -> Key {
    Key::new(cause.key(), cause.label().get(language))
}

/// For a reader who has never seen a profiler.
fn meaning(cause: Cause) -> Phrase {
    let (en, zh) = match cause {
        Cause::Compute => ("The device does the model's arithmetic.", "设备正在执行模型的计算。"),
        Cause::CommTransfer => (
            "Devices exchange data, and no kernel runs meanwhile.",
            "设备之间正在交换数据，期间没有 kernel 在执行。",
        ),
        Cause::CommWait => (
            "This device is ready to exchange data, and another is not.",
            "本设备已准备好交换数据，但其他设备还没有。",
        ),
        Cause::CommUnsplit => (
            "The device is in a collective; the capture cannot tell whether data moves.",
            "设备处于通信算子中，但采集无法判断是否在传输数据。",
        ),
        Cause::IdleCopy => ("Memory is copied, and nothing else runs.", "只有内存拷贝在进行。"),
        Cause::IdleDataloader => {
            ("The device waits for the next batch of data.", "设备在等待下一批数据。")
        }
        Cause::IdleGc => (
            "Python's garbage collector has stopped the program.",
            "Python 的垃圾回收暂停了整个程序。",
        ),
        Cause::IdleCompile => {
            ("The device waits while an operator is compiled.", "设备在等待算子编译完成。")
        }
        Cause::IdleMemory => (
            "The device waits while the driver allocates or frees memory.",
            "设备在等待驱动申请或释放内存。",
        ),
        Cause::IdleSync => (
            "The host is still in a call that waited for the device to finish.",
            "Host 仍停在等待设备完成的调用中。",
        ),
        Cause::IdleDispatch => (
            "The device has run out of work while the framework prepares more.",
            "框架还在准备后续任务，而设备已无事可做。",
        ),
        Cause::IdlePython => (
            "The device has run out of work while the program is between operators.",
            "程序正在执行算子之间的代码，而设备已无事可做。",
        ),
        Cause::IdleDevice => (
            "The device has its next task, but has not yet started it.",
            "下一个任务已下发到设备，但尚未开始执行。",
        ),
        Cause::IdleUnknown => (
            "The device is idle, and the capture has no host events to say why.",
            "设备空闲，但采集中没有可解释原因的 Host 侧事件。",
        ),
    };
    Phrase(en, zh)
}

/// A step or a profile, to be set beside others.
pub struct Entry<'a> {
    pub ledger: &'a Ledger,
    /// Where one column stands for several entries, it shows the heaviest.
    pub weight: Nanos,
    /// Why it does not count, if so.
    pub aside: Option<Phrase>,
    /// By which links find it.
    pub step: Option<i64>,
}

#[derive(Template)]
#[template(path = "advisor/stacks.html")]
pub struct Stacks {
    plot: Option<Plot>,
    caption: String,
    rows: Vec<StackRow>,
    keys: Vec<Key>,
}

impl askama::filters::HtmlSafe for Stacks {}

struct StackRow {
    step: Option<i64>,
    label: String,
    bar: Bar,
    width: String,
    aside: &'static str,
}

impl Stacks {
    /// `label` names the entry at a position, and the phrases say what the weight is: one
    /// ends the sentence on what a column stands for, and one introduces the rows.
    pub fn new(
        view: View,
        entries: &[Entry],
        label: impl Fn(usize) -> String,
        [grouped, below]: [Phrase; 2],
    ) -> Self {
        let language = view.language;
        let longest = |all: bool| {
            let chosen = entries.iter().filter(|entry| all || entry.aside.is_none());
            chosen.map(|entry| entry.ledger.total()).max().unwrap_or_default()
        };
        // A warm-up may be a hundred times a step, and would flatten the rest.
        let full = Some(longest(false).scaled(1.5)).filter(|it| it.is_positive());
        let full = full.map_or(longest(true), |full| full.min(longest(true)));
        let mut listed: Vec<usize> = (0..entries.len()).collect();
        let as_columns = entries.len() > MAX_ROWS;
        if as_columns {
            listed.sort_by_key(|&index| Reverse(entries[index].sort_key()));
            listed.truncate(HEAVIEST_ROWS);
        }
        let row = |index: usize| StackRow {
            step: entries[index].step,
            label: label(index),
            bar: Bar::new(entries[index].ledger, language),
            width: css_percent(entries[index].ledger.total().share_of(full).min(1.0)),
            aside: entries[index].aside.map_or("", |why| why.get(language)),
        };
        let per_column = entries.len().div_ceil(view.budget.of(MAX_COLUMNS));
        let (grouped, below) = (Text::from(grouped), Text::from(below));
        let caption = match per_column {
            1 => below,
            count => text!(
                "Each column stands for {count} {grouped}",
                "每列代表 {count} {grouped}",
                grouped
            )
            .then(below),
        };
        let occurs = |&cause: &Cause| entries.iter().any(|it| it.ledger[cause].is_positive());
        Self {
            plot: as_columns.then(|| columns(entries, per_column, full, &label)),
            caption: view.say(&caption),
            rows: listed.into_iter().map(row).collect(),
            keys: Cause::ALL.into_iter().filter(occurs).map(|it| key(it, language)).collect(),
        }
    }
}

impl Entry<'_> {
    fn sort_key(&self) -> (bool, Nanos) {
        (self.aside.is_none(), self.weight)
    }
}

fn columns(
    entries: &[Entry],
    per_column: usize,
    full: Nanos,
    label: &impl Fn(usize) -> String,
) -> Plot {
    const TICKS: usize = 4;
    let count = entries.len().div_ceil(per_column);
    let (mut paths, mut targets) = (Cause::ALL.map(|_| String::new()), Vec::new());
    // Between thin columns, gaps would shimmer.
    let (mut ticks, gap) = (Vec::new(), if count > 64 { 0.0 } else { 0.08 });
    for (column, group) in entries.chunks(per_column).enumerate() {
        let heaviest =
            group.iter().zip(column * per_column..).min_by_key(|it| Reverse(it.0.sort_key()));
        let Some((entry, index)) = heaviest else { continue };
        let across = |parts: [f64; 2]| parts.map(|part| (column as f64 + part) / count as f64);
        let mut bottom = 0.0;
        for (cause, time) in entry.ledger.iter() {
            let top = (bottom + time.share_of(full)).min(1.0);
            if top - bottom > 0.001 {
                paths[cause as usize] += &rectangle(across([gap, 1.0 - gap]), [bottom, top]);
            }
            bottom = top;
        }
        let class = if entry.aside.is_some() { "target aside" } else { "target" };
        targets.push(Shape {
            tip: format!("{}: {}", label(index), entry.ledger.total()),
            ..Shape::new(class, rectangle(across([0.0, 1.0]), [0.0, 1.0]))
        });
        if column % count.div_ceil(TICKS) == 0 {
            ticks.push((across([0.5; 2])[0], clip(&label(column * per_column), 16)));
        }
    }
    let drawn = Cause::ALL.into_iter().zip(paths).filter(|(_, path)| !path.is_empty());
    let drawn = drawn.map(|(cause, path)| Shape::new(format!("area {}", cause.key()), path));
    Plot {
        description: format!("{} – {}", label(0), label(entries.len() - 1)),
        x: Axis::labelled("", ticks),
        y: Axis::of_time("", full),
        shapes: drawn.chain(targets).collect(),
        ..Plot::default()
    }
}
