//! Like with like, and nothing passed that was not judged.

use super::{launch, limited, model, passes, read, scaled};
use crate::checks::CheckId;
use crate::commands::compare::findings::FindingStatus;
use crate::commands::compare::verdict::{Measure, Verdict};
use crate::commands::compare::{Comparison, Figure, LimitStatus, Snapshot};
use crate::synthetic::{Job, Kernel};

fn gate(base: &[Snapshot], new: &[Snapshot]) -> Comparison {
    limited(Figure::Step, base, new)
}

#[track_caller]
fn assert_outcome(comparison: &Comparison, verdict: Verdict, words: &str) {
    let notices = comparison.reasons.iter().chain(&comparison.cautions);
    let said = notices.fold(comparison.summary.en.clone(), |all, it| all + " " + &it.en);
    assert!(comparison.judgement.verdict == verdict && said.contains(words), "{said}");
    assert_eq!(
        passes(comparison),
        matches!(verdict, Verdict::Faster | Verdict::Unchanged),
        "{said}"
    );
}

fn marked(steps: &[Vec<Kernel>]) -> Vec<Snapshot> {
    read(&Job::steps(steps.len() as u32, |job, step| launch(job, &steps[step as usize - 1])), true)
}

/// Only a kernel table, without step ids.
fn unmarked(kernels: &[Kernel]) -> Vec<Snapshot> {
    let mut job = Job::new();
    launch(&mut job, kernels);
    read(&job, false)
}

/// Marked steps of one model, each slowed by its factor.
fn slowed(factors: &[f64]) -> Vec<Snapshot> {
    marked(&Vec::from_iter(factors.iter().map(|&factor| scaled(&decode(), factor))))
}

fn sampled(pass: Vec<Kernel>) -> Vec<Kernel> {
    [pass, vec![Kernel::vector("ArgMax", 50.0)]].concat()
}

fn decode() -> Vec<Kernel> {
    sampled(model("IncreFlashAttention", 4))
}

fn prefill(factor: f64) -> Vec<Kernel> {
    let longer = |kernel: Kernel| kernel.shapes("65536,4096", "65536,4096");
    sampled(scaled(&model("PromptFlashAttention", 4), factor).into_iter().map(longer).collect())
}

fn repeated(kernels: &[Kernel], times: usize) -> Vec<Kernel> {
    vec![kernels; times].concat()
}

#[test]
fn slow_steps_that_recur_are_slower_though_the_median_stays() {
    let (steady, periodic) = (slowed(&[1.0; 12]), slowed(&[1.0, 1.0, 1.0, 10.0].repeat(3)));
    let comparison = gate(&steady, &periodic);
    assert_outcome(&comparison, Verdict::Slower, "mean step went from 4.32 ms to 14.0 ms");
    assert_eq!((comparison.judgement.judged_by, comparison.judgement.change.0), (Measure::Mean, 0));
    assert_outcome(&gate(&periodic, &periodic), Verdict::Unchanged, "");
    assert_outcome(&gate(&periodic, &steady), Verdict::Faster, "mean step");
    assert_outcome(
        &gate(&steady, &slowed(&[1.0, 1.0, 3.0, 1.0])),
        Verdict::Inconclusive,
        "too few steps are slow",
    );
}

#[test]
fn a_pass_is_compared_with_a_pass() {
    let pass = |layers| sampled(model("FlashAttention", layers));
    let one = unmarked(&pass(8));
    assert_outcome(&gate(&one, &unmarked(&pass(16))), Verdict::Slower, "Slower by 8.00 ms");
    assert_outcome(&gate(&unmarked(&repeated(&pass(8), 3)), &one), Verdict::Unchanged, "");
}

#[test]
fn repeats_that_may_be_layers_are_judged_only_if_they_are_as_many() {
    let block = [Kernel::cube("Conv2D", 400.0), Kernel::vector("Relu", 100.0)];
    let [eight, sixteen] = [8, 16].map(|times| unmarked(&repeated(&block, times)));
    assert_outcome(&gate(&eight, &sixteen), Verdict::Inconclusive, "layers or iterations");
    assert_outcome(
        &gate(&eight, &unmarked(&repeated(&scaled(&block, 0.5), 8))),
        Verdict::Faster,
        "50%",
    );
    assert_outcome(
        &gate(&eight, &unmarked(&decode()[..5])),
        Verdict::Inconclusive,
        "a whole capture",
    );
}

#[test]
fn a_prefill_is_compared_with_a_prefill_whatever_the_mix() {
    let serve =
        |factor, decodes| unmarked(&[prefill(factor), repeated(&decode(), decodes)].concat());
    let base = serve(2.0, 30);
    let slower = gate(&base, &serve(3.0, 30));
    assert_outcome(
        &slower,
        Verdict::Slower,
        "from 8.55 ms to 12.8 ms. That is prefill of 65536 tokens, one of 2 groups",
    );
    assert_eq!(slower.waterfall[0].contributors[0].name, "PromptFlashAttention");
    let shorter = serve(2.0, 3);
    assert_outcome(&gate(&base, &shorter), Verdict::Unchanged, "");
    for what in [Figure::Mean, Figure::P99, Figure::Kernel("*attention".into())] {
        assert_eq!(limited(what, &base, &shorter).limits[0].change_share, Some(0.0));
    }
}

