//! Sentences and labels that the terminal, Markdown and HTML outputs share.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::Report;
use crate::analysis::{Cause, Ledger, SetAside, StepBasis};
use crate::base::stats::round_to;
use crate::base::table::{Table, row};
use crate::base::text::{Language, Phrase, Text, counted, few_ranges, ranges, text};
use crate::base::time::Nanos;
use crate::checks::{CheckId, Evidence, Finding, Status};
use crate::digest::{ProfileSummary, StepGroup, StepSummary};

impl ProfileSummary {
    /// What kind of capture it is, and how much is in it.
    pub fn description(&self) -> Text {
        let device = || self.device.map(|device| format!("device {device}"));
        let mut parts =
            Vec::from_iter(self.rank.map(|rank| format!("rank {rank}")).or_else(device));
        parts.push(format!("{} {}", self.format.label(), self.source));
        parts.extend(self.level.map(|level| format!("Level{level}")));
        let (parts, kernels, collectives) = (parts.join(", "), self.kernels, self.collectives);
        // Without a list of kernels, neither count is known to be zero.
        let of_kernels = (kernels > 0)
            .then(|| Text::new(counted(kernels, "kernel"), format!("{kernels} 个 kernel")));
        let of_collectives = (kernels + collectives > 0).then(|| {
            Text::new(counted(collectives, "collective"), format!("{collectives} 个通信算子"))
        });
        let add = |all: Text, count: Text| text!("{all}, {count}", "{all}，{count}", all, count);
        of_kernels
            .into_iter()
            .chain(of_collectives)
            .fold(Text::new(parts.clone(), parts.replace(", ", "，")), add)
    }

    /// The steps that `step` is the median of.
    pub fn main_steps(&self) -> Vec<&StepSummary> {
        self.counted_steps().filter(|step| step.group.unwrap_or(0) == 0).collect()
    }

    /// How the steps were found, unless the program numbered them.
    pub fn basis_note(&self) -> Option<Text> {
        let by_first_step = || match self.counted_steps().next()? {
            step if step.inferred => Some(StepBasis::Repetition),
            step => step.id.is_none().then_some(StepBasis::Capture),
        };
        self.step_basis.or_else(by_first_step)?.note().map(Text::from)
    }

    /// The steps that do other work than those of the median, if there are any.
    pub fn other_groups(&self) -> Text {
        const LISTED: usize = 3;
        let Some(others) = self.step_groups.get(1..).filter(|others| !others.is_empty()) else {
            return Text::default();
        };
        let list = |separator: &str| {
            let group = |it: &StepGroup| format!("{} × {}", it.count, it.median);
            let more = (others.len() > LISTED).then(|| "…".to_owned());
            others.iter().take(LISTED).map(group).chain(more).collect::<Vec<_>>().join(separator)
        };
        let list = Text::new(list(", "), list("，"));
        text!(
            "Steps with other kernels or shapes are timed apart: {list}.",
            "kernel 或 shape 不同的 step 单独统计：{list}。",
            list
        )
    }

    /// The step time, what it rests on, and which steps were left out.
    pub fn step_sentence(&self) -> Text {
        let (step, fastest, slowest) = (self.step, self.step_min, self.step_max);
        let main = self.main_steps();
        let count = main.len();
        let note = self.basis_note();
        let after = |[en, zh]: [&str; 2], [en_end, zh_end]: [&str; 2]| {
            let framed = |it: &Text| {
                Text::new(format!("{en}{}{en_end}", it.en), format!("{zh}{}{zh_end}", it.zh))
            };
            note.as_ref().map(framed).unwrap_or_default()
        };
        let (alone, joined) = (after([" (", "（"], [")", "）"]), after(["; ", "；"], ["", ""]));
        let sentence = match main[..] {
            [] => return Text::default(),
            [StepSummary { id: Some(id), inferred: false, .. }] => {
                text!("Step {id} takes {step}.", "step {id} 耗时 {step}。")
            }
            [_] => text!("One step takes {step}{alone}.", "一个 step 耗时 {step}{alone}。", alone),
            _ => text!(
                "A step takes {step} (median of {count}; {fastest} to {slowest}{joined}).",
                "每个 step 耗时 {step}（{count} 个 step 的中位数；范围 {fastest} 至 {slowest}{joined}）。",
                joined
            ),
        };
        let sentence = match &self.serving {
            Some(serving) => serving.sentence(note),
            None => sentence.then(self.other_groups()),
        };
        let mut aside: IndexMap<SetAside, (Vec<i64>, Nanos)> = IndexMap::new();
        for (step, why) in self.steps.iter().filter_map(|step| Some((step, step.set_aside?))) {
            let (ids, time) = aside.entry(why).or_default();
            ids.extend(step.id);
            *time += step.duration;
        }
        let is_many = |why| matches!(why, SetAside::NoRequest | SetAside::OtherKind);
        aside.into_iter().fold(sentence, |sentence, (why, (ids, time))| {
            let (what, why) = (
                if ids.is_empty() || is_many(why) {
                    time.to_string()
                } else {
                    format!("step {}", ranges(&ids))
                },
                Text::from(why.label()),
            );
            sentence.then(text!("Set aside: {what} ({why}).", "未计入：{what}（{why}）。", why))
        })
    }
}

