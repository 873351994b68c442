//! The data types. Each is a declaration: its columns, the option that collects its data, and the
//! ways to make it, of which the first to yield rows wins.

mod calls;
mod copy;
mod counters;
mod cpu;
mod inference;
mod links;
mod memory;
mod operators;
mod query;
mod statistics;
mod tasks;

use std::path::Path;

use anyhow::Result;

use self::copy::copy;
use self::query::Query;
use super::filter::Filter;
use super::sheet::{Sheet, headers};
use crate::base::table::Cell;
use crate::base::text::Phrase;
use crate::base::time::Span;
use crate::model::{Name, Task};
use crate::read::sources::{Sources, csv_tables};

/// Those of `get_msvp_info`, in its order.
pub const LEGACY: [&DataType; 25] = [
    &calls::RUNTIME_API,
    &tasks::TASK_SCHEDULER,
    &counters::AI_CORE_PMU_EVENTS,
    &operators::GE_BASIC,
    &inference::GE_MODEL_LOAD,
    &inference::GE_MODEL_TIME,
    &cpu::CONTROL_CPU_PMU_EVENTS,
    &cpu::CONTROL_CPU_TOP_FUNCTIONS,
    &cpu::AI_CPU_PMU_EVENTS,
    &cpu::AI_CPU_TOP_FUNCTIONS,
    &cpu::TS_CPU_PMU_EVENTS,
    &links::NIC,
    &links::DVPP,
    &memory::LLC,
    &memory::LLC_AICPU,
    &memory::LLC_CTRLCPU,
    &memory::DDR,
    &cpu::SYS_CPU_USAGE,
    &cpu::PROCESS_CPU_USAGE,
    &cpu::SYS_MEM,
    &cpu::PROCESS_MEM,
    &calls::ACL,
    &operators::AI_CORE_OP_SUMMARY,
    &operators::OP_COUNTER,
    &inference::TOP_DOWN,
];

/// Those of today's msprof.
const MODERN: [&DataType; 12] = [
    &operators::OP_SUMMARY,
    &operators::KERNEL_DETAILS,
    &operators::OP_STATISTIC,
    &calls::API_STATISTIC,
    &tasks::TASK_TIME,
    &operators::COMMUNICATION_STATISTIC,
    &memory::HBM,
    &memory::NPU_MEM,
    &memory::NPU_MODULE_MEM,
    &links::HCCS,
    &links::PCIE,
    &links::ROCE,
];

pub fn declared() -> impl Iterator<Item = &'static DataType> {
    LEGACY.into_iter().chain(MODERN)
}

const NONE_KEPT: Phrase = Phrase(
    "the filter leaves none of its rows; choose another --step, --from or --to",
    "筛选后没有剩余的行；请另选 --step、--from 或 --to",
);

pub struct DataType {
    pub name: &'static str,
    /// Separated by commas, and without `Device_id`.
    columns: &'static str,
    /// What to do when the capture has no such data.
    pub remedy: Phrase,
    methods: &'static [Method],
}

enum Method {
    Query(Query),
    /// The vendor's finished CSV table of this name.
    Copy(&'static str),
    Derive(for<'a> fn(View<'a>) -> MaybeSheet<'a>),
}

/// `None` if the source has no such data.
type MaybeSheet<'a> = Result<Option<Sheet<'a>>>;

/// The capture and the device for which a table is made.
#[derive(Clone, Copy)]
struct View<'a> {
    sources: &'a Sources,
    device: u32,
    filter: Option<&'a Filter>,
    columns: &'static str,
}

impl<'a> View<'a> {
    /// Data that names no device belongs to every device.
    fn owns(self, device: Option<u32>) -> bool {
        device.is_none_or(|device| device == self.device)
    }

    fn keeps(self, task: &Task) -> bool {
        self.filter.is_none_or(|filter| filter.keeps_task(task))
    }

    fn keeps_call(self, span: Span) -> bool {
        self.filter.is_none_or(|filter| filter.keeps_call(span))
    }

    fn text(self, name: Name) -> Cell {
        self.sources.names.lock().text(name).into()
    }

    /// A sheet with the declared columns.
    fn sheet(
        self,
        origin: &Path,
        rows: impl IntoIterator<Item = Vec<Cell>, IntoIter: 'a>,
    ) -> MaybeSheet<'a> {
        Ok(Sheet::new(origin, headers(self.columns), rows))
    }
}

impl DataType {
    pub fn sheet<'a>(
        &self,
        sources: &'a Sources,
        device: u32,
        filter: Option<&'a Filter>,
    ) -> Result<Sheet<'a>, Phrase> {
        let view = View { sources, device, filter, columns: self.columns };
        let attempt = |method: &Method| {
            filter.map(Filter::take_use);
            let sheet = sources.or_warn(match method {
                Method::Query(query) => query.sheet(view),
                Method::Copy(table) => copy(sources, table, device),
                Method::Derive(derive) => derive(view),
            });
            // The next method would give the whole table in place of none of its rows.
            match filter.is_some_and(Filter::take_use) {
                true => Some(sheet.map(|it| Sheet { is_filtered: true, ..it }).ok_or(NONE_KEPT)),
                false => sheet.map(Ok),
            }
        };
        let sheet = self.methods.iter().find_map(attempt).ok_or(self.remedy)??;
        let is_modern = MODERN.iter().any(|modern| modern.name == self.name);
        let has_device = sheet.headers.iter().any(|header| header == csv_tables::DEVICE);
        Ok(if is_modern && !has_device {
            sheet.with_first_column(csv_tables::DEVICE, device.into())
        } else {
            sheet
        })
    }

    /// Whether this type already offers the vendor's CSV table of that name.
    pub fn covers(&self, table: &str) -> bool {
        let copies = |method: &Method| matches!(method, Method::Copy(name) if *name == table);
        self.name == table || self.methods.iter().any(copies)
    }
}

/// A CSV table of the capture for which no type is declared.
pub fn undeclared<'a>(sources: &'a Sources, table: &str, device: u32) -> Option<Sheet<'a>> {
    Some(
        sources
            .or_warn(copy(sources, table, device))?
            .with_first_column(csv_tables::DEVICE, device.into()),
    )
}

/// Unwraps data, or leaves the method with none.
macro_rules! need {
    ($data:expr) => {
        match $data {
            Some(data) => data,
            None => return Ok(None),
        }
    };
}
use need;
