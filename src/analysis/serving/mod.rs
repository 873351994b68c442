//! Inference servers: whether a capture is of one, and what each of its steps does.

mod annotations;
mod batch;
mod experts;
pub(super) mod kernels;
mod turnaround;
mod waiting;

pub use self::batch::{Batch, GraphUse};
pub use self::experts::ExpertLoad;
use self::kernels::Traits;
pub use self::turnaround::Turnaround;
use super::{BENCHMARK_KERNELS, HostActivity, Origins, Steps};
use crate::base::intervals::Intervals;
use crate::base::patterns::Patterns;
use crate::config::{Config, KernelClass, StepKind};
use crate::model::Profile;

#[derive(Clone)]
pub struct Server {
    /// `None` if the capture has no name that gives it away.
    pub engine: Option<String>,
    /// Whether it has a paged cache or graphs, which a plain `generate()` loop has not.
    pub looks_like_engine: bool,
    /// The time in which it had no request and ran nothing.
    pub waiting: Intervals,
}

impl Server {
    /// Gives each step its batch, and makes steps of the time without requests.
    pub(super) fn recognise(
        steps: &mut Steps,
        (profile, classes): (&Profile, &[KernelClass]),
        (host, origins): (&HostActivity, &Origins),
        config: &Config,
    ) -> Option<Self> {
        if steps.is_training || steps.all.is_empty() {
            return None;
        }
        let traits = kernels::traits(profile, &profile.device.kernels, classes, config);
        let has = |is_wanted: fn(&Traits) -> bool| traits.iter().any(is_wanted);
        let is_model = traits.len() > BENCHMARK_KERNELS && has(|it| it.is_product);
        let engine = engine(profile, config);
        if !is_model && engine.is_none() {
            return None;
        }
        let notes = annotations::read(profile, steps, &config.serving);
        let is_annotated = notes.iter().any(|note| note.kind.is_some());
        let batches = batch::describe(profile, steps, &traits, notes);
        let attends = has(|it| it.is_attention);
        let generates = |it: &Batch| match it.kind {
            Some(StepKind::Decode) => attends && it.sampler.is_some(),
            kind => kind == Some(StepKind::Waiting),
        };
        let is_server = is_annotated
            || is_model
                && (has(|it| it.uses_cache)
                    || batches.iter().any(generates)
                    || engine.is_some() && has(|it| it.samples));
        if !is_server {
            return None;
        }
        let looks_like_engine =
            has(|it| it.uses_cache) || is_annotated || batches.iter().any(|it| it.launches > 0);
        for (step, batch) in steps.all.iter_mut().zip(batches) {
            step.batch = step.set_aside.is_none().then_some(batch);
        }
        let waiting = waiting::split_off(steps, profile, (host, origins), &config.serving);
        Some(Self { engine, looks_like_engine, waiting })
    }
}

fn engine(profile: &Profile, config: &Config) -> Option<String> {
    let engines = config.engine.iter().enumerate();
    let engines = engines.filter(|(_, engine)| engine.runs_on(profile.info.is_gpu()));
    let patterns = Patterns::new(
        engines.flat_map(|(rule, engine)| engine.names.iter().map(move |name| (rule, name))),
    );
    let rules = profile.names.par_tabulate(|name| patterns.first_rule(name, |_| true));
    rules.into_iter().flatten().min().map(|rule| config.engine[rule].name.clone())
}
