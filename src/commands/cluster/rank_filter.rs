//! Which of the profiles found take part in a run of `cluster`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use super::Request;
use crate::base::error::{file_error, usage_error};
use crate::base::text::{Text, ranges, text};
use crate::job::summary::Identity;
use crate::job::{RankSummaries, mixed_runs};
use crate::model::Warning;

/// Filters ranks by `--rank_list`, and reports duplicates and missing ranks.
pub struct RankFilter<'a> {
    request: &'a Request<'a>,
    path: &'a Path,
    paths: BTreeMap<u32, String>,
    steps: BTreeSet<i64>,
    repeated: Option<Text>,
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
            let second = &identity.path;
            self.repeated.get_or_insert(text!(
                "rank {rank} is both {first} and {second}",
                "{first} 和 {second} 都是 rank {rank}"
            ));
            return None;
        }
        self.steps.extend(steps.flatten());
        Some(rank)
    }

    pub fn finish(self) -> Result<Vec<Warning>> {
        if let Some(repeated) = self.repeated {
            let cause = text!(
                "it holds more than one job: {repeated}",
                "其中包含不止一个任务：{repeated}",
                repeated
            );
            return Err(file_error(
                self.path,
                cause,
                text!("pass the folder of one job", "请指定单个任务的目录"),
            ));
        }
        if self.paths.is_empty() {
            let remedy = text!(
                "`cluster` needs the ranks of a distributed job, each with its profiler_info_<rank>.json; for other profiles run `advisor all`",
                "`cluster` 需要分布式任务各 rank 的数据，且每份都带有 profiler_info_<rank>.json；其他 profile 请用 `advisor all` 分析"
            );
            return Err(file_error(
                self.path,
                text!("no usable profile records a rank", "可用的 profile 都没有记录 rank"),
                remedy,
            ));
        }
        match self.request.step.filter(|step| !self.steps.contains(step)) {
            None => Ok(self.warnings),
            Some(step) => {
                let known = ranges(&Vec::from_iter(self.steps));
                let remedy = match known.is_empty() {
                    true => text!(
                        "it has no numbered steps; leave out --step_id",
                        "其中没有带编号的 step，请去掉 --step_id"
                    ),
                    false => text!("its steps are {known}", "现有的 step：{known}"),
                };
                let path = self.path.display();
                Err(usage_error(
                    text!("{path}: there is no step {step}", "{path}：没有 step {step}"),
                    remedy,
                ))
            }
        }
    }
}

pub fn ensure_one_run(summaries: &RankSummaries, path: &Path) -> Result<()> {
    let Some(mixed) = mixed_runs(&summaries.identities()).pop() else { return Ok(()) };
    let why = &mixed.message;
    let cause = text!("it holds more than one job: {why}", "其中包含不止一个任务：{why}", why);
    Err(file_error(
        path,
        cause,
        text!(
            "pass the folder of one run, or choose its ranks with --rank_list",
            "请指定单次运行的目录，或用 --rank_list 选出属于同一次运行的 rank"
        ),
    ))
}
