//! Classes of kernels: by the configured rules, then by the core that they ran on.

use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

use crate::config::{ClassRule, Config, KernelClass};
use crate::model::{Core, Kernel, Name, Profile};

/// The first rule that one field of a kernel matches, remembered per name.
struct Matcher<'a> {
    profile: &'a Profile,
    patterns: Vec<(usize, WildMatch)>,
    known: FxHashMap<Name, Option<usize>>,
}

impl<'a> Matcher<'a> {
    fn new(profile: &'a Profile, rules: &[ClassRule], field: fn(&ClassRule) -> &[String]) -> Self {
        let numbered = rules
            .iter()
            .enumerate()
            .flat_map(|(index, rule)| field(rule).iter().map(move |pattern| (index, pattern)));
        let patterns = numbered
            .map(|(index, pattern)| (index, WildMatch::new(&pattern.to_lowercase())))
            .collect();
        Self { profile, patterns, known: FxHashMap::default() }
    }

    fn first_rule(&mut self, name: Name) -> Option<usize> {
        *self.known.entry(name).or_insert_with(|| {
            let text = self.profile.text(name).to_lowercase();
            // Looking for a pattern's words is far quicker than matching it.
            let may_match = |pattern: &WildMatch| {
                pattern.pattern().split(['*', '?']).all(|word| text.contains(word))
            };
            self.patterns
                .iter()
                .find(|(_, pattern)| may_match(pattern) && pattern.matches(&text))
                .map(|&(index, _)| index)
        })
    }
}

pub fn classify(profile: &Profile, config: &Config) -> Vec<KernelClass> {
    let rules = &config.kernel_class;
    let mut by_name = Matcher::new(profile, rules, |rule| &rule.names);
    let mut by_type = Matcher::new(profile, rules, |rule| &rule.types);
    let mut by_operator = Matcher::new(profile, rules, |rule| &rule.operators);
    let cube_time = ["aicore_time", "mac_time"].map(|name| profile.counters.column(name));
    let has_one_kind_of_core = cube_time[1].is_some();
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
            let cube_time = cube_time[usize::from(has_one_kind_of_core)]
                .and_then(|column| profile.counters.get(kernel, column));
            by_core(profile, kernel, cube_time)
        })
    };
    profile.device.kernels.iter().map(classify).collect()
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
