//! Steps that say nothing of the steady state: warm-up, and a last step that was cut off.

use super::groups::BENCHMARK_KERNELS;
use super::{SetAside, Step, StepBasis, Steps};
use crate::analysis::Batch;
use crate::base::stats::median_time;
use crate::base::time::Nanos;
use crate::config::StepKind;
use crate::model::Profile;

impl Steps {
    pub(in crate::analysis) fn set_aside_outliers(&mut self, profile: &Profile) {
        // A step that was found by its end is complete.
        let may_be_cut = !matches!(self.basis, StepBasis::Optimizer | StepBasis::Sampler);
        if may_be_cut && !profile.device.unordered {
            self.set_aside_cut_off();
        }
        let live = self.live();
        let mut members: Vec<Vec<usize>> = vec![Vec::new(); self.all.len()];
        live.iter().for_each(|&index| members[self.all[index].group].push(index));
        for group in members.iter().filter(|group| !group.is_empty()) {
            let (first, rest) = (group[0], &group[1..]);
            self.all[first].set_aside = match (first == live[0], rest) {
                (true, []) => self.lone_warm_up(&live),
                (true, rest) => self.warm_up(first, rest),
                // A benchmark warms up anew for each shape.
                (false, [_, _, ..]) if self.all[first].kernels <= BENCHMARK_KERNELS => {
                    self.warm_up(first, rest)
                }
                (false, _) => None,
            };
        }
        self.count();
    }

    fn live(&self) -> Vec<usize> {
        (0..self.all.len()).filter(|&index| self.all[index].set_aside.is_none()).collect()
    }

    fn set_aside_cut_off(&mut self) {
        let mut live = self.live();
        while let Some(last) = live.pop() {
            let earlier = live.iter().map(|&index| self.all[index].kernels);
            let fewest = earlier.filter(|&kernels| kernels > 0).min();
            let is_complete =
                |it: &Batch| it.sampler.is_some() || it.kind == Some(StepKind::Waiting);
            if self.all[last].batch.as_ref().is_some_and(is_complete)
                || fewest.is_none_or(|fewest| 10 * self.all[last].kernels >= 9 * fewest)
            {
                break;
            }
            self.all[last].set_aside = Some(SetAside::CutOff);
        }
    }

    fn usual(&self, steps: &[usize], time: fn(&Step) -> Nanos) -> Nanos {
        median_time(steps.iter().map(|&index| time(&self.all[index])))
    }

    /// A first step that is like no other. In training it also sets the optimizer up. Otherwise it
    /// may be a prefill, so only a long idle time marks it as warm-up.
    fn lone_warm_up(&self, live: &[usize]) -> Option<SetAside> {
        let (step, rest) = (&self.all[live[0]], &live[1..]);
        let idle = step.duration() - step.vendor.computing;
        let stalls =
            idle > self.usual(rest, Step::duration).scaled(10.0).max(step.vendor.computing);
        self.warm_up(live[0], rest).filter(|_| self.ignores_shapes || stalls)
    }

    /// Why a step that is far slower than the `rest` does not count, if it is.
    fn warm_up(&self, first: usize, rest: &[usize]) -> Option<SetAside> {
        let (step, usual) = (&self.all[first], self.usual(rest, Step::duration));
        // One other step is weak evidence of what is usual.
        let outlier_from = if rest.len() == 1 { 3.0 } else { 1.5 };
        // A slow step that recurs, as with gradient accumulation, is part of the work.
        let recurs = rest.iter().any(|&it| self.all[it].duration() >= step.duration().scaled(0.8));
        if rest.is_empty() || recurs || step.duration() <= usual.scaled(outlier_from) {
            return None;
        }
        let waiting: fn(&Step) -> Nanos = |step| step.vendor.communication;
        let is_skew = waiting(step) - self.usual(rest, waiting) > (step.duration() - usual).per(2);
        Some(if is_skew { SetAside::StartUpSkew } else { SetAside::WarmUp })
    }
}
