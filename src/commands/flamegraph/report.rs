//! The typed result, and its form on a terminal.

use std::path::PathBuf;

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::hot::HotFunction;
use super::profile::Weight;
use super::recording::{Kind, Recording};
use crate::base::stats::round_to;
use crate::base::table::{Cell, Table};
use crate::base::text::{Language, Phrase, Text, counted, text};
use crate::base::time::Nanos;
use crate::model::Warning;
use crate::output::terminal::{self, BOLD, WIDTH, paint, printable};

/// The hottest functions of a recording, and the files that were written.
#[derive(Serialize, schemars::JsonSchema)]
pub struct Report {
    pub schema_version: u32,
    #[serde(flatten)]
    pub input: Input,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Input>,
    pub threshold: f64,
    pub functions: Vec<HotFunction>,
    pub files: Files,
    pub partial: bool,
    pub warnings: Vec<Warning>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Input {
    #[serde(serialize_with = "crate::output::json::path")]
    pub input: PathBuf,
    pub event: Option<String>,
    pub samples: Option<u64>,
    pub total_weight: u64,
    #[serde(flatten)]
    pub profile: Option<ProfileWeights>,
}

/// What the weights of an NPU profile are. They count nanoseconds.
#[derive(Clone, Copy, Serialize, schemars::JsonSchema)]
pub struct ProfileWeights {
    pub weight: Weight,
    pub steps: usize,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Files {
    #[serde(serialize_with = "crate::output::json::path")]
    pub svg: PathBuf,
    #[serde(serialize_with = "crate::output::json::path")]
    pub page: PathBuf,
    #[serde(serialize_with = "crate::output::json::path")]
    pub folded: PathBuf,
    #[serde(serialize_with = "crate::output::json::path")]
    pub call_stacks: PathBuf,
}

impl From<&Recording> for Input {
    fn from(recording: &Recording) -> Self {
        let total = recording.stacks.total();
        Self {
            input: recording.path.clone(),
            event: recording.events.chosen().map(str::to_owned),
            samples: (recording.kind == Kind::Samples).then_some(total.samples),
            total_weight: total.weight,
            profile: match recording.kind {
                Kind::Profile { weight, steps } => Some(ProfileWeights { weight, steps }),
                _ => None,
            },
        }
    }
}

impl Input {
    pub fn unit(&self) -> &str {
        self.profile.map(|_| "ns").or(self.event.as_deref()).unwrap_or("samples")
    }

    /// `perf.data: 109 samples of cpu-clock`
    pub fn description(&self) -> Text {
        let name = self.input.file_name().unwrap_or(self.input.as_os_str()).display();
        let weight = self.total_weight;
        if let Some(ProfileWeights { weight: kind, steps }) = self.profile {
            let (time, kind, in_steps) =
                (Nanos(weight as i64), Text::from(kind.label()), counted(steps, "step"));
            return match steps {
                0 => text!("{name}: {time} of {kind}", "{name}：{kind} {time}", kind),
                _ => text!(
                    "{name}: {time} of {kind} in {in_steps}",
                    "{name}：{steps} 个 step 的{kind}共 {time}",
                    kind
                ),
            };
        }
        let Some(count) = self.samples else {
            return text!("{name}: total weight {weight}", "{name}：总权重 {weight}");
        };
        let samples = counted(count as usize, "sample");
        match &self.event {
            Some(event) => text!("{name}: {samples} of {event}", "{name}：{count} 个 {event} 样本"),
            None => text!("{name}: {samples}", "{name}：{count} 个样本"),
        }
    }
}

impl Report {
    pub fn render(&self, language: Language) -> String {
        let line = |text: Text| printable(text.get(language)) + "\n";
        let mut page = line(self.input.description());
        if let Some(baseline) = self.baseline.as_ref().map(Input::description) {
            page += &line(text!("Baseline {baseline}", "基准 {baseline}", baseline));
        }
        let threshold = round_to(self.threshold * 100.0, 6);
        let heading = if self.functions.is_empty() {
            text!(
                "No function holds {threshold}% of the weight by itself; lower --threshold",
                "没有自身占比达到 {threshold}% 的函数；可调低 --threshold"
            )
        } else {
            text!(
                "Functions that hold at least {threshold}% of the weight by themselves",
                "自身占比不低于 {threshold}% 的函数"
            )
        };
        page += &format!("\n{}\n", paint(BOLD, heading.get(language)));
        if !self.functions.is_empty() {
            page += &self.table(language);
        }
        let Files { svg, page: html, folded, call_stacks } = &self.files;
        let [svg, html, folded, call_stacks] =
            [svg, html, folded, call_stacks].map(|it| it.display());
        page + "\n"
            + &line(text!(
                "Wrote {svg}, {folded} and {call_stacks}. In a browser, open {html}",
                "已写入 {svg}、{folded} 和 {call_stacks}。在浏览器中请打开 {html}"
            ))
    }

    /// A name too long for its column gets a line of its own above its figures, so that it stays
    /// whole for reading and for copying.
    fn table(&self, language: Language) -> String {
        const INDENT: usize = 2;
        let figures: Vec<_> = self.functions.iter().map(|row| figures(row, &self.input)).collect();
        let headers = figures[0].iter().map(|(header, _)| header.get(language));
        let width_of = |(column, header): (usize, &str)| {
            let widest = figures.iter().map(|row| row[column].1.width()).max().unwrap_or(0);
            widest.max(header.width()) + 2
        };
        let taken: usize = headers.clone().enumerate().map(width_of).sum();
        let fits = |name: &&str| INDENT + name.width() + taken <= WIDTH;
        let names = self.functions.iter().map(|row| row.function.as_str());
        let mut table = Table::new([language.pick("Function", "函数")].into_iter().chain(headers));
        for (name, figures) in names.clone().zip(&figures) {
            let figures = figures.iter().map(|(_, figure)| Cell::from(figure.as_str()));
            table.push([Cell::from(Some(name).filter(fits))].into_iter().chain(figures));
        }
        let table = terminal::table(&table, INDENT);
        let rows = [""].into_iter().chain(names).zip(table.lines());
        let lines = rows.map(|(name, row)| match fits(&name) {
            true => format!("{row}\n"),
            false => format!("{:INDENT$}{name}\n{row}\n", ""),
        });
        lines.collect()
    }
}

fn figures(row: &HotFunction, input: &Input) -> Vec<(Phrase, String)> {
    let mut figures = vec![
        match input.profile {
            Some(_) => (Phrase("Time", "耗时"), Nanos(row.weight as i64).to_string()),
            None => (Phrase("Count", "权重"), row.weight.to_string()),
        },
        (Phrase("Percentage", "自身占比"), format!("{:.2}%", row.self_percent)),
    ];
    figures.extend(row.samples.map(|samples| (Phrase("Samples", "样本数"), samples.to_string())));
    figures.push((Phrase("Total %", "累计占比"), format!("{:.2}%", row.total_percent)));
    let compared = row.baseline.as_ref().map(|before| match input.profile {
        Some(_) => {
            let before = Nanos(before.scaled_weight as i64);
            let change = Nanos(row.weight as i64) - before;
            [before.to_string(), format!("{}{change}", if change.is_positive() { "+" } else { "" })]
        }
        None => {
            let change = row.self_percent - before.self_percent;
            [format!("{:.2}%", before.self_percent), format!("{change:+.2}")]
        }
    });
    let headers = [Phrase("Baseline", "基准"), Phrase("Change", "变化")];
    figures.extend(headers.into_iter().zip(compared.into_iter().flatten()));
    figures
}
