//! The recipes of `cluster -m`. Table, column and file names are the Python tool's.

mod bottleneck;
mod calibration;
mod cann_calls;
mod collectives;
mod dual_pipe;
mod expert_balance;
mod frequency;
mod gaps;
mod kernels;
mod marked_collectives;
mod marked_times;
mod marks;
mod masking;
mod mfu;
mod modules;
mod pipeline;
mod placement;
mod profiles;
mod rank_database;
mod slow_link;
mod slow_rank;
mod spread;
mod summary_files;
mod time_summary;
mod transfers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::profiles::Profiles;
use super::destination::TimeUnit;
use super::preview::Preview;
use crate::base::error::file_error;
use crate::base::table::{Cell, Table};
use crate::base::text::{Phrase, Text, ranges, text};
use crate::base::time::Nanos;
use crate::job::summary::{Gap, KernelKind, Statistics, StepFigures};
use crate::job::{Job, MatchedCollective, Participant};
use crate::model::Warning;
use crate::model::tables::{StepRow, Tables};
use crate::output::file::Staged;

pub struct Recipe {
    pub name: &'static str,
    /// Where its files go.
    pub folder: &'static str,
    pub run: Run,
    /// What its notebook draws, in Python.
    pub chart: &'static str,
}

pub enum Run {
    OnDigests(fn(&Input) -> Result<RecipeOutput>),
    OnProfiles(fn(&mut Profiles) -> Result<RecipeOutput>),
}

pub static ALL: [Recipe; 20] = [
    Recipe {
        name: "cluster_time_summary",
        folder: "ClusterTimeSummary",
        run: Run::OnDigests(time_summary::run),
        chart: "bars(['rank'], 'computation')",
    },
    Recipe {
        name: "cluster_time_compare_summary",
        folder: "ClusterTimeCompareSummary",
        run: Run::OnDigests(time_summary::compare),
        chart: "bars(['rank'], 'stepTimeDiff')",
    },
    Recipe {
        name: "slow_rank",
        folder: "SlowRankAnalysis",
        run: Run::OnDigests(slow_rank::run),
        chart: "bars(['rankId'], 'waitCaused(Us)')",
    },
    Recipe {
        name: "slow_link",
        folder: "SlowLink",
        run: Run::OnDigests(slow_link::run),
        chart: "bars(['opTypeRelatedRanksDataSize'], 'offsetRatio')",
    },
    Recipe {
        name: "compute_op_sum",
        folder: "ComputeOpSum",
        run: Run::OnDigests(kernels::run),
        chart: "bars(['OpType'], 'Sum(Us)', 'sum')",
    },
    Recipe {
        name: "hccl_sum",
        folder: "HcclSum",
        run: Run::OnDigests(collectives::run),
        chart: "bars(['OpType'], 'Sum(Us)', 'sum')",
    },
    Recipe {
        name: "cann_api_sum",
        folder: "CannApiSum",
        run: Run::OnDigests(cann_calls::run),
        chart: "bars(['name'], 'totalTime(Us)', 'sum')",
    },
    Recipe {
        name: "free_analysis",
        folder: "FreeAnalysis",
        run: Run::OnDigests(gaps::run),
        chart: "bars(['rankId'], 'duration(us)', 'sum')",
    },
    Recipe {
        name: "communication_bottleneck",
        // The Python tool spells the folder so, and scripts look there.
        folder: "CommunicatonBottleneckAnalysis",
        run: Run::OnDigests(bottleneck::run),
        chart: "bars(['communicationOp'], 'duration(us)')",
    },
    Recipe {
        name: "freq_analysis",
        folder: "FreqAnalysis",
        run: Run::OnDigests(frequency::run),
        chart: "bars(['aicoreFrequency'], 'rankId', 'count')",
    },
    Recipe {
        name: "computational_op_masking",
        folder: "ComputationalOpMasking",
        run: Run::OnDigests(masking::run),
        chart: "bars(['parallelType'], 'ratioOfUnmaskedCommunication')",
    },
    Recipe {
        name: "operator_mfu",
        folder: "OperatorMfu",
        run: Run::OnProfiles(mfu::run),
        chart: "bars(['kernel_name', 'input_shapes'], 'actual_tflops')",
    },
    Recipe {
        name: "module_statistic",
        folder: "ModuleStatistic",
        run: Run::OnProfiles(modules::run),
        chart: "bars(['parentModule', 'module'], 'totalKernelDuration(ns)', 'sum')",
    },
    Recipe {
        name: "calibrate_npu_gpu",
        folder: "CalibrateNpuGpu",
        run: Run::OnProfiles(calibration::run),
        chart: "bars(['(NPU) Parent Module', '(NPU) Module'], '(NPU-GPU,us) Module Time Diff')",
    },
    Recipe {
        name: "ep_load_balance",
        folder: "EPLoadBalance",
        run: Run::OnProfiles(expert_balance::run),
        chart: "bars(['rank'], 'inputShapesSummary')",
    },
    Recipe {
        name: "pp_chart",
        folder: "PPChart",
        run: Run::OnProfiles(pipeline::run),
        chart: "pipeline()",
    },
    Recipe {
        name: "p2p_pairing",
        folder: "P2PPairing",
        run: Run::OnProfiles(transfers::run),
        chart: "bars(['rankId', 'peerRankId'], 'duration(Us)', 'sum')",
    },
    Recipe {
        name: "mstx_sum",
        folder: "MstxSum",
        run: Run::OnProfiles(marked_times::run),
        chart: "bars(['Name'], 'CannDuration(Ms)')",
    },
    Recipe {
        name: "mstx2commop",
        folder: "Mstx2Commop",
        run: Run::OnProfiles(marked_collectives::run),
        chart: "bars(['opType', 'groupName'], 'duration(Us)', 'sum')",
    },
    Recipe {
        name: "export_summary",
        folder: "ExportSummary",
        run: Run::OnProfiles(summary_files::run),
        chart: "bars(['op_name'], 'task_duration', 'sum')",
    },
];

