use std::cmp::Reverse;

use super::experts;
use super::prelude::*;
use crate::analysis::Bound;
use crate::base::text::{counted, few_ranges, ranges};
use crate::job::{Difference, Rank, StepPart, Straggler, differences, stragglers};

pub const CHECK: Check = Check {
    family: Family::Communication,
    category: Phrase("Slow Rank Causes", "慢卡原因"),
    summary: Phrase("A rank that the others wait for", "拖慢其他 rank 的慢卡"),
    doc: Phrase(
        "Matches each collective across the ranks and charges the waiting to the last arrival or, if that rank was itself held up, to where the delay began. A rank that needs longer outside collectives than the others of its pipeline stage is slow too, though a slower one may hide it. The fix makes it like the median of those ranks in each step. Three or more ranks that are equally slow for one cause are one finding. Ranks whose extra time is in their experts are one finding too, whose fix gives every rank the mean work. Dummy batches are compared with nothing. Work that moves between ranks is left to `uneven_work`. The finding names the kind of time that is extra, and the kernels or host calls that differ. A rank that was not captured is named if at least half of a group's captured ranks wait for it.",
        "在各 rank 之间匹配每个通信算子，把等待时间归于最后到达的 rank；若该 rank 自身也在等待，则追溯到延迟的源头。在通信之外比同一流水线 stage 的其他 rank 耗时更长的 rank 也是慢卡，即使被更慢的 rank 掩盖。优化即让它在每个 step 与这些 rank 的中位数持平。三个及以上因同一原因而同样慢的 rank 合并为一条发现。多出的时间在专家计算上的 rank 也合并为一条发现，其优化是让各 rank 承担平均负载。dummy batch 不参与比较。在各 rank 之间转移的负载由 `uneven_work` 处理。结果会指出多出的是哪类耗时，以及存在差异的 kernel 或 Host 侧调用。对于未采集的 rank，若通信域内至少一半已采集的 rank 都在等待它，同样会指出。",
    ),
    settings: &[MIN_SHARE],
    sheet: Sheet::PLAIN,
    run: Run::Job(run),
};

const MIN_SHARE: Setting = Setting {
    key: "min_share",
    default: 0.03,
    doc: Phrase(
        "The share of the step from which a late rank is called slow",
        "迟到造成的损失达到 step 的多大比例时判定为慢卡",
    ),
};
const DIFFERENCES_SHOWN: usize = 10;

pub fn slow_ranks<'a>(cx: &JobContext<'a>) -> Vec<Straggler<'a>> {
    stragglers(cx.job, cx.waits, MIN_SHARE.value(CheckId::SlowRank, cx.config))
}

fn run(cx: &JobContext) -> Drafts<OnJob> {
    let (job, slow) = (cx.job, slow_ranks(cx));
    let share_a_step =
        |a: &Rank, b: &Rank| job.steps.iter().any(|&id| a.step(id).and(b.step(id)).is_some());
    let has_peer = |rank: &Rank| job.peers(rank.id).any(|peer| share_a_step(rank, peer));
    require(!slow.is_empty() || job.ranks.iter().any(has_peer), NO_PEERS)?;

    let draft = |alike: Vec<&Straggler>| {
        let draft = match job.rank(alike[0].rank) {
            Some(rank) => captured(cx, rank, alike[0]),
            None => uncaptured(cx, alike[0]),
        };
        let draft =
            draft.blame(Some(alike[0].rank)).advise((job.steps.len() == 1).then_some(ONE_STEP));
        if alike.len() > 1 { together(cx, draft, &alike) } else { draft }
    };
    let (hot, slow): (Vec<_>, Vec<_>) =
        slow.into_iter().partition(|it| experts::has_hot_experts(cx, it.rank));
    let others = group_alike(cx, &slow).into_iter().map(draft);
    Ok(experts::draft(cx, &hot).into_iter().chain(others).collect())
}

/// A slow node has many slow ranks, and no one of them gains anything alone. The slowest is first.
fn group_alike<'s, 'a>(cx: &JobContext, slow: &'s [Straggler<'a>]) -> Vec<Vec<&'s Straggler<'a>>> {
    const FEWEST: usize = 3;
    let describe =
        |it: &'s Straggler<'a>| (cx.job.rank(it.rank).map(|rank| largest_excess(cx, rank)), it);
    let mut described = Vec::from_iter(slow.iter().map(describe));
    described.sort_by_key(|(excess, _)| Reverse(*excess));
    let (mut groups, mut rest) = (Vec::new(), &described[..]);
    while let Some(&(first, _)) = rest.first() {
        let is_alike = |other: Option<(Cause, Nanos)>| {
            first.zip(other).is_some_and(|(a, b)| a.0 == b.0 && b.1 >= a.1.scaled(0.8))
        };
        let count = rest.iter().take_while(|(other, _)| is_alike(*other)).count();
        let (alike, later) = rest.split_at(if count >= FEWEST { count } else { 1 });
        groups.push(Vec::from_iter(alike.iter().map(|it| it.1)));
        rest = later;
    }
    groups
}

