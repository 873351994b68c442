//! What ranks and runs are compared on.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::tables::StepRow;
use super::values::{Cause, Ledger, Micros, Span};
use crate::base::wire::{convert, wire};
use crate::job::summary::{self, contributors, step_figures, totals};
use crate::model;

/// Nanoseconds, in runs that share a step.
type Runs = Vec<(Option<i64>, Vec<i64>)>;
convert!(Runs, summary::DurationsByStep, |durations| durations.0, |runs| {
    summary::DurationsByStep(runs)
});
convert!(Map<String, Value>, Map<String, Value>, |value| value, |stored| stored);
convert!(BTreeSet<u32>, BTreeSet<u32>, |value| value, |stored| stored);

wire! {
    pub struct Identity for summary::Identity {
        path: String,
        rank: Option<u32>,
        device: Option<u32>,
        host_name: Option<String>,
        host_uid: Option<String>,
        from_database: bool,
        groups: Vec<Group>,
        parallelism: BTreeMap<String, u32>,
        distributed_args: Option<Map<String, Value>>,
    }
    without run;
    pub struct Group for model::Group {
        id: String,
        hash: u64,
        name: String,
        ranks: Vec<u32>,
    }

    pub struct Timeline for summary::Timeline {
        steps: Vec<StepTime>,
        collectives: Vec<(String, CollectiveTiming)>,
        groups: BTreeMap<u64, GroupUse>,
        costs: Vec<(String, Cost)>,
    } without outline, workload;
    pub struct StepTime for summary::StepTime {
        id: Option<i64>,
        inferred: bool,
        counts: bool,
        ledger: Ledger,
    } without is_dummy;
    pub struct CollectiveTiming for summary::CollectiveTiming {
        step: Option<u32>,
        group: u64,
        span: Span,
        exposed: Micros,
        wait: Micros,
        awaited: Option<u32>,
        rdma_megabytes: f64,
        rdma_time: Micros,
        computed_before: Micros,
        idled_before: Micros,
    } without kernel_role, shapes;
    pub struct GroupUse for summary::GroupUse {
        label: String,
        last_position: Option<u32>,
    }
    pub struct Cost for summary::Cost {
        cause: Cause,
        calls: f64,
        time: Micros,
        source: Option<String>,
    }

    pub struct Totals for summary::Totals {
        steps: usize,
        recorded: Recorded,
        kernels: Vec<KernelTotal>,
        operators: Vec<OperatorTotal>,
        contributors: Vec<Contributor>,
    } without kernel_times, peak_memory;
    pub struct Recorded for totals::Recorded {
        operators: bool,
        stacks: bool,
    }
    pub struct KernelTotal for totals::KernelTotal {
        name: String,
        core: String,
        shapes: String,
        #[serde(flatten)]
        durations: Durations,
    }
    pub struct Durations for totals::Durations {
        calls: usize,
        total_us: Micros => total,
        min_us: Micros => min,
        max_us: Micros => max,
    }
    pub struct OperatorTotal for totals::OperatorTotal {
        name: String,
        #[serde(flatten)]
        time: HostTime,
    }
    pub struct HostTime for totals::HostTime {
        calls: usize,
        total_us: Micros => total,
        self_us: Micros => own,
    }
    pub struct Contributor for contributors::Contributor {
        cause: Cause,
        name: String,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        operator: String,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        source: String,
        time_us: Micros => time,
    } without group;

    pub struct Statistics for summary::Statistics {
        steps: Vec<StepFigures>,
        kernels: Vec<(KernelKind, Runs)>,
        calls: BTreeMap<String, Runs>,
        payloads: Vec<Option<(String, u64)>>,
        gaps: Vec<Gap>,
        megahertz: BTreeSet<u32>,
    }
    pub struct StepFigures for summary::StepFigures {
        row: StepRow,
        marked: Option<Span>,
        window: Span,
        copying: Micros,
        exposed_copying: Micros,
        communicating: Vec<Communicating>,
    }
    pub struct Communicating for step_figures::Communicating {
        kinds: Vec<String>,
        time: Micros,
        exposed: Micros,
    }
    pub struct KernelKind for summary::KernelKind {
        name: String,
        op_type: String,
        core: String,
        input_shapes: String,
    }
    pub struct Gap for summary::Gap {
        step: Option<i64>,
        span: Span,
        between_operators: Option<Micros>,
        between_launches: Option<Micros>,
        cause: Option<(Cause, Micros)>,
        call: Option<String>,
    }
}
