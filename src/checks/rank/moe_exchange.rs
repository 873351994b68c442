use super::prelude::*;
use crate::base::stats::{ratio, round_to};
use crate::model::Role;

pub const CHECK: Check = Check {
    family: Family::Communication,
    category: Phrase("MoE Exchange", "MoE 通信"),
    summary: Phrase(
        "MoE dispatch and combine that no kernel hides",
        "未被计算掩盖的 MoE dispatch 与 combine",
    ),
    doc: Phrase(
        "Takes the time in fused dispatch and combine kernels with no other kernel beside them, less their waits, which `collective_wait` and `slow_rank` have. On one rank, a wait that every call has cannot be told from moving data. The fix hides that time, which assumes that there is computing to hide it behind.",
        "统计融合的 dispatch 与 combine kernel 中没有其他 kernel 并行的时间，并扣除其中的等待（等待计入 `collective_wait` 和 `slow_rank`）。只有一个 rank 时，每次调用都存在的等待无法与数据传输区分。优化即掩盖这部分时间，前提是有足够的计算可以掩盖它。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::RankThenJob(run, run_on_job),
};

const TITLE: Phrase = Phrase(
    "MoE dispatch and combine are not hidden behind computing",
    "MoE 的 dispatch 与 combine 没有被计算掩盖",
);
const ADD_PEERS: Phrase = Phrase(
    "First find out how much is waiting for a rank with busier experts: capture the same steps on all the ranks, and analyse them together.",
    "先确认其中有多少是在等待专家负载更重的 rank：请在所有 rank 上采集相同的 step，并放在一起分析。",
);
const ADVICE: [Phrase; 2] = [
    Phrase(
        "Overlap them: run the shared experts on a second stream, or split the batch in two so that one half computes while the other communicates.",
        "让它们与计算重叠：把共享专家放到另一条 stream 上执行，或把 batch 一分为二，使一半计算时另一半通信。",
    ),
    Phrase(
        "Send less: quantise the tokens in dispatch, and keep the expert-parallel group on the fastest links.",
        "减少通信量：在 dispatch 中量化 token，并把专家并行的通信域限制在最快的链路上。",
    ),
];

fn run(cx: &Context) -> Drafts {
    let (mut items, mut time) = (Items::default(), Nanos::ZERO);
    let exchanges = cx.analysis.collectives().filter(|(_, it)| it.role == Role::FusedExchange);
    for (index, collective) in exchanges {
        time += cx.analysis.activity.exposure[index].unsplit;
        let kind = cx.profile.collective_name(collective).kind;
        cx.collective_row(&mut items, kind, collective).remove(Part::Transfer(index));
    }
    if items.count() == 0 {
        cx.require_kernels()?;
    }
    let draft = Draft::new(TITLE, detail(cx.per_step(time), false), items);
    draft
        .advise([ADD_PEERS])
        .advise(ADVICE)
        .snippet(cx.options(Remedy::SharedExperts))
        .into_drafts()
}

/// The figures are those of the rank that spends the least: the others may also wait.
fn run_on_job(cx: &JobContext) -> Drafts<OnJob> {
    let job = cx.job;
    let of_ranks = job.ranks.iter().enumerate().map(|(at, rank)| (rank, job.exchanges(at)));
    let of_ranks: Vec<_> = of_ranks.filter(|(_, kinds)| !kinds.is_empty()).collect();
    let totals = of_ranks.iter().map(|(rank, kinds)| {
        (job.per_step(kinds.values().map(|&(_, time)| time).sum()), rank.has_fused_peers(), kinds)
    });
    let Some((time, has_peers, kinds)) = totals.min_by_key(|&(time, ..)| time) else {
        let lists_kernels = job.ranks.iter().any(|rank| !rank.summary.costs.is_empty());
        let reason = Phrase(
            "no rank has a list of kernels; `inspect` says what each capture lacks",
            "没有任何 rank 含有 kernel 列表；`inspect` 可列出各份数据缺少的内容",
        );
        return require(lists_kernels, reason).map(|()| Vec::new());
    };
    let row = |(&kind, &(calls, time)): (&&str, &(usize, Nanos))| Evidence {
        calls: round_to(ratio(calls as f64, job.steps.len() as f64), 4),
        saving: Some(job.per_step(time)),
        ..Evidence::new(Text::verbatim(kind), job.per_step(time))
    };
    let mut evidence: Vec<Evidence> = kinds.iter().map(row).collect();
    evidence.sort_by_key(|row| std::cmp::Reverse(row.time));
    let ranks = of_ranks.iter().map(|(rank, _)| rank.id).collect();
    let subject =
        OnJob { ranks, time, evidence, fix: Some(JobFix::Transfers(job.exchange_times())) };
    let draft = Draft::on_job(TITLE.into(), detail(time, has_peers), subject).triggered(false);
    Ok(vec![
        draft
            .advise((!has_peers).then_some(ADD_PEERS))
            .advise(ADVICE)
            .snippet(cx.options(Remedy::SharedExperts)),
    ])
}

fn detail(time: Nanos, has_peers: bool) -> Text {
    match has_peers {
        true => text!(
            "Apart from waiting for the last rank, dispatch and combine take {time} per step with no kernel beside them.",
            "除去对最后到达的 rank 的等待，每个 step 有 {time} 的 dispatch 与 combine 没有 kernel 与之并行。"
        ),
        false => text!(
            "Apart from known waits, dispatch and combine take {time} per step with no kernel beside them. Without the same calls on other ranks, the capture cannot tell how much of that is waiting too.",
            "除去已确认的等待，每个 step 有 {time} 的 dispatch 与 combine 没有 kernel 与之并行。缺少其他 rank 上的同一次调用，无法判断其中还有多少是等待。"
        ),
    }
}
