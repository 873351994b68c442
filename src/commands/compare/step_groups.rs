//! Pairs each group of steps with the base's group that does the same work. Durations play no part.

use std::borrow::Cow;
use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Snapshot;
use super::batches::{self, KindPair};
use super::comparability::SIDES;
use super::similarity::{distance, has_other_inputs, is_same_kind, key, run_like_kernels};
use super::verdict::{HIDDEN_AT_MOST, Judgement, NOTICEABLE, Verdict};
use crate::base::text::{Text, clip, percent, ranges, text};
use crate::base::time::Nanos;
use crate::digest::{BatchSummary, ProfileSummary, StepGroup, StepSummary};

/// A group that has no equal on the base is compared with this many of its groups.
const GROUPS_TRIED: usize = 256;

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct GroupPair {
    /// Positions in each side's `step_groups`. `None` if a side is a digest that has no groups.
    pub base_group: Option<usize>,
    pub group: Option<usize>,
    /// That of the comparison's group.
    #[serde(flatten)]
    pub batch: BatchSummary,
    pub base_count: usize,
    pub count: usize,
    #[serde(flatten)]
    pub judgement: Judgement,
    /// Positions in each side's `steps`.
    #[serde(skip)]
    pub steps: [Vec<usize>; 2],
    /// Each side's groups. A server has several for one size if graphs run only some of its steps.
    #[serde(skip)]
    pub merged: [Vec<usize>; 2],
}

#[derive(Default)]
pub struct Pairing {
    /// Never empty.
    pub groups: Vec<GroupPair>,
    /// Only for servers.
    pub kinds: Vec<KindPair>,
    /// Set if no two groups are alike. `groups` then has the main ones, for their figures.
    pub obstacle: Option<Text>,
    /// Set if steps that take much time have no counterpart.
    pub unpaired: Option<Text>,
    pub cautions: Vec<Text>,
}

impl GroupPair {
    /// `members` are each side's steps by group. Without any groups, all steps are one.
    pub fn of(
        sides: [&ProfileSummary; 2],
        members: &[Vec<Vec<usize>>; 2],
        merged: [Vec<usize>; 2],
    ) -> Self {
        let steps = [0, 1].map(|side| match &merged[side][..] {
            [] => members[side].concat(),
            groups => groups.iter().flat_map(|&group| &members[side][group]).copied().collect(),
        });
        let [base, new] = [0, 1].map(|side| {
            Vec::from_iter(steps[side].iter().map(|&step| sides[side].steps[step].duration))
        });
        let [base_group, group] = merged.each_ref().map(|groups| groups.first().copied());
        Self {
            base_group,
            group,
            batch: group.map(|it| sides[1].step_groups[it].batch).unwrap_or_default(),
            base_count: base.len(),
            count: new.len(),
            judgement: Judgement::of(&base, &new),
            steps,
            merged,
        }
    }

    pub fn numbers(&self) -> [Option<usize>; 2] {
        [self.base_group, self.group]
    }

    pub fn members<'a>(&self, sides: [&'a Snapshot; 2]) -> [Vec<&'a StepSummary>; 2] {
        [0, 1].map(|side| {
            self.steps[side].iter().map(|&it| &sides[side].summary().steps[it]).collect()
        })
    }

    /// By a server's batch, or else by the comparison's step ids.
    pub fn label(&self, comparison: &ProfileSummary) -> Text {
        self.batch.label().unwrap_or_else(|| label(comparison, &self.steps[1]))
    }
}

fn label(profile: &ProfileSummary, steps: &[usize]) -> Text {
    let ids: Vec<i64> = steps.iter().filter_map(|&step| profile.steps[step].id).collect();
    let (plural, list) = (if ids.len() == 1 { "" } else { "s" }, clip(&ranges(&ids), 40));
    match ids.is_empty() {
        true => Text::new("the whole capture", "整段采集"),
        false => text!("step{plural} {list}", "step {list}"),
    }
}

/// The positions of the steps that count, by group. An old digest has one group.
pub fn members(profile: &ProfileSummary) -> Vec<Vec<usize>> {
    let mut groups = vec![Vec::new(); profile.step_groups.len().max(1)];
    let counted = profile.steps.iter().enumerate().filter(|(_, step)| step.set_aside.is_none());
    for (position, step) in counted {
        groups.get_mut(step.group.unwrap_or(0)).into_iter().for_each(|it| it.push(position));
    }
    groups
}

