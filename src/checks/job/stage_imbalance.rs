use super::prelude::*;
use crate::analysis::ModelSummary;
use crate::base::stats::median_time;
use crate::base::text::{few_ranges, ranges};
use crate::config::ModelPart;

pub const CHECK: Check = Check {
    family: Family::Communication,
    category: Phrase("Stage Imbalance", "流水线负载不均"),
    summary: Phrase("Pipeline stages with unequal work", "计算量不均的流水线 stage"),
    doc: Phrase(
        "Finds the pipeline stages from the recorded groups, or else from distributed_args, and compares the computing time of each stage's median rank. Where both have kernels, it names the parts of the model that make the difference. The fix gives every stage the mean. The upper bound is the gap between the busiest and the lightest.",
        "根据记录的通信域（否则根据 distributed_args）划分流水线 stage，并比较各 stage 计算时间的中位数。两者都有 kernel 时，会指出差距来自模型的哪些部分。优化即让每个 stage 的计算量都等于平均值；上限为最忙与最闲 stage 之差。",
    ),
    settings: &[MIN_SHARE],
    sheet: Sheet::PLAIN,
    run: Run::Job(run),
};

const MIN_SHARE: Setting = Setting {
    key: "min_share",
    default: 0.02,
    doc: Phrase(
        "The share of the step from which a gap counts",
        "差距达到 step 的多大比例时才报告",
    ),
};

fn run(cx: &JobContext) -> Drafts<OnJob> {
    let job = cx.job;
    if job.topology.is_known_to_have_one_stage() {
        return Ok(Vec::new());
    }
    let measure = |(stage, ranks): (usize, Vec<u32>)| {
        let computing = |&id: &u32| job.mean(job.rank(id)?, |step| step.ledger[Cause::Compute]);
        let times: Vec<Nanos> = ranks.iter().filter_map(computing).collect();
        (!times.is_empty()).then(|| (median_time(times), stage, ranks))
    };
    let mut stages: Vec<_> = job.topology.stages().into_iter().filter_map(measure).collect();
    require(!stages.is_empty(), NO_STAGES)?;
    stages.sort_by(|a, b| b.cmp(a));
    let [(most, busiest, busy_ranks), .., (least, lightest, light_ranks)] = &stages[..] else {
        return Err(Skipped(ONE_STAGE.into()));
    };
    let gap = *most - *least;
    if !gap.is_positive() || job.share(gap) < cx.setting(&MIN_SHARE) {
        return Ok(Vec::new());
    }
    let mean = stages.iter().map(|stage| stage.0).sum::<Nanos>().per(stages.len());
    let word = |ranks: &[u32]| if ranks.len() == 1 { "rank" } else { "ranks" };
    let (busy_word, light_word) = (word(busy_ranks), word(light_ranks));
    let (busy_ranks, light_ranks) = (few_ranges(busy_ranks), few_ranges(light_ranks));
    let models = job.stage_models();
    let model = |stage: usize| models.iter().find(|it| it.0 == stage).map(|it| it.2);
    let causes = model(*busiest).zip(model(*lightest)).and_then(|it| Causes::of(it.into(), gap));
    let place = causes.as_ref().map(Causes::place).unwrap_or_default();
    let title = text!(
        "Pipeline stage {busiest} computes {gap} longer per step than stage {lightest}{place}",
        "流水线 stage {busiest} 每个 step 的计算比 stage {lightest} 多 {gap}{place}",
        place
    );
    let detail = text!(
        "Stage {busiest} ({busy_word} {busy_ranks}) computes for {most} and stage {lightest} ({light_word} {light_ranks}) for {least}. With equal work each would take {mean}.",
        "stage {busiest}（rank {busy_ranks}）计算 {most}，stage {lightest}（rank {light_ranks}）计算 {least}。负载均衡后各需 {mean}。"
    )
    .then(causes.as_ref().map(|it| it.sentence([*busiest, *lightest])).unwrap_or_default());
    let surplus: Nanos = stages.iter().map(|stage| (stage.0 - mean).max(Nanos::ZERO)).sum();
    let rows = stages.iter().map(|(time, stage, ranks)| {
        let row = Evidence::new(Text::verbatim(format!("stage {stage}")), *time);
        let saving =
            Some(gap.scaled((*time - mean).share_of(surplus))).filter(|it| it.is_positive());
        Evidence { saving, ..row.fact("ranks", ranges(ranks)) }
    });
    let rows = rows.chain(causes.iter().flat_map(Causes::rows));
    let general = Phrase(
        "Move layers from the busiest stage to the lightest. The first stage also has the embedding, and the last the output layer and what follows it, so give those fewer layers.",
        "请把部分层从最忙的 stage 移到最闲的 stage。首个 stage 还承担 embedding，末个 stage 还承担输出层及其后的计算，应少分几层。",
    );
    let subject = OnJob {
        ranks: stages.iter().flat_map(|(.., ranks)| ranks).copied().collect(),
        time: gap,
        evidence: rows.collect(),
        fix: Some(JobFix::BalanceStages),
    };
    let advice = causes.as_ref().map(|it| it.advice(*busiest, *most - mean)).unwrap_or_default();
    let advice = if advice.is_empty() { vec![general.into()] } else { advice };
    Ok(vec![Draft::on_job(title, detail, subject).advise(advice)])
}

