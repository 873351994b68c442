use super::prelude::*;
use crate::base::text::ranges;

pub const CHECK: Check = Check {
    family: Family::Communication,
    category: Phrase("Idle Ranks", "空闲 rank"),
    summary: Phrase("A server's ranks that have no requests", "推理服务中没有请求的 rank"),
    doc: Phrase(
        "For servers. A data-parallel rank without requests runs dummy batches, since its peers need it in their collectives. A step is one if the engine's frames say so, or if it runs the layers and no head or sampler. Such steps are no measure for the other ranks, and their waits are no loss. There is no price: the capture cannot tell whether there were requests enough for every rank.",
        "适用于推理服务。没有请求的数据并行 rank 会执行 dummy batch，因为其他 rank 的集合通信需要它参与。若引擎的调用栈表明如此，或某个 step 只执行各层而没有输出层和采样，即为 dummy batch。这类 step 不作为其他 rank 的比较基准，其中的等待也不算损失。不估算收益：采集无法说明请求是否多到足以分给每个 rank。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::Job(run),
};

const SPREAD_REQUESTS: Phrase = Phrase(
    "If the other ranks have several requests each, see how the router spreads them. If the load is just low, fewer data-parallel ranks would serve it as fast.",
    "若其他 rank 各有多个请求，请检查路由如何分配请求。若只是负载较低，更少的数据并行 rank 也能达到同样的速度。",
);

fn run(cx: &JobContext) -> Drafts<OnJob> {
    require(cx.is_server(), SERVERS_ONLY)?;
    let job = cx.job;
    let idle = job.ranks.iter().filter_map(|rank| {
        let dummies = job.steps.iter().filter_map(|&id| rank.step(id)).filter(|it| it.is_dummy);
        let time: Nanos = dummies.clone().map(|step| step.ledger.total()).sum();
        time.is_positive().then(|| (rank.id, dummies.count(), job.per_step(time)))
    });
    let idle = Vec::from_iter(idle);
    let Some(&(_, most, time)) = idle.iter().max_by_key(|it| it.1) else { return Ok(Vec::new()) };
    let (ids, steps) = (Vec::from_iter(idle.iter().map(|it| it.0)), job.steps.len());
    let list = ranges(&ids);
    let who =
        if ids.len() == 1 { format!("Rank {list} has") } else { format!("Ranks {list} have") };
    let title = match idle.iter().all(|it| it.1 == steps) {
        true => text!("{who} no requests", "rank {list} 没有请求"),
        false => text!(
            "{who} no requests in up to {most} of {steps} steps",
            "rank {list} 在 {steps} 个 step 中最多有 {most} 个没有请求"
        ),
    };
    let detail = Text::new(
        "Such a rank runs dummy batches to keep pace. It waits for the ranks that have requests, and those are not slow.",
        "这样的 rank 通过执行 dummy batch 保持步调一致。它会等待有请求的 rank，但后者并不是慢卡。",
    );
    let row = |&(id, count, time): &(u32, usize, Nanos)| {
        Evidence::new(Text::verbatim(format!("rank {id}")), time).fact("dummy_steps", count)
    };
    let evidence = idle.iter().map(row).collect();
    let subject = OnJob { ranks: ids.into_iter().collect(), time, evidence, fix: None };
    let draft = Draft::on_job(title, detail, subject).advise([SPREAD_REQUESTS]);
    Ok(vec![draft.snippet(cx.options(Remedy::RequestBalance))])
}
