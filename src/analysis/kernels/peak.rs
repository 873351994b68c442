//! What the chip can do, and how each figure is known.

use std::collections::BTreeMap;

use serde::Serialize;

use super::counters::{self, Implied, SERVER_CORES};
use super::tensors::data_type;
use super::work::Work;
use crate::base::text::{Phrase, Text, text};
use crate::config::ChipSpec;
use crate::model::{Core, Kernel, Profile};

/// In GB/s: the least that the vendor's operator profiler lists for an Atlas A2 chip. The later
/// server chips have more.
const SLOWEST_SERVER_MEMORY: f64 = 800.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// `[chip]` in the configuration file.
    Config,
    DeviceRecord,
    /// The cycle counters imply it.
    Counters,
    /// The cycle counters imply at least this.
    CountersAtLeast,
    /// Half of the other shapes that are too large for a cache reached it, and at least two. The chip may do more.
    OtherShapes,
    /// The vendor's figure for its slowest chip of this kind. The chip may do more.
    SlowestOfKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, schemars::JsonSchema)]
pub struct Figure {
    pub value: f64,
    pub basis: Basis,
}

#[derive(Clone, Debug, Default, Serialize, schemars::JsonSchema)]
pub struct Peak {
    pub cube_cores: Option<Figure>,
    pub vector_cores: Option<Figure>,
    pub megahertz: Option<Figure>,
    /// Cycles of all cube cores together in a microsecond.
    #[serde(skip)]
    cube_cycles: Option<Figure>,
    #[serde(skip)]
    configured_tflops: BTreeMap<String, f64>,
    #[serde(skip)]
    gb_per_s: Option<Figure>,
}

/// The rates that one shape is held against.
#[derive(Clone, Copy, Debug, Default, Serialize, schemars::JsonSchema)]
pub struct Roof {
    pub tflops: Option<Figure>,
    pub gb_per_s: Option<Figure>,
}

impl Basis {
    pub fn is_lower_bound(self) -> bool {
        self >= Self::CountersAtLeast
    }

    pub fn label(self) -> Phrase {
        match self {
            Self::Config => Phrase("from [chip]", "取自 [chip]"),
            Self::DeviceRecord => Phrase("from the device record", "取自设备信息"),
            Self::Counters | Self::CountersAtLeast => {
                Phrase("implied by the cycle counters", "由 cycle 计数推出")
            }
            Self::OtherShapes => {
                Phrase("reached by other large kernels here", "本次采集中其他大 kernel 达到的值")
            }
            Self::SlowestOfKind => {
                Phrase("the vendor's figure for the slowest A2 chip", "厂商给出的 A2 系列最低值")
            }
        }
    }
}

impl Figure {
    fn of(value: Option<impl Into<f64>>, basis: Basis) -> Option<Self> {
        let value = value.map(Into::into).filter(|it: &f64| it.is_normal() && *it > 0.0)?;
        Some(Self { value, basis })
    }

    /// `at least 800 GB/s`.
    pub fn amount(self, unit: &str) -> Text {
        let value = format!("{:.*}", usize::from(self.value < 10.0), self.value);
        match self.basis.is_lower_bound() {
            true => text!("at least {value} {unit}", "至少 {value} {unit}"),
            false => Text::verbatim(format!("{value} {unit}")),
        }
    }
}

/// A cube core multiplies two 16 × 16 tiles of half precision in a cycle. Other types go by their
/// width, but float32 takes twice as long again unless it is rounded to HF32.
pub fn flops_per_cycle(data_type: &str) -> Option<f64> {
    let times_half = match data_type.split('_').next()? {
        "float16" | "bfloat16" => 1.0,
        "int8" | "float8" | "hifloat8" => 2.0,
        "int4" | "float4" => 4.0,
        "hf32" => 0.5,
        "float32" => 0.25,
        _ => return None,
    };
    Some(2.0 * 16.0 * 16.0 * 16.0 * times_half)
}

