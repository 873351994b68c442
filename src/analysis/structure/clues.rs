//! What one kernel, taken alone, gives away about its place in the model.

use rustc_hash::FxHashMap;

use super::Phase;
use super::operation::Operation;
use crate::analysis::kernel_class::is_backward;
use crate::analysis::{Analysis, Workload, serving, tensors};
use crate::base::patterns::Patterns;
use crate::base::time::Timestamp;
use crate::config::{Config, KernelClass, ModelPart};
use crate::model::{Kernel, Name, Profile, Role, Task};

#[derive(Clone, Copy, Default)]
pub struct Clue {
    index: u32,
    /// A product that is fused with a collective: its position among those.
    pub fused: Option<u32>,
    /// Set if only one part runs such a kernel.
    pub part: Option<ModelPart>,
    /// Set if only one phase does. Recomputation looks like the forward pass.
    pub phase: Option<Phase>,
    pub operation: Operation,
    /// A matrix product outside attention's kernels and the experts.
    pub is_product: bool,
    pub is_expert_product: bool,
    /// It embeds tokens, or follows a sampler.
    pub opens_pass: bool,
    /// A send or a receive between pipeline stages lies just before it.
    pub follows_handover: bool,
    /// Its first input is a large vector, as buffers of weights and gradients are.
    pub is_flat: bool,
}

impl Clue {
    /// Its position among the profile's kernels. For a fused product, that of the next kernel.
    pub fn kernel(&self) -> usize {
        self.index as usize
    }

    pub fn task<'a>(&self, profile: &'a Profile) -> &'a Task {
        match self.fused {
            Some(at) => &profile.device.collectives[at as usize].task,
            None => &profile.device.kernels[self.kernel()].task,
        }
    }

    /// Whether a loss could begin with it, if it follows the head.
    pub fn is_like_loss(&self) -> bool {
        self.part == Some(ModelPart::Loss)
            || matches!(self.operation, Operation::Exp | Operation::LogSoftmax)
    }

    /// Whether it is more than the small change that also occurs between passes.
    pub fn is_model_work(&self) -> bool {
        self.is_product || self.phase.is_some() && self.part != Some(ModelPart::Embedding)
    }
}

/// For each step, in the order of their starts.
pub fn by_step(analysis: &Analysis, config: &Config) -> Vec<Vec<Clue>> {
    let (device, steps, rules) = (&analysis.profile.device, &analysis.steps, &config.model.parts);
    let numbered = rules.iter().enumerate();
    let parts =
        Patterns::new(numbered.flat_map(|(at, it)| it.kernels.iter().map(move |it| (at, it))));
    let part = |name: &str| parts.first_rule(name, |_| true).map(|rule| rules[rule].part);
    let mut members: Vec<Vec<Clue>> = vec![Vec::new(); steps.all.len()];
    for (clue, step) in of_kernels(analysis, config, &part).zip(&steps.of_kernel) {
        step.inspect(|&step| members[step as usize].push(clue));
    }
    for ((it, step), at) in device.collectives.iter().zip(&steps.of_collective).zip(0..) {
        let Some(step) = step.filter(|_| it.role == Role::FusedProduct) else { continue };
        let part = part(own_type(analysis.profile.text(it.op_type.or(it.task.name))));
        let next = device.kernels.partition_point(|own| own.task.span.start < it.task.span.start);
        let (is_product, is_expert_product) = (part.is_none(), part.is_some());
        let (index, fused) = (next as u32, Some(at));
        let clue = Clue { index, fused, part, is_product, is_expert_product, ..Clue::default() };
        members[step as usize].push(clue);
    }
    members.iter_mut().for_each(|own| own.sort_by_key(|it| (it.index, it.fused.is_none())));
    members
}

