//! Each test plants a fault in a healthy job, writes the job's files and reads them back.

mod advice;
mod communication;
mod engine;
mod host;
mod kernels;
mod missing;
mod registry;
mod steps;

use std::path::Path;

use super::{CheckId, Finding, Priority, Status};
use crate::commands::advisor::report::Report;
use crate::commands::advisor::{Request, advise};
use crate::config::Config;
use crate::read::Source;
use crate::synthetic::{Job, Kernel};

const CHIP: &str = "[chip]\ncube_cores = 24\nvector_cores = 48\n";

/// 22 ms of efficient kernels, which the host launches in 0.4 ms.
fn healthy_work(job: &mut Job) {
    job.at("model.py(10): forward");
    for _ in 0..5 {
        job.run("aten::mm", &Kernel::cube("MatMulV2", 4_000.0))
            .run("aten::relu", &Kernel::vector("Relu", 400.0));
    }
}

/// Three steps, each of which has the fault and then the healthy work.
fn planted(fault: impl Fn(&mut Job)) -> Job {
    Job::steps(3, |job, _| {
        fault(job.clock(1800).at("train.py(7): train"));
        healthy_work(job);
    })
}

fn report_on(job: &Job) -> Report {
    report_with(job, CHIP, |_| {})
}

/// `alter` may change the profile's folder before it is read.
fn report_with(job: &Job, config: &str, alter: impl FnOnce(&Path)) -> Report {
    let folder = tempfile::tempdir().unwrap();
    let (path, config_path) = (folder.path().join("rank"), folder.path().join("config.toml"));
    job.write(&path);
    alter(&path);
    std::fs::write(&config_path, config).unwrap();
    let config = Config::load(Some(&config_path)).unwrap();
    let report = advise(&Request {
        flags: &[],
        benchmark: None,
        path: &path,
        settings: crate::digest::Settings {
            config: &config,
            source: Source::Auto,
            steps: Default::default(),
        },
        shown: &|_| true,
    })
    .unwrap();
    assert_eq!(report.checks_with(Status::Failed).count(), 0);
    report
}

fn remove(file: &str) -> impl FnOnce(&Path) {
    move |folder| std::fs::remove_file(folder.join("ASCEND_PROFILER_OUTPUT").join(file)).unwrap()
}

fn id(name: &str) -> CheckId {
    CheckId::parse(name).unwrap()
}

fn finding<'a>(report: &'a Report, check: &str) -> Option<&'a Finding> {
    report.findings.iter().find(|finding| finding.check == id(check))
}

fn status(report: &Report, check: &str) -> Status {
    report.checks.iter().find(|result| result.check == id(check)).unwrap().status
}

#[track_caller]
fn reason(report: &Report, check: &str) -> String {
    let result = report.checks_with(Status::Skipped).find(|result| result.check == id(check));
    result.expect(check).reason.clone().unwrap().en
}

/// All advice, snippets, reasons and warnings, in both languages.
fn everything_said(report: &Report) -> String {
    let advice = report.findings.iter().flat_map(|finding| &finding.advice);
    let reasons = report.checks.iter().filter_map(|result| result.reason.as_ref());
    let warnings = report.warnings.iter().map(|warning| &warning.message);
    let texts = advice.chain(reasons).chain(warnings).flat_map(|text| [&*text.en, &*text.zh]);
    let snippets = report.findings.iter().filter_map(|finding| finding.snippet.as_deref());
    Vec::from_iter(texts.chain(snippets)).join("\n")
}

#[track_caller]
fn assert_lacks(said: &str, words: &[&str]) {
    for word in words {
        assert_eq!(said.lines().find(|line| line.contains(word)), None, "{word}");
    }
}

fn saving(report: &Report, check: &str) -> f64 {
    finding(report, check).and_then(|finding| finding.saving).map_or(0.0, |saving| saving.micros())
}

fn fact(finding: &Finding, key: &str) -> String {
    finding.evidence[0].facts[key].to_string()
}

#[track_caller]
fn assert_clean(report: &Report, check: &str) {
    assert_eq!(status(report, check), Status::Clean);
}

/// Checks that `check` ranks first, with a price within 5% of `micros`.
#[track_caller]
fn assert_first<'a>(report: &'a Report, check: &str, micros: f64) -> &'a Finding {
    let ranking: Vec<_> =
        report.findings.iter().map(|finding| (&finding.check, finding.saving)).collect();
    let first = &report.findings[0];
    assert_eq!(first.check, id(check), "{ranking:?}");
    assert!(
        (saving(report, check) - micros).abs() <= 0.05 * micros,
        "wanted {micros} µs: {ranking:?}"
    );
    assert!(
        first.saving <= first.saving_max
            && first.priority != Priority::Info
            && !first.advice.is_empty()
    );
    assert_eq!(report.findings[report.plan[0].finding].check, first.check, "{ranking:?}");
    first
}
