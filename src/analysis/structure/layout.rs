//! The layers and parts of one pass, from the order of its kernels.
//!
//! Attention, activation and expert kernels are the cores of blocks. A block also has the products
//! before its core, and those after it up to the next norm. A layer is attention and the block that
//! follows. A backward pass is read from its end, and then looks the same with twice the products.

use std::ops::Range;

use super::clues::Clue;
use super::operation::Operation;
use super::{Label, Phase};
use crate::config::ModelPart;

struct Block {
    part: ModelPart,
    core: Range<usize>,
}

/// A kernel's part and layer.
type Slot = (ModelPart, Option<usize>);

/// Kernels in the order of the forward pass.
struct Sequence {
    clues: Vec<Clue>,
    /// The products that stand for one of the forward pass.
    per_product: usize,
}

/// `forward_layers` are those of the step's earlier passes. Returns the layers of a forward pass.
pub fn of_pass(
    clues: &[Clue],
    labels: &mut [Label],
    forward_layers: usize,
    has_loss: bool,
) -> usize {
    if labels[0].phase == Phase::Forward {
        let (slots, layers) = Sequence { clues: clues.to_vec(), per_product: 1 }.slots(has_loss);
        labels.iter_mut().zip(slots).for_each(|(label, slot)| label.put(slot, 0));
        return layers;
    }
    let own =
        Vec::from_iter((0..clues.len()).rev().filter(|&at| labels[at].phase == Phase::Backward));
    let reversed = Sequence { clues: own.iter().map(|&at| clues[at]).collect(), per_product: 2 };
    let (slots, layers) = reversed.slots(true);
    // Frozen layers come first, and have no backward pass.
    let frozen = forward_layers.saturating_sub(layers);
    own.into_iter().zip(slots).for_each(|(at, slot)| labels[at].put(slot, frozen));

    let mut end = labels.len();
    while let Some(last) = labels[..end].iter().rposition(|it| it.phase == Phase::Recomputation) {
        end = labels[..last]
            .iter()
            .rposition(|it| it.phase != Phase::Recomputation)
            .map_or(0, |at| at + 1);
        let top = labels[last + 1..].iter().find_map(|it| it.layer).map(usize::from);
        label_recomputed(&clues[end..=last], &mut labels[end..=last], top);
    }
    0
}

/// `top` is the layer whose gradients come next.
fn label_recomputed(clues: &[Clue], labels: &mut [Label], top: Option<usize>) {
    let (slots, layers) = Sequence { clues: clues.to_vec(), per_product: 1 }.slots(false);
    let last = layers.saturating_sub(1);
    for ((label, (part, layer)), clue) in labels.iter_mut().zip(slots).zip(clues) {
        let part = Some(part).filter(|it| it.is_of_layers()).or(clue.part).unwrap_or_default();
        let below = last - layer.unwrap_or(last);
        label.put((part, top.and_then(|top| top.checked_sub(below))), 0);
    }
}

impl Label {
    fn put(&mut self, (part, layer): Slot, first_layer: usize) {
        self.part = part;
        self.layer = layer.and_then(|layer| u16::try_from(first_layer + layer).ok());
    }
}

impl Sequence {
    /// By kernel, and the number of layers.
    fn slots(&self, has_loss: bool) -> (Vec<Slot>, usize) {
        let own = |clue: &Clue| match clue.part {
            Some(part @ (ModelPart::Norms | ModelPart::Loss | ModelPart::Embedding)) => part,
            _ if has_loss && clue.operation == Operation::LogSoftmax => ModelPart::Loss,
            _ => ModelPart::Other,
        };
        let mut slots = Vec::from_iter(self.clues.iter().map(|clue| (own(clue), None)));
        let blocks = self.blocks();
        if blocks.is_empty() {
            return (slots, 0);
        }
        let (first, mut layers) = (self.first_layer_start(&blocks), 0);
        let has_mlp = blocks.iter().any(|it| it.part != ModelPart::Attention);
        let mut start = first;
        for (at, block) in blocks.iter().enumerate() {
            let follows_attention = at > 0 && blocks[at - 1].part == ModelPart::Attention;
            let opens = block.part == ModelPart::Attention && (!follows_attention || !has_mlp);
            layers += usize::from(opens);
            let end =
                self.end_of(block, blocks.get(at + 1).map_or(slots.len(), |it| it.core.start));
            for slot in &mut slots[start..end] {
                let part = if slot.0 == ModelPart::Norms { slot.0 } else { block.part };
                *slot = (part, Some(layers - 1));
            }
            start = end;
        }
        self.label_embedding(&mut slots[..first]);
        self.label_head(&mut slots, start, has_loss);
        (slots, layers)
    }

    fn products(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = usize> + '_ {
        range.filter(|&at| self.clues[at].is_product)
    }

    fn norm_in(&self, mut range: Range<usize>) -> Option<usize> {
        range.find(|&at| self.clues[at].part == Some(ModelPart::Norms))
    }

