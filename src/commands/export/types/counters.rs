//! The hardware counters of the AI cores, by task or sampled by core.

use indexmap::{IndexMap, IndexSet};

use super::operators::own;
use super::query::{Query, sqlite, unified};
use super::statistics::average;
use super::{DataType, MaybeSheet, Method, View, need};
use crate::base::stats::round_to;
use crate::base::table::{Cell, row};
use crate::base::text::Phrase;
use crate::commands::export::sheet::{Sheet, headers};
use crate::model::{Counters, Info, Kernel};
use crate::read::operators::Operator;
use crate::read::side_files::apply_device_info;

pub const AI_CORE_PMU_EVENTS: DataType = DataType {
    name: "ai_core_pmu_events",
    columns: "Task ID,Stream ID,Op Name",
    remedy: Phrase(
        "collect with msprof --ai-core=on, or with aic_metrics at Level1 in PyTorch",
        "请用 msprof --ai-core=on 采集，或在 PyTorch 中使用 Level1 并设置 aic_metrics",
    ),
    methods: &[
        Method::Derive(counters_by_task),
        Method::Derive(|view| counters_by_core(view, SAMPLED_UNIFIED)),
        Method::Derive(|view| counters_by_core(view, SAMPLED_PARSED)),
        Method::Copy("ai_core_utilization"),
    ],
};

/// Cube and vector cores are numbered apart, so where there are both, a metric names its kind.
const SAMPLED_UNIFIED: Query = unified(
    "SAMPLE_PMU_SUMMARY",
    "SELECT coreId,
            iif((SELECT count(DISTINCT coreType) FROM {table} WHERE deviceId = ?1) > 1
                AND m.value NOT LIKE 'ai__%', lower(c.value) || '_', '') || m.value,
            s.value
     FROM {table} s JOIN STRING_IDS m ON m.id = metric LEFT JOIN STRING_IDS c ON c.id = coreType
     WHERE deviceId = ?1 ORDER BY coreId, s.rowid",
);
const SAMPLED_PARSED: Query = sqlite(
    "aicore",
    "MetricSummary",
    "SELECT coreid, metric, value FROM {table} ORDER BY coreid, rowid",
);

/// The counters that were collected, and those that the vendor works out from them.
pub struct CounterColumns<'a> {
    counters: &'a Counters,
    /// The vendor's tables leave out the pipes that a vector core lacks.
    shown: Vec<usize>,
    /// The column of cube cycles, and how many of them the chip has in a microsecond.
    cube: Option<(usize, Option<f64>)>,
    /// The columns of the MTE2, cube and vector ratios.
    memory_bound: Option<[usize; 3]>,
}

impl<'a> CounterColumns<'a> {
    pub fn new(view: View, counters: &'a Counters) -> Self {
        let find = |name: &str| counters.column(name);
        let cycles_per_micro = || {
            let side = view.sources.device_sides().find(|side| side.device == Some(view.device))?;
            let mut info = Info::default();
            apply_device_info(&side.json("info.json").ok()?, &mut info);
            Some(info.chip.megahertz? * f64::from(info.chip.cube_cores?))
        };
        let lacks_cube = find("aic_mac_ratio").is_some() && find("cube_utilization").is_none();
        let cube = find("aic_total_cycles")
            .filter(|_| lacks_cube)
            .map(|cycles| (cycles, cycles_per_micro()));
        let ratios = || Some([find("mte2_ratio")?, find("mac_ratio")?, find("vec_ratio")?]);
        let is_shown = |&column: &usize| {
            !["aiv_mac_", "aiv_mte1_"]
                .iter()
                .any(|pipe| counters.columns()[column].starts_with(pipe))
        };
        let shown = (0..counters.columns().len()).filter(is_shown).collect();
        Self {
            counters,
            shown,
            cube,
            memory_bound: ratios().filter(|_| find("memory_bound").is_none()),
        }
    }

    pub fn headers(&self) -> Vec<String> {
        let derived =
            [self.memory_bound.map(|_| "memory_bound"), self.cube.map(|_| "cube_utilization(%)")];
        self.shown
            .iter()
            .map(|&column| self.counters.titles()[column].clone())
            .chain(derived.into_iter().flatten().map(Into::into))
            .collect()
    }

    pub fn append(&self, kernel: &Kernel, row: &mut Vec<Cell>) {
        let get = |column| self.counters.get(kernel, column);
        row.extend(self.shown.iter().map(|&column| Cell::from(get(column))));
        row.extend(self.memory_bound.map(|columns| {
            // The vendor divides the ratios as they are printed.
            let [loading, cube, vector] = columns.map(|column| Some(round_to(get(column)?, 3)));
            Cell::from(
                loading
                    .zip(cube.zip(vector))
                    .map(|(loading, (cube, vector))| loading / cube.max(vector)),
            )
        }));
        row.extend(self.cube.map(|(cycles, per_micro)| {
            let available =
                per_micro.map(|per_micro| per_micro * kernel.task.span.duration().micros());
            Cell::from(get(cycles).zip(available).map(|(used, available)| 100.0 * used / available))
        }));
    }
}

fn counters_by_task(view: View<'_>) -> MaybeSheet<'_> {
    let found = need!(view.sources.operators());
    let counters = CounterColumns::new(view, &found.data.counters);
    let headers = [headers(view.columns), counters.headers()].concat();
    let counted = own(view, &found.data).filter(|operator| operator.kernel.counters.is_some());
    let counted = counted.filter(move |operator| view.keeps(operator.task()));
    let rows = counted.map(move |Operator { kernel, .. }| {
        let mut row = row![kernel.task.id, kernel.task.stream, view.text(kernel.task.name)];
        counters.append(kernel, &mut row);
        row
    });
    Ok(Sheet::new(&found.origin, headers, rows))
}

/// Turns rows of core, metric and value into a row for each core and a column for each metric.
fn counters_by_core(view: View<'_>, query: Query) -> MaybeSheet<'_> {
    let found = need!(query.rows(view)?);
    let (mut metrics, mut cores) = (IndexSet::new(), IndexMap::<i64, Vec<Cell>>::new());
    for row in found.data {
        if let Ok([core, Cell::Text(metric), value]) = <[Cell; 3]>::try_from(row)
            && let Some(core) = core.number()
        {
            let (column, cells) =
                (metrics.insert_full(metric).0, cores.entry(core as i64).or_default());
            cells.resize(cells.len().max(column + 1), Cell::Empty);
            cells[column] = value;
        }
    }
    let label = |(core, mut cells): (i64, Vec<Cell>)| {
        cells.resize(metrics.len(), Cell::Empty);
        [row![format!("Core{core}")], cells].concat()
    };
    let mut rows: Vec<Vec<Cell>> = cores.into_iter().map(label).collect();
    need!(rows.first());
    rows.push(average(&rows, 0));
    Ok(Sheet::new(&found.origin, ["Core ID".to_owned()].into_iter().chain(metrics).collect(), rows))
}
