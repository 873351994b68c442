//! `module_statistic`: kernel time by module and operator.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};

use super::placement::{Basis, OperatorCall, Placement, join};
use super::profiles::Profiles;
use super::{Need, RecipeOutput};
use crate::base::table::{Cell, Table, row};
use crate::base::text::{Phrase, Text, percent, text};
use crate::base::time::Nanos;
use crate::commands::cluster::Export;
use crate::commands::cluster::preview::{Column, Preview, RANK, TOTAL, Unit};

pub const NEED: Need = Need(
    Phrase("kernels that can be placed in modules", "可归入模块的 kernel"),
    Phrase(
        "profile with with_modules=True, or put mstx ranges of the domain Module around the modules",
        "请在采集时设置 with_modules=True，或用 Module 域的 mstx range 包住各模块",
    ),
);
pub const PARENT: Phrase = Phrase("within", "所属模块");
pub const MODULE: Phrase = Phrase("module", "模块");
/// In a workbook, and in the database.
pub const HEADERS: [(&str, &str); 7] = [
    ("Parent Module", "parentModule"),
    ("Module", "module"),
    ("Op Name", "opName"),
    ("Kernel List", "kernelList"),
    ("Total Kernel Duration(ns)", "totalKernelDuration(ns)"),
    ("Avg Kernel Duration(ns)", "avgKernelDuration(ns)"),
    ("Op Count", "opCount"),
];
const SHOWN: [Column; 5] = [
    Column("module", Unit::Plain, MODULE),
    Column("rank", Unit::Plain, RANK),
    Column("time", Unit::Ns, TOTAL),
    Column("share", Unit::Share, Phrase("share", "占比")),
    Column("parent", Unit::Plain, PARENT),
];

/// The calls of one operator at one place in a module.
pub struct Line<'p, 'a> {
    pub parent: &'p str,
    pub module: String,
    /// Tells apart a module's calls that run other operators, where they follow each other.
    variant: Option<usize>,
    pub kernels: String,
    pub calls: Vec<&'p OperatorCall<'a>>,
}

pub fn run(profiles: &mut Profiles) -> Result<RecipeOutput> {
    let ranks = profiles.read(|rank| {
        let (basis, placement) = Placement::best(rank)?;
        let (lines, mut times) = (lines(&placement), BTreeMap::<_, Nanos>::new());
        lines.iter().for_each(|it| {
            *times.entry((it.parent.to_owned(), it.module.clone())).or_default() += it.time()
        });
        Some((basis, times, Vec::from_iter(lines.iter().map(Line::cells))))
    })?;
    profiles.require(&ranks.parts, Option::is_some, &NEED)?;
    let (mut shown, mut tables) = (Table::new(SHOWN.map(|it| it.0)), BTreeMap::new());
    let (mut basis, mut longest) = (Basis::Ranges, (Nanos(-1), Text::default()));
    for (rank, (own_basis, times, rows)) in
        ranks.parts.into_iter().filter_map(|(rank, it)| Some((rank, it?)))
    {
        let total = times.values().copied().sum();
        for ((parent, module), time) in times {
            shown.push(row![&*module, rank, time.0, time.share_of(total), &*parent]);
            let (module, share) = (join(&parent, &module), percent(time.share_of(total)));
            if time > longest.0 {
                longest = (
                    time,
                    text!(
                        "The costliest module is {module}: {time} of kernels on rank {rank}, {share} of those in modules.",
                        "耗时最多的模块是 {module}：在 rank {rank} 上 kernel 耗时 {time}，占模块内 kernel 的 {share}。"
                    ),
                );
            }
        }
        basis = basis.max(own_basis);
        tables.insert(rank, rows);
    }
    let output = RecipeOutput::new(
        longest.1.then(basis.note()),
        Preview::largest_rows(&shown, "time", &SHOWN),
    );
    if profiles.export == Export::Text {
        return Ok(output.workbooks("module_statistic", &HEADERS.map(|it| it.0), tables));
    }
    let mut table = Table::new(HEADERS.map(|it| it.1).into_iter().chain(["rankID"]));
    for (rank, rows) in tables {
        rows.into_iter().for_each(|cells| table.push(cells.into_iter().chain([rank.into()])));
    }
    Ok(output.table("ModuleStatistic", "module_statistic.csv", table))
}

/// In the order of their first calls.
pub fn lines<'p, 'a>(placement: &'p Placement<'a>) -> Vec<Line<'p, 'a>> {
    let mut by_module: BTreeMap<usize, Vec<&OperatorCall>> = BTreeMap::new();
    placement.operators.iter().for_each(|it| by_module.entry(it.module).or_default().push(it));
    let (mut sequences, mut calls) = (IndexSet::new(), IndexMap::<_, Vec<_>>::new());
    for (module, operators) in by_module {
        let module = &placement.modules[module];
        let sequence = sequences.insert_full(Vec::from_iter(operators.iter().map(|it| it.name))).0;
        for (place, operator) in operators.into_iter().enumerate() {
            let kernels = Vec::from_iter(operator.tasks.iter().map(|task| task.name)).join(", ");
            let key = (module.parent.as_str(), module.label(), sequence, place, kernels);
            calls.entry(key).or_default().push(operator);
        }
    }
    calls.sort_by_cached_key(|_, calls| calls.iter().map(|call| call.start).min());
    let line = |((parent, module, sequence, _, kernels), calls)| Line {
        parent,
        module,
        variant: Some(sequence),
        kernels,
        calls,
    };
    let mut lines = Vec::from_iter(calls.into_iter().map(line));
    for run in lines.chunk_by_mut(|a, b| (a.parent, &a.module) == (b.parent, &b.module)) {
        let variants = Vec::from_iter(BTreeSet::from_iter(run.iter().map(|line| line.variant)));
        for line in run {
            line.variant =
                variants.binary_search(&line.variant).ok().filter(|_| variants.len() > 1);
        }
    }
    lines
}

impl Line<'_, '_> {
    pub fn time(&self) -> Nanos {
        self.calls.iter().flat_map(|call| &call.tasks).map(|task| task.time).sum()
    }

    /// Under [`HEADERS`].
    pub fn cells(&self) -> Vec<Cell> {
        let suffix = self.variant.map(|number| format!("_{number}")).unwrap_or_default();
        let (time, count) = (self.time().0 as f64, self.calls.len());
        let names = row![
            Cell::Text(self.parent.into()),
            format!("{}{suffix}", self.module),
            self.calls[0].name
        ];
        [names, row![&*self.kernels, time, time / count as f64, count]].concat()
    }
}
