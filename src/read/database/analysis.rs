//! `analysis.db`: the vendor's step table and its analysis of each collective.

use anyhow::Result;
use indexmap::IndexMap;

use crate::model::{Collective, StepTotals, Warning};
use crate::read::input::InputFile;
use crate::read::intern::SharedNames;
use crate::read::sqlite::{Database, Field};
use crate::read::traffic::{Times, Transfer};
use crate::time::Nanos;

pub const TELLING_TABLES: [&str; 2] = ["StepTraceTime", "CommAnalyzerTime"];

#[derive(Default)]
pub struct Analysis {
    pub steps: Vec<StepTotals>,
    pub traffic: Vec<Collective>,
}

pub fn read(file: &InputFile, names: &SharedNames) -> Result<(Analysis, Vec<Warning>)> {
    let database = Database::open(file)?;
    let analysis = Analysis { steps: steps(&database), traffic: traffic(&database, names) };
    Ok((analysis, database.into_warnings()))
}

fn steps(database: &Database) -> Vec<StepTotals> {
    let mut steps = Vec::new();
    let columns = ["step", "deviceId", "computing", "communication_not_overlapped", "free"];
    database.for_each_row("StepTraceTime", columns, |[step, device, computing, exposed, free]| {
        let time = |field: Field| field.number().map(|micros| Nanos::from_micros(micros.max(0.0)));
        steps.push(StepTotals {
            id: step.integer(),
            device: device.id(),
            computing: time(computing)?,
            exposed_communication: time(exposed)?,
            free: time(free)?,
        });
        Some(())
    });
    steps
}

fn traffic(database: &Database, names: &SharedNames) -> Vec<Collective> {
    let mut collectives: IndexMap<[String; 3], Collective> = IndexMap::new();
    let columns = [
        "hccl_op_name",
        "group_name",
        "step",
        "start_timestamp",
        "elapse_time",
        "transit_time",
        "wait_time",
    ];
    database.for_each_row("CommAnalyzerTime", columns, |[name, group, step, times @ ..]| {
        let key = [name, group, step].map(Field::text);
        let [start, elapsed, transit, wait] = times.map(Field::number);
        let collective =
            Times { start, elapsed, transit, wait }.collective(&key[0], &key[1], &key[2], names);
        collectives.extend(collective.map(|collective| (key, collective)));
        Some(())
    });
    let columns =
        ["hccl_op_name", "group_name", "step", "transport_type", "transit_size", "transit_time"];
    database.for_each_row(
        "CommAnalyzerBandwidth",
        columns,
        |[name, group, step, transport, size, time]| {
            if let Some(collective) = collectives.get_mut(&[name, group, step].map(Field::text)) {
                Transfer { size: size.number(), time: time.number() }
                    .add_to(collective, &transport.text());
            }
            Some(())
        },
    );
    collectives.into_values().collect()
}
