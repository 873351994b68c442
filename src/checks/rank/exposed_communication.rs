use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::prelude::*;
use crate::base::stats::{ratio, round_to};
use crate::model::Collective;

pub const CHECK: Check = Check {
    family: Family::Communication,
    category: Phrase("Exposed Communication", "未被掩盖的通信"),
    summary: Phrase("Transfers that no kernel hides", "未被计算掩盖的数据传输"),
    doc: Phrase(
        "Takes the time in which collectives move data and no kernel runs, by parallel group and kind of collective, with the bandwidth achieved per link. Where the capture cannot tell moving from waiting, both are counted here. The fix hides the transfers behind computing, as far as the step has that much computing. What the more specific findings on communication would gain too is left to them. A server's all-reduces have no price while they take under a tenth of its time.",
        "按并行通信域和通信类型，统计正在传输数据而没有 kernel 执行的时间，并给出单链路的实际带宽。若采集数据无法区分传输与等待，二者都计入此项。优化即用计算掩盖这些传输，但以 step 的计算时间为限。更具体的通信类发现同样能带来的收益不计入此项。推理服务的 all-reduce 占比不足一成时不计收益。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

fn run(cx: &Context) -> Drafts {
    cx.require_steps()?;
    let mut items = Items::default();
    let mut volumes: FxHashMap<_, (f64, Nanos)> = FxHashMap::default();
    let (mut moving, mut unsplit) = (Nanos::ZERO, Nanos::ZERO);
    let is_usual = is_usual_for_server(cx);
    let hideable = if is_usual { 0.0 } else { hideable_share(cx) };
    let (trains, mut by_purpose) = (cx.has_backward_pass(), BTreeMap::<Purpose, Nanos>::new());
    for (index, collective) in cx.analysis.collectives().filter(|(_, it)| !it.role.is_fused()) {
        let exposure = cx.analysis.activity.exposure[index];
        *by_purpose.entry(Purpose::of(cx, collective, trains)).or_default() +=
            exposure.transfer + exposure.unsplit;
        (moving, unsplit) = (moving + exposure.transfer, unsplit + exposure.unsplit);
        let key = (cx.profile.group_label(collective), cx.profile.collective_name(collective).kind);
        let volume = volumes.entry(key.clone()).or_default();
        for link in collective.traffic.iter().flat_map(|traffic| traffic.distinct_links()) {
            *volume = (volume.0 + link.bytes, volume.1 + link.time);
        }
        let item = cx.collective_row(&mut items, key, collective);
        if (exposure.transfer + exposure.unsplit).is_positive() {
            item.shorten(Part::Transfer(index), hideable);
        }
    }
    for (key, item) in items.iter_mut() {
        let ((group, kind), (bytes, time)) = (key, volumes[key]);
        item.fact("longest", item.name.en.clone());
        item.name = if group.is_empty() {
            Text::verbatim(*kind)
        } else {
            text!("{kind} in group {group}", "通信域 {group} 的 {kind}")
        };
        if bytes > 0.0 {
            item.fact("mb_per_step", round_to(bytes / 1e6 / cx.analysis.steps.counted as f64, 3))
                .fact("gb_per_s", round_to(ratio(bytes, time.0 as f64), 2));
        }
    }
    let mut items: Vec<Item> = items.into_iter().collect();
    if cx.profile.device.collectives.is_empty() {
        items.extend(summarised(cx, hideable).inspect(|item| unsplit = item.time));
    }
    let exposed = cx.per_step(moving + unsplit);
    let mut detail = text!(
        "Apart from known waits, collectives run with no kernel beside them for {exposed} per step.",
        "除去已确认的等待，每个 step 有 {exposed} 的通信没有 kernel 与之并行。"
    );
    if unsplit.is_positive() {
        let unsplit = cx.per_step(unsplit);
        detail = detail.then(text!(
            "For {unsplit} of that, the capture cannot tell moving data from waiting for a late rank.",
            "其中 {unsplit} 无法从采集数据区分是在传输还是在等待迟到的 rank。"
        ));
    }
    let purpose = by_purpose.into_iter().max_by_key(|&(_, time)| time).map(|(purpose, _)| purpose);
    let purpose = purpose.unwrap_or(Purpose::Activations);
    if is_usual {
        detail = detail.then(text!(
            "That is usual with tensor parallelism: a decode needs each all-reduce's result at once.",
            "这在张量并行下属于正常现象：decode 的每次 all-reduce 结果都要立即使用。"
        ));
    }
    let title = Phrase("Communication is not hidden behind computing", "通信没有被计算掩盖");
    Draft::new(title, detail, items)
        .advise((unsplit > moving).then(|| advise_splitting(cx)))
        .advise(purpose.advice().iter().copied())
        .snippet(megatron_flags(cx).filter(|_| purpose == Purpose::Gradients))
        .general()
        .triggered(is_usual)
        .into_drafts()
}

/// Whether it only sums small results between layers, which nothing could hide.
fn is_usual_for_server(cx: &Context) -> bool {
    const USUAL: f64 = 0.1;
    let ledger = cx.analysis.steps.mean_ledger();
    let exposed = ledger[Cause::CommTransfer] + ledger[Cause::CommUnsplit];
    let is_sum = |it: &Collective| {
        cx.profile.collective_name(it).kind.to_lowercase().contains("reduce") && !it.role.is_fused()
    };
    let sums = cx.analysis.collectives().filter(|(_, it)| is_sum(it)).count();
    cx.is_server()
        && exposed.share_of(ledger.total()) < USUAL
        && 2 * sums > cx.analysis.collectives().count()
}

/// The share of the exposed transfers that the step has enough computing to hide.
fn hideable_share(cx: &Context) -> f64 {
    let ledger = cx.analysis.steps.mean_ledger();
    let exposed = ledger[Cause::CommTransfer] + ledger[Cause::CommUnsplit];
    ledger[Cause::Compute].share_of(exposed).min(1.0)
}

/// What a collective carries, as far as its kind and group tell.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Purpose {
    Activations,
    Broadcast,
    Gradients,
}

impl Purpose {
    fn of(cx: &Context, collective: &Collective, trains: bool) -> Self {
        let name = cx.profile.collective_name(collective);
        let kind = name.kind.to_lowercase();
        let group = cx.profile.group_of(collective).map_or("", |group| group.name.as_str());
        let is_data_parallel = group.contains("dp") || ["", "default_group"].contains(&group);
        match () {
            () if kind.contains("broadcast") => Self::Broadcast,
            () if name.is_point_to_point || kind.contains("alltoall") => Self::Activations,
            () if trains && is_data_parallel => Self::Gradients,
            () => Self::Activations,
        }
    }

    fn advice(self) -> &'static [Phrase] {
        match self {
            Self::Activations => &[
                Phrase(
                    "Overlap it: start the collective early, and meanwhile run work that does not need its result, such as another part of the batch.",
                    "让通信与计算重叠：尽早发起通信，其间执行不依赖其结果的计算，例如 batch 的另一部分。",
                ),
                Phrase(
                    "Send less: use a smaller data type or a smaller group, and keep the group inside one node.",
                    "减少通信量：使用更小的数据类型或更小的通信域，并把通信域限制在单个节点内。",
                ),
            ],
            Self::Broadcast => &[Phrase(
                "Broadcast less often: send what does not change, such as parameters and buffers, once at start-up.",
                "减少广播次数：参数、buffer 等不变的数据只需在启动时发送一次。",
            )],
            Self::Gradients => &[
                Phrase(
                    "Overlap it: reduce gradients bucket by bucket during the backward pass, in smaller buckets if the last ones end late, and prefetch sharded parameters.",
                    "让通信与计算重叠：在反向过程中按 bucket 规约梯度（末尾的 bucket 结束过晚时可调小 bucket），并预取分片的参数。",
                ),
                Phrase(
                    "Send less: accumulate gradients over more micro-batches, and reduce them in half precision.",
                    "减少通信量：累积更多 micro-batch 的梯度，并用半精度规约。",
                ),
            ],
        }
    }
}

