//! One rank, reduced to what reports and cross-rank analysis need. Every command that reads many
//! ranks works from digests, whether it makes them on the spot or finds them on disk.

mod batches;
pub mod charts;
mod diagnosis;
mod file;
mod folder;
mod inputs;
mod serving;
mod shard;
mod step_groups;
mod store;
mod v1;
mod v2;

use anyhow::Result;

pub use self::charts::ReportCharts;
pub use self::diagnosis::{Diagnosis, ProfileSummary, StepSummary, analyse, diagnose};
pub use self::inputs::Inputs;
pub use self::serving::{BatchSummary, KindSummary, Serving};
pub use self::shard::Shard;
pub use self::step_groups::StepGroup;
pub use self::store::{Request, WorkerReport, write_all};
use crate::analysis::replay::{Outline, RankGraph};
use crate::analysis::{Analysis, Selection};
use crate::base::time::Span;
use crate::checks::check_rank;
use crate::config::Config;
use crate::job::summary::{
    Identity, RunMarks, Statistics, Timeline, Totals, Workload, step_figures,
};
use crate::model::Profile;
use crate::model::tables::Tables;
use crate::read::Source;

/// What decides a digest's content, beside the profile.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub config: &'a Config,
    pub source: Source,
    pub steps: Selection,
}

/// Its stored form is in [`v1`].
pub struct Digest {
    pub identity: Identity,
    pub diagnosis: Diagnosis,
    pub timeline: Timeline,
    pub tables: Tables,
    pub totals: Totals,
    /// Always there in a file. Otherwise it is computed only on request.
    pub statistics: Statistics,
    /// Absent from most ranks of a large job.
    pub charts: Option<ReportCharts>,
}

/// The parts of a digest that are computed only on request.
#[derive(Clone, Copy, Default)]
struct Extras {
    statistics: bool,
    /// See [`ReportCharts::detail`].
    charts: Option<usize>,
    /// Whether no other rank will be set beside it.
    is_alone: bool,
    /// Whether its job will not be replayed, so that it needs no outline.
    skips_replay: bool,
}

impl Digest {
    pub fn of(profile: &Profile, settings: Settings, is_alone: bool) -> Result<Self> {
        Self::reduce(profile, settings, Extras { is_alone, ..Extras::default() })
    }

    /// Without an outline.
    pub fn of_analysis(analysis: &Analysis, graph: Option<&RankGraph>, config: &Config) -> Self {
        let diagnose =
            || (Diagnosis::of(analysis, graph, check_rank(analysis, config), config, false), None);
        Self::with(analysis, Extras::default(), diagnose)
    }

    fn reduce(profile: &Profile, settings: Settings, extras: Extras) -> Result<Self> {
        let (config, is_alone) = (settings.config, profile.info.rank.is_none() || extras.is_alone);
        let analysis = &analyse(profile, config, settings.steps, is_alone)?;
        let is_for_job = !is_alone && !extras.skips_replay;
        Ok(Self::with(analysis, extras, || {
            let (graph, drafted) =
                rayon::join(|| RankGraph::of(analysis), || check_rank(analysis, config));
            let draw = |detail| ReportCharts::of(analysis, graph.as_ref(), config, detail);
            let diagnose = || Diagnosis::of(analysis, graph.as_ref(), drafted, config, is_for_job);
            rayon::join(diagnose, || extras.charts.map(draw))
        }))
    }

    fn with(
        analysis: &Analysis,
        extras: Extras,
        diagnose: impl FnOnce() -> ((Diagnosis, Option<Outline>), Option<ReportCharts>) + Send,
    ) -> Self {
        let profile = analysis.profile;
        let mut tables = Tables::clone(&profile.tables);
        if tables.steps.is_empty() {
            tables.steps = step_figures::step_rows(analysis);
        }
        let summarise = || rayon::join(|| Timeline::of(analysis), || Totals::of(analysis));
        let (((diagnosis, outline), charts), (timeline, totals)) = rayon::join(diagnose, summarise);
        let mut digest = Self {
            identity: Identity::of(&profile.info),
            diagnosis,
            timeline: Timeline { outline, ..timeline },
            tables,
            totals,
            charts,
            statistics: if extras.statistics {
                Statistics::of(analysis)
            } else {
                Statistics::default()
            },
        };
        digest.complete();
        digest
    }

    /// Works out the parts that follow from others, and that no file stores. A stored identity may
    /// also hold every argument of the training script.
    fn complete(&mut self) {
        let Self { identity, diagnosis: Diagnosis { summary, .. }, tables, timeline, .. } = self;
        timeline.workload = Workload {
            is_server: summary.serving.is_some(),
            engine: summary.serving.as_ref().and_then(|serving| serving.engine.clone()),
            experts: summary.experts,
            stage: summary.model.as_ref().filter(|it| !it.passes.is_empty()).cloned().map(Box::new),
        };
        for (step, own) in timeline.steps.iter_mut().zip(&summary.steps) {
            step.is_dummy = own.batch.is_waiting() && own.set_aside.is_none();
        }
        identity.keep_parallel_plan();
        let mut run = RunMarks {
            is_gpu: summary.format.is_gpu(),
            level: summary.level,
            ..RunMarks::default()
        };
        for step in &summary.steps {
            step.id.filter(|_| !step.inferred).inspect(|&id| run.add_step(id));
            step.start.inspect(|&start| run.add_time(Span::at(start, step.duration)));
        }
        run.add_operations(tables);
        identity.run = run;
    }
}
