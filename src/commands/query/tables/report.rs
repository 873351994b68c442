//! The tables that hold the advisor's report. Digests are enough for them.

use super::{
    CAUSE, COUNTED, DURATION, LINE, OPERATOR, PROFILE, RANK, SOURCE, START, STEP, flag, key, table,
};
use crate::analysis::replay::PathPart;
use crate::base::text::{Language, Phrase, ranges};
use crate::base::time::{Nanos, Timestamp};
use crate::checks::{Evidence, Finding, short_frame};
use crate::commands::advisor::report::Report;
use crate::digest::StepSummary;

pub struct ReportView<'a> {
    pub report: &'a Report,
    /// By profile.
    pub origins: &'a [Option<Timestamp>],
    pub language: Language,
}

const FINDING: Phrase =
    Phrase("The finding's position in the advisor's JSON", "该发现在 advisor 的 JSON 中的位置");

table! {
    RANKS = "ranks", Phrase("A row for each profile", "每份 profile 一行");
    Report(view) for (at, it) in view.report.profiles.iter().enumerate();
    "profile": Integer, Phrase(
        "From 0, in the order of the advisor's `profiles`",
        "从 0 起的编号，顺序同 advisor 的 `profiles`",
    ) => at;
    "rank": Integer, RANK => view.rank(at);
    "has_rank": Integer, Phrase("1 if the capture records its rank", "采集记录了 rank 号时为 1") => flag(it.rank.is_some());
    "device": Integer, Phrase("The device's number", "设备号") => it.device;
    "path": Text, Phrase("The capture's folder or file", "采集所在的目录或文件") => it.path.as_str();
    "format": Text, Phrase("The profiler, such as `pytorch`", "采集工具，如 `pytorch`") => key(it.format);
    "read_from": Text, Phrase("`text` or `db`", "`text` 或 `db`") => it.source.as_str();
    "level": Integer, Phrase("The profiler level", "采集级别") => it.level.map(u32::from);
    "origin_us": Text, Phrase(
        "The epoch time from which its times count, with every digit",
        "各时刻的起点（epoch 时间，保留全部位数）",
    ) => view.origins[at].map(|it| it.to_string());
    "steps": Integer, Phrase("How many of its steps count", "计入统计的 step 数") => it.counted_steps().count();
    "step_us": Real, Phrase("The median of its main group of steps", "主要一组 step 的耗时中位数") => it.step;
    "bound": Text, Phrase(
        "`host`, `compute`, `communication` or `unknown`",
        "`host`、`compute`、`communication` 或 `unknown`",
    ) => key(it.verdict.bound);
}

table! {
    STEPS = "steps", Phrase("A row for each step of each profile", "每份 profile 的每个 step 一行");
    Report(view) for (at, it) in view.steps();
    "profile": Integer, PROFILE => at;
    "rank": Integer, RANK => view.rank(at);
    "step": Integer, Phrase("Its id; null if it has none", "step 编号；没有编号时为空") => it.id;
    "counted": Integer, COUNTED => flag(it.set_aside.is_none());
    "set_aside": Text, Phrase("Why it does not count, such as `warm_up`", "不计入统计的原因，如 `warm_up`") => key(it.set_aside);
    "inferred": Integer, Phrase("1 if the id is not the program's own", "编号由推断得出时为 1") => flag(it.inferred);
    "step_group": Integer, Phrase("Its group of like steps; 0 is the costliest", "同类 step 的组号；0 为耗时最多的一组") => it.group;
    "kind": Text, Phrase(
        "On a server: `prefill`, `decode`, `mixed` or `waiting`",
        "推理服务的 step 类型：`prefill`、`decode`、`mixed` 或 `waiting`",
    ) => key(it.batch.kind);
    "batch_size": Integer, Phrase("On a server: its requests", "推理服务：请求数") => it.batch.batch_size;
    "tokens": Integer, Phrase("On a server: its tokens", "推理服务：token 数") => it.batch.tokens;
    "start_us": Moment, START => view.since_origin(at, it.start);
    "duration_us": Real, DURATION => it.duration;
    "computing_us": Real, Phrase("The vendor's `Computing`", "厂商的 `Computing`") => it.computing;
    "exposed_communication_us": Real, Phrase(
        "The vendor's `Communication(Not Overlapped)`",
        "厂商的 `Communication(Not Overlapped)`",
    ) => it.exposed_communication;
    "free_us": Real, Phrase("The vendor's `Free`", "厂商的 `Free`") => it.free;
}

table! {
    LEDGER = "ledger", Phrase(
        "A row for each step and each cause, also those without time. A step's rows add up to it",
        "每个 step 的每种原因一行（含耗时为零的）；各行之和等于该 step 的耗时",
    );
    Report(view) for (at, step, (cause, time)) in
        view.steps().flat_map(|(at, step)| step.ledger.iter().map(move |it| (at, step, it)));
    "profile": Integer, PROFILE => at;
    "rank": Integer, RANK => view.rank(at);
    "step": Integer, STEP => step.id;
    "counted": Integer, COUNTED => flag(step.set_aside.is_none());
    "cause": Text, CAUSE => cause.key();
    "time_us": Real, Phrase("Its time in that step", "在该 step 中的耗时") => time;
}

table! {
    CRITICAL_PATH = "critical_path", Phrase(
        "What the typical step waits for, the longest part first: the job's path, or else each profile's",
        "典型 step 的关键路径，耗时长的在前；不是同一任务时，每份 profile 各有一条",
    );
    Report(view) for (at, it) in view.path();
    "profile": Integer, PROFILE => at;
    "rank": Integer, RANK => at.map(|at| view.rank(at)).or(it.rank.map(|rank| rank as usize));
    "cause": Text, CAUSE => it.cause.key();
    "name": Text, Phrase(
        "The kernel, collective, operator or function; null for the rest of the cause",
        "kernel、通信算子、算子或函数；该原因的其余部分为空",
    ) => it.name.as_str();
    "source": Text, SOURCE => it.source.as_deref();
    "line": Text, LINE => it.source.as_deref().map(short_frame);
    "time_us": Real, Phrase("Its time on the path", "在关键路径上的耗时") => it.time;
}

