//! Compares servers: each kind of step apart, and within a kind at equal batch sizes. Another mix
//! of requests is then no change.

use indexmap::IndexMap;
use serde::Serialize;

use super::step_groups::{GroupPair, members, overall};
use super::verdict::{HIDDEN_AT_MOST, Judgement, Verdict};
use crate::base::stats::ratio;
use crate::base::text::{Text, percent, text};
use crate::base::time::Nanos;
use crate::config::StepKind;
use crate::digest::{BatchSummary, ProfileSummary};

/// All the sizes of one kind together.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct KindPair {
    pub kind: StepKind,
    /// The steps that have their like on the other side.
    pub base_count: usize,
    pub count: usize,
    /// Of `times`.
    #[serde(flatten)]
    pub judgement: Judgement,
    /// Each step over the base's median at its size, times that median in the comparison's mix.
    #[serde(skip)]
    pub times: [Vec<Nanos>; 2],
}

/// One side's groups of one size, whether graphs run them or not. The costliest is first.
struct Size {
    batch: BatchSummary,
    groups: Vec<usize>,
}

fn is_sized(batch: &BatchSummary) -> bool {
    batch.kind.is_some() && batch.batch_size.or(batch.tokens).is_some()
}

/// Whether both sides are servers whose steps have kinds and sizes.
pub fn apply_to(sides: [&ProfileSummary; 2]) -> bool {
    sides.iter().all(|side| side.step_groups.first().is_some_and(|it| is_sized(&it.batch)))
}

fn sizes(profile: &ProfileSummary) -> Vec<Size> {
    let mut sizes: IndexMap<_, Size> = IndexMap::new();
    for (number, group) in profile.step_groups.iter().enumerate().filter(|it| is_sized(&it.1.batch))
    {
        let batch = group.batch;
        let key = (batch.kind, batch.batch_size, batch.tokens, batch.context);
        sizes.entry(key).or_insert(Size { batch, groups: Vec::new() }).groups.push(number);
    }
    sizes.into_values().collect()
}

/// By how many doublings the batch, the tokens and the context of `new` exceed those of `base`.
fn growth(base: &BatchSummary, new: &BatchSummary) -> [f64; 3] {
    let pairs =
        [(base.batch_size, new.batch_size), (base.tokens, new.tokens), (base.context, new.context)];
    pairs
        .map(|(base, new)| base.zip(new).map_or(0.0, |(a, b)| (f64::from(b) / f64::from(a)).log2()))
}

/// `None` if they are other work.
fn distance(base: &BatchSummary, new: &BatchSummary) -> Option<f64> {
    let allowed = match new.kind {
        // Drafts change a decode's tokens, and that may be the very change in question.
        Some(StepKind::Decode) => [0.0, f64::INFINITY, 0.25],
        _ => [1.0, 0.04, 0.25],
    };
    let growth = growth(base, new).map(f64::abs);
    let is_like = base.kind == new.kind && growth.iter().zip(allowed).all(|(&it, most)| it <= most);
    is_like.then(|| growth.iter().sum())
}

/// By how much `base` is more work, if it is. Of two prefills with equal tokens, the one with
/// fewer prompts has longer ones.
fn surplus(base: &BatchSummary, new: &BatchSummary) -> Option<f64> {
    let [batch, tokens, context] = growth(base, new);
    let batch = if new.kind == Some(StepKind::Decode) { batch } else { -batch };
    let is_more = base.kind == new.kind && batch.max(tokens).max(context) <= 0.0;
    is_more.then_some(-(batch + tokens + context))
}

/// A size without its like on the base is paired only if it is slower than a larger one there.
pub fn pair_up(sides: [&ProfileSummary; 2]) -> Vec<GroupPair> {
    let ([base, new], members) = (sides.map(sizes), sides.map(members));
    let partner = |own: &Size| {
        let nearest = |measure: fn(&BatchSummary, &BatchSummary) -> Option<f64>| {
            let measured = base.iter().filter_map(|it| Some((measure(&it.batch, &own.batch)?, it)));
            let (_, other) = measured.min_by(|a, b| a.0.total_cmp(&b.0))?;
            Some(GroupPair::of(sides, &members, [other.groups.clone(), own.groups.clone()]))
        };
        let is_slower = |it: &GroupPair| {
            it.judgement.verdict == Verdict::Slower && it.judgement.change_share > HIDDEN_AT_MOST
        };
        nearest(distance).or_else(|| nearest(surplus).filter(is_slower))
    };
    new.iter().filter_map(partner).collect()
}

