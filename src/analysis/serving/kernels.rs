//! What a kernel does in a pass through a language model.

use rustc_hash::FxHashMap;

use crate::analysis::name_matcher::NameMatcher;
use crate::analysis::tensors;
use crate::config::{Config, KernelClass};
use crate::model::{Kernel, Profile};

#[derive(Clone, Copy, Default)]
pub struct Traits {
    /// A matrix product that every token goes through, so no expert's.
    pub is_product: bool,
    pub is_attention: bool,
    pub is_prefill: bool,
    pub is_decode: bool,
    pub uses_cache: bool,
    pub embeds: bool,
    pub samples: bool,
    /// The tokens in its first input. Zero if the shapes do not tell.
    pub rows: u32,
    /// The elements of a product's weight, or of an embedding's table.
    pub weight: f32,
}

/// By kernel.
pub fn traits(
    profile: &Profile,
    kernels: &[Kernel],
    classes: &[KernelClass],
    config: &Config,
) -> Vec<Traits> {
    let serving = &config.serving;
    let mut matchers = [
        &serving.expert_kernels,
        &serving.prefill_kernels,
        &serving.decode_kernels,
        &serving.cache_kernels,
        &serving.embedding_kernels,
        &config.steps.samplers,
    ]
    .map(|patterns| NameMatcher::of_list(&profile.names, patterns));
    let mut judge = |kernel: &Kernel, class: KernelClass| {
        let [is_expert, is_prefill, is_decode, uses_cache, embeds, samples] =
            matchers.each_mut().map(|it| it.matches(kernel.op_type.or(kernel.task.name)));
        let attends = matches!(class, KernelClass::FlashAttention | KernelClass::PagedAttention);
        let traits = Traits {
            is_product: class == KernelClass::Matmul && !is_expert,
            is_attention: attends || is_prefill || is_decode,
            is_prefill,
            is_decode,
            uses_cache,
            embeds,
            samples,
            ..Traits::default()
        };
        traits.with_sizes(profile, kernel)
    };
    let mut known = FxHashMap::default();
    let mut all = Vec::from_iter(kernels.iter().zip(classes).map(|(kernel, &class)| {
        let key = (kernel.op_type.or(kernel.task.name), kernel.inputs.shapes, class);
        *known.entry(key).or_insert_with(|| judge(kernel, class))
    }));
    // The same kernel picks rows of logits and of rotary tables.
    const SMALLEST_TABLE: f32 = 1e6;
    let tables = all.iter().filter(|it| it.embeds).map(|it| it.weight);
    let largest = tables.fold(SMALLEST_TABLE, f32::max);
    all.iter_mut().for_each(|it| it.embeds &= it.weight == largest);
    drop_softmax_maxima(&mut all, profile, kernels);
    all
}

/// An unfused softmax begins with the sampler's kernel, and soon takes exponentials.
fn drop_softmax_maxima(all: &mut [Traits], profile: &Profile, kernels: &[Kernel]) {
    const SOON: usize = 24;
    let is_exp = |at: usize| {
        let name = profile.text(kernels[at].op_type.or(kernels[at].task.name));
        name == "Exp" || name.ends_with("_Exp")
    };
    for at in 0..all.len() {
        let later = (at + 1..all.len()).take(SOON);
        let mut own = later.take_while(|&next| !all[next].is_product && !all[next].embeds);
        all[at].samples = all[at].samples && !own.any(is_exp);
    }
}

impl Traits {
    fn with_sizes(self, profile: &Profile, kernel: &Kernel) -> Self {
        /// A longer last dimension is the hidden size, and the one before it the sequence.
        const LARGEST_HEAD: u64 = 576;
        if !(self.is_product || self.is_attention || self.samples || self.embeds) {
            return self;
        }
        let inputs = tensors(profile, kernel.inputs).unwrap_or_default();
        let Some(first) = inputs.first() else { return self };
        let rows = match first.dims[..] {
            [tokens, _, size] if self.is_attention && size <= LARGEST_HEAD => tokens as f64,
            [batch, sequence, _] if self.is_attention => batch as f64 * sequence as f64,
            [batch, 1, _, _] | [batch, _, 1, _] if self.is_attention => batch as f64,
            _ if self.is_attention || first.is_fractal() => 0.0,
            [_, .., last] if last > 0 => first.elements() / last as f64,
            _ => 0.0,
        };
        let weight = inputs.get(usize::from(self.is_product)).map_or(0.0, |it| it.elements());
        Self { rows: rows as u32, weight: weight as f32, ..self }
    }
}
