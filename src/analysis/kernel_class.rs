//! Classes of kernels: by the configured rules, then by the core that they ran on. Within a class,
//! kernels differ in their pass and in whether they use the cube unit.

use super::Analysis;
use super::name_matcher::NameMatcher;
use crate::config::{ClassRule, Config, KernelClass};
use crate::model::{Core, Kernel, Profile};

pub fn classify(profile: &Profile, config: &Config) -> Vec<KernelClass> {
    let rules = &config.kernel_class;
    let matcher = |field: fn(&ClassRule) -> &[String]| {
        let numbered = rules.iter().enumerate();
        let patterns = numbered.flat_map(|(rule, it)| field(it).iter().map(move |it| (rule, it)));
        NameMatcher::new(&profile.names, patterns)
    };
    let mut by_name = matcher(|rule| &rule.names);
    let mut by_type = matcher(|rule| &rule.types);
    let mut by_operator = matcher(|rule| &rule.operators);
    let cube_time = cube_time_column(profile);
    let classify = |kernel: &Kernel| {
        let task = &kernel.task;
        let operators =
            task.launch.operator.into_iter().flat_map(|operator| profile.host.lineage(operator));
        let launched_in =
            operators.filter_map(|id| by_operator.first_rule(profile.host.event(id).name)).last();
        let matches = [
            by_name.first_rule(task.name),
            by_type.first_rule(kernel.op_type.or(task.name)),
            launched_in,
        ];
        matches.into_iter().flatten().min().map(|index| rules[index].class).unwrap_or_else(|| {
            let cube_time = cube_time.and_then(|column| profile.counters.get(kernel, column));
            by_core(profile, kernel, cube_time)
        })
    };
    profile.device.kernels.iter().map(classify).collect()
}

/// The counter that tells whether the cube unit ran. Chips with one kind of core have `mac_time`.
fn cube_time_column(profile: &Profile) -> Option<usize> {
    profile.counters.column("mac_time").or(profile.counters.column("aicore_time"))
}

fn by_core(profile: &Profile, kernel: &Kernel, cube_time: Option<f64>) -> KernelClass {
    let from_the_framework = || {
        kernel.task.launch.operator.is_some() || profile.text(kernel.task.name).starts_with("aclnn")
    };
    match (kernel.core, cube_time) {
        (Core::AiCpu | Core::Dsa, _) => KernelClass::Other,
        (Core::Vector, _) => KernelClass::Vector,
        (_, Some(time)) if time > 0.0 => KernelClass::OtherCube,
        (Core::Cube | Core::MixedCube, None) => KernelClass::OtherCube,
        (Core::Unknown, None) if !from_the_framework() => KernelClass::Other,
        _ => KernelClass::Vector,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Pass {
    Forward,
    Backward,
}

/// Whether a kernel's name or type says that it computes gradients.
pub fn is_backward(name: &str) -> bool {
    let name = name.to_lowercase();
    ["bwd", "backward", "backprop", "grad"].iter().any(|word| name.contains(word))
}

/// What the name of a kernel or an operator suggests.
#[derive(Clone, Copy)]
struct Hints {
    attention: bool,
    convolution: bool,
    backward: bool,
    conversion: bool,
    cube: bool,
}

impl Hints {
    fn of(name: &str, gpu: bool) -> Self {
        let name = name.to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        // In `aclnnConvolution_TransData_TransData` and `Conv2D1_MemSet` the last part is the kernel's.
        let own =
            name.rsplit('_').find(|part| part.starts_with(char::is_alphabetic)).unwrap_or(&name);
        Self {
            attention: has(&["attention", "attn", "xformers_flash"]),
            convolution: has(&["conv"]),
            backward: is_backward(&name),
            conversion: !gpu && has(&["cast", "transdata", "transpose"]),
            cube: match gpu {
                true => has(&["gemm", "conv", "cutlass", "wgrad", "gemvx", "cijk_", "nvjet"]),
                false => ["conv2d", "conv3d", "matmul", "attention"]
                    .iter()
                    .any(|word| own.contains(word)),
            },
        }
    }
}

/// Divides a class further. It reads every name once, so it is made only when needed.
pub struct KernelDetails<'a> {
    analysis: &'a Analysis<'a>,
    /// By name.
    hints: Vec<Hints>,
    cube_time: Option<usize>,
}

impl<'a> KernelDetails<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        let profile = analysis.profile;
        let hints = profile.names.par_tabulate(|name| Hints::of(name, profile.info.is_gpu()));
        Self { analysis, hints, cube_time: cube_time_column(profile) }
    }

    /// For attention and convolutions: by the outermost such operator around the kernel's launch,
    /// else by its own type.
    pub fn pass(&self, kernel: &Kernel, class: KernelClass) -> Option<Pass> {
        let (host, operator) = (&self.analysis.profile.host, kernel.task.launch.operator);
        let backward_threads = self.analysis.host.backward_threads();
        let is_of_class: fn(&Hints) -> bool = match class {
            KernelClass::FlashAttention => |hints| hints.attention,
            KernelClass::Conv
                if operator.is_some_and(|id| backward_threads.contains(&id.thread)) =>
            {
                return Some(Pass::Backward);
            }
            KernelClass::Conv => |hints| hints.convolution,
            _ => return None,
        };
        let operators = operator.into_iter().flat_map(|id| host.lineage(id));
        let hints = operators.map(|id| self.hints[host.event(id).name.index()]);
        let own = self.hints[kernel.op_type.or(kernel.task.name).index()];
        let is_backward = hints.filter(is_of_class).last().unwrap_or(own).backward;
        Some(if is_backward { Pass::Backward } else { Pass::Forward })
    }

    pub fn uses_cube(&self, kernel: &Kernel) -> bool {
        let counters = &self.analysis.profile.counters;
        match (self.cube_time.and_then(|column| counters.get(kernel, column)), kernel.core) {
            (Some(time), _) => time > 0.0,
            (None, Core::Unknown) => self.hints[kernel.task.name.index()].cube,
            (None, core) => matches!(core, Core::Cube | Core::MixedCube),
        }
    }

    /// Whether it only changes a tensor's type or layout.
    pub fn is_conversion(&self, kernel: &Kernel) -> bool {
        self.hints[kernel.task.name.index()].conversion
    }
}
