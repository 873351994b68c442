//! Reduces one profile to the little that a report needs from it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{ProfileSummary, StepSummary};
use crate::analysis::{Analysis, Verdict, overall};
use crate::checks::{CheckResult, Finding, REGISTRY, run_checks};
use crate::config::Config;
use crate::error::file_error;
use crate::model::{Profile, Warning};
use crate::stats::{ratio, round_to};
use crate::text::{Text, ranges};

#[derive(Clone, Serialize, Deserialize)]
pub struct Diagnosis {
    pub summary: ProfileSummary,
    pub findings: Vec<Finding>,
    pub checks: Vec<CheckResult>,
    pub warnings: Vec<Warning>,
}

pub fn diagnose(profile: &Profile, config: &Config, step: Option<i64>) -> Result<Diagnosis> {
    Ok(Diagnosis::of(&analyse(profile, config, step)?, config))
}

/// The analysis of one step, or of all.
pub fn analyse<'a>(
    profile: &'a Profile,
    config: &Config,
    step: Option<i64>,
) -> Result<Analysis<'a>> {
    let mut analysis = Analysis::new(profile, config);
    if let Some(step) = step.filter(|&step| !analysis.steps.select(step)) {
        let ids: Vec<i64> = analysis.steps.all.iter().filter_map(|step| step.id).collect();
        let remedy = if ids.is_empty() {
            "it has no numbered steps; choose no step".into()
        } else {
            format!("its steps are {}", ranges(&ids))
        };
        return Err(file_error(
            &profile.info.path,
            format_args!("there is no step {step}"),
            remedy,
        ));
    }
    Ok(analysis)
}

impl Diagnosis {
    /// Every check runs, whichever are shown, so that no price depends on the selection.
    pub fn of(analysis: &Analysis, config: &Config) -> Self {
        let (findings, checks) = run_checks(REGISTRY, analysis, config);
        let warnings = analysis.profile.warnings.clone();
        Self { summary: summarise(analysis), findings, checks, warnings }
    }
}

fn summarise(analysis: &Analysis) -> ProfileSummary {
    let (Profile { info, device, .. }, steps) = (analysis.profile, &analysis.steps);
    let durations = || steps.counted().map(|step| step.window.duration());
    let linked =
        device.kernels.iter().filter(|kernel| kernel.task.launch.origin().is_some()).count();
    let step = |step: &crate::analysis::Step| StepSummary {
        id: step.id,
        inferred: step.inferred,
        set_aside: step.set_aside,
        start: (!device.unordered).then_some(step.window.start),
        duration: step.window.duration(),
        computing: step.computing,
        exposed_communication: step.exposed_communication,
        free: step.free,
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
        verdict: verdict(analysis),
        step: steps.median(),
        step_min: durations().min().unwrap_or_default(),
        step_max: durations().max().unwrap_or_default(),
        ledger: steps.mean_ledger(),
        overall: overall(analysis),
        steps: steps.all.iter().map(step).collect(),
    }
}

fn verdict(analysis: &Analysis) -> Verdict {
    let profile = analysis.profile;
    if analysis.steps.counted == 0 {
        Verdict::unknown(Text::new(
            "No device data: the capture has no kernels or collectives.",
            "没有设备侧数据：未采集到 kernel 或通信算子。",
        ))
    } else if profile.device.unordered && profile.step_totals.is_empty() {
        Verdict::unknown(Text::new(
            "Only durations are known, not when the tasks ran, so idle time and overlap cannot be measured.",
            "只知道各任务的耗时而不知道其执行时刻，因此无法计算空闲时间和重叠。",
        ))
    } else {
        Verdict::of(&analysis.steps.mean_ledger())
    }
}
