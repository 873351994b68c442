//! The tables: each column's name, type, description and value, declared in one place.
//!
//! Saved files hold these names. A column may be added; any other change needs a new
//! [`VERSION`](super::saved::VERSION).

mod device;
mod host;
mod lacks;
mod report;
mod rows;
mod view;

use serde::Serialize;

pub use self::device::Sampled;
pub use self::lacks::{Lack, lack_of_column, lack_of_table};
pub use self::report::ReportView;
pub use self::rows::Rows;
pub use self::view::RankView;
use crate::base::table::Cell;
use crate::base::text::Phrase;

pub static ALL: [&Table; 15] = [
    &report::RANKS,
    &report::STEPS,
    &report::LEDGER,
    &device::KERNELS,
    &device::COLLECTIVES,
    &device::GAPS,
    &device::STACKS,
    &host::HOST_EVENTS,
    &host::RANGES,
    &host::MEMORY,
    &host::ALLOCATIONS,
    &device::COUNTERS,
    &report::CRITICAL_PATH,
    &report::FINDINGS,
    &report::EVIDENCE,
];

pub struct Table {
    pub name: &'static str,
    pub doc: Phrase,
    /// Without [`OWNER`].
    pub own_columns: &'static [Column],
    pub fill: Fill,
}

pub enum Fill {
    /// From one profile at a time. The table starts with the columns of [`OWNER`].
    Rank(fn(&RankView, &mut Rows)),
    /// From the advisor's report on them all.
    Report(fn(&ReportView, &mut Rows)),
}

pub struct Column {
    pub name: &'static str,
    pub kind: Kind,
    pub doc: Phrase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Integer,
    Real,
    Text,
    /// Microseconds since the profile's origin.
    Moment,
}

pub static OWNER: [Column; 2] = [
    Column { name: "profile", kind: Kind::Integer, doc: PROFILE },
    Column { name: "rank", kind: Kind::Integer, doc: RANK },
];

const PROFILE: Phrase = Phrase("The profile's number in `ranks`", "该 profile 在 `ranks` 中的编号");
const RANK: Phrase = Phrase(
    "Its rank; the profile's number if none is recorded",
    "rank 号；未记录时为 profile 的编号",
);
const STEP: Phrase = Phrase(
    "The step's id; null outside the steps, or if they have no ids",
    "step 编号；不属于任何 step 或 step 没有编号时为空",
);
const COUNTED: Phrase = Phrase(
    "1 if the step counts in the advisor's means, else 0",
    "该 step 计入 advisor 的平均值时为 1，否则为 0",
);
const START: Phrase = Phrase("When it begins", "开始时刻");
const DURATION: Phrase = Phrase("How long it lasts", "持续时间");
const OPERATOR: Phrase =
    Phrase("The outermost framework operator behind it", "对应的最外层框架算子");
const SOURCE: Phrase = Phrase(
    "The innermost frame outside library code, as recorded",
    "库代码之外最内层的栈帧（原样）",
);
const LINE: Phrase =
    Phrase("The same, short: `model/net.py:88 forward`", "同上的简写：`model/net.py:88 forward`");
const CAUSE: Phrase =
    Phrase("A cause of the ledger, such as `idle_sync`", "耗时账本中的原因，如 `idle_sync`");

impl Table {
    pub fn columns(&self) -> impl Iterator<Item = &'static Column> + use<> {
        let owner = if self.is_of_report() { &[][..] } else { &OWNER };
        owner.iter().chain(self.own_columns)
    }

    pub fn is_of_report(&self) -> bool {
        matches!(self.fill, Fill::Report(_))
    }

    pub fn definition(&self) -> String {
        let columns = self.columns().map(|it| format!("{} {}", it.name, it.kind.sql()));
        format!("CREATE TABLE {} ({});", self.name, Vec::from_iter(columns).join(", "))
    }
}

impl Kind {
    pub fn sql(self) -> &'static str {
        match self {
            Self::Integer => "INTEGER",
            Self::Real | Self::Moment => "REAL",
            Self::Text => "TEXT",
        }
    }
}

/// A choice, by its name in JSON.
fn key(choice: impl Serialize) -> Cell {
    serde_json::to_value(choice).ok().as_ref().and_then(|it| it.as_str()).into()
}

fn flag(is_set: bool) -> Cell {
    u32::from(is_set).into()
}

/// Declares a table. A value is worked out only if the query uses its column.
macro_rules! table {
    (
        $table:ident = $name:literal, $doc:expr;
        $fill:ident($view:ident) for $row:pat in $rows:expr;
        $($column:literal: $kind:ident, $column_doc:expr => $value:expr;)*
    ) => {
        pub static $table: super::Table = super::Table {
            name: $name,
            doc: $doc,
            own_columns: &[
                $(super::Column { name: $column, kind: super::Kind::$kind, doc: $column_doc },)*
            ],
            fill: super::Fill::$fill(|$view, out| {
                for $row in $rows {
                    out.begin_row();
                    $(out.next_cell(|| $value.into());)*
                }
            }),
        };
    };
}
use table;
