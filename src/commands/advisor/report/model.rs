//! A model's sentences and tables, which the terminal, Markdown and HTML outputs share.

use std::collections::BTreeSet;

use super::Report;
use crate::analysis::{Inferred, ModelSummary, Rates, UnlikeLayer};
use crate::base::stats::significant;
use crate::base::table::{Cell, Table, row};
use crate::base::text::{Language, Phrase, Text, counted, percent, text};
use crate::config::StepKind;
use crate::digest::ProfileSummary;
use crate::job::Pipeline;

pub const TITLE: Phrase = Phrase("Model", "模型");
pub const BY_PART: Phrase =
    Phrase("Kernel time per step, by part", "每个 step 中模型各部分的 kernel 耗时");
pub const BY_STAGE: Phrase =
    Phrase("Kernel time per step, by stage", "每个 step 中各 stage 的 kernel 耗时");

/// A smaller share is not worth its words.
const NOTICEABLE: f64 = 0.01;

fn listed(items: impl IntoIterator<Item = Text>) -> Text {
    let (en, zh): (Vec<_>, Vec<_>) = items.into_iter().map(|it| (it.en, it.zh)).unzip();
    Text::new(en.join(", "), zh.join("，"))
}

impl Report {
    /// Whether it is of one profile, or of the ranks of one job.
    pub fn is_of_one_workload(&self) -> bool {
        let count = self.profiles.len();
        count == 1 || self.jobs.first().is_some_and(|job| job.ranks.len() == count)
    }

    /// Of the rank whose kernels take longest.
    pub fn busiest_model(&self) -> Option<(&ProfileSummary, &ModelSummary)> {
        let models = self.profiles.iter().filter_map(|it| Some((it, it.model.as_ref()?)));
        let busiest = models.rev().max_by_key(|(it, model)| (!it.is_idle(), model.time()));
        busiest.filter(|_| self.is_of_one_workload())
    }

    pub fn pipeline(&self) -> Option<&Pipeline> {
        self.jobs.first().filter(|_| self.is_of_one_workload())?.pipeline.as_ref()
    }

    /// All that there is to say in words, of the busiest rank and of the job.
    pub fn model_sentences(&self) -> Vec<Text> {
        let Some((profile, _)) = self.busiest_model() else { return Vec::new() };
        let mut sentences = profile.model_sentences();
        if let Some(first) = sentences.first_mut().filter(|_| self.profiles.len() > 1) {
            let label = &profile.label;
            let whose = text!(
                "The figures are those of {label}, which computes the most.",
                "以下数据取自计算最多的 {label}。"
            );
            *first = whose.then(first.clone());
        }
        [sentences, self.job_sentences()].concat()
    }

    pub fn job_sentences(&self) -> Vec<Text> {
        let rate = self.job_rate().filter(|_| self.is_of_one_workload());
        rate.into_iter().chain(self.pipeline().map(Pipeline::sentence)).collect()
    }

    fn job_rate(&self) -> Option<Text> {
        let rates =
            Vec::from_iter(self.profiles.iter().filter_map(|it| Some(it.model.as_ref()?.rates)));
        let Rates { tflops, mfu } = Rates::mean(&rates);
        let (count, tflops) = (rates.len(), significant(tflops.filter(|_| rates.len() > 1)?));
        let mfu = mfu.map(|it| format!(" (MFU {})", percent(it))).unwrap_or_default();
        Some(text!(
            "The mean of the {count} ranks with kernels is {tflops} TFLOP/s{mfu}.",
            "有 kernel 数据的 {count} 个 rank 平均为 {tflops} TFLOP/s{mfu}。"
        ))
    }

    /// A column for each of the first stages. Empty without a pipeline.
    pub fn stage_table(&self, columns: usize, language: Language) -> Table {
        let stages = self.pipeline().into_iter().flat_map(|it| &it.stages);
        let models = stages.filter_map(|it| Some((it, self.profiles[it.profile].model.as_ref()?)));
        let mut models = Vec::from_iter(models);
        // The last stage has the head, so it stays.
        if models.len() > columns {
            models.drain(columns - 1..models.len() - 1);
        }
        let headers = models.iter().map(|(it, _)| format!("stage {} (rank {})", it.stage, it.rank));
        let mut table = Table::new([String::new()].into_iter().chain(headers));
        let mut add = |label: Phrase, cell: &dyn Fn(&ModelSummary) -> Option<String>| {
            let cells = Vec::from_iter(models.iter().map(|it| cell(it.1)));
            if cells.iter().any(Option::is_some) {
                table.push(
                    row![label.get(language)].into_iter().chain(cells.into_iter().map(Cell::from)),
                );
            }
        };
        add(Phrase("layers", "层数"), &|it| (it.layers > 0).then(|| it.layers.to_string()));
        if models.iter().any(|it| it.1.layers > 0) {
            for &part in BTreeSet::from_iter(models.iter().flat_map(|it| it.1.part_times.keys())) {
                add(part.label(), &|it| it.part_times.get(&part).map(ToString::to_string));
            }
        } else {
            for &phase in BTreeSet::from_iter(models.iter().flat_map(|it| it.1.phases.keys())) {
                add(phase.label(), &|it| it.phases.get(&phase).map(ToString::to_string));
            }
        }
        add(Phrase("all kernels", "全部 kernel"), &|it| Some(it.time().to_string()));
        add(Phrase("TFLOP/s", "TFLOP/s"), &|it| it.rates.tflops.map(significant));
        add(Phrase("MFU", "MFU"), &|it| it.rates.mfu.map(percent));
        table
    }
}

