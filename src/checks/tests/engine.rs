use super::*;
use crate::analysis::replay::RankGraph;
use crate::analysis::{Analysis, Bound, Cause, SetAside};
use crate::base::time::Nanos;
use crate::checks::engine::registry::Run;
use crate::checks::engine::{draft_on_rank, run_on_job};
use crate::checks::{Checked, ensure_none_failed};
use crate::job::RankSummaries;
use crate::job::replay::JobReplay;
use crate::job::summary::{Identity, Timeline};
use crate::read::{self, LoadOptions};
use crate::synthetic::{Collective, demo};

#[test]
fn a_healthy_job_raises_nothing_above_info() {
    let mut job = planted(|_| {});
    job.environment = vec![
        ("ACLNN_CACHE_LIMIT", ""),
        ("HOST_CACHE_CAPACITY", ""),
        ("PYTORCH_NPU_ALLOC_CONF", ""),
    ];
    let report = report_on(&job);
    assert_eq!(report.verdict.bound, Bound::Compute);
    let fired: Vec<&str> =
        report.checks_with(Status::Fired).map(|result| result.check.as_str()).collect();
    assert_eq!(
        (fired, report.fixes().count()),
        (vec!["overall", "capture_quality", "dominant_kernel"], 0)
    );
}

#[test]
fn the_ledger_gives_each_planted_time_its_cause() {
    let report = report_on(&Job::steps(1, |job, _| {
        job.python(700.0).fetch("MultiProcessing", 3_000.0).collect_garbage(500.0);
        job.within("aten::empty", |job| _ = job.call("AscendCL@aclrtMalloc", 300.0));
        job.call("AscendCL@aclopCompileAndExecute", 900.0);
        job.copy(205.0).catch_up().synchronise("aten::item", "AscendCL@aclrtSynchronizeStream");
        job.run_slowly("aten::mm", 95.0, &Kernel::cube("MatMulV2", 4_000.0));
        job.communicate(&Collective { wait: 1_500.0, ..Collective::all_reduce(20_000_000) });
    }));
    let step = &report.profiles[0].steps[0];
    let nonzero: Vec<(Cause, f64)> = step
        .ledger
        .iter()
        .map(|(cause, time)| (cause, time.micros()))
        .filter(|entry| entry.1 > 0.0)
        .collect();
    use Cause::*;
    let expected = [
        (Compute, 4_000.0),
        (CommTransfer, 1_000.0),
        (CommWait, 1_500.0),
        (IdleCopy, 205.0),
        (IdleDataloader, 3_000.0),
        (IdleGc, 500.0),
        (IdleCompile, 900.0),
        (IdleMemory, 300.0),
        (IdleSync, 5.0),
        (IdleDispatch, 100.0),
        (IdlePython, 700.0),
    ];
    assert_eq!((nonzero, step.ledger.total()), (expected.to_vec(), step.duration));
    assert_eq!(report.profiles[0].overall.lead_in, Nanos::from_micros(5_505.0));
}

#[test]
fn the_innermost_cause_wins() {
    let fetch = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__";
    let report = report_on(&planted(|job| {
        _ = job
            .within(fetch, |job| _ = job.python(2_000.0).collect_garbage(6_000.0).python(1_000.0))
    }));
    assert_eq!((saving(&report, "gc"), saving(&report, "dataloader")), (6_000.0, 3_000.0));
}

#[test]
fn one_long_pause_counts_in_the_mean_and_is_the_worst_step() {
    let report = report_on(&Job::steps(12, |job, step| {
        healthy_work(job.fetch("MultiProcessing", if step == 7 { 120_000.0 } else { 0.0 }))
    }));
    let worst = assert_first(&report, "dataloader", 10_000.0).worst_step.unwrap();
    assert_eq!(
        (worst.id, worst.saving.micros(), report.profiles[0].step.micros()),
        (Some(7), 120_000.0, 22_020.0)
    );
    let jitter = finding(&report, "step_jitter").unwrap();
    assert_eq!(
        (fact(jitter, "step"), fact(jitter, "cause"), jitter.saving),
        ("7".into(), "idle_dataloader".into(), None)
    );
}

#[test]
fn warm_up_skew_and_a_cut_off_step_are_set_aside() {
    let aside = |job: &Job| {
        let report = report_on(job);
        assert_eq!(report.fixes().count(), 0);
        report.profiles[0].steps.iter().map(|step| step.set_aside).collect::<Vec<_>>()
    };
    let cold_then_stopped = Job::steps(5, |job, step| match step {
        1 => healthy_work(job.python(90_000.0)),
        5 => _ = job.run("aten::mm", &Kernel::cube("MatMulV2", 4_000.0)),
        _ => healthy_work(job),
    });
    assert_eq!(
        aside(&cold_then_stopped),
        [Some(SetAside::WarmUp), None, None, None, Some(SetAside::CutOff)]
    );
    let early = Job::steps(3, |job, step| {
        healthy_work(job.communicate(&Collective {
            wait: if step == 1 { 500_000.0 } else { 0.0 },
            ..Collective::all_reduce(1024)
        }))
    });
    assert_eq!(aside(&early), [Some(SetAside::StartUpSkew), None, None]);
}

