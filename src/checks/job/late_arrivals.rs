//! `collective_wait` for a job: what arrival times say, in place of each rank's own view.

use std::collections::BTreeMap;

use super::prelude::*;
use super::slow_rank::slow_ranks;
use crate::checks::Priority;
use crate::checks::rank::collective_wait::MORE_REQUESTS;
use crate::job::{Culprit, MatchedCollective, Wait};

pub fn run(cx: &JobContext) -> Drafts<OnJob> {
    cx.require_traffic(has_details(cx))?;
    let slow: Vec<u32> = slow_ranks(cx).iter().map(|straggler| straggler.rank).collect();
    let mut by_culprit: BTreeMap<Culprit, Vec<&Wait>> = BTreeMap::new();
    for wait in cx.waits {
        let culprit = match wait.on {
            Culprit::LastCaptured(id) if slow.contains(&id) => Culprit::Rank(id),
            // A rank that was not captured may have come later still.
            Culprit::LastCaptured(_) => Culprit::Nobody,
            culprit => culprit,
        };
        by_culprit.entry(culprit).or_default().push(wait);
    }
    Ok(by_culprit.iter().filter_map(|(&culprit, waits)| draft(cx, culprit, waits, &slow)).collect())
}

fn has_details(cx: &JobContext) -> bool {
    let job = cx.job;
    let is_whole = |it: &MatchedCollective| job.topology.is_whole(it.group, it.participants.len());
    job.ranks.iter().any(|rank| !rank.summary.loads.is_empty() || rank.has_fused_peers())
        || job.matches.iter().any(is_whole)
        || cx.waits.iter().any(|wait| !matches!(wait.on, Culprit::LastCaptured(_)))
}

/// `None` if the waiting is too short to earn a priority.
fn draft(cx: &JobContext, culprit: Culprit, waits: &[&Wait], slow: &[u32]) -> Option<Draft<OnJob>> {
    let lost = cx.job.median_wait(waits);
    let time = cx.job.mean_of(&lost);
    if Priority::of(Some(cx.job.share(time)), cx.config.priority) == Priority::Info {
        return None;
    }
    let (title, mut detail, advice) = wording(culprit, time);
    let advice =
        if culprit == Culprit::Pipeline && cx.is_server() { MORE_REQUESTS } else { advice };
    let calls = || waits.iter().map(|wait| (wait.participant, wait.time)).collect();
    let fix = match culprit {
        Culprit::Rank(id) if slow.contains(&id) => {
            detail =
                detail.then(Text::new("Its price is under slow_rank.", "其收益已计入 slow_rank。"));
            None
        }
        Culprit::Rank(id) if cx.job.rank(id).is_none() => Some(JobFix::OnTime(calls())),
        Culprit::Pipeline => Some(JobFix::HalveBubble(calls())),
        _ => None,
    };
    let (ranks, mut evidence) = (cx.waiting_ranks(waits), cx.wait_evidence(waits));
    evidence.iter_mut().filter(|_| fix.is_none()).for_each(|row| row.saving = None);
    let draft = Draft::on_job(title, detail, OnJob { ranks, time, evidence, fix });
    Some(draft.blame(culprit.rank()).advise([advice]))
}

fn wording(culprit: Culprit, time: Nanos) -> (Text, Text, Phrase) {
    match culprit {
        Culprit::Rank(id) => (
            text!("Collectives wait for rank {id}", "通信算子在等待 rank {id}"),
            text!(
                "Rank {id} arrives last, or holds up the rank that does, and the others wait {time} per step.",
                "rank {id} 最后到达，或拖慢了最后到达的 rank，其他 rank 每个 step 为此等待 {time}。"
            ),
            Phrase(
                "The wait is a symptom, and has no price of its own. Look at what that rank does just before these collectives, and at its other findings.",
                "请查看该 rank 在这些通信算子之前做了什么。等待只是表象，不单独估算收益；请一并查看该 rank 的其他发现。",
            ),
        ),
        Culprit::Pipeline => (
            Text::new("Pipeline stages wait for one another", "流水线各 stage 相互等待"),
            text!(
                "The median rank waits {time} per step for another stage. The saving is that of twice the micro-batches: half the wait that is left on the busiest stage after the plan's other fixes.",
                "各 rank 每个 step 等待其他 stage 的时间中位数为 {time}。收益按 micro-batch 数加倍估算：即完成计划中其他优化后，最忙的 stage 剩余等待时间的一半。"
            ),
            Phrase(
                "Use more micro-batches per step, or interleave the stages (virtual pipeline).",
                "请增加每个 step 的 micro-batch 数，或启用交错调度（虚拟流水线）。",
            ),
        ),
        _ => (
            Text::new(
                "Collectives wait, and no rank can be blamed",
                "通信算子存在等待，但无法归因于某个 rank",
            ),
            text!(
                "For {time} per step no data moves in collectives, and no late arrival is known to explain it. What all members share has no price.",
                "每个 step 有 {time} 通信算子未传输数据，且没有已知的迟到 rank 可以解释。所有成员共有的等待不计收益。"
            ),
            Phrase(
                "If members of the group were not captured, capture them. Otherwise the time goes inside the communication library: look for link set-up, or for many small collectives that could be one.",
                "若通信域中有成员未被采集，请补采。否则耗时发生在通信库内部：请排查建链开销，或可合并的大量小通信算子。",
            ),
        ),
    }
}
