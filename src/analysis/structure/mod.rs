//! The model behind the kernels: each kernel's phase, micro-batch, layer and part.
//!
//! The order and the names of the kernels give a first answer for every capture. Where the host's
//! events or the user's ranges say more, they overrule it.

mod clues;
mod layout;
mod marks;
mod operation;
mod phases;
mod rates;
mod siblings;
mod summary;
mod unfused;

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::Serialize;

use self::clues::Clue;
use self::marks::{LayerKey, Marked, Marks};
pub use self::rates::{PeakUse, Rates};
pub use self::siblings::{LayerTime, UnlikeLayer};
pub use self::summary::{Inferred, ModelSummary, PartSummary, StepPasses};
pub use self::unfused::{Pattern, Unfused};
use super::Analysis;
use crate::base::parallel::get_or_make;
use crate::base::text::Phrase;
use crate::base::time::{Nanos, Span, Timestamp};
use crate::config::{Config, ModelPart};
use crate::model::Profile;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Forward,
    /// Forward work that the backward pass does again.
    Recomputation,
    Backward,
    Optimizer,
}

/// A kernel's place in the model.
#[derive(Clone, Copy, Debug, Default)]
pub struct Label {
    pub phase: Phase,
    pub part: ModelPart,
    /// From 0, among this rank's layers.
    pub layer: Option<u16>,
    /// From 0, within its step. `None` for the optimizer.
    pub micro_batch: Option<u16>,
    /// Whether host events or ranges gave the phase, and the part.
    pub has_marked_phase: bool,
    pub has_marked_part: bool,
}

/// One micro-batch's way forward or back through this rank's layers.
#[derive(Clone, Copy, Debug)]
pub struct ModelPass {
    pub is_backward: bool,
    pub micro_batch: u16,
    pub span: Span,
    /// Whether it runs the embedding or the head.
    pub is_at_an_end: bool,
}

#[derive(Default)]
pub struct StepStructure {
    pub passes: Vec<ModelPass>,
    pub layers: usize,
    pub has_marked_layers: bool,
    /// Whether it sends to another pipeline stage, or receives from one.
    pub is_in_pipeline: bool,
    pub unfused: Vec<Unfused>,
}

pub struct Structure {
    /// By kernel. `None` outside the steps.
    pub labels: Vec<Option<Label>>,
    /// Of the products that are fused with a collective, by their position among those.
    pub fused: FxHashMap<usize, Label>,
    /// By step.
    pub steps: Vec<StepStructure>,
}

impl Phase {
    pub fn label(self) -> Phrase {
        match self {
            Self::Forward => Phrase("forward", "前向"),
            Self::Recomputation => Phrase("recomputation", "重计算"),
            Self::Backward => Phrase("backward", "反向"),
            Self::Optimizer => Phrase("optimizer", "优化器"),
        }
    }

    fn is_in_backward_pass(self) -> bool {
        matches!(self, Self::Recomputation | Self::Backward)
    }
}

impl Analysis<'_> {
    /// It is worked out once.
    pub fn structure(&self, config: &Config) -> &Structure {
        get_or_make(&self.structure, || Structure::of(self, config))
    }

    /// In the steps that count.
    pub fn unfused(&self, config: &Config) -> impl Iterator<Item = &Unfused> {
        let steps = self.structure(config).steps.iter().zip(&self.steps.all);
        steps.filter(|(_, step)| step.set_aside.is_none()).flat_map(|(it, _)| &it.unfused)
    }
}

impl Structure {
    fn of(analysis: &Analysis, config: &Config) -> Self {
        let (profile, steps) = (analysis.profile, &analysis.steps);
        let (marks, sends) = (Marks::of(analysis, config), sends(profile));
        let mut labels = vec![None; profile.device.kernels.len()];
        let mut fused = FxHashMap::default();
        let (is_training, is_server) = (steps.is_training, analysis.server.is_some());
        let reader = StepReader { profile, marks: &marks, is_training, is_server };
        let read = |mut clues: Vec<Clue>| {
            let (step, own) = reader.read(&mut clues, &sends);
            for (clue, label) in clues.iter().zip(own) {
                match clue.fused {
                    Some(at) => _ = fused.insert(at as usize, label),
                    None => labels[clue.kernel()] = Some(label),
                }
            }
            step
        };
        let steps = clues::by_step(analysis, config).into_iter().map(read).collect();
        Self { labels, fused, steps }
    }
}

