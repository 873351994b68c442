//! The fixes that level the work of ranks, micro-batches or stages.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::loads::{Load, Loads, Piece};
use crate::base::stats::median_time;
use crate::base::time::Nanos;
use crate::job::Job;
use crate::job::peers::PeerTimes;

#[derive(Clone, Copy)]
struct Usual {
    computing: Nanos,
    on_host: Nanos,
}

impl Loads<'_> {
    pub(super) fn make_like_peers(&mut self, ranks: &[u32]) {
        let (job, stages) = (self.job, self.stages());
        let stage_of = |rank: usize| job.topology.stage_of(job.ranks[rank].id);
        let is_busy = |rank: usize, step| job.ranks[rank].busy_step(step).is_some();
        let busy = self.steps.iter().enumerate().flat_map(|(rank, steps)| {
            let own = steps.iter().filter(move |it| is_busy(rank, *it.0));
            own.map(move |(&step, &load)| ((stage_of(rank), step), load))
        });
        let computing = PeerTimes::from_iter(busy.clone().map(|(at, load)| (at, load.computing)));
        let idle = PeerTimes::from_iter(busy.map(|(at, load)| (at, load.idle)));
        let outlined =
            (0..job.ranks.len()).filter(|&rank| job.ranks[rank].summary.outline.is_some());
        let on_host = PeerTimes::from_iter(outlined.flat_map(|rank| {
            host_work(job, rank).map(move |(step, time)| ((stage_of(rank), step), time))
        }));
        for rank in ranks.iter().filter_map(|&id| job.position_of(id)) {
            let Some(stage) = stages.iter().find(|it| it.binary_search(&rank).is_ok()) else {
                continue;
            };
            let (pieces, usual) = (self.segments[rank].clone(), self.usual_pieces(rank, stage));
            let before = self.steps[rank].clone();
            // Extra work may lie between only some collectives, so it is taken from where it is.
            self.change_pieces(rank, |loads| {
                for (piece, usual) in loads.segments[rank].iter_mut().zip(&usual) {
                    let Some(usual) = usual else { continue };
                    let computing = piece.left.computing.min(usual.computing);
                    loads.cuts[piece.node] += piece.set(Load { computing, ..piece.left });
                }
            });
            self.set(rank, |step, own| {
                let (place, was) = ((stage_of(rank), step), before[&step]);
                let least = |times: &PeerTimes, own: Nanos, was| {
                    times.median(place, Some(was)).map_or(own, |usual| own.min(usual))
                };
                Load {
                    computing: least(&computing, own.computing, was.computing),
                    idle: least(&idle, own.idle, was.idle),
                }
            });
            if !pieces.is_empty() {
                // The share of its host work that its median peer does not have.
                let surplus = host_work(job, rank).filter_map(|(step, own)| {
                    let usual = on_host.median((stage_of(rank), step), Some(own))?;
                    usual.is_positive().then(|| (step, (own - usual).share_of(own).max(0.0)))
                });
                let earlier = pieces.into_iter().zip(usual);
                self.cut_what_totals_hide(rank, earlier, &before, &surplus.collect());
            }
        }
    }

    /// By segment: what the median peer does in it, if most of them have it.
    fn usual_pieces(&self, rank: usize, stage: &[usize]) -> Vec<Option<Usual>> {
        const SAMPLE: usize = 15;
        let mut theirs: FxHashMap<_, Vec<&Piece>> = FxHashMap::default();
        let peers = stage.len() - 1;
        let sample = (0..peers).step_by(peers.div_ceil(SAMPLE).max(1));
        let peer = |nth: usize| stage[nth + usize::from(stage[nth] >= rank)];
        for pieces in sample.clone().map(|nth| &self.segments[peer(nth)]) {
            for (key, piece) in
                keys(pieces, true).into_iter().zip(pieces).filter(|it| !it.1.is_dummy)
            {
                theirs.entry(key).or_default().push(piece);
            }
        }
        let usual = |key: &_| {
            let pieces = theirs.get(key).filter(|it| 2 * it.len() > sample.len())?;
            Some(Usual {
                computing: median_time(pieces.iter().map(|it| it.left.computing)),
                on_host: median_time(pieces.iter().map(|it| it.on_host)),
            })
        };
        keys(&self.segments[rank], true).iter().map(usual).collect()
    }

    /// `earlier` and `before` are the rank's segments and steps as they were.
    fn cut_what_totals_hide(
        &mut self,
        rank: usize,
        earlier: impl Iterator<Item = (Piece, Option<Usual>)>,
        before: &BTreeMap<Option<i64>, Load>,
        host_surplus: &BTreeMap<Option<i64>, f64>,
    ) {
        let (limits, pieces) = (self.host_excess(rank, host_surplus), &mut self.segments[rank]);
        for (piece, (was, usual)) in pieces.iter_mut().zip(earlier) {
            // One that no peer has loses at least its share of the step's extra computing.
            let whole = before.get(&piece.step).zip(self.steps[rank].get(&piece.step));
            if let Some((&from, &to)) = whole.filter(|_| usual.is_none()) {
                let computing = piece.left.computing.min(was.left.scaled(from, to).computing);
                self.cuts[piece.node] += piece.set(Load { computing, ..piece.left });
            }
            // The device may hide some of what the host does more than its peers.
            let share =
                was.on_host.scaled(host_surplus.get(&piece.step).copied().unwrap_or_default());
            let limit = limits.get(&piece.step).copied().unwrap_or_default();
            let extra = usual.map_or(share, |it| (was.on_host - it.on_host).min(limit).max(share));
            let idle = was.left.idle - piece.left.idle;
            let hidden = (extra - idle).max(Nanos::ZERO);
            self.cuts[piece.node] += hidden;
            piece.on_host -= hidden;
            let computing = was.left.computing - piece.left.computing;
            piece.excess = Load { computing, idle: idle + hidden };
        }
    }

    /// By step: a rank's extra host work, which no one segment can exceed.
    fn host_excess(
        &self,
        rank: usize,
        shares: &BTreeMap<Option<i64>, f64>,
    ) -> BTreeMap<Option<i64>, Nanos> {
        let excess = |(step, work): (_, Nanos)| Some((step, work.scaled(*shares.get(&step)?)));
        host_work(self.job, rank).filter_map(excess).collect()
    }

    pub(super) fn even_out(&mut self) {
        let has_micro_batches = !self.job.topology.stages().is_empty();
        for stage in &self.stages() {
            let mut times: BTreeMap<Option<i64>, Vec<Nanos>> = BTreeMap::new();
            for &rank in stage {
                let own = self.steps[rank].iter();
                for (&step, load) in
                    own.filter(|it| self.job.ranks[rank].busy_step(*it.0).is_some())
                {
                    times.entry(step).or_default().push(load.computing);
                }
            }
            let mean = |step| times[&step].iter().copied().sum::<Nanos>().per(times[&step].len());
            let level = |loads: &mut Self| {
                let even = |step, own| Load { computing: mean(step), ..own };
                stage.iter().for_each(|&rank| loads.set(rank, even));
            };
            level(self);
            self.even_out_pieces(stage, has_micro_batches);
            // Segments that only some ranks have are still as they were.
            level(self);
        }
    }

    /// Segments that run the same kernels get their mean: in a pipeline all of a step, and
    /// otherwise the nth of each rank.
    pub(super) fn even_out_pieces(&mut self, stage: &[usize], has_micro_batches: bool) {
        let keys = |pieces: &[Piece]| keys(pieces, !has_micro_batches);
        let mut sums: FxHashMap<_, (Nanos, usize)> = FxHashMap::default();
        for pieces in stage.iter().map(|&rank| &self.segments[rank]) {
            for (key, piece) in keys(pieces).into_iter().zip(pieces).filter(|it| !it.1.is_dummy) {
                let (sum, count) = sums.entry(key).or_default();
                (*sum, *count) = (*sum + piece.left.computing, *count + 1);
            }
        }
        for &rank in stage {
            self.change_pieces(rank, |loads| {
                for (key, piece) in keys(&loads.segments[rank])
                    .iter()
                    .zip(&mut loads.segments[rank])
                    .filter(|it| !it.1.is_dummy)
                {
                    let computing = sums[key].0.per(sums[key].1);
                    loads.cuts[piece.node] += piece.set(Load { computing, ..piece.left });
                }
            });
        }
    }

    pub(super) fn balance_stages(&mut self) {
        let stages = self.stages();
        let of_rank = |&rank: &usize| {
            let counted =
                Vec::from_iter(self.job.steps.iter().filter_map(|id| self.steps[rank].get(id)));
            counted.iter().map(|load| load.computing).sum::<Nanos>().per(counted.len())
        };
        let times =
            Vec::from_iter(stages.iter().map(|stage| median_time(stage.iter().map(of_rank))));
        let mean = times.iter().copied().sum::<Nanos>().per(times.len());
        for (stage, time) in stages.iter().zip(times).filter(|(_, time)| time.is_positive()) {
            let balanced =
                |_, own: Load| Load { computing: own.computing.scaled(mean.share_of(time)), ..own };
            stage.iter().for_each(|&rank| self.set(rank, balanced));
        }
    }
}

/// Equal for segments of a step that run the same kernels. With `in_order`, only for the nth of
/// each rank.
fn keys(pieces: &[Piece], in_order: bool) -> Vec<(Option<i64>, u16, usize)> {
    let mut counts: FxHashMap<_, usize> = FxHashMap::default();
    let key = |it: &Piece| {
        let count = counts.entry((it.step, it.work)).or_default();
        *count += usize::from(in_order);
        (it.step, it.work, *count)
    };
    pieces.iter().map(key).collect()
}

/// By step.
fn host_work<'a>(
    job: &Job<'a>,
    rank: usize,
) -> impl Iterator<Item = (Option<i64>, Nanos)> + use<'a> {
    let outline = job.outline(rank);
    outline.run.steps.iter().map(|it| it.id).zip(outline.host_work.iter().copied())
}
