//! Narrows a capture to the steps that a user asks for.

use super::{SetAside, Step, Steps};
use crate::config::StepKind;

#[derive(Clone, Copy, Default)]
pub struct Selection {
    pub step: Option<i64>,
    pub kind: Option<StepKind>,
}

impl Steps {
    /// Keeps only the step with this id, even if it was set aside. False if there is none.
    pub fn select(&mut self, id: i64) -> bool {
        let Some(chosen) = self.all.iter().position(|step| step.id == Some(id)) else {
            return false;
        };
        self.all = vec![Step { set_aside: None, group: 0, ..self.all[chosen].clone() }];
        for step in self.of_kernel.iter_mut().chain(&mut self.of_collective) {
            *step = (*step == Some(chosen as u32)).then_some(0);
        }
        self.count();
        true
    }

    /// False if no step is left. Dummy batches stay, since they go with any kind on other ranks.
    pub fn select_kind(&mut self, kind: StepKind) -> bool {
        self.set_aside_where(SetAside::OtherKind, |own| {
            own != Some(kind) && own != Some(StepKind::Waiting)
        })
    }

    /// For a rank that is looked at alone. In a job, its dummy batches are part of the job's steps.
    pub fn set_aside_dummy_batches(&mut self) {
        self.set_aside_where(SetAside::NoRequest, |kind| kind == Some(StepKind::Waiting));
    }

    /// Does nothing, and returns false, if that would leave no step.
    fn set_aside_where(&mut self, why: SetAside, goes: impl Fn(Option<StepKind>) -> bool) -> bool {
        if self.counted().all(|step| goes(step.kind())) {
            return false;
        }
        for step in self.all.iter_mut().filter(|it| it.set_aside.is_none() && goes(it.kind())) {
            step.set_aside = Some(why);
        }
        self.count();
        true
    }
}
