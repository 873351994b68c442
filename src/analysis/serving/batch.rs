//! A serving step's batch, from its kernels where no annotation gives it.

use std::ops::RangeInclusive;

use serde::Serialize;

use super::kernels::Traits;
use crate::analysis::{StepBasis, Steps};
use crate::base::text::Phrase;
use crate::config::StepKind;
use crate::model::{Layer, Profile, Task};

/// No engine captures a whole graph for more tokens by default.
const MOST_IN_A_GRAPH: u32 = 1024;

/// Kernels go by their positions in the profile.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// A step of kind `waiting` that runs kernels is a dummy batch.
    pub kind: Option<StepKind>,
    /// Its requests, and the tokens that go through the model.
    pub size: Option<u32>,
    pub tokens: Option<u32>,
    /// The requests that get a token and have had one before.
    pub decodes: Option<u32>,
    /// The tokens that those requests attend to.
    pub context: Option<u32>,
    /// `None` if it has no pass, or the capture would not show a graph.
    pub graphs: Option<GraphUse>,
    /// The graph launches of the target model's pass.
    pub launches: usize,
    /// Passes of a draft model.
    pub drafts: usize,
    /// The target model's layers, from their first product to their last. In a decode that runs
    /// no whole graph they begin at the embedding, as such a graph would.
    pub layers: Option<RangeInclusive<usize>>,
    /// The embedding that begins the step's first pass, or else its first product.
    pub opening: Option<usize>,
    /// The last kernel that samples.
    pub sampler: Option<usize>,
}

/// How a step runs the model's layers.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum GraphUse {
    /// In one graph.
    Whole,
    /// In many graphs, with eager kernels between them.
    Piecewise,
    /// In no graph.
    Eager,
}

impl GraphUse {
    pub fn label(self) -> Phrase {
        match self {
            Self::Whole => Phrase("whole graph", "整图"),
            Self::Piecewise => Phrase("piecewise graphs", "分段图"),
            Self::Eager => Phrase("eager", "单算子"),
        }
    }
}

/// Kernels up to a sampler, with their positions.
type Pass<'a> = &'a [(usize, Traits)];

/// What the rest of the capture says about one step.
#[derive(Clone, Copy)]
struct Setting {
    /// Whether steps are known to be whole passes, and not pieces of one.
    is_whole: bool,
    /// Whether it meets other ranks, and passes nothing on to a later stage.
    keeps_pace: bool,
    others_sample: bool,
}

/// Completes what annotations say of each step.
pub fn describe(
    profile: &Profile,
    steps: &Steps,
    traits: &[Traits],
    mut batches: Vec<Batch>,
) -> Vec<Batch> {
    let mut members: Vec<Vec<u32>> = vec![Vec::new(); steps.all.len()];
    for (step, kernel) in steps.of_kernel.iter().zip(0..) {
        step.inspect(|&step| members[step as usize].push(kernel));
    }
    let (mut meets, mut sends) = (vec![false; steps.all.len()], vec![false; steps.all.len()]);
    for (collective, step) in profile.device.collectives.iter().zip(&steps.of_collective) {
        let Some(step) = step.map(|step| step as usize) else { continue };
        meets[step] = true;
        sends[step] |= profile.collective_name(collective).is_point_to_point;
    }
    let is_whole = match steps.basis {
        StepBasis::RepetitionOrLayers | StepBasis::Layers | StepBasis::Capture => false,
        StepBasis::Graphs | StepBasis::Repetition => steps.all.len() > 1,
        _ => true,
    };
    let others_sample = traits.iter().any(|it| it.samples);
    for (step, (batch, members)) in batches.iter_mut().zip(members).enumerate() {
        let kernels = Vec::from_iter(members.iter().map(|&at| (at as usize, traits[at as usize])));
        let keeps_pace = meets[step] && !sends[step];
        batch.complete(profile, &kernels, Setting { is_whole, keeps_pace, others_sample });
    }
    batches
}