/// Gives each a label that is enough to tell it from the others.
pub fn label_profiles(profiles: &mut [ProfileSummary]) {
    let (mut ranks, mut paths) = (FxHashMap::<_, u32>::default(), FxHashMap::<_, u32>::default());
    let first = Vec::from_iter(profiles.iter().take(1).flat_map(|it| it.path.split('/')));
    let mut shared = first.len();
    for ProfileSummary { rank, path, .. } in &*profiles {
        *ranks.entry(*rank).or_default() += 1;
        *paths.entry(path).or_default() += 1;
        shared = path.split('/').zip(&first[..shared]).take_while(|(a, b)| a == *b).count();
    }
    let label = |profile: &ProfileSummary| {
        if let Some(rank) = profile.rank.filter(|_| ranks[&profile.rank] == 1) {
            return format!("rank {rank}");
        }
        let own: Vec<&str> = profile.path.split('/').collect();
        let path = own[shared.min(own.len() - 1)..].join("/");
        match profile.device.filter(|_| paths[&profile.path] > 1) {
            Some(device) => format!("{path} device {device}"),
            None => path,
        }
    };
    let labels = Vec::from_iter(profiles.iter().map(label));
    profiles.iter_mut().zip(labels).for_each(|(profile, label)| profile.label = label);
}

pub fn profile_table(shown: &[&ProfileSummary], language: Language) -> Table {
    let has_unsplit = shown.iter().any(|profile| profile.ledger[Cause::CommUnsplit].is_positive());
    let mut busy = vec![
        (Cause::Compute, Phrase("computing", "计算")),
        (Cause::CommWait, Phrase("waiting", "通信等待")),
        (Cause::CommTransfer, Phrase("transfer", "通信传输")),
    ];
    busy.extend(
        has_unsplit.then_some((Cause::CommUnsplit, Phrase("waiting or transfer", "等待或传输"))),
    );
    let headers = busy.iter().map(|(_, header)| header.get(language));
    let last = language.pick(["idle", "kernels per step"], ["空闲", "每 step kernel 数"]);
    let mut rows = Table::new(["profile", "step"].into_iter().chain(headers).chain(last));
    for profile in shown {
        let parts = || busy.iter().map(|&(cause, _)| profile.ledger[cause]);
        let idle = profile.ledger.total() - parts().sum();
        let times = [profile.step].into_iter().chain(parts()).chain([idle]);
        let times = times.map(|time| time.to_string().into()).collect();
        let counts = Vec::from_iter(profile.counted_steps().map(|step| step.kernels));
        let kernels = counts.iter().sum::<usize>().checked_div(counts.len()).filter(|&it| it > 0);
        rows.push([row![profile.label.clone()], times, row![kernels]].concat());
    }
    rows
}

/// The causes that have any time, largest first, each with its share.
pub fn ledger_rows(ledger: &Ledger) -> Vec<(Cause, Nanos, f64)> {
    let mut rows: Vec<_> = ledger
        .iter()
        .filter(|(_, time)| time.is_positive())
        .map(|(cause, time)| (cause, time, time.share_of(ledger.total())))
        .collect();
    rows.sort_by_key(|&(_, time, _)| Reverse(time));
    rows
}

impl Finding {
    /// Which profiles it is about. Empty in a report of one.
    pub fn scope(&self, profiles: &[ProfileSummary], language: Language) -> String {
        self.scope_with(profiles, language, few_ranges)
    }

    /// The same with every rank, for a sheet.
    pub fn whole_scope(&self, profiles: &[ProfileSummary]) -> String {
        self.scope_with(profiles, Language::English, ranges)
    }

    fn scope_with(
        &self,
        profiles: &[ProfileSummary],
        language: Language,
        list: fn(&[u32]) -> String,
    ) -> String {
        match self.profiles[..] {
            _ if profiles.len() == 1 => String::new(),
            [only] if self.ranks.len() < 2 => profiles[only].label.clone(),
            _ => format!("{} {}", language.pick("ranks", "rank"), list(&self.ranks)),
        }
    }

