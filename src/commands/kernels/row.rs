//! One kernel at one shape: its calls, its rates and its judgement.

use indexmap::IndexMap;
use serde::Serialize;

use crate::analysis::{
    Board, Fault, Figure, Judgement, KernelLimit, Measured, Pipe, Roof, Thresholds, function_name,
};
use crate::base::stats::{median_time, quantile, round_to};
use crate::base::text::{Text, clip};
use crate::base::time::Nanos;

/// What tells one row from another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, schemars::JsonSchema)]
pub struct Identity {
    /// Where only a framework's operator has shapes, a call is all kernels of that operator. This is
    /// then the longest of them, and `type` is the operator.
    pub name: String,
    #[serde(rename = "type")]
    pub op_type: Option<String>,
    /// Of the inputs, separated by `;`.
    pub shapes: Option<String>,
    pub data_types: Option<String>,
    pub output_shapes: Option<String>,
    pub output_data_types: Option<String>,
    /// Of an operator, where they decide its work.
    pub arguments: Option<String>,
    pub blocks: Option<u32>,
    /// Where the path has several runs that are not the ranks of one job.
    pub capture: Option<String>,
}

/// The calls of a row before it is judged.
pub struct Calls {
    /// Without warm-up, in order.
    pub times: Vec<Nanos>,
    pub warm_up: usize,
    pub measured: Measured,
    pub roof: Roof,
    pub cores: Option<Figure>,
    pub operator: Option<String>,
    pub source: Option<String>,
}

/// Times leave warm-up out. The pipes and the rates are those of the median call.
#[derive(Serialize, schemars::JsonSchema)]
pub struct Row {
    #[serde(flatten)]
    pub id: Identity,
    /// With the warm-up calls.
    pub calls: usize,
    pub warm_up_calls: usize,
    /// A sum of durations.
    #[serde(rename = "time_us")]
    pub time: Nanos,
    /// Of the time of all kernels that pass `--kernel` and `--shape`.
    pub share: f64,
    #[serde(rename = "median_us")]
    pub median: Nanos,
    #[serde(rename = "min_us")]
    pub min: Nanos,
    #[serde(rename = "max_us")]
    pub max: Nanos,
    /// Half the distance between the quartiles, as a share of the median. `None` for one call.
    pub spread_share: Option<f64>,
    pub core: Option<&'static str>,
    /// Each busy pipe's share of its core's cycles.
    pub pipes: IndexMap<&'static str, f64>,
    /// The useful arithmetic of a call, and the bytes that it has to move.
    pub flops: Option<f64>,
    pub bytes: Option<f64>,
    /// Whether it may use only a part of its tensors, so that its counts and rates may be lower.
    pub is_upper_bound: bool,
    pub tflops: Option<f64>,
    /// Of `bytes`, or of the bytes that `msprof op` measured.
    pub gb_per_s: Option<f64>,
    pub roof: Roof,
    /// The share of its time that its useful work would take at the roof.
    pub efficiency: Option<f64>,
    pub limit: KernelLimit,
    /// The one to mend first comes first.
    pub faults: Vec<Fault>,
    /// A call's time once the first fault is mended. `None` if that cannot be priced.
    #[serde(rename = "target_us")]
    pub target: Option<Nanos>,
    pub why: Text,
    pub advice: Vec<Text>,
    pub operator: Option<String>,
    /// The innermost frame outside library code.
    pub source: Option<String>,
    /// From `msprof op`.
    pub board: Option<Board>,
    #[serde(skip)]
    pub times: Vec<Nanos>,
    #[serde(skip)]
    pub measured: Measured,
}

impl Identity {
    /// The type of a library kernel, and the name of any other without its template arguments.
    pub fn label(&self) -> String {
        clip(&function_name(self.op_type.as_ref().unwrap_or(&self.name)), 64)
    }
}

impl Row {
    /// Its share is set once all rows are known.
    pub fn of(id: Identity, calls: Calls, thresholds: Thresholds) -> Self {
        let Calls { times, warm_up, measured, roof, cores, operator, source } = calls;
        let mut sorted = Vec::from_iter(times.iter().map(|time| time.micros()));
        sorted.sort_by(f64::total_cmp);
        let at = |share| Nanos::from_micros(quantile(&sorted, share));
        let measured = Measured { time: median_time(times.iter().copied()), ..measured };
        let judgement = Judgement::of(&measured, roof, cores, thresholds);
        let work = measured.work.as_ref();
        let ratio = |pipe: Pipe| Some((pipe.name(), round_to(measured.pipes?.ratio(pipe), 3)));
        Self {
            id,
            calls: times.len() + warm_up,
            warm_up_calls: warm_up,
            time: times.iter().copied().sum(),
            share: 0.0,
            median: measured.time,
            min: at(0.0),
            max: at(1.0),
            spread_share: (times.len() > 1)
                .then(|| round_to((at(0.75) - at(0.25)).share_of(measured.time) / 2.0, 6)),
            core: Some(measured.core.label()).filter(|label| !label.is_empty()),
            pipes: Pipe::ALL.into_iter().filter_map(ratio).filter(|it| it.1 > 0.0).collect(),
            flops: work.and_then(|work| work.flops),
            bytes: work.and_then(|work| work.bytes),
            is_upper_bound: work.is_some_and(|work| work.is_upper_bound && work.bytes.is_some()),
            tflops: measured.tflops().map(|rate| round_to(rate, 6)),
            gb_per_s: measured.gb_per_s().map(|rate| round_to(rate, 3)),
            roof,
            efficiency: judgement.efficiency.map(|share| round_to(share, 6)),
            limit: judgement.limit,
            target: judgement.target,
            why: judgement.why(&measured),
            advice: judgement.cures().into_iter().map(Text::from).collect(),
            faults: judgement.faults,
            operator,
            source,
            board: measured.board.clone(),
            times,
            measured,
        }
    }

    /// Of all calls, if the first fault is mended.
    pub fn gain(&self) -> Option<Nanos> {
        Some(self.time.scaled(1.0 - self.target?.share_of(self.median)))
    }
}