fn together(cx: &JobContext, slowest: Draft<OnJob>, alike: &[&Straggler]) -> Draft<OnJob> {
    let mut ids = Vec::from_iter(alike.iter().map(|it| it.rank));
    ids.sort_unstable();
    let (list, all, id) = (few_ranges(&ids), ranges(&ids), alike[0].rank);
    let (cause, extra) =
        cx.job.rank(id).map_or((Cause::Compute, Nanos::ZERO), |it| largest_excess(cx, it));
    let label = Text::from(cause.label());
    let title = text!(
        "Ranks {list} are slow: they spend up to {extra} more per step than their peers on \"{label}\"",
        "rank {list} 是慢卡：每个 step 在“{label}”上比其他 rank 最多多花 {extra}",
        label
    );
    let subject = OnJob { fix: Some(JobFix::LikePeers(ids)), ..slowest.subject };
    let whole = (all != list).then(|| text!("The slow ranks are {all}.", "全部慢卡：rank {all}。"));
    let detail = slowest.detail.then(whole.unwrap_or_default());
    Draft { title, detail, subject, ..slowest }.blame(None)
}

fn subject(cx: &JobContext, Straggler { rank, waits, lost }: &Straggler) -> OnJob {
    let calls = || waits.iter().map(|wait| (wait.participant, wait.time)).collect();
    let excess = cx
        .job
        .rank(*rank)
        .map(|rank| cx.job.mean_of(&cx.job.excess(rank, StepPart::OutsideCollectives)));
    OnJob {
        ranks: cx.waiting_ranks(waits),
        time: cx.job.mean_of(lost).max(excess.unwrap_or_default()),
        evidence: cx.wait_evidence(waits),
        fix: Some(
            excess.map_or_else(|| JobFix::OnTime(calls()), |_| JobFix::LikePeers(vec![*rank])),
        ),
    }
}

/// The cause outside collectives in which a rank most exceeds its peers, and by how much.
pub fn largest_excess(cx: &JobContext, rank: &Rank) -> (Cause, Nanos) {
    let causes = Cause::ALL.into_iter().filter(|cause| cause.bound() != Bound::Communication);
    let extra = |cause| (cause, cx.job.mean_of(&cx.job.excess(rank, StepPart::Of(cause))));
    causes.map(extra).max_by_key(|&(_, time)| time).unwrap_or((Cause::Compute, Nanos::ZERO))
}

fn captured(cx: &JobContext, rank: &Rank, straggler: &Straggler) -> Draft<OnJob> {
    let (id, (cause, extra)) = (rank.id, largest_excess(cx, rank));
    let (key, label) = (cause.key(), Text::from(cause.label()));
    let title = match cause {
        Cause::Compute => text!(
            "Rank {id} is slow: it computes {extra} longer per step than its peers",
            "rank {id} 是慢卡：每个 step 的计算比其他 rank 多 {extra}"
        ),
        _ => text!(
            "Rank {id} is slow: it spends {extra} more per step than its peers on \"{label}\"",
            "rank {id} 是慢卡：每个 step 在“{label}”上比其他 rank 多花 {extra}",
            label
        ),
    };
    let mut detail = late_steps(cx, straggler)
        .then(text!("The extra time counts as {key}.", "多出的时间计入 {key}。"));
    let is_busy = |peer: &&Rank| peer.steps.iter().any(|step| step.counts && !step.is_dummy);
    let peers: Vec<&Rank> = cx.job.peers(id).filter(is_busy).collect();
    let differing = differences(cx.job, rank, &peers, |other| other == cause);
    if let Some(first) = differing.first() {
        let (name, own, usual) = (first.name, first.cost.time, first.usual);
        detail = detail.then(text!(
            "The largest difference is {name}: {own} against {usual}.",
            "差异最大的是 {name}：{own}，其他 rank 为 {usual}。"
        ));
    }

    let mut found = subject(cx, straggler);
    let cause_row = Evidence { saving: Some(extra.min(found.time)), ..Evidence::new(label, extra) };
    let difference_rows = differing.iter().take(DIFFERENCES_SHOWN).map(difference_row);
    found.evidence.splice(..0, [cause_row.fact("cause", key)].into_iter().chain(difference_rows));
    if found.ranks.is_empty() {
        found.ranks.extend(peers.iter().map(|peer| peer.id));
    }
    let host = rank.summary.identity.host_name.as_ref().map(|host| {
        text!("Rank {id} runs on the host {host}.", "rank {id} 运行在主机 {host} 上。")
    });
    Draft::on_job(title, detail, found).advise([remedy(cause, cx.is_server())]).advise(host)
}