    pub fn scoped_title(&self, profiles: &[ProfileSummary], language: Language) -> String {
        match self.scope(profiles, language) {
            // A finding on the job names its ranks itself.
            scope if scope.is_empty() || self.fixes.is_empty() && self.saving.is_some() => {
                self.title.get(language).to_owned()
            }
            scope => format!("{scope}{}{}", language.pick(": ", "："), self.title.get(language)),
        }
    }

    pub fn evidence_table(&self, headers: [&str; 4], rows: usize, language: Language) -> Table {
        let mut table = Table::new(headers);
        for it in self.evidence.iter().take(rows) {
            table.push(row![
                it.name.get(language),
                it.calls_text(),
                time_text(it.saving),
                it.place()
            ]);
        }
        table
    }

    /// The overall summary has a place of its own in each output.
    pub fn is_summary(&self) -> bool {
        self.check == CheckId::Overall && self.evidence.is_empty()
    }
}

impl Evidence {
    /// The operator, where the name does not already say it, and the source line; else the shapes.
    fn place(&self) -> String {
        let operator = self.operator.clone().filter(|operator| !self.name.en.contains(operator));
        let shapes =
            || Some(self.facts.get("input_shapes")?.to_string().trim_end_matches(';').into());
        Vec::from_iter(operator.into_iter().chain(self.short_source().or_else(shapes))).join(", ")
    }

    pub fn calls_text(&self) -> String {
        if self.calls > 0.0 { round_to(self.calls, 2).to_string() } else { String::new() }
    }
}

/// Empty for zero, which in evidence means that time is not the point.
pub fn time_text(time: Option<Nanos>) -> String {
    time.filter(|time| time.is_positive()).map(|time| time.to_string()).unwrap_or_default()
}

impl Report {
    /// The checks that have this status, by their reason and the profiles that it is true of.
    pub fn by_reason(&self, status: Status, language: Language) -> IndexMap<String, Vec<CheckId>> {
        let mut groups: IndexMap<(Option<&Text>, &[usize]), Vec<CheckId>> = IndexMap::new();
        for result in self.checks_with(status) {
            groups
                .entry((result.reason.as_ref(), &result.profiles))
                .or_default()
                .push(result.check);
        }
        let mut worded: IndexMap<String, Vec<CheckId>> = IndexMap::new();
        for ((reason, profiles), checks) in groups {
            let reason = reason.map(|it| it.get(language).to_owned());
            let parts = Vec::from_iter(self.which(profiles, language).into_iter().chain(reason));
            worded.entry(parts.join(language.pick(": ", "："))).or_default().extend(checks);
        }
        worded
    }

    /// `None` for all profiles.
    fn which(&self, profiles: &[usize], language: Language) -> Option<String> {
        let (count, total) = (profiles.len(), self.profiles.len());
        let ranks: Option<Vec<u32>> = profiles.iter().map(|&it| self.profiles[it].rank).collect();
        (count < total).then(|| match (profiles, ranks.filter(|_| self.is_of_one_workload())) {
            (&[only], _) => self.profiles[only].label.clone(),
            (_, Some(mut ranks)) => {
                ranks.sort_unstable();
                format!("{} {}", language.pick("ranks", "rank"), few_ranges(&ranks))
            }
            _ => text!("{count} of {total} profiles", "{total} 份中的 {count} 份")
                .get(language)
                .to_owned(),
        })
    }

    /// Each check counts once, by its most notable status among the profiles.
    pub fn check_counts(&self) -> Text {
        let by_check = self.checks.chunk_by(|a, b| a.check == b.check);
        let count = |status| by_check.clone().filter(|results| results[0].status == status).count();
        let [fired, clean, skipped, failed] =
            [Status::Fired, Status::Clean, Status::Skipped, Status::Failed].map(count);
        text!(
            "Checks: {fired} fired, {clean} clean, {skipped} skipped, {failed} failed.",
            "检查项：{fired} 项有发现，{clean} 项无问题，{skipped} 项未检查，{failed} 项执行失败。"
        )
    }

    pub fn partial_notice(&self) -> Option<Text> {
        let count = self.warnings.iter().filter(|warning| warning.damage).count();
        let problems = counted(count, "problem");
        self.partial.then(|| {
            text!(
                "Partial result: {problems} with the input.",
                "结果不完整：输入存在 {count} 处问题。"
            )
        })
    }

    /// What to say when nothing earned a priority. It never claims health for what was not checked.
    pub fn no_fixes_notice(&self) -> Text {
        match self.checks_with(Status::Skipped).chain(self.checks_with(Status::Failed)).next() {
            None => Text::new(
                "No check found a fix worth a priority.",
                "各检查项均未发现值得优先处理的问题。",
            ),
            Some(_) => Text::new(
                "The checks that could run found no fix worth a priority.",
                "能够执行的检查项未发现值得优先处理的问题。",
            ),
        }
    }
}
