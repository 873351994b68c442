//! Reduces one profile to the little that a report needs from it.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use super::serving::{BatchSummary, Serving};
use super::step_groups::StepGroup;
use crate::analysis::replay::{Outline, PathPart, RankGraph, Trust};
use crate::analysis::{
    Analysis, Bound, ExpertLoad, Ledger, ModelSummary, Overall, Selection, SetAside, StepBasis,
    TopKernel, Verdict, overall,
};
use crate::base::error::file_error;
use crate::base::stats::{ratio, round_to};
use crate::base::text::{Text, ranges, text};
use crate::base::time::{Nanos, Timestamp};
use crate::checks::{CheckResult, Checked, Drafted, Finding, RankReplay, check_rank};
use crate::config::{Config, KernelClass, StepKind};
use crate::job::Job;
use crate::model::{Format, Profile, Warning};

#[derive(Clone)]
pub struct Diagnosis {
    pub summary: ProfileSummary,
    pub findings: Vec<Finding>,
    pub checks: Vec<CheckResult>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Serialize, schemars::JsonSchema)]
pub struct ProfileSummary {
    pub path: String,
    pub rank: Option<u32>,
    pub device: Option<u32>,
    pub format: Format,
    /// `text` or `db`.
    pub source: String,
    pub level: Option<u8>,
    pub kernels: usize,
    pub collectives: usize,
    /// The share of kernels that are linked to the host.
    pub launcher_share: f64,
    pub verdict: Verdict,
    /// The median of the steps in the first of `step_groups`.
    #[serde(rename = "step_us")]
    pub step: Nanos,
    #[serde(rename = "step_min_us")]
    pub step_min: Nanos,
    #[serde(rename = "step_max_us")]
    pub step_max: Nanos,
    /// The mean step's time by cause.
    pub ledger: Ledger,
    pub overall: Overall,
    /// The kernels that take the most time.
    pub top_kernels: Vec<TopKernel>,
    /// Null from a digest of version 1.
    pub step_basis: Option<StepBasis>,
    /// The steps that count, by their work. The group that takes the most time comes first.
    pub step_groups: Vec<StepGroup>,
    /// Null unless the capture is of an inference server.
    pub serving: Option<Serving>,
    /// Null unless the model is a mixture of experts.
    pub experts: Option<ExpertLoad>,
    /// Null from a digest of version 1, and without kernels.
    pub model: Option<ModelSummary>,
    pub steps: Vec<StepSummary>,
    /// Null from a digest of version 1, and if no step counts.
    pub replay: Option<Trust>,
    /// That of its typical step, for the rank alone.
    #[serde(skip)]
    pub critical_path: Vec<PathPart>,
    /// What a report calls it. Empty until all its profiles are known.
    #[serde(skip)]
    pub label: String,
}

#[derive(Clone, Serialize, schemars::JsonSchema)]
pub struct StepSummary {
    pub id: Option<i64>,
    pub inferred: bool,
    pub set_aside: Option<SetAside>,
    #[serde(flatten)]
    pub batch: BatchSummary,
    /// A position in `step_groups`, if the step counts.
    pub group: Option<usize>,
    /// Zero from a digest of version 1.
    #[serde(skip)]
    pub kernels: usize,
    /// `None` if the capture has no usable timeline.
    #[serde(rename = "start_us")]
    pub start: Option<Timestamp>,
    #[serde(rename = "duration_us")]
    pub duration: Nanos,
    #[serde(rename = "computing_us")]
    pub computing: Nanos,
    #[serde(rename = "exposed_communication_us")]
    pub exposed_communication: Nanos,
    #[serde(rename = "free_us")]
    pub free: Nanos,
    pub ledger: Ledger,
}

impl ProfileSummary {
    /// The mean step's time outside collectives: what it needs if it never has to wait.
    pub fn own_time(&self) -> Nanos {
        self.ledger.total() - self.ledger.bound_by(Bound::Communication)
    }

