//! What the cycle counters imply about the chip.
//!
//! The profiler derives two columns from a kernel's cycles, summed over its B blocks on N cores:
//! its time is `cycles / MHz / B × ceil(B / N)`, and its cube utilisation is
//! `cycles / (MHz × N × duration)`. So the columns give MHz and N back.

use crate::base::stats::median;
use crate::model::{Core, Kernel, Profile};

/// Chips with this many cube cores or more have two vector cores for each, if they have any.
pub const SERVER_CORES: u32 = 20;
/// Rated clocks are multiples of this, in MHz.
const CLOCK_STEP: f64 = 50.0;
/// A kernel that seems to run slower than this ran in several waves.
const SLOWEST_CLOCK: f64 = 990.0;
const FASTEST_CLOCK: f64 = 2500.0;

#[derive(Default)]
pub struct Implied {
    /// Cycles of all cube cores together in a microsecond.
    pub cube_cycles: Option<f64>,
    pub megahertz: Option<f64>,
    pub cube_cores: Option<u32>,
    pub vector_cores: Option<u32>,
    /// If not, the chip has at least these cores and cycles.
    pub is_exact: bool,
}

/// One kernel on one kind of core.
struct Sample {
    on_vector: bool,
    blocks: u32,
    /// Cycles per microsecond and block: the clock, divided by the waves.
    rate: f64,
}

pub fn cube_cycles_column(profile: &Profile) -> Option<usize> {
    profile.counters.column("aic_total_cycles").or(profile.counters.column("total_cycles"))
}

pub fn implied(profile: &Profile, kernels: &[&Kernel]) -> Implied {
    let (counters, cube_cycles) = (&profile.counters, cube_cycles_column(profile));
    let value =
        |kernel, column: Option<usize>| counters.get(kernel, column?).filter(|&it| it >= 1.0);
    let units = [
        (false, cube_cycles, counters.column("aicore_time")),
        (true, counters.column("aiv_total_cycles"), counters.column("aiv_time")),
    ];
    let sample =
        |kernel: &'_ Kernel, (on_vector, cycles, time): (bool, Option<usize>, Option<usize>)| {
            let is_second =
                kernel.core == if on_vector { Core::MixedCube } else { Core::MixedVector };
            let blocks = if is_second { kernel.mix_blocks } else { kernel.blocks };
            let value =
                |column: Option<usize>| counters.get(kernel, column?).filter(|&it| it >= 1.0);
            let rate = value(cycles)? / value(time)? / f64::from(blocks);
            (rate <= FASTEST_CLOCK).then_some(Sample { on_vector, blocks, rate })
        };
    let samples = kernels.iter().flat_map(|kernel| units.map(|unit| sample(kernel, unit)));
    let samples: Vec<Sample> = samples.flatten().collect();

    let utilisation = counters.column("cube_utilization");
    let whole_chip = kernels.iter().filter_map(|kernel| {
        let micros = kernel.task.span.duration().micros();
        Some(100.0 * value(kernel, cube_cycles)? / value(kernel, utilisation)? / micros)
    });
    let cycles = to_step(median(whole_chip.filter(|it| it.is_finite())));
    let at_least = lower_bounds(&samples);
    // A utilisation that was worked out in another way contradicts the times.
    if cycles == 0.0 || at_least.cube_cycles.is_some_and(|least| least > 1.02 * cycles) {
        return at_least;
    }
    let cores = core_count(cycles, &samples);
    Implied {
        cube_cycles: Some(cycles),
        megahertz: cores.map(|cores| to_step(cycles / f64::from(cores))),
        cube_cores: cores,
        vector_cores: None,
        is_exact: true,
    }
}

fn to_step(megahertz: f64) -> f64 {
    (megahertz / CLOCK_STEP).round() * CLOCK_STEP
}

/// The count that explains the waves of all kernels. A chip may run below its rated clock, so a
/// count that is only near is taken if no other is.
fn core_count(cycles: f64, samples: &[Sample]) -> Option<u32> {
    let candidate = |cores: u32| {
        let clock = cycles / f64::from(cores);
        let is_rated = (SLOWEST_CLOCK..=FASTEST_CLOCK).contains(&clock)
            && (clock / to_step(clock) - 1.0).abs() < 0.002;
        let speed = |it: &Sample| {
            let waves = it.blocks.div_ceil(if it.on_vector { 2 * cores } else { cores });
            it.rate * f64::from(waves) / clock
        };
        let misfits = samples.iter().filter(|it| !(0.5..1.01).contains(&speed(it))).count();
        let error = median(samples.iter().map(|it| (speed(it) - 1.0).abs()));
        (is_rated && !samples.is_empty() && 10 * misfits <= samples.len()).then_some((cores, error))
    };
    let mut near: Vec<(u32, f64)> = (1..=64).filter_map(candidate).collect();
    near.sort_by(|a, b| a.1.total_cmp(&b.1));
    match near[..] {
        [(cores, _)] => Some(cores),
        [(cores, best), (_, next), ..] if best < 0.003 && next > 3.0 * best + 1e-4 => Some(cores),
        _ => None,
    }
}

/// Without a utilisation, the chip has at least the cores that one kernel used at once.
fn lower_bounds(samples: &[Sample]) -> Implied {
    let in_one_wave = || samples.iter().filter(|it| it.rate >= SLOWEST_CLOCK);
    let most = |on_vector| in_one_wave().filter(move |it| it.on_vector == on_vector);
    let [cubes, vectors] = [false, true].map(|unit| most(unit).map(|it| it.blocks).max());
    let cycles =
        |it: &Sample| it.rate * f64::from(it.blocks) / if it.on_vector { 2.0 } else { 1.0 };
    Implied {
        cube_cycles: samples
            .iter()
            .map(cycles)
            .reduce(f64::max)
            .map(to_step)
            .filter(|&it| it > 0.0),
        megahertz: Some(median(in_one_wave().map(|it| it.rate)).round()).filter(|&it| it > 0.0),
        cube_cores: cubes.max(vectors.map(|it| it.div_ceil(2))),
        vector_cores: vectors.max(cubes.filter(|&it| it >= SERVER_CORES).map(|it| 2 * it)),
        is_exact: false,
    }
}
