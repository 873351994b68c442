//! The sentences around the report's tables.

use super::advice::Finding;
use super::{Focus, Report};
use crate::base::text::{Phrase, Text, counted, percent, text};
use crate::checks::Status;

pub const PARTIAL: Phrase = Phrase(
    "Partial result: part of the run is missing from the input. See the warnings.",
    "结果不完整：输入缺少部分数据，详见警告。",
);

/// How long the kernel took, and on what.
pub fn overview(report: &Report) -> Text {
    let Some(kernel) = &report.kernel else { return Text::default() };
    let (ticks, micros, mhz, count) =
        (kernel.span_ticks, kernel.span_us, report.clock.mhz, report.cores.len());
    let subject = match report.mark {
        Some(super::MarkChoice { id, pass }) => {
            text!("Pass {pass} through mark {id}", "打点 {id} 的第 {pass} 次执行")
        }
        None => text!("The kernel", "kernel "),
    };
    let assumed =
        if report.clock.assumed { text!("an assumed ", "假定的 ") } else { text!("", " ") };
    let cores = counted(count, "core");
    text!(
        "{subject} takes {ticks} ticks on {cores}: {micros:.2} µs of simulated time at {assumed}{mhz} MHz.",
        "{subject}在 {count} 个核上耗时 {ticks} 个 tick，按{assumed}{mhz} MHz 折合仿真时间 {micros:.2} µs。",
        subject,
        assumed
    )
}

pub fn core_heading(report: &Report, focus: &Focus) -> Text {
    let (core, ticks) = (focus.core, focus.usage.span_ticks);
    let kin = report.cores.iter().filter(|other| other.core.kind == core.kind).count();
    let mut heading = text!("{core}: {ticks} ticks", "{core}：{ticks} 个 tick");
    if kin > 1 {
        heading = text!(
            "{heading}, the last of {kin} to finish",
            "{heading}，在 {kin} 个同类核中最后结束",
            heading
        );
    }
    match focus.usage.overlap.ratio.map(percent) {
        Some(overlap) => text!(
            "{heading}; transfers and computation overlap {overlap}",
            "{heading}；搬运与计算重叠 {overlap}",
            heading
        ),
        None => heading,
    }
}

pub fn price(report: &Report, finding: &Finding) -> Text {
    let micros = |ticks| format!("{:.2} µs", report.clock.micros(ticks));
    match (finding.saving_ticks, finding.saving_max_ticks) {
        (Some(ticks), _) => {
            let time = micros(ticks);
            text!("saves about {ticks} ticks ({time})", "约可节省 {ticks} 个 tick（{time}）")
        }
        (None, Some(ticks)) => {
            let time = micros(ticks);
            text!("saves at most {ticks} ticks ({time})", "最多可节省 {ticks} 个 tick（{time}）")
        }
        (None, None) => Text::default(),
    }
}

/// The cores that a finding is about.
pub fn cores(finding: &Finding) -> Text {
    let names = Vec::from_iter(finding.cores.iter().map(ToString::to_string));
    let Some((first, others)) = names.split_first() else { return Text::default() };
    let (en, zh) = (others.join(", "), others.join("、"));
    match others.is_empty() {
        true => Text::verbatim(first),
        false => {
            Text::new(format!("{first}, and likewise {en}"), format!("{first}，{zh} 同样如此"))
        }
    }
}

/// The checks that could not be made, grouped by reason.
pub fn skipped(report: &Report) -> Vec<Text> {
    let skipped = report.checks.iter().filter(|outcome| outcome.status == Status::Skipped);
    let mut skipped = Vec::from_iter(skipped.filter_map(|o| Some((o.reason.as_ref()?, o.check))));
    skipped.sort_by_key(|&(reason, _)| reason);
    let sentence = |group: &[(&Text, &str)]| {
        let (reason, checks) =
            (group[0].0, Vec::from_iter(group.iter().map(|(_, check)| *check)).join(", "));
        text!("Not checked ({checks}): {reason}.", "未检查（{checks}）：{reason}。", reason)
    };
    skipped.chunk_by(|a, b| a.0 == b.0).map(sentence).collect()
}

pub fn omitted(count: usize) -> Text {
    text!("and {count} more", "另有 {count} 项")
}
