//! The time between a server's passes, in which its host takes tokens and prepares the next batch.

use super::Batch;
use crate::analysis::Analysis;
use crate::analysis::steps::submitted_at;
use crate::base::time::{Span, Timestamp};

/// Before a pass, or after the last.
#[derive(Clone)]
pub struct Turnaround {
    /// From the end of the sampler before it to the start of the layers.
    pub on_device: Span,
    /// From the launch of the one to that of the other.
    pub on_host: Span,
    /// When the device ran the pass before it. Empty before the first.
    pub pass_before: Span,
    /// The kernels in it and the first of the layers, by their positions in the profile.
    pub kernels: std::ops::Range<usize>,
}

impl Analysis<'_> {
    /// In time order. Empty unless the capture is of a server.
    pub fn turnarounds(&self) -> Vec<Turnaround> {
        let (profile, kernels) = (self.profile, &self.profile.device.kernels);
        let launch = |kernel: usize| {
            submitted_at(profile, &kernels[kernel].task).unwrap_or(kernels[kernel].task.span.start)
        };
        let whole = self.steps.span();
        let mut open = Turnaround {
            on_device: whole,
            on_host: Span::new(Timestamp(i64::MIN / 4), Timestamp(i64::MAX / 2)),
            pass_before: Span::default(),
            kernels: 0..kernels.len(),
        };
        let mut all = Vec::new();
        for batch in self.steps.all.iter().filter_map(|step| step.batch.as_ref()) {
            let Batch { layers: Some(layers), sampler, .. } = batch else { continue };
            let (first, last) = (*layers.start(), sampler.unwrap_or(*layers.end()));
            let pass = kernels[first].task.span.hull(kernels[last].task.span);
            all.push(Turnaround {
                on_device: Span::new(open.on_device.start, pass.start),
                on_host: Span::new(open.on_host.start, launch(first)),
                kernels: open.kernels.start..first + 1,
                ..open
            });
            open = Turnaround {
                on_device: Span::new(pass.end, whole.end),
                on_host: Span::new(launch(last), open.on_host.end),
                pass_before: pass,
                kernels: last + 1..kernels.len(),
            };
        }
        all.extend((!all.is_empty()).then_some(open));
        all
    }
}
