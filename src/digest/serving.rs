//! What is kept of a server: its steps by kind, and the figures that its owner quotes.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::analysis::{Analysis, Batch, GraphUse, Ledger, SetAside, Step, TopKernel};
use crate::base::stats::{median_time, quantile, ratio, round_to};
use crate::base::text::{Text, text};
use crate::base::time::Nanos;
use crate::config::StepKind;

#[derive(Clone, Debug, Default, Serialize, schemars::JsonSchema)]
pub struct Serving {
    /// Null if the capture has no name that gives it away.
    pub engine: Option<String>,
    /// The kind that takes the most time comes first, and `waiting` last.
    pub kinds: Vec<KindSummary>,
    /// The mean length of the steps that give a request its next token, weighed by their requests.
    #[serde(rename = "time_per_output_token_us")]
    pub time_per_output_token: Option<Nanos>,
    /// Those tokens, over all the time in which the server has requests.
    pub output_tokens_per_s: Option<f64>,
    /// Whether a draft model runs. No capture says how many of its tokens are accepted, so the two
    /// figures above count one token per request and step.
    pub speculative: bool,
    /// Of decodes.
    pub latency_by_batch: Vec<BatchLatency>,
}

#[derive(Clone, Debug, Default, Serialize, schemars::JsonSchema)]
pub struct KindSummary {
    /// Null for steps whose kind the capture does not tell.
    pub kind: Option<StepKind>,
    pub count: usize,
    #[serde(rename = "median_us")]
    pub median: Nanos,
    #[serde(rename = "p99_us")]
    pub p99: Nanos,
    /// Of all these steps together.
    #[serde(rename = "time_us")]
    pub time: Nanos,
    /// The share of their kernels that graphs ran.
    pub graph_share: f64,
    /// How many of them run the model in each way.
    pub graphs: BTreeMap<GraphUse, usize>,
    /// The least and the most of a step.
    pub batch_size: Option<[u32; 2]>,
    pub tokens: Option<[u32; 2]>,
    /// The tokens that go through the model, over the time of these steps.
    pub tokens_per_s: Option<f64>,
    /// Of the mean step of this kind.
    pub ledger: Ledger,
    pub top_kernels: Vec<TopKernel>,
}

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct BatchLatency {
    pub batch_size: u32,
    pub graphs: Option<GraphUse>,
    pub count: usize,
    #[serde(rename = "median_us")]
    pub median: Nanos,
    #[serde(rename = "p99_us")]
    pub p99: Nanos,
}

/// A server's step, or each step of a group. All of it is null for other workloads.
#[derive(Clone, Copy, Debug, Default, Serialize, schemars::JsonSchema)]
pub struct BatchSummary {
    pub kind: Option<StepKind>,
    /// Its requests.
    pub batch_size: Option<u32>,
    /// The tokens that go through the model.
    pub tokens: Option<u32>,
    pub graphs: Option<GraphUse>,
    /// The tokens that its decodes attend to, where an annotation says so.
    #[serde(skip)]
    pub context: Option<u32>,
}

impl BatchSummary {
    /// "decode at batch size 16". `None` for steps without a kind and a size.
    pub fn label(&self) -> Option<Text> {
        let kind = Text::from(self.kind?.label());
        Some(match (self.kind?, self.batch_size, self.tokens) {
            (StepKind::Decode, Some(size), _) | (_, Some(size), None) => {
                text!("{kind} at batch size {size}", "batch size 为 {size} 的 {kind}", kind)
            }
            (_, _, tokens) => {
                let tokens = tokens?;
                text!("{kind} of {tokens} tokens", "{tokens} 个 token 的 {kind}", kind)
            }
        })
    }

    pub fn of(step: &Step) -> Self {
        let summarise = |&Batch { kind, size, tokens, graphs, context, .. }: &Batch| Self {
            kind,
            batch_size: size,
            tokens,
            graphs,
            context,
        };
        step.batch.as_ref().map(summarise).unwrap_or_default()
    }

    pub fn is_waiting(&self) -> bool {
        self.kind == Some(StepKind::Waiting)
    }
}

/// The median and the 99th percentile.
pub fn spread<'a>(steps: impl Iterator<Item = &'a Step>) -> [Nanos; 2] {
    let mut durations = Vec::from_iter(steps.map(Step::duration));
    durations.sort_unstable();
    let sorted = Vec::from_iter(durations.iter().map(|time| time.0 as f64));
    [median_time(durations), Nanos(quantile(&sorted, 0.99).round() as i64)]
}

