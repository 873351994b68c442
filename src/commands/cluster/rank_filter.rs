//! Which of the profiles found take part in a run of `cluster`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use super::Request;
use crate::base::error::{file_error, usage_error};
use crate::base::text::{Text, ranges};
use crate::job::summary::Identity;
use crate::job::{RankSummaries, mixed_runs};
use crate::model::Warning;

/// Filters ranks by `--rank_list`, and reports duplicates and missing ranks.
pub struct RankFilter<'a> {
    request: &'a Request<'a>,
    path: &'a Path,
    paths: BTreeMap<u32, String>,
    steps: BTreeSet<i64>,
    repeated: Option<String>,
    warnings: Vec<Warning>,
}

impl<'a> RankFilter<'a> {
    pub fn new(request: &'a Request, path: &'a Path) -> Self {
        let (paths, steps, repeated, warnings) = Default::default();
        Self { request, path, paths, steps, repeated, warnings }
    }

    pub fn accept(
        &mut self,
        identity: &Identity,
        steps: impl Iterator<Item = Option<i64>>,
    ) -> Option<u32> {
        let Some(rank) = identity.rank else {
            let message = Text::new("left out: it records no rank", "已跳过：未记录 rank");
            self.warnings.push(Warning::damage(identity.path.as_ref(), message));
            return None;
        };
        if !self.request.ranks.is_empty() && !self.request.ranks.contains(&rank) {
            return None;
        }
        if let Some(first) = self.paths.insert(rank, identity.path.clone()) {
            self.repeated
                .get_or_insert(format!("rank {rank} is both {first} and {}", identity.path));
            return None;
        }
        self.steps.extend(steps.flatten());
        Some(rank)
    }

    pub fn finish(self) -> Result<Vec<Warning>> {
        if let Some(repeated) = self.repeated {
            let cause = format_args!("it holds more than one job: {repeated}");
            return Err(file_error(self.path, cause, "pass the folder of one job"));
        }
        if self.paths.is_empty() {
            let remedy = "`cluster` needs the ranks of a distributed job, each with its profiler_info_<rank>.json; for other profiles run `advisor all`";
            return Err(file_error(self.path, "no usable profile records a rank", remedy));
        }
        match self.request.step.filter(|step| !self.steps.contains(step)) {
            None => Ok(self.warnings),
            Some(step) => {
                let known = ranges(&Vec::from_iter(self.steps));
                let remedy = match known.is_empty() {
                    true => "it has no numbered steps; leave out --step_id".into(),
                    false => format!("its steps are {known}"),
                };
                Err(usage_error(
                    format_args!("{}: there is no step {step}", self.path.display()),
                    remedy,
                ))
            }
        }
    }
}

pub fn ensure_one_run(summaries: &RankSummaries, path: &Path) -> Result<()> {
    let Some(mixed) = mixed_runs(&summaries.identities()).pop() else { return Ok(()) };
    let cause = format_args!("it holds more than one job: {}", mixed.message.en);
    Err(file_error(path, cause, "pass the folder of one run, or choose its ranks with --rank_list"))
}
