//! The page's section on a server.

use super::View;
use super::ledger::{Entry, Stacks};
use crate::analysis::GraphUse;
use crate::base::table::{Table, row};
use crate::base::text::{Phrase, percent};
use crate::commands::advisor::report::serving::{BY_BATCH, BY_KIND, kind_label};
use crate::config::StepKind;
use crate::digest::{KindSummary, ProfileSummary, Serving};
use crate::output::html::{Axis, DataTable, Dot, Key, Plot};

const MAX_SIZES: usize = 256;

pub struct ServingSection {
    pub sentence: String,
    pub kinds: DataTable,
    /// The mean step of each kind.
    pub ledgers: Option<Stacks>,
    pub latency: Option<(Plot, DataTable)>,
    /// By kind.
    pub kernels: Vec<DataTable>,
}

impl ServingSection {
    pub fn new(view: View, profile: &ProfileSummary) -> Option<Self> {
        let (language, server) = (view.language, profile.serving.as_ref()?);
        let busy =
            Vec::from_iter(server.kinds.iter().filter(|it| it.kind != Some(StepKind::Waiting)));
        let entries = busy.iter().map(|it| Entry {
            ledger: &it.ledger,
            weight: it.time,
            aside: None,
            step: None,
        });
        let label = |at: usize| kind_label(busy[at].kind).get(language).to_owned();
        let by_batch = server.batch_table(view.budget.of(MAX_SIZES), language);
        let omitted = server.latency_by_batch.len() - by_batch.rows.len();
        Some(Self {
            sentence: view.say(&profile.step_sentence()),
            kinds: view.data_table(BY_KIND, &server.kind_table(language), 0),
            ledgers: (!busy.is_empty())
                .then(|| Stacks::new(view, &Vec::from_iter(entries), label, [Phrase("", ""); 2])),
            latency: (!by_batch.rows.is_empty())
                .then(|| (plot(view, server), view.data_table(BY_BATCH, &by_batch, omitted))),
            kernels: busy.iter().map(|kind| kernels(view, kind)).collect(),
        })
    }
}

fn kernels(view: View, kind: &KindSummary) -> DataTable {
    let mut table = Table::new(view.language.pick(
        ["kernel", "calls per step", "time per step", "share of the step"],
        ["kernel", "每个 step 的次数", "每个 step 的耗时", "占 step 的比例"],
    ));
    for it in &kind.top_kernels {
        table.push(row![it.name.as_str(), it.calls, it.time.to_string(), percent(it.share)]);
    }
    view.data_table(kind_label(kind.kind), &table, 0).with_bars(3)
}

/// Each way of running borrows the colour of the cause that it tends to end in.
fn tone(graphs: Option<GraphUse>) -> &'static str {
    match graphs {
        Some(GraphUse::Whole) => "compute",
        Some(GraphUse::Piecewise) => "idle_dispatch",
        Some(GraphUse::Eager) => "idle_dataloader",
        None => "idle_unknown",
    }
}

fn plot(view: View, server: &Serving) -> Plot {
    let (language, sizes) = (view.language, &server.latency_by_batch);
    let largest = sizes.iter().map(|it| it.batch_size).max().unwrap_or_default();
    let longest = sizes.iter().map(|it| it.median).max().unwrap_or_default();
    let x =
        Axis::linear("batch size", (1.08 * f64::from(largest)).max(6.0), |size| size.to_string());
    let y =
        Axis::of_time(language.pick("Median decode", "decode 耗时中位数"), longest.scaled(1.12));
    let dots =
        sizes.iter().step_by(sizes.len().div_ceil(view.budget.of(MAX_SIZES))).map(|it| Dot {
            at: [x.at(f64::from(it.batch_size)), y.at(it.median.0 as f64)],
            size: 10.0,
            class: format!("round {}", tone(it.graphs)),
            tip: format!("batch size {}: {} × {}", it.batch_size, it.count, it.median),
        });
    let ways = [GraphUse::Whole, GraphUse::Piecewise, GraphUse::Eager].into_iter();
    let used = ways.filter(|&way| sizes.iter().any(|it| it.graphs == Some(way)));
    Plot {
        description: BY_BATCH.get(language).to_owned(),
        dots: dots.collect(),
        keys: used.map(|way| Key::new(tone(Some(way)), way.label().get(language))).collect(),
        x,
        y,
        ..Plot::default()
    }
}
