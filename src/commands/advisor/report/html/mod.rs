//! `mstt_advisor_<time>.html`: one offline file. The templates escape every value.

mod checks;
mod findings;
mod heat_map;
mod highlights;
mod job_maps;
mod kernels;
mod ledger;
mod memory;
mod model;
mod profile;
mod ranks;
mod roofline;
mod serving;

use anyhow::Result;
use askama::Template;

use self::checks::CheckGroup;
use self::findings::Card;
use self::heat_map::HeatMap;
use self::ledger::{Bar, Stacks};
use self::model::ModelSection;
use self::profile::ProfileDetail;
use super::Report;
use super::serving::{BY_RANK, kind_label};
use crate::analysis::Ledger;
use crate::base::stats::median_time;
use crate::base::table::Table;
use crate::base::text::{Language, Phrase, Text, clip, text};
use crate::checks::{Finding, Priority};
use crate::commands::replay::path_table;
use crate::digest::{ProfileSummary, StepSummary};
use crate::output::html::{DataTable, SizeBudget, Warnings, fit, headline, omission, sentence};

/// The fixes' profiles that the page shows in depth.
pub const MAX_SUBJECTS: usize = 4;
const MAX_FINDINGS: usize = 60;
const PATH_ROWS: usize = 20;
const TOP_FIXES: usize = 3;
const PATH_LENGTH: usize = 400;

/// What every part of the page is made from.
#[derive(Clone, Copy)]
struct View<'a> {
    report: &'a Report,
    language: Language,
    budget: SizeBudget,
}

#[derive(Template)]
#[template(path = "advisor/report.html")]
struct Page<'a> {
    report: &'a Report,
    language: Language,
    budget: SizeBudget,
    /// What was analysed: a path, and what kind of capture it is.
    subject: [String; 2],
    headline: [String; 2],
    warnings: Warnings,
    /// The step time, and what it rests on.
    step: [String; 2],
    /// The mean step of all the profiles.
    ledger: Bar,
    cards: Vec<Card>,
    cards_omitted: usize,
    critical_path: Option<DataTable>,
    model: ModelSection,
    experts: Option<DataTable>,
    heat_maps: Vec<HeatMap>,
    ranks: Option<(Stacks, DataTable)>,
    featured: Vec<ProfileDetail>,
    checks: Vec<CheckGroup>,
}

pub fn render(report: &Report, language: Language) -> Result<String> {
    fit(|budget| Ok(Page::new(View { report, language, budget })?.render()?))
}

impl<'a> Page<'a> {
    fn new(view: View<'a>) -> Result<Self> {
        let View { report, language, budget } = view;
        let mut findings: Vec<&Finding> =
            report.in_order().filter(|finding| !finding.is_summary()).collect();
        let total = findings.len();
        findings.truncate(budget.of(MAX_FINDINGS).max(TOP_FIXES));
        let featured = profile::featured(view, &findings)?;
        let card = |(finding, number)| Card::new(view, finding, number, &featured);
        let cards: Vec<Card> = findings.iter().copied().zip(1..).map(card).collect();
        let measured: Vec<&ProfileSummary> =
            report.profiles.iter().filter(|it| it.ledger.total().is_positive()).collect();
        Ok(Self {
            report,
            language,
            budget,
            subject: view.subject(),
            headline: headline(&report.verdict.summary, language),
            warnings: Warnings::new(report.partial_notice(), &report.warnings, language, budget),
            step: view.step(&measured),
            ledger: Bar::new(&Ledger::mean(measured.iter().map(|it| &it.ledger)), language),
            cards_omitted: total - cards.len(),
            critical_path: (!report.critical_path.is_empty()).then(|| {
                let table = path_table(&report.critical_path, budget.of(PATH_ROWS), language);
                view.data_table(Phrase("Its longest parts", "耗时最长的部分"), &table, 0)
            }),
            model: ModelSection::new(view),
            experts: Some(report.expert_table(language))
                .filter(|table| !table.rows.is_empty())
                .map(|table| view.data_table(BY_RANK, &table, 0)),
            heat_maps: job_maps::heat_maps(view),
            ranks: ranks::overview(view),
            checks: checks::groups(view, &cards),
            cards,
            featured,
        })
    }