#[test]
fn a_prefill_that_an_old_digest_set_aside_is_judged_as_such() {
    let serve = |factor| marked(&[prefill(factor), decode(), decode(), decode()]);
    let mut old = serve(3.0);
    let summary = &mut old[0].diagnosis.summary;
    (summary.step_basis, summary.step_groups) = (None, Vec::new());
    summary.steps.iter_mut().for_each(|step| (step.group, step.kernels) = (None, 0));
    summary.steps[0].set_aside = Some(crate::analysis::SetAside::WarmUp);
    assert_outcome(&gate(&old, &serve(3.0)), Verdict::Unchanged, "");
    assert_outcome(&gate(&old, &serve(6.0)), Verdict::Inconclusive, "one-off or a regression");
}

#[test]
fn steps_without_a_counterpart_do_not_pass() {
    let pass = model("FlashAttention", 4);
    let larger =
        Vec::from_iter(pass.iter().map(|it| it.clone().shapes("65536,4096", "65536,4096")));
    let base = marked(&vec![pass.clone(); 4]);
    let more = marked(&[&pass, &pass, &larger, &pass, &pass].map(Vec::clone));
    assert_outcome(
        &gate(&base, &more),
        Verdict::Inconclusive,
        "the work of step 3 of the comparison",
    );
    assert_outcome(&gate(&more, &base), Verdict::Unchanged, "the work of step 3 of the base");
}

#[test]
fn a_sweep_pairs_by_shape_and_never_by_duration() {
    let sweep = |sizes: &[(u32, f64)]| {
        let call = |&(size, time): &(u32, f64)| {
            let shape = format!("{size},{size}");
            vec![vec![Kernel::cube("MatMul", time).shapes(&format!("{shape};{shape}"), &shape)]; 3]
        };
        marked(&sizes.iter().flat_map(call).collect::<Vec<_>>())
    };
    let base = sweep(&[(512, 1_000.0), (1024, 2_000.0)]);
    assert_outcome(
        &gate(&base, &sweep(&[(1024, 2_000.0), (512, 1_000.0)])),
        Verdict::Unchanged,
        "",
    );
    assert_outcome(
        &gate(&base, &sweep(&[(512, 2_000.0), (1024, 1_000.0)])),
        Verdict::Slower,
        "steps 1-3",
    );
    assert_outcome(
        &gate(&base, &sweep(&[(64, 1_000.0), (128, 2_000.0)])),
        Verdict::Inconclusive,
        "same work",
    );
}

#[test]
fn kernels_do_not_hide_in_a_warm_up() {
    let [steady, warming, slower] = [1.0, 3.0, 6.0].map(|first| slowed(&[first, 1.0, 1.0, 1.0]));
    assert_outcome(
        &gate(&warming, &slower),
        Verdict::Slower,
        "kernels went from 12.9 ms to 25.8 ms",
    );
    assert_outcome(&gate(&steady, &warming), Verdict::Inconclusive, "one-off or a regression");
    assert_outcome(&gate(&warming, &warming), Verdict::Unchanged, "");
    assert_outcome(&gate(&warming, &steady), Verdict::Unchanged, "");
}

#[test]
fn kernels_do_not_hide_in_a_step_that_is_cut_off() {
    let cut = |factor| marked(&[decode(), decode(), decode(), scaled(&decode()[..12], factor)]);
    assert_outcome(&gate(&cut(1.0), &cut(4.0)), Verdict::Slower, "(cut off)");
    assert_outcome(&gate(&slowed(&[1.0; 3]), &cut(4.0)), Verdict::Inconclusive, "(cut off)");
    assert_outcome(&gate(&slowed(&[1.0; 3]), &cut(1.0)), Verdict::Unchanged, "");
}

#[test]
fn replays_are_compared_with_replays_and_set_up_is_only_reported() {
    let compiled = |seconds: f64, graph: &[Kernel]| {
        let mut job = Job::new();
        launch(
            &mut job,
            &[Kernel::vector("RandomUniform", 900.0 * seconds), Kernel::cube("MatMul", 400.0)],
        );
        job.python(1e6 * seconds);
        for _ in 0..2 {
            job.run("aten::copy_", &Kernel::vector("TensorMove", 100.0)).python(700.0);
            job.replay(graph, 0.0).catch_up().python(500.0);
        }
        read(&job, false)
    };
    let apart = compiled(30.0, &[Kernel::cube("MatMul", 400.0), Kernel::vector("Quant", 200.0)]);
    let fused = compiled(50.0, &[Kernel::cube("SuperKernel", 570.0)]);
    let comparison = gate(&apart, &fused);
    assert_outcome(&comparison, Verdict::Faster, "from 600.0 µs to 570.0 µs");
    assert_outcome(
        &comparison,
        Verdict::Faster,
        "is 30.0 s on the base and 50.0 s on the comparison",
    );
}

