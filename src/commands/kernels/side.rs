//! The kernels under one path, from profiles or from the tables of `msprof op`.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::onboard;
use super::row::{Calls, Identity, Row};
use super::selection::Filter;
use crate::analysis::{
    Figure, KernelShape, KernelShapes, Origins, Peak, Thresholds, before_replays, harness,
};
use crate::base::error::{file_error, usage_error};
use crate::base::stats::round_to;
use crate::base::text::{Text, ranges, text};
use crate::base::time::Nanos;
use crate::config::Config;
use crate::digest::{Inputs, Settings};
use crate::model::{Missing, Name, Profile, Warning};
use crate::read::{self, Discovery, Found, LoadOptions};

pub struct Side {
    pub path: String,
    /// The costliest first. Never empty.
    pub rows: Vec<Row>,
    pub chip: Chip,
    pub harness: Vec<String>,
    pub before_replays: usize,
    pub missing: Vec<Text>,
    pub warnings: Vec<Warning>,
}

#[derive(Default, Serialize, schemars::JsonSchema)]
pub struct Chip {
    #[serde(flatten)]
    pub peak: Peak,
    /// The cube's peak in half precision.
    pub float16_tflops: Option<Figure>,
}

/// A side while its captures are read.
#[derive(Default)]
pub struct Gathered {
    calls: IndexMap<Identity, Calls>,
    in_harness: FxHashSet<Identity>,
    /// Kernels before the replays of a graph.
    eager: usize,
    pub peak: Option<Peak>,
    pub missing: IndexSet<Text>,
    pub warnings: Vec<Warning>,
}

impl Side {
    pub fn open(path: &Path, filter: Filter, settings: Settings) -> Result<Self> {
        let mut all = Gathered::default();
        let found = read::find(path).map_err(|error| match Inputs::find(path) {
            Ok(Inputs::Digests { .. }) => file_error(
                path,
                text!(
                    "digests do not keep the calls of kernels",
                    "摘要中没有 kernel 的逐次调用数据"
                ),
                text!(
                    "pass the profiles that they were made from",
                    "请指定生成这些摘要的原始 profile"
                ),
            ),
            _ => error,
        });
        match found? {
            Found::Captures(found) => all.add_captures(path, found, filter, settings)?,
            Found::Onboard(files, warnings) => {
                all.warnings = warnings;
                onboard::gather(&mut all, path, &files, settings.config)?;
            }
        }
        let Gathered { mut calls, in_harness, eager, peak, missing, warnings } = all;
        filter.ensure_matches(path, calls.keys())?;
        calls.retain(|id, _| filter.accepts(id));
        // A kernel that is asked for by name is wanted, whatever it is there for.
        let hides = |id: &Identity| in_harness.contains(id) && !filter.keeps_harness();
        let has_others = !calls.keys().all(hides);
        let hidden = calls.extract_if(.., |id, _| has_others && hides(id));
        let harness = IndexSet::<String>::from_iter(hidden.map(|(id, _)| id.label()));

        let thresholds = Thresholds::of(settings.config);
        let mut rows =
            Vec::from_iter(calls.into_iter().map(|(id, it)| Row::of(id, it, thresholds)));
        rows.sort_by_key(|row| Reverse(row.time));
        let whole: Nanos = rows.iter().map(|row| row.time).sum();
        rows.iter_mut().for_each(|row| row.share = round_to(row.time.share_of(whole), 6));
        let peak = peak.unwrap_or_default();
        Ok(Self {
            path: path.display().to_string(),
            rows,
            chip: Chip { float16_tflops: peak.tflops("float16"), peak },
            harness: harness.into_iter().collect(),
            before_replays: eager,
            missing: missing.into_iter().collect(),
            warnings,
        })
    }
}

/// A run's path below the one that the user gave.
pub fn run_label(run: &Path, root: &Path) -> String {
    let inner = run.strip_prefix(root).ok().filter(|it| !it.as_os_str().is_empty());
    inner.unwrap_or(run).display().to_string()
}

impl Gathered {
    /// Calls of the same kernel on another rank, or in another launch, join the earlier ones.
    pub fn add(&mut self, id: Identity, calls: Calls) {
        match self.calls.get_mut(&id) {
            Some(known) => {
                known.times.extend(calls.times);
                known.warm_up += calls.warm_up;
            }
            None => _ = self.calls.insert(id, calls),
        }
    }