    /// Takes in what the other ranks of its job reveal about the waits in its fused kernels and pauses.
    pub fn settle_waits(&mut self, job: &Job, position: usize) {
        for (step, settled) in self.steps.iter_mut().zip(&job.ranks[position].steps) {
            step.ledger = settled.ledger;
        }
        self.ledger = Ledger::mean(self.counted_steps().map(|step| &step.ledger));
        for kind in self.serving.iter_mut().flat_map(|serving| &mut serving.kinds) {
            let counted = self.steps.iter().filter(|it| it.set_aside.is_none());
            let mut own = counted.filter(|it| it.batch.kind == kind.kind).peekable();
            if own.peek().is_some() {
                kind.ledger = Ledger::mean(own.map(|step| &step.ledger));
            }
        }
        for (name, wait) in job.revealed_product_waits(position) {
            let shorten = |time: &mut Nanos| *time = (*time - wait).max(Nanos::ZERO);
            self.overall.classes.entry(KernelClass::FusedCommunication).and_modify(shorten);
            if let Some(kernel) = self.top_kernels.iter_mut().find(|kernel| kernel.name == name) {
                shorten(&mut kernel.time);
                kernel.share = round_to(kernel.time.share_of(self.ledger.total()), 6);
            }
        }
        self.top_kernels.sort_by_key(|kernel| std::cmp::Reverse(kernel.time));
        // An unknown verdict may rest on what the capture lacks.
        if self.verdict.bound != Bound::Unknown {
            self.verdict = Verdict::of(&self.ledger, &self.top_kernels, self.serving.is_some());
        }
    }

    /// Whether it is a server's rank that runs only dummy batches.
    pub fn is_idle(&self) -> bool {
        self.serving.as_ref().is_some_and(Serving::is_idle)
    }

    pub fn counted_steps(&self) -> impl Iterator<Item = &StepSummary> {
        self.steps.iter().filter(|step| step.set_aside.is_none())
    }
}

pub fn diagnose(profile: &Profile, config: &Config, step: Option<i64>) -> Result<Diagnosis> {
    let analysis = analyse(profile, config, Selection { step, kind: None }, true)?;
    let (graph, drafted) =
        rayon::join(|| RankGraph::of(&analysis), || check_rank(&analysis, config));
    Ok(Diagnosis::of(&analysis, graph.as_ref(), drafted, config, false).0)
}

/// The analysis of the selected steps. A rank `is_alone` if no other will be set beside it.
pub fn analyse<'a>(
    profile: &'a Profile,
    config: &Config,
    selection: Selection,
    is_alone: bool,
) -> Result<Analysis<'a>> {
    let mut analysis = Analysis::new(profile, config);
    if let Some(step) = selection.step.filter(|&step| !analysis.steps.select(step)) {
        let ids: Vec<i64> = analysis.steps.all.iter().filter_map(|step| step.id).collect();
        let remedy = if ids.is_empty() {
            text!(
                "it has no numbered steps; choose no step",
                "其中没有带编号的 step，请不要指定 step"
            )
        } else {
            let ids = ranges(&ids);
            text!("its steps are {ids}", "现有的 step：{ids}")
        };
        return Err(file_error(
            &profile.info.path,
            text!("there is no step {step}", "没有 step {step}"),
            remedy,
        ));
    }
    if is_alone {
        analysis.steps.set_aside_dummy_batches();
    }
    if let Some(kind) = selection.kind.filter(|&kind| !analysis.steps.select_kind(kind)) {
        let kinds = BTreeSet::from_iter(analysis.steps.counted().filter_map(|step| step.kind()));
        let (en, zh): (Vec<_>, Vec<_>) =
            kinds.iter().map(|it| (it.label().0, it.label().1)).unzip();
        let kinds = Text::new(en.join(", "), zh.join("、"));
        let remedy = match (&analysis.server, kinds.en.as_str()) {
            (None, _) => text!(
                "it is not of an inference server; leave out --step-kind",
                "这不是推理服务的采集，请去掉 --step-kind"
            ),
            (_, "") => {
                text!(
                    "without shapes or annotations its steps have no kind; set profiler_level to Level1",
                    "没有 shape 或标注，无法判断 step 的类型；请把 profiler_level 设为 Level1"
                )
            }
            _ => text!("its steps are of the kinds {kinds}", "现有的 step 类型：{kinds}", kinds),
        };
        let kind = Text::from(kind.label());
        let cause = text!("there is no {kind} step", "没有{kind}类型的 step", kind);
        return Err(file_error(&profile.info.path, cause, remedy));
    }
    Ok(analysis)
}

