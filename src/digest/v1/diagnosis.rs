//! A rank's summary, findings and warnings.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::values::{KernelClass, Ledger, Micros, Text, Time};
use crate::base::table::Cell;
use crate::base::wire::{convert, wire};
use crate::checks::CheckId;
use crate::{analysis, checks, digest, model};

/// Any text: the program that wrote it may have had other checks.
type CheckName = String;
convert!(CheckName, CheckId, |id| id.to_string(), |name| CheckId::from_stored(&name));

wire! {
    pub struct Diagnosis for digest::Diagnosis {
        summary: Summary,
        findings: Vec<Finding>,
        checks: Vec<CheckResult>,
        warnings: Vec<Warning>,
    }
    pub struct Warning for model::Warning {
        file: String,
        message: Text,
        damage: bool,
    }
    pub struct Summary for digest::ProfileSummary {
        path: String,
        rank: Option<u32>,
        device: Option<u32>,
        format: Format,
        source: String,
        level: Option<u8>,
        kernels: usize,
        collectives: usize,
        launcher_share: f64,
        verdict: Verdict,
        step_us: Micros => step,
        step_min_us: Micros => step_min,
        step_max_us: Micros => step_max,
        ledger: Ledger,
        overall: Overall,
        steps: Vec<Step>,
    } without top_kernels, step_basis, step_groups, serving, experts, model, replay, critical_path,
        label;
    pub enum Format for model::Format {
        "pytorch" => PyTorch,
        "mindspore" => MindSpore,
        "msprof" => Msprof,
        "msmonitor" => Msmonitor,
        "mspti" => Mspti,
        "kineto" => Kineto,
    }
    pub struct Verdict for analysis::Verdict {
        bound: Bound,
        summary: Text,
    }
    pub enum Bound for analysis::Bound {
        "compute" => Compute,
        "communication" => Communication,
        "host" => Host,
        "unknown" => Unknown,
    }
    pub struct Overall for analysis::Overall {
        kernel_classes_us: BTreeMap<KernelClass, Micros> => classes,
        lead_in_us: Micros => lead_in,
    }
    pub struct Step for digest::StepSummary {
        id: Option<i64>,
        inferred: bool,
        set_aside: Option<SetAside>,
        start_us: Option<Time> => start,
        duration_us: Micros => duration,
        computing_us: Micros => computing,
        exposed_communication_us: Micros => exposed_communication,
        free_us: Micros => free,
        ledger: Ledger,
    } without batch, group, kernels;
    pub struct Finding for checks::Finding {
        check: CheckName,
        priority: Priority,
        title: Text,
        detail: Text,
        rank: Option<u32>,
        ranks: Vec<u32>,
        profiles: Vec<usize>,
        saving_us: Option<Micros> => saving,
        saving_max_us: Option<Micros> => saving_max,
        saving_share: Option<f64>,
        worst_step: Option<WorstStep>,
        time_us: Micros => time,
        calls: f64,
        evidence: Vec<Evidence>,
        evidence_omitted: usize,
        advice: Vec<Text>,
        snippet: Option<String>,
    } without hidden_by, overlaps_plan, estimate, fixes, planned, commands, measured_on;
    pub enum Priority for checks::Priority {
        "high" => High,
        "medium" => Medium,
        "low" => Low,
        "info" => Info,
    }
    pub struct WorstStep for checks::WorstStep {
        id: Option<i64>,
        saving_us: Micros => saving,
    }
    pub struct Evidence for checks::Evidence {
        name: Text,
        calls: f64,
        time_us: Micros => time,
        saving_us: Option<Micros> => saving,
        longest_us: Micros => longest,
        timestamp_us: Option<Time> => at,
        operator: Option<String>,
        source: Option<String>,
        stack: Vec<String>,
        facts: IndexMap<String, Fact>,
    }
    pub struct CheckResult for checks::CheckResult {
        check: CheckName,
        status: Status,
        reason: Option<Text>,
        profiles: Vec<usize>,
    }
    pub enum Status for checks::Status {
        "failed" => Failed,
        "fired" => Fired,
        "clean" => Clean,
        "skipped" => Skipped,
    }
}

/// It is read as a JSON value, since trying each variant in turn is slow.
#[derive(Serialize, Deserialize)]
#[serde(untagged, try_from = "Value")]
pub enum Fact {
    Null,
    Integer(i64),
    Number(f64),
    Text(String),
}

impl TryFrom<Value> for Fact {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let fact = match value {
            Value::Null => Some(Self::Null),
            Value::String(text) => Some(Self::Text(text)),
            _ => value.as_i64().map(Self::Integer).or(value.as_f64().map(Self::Number)),
        };
        fact.ok_or("a fact is a number, a text or null")
    }
}

convert!(
    Fact,
    Cell,
    |cell| match cell {
        Cell::Empty => Fact::Null,
        Cell::Integer(value) => Fact::Integer(value),
        Cell::Number(value) => Fact::Number(value),
        Cell::Text(value) | Cell::Decimal(value) => Fact::Text(value),
        Cell::Time(time) => Fact::Text(time.to_string()),
    },
    |fact| match fact {
        Fact::Null => Cell::Empty,
        Fact::Integer(value) => Cell::Integer(value),
        Fact::Number(value) => Cell::Number(value),
        Fact::Text(value) => Cell::Text(value),
    }
);

#[derive(serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SetAside {
    WarmUp,
    StartUpSkew,
    CutOff,
    OutsideIterations,
}

// Version 2 tells a server's waiting apart again, by the step's kind.
crate::base::wire::convert!(
    SetAside,
    analysis::SetAside,
    |why| match why {
        analysis::SetAside::WarmUp => SetAside::WarmUp,
        analysis::SetAside::StartUpSkew => SetAside::StartUpSkew,
        analysis::SetAside::CutOff => SetAside::CutOff,
        analysis::SetAside::OutsideIterations
        | analysis::SetAside::NoRequest
        | analysis::SetAside::OtherKind => SetAside::OutsideIterations,
    },
    |stored| match stored {
        SetAside::WarmUp => analysis::SetAside::WarmUp,
        SetAside::StartUpSkew => analysis::SetAside::StartUpSkew,
        SetAside::CutOff => analysis::SetAside::CutOff,
        SetAside::OutsideIterations => analysis::SetAside::OutsideIterations,
    }
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fact_is_a_number_a_text_or_null_and_anything_else_is_refused() {
        let read = |json| serde_json::from_str::<Fact>(json);
        for json in ["null", "-3", "3.0", r#""3""#] {
            assert_eq!(serde_json::to_string(&read(json).unwrap()).unwrap(), json);
        }
        for json in ["true", "[1]", "{}"] {
            assert!(read(json).is_err(), "{json}");
        }
    }
}
