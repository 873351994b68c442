//! A server's sentences and tables, which the terminal, Markdown and HTML outputs share.

use super::Report;
use crate::analysis::{Cause, GraphUse};
use crate::base::table::{Table, row};
use crate::base::text::{Language, Phrase, Text, percent, text};
use crate::base::time::Nanos;
use crate::config::StepKind;
use crate::digest::{KindSummary, ProfileSummary, Serving};

pub const TITLE: Phrase = Phrase("Serving", "推理服务");
pub const BY_KIND: Phrase = Phrase("Steps by kind", "各类 step");
pub const BY_BATCH: Phrase = Phrase("Decodes by batch size", "不同 batch size 的 decode");
pub const BY_RANK: Phrase = Phrase("Experts by rank", "各 rank 的专家负载");

impl Report {
    /// The server's rank that computes the most, if the report is of one workload.
    pub fn busiest_server(&self) -> Option<(&ProfileSummary, &Serving)> {
        let is_one = self.is_of_one_workload();
        let servers = self.profiles.iter().filter(|it| is_one && it.serving.is_some());
        let busiest = servers.rev().max_by_key(|it| (!it.is_idle(), it.ledger[Cause::Compute]))?;
        Some((busiest, busiest.serving.as_ref()?))
    }

    /// Empty unless several ranks have experts.
    pub fn expert_table(&self, language: Language) -> Table {
        let loads = Vec::from_iter(self.profiles.iter().filter_map(|it| Some((it, it.experts?))));
        let has_tokens = loads.iter().any(|(_, load)| load.tokens.is_some());
        let headers = language.pick(
            ["", "experts", "waiting for peers", "tokens per call"],
            ["", "专家计算", "等待对端", "每次调用的 token 数"],
        );
        let mut table = Table::new(headers.into_iter().take(3 + usize::from(has_tokens)));
        for (profile, load) in loads.iter().filter(|_| loads.len() > 1) {
            let (label, wait) = (profile.label.clone(), profile.ledger[Cause::CommWait]);
            let cells = row![label, load.time.to_string(), wait.to_string(), load.tokens];
            table.push(cells.into_iter().take(table.headers.len()));
        }
        table
    }
}

pub fn kind_label(kind: Option<StepKind>) -> Phrase {
    kind.map_or(Phrase("kind unknown", "类型未知"), StepKind::label)
}

impl Serving {
    /// What kind of server it is, and the two figures that its owner quotes.
    pub fn sentence(&self, basis: Option<Text>) -> Text {
        let server = match &self.engine {
            Some(engine) => text!("A {engine} server", "{engine} 推理服务"),
            None => Text::new("An inference server", "推理服务"),
        };
        let opening = match basis {
            Some(basis) => text!("{server}; {basis}.", "{server}；{basis}。", server, basis),
            None => text!("{server}.", "{server}。", server),
        };
        let figures = match (self.time_per_output_token, self.output_tokens_per_s.map(f64::round)) {
            (Some(time), Some(rate)) => text!(
                "Time per output token: {time}. Output tokens per second: {rate}.",
                "每个输出 token 耗时（TPOT）{time}，每秒输出 {rate} 个 token。"
            ),
            (Some(time), None) => {
                text!("Time per output token: {time}.", "每个输出 token 耗时（TPOT）{time}。")
            }
            _ => return opening,
        };
        let drafts = self.speculative.then(|| Text::new(
            "That counts one token per request and step: the draft tokens that are accepted come on top, and no capture records them.",
            "以上按每个请求每个 step 一个 token 计算：被接受的草稿 token 未计入，采集中没有这一信息。",
        ));
        opening.then(figures).then(drafts.unwrap_or_default())
    }

    pub fn kind_table(&self, language: Language) -> Table {
        let mut table = Table::new(language.pick(
            ["", "steps", "median", "p99", "time", "batch", "tokens/s", "runs as"],
            ["", "step 数", "中位数", "P99", "时间占比", "batch", "token/s", "执行方式"],
        ));
        let whole: Nanos = self.kinds.iter().map(|kind| kind.time).sum();
        for it in &self.kinds {
            let range = |[least, most]: [u32; 2]| match least == most {
                true => least.to_string(),
                false => format!("{least}–{most}"),
            };
            table.push(row![
                kind_label(it.kind).get(language),
                it.count,
                it.median.to_string(),
                it.p99.to_string(),
                percent(it.time.share_of(whole)),
                it.batch_size.map(range),
                it.tokens_per_s.map(|rate| rate.round() as usize),
                it.graph_use(language)
            ]);
        }
        table
    }

    /// Up to `rows` sizes, spread evenly from the smallest to the largest. Empty for a single size.
    pub fn batch_table(&self, rows: usize, language: Language) -> Table {
        let mut table = Table::new(language.pick(
            ["batch", "steps", "median", "p99", "tokens/s", "runs as"],
            ["batch", "step 数", "中位数", "P99", "token/s", "执行方式"],
        ));
        let (all, shown) = (&self.latency_by_batch, self.latency_by_batch.len().min(rows));
        for it in
            (0..shown).filter(|_| shown > 1).map(|at| &all[at * (all.len() - 1) / (shown - 1)])
        {
            table.push(row![
                it.batch_size,
                it.count,
                it.median.to_string(),
                it.p99.to_string(),
                (f64::from(it.batch_size) * 1e3 / it.median.millis()).round() as usize,
                it.graphs.map(|graphs| graphs.label().get(language))
            ]);
        }
        table
    }
}

impl KindSummary {
    fn graph_use(&self, language: Language) -> String {
        let part = |(graphs, count): (&GraphUse, &usize)| match (
            graphs.label().get(language),
            self.graphs.len(),
        ) {
            (label, 1) => label.to_owned(),
            (label, _) => format!("{count} {label}"),
        };
        let uses = Vec::from_iter(self.graphs.iter().map(part)).join(language.pick(", ", "、"));
        match self.kind == Some(StepKind::Waiting) && !uses.is_empty() {
            true => "dummy batch".to_owned(),
            false => uses,
        }
    }
}
