//! The kernels of the steps that count, summed by class, by type and by shape.

use std::cmp::Reverse;
use std::hash::Hash;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::analysis::{Analysis, KernelShape};
use crate::base::chart::word;
use crate::base::time::Nanos;
use crate::config::KernelClass;
use crate::model::Kernel;

const MAX_TYPES: usize = 100;
const MAX_SHAPES: usize = 200;

pub struct Kernels {
    /// How many steps the figures add up.
    pub steps: usize,
    pub classes: Ranking,
    pub types: Ranking,
    pub shapes: Ranking,
}

/// The rows with the most time, and how many more there are.
pub struct Ranking {
    pub rows: Vec<Usage>,
    pub omitted: usize,
}

/// The texts are those of its first kernel.
pub struct Usage {
    pub class: KernelClass,
    pub op_type: String,
    pub core: String,
    pub shapes: String,
    pub data_types: String,
    pub calls: usize,
    pub time: Nanos,
    pub longest: Nanos,
}

/// Similar kernels: their sums, and the first of them.
#[derive(Clone, Copy)]
struct KernelGroup<'a> {
    kernel: &'a Kernel,
    class: KernelClass,
    calls: usize,
    time: Nanos,
    longest: Nanos,
}

impl Kernels {
    pub fn of(analysis: &Analysis) -> Self {
        let each = analysis.listed_kernels().map(|(class, kernel)| {
            let time = kernel.task.span.duration();
            KernelGroup { kernel, class, calls: 1, time, longest: time }
        });
        let type_of = |group: &KernelGroup| group.kernel.op_type.or(group.kernel.task.name);
        let shape_of =
            |it: &KernelGroup| (type_of(it), it.kernel.inputs.shapes, it.kernel.inputs.types);
        // A cast is of the class of the operator that needs it, so a type may have several.
        let mut finest = sum_by(each, |group| (group.class, shape_of(group)));
        finest.sort_by_key(|group| Reverse(group.time));
        let shapes = sum_by(finest.iter().copied(), shape_of);
        let types = sum_by(finest.iter().copied(), type_of);
        let classes = sum_by(finest.iter().copied(), |group| group.class);
        Self {
            steps: analysis.steps.counted,
            classes: rank(analysis, classes, usize::MAX),
            types: rank(analysis, types, MAX_TYPES),
            shapes: rank(analysis, shapes, MAX_SHAPES),
        }
    }
}

fn sum_by<'a, K: Hash + Eq>(
    groups: impl Iterator<Item = KernelGroup<'a>>,
    key: impl Fn(&KernelGroup<'a>) -> K,
) -> Vec<KernelGroup<'a>> {
    let mut sums: IndexMap<K, KernelGroup, FxBuildHasher> = IndexMap::default();
    for group in groups {
        let sum =
            sums.entry(key(&group)).or_insert(KernelGroup { calls: 0, time: Nanos::ZERO, ..group });
        (sum.calls, sum.time) = (sum.calls + group.calls, sum.time + group.time);
        sum.longest = sum.longest.max(group.longest);
    }
    sums.into_values().collect()
}

fn rank(analysis: &Analysis, mut groups: Vec<KernelGroup>, most: usize) -> Ranking {
    groups.sort_by_key(|group| Reverse(group.time));
    let rows = groups.iter().take(most).map(|group| group.usage(analysis)).collect();
    Ranking { rows, omitted: groups.len().saturating_sub(most) }
}

impl Usage {
    pub fn of_shape(analysis: &Analysis, shape: &KernelShape) -> Self {
        let KernelShape { typical, op_type, inputs, ref calls, .. } = *shape;
        let kernel = &Kernel { op_type, inputs, ..analysis.profile.device.kernels[typical] };
        let longest = calls.iter().map(|call| call.time).max().unwrap_or_default();
        let (class, time) = (analysis.classes[typical], shape.time());
        KernelGroup { kernel, class, calls: calls.len(), time, longest }.usage(analysis)
    }
}

impl KernelGroup<'_> {
    fn usage(&self, analysis: &Analysis) -> Usage {
        let (names, kernel) = (&analysis.profile.names, self.kernel);
        let list = |name| word(names.text(name).trim_end_matches(';'));
        Usage {
            class: self.class,
            op_type: word(&names.readable(kernel.op_type.or(kernel.task.name))),
            core: kernel.core.label().to_owned(),
            shapes: list(kernel.inputs.shapes),
            data_types: list(kernel.inputs.types),
            calls: self.calls,
            time: self.time,
            longest: self.longest,
        }
    }
}
