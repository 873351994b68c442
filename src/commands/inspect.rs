//! The `inspect` subcommand: what is under a path, what is wrong with it, and what to run next.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::base::text::{Language, Phrase, Text, counted, ranges, shell_word};
use crate::checks::CheckId;
use crate::config::Config;
use crate::digest::{ProfileSummary, diagnose};
use crate::model::{Place, PlaneRole, Profile, StreamTask, SyncKind, Warning};
use crate::output::terminal::{BOLD, paint, printable, wrap};
use crate::read::{self, Capture, Discovery, FileKind, Found, LoadOptions, Source, onboard};

#[derive(Serialize, schemars::JsonSchema)]
pub struct Inventory {
    schema_version: u32,
    captures: Vec<Entry>,
    /// About the path as a whole, such as captures that were passed over.
    warnings: Vec<Warning>,
    /// The command to run, if anything can be analysed.
    pub next: Option<String>,
}

#[derive(Default, Serialize, schemars::JsonSchema)]
struct Entry {
    path: String,
    usable: bool,
    rank: Option<u32>,
    description: Option<Text>,
    kernels: usize,
    collectives: usize,
    streams: StreamEvents,
    steps: Vec<i64>,
    steps_inferred: bool,
    chip: Option<String>,
    versions: BTreeMap<String, String>,
    files: Vec<String>,
    /// What a fuller capture would add, and how to get it.
    missing: Vec<Text>,
    warnings: Vec<Warning>,
}

/// How many tasks order the streams, and how many ranges the program marked.
#[derive(Default, Serialize, schemars::JsonSchema)]
struct StreamEvents {
    records: usize,
    waits: usize,
    /// Waits for which the capture names the task that they wait for.
    linked_waits: usize,
    /// Waits inside collectives that name their stream and their notification.
    collective_waits: usize,
    host_ranges: usize,
    device_ranges: usize,
}

impl StreamEvents {
    fn of(Profile { device, ranges, .. }: &Profile) -> Self {
        use SyncKind::{EventRecord, EventWait, NotifyRecord, NotifyWait};
        let count = |wanted: fn(&StreamTask) -> bool| {
            device.other_tasks.iter().filter(|it| wanted(it)).count()
        };
        let planes = device.collectives.iter().flat_map(|collective| &collective.planes);
        let identified = planes.filter(|it| it.stream.is_some() && it.notify.is_some());
        let host_ranges = ranges.iter().filter(|it| matches!(it.place, Place::Thread(_))).count();
        Self {
            records: count(|it| matches!(it.sync, Some(EventRecord | NotifyRecord))),
            waits: count(|it| matches!(it.sync, Some(EventWait | NotifyWait))),
            linked_waits: count(|it| it.awaited.is_some_and(|event| event.task.is_some())),
            collective_waits: identified.filter(|it| it.role == PlaneRole::Wait).count(),
            host_ranges,
            device_ranges: ranges.len() - host_ranges,
        }
    }
}

pub fn inspect(path: &Path, source: Source) -> Result<Inventory> {
    let command = |words| format!("msprof-analyze {words} -d {}", shell_word(path));
    let Discovery { captures, warnings } = match read::find(path)? {
        Found::Captures(discovery) => discovery,
        Found::Onboard(files, warnings) => {
            let captures = Vec::from_iter(onboard::runs(&files).iter().map(Entry::onboard));
            let next = captures.iter().any(|entry| entry.usable).then(|| command("kernels"));
            return Ok(Inventory { schema_version: 1, captures, warnings, next });
        }
    };
    let (config, progress) = (Config::load(None)?, read::progress_over(&captures, source));
    let mut entries = Vec::new();
    for capture in &captures {
        match read::load(
            capture,
            LoadOptions { source, extras: true, roles: &[], progress: Some(&progress) },
        ) {
            Ok(profiles) => profiles.iter().try_for_each(|profile| {
                Entry::loaded(capture, profile, &config).map(|entry| entries.push(entry))
            })?,
            Err(error) => entries.push(Entry {
                warnings: vec![read::as_warning(&capture.info.path, &error)],
                ..Entry::found(capture)
            }),
        }
    }
    let next = entries.iter().any(|entry| entry.usable).then(|| command("advisor all"));
    Ok(Inventory { schema_version: 1, captures: entries, warnings, next })
}

impl Entry {
    fn found(capture: &Capture) -> Self {
        let files = capture
            .files
            .iter()
            .filter(|(kind, _)| **kind != FileKind::Raw)
            .flat_map(|(_, files)| files);
        Self {
            path: capture.info.path.display().to_string(),
            rank: capture.info.rank,
            versions: capture.info.versions.clone(),
            files: files
                .map(|file| file.path.file_name().unwrap_or_default().to_string_lossy().into())
                .collect(),
            ..Self::default()
        }
    }

