use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::prelude::*;
use crate::checks::job::late_arrivals;
use crate::checks::short_frame;
use crate::model::{Collective, EventId, PlaneRole};

pub const CHECK: Check = Check {
    family: Family::Communication,
    category: Phrase("Collective Wait", "通信等待"),
    summary: Phrase("Collectives that wait for a late rank", "因某个 rank 迟到而等待的通信算子"),
    doc: Phrase(
        "Takes the time in collectives during which no kernel runs and no data moves. A collective's wait is charged to the peer that it waits for longest, or to the other member of a group of two. There is one finding per awaited rank; it names the collective and the call in which the host was blocked meanwhile. The fix has the late rank arrive on time. In a job, a wait for a captured rank is evidence for that rank's own findings, and a pipeline's bubble is priced at half, as with twice the micro-batches, once its causes are fixed.",
        "统计通信算子中既没有 kernel 执行、也没有数据传输的时间。每个通信算子的等待都归于它等待最久的对端；两卡通信域则归于另一方。每个被等待的 rank 对应一条发现，并指出通信算子以及此时 Host 阻塞在哪个调用。优化即让迟到的 rank 准时到达。在多 rank 任务中，对已采集 rank 的等待只作为该 rank 自身问题的证据；流水线气泡在其成因解决之后按一半估算（相当于 micro-batch 数加倍）。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::RankThenJob(run, late_arrivals::run),
};

fn run(cx: &Context) -> Drafts {
    cx.require_planes(|it| !it.planes.is_empty() || it.traffic.is_some() || it.role.is_fused())?;
    let mut by_rank: BTreeMap<Option<u32>, Items<_>> = BTreeMap::new();
    let mut ordinals: FxHashMap<_, usize> = FxHashMap::default();
    for (index, collective) in cx.analysis.collectives() {
        // The nth collective of a group is the same one in every step.
        let group = (collective.group_hash, collective.group_label);
        let ordinal = ordinals.entry((cx.analysis.steps.of_collective[index], group)).or_default();
        *ordinal += 1;
        if cx.analysis.activity.exposure[index].wait.is_positive() {
            let items = by_rank.entry(awaited(cx, collective)).or_default();
            cx.collective_row(items, (group, *ordinal), collective).remove(Part::Wait(index));
        }
    }
    Ok(by_rank.into_iter().filter_map(|(rank, items)| draft(cx, rank, items)).collect())
}

fn awaited(cx: &Context, collective: &Collective) -> Option<u32> {
    let group = cx.profile.group_of(collective);
    let mut waits: BTreeMap<u32, Nanos> = BTreeMap::new();
    for task in collective.planes.iter().filter(|task| task.role == PlaneRole::Wait) {
        task.peer.inspect(|&peer| {
            *waits.entry(peer).or_default() += cx.analysis.activity.wait.total_within(task.span)
        });
    }
    waits.retain(|_, wait| wait.is_positive());
    let rank_at = |position: u32| group?.ranks.get(position as usize).copied();
    let longest = waits.into_iter().max_by_key(|&(_, wait)| wait);
    let by_planes = longest.map(|(position, _)| rank_at(position).unwrap_or(position));
    by_planes.or_else(|| match group?.ranks[..] {
        [first, second] => Some(if cx.profile.info.rank? == first { second } else { first }),
        _ => None,
    })
}

/// The synchronisation that holds the host for most of a span.
fn blocking_call(cx: &Context, span: Span) -> Option<EventId> {
    let overlap = |stall: &&crate::analysis::Segment| stall.span.clip(span).duration();
    let longest = cx.analysis.host.stalls(Cause::IdleSync).max_by_key(overlap);
    longest.filter(|stall| overlap(stall) >= span.duration().per(2)).map(|stall| stall.event)
}

fn draft<K: std::hash::Hash + Eq>(
    cx: &Context,
    rank: Option<u32>,
    mut items: Items<K>,
) -> Option<Draft> {
    let wait_in = |&(part, _): &(Part, f64)| match part {
        Part::Wait(index) => cx.analysis.activity.exposure[index].wait,
        _ => Nanos::ZERO,
    };
    let waited = |item: &Item| item.parts.iter().map(wait_in).sum::<Nanos>();
    let (_, worst) = items.iter_mut().max_by_key(|(_, item)| waited(item))?;
    let (name, length, wait) = (worst.name.en.clone(), worst.longest, cx.per_step(waited(worst)));
    let peer = rank
        .map_or_else(|| Text::new("a peer", "对端"), |rank| Text::verbatim(format!("rank {rank}")));
    let mut detail = text!(
        "{name} lasts up to {length}, and for {wait} per step the device does nothing in it but wait for {peer}.",
        "{name} 最长持续 {length}，其中每个 step 有 {wait} 设备只是在等待 {peer}。",
        peer
    );
    if let Some(call) = blocking_call(cx, Span::at(worst.at?, length)) {
        let site = cx.analysis.origins.site(call);
        let operator =
            cx.analysis.origins.label(site.operator.or(cx.profile.host.event(call).name));
        let place = if site.source.is_empty() {
            operator.to_owned()
        } else {
            format!("{operator} ({})", short_frame(cx.profile.text(site.source)))
        };
        detail = detail
            .then(text!("Meanwhile the host is blocked in {place}.", "此时 Host 阻塞在 {place}。"));
        worst.fact("host_blocked_in", operator);
        worst.event = Some(call);
    }
    let look = text!(
        "The cause is not here. Analyse the profile of {peer} for a slow host or kernel, a larger share of the work, or a wait of its own for another rank.",
        "根因不在本卡。请分析 {peer} 的 profile，查看是否存在 Host 慢、kernel 慢、负载更重，或它也在等待其他 rank 的情况。",
        peer
    );
    let stages = cx.profile.info.parallelism.get("pipeline_model_parallel_size");
    let pipelined = stages.is_some_and(|&stages| stages > 1);
    let title = text!("Collectives wait for {peer}", "通信算子在等待 {peer}", peer);
    let draft = Draft::new(title, detail, items);
    let hints = [
        pipelined.then_some(if cx.is_server() { MORE_REQUESTS } else { PIPELINE }),
        (cx.analysis.steps.counted == 1).then_some(ONE_STEP),
    ];
    Some(draft.blame(rank).advise([look]).advise(hints.into_iter().flatten()))
}

const PIPELINE: Phrase = Phrase(
    "Between pipeline stages, waiting is the pipeline's bubble: use more micro-batches, interleave the stages, or balance their layers.",
    "流水线各 stage 之间的等待即流水线气泡：可增加 micro-batch 数、启用交错调度或均衡各 stage 的层数。",
);
pub const MORE_REQUESTS: Phrase = Phrase(
    "A server's pipeline fills only with at least as many batches in flight as it has stages. Serve more requests at once, or use fewer stages.",
    "推理服务的流水线只有在同时处理的 batch 数不少于 stage 数时才能填满。请提高并发请求数，或减少 stage 数。",
);
const ONE_STEP: Phrase = Phrase(
    "Ranks start profiling at different moments, which shows as a wait in the first step. Capture several steps to rule that out.",
    "各 rank 开始采集的时刻不同，也会在第一个 step 表现为等待。请采集多个 step 以排除这种情况。",
);