/// A digest of version 1 has a first step set aside that now counts as a group of its own, such as
/// a prefill. The other side's is then set aside too, and is judged as such.
pub fn count_alike(sides: [&ProfileSummary; 2]) -> [Cow<'_, ProfileSummary>; 2] {
    [0, 1].map(|side| {
        let (mut own, other) = (Cow::Borrowed(sides[side]), sides[1 - side]);
        let reason = other.steps.first().and_then(|step| step.set_aside);
        let groups = members(&own);
        let is_alone = groups.len() > 1 && groups.iter().any(|group| group[..] == [0]);
        if other.step_basis.is_none() && reason.is_some() && is_alone {
            own.to_mut().steps[0].set_aside = reason;
        }
        own
    })
}

pub fn pair_up(sides: [&ProfileSummary; 2]) -> Pairing {
    let members = sides.map(members);
    if sides.iter().any(|side| side.step_groups.is_empty()) {
        let is_mixed = members.iter().any(|groups| groups.len() > 1);
        let caution = is_mixed.then(|| Text::new(
            "The steps are of several kinds, and a digest of an earlier release does not tell them apart. Make it again.",
            "step 分为多类，而早期版本生成的摘要文件不区分类别。请重新生成摘要文件。",
        ));
        let all = GroupPair::of(sides, &members, Default::default());
        return Pairing {
            groups: vec![all],
            cautions: Vec::from_iter(caution),
            ..Pairing::default()
        };
    }
    let pair = |base: usize, new: usize| GroupPair::of(sides, &members, [vec![base], vec![new]]);
    if batches::apply_to(sides) {
        let groups = batches::pair_up(sides);
        let (kinds, coverage) =
            (batches::by_kind(sides, &groups), batches::coverage(sides[1], &groups));
        return match coverage {
            Ok(caution) => {
                Pairing { groups, kinds, cautions: Vec::from_iter(caution), ..Pairing::default() }
            }
            Err(why) if groups.is_empty() => {
                Pairing { groups: vec![pair(0, 0)], obstacle: Some(why), ..Pairing::default() }
            }
            Err(why) => Pairing { groups, kinds, unpaired: Some(why), ..Pairing::default() },
        };
    }
    let partners = partners(sides, &members);
    let paired = || partners.iter().enumerate().filter_map(|(new, &base)| Some([base?, new]));
    let mut pairing = Pairing {
        groups: paired().map(|[base, new]| pair(base, new)).collect(),
        ..Pairing::default()
    };
    if pairing.groups.is_empty() {
        pairing.groups.push(pair(0, 0));
        pairing.obstacle = Some(Text::new(
            "No steps of the two sides do the same work, by their kernels and shapes.",
            "按 kernel 及其 shape 判断，两侧没有工作内容相同的 step。",
        ));
        return pairing;
    }
    let any = |holds: fn(&StepGroup, &StepGroup) -> bool| {
        paired().any(|[base, new]| holds(&sides[0].step_groups[base], &sides[1].step_groups[new]))
    };
    if members.iter().any(|groups| groups.len() > 1) && any(|a, b| !run_like_kernels(a, b)) {
        pairing.cautions.push(Text::new(
            "Some steps run other kernels than on the base, and are paired by their place in the program.",
            "部分 step 运行的 kernel 与基准侧不同，按其在程序中的位置配对。",
        ));
    }
    if any(has_other_inputs) {
        pairing.cautions.push(Text::new(
            "The two sides run the same kernels on other shapes.",
            "两侧运行的 kernel 相同，但 shape 不同。",
        ));
    }
    // Work that is gone cannot be a regression, but most of it gone is another program.
    for (side, tolerated) in [(0, 0.5), (1, NOTICEABLE)] {
        let mut alone = members[side].clone();
        paired().for_each(|numbers| alone[numbers[side]].clear());
        let mut alone = alone.concat();
        alone.sort_unstable();
        let time: Nanos = alone.iter().map(|&step| sides[side].steps[step].duration).sum();
        let share = time.share_of(sides[side].counted_steps().map(|step| step.duration).sum());
        let (steps, shown) = (label(sides[side], &alone), percent(share));
        let [own, other] = [side, 1 - side].map(|side| Text::from(SIDES[side]));
        let sentence = text!(
            "Nothing on {other} does the work of {steps} of {own}, so {shown} of its time is not judged.",
            "{own}的 {steps} 在{other}没有工作内容相同的 step，因此其 {shown} 的耗时未参与判定。",
            other,
            steps,
            own
        );
        match share > tolerated {
            true => pairing.unpaired = Some(sentence),
            false => pairing.cautions.extend((!alone.is_empty()).then_some(sentence)),
        }
    }
    pairing
}