#[test]
fn a_finding_is_not_fixed_by_what_else_grew() {
    let status = |fetch: f64, kernel: f64, overlapped: bool| {
        let job = |fetch, kernel| {
            read(
                &Job::steps(3, |job, _| {
                    let product = Kernel::cube("MatMul", kernel);
                    match overlapped {
                        true => job.run("aten::mm", &product).fetch("_SingleProcess", fetch),
                        false => job.fetch("_SingleProcess", fetch).run("aten::mm", &product),
                    };
                    job.run("aten::relu", &Kernel::vector("Relu", 100.0));
                }),
                true,
            )
        };
        let findings = gate(&job(20_000.0, 10_000.0), &job(fetch, kernel)).findings;
        findings.iter().find(|finding| finding.check == CheckId::Dataloader).unwrap().status
    };
    assert_eq!(status(20_000.0, 9_000_000.0, false), FindingStatus::Remaining);
    assert_eq!(status(20_000.0, 25_000.0, true), FindingStatus::Unchecked);
    assert_eq!(status(10.0, 10_000.0, true), FindingStatus::Fixed);
}

#[test]
fn separate_runs_are_not_called_ranks() {
    let runs = |factor| Vec::from_iter([1.0, factor].into_iter().flat_map(|it| slowed(&[it; 3])));
    let comparison = gate(&runs(1.0), &runs(2.0));
    assert_outcome(&comparison, Verdict::Slower, "Profiles slower: 1 of 2");
    let fewer = gate(&runs(1.0), &slowed(&[1.0; 3]));
    for text in [&comparison.summary, &comparison.limits[0].summary, &fewer.reasons[0]] {
        assert!(!(text.en.to_lowercase() + &text.zh).contains("rank"), "{text:?}");
    }
}

#[test]
fn captures_without_device_work_have_no_times_to_print() {
    let host_only = read(&Job::steps(3, |job, _| _ = job.fetch("_SingleProcess", 500.0)), true);
    for base in [&host_only, &slowed(&[1.0; 3])] {
        let comparison = gate(base, &host_only);
        assert_outcome(&comparison, Verdict::Inconclusive, "Device work is missing");
        let page = crate::commands::compare::render::terminal::render(
            &comparison,
            crate::base::text::Language::English,
        );
        assert!(!page.contains(" 0 ms"), "{page}");
    }
}

#[test]
fn each_limit_judges_its_own_figure() {
    let job = |last: f64, attention: f64, mebibytes: f64| {
        read(
            &Job::steps(20, |job, step| {
                job.allocate("aten::empty", mebibytes, Some(50.0));
                let product = Kernel::cube("MatMul", if step == 20 { last } else { 10_000.0 });
                launch(job, &[product, Kernel::cube("FlashAttention", attention)]);
            }),
            true,
        )
    };
    let base = job(10_000.0, 1_000.0, 100.0);
    let failing = |new: &[Snapshot]| {
        let kernel = |pattern: &str| Figure::Kernel(pattern.into());
        let figures =
            [Figure::Mean, Figure::P99, Figure::Memory, kernel("flash*"), kernel("aclnnMatMul_*")];
        let results = figures.map(|what| limited(what, &base, new).limits.remove(0));
        let failed = results.iter().filter(|it| it.status != LimitStatus::Passed);
        Vec::from_iter(failed.map(|it| format!("{} {:?}", it.limit.what, it.status))).join(", ")
    };
    assert_eq!(failing(&base), "");
    assert_eq!(failing(&job(12_000.0, 1_000.0, 100.0)), "p99 Exceeded");
    assert_eq!(failing(&job(10_000.0, 1_100.0, 100.0)), "kernel:flash* Exceeded");
    assert_eq!(failing(&job(10_000.0, 1_050.0, 106.0)), "memory Exceeded");
    assert_eq!(
        failing(&job(30_000.0, 1_000.0, 90.0)),
        "mean Exceeded, p99 Exceeded, kernel:aclnnMatMul_* Exceeded"
    );

    let other = slowed(&[1.0; 3]);
    for (what, words) in [
        (Figure::Memory, "no memory records on the comparison"),
        (Figure::Kernel("Conv*".into()), "No kernel in the steps matches"),
        (Figure::Kernel("Flash*".into()), "No kernel on the comparison matches"),
    ] {
        let result = limited(what, &base, &other).limits.remove(0);
        assert!(
            result.status == LimitStatus::Unjudged && result.summary.en.contains(words),
            "{result:?}"
        );
    }
}
