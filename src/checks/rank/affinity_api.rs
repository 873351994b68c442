use rustc_hash::FxHashMap;

use super::prelude::*;
use crate::base::time::Timestamp;
use crate::config::Link;
use crate::model::{EventId, HostEvent, Layer, ThreadId};

pub const CHECK: Check = Check {
    family: Family::Schedule,
    category: Phrase("Affinity API Issues", "亲和API接口"),
    summary: Phrase(
        "Operator sequences and optimizers that have a fused NPU version",
        "存在 NPU 融合接口的算子序列和优化器",
    ),
    doc: Phrase(
        "Matches each thread's outermost `aten::` operators, and its optimizer steps, against the `affinity` table, which the configuration file can extend. Data flow is not checked, so matches are candidates, and the advice gives the limits of each API. An optimizer that already runs fused is left out. The fix leaves one call on the host, and the longest of the kernels. It is a loose estimate, as the fused kernel's cost is unknown; swapping a single operator has no price. `DISABLE_AFFINITY_API=true` in the environment skips the check.",
        "用 `affinity` 表（可在配置文件中扩展）匹配各线程最外层的 `aten::` 算子序列和优化器 step。由于不检查数据依赖，匹配结果只是候选，建议中会给出各接口的使用限制。已使用融合实现的优化器不会列出。优化后 Host 上只剩一次调用，设备上只剩其中最长的 kernel。融合 kernel 的实际耗时未知，因此只是粗略估计；替换单个算子不估算收益。设置环境变量 `DISABLE_AFFINITY_API=true` 可跳过此检查。",
    ),
    settings: &[],
    sheet: Sheet::leading(&[
        ("Affinity API", Field::Name),
        ("Code stacks", Field::Stack),
        ("Stack called counts", Field::Calls),
    ]),
    run: Run::Rank(run),
};

/// What to know before a swap, by the start of the API's name.
const LIMITS: [(&str, Phrase); 5] = [
    (
        "torch_npu.npu_scaled_masked_softmax",
        Phrase(
            "npu_scaled_masked_softmax takes a boolean mask, and its last two dimensions must be multiples of 32, up to 4096.",
            "npu_scaled_masked_softmax 要求 mask 为 bool 类型，且最后两维是 32 的整数倍、不超过 4096。",
        ),
    ),
    (
        "torch_npu.npu_fast_gelu",
        Phrase(
            "npu_fast_gelu is a coarser approximation than gelu, so it changes the results.",
            "npu_fast_gelu 是比 gelu 更粗略的近似，会改变计算结果。",
        ),
    ),
    (
        "torch_npu.npu_rms_norm",
        Phrase(
            "npu_rms_norm returns two tensors, and the result is the first.",
            "npu_rms_norm 返回两个张量，第一个是计算结果。",
        ),
    ),
    (
        "torch_npu.optim.NpuFused",
        Phrase(
            "With a fused optimizer, parameters must not be moved or replaced, and zero_grad(set_to_none=True) is an error.",
            "使用融合优化器后，参数不能被迁移或替换，且 zero_grad(set_to_none=True) 会报错。",
        ),
    ),
    (
        "optimizer.clip_grad_norm_fused_",
        Phrase(
            "Only the optimizers of torch_npu.optim have clip_grad_norm_fused_.",
            "只有 torch_npu.optim 中的优化器才有 clip_grad_norm_fused_。",
        ),
    ),
];

struct Match<'a> {
    api: &'a str,
    first: EventId,
    span: Span,
    /// Whether several operators become one.
    fuses: bool,
}

fn is_for_training(api: &str) -> bool {
    api.contains("optim") || api.ends_with("npu_fusion_attention")
}

