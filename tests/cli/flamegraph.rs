//! `flamegraph` on text: `perf script`'s and folded stacks.

use std::fs;
use std::path::Path;

use assert_cmd::Command;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::support::{Run, msprof_analyze, reference};

/// The subcommand, run in `folder`.
pub fn flamegraph(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = msprof_analyze();
    command.current_dir(folder).arg("flamegraph").args(arguments);
    command
}

pub fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

pub fn read(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap()
}

pub fn listing(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<String> = names.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

/// The hover text of each frame.
pub fn titles(svg: &str) -> Vec<&str> {
    svg.split("<title>").skip(1).map(|rest| rest.split_once("</title>").unwrap().0).collect()
}

fn names(report: &Value) -> Vec<&str> {
    let functions = report["functions"].as_array().unwrap();
    functions.iter().map(|row| row["function"].as_str().unwrap()).collect()
}

const SAMPLES: &str = "\
# a comment
worker 7 1.000001: 30 cycles:u:
\t a1 leaf+0x1 (/bin/app)
\t a2 main+0x2 (/bin/app)

worker 7 1.000002: 5 page-faults:
\t a3 touch+0x1 (/bin/app)

worker 7 1.000003: 10 cycles:u:
\t a4 worker+0x1 (/bin/app)

";

#[test]
fn real_recordings_give_the_expected_stacks_and_rows() {
    let data = reference("data/host/perf");
    let expected: Value = serde_json::from_str(&read(&data, "expected.json")).unwrap();
    assert_eq!(expected.as_object().unwrap().len(), 3);
    for (name, expected) in expected.as_object().unwrap() {
        let folder = tempdir().unwrap();
        let mut command = flamegraph(folder.path(), &["--json", "--perf_data"]);
        let run = Run::of(command.arg(data.join(name)));
        let mut report = run.json();
        for row in report["functions"].as_array_mut().unwrap() {
            for key in ["self_percent", "total_percent"] {
                row[key] = format!("{:.2}", row[key].as_f64().unwrap()).into();
            }
        }
        assert_eq!(report["functions"], expected["hot"], "{name}");
        assert_eq!(report["samples"], expected["samples"]);
        assert_eq!(report["total_weight"], expected["total_weight"]);
        let folded = read(folder.path(), &format!("{name}.folded"));
        assert_eq!(json!(folded.lines().collect::<Vec<_>>()), expected["folded"]);
        assert_eq!(run.stderr.contains("perf record -g"), name.starts_with("no_callchain"));
    }
}

#[test]
fn files_go_beside_the_graph_and_repeat_byte_for_byte() {
    let folder = folder_with(&[("in", "main;b;hot 2\nmain;a;hot 1\nmain;cold 1\nmain;b;hot 4\n")]);
    let folder = folder.path();
    for svg in ["one/g.svg", "two/g.svg"] {
        let arguments = ["--perf-data=in", "--flamegraph_path=/none", "--output_svg", svg];
        Run::of(flamegraph(folder, &arguments).args(["--threshold=0.5", "--json"])).json();
    }
    assert_eq!(
        listing(&folder.join("one")),
        ["call_stacks.txt", "g.svg", "g.svg.html", "in.folded"]
    );
    assert_eq!(read(folder, "one/in.folded"), "main;a;hot 1\nmain;b;hot 6\nmain;cold 1\n");
    let ways = "func_name: hot\npercentage: 87.50%\ncall_stacks:\nmain;b;hot\nmain;a;hot\n\n\n";
    assert_eq!(read(folder, "one/call_stacks.txt"), ways);
    assert_eq!(read(folder, "one/g.svg"), read(folder, "two/g.svg"));
}

#[test]
fn flags_override_the_config_file_which_overrides_the_defaults() {
    let folder = folder_with(&[("in", "m;[libc.so.6] 50\nm;a 39\nm;b 7\nm;c 4\n")]);
    let listed = |flags: &[&str]| {
        let report = Run::of(flamegraph(folder.path(), &["--perf_data=in", "--json"]).args(flags));
        names(&report.json()).join(" ")
    };
    assert_eq!(listed(&[]), "a b");
    fs::write(folder.path().join("config.toml"), "[perf]\nthreshold=0.01\nignores=['a']").unwrap();
    assert_eq!(listed(&[]), "[libc.so.6] b c");
    assert_eq!(listed(&["--threshold=0.07", "--ignore=none"]), "[libc.so.6] a b");
    assert!(read(folder.path(), "flamegraph.svg").contains("<title>a (39 samples, 39.00%)"));
}

#[test]
fn one_event_is_drawn_and_a_thread_is_not_a_call() {
    let folder = folder_with(&[]);
    let run = |flags: &[&str]| {
        let mut command = flamegraph(folder.path(), &["--perf_data=-", "--json"]);
        Run::of(command.args(flags).write_stdin(SAMPLES))
    };
    let first = run(&[]);
    assert!(first.stderr.contains("showing cycles:u") && first.stderr.contains("page-faults"));
    let worker = json!({"function": "worker", "samples": 1, "weight": 10,
                        "self_percent": 25.0, "total_percent": 25.0});
    assert_eq!(first.json()["functions"][1], worker);
    assert_eq!(read(folder.path(), "stdin.folded"), "worker;main;leaf 30\nworker;worker 10\n");
    assert_eq!(names(&run(&["--event=page-faults"]).json()), ["touch"]);
    assert_eq!(run(&["--event=cycles"]).json()["total_weight"], 40);
    run(&["--event=cycle"]).assert_fails(1, &["no samples of cycle", "cycles:u, page-faults"]);
}

#[test]
fn windows_text_and_stray_lines_lose_no_sample() {
    let text = format!("\u{feff}Lost chunks: 2\n{SAMPLES}  app.c:12\n").replace('\n', "\r\n");
    let folder = folder_with(&[]);
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(folder.path().join("in"), utf16).unwrap();
    let run = Run::of(&mut flamegraph(folder.path(), &["--perf_data=in", "--json"]));
    assert_eq!((&run.json()["total_weight"], &run.json()["partial"]), (&json!(40), &json!(true)));
    assert!(run.stderr.contains("skipped: 2"), "{}", run.stderr);
}

#[test]
fn a_carriage_return_alone_ends_a_line() {
    let folder = folder_with(&[("in", "m;a 1\rm;b 2\r")]);
    Run::of(&mut flamegraph(folder.path(), &["--perf_data=in", "--json"])).json();
    assert_eq!(read(folder.path(), "in.folded"), "m;a 1\nm;b 2\n");
}

#[test]
fn names_stay_text_and_a_frame_is_drawn_in_one_piece() {
    let stacks = "f 1\nf2 2\nf;g 3\n</svg><script>x()</script>&\x01 4\nworker 12 10\n";
    let folder = folder_with(&[("<in>", stacks)]);
    Run::of(&mut flamegraph(folder.path(), &["--perf_data=<in>", "--json"])).json();
    let svg = read(folder.path(), "flamegraph.svg");
    let expected = [
        "&lt;/svg&gt;&lt;script&gt;x()&lt;/script&gt;&amp;\u{fffd} (4 samples, 20.00%)",
        "f (4 samples, 20.00%)",
        "g (3 samples, 15.00%)",
        "f2 (2 samples, 10.00%)",
        "all (20 samples, 100%)",
        "worker\u{a0}12 (10 samples, 50.00%)",
    ];
    assert_eq!(titles(&svg), expected);
    assert!(!svg.contains("<in>"));
}

#[test]
fn the_table_prints_long_names_whole_under_the_threshold_used() {
    let long = "ns::Table<unsigned long, float>::".repeat(5);
    let folder = folder_with(&[("in", &format!("m;{long} 3\nm;short 1\n"))]);
    let run = Run::of(&mut flamegraph(folder.path(), &["--perf_data=in", "--threshold=0.125"]));
    let table = format!(
        "Functions that hold at least 12.5% of the weight by themselves
  Function  Count  Percentage  Total %
  {long}
                3      75.00%   75.00%
  short         1      25.00%   25.00%
"
    );
    assert!(run.stdout.contains(&table), "{}", run.stdout);
    let chinese = Run::of(&mut flamegraph(folder.path(), &["--perf_data=in", "-l", "cn"]));
    assert!(chinese.stdout.contains("自身占比不低于 5% 的函数"), "{}", chinese.stdout);
}

#[test]
fn a_baseline_is_compared_by_share() {
    let files = [("new", "m;grew 30\nm;shrank 10\n"), ("old", "m;grew 1\nm;shrank 2\nm;gone 1\n")];
    let folder = folder_with(&files);
    let arguments = ["--perf_data=new", "--baseline=old", "--json"];
    let report = Run::of(&mut flamegraph(folder.path(), &arguments)).json();
    assert_eq!(names(&report), ["grew", "shrank", "gone"]);
    assert_eq!(
        report["functions"][1]["baseline"],
        json!({"weight": 2, "scaled_weight": 20, "self_percent": 50.0})
    );
    let svg = read(folder.path(), "flamegraph.svg");
    assert!(titles(&svg).contains(&"grew (30 samples, 75.00%; +50.00%)"));
    assert!(titles(&svg).contains(&"shrank (10 samples, 25.00%; -25.00%)"));
}

#[test]
fn a_path_that_does_not_exist_is_wrong_usage() {
    let folder = folder_with(&[("in", SAMPLES)]);
    for flags in [&["--perf_data=none"][..], &["--perf_data=in", "--config=none"], &["-d", "none"]]
    {
        Run::of(&mut flamegraph(folder.path(), flags)).assert_fails(2, &["none: no such file"]);
    }
}

#[test]
fn unusable_input_gives_one_error_and_no_output() {
    let cut = &SAMPLES[..SAMPLES.find("main+").unwrap() + 2];
    for (files, flag, words) in [
        (&[("in", "")][..], "--json", &["in: no samples", "perf record"][..]),
        (&[("in", "# only the header\n")], "--json", &["in: no samples"]),
        (&[("in", cut)], "--json", &["in: the file is truncated"]),
        (&[("in", "a;b 1\na;")], "--json", &["in: the file is truncated"]),
        (&[("in", "PERFILE2h\0\0\0")], "--json", &["in: the recording is truncated"]),
        (
            &[("in", "Dear reader,\nsee page 3\nor not.\n")],
            "--json",
            &["in: this is not perf.data"],
        ),
        (&[("in", SAMPLES), ("config.toml", "[perf]\nthreshold=5")], "--json", &["config.toml"]),
        (&[("in", SAMPLES)], "--output_svg=./in", &["would replace this input"]),
        (&[("in", SAMPLES), ("in.folded", "a 1\n")], "--baseline=in.folded", &["would replace"]),
    ] {
        let folder = folder_with(files);
        let run = Run::of(&mut flamegraph(folder.path(), &["--perf_data=in", flag]));
        run.assert_fails(1, words);
        assert_eq!((run.stderr.lines().count(), run.stdout.as_str()), (2, ""), "{}", run.stderr);
        assert_eq!(listing(folder.path()).len(), files.len());
        files.iter().for_each(|(name, text)| assert_eq!(read(folder.path(), name), *text));
    }
}