/// When the sends and receives between pipeline stages start.
fn sends(profile: &Profile) -> Vec<Timestamp> {
    let between_stages = profile.device.collectives.iter().filter(|it| {
        profile.collective_name(it).is_point_to_point
            && profile.group_of(it).is_none_or(|group| !group.name.starts_with("cp"))
    });
    between_stages.map(|it| it.task.span.start).collect()
}

struct StepReader<'a> {
    profile: &'a Profile,
    marks: &'a Marks<'a>,
    is_training: bool,
    is_server: bool,
}

impl StepReader<'_> {
    fn read(&self, clues: &mut [Clue], sends: &[Timestamp]) -> (StepStructure, Vec<Label>) {
        let span = |clue: &Clue| clue.task(self.profile).span;
        let mut unfused = unfused::chains(clues);
        clues::mark_handovers(clues, sends, |clue| span(clue).start);
        let marked = Vec::from_iter(clues.iter().map(|it| self.marks.on(it.task(self.profile))));
        let phases = match self.is_training {
            true => phases::of(clues, &marked, self.marks.shows_recomputation),
            false => vec![Phase::Forward; clues.len()],
        };
        let mut labels = Vec::from_iter(phases.into_iter().zip(&marked).map(|(phase, marked)| {
            let part =
                if phase == Phase::Optimizer { ModelPart::Optimizer } else { ModelPart::Other };
            Label { phase, part, has_marked_phase: marked.phase.is_some(), ..Label::default() }
        }));

        let mut ranges = pass_ranges(clues, &labels);
        if self.is_training {
            drop_fragments(&mut ranges, clues, &labels, |it| span(it).duration());
        }
        let (mut layers, mut layers_by_pass) = (0, Vec::new());
        for range in &ranges {
            let (clues, labels) = (&clues[range.clone()], &mut labels[range.clone()]);
            let tail = || clues.iter().rev().take_while(|it| !it.is_product);
            let has_loss = self.is_training || !self.is_server && tail().any(Clue::is_like_loss);
            let own = layout::of_pass(clues, labels, layers, has_loss);
            layers = layers.max(own);
            layers_by_pass.push(own);
        }
        // A draft model's layers are not the target's.
        for (range, &own) in ranges.iter().zip(&layers_by_pass) {
            if self.is_server && own < layers {
                labels[range.clone()].iter_mut().for_each(|label| label.layer = None);
            }
        }
        let of_marks = overrule(&mut labels, &marked, &ranges, layers);
        unfused::keep_repeated_tables(&mut unfused, clues, &ranges);
        unfused.extend(unfused::losses(clues, &labels, &ranges));
        unfused.extend(unfused::optimizer(clues, &labels));

        let is_in_pipeline = clues.iter().any(|it| it.follows_handover);
        let side = |range: &Range<usize>| labels[range.start].phase.is_in_backward_pass();
        let work = |clues: &[Clue]| clues.iter().map(|it| span(it).duration()).sum::<Nanos>();
        let longest = [false, true].map(|own| {
            let passes = ranges.iter().filter(|it| side(it) == own).map(|it| &clues[it.clone()]);
            passes.fold((0, Nanos::ZERO), |(n, time), it| (it.len().max(n), work(it).max(time)))
        });
        let mut counts = [0_u16; 2];
        let pass = |range: Range<usize>| {
            let (clues, labels) = (&clues[range.clone()], &mut labels[range]);
            let is_backward = labels[0].phase.is_in_backward_pass();
            // Micro-batches run the same kernels, so a far shorter pass is a piece of one. The last
            // may end in many small kernels on the gradients, so its time counts too.
            let (most_kernels, most_time) = longest[usize::from(is_backward)];
            let is_whole = is_in_pipeline && layers > 0
                || 10 * clues.len() >= 9 * most_kernels
                || work(clues) >= most_time.scaled(0.9);
            let count = &mut counts[usize::from(is_backward)];
            *count = count.saturating_add(is_whole.into());
            let micro_batch = count.saturating_sub(1);
            let own = labels.iter_mut().filter(|label| label.phase != Phase::Optimizer);
            own.for_each(|label| label.micro_batch = Some(micro_batch));
            let spans = clues.iter().map(span);
            let is_end = |it: &Label| matches!(it.part, ModelPart::Embedding | ModelPart::Head);
            let (span, is_at_an_end) = (spans.reduce(Span::hull), labels.iter().any(is_end));
            ModelPass { is_backward, micro_batch, span: span.unwrap_or_default(), is_at_an_end }
        };
        let passes = ranges.into_iter().map(pass).collect();
        let (layers, has_marked_layers) = (of_marks.unwrap_or(layers), of_marks.is_some());
        (StepStructure { passes, layers, has_marked_layers, is_in_pipeline, unfused }, labels)
    }
}

