//! What limits a kernel, what is wrong with it, and how long it would take without that.

use clap::ValueEnum;
use serde::Serialize;

use super::measured::Measured;
use super::peak::{Figure, Roof};
use super::pipes::{Pipe, Pipes};
use super::work::{ShapeFlaw, Workload};
use crate::base::time::Nanos;
use crate::config::Config;
use crate::model::Core;

/// The share of its roof that a good matrix product or element-wise kernel reaches.
const GOOD_EFFICIENCY: f64 = 0.7;
/// About what a kernel takes to start, whatever its work.
const START: Nanos = Nanos(5_000);

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, schemars::JsonSchema, ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum KernelLimit {
    Cube,
    Vector,
    Memory,
    Scalar,
    Blocks,
    Launch,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// It runs on the AI CPU.
    AiCpu,
    /// A matrix product that leaves the cube unit idle.
    CubeUnused,
    /// It is scalar-bound on a 64-bit type, which the vector unit lacks.
    WideType,
    ScalarBound,
    /// It is so short that starting it takes most of its time.
    LaunchBound,
    /// A convolution whose filter covers its whole input.
    WholeFilter,
    PaddedChannels,
    ManyBlocks,
    FewBlocks,
    /// Some blocks take much longer than the others.
    Imbalance,
    Unaligned,
    /// Moving data takes far longer than the compulsory bytes need.
    Reloading,
    SmallTransfers,
    /// The cube unit is busy, but mostly not with useful work.
    WastedCube,
    /// No pipe is busy.
    IdlePipes,
    BankConflicts,
    /// It is far below its roof, and the capture does not show why.
    BelowRoof,
}

/// What keeps a judgement from being whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lack {
    Shapes,
    Counters,
    /// The shapes do not settle the work.
    Count,
    Peak,
}

/// Each is a setting of a check.
#[derive(Clone, Copy)]
pub struct Thresholds {
    pub busy_ratio: f64,
    pub long_kernel_us: f64,
    pub long_for_blocks_us: f64,
    pub low_efficiency: f64,
}

impl Thresholds {
    pub const DEFAULT: Self = Self {
        busy_ratio: 0.8,
        long_kernel_us: 20.0,
        long_for_blocks_us: 20.0,
        low_efficiency: GOOD_EFFICIENCY / 2.0,
    };

