//! `pp_chart`: each rank's forward and backward passes, by micro-batch.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::marks::{marks, outer_first};
use super::profiles::{Profiles, Rank};
use super::rank_database::{self, Additions};
use super::transfers::{self, Transfers};
use super::{Need, RecipeOutput, dual_pipe, marked_collectives};
use crate::analysis::ModelPass;
use crate::base::stats::median_time;
use crate::base::table::{Table, row};
use crate::base::text::{Phrase, Text, clip, counted, ranges, text};
use crate::base::time::{Nanos, Span};
use crate::commands::cluster::preview::{Column, Preview, RANK, Unit};
use crate::job::{Interleaving, Job};
use crate::model::{PipelineSchedule, Warning};

const NEED: Need = Need(
    Phrase("forward and backward passes", "前向和反向过程"),
    Phrase(
        "profile a training step with its kernels, or put mstx ranges named forward_step and backward_step on the stream",
        "请采集包含 kernel 的训练 step，或在 stream 上添加名为 forward_step 和 backward_step 的 mstx range",
    ),
);
const SHOWN: [Column; 5] = [
    Column("rank", Unit::Plain, RANK),
    Column("stage", Unit::Plain, Phrase("stage", "stage")),
    Column("forward", Unit::Ns, Phrase("forward", "前向")),
    Column("backward", Unit::Ns, Phrase("backward", "反向")),
    Column("outside", Unit::Share, Phrase("between passes", "间隙占比")),
];

pub struct Pass {
    /// `FP` or `BP`, unless the schedule has names of its own.
    pub name: String,
    /// The viewer's colour: 0 for `FP` and 1 for `BP`, or else the period of the schedule.
    pub kind: u32,
    /// On the device.
    pub span: Span,
    step: Option<i64>,
    is_forward: bool,
    micro_batch: Option<u32>,
}

impl Pass {
    fn new(is_forward: bool, span: Span, step: Option<i64>, micro_batch: Option<u32>) -> Self {
        let name = if is_forward { "FP" } else { "BP" }.to_owned();
        Self { name, kind: u32::from(!is_forward), span, step, is_forward, micro_batch }
    }
}

struct Passes {
    /// In start order.
    all: Vec<Pass>,
    is_inferred: bool,
    /// If they are: those of the step with the median number of them.
    inferred_step: Vec<ModelPass>,
    schedule: Option<PipelineSchedule>,
}

pub fn run(profiles: &mut Profiles) -> Result<RecipeOutput> {
    let ranks = profiles.read(|rank| {
        let marked = marked_collectives::of_rank(rank);
        (passes(rank), transfers::of_rank(rank, &marked), marked)
    })?;
    profiles.require(&ranks.parts, |part| !part.0.all.is_empty(), &NEED)?;
    let job = &ranks.summaries.jobs()[0];
    let (mut passes, mut sends, mut marked) = (BTreeMap::new(), Transfers::new(), BTreeMap::new());
    for (rank, (own, transfers, collectives)) in ranks.parts {
        passes.insert(rank, own);
        sends.insert(rank, transfers);
        marked.insert(rank, collectives);
    }
    transfers::pair(job, &mut sends);
    number_interleaved(job, &mut passes);
    let unfit = passes
        .iter_mut()
        .filter_map(|(&rank, own)| (!name_by_schedule(job, rank, own)).then_some(rank));
    let unfit = ranges(&Vec::from_iter(unfit));
    profiles.warnings.extend((!unfit.is_empty()).then(|| Warning::note(profiles.request.path, text!(
        "the marks of rank {unfit} do not fit the DualPipeV schedule of pp_info, so they are named FP and BP; check its microbatch_num",
        "rank {unfit} 的打点与 pp_info 中的 DualPipeV 调度不符，因此仅标为 FP 和 BP；请检查 microbatch_num"
    ))));

    let files = rank_database::write_all(profiles, &ranks.databases, |rank| Additions {
        collectives: &marked[&rank],
        transfers: &sends[&rank],
        passes: &passes[&rank].all,
    })?;
    passes.retain(|_, own| !own.all.is_empty());
    let mut table =
        Table::new("name startNs endNs type rankId stage step microBatch source".split(' '));
    for (&rank, own) in &passes {
        let (stage, source) =
            (job.topology.stage_of(rank), if own.is_inferred { "inferred" } else { "mstx" });
        for Pass { name, kind, span, step, micro_batch, .. } in &own.all {
            table.push(row![
                &**name,
                span.start.0,
                span.end.0,
                *kind,
                rank,
                stage,
                *step,
                *micro_batch,
                source
            ]);
        }
    }
    let output = RecipeOutput::new(summary(job, &passes), preview(job, &passes));
    Ok(RecipeOutput { files, ..output.table("StepTaskInfo", "step_task_info.csv", table) })
}