/// A pass ends where the direction changes, at a handover to another stage, or where the next one
/// embeds its tokens. Stray kernels between passes belong to none.
fn pass_ranges(clues: &[Clue], labels: &[Label]) -> Vec<Range<usize>> {
    let direction = |at: usize| {
        (labels[at].phase != Phase::Optimizer).then(|| labels[at].phase.is_in_backward_pass())
    };
    let (mut ranges, mut start, mut works) = (Vec::new(), 0, false);
    for at in 0..=clues.len() {
        let ends = clues.get(at).is_none_or(|clue| {
            let begins_anew = works && clue.opens_pass && direction(at) == Some(false);
            at > start
                && (direction(at) != direction(start) || clue.follows_handover || begins_anew)
        });
        if ends {
            ranges.extend((works && direction(start).is_some()).then_some(start..at));
            (start, works) = (at, false);
        }
        works |= clues.get(at).is_some_and(Clue::is_model_work);
    }
    ranges
}

/// A little work amid the backward pass or after it, such as the next batch's, is no pass.
fn drop_fragments(
    passes: &mut Vec<Range<usize>>,
    clues: &[Clue],
    labels: &[Label],
    time: impl Fn(&Clue) -> Nanos,
) {
    const SHORTEST: f64 = 0.1;
    let is_forward = |pass: &Range<usize>| labels[pass.start].phase == Phase::Forward;
    let work = |pass: &Range<usize>| -> Nanos {
        clues[pass.clone()].iter().filter(|it| it.is_model_work()).map(&time).sum()
    };
    let hands_over = |range: Range<usize>| clues[range].iter().any(|it| it.follows_handover);
    let least = passes
        .iter()
        .filter(|it| is_forward(it))
        .map(work)
        .max()
        .unwrap_or_default()
        .scaled(SHORTEST);
    passes.retain(|it| !is_forward(it) || work(it) >= least);
    passes.dedup_by(|next, pass| {
        let goes_on =
            !is_forward(pass) && !is_forward(next) && !hands_over(pass.end..next.start + 1);
        pass.end = if goes_on { next.end } else { pass.end };
        goes_on
    });
    passes.retain(|it| work(it) >= least);
}

/// Puts marked parts and layers in place of inferred ones. Returns the number of marked layers, if
/// they hold most of the forward pass.
fn overrule(
    labels: &mut [Label],
    marked: &[Marked],
    passes: &[Range<usize>],
    inferred_layers: usize,
) -> Option<usize> {
    for (label, marked) in labels.iter_mut().zip(marked) {
        if let Some(part) = marked.part.filter(|_| label.phase != Phase::Optimizer) {
            (label.part, label.has_marked_part) = (part, true);
        }
    }
    let mut numbers: FxHashMap<LayerKey, usize> = FxHashMap::default();
    let (mut inside, mut all) = (0, 0);
    for pass in passes.iter().filter(|pass| labels[pass.start].phase == Phase::Forward) {
        let before = numbers.len();
        for key in marked[pass.clone()].iter().filter_map(|it| it.layer) {
            // Ranges without numbers are told apart only by their order within the pass.
            let first = if matches!(key, LayerKey::Call(_)) { before } else { 0 };
            let next = numbers.len() - first;
            numbers.entry(key).or_insert(next);
            inside += 1;
        }
        all += pass.len();
    }
    let count = numbers.values().max().filter(|_| 2 * inside > all)? + 1;
    for (label, marked) in labels.iter_mut().zip(marked) {
        let number = marked.layer.and_then(|key| u16::try_from(*numbers.get(&key)?).ok());
        let is_open = !marked.is_located || marked.layer.is_some();
        label.layer = number.or(label.layer.filter(|_| is_open && count == inferred_layers));
    }
    Some(count)
}