impl Peak {
    /// `kernels` are those whose counters may be asked.
    pub fn of(profile: &Profile, kernels: &[&Kernel], spec: &ChipSpec) -> Self {
        if profile.info.is_gpu() {
            return Self { cube_cycles: None, ..Self::configured(spec, None) };
        }
        let recorded = &profile.info.chip;
        let Implied { cube_cycles, megahertz, cube_cores, vector_cores, is_exact } =
            counters::implied(profile, kernels);
        let implied = if is_exact { Basis::Counters } else { Basis::CountersAtLeast };
        let best = |known: Option<Figure>, recorded: Option<f64>, counted: Option<f64>| {
            known.or(Figure::of(recorded, Basis::DeviceRecord)).or(Figure::of(counted, implied))
        };
        let count = |cores: Option<u32>| cores.map(f64::from);
        let mut peak = Self::configured(spec, recorded.megahertz);
        peak.megahertz = peak.megahertz.or(Figure::of(megahertz, Basis::Counters));
        peak.cube_cores = best(peak.cube_cores, count(recorded.cube_cores), count(cube_cores));
        let has_vector_cores = profile.counters.column("aiv_time").is_some()
            || kernels.iter().any(|it| matches!(it.core, Core::Vector | Core::MixedVector));
        let servers = peak.cube_cores.filter(|it| it.value >= f64::from(SERVER_CORES));
        let doubled = servers.map(|it| Figure { value: 2.0 * it.value, ..it });
        peak.vector_cores = best(peak.vector_cores, count(recorded.vector_cores), None)
            .or(doubled)
            .or(Figure::of(vector_cores, implied))
            .filter(|it| has_vector_cores || it.basis == Basis::Config);
        // The counters give the product even where they cannot tell its factors.
        let product = peak.cores_times_clock().into_iter().chain(Figure::of(cube_cycles, implied));
        peak.cube_cycles = product.min_by_key(|it| it.basis);
        // Twenty cores at more than 1 GHz, with vector cores of their own, are an A2 or later.
        let least = 1500.0 * f64::from(SERVER_CORES);
        if has_vector_cores && peak.cube_cycles.is_some_and(|it| it.value >= least) {
            let slowest = Figure::of(Some(SLOWEST_SERVER_MEMORY), Basis::SlowestOfKind);
            peak.gb_per_s = peak.gb_per_s.or(slowest);
        }
        peak
    }

    /// From `[chip]` alone, and a clock that the capture recorded.
    pub fn configured(spec: &ChipSpec, megahertz: Option<f64>) -> Self {
        let mut peak = Self {
            cube_cores: Figure::of(spec.cube_cores, Basis::Config),
            vector_cores: Figure::of(spec.vector_cores, Basis::Config),
            megahertz: Figure::of(spec.megahertz, Basis::Config)
                .or(Figure::of(megahertz, Basis::DeviceRecord)),
            cube_cycles: None,
            configured_tflops: spec
                .tflops
                .iter()
                .map(|(name, &it)| (data_type(name), it))
                .collect(),
            gb_per_s: Figure::of(spec.memory_gb_per_s, Basis::Config),
        };
        peak.cube_cycles = peak.cores_times_clock();
        peak
    }

    fn cores_times_clock(&self) -> Option<Figure> {
        let (cores, clock) = (self.cube_cores?, self.megahertz?);
        Some(Figure { value: cores.value * clock.value, basis: cores.basis.max(clock.basis) })
    }

    /// Of all cube cores, for a type as [`Work::data_type`] spells it.
    pub fn tflops(&self, data_type: &str) -> Option<Figure> {
        let configured =
            |name| Figure::of(self.configured_tflops.get(name?).copied(), Basis::Config);
        let of_cores = || {
            let cycles = self.cube_cycles?;
            Some(Figure { value: cycles.value * flops_per_cycle(data_type)? / 1e6, ..cycles })
        };
        // `float8` stands for each of its formats.
        configured(Some(data_type)).or(configured(data_type.split('_').next())).or_else(of_cores)
    }

    pub fn cores(&self, core: Core) -> Option<Figure> {
        match core {
            Core::Cube | Core::MixedCube => self.cube_cores,
            Core::Vector | Core::MixedVector => self.vector_cores,
            _ => None,
        }
    }

    /// `reached` is a bandwidth that the capture's other large shapes reach, in GB/s.
    pub fn roof(&self, work: Option<&Work>, reached: Option<f64>) -> Roof {
        let on_cube = work.filter(|work| work.workload.is_some());
        let gb_per_s = match (self.gb_per_s, Figure::of(reached, Basis::OtherShapes)) {
            (Some(known), Some(it)) if known.basis != Basis::Config && it.value > known.value => {
                Some(it)
            }
            (known, reached) => known.or(reached),
        };
        Roof { tflops: on_cube.and_then(|work| self.tflops(&work.data_type)), gb_per_s }
    }
}