fn passes(rank: &Rank) -> Passes {
    let marked = marked_passes(rank);
    let is_inferred = marked.is_empty();
    let mut all = if is_inferred { inferred_passes(rank) } else { marked };
    all.retain(|pass| rank.keeps(pass.step));
    let structure = is_inferred.then(|| rank.analysis.structure(rank.config));
    let steps = structure.iter().flat_map(|it| &it.steps).map(|step| &step.passes[..]);
    let inferred_step = median_step(steps).to_vec();
    Passes { all, is_inferred, inferred_step, schedule: rank.profile.info.schedule.clone() }
}

/// By its number of passes, among those that have any.
fn median_step<'a, T>(steps: impl Iterator<Item = &'a [T]>) -> &'a [T] {
    let mut steps = Vec::from_iter(steps.filter(|step| !step.is_empty()));
    steps.sort_by_key(|step| step.len());
    steps.get(steps.len() / 2).copied().unwrap_or_default()
}

fn marked_passes(rank: &Rank) -> Vec<Pass> {
    let mut found = Vec::new();
    for mark in marks(rank.profile) {
        let name = mark.name.to_lowercase();
        let is_pass =
            ["forward", "backward", "weightgradstore_pop"].iter().any(|it| name.contains(it));
        if let Some(on_device) = mark.device.filter(|it| is_pass && !it.span.is_empty()) {
            let step = rank.step_at(mark.in_program(rank.profile).start);
            found.push((Pass::new(name.contains("forward"), on_device.span, step, None), name));
        }
    }
    found.sort_by_key(|(pass, _)| outer_first(pass.span));
    // Ranges inside a pass, and those for the weights' gradients, are no further micro-batches.
    let (mut counts, mut busy_until) = (BTreeMap::<_, u32>::new(), None);
    for (pass, name) in found.iter_mut() {
        let is_whole_step = name.contains("forward") && name.contains("backward");
        if busy_until <= Some(pass.span.start)
            && !is_whole_step
            && !name.contains("weightgradstore")
        {
            let count = counts.entry((pass.step, pass.is_forward)).or_default();
            (pass.micro_batch, busy_until) = (Some(*count), Some(pass.span.end));
            *count += 1;
        }
    }
    found.into_iter().map(|(pass, _)| pass).collect()
}

fn inferred_passes(rank: &Rank) -> Vec<Pass> {
    let steps = rank.analysis.structure(rank.config).steps.iter().zip(&rank.analysis.steps.all);
    let passes = steps.flat_map(|(structure, step)| {
        let pass = |it: &ModelPass| {
            Pass::new(!it.is_backward, it.span, step.id, Some(it.micro_batch.into()))
        };
        structure.passes.iter().map(pass)
    });
    passes.collect()
}

/// Under an interleaved schedule, a micro-batch makes several passes on each stage.
fn number_interleaved(job: &Job, passes: &mut BTreeMap<u32, Passes>) {
    let steps = passes.values().map(|own| own.inferred_step.as_slice());
    let is_pipeline = job.topology.stage_count() > 1;
    let order = Interleaving::of(steps, job.topology.stage_count()).filter(|_| is_pipeline);
    let inferred = passes.values_mut().filter(|own| own.is_inferred).flat_map(|own| &mut own.all);
    for (pass, order) in inferred.filter_map(|pass| Some((pass, order?))) {
        pass.micro_batch = pass.micro_batch.map(|number| order.micro_batch(number as usize) as u32);
    }
}