impl ProfileSummary {
    pub fn model_sentences(&self) -> Vec<Text> {
        let Some(model) = &self.model else { return Vec::new() };
        let which = self.step_groups.first().filter(|_| self.step_groups.len() > 1).map(|group| {
            let (number, steps) = (group.count, counted(group.count, "step"));
            match group.batch.label() {
                Some(kind) => {
                    text!("This is of {steps}: {kind}.", "只统计 {number} 个 step：{kind}。", kind)
                }
                None => text!(
                    "This is of the costliest group of like steps, with {steps}.",
                    "只统计耗时最多的一组同类 step（{number} 个）。"
                ),
            }
        });
        let opening =
            Some(which.unwrap_or_default().then(model.outline())).filter(|it| !it.en.is_empty());
        let unlike = model.unlike_layers.first().map(UnlikeLayer::sentence);
        let decodes =
            self.step_groups.first().and_then(|it| it.batch.kind) == Some(StepKind::Decode);
        let caution = (decodes && model.rates.mfu.is_some_and(|mfu| mfu < 0.2)).then(|| {
            text!(
                "A low MFU is usual in a decode, whose products wait for the weights to load.",
                "decode 的矩阵乘受权重读取带宽限制，MFU 偏低属于正常现象。"
            )
        });
        let rate = model.rate_sentence().map(|it| it.then(caution.unwrap_or_default()));
        [opening, rate, unlike].into_iter().flatten().collect()
    }
}

impl ModelSummary {
    /// Its layers, micro-batches and phases, and how they are known.
    fn outline(&self) -> Text {
        let (count, passes) = (self.layers, self.micro_batches);
        let layers = counted(count, "layer");
        let sizes = [
            (count > 0).then(|| text!("{layers}", "{count} 层")),
            (passes > 1 && self.phases.len() > 1)
                .then(|| text!("{passes} micro-batches", "{passes} 个 micro-batch")),
        ];
        let phases = self.phases.iter().filter(|_| self.phases.len() > 1).map(|(phase, time)| {
            let phase = Text::from(phase.label());
            text!("{phase} {time}", "{phase} {time}", phase)
        });
        let sizes = sizes
            .into_iter()
            .flatten()
            .reduce(|a, b| text!("{a} for each of {b}", "{a}、{b}", a, b));
        let (sizes, phases) = (sizes.unwrap_or_default(), listed(phases));
        let name = |it: &Inferred| match it {
            Inferred::Phases => Text::new("phases", "阶段"),
            Inferred::Layers => Text::new("layers", "层"),
            Inferred::Parts => Text::new("parts", "各部分"),
        };
        let inferred = listed(self.inferred.iter().map(name));
        let inferred = Text { zh: inferred.zh.replace('，', "、"), ..inferred };
        let sentences = [
            (!sizes.en.is_empty()).then(|| text!("It runs {sizes}.", "共 {sizes}。", sizes)),
            (!phases.en.is_empty()).then(|| {
                text!("Kernels by phase: {phases}.", "各阶段的 kernel 耗时：{phases}。", phases)
            }),
            (!inferred.en.is_empty()).then(|| {
                text!(
                    "Inferred from the order of kernels: {inferred}.",
                    "由 kernel 顺序推断的有：{inferred}。",
                    inferred
                )
            }),
        ];
        sentences.into_iter().flatten().fold(Text::default(), Text::then)
    }

