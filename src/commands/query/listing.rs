//! What a profile lacks, as no analysis needs it: the sampled counters, and tasks such as the
//! profiler's own first one, with which an exported trace begins. They take a read of their own.

use super::tables::Sampled;
use crate::base::time::Timestamp;
use crate::commands::clock::FirstTasks;
use crate::commands::export::trace::series_name;
use crate::model::{Profile, Sample};
use crate::read::sources::{Sources, TableSource};
use crate::read::{Capture, Source};

#[derive(Default)]
pub struct Listing {
    first_tasks: FirstTasks,
    /// By series, then by time, each with its device.
    samples: Vec<(Option<u32>, Sampled)>,
}

impl Listing {
    pub fn of(capture: &Capture, source: Source, with_samples: bool) -> Self {
        let choice = match source {
            Source::Auto => TableSource::Auto,
            Source::Text => TableSource::Text,
            Source::Db => TableSource::Db,
        };
        let sources = Sources::new(capture.clone(), choice, false);
        let samples = if with_samples { samples(&sources) } else { Vec::new() };
        Self { first_tasks: FirstTasks::of(&sources), samples }
    }

    pub fn first_task(&self, profile: &Profile) -> Option<Timestamp> {
        self.first_tasks.on(profile)
    }

    pub fn samples(&self, profile: &Profile) -> Vec<&Sampled> {
        let is_own =
            |device: Option<u32>| device.zip(profile.info.device).is_none_or(|(a, b)| a == b);
        self.samples.iter().filter(|it| is_own(it.0)).map(|it| &it.1).collect()
    }
}

fn samples(sources: &Sources) -> Vec<(Option<u32>, Sampled)> {
    let stored = sources.unified().map(|it| it.samples());
    let all = stored.or_else(|| Some(sources.traced_samples()?.data.to_vec())).unwrap_or_default();
    let names = sources.names.lock();
    let named = all.into_iter().map(|Sample { series, unit, device, at, value }| {
        (device, Sampled { series: series_name(names.text(series), names.text(unit)), at, value })
    });
    let mut named = Vec::from_iter(named);
    named.sort_by(|(_, a), (_, b)| (&a.series, a.at).cmp(&(&b.series, b.at)));
    named
}
