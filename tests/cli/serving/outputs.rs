//! A server in the demo, the terminal, the page, the workbook and digests.

use calamine::Reader;

use super::*;
use crate::advisor_support::{advisor, assert_near, contents};
use crate::support::{Run, msprof_analyze, shell};

#[test]
fn the_demos_server_has_a_fault_whose_fix_gains_what_the_plan_says() {
    let folder = tempfile::tempdir().unwrap();
    let written = Run::of(msprof_analyze().args(["demo", "--json"]).arg(folder.path())).json();
    let run = |next: usize, flags: &str| {
        let command = format!("{} {flags}", written["next"][next].as_str().unwrap());
        Run::of(shell(&command).current_dir(folder.path()))
    };
    let screen = run(2, "").stdout;
    for words in [
        "5 of 8 decodes are larger",
        "vLLM-Ascend server",
        "Decodes by batch size",
        "(no request)",
        "--max-cudagraph-capture-size 24",
    ] {
        assert!(screen.replace('\n', " ").contains(words), "no {words:?} in {screen}");
    }
    let comparison = run(3, "--json").json();
    assert_eq!(
        [&comparison["verdict"], &comparison["plan"]["entries"][0]["status"]],
        ["faster", "fixed"]
    );
    let actual = comparison["plan"]["actual_step_us"].as_f64().unwrap();
    assert_near(&comparison["plan"]["predicted_step_us"], actual, 0.02 * actual);
}

#[test]
fn the_page_and_the_workbook_have_a_serving_section_in_both_languages() {
    let capture = captured(&Server::default(), &traffic(3, 40));
    for (language, heading, plot) in [
        ("en", "Serving", "Latency against batch size"),
        ("cn", "推理服务", "时延随 batch size 的变化"),
    ] {
        let output = tempfile::tempdir().unwrap();
        let mut command = msprof_analyze();
        command
            .args(["advisor", "all", "--json", "-l", language, "-d"])
            .arg(capture.path())
            .arg("-o");
        let report = Run::of(command.arg(output.path())).json();
        let files = contents(output.path());
        let file = |end: &str| files.iter().find(|it| it.0.extension().unwrap() == end).unwrap().1;
        let page = String::from_utf8_lossy(file("html"));
        assert!(
            page.contains(&format!("<h2 id=\"serving\">{heading}</h2>")) && page.contains(plot)
        );
        let mut workbook = calamine::Xlsx::new(std::io::Cursor::new(file("xlsx"))).unwrap();
        let sheet = workbook.worksheet_range(heading).unwrap();
        let decodes = sheet.rows().find(|row| row[0] == "decode").unwrap();
        assert_eq!(decodes[1], of_kind(&report, "decode")["count"].as_f64().unwrap());
    }
}

#[test]
fn a_digest_of_a_server_gives_the_report_of_its_profile() {
    let server = Server { has_annotations: true, scheduling_us: 900.0, ..Server::default() };
    let (capture, digests) = (captured(&server, &traffic(3, 40)), tempfile::tempdir().unwrap());
    Run::of(
        msprof_analyze()
            .args(["digest", "--json", "-d"])
            .arg(capture.path())
            .arg("-o")
            .arg(digests.path()),
    )
    .json();
    let [direct, stored] = [capture.path(), digests.path()].map(report);
    assert!(list(serving(&direct), "kinds").len() == 3 && direct == stored);
    advisor(digests.path(), &["--step-kind", "decode"])
        .assert_fails(2, &["every kind of step", "pass the profiles"]);
}

#[test]
fn the_page_of_five_thousand_steps_stays_small() {
    let server = Server { layers: 2, has_annotations: true, ..Server::default() };
    let (capture, output) = (captured(&server, &traffic(5, 5000)), tempfile::tempdir().unwrap());
    let mut command = msprof_analyze();
    command
        .args(["advisor", "all", "--json", "-d"])
        .arg(capture.path())
        .arg("-o")
        .arg(output.path());
    assert!(list(&Run::of(&mut command).json()["profiles"][0], "steps").len() >= 4999);
    let files = contents(output.path());
    let page = files.iter().find(|it| it.0.extension().unwrap() == "html").unwrap().1;
    assert!(page.len() < 3_000_000, "{}", page.len());
}
