//! A chart in a page: its data for `timeline.js`, and a coarse sketch for print and for readers
//! without scripts.

use std::collections::BTreeMap;

use anyhow::Result;
use askama::Template;
use serde::Serialize;

use super::{Axis, Key, css_percent};
use crate::base::chart::{Chart, Piece, Row, share_out};
use crate::base::text::Language;
use crate::base::time::{Nanos, Timestamp};

const SKETCH_PIECES: usize = 1200;

/// What a chart's numbers are, and where its zero lies.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "unit", content = "origin", rename_all = "lowercase")]
pub enum Clock {
    Nanos(Timestamp),
    Ticks(i64),
}

/// By the `data-highlight` of the links that lead to them.
pub type Highlights = BTreeMap<String, Highlight>;

#[derive(Default, Serialize)]
pub struct Highlight {
    /// Positions in the chart's labels: their pieces light up.
    pub labels: Vec<usize>,
    /// The start and the length of one occurrence, which is framed.
    pub pin: Option<[i64; 2]>,
}

#[derive(Template)]
#[template(path = "shared/timeline.html")]
pub struct Timeline {
    language: Language,
    /// JSON without a `<`, which could end the element that holds it.
    data: String,
    axis: Axis,
    sketch: Vec<(String, Vec<Vec<SketchBar>>)>,
    keys: Vec<Key>,
    has_merged: bool,
}

struct SketchBar {
    class: String,
    style: String,
    /// Only where there is room.
    text: String,
}

#[derive(Serialize)]
struct Data<'a> {
    #[serde(flatten)]
    clock: Clock,
    chart: &'a Chart,
    /// By style.
    captions: Vec<&'a str>,
    highlights: &'a Highlights,
}

impl Timeline {
    /// `keys` name the chart's styles; the legend has those that occur.
    pub fn new(
        chart: &Chart,
        clock: Clock,
        mut keys: Vec<Key>,
        highlights: &Highlights,
        language: Language,
    ) -> Result<Self> {
        keys.retain(|key| chart.labels.iter().any(|&label| chart.style(label) == key.class));
        let caption = |style: &str| {
            keys.iter().find(|key| key.class == style).map_or("", |key| key.label.as_str())
        };
        let captions = chart.styles.iter().map(|style| caption(style)).collect();
        let data = super::script_data(&Data { clock, chart, captions, highlights })?;

        let unpack = |lane: &crate::base::chart::Lane<_>| {
            lane.rows.iter().map(|row| chart.unpack(row)).collect()
        };
        let mut lanes: Vec<Vec<Row<usize>>> = chart.lanes.iter().map(unpack).collect();
        let has_merged = lanes.iter().flatten().flat_map(|row| &row.pieces).any(|it| it.count > 1);
        share_out(lanes.iter_mut().flatten().collect(), SKETCH_PIECES);
        let bar = |piece: &Piece<usize>| {
            let label = chart.labels[piece.subject];
            let (class, [name, ..]) = (chart.style(label), chart.texts(label));
            let text = if name.is_empty() { caption(class) } else { name };
            SketchBar::new(piece, chart.span, class, text)
        };
        let bars = |row: &Row<usize>| row.pieces.iter().map(bar).collect();
        let sketch = chart.lanes.iter().zip(&lanes).map(|(lane, rows)| {
            (lane.name.get(language).to_owned(), rows.iter().map(bars).collect())
        });
        Ok(Self {
            language,
            data,
            axis: match clock {
                Clock::Nanos(_) => Axis::of_time("", Nanos(chart.span)),
                Clock::Ticks(_) => {
                    Axis::linear("", chart.span.max(6) as f64, |at| format!("+{at}"))
                }
            },
            sketch: sketch.collect(),
            keys,
            has_merged,
        })
    }
}

impl SketchBar {
    fn new(piece: &Piece<usize>, span: i64, class: &str, text: &str) -> Self {
        const LABELLED_FROM: f64 = 0.05;
        let [left, width] = [piece.start, piece.length].map(|at| at as f64 / span.max(1) as f64);
        let mut style = format!("left:{};width:{}", css_percent(left), css_percent(width));
        if piece.busy < piece.length {
            style +=
                &format!(";opacity:{:.1}", 0.4 + 0.6 * piece.busy as f64 / piece.length as f64);
        }
        let text = if width >= LABELLED_FROM && piece.count == 1 { text } else { "" };
        Self { class: class.to_owned(), style, text: text.to_owned() }
    }
}