    fn onboard(run: &onboard::Run) -> Self {
        let (count, usable) = (run.launches.len(), !run.launches.is_empty());
        let launches = counted(count, "kernel");
        let description = Text::new(
            format!("msprof op on a device, {launches}"),
            format!("msprof op 上板采集，{count} 个 kernel"),
        );
        Self {
            path: run.path.display().to_string(),
            usable,
            description: Some(description),
            kernels: count,
            files: run.tables.iter().map(|table| format!("{table}.csv")).collect(),
            missing: run.missing().into_iter().collect(),
            warnings: run.warnings.clone(),
            ..Self::default()
        }
    }

    fn loaded(capture: &Capture, profile: &Profile, config: &Config) -> Result<Self> {
        let diagnosis = diagnose(profile, config, None)?;
        let ProfileSummary { rank, kernels, collectives, ref steps, .. } = diagnosis.summary;
        let quality =
            diagnosis.findings.into_iter().find(|finding| finding.check == CheckId::CaptureQuality);
        Ok(Self {
            usable: true,
            rank,
            description: Some(diagnosis.summary.description()),
            kernels,
            collectives,
            streams: StreamEvents::of(profile),
            steps: steps.iter().filter_map(|step| step.id).collect(),
            steps_inferred: steps.iter().any(|step| step.inferred),
            chip: profile.info.chip.name.clone(),
            missing: quality.map(|finding| finding.advice).unwrap_or_default(),
            warnings: diagnosis.warnings,
            ..Self::found(capture)
        })
    }

    fn lines(&self, language: Language) -> Vec<(Phrase, String)> {
        let inferred =
            if self.steps_inferred { language.pick(" (inferred)", "（推断）") } else { "" };
        let versions =
            self.versions.iter().map(|(component, version)| format!("{component} {version}"));
        let mut lines = vec![
            (
                Phrase("capture", "类型"),
                self.description
                    .as_ref()
                    .map(|text| text.get(language).to_owned())
                    .unwrap_or_default(),
            ),
            (Phrase("steps", "step"), ranges(&self.steps) + inferred),
            (
                Phrase("versions", "版本"),
                self.chip.clone().into_iter().chain(versions).collect::<Vec<_>>().join(", "),
            ),
            (Phrase("files", "文件"), self.files.join(", ")),
        ];
        lines.extend(
            self.warnings.iter().map(|warning| warning_line(warning, &self.path, language)),
        );
        lines.extend(
            self.missing
                .iter()
                .map(|missing| (Phrase("missing", "缺少"), missing.get(language).to_owned())),
        );
        lines.retain(|(_, text)| !text.is_empty());
        lines
    }
}

const PROBLEM: Phrase = Phrase("problem", "问题");

fn warning_line(warning: &Warning, home: &str, language: Language) -> (Phrase, String) {
    let label = if warning.damage { PROBLEM } else { Phrase("note", "说明") };
    let inside = warning.file.strip_prefix(home).filter(|_| !home.is_empty());
    let file = inside.map_or(warning.file.as_str(), |inside| inside.trim_start_matches('/'));
    (
        label,
        format!(
            "{file}{}{}",
            if file.is_empty() { "" } else { ": " },
            warning.message.get(language)
        ),
    )
}

pub fn render(inventory: &Inventory, language: Language) -> String {
    let line = |(label, text): (Phrase, String)| {
        let (may_hold_a_command, label) = (label == PROBLEM, label.get(language));
        let first =
            format!("  {label}{}", " ".repeat(10 - unicode_width::UnicodeWidthStr::width(label)));
        if may_hold_a_command {
            format!("{first}{}\n", printable(&text))
        } else {
            wrap(&first, &text)
        }
    };
    let (count, usable) =
        (inventory.captures.len(), inventory.captures.iter().filter(|entry| entry.usable).count());
    let found = Text::new(
        format!("Found {}, {usable} usable.", counted(count, "capture")),
        format!("共找到 {count} 份采集，其中 {usable} 份可用。"),
    );
    let mut out = paint(BOLD, found.get(language)) + "\n";
    out.extend(inventory.warnings.iter().map(|warning| line(warning_line(warning, "", language))));
    for entry in &inventory.captures {
        out += &format!("\n{}\n", paint(BOLD, &printable(&entry.path)));
        out.extend(entry.lines(language).into_iter().map(line));
    }
    out.extend(inventory.next.iter().map(|command| {
        format!("\n{} {}\n", language.pick("Next:", "下一步："), printable(command))
    }));
    out
}
