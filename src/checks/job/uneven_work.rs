use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::experts;
use super::prelude::*;
use super::slow_rank::{largest_excess, slow_ranks};
use crate::base::text::counted;
use crate::job::{ByStep, StepPart};

pub const CHECK: Check = Check {
    family: Family::Communication,
    category: Phrase("Uneven Work", "负载不均"),
    summary: Phrase("Extra work that moves between ranks", "在各 rank 之间转移的额外负载"),
    doc: Phrase(
        "Ranks that should do the same work may take turns at having the most, as with unequal sequence lengths or experts' loads. No rank is slow then, yet every step waits for one. The fix gives the ranks of a pipeline stage their mean work in each step, between each pair of collectives, and in a pipeline for each micro-batch. It fires if that gains enough after the ranks that are always slow are fixed.",
        "本应负载相同的各 rank 可能轮流承担最多的工作，例如序列长度或专家负载不均时。此时没有固定的慢卡，但每个 step 都在等待某个 rank。优化即让同一流水线 stage 的各 rank 在每个 step、每两次通信之间（流水线中则为每个 micro-batch）都承担平均负载。在解决固定慢卡之后收益仍足够大时触发。",
    ),
    settings: &[MIN_SHARE],
    sheet: Sheet::PLAIN,
    run: Run::Job(run),
};

const MIN_SHARE: Setting = Setting {
    key: "min_share",
    default: 0.02,
    doc: Phrase(
        "The share of the step that even work must gain",
        "均衡负载的收益至少要达到 step 的这一比例",
    ),
};

fn run(cx: &JobContext) -> Drafts<OnJob> {
    let job = cx.job;
    let computes_longer =
        |&id: &u32| job.rank(id).is_some_and(|it| largest_excess(cx, it).0 == Cause::Compute);
    let slow = JobFix::LikePeers(
        slow_ranks(cx).iter().map(|it| it.rank).filter(computes_longer).collect(),
    );
    // `slow_rank` has the same fix for those.
    if matches!(&slow, JobFix::LikePeers(ids) if ids.iter().any(|&id| experts::has_hot_experts(cx, id)))
    {
        return Ok(Vec::new());
    }
    let gain =
        cx.replay.predict(&[&slow, &JobFix::EvenWork]).gain - cx.replay.predict(&[&slow]).gain;
    if job.share(gain) < cx.setting(&MIN_SHARE) {
        return Ok(Vec::new());
    }
    let excesses =
        job.ranks.iter().map(|rank| (rank, job.excess(rank, StepPart::Of(Cause::Compute))));
    let excesses: Vec<_> = excesses.collect();
    let busiest = |&step: &Option<i64>| {
        let times = excesses.iter().filter_map(|(rank, excess)| Some((*excess.get(&step)?, *rank)));
        times.max_by_key(|&(time, _)| time).map(|(time, rank)| (step, rank, time))
    };
    let mut busiest: Vec<_> = job.steps.iter().filter_map(busiest).collect();
    busiest.sort_by_key(|&(.., time)| Reverse(time));
    let extra =
        job.mean_of(&ByStep::from_iter(busiest.iter().map(|&(step, _, time)| (step, time))));
    let turns = BTreeSet::from_iter(busiest.iter().map(|(_, rank, _)| rank.id)).len();
    // One rank that always has the most is a slow rank.
    if turns == 1 && job.steps.len() > 2 && job.topology.stages().is_empty() {
        return Ok(Vec::new());
    }
    let (ranks, steps, count) =
        (counted(turns, "rank"), counted(job.steps.len(), "step"), job.steps.len());
    let between_ranks = text!(
        "The busiest rank of a step computes {extra} longer than its peers, and over {steps} that falls to {ranks}.",
        "每个 step 中最忙的 rank 比其他 rank 多计算 {extra}；在 {count} 个 step 中，共有 {turns} 个 rank 轮流成为最忙的。"
    );
    let within_steps = match job.topology.stages().is_empty() {
        true => Text::new(
            "Within a step too, each collective waits for the rank that had the most work before it.",
            "在 step 内部，每次通信也要等待此前负载最重的 rank。",
        ),
        false => Text::new(
            "Micro-batches differ too, and a long one holds up every stage in turn.",
            "各 micro-batch 的负载也不相同，较长的 micro-batch 会依次拖慢每个 stage。",
        ),
    };
    let parts =
        [(!busiest.is_empty()).then_some(between_ranks), (gain > extra).then_some(within_steps)];
    let detail = parts.into_iter().flatten().fold(Text::default(), Text::then);
    let rows = busiest.iter().map(|&(step, rank, time)| {
        let (id, number) = (rank.id, step.unwrap_or_default());
        let computing = rank.step(step).map(|it| it.ledger[Cause::Compute].micros());
        let row =
            Evidence::new(Text::verbatim(format!("step {number}, rank {id}")), job.per_step(time));
        let row = Evidence { saving: Some(row.time), longest: time, ..row };
        row.fact("step", step).fact("rank", id).fact("computing_us", computing)
    });
    let subject = OnJob {
        ranks: job.ranks.iter().map(|rank| rank.id).collect(),
        time: extra.max(gain),
        evidence: rows.collect(),
        fix: Some(JobFix::EvenWork),
    };
    let title = Text::new(
        "Work is uneven, and the ranks take turns at having the most",
        "负载不均：各 rank 轮流承担最多的工作",
    );
    let has_experts = job.ranks.iter().any(|rank| rank.summary.workload.experts.is_some());
    let draft = Draft::on_job(title, detail, subject);
    Ok(vec![match cx.is_server() {
        true if has_experts => experts::advise(cx, draft).advise([REQUESTS]),
        true => draft.advise([REQUESTS]).snippet(cx.options(Remedy::RequestBalance)),
        false => experts::advise(cx, draft.advise([SEQUENCES])),
    }])
}

const SEQUENCES: Phrase = Phrase(
    "If sequence lengths vary, deal the samples out so that every rank and micro-batch has the same cost. Attention grows with the square of the length, so equal numbers of tokens are not enough.",
    "若序列长度不一，请按开销均衡地把样本分配给各 rank 和各 micro-batch。注意力的开销随长度的平方增长，仅让 token 数相等并不够。",
);
const REQUESTS: Phrase = Phrase(
    "Spread the requests over the data-parallel ranks by their tokens, and keep prefills off the ranks that decode.",
    "请按 token 数把请求分配到各数据并行 rank，并避免在执行 decode 的 rank 上做 prefill。",
);
