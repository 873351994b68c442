//! Types made from the host's calls into CANN. They belong to every device of their capture.

use anyhow::Result;

use super::statistics::{Durations, durations_by_key, sort_by_total};
use super::{DataType, MaybeSheet, Method, View, need};
use crate::base::table::{Cell, row};
use crate::base::text::Phrase;
use crate::model::Name;
use crate::read::csv::{Header, Rejected};
use crate::read::intern::Memo;
use crate::read::sources::Found;
use crate::read::sources::{Sources, csv_tables};
use crate::read::timeline::Call;

const ACL_CALLS: Phrase = Phrase(
    "collect with msprof --ascendcl=on, or at Level1 in PyTorch",
    "请用 msprof --ascendcl=on 采集，或在 PyTorch 中使用 Level1",
);

pub const RUNTIME_API: DataType = DataType {
    name: "runtime_api",
    columns: "Name,Stream ID,Time(%),Time(ns),Calls,Avg(ns),Min(ns),Max(ns)",
    remedy: Phrase(
        "collect with msprof --runtime-api=on, or at Level2 in PyTorch; the aclrt* calls are in the type acl",
        "请用 msprof --runtime-api=on 采集，或在 PyTorch 中使用 Level2；aclrt* 调用见 acl 类型",
    ),
    methods: &[Method::Derive(runtime)],
};

pub const ACL: DataType = DataType {
    name: "acl",
    columns: "Name,Type,Start Time,Duration(us),Process ID,Thread ID",
    remedy: ACL_CALLS,
    methods: &[Method::Derive(|view| {
        let (found, acl) = (need!(view.sources.calls()), view.sources.name("acl"));
        let row = move |&Call { name, family, span, process, thread, .. }| {
            row![view.text(name), view.text(family), span.start, span.duration(), process, thread]
        };
        let calls = found.data.iter().filter(move |it| it.level == acl && view.keeps_call(it.span));
        view.sheet(&found.origin, calls.map(row))
    })],
};

pub const API_STATISTIC: DataType = DataType {
    name: "api_statistic",
    columns: "Device_id,Level,API Name,Time(us),Count,Avg(us),Min(us),Max(us),Variance",
    remedy: ACL_CALLS,
    methods: &[Method::Derive(statistics)],
};

/// By level and name.
type Totals = Vec<([Name; 2], Durations)>;

/// The vendor's table spares reading the trace, which may be gigabytes. It cannot be filtered.
fn totals(view: View, is_wanted: impl Fn(Name) -> bool) -> Option<Found<Totals>> {
    let sources = view.sources;
    let has_calls =
        sources.has_stored_calls() || view.filter.is_some() && sources.calls().is_some();
    let listed = (!has_calls).then(|| sources.or_warn(listed_totals(sources)));
    let listed = listed.flatten().map(|mut found| {
        found.data.retain(|&([level, _], _)| is_wanted(level));
        found
    });
    listed.or_else(|| {
        let found = sources.calls()?;
        let kept = found.data.iter().filter(|it| is_wanted(it.level) && view.keeps_call(it.span));
        let times = kept.map(|call| ([call.level, call.name], call.span.duration()));
        Found::any(&found.origin, durations_by_key(times))
    })
}

fn listed_totals(sources: &Sources) -> Result<Option<Found<Totals>>> {
    const COLUMNS: [&str; 7] = ["Level", "API Name", "Time", "Count", "Min", "Max", "Variance"];
    let files = sources.table("api_statistic");
    let (origin, mut totals, mut memo) = (&need!(files.first()).path, Vec::new(), Memo::default());
    let locate = |header: &Header| COLUMNS.map(|name| header.find(name));
    csv_tables::for_each_row(sources, files, &COLUMNS[..6], locate, |columns, row, _| {
        let [level, name, total, count, min, max, variance] = *columns;
        let time = |column, title| row.duration(column)?.ok_or(Rejected::Lacks(title));
        let count = row.id(count).ok_or(Rejected::Lacks("Count"))?;
        let durations = Durations {
            count: count as usize,
            total: time(total, "Time")?,
            min: time(min, "Min")?,
            max: time(max, "Max")?,
            squares: row.number(variance)?.unwrap_or(f64::NAN) * f64::from(count),
        };
        totals.push((
            [level, name].map(|column| row.name(column, &mut memo, &sources.names)),
            durations,
        ));
        Ok(())
    })?;
    Ok(Found::any(origin, totals))
}

fn runtime(view: View<'_>) -> MaybeSheet<'_> {
    let runtime = view.sources.name("runtime");
    let mut found = need!(totals(view, |level| level == runtime));
    let whole = sort_by_total(view.sources, &mut found.data, |[_, name]| *name);
    let rows = found.data.into_iter().map(
        move |([_, name], durations @ Durations { count, total, min, max, .. })| {
            let mean = total.0 as f64 / count as f64;
            row![
                view.text(name),
                Cell::Empty,
                durations.percent_of(whole),
                total.0,
                count,
                mean,
                min.0,
                max.0
            ]
        },
    );
    view.sheet(&found.origin, rows)
}

fn statistics(view: View<'_>) -> MaybeSheet<'_> {
    let mut found = need!(totals(view, |_| true));
    let names = view.sources.names.lock();
    found.data.sort_by_key(|(key, _)| key.map(|name| names.text(name)));
    drop(names);
    let rows = found.data.into_iter().map(
        move |([level, name], durations @ Durations { count, total, min, max, .. })| {
            row![
                "host",
                view.text(level),
                view.text(name),
                total,
                count,
                durations.mean_micros(),
                min,
                max,
                durations.squares / count as f64
            ]
        },
    );
    view.sheet(&found.origin, rows)
}
