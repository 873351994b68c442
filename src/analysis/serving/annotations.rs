//! What an engine's annotations and frames say of each step's batch.

use rustc_hash::FxHashMap;

use super::Batch;
use crate::analysis::Steps;
use crate::analysis::name_matcher::NameMatcher;
use crate::analysis::steps::submitted_at;
use crate::base::intervals::Intervals;
use crate::base::time::{Span, Timestamp};
use crate::config::{BatchRule, ServingPatterns, StepKind};
use crate::model::{Layer, Name, Place, Profile};

/// By step.
pub fn read(profile: &Profile, steps: &Steps, patterns: &ServingPatterns) -> Vec<Batch> {
    let mut dummies = NameMatcher::of_list(&profile.names, &patterns.dummy_frames);
    let mut drafts = NameMatcher::of_list(&profile.names, &patterns.draft_frames);
    let (mut known, mut found, mut drafting) = (FxHashMap::default(), Vec::new(), Vec::new());
    let mut judge = |name: Name| {
        let dummy = Batch { kind: Some(StepKind::Waiting), ..Batch::default() };
        let parsed = || {
            let rules = patterns.batch.iter().zip(1..);
            rules
                .into_iter()
                .find_map(|(rule, rank)| Some((rank, parse(rule, profile.text(name))?)))
        };
        (drafts.matches(name), dummies.matches(name).then_some((0, dummy)).or_else(parsed))
    };
    for (name, span) in named_spans(profile) {
        match known.entry(name).or_insert_with(|| judge(name)) {
            (true, _) => drafting.push(span),
            (false, Some((rank, batch))) => found.push((span, *rank, batch.clone())),
            (false, None) => {}
        }
    }
    let mut notes = vec![(usize::MAX, Batch::default()); steps.all.len()];
    if found.is_empty() && drafting.is_empty() {
        return notes.into_iter().map(|(_, batch)| batch).collect();
    }
    let (launches, drafting) = (launches(profile, steps), Intervals::from_iter(drafting));
    // A span is of the step whose kernels it launches.
    let step_of = |span: Span| {
        let [first, end] =
            [span.start, span.end].map(|at| launches.partition_point(|it| it.0 < at));
        (first < end).then(|| launches[(first + end) / 2].1)
    };
    for (span, rank, batch) in found {
        let is_draft = drafting.total_within(span) > span.duration().per(2);
        if let Some(step) = step_of(span).filter(|&step| !is_draft && rank < notes[step].0) {
            notes[step] = (rank, batch);
        }
    }
    drafting.iter().filter_map(step_of).for_each(|step| notes[step].1.drafts = 1);
    notes.into_iter().map(|(_, batch)| batch).collect()
}

fn named_spans(profile: &Profile) -> impl Iterator<Item = (Name, Span)> {
    let events =
        [Layer::Operator, Layer::Python].into_iter().flat_map(|it| profile.host.events(it));
    let ranges = profile.ranges.iter().filter(|range| matches!(range.place, Place::Thread(_)));
    events.map(|(_, it)| (it.name, it.span)).chain(ranges.map(|it| (it.name, it.span)))
}

/// When each kernel was asked for, with its step, in that order.
fn launches(profile: &Profile, steps: &Steps) -> Vec<(Timestamp, usize)> {
    let kernels = profile.device.kernels.iter().zip(&steps.of_kernel);
    let mut launches = Vec::from_iter(kernels.filter_map(|(kernel, &step)| {
        let time = submitted_at(profile, &kernel.task).unwrap_or(kernel.task.span.start);
        Some((time, step? as usize))
    }));
    launches.sort_unstable();
    launches
}

fn parse(rule: &BatchRule, name: &str) -> Option<Batch> {
    let groups = rule.pattern.0.captures(name)?;
    let number = |group: &str| groups.name(group)?.as_str().parse::<u32>().ok();
    let sum = |a: &str, b: &str| number(a)?.checked_add(number(b)?);
    let kind = rule.kind.or(match [number("prefills"), number("decodes")] {
        [Some(1..), Some(1..)] => Some(StepKind::Mixed),
        [Some(1..), _] => Some(StepKind::Prefill),
        [_, Some(1..)] => Some(StepKind::Decode),
        _ => None,
    });
    let size = number("batch").or(sum("prefills", "decodes"));
    Some(Batch {
        kind,
        size,
        tokens: number("tokens").or(sum("prefill_tokens", "decode_tokens")),
        decodes: number("decodes"),
        context: number("context").filter(|&tokens| tokens > 0),
        ..Batch::default()
    })
}