/// The parts of the model that make most of the gap between two stages.
struct Causes<'a> {
    /// Of the busiest stage, and of the lightest.
    models: [&'a ModelSummary; 2],
    /// In the model's order.
    parts: Vec<ModelPart>,
}

impl<'a> Causes<'a> {
    fn of(models: [&'a ModelSummary; 2], gap: Nanos) -> Option<Self> {
        let surplus = |part: ModelPart| models[0].time_of(part) - models[1].time_of(part);
        let parts = models[0].part_times.keys().copied();
        let parts = parts.filter(|&it| it != ModelPart::Other && surplus(it).share_of(gap) >= 0.1);
        let parts = Vec::from_iter(parts);
        let explained: Nanos = parts.iter().copied().map(surplus).sum();
        (explained.share_of(gap) >= 0.6).then_some(Self { models, parts })
    }

    fn has_more_layers(&self) -> bool {
        self.models[0].layers > self.models[1].layers
            && self.parts.iter().all(|it| it.is_of_layers())
    }

    fn names(&self) -> Text {
        let labels = || self.parts.iter().map(|it| it.label());
        let mut en = Vec::from_iter(labels().map(|it| it.0));
        let last = en.pop().unwrap_or_default();
        let en =
            if en.is_empty() { last.to_owned() } else { format!("{} and {last}", en.join(", ")) };
        Text::new(format!("the {en}"), Vec::from_iter(labels().map(|it| it.1)).join("、"))
    }

    /// The end of the title.
    fn place(&self) -> Text {
        let (names, [more, fewer]) = (self.names(), self.models.map(|it| it.layers));
        match self.has_more_layers() {
            true => {
                text!(", with {more} layers against {fewer}", "：前者 {more} 层，后者 {fewer} 层")
            }
            false => text!(", in {names}", "，差距来自{names}", names),
        }
    }

    fn sentence(&self, [busiest, lightest]: [usize; 2]) -> Text {
        let sum =
            |model: &ModelSummary| self.parts.iter().map(|&it| model.time_of(it)).sum::<Nanos>();
        let ([own, other], names) = (self.models.map(sum), self.names());
        let [rest, other_rest] = self.models.map(|it| it.time() - sum(it));
        text!(
            "Kernels of {names} take {own} on stage {busiest} and {other} on stage {lightest}; all others take {rest} and {other_rest}.",
            "{names}的 kernel 在 stage {busiest} 上耗时 {own}，在 stage {lightest} 上耗时 {other}；其余 kernel 分别为 {rest} 和 {other_rest}。",
            names
        )
    }

    fn rows(&self) -> impl Iterator<Item = Evidence> {
        let own = self.models[0].parts.iter().filter(|it| self.parts.contains(&it.part));
        own.map(|it| {
            let kernels = it.kernels.iter().map(|(name, time)| format!("{name} {time}"));
            let (part, kernels) = (Text::from(it.part.label()), Vec::from_iter(kernels).join(", "));
            Evidence::new(text!("{part}: {kernels}", "{part}：{kernels}", part), it.time())
                .fact("on_lightest_stage_us", self.models[1].time_of(it.part).micros())
        })
    }

    /// `surplus` is what the busiest stage has beyond the mean.
    fn advice(&self, stage: usize, surplus: Nanos) -> Vec<Text> {
        let cheaper = self.parts.contains(&ModelPart::Loss).then(|| Text::new(
            "Make the loss cheaper first: that removes work, where moving layers only spreads it. If it is an unfused cross-entropy, `unfused_ops` names the fused call.",
            "请先降低 loss 的开销：这能真正减少计算量，而移动层只是重新分配。若它是未融合的交叉熵，`unfused_ops` 会给出对应的融合接口。",
        ));
        let busiest = self.models[0];
        let layer = median_time(busiest.by_layer.iter().map(|it| it.total()));
        let count =
            (surplus.share_of(layer).round() as usize).min(busiest.layers.saturating_sub(1));
        let (all, layers) = (busiest.layers, crate::base::text::counted(count, "layer"));
        let moved = (count > 0).then(|| text!(
            "A layer takes {layer} per step, so as things stand stage {stage} should give up {layers} of its {all}. Megatron has --decoder-first-pipeline-num-layers and --decoder-last-pipeline-num-layers for that, and MindSpeed-LLM has --num-layer-list.",
            "每层在一个 step 中耗时 {layer}，因此就目前而言，stage {stage} 的 {all} 层中应移走 {count} 层。Megatron 可用 --decoder-first-pipeline-num-layers 和 --decoder-last-pipeline-num-layers，MindSpeed-LLM 可用 --num-layer-list。"
        ));
        cheaper.into_iter().chain(moved).collect()
    }
}

const NO_STAGES: Phrase = Phrase(
    "the parallel plan is not recorded: no rank's metadata has distributed_args or parallel_group_info",
    "未记录并行策略：各 rank 的元数据中都没有 distributed_args 或 parallel_group_info",
);
const ONE_STAGE: Phrase = Phrase(
    "only one pipeline stage was captured: capture a rank of each",
    "只采集了一个流水线 stage：请在每个 stage 至少采集一个 rank",
);
