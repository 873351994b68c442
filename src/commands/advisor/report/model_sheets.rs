//! The workbook's sheets on the model.

use super::Report;
use super::sheets::{by_profile, micros};
use crate::analysis::{ModelSummary, Phase};
use crate::base::table::{Cell, Table, row};
use crate::base::text::Language;
use crate::output::workbook::Sheet;

const PHASES: [Phase; 4] =
    [Phase::Forward, Phase::Recomputation, Phase::Backward, Phase::Optimizer];

pub fn all(report: &Report, language: Language) -> [Sheet; 4] {
    let sheet = |en, zh, table: Table| {
        let shares =
            table.headers.iter().enumerate().filter(|it| it.1.ends_with("share") || it.1 == "MFU");
        let percent_columns = shares.map(|it| it.0).collect();
        Sheet { percent_columns, ..Sheet::new(language.pick(en, zh), table) }
    };
    [
        sheet("Model", "模型", models(report)),
        sheet("Model Parts", "模型各部分", parts(report)),
        sheet("Layers", "各层", layers(report)),
        sheet("Pipeline", "流水线", pipelines(report)),
    ]
}

fn of_models(
    report: &Report,
    headers: [&[&str]; 2],
    rows: fn(&ModelSummary) -> Vec<Vec<Cell>>,
) -> Table {
    let phases = PHASES.map(|it| format!("{}(us)", it.label().0));
    let [before, after] = headers.map(|it| it.iter().map(|it| (*it).to_owned()));
    let phases = phases.into_iter().filter(|_| !headers[1].is_empty());
    by_profile(report, before.chain(phases).chain(after).collect(), |profile| {
        profile.model.as_ref().map(rows).unwrap_or_default()
    })
}

fn models(report: &Report) -> Table {
    let rest = [
        "TFLOP/s",
        "MFU",
        "peak TFLOP/s",
        "recomputation share",
        "slow products share",
        "products without shapes share",
        "other kernels share",
        "communication share",
        "idle share",
    ];
    of_models(report, [&["layers", "micro-batches"], &rest], |it| {
        let mut cells = row![it.layers, it.micro_batches];
        cells.extend(PHASES.map(|phase| it.phases.get(&phase).map(|time| time.micros()).into()));
        cells.extend(row![it.rates.tflops, it.rates.mfu, it.peak_tflops.map(|peak| peak.value)]);
        cells.extend((0..6).map(|at| it.peak_use.map(|all| all.losses()[at].1).into()));
        vec![cells]
    })
}

fn parts(report: &Report) -> Table {
    of_models(report, [&["part", "time(us)"], &["TFLOP/s", "MFU", "costliest kernel"]], |model| {
        let rows = model.parts.iter().filter(|_| model.parts.len() > 1).map(|it| {
            let mut cells = row![it.part.label().0, micros(it.time())];
            cells
                .extend(PHASES.map(|phase| it.phases.get(&phase).map(|time| time.micros()).into()));
            cells.extend(row![
                it.rates.tflops,
                it.rates.mfu,
                it.kernels.first().map(|it| it.0.as_str())
            ]);
            cells
        });
        rows.collect()
    })
}

fn layers(report: &Report) -> Table {
    of_models(report, [&["layer", "forward(us)", "backward(us)"], &[]], |model| {
        let rows = model.by_layer.iter().enumerate();
        rows.map(|(layer, it)| row![layer, micros(it.forward), micros(it.backward)]).collect()
    })
}

fn pipelines(report: &Report) -> Table {
    let mut table =
        Table::new(["step", "stage", "rank", "phase", "micro-batch", "start(us)", "duration(us)"]);
    for pipeline in report.jobs.iter().filter_map(|job| job.pipeline.as_ref()) {
        for stage in &pipeline.stages {
            for it in &stage.passes {
                let (start, duration) = (micros(it.start), micros(it.duration));
                table.push(row![
                    pipeline.step,
                    stage.stage,
                    stage.rank,
                    it.phase.label().0,
                    it.micro_batch,
                    start,
                    duration
                ]);
            }
        }
    }
    table
}
