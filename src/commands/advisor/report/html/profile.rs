//! The few profiles that the page shows in depth.

use std::collections::BTreeSet;

use anyhow::Result;
use indexmap::IndexSet;

use super::ledger::{self, Entry, Stacks};
use super::model::ModelDetail;
use super::roofline::RooflineFigure;
use super::serving::ServingSection;
use super::{PATH_LENGTH, View, highlights, kernels, memory};
use crate::analysis::Cause;
use crate::base::text::{Phrase, clip, percent, shell_word, text};
use crate::base::time::Nanos;
use crate::checks::Finding;
use crate::digest::ProfileSummary;
use crate::digest::charts::{FURTHER_STYLES, StepChart};
use crate::output::html::{Clock, DataTable, Key, Plot, Timeline};

const MAX_FEATURED: usize = super::MAX_SUBJECTS + 2;
const MAX_TIMELINES: usize = 4;

pub struct ProfileDetail {
    /// Its position among the report's profiles.
    pub index: usize,
    pub label: String,
    pub step_sentence: String,
    /// Set if the profile has no charts: the command that draws this profile.
    pub command: Option<String>,
    /// Each with its title and its step.
    pub timelines: Vec<(String, Option<i64>, Timeline)>,
    /// The keys of the timelines' highlights.
    pub highlighted: BTreeSet<String>,
    pub steps: Option<Stacks>,
    /// The Python tool's breakdown: a label, whether it is nested, the time and the share.
    pub overall: Vec<(&'static str, bool, Nanos, String)>,
    pub serving: Option<ServingSection>,
    pub model: Option<ModelDetail>,
    pub kernels: Vec<DataTable>,
    pub roofline: Option<RooflineFigure>,
    pub memory: Option<Plot>,
}

pub fn featured(view: View, findings: &[&Finding]) -> Result<Vec<ProfileDetail>> {
    choose(view).into_iter().map(|index| ProfileDetail::new(view, findings, index)).collect()
}

/// Those that the fixes speak of, the busiest, and then one with charts to compare them with. The
/// ranks of a job are similar, so two are enough; unrelated profiles are shown up to the size budget.
fn choose(view: View) -> IndexSet<usize> {
    let (report, most) = (view.report, view.budget.of(MAX_FEATURED));
    let all = || 0..report.profiles.len();
    let mut chosen = report.subjects(most.saturating_sub(2).max(1));
    let busiest = report.busiest_model().map(|it| it.0).or(report.busiest_server().map(|it| it.0));
    let is_busiest =
        |&index: &usize| busiest.is_some_and(|it| std::ptr::eq(it, &report.profiles[index]));
    chosen.extend(all().find(is_busiest).filter(|&index| report.charts[index].is_some()));
    let mut drawn: Vec<usize> = all().filter(|&index| report.charts[index].is_some()).collect();
    drawn.sort_by_key(|&index| report.charts[index].as_ref().map(|it| it.step_charts.is_empty()));
    let mut drawn = drawn.into_iter();
    let wanted = if report.is_of_one_workload() { most.min(2) } else { most };
    while chosen.len() < wanted || chosen.iter().all(|&index| report.charts[index].is_none()) {
        let Some(next) = drawn.next() else { break };
        chosen.insert(next);
    }
    chosen.extend(all().take(usize::from(chosen.is_empty())));
    // The page opens on the first, so that should have something to show.
    chosen.sort_by_cached_key(|&index| {
        let charts = report.charts[index].as_ref();
        (
            charts.is_none_or(|it| it.step_charts.is_empty()),
            charts.is_none(),
            report.profiles[index].is_idle(),
        )
    });
    chosen
}

impl ProfileDetail {
    fn new(view: View, findings: &[&Finding], index: usize) -> Result<Self> {
        let (profile, charts) = (&view.report.profiles[index], view.report.charts[index].as_ref());
        let step_charts = charts.map_or(&[][..], |charts| &charts.step_charts);
        let (mut timelines, mut highlighted) = (Vec::new(), BTreeSet::new());
        for (position, step_chart) in
            step_charts.iter().enumerate().take(view.budget.of(MAX_TIMELINES))
        {
            let highlights = highlights::find(view, findings, index, step_chart);
            let (clock, keys) = (Clock::Nanos(step_chart.window.start), keys(view));
            let timeline =
                Timeline::new(&step_chart.chart, clock, keys, &highlights, view.language)?;
            timelines.push((
                title(view, step_chart, position, step_charts.len()),
                step_chart.step,
                timeline,
            ));
            highlighted.extend(highlights.into_keys());
        }
        let path = shell_word(clip(&profile.path, PATH_LENGTH).as_ref());
        let share = |time: Nanos| percent(time.share_of(profile.ledger.total()));
        let overall = profile.overall.rows(&profile.ledger).into_iter();
        let overall = overall.filter(|&(_, nested, time)| !nested || time.is_positive());
        Ok(Self {
            index,
            serving: ServingSection::new(view, profile),
            model: ModelDetail::new(view, profile),
            label: view.label(profile),
            step_sentence: view.say(&profile.step_sentence()),
            command: charts.is_none().then(|| format!("msprof-analyze advisor all -d {path}")),
            timelines,
            highlighted,
            steps: (!profile.steps.is_empty()).then(|| steps(view, profile)),
            overall: overall
                .map(|(label, nested, time)| (label.get(view.language), nested, time, share(time)))
                .collect(),
            kernels: charts.map(|it| kernels::tables(view, &it.kernels)).unwrap_or_default(),
            roofline: charts.and_then(|it| RooflineFigure::new(view, it)),
            memory: charts.and_then(|it| Some(memory::plot(view, it.memory.as_ref()?, profile))),
        })
    }
}

fn keys(view: View) -> Vec<Key> {
    let further = FURTHER_STYLES.map(|(class, label)| Key::new(class, label.get(view.language)));
    Cause::ALL.into_iter().map(|cause| ledger::key(cause, view.language)).chain(further).collect()
}

fn title(view: View, step_chart: &StepChart, position: usize, count: usize) -> String {
    let role = match (position, count) {
        (_, 1) => None,
        (0, _) => Some(view.language.pick("Typical", "典型")),
        _ => Some(view.language.pick("Worst", "最慢")),
    };
    let parts = [step_name(view, step_chart.step), step_chart.window.duration().to_string()];
    role.map(str::to_owned).into_iter().chain(parts).collect::<Vec<_>>().join(" · ")
}

fn step_name(view: View, id: Option<i64>) -> String {
    id.map_or_else(|| view.say(&text!("unnumbered", "未编号")), |id| format!("step {id}"))
}

fn steps(view: View, profile: &ProfileSummary) -> Stacks {
    let entries = profile.steps.iter().map(|step| Entry {
        ledger: &step.ledger,
        weight: step.duration,
        aside: step.set_aside.map(|why| why.label()),
        step: step.id,
    });
    let label = |index: usize| match (profile.steps[index].id, profile.steps[index].batch.kind) {
        (None, Some(kind)) => kind.label().get(view.language).to_owned(),
        (Some(id), Some(kind)) => format!("{} {id}", kind.label().get(view.language)),
        (id, None) => step_name(view, id),
    };
    Stacks::new(
        view,
        &entries.collect::<Vec<_>>(),
        label,
        [
            Phrase("steps, and shows the longest.", "个 step，显示其中最长的一个。"),
            Phrase("These are the longest steps:", "以下是最长的几个 step："),
        ],
    )
}