/// A job does not know its ranks' settings, so it asks for none.
pub const SEE_INSPECT: Phrase = Phrase(
    "`msprof-analyze inspect` says which file or setting each capture lacks",
    "运行 `msprof-analyze inspect` 可查看各份采集缺少哪些文件或配置",
);

pub struct Options {
    pub top: Option<usize>,
    pub rank: Option<u32>,
    pub by_name: bool,
    pub baseline: Option<PathBuf>,
    /// Each item is a set of kinds of group to take together. `None` for every kind.
    pub kinds: Option<Vec<Vec<String>>>,
    /// How alike two modules' paths must be to match, from 0 to 1.
    pub fuzzy_threshold: f32,
    /// Whether a comparison also writes each side's own table.
    pub keeps_sides: bool,
}

/// What a recipe needs of a rank, and how to capture it.
pub struct Need(Phrase, Phrase);

fn no_rank_has(path: &Path, what: Text, remedy: impl Into<Text>) -> anyhow::Error {
    file_error(path, text!("no rank has {what}", "所有 rank 都没有{what}", what), remedy)
}

impl Need {
    /// An empty table would read as good news, so it is an error if all ranks lack it.
    fn check(&self, path: &Path, lacking: &[u32], ranks: usize) -> Result<Option<Warning>> {
        let (Self(what, remedy), list) = (self, ranges(lacking));
        if lacking.len() == ranks {
            return Err(no_rank_has(path, Text::from(*what), *remedy));
        }
        let what = Text::from(*what);
        let message = text!(
            "rank {list} has no {what}, and is left out",
            "rank {list} 没有{what}，已跳过",
            what
        );
        Ok((!lacking.is_empty()).then(|| Warning::note(path, message)))
    }
}

/// One rank's statistics, cut down to the chosen step. The bulky parts are kept only for the
/// recipe that reads them.
pub struct RankStats {
    steps: Vec<StepFigures>,
    kernels: Vec<(KernelKind, Vec<i64>)>,
    calls: Vec<(String, Vec<i64>)>,
    payloads: Vec<Option<(String, u64)>>,
    gaps: Vec<Gap>,
    megahertz: Vec<u32>,
}

pub struct Input<'a> {
    pub path: &'a Path,
    pub job: &'a Job<'a>,
    pub ranks: &'a BTreeMap<u32, RankStats>,
    pub baseline: Option<(&'a Job<'a>, &'a BTreeMap<u32, RankStats>)>,
    pub step: Option<i64>,
    pub options: &'a Options,
}

pub struct RecipeOutput {
    pub summary: Text,
    pub preview: Preview,
    /// The one that a notebook draws comes first.
    pub tables: Vec<NamedTable>,
    /// What nanoseconds become in a CSV file.
    pub unit: TimeUnit,
    /// What it writes beside its tables.
    pub files: Vec<Staged>,
}

pub struct NamedTable {
    /// In the database.
    pub name: String,
    /// A CSV file or a workbook.
    pub file: String,
    pub table: Table,
}

impl RecipeOutput {
    fn new(summary: Text, preview: Preview) -> Self {
        Self { summary, preview, tables: Vec::new(), unit: TimeUnit::Micros, files: Vec::new() }
    }

    fn table(mut self, name: &str, file: &str, table: Table) -> Self {
        self.tables.push(NamedTable { name: name.into(), file: file.into(), table });
        self
    }

