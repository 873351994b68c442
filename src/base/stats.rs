//! Summary statistics.

use std::f64::consts::FRAC_PI_2;

use crate::base::time::Nanos;

/// The quantile `q` (0 to 1) of sorted values, interpolated linearly; zero if there are none.
pub fn quantile(sorted: &[f64], q: f64) -> f64 {
    let Some(last) = sorted.len().checked_sub(1) else { return 0.0 };
    let position = q * last as f64;
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    below + (above - below) * position.fract()
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    quantile(&values, 0.5)
}

pub fn median_time(times: impl IntoIterator<Item = Nanos>) -> Nanos {
    Nanos(median(times.into_iter().map(|time| time.0 as f64)).round() as i64)
}

/// `part / whole`, or zero if `whole` is zero.
pub fn ratio(part: f64, whole: f64) -> f64 {
    if whole == 0.0 { 0.0 } else { part / whole }
}

pub fn round_to(value: f64, decimals: i32) -> f64 {
    let scale = 10_f64.powi(decimals);
    (value * scale).round() / scale
}

/// The factor of a two-sided interval at this confidence, from Student's t distribution.
pub fn students_t(confidence: f64, freedom: f64) -> f64 {
    /// With more degrees of freedom, the factor hardly changes.
    const MANY: f64 = 200.0;
    let freedom = (freedom.min(MANY) + 1e-9).max(1.0) as u32;
    // The share within ±√freedom × tan(angle): Abramowitz and Stegun, 26.7.3 and 26.7.4.
    let within = |angle: f64| {
        let is_odd = freedom % 2 == 1;
        let (mut term, mut sum) = (if is_odd { angle.cos() } else { 1.0 }, 0.0);
        for power in (freedom % 2..freedom - 1).step_by(2).map(f64::from) {
            sum += term;
            term *= angle.cos().powi(2) * (power + 1.0) / (power + 2.0);
        }
        if is_odd { (angle + angle.sin() * sum) / FRAC_PI_2 } else { angle.sin() * sum }
    };
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..40 {
        let middle = f64::midpoint(low, high);
        *if within(middle) < confidence { &mut low } else { &mut high } = middle;
    }
    f64::from(freedom).sqrt() * high.tan()
}

/// Three significant digits, or all whole ones.
pub fn significant(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { 2.0 - value.abs().log10().floor() };
    format!("{value:.*}", decimals.clamp(0.0, 6.0) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn students_factors_are_those_of_the_printed_tables() {
        let factors = [(0.95, 1.0), (0.95, 2.0), (0.95, 5.0), (0.95, 120.0), (0.999, 10.0)];
        let factors = factors.map(|(level, freedom)| round_to(students_t(level, freedom), 3));
        assert_eq!(factors, [12.706, 4.303, 2.571, 1.98, 4.587]);
    }

    #[test]
    fn quantiles_interpolate() {
        assert_eq!(quantile(&[1.0, 2.0, 3.0, 10.0], 0.75), 4.75);
        assert_eq!(median([9.0, 1.0, 4.0, 2.0]), 3.0);
        assert_eq!(median([]), 0.0);
    }
}