#[test]
fn iterations_are_inferred_and_a_replays_gaps_are_not_the_hosts() {
    let graph = ["Embed", "Add", "Mul", "Add", "Mul", "Sample"]
        .map(|op_type| Kernel::vector(op_type, 100.0));
    let mut job = Job::new();
    for _ in 0..4 {
        job.replay(&graph, 50.0).synchronise("aten::item", "AscendCL@aclrtSynchronizeStream");
    }
    let report = report_on(&job);
    let steps = &report.profiles[0].steps;
    assert_eq!(
        steps.iter().map(|step| (step.id, step.inferred)).collect::<Vec<_>>(),
        [1, 2, 3, 4].map(|id| (Some(id), true))
    );
    assert!(steps.iter().all(|step| step.ledger[Cause::IdleDevice].micros() == 250.0));
    assert_eq!(
        (report.verdict.bound, status(&report, "host_bound")),
        (Bound::Compute, Status::Clean)
    );
}

#[test]
fn a_check_without_its_input_is_skipped_with_the_setting() {
    let no_trace = report_with(&planted(|_| {}), "", remove("trace_view.json"));
    for check in ["dataloader", "sync_stream", "host_bound", "affinity_api", "gc", "op_compile"] {
        assert!(reason(&no_trace, check).contains("ProfilerActivity.CPU"), "{check}");
    }
    assert!(
        reason(&no_trace, "block_dim").contains("cube_cores")
            && reason(&no_trace, "peak_memory").contains("profile_memory=True")
    );
    assert!(
        finding(&no_trace, "capture_quality")
            .unwrap()
            .advice
            .iter()
            .any(|advice| advice.en.contains("with_stack=True"))
    );
    let no_table = report_with(&planted(|_| {}), CHIP, remove("kernel_details.csv"));
    assert_eq!(
        reason(&no_table, "roofline"),
        "no kernel types and shapes: kernel_details.csv was left out"
    );
    assert_eq!(no_table.profiles[0].kernels, 30);
}

#[test]
fn a_check_that_panics_fails_alone() {
    let folder = tempfile::tempdir().unwrap();
    demo::slow().write(folder.path());
    let profiles =
        read::load(&read::discover(folder.path()).unwrap().captures[0], LoadOptions::default())
            .unwrap();
    let config = Config::load(None).unwrap();
    let analysis = Analysis::new(&profiles[0], &config);
    let broken = Run::RankThenJob(|_| panic!("out of range"), |_| panic!("out of range"));
    let beside = |id: CheckId| [(CheckId::Gc, broken), (id, id.definition().run)];
    let assert_alone = |Checked { results, .. }: &Checked, other| {
        assert_eq!([results[0].status, results[1].status], [Status::Failed, other]);
        assert!(results[0].reason.as_ref().unwrap().en.contains("out of range"));
        assert!(ensure_none_failed(results).unwrap_err().to_string().contains("check gc failed"));
    };
    let graph = RankGraph::of(&analysis);
    let (on_rank, _) = draft_on_rank(beside(CheckId::Dataloader).to_vec(), &analysis, &config)
        .price(&analysis, graph.as_ref(), &config);
    assert_alone(&on_rank, Status::Fired);
    assert_eq!(on_rank.findings[0].check, CheckId::Dataloader);

    let mut ranks = RankSummaries::default();
    for rank in [0, 1] {
        let identity = Identity { rank: Some(rank), ..Identity::of(&profiles[0].info) };
        ranks.add(identity, Timeline::of(&analysis), &profiles[0].tables);
    }
    let jobs = ranks.jobs();
    let replay = JobReplay::of(&jobs[0]);
    let on_job = run_on_job(&beside(CheckId::SlowRank), &replay, &[], Vec::new(), &config);
    assert_alone(&on_job, Status::Clean);
}

#[test]
fn priority_follows_the_share_of_the_step() {
    let priority = |time, config| {
        finding(
            &report_with(&planted(|job| _ = job.fetch("MultiProcessing", time)), config, |_| {}),
            "dataloader",
        )
        .map(|found| found.priority)
    };
    let by_default = [100.0, 400.0, 900.0, 1_500.0].map(|time| priority(time, ""));
    assert_eq!(
        by_default,
        [None, Some(Priority::Low), Some(Priority::Medium), Some(Priority::High)]
    );
    assert_eq!(priority(1_500.0, "[priority]\nhigh = 0.5"), Some(Priority::Medium));
}

#[test]
fn the_demo_in_the_repository_is_what_the_builder_makes() {
    for (file, content) in demo::files() {
        crate::base::testing::assert_generated(
            &format!("fixtures/demo/{file}"),
            content.as_bytes(),
        );
    }
}

#[test]
fn a_slow_first_step_that_recurs_is_no_warm_up() {
    let report = report_on(&Job::steps(8, |job, step| {
        healthy_work(job.fetch("MultiProcessing", if step % 4 == 1 { 100_000.0 } else { 0.0 }))
    }));
    assert_first(&report, "dataloader", 25_000.0);
}
