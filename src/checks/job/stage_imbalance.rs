use super::prelude::*;
use crate::base::stats::median_time;
use crate::base::text::ranges;

pub const CHECK: Check = Check {
    family: Family::Communication,
    category: Phrase("Stage Imbalance", "流水线负载不均"),
    summary: Phrase("Pipeline stages with unequal work", "计算量不均的流水线 stage"),
    doc: Phrase(
        "Finds the pipeline stages from the recorded groups, or else from distributed_args, and compares the computing time of each stage's median rank. The fix gives every stage the mean. The upper bound is the gap between the busiest and the lightest.",
        "根据记录的通信域（否则根据 distributed_args）划分流水线 stage，并比较各 stage 计算时间的中位数。优化即让每个 stage 的计算量都等于平均值；上限为最忙与最闲 stage 之差。",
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
    let (busy_ranks, light_ranks) = (ranges(busy_ranks), ranges(light_ranks));
    let title = text!(
        "Pipeline stage {busiest} computes {gap} longer per step than stage {lightest}",
        "流水线 stage {busiest} 每个 step 的计算比 stage {lightest} 多 {gap}"
    );
    let detail = text!(
        "Stage {busiest} (ranks {busy_ranks}) computes for {most} and stage {lightest} (ranks {light_ranks}) for {least}. With equal work each would take {mean}.",
        "stage {busiest}（rank {busy_ranks}）计算 {most}，stage {lightest}（rank {light_ranks}）计算 {least}。负载均衡后各需 {mean}。"
    );
    let surplus: Nanos = stages.iter().map(|stage| (stage.0 - mean).max(Nanos::ZERO)).sum();
    let rows = stages.iter().map(|(time, stage, ranks)| {
        let row = Evidence::new(Text::verbatim(format!("stage {stage}")), *time);
        let saving =
            Some(gap.scaled((*time - mean).share_of(surplus))).filter(|it| it.is_positive());
        Evidence { saving, ..row.fact("ranks", ranges(ranks)) }
    });
    let advice = Phrase(
        "Move layers from the busiest stage to the lightest. The first stage also has the embedding, and the last the output layer and what follows it, so give those fewer layers.",
        "请把部分层从最忙的 stage 移到最闲的 stage。首个 stage 还承担 embedding，末个 stage 还承担输出层及其后的计算，应少分几层。",
    );
    let subject = OnJob {
        ranks: stages.iter().flat_map(|(.., ranks)| ranks).copied().collect(),
        time: gap,
        evidence: rows.collect(),
        fix: Some(JobFix::BalanceStages),
    };
    Ok(vec![Draft::on_job(title, detail, subject).advise([advice])])
}

const NO_STAGES: Phrase = Phrase(
    "the parallel plan is not recorded: no rank's metadata has distributed_args or parallel_group_info",
    "未记录并行策略：各 rank 的元数据中都没有 distributed_args 或 parallel_group_info",
);
const ONE_STAGE: Phrase = Phrase(
    "only one pipeline stage was captured: capture a rank of each",
    "只采集了一个流水线 stage：请在每个 stage 至少采集一个 rank",
);
