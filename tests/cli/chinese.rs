//! Help and errors in Chinese, by the flag and by the locale.

use std::path::Path;

use regex_lite::Regex;
use tempfile::TempDir;

use crate::support::{Run, msprof_analyze};

/// A folder with the demo's profiles and some broken inputs.
fn inputs() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let demo = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/demo");
    for name in ["slow", "fixed"] {
        std::os::unix::fs::symlink(demo.join(name), folder.path().join(name)).unwrap();
    }
    std::fs::create_dir(folder.path().join("empty")).unwrap();
    for (name, content) in [
        ("notes.txt", "hello\n"),
        ("blank.json", ""),
        ("deep.json", &format!(r#"[{{"args":{}"#, "[".repeat(200))),
        ("junk.db", "junk"),
        ("junk.digest", "junk"),
        ("shares.toml", "[priority]\nlow = 2.0"),
        ("chain.toml", "[[graph_fusion]]\nchain = 'a > > b'"),
        ("perf.toml", "[perf]\nthreshold = 7"),
        ("half/kernel_details.csv", "Name,Start Time(us),Duration(us)\nAdd,1,2\nAdd,5,2\n"),
        ("half/trace_view.json", ""),
    ] {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    folder
}

fn run(folder: impl AsRef<Path>, locale: &str, line: &str) -> Run {
    let mut command = msprof_analyze();
    command.env_remove("LC_ALL").env_remove("LC_MESSAGES").env("LANG", locale);
    Run::of(command.current_dir(folder).args(shlex::split(line).unwrap()))
}

/// Runs a command both ways, which must give the same.
#[track_caller]
fn in_chinese(folder: impl AsRef<Path>, line: &str) -> Run {
    let (ours, theirs) = line.split_at(line.find(" -- ").unwrap_or(line.len()));
    let by_flag = run(&folder, "C", &format!("{ours} -l cn{theirs}"));
    let by_locale = run(&folder, "zh_CN.UTF-8", line);
    // A line of usage repeats the flags that were given.
    let stderr = by_flag.stderr.replace(" --language <LANGUAGE>", "").replace(" [选项]", "");
    assert_eq!(stderr, by_locale.stderr.replace(" [选项]", ""), "{line}");
    assert_eq!(by_flag.status, by_locale.status, "{line}");
    by_flag
}

/// Three words in a row, or a label of the parser's. Commands and quoted names do not count.
#[track_caller]
fn assert_no_english(text: &str) {
    let code = Regex::new(r"`[^`]*`|'[^'\n]*'|msprof-analyze[ -~]*|perf record").unwrap();
    let prose = Regex::new(
        r"(^|[^-\w])[A-Za-z][a-z]* [a-z]+ [a-z]+|(?i)(error|warning|help|tip|usage|default|values):",
    );
    let rest = code.replace_all(text, "…");
    let found = prose.unwrap().find(&rest).map(|it| it.as_str());
    assert_eq!(found, None, "in: {text}");
}

/// Each case is a command, its exit status and a part of its message.
fn assert_failures(cases: &[(&str, i32, &str)]) {
    let folder = inputs();
    for &(line, status, words) in cases {
        let failed = in_chinese(&folder, line);
        failed.assert_fails(status, &["错误：", words]);
        assert_no_english(&failed.stderr);
    }
}

#[test]
fn the_help_of_every_subcommand_is_chinese_and_has_every_flag() {
    let flag = Regex::new(r"(?m)^ +(-\w, )?--[\w-]+( <[^>]+>|  |$)").unwrap();
    let flags = |help: &str| Vec::from_iter(flag.find_iter(help).map(|it| it.as_str().to_owned()));
    let subcommand = Regex::new(r"(?m)^  ([a-z][\w-]+)  ").unwrap();
    let (mut waiting, mut seen) = (vec![String::new()], 0);
    while let Some(command) = waiting.pop() {
        for form in ["-h", "--help"] {
            let line = format!("{command} {form}");
            let (english, chinese) = (run(".", "C", &line).stdout, in_chinese(".", &line).stdout);
            assert_eq!(chinese, run(".", "zh_CN.UTF-8", &line).stdout);
            assert!(chinese.contains("\n用法：msprof-analyze") && chinese.contains("\n选项：\n"));
            assert_no_english(&chinese);
            assert_eq!(flags(&chinese), flags(&english), "{line}");
            let below = subcommand.captures_iter(&english).filter(|it| &it[1] != "help");
            waiting
                .extend(below.filter(|_| form == "-h").map(|it| format!("{command} {}", &it[1])));
        }
        seen += 1;
    }
    assert!(seen > 20, "{seen}");
}

#[test]
fn help_keeps_defaults_and_values() {
    let short = in_chinese(".", "inspect -h").stdout;
    assert!(short.contains("[默认：auto]") && short.contains("[可选值：en, cn]"), "{short}");
    let long = in_chinese(".", "help inspect").stdout;
    assert!(long.contains("- auto：优先读取完好的数据库") && long.contains("- db\n"), "{long}");
    run(".", "zh_CN.UTF-8", "advisor").assert_fails(2, &["子命令：", "执行全部检查项"]);
}

#[test]
fn the_flag_overrules_the_locale_in_any_spelling() {
    for flag in ["-l cn", "-lcn", "-l=zh", "--language CN", "--language=cn"] {
        let help = run(".", "C", &format!("{flag} --help")).stdout;
        assert!(help.contains("子命令："), "{flag}: {help}");
        run(".", "C", &format!("inspect {flag} -d absent")).assert_fails(2, &["不存在"]);
    }
    run(".", "zh_CN.UTF-8", "inspect -l en -d absent").assert_fails(2, &["error: absent: no such"]);
    assert!(run(".", "zh_CN.UTF-8", "inspect -l en -h").stdout.contains("Usage:"));
    // What follows `--` is the workload's.
    run(".", "C", "record --duration 0 -- ls -l cn").assert_fails(2, &["would record nothing"]);
}

#[test]
fn mistakes_on_the_command_line() {
    assert_failures(&[
        ("advisr", 2, "是否想输入 'advisor'"),
        ("advisor all -d slow --strct", 2, "是否想输入 '--strict'"),
        ("advisor explain --gc", 2, "请写成 '-- --gc'"),
        ("advisor all", 2, "缺少必需的参数 '--profiling-path <PATH>'"),
        ("advisor all -d", 2, "缺少取值"),
        ("advisor all -d slow -d fixed", 2, "只能指定一次"),
        ("advisor all -d slow --json --markdown", 2, "'--json' 不能与 '--markdown' 同时使用"),
        ("advisor all -d slow --json=yes", 2, "多了取值 'yes'"),
        ("advisor all -d slow --fail-on hihg", 2, "可选值为 'high'、'medium'、'low'"),
        ("advisor all -d slow --step one", 2, "应为整数"),
        ("kernels -d slow --top 0", 2, "应为 1 到 4294967295 之间的整数"),
        ("cluster -d slow --top-num 0", 2, "不能为 0"),
        ("compare -d slow -bp fixed --max-regression 0.05", 2, "请写成 0.05% 或 5%"),
        ("digest -d slow -o out --shard 4/4", 2, "0 到 N - 1 之间"),
        ("export -d slow --list --from soon", 2, "应为时间"),
        ("fusion-trace --debug-log notes.txt --tz Mars", 2, "时区名"),
        ("simulator-insight report empty --mark first", 2, "打点的 ID"),
        ("auto-completion csh", 2, "'bash'、'zsh'、'fish'"),
    ]);
}

#[test]
fn inputs_that_cannot_be_read() {
    assert_failures(&[
        ("inspect -d absent", 2, "absent：文件或目录不存在"),
        ("advisor all -d empty", 1, "目录为空"),
        ("advisor all -d notes.txt", 1, "\n  建议：请指定 profiler 生成的目录"),
        ("advisor all -d blank.json", 1, "文件为空"),
        ("advisor all -d deep.json", 1, "128 层"),
        ("advisor all -d junk.db", 1, "不是 SQLite 数据库"),
        ("advisor all -d junk.digest", 1, "摘要已损坏"),
        ("advisor all -d slow --config shares.toml", 1, "占比须满足"),
        ("advisor all -d slow --config chain.toml", 1, "第 2 行有误：\"a > > b\" 不是有效的模式"),
        ("digest -d empty -o out", 1, "没有找到 profile"),
        ("flamegraph --perf-data notes.txt", 1, "折叠栈"),
        ("flamegraph --perf-data notes.txt --config perf.toml", 1, "threshold 为 7"),
        ("fusion-trace --debug-log notes.txt", 1, "没有计时记录"),
        ("simulator-insight report empty", 1, "没有找到仿真 dump"),
        ("record --recover empty", 1, "没有 spool 文件"),
        ("record --mspti-lib absent.so -- true", 1, "没有启动程序"),
    ]);
}

#[test]
fn requests_that_cannot_be_met() {
    assert_failures(&[
        ("advisor explain nothing", 2, "没有名为 \"nothing\" 的检查项"),
        ("advisor all -d slow --step 999", 1, "没有 step 999"),
        ("advisor all -d slow --step-kind decode", 1, "这不是推理服务的采集"),
        ("advisor all -d slow --fail-on low", 3, "的优先级为"),
        ("compare -d slow -bp fixed --max-regression 1%", 3, "--max-regression"),
        ("what-if -d slow --remove kernel:Absent", 2, "没有匹配到任何内容"),
        ("kernels -d slow --kernel Absent", 2, "没有与 Absent 匹配的 kernel"),
        ("cluster -d slow -m nothing", 2, "可用的模式"),
        ("export -d slow --data-type nothing", 2, "数据类型"),
        ("export -d slow --data-type hbm", 1, "没有 hbm 数据"),
        ("query -d slow 'DELETE FROM kernels'", 2, "只能读取"),
        ("query -d slow 'SELECT percentile(1, 500)'", 2, "0 到 100 之间"),
        ("query -d slow slowest nme=x", 2, "没有参数 \"nme\""),
        ("record", 2, "没有给出要采集的命令"),
    ]);
}

#[test]
fn the_systems_words_stay_inside_a_chinese_sentence() {
    let folder = inputs();
    for line in ["demo notes.txt", "man notes.txt"] {
        in_chinese(&folder, line).assert_fails(1, &["无法写入：", "os error", "建议：请选择可写"]);
    }
}

#[test]
fn an_error_that_becomes_a_warning_is_chinese_too() {
    let folder = inputs();
    let strict = in_chinese(&folder, "advisor all -d half --strict --json");
    strict.assert_fails(1, &["警告：", "文件为空；请从采集的机器上", "错误：--strict：结果不完整"]);
    assert_no_english(&strict.stderr);
    assert!(strict.stdout.contains("文件为空；请从采集的机器上"));
}

#[test]
fn an_agent_gets_the_cause_and_the_remedy_apart_in_both_languages() {
    let folder = inputs();
    for (locale, cause, remedy) in [("C", "is empty", "pass a"), ("zh_CN", "目录为空", "请指定")]
    {
        let mut command = msprof_analyze();
        command.env("LC_ALL", locale).env("MSPROF_ANALYZE_LOG_FILE", "log").current_dir(&folder);
        let failed = Run::of(command.args(["advisor", "all", "-d", "empty", "--agent"]));
        let line: serde_json::Value = serde_json::from_str(&failed.stdout).unwrap();
        assert!(line["message"]["err"].as_str().unwrap().ends_with(cause), "{line}");
        assert!(line["suggestion"].as_str().unwrap().starts_with(remedy), "{line}");
    }
}
