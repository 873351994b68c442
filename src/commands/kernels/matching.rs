//! Pairs the kernels of two sides, and weighs them into one iteration of each.
//!
//! Wherever there is a pair, the base comes first.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::change::{Change, Timing};
use super::row::{Identity, Row};
use crate::analysis::BENCHMARK_KERNELS;
use crate::base::stats::median;
use crate::base::time::Nanos;

/// A kernel with less of its side's time does not say how often the loop ran.
const SIGNIFICANT: f64 = 0.01;

/// One kernel and shape on one side. Repeated runs of it are taken together.
pub struct Timed<'a> {
    pub row: &'a Row,
    pub calls: usize,
    pub time: Nanos,
    pub timing: Timing,
}

pub struct Matching<'a> {
    pub pairs: Vec<[Timed<'a>; 2]>,
    /// Those that only one side has.
    pub lone: [Vec<Timed<'a>>; 2],
    is_benchmark: bool,
    /// Whether two benchmarks have other kernels, and not just other shapes. Only then do the lone
    /// ones count, as two ways to do the same work. Two captures of a model may hold other phases.
    pub is_other_implementation: bool,
    pub iterations: [f64; 2],
}

impl<'a> Matching<'a> {
    pub fn of(sides: [Vec<&'a Row>; 2]) -> Self {
        let labels =
            sides.each_ref().map(|rows| FxHashSet::from_iter(rows.iter().map(|it| it.id.label())));
        let (mut lone, mut pairs) = (sides.map(pooled), Vec::new());
        let keys: [fn(&Identity) -> Identity; 3] = [
            |id| Identity { capture: None, ..id.clone() },
            |id| Identity { blocks: None, capture: None, name: id.label(), ..id.clone() },
            |id| Identity { name: id.label(), shapes: id.shapes.clone(), ..Identity::default() },
        ];
        keys.into_iter().for_each(|key| pair_by(&mut lone, &mut pairs, |row| key(&row.id)));
        // A kernel may have been renamed, or a product replaced by another of the same shapes.
        let is_last = lone.iter().all(|side| side.len() == 1);
        pair_by(&mut lone, &mut pairs, |row| {
            let Identity { name, shapes, output_shapes, .. } = row.id.clone();
            let kind = row.measured.workload.filter(|_| shapes.is_some());
            let name =
                if is_last { String::new() } else { kind.map_or(name, |it| it.label().into()) };
            Identity { name, shapes, output_shapes, ..Identity::default() }
        });
        pairs.sort_by_key(|[base, new]| std::cmp::Reverse(base.time.max(new.time)));
        let is_benchmark = labels.iter().all(|kinds| kinds.len() <= BENCHMARK_KERNELS);
        let has_lone = lone.iter().any(|it| !it.is_empty());
        let is_other_implementation = is_benchmark && labels[0] != labels[1] && has_lone;
        let mut matching =
            Self { pairs, lone, is_benchmark, is_other_implementation, iterations: [1.0; 2] };
        let own = [0, 1].map(|side| matching.fewest_calls(side));
        let more = matching.pairs.iter().map(|[base, new]| new.calls as f64 / base.calls as f64);
        let is_shared =
            matching.pairs.iter().any(|pair| pair.iter().all(|it| it.row.share >= SIGNIFICANT));
        let by_pairs = is_shared || !is_other_implementation && !matching.pairs.is_empty();
        let new = if by_pairs { own[0] * median(more) } else { own[1] };
        matching.iterations = [own[0], new];
        matching
    }

    /// The kernels of a side that count in its total.
    pub fn counted(&self, side: usize) -> impl Iterator<Item = &Timed<'a>> {
        let lone = self.lone[side].iter().filter(|_| self.is_other_implementation);
        self.pairs.iter().map(move |pair| &pair[side]).chain(lone)
    }

    fn fewest_calls(&self, side: usize) -> f64 {
        let whole: Nanos = self.counted(side).map(|it| it.time).sum();
        let significant = self.counted(side).filter(|it| it.time.share_of(whole) >= SIGNIFICANT);
        let calls = significant.map(|it| it.calls).min();
        calls.or(self.counted(side).map(|it| it.calls).min()).unwrap_or(1) as f64
    }

    /// Whether a pair's calls changed as those of the others did. A capture may end at any call.
    pub fn is_in_step(&self, [base, new]: &[Timed; 2]) -> bool {
        let expected = base.calls as f64 * self.iterations[1] / self.iterations[0];
        (new.calls as f64 - expected).abs() <= (0.1 * expected).max(1.0)
    }

    /// Each counted kernel of a side, with its calls in one iteration. The same kernels weigh the
    /// same on both sides, as a harness that runs for a fixed time calls a faster one more often.
    pub fn weighed(&self, side: usize) -> impl Iterator<Item = (&Timed<'a>, f64)> {
        let own = move |it: &Timed, side: usize| it.calls as f64 / self.iterations[side];
        let paired = self.pairs.iter().map(move |pair| {
            let by = if self.is_other_implementation && !self.is_in_step(pair) { side } else { 0 };
            (&pair[side], own(&pair[by], by))
        });
        paired.chain(self.counted(side).skip(self.pairs.len()).map(move |it| (it, own(it, side))))
    }

    /// A benchmark repeats so well that a smaller change shows than in a model.
    pub fn noticeable(&self) -> f64 {
        if self.is_benchmark { 0.005 } else { 0.01 }
    }

    pub fn total(&self) -> Change {
        let sum = |side| self.weighed(side).map(|(it, calls)| it.timing.times(calls)).sum();
        Change::of(sum(0), sum(1), 1, self.noticeable())
    }

    pub fn change(&self, [base, new]: &[Timed; 2]) -> Change {
        Change::of(base.timing, new.timing, self.pairs.len(), self.noticeable())
    }

    /// The share of a side's time that does not count.
    pub fn uncounted(&self, side: usize) -> f64 {
        let lone: Nanos = self.lone[side].iter().map(|it| it.time).sum();
        let paired: Nanos = self.pairs.iter().map(|pair| pair[side].time).sum();
        if self.is_other_implementation { 0.0 } else { lone.share_of(lone + paired) }
    }

    /// The share of a side's time that a comparison call for call misses: the kernels that only it
    /// has, and in a model the calls that it makes more often.
    pub fn unmatched(&self, side: usize) -> f64 {
        let more = |pair: &[Timed; 2]| {
            let calls = |side: usize| pair[side].calls as f64 / self.iterations[side];
            pair[side].row.share * (1.0 - calls(1 - side) / calls(side)).max(0.0)
        };
        let uneven = self.pairs.iter().filter(|pair| !self.is_benchmark && !self.is_in_step(pair));
        self.uncounted(side) + uneven.map(more).sum::<f64>()
    }

    /// The FLOPs of an iteration's products, if all of them are known.
    pub fn product_flops(&self, side: usize) -> Option<f64> {
        let unknown = self.counted(side).any(|it| it.row.id.shapes.is_none() && it.row.share > 0.1);
        let products = self.weighed(side).filter(|(it, _)| it.row.measured.workload.is_some());
        let flops = products.map(|(it, calls)| Some(it.row.flops? * calls)).sum::<Option<f64>>();
        flops.filter(|&flops| !unknown && flops > 0.0)
    }
}

fn pooled(rows: Vec<&Row>) -> Vec<Timed<'_>> {
    let mut runs: IndexMap<Identity, Vec<&Row>> = IndexMap::new();
    for row in rows {
        runs.entry(Identity { capture: None, ..row.id.clone() }).or_default().push(row);
    }
    let timed = |runs: Vec<_>| {
        let times = Vec::from_iter(runs.iter().flat_map(|it: &&Row| &it.times).copied());
        let (calls, time) = (runs.iter().map(|it| it.calls).sum(), times.iter().copied().sum());
        Timed { row: runs[0], calls, time, timing: Timing::of(&times) }
    };
    runs.into_values().map(timed).collect()
}

/// Pairs the kernels whose key each side has once.
fn pair_by<'a>(
    lone: &mut [Vec<Timed<'a>>; 2],
    pairs: &mut Vec<[Timed<'a>; 2]>,
    key: impl Fn(&Row) -> Identity,
) {
    let mut by_key: IndexMap<Identity, [Vec<Timed>; 2]> = IndexMap::new();
    for (side, kernels) in lone.iter_mut().enumerate() {
        kernels.drain(..).for_each(|it| by_key.entry(key(it.row)).or_default()[side].push(it));
    }
    for [base, new] in by_key.into_values() {
        if base.len() == 1 && new.len() == 1 {
            pairs.extend(base.into_iter().zip(new).map(<[Timed; 2]>::from));
        } else {
            lone[0].extend(base);
            lone[1].extend(new);
        }
    }
    lone.iter_mut().for_each(|side| side.sort_by_key(|it| std::cmp::Reverse(it.time)));
}