    fn t(&self, en: &'static str, zh: &'static str) -> &'static str {
        self.language.pick(en, zh)
    }

    fn say(&self, text: &Text) -> String {
        sentence(text, self.language)
    }

    fn profiles_title(&self) -> &'static str {
        match self.report.jobs.is_empty() {
            true => self.t("Profiles", "各 profile"),
            false => self.t("Ranks", "各 rank"),
        }
    }

    fn has_serving(&self) -> bool {
        self.featured.iter().any(|profile| profile.serving.is_some())
    }

    fn has_model(&self) -> bool {
        self.featured.iter().any(|profile| profile.model.is_some())
    }

    /// The step time is a median, and the ledger a mean.
    fn mean_differs(&self) -> bool {
        self.step[0] != self.ledger.total.to_string()
    }

    /// Our own prose marks code with backticks. Gives each part, and whether it is code.
    fn parts(prose: &str) -> Vec<(&str, bool)> {
        match prose.matches('`').count() % 2 {
            0 => prose.split('`').zip([false, true].into_iter().cycle()).collect(),
            _ => vec![(prose, false)],
        }
    }

    fn top_fixes(&self) -> Vec<&Card> {
        let count = if self.report.plan.is_empty() { TOP_FIXES } else { self.report.plan.len() };
        self.cards.iter().filter(|card| card.priority != Priority::Info).take(count).collect()
    }
}

impl View<'_> {
    fn say(self, text: &Text) -> String {
        sentence(text, self.language)
    }

    fn data_table(self, title: Phrase, table: &Table, omitted: usize) -> DataTable {
        DataTable::new(title.get(self.language), table, omitted, self.language, self.budget)
    }

    fn label(self, profile: &ProfileSummary) -> String {
        clip(&profile.label, 80)
    }

    /// Of several profiles, the folder that they share.
    fn subject(self) -> [String; 2] {
        let profiles = &self.report.profiles;
        let mut folder = std::path::PathBuf::from(profiles.first().map_or("", |it| &it.path));
        for profile in profiles {
            while !std::path::Path::new(&profile.path).starts_with(&folder) && folder.pop() {}
        }
        let count = profiles.len();
        let kind = match (&profiles[..], &self.report.jobs[..]) {
            ([only], _) => only.description(),
            (_, [job]) if job.ranks.len() == count => text!("{count} ranks", "{count} 个 rank"),
            _ => text!("{count} profiles", "{count} 份 profile"),
        };
        [clip(&folder.to_string_lossy(), PATH_LENGTH), self.say(&kind)]
    }

    fn step(self, measured: &[&ProfileSummary]) -> [String; 2] {
        let times = || measured.iter().map(|profile| profile.step);
        let of_server = self.report.busiest_server().and_then(|(_, server)| server.kinds.first());
        if let Some(kind) = of_server {
            let (label, count, p99) = (Text::from(kind_label(kind.kind)), kind.count, kind.p99);
            let basis = match count {
                1 => text!("for one step ({label})", "一个 step（{label}）的耗时", label),
                _ => text!(
                    "per step ({label}): the median of {count}, with a p99 of {p99}",
                    "每个 step（{label}）：{count} 个 step 的中位数，P99 为 {p99}",
                    label
                ),
            };
            return [kind.median.to_string(), self.say(&basis)];
        }
        let basis = match measured {
            [only] => step_basis(only),
            _ => {
                let (count, step) = (measured.len(), [times().min(), times().max()]);
                let [fastest, slowest] = step.map(Option::unwrap_or_default);
                match fastest.to_string() == slowest.to_string() {
                    true => text!(
                        "per step, in each of {count} profiles",
                        "每个 step，{count} 份 profile 均相同"
                    ),
                    false => text!(
                        "per step: the median of {count} profiles, from {fastest} to {slowest}",
                        "每个 step：{count} 份 profile 的中位数，范围 {fastest} 至 {slowest}"
                    ),
                }
            }
        };
        [median_time(times()).to_string(), self.say(&basis)]
    }
}

/// What follows the step time on the first screen.
fn step_basis(profile: &ProfileSummary) -> Text {
    let main = profile.main_steps();
    let (count, fastest, slowest) = (main.len(), profile.step_min, profile.step_max);
    let basis = match main[..] {
        [StepSummary { id: Some(id), inferred: false, .. }] => {
            text!("for step {id}", "step {id} 的耗时")
        }
        [] | [_] => text!("for one step", "一个 step 的耗时"),
        _ => text!(
            "per step: the median of {count}, from {fastest} to {slowest}",
            "每个 step：{count} 个 step 的中位数，范围 {fastest} 至 {slowest}"
        ),
    };
    let counted = profile.counted_steps().count();
    let (other, aside) = (counted - count, profile.steps.len() - counted);
    let notes = [
        profile.basis_note(),
        (other > 0).then(|| text!("{other} more do other work", "另有 {other} 个的工作内容不同")),
        (aside > 0).then(|| text!("{aside} more set aside", "另有 {aside} 个未计入")),
    ];
    let add = |basis: Text, note: Text| text!("{basis}; {note}", "{basis}；{note}", basis, note);
    notes.into_iter().flatten().fold(basis, add)
}
