//! Two sides' kernels against one another: each pair, and one iteration as a whole.

use serde::Serialize;

use super::change::Change;
use super::gate;
use super::matching::{Matching, Timed};
use super::row::Identity;
use super::side::Side;
use crate::analysis::KernelLimit;
use crate::base::stats::{round_to, significant};
use crate::base::text::{Text, counted, percent, text};
use crate::base::time::Nanos;
use crate::commands::compare::{Limit, LimitResult, Verdict};

#[derive(Serialize, schemars::JsonSchema)]
pub struct Comparison {
    #[serde(skip)]
    pub summary: Text,
    pub base_path: String,
    /// Of the kernel time in one iteration: one call of the rarest kernel that matters.
    #[serde(flatten)]
    pub total: Change,
    /// What the verdict rests on, or why there is none.
    pub cautions: Vec<Text>,
    pub limits: Vec<LimitResult>,
    /// The costliest first.
    pub pairs: Vec<Pair>,
    /// These two count in the total only where two benchmarks have other kernels.
    pub only_base: Vec<Lone>,
    pub only_new: Vec<Lone>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Pair {
    #[serde(flatten)]
    pub id: Identity,
    pub base: Identity,
    pub calls: usize,
    pub base_calls: usize,
    pub limit: KernelLimit,
    pub base_limit: KernelLimit,
    #[serde(flatten)]
    pub change: Change,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Lone {
    #[serde(flatten)]
    pub id: Identity,
    pub calls: usize,
    pub calls_per_iteration: f64,
    #[serde(rename = "median_us")]
    pub median: Nanos,
    pub limit: KernelLimit,
}

impl Comparison {
    pub fn of(base: &Side, new: &Side, limits: &[Limit]) -> Self {
        let matching = Matching::of([base, new].map(|side| side.rows.iter().collect()));
        let (mut total, obstacle) = (matching.total(), obstacle(&matching));
        if obstacle.is_some() {
            total.verdict = Verdict::Inconclusive;
        }
        let pair = |pair @ [base, new]: &[Timed; 2]| Pair {
            id: new.row.id.clone(),
            base: base.row.id.clone(),
            calls: new.calls,
            base_calls: base.calls,
            limit: new.row.limit,
            base_limit: base.row.limit,
            change: matching.change(pair),
        };
        let pairs = Vec::from_iter(matching.pairs.iter().map(pair));
        let [only_base, only_new] = [0, 1].map(|side| {
            let lone = |it: &Timed| Lone {
                id: it.row.id.clone(),
                calls: it.calls,
                calls_per_iteration: round_to(it.calls as f64 / matching.iterations[side], 2),
                median: it.row.median,
                limit: it.row.limit,
            };
            matching.lone[side].iter().map(lone).collect()
        });
        let summary = match obstacle {
            Some(reason) => text!("Inconclusive.", "无法判定。").then(reason),
            None => summary(total, &matching, &pairs),
        };
        Self {
            summary,
            base_path: base.path.clone(),
            cautions: cautions(&matching, total, [base, new]),
            limits: limits.iter().map(|limit| gate::check(limit, [base, new])).collect(),
            total,
            pairs,
            only_base,
            only_new,
        }
    }
}

/// Why the two sides cannot be compared as a whole.
pub fn obstacle(matching: &Matching) -> Option<Text> {
    const OTHER_WORK: f64 = 1.5;
    if matching.uncounted(0).min(matching.uncounted(1)) > 0.5 {
        return Some(text!(
            "The two sides have few kernels and shapes in common. Capture the same shapes on both, or choose what to compare with --kernel and --base-kernel.",
            "两侧相同的 kernel 和 shape 很少。请在两侧采集相同的 shape，或用 --kernel 和 --base-kernel 选择要比较的 kernel。"
        ));
    }
    let [base, new] = [matching.product_flops(0)?, matching.product_flops(1)?];
    let is_other = matching.is_other_implementation && (base / new).max(new / base) > OTHER_WORK;
    let [base, new] = [base, new].map(|flops| significant(flops / 1e9));
    is_other.then(|| text!(
        "The two sides do different work: {base} and {new} GFLOP in an iteration. Choose what to compare with --kernel and --base-kernel.",
        "两侧的计算量不同：每次迭代分别为 {base} 和 {new} GFLOP。请用 --kernel 和 --base-kernel 选择要比较的 kernel。"
    ))
}

/// `+0.71%`. A benchmark's changes are small, so it has more digits than other shares.
pub fn signed(share: f64) -> String {
    let decimals = if share.abs() < 0.1 { 2 } else { 1 };
    format!("{:+.decimals$}%", 100.0 * share)
}

impl Change {
    /// `from 88.5 µs to 89.1 µs (+0.68%, between +0.41% and +0.95%)`.
    pub fn figures(&self) -> Text {
        let (base, new, change) = (self.base, self.new, signed(self.change_share));
        let times = significant(base.micros() / new.micros());
        let more = match self.interval.map(|ends| ends.map(signed)) {
            _ if self.change_share <= -0.5 && new.is_positive() => {
                text!(", {times} times as fast", "，加速 {times} 倍")
            }
            Some([low, high]) => text!(", between {low} and {high}", "，区间 {low} 至 {high}"),
            None => Text::default(),
        };
        text!(
            "from {base} to {new} ({change}{more})",
            "从 {base} 变为 {new}（{change}{more}）",
            more
        )
    }
}

fn summary(total: Change, matching: &Matching, pairs: &[Pair]) -> Text {
    let verdict = total.verdict.label();
    let verdict = Text::new(verdict.0[..1].to_uppercase() + &verdict.0[1..], verdict.1);
    let (figures, counts) = (total.figures(), [0, 1].map(|side| matching.counted(side).count()));
    let whole = match (pairs, counts) {
        ([only], [1, 1]) => {
            let name = only.id.label();
            return text!(
                "{verdict}: a call of {name} goes {figures}.",
                "{verdict}：{name} 的单次耗时{figures}。",
                verdict,
                figures
            );
        }
        _ if matching.unmatched(0).max(matching.unmatched(1)) > gate::UNJUDGED_AT_MOST => {
            let [base, new] = [0, 1].map(|side| percent(matching.unmatched(side)));
            text!(
                "{verdict}, call for call: the kernels that both sides have go {figures}. Other kernels or further calls take {base} of the base's time and {new} of the new run's, so use `compare` for the whole step.",
                "按单次调用比较，{verdict}：两侧共有的 kernel 耗时{figures}。其他 kernel 或多出的调用占基准耗时的 {base}、新版本的 {new}，整个 step 请用 `compare` 比较。",
                verdict,
                figures
            )
        }
        _ => text!(
            "{verdict}: the kernels of an iteration go {figures}.",
            "{verdict}：每次迭代的 kernel 耗时{figures}。",
            verdict,
            figures
        ),
    };
    let count = |verdict| pairs.iter().filter(|it| it.change.verdict == verdict).count();
    let (slower, faster, all) = (count(Verdict::Slower), count(Verdict::Faster), pairs.len());
    let each = (slower + faster > 0).then(|| {
        text!(
            "Of {all} kernels and shapes on both sides: {slower} slower, {faster} faster.",
            "两侧共有的 {all} 种 kernel 和 shape 中，{slower} 种变慢，{faster} 种变快。"
        )
    });
    let [gone, added] = matching.lone.each_ref().map(Vec::len);
    let replaced = matching.is_other_implementation.then(|| {
        text!(
            "Only in the base: {gone}; only in the new run: {added}.",
            "仅基准有 {gone} 种，仅新版本有 {added} 种。"
        )
    });
    [each, replaced].into_iter().flatten().fold(whole, Text::then)
}

fn cautions(matching: &Matching, total: Change, sides: [&Side; 2]) -> Vec<Text> {
    let single = (total.interval.is_none()).then(|| text!(
        "Single calls show no spread, so only a change of about 7% or more is told. For an interval, capture more calls; `msprof op` takes --launch-count.",
        "单次调用无法反映波动，因此只能判定约 7% 以上的变化。要得到置信区间，请采集更多次调用（`msprof op` 可用 --launch-count）。"
    ));
    let by_mean = total.by_mean.then(|| {
        text!(
            "Some calls of the new run are far slower than the rest, so the times are plain means.",
            "新版本中部分调用远慢于其他调用，因此按算术平均比较。"
        )
    });
    let [base, new] = matching.iterations.map(|count| round_to(count, 1));
    let replaced = matching.is_other_implementation.then(|| text!(
        "The sides run different kernels, which are taken to do the same work. Iterations: {base} in the base, {new} in the new run.",
        "两侧执行的 kernel 不同，这里假定它们完成同样的工作。迭代次数：基准 {base}，新版本 {new}。"
    ));
    let [base, new] = [0, 1].map(|side| percent(matching.uncounted(side)));
    let has_lone = matching.lone.iter().any(|side| !side.is_empty());
    let apart = (has_lone && !matching.is_other_implementation).then(|| text!(
        "Kernels and shapes that only one side has are left out: {base} of the base's time, and {new} of the new run's.",
        "仅一侧有的 kernel 和 shape 不参与比较：占基准耗时的 {base}，占新版本的 {new}。"
    ));
    let count = matching.pairs.iter().filter(|pair| !matching.is_in_step(pair)).count();
    let uneven = (count > 0 && !matching.is_other_implementation).then(|| Text::new(
        format!("The number of calls changed unlike the others' for {}. Only the time of a call is compared; `compare` judges whole steps.", counted(count, "kernel")),
        format!("有 {count} 种 kernel 的调用次数变化与其他不同。这里只比较单次耗时；整个 step 的比较请用 `compare`。"),
    ));
    let has_runs = sides.iter().any(|side| side.rows.iter().any(|row| row.id.capture.is_some()));
    let pooled = has_runs.then(|| {
        text!(
            "A side has several runs, which are taken as repeats of one version.",
            "有一侧包含多次运行，这里将其视为同一版本的重复测量。"
        )
    });
    let is_slight = total.verdict == Verdict::Unchanged && total.change_share.abs() > total.margin;
    let least = percent(matching.noticeable());
    let slight = is_slight.then(|| {
        text!(
            "A change under {least}, or under 0.1 µs, counts as none: runs differ by that much.",
            "小于 {least} 或 0.1 µs 的变化视为不变：不同次运行之间本就有这样的差异。"
        )
    });
    [single, slight, by_mean, replaced, apart, uneven, pooled].into_iter().flatten().collect()
}
