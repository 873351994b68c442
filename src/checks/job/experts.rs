//! Ranks that are slow because their experts get more tokens than the others'.

use std::cmp::Reverse;

use super::prelude::*;
use super::slow_rank::largest_excess;
use crate::base::stats::median_time;
use crate::base::text::ranges;
use crate::job::{Rank, Straggler};

fn expert_time(rank: &Rank) -> Nanos {
    rank.summary.workload.experts.map_or(Nanos::ZERO, |load| load.time)
}

fn usual_time(cx: &JobContext, rank: &Rank) -> Nanos {
    median_time(cx.job.peers(rank.id).map(expert_time).filter(|time| time.is_positive()))
}

/// Whether its experts are most of its extra computing. A slow card slows its other kernels too.
pub fn has_hot_experts(cx: &JobContext, id: u32) -> bool {
    let Some(rank) = cx.job.rank(id).filter(|it| expert_time(it).is_positive()) else {
        return false;
    };
    let ((cause, extra), own, usual) =
        (largest_excess(cx, rank), expert_time(rank), usual_time(cx, rank));
    let computing = cx.job.mean(rank, |step| step.ledger[Cause::Compute]).unwrap_or_default();
    let of_the_rest = (extra - (own - usual)).share_of(computing - own);
    cause == Cause::Compute
        && usual.is_positive()
        && own - usual >= extra.scaled(0.6)
        && of_the_rest < (own - usual).share_of(own) / 2.0
}

/// Their extra tokens have to go somewhere, so the fix gives every rank the mean.
pub fn draft(cx: &JobContext, hot: &[Straggler]) -> Option<Draft<OnJob>> {
    let job = cx.job;
    let hottest = hot.iter().filter_map(|it| job.rank(it.rank)).max_by_key(|it| expert_time(it))?;
    let (id, own, usual) = (hottest.id, expert_time(hottest), usual_time(cx, hottest));
    let (list, extra) = (ranges(&Vec::from_iter(hot.iter().map(|it| it.rank))), own - usual);
    let title = match hot.len() {
        1 => text!(
            "Rank {id} has the hot experts: they compute {extra} longer per step than its peers'",
            "rank {id} 上有热点专家：每个 step 的专家计算比其他 rank 多 {extra}"
        ),
        _ => text!(
            "Ranks {list} have the hot experts: they compute up to {extra} longer per step than their peers'",
            "rank {list} 上有热点专家：每个 step 的专家计算比其他 rank 最多多 {extra}"
        ),
    };
    let waits = Vec::from_iter(hot.iter().flat_map(|it| it.waits.iter().copied()));
    let mut wait_rows = cx.wait_evidence(&waits);
    let mut detail = text!(
        "The experts take {own} per step on rank {id}, and {usual} on the median rank.",
        "rank {id} 的专家每个 step 耗时 {own}，各 rank 的中位数为 {usual}。"
    );
    if let Some(row) = wait_rows.first() {
        let (name, wait) = (&row.name.en, row.time);
        detail = detail.then(text!(
            "The others wait {wait} per step for it in {name}.",
            "其他 rank 每个 step 在 {name} 中等待它 {wait}。"
        ));
    }
    let balanced = Text::new(
        "The saving is that of an even load, which gives the others more to do.",
        "收益按负载均衡后估算，此时其他 rank 的负载会有所增加。",
    );
    let mut ranks = Vec::from_iter(job.ranks.iter().filter(|it| expert_time(it).is_positive()));
    ranks.sort_by_key(|it| Reverse(expert_time(it)));
    let row = |rank: &&Rank| {
        let (number, tokens) = (rank.id, rank.summary.workload.experts.and_then(|it| it.tokens));
        let name = text!("the experts of rank {number}", "rank {number} 的专家");
        let row = Evidence {
            saving: (number == id).then_some(extra),
            ..Evidence::new(name, expert_time(rank))
        };
        tokens.into_iter().fold(row, |row, tokens| row.fact("tokens", tokens))
    };
    wait_rows.iter_mut().for_each(|row| row.saving = None);
    let mut evidence = Vec::from_iter(ranks.iter().map(row));
    evidence.splice(1..1, wait_rows);
    let subject = OnJob {
        ranks: cx.waiting_ranks(&waits),
        time: extra,
        evidence,
        fix: Some(JobFix::EvenExperts),
    };
    let draft =
        Draft::on_job(title, detail.then(balanced), subject).blame((hot.len() == 1).then_some(id));
    Some(advise(cx, draft))
}

pub fn advise(cx: &JobContext, draft: Draft<OnJob>) -> Draft<OnJob> {
    let advice = match cx.is_server() {
        true => Phrase(
            "Turn on the engine's expert load balancing, which moves experts between ranks and copies the busy ones.",
            "请开启引擎的专家负载均衡（EPLB），它会在 rank 之间迁移专家，并为繁忙的专家建立副本。",
        ),
        false => Phrase(
            "In a mixture of experts, balance the router's load, or place copies of busy experts on more ranks.",
            "若是混合专家模型，请均衡路由负载，或把繁忙的专家复制到更多 rank 上。",
        ),
    };
    draft.advise([advice]).snippet(cx.options(Remedy::ExpertBalance))
}