fn per_second(count: f64, time: Nanos) -> f64 {
    round_to(ratio(count, time.millis() / 1e3), 1)
}

impl Serving {
    pub fn of(analysis: &Analysis) -> Option<Self> {
        let (server, steps) = (analysis.server.as_ref()?, &analysis.steps);
        let mut by_kind: BTreeMap<Option<StepKind>, Vec<&Step>> = BTreeMap::new();
        let listed = steps.all.iter().filter(|step| is_listed(step));
        listed.for_each(|step| by_kind.entry(step.kind()).or_default().push(step));
        let summarise = |(kind, steps): (_, Vec<&Step>)| KindSummary::of(analysis, kind, &steps);
        let mut kinds = Vec::from_iter(by_kind.into_iter().map(summarise));
        kinds.sort_by_key(|it| (it.kind == Some(StepKind::Waiting), std::cmp::Reverse(it.time)));

        let busy = || steps.counted().filter(|step| step.kind() != Some(StepKind::Waiting));
        let batches = || busy().filter_map(|step| Some((step, step.batch.as_ref()?)));
        let decoding = || {
            let decodes = |it: &Batch| it.decodes.filter(|&count| count > 0);
            batches().filter_map(move |(step, batch)| match batch.kind? {
                StepKind::Decode => Some((step.duration(), decodes(batch))),
                _ => Some((step.duration(), Some(decodes(batch)?))),
            })
        };
        let weight = |decodes: Option<u32>| f64::from(decodes.unwrap_or(1));
        let tokens: f64 = decoding().map(|(_, decodes)| weight(decodes)).sum();
        let waited: f64 = decoding().map(|(time, decodes)| time.0 as f64 * weight(decodes)).sum();
        let is_counted = tokens > 0.0 && decoding().all(|(_, decodes)| decodes.is_some());

        let mut by_batch: BTreeMap<_, Vec<&Step>> = BTreeMap::new();
        for (step, batch) in batches().filter(|(_, it)| it.kind == Some(StepKind::Decode)) {
            batch
                .size
                .inspect(|&size| by_batch.entry((size, batch.graphs)).or_default().push(step));
        }
        let latency = |((batch_size, graphs), steps): (_, Vec<&Step>)| {
            let [median, p99] = spread(steps.iter().copied());
            BatchLatency { batch_size, graphs, count: steps.len(), median, p99 }
        };
        Some(Self {
            engine: server.engine.clone(),
            kinds,
            time_per_output_token: (tokens > 0.0).then(|| Nanos((waited / tokens).round() as i64)),
            output_tokens_per_s: is_counted
                .then(|| per_second(tokens, busy().map(Step::duration).sum())),
            speculative: batches().any(|(_, batch)| batch.drafts > 0),
            latency_by_batch: by_batch.into_iter().map(latency).collect(),
        })
    }

    /// Whether it had no request in any step.
    pub fn is_idle(&self) -> bool {
        self.kinds.iter().all(|it| it.kind == Some(StepKind::Waiting))
    }
}

fn is_listed(step: &Step) -> bool {
    step.set_aside.is_none_or(|why| why == SetAside::NoRequest)
}

impl KindSummary {
    fn of(analysis: &Analysis, kind: Option<StepKind>, steps: &[&Step]) -> Self {
        let batches = || steps.iter().filter_map(|step| step.batch.as_ref());
        let range = |figure: fn(&Batch) -> Option<u32>| {
            let all = || batches().filter_map(figure);
            Some([all().min()?, all().max()?])
        };
        let ([median, p99], time) =
            (spread(steps.iter().copied()), steps.iter().map(|step| step.duration()).sum());
        let tokens: Option<f64> = batches().map(|it| it.tokens.map(f64::from)).sum();
        let from_graphs = steps.iter().map(|step| step.graph_share * step.kernels as f64).sum();
        let mut graphs = BTreeMap::new();
        batches().filter_map(|it| it.graphs).for_each(|it| *graphs.entry(it).or_default() += 1);
        Self {
            kind,
            count: steps.len(),
            median,
            p99,
            time,
            graph_share: round_to(
                ratio(from_graphs, steps.iter().map(|it| it.kernels as f64).sum()),
                4,
            ),
            graphs,
            batch_size: range(|it| it.size),
            tokens: range(|it| it.tokens),
            tokens_per_s: tokens.map(|tokens| per_second(tokens, time)),
            ledger: Ledger::mean(steps.iter().map(|step| &step.ledger)),
            top_kernels: TopKernel::of_steps(analysis, |step| step.kind() == kind),
        }
    }
}