    /// One for each rank that has rows.
    fn workbooks(self, stem: &str, headers: &[&str], ranks: BTreeMap<u32, Vec<Vec<Cell>>>) -> Self {
        ranks.into_iter().filter(|(_, rows)| !rows.is_empty()).fold(self, |output, (rank, rows)| {
            let table = Table { rows, ..Table::new(headers.iter().copied()) };
            output.table(stem, &format!("{stem}_{rank}.xlsx"), table)
        })
    }
}

impl Recipe {
    pub fn needs_baseline(&self) -> bool {
        self.name == "cluster_time_compare_summary"
    }
}

impl RankStats {
    pub fn of(statistics: Statistics, tables: &Tables, recipe: &Recipe, step: Option<i64>) -> Self {
        fn kept<T: Default>(value: T, wanted: bool) -> T {
            if wanted { value } else { T::default() }
        }
        let Statistics { mut steps, kernels, calls, payloads, gaps, megahertz } = statistics;
        let chosen = |id: Option<i64>| step.is_none() || id == step;
        steps.retain(|figures| chosen(figures.row.id));
        // A rank without a timeline still has the exporter's figures.
        let exported: BTreeMap<_, &StepRow> =
            tables.steps.iter().map(|row| (row.id, row)).collect();
        for StepFigures { row, .. } in &mut steps {
            if let Some(exported) = exported.get(&row.id) {
                row.values =
                    std::array::from_fn(|column| exported.values[column].or(row.values[column]));
            }
        }
        let kernels = kept(kernels, recipe.name == "compute_op_sum").into_iter();
        let calls = kept(calls, recipe.name == "cann_api_sum").into_iter();
        let mut gaps = kept(gaps, recipe.name == "free_analysis");
        gaps.retain(|gap| chosen(gap.step));
        Self {
            steps,
            kernels: non_empty(kernels.map(|(kind, all)| (kind, all.of_step(step)))),
            calls: non_empty(calls.map(|(name, all)| (name, all.of_step(step)))),
            payloads: kept(payloads, recipe.name == "slow_link"),
            gaps,
            megahertz: megahertz.into_iter().collect(),
        }
    }
}

impl Input<'_> {
    fn top(&self, default: usize) -> usize {
        self.options.top.unwrap_or(default)
    }

    /// The collectives of the chosen step, or of all. It is an error if there are none.
    fn collectives(&self) -> Result<Vec<&MatchedCollective>> {
        let (mut chosen, job) = (Vec::from_iter(&self.job.matches), self.job);
        // The vendor's tables list these among the kernels.
        chosen.retain(|it| job.timing(it.participants[0]).kernel_role.is_none());
        chosen.retain(|it| self.step.is_none() || job.step_id(it.participants[0]) == self.step);
        self.require(!chosen.is_empty(), text!("collectives", "通信算子"), SEE_INSPECT)
            .map(|()| chosen)
    }

    /// An empty table would read as good news, so missing data is an error.
    fn require(&self, present: bool, what: Text, remedy: impl Into<Text>) -> Result<()> {
        present.then_some(()).ok_or_else(|| no_rank_has(self.path, what, remedy))
    }
}

fn non_empty<K>(lists: impl Iterator<Item = (K, Vec<i64>)>) -> Vec<(K, Vec<i64>)> {
    lists.filter(|(_, list)| !list.is_empty()).collect()
}

fn steps(ranks: &BTreeMap<u32, RankStats>) -> impl Iterator<Item = (u32, &StepFigures)> {
    ranks.iter().flat_map(|(&rank, stats)| stats.steps.iter().map(move |step| (rank, step)))
}

/// One rank's call of a collective.
#[derive(Clone, Copy)]
struct Call {
    rank: u32,
    duration: Nanos,
    at: Participant,
}

fn calls(job: &Job, collective: &MatchedCollective) -> Vec<Call> {
    let call =
        |&at: &Participant| Call { rank: job.rank_in(at).id, duration: job.duration(at), at };
    collective.participants.iter().map(call).collect()
}

/// The shortest call and the longest: the last rank to arrive and the first.
fn last_and_first(calls: &[Call]) -> [Call; 2] {
    let duration = |call: &&Call| call.duration;
    [calls.iter().min_by_key(duration), calls.iter().rev().max_by_key(duration)]
        .map(|call| *call.unwrap_or(&calls[0]))
}

/// Whether every captured rank that uses its group takes part.
fn is_complete(job: &Job, collective: &MatchedCollective) -> bool {
    collective.participants.len() == job.topology.groups[&collective.group].users.len()
}

/// The id that the timeline gives a group, or else its hash.
fn group_name(
    job: &Job,
    MatchedCollective { group, participants, .. }: &MatchedCollective,
) -> String {
    let label = &job.rank_in(participants[0]).summary.groups[group].label;
    match &job.topology.groups[group].recorded {
        Some(recorded) => recorded.id.clone(),
        None if label.is_empty() => group.to_string(),
        None => label.clone(),
    }
}