impl Diagnosis {
    /// Every check runs, whichever are shown, so that no price depends on the selection.
    pub fn of(
        analysis: &Analysis,
        graph: Option<&RankGraph>,
        drafted: Drafted,
        config: &Config,
        is_for_job: bool,
    ) -> (Self, Option<Outline>) {
        let check = || {
            let (checked, RankReplay { fixes, likely }) = drafted.price(analysis, graph, config);
            (checked, graph.filter(|_| is_for_job).and_then(|graph| graph.outline(&fixes, &likely)))
        };
        let ((checked, outline), summary) =
            rayon::join(check, || summarise(analysis, graph, config));
        let Checked { findings, results: checks } = checked;
        let warnings = analysis.profile.warnings.clone();
        (Self { summary, findings, checks, warnings }, outline)
    }
}

fn summarise(analysis: &Analysis, graph: Option<&RankGraph>, config: &Config) -> ProfileSummary {
    let (Profile { info, device, .. }, steps) = (analysis.profile, &analysis.steps);
    let durations = || steps.main_group().map(|(_, step)| step.duration());
    let top_kernels = TopKernel::of(analysis);
    let linked =
        device.kernels.iter().filter(|kernel| kernel.task.launch.origin().is_some()).count();
    let step = |step: &crate::analysis::Step| StepSummary {
        id: step.id,
        inferred: step.inferred,
        set_aside: step.set_aside,
        batch: BatchSummary::of(step),
        group: step.set_aside.is_none().then_some(step.group),
        kernels: step.kernels,
        start: (!device.unordered).then_some(step.window.start),
        duration: step.window.duration(),
        computing: step.vendor.computing,
        exposed_communication: step.vendor.communication,
        free: step.vendor.free,
        ledger: step.ledger,
    };
    ProfileSummary {
        path: info.path.display().to_string(),
        rank: info.rank,
        device: info.device,
        format: info.format,
        source: if info.from_database { "db" } else { "text" }.to_owned(),
        level: info.settings.level,
        kernels: device.kernels.len(),
        collectives: device.collectives.len(),
        launcher_share: round_to(ratio(linked as f64, device.kernels.len() as f64), 4),
        verdict: verdict(analysis, &top_kernels),
        step: steps.median(),
        step_min: durations().min().unwrap_or_default(),
        step_max: durations().max().unwrap_or_default(),
        ledger: steps.mean_ledger(),
        overall: overall(analysis),
        top_kernels,
        step_basis: Some(steps.basis),
        step_groups: StepGroup::all(analysis),
        serving: Serving::of(analysis),
        experts: ExpertLoad::of(analysis, config),
        model: ModelSummary::of(analysis, config),
        steps: steps.all.iter().map(step).collect(),
        replay: graph.map(RankGraph::trust),
        critical_path: graph.map(|graph| graph.parts_of(graph.typical_path())).unwrap_or_default(),
        label: String::new(),
    }
}

fn verdict(analysis: &Analysis, kernels: &[TopKernel]) -> Verdict {
    let profile = analysis.profile;
    if analysis.steps.counted == 0 {
        Verdict::unknown(Text::new(
            "No device data: the capture has no kernels or collectives.",
            "没有设备侧数据：未采集到 kernel 或通信算子。",
        ))
    } else if analysis.steps.counted().all(|step| step.kind() == Some(StepKind::Waiting)) {
        Verdict::unknown(Text::new(
            "This rank has no requests: every step is a dummy batch, run to keep pace with its peers. Analyse a rank that has requests.",
            "该 rank 没有请求：每个 step 都是为配合其他 rank 而执行的 dummy batch。请分析有请求的 rank。",
        ))
    } else if profile.device.unordered && profile.step_totals.is_empty() {
        Verdict::unknown(Text::new(
            "Only durations are known, not when the tasks ran, so idle time and overlap cannot be measured.",
            "只知道各任务的耗时而不知道其执行时刻，因此无法计算空闲时间和重叠。",
        ))
    } else {
        Verdict::of(&analysis.steps.mean_ledger(), kernels, analysis.server.is_some())
    }
}
