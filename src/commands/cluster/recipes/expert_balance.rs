//! `ep_load_balance`: the tokens that each rank's experts get, within each expert-parallel group.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::profiles::{Profiles, Rank};
use super::{Need, RecipeOutput};
use crate::analysis::ExpertLoad;
use crate::base::patterns::Patterns;
use crate::base::stats::ratio;
use crate::base::table::{Cell, Table, row};
use crate::base::text::{Phrase, Text, percent, text};
use crate::base::time::Nanos;
use crate::commands::cluster::preview::{Column, Preview, RANK, Unit};

const NEED: Need = Need(
    Phrase("expert kernels (GroupedMatmul) with shapes", "带 shape 的专家 kernel（GroupedMatmul）"),
    Phrase(
        "profile a mixture of experts at Level1, with record_shapes=True",
        "请以 Level1 采集 MoE 模型，并设置 record_shapes=True",
    ),
);
const SHOWN: [Column; 4] = [
    Column("rank", Unit::Plain, RANK),
    Column("group", Unit::Plain, Phrase("expert group", "专家并行组")),
    Column("tokens", Unit::Plain, Phrase("tokens", "token 数")),
    Column("time", Unit::Ns, Phrase("in expert kernels", "专家 kernel 耗时")),
];

#[derive(Default)]
struct Load {
    /// Its ranks, like `0,1`. Empty if they are not recorded.
    group: String,
    tokens: u64,
    time: Nanos,
    /// The distinct numbers of rows that its products have.
    sizes: BTreeSet<u64>,
}

pub fn run(profiles: &mut Profiles) -> Result<RecipeOutput> {
    let mut loads = profiles.read(load)?.parts;
    profiles.require(&loads, |load| !load.sizes.is_empty(), &NEED)?;
    loads.retain(|_, load| !load.sizes.is_empty());
    let mut by_rank = Table::new(["rank", "epRanks", "inputShapesSummary"]);
    let mut shown = Table::new(SHOWN.map(|column| column.0));
    let mut groups: BTreeMap<&str, Vec<(u32, &Load)>> = BTreeMap::new();
    for (&rank, load) in &loads {
        by_rank.push(row![rank, Cell::Text(load.group.clone()), load.tokens]);
        shown.push(row![rank, &*load.group, load.tokens, load.time.0]);
        groups.entry(&load.group).or_default().push((rank, load));
    }
    let mut groups = Vec::from_iter(groups);
    groups.iter_mut().for_each(|(_, ranks)| ranks.sort_by_key(|it| Reverse(it.1.tokens)));
    let gap = |ranks: &[(u32, &Load)]| ranks[0].1.tokens - ranks[ranks.len() - 1].1.tokens;
    groups.sort_by_key(|(_, ranks)| (Reverse(gap(ranks)), ranks.len() == 1));
    let mut gaps = Table::new(["epRanks", "tokensDiff"]);
    for (group, ranks) in groups.iter().take(profiles.request.options.top.unwrap_or(20)) {
        gaps.push(row![Cell::Text(group.to_string()), gap(ranks)]);
    }
    let output =
        RecipeOutput::new(summary(&groups[0].1), Preview::largest_rows(&shown, "tokens", &SHOWN));
    let output = output.table("EPTokensSummary", "ep_tokens_summary.csv", by_rank);
    Ok(output.table("TopEPTokensInfo", "top_ep_tokens_info.csv", gaps))
}

fn load(rank: &Rank) -> Load {
    let profile = rank.profile;
    let mut calls: FxHashMap<_, (u64, Nanos)> = FxHashMap::default();
    for kernel in rank.kernels().map(|at| &profile.device.kernels[at]) {
        let sum = calls.entry((profile.type_or_name(kernel), kernel.inputs)).or_default();
        *sum = (sum.0 + 1, sum.1 + kernel.task.span.duration());
    }
    // The Python tool counts this type alone, so its fused relatives count only in its absence.
    let plain = "GroupedMatmul";
    let (has_plain, experts) = (
        calls.keys().any(|key| key.0 == plain),
        Patterns::of_list(&rank.config.serving.expert_kernels),
    );
    calls.retain(|&(kind, _), _| if has_plain { kind == plain } else { experts.matches(kind) });

    let group = ["exp", "ep"]
        .iter()
        .find_map(|&name| profile.info.groups.iter().find(|it| it.name == name));
    let members = Vec::from_iter(group.iter().flat_map(|it| &it.ranks).map(u32::to_string));
    let mut load = Load { group: members.join(","), ..Load::default() };
    for ((_, inputs), (count, time)) in calls {
        let Some(rows) = ExpertLoad::rows(profile, inputs) else { continue };
        load.tokens = load.tokens.saturating_add(rows.saturating_mul(count));
        load.time += time;
        load.sizes.insert(rows);
    }
    load
}

/// Of one group's ranks, the fullest first.
fn summary(ranks: &[(u32, &Load)]) -> Text {
    let [(busiest, most), .., (idlest, least)] = *ranks else {
        return Text::new(
            "No two captured ranks share an expert group, so their loads cannot be compared.",
            "已采集的 rank 中没有两个属于同一专家并行组，无法比较负载。",
        );
    };
    let verdict = if ranks
        .iter()
        .all(|(_, load)| load.sizes == most.sizes && load.tokens == most.tokens)
    {
        let times = ranks.iter().map(|&(rank, load)| (load.time, rank));
        let [(shortest, fast), (longest, slow)] =
            [times.clone().min(), times.max()].map(Option::unwrap_or_default);
        text!(
            "The experts' inputs have the same shapes on every rank, so they may be padded and do not show the load. Their kernels take from {shortest} on rank {fast} to {longest} on rank {slow}.",
            "各 rank 上专家输入的 shape 相同，可能经过填充，不能反映负载。专家 kernel 的耗时从 rank {fast} 的 {shortest} 到 rank {slow} 的 {longest} 不等。"
        )
    } else {
        let mean = ranks.iter().map(|it| it.1.tokens as f64).sum::<f64>() / ranks.len() as f64;
        let (most, least) = (most.tokens, least.tokens);
        let above = percent(ratio(most as f64 - mean, mean));
        text!(
            "In the least even group, the experts of rank {busiest} get {most} tokens, {above} above the mean, and those of rank {idlest} get {least}.",
            "在最不均衡的组中，rank {busiest} 的专家收到 {most} 个 token，比平均值高 {above}；rank {idlest} 收到 {least} 个。"
        )
    };
    let ungrouped = Text::new(
        "No expert group is recorded, so all ranks count as one group.",
        "未记录专家并行组，因此所有 rank 视为一组。",
    );
    verdict.then(if most.group.is_empty() { ungrouped } else { Text::default() })
}
