//! A pipeline's micro-batches on its stages, and the time that the stages stand still.

use serde::Serialize;

use super::Job;
use super::clocks::Clocks;
use crate::analysis::{ModelPass, ModelSummary, Phase};
use crate::base::stats::round_to;
use crate::base::time::{Nanos, Span};

/// A typical step, on one rank of each captured stage.
#[derive(Serialize, schemars::JsonSchema)]
pub struct Pipeline {
    pub step: Option<i64>,
    /// Captured or not.
    pub stage_count: usize,
    pub micro_batches: usize,
    /// The pieces of the model that each stage has. More than one is an interleaved schedule.
    pub chunks: usize,
    /// From the start of the first pass to the end of the last.
    #[serde(rename = "span_us")]
    pub span: Nanos,
    /// The share of that time in which the mean stage runs no pass.
    pub bubble_share: f64,
    /// What 1F1B or GPipe leaves with equal stages and instant sends.
    pub least_bubble_share: f64,
    pub stages: Vec<StageRow>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct StageRow {
    pub stage: usize,
    pub rank: u32,
    /// Its position among the report's profiles.
    pub profile: usize,
    pub passes: Vec<ScheduledPass>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct ScheduledPass {
    /// `forward` or `backward`.
    pub phase: Phase,
    pub micro_batch: usize,
    /// From the start of the step's first pass.
    #[serde(rename = "start_us")]
    pub start: Nanos,
    #[serde(rename = "duration_us")]
    pub duration: Nanos,
}

/// How a stage's passes divide among micro-batches and pieces of the model.
#[derive(Clone, Copy)]
pub struct Interleaving {
    micro_batches: usize,
    chunks: usize,
    stage_count: usize,
}

impl Interleaving {
    /// From one step's passes on each stage. `None` without a forward pass.
    pub fn of<'a>(
        rows: impl Iterator<Item = &'a [ModelPass]> + Clone,
        stage_count: usize,
    ) -> Option<Self> {
        let most = |counts: fn(&ModelPass) -> bool| {
            rows.clone()
                .map(|row| row.iter().filter(|it| !it.is_backward && counts(it)).count())
                .max()
        };
        let passes = most(|_| true).filter(|&passes| passes > 0)?;
        // Only one chunk has the embedding, and only one the head.
        let ends = most(|it| it.is_at_an_end).filter(|&ends| passes.is_multiple_of(ends));
        let micro_batches = ends.unwrap_or(passes);
        Some(Self { micro_batches, chunks: passes / micro_batches, stage_count })
    }

    /// Of a stage's pass with this number. An interleaved schedule takes as many micro-batches as
    /// stages through each chunk in turn.
    pub fn micro_batch(self, pass: usize) -> usize {
        pass / (self.stage_count * self.chunks) * self.stage_count + pass % self.stage_count
    }
}

/// A stage, its rank's position in the job, and its model.
pub type StageModel<'a> = (usize, usize, &'a ModelSummary);

impl<'a> Job<'a> {
    /// Of the first rank of each stage that has kernels.
    pub fn stage_models(&self) -> Vec<StageModel<'a>> {
        let first = |(stage, ranks): (usize, Vec<u32>)| {
            let positions = ranks.into_iter().filter_map(|rank| self.position_of(rank));
            let mut models = positions.filter_map(|at| {
                Some((stage, at, self.ranks[at].summary.workload.stage.as_deref()?))
            });
            models.next()
        };
        self.topology.stages().into_iter().filter_map(first).collect()
    }
}

impl Pipeline {
    /// `None` unless two stages have the passes of one step.
    pub fn of(job: &Job) -> Option<Self> {
        let models = Some(job.stage_models()).filter(|it| it.len() > 1)?;
        let clocks = Clocks::of(job);
        let in_step = |step: Option<i64>| {
            let rows = models.iter().map(|&(_, at, model)| {
                let own = model.passes.iter().find(|it| it.step == step)?;
                let common =
                    |it: &ModelPass| ModelPass { span: clocks.common(at as u32, it.span), ..*it };
                Some(Vec::from_iter(own.passes.iter().map(common)))
            });
            let rows: Vec<Vec<ModelPass>> = rows.collect::<Option<_>>()?;
            Some((rows.iter().flatten().map(|it| it.span).reduce(Span::hull)?, step, rows))
        };
        let shared = models[0].2.passes.iter().filter(|it| job.steps.contains(&it.step));
        let mut steps = Vec::from_iter(shared.filter_map(|it| in_step(it.step)));
        steps.sort_by_key(|(span, ..)| span.duration());
        let (span, step, rows) = steps.get(steps.len().saturating_sub(1) / 2)?;

        let stage_count = job.topology.stage_count();
        let order = Interleaving::of(rows.iter().map(Vec::as_slice), stage_count)?;
        let Interleaving { micro_batches, chunks, .. } = order;
        let scheduled = |it: &ModelPass| ScheduledPass {
            phase: if it.is_backward { Phase::Backward } else { Phase::Forward },
            micro_batch: order.micro_batch(it.micro_batch.into()),
            start: it.span.start - span.start,
            duration: it.span.duration(),
        };
        let row = |(&(stage, at, _), row): (&StageModel, &Vec<ModelPass>)| StageRow {
            stage,
            rank: job.ranks[at].id,
            profile: job.ranks[at].profile,
            passes: row.iter().map(scheduled).collect(),
        };
        let busy: Nanos = rows.iter().flatten().map(|it| it.span.duration()).sum();
        let fill = (stage_count - 1) as f64;
        Some(Self {
            step: *step,
            stage_count,
            micro_batches,
            chunks,
            span: span.duration(),
            bubble_share: round_to(
                1.0 - busy.per(rows.len()).share_of(span.duration()).min(1.0),
                6,
            ),
            least_bubble_share: round_to(fill / ((micro_batches * chunks) as f64 + fill), 6),
            stages: models.iter().zip(rows).map(row).collect(),
        })
    }
}