/// `distributed_args` holds Megatron's arguments, and may show that a flag is already given.
fn megatron_flags(cx: &Context) -> Option<String> {
    let arguments = cx.profile.info.distributed_args.as_ref()?;
    // The third needs the first.
    let flags = ["use_distributed_optimizer", "overlap_grad_reduce", "overlap_param_gather"];
    let absent = flags.iter().filter(|flag| arguments.get(**flag) != Some(&true.into()));
    let flags = Vec::from_iter(absent.map(|flag| format!("--{}", flag.replace('_', "-"))));
    (!flags.is_empty()).then(|| format!("# Megatron and MindSpeed:\n{}", flags.join(" ")))
}

fn advise_splitting(cx: &Context) -> Text {
    let compare = Text::new(
        "First find out how much is waiting: a collective's shortest time on any rank is its transfer.",
        "先确认其中有多少是等待：同一通信算子在各 rank 上的最短耗时即为传输时间。",
    );
    let has_planes = cx.profile.device.collectives.iter().any(|it| !it.planes.is_empty());
    if has_planes || !cx.profile.can_collect(Missing::Planes) {
        return compare;
    }
    let remedy = cx.profile.remedy(Missing::Planes);
    compare.then(text!(
        "The tasks inside collectives would show it too: {remedy}.",
        "通信算子内部的任务也能说明这一点：{remedy}。",
        remedy
    ))
}

/// Communication that only the vendor's summary lanes or its step table show.
fn summarised(cx: &Context, hideable: f64) -> Option<Item> {
    let mut item = Item::new(Text::new("all collectives", "全部通信算子"));
    for (index, step) in
        cx.analysis.steps.all.iter().enumerate().filter(|it| it.1.set_aside.is_none())
    {
        let spans: Vec<Span> = match cx.profile.device.unordered {
            true => vec![step.nominal_span(Cause::CommUnsplit)],
            false => cx.analysis.activity.unsplit.within(step.window).collect(),
        };
        spans.iter().for_each(|&span| _ = item.record(span, None));
        item.shorten(Part::Communication(index), hideable);
    }
    item.time.is_positive().then_some(item)
}
