//! The moment from which each profile's times count.

use crate::base::time::{Nanos, Span, Timestamp};

/// Profiles that overlap in time share the start of the earliest, as the ranks of a merged trace
/// do. Any other has its own, so that times of runs on different days stay small and exact.
pub fn shared_origins(extents: &[Option<Span>]) -> Vec<Option<Timestamp>> {
    let mut sorted = Vec::from_iter(extents.iter().flatten().copied());
    sorted.sort_unstable();
    let mut runs: Vec<Span> = Vec::new();
    for extent in sorted {
        match runs.last_mut() {
            Some(run) if extent.start <= run.end => *run = run.hull(extent),
            _ => runs.push(extent),
        }
    }
    let origin = |own: Span| runs[runs.partition_point(|run| run.start <= own.start) - 1].start;
    extents.iter().map(|extent| extent.map(origin)).collect()
}

/// An epoch time as the tables have it: since the last origin before it, or else the first.
pub fn since_origin(time: Timestamp, origins: &[Option<Timestamp>]) -> Option<Nanos> {
    let all = origins.iter().flatten();
    Some(time - *all.clone().filter(|&&origin| origin <= time).max().or(all.min())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_profiles_share_an_origin_and_others_keep_theirs() {
        let span = |start, end| Some(Span::new(Timestamp(start), Timestamp(end)));
        let origins =
            shared_origins(&[span(25, 40), span(90, 95), None, span(10, 30), span(35, 50)]);
        assert_eq!(
            origins,
            [Some(10), Some(90), None, Some(10), Some(10)].map(|it| it.map(Timestamp))
        );
        let since = [5, 45, 92].map(|time| since_origin(Timestamp(time), &origins).unwrap().0);
        assert_eq!(since, [-5, 35, 2]);
    }
}
