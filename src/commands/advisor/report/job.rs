//! What a report says about the ranks of one job together.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Report;
use crate::base::stats::{ratio, round_to};
use crate::base::table::{Cell, Table, row};
use crate::base::text::Phrase;
use crate::job::{End, Job, Link, Pipeline};

pub const SLOW_RANK: Phrase = Phrase("slow rank", "慢卡分析");
pub const SLOW_LINK: Phrase = Phrase("slow link", "慢链路分析");

/// Megabytes and milliseconds over RDMA, then over SDMA.
type Traffic = [(f64, f64); 2];

#[derive(Serialize, schemars::JsonSchema)]
pub struct JobSummary {
    pub ranks: Vec<u32>,
    /// The position of each of them in the report's list of profiles.
    pub profiles: Vec<usize>,
    pub missing_ranks: Vec<u32>,
    /// The captured ranks of each pipeline stage. Empty without a pipeline.
    pub stages: Vec<Vec<u32>>,
    /// Null unless two stages have kernels.
    pub pipeline: Option<Pipeline>,
    pub links: Vec<Link>,
    /// By step and rank.
    #[serde(skip)]
    traffic: BTreeMap<(Option<i64>, u32), Traffic>,
}

impl JobSummary {
    pub fn of(job: &Job, mut links: Vec<Link>) -> Self {
        links.retain(|link| link.to != End::All);
        let mut traffic: BTreeMap<_, Traffic> = BTreeMap::new();
        for rank in &job.ranks {
            for load in rank.summary.loads.iter().filter(|load| load.to.is_none()) {
                let inside_node = job.names.text(load.transport) == "SDMA";
                let sum =
                    &mut traffic.entry((load.step, rank.id)).or_default()[usize::from(inside_node)];
                *sum = (sum.0 + load.megabytes, sum.1 + load.millis);
            }
        }
        Self {
            ranks: job.ranks.iter().map(|rank| rank.id).collect(),
            profiles: job.ranks.iter().map(|rank| rank.profile).collect(),
            missing_ranks: job.topology.missing(),
            stages: job.topology.stages().into_values().collect(),
            pipeline: Pipeline::of(job),
            links,
            traffic,
        }
    }
}

/// The Python tool's two sheets on a cluster, without any that would be empty.
pub fn sheets(report: &Report) -> impl Iterator<Item = (Phrase, Table)> {
    let mut ranks = Table::new(["step", "rank_id", "compute(us)", "communication(us)", "free(us)"]);
    let figures = ["RDMA", "SDMA"].map(|transport| {
        ["bandwidth(GB/s)", "size(mb)", "time(ms)"].map(|of| format!("{transport} {of}"))
    });
    let mut links =
        Table::new(["step", "rank_id"].map(String::from).into_iter().chain(figures.concat()));
    for job in &report.jobs {
        let profiles = job.profiles.iter().map(|&index| &report.profiles[index]);
        let mut steps: Vec<_> =
            profiles.flat_map(|p| p.steps.iter().map(|step| (p.rank, step))).collect();
        steps.sort_by_key(|&(rank, step)| (step.id, rank));
        for (rank, step) in steps {
            let times = [step.computing, step.exposed_communication, step.free];
            ranks.push(
                row![step.id, rank].into_iter().chain(times.map(|time| time.micros().into())),
            );
        }
        for (&(step, rank), sums) in &job.traffic {
            let figures = sums
                .map(|(size, time)| [round_to(ratio(size, time), 4), size, time].map(Cell::from));
            links.push(row![step, rank].into_iter().chain(figures.concat()));
        }
    }
    [(SLOW_RANK, ranks), (SLOW_LINK, links)].into_iter().filter(|(_, table)| !table.rows.is_empty())
}
