//! The graph as a page, which fits the window and can be searched and read by keyboard.

use std::collections::BTreeMap;

use anyhow::Result;
use askama::Template;
use indexmap::IndexSet;
use serde::Serialize;

use super::stacks::Stacks;
use super::svg::Captions;
use crate::base::text::{Language, clip};
use crate::output::html::{SizeBudget, fit, script_data};

const MAX_FRAMES: usize = 100_000;
const NAME_LENGTH: usize = 400;

#[derive(Template)]
#[template(path = "flamegraph/graph.html")]
struct Page<'a> {
    language: Language,
    captions: &'a Captions<'a>,
    data: String,
    omitted: usize,
}

#[derive(Serialize)]
struct Data<'a> {
    unit: &'a str,
    names: Vec<String>,
    /// Each before its callees: a position in `names`, the depth, the weight, and by how much its
    /// self weight exceeds the baseline's.
    frames: Vec<(usize, usize, u64, i64)>,
    is_differential: bool,
}

#[derive(Default)]
struct Node<'a> {
    weight: u64,
    change: f64,
    callees: BTreeMap<&'a str, usize>,
}

/// The root is first.
fn tree<'a>(stacks: &'a Stacks, baseline: Option<(&'a Stacks, f64)>) -> Vec<Node<'a>> {
    let mut nodes = vec![Node { weight: stacks.total().weight, ..Node::default() }];
    for (stack, totals) in stacks.iter() {
        let mut at = 0;
        for &frame in stack {
            let next = nodes.len();
            at = *nodes[at].callees.entry(stacks.name(frame)).or_insert(next);
            nodes.resize_with(nodes.len().max(at + 1), Node::default);
            nodes[at].weight = nodes[at].weight.saturating_add(totals.weight);
        }
        nodes[at].change += totals.weight as f64;
    }
    let Some((before, scale)) = baseline else { return nodes };
    for (stack, totals) in before.iter() {
        let callee = |at: usize, &frame| nodes[at].callees.get(before.name(frame)).copied();
        if let Some(at) = stack.iter().try_fold(0, callee) {
            nodes[at].change -= totals.weight as f64 * scale;
        }
    }
    nodes
}

/// With a baseline and the factor that scales it, colours show the change.
pub fn render(
    stacks: &Stacks,
    baseline: Option<(&Stacks, f64)>,
    captions: &Captions,
    language: Language,
) -> Result<String> {
    let nodes = tree(stacks, baseline);
    let mut weights = Vec::from_iter(nodes.iter().map(|node| node.weight));
    weights.sort_unstable_by(|a, b| b.cmp(a));
    fit(|budget: SizeBudget| {
        let too_light = weights.get(budget.of(MAX_FRAMES)).copied().unwrap_or(0);
        let (mut names, mut frames) = (IndexSet::new(), Vec::new());
        let mut open = vec![(language.pick("all", "全部"), 0, 0)];
        while let Some((name, at, depth)) = open.pop() {
            let Node { weight, change, callees } = &nodes[at];
            let change = if baseline.is_some() { change.round() as i64 } else { 0 };
            frames.push((names.insert_full(name).0, depth, *weight, change));
            let kept =
                callees.iter().rev().filter(|&(_, &callee)| nodes[callee].weight > too_light);
            open.extend(kept.map(|(&name, &callee)| (name, callee, depth + 1)));
        }
        let omitted = weights.partition_point(|&weight| weight > 0).saturating_sub(frames.len());
        let names = names.into_iter().map(|name| clip(name, NAME_LENGTH)).collect();
        let data = Data { unit: captions.unit, names, frames, is_differential: baseline.is_some() };
        Ok(Page { language, captions, data: script_data(&data)?, omitted }.render()?)
    })
}