fn run(cx: &Context) -> Drafts {
    cx.require_npu()?;
    cx.require_pytorch_operators()?;
    let host = &cx.profile.host;
    let is_candidate =
        |name: &str| name.starts_with("aten::") || name.starts_with("Optimizer.step#");
    let candidates = cx.profile.names.tabulate(is_candidate);
    let mut launches: FxHashMap<ThreadId, Vec<(Timestamp, usize)>> = FxHashMap::default();
    for (index, kernel) in cx.analysis.kernels() {
        kernel.task.launch.operator.inspect(|&id| {
            launches.entry(id.thread).or_default().push((host.event(id).span.start, index))
        });
    }
    let mut items = Items::default();
    for thread in host.threads() {
        let mut launches = launches.remove(&thread).unwrap_or_default();
        launches.sort();
        let events = host
            .events_on(thread, Layer::Operator)
            .filter(|(_, event)| candidates[event.name.index()]);
        for found in matches(cx, events).into_iter().filter(|found| {
            cx.analysis.steps.cover(found.span) && !(cx.is_server() && is_for_training(found.api))
        }) {
            let item = items.row((found.api, cx.analysis.origins.site(found.first).source), || {
                Item::named(found.api)
            });
            item.record(found.span, Some(found.first));
            if found.fuses {
                let later = &launches[launches.partition_point(|&(at, _)| at < found.span.start)..];
                let launched = later.iter().take_while(|&&(at, _)| at < found.span.end);
                cx.remove_all_but_longest(item, launched.clone().map(|&(_, index)| index));
                // The fused operator is still one call.
                let calls = launched.count().max(2) as f64;
                item.shorten(Part::Host(thread, found.span, HostTime::Overhead), 1.0 - 1.0 / calls);
            }
        }
    }
    let mut apis: Vec<&str> = items.iter().map(|item| item.name.en.as_str()).collect();
    apis.sort_unstable();
    apis.dedup();
    let is_named = |(start, _): &&(&str, Phrase)| apis.iter().any(|api| api.starts_with(start));
    let limits = Vec::from_iter(LIMITS.iter().filter(is_named).map(|&(_, limit)| limit));
    let apis = apis.join(", ");
    let detail = text!("Candidates: {apis}.", "候选接口：{apis}。");
    Draft::new(Phrase("Some operators have a fused NPU version", "部分算子可替换为 NPU 融合接口"), detail, items)
        .advise([Phrase(
            "Check that the code at each line computes what the fused API does, then call that API and compare the results.",
            "确认各源码行的计算与融合接口等价，再替换为该接口并比对结果。",
        )])
        .advise(limits)
        .triggered(true)
        .into_drafts()
}

/// Matches that do not overlap: at each operator, the longest pattern wins.
fn matches<'a, 'e>(
    cx: &'a Context,
    events: impl Iterator<Item = (EventId, &'e HostEvent)>,
) -> Vec<Match<'a>> {
    let rules = &cx.config.affinity;
    let (mut found, mut words, mut operators) = (Vec::new(), Vec::new(), Vec::new());
    let mut covered = Timestamp(i64::MIN);
    for (first, event) in events {
        if event.span.start < covered {
            continue;
        }
        let name = cx.profile.text(event.name);
        let optimizer =
            name.strip_prefix("Optimizer.step#").and_then(|name| name.strip_suffix(".step"));
        let runs_fused = || {
            let mut inside = cx.profile.host.starting_in(first.thread, Layer::Operator, event.span);
            inside.any(|(_, inner)| cx.profile.text(inner.name).starts_with("aten::_fused_"))
        };
        let fused = optimizer.filter(|_| !runs_fused()).and_then(|optimizer| {
            rules.iter().find(|rule| rule.optimizer.as_deref() == Some(optimizer))
        });
        let span = event.span;
        found.extend(fused.map(|rule| Match { api: &rule.api, first, span, fuses: true }));
        if optimizer.is_none() || fused.is_some() {
            covered = event.span.end;
            words.push(name.trim_start_matches("aten::"));
            operators.push((first, event.span));
        }
    }
    let mut position = 0;
    while position < words.len() {
        let chains =
            rules.iter().flat_map(|rule| rule.sequences.iter().map(move |chain| (chain, rule)));
        let lengths = chains.filter_map(|(chain, rule)| {
            Some((longest_match(&chain.links, &words[position..])?, rule))
        });
        let best = lengths.min_by_key(|&(length, _)| std::cmp::Reverse(length));
        if let Some((length, rule)) = best {
            let (first, opening) = operators[position];
            let span = opening.hull(operators[position + length - 1].1);
            found.push(Match { api: &rule.api, first, span, fuses: length > 1 });
        }
        position += best.map_or(1, |(length, _)| length);
    }
    found
}

fn longest_match(links: &[Link], words: &[&str]) -> Option<usize> {
    let Some((link, later)) = links.split_first() else { return Some(0) };
    let fits = words.first().is_some_and(|word| link.accepts(word));
    let with = fits.then(|| longest_match(later, &words[1..])).flatten().map(|length| length + 1);
    with.max(link.optional.then(|| longest_match(later, words)).flatten())
}
