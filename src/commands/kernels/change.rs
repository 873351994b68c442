//! Whether a kernel's time changed by more than its calls differ among themselves.

use std::iter::Sum;

use serde::Serialize;

use crate::base::stats::{ratio, round_to, students_t};
use crate::base::time::Nanos;
use crate::commands::compare::Verdict;

/// A change that chance may explain is no change, unless chance could hide this much.
const HIDDEN_AT_MOST: f64 = 0.05;
/// In µs. The device's clock does not tell a smaller change.
const RESOLUTION: f64 = 0.1;
/// One call shows no spread. It is taken to vary by this share of its time, and this many µs more.
const ASSUMED_SPREAD: f64 = 0.025;
const ASSUMED_JITTER: f64 = 0.5;

/// A time in µs with its uncertainty, or a weighted sum of such.
#[derive(Clone, Copy, Default)]
struct Estimate {
    centre: f64,
    variance: f64,
    /// The sum of each part's variance squared over its degrees of freedom.
    doubt: f64,
    /// The part of the centre whose spread is assumed.
    assumed: f64,
}

/// The usual call, and the mean of all but the slowest, which shows slow calls that recur.
#[derive(Clone, Copy, Default)]
pub struct Timing([Estimate; 2]);

impl Estimate {
    /// The mean without `cut` values at each end, and its error by Yuen's method.
    fn trimmed(sorted: &[f64], cut: usize) -> Self {
        let kept = &sorted[cut..sorted.len() - cut];
        let (centre, count) = (mean(kept), kept.len() as f64);
        if kept.len() < 2 {
            let variance = (ASSUMED_SPREAD * centre + ASSUMED_JITTER).powi(2);
            return Self { centre, variance, doubt: 0.0, assumed: centre };
        }
        if sorted.len() < 5 {
            // So few calls may agree by chance. Two more are assumed, which differ by a hundredth.
            let (freedom, assumed) = (count + 1.0, 2.0 * (0.01 * centre).powi(2));
            return Self::new(centre, (squares(kept) + assumed) / freedom / count, freedom);
        }
        let clamped = sorted.iter().map(|it| it.clamp(kept[0], kept[kept.len() - 1]));
        Self::new(centre, squares(&Vec::from_iter(clamped)) / (count * (count - 1.0)), count - 1.0)
    }

    fn new(centre: f64, variance: f64, freedom: f64) -> Self {
        Self { centre, variance, doubt: variance.powi(2) / freedom, assumed: 0.0 }
    }

    fn plus(self, other: Self, weight: f64) -> Self {
        Self {
            centre: self.centre + weight * other.centre,
            variance: self.variance + weight.powi(2) * other.variance,
            doubt: self.doubt + weight.powi(4) * other.doubt,
            assumed: self.assumed + weight.abs() * other.assumed,
        }
    }
}

fn mean(values: &[f64]) -> f64 {
    ratio(values.iter().sum(), values.len() as f64)
}

fn squares(values: &[f64]) -> f64 {
    let centre = mean(values);
    values.iter().map(|value| (value - centre).powi(2)).sum()
}

fn sorted(times: &[Nanos]) -> Vec<f64> {
    let mut values = Vec::from_iter(times.iter().map(|time| time.micros()));
    values.sort_by(f64::total_cmp);
    values
}

impl Timing {
    /// `times` are in order, and not empty.
    pub fn of(times: &[Nanos]) -> Self {
        const PARTS: usize = 4;
        /// Chance makes four parts vary this much more than their calls once in twenty times.
        const BEYOND_CHANCE: f64 = 2.6;
        let (all, count) = (sorted(times), times.len());
        let mut usual = Estimate::trimmed(&all, count / 5);
        // A device that warms up or throttles makes neighbouring calls alike, and fewer of them count.
        if count >= 3 * PARTS {
            let part = |at: usize| sorted(&times[at * count / PARTS..(at + 1) * count / PARTS]);
            let centres =
                (0..PARTS).map(part).map(|it| Estimate::trimmed(&it, it.len() / 5).centre);
            let variance = squares(&Vec::from_iter(centres)) / (PARTS * (PARTS - 1)) as f64;
            if variance > BEYOND_CHANCE * usual.variance {
                usual = Estimate::new(usual.centre, variance, (PARTS - 1) as f64);
            }
        }
        Self([usual, Estimate::trimmed(&all[..count - usize::from(count > 2)], 0)])
    }

    pub fn times(self, weight: f64) -> Self {
        Self(self.0.map(|it| Estimate::default().plus(it, weight)))
    }
}

impl Sum for Timing {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, it| Self([0, 1].map(|at| sum.0[at].plus(it.0[at], 1.0))))
    }
}

/// Times are means without the fastest and the slowest fifth of the calls, unless `by_mean`.
#[derive(Clone, Copy, Serialize, schemars::JsonSchema)]
pub struct Change {
    pub verdict: Verdict,
    #[serde(rename = "base_us")]
    pub base: Nanos,
    #[serde(rename = "new_us")]
    pub new: Nanos,
    /// As a share of the base.
    pub change_share: f64,
    /// Where the true share lies, with 95% confidence for all kernels together. `None` if it rests
    /// on single calls, which show no spread.
    pub interval: Option<[f64; 2]>,
    /// Whether slow calls that recur decide it, so that the times are plain means.
    pub by_mean: bool,
    /// Half the width of the interval, also where that is assumed.
    #[serde(skip)]
    pub margin: f64,
}