table! {
    FINDINGS = "findings", Phrase(
        "A row for each of the advisor's findings. Times and calls are per step",
        "advisor 的每条发现一行；时间和次数均为每个 step 的值",
    );
    Report(view) for (at, it) in view.report.findings.iter().enumerate();
    "finding": Integer, FINDING => at;
    "check_id": Text, Phrase("The check, as in `advisor list`", "检查项，同 `advisor list`") => it.check.as_str();
    "nth": Integer, Phrase("From 1 among the findings of that check", "在该检查项的发现中的序号，从 1 起")
        => view.report.number_in_check(at);
    "priority": Text, Phrase("`high`, `medium`, `low` or `info`", "`high`、`medium`、`low` 或 `info`") => key(it.priority);
    "plan": Integer, Phrase("Its place in the plan, from 1", "在优化计划中的次序，从 1 起")
        => view.report.plan.iter().position(|entry| entry.finding == at).map(|place| place + 1);
    "rank": Integer, Phrase("The rank to blame, if there is one", "应归因的 rank（如有）") => it.rank;
    "ranks": Text, Phrase("The ranks affected: `0-3, 8`", "受影响的 rank：`0-3, 8`") => ranges(&it.ranks);
    "title": Text, Phrase("What was found", "发现的问题") => it.title.get(view.language);
    "saving_us": Real, Phrase("The gain from its fix alone", "单独修复的收益") => it.saving;
    "saving_max_us": Real, Phrase("The gain if nothing else held the step back", "没有其他限制时的收益") => it.saving_max;
    "time_us": Real, Phrase("The time that it concerns", "涉及的时间") => it.time;
    "calls": Real, Phrase("How often it occurs", "出现的次数") => it.calls;
    "detail": Text, Phrase("Its figures, in words", "详细说明") => it.detail.get(view.language);
    "advice": Text, Phrase("What to do, a line for each", "建议，每条一行")
        => Vec::from_iter(it.advice.iter().map(|it| it.get(view.language))).join("\n");
}

table! {
    EVIDENCE = "evidence", Phrase(
        "Every row of each finding's evidence, the costliest first. Times and calls are per step",
        "每条发现的全部证据，耗时多的在前；时间和次数均为每个 step 的值",
    );
    Report(view) for (at, finding, it) in view.evidence();
    "finding": Integer, FINDING => at;
    "rank": Integer, Phrase(
        "The rank whose figures these are; null for a finding on the job",
        "数据取自的 rank；针对整个任务的发现为空",
    ) => finding.measured_on.map(|at| view.rank(at));
    "name": Text, Phrase("The operator, kernel, collective or setting", "算子、kernel、通信算子或配置项")
        => it.name.get(view.language);
    "calls": Real, Phrase("How often it occurs", "出现的次数") => it.calls;
    "time_us": Real, Phrase("The time that it concerns", "涉及的时间") => it.time;
    "saving_us": Real, Phrase("Its part of the finding's saving", "在该发现的收益中所占的部分") => it.saving;
    "longest_us": Real, Phrase("Its longest occurrence", "最长一次的耗时") => Some(it.longest).filter(|it| it.is_positive());
    "start_us": Moment, Phrase("When that begins", "最长一次的开始时刻")
        => finding.measured_on.or(finding.profiles.first().copied()).and_then(|at| view.since_origin(at, it.at));
    "operator": Text, OPERATOR => it.operator.as_deref();
    "source": Text, SOURCE => it.source.as_deref();
    "line": Text, LINE => it.short_source();
    "frames": Text, Phrase("The stack, innermost first, a line for each frame", "调用栈，最内层在前，每帧一行") => it.stack.join("\n");
    "facts": Text, Phrase("What else the check measured, as a JSON object", "检查项测得的其他数据（JSON 对象）")
        => serde_json::to_string(&it.facts).ok().filter(|_| !it.facts.is_empty());
}

impl<'a> ReportView<'a> {
    fn rank(&self, profile: usize) -> usize {
        self.report.profiles[profile].rank.map_or(profile, |rank| rank as usize)
    }

    fn since_origin(&self, profile: usize, time: Option<Timestamp>) -> Option<Nanos> {
        Some(time? - self.origins[profile]?)
    }

    fn steps(&self) -> impl Iterator<Item = (usize, &'a StepSummary)> + use<'a> {
        let profiles = self.report.profiles.iter().enumerate();
        profiles.flat_map(|(at, it)| it.steps.iter().map(move |step| (at, step)))
    }

    /// Each part with its profile. A rank that was not captured has none.
    fn path(&self) -> Vec<(Option<usize>, &'a PathPart)> {
        let Report { critical_path, profiles, .. } = self.report;
        if critical_path.is_empty() {
            let own = profiles.iter().map(|it| &it.critical_path).enumerate();
            return own.flat_map(|(at, path)| path.iter().map(move |it| (Some(at), it))).collect();
        }
        let owner = |part: &PathPart| profiles.iter().position(|it| it.rank == part.rank);
        critical_path.iter().map(|part| (owner(part), part)).collect()
    }

    fn evidence(&self) -> impl Iterator<Item = (usize, &'a Finding, &'a Evidence)> + use<'a> {
        let findings = self.report.findings.iter().enumerate();
        findings.flat_map(|(at, it)| it.evidence.iter().map(move |row| (at, it, row)))
    }
}
