//! Each fault of a server is played with and without its fix.

use super::*;
use crate::advisor_support::{assert_near, finding};
use crate::synthetic::player::{Graphs, Hindrance};
use crate::synthetic::{Job, Kernel};

/// Per step, less what the server would have waited anyway.
fn gain(before: &Server, after: &Server, rounds: &[Round]) -> f64 {
    let steps = rounds.iter().filter(|it| !matches!(it, Round::Idle(_) | Round::Pause(_))).count();
    (before.play(rounds).idle_from() - after.play(rounds).idle_from()) / steps as f64
}

#[test]
fn savings_come_true_amid_prefills_and_pauses() {
    let healthy = Server::default();
    let slow_scheduler = Server { scheduling_us: 1500.0, ..healthy.clone() };
    let faults = [
        (
            "graph_coverage",
            "--max-cudagraph-capture-size",
            Server { graphs: Graphs::Whole(4), ..healthy.clone() },
            healthy.clone(),
        ),
        (
            "graph_coverage",
            "--enforce-eager",
            Server { graphs: Graphs::None, ..healthy.clone() },
            healthy.clone(),
        ),
        (
            "graph_coverage",
            "piecewise",
            Server { graphs: Graphs::Piecewise, ..healthy.clone() },
            healthy.clone(),
        ),
        (
            "graph_update",
            "FusedInferAttentionScore",
            Server { hindrance: Some(Hindrance::Update(1200.0)), ..healthy.clone() },
            healthy.clone(),
        ),
        (
            "cpu_collective",
            "gloo:all_reduce",
            Server { hindrance: Some(Hindrance::Gloo(2000.0)), ..healthy.clone() },
            healthy.clone(),
        ),
        (
            "async_scheduling",
            "--async-scheduling",
            slow_scheduler.clone(),
            Server { is_asynchronous: true, ..slow_scheduler },
        ),
    ];
    for seed in 20..23 {
        let rounds =
            [vec![prefill(2, 2048), Round::Decode(2), Round::Decode(2)], traffic(seed, 40)]
                .concat();
        for (check, words, before, after) in &faults {
            println!("seed {seed}: {words}");
            let report =
                report_on(&Server { has_frames: seed % 2 == 0, ..before.clone() }, &rounds);
            let finding = assert_leads(&report, check, gain(before, after, &rounds));
            // Without frames, graphs or a paged cache, it may be a plain loop that has no options.
            if *words == "--enforce-eager" && seed % 2 == 1 {
                assert!(finding["snippet"].is_null(), "{finding}");
            } else {
                assert_says(finding, &[words]);
            }
            let said = report["findings"].to_string().to_lowercase();
            for word in [
                "dataloader",
                "gradient",
                "loss",
                "micro-batch",
                "checkpoint",
                "optimizer",
                "task_queue",
                "prof.step",
            ] {
                assert!(!said.contains(word), "{word} in {said}");
            }
        }
    }
}

#[test]
fn running_ahead_does_not_hide_a_host_that_is_slower_than_the_device() {
    let before = Server {
        graphs: Graphs::None,
        operator_us: 400.0,
        scheduling_us: 800.0,
        ..Server::default()
    };
    let rounds = [&[prefill(16, 8192); 3][..], &[Round::Decode(16); 30]].concat();
    let truth = gain(&before, &Server { is_asynchronous: true, ..before.clone() }, &rounds);
    let report = report_on(&before, &rounds);
    assert_eq!(report["findings"][0]["check"], "graph_coverage");
    let folder = captured(&before, &rounds);
    let mut what_if = crate::support::msprof_analyze();
    what_if
        .args(["what-if", "--json", "--remove", "check:async_scheduling", "-d"])
        .arg(folder.path());
    assert_near(&crate::support::Run::of(&mut what_if).json()["saving_us"], truth, 0.15 * truth);
}

#[test]
fn the_time_between_steps_goes_to_the_function_and_not_to_the_library_call_in_it() {
    let server = Server { scheduling_us: 800.0, has_frames: true, ..Server::default() };
    let report = report_on(&server, &[Round::Decode(16); 8]);
    let row = &finding(&report, "async_scheduling").unwrap()["evidence"][0];
    assert_says(&row["name"], &["_prepare_inputs"]);
    assert_near(&row["time_us"], 800.0 * 7.0 / 8.0, 5.0);
}

#[test]
fn a_pause_amid_decodes_is_a_stall_and_the_same_pause_before_a_prefill_is_none() {
    let decodes = [Round::Decode(16); 10];
    let with = |next: Round| [&decodes[..], &[Round::Pause(90e3), next], &decodes[1..]].concat();
    let stalled = report_on(&Server::default(), &with(Round::Decode(16)));
    assert_says(
        assert_leads(&stalled, "conjectured_gc", 90e3 / 20.0),
        &["garbage collection", "gc.freeze()"],
    );
    assert_eq!(fixes(&report_on(&Server::default(), &with(prefill(4, 2048)))), [""; 0]);
}

fn training(fault: impl Fn(&mut Job, u32)) -> Value {
    let mut job = Job::steps(8, |job, step| {
        job.frame("train.py(10): train_step", |job| {
            fault(job, step);
            job.run("aten::mm", &Kernel::cube("MatMulV2", 9_000.0));
            job.run("MmBackward0", &Kernel::vector("ReluGrad", 1_000.0));
        });
    });
    job.records_gc = false;
    let folder = tempfile::tempdir().unwrap();
    job.write(folder.path());
    report(folder.path())
}

#[test]
fn the_hosts_causes_are_named_in_training_too() {
    let compiling = training(|job, step| {
        job.within("_compile.compile_inner (dynamo_timed)", |job| {
            _ = job.python(if step % 4 == 3 { 4e5 } else { 0.0 })
        });
    });
    assert_says(assert_leads(&compiling, "recompilation", 1e5), &["TORCH_LOGS=recompiles"]);

    let falling_back = training(|job, _| {
        job.within("aten::fmax", |job| {
            _ = job.within("aten::_to_cpu", |job| _ = job.python(50.0)).python(2950.0)
        });
    });
    assert_says(assert_leads(&falling_back, "cpu_fallback", 3000.0), &["aten::fmax falls back"]);

    let waiting = training(|job, _| {
        job.frame("metrics.py(5): report", |job| {
            job.frame("concurrent/futures/_base.py(428): result", |job| {
                _ = job.function("threading.py(295): wait", 3000.0)
            });
        });
    });
    assert_says(&assert_leads(&waiting, "host_bound", 3000.0)["title"], &["metrics.py:5 report"]);

    let pausing = training(|job, step| {
        job.function(
            &format!("model.py({step}): layer{step}"),
            if step % 4 == 3 { 60e3 } else { 1.0 },
        );
    });
    assert_says(
        &assert_leads(&pausing, "conjectured_gc", 15e3)["title"],
        &["probably garbage collection"],
    );
}

#[test]
fn a_cpu_collective_that_the_program_does_not_wait_for_is_no_finding() {
    let report = training(|job, _| {
        job.within("c10d::allreduce_", |job| _ = job.python(20.0));
        job.in_background(102, |job| {
            _ = job.within("gloo:all_reduce", |job| _ = job.python(4000.0))
        });
    });
    assert_eq!(fixes(&report), [""; 0]);
}