impl Change {
    /// It is one of `tests` that are made together. A change under `noticeable` is none.
    pub fn of(base: Timing, new: Timing, tests: usize, noticeable: f64) -> Self {
        let [usual, all] = [0, 1].map(|at| Self::between(base.0[at], new.0[at], tests, noticeable));
        let has_slow_calls = all.change_share > usual.change_share.max(0.0) + HIDDEN_AT_MOST;
        match all.verdict {
            Verdict::Slower if has_slow_calls => Self { by_mean: true, ..all },
            _ if has_slow_calls && usual.verdict != Verdict::Slower => {
                Self { by_mean: true, verdict: Verdict::Inconclusive, ..all }
            }
            _ => usual,
        }
    }

    fn between(base: Estimate, new: Estimate, tests: usize, noticeable: f64) -> Self {
        let difference = new.plus(base, -1.0);
        let freedom = difference.variance.powi(2) / difference.doubt;
        let factor = students_t(1.0 - 0.05 / tests.max(1) as f64, freedom);
        let (share, margin) = (
            ratio(difference.centre, base.centre),
            ratio(factor * difference.variance.sqrt(), base.centre),
        );
        let is_assumed = base.assumed > base.centre / 2.0 || new.assumed > new.centre / 2.0;
        let size = share.abs();
        let verdict = match () {
            () if base.centre <= 0.0 || new.centre <= 0.0 => Verdict::Inconclusive,
            () if size < noticeable || difference.centre.abs() < RESOLUTION => Verdict::Unchanged,
            () if size > margin && share > 0.0 => Verdict::Slower,
            () if size > margin => Verdict::Faster,
            () if size + margin <= HIDDEN_AT_MOST => Verdict::Unchanged,
            () if is_assumed && size < ASSUMED_SPREAD => Verdict::Unchanged,
            () => Verdict::Inconclusive,
        };
        let ends = [(share - margin).max(-1.0), share + margin].map(|end| round_to(end, 6));
        Self {
            verdict,
            base: Nanos::from_micros(base.centre),
            new: Nanos::from_micros(new.centre),
            change_share: round_to(share, 6),
            interval: (!is_assumed).then_some(ends),
            by_mean: false,
            margin,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::synthetic::player::Random;

    /// Calls around `micros`, with a deviation of `spread` of that and a rare stall.
    fn calls(random: &mut Random, count: usize, micros: f64, spread: f64) -> Vec<Nanos> {
        let mut call = |_| {
            let normal = (0..12).map(|_| random.between(0.0, 1.0)).sum::<f64>() - 6.0;
            let stall = if random.chance(0.02) { 1.2 } else { 1.0 };
            Nanos::from_micros(micros * stall * (1.0 + spread * normal))
        };
        (0..count).map(&mut call).collect()
    }

    fn judge(base: &[Nanos], new: &[Nanos]) -> Change {
        Change::of(Timing::of(base), Timing::of(new), 1, 0.005)
    }

    /// Of 400 trials with 40 calls a side.
    fn count(verdict: Verdict, factor: f64, spread: f64) -> usize {
        let random = &mut Random::new(&[7]);
        let trial = |_: &usize| {
            let base = calls(random, 40, 100.0, spread);
            judge(&base, &calls(random, 40, 100.0 * factor, spread)).verdict == verdict
        };
        (0..400).filter(trial).count()
    }

    #[test]
    fn a_small_change_over_forty_calls_is_seen_and_noise_is_not() {
        assert!(count(Verdict::Slower, 1.007, 0.003) >= 392);
        assert!(count(Verdict::Faster, 0.993, 0.005) >= 360);
        assert_eq!(count(Verdict::Unchanged, 1.0, 0.005), 400);
        assert!(count(Verdict::Unchanged, 1.0, 0.03) >= 370);
    }

    #[test]
    fn the_interval_is_that_of_yuens_test() {
        // By hand: of 10 to 19, the middle six have a mean of 14.5. Clamped to them, the squares add
        // up to 42.5, so each side's variance is 42.5 / 30. The factor at 10 degrees is 2.228.
        let times = |from: i64| Vec::from_iter((from..from + 10).map(|it| Nanos(1000 * it)));
        let [low, high] = judge(&times(10), &times(20)).interval.unwrap().map(|it| it * 14.5);
        assert_eq!([low, high].map(|it| round_to(it, 2)), [6.25, 13.75]);
    }

    #[test]
    fn drift_within_a_run_widens_the_interval() {
        let ramp = |from: f64| {
            Vec::from_iter((0..40).map(|it| Nanos::from_micros(from + 0.05 * f64::from(it))))
        };
        assert_eq!(judge(&ramp(100.0), &ramp(100.8)).verdict, Verdict::Unchanged);
    }

    #[test]
    fn one_stall_is_no_change_and_slow_calls_that_recur_are() {
        let with = |slow: fn(usize) -> bool| {
            Vec::from_iter((0..60).map(|at| Nanos(if slow(at) { 900_000 } else { 100_000 })))
        };
        let steady = with(|_| false);
        assert_eq!(judge(&steady, &with(|at| at == 30)).verdict, Verdict::Unchanged);
        let recurring = judge(&steady, &with(|at| at % 6 == 5));
        assert_eq!((recurring.verdict, recurring.by_mean), (Verdict::Slower, true));
    }

    #[test]
    fn single_calls_show_only_a_large_change() {
        let verdict = |new: i64| judge(&[Nanos(100_000)], &[Nanos(new)]).verdict;
        let expected = [Verdict::Unchanged, Verdict::Inconclusive, Verdict::Faster];
        assert_eq!([101_000, 105_000, 85_000].map(verdict), expected);
        assert_eq!(judge(&[Nanos(100_000)], &[Nanos(85_000)]).interval, None);
    }
}
