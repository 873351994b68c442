//! The type `trace`: a timeline small and regular enough for Perfetto, with the time ledger on it.

mod compose;
mod draw;
mod tracks;

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;

use self::compose::TrackBuilder;
pub use self::compose::{FREQUENCY, series_name};
use self::tracks::DeviceLayout;
pub(super) use self::tracks::touches;
use super::report::{ExportedTrace, Outputs};
use super::{Devices, Request, devices};
use crate::analysis::Analysis;
use crate::base::error::{file_error, usage_error};
use crate::base::text::{Text, text};
use crate::base::time::{Nanos, Span, Timestamp};
use crate::commands::clock::epoch_time;
use crate::config::Config;
use crate::model::Warning;
use crate::read::sources::{Sources, TableSource};
use crate::read::{Capture, FileKind};

pub const NAME: &str = "trace";

#[derive(Default)]
pub struct Options {
    pub steps: Option<RangeInclusive<i64>>,
    /// Since the trace's zero, or since the epoch.
    pub from: Option<Nanos>,
    pub to: Option<Nanos>,
    pub min_duration: Nanos,
    /// Empty for all.
    pub ranks: Vec<u32>,
    pub merge: bool,
    pub gzip: bool,
}

impl Options {
    /// Whether it has any of the filters that apply to tables too.
    pub(super) fn narrows(&self) -> bool {
        self.steps.is_some() || self.from.is_some() || self.to.is_some()
    }

    pub(super) fn window(&self, origin: Timestamp) -> Span {
        let moment = |time: Nanos| epoch_time(time).unwrap_or(origin + time);
        Span::new(self.from.map_or(origin, moment), self.to.map_or(Timestamp(i64::MAX), moment))
    }

    /// The time of the chosen steps, if some are chosen.
    pub(super) fn bounds(
        &self,
        Analysis { profile, steps, .. }: &Analysis,
    ) -> Result<Option<Span>> {
        let Some(wanted) = &self.steps else { return Ok(None) };
        // The host runs ahead, so its part of a step may begin before the step's window does.
        let windows = steps.all.iter().filter_map(|step| Some((step.id?, step.window)));
        let spans = windows.chain(profile.step_marks.iter().map(|mark| (mark.id, mark.span)));
        let ids: BTreeSet<i64> = spans.clone().map(|(id, _)| id).collect();
        let bounds =
            spans.filter(|(id, _)| wanted.contains(id)).map(|(_, span)| span).reduce(Span::hull);
        if bounds.is_some() {
            return Ok(bounds);
        }
        let remedy = match (ids.first(), ids.last()) {
            (Some(first), Some(last)) if ids.len() > 8 => {
                text!("its steps run from {first} to {last}", "step 的范围是 {first} 到 {last}")
            }
            (Some(_), _) => {
                let ids = listed(ids.iter());
                text!("pass one of these to --step: {ids}", "--step 可选：{ids}")
            }
            _ => text!(
                "it marks no steps; use --from and --to",
                "其中没有 step 标记，请改用 --from 和 --to"
            ),
        };
        let path = profile.info.path.display();
        Err(usage_error(text!("{path} has no such step", "{path} 中没有这个 step"), remedy))
    }

    pub(super) fn takes_rank_of(&self, capture: &Capture) -> bool {
        self.ranks.is_empty() || capture.info.rank.is_some_and(|rank| self.ranks.contains(&rank))
    }

    pub(super) fn check_ranks(&self, captures: &[Capture]) -> Result<()> {
        let known: Vec<u32> = captures.iter().filter_map(|capture| capture.info.rank).collect();
        let Some(absent) = self.ranks.iter().find(|rank| !known.contains(rank)) else {
            return Ok(());
        };
        let remedy = match &known[..] {
            [] => text!(
                "leave out --rank: no capture here records its rank",
                "这些采集都没有记录 rank，请去掉 --rank"
            ),
            _ => {
                let known = listed(known.iter());
                text!("pass some of these to --rank: {known}", "--rank 可选：{known}")
            }
        };
        Err(usage_error(
            text!("there is no capture of rank {absent}", "没有 rank {absent} 的采集"),
            remedy,
        ))
    }
}

/// Writes a trace for each device that is added, or one for them all.
pub(super) struct TraceExport<'a> {
    options: &'a Options,
    config: Config,
    devices: BTreeSet<u32>,
    /// Whether any capture has events. If none has, loading one says what it lacks.
    has_events: bool,
    /// Each with its device and its capture's path.
    to_merge: Vec<(DeviceLayout, (u32, PathBuf))>,
}

fn has_events(sources: &Sources) -> bool {
    sources.capture.files.keys().any(|&kind| kind.is_timeline() || kind == FileKind::Raw)
}