    pub fn of(config: &Config) -> Self {
        let setting = |check: &str, key: &str, default: f64| {
            config.checks.get(check).and_then(|values| values.get(key)).map_or(default, |&it| it)
        };
        let default = Self::DEFAULT;
        Self {
            busy_ratio: setting("op_bound", "busy_ratio", default.busy_ratio),
            long_kernel_us: setting("op_bound", "long_kernel_us", default.long_kernel_us),
            long_for_blocks_us: setting("block_dim", "long_kernel_us", default.long_for_blocks_us),
            low_efficiency: setting("roofline", "efficiency", default.low_efficiency),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Judgement {
    pub limit: KernelLimit,
    /// The one to mend first comes first. Empty if nothing is known to be wrong.
    pub faults: Vec<Fault>,
    /// The share of its time that its useful work would take at the roof.
    pub efficiency: Option<f64>,
    /// A call's time once the first fault is mended. `None` if that cannot be priced.
    pub target: Option<Nanos>,
    pub roof: Roof,
    /// Of the kind that it runs on.
    pub cores: Option<Figure>,
    pub lacks: Vec<Lack>,
}

impl Judgement {
    pub fn of(kernel: &Measured, roof: Roof, cores: Option<Figure>, limits: Thresholds) -> Self {
        let blank = Self { roof, cores, ..Self::default() };
        if kernel.core == Core::AiCpu {
            return Self { limit: KernelLimit::Scalar, faults: vec![Fault::AiCpu], ..blank };
        }
        if kernel.core == Core::Dsa || !kernel.time.is_positive() {
            return blank;
        }
        let case = Case { kernel, roof, cores, limits, shares: shares_of_roof(kernel, roof) };
        let mut found = case.faults();
        // A change of shape leads to another kernel, with other pipes.
        let reshapes =
            |fault| matches!(fault, Fault::WholeFilter | Fault::PaddedChannels | Fault::Unaligned);
        match found.first() {
            Some(&(fault, _)) if reshapes(fault) => found.truncate(1),
            Some(_) if found.len() > 1 => found.retain(|(fault, _)| *fault != Fault::BelowRoof),
            _ => {}
        }
        let target = found.first().and_then(|&(_, share)| share).map(|it| kernel.time.scaled(it));
        let faults = Vec::from_iter(found.into_iter().map(|(fault, _)| fault));
        Self {
            limit: case.limit(faults.first().copied()),
            efficiency: case.efficiency().map(|share| share.min(1.0)),
            target: target.filter(|&target| target < kernel.time),
            lacks: case.lacks(),
            faults,
            ..blank
        }
    }

    /// The share of a call's time that mending the first fault removes.
    pub fn gain(&self, kernel: &Measured) -> Option<f64> {
        Some(1.0 - self.target?.share_of(kernel.time))
    }
}

/// The shares of its time that the arithmetic and the bytes would take at the roof.
fn shares_of_roof(kernel: &Measured, roof: Roof) -> Option<[f64; 2]> {
    /// With this many FLOPs for each byte, memory does not limit any Ascend chip.
    const ARITHMETIC_ONLY: f64 = 400.0;
    let work = kernel.work.as_ref()?;
    let bytes = kernel.gb_per_s().zip(roof.gb_per_s).map(|(rate, roof)| rate / roof.value);
    if work.workload.is_none() {
        let uses_cube = kernel.pipes.is_some_and(|pipes| pipes.ratio(Pipe::Mac) >= 0.05);
        return Some([0.0, bytes.filter(|_| !uses_cube)?]);
    }
    let bytes = bytes.or((work.flops_per_byte()? >= ARITHMETIC_ONLY).then_some(0.0))?;
    Some([kernel.tflops()? / roof.tflops?.value, bytes])
}

/// A fault, and the share of the time that is left without it.
type Found = (Fault, Option<f64>);

struct Case<'a> {
    kernel: &'a Measured,
    roof: Roof,
    cores: Option<Figure>,
    limits: Thresholds,
    shares: Option<[f64; 2]>,
}

impl Case<'_> {
    fn efficiency(&self) -> Option<f64> {
        self.shares.map(|[arithmetic, bytes]| arithmetic.max(bytes))
    }

    /// The share of its time that a good kernel would need. Convolutions rearrange their input, and
    /// attention has a softmax between its products, so neither comes as near to the cube's peak.
    fn needed(&self) -> Option<f64> {
        let [arithmetic, bytes] = self.shares?;
        let good = match self.kernel.workload {
            Some(Workload::Convolution) => 0.5,
            Some(Workload::Attention) => 0.4,
            _ => GOOD_EFFICIENCY,
        };
        Some((arithmetic / good).max(bytes / GOOD_EFFICIENCY))
    }

    /// `None` if its roof is not known.
    fn is_slow(&self) -> Option<bool> {
        Some(self.needed()? * GOOD_EFFICIENCY < self.limits.low_efficiency)
    }

    /// No fix takes a kernel below what a good one needs.
    fn at_least(&self, share: f64) -> Option<f64> {
        Some(share.max(self.needed().unwrap_or(0.0) + START.share_of(self.kernel.time)))
    }

    fn at_roof(&self) -> Option<f64> {
        self.at_least(self.needed()?)
    }

    fn is_longer_than(&self, micros: f64) -> bool {
        self.kernel.time.micros() > micros
    }

    fn faults(&self) -> Vec<Found> {
        let pipes = self.kernel.pipes;
        let is_long = self.is_longer_than(self.limits.long_kernel_us);
        let mut found = Vec::from_iter(pipes.and_then(|it| self.wrong_unit(it)));
        let blocks = self.blocks().filter(|_| self.is_longer_than(self.limits.long_for_blocks_us));
        if !is_long {
            let short = |it| self.launch(it).or_else(|| self.slow_transfers(it));
            let launch = pipes.and_then(short).filter(|_| found.is_empty());
            return found.into_iter().chain(blocks).chain(launch).collect();
        }
        // Blocks of a few microseconds spend them on the scalar unit, starting up.
        if self.block_micros().is_some_and(|it| it < 3.0) && blocks.is_some() {
            found.retain(|(fault, _)| *fault != Fault::ScalarBound);
        }
        let (is_on_wrong_unit, flaw) = (!found.is_empty(), self.flaw());
        let unaligned = flaw.filter(|(fault, _)| *fault == Fault::Unaligned);
        found.extend(flaw.filter(|_| unaligned.is_none()).into_iter().chain(blocks));
        found.extend(self.imbalance());
        if !is_on_wrong_unit {
            found.extend(unaligned.filter(|_| found.is_empty()));
            found.extend(pipes.map_or_else(|| self.below_roof(), |pipes| self.waste(pipes)));
        }
        let conflicts = self.kernel.board.as_ref().and_then(|board| board.conflict_share);
        found.extend(
            conflicts.filter(|&it| it >= 0.15).map(|it| (Fault::BankConflicts, Some(1.0 - it))),
        );
        found
    }

    fn is_scalar_bound(pipes: Pipes) -> bool {
        let scalar = pipes.ratio(Pipe::Scalar);
        scalar >= 0.6 && scalar >= 2.0 * pipes.busiest_worker().1
    }

    /// Work on the scalar or the vector unit that belongs on a wider one.
    fn wrong_unit(&self, pipes: Pipes) -> Option<Found> {
        /// With fewer FLOPs for each byte, the vector unit keeps up with memory.
        const WORTH_THE_CUBE: f64 = 16.0;
        /// In µs. A kernel's start takes the scalar unit up to about half of this.
        const MORE_THAN_A_START: f64 = 10.0;
        let (kernel, scalar) = (self.kernel, pipes.ratio(Pipe::Scalar) * pipes.active);
        let is_scalar = Self::is_scalar_bound(pipes)
            && scalar * kernel.time.micros() >= MORE_THAN_A_START
            && self.is_slow() != Some(false);
        let vectorised = self.at_least((1.0 - scalar).max(pipes.busiest_worker().1));
        let is_product = match kernel.work.as_ref().and_then(|work| work.flops_per_byte()) {
            Some(intensity) => kernel.workload.is_some() && intensity >= WORTH_THE_CUBE,
            None => kernel.workload == Some(Workload::Matmul) && is_scalar,
        };
        let is_long = self.is_longer_than(self.limits.long_kernel_us);
        if is_product && pipes.ratio(Pipe::Mac) == 0.0 && is_long && self.is_slow() != Some(false) {
            return Some((Fault::CubeUnused, self.at_roof().or(vectorised.filter(|_| is_scalar))));
        }
        let is_wide = kernel
            .work
            .as_ref()
            .is_some_and(|work| ["int64", "uint64", "float64"].contains(&work.data_type.as_str()));
        is_scalar
            .then_some((if is_wide { Fault::WideType } else { Fault::ScalarBound }, vectorised))
    }

    /// Fewer and larger calls save the start, and leave at least the time of the busiest pipe.
    fn launch(&self, pipes: Pipes) -> Option<Found> {
        let is_mostly_start = pipes.busiest_worker().1 * pipes.active < 0.4
            && self.efficiency().is_none_or(|share| share < 0.5);
        let left = pipes.busiest().1.max(self.needed().unwrap_or(0.0));
        let left = left.max(1.0 - START.share_of(self.kernel.time));
        is_mostly_start.then_some((Fault::LaunchBound, Some(left)))
    }

    /// In a short kernel, only transfers that outlast its start say anything.
    fn slow_transfers(&self, pipes: Pipes) -> Option<Found> {
        let moving = pipes.busiest_mover().1 * pipes.active;
        let is_telling =
            self.kernel.time >= START + START && self.kernel.time.scaled(moving) >= START;
        let left = pipes.ratio(Pipe::Mac).max(pipes.ratio(Pipe::Vec)).max(1.0 - moving);
        (is_telling && 4.0 * self.needed()? < moving)
            .then(|| (Fault::Reloading, self.at_least(left)))
    }

    fn flaw(&self) -> Option<Found> {
        let is_slow = self.is_slow();
        let is_loading = self.kernel.pipes.is_some_and(|pipes| {
            pipes.ratio(Pipe::Mte2) > self.limits.busy_ratio && pipes.ratio(Pipe::Mac) < 0.5
        });
        is_slow.unwrap_or(is_loading).then_some(())?;
        let unpadded = |[real, stored]: [u64; 2]| self.at_least(real as f64 / stored as f64);
        Some(match self.kernel.work.as_ref()?.flaw? {
            ShapeFlaw::WholeFilter { channels } => {
                (Fault::WholeFilter, self.at_roof().or(unpadded(channels)))
            }
            ShapeFlaw::PaddedChannels { channels } => (Fault::PaddedChannels, unpadded(channels)),
            _ => (Fault::Unaligned, self.at_roof()),
        })
    }

    /// How many blocks a core runs in turn. No chip has more than 128 cores of a kind.
    fn waves(&self) -> f64 {
        let cores = self.cores.filter(|it| !it.basis.is_lower_bound() || it.value >= 20.0);
        (f64::from(self.kernel.blocks) / cores.map_or(128.0, |it| it.value)).ceil()
    }

    fn block_micros(&self) -> Option<f64> {
        (self.waves() >= 8.0).then(|| self.kernel.time.micros() / self.waves())
    }

    fn blocks(&self) -> Option<Found> {
        let (blocks, kernel) = (f64::from(self.kernel.blocks), self.kernel);
        (blocks > 0.0 && (kernel.pipes.is_some() || self.cores.is_some())).then_some(())?;
        if let Some(micros) = self.block_micros() {
            // Long blocks hide their start, and a busy vector unit has no time to lose to it.
            let is_computing =
                kernel.pipes.is_some_and(|it| it.ratio(Pipe::Vec) > self.limits.busy_ratio);
            // Without a roof, a product's cube unit shows how little of its time is arithmetic.
            let mac =
                kernel.pipes.filter(|_| kernel.workload.is_some()).map(|it| it.ratio(Pipe::Mac));
            let is_slow = self.is_slow().or(mac.map(|ratio| ratio < self.limits.low_efficiency));
            let are_small = is_slow.map_or(micros < 10.0, |slow| slow && micros < 100.0);
            let left = || self.at_roof().or_else(|| self.at_least(mac?));
            return (are_small && !is_computing).then(|| (Fault::ManyBlocks, left()));
        }
        let is_near_roof = self.needed().is_some_and(|share| share >= 1.0);
        let known = self.cores.filter(|it| !it.basis.is_lower_bound() || it.value > blocks);
        let Some(Figure { value: cores, .. }) = known else {
            // Server chips have dozens of vector cores. The fault has no price, and says so.
            let has_counters = self.cores.is_some() || kernel.board.is_some();
            let is_few = has_counters && blocks <= 8.0 && kernel.core == Core::Vector;
            return (is_few && !is_near_roof).then_some((Fault::FewBlocks, None));
        };
        let filled = blocks / ((blocks / cores).ceil() * cores);
        (filled <= 0.75 && !is_near_roof).then(|| (Fault::FewBlocks, self.at_least(filled)))
    }

    fn imbalance(&self) -> Option<Found> {
        let imbalance = self.kernel.board.as_ref()?.imbalance.filter(|&it| it >= 1.25)?;
        Some((Fault::Imbalance, self.at_least(1.0 / imbalance)))
    }

    fn below_roof(&self) -> Option<Found> {
        // A kernel without a count of FLOPs may be busy with arithmetic.
        self.kernel.tflops()?;
        self.is_slow()?.then(|| (Fault::BelowRoof, self.at_roof()))
    }

    /// Where the time goes that the useful work does not need.
    fn waste(&self, pipes: Pipes) -> Option<Found> {
        let (busy, is_slow) = (self.limits.busy_ratio, self.is_slow());
        let (mac, vec) = (pipes.ratio(Pipe::Mac), pipes.ratio(Pipe::Vec));
        let is_moving = pipes.busiest_mover().1 > busy;
        let board = self.kernel.board.as_ref().filter(|_| is_moving && mac.max(vec) < 0.5);
        if board.and_then(|it| it.bytes_per_load).is_some_and(|bytes| bytes < 512.0) {
            return Some((Fault::SmallTransfers, None));
        }
        // A byte misses the cache when it is first read, so nine hits in ten are ten reads of it.
        if board.and_then(|it| it.l2_hit_share).is_some_and(|share| share >= 0.9) {
            return Some((Fault::Reloading, None));
        }
        match (is_slow, pipes.busiest()) {
            (Some(false), _) => None,
            // Even good attention takes turns on its pipes, so only its FLOPs tell what is lost.
            (None, (_, most)) if self.kernel.workload == Some(Workload::Attention) => {
                (most < 0.5).then_some((Fault::IdlePipes, None))
            }
            (_, (_, most)) if most <= busy => Some((Fault::IdlePipes, self.at_least(most))),
            (None, _) => None,
            // How much arithmetic an element needs is not known.
            _ if vec > busy => None,
            _ if mac > busy => Some((Fault::WastedCube, self.at_roof())),
            _ if is_moving => Some((Fault::Reloading, self.at_least(mac.max(vec)))),
            _ => Some((Fault::BelowRoof, self.at_least(pipes.busiest_worker().1))),
        }
    }

    fn limit(&self, fault: Option<Fault>) -> KernelLimit {
        let kernel = self.kernel;
        match (fault, kernel.pipes) {
            (Some(Fault::WideType | Fault::ScalarBound), _) => KernelLimit::Scalar,
            (Some(Fault::CubeUnused), Some(it)) if it.busiest().0 == Pipe::Scalar => {
                KernelLimit::Scalar
            }
            (Some(Fault::ManyBlocks | Fault::FewBlocks | Fault::Imbalance), _) => {
                KernelLimit::Blocks
            }
            (Some(Fault::LaunchBound), _) => KernelLimit::Launch,
            (_, None) => self.limit_without_pipes(),
            _ if kernel.work.is_none() && kernel.board.is_none() => KernelLimit::Unknown,
            // A good product keeps its load pipe as busy as its cube unit, so the nearer roof decides.
            (None, _) if self.shares.is_some_and(|[arithmetic, bytes]| arithmetic > bytes) => {
                KernelLimit::Cube
            }
            (_, Some(pipes)) if pipes.ratio(Pipe::Mac) >= GOOD_EFFICIENCY => KernelLimit::Cube,
            (_, Some(pipes)) => match pipes.busiest_worker().0 {
                Pipe::Mac => KernelLimit::Cube,
                Pipe::Vec => KernelLimit::Vector,
                _ => KernelLimit::Memory,
            },
        }
    }

    /// Only a kernel at a roof that is known for certain needs no counters.
    fn limit_without_pipes(&self) -> KernelLimit {
        let is_at = |share: f64, roof: Option<Figure>| {
            share >= GOOD_EFFICIENCY && roof.is_some_and(|it| !it.basis.is_lower_bound())
        };
        match self.shares {
            Some([arithmetic, _]) if is_at(arithmetic, self.roof.tflops) => KernelLimit::Cube,
            Some([_, bytes]) if is_at(bytes, self.roof.gb_per_s) => KernelLimit::Memory,
            _ => KernelLimit::Unknown,
        }
    }

    fn lacks(&self) -> Vec<Lack> {
        let kernel = self.kernel;
        let of_work = match &kernel.work {
            None => kernel.board.is_none().then_some(Lack::Shapes),
            Some(_) if self.shares.is_some() => None,
            Some(work) if work.bytes.is_none() => Some(Lack::Count),
            Some(work) if work.workload.is_none() && self.roof.gb_per_s.is_some() => {
                Some(Lack::Count)
            }
            Some(_) => Some(Lack::Peak),
        };
        of_work.into_iter().chain(kernel.pipes.is_none().then_some(Lack::Counters)).collect()
    }
}
