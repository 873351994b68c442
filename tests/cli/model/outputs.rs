//! The model on the terminal, the page and the workbook, in digests, and in `compare`.

use calamine::Reader;

use super::transformer::Transformer;
use crate::advisor_support::{advisor, assert_near, contents, list, report};
use crate::support::{Run, msprof_analyze, reference};

#[test]
fn the_page_and_the_workbook_have_the_model_and_its_pipeline_in_both_languages() {
    for (language, heading, pipeline) in [("en", "Model", "Pipeline"), ("cn", "模型", "流水线")]
    {
        let output = tempfile::tempdir().unwrap();
        let mut command = msprof_analyze();
        command
            .args(["advisor", "all", "-l", language, "-d"])
            .arg(reference("data/wild/llm-train-4rank"));
        let screen = Run::of(command.arg("-o").arg(output.path())).stdout;
        assert!(
            screen.contains(&format!("\n{heading}\n")) && screen.contains("stage 1 (rank 2)"),
            "{screen}"
        );
        let files = contents(output.path());
        let file = |end: &str| files.iter().find(|it| it.0.extension().unwrap() == end).unwrap().1;
        let page = String::from_utf8_lossy(file("html"));
        assert!(page.contains(&format!("<h2 id=\"model\">{heading}</h2>")));
        assert_eq!(page.matches("title=\"micro-batch ").count(), 8);
        let mut workbook = calamine::Xlsx::new(std::io::Cursor::new(file("xlsx"))).unwrap();
        assert_eq!(workbook.worksheet_range(pipeline).unwrap().height(), 1 + 8);
        let models = workbook.worksheet_range(heading).unwrap();
        assert_eq!(models.rows().filter(|row| row[0] == 14.0).count(), 2);
    }
}

#[test]
fn a_fix_on_one_rank_gets_the_credit_for_its_peers_waiting_less() {
    let demo = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/demo");
    let output = tempfile::tempdir().unwrap();
    let mut command = msprof_analyze();
    command.args(["compare", "--json", "-bp"]).arg(demo.join("llm-slow")).arg("-d");
    let result = Run::of(command.arg(demo.join("llm-fixed")).arg("-o").arg(output.path())).json();
    let fixed = &list(&result, "findings")[0];
    assert_eq!([&fixed["check"], &fixed["status"]], ["unfused_ops", "fixed"]);
    // The last stage's loss falls from 38.3 ms to 8.06 ms, and nothing else changes.
    assert_near(&fixed["actual_saving_us"], 30_200.0, 3_000.0);
}

#[test]
fn digests_give_the_same_model_and_pipeline() {
    let (job, digests) = (reference("data/wild/llm-train-4rank"), tempfile::tempdir().unwrap());
    Run::of(msprof_analyze().args(["digest", "-d"]).arg(&job).arg("-o").arg(digests.path()));
    let [direct, stored] = [job.as_path(), digests.path()].map(report);
    assert_eq!(stored["profiles"][2]["model"]["layers"], 14);
    assert_eq!(stored["profiles"][2]["model"], direct["profiles"][2]["model"]);
    assert_eq!(stored["jobs"][0]["pipeline"], direct["jobs"][0]["pipeline"]);
}

#[test]
fn compare_shows_the_phase_the_part_and_the_layer_that_changed() {
    let base = Transformer::default();
    let changed = Transformer { slow_layer: Some((2, 2.0)), unfused: &["Adam"], ..base };
    let [(base, before), (changed, after)] = [base, changed].map(|it| it.capture());
    let run = |flags: &[&str]| {
        let (mut command, output) = (msprof_analyze(), tempfile::tempdir().unwrap());
        command.args(["compare", "-d"]).arg(changed.path()).arg("-bp").arg(base.path());
        Run::of(command.args(flags).arg("-o").arg(output.path()))
    };
    let model = &run(&["--json"]).json()["model"];
    let changes = [
        (&model["phases"]["backward"], "phase backward"),
        (&model["parts"]["optimizer"], "part optimizer"),
        (&model["parts"]["mlp"], "part mlp"),
        (&model["parts"]["attention"], "part attention"),
        (&list(model, "layers")[2], "layer 2"),
    ];
    for (shift, key) in changes {
        assert_near(&shift["change_us"], after[key] - before[key], 0.01);
    }
    let screen = run(&["-l", "en"]).stdout;
    assert!(
        screen.contains("layer 2") && !screen.contains("layer 1") && screen.contains("part: MLP"),
        "{screen}"
    );
}

#[test]
fn a_gpus_parts_are_set_beside_an_npus() {
    let (npu, truth) = Transformer::default().capture();
    let (mut command, output) = (msprof_analyze(), tempfile::tempdir().unwrap());
    command
        .args(["compare", "--json", "-d"])
        .arg(npu.path())
        .arg("-bp")
        .arg(reference("data/wild/gpu-sglang-decode"));
    let comparison = Run::of(command.arg("-o").arg(output.path())).json();
    let attention = &comparison["model"]["parts"]["attention"];
    assert_near(&attention["comparison_us"], truth["part attention"], 0.01);
    assert_eq!(attention["base_us"], comparison["base"]["model"]["parts_us"]["attention"]);
    assert!(advisor(&reference("data/wild/gpu-sglang-decode"), &[]).stdout.contains("36 layers"));
}
