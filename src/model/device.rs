//! Tasks that ran on the device, and their hardware counters.

use super::{EventId, Name};
use crate::base::time::Span;

/// What kernels, collectives and copies have in common.
#[derive(Clone, Copy, Debug, Default)]
pub struct Task {
    pub span: Span,
    pub name: Name,
    pub device: Option<u32>,
    pub stream: Option<u32>,
    pub id: Option<u32>,
    /// The compiled or captured graph that the task belongs to.
    pub model: Option<u32>,
    /// The step that the exporter put it in.
    pub recorded_step: Option<i64>,
    /// See [`HostEvent::correlation`](super::HostEvent::correlation).
    pub correlation: Option<u32>,
    pub launch: Launch,
}

/// A position in one of the lists of a [`Device`](super::Device). It depends on the input alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TaskId {
    Kernel(u32),
    Collective(u32),
    Copy(u32),
}

/// The host events that led to a task, in the order in which they happen.
#[derive(Clone, Copy, Debug, Default)]
pub struct Launch {
    pub operator: Option<EventId>,
    pub enqueue: Option<EventId>,
    pub dequeue: Option<EventId>,
    pub call: Option<EventId>,
    /// Shared by the tasks of one replay of a graph.
    pub replay: Option<u32>,
}

impl Launch {
    /// The earliest known link: where the program asked for the task.
    pub fn origin(&self) -> Option<EventId> {
        self.operator.or(self.enqueue).or(self.call)
    }

    /// The last known link, by whose end the device has the task.
    pub fn handover(&self) -> Option<EventId> {
        self.call.or(self.dequeue).or(self.enqueue).or(self.operator)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Kernel {
    pub task: Task,
    pub op_type: Name,
    pub core: Core,
    /// Whether its shapes are resolved at run time.
    pub dynamic: Option<bool>,
    /// Zero if not collected.
    pub blocks: u32,
    /// Blocks on the second kind of core, for a mixed kernel.
    pub mix_blocks: u32,
    pub inputs: Tensors,
    pub outputs: Tensors,
    /// A row of [`Counters`].
    pub counters: Option<u32>,
}

/// Lists separated by `;`, one item per tensor. Dimensions are separated by `,`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tensors {
    pub shapes: Name,
    pub types: Name,
    pub formats: Name,
}

impl Tensors {
    /// Inputs and outputs, each from its shapes, types and formats.
    pub fn sides(parts: [Name; 6]) -> [Self; 2] {
        [0, 3].map(|at| Self { shapes: parts[at], types: parts[at + 1], formats: parts[at + 2] })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Core {
    #[default]
    Unknown,
    /// The cube unit, or the whole AI Core on chips that have one kind of core.
    Cube,
    Vector,
    MixedCube,
    MixedVector,
    AiCpu,
    /// The random-number accelerator.
    Dsa,
    Communication,
}

impl Core {
    /// The vendor's current spelling of each core comes first.
    const SPELLINGS: [(&str, Self); 14] = [
        ("AI_CORE", Self::Cube),
        ("AI_VECTOR_CORE", Self::Vector),
        ("MIX_AIC", Self::MixedCube),
        ("MIX_AIV", Self::MixedVector),
        ("AI_CPU", Self::AiCpu),
        ("DSA_SQE", Self::Dsa),
        ("COMMUNICATION", Self::Communication),
        ("HCCL", Self::Communication),
        ("AICORE", Self::Cube),
        ("AIVEC", Self::Vector),
        ("AIV", Self::Vector),
        ("SIMT", Self::Vector),
        ("AICPU", Self::AiCpu),
        ("DSA", Self::Dsa),
    ];

    pub fn parse(text: &[u8]) -> Self {
        let text = text.strip_prefix(b"KERNEL_").unwrap_or(text);
        let known =
            Self::SPELLINGS.iter().find(|(name, _)| text.eq_ignore_ascii_case(name.as_bytes()));
        known.map_or(Self::Unknown, |&(_, core)| core)
    }

    /// Empty if unknown.
    pub fn label(self) -> &'static str {
        Self::SPELLINGS.iter().find(|(_, core)| *core == self).map_or("", |(name, _)| name)
    }
}

/// Hardware counters: a row per kernel that has any. Times are in µs.
#[derive(Clone, Default)]
pub struct Counters {
    /// As the vendor's CSV files head them.
    titles: Vec<String>,
    /// As [`Self::canonical`] spells them.
    columns: Vec<String>,
    /// Row by row; NaN where absent.
    values: Vec<f64>,
}

impl Counters {
    pub fn new(titles: Vec<String>) -> Self {
        let columns = titles.iter().map(|title| Self::canonical(title)).collect();
        Self { titles, columns, values: Vec::new() }
    }

    /// One spelling for every chip and format: `vec_exe_time(us)` is `vec_time`, and the
    /// database's `aic_total_time` is `aicore_time`.
    pub fn canonical(header: &str) -> String {
        let lower = header.split(['(', '（']).next().unwrap_or(header).trim().to_lowercase();
        let name = lower.replace([' ', '-'], "_").replace("_exe_", "_").replace("_extra", "");
        match name.strip_suffix("_us").unwrap_or(&name) {
            "aic_total_time" | "total_time" => "aicore_time".into(),
            "aiv_total_time" => "aiv_time".into(),
            name => name.into(),
        }
    }

    /// The vendor's CSV title for a counter of a database.
    pub fn title_of(stored: &str) -> String {
        let name = match stored.replace("_extra", "") {
            name if name == "aic_total_time" || name == "total_time" => "aicore_time".into(),
            name if name == "aiv_total_time" => "aiv_time".into(),
            name => name,
        };
        let unit = match () {
            () if name.ends_with(')') => "",
            () if name.ends_with("_time") => "(us)",
            () if name.contains("_bw") => "(GB/s)",
            () => "",
        };
        name + unit
    }

    pub fn titles(&self) -> &[String] {
        &self.titles
    }

    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column == name)
    }

    /// Adds a row in which every value is absent.
    pub fn add_row(&mut self) -> u32 {
        let row = self.values.len() / self.columns.len().max(1);
        self.values.resize(self.values.len() + self.columns.len(), f64::NAN);
        row as u32
    }

    /// Adds whole rows, and returns the first of them.
    pub fn append(&mut self, values: &[f64]) -> u32 {
        let row = self.values.len() / self.columns.len().max(1);
        self.values.extend_from_slice(values);
        row as u32
    }

    pub fn row_mut(&mut self, row: u32) -> &mut [f64] {
        let width = self.columns.len();
        &mut self.values[row as usize * width..][..width]
    }

    pub fn get(&self, kernel: &Kernel, column: usize) -> Option<f64> {
        let value = self.values[kernel.counters? as usize * self.columns.len() + column];
        (!value.is_nan()).then_some(value)
    }
}
