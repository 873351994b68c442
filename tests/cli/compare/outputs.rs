//! The outputs, the errors, and the same engine under `advisor -bp`.

use std::path::Path;

use super::{Compared, cells, compare, job, written};
use crate::advisor_support::{contents, demo, finding, list};
use crate::support::{Run, msprof_analyze};
use crate::synthetic::{Job, Kernel};

fn advisor(base: &Path, new: &Path, flags: &[&str]) -> Compared {
    let output = tempfile::tempdir().unwrap();
    let mut command = msprof_analyze();
    command.args(["advisor", "all", "-l", "en", "-bp"]).arg(base).arg("-d").arg(new);
    command.env("MSPROF_ANALYZE_LOG_FILE", output.path().join("agent.log"));
    Compared { run: Run::of(command.arg("-o").arg(output.path()).args(flags)), output }
}

#[test]
fn the_verdict_comes_first_in_either_language_and_inputs_stay_as_they_were() {
    let before = contents(&demo("slow"));
    for (language, opening) in [("en", "Faster by "), ("cn", "每个 step 快了 ")] {
        let compared = compare(&demo("slow"), &demo("fixed"), &["-l", language]);
        assert!(compared.run.stdout.starts_with(opening), "{}", compared.run.stdout);
        let page = std::fs::read_to_string(compared.file("html")).unwrap();
        assert!(page.contains(&format!("<h1>{opening}")));
        let name = compared.file("xlsx").file_stem().unwrap().to_str().unwrap().to_owned();
        assert_eq!(name.strip_prefix("performance_comparison_result_").map(str::len), Some(14));
        let comment =
            compare(&demo("slow"), &demo("fixed"), &["-l", language, "--markdown"]).run.stdout;
        assert!(
            comment.starts_with(&format!("### {opening}")) && comment.contains("| dataloader |")
        );
    }
    assert_eq!(contents(&demo("slow")), before);
}

#[test]
fn a_name_stays_text_in_every_output() {
    let name = "=1+1<b>|*x*";
    let [base, new] = [1000.0, 2000.0].map(|time| {
        written(&Job::steps(1, |job, _| _ = job.run(name, &Kernel::vector(name, time))))
    });
    let compared = compare(base.path(), new.path(), &["--markdown"]);
    assert!(compared.run.stdout.contains(r"=1+1&lt;b&gt;\|\*x\*"), "{}", compared.run.stdout);
    let page = std::fs::read_to_string(compared.file("html")).unwrap();
    assert!(page.contains("|*x*") && !page.contains("1<b>"));
    assert_eq!(compared.sheet("KernelCompare")[0]["Kernel"], name);
}

#[test]
fn errors_say_what_exists_and_write_nothing() {
    let profile = written(&job(&[1.0; 3]));
    let fails = |base: &Path, flags: &[&str], status, words: &[&str]| {
        let compared = compare(base, profile.path(), flags);
        compared.run.assert_fails(status, words);
        assert!(contents(compared.output.path()).is_empty());
    };
    let mistyped = demo("slow").with_file_name("resnet_pt");
    fails(&mistyped, &[], 2, &["resnet_pt: no such file", "resnet_ascend_pt"]);
    fails(tempfile::tempdir().unwrap().path(), &[], 1, &["the folder is empty"]);
    fails(
        profile.path(),
        &["--base_step", "1", "--comparison_step", "9"],
        1,
        &["no step 9", "1-3"],
    );
    fails(profile.path(), &["--base_step", "1"], 2, &["--comparison-step"]);
    fails(profile.path(), &["--max_kernel_num", "3"], 2, &["--max-kernel-num"]);
    fails(profile.path(), &["--op_name_map", "a=b"], 2, &["{'old': 'new'}"]);
}

#[test]
fn the_advisor_adds_the_comparison_and_keeps_its_summary() {
    let (base, new) = (demo("slow"), demo("fixed"));
    let report = advisor(&base, &new, &["--json"]).run.json();
    let alone = compare(&base, &new, &["--json"]).run.json();
    for key in ["verdict", "summary", "waterfall", "findings"] {
        assert_eq!(report["comparison"][key], alone[key], "{key}");
    }
    assert!(finding(&report, "overall").is_some() && list(&report, "warnings").is_empty());
    let printed = advisor(&base, &new, &[]);
    let page = std::fs::read_to_string(printed.file("html")).unwrap();
    for output in [&printed.run.stdout, &page, &advisor(&base, &new, &["--markdown"]).run.stdout] {
        assert!(output.contains("Faster by ") && output.contains("What to change"));
    }
    let agent = advisor(&base, &new, &["--agent"]).run.json();
    assert_eq!(agent["message"]["Api compare of Target and Benchmark"]["headers"][1], "api name");
}

#[test]
fn the_advisors_kernel_table_has_the_target_first_and_the_most_time_lost_on_top() {
    let step = |product, sum| {
        written(&Job::steps(1, |job, _| {
            job.run("aten::add", &Kernel::vector("Add", sum))
                .run("aten::mm", &Kernel::cube("MatMul", product));
        }))
    };
    let advised = advisor(step(1000.0, 10.0).path(), step(1500.0, 30.0).path(), &[]);
    assert!(advised.sheet_names().contains(&"Overall Summary".to_owned()));
    let rows = advised.sheet("Kernel compare of Target and Be");
    let columns =
        ["Kernel Type", "Total Duration(us)", "Benchmark Total Duration(us)", "Diff Avg Ratio"];
    let rows: Vec<_> = rows.iter().map(|row| cells(row, columns)).collect();
    assert_eq!(rows, [["MatMul", "1500", "1000", "1.5"], ["Add", "30", "10", "3"]]);
}