/// Why there is no verdict, if too little is paired; otherwise what the verdict leaves out.
pub fn coverage(comparison: &ProfileSummary, groups: &[GroupPair]) -> Result<Option<Text>, Text> {
    const LEAST: f64 = 0.2;
    let paired =
        || groups.iter().flat_map(|group| &group.steps[1]).map(|&it| &comparison.steps[it]);
    let busy = || comparison.counted_steps().filter(|step| !step.batch.is_waiting());
    let (count, all) = (paired().count(), busy().count());
    let time: Nanos = paired().map(|step| step.duration).sum();
    let share = time.share_of(busy().map(|step| step.duration).sum());
    let (alone, shown) = (all - count, percent(1.0 - share));
    let sentence = text!(
        "The base has no step of the same kind and size for {alone} of the comparison's {all} steps, so {shown} of its time is not judged.",
        "比对侧的 {all} 个 step 中有 {alone} 个在基准侧没有类型和大小都相同的 step，因此其 {shown} 的耗时未参与判定。"
    );
    match share.max(ratio(count as f64, all as f64)) >= LEAST {
        true => Ok((alone > 0).then_some(sentence)),
        false => Err(sentence
            .then(Text::new("Capture both under the same load.", "请在相同的负载下采集两侧。"))),
    }
}

/// Whether a size has steps enough for a verdict of its own, and that is a clear regression.
pub fn stands_out(group: &GroupPair) -> bool {
    group.base_count.min(group.count) >= 3
        && group.judgement.verdict == Verdict::Slower
        && group.judgement.judged().share() > HIDDEN_AT_MOST
}

pub fn by_kind(sides: [&ProfileSummary; 2], groups: &[GroupPair]) -> Vec<KindPair> {
    let mut kinds: IndexMap<StepKind, Vec<&GroupPair>> = IndexMap::new();
    for group in groups {
        group.batch.kind.inspect(|&kind| kinds.entry(kind).or_default().push(group));
    }
    let pool = |(kind, groups): (StepKind, Vec<&GroupPair>)| {
        let weighed = groups.iter().map(|it| it.judgement.base_step.scaled(it.count as f64));
        let usual = weighed.sum::<Nanos>().per(groups.iter().map(|it| it.count).sum());
        let times = [0, 1].map(|side| {
            let scaled = groups.iter().flat_map(|group| {
                let durations = group.steps[side].iter().map(|&it| sides[side].steps[it].duration);
                durations.map(|time| usual.scaled(time.share_of(group.judgement.base_step)))
            });
            Vec::from_iter(scaled)
        });
        let mut judgement = Judgement::of(&times[0], &times[1]);
        if groups.iter().any(|it| stands_out(it)) {
            judgement.verdict = Verdict::Slower;
        }
        KindPair { kind, base_count: times[0].len(), count: times[1].len(), judgement, times }
    };
    kinds.into_iter().map(pool).collect()
}

/// The verdict on all kinds. The size that speaks for it best is moved to the front.
pub fn lead(kinds: &[KindPair], groups: &mut [GroupPair]) -> Verdict {
    let verdict = match groups.iter().any(stands_out) {
        true => Verdict::Slower,
        false => overall(&Vec::from_iter(kinds.iter().map(|it| (it.judgement, it.count)))),
    };
    groups.sort_by_cached_key(|group| {
        let of_kind = kinds.iter().find(|it| Some(it.kind) == group.batch.kind);
        let change = group.judgement.judged().change;
        let weight = match verdict {
            Verdict::Slower => change,
            Verdict::Faster => Nanos::ZERO - change,
            _ => group.judgement.base_mean,
        };
        let agrees = [of_kind.map(|it| it.judgement.verdict), Some(group.judgement.verdict)];
        (agrees.map(|it| it != Some(verdict)), std::cmp::Reverse(weight.scaled(group.count as f64)))
    });
    verdict
}
