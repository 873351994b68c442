//! The page's section on the model, with the chart of a pipeline.

use super::View;
use crate::analysis::{ModelSummary, Phase};
use crate::base::stats::significant;
use crate::base::table::{Table, row};
use crate::base::text::{Phrase, percent};
use crate::base::time::Nanos;
use crate::commands::advisor::report::model::{BY_PART, BY_STAGE};
use crate::digest::ProfileSummary;
use crate::job::{Pipeline, ScheduledPass};
use crate::output::html::{Axis, DataTable, Key, Plot, Shape, css_percent, rectangle};

const STAGE_COLUMNS: usize = 16;
const MAX_PASSES: usize = 4000;
const MAX_LAYERS: usize = 512;

/// Of the job as a whole.
pub struct ModelSection {
    pub sentences: Vec<String>,
    /// By stage and by rank.
    pub tables: Vec<DataTable>,
    pub pipeline: Option<PipelineChart>,
}

/// Of one profile.
pub struct ModelDetail {
    pub sentences: Vec<String>,
    pub parts: Option<DataTable>,
    pub layers: Option<Plot>,
}

pub struct PipelineChart {
    /// Each stage's label and passes.
    pub rows: Vec<(String, Vec<Piece>)>,
    pub ticks: Vec<(String, String)>,
    pub keys: Vec<Key>,
}

pub struct Piece {
    pub class: &'static str,
    pub left: String,
    pub width: String,
    /// Empty where it would not fit.
    pub label: String,
    pub tip: String,
}

fn tone(phase: Phase) -> &'static str {
    if phase == Phase::Forward { "stall" } else { "work" }
}

fn keys(view: View, phases: &[Phase]) -> Vec<Key> {
    phases.iter().map(|&it| Key::new(tone(it), it.label().get(view.language))).collect()
}

impl ModelSection {
    pub fn new(view: View) -> Self {
        let tables = [
            (BY_STAGE, view.report.stage_table(STAGE_COLUMNS, view.language)),
            (Phrase("TFLOP/s by rank", "各 rank 的算力"), rates(view)),
        ];
        let tables = tables.iter().filter(|it| it.1.rows.len() > 1);
        Self {
            sentences: view.report.job_sentences().iter().map(|it| view.say(it)).collect(),
            tables: tables.map(|(title, table)| view.data_table(*title, table, 0)).collect(),
            pipeline: view.report.pipeline().map(|it| PipelineChart::new(view, it)),
        }
    }
}

impl ModelDetail {
    pub fn new(view: View, profile: &ProfileSummary) -> Option<Self> {
        let model =
            profile.model.as_ref().filter(|it| it.has_structure() || it.rates.tflops.is_some())?;
        let parts = Some(model.part_table(3, view.language)).filter(|it| !it.rows.is_empty());
        Some(Self {
            sentences: profile.model_sentences().iter().map(|it| view.say(it)).collect(),
            parts: parts.map(|table| view.data_table(BY_PART, &table, 0).with_bars(2)),
            layers: (model.by_layer.len() > 1).then(|| layers(view, model)),
        })
    }
}

fn rates(view: View) -> Table {
    let mut table = Table::new(["", "TFLOP/s", "MFU"]);
    for profile in &view.report.profiles {
        let rates = profile.model.as_ref().map(|it| it.rates).unwrap_or_default();
        if let Some(tflops) = rates.tflops {
            table.push(row![view.label(profile), significant(tflops), rates.mfu.map(percent)]);
        }
    }
    table
}

impl PipelineChart {
    fn new(view: View, pipeline: &Pipeline) -> Self {
        const LABELLED_FROM: f64 = 0.012;
        let place = |time: Nanos| time.share_of(pipeline.span);
        let piece = |it: &ScheduledPass| Piece {
            class: tone(it.phase),
            left: css_percent(place(it.start)),
            width: css_percent(place(it.duration)),
            label: match place(it.duration) >= LABELLED_FROM {
                true => it.micro_batch.to_string(),
                false => String::new(),
            },
            tip: format!(
                "micro-batch {}, {}: {}",
                it.micro_batch,
                it.phase.label().get(view.language),
                it.duration
            ),
        };
        let each = view.budget.of(MAX_PASSES) / pipeline.stages.len();
        let rows = pipeline.stages.iter().map(|it| {
            (
                format!("stage {} · rank {}", it.stage, it.rank),
                it.passes.iter().take(each).map(piece).collect(),
            )
        });
        let ticks = Axis::of_time("", pipeline.span).ticks.into_iter();
        let has_backward =
            pipeline.stages.iter().flat_map(|it| &it.passes).any(|it| it.phase == Phase::Backward);
        Self {
            rows: rows.collect(),
            ticks: ticks.map(|(at, label)| (css_percent(at), label)).collect(),
            keys: keys(view, &[Phase::Forward, Phase::Backward][..1 + usize::from(has_backward)]),
        }
    }
}

fn layers(view: View, model: &ModelSummary) -> Plot {
    let language = view.language;
    let all = &model.by_layer[..model.by_layer.len().min(view.budget.of(MAX_LAYERS))];
    let longest = all.iter().map(|it| it.total()).max().unwrap_or_default();
    let y = Axis::of_time(
        language.pick("Kernel time per step", "每个 step 的 kernel 耗时"),
        longest.scaled(1.1),
    );
    let across = |layer: f64| layer / all.len() as f64;
    let mut shapes = Vec::new();
    for (layer, it) in all.iter().enumerate() {
        let sides = [0.1, 0.9].map(|side| across(layer as f64 + side));
        let stack =
            [(Phase::Forward, Nanos::ZERO, it.forward), (Phase::Backward, it.forward, it.backward)];
        for (phase, below, time) in stack.into_iter().filter(|it| it.2.is_positive()) {
            shapes.push(Shape {
                class: format!("area {}", tone(phase)),
                path: rectangle(sides, [below, below + time].map(|it| y.at(it.0 as f64))),
                tip: format!("{layer}, {}: {time}", phase.label().get(language)),
            });
        }
    }
    let numbered = (0..all.len()).step_by(all.len().div_ceil(12).max(1));
    let ticks = numbered.map(|layer| (across(layer as f64 + 0.5), layer.to_string()));
    let has_backward = all.iter().any(|it| it.backward.is_positive());
    Plot {
        description: language.pick("Time by layer", "各层的耗时").to_owned(),
        x: Axis::labelled(language.pick("layer", "层"), ticks.collect()),
        y,
        shapes,
        keys: keys(view, &[Phase::Forward, Phase::Backward][..2 * usize::from(has_backward)]),
        ..Plot::default()
    }
}
