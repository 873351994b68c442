//! What the flags do to the sheets, on jobs whose every time is known.

use super::{Compared, cells, compare, job, row, written};
use crate::advisor_support::demo;
use crate::synthetic::{Collective, Job, Kernel};

fn between(jobs: [Job; 2], flags: &[&str]) -> Compared {
    let [base, new] = jobs.each_ref().map(written);
    compare(base.path(), new.path(), flags)
}

/// One step of these operators, each with a kernel of 100 µs.
fn running(operators: &[&str]) -> Job {
    Job::steps(1, |job, _| {
        operators.iter().for_each(|name| _ = job.run(name, &Kernel::vector(name, 100.0)))
    })
}

fn pairs(compared: &Compared) -> Vec<String> {
    let rows = compared.sheet("OperatorCompare");
    rows.iter()
        .map(|row| cells(row, ["Base Operator Name", "Comparison Operator Name"]).join("|"))
        .collect()
}

#[test]
fn an_enable_flag_keeps_only_its_sheets_and_a_missing_one_is_explained() {
    let names =
        |flags: &[&str]| compare(&demo("slow"), &demo("fixed"), flags).sheet_names().join(" ");
    assert_eq!(
        names(&["--enable_kernel_compare", "--use_kernel_type"]),
        "KernelTypeCompare Verdict Waterfall Model Changes Findings"
    );
    assert_eq!(
        names(&[
            "--enable-operator-compare",
            "--enable_api_compare",
            "--disable_details",
            "--force"
        ]),
        "OperatorCompareStatistic ApiCompare Verdict Waterfall Model Changes Findings"
    );
    assert!(compare(&demo("slow"), &demo("fixed"), &[]).run.stdout.contains("profile_memory=True"));
}

#[test]
fn operators_align_around_those_that_came_went_or_were_renamed() {
    let jobs = || [running(&["a", "old", "b", "c"]), running(&["a", "new", "b", "extra", "c"])];
    let plain = between(jobs(), &[]);
    assert_eq!(pairs(&plain), ["a|a", "old|", "|new", "b|b", "|extra", "c|c"]);
    let kernels = plain.sheet("KernelCompare");
    let change = |name| cells(row(&kernels, "Kernel", name), ["Diff Total Ratio", "Change"]);
    assert_eq!(["a", "old", "new"].map(change), [["1", ""], ["0", "gone"], ["INF", "new"]]);

    let renamed = between(jobs(), &["--op_name_map", "{'old': 'new'}"]);
    assert_eq!(pairs(&renamed), ["a|a", "old|new", "b|b", "|extra", "c|c"]);
    assert_eq!(
        row(&renamed.sheet("OperatorCompareStatistic"), "Operator Name", "new")["Diff Ratio"],
        "1"
    );
    assert_eq!(row(&renamed.sheet("ApiCompare"), "api name", "new")["Diff Calls Ratio"], "1");
}

#[test]
fn an_operator_with_many_kernels_gives_way_to_its_children() {
    let nested = |count| {
        Job::steps(1, |job, _| {
            job.python(1.0).within("forward", |job| {
                (0..count).for_each(|_| _ = job.run("add", &Kernel::vector("Add", 100.0)))
            });
        })
    };
    let split = |limit| pairs(&between([nested(4), nested(5)], &["--max_kernel_num", limit]));
    assert_eq!(split("5"), ["forward|forward"]);
    assert_eq!(split("4"), ["add|add", "add|add", "add|add", "add|add", "|add"]);
}

#[test]
fn sums_are_per_step_where_the_numbers_of_steps_differ() {
    let product = |steps: [&[f64]; 2], flags: &[&str]| {
        let compared = between(steps.map(job), flags);
        let kernels = compared.sheet("KernelCompare");
        let columns = [
            "Base Total Duration(us)",
            "Base Calls",
            "Comparison Total Duration(us)",
            "Comparison Calls",
        ];
        let aligned = compared.sheet("OperatorCompare");
        let first = &aligned[0]["Comparison Device Duration(us)"];
        format!(
            "{}; {} from {first}",
            cells(row(&kernels, "Kernel", "MatMul"), columns).join(" "),
            aligned.len()
        )
    };
    assert_eq!(product([&[1.0, 3.0], &[2.0, 4.0]], &[]), "4000 2 6000 2; 4 from 2000");
    assert_eq!(product([&[1.0, 3.0], &[2.0, 7.0, 3.0]], &[]), "2000 1 4000 1; 2 from 3000");
    let chosen = ["--base_step", "2", "--comparison_step", "2"];
    assert_eq!(product([&[1.0, 3.0], &[2.0, 7.0, 3.0]], &chosen), "3000 1 7000 1; 2 from 7000");
}

#[test]
fn kernels_collectives_and_copies_are_told_apart_and_threads_do_not_nest() {
    let step = || {
        Job::steps(1, |job, _| {
            job.within("update", |job| {
                job.in_background(7, |job| {
                    _ = job.python(1.0).within("logger", |job| _ = job.python(2.0))
                });
                job.run("aten::add", &Kernel::vector("Add", 1000.0)).copy(200.0);
                job.communicate(&Collective {
                    wait: 3000.0,
                    transfer: 500.0,
                    ..Collective::all_reduce(1)
                });
            });
        })
    };
    let compared = between([step(), step()], &[]);
    let operators = compared.sheet("OperatorCompareStatistic");
    let columns = ["Base Device Duration(ms)", "Base Communication(ms)", "Base Copy(ms)"];
    assert_eq!(cells(row(&operators, "Operator Name", "update"), columns), ["1", "3.5", "0.2"]);
    assert_eq!(cells(row(&operators, "Operator Name", "logger"), columns), ["0", "0", "0"]);
    let overall = compared.sheet("OverallMetrics");
    let time = |label| row(&overall, "Index", label)["Base Duration(ms)"].as_str();
    assert_eq!(["Wait", "Transmit", "SDMA", "E2E Time"].map(time), ["3", "0.5", "0.2", "4.7"]);
}

#[test]
fn a_name_map_pairs_modules_of_another_class() {
    let base = super::sample("text", 1, 0);
    let new = crate::advisor_support::copy_of(&base);
    let trace = new.path().join(crate::advisor_support::TRACE);
    crate::advisor_support::edit(&trace, |text| {
        text.replace("nn.Module: Linear_", "nn.Module: Dense_")
    });
    let unpaired = |flags: &[&str]| {
        let rows = compare(&base, new.path(), flags).sheet("ModuleCompareStatistic");
        rows.iter()
            .filter(|row| row["Operator Name"] == "[ TOTAL ]" && row["Base Number"] == "0")
            .count()
    };
    assert_eq!(unpaired(&[]), 6, "three layers, forward and backward");
    assert_eq!(unpaired(&["--op_name_map", "{'Dense': 'Linear'}"]), 0);
}