    fn add_captures(
        &mut self,
        path: &Path,
        Discovery { mut captures, warnings }: Discovery,
        filter: Filter,
        Settings { config, source, .. }: Settings,
    ) -> Result<()> {
        self.warnings = warnings;
        let mut ranks = Vec::from_iter(captures.iter().filter_map(|it| it.info.rank));
        ranks.sort_unstable();
        ranks.dedup();
        let is_one_job = captures.len() == 1 || ranks.len() == captures.len();
        captures.retain(|it| filter.rank.is_none() || it.info.rank == filter.rank);
        if let Some(rank) = filter.rank.filter(|_| captures.is_empty()) {
            let path = path.display();
            let cause = text!(
                "{path} has no profile of rank {rank}",
                "{path} 中没有 rank {rank} 的 profile"
            );
            let ranks = ranges(&ranks);
            return Err(match ranks.is_empty() {
                true => usage_error(
                    cause,
                    text!(
                        "it records no ranks; leave out --rank",
                        "其中没有记录 rank，请去掉 --rank"
                    ),
                ),
                false => usage_error(cause, text!("the ranks are {ranks}", "现有的 rank：{ranks}")),
            });
        }
        let progress = read::progress_over(&captures, source);
        let options =
            LoadOptions { source, extras: false, roles: &config.role, progress: Some(&progress) };
        let (mut failure, mut remedy) = (None, None);
        for capture in &captures {
            let label = (!is_one_job).then(|| run_label(&capture.info.path, path));
            let profiles = read::load(capture, options).unwrap_or_else(|error| {
                self.warnings.push(read::as_warning(&capture.info.path, &error));
                failure.get_or_insert(error);
                Vec::new()
            });
            for profile in &profiles {
                if profile.device.kernels.is_empty() {
                    let lack = profile.lack(Missing::KernelList);
                    self.warnings.push(Warning::damage(&profile.info.path, lack));
                    remedy.get_or_insert(profile.remedy(Missing::KernelList));
                    continue;
                }
                self.warnings.extend(profile.warnings.iter().cloned());
                self.add_profile(profile, label.as_ref(), filter, config);
            }
        }
        match (self.calls.is_empty(), remedy, failure) {
            (false, ..) => Ok(()),
            (true, None, Some(error)) => Err(error),
            (true, remedy, _) => Err(file_error(
                path,
                text!("it has no kernels that compute", "其中没有计算类 kernel"),
                remedy.unwrap_or_default(),
            )),
        }
    }

    fn add_profile(
        &mut self,
        profile: &Profile,
        capture: Option<&String>,
        filter: Filter,
        config: &Config,
    ) {
        /// What a smaller share of the time lacks is not worth another capture.
        const NOTICEABLE: f64 = 0.05;
        let kernels = &profile.device.kernels;
        let first = if filter.keeps_harness() { 0 } else { before_replays(profile) };
        self.eager += first;
        let KernelShapes { peak, all } = KernelShapes::of(profile, first..kernels.len(), config);
        let (origins, serves) = (Origins::new(profile, config), harness(profile, &all));
        let present = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let list = |name: Name| present(profile.text(name).trim_end_matches(';'));
        let (mut lacking, mut whole) = (IndexMap::<_, Nanos>::new(), Nanos::ZERO);
        for (shape, serves) in all.into_iter().zip(serves) {
            let time = if serves { Nanos::ZERO } else { shape.time() };
            whole += time;
            let KernelShape {
                calls,
                warm_up,
                typical,
                op_type,
                inputs,
                arguments,
                measured,
                judgement,
            } = shape;
            judgement.lacks.iter().for_each(|&lack| *lacking.entry(lack).or_default() += time);
            let kernel = &kernels[typical];
            let site = kernel.task.launch.origin().map(|it| origins.site(it)).unwrap_or_default();
            let id = Identity {
                name: profile.names.readable(kernel.task.name).into(),
                op_type: present(&profile.names.readable(op_type)),
                shapes: list(inputs.shapes),
                data_types: list(inputs.types),
                output_shapes: list(kernel.outputs.shapes),
                output_data_types: list(kernel.outputs.types),
                arguments: list(arguments),
                blocks: Some(kernel.blocks).filter(|&blocks| blocks > 0),
                capture: capture.cloned(),
            };
            self.in_harness.extend(serves.then(|| id.clone()));
            let calls = Calls {
                times: calls[warm_up..].iter().map(|call| call.time).collect(),
                warm_up,
                measured,
                roof: judgement.roof,
                cores: judgement.cores,
                operator: present(origins.label(site.operator)),
                source: present(profile.text(site.source)),
            };
            self.add(id, calls);
        }
        let lacks = lacking.into_iter().filter(|(_, time)| time.share_of(whole) >= NOTICEABLE);
        self.missing.extend(lacks.filter_map(|(lack, _)| lack.remedy(profile)));
        self.peak.get_or_insert(peak);
    }
}