/// False if the rank claims DualPipeV, and its marks say otherwise.
fn name_by_schedule(job: &Job, rank: u32, passes: &mut Passes) -> bool {
    let recorded =
        passes.schedule.as_ref().filter(|it| it.kind == "dualpipev" && !passes.is_inferred);
    let Some(&PipelineSchedule { micro_batches, .. }) = recorded else { return true };
    let schedule = || {
        let size = job.rank(rank)?.summary.identity.size("pipeline_model_parallel_size");
        let stages = size.unwrap_or(job.topology.stages().len() as u32);
        let stage = job.topology.stage_of(rank).unwrap_or(0) as u32;
        dual_pipe::schedule(stage, stages, micro_batches?, passes.all.len())
    };
    let Some(schedule) = schedule() else { return false };
    // An overlapped pair has marks of its own inside.
    let mut busy_until = None;
    passes.all.retain(|pass| {
        let is_outermost = busy_until <= Some(pass.span.start);
        busy_until = busy_until.max(is_outermost.then_some(pass.span.end));
        is_outermost
    });
    let mut fits = true;
    for step in passes.all.chunk_by_mut(|a, b| a.step == b.step) {
        if step.len() != schedule.len() {
            fits = false;
            continue;
        }
        for (pass, (name, period)) in step.iter_mut().zip(&schedule) {
            (pass.name, pass.kind, pass.micro_batch) = (name.clone(), *period, None);
        }
    }
    fits
}

impl Passes {
    /// Without the ranges that lie inside a micro-batch or around several.
    fn main(&self) -> impl Iterator<Item = &Pass> {
        let is_numbered = self.all.iter().any(|pass| pass.micro_batch.is_some());
        self.all.iter().filter(move |pass| !is_numbered || pass.micro_batch.is_some())
    }

    fn usual_step(&self) -> Vec<&Pass> {
        let all = Vec::from_iter(self.main());
        median_step(all.chunk_by(|a, b| a.step == b.step)).to_vec()
    }

    fn median(&self, is_forward: bool) -> Option<Nanos> {
        let mut passes = self.main().filter(|pass| pass.is_forward == is_forward).peekable();
        passes.peek()?;
        Some(median_time(passes.map(|pass| pass.span.duration())))
    }
}

/// The first rank of each stage, with the order of its passes.
fn preview(job: &Job, passes: &BTreeMap<u32, Passes>) -> Preview {
    let (mut table, mut orders, mut seen) =
        (Table::new(SHOWN.map(|it| it.0)), Vec::new(), Vec::new());
    for (&rank, own) in passes {
        let (stage, step) = (job.topology.stage_of(rank), own.usual_step());
        if stage.is_some() && seen.contains(&stage) {
            continue;
        }
        seen.push(stage);
        let whole =
            step.iter().map(|pass| pass.span).reduce(Span::hull).unwrap_or_default().duration();
        let busy: Nanos = step.iter().map(|pass| pass.span.duration()).sum();
        let [forward, backward] = [true, false].map(|it| own.median(it).map(|time| time.0));
        table.push(row![
            rank,
            stage,
            forward,
            backward,
            (whole - busy).max(Nanos::ZERO).share_of(whole)
        ]);
        let label = |pass: &&Pass| match pass.micro_batch {
            Some(number) => format!("{}{number}", &pass.name[..1]),
            None => pass.name.clone(),
        };
        orders.push(Text::verbatim(clip(&Vec::from_iter(step.iter().map(label)).join(" "), 280)));
    }
    Preview::first_rows(&table, &SHOWN).with_notes(&orders)
}

fn summary(job: &Job, passes: &BTreeMap<u32, Passes>) -> Text {
    let stages = BTreeSet::from_iter(passes.keys().map(|&rank| job.topology.stage_of(rank))).len();
    let batches = |own: &Passes| {
        let recorded =
            own.schedule.as_ref().and_then(|it| it.micro_batches).filter(|_| !own.is_inferred);
        let numbered = own.usual_step().iter().filter_map(|pass| pass.micro_batch).max();
        recorded.or(numbered.map(|last| last + 1)).unwrap_or(0) as usize
    };
    let count = passes.values().map(batches).max().unwrap_or(0);
    let batches = format!("{count} micro-batch{}", if count == 1 { "" } else { "es" });
    let captured = counted(stages, "captured stage");
    let source = match passes.values().any(|own| own.is_inferred) {
        true => Text::new(
            "Without mstx ranges, the passes are inferred from the kernels.",
            "没有 mstx range，前向和反向是根据 kernel 推断的。",
        ),
        false => Text::default(),
    };
    text!(
        "A step runs {batches} on {captured}.",
        "每个 step 在已采集的 {stages} 个 stage 上运行 {count} 个 micro-batch。"
    )
    .then(source)
}
