//! How much slower the kernels may get. A limit passes only if they were judged.

use super::change::Change;
use super::comparison::obstacle;
use super::matching::{Matching, Timed};
use super::row::Row;
use super::selection::names;
use super::side::Side;
use crate::base::stats::round_to;
use crate::base::text::{Text, clip, percent, text};
use crate::commands::compare::{Figure, Limit, LimitResult, LimitStatus, Verdict};

/// More of a side than this must not go unjudged without a word.
pub const UNJUDGED_AT_MOST: f64 = 0.05;
/// Among more pairs than this, only those with a hundredth of the time are held to the limit alone.
/// Of single calls, only those with a tenth are.
const FEW_PAIRS: usize = 32;

/// The total must pass, and so must each kernel and shape, so that a large one hides no small one.
pub fn check(limit: &Limit, sides: [&Side; 2]) -> LimitResult {
    let is_meant = |row: &&Row| match &limit.what {
        Figure::Kernel(pattern) => names(pattern, &row.id),
        _ => true,
    };
    let rows = sides.map(|side| Vec::from_iter(side.rows.iter().filter(is_meant)));
    let result = |status, change: Option<Change>, summary| LimitResult {
        limit: limit.clone(),
        status,
        base: change.map(|it| it.base.micros()),
        comparison: change.map(|it| it.new.micros()),
        change_share: change.map(|it| it.change_share),
        rank: None,
        summary,
    };
    let unjudged = |change, reason| {
        let opening = text!("The result is inconclusive.", "无法判定。");
        result(LimitStatus::Unjudged, change, opening.then(reason))
    };
    if sides.iter().flat_map(|side| &side.warnings).any(|warning| warning.damage) {
        return unjudged(None, text!("An input is damaged.", "输入数据有损坏。"));
    }
    if rows.iter().any(Vec::is_empty) {
        let what = &limit.what;
        return unjudged(
            None,
            text!("One side has no {what}.", "有一侧没有与 {what} 匹配的 kernel。"),
        );
    }
    let matching = Matching::of(rows);
    if let Some(reason) = obstacle(&matching) {
        return unjudged(None, reason);
    }
    let most = round_to(100.0 * limit.share, 6);
    let sentence = |name: Text, change: Change| {
        let figures = change.figures();
        text!(
            "{name} goes {figures}, and the limit is {most}%.",
            "{name}{figures}，上限为 {most}%。",
            name,
            figures
        )
    };
    let total = matching.total();
    let of_total =
        sentence(text!("The kernel time of an iteration", "每次迭代的 kernel 耗时"), total);
    if total.verdict == Verdict::Slower && total.change_share > limit.share {
        return result(LimitStatus::Exceeded, Some(total), of_total);
    }
    // Another implementation may move work between its kernels.
    let is_held = |pair: &&[Timed; 2]| {
        let has_spread = pair.iter().all(|it| it.calls > 1);
        let least = if !has_spread {
            0.1
        } else if matching.pairs.len() > FEW_PAIRS {
            0.01
        } else {
            0.0
        };
        !matching.is_other_implementation && pair[1].row.share >= least
    };
    let held = matching.pairs.iter().filter(is_held);
    let changes = held.map(|pair| (&pair[1].row.id, matching.change(pair)));
    let beyond = changes.filter(|(_, it)| {
        it.verdict == Verdict::Slower && it.change_share - it.margin > limit.share
    });
    if let Some((id, change)) = beyond.max_by(|a, b| a.1.change_share.total_cmp(&b.1.change_share))
    {
        let name = [Some(id.label()), id.shapes.as_ref().map(|it| format!("({})", clip(it, 60)))];
        let name = Vec::from_iter(name.into_iter().flatten()).join(" ");
        return result(
            LimitStatus::Exceeded,
            Some(change),
            sentence(text!("{name}", "{name} 的耗时"), change),
        );
    }
    if matching.unmatched(1) > UNJUDGED_AT_MOST {
        let share = percent(matching.unmatched(1));
        return unjudged(
            Some(total),
            text!(
                "{share} of the new run's time is in kernels, shapes or further calls that the base lacks.",
                "新版本有 {share} 的耗时来自基准中没有的 kernel、shape 或新增的调用。"
            ),
        );
    }
    let is_within = match total.verdict {
        Verdict::Inconclusive => total.change_share + total.margin <= limit.share,
        // A change that is too small to tell may still be more than the limit.
        Verdict::Unchanged => total.change_share <= limit.share.max(matching.noticeable()),
        Verdict::Slower | Verdict::Faster => true,
    };
    match is_within {
        true => result(LimitStatus::Passed, Some(total), of_total),
        false => {
            unjudged(Some(total), of_total.then(text!("Capture more calls.", "请采集更多次调用。")))
        }
    }
}