    fn rate_sentence(&self) -> Option<Text> {
        let share = percent(self.without_shapes_share);
        let lacking = (self.without_shapes_share >= NOTICEABLE).then(|| {
            text!(
                "Products whose FLOPs the capture does not show take {share} of the kernel time.",
                "无法从采集数据算出 FLOPs 的矩阵乘占 kernel 耗时的 {share}。"
            )
        });
        let Some(tflops) = self.rates.tflops.map(significant) else {
            return lacking
                .map(|it| Text::new("There is no TFLOP/s figure.", "无法给出 TFLOP/s。").then(it));
        };
        let least =
            if lacking.is_some() { Text::new("at least ", "至少") } else { Text::default() };
        let rate = match self.rates.mfu.map(percent).zip(self.peak_tflops) {
            Some((mfu, peak)) => {
                let (amount, basis) = (peak.amount("TFLOP/s"), Text::from(peak.basis.label()));
                text!(
                    "Over the step it does {least}{tflops} TFLOP/s. That is an MFU of {mfu}, against a peak of {amount} ({basis}).",
                    "整个 step 的算力{least}为 {tflops} TFLOP/s，MFU 为 {mfu}；峰值为 {amount}（{basis}）。",
                    least,
                    amount,
                    basis
                )
            }
            None => text!(
                "Over the step it does {least}{tflops} TFLOP/s. For the MFU, give the peak under [chip] in --config.",
                "整个 step 的算力{least}为 {tflops} TFLOP/s。如需 MFU，请在 --config 的 [chip] 中给出峰值。",
                least
            ),
        };
        let mut losses = Vec::from_iter(self.peak_use.iter().flat_map(|it| it.losses()));
        losses.retain(|it| it.1 >= NOTICEABLE);
        losses.sort_by(|a, b| b.1.total_cmp(&a.1));
        let loss = |&(what, share): &(Phrase, f64)| {
            let (what, share) = (Text::from(what), percent(share));
            text!("{what} {share}", "{what} {share}", what)
        };
        let rest = listed(losses.iter().map(loss));
        let rest = (!losses.is_empty())
            .then(|| text!("The rest of the peak: {rest}.", "其余的峰值算力去向：{rest}。", rest));
        Some(rate.then(rest.or(lacking).unwrap_or_default()))
    }

    /// Empty if no part is known. Columns that would be empty are left out.
    pub fn part_table(&self, kernels: usize, language: Language) -> Table {
        let headers = language.pick(
            ["", "time", "share", "TFLOP/s", "MFU", "costliest kernels"],
            ["", "耗时", "占比", "TFLOP/s", "MFU", "耗时最多的 kernel"],
        );
        let has = |figure: fn(&Rates) -> Option<f64>| {
            self.parts.iter().any(|it| figure(&it.rates).is_some())
        };
        let is_shown = [true, true, true, has(|it| it.tflops), has(|it| it.mfu), true];
        let mut table =
            Table::new(headers.into_iter().zip(is_shown).filter(|it| it.1).map(|it| it.0));
        for it in self.parts.iter().filter(|_| self.parts.len() > 1) {
            let costliest =
                it.kernels.iter().take(kernels).map(|(name, time)| format!("{name} {time}"));
            let cells = row![
                it.part.label().get(language),
                it.time().to_string(),
                percent(it.time().share_of(self.time())),
                it.rates.tflops.map(significant),
                it.rates.mfu.map(percent),
                Vec::from_iter(costliest).join(", ")
            ];
            table.push(cells.into_iter().zip(is_shown).filter(|it| it.1).map(|it| it.0));
        }
        table
    }
}

impl UnlikeLayer {
    pub fn sentence(&self) -> Text {
        let Self { layer, time, usual, kernel, .. } = self;
        match self.has_same_kernels {
            true => text!(
                "Layer {layer} takes {time}, and the others with the same kernels {usual}. It differs most in {kernel}.",
                "第 {layer} 层耗时 {time}，而 kernel 相同的其他层为 {usual}；差别最大的是 {kernel}。"
            ),
            false => text!(
                "Layer {layer} runs other kernels than most, and takes {time} against {usual}. It differs most in {kernel}.",
                "第 {layer} 层的 kernel 与多数层不同，耗时 {time}（多数层为 {usual}）；差别最大的是 {kernel}。"
            ),
        }
    }
}

impl Pipeline {
    pub fn sentence(&self) -> Text {
        let Self { stage_count, micro_batches, chunks, span, .. } = self;
        let [bubble, least] = [self.bubble_share, self.least_bubble_share].map(percent);
        let pieces = match chunks {
            1 => Text::default(),
            _ => text!(" of {chunks} chunks", "（每个 {chunks} 个 chunk）"),
        };
        text!(
            "The pipeline takes {span} for {micro_batches} micro-batches on {stage_count} stages{pieces}. Its bubble is {bubble} of that; with equal stages and instant sends, 1F1B would leave {least}.",
            "流水线在 {stage_count} 个 stage{pieces}上执行 {micro_batches} 个 micro-batch，耗时 {span}，其中空泡占 {bubble}；若各 stage 负载相同且通信不耗时，1F1B 的空泡为 {least}。",
            pieces
        )
    }
}
