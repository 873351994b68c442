//! What a check on a job may look at, and the evidence that several of them share.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::draft::{Skipped, require};
use super::finding::Evidence;
use super::registry::{CheckId, Setting};
use crate::base::stats::{ratio, round_to};
use crate::base::text::{Phrase, Text};
use crate::config::{Config, Remedy};
use crate::job::replay::JobReplay;
use crate::job::{Job, Link, Wait};

pub struct JobContext<'a> {
    pub job: &'a Job<'a>,
    pub replay: &'a JobReplay<'a>,
    pub config: &'a Config,
    pub waits: &'a [Wait],
    pub links: &'a [Link],
    pub(super) check: CheckId,
}

impl JobContext<'_> {
    pub fn setting(&self, setting: &Setting) -> f64 {
        setting.value(self.check, self.config)
    }

    pub fn is_server(&self) -> bool {
        self.job.ranks.iter().any(|rank| rank.summary.workload.is_server)
    }

    /// The lines that set a remedy in a server's engine. `None` for other workloads.
    pub fn options(&self, remedy: Remedy) -> Option<String> {
        let ranks = || self.job.ranks.iter().map(|rank| rank.summary);
        let engine = ranks().find_map(|rank| rank.workload.engine.as_deref());
        let is_gpu = ranks().any(|rank| rank.identity.run.is_gpu);
        self.config.options(engine, is_gpu, remedy).filter(|_| self.is_server())
    }

    /// A job does not know its ranks' settings, so it asks for none.
    pub fn require_traffic(&self, present: bool) -> Result<(), Skipped> {
        let reason = Phrase(
            "no rank has details of its collectives; `inspect` says what each capture lacks",
            "没有任何 rank 含有通信算子的细节；`inspect` 可列出各份数据缺少的内容",
        );
        require(present, reason)
    }

    pub fn waiting_ranks(&self, waits: &[&Wait]) -> BTreeSet<u32> {
        waits.iter().map(|wait| self.job.rank_in(wait.participant).id).collect()
    }

    /// A row for each kind of collective and group, named after its longest wait. Longest first.
    pub fn wait_evidence(&self, waits: &[&Wait]) -> Vec<Evidence> {
        let job = self.job;
        let mut kinds: BTreeMap<(&str, String), Vec<&Wait>> = BTreeMap::new();
        for &wait in waits {
            let collective = &job.matches[wait.matched];
            let key = (job.name_of(collective).stem, job.topology.label(collective.group));
            kinds.entry(key).or_default().push(wait);
        }
        let rows = kinds.iter().filter_map(|((_, group), waits)| self.wait_row(group, waits));
        let mut rows: Vec<Evidence> = rows.collect();
        rows.sort_by_key(|row| Reverse(row.time));
        rows
    }

    fn wait_row(&self, group: &str, waits: &[&Wait]) -> Option<Evidence> {
        let (job, longest) = (self.job, waits.iter().max_by_key(|wait| wait.time)?);
        let name = Text::verbatim(job.names.text(job.matches[longest.matched].name));
        let rank_steps = self.waiting_ranks(waits).len() * job.steps.len();
        let time = job.mean_of(&job.median_wait(waits));
        let row = Evidence {
            saving: Some(time),
            calls: round_to(ratio(waits.len() as f64, rank_steps as f64), 4),
            longest: longest.time,
            at: Some(job.timing(longest.participant).span.start),
            ..Evidence::new(name, time)
        };
        Some(row.fact("group", group).fact("seen_on_rank", job.rank_in(longest.participant).id))
    }
}
