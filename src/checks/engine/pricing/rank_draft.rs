//! A draft on a rank, with its fix turned into cuts of the graph.

use std::cmp::Reverse;
use std::mem::take;

use rayon::prelude::*;

use super::evidence::{evidence, per_step};
use crate::analysis::Analysis;
use crate::analysis::replay::{Cut, Part, RankGraph};
use crate::base::parallel::PER_THREAD;
use crate::base::time::Nanos;
use crate::checks::engine::draft::{Draft, Item};
use crate::checks::{CheckId, Finding};
use crate::config::Config;

pub struct RankDraft {
    pub check: CheckId,
    pub draft: Draft,
    pub cuts: Vec<Cut>,
    /// By row: its part in the gain. `None` if the fix leaves it as it is.
    weights: Vec<Option<Nanos>>,
    pub size: FixSize,
}

/// Times are per step.
#[derive(Clone, Copy, Default)]
pub struct FixSize {
    /// What it takes out of the device's tasks: where no other task runs, and in all.
    pub exposed: Nanos,
    pub of_tasks: Nanos,
    /// It cannot gain more.
    pub limit: Nanos,
    pub drops_dependency: bool,
    /// Whether most of it is time in collectives that may be waiting, which no such fix removes.
    pub may_be_waiting: bool,
}

impl RankDraft {
    pub fn new(check: CheckId, mut draft: Draft, graph: Option<&RankGraph>) -> Self {
        let Some(graph) = graph else {
            let weights = vec![None; draft.subject.len()];
            return Self { check, draft, cuts: Vec::new(), weights, size: FixSize::default() };
        };
        let is_measured = draft.subject.iter().any(|item| item.idle.is_positive());
        let cut_all = |parts: &[(Part, f64)]| {
            let mut cuts = Vec::with_capacity(parts.len());
            parts.iter().for_each(|&(part, fraction)| graph.cut(part, fraction, &mut cuts));
            let own = cuts.iter().filter(|&&cut| !is_measured || graph.is_on_device(cut));
            (own.map(|&cut| graph.exposed(cut)).sum::<Nanos>(), cuts)
        };
        let of_row = |item: &mut Item| {
            let parts = take(&mut item.parts);
            let (times, cuts): (Vec<_>, Vec<_>) = parts.par_chunks(PER_THREAD).map(cut_all).unzip();
            let time = item.idle + times.into_iter().sum();
            ((time.is_positive() || !parts.is_empty()).then_some(time), cuts)
        };
        let (weights, cuts): (Vec<_>, Vec<_>) = draft.subject.par_iter_mut().map(of_row).unzip();
        let mut cuts = Vec::from_iter(cuts.into_iter().flatten().flatten());
        graph.settle(&mut cuts);
        Self { check, draft, size: FixSize::of(&cuts, graph), cuts, weights }
    }

    pub fn is_triggered(&self) -> bool {
        self.draft.least_priority.is_some()
    }

    /// The share of its time that no other fix removes too. `covered` has their cuts by node.
    pub fn novelty(&self, covered: &[Nanos]) -> f64 {
        let all: Nanos = self.cuts.iter().map(|cut| cut.time).sum();
        if self.size.drops_dependency || !all.is_positive() {
            return 1.0;
        }
        let new =
            self.cuts.iter().map(|cut| (cut.time - covered[cut.node as usize]).max(Nanos::ZERO));
        new.sum::<Nanos>().share_of(all)
    }

    /// The rows share `saving`.
    pub fn into_finding(
        mut self,
        analysis: &Analysis,
        saving: Option<Nanos>,
        config: &Config,
    ) -> Finding {
        let items = take(&mut self.draft.subject);
        let time = items.iter().map(|item| item.time).sum::<Nanos>().per(analysis.steps.counted);
        let calls = per_step(analysis, items.iter().map(|item| item.count).sum());
        let mut rows = Vec::from_iter(items.into_iter().zip(self.weights));
        // Where nothing shows in the ledger, a row's own time is all there is to go by.
        if rows.iter().all(|(_, weight)| *weight <= Some(Nanos::ZERO)) {
            rows.iter_mut().for_each(|(item, weight)| *weight = weight.map(|_| item.time));
        }
        let whole: Nanos = rows.iter().filter_map(|&(_, weight)| weight).sum();
        // Rows without time keep the order that the check gave them.
        rows.sort_by_key(|(item, weight)| Reverse((weight.unwrap_or_default(), item.time)));
        let rows = rows.into_iter().map(|(item, weight)| {
            let saving = saving.zip(weight).map(|(all, own)| all.scaled(own.share_of(whole)));
            evidence(analysis, item, saving)
        });
        let ranks = analysis.profile.info.rank.into_iter().collect();
        Finding { calls, ..Finding::of(self.check, self.draft, ranks, time, rows, config) }
    }
}

impl FixSize {
    fn of(cuts: &[Cut], graph: &RankGraph) -> Self {
        let [mut exposed, mut of_tasks, mut limit] = [Nanos::ZERO; 3];
        for &cut in cuts.iter().filter(|&&cut| !cut.is_removal() && graph.is_counted(cut)) {
            limit += cut.time;
            if graph.is_on_device(cut) {
                (exposed, of_tasks) = (exposed + graph.exposed(cut), of_tasks + cut.time);
            }
        }
        let (steps, drops_dependency) =
            (&graph.analysis.steps, cuts.iter().any(|cut| cut.is_removal()));
        // A dependency may hold back a whole step.
        let limit = if drops_dependency { steps.counted_time.total() } else { limit };
        let [exposed, of_tasks, limit] = [exposed, of_tasks, limit].map(|it| it.per(steps.counted));
        Self {
            exposed,
            of_tasks,
            limit,
            drops_dependency,
            may_be_waiting: graph.may_be_waiting(cuts),
        }
    }
}