fn difference_row(Difference { name, cost, usual }: &Difference) -> Evidence {
    let row = Evidence::new(Text::verbatim(*name), cost.time).fact("peers_time_us", usual.micros());
    Evidence {
        calls: cost.calls,
        source: cost.source.clone(),
        saving: Some(cost.time - *usual),
        ..row
    }
}

fn uncaptured(cx: &JobContext, straggler: &Straggler) -> Draft<OnJob> {
    let id = straggler.rank;
    let title = text!(
        "Rank {id} is slow, and was not captured: the others wait for it",
        "rank {id} 是慢卡，但未被采集：其他 rank 都在等待它"
    );
    let detail = late_steps(cx, straggler).then(text!(
        "Without its profile the cause is unknown, and it may itself be waiting for another rank.",
        "缺少它的 profile，因此无法确定原因；它也可能在等待别的 rank。"
    ));
    let advice = text!(
        "Profile rank {id} too, and analyse it together with these ranks.",
        "请同时采集 rank {id}，并与这些 rank 一起分析。"
    );
    Draft::on_job(title, detail, subject(cx, straggler)).advise([advice])
}

fn late_steps(cx: &JobContext, Straggler { rank: id, lost, .. }: &Straggler) -> Text {
    let mean = cx.job.mean_of(lost);
    let slow: Vec<Option<i64>> =
        lost.iter().filter(|&(_, &time)| time >= mean.per(2)).map(|(&step, _)| step).collect();
    let numbered: Vec<i64> = slow.iter().flatten().copied().collect();
    let list =
        if numbered.is_empty() { String::new() } else { format!(" (step {})", ranges(&numbered)) };
    let (count, total) = (slow.len(), cx.job.steps.len());
    let steps = counted(total, "step");
    text!(
        "Rank {id} is late in {count} of {steps}{list}, by {mean} per step.",
        "{total} 个 step 中有 {count} 个{list} rank {id} 迟到，平均每个 step 晚 {mean}。"
    )
}

fn remedy(cause: Cause, is_server: bool) -> Phrase {
    match cause.bound() {
        Bound::Compute if is_server => Phrase(
            "If its attention takes longer or its shapes are larger, it has more or longer requests: see how the router spreads them. If the same kernels are just slower, check the card's frequency and temperature, and try another card.",
            "若其 attention 更慢或 shape 更大，说明它的请求更多或更长：请检查路由如何分配请求。若相同的 kernel 只是更慢，请检查该卡的频率和温度，并尝试换卡。",
        ),
        Bound::Compute => Phrase(
            "If its kernels have larger shapes or more calls, even out the work: sequence lengths, experts, batch sizes. If the same kernels are just slower, check the card's frequency and temperature, and try another card.",
            "若其 kernel 的 shape 更大或调用更多，请均衡负载（序列长度、专家、batch 大小）；若相同的 kernel 只是更慢，请检查该卡的频率和温度，并尝试换卡。",
        ),
        Bound::Host => Phrase(
            "Its host holds it back. Look for work that only this rank does, such as logging, for slow storage, and for other processes on its cores; the other findings on this rank say more.",
            "瓶颈在该 rank 的 Host 侧。请排查只有它才执行的工作（如写日志）、较慢的存储，以及占用其 CPU 核的其他进程；该 rank 的其他发现提供了更多线索。",
        ),
        _ => Phrase(
            "Its device is idle for longer. Run `advisor all` on a profile of it that has host events, to see what its host does meanwhile.",
            "该卡的空闲时间更长。请对其含有 Host 侧事件的 profile 运行 `advisor all`，查看此时 Host 在做什么。",
        ),
    }
}

const NO_PEERS: Phrase = Phrase(
    "no two ranks share a pipeline stage and a step: capture the same steps on ranks of one stage",
    "没有处于同一流水线 stage 且 step 相同的两个 rank：请在同一 stage 的多个 rank 上采集相同的 step",
);
const ONE_STEP: Phrase = Phrase(
    "One step cannot tell a slow rank from one that started profiling late. Capture several.",
    "仅凭一个 step 无法区分慢卡和较晚开始采集的 rank。请采集多个 step。",
);