/// For each group of the comparison, that of the base. A group of the base may serve several, as
/// sizes that drift are not cut into groups at the same places.
fn partners(sides: [&ProfileSummary; 2], members: &[Vec<Vec<usize>>; 2]) -> Vec<Option<usize>> {
    let [base, new] = sides.map(|side| &side.step_groups[..]);
    if let ([only], [other]) = (base, new) {
        return vec![is_same_kind(only, other).then_some(0)];
    }
    let in_order = members.each_ref().map(|groups| {
        let mut numbers = Vec::from_iter(0..groups.len());
        numbers.sort_by_key(|&number| groups[number].first());
        numbers
    });
    // Groups that look the same, as a product and its transpose do, pair up in their order.
    let mut equals: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    for &number in in_order[0].iter().rev() {
        equals.entry(key(&base[number])).or_default().push(number);
    }
    let mut partners = vec![None; new.len()];
    for &number in &in_order[1] {
        let own = &new[number];
        let nearest = || {
            let tried = base.iter().take(GROUPS_TRIED).zip(0..);
            let like = tried.filter_map(|(other, number)| Some((distance(own, other)?, number)));
            like.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, number)| number)
        };
        partners[number] = equals.get_mut(&key(own)).and_then(Vec::pop).or_else(nearest);
    }
    // The change itself may have altered the work. Then its place in the program tells.
    let mut is_taken = vec![false; base.len()];
    partners.iter().flatten().for_each(|&number| is_taken[number] = true);
    let by_place = in_order[0].iter().zip(&in_order[1]).filter(|_| base.len() == new.len());
    for (&from, &to) in by_place.chain([(&0, &0)]) {
        if !is_taken[from]
            && partners[to].is_none()
            && is_same_kind(&base[from], &new[to])
            && !has_other_inputs(&base[from], &new[to])
        {
            (is_taken[from], partners[to]) = (true, Some(from));
        }
    }
    partners
}

/// The verdict on all groups. The one that decides it is moved to the front.
pub fn lead(groups: &mut [GroupPair]) -> Verdict {
    let verdict = overall(&Vec::from_iter(groups.iter().map(|it| (it.judgement, it.count))));
    groups.sort_by_key(|GroupPair { judgement, count, .. }| {
        let weight = if verdict == Verdict::Unchanged {
            judgement.base_mean
        } else {
            judgement.judged().change
        };
        (judgement.verdict != verdict, Reverse(weight.scaled(*count as f64).0.saturating_abs()))
    });
    verdict
}

/// The verdict on several judgements, each with the number of its steps. Among many, some always
/// move a little, so a small change counts by its part in the whole.
pub fn overall(judged: &[(Judgement, usize)]) -> Verdict {
    let with = |verdict| judged.iter().filter(move |(it, _)| it.verdict == verdict);
    let changed = with(Verdict::Slower).chain(with(Verdict::Faster));
    let moved: Nanos = changed.map(|(it, count)| it.judged().change.scaled(*count as f64)).sum();
    let moved =
        moved.share_of(judged.iter().map(|(it, count)| it.base_mean.scaled(*count as f64)).sum());
    let stands_out =
        |verdict| with(verdict).any(|(it, _)| it.judged().share().abs() > HIDDEN_AT_MOST);
    match () {
        () if judged.len() == 1 => judged[0].0.verdict,
        () if moved >= NOTICEABLE || stands_out(Verdict::Slower) => Verdict::Slower,
        () if with(Verdict::Inconclusive).next().is_some() => Verdict::Inconclusive,
        () if moved <= -NOTICEABLE || stands_out(Verdict::Faster) => Verdict::Faster,
        () => Verdict::Unchanged,
    }
}
