use super::host_bound::named_stalls;
use super::prelude::*;
use crate::analysis::{Batch, GraphUse, Step, submitted_at};
use crate::base::intervals::Intervals;
use crate::base::stats::median_time;

pub const CHECK: Check = Check {
    family: Family::Schedule,
    category: Phrase("Graph Coverage", "图模式覆盖"),
    summary: Phrase(
        "Decodes that run eagerly or in piecewise graphs, and why",
        "以单算子或分段图方式执行的 decode 及其原因",
    ),
    doc: Phrase(
        "For servers. It sorts the decodes that do not run as one graph by their reason: the batch is larger than any that a graph ran, graphs of that size exist and were not used, no decode runs a graph, or the graphs are piecewise. Each reason is a finding. The fix removes the host's work between the first launch of the model's layers and the last, and the pauses before the tasks that it launches. Prefills and mixed steps are left alone.",
        "适用于推理服务。对没有以整图执行的 decode 按原因分类：batch 大于所有入图执行过的 batch；存在该大小的图却未使用；所有 decode 都未使用图；或使用的是分段图。每种原因对应一条发现。优化即去掉 Host 从模型各层的第一次下发到最后一次下发之间的工作，以及这些任务启动前的停顿。prefill 和混合 step 不在此列。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Reason {
    TooLarge,
    NotUsed,
    NoGraphs,
    Piecewise,
}

type Decode<'a> = (&'a Step, &'a Batch);

fn run(cx: &Context) -> Drafts {
    cx.require_server()?;
    cx.require_timeline()?;
    let may_decode = |it: &Batch| !matches!(it.kind, Some(StepKind::Prefill | StepKind::Mixed));
    let decodes =
        Vec::from_iter(cx.batches().filter(|(_, it)| may_decode(it) && it.graphs.is_some()));
    let replayed = || decodes.iter().filter(|(_, it)| it.graphs != Some(GraphUse::Eager));
    let (has_graphs, largest) =
        (replayed().next().is_some(), replayed().filter_map(|it| it.1.tokens).max());
    let mut by_reason = indexmap::IndexMap::<Reason, Vec<Decode>>::new();
    for &(step, batch) in &decodes {
        let reason = match batch.graphs {
            // A step of unknown kind outside the graphs is most likely a prefill.
            Some(GraphUse::Eager) if has_graphs && batch.kind.is_none() => continue,
            Some(GraphUse::Eager) if !has_graphs => Reason::NoGraphs,
            Some(GraphUse::Eager) if largest.is_some() && batch.tokens > largest => {
                Reason::TooLarge
            }
            Some(GraphUse::Eager) => Reason::NotUsed,
            Some(GraphUse::Piecewise) => Reason::Piecewise,
            _ => continue,
        };
        by_reason.entry(reason).or_default().push((step, batch));
    }
    let draft = |(reason, own): (Reason, Vec<Decode>)| draft(cx, reason, &own, &decodes, largest);
    Ok(by_reason.into_iter().map(draft).collect())
}

fn draft(
    cx: &Context,
    reason: Reason,
    own: &[Decode],
    all: &[Decode],
    largest: Option<u32>,
) -> Draft {
    let (mut items, named) = (Items::default(), named_stalls(cx));
    for &(step, batch) in own {
        let item = items.row(batch.size, || match batch.size {
            Some(size) => Item::new(text!("batch size {size}", "batch size {size}")),
            None => Item::new(Text::new("batch size unknown", "batch size 未知")),
        });
        if item.record(step.window, None) {
            item.fact("step", step.id).fact("tokens", batch.tokens);
        }
        launch_as_one(cx, batch, &named, item);
    }
    let (count, of, idle) = (own.len(), all.len(), items.idle().per(own.len()));
    let median =
        |steps: &mut dyn Iterator<Item = &Decode>| median_time(steps.map(|it| it.0.duration()));
    let time = median(&mut own.iter());
    let whole = median(&mut all.iter().filter(|(_, it)| it.graphs == Some(GraphUse::Whole)));
    let mut figures = text!(
        "Such a step takes {time}, and the device is idle for {idle} of it while the layers are launched.",
        "这类 step 耗时 {time}，其中下发各层期间设备空闲 {idle}。"
    );
    if whole.is_positive() {
        figures = figures.then(text!(
            "A decode in one graph takes {whole}.",
            "整图执行的 decode 耗时 {whole}。"
        ));
    }
    let size = own.iter().filter_map(|it| it.1.tokens).max().unwrap_or_default();
    let (title, why, advice, remedy) = match reason {
        Reason::TooLarge => {
            let largest = largest.unwrap_or_default();
            (
                text!(
                    "{count} of {of} decodes are larger than any captured graph, and run eagerly",
                    "{of} 个 decode 中有 {count} 个大于所有已捕获的图，只能以单算子方式执行"
                ),
                text!(
                    "They have up to {size} tokens, and the largest decode in a graph has {largest}.",
                    "它们最多有 {size} 个 token，而入图执行的 decode 最多只有 {largest} 个。"
                ),
                CAPTURE_LARGER,
                Some(Remedy::CaptureSizes),
            )
        }
        Reason::NotUsed => (
            text!(
                "{count} of {of} decodes fall out of the graph, and run eagerly",
                "{of} 个 decode 中有 {count} 个没有入图，以单算子方式执行"
            ),
            match largest {
                Some(_) => Text::new(
                    "Size is not the reason: decodes that are as large run from a graph.",
                    "原因不在大小：同样大小的其他 decode 是入图执行的。",
                ),
                None => Text::default(),
            },
            FIND_REASON,
            None,
        ),
        Reason::NoGraphs => (
            Text::new(
                "Decodes run eagerly, without a graph",
                "decode 以单算子方式执行，没有使用图模式",
            ),
            Text::default(),
            USE_GRAPHS,
            Some(Remedy::EnableGraphs),
        ),
        Reason::Piecewise => {
            let pieces = own.iter().map(|it| it.1.launches).max().unwrap_or_default();
            (
                Text::new(
                    "Decodes run in piecewise graphs, where a whole graph would do",
                    "decode 以分段图执行，本可使用整图",
                ),
                text!(
                    "In {count} of {of} decodes the host launches up to {pieces} graphs, and the operators between them one by one.",
                    "{of} 个 decode 中有 {count} 个需要 Host 下发最多 {pieces} 个图，并逐个下发图之间的算子。"
                ),
                USE_WHOLE_GRAPH,
                Some(Remedy::WholeGraph),
            )
        }
    };
    let options = remedy.and_then(|remedy| cx.options(remedy));
    // Engines capture multiples of eight.
    let options = options.map(|it| it.replace("{size}", &size.next_multiple_of(8).to_string()));
    let draft = Draft::new(title, why.then(figures), items).advise([advice]).snippet(options);
    draft.triggered(matches!(reason, Reason::TooLarge | Reason::NotUsed))
}

/// The fix for one step: a single launch for all its layers. It leaves the `named` stalls.
fn launch_as_one(cx: &Context, batch: &Batch, named: &Intervals, item: &mut Item) {
    let (Some(layers), kernels) = (batch.layers.clone(), &cx.profile.device.kernels) else {
        return;
    };
    let [first, last] = [*layers.start(), *layers.end()].map(|it| &kernels[it].task);
    let idle = cx.analysis.idle_within(first.span.hull(last.span));
    item.idle += idle.map(|slice| slice.span.duration()).sum();
    let launches = [first, last].map(|task| submitted_at(cx.profile, task));
    let on_host = match (cx.analysis.host.main, launches) {
        (Some(main), [Some(start), Some(end)]) => Some((main, Span::new(start, end))),
        _ => None,
    };
    if let Some((main, span)) = on_host {
        named
            .gaps_within(span)
            .for_each(|it| item.remove(Part::Host(main, it, HostTime::Overhead)));
    }
    let mut launched = rustc_hash::FxHashSet::from_iter(first.launch.replay);
    for index in layers.skip(1) {
        if kernels[index].task.launch.replay.is_none_or(|replay| launched.insert(replay)) {
            item.remove(if on_host.is_some() {
                Part::Handover(index)
            } else {
                Part::Launch(index)
            });
        }
    }
}

const CAPTURE_LARGER: Phrase = Phrase(
    "Capture graphs up to the largest batch that the scheduler forms, or limit the number of running requests to the largest graph. Under speculative decoding a request has several tokens.",
    "请把图捕获到调度器可能组成的最大 batch，或把并发请求数限制在最大的图以内。使用投机解码时，每个请求对应多个 token。",
);
const FIND_REASON: Phrase = Phrase(
    "Look at what these steps have in common. With data parallelism, one rank's prefill takes every rank out of the graph; separate prefill nodes avoid that. Requests with unequal numbers of draft tokens do the same.",
    "请查看这些 step 的共同点。数据并行时，任一 rank 执行 prefill 都会使所有 rank 退出图模式，PD 分离可避免这一点；各请求的草稿 token 数不一致时也会如此。",
);
const USE_GRAPHS: Phrase = Phrase(
    "Capture the decode as a graph, so that one call launches all its kernels.",
    "请把 decode 捕获为图，使一次调用即可下发全部 kernel。",
);
const USE_WHOLE_GRAPH: Phrase = Phrase(
    "Capture decodes as one graph, attention included. If that is already set, the engine's start-up log says why it fell back to pieces.",
    "请把 decode 连同 attention 捕获为整图。若已如此配置，引擎的启动日志会说明回退到分段图的原因。",
);
