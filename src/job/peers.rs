//! How a rank compares with its peers: the other ranks of its pipeline stage.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::summary::StepTime;
use super::{ByStep, Job, Rank};
use crate::analysis::{Bound, Cause};
use crate::base::stats::median_time;
use crate::base::time::Nanos;

/// A part of a step's time.
#[derive(Clone, Copy)]
pub enum StepPart {
    OutsideCollectives,
    InCollectives,
    Of(Cause),
}

/// A stage and a step.
type Place = (Option<usize>, Option<i64>);

/// Ranks' times, sorted once, since a median for each rank would take quadratic time.
pub struct PeerTimes(FxHashMap<Place, Vec<Nanos>>);

/// Those of each [`StepPart`], once they are asked for.
#[derive(Default)]
pub(super) struct PartTimes([OnceLock<PeerTimes>; Cause::ALL.len() + 2]);

impl FromIterator<(Place, Nanos)> for PeerTimes {
    fn from_iter<T: IntoIterator<Item = (Place, Nanos)>>(times: T) -> Self {
        let mut by_place: FxHashMap<Place, Vec<Nanos>> = FxHashMap::default();
        times.into_iter().for_each(|(place, time)| by_place.entry(place).or_default().push(time));
        by_place.values_mut().for_each(|times| times.sort_unstable());
        Self(by_place)
    }
}

impl PeerTimes {
    /// The median of the others, if there are any. `own` is the rank's time, if it gave one.
    pub fn median(&self, place: Place, own: Option<Nanos>) -> Option<Nanos> {
        let sorted = self.0.get(&place)?;
        let last = (sorted.len() - usize::from(own.is_some())).checked_sub(1)?;
        let other = |at: usize| sorted[at + usize::from(own.is_some_and(|own| sorted[at] >= own))];
        Some(median_time([last / 2, last.div_ceil(2)].map(other)))
    }
}

impl StepPart {
    fn of(self, step: &StepTime) -> Nanos {
        match self {
            Self::OutsideCollectives => step.own_time(),
            Self::InCollectives => step.ledger.bound_by(Bound::Communication),
            Self::Of(cause) => step.ledger[cause],
        }
    }

    fn index(self) -> usize {
        match self {
            Self::OutsideCollectives => 0,
            Self::InCollectives => 1,
            Self::Of(cause) => 2 + cause as usize,
        }
    }
}

impl Job<'_> {
    /// In each step, a rank's time less that of its median peer.
    pub fn excess(&self, rank: &Rank, part: StepPart) -> ByStep {
        let times = self.part_times.0[part.index()].get_or_init(|| {
            self.ranks.iter().flat_map(|rank| self.busy_times(rank, part)).collect()
        });
        let excess =
            |(place, own): (Place, _)| Some((place.1, own - times.median(place, Some(own))?));
        self.busy_times(rank, part).filter_map(excess).collect()
    }

    fn busy_times(&self, rank: &Rank, part: StepPart) -> impl Iterator<Item = (Place, Nanos)> {
        let stage = self.topology.stage_of(rank.id);
        self.steps.iter().filter_map(move |&id| Some(((stage, id), part.of(rank.busy_step(id)?))))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::testing::seeded(128))]
        #[test]
        fn the_median_of_the_peers_leaves_the_rank_out(times in prop::collection::vec(0..9_i64, 1..9)) {
            let (times, place) = (Vec::from_iter(times.iter().map(|it| Nanos(2 * it))), (None, None));
            let peers = PeerTimes::from_iter(times.iter().map(|&time| (place, time)));
            let others = (times.len() > 1).then(|| median_time(times[1..].to_vec()));
            prop_assert_eq!(peers.median(place, Some(times[0])), others);
            prop_assert_eq!(peers.median(place, None), Some(median_time(times)));
        }
    }
}