    /// The first begins with attention. Without attention there are none.
    fn blocks(&self) -> Vec<Block> {
        let mut blocks: Vec<Block> = Vec::new();
        for (at, clue) in self.clues.iter().enumerate() {
            let Some(part @ (ModelPart::Attention | ModelPart::Mlp | ModelPart::Experts)) =
                clue.part
            else {
                continue;
            };
            let is_attention = part == ModelPart::Attention;
            // Linear attention has an activation of its own, with no product after it.
            let is_inside = |last: &mut Block| {
                let gap = last.core.end..at;
                last.part == ModelPart::Mlp
                    && self.products(gap.clone()).next().or(self.norm_in(gap)).is_none()
            };
            blocks.pop_if(|last| is_attention && is_inside(last));
            let continues = |last: &&mut Block| match (last.part, is_attention) {
                (ModelPart::Attention, true) => {
                    self.products(last.core.end..at).count() < 2 * self.per_product
                }
                (ModelPart::Attention, false) | (_, true) => false,
                (_, false) => self.norm_in(last.core.end..at).is_none(),
            };
            if let Some(last) = blocks.last_mut().filter(continues) {
                (last.part, last.core.end) = (last.part.max(part), at + 1);
            } else if is_attention || !blocks.is_empty() {
                blocks.push(Block { part, core: at..at + 1 });
            }
        }
        // A second MLP without attention is of the head.
        while matches!(&blocks[..], [.., a, b] if a.part > ModelPart::Attention && b.part == ModelPart::Mlp)
        {
            blocks.pop();
        }
        match blocks.iter().all(|it| it.part == ModelPart::Attention) {
            true => self.with_unnamed_mlps(blocks),
            false => blocks,
        }
    }

    /// Where a product has the activation fused in, the MLP is what follows attention's norm.
    fn with_unnamed_mlps(&self, attention: Vec<Block>) -> Vec<Block> {
        let mlp_after = |at: usize| {
            let limit = attention.get(at + 1).map_or(self.clues.len(), |it| it.core.start);
            let mut products = self.products(self.end_of(&attention[at], limit)..limit);
            let (up, down) = (products.nth(self.per_product - 1)?, products.next()?);
            let is_followed = at + 1 == attention.len() || products.next().is_some();
            let is_one = is_followed && self.norm_in(up..down).is_none();
            is_one.then(|| Block { part: ModelPart::Mlp, core: up..up + 1 })
        };
        let mlps = Vec::from_iter((0..attention.len()).map(mlp_after));
        attention.into_iter().zip(mlps).flat_map(|(it, mlp)| [Some(it), mlp]).flatten().collect()
    }

    /// `limit` is the next block's core.
    fn end_of(&self, block: &Block, limit: usize) -> usize {
        let after = block.core.end..limit;
        let own = if block.part == ModelPart::Experts { 0 } else { self.per_product };
        let output = self.products(after.clone()).next().filter(|_| own > 0);
        // A custom product may go unrecognised.
        let norm = output
            .and_then(|at| self.norm_in(at..limit))
            .or(self.norm_in(after.clone()).filter(|_| output.is_none()));
        norm.or(self.products(after).nth(own)).unwrap_or(limit)
    }

    /// The first layer has as many products before its attention as the second.
    fn first_layer_start(&self, blocks: &[Block]) -> usize {
        let opens = |pair: &&[Block]| pair[1].part == ModelPart::Attention;
        let lead = blocks.windows(2).find(opens).map(|pair| {
            let core = pair[1].core.start;
            self.products(self.end_of(&pair[0], core)..core).count()
        });
        let core = blocks[0].core.start;
        let first = self.products(0..core).rev().take(lead.unwrap_or(usize::MAX)).last();
        let mut start = first.unwrap_or(core);
        // Its norm may lie behind a cast, or behind the adding up of gradients.
        const NEAR: usize = 4;
        let is_norm = |at: &usize| self.clues[*at].part == Some(ModelPart::Norms);
        while let Some(norm) = (start.saturating_sub(NEAR)..start).rfind(is_norm) {
            if self.products(norm..start).next().is_some() {
                break;
            }
            start = norm;
        }
        start
    }

    fn label_embedding(&self, lead: &mut [Slot]) {
        let is_table = |it: &Clue| it.part == Some(ModelPart::Embedding);
        let clues = &self.clues[..lead.len()];
        let from = match self.per_product {
            1 => clues
                .iter()
                .position(is_table)
                .or(clues.iter().rposition(|it| it.operation == Operation::Gather)),
            _ => clues.iter().any(is_table).then_some(0),
        };
        let rest = from.into_iter().flat_map(|from| from..clues.len());
        for at in rest.filter(|&at| clues[at].part != Some(ModelPart::Norms)) {
            lead[at].0 = ModelPart::Embedding;
        }
    }

    fn label_head(&self, slots: &mut [Slot], start: usize, has_loss: bool) {
        let Some(last) = self.products(start..slots.len()).next_back() else { return };
        // A loss that is taken in chunks lies between the head's products.
        let mut at = start;
        for run in self.clues[start..].chunk_by(|a, b| a.is_product == b.is_product) {
            let is_loss = has_loss && (at > last || run.iter().any(Clue::is_like_loss));
            let own = slots[at..at + run.len()].iter_mut().filter(|it| it.0 != ModelPart::Norms);
            own.for_each(|slot| slot.0 = if is_loss { ModelPart::Loss } else { ModelPart::Head });
            at += run.len();
        }
    }
}