impl<'a> TraceExport<'a> {
    pub fn new(request: &'a Request, captures: &[Sources]) -> Result<Self> {
        let (options, project) = (&request.trace, &request.project);
        if matches!(request.source, TableSource::Sqlite | TableSource::Raw) {
            let cause =
                text!("no trace is drawn from this source alone", "仅凭这个数据源无法生成 trace");
            return Err(file_error(project, cause, text!("leave out --source", "请去掉 --source")));
        }
        let mut captures: Vec<&Sources> =
            captures.iter().filter(|it| options.takes_rank_of(&it.capture)).collect();
        let any_has_events = captures.iter().any(|sources| has_events(sources));
        captures.retain(|sources| has_events(sources) == any_has_events);
        let names_several = options.merge || !options.ranks.is_empty();
        let wanted = if names_several && request.devices == Devices::Sole {
            Devices::All
        } else {
            request.devices
        };
        let devices = devices::choose(wanted, &captures, project)?;
        if !names_several {
            devices::ensure_distinct(&devices, &captures)?;
        }
        let config = Config::load(None)?;
        Ok(Self { options, config, devices, has_events: any_has_events, to_merge: Vec::new() })
    }

    pub fn draws(&self, sources: &Sources) -> bool {
        self.options.takes_rank_of(&sources.capture)
            && has_events(sources) == self.has_events
            && !sources.devices.is_disjoint(&self.devices)
    }

    pub fn add(&mut self, sources: &mut Sources, outputs: &mut Outputs) -> Result<()> {
        let (options, path) = (self.options, sources.path().to_owned());
        if self.has_events && !has_events(sources) && options.takes_rank_of(&sources.capture) {
            let message = Text::new(
                "skipped: it has no trace, database or kernel table",
                "已跳过：没有 trace、数据库或 kernel 表",
            );
            outputs.warnings.push(Warning::note(&path, message));
        }
        if !self.draws(sources) {
            return Ok(());
        }
        for profile in sources.profiles()? {
            let named = profile.info.device.filter(|id| sources.devices.contains(id));
            let device = named.or(sources.devices.first().copied());
            let Some(device) = device.filter(|id| self.devices.contains(id)) else { continue };
            let mut tracks = compose(&Analysis::new(&profile, &self.config), options)?;
            let rank = profile.info.rank;
            tracks.label = rank.map_or(format!("device {device}"), |rank| format!("rank {rank}"));
            sources.warn(profile.warnings.iter().cloned());
            drop(profile);
            if options.merge {
                self.to_merge.push((tracks, (device, path.clone())));
                continue;
            }
            let rank = rank.filter(|_| !options.ranks.is_empty());
            let which = rank.map_or(device.to_string(), |rank| format!("rank{rank}"));
            write(&[tracks], vec![(device, path.clone())], &which, options, outputs)?;
        }
        Ok(())
    }

    pub fn finish(self, outputs: &mut Outputs) -> Result<()> {
        if self.to_merge.is_empty() {
            return Ok(());
        }
        let (tracks, origins): (Vec<DeviceLayout>, _) = self.to_merge.into_iter().unzip();
        write(&tracks, origins, "merged", self.options, outputs)
    }
}

fn listed(numbers: impl Iterator<Item = impl ToString>) -> String {
    numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(", ")
}

fn compose(analysis: &Analysis, options: &Options) -> Result<DeviceLayout> {
    let profile = analysis.profile;
    if profile.device.unordered && profile.host.threads().next().is_none() {
        let remedy = text!(
            "pass a capture that has its trace, its database or its original kernel table",
            "请指定带有 trace、数据库或原始 kernel 表的采集"
        );
        return Err(file_error(
            &profile.info.path,
            text!("it has no start times to draw", "其中没有开始时间，无法绘制时间线"),
            remedy,
        ));
    }
    let (min_duration, bounds) = (options.min_duration, options.bounds(analysis)?);
    let mut layout = DeviceLayout { min_duration, bounds, ..DeviceLayout::default() };
    TrackBuilder::compose(&mut layout, analysis);
    Ok(layout)
}

fn write(
    layouts: &[DeviceLayout],
    origins: Vec<(u32, PathBuf)>,
    which: &str,
    options: &Options,
    outputs: &mut Outputs,
) -> Result<()> {
    let origin = layouts.iter().filter_map(|layout| layout.first).min().unwrap_or_default();
    let window = options.window(origin);
    let name = format!("{NAME}_{which}.json{}", if options.gzip { ".gz" } else { "" });
    let mut slices = 0;
    let file = outputs.stage(&name, |out| {
        if options.gzip {
            let mut packed =
                BufWriter::with_capacity(1 << 16, GzEncoder::new(out, Compression::new(3)));
            slices = draw::draw(layouts, origin, window, &mut packed)?;
            packed.flush()?;
            packed.get_mut().try_finish()?;
        } else {
            slices = draw::draw(layouts, origin, window, out)?;
        }
        Ok(())
    })?;
    if slices == 0 {
        let ends = layouts.iter().flat_map(|layout| &layout.slices).map(|slice| slice.span.end);
        let remedy = match ends.max() {
            Some(end) => {
                let length = end - origin;
                text!(
                    "choose --from and --to within its {length}",
                    "整份采集长 {length}，请让 --from 和 --to 落在此范围内"
                )
            }
            None => text!("lower --min-duration", "请调小 --min-duration"),
        };
        return Err(usage_error(
            text!("the filters leave nothing of the trace", "过滤后 trace 中没有任何事件"),
            remedy,
        ));
    }
    let (devices, sources) =
        origins.into_iter().map(|(device, path)| (device, path.display().to_string())).unzip();
    outputs.traces.push(ExportedTrace { devices, sources, file, slices, origin_us: origin });
    Ok(())
}
