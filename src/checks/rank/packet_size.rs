use super::prelude::*;
use crate::base::stats::{ratio, round_to};

pub const CHECK: Check = Check {
    family: Family::Communication,
    category: Phrase("Packet Analysis", "包分析"),
    summary: Phrase("Many collectives that each move little data", "大量单次数据量很小的通信算子"),
    doc: Phrase(
        "Judges transfers inside a node (SDMA) and between nodes (RDMA) apart, and fires when many of a transport's collectives are small. A small transfer is mostly start-up, so the fix removes its time less its share of one full-sized transfer, and no more than the bandwidth of the capture's large transfers would gain.",
        "分别检查节点内（SDMA）和节点间（RDMA）的传输；某种传输方式下小数据量通信算子占比过高时触发。小数据量传输的耗时主要是启动开销，因此优化即去掉其耗时减去它在一次足量传输中应占的份额，且不超过按本次采集中大数据量传输的带宽所能节省的时间。",
    ),
    settings: &[SMALL_SDMA, SMALL_RDMA, SMALL_SHARE],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

pub const SMALL_SDMA: Setting = Setting {
    key: "small_sdma_mb",
    default: 16.0,
    doc: Phrase(
        "A transfer inside a node is small below this size",
        "节点内传输量低于此值即视为小包",
    ),
};
const SMALL_RDMA: Setting = Setting {
    key: "small_rdma_mb",
    default: 1.0,
    doc: Phrase(
        "A transfer between nodes is small below this size",
        "节点间传输量低于此值即视为小包",
    ),
};
const SMALL_SHARE: Setting = Setting {
    key: "small_share",
    default: 0.2,
    doc: Phrase("Fires above this share of small collectives", "小包通信算子的占比超过此值时触发"),
};

fn run(cx: &Context) -> Drafts {
    cx.require_traffic()?;
    let reason = Phrase(
        "a server's messages are as large as its batches",
        "推理服务的通信量由 batch 大小决定",
    );
    require(!cx.is_server(), reason)?;
    let (mut items, mut detail, mut many) = (Items::default(), Text::default(), false);
    for (transport, limit) in [("SDMA", &SMALL_SDMA), ("RDMA", &SMALL_RDMA)] {
        let limit = cx.setting(limit);
        let using = cx.analysis.collectives().filter_map(|(index, collective)| {
            Some((index, collective, collective.traffic.as_ref()?.over(transport)?))
        });
        let (small, large): (Vec<_>, Vec<_>) =
            using.partition(|(.., link)| link.bytes < limit * 1e6);
        let best = large.iter().map(|(.., link)| link.bandwidth()).reduce(f64::max);
        for &(index, collective, link) in &small {
            let (kind, group) =
                (cx.profile.collective_name(collective).kind, collective.group_hash);
            let item = cx.collective_row(&mut items, (transport, kind, group), collective);
            let at_best = best.map_or(0.0, |best| ratio(link.bandwidth(), best));
            item.shorten(Part::Transfer(index), 1.0 - at_best.max(link.bytes / (limit * 1e6)));
            item.fact("transport", transport)
                .fact("size_mb", round_to(link.bytes / 1e6, 6))
                .fact("gb_per_s", round_to(link.bandwidth(), 4));
        }
        if !small.is_empty() {
            let (few, all) =
                (cx.count_per_step(small.len()), cx.count_per_step(small.len() + large.len()));
            let time = cx.per_step(small.iter().map(|(.., link)| link.time).sum());
            many |= ratio(few, all) > cx.setting(&SMALL_SHARE);
            detail = detail.then(text!(
                "{transport}: {few} of {all} collectives per step move under {limit} MB, in {time} of link time.",
                "{transport}：每个 step 的 {all} 个通信算子中有 {few} 个传输量不足 {limit} MB，链路耗时共 {time}。"
            ));
        }
    }
    let title =
        Phrase("Collectives move too little data at a time", "通信算子单次传输的数据量过小");
    let draft = Draft::new(title, detail, items).advise([JOIN_MESSAGES]);
    draft.advise(cx.has_backward_pass().then_some(FOR_TRAINING)).triggered(many).into_drafts()
}

const JOIN_MESSAGES: Phrase = Phrase(
    "Send fewer, larger messages: join small tensors and scalars, and send them in one collective.",
    "减少次数、增大单次数据量：把小张量和标量合并，只做一次集合通信。",
);
const FOR_TRAINING: Phrase = Phrase(
    "If they are gradients or parameters, enlarge the buckets, and prefer ZeRO 1 or 2 to 3 if memory allows.",
    "若传输的是梯度或参数，请调大 bucket；内存允许时用 ZeRO 1 或 2 代替 ZeRO 3。",
);