impl Batch {
    fn complete(&mut self, profile: &Profile, kernels: Pass, setting: Setting) {
        let passes = kernels.split_inclusive(|(_, it)| it.samples);
        let passes = Vec::from_iter(passes.filter(|pass| products(pass).next().is_some()));
        let size =
            |pass: &&Pass| (products(pass).map(|it| it.1.weight as u64).sum::<u64>(), pass.len());
        let Some(&target) = passes.iter().rev().max_by_key(size) else { return };
        let opens = |(_, it): &&(usize, Traits)| it.embeds || it.is_product;
        self.opening = kernels.iter().find(opens).map(|it| it.0);
        self.sampler = kernels.iter().rfind(|(_, it)| it.samples).map(|it| it.0);
        let mut sampling = passes.iter().filter(|pass| sampler(pass).is_some());
        self.drafts = self.drafts.max(sampling.clone().count().saturating_sub(1));

        let mut layers = Vec::from_iter(products(target));
        let head = has_head(target).then(|| layers.pop()).flatten();
        self.layers = layers.first().zip(layers.last()).map(|(first, last)| first.0..=last.0);
        self.count_launches(profile, target);

        let commonest = |rows: &mut dyn Iterator<Item = u32>| {
            let mut rows = Vec::from_iter(rows.filter(|&rows| rows > 0));
            rows.sort_unstable();
            rows.chunk_by(u32::eq).max_by_key(|run| run.len()).map(|run| run[0])
        };
        let padded = commonest(&mut layers.iter().map(|it| it.1.rows));
        let attention = || target.iter().filter(|(_, it)| it.is_attention);
        let tokens = commonest(&mut attention().map(|it| it.1.rows)).or(padded);
        let logits = commonest(&mut head.into_iter().map(|it| it.1.rows))
            .or_else(|| commonest(&mut sampler(target).into_iter().map(|it| it.rows)));
        let is_whole_graph = self.graphs == Some(GraphUse::Whole);

        let runs = |is_wanted: fn(&Traits) -> bool| target.iter().any(|(_, it)| is_wanted(it));
        // To keep pace with its peers, a rank without requests runs the layers and no more.
        let is_dummy = setting.is_whole
            && setting.keeps_pace
            && head.is_none()
            && self.sampler.is_none()
            && (setting.others_sample
                || runs(|it| it.embeds)
                    && attention().next().is_some()
                    && (tokens < padded || is_whole_graph && runs(|it| it.uses_cache)));
        let by_shapes = tokens.zip(logits).map(|(tokens, logits)| {
            // A graph pads its batch, and the logits are taken without the padding.
            let is_padded = is_whole_graph && tokens <= MOST_IN_A_GRAPH;
            if tokens / 2 <= logits || is_padded { StepKind::Decode } else { StepKind::Prefill }
        });
        let by_kernels = match (runs(|it| it.is_prefill), runs(|it| it.is_decode)) {
            (true, true) => Some(StepKind::Mixed),
            // Some programs take the logits of the whole prompt.
            (true, false) if tokens > Some(MOST_IN_A_GRAPH) => Some(StepKind::Prefill),
            (true, false) => by_shapes.or(Some(StepKind::Prefill)),
            (false, true) => by_shapes.or(Some(StepKind::Decode)),
            (false, false) => by_shapes.or(is_whole_graph.then_some(StepKind::Decode)),
        };
        let is_complete = setting.is_whole || self.sampler.is_some();
        self.kind = (self.kind)
            .or(is_dummy.then_some(StepKind::Waiting))
            .or(by_kernels.filter(|_| is_complete));

        let may_decode = !matches!(self.kind, Some(StepKind::Prefill | StepKind::Mixed));
        if let Some(layers) = self.layers.as_mut().filter(|_| may_decode && !is_whole_graph) {
            let embedding = target.iter().find(|(at, it)| it.embeds && at < layers.start());
            *layers = embedding.map_or(*layers.start(), |it| it.0)..=*layers.end();
        }

        let drafted = sampling.rfind(|pass| !std::ptr::eq(**pass, target));
        let drafted = drafted.and_then(|pass| Some(sampler(pass)?.rows)).filter(|&rows| rows > 0);
        let is_padded = self.graphs != Some(GraphUse::Eager);
        let real = if is_padded { logits.or(tokens) } else { tokens };
        match self.kind {
            Some(StepKind::Decode) => {
                self.size = self.size.or(drafted).or(real);
                self.tokens = self.tokens.or(real).or(self.size.filter(|_| self.drafts == 0));
                self.decodes = self.size;
            }
            Some(StepKind::Prefill | StepKind::Mixed) => {
                (self.size, self.tokens) = (self.size.or(logits), self.tokens.or(tokens));
            }
            Some(StepKind::Waiting) | None => {}
        }
    }

    fn count_launches(&mut self, profile: &Profile, pass: Pass) {
        const FEWEST_PIECES: usize = 3;
        let Some(layers) = &self.layers else { return };
        let kernels = pass.iter().filter(|(index, _)| layers.contains(index));
        let tasks = kernels.map(|&(index, _)| &profile.device.kernels[index].task);
        // A level 0 table has neither task ids nor model ids.
        let is_told = |it: &Task| it.id.or(it.model).is_some() || it.launch.origin().is_some();
        if !tasks.clone().any(is_told) && !profile.host.has(Layer::Runtime) {
            return;
        }
        let replays = tasks.map(|task| task.launch.replay.or(task.model));
        let (all, mut replays) = (replays.clone().count(), Vec::from_iter(replays.flatten()));
        let share = replays.len() as f64 / all as f64;
        replays.sort_unstable();
        replays.dedup();
        self.launches = replays.len();
        self.graphs = Some(match () {
            () if self.launches >= FEWEST_PIECES => GraphUse::Piecewise,
            () if share > 0.9 => GraphUse::Whole,
            () if share > 0.5 => GraphUse::Piecewise,
            () => GraphUse::Eager,
        });
    }

    /// Equal for steps that do the same work. Prompts of nearly the same length are, and so are
    /// decodes of one batch size whose requests have grown a little.
    pub fn work(&self) -> impl std::hash::Hash + Eq + use<> {
        let level = |number: Option<u32>, per_doubling: f64| {
            number.map(|it| (f64::from(it.max(1)).log2() * per_doubling).round() as u32)
        };
        let sizes = match self.kind {
            Some(StepKind::Decode) => [self.size, self.tokens],
            _ => [level(self.size, 1.0), level(self.tokens, 32.0)],
        };
        (self.kind, sizes, level(self.context, 4.0), self.graphs)
    }
}

fn products(pass: Pass<'_>) -> impl DoubleEndedIterator<Item = &(usize, Traits)> {
    pass.iter().filter(|(_, it)| it.is_product)
}

fn sampler(pass: Pass) -> Option<Traits> {
    pass.last().map(|it| it.1).filter(|it| it.samples)
}

/// Whether its last product makes logits. Every layer has the same weights, and the head has others.
fn has_head(pass: Pass) -> bool {
    let mut weights = products(pass).rev().map(|it| it.1.weight);
    let last = weights.next().unwrap_or_default();
    sampler(pass).is_some() || last > 0.0 && !weights.any(|weight| weight == last)
}