fn of_kernels<'a>(
    analysis: &'a Analysis,
    config: &'a Config,
    part: &'a impl Fn(&str) -> Option<ModelPart>,
) -> impl Iterator<Item = Clue> + 'a {
    let profile = analysis.profile;
    let kernels = &profile.device.kernels;
    let optimizers = Patterns::of_list(&config.steps.optimizers);
    let by_type = move |name: &str| {
        let own = own_type(name);
        let part = part(own);
        let workload = Workload::of(own);
        let is_forward = part.is_some_and(|part| part != ModelPart::Experts)
            || workload == Some(Workload::Convolution)
            || own.eq_ignore_ascii_case("forward");
        let phase = match () {
            () if optimizers.matches(own) || own.eq_ignore_ascii_case("optimizer") => {
                Some(Phase::Optimizer)
            }
            () if is_backward(own) || own.contains("_bw_") => Some(Phase::Backward),
            () => is_forward.then_some(Phase::Forward),
        };
        let operation = Operation::of(own, profile.info.is_gpu());
        let is_product = workload == Some(Workload::Matmul) && part.is_none();
        let is_expert_product =
            workload == Some(Workload::Matmul) && part == Some(ModelPart::Experts);
        Clue { part, phase, operation, is_product, is_expert_product, ..Clue::default() }
    };

    let traits = serving::kernels::traits(profile, kernels, &analysis.classes, config);
    let (mut types, mut backward, mut flat) =
        (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
    let is_training = analysis.steps.is_training;
    kernels.iter().enumerate().map(move |(index, kernel)| {
        let (name, op_type) = (kernel.task.name, kernel.op_type.or(kernel.task.name));
        let mut clue: Clue =
            *types.entry(op_type).or_insert_with(|| by_type(profile.text(op_type)));
        clue.index = index as u32;
        if profile.info.is_gpu() && clue.part.is_none() {
            complete_on_gpu(&mut clue, profile, kernel, analysis.classes[index]);
        }
        let mut is_of_backward =
            |name: Name| *backward.entry(name).or_insert_with(|| is_backward(profile.text(name)));
        let operator = kernel.task.launch.operator.map(|id| profile.host.event(id).name);
        let mut names = operator.into_iter().chain([name]);
        if is_training && clue.phase != Some(Phase::Optimizer) && names.any(&mut is_of_backward) {
            clue.phase = Some(Phase::Backward);
        }
        clue.is_flat = is_training
            && *flat.entry(kernel.inputs.shapes).or_insert_with(|| is_flat(profile, kernel));
        if traits[index].embeds && clue.phase != Some(Phase::Backward) {
            (clue.part, clue.phase) = (Some(ModelPart::Embedding), Some(Phase::Forward));
        }
        let follows_sampler = !is_training && index > 0 && traits[index - 1].samples;
        clue.opens_pass = traits[index].embeds || follows_sampler;
        clue
    })
}

/// Without types, a name ends in one: `aclnnNeg_SliceAiCore_Slice`, `Default/net/Conv2D-op12`.
fn own_type(name: &str) -> &str {
    let last = |text, separator| str::rsplit(text, separator).next().unwrap_or(name);
    match name.rsplit_once("-op") {
        Some((path, number)) if number.parse::<u32>().is_ok() => last(path, '/'),
        _ if name.starts_with("aclnn") => last(name, '_'),
        _ => name,
    }
}

/// A GPU's products have many names, which the classes know.
fn complete_on_gpu(clue: &mut Clue, profile: &Profile, kernel: &Kernel, class: KernelClass) {
    clue.is_product = class == KernelClass::Matmul && clue.operation == Operation::Other;
    let operator = kernel.task.launch.operator.map(|id| profile.text(profile.host.event(id).name));
    if clue.is_product && matches!(operator, Some("aten::bmm" | "aten::baddbmm")) {
        clue.operation = Operation::BatchProduct;
    }
    if class == KernelClass::Conv {
        clue.phase = clue.phase.or(Some(Phase::Forward));
    }
}

fn is_flat(profile: &Profile, kernel: &Kernel) -> bool {
    const LARGE: u64 = 1 << 20;
    let inputs = tensors(profile, kernel.inputs).unwrap_or_default();
    matches!(inputs.first().map(|it| &it.dims[..]), Some(&[length]) if length >= LARGE)
}

/// `sends` are in order. Those next to an attention kernel pass keys round a ring, within a layer.
pub fn mark_handovers(clues: &mut [Clue], sends: &[Timestamp], start: impl Fn(&Clue) -> Timestamp) {
    let (Some(first), Some(last)) = (clues.first().map(&start), clues.last().map(&start)) else {
        return;
    };
    let later = &sends[sends.partition_point(|&send| send <= first)..];
    for &send in later.iter().take_while(|&&send| send <= last) {
        let at = clues.partition_point(|clue| start(clue) < send).min(clues.len() - 1);
        let around = [
            clues[..at].iter().rev().find(|it| it.is_model_work()),
            clues[at..].iter().find(|it| it.is_model_work()),
        ];
        let is_in_layer = around.iter().flatten().any(|it| it.part == Some(ModelPart::Attention));
        clues[at].follows_handover |= !is_in_layer;
    }
}
