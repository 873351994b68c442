//! How busy a kernel keeps each pipe of its cores.

use crate::model::{Core, Kernel, Profile};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipe {
    Vec,
    Mac,
    Scalar,
    Mte1,
    Mte2,
    Mte3,
    Fixpipe,
}

impl Pipe {
    pub const ALL: [Self; 7] =
        [Self::Vec, Self::Mac, Self::Scalar, Self::Mte1, Self::Mte2, Self::Mte3, Self::Fixpipe];

    /// As the vendor's tables head its column, without the unit.
    pub fn column(self) -> &'static str {
        const COLUMNS: [&str; 7] = [
            "vec_ratio",
            "mac_ratio",
            "scalar_ratio",
            "mte1_ratio",
            "mte2_ratio",
            "mte3_ratio",
            "fixpipe_ratio",
        ];
        COLUMNS[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.column().trim_end_matches("_ratio")
    }
}

/// Each pipe's share of its core's cycles, in the order of [`Pipe::ALL`].
#[derive(Clone, Copy, Debug)]
pub struct Pipes {
    ratios: [f64; 7],
    /// The share of the kernel's duration in which its cores run.
    pub active: f64,
}

impl Pipes {
    /// A chip with one kind of core has all its ratios in `cube`. `None` if all are zero.
    pub fn new(cube: [f64; 7], vector: [f64; 7], active: f64) -> Option<Self> {
        const AT_WORK: f64 = 0.1;
        let mut ratios = std::array::from_fn(|at| cube[at].max(vector[at]).clamp(0.0, 1.0));
        // A cube core's scalar unit counts as busy while it waits for the vector cores.
        if vector.iter().any(|&ratio| ratio >= AT_WORK) {
            ratios[Pipe::Scalar as usize] = vector[Pipe::Scalar as usize].clamp(0.0, 1.0);
        }
        let active = if active > 0.0 { active.min(1.0) } else { 1.0 };
        ratios.iter().any(|&ratio| ratio > 0.0).then_some(Self { ratios, active })
    }

    pub fn ratio(&self, pipe: Pipe) -> f64 {
        self.ratios[pipe as usize]
    }

    pub fn busiest(&self) -> (Pipe, f64) {
        self.busiest_of(|_| true)
    }

    /// The busiest of those that compute on data or move it.
    pub fn busiest_worker(&self) -> (Pipe, f64) {
        self.busiest_of(|pipe| pipe != Pipe::Scalar)
    }

    /// The busier of the pipes that load from memory and store to it.
    pub fn busiest_mover(&self) -> (Pipe, f64) {
        self.busiest_of(|pipe| matches!(pipe, Pipe::Mte2 | Pipe::Mte3 | Pipe::Fixpipe))
    }

    fn busiest_of(&self, counts: impl Fn(Pipe) -> bool) -> (Pipe, f64) {
        let ratios = Pipe::ALL.into_iter().rev().filter(|&it| counts(it));
        let busiest = ratios.map(|it| (it, self.ratio(it))).max_by(|a, b| a.1.total_cmp(&b.1));
        busiest.unwrap_or((Pipe::Scalar, 0.0))
    }
}

/// Where a profile's counters have the pipes.
pub struct PipeColumns<'a> {
    profile: &'a Profile,
    /// Of the cube cores, then of the vector cores.
    ratios: [[Option<usize>; 7]; 2],
    times: [Option<usize>; 2],
}

impl<'a> PipeColumns<'a> {
    /// `None` if it has no pipe counters.
    pub fn of(profile: &'a Profile) -> Option<Self> {
        let find = |unit: &str, name: &str| profile.counters.column(&format!("{unit}{name}"));
        let ratios = [
            Pipe::ALL.map(|it| find("aic_", it.column()).or(find("", it.column()))),
            Pipe::ALL.map(|it| find("aiv_", it.column())),
        ];
        let times = [find("aicore_", "time"), find("aiv_", "time")];
        ratios.iter().flatten().any(Option::is_some).then_some(Self { profile, ratios, times })
    }

    pub fn pipes(&self, kernel: &Kernel) -> Option<Pipes> {
        let recorded = |column: Option<usize>| self.profile.counters.get(kernel, column?);
        // A counter that was dropped as corrupt must not read as an idle unit.
        match kernel.core {
            Core::Cube | Core::MixedCube => _ = recorded(self.ratios[0][Pipe::Mac as usize])?,
            Core::Vector | Core::MixedVector => _ = recorded(self.ratios[1][Pipe::Vec as usize])?,
            _ => {}
        }
        let value = |column| recorded(column).unwrap_or(0.0);
        let ([cube, vector], times) = (self.ratios.map(|it| it.map(value)), self.times.map(value));
        Pipes::new(cube, vector, times[0].max(times[1]) / kernel.task.span.duration().micros())
    }
}
