//! The tables and functions, on constructed jobs whose figures are known.

use serde_json::{Value, json};

use super::{answer, column, query, rows, training, written};
use crate::advisor_support::{contents, list, report};
use crate::cluster_support::traced;
use crate::support::{Run, msprof_analyze, shell};
use crate::synthetic::{Job, Kernel};

#[test]
fn a_kernel_has_its_operator_line_shapes_and_the_cause_of_the_gap_before_it() {
    let sql = "SELECT DISTINCT type, operator, line, shapes, flops, gap_cause, gap_us > 5000
               FROM kernels WHERE type = 'MatMulV2'";
    let flops = 2.0 * 64.0 * 32.0 * 16.0;
    assert_eq!(
        rows(training().path(), sql),
        json!([[
            "MatMulV2",
            "aten::mm",
            "src/train.py:20 train",
            "64,32;32,16",
            flops,
            "idle_dataloader",
            1
        ]])
    );
}

#[test]
fn medians_and_percentiles_interpolate_skip_null_and_work_over_windows() {
    let job = training();
    let sql =
        "SELECT median(duration_us), percentile(duration_us, 75), percentile(duration_us, 100),
               median(NULL), median(iif(duration_us < 5000, duration_us, NULL))
               FROM kernels WHERE type = 'MatMulV2'";
    assert_eq!(rows(job.path(), sql), json!([[2500.0, 4750.0, 10000.0, null, 2000.0]]));
    let sql = "SELECT median(duration_us) OVER (ORDER BY duration_us ROWS 1 PRECEDING)
               FROM kernels WHERE type = 'MatMulV2'";
    assert_eq!(rows(job.path(), sql), json!([[1000.0], [1500.0], [2500.0], [6500.0]]));
}

/// SQLite reports no read of a column that only such a join uses.
#[test]
fn tables_and_columns_are_filled_for_every_form_of_join() {
    let job = training();
    for from in [
        "kernels JOIN steps USING (rank, step)",
        "kernels NATURAL JOIN ranks",
        "kernels k JOIN host_events h ON h.profile = k.profile AND h.id = k.host_event",
        "kernels WHERE step IN (SELECT step FROM ledger)",
        "(WITH steps AS (SELECT 1 FROM KERNELS) SELECT * FROM steps)",
    ] {
        assert_eq!(
            rows(job.path(), &format!("SELECT count(*) FROM {from}")),
            json!([[12]]),
            "{from}"
        );
    }
}

#[test]
fn a_table_that_the_query_does_not_use_is_not_asked_of_the_capture() {
    let found = answer(training().path(), &["SELECT count(*) AS memory FROM kernels"]);
    assert_eq!((&found["rows"], &found["warnings"]), (&json!([[12]]), &json!([])));
}

#[test]
fn host_events_nest_and_their_self_times_add_up() {
    let sql = "SELECT count(*), sum(abs(duration_us - self_us -
                 (SELECT sum(duration_us) FROM host_events c WHERE c.parent = p.id)) < 0.001)
               FROM host_events p WHERE name GLOB 'ProfilerStep#*'";
    assert_eq!(rows(training().path(), sql), json!([[4, 4]]));
}

#[test]
fn memory_allocations_and_counters_are_listed() {
    let job = written(&Job::steps(1, |job, _| {
        job.clock(1800).allocate("aten::empty", 2.0, None);
        job.run("aten::add", &Kernel::vector("Add", 100.0).pipes(&[("aiv_vec", 0.25)]));
    }));
    let ask = |sql| rows(job.path(), sql);
    assert_eq!(
        ask("SELECT name, bytes, end_us FROM allocations"),
        json!([["aten::empty", 2 << 20, null]])
    );
    assert_eq!(ask("SELECT max(allocated_bytes) FROM memory"), json!([[2 << 20]]));
    let sql = "SELECT DISTINCT kernel, value FROM counters
               WHERE name IN ('aiv_vec_ratio', 'AI Core Freq (MHz)')";
    assert_eq!(ask(sql), json!([[0, 0.25], [null, 1800.0]]));
}

#[test]
fn ranks_share_one_clock_and_can_be_chosen() {
    let job = traced(3, 8_000.0, |job| _ = job.run("aten::sort", &Kernel::vector("Sort", 8_000.0)));
    let sql = "SELECT rank, count(*), sum(wait_us) > 20000 FROM collectives GROUP BY rank";
    assert_eq!(rows(job.path(), sql), json!([[0, 3, 1], [1, 3, 0], [2, 3, 1]]));
    assert_eq!(answer(job.path(), &[sql, "--rank", "1-2"])["rows"], json!([[1, 3, 0], [2, 3, 1]]));
    assert_eq!(rows(job.path(), "SELECT count(DISTINCT origin_us) FROM ranks"), json!([[1]]));
    query(job.path(), &[sql, "--rank", "7"]).assert_fails(2, &["rank 7", "0-2"]);

    let report = report(job.path());
    let findings = answer(job.path(), &["SELECT check_id, saving_us FROM findings"]);
    for (ours, theirs) in [("check_id", "check"), ("saving_us", "saving_us")] {
        let expected =
            Vec::from_iter(list(&report, "findings").iter().map(|it| it[theirs].clone()));
        assert_eq!(column(&findings, ours), expected);
    }
    let path = list(&report, "critical_path")
        .iter()
        .map(|it| json!([it["rank"], it["cause"], it["time_us"]]));
    assert_eq!(
        rows(job.path(), "SELECT rank, cause, time_us FROM critical_path"),
        Value::from_iter(path)
    );
}

#[test]
fn a_chosen_step_leaves_the_rows_of_the_others_out() {
    let job = training();
    let last =
        rows(job.path(), "SELECT step FROM kernels WHERE duration_us = 10000")[0][0].to_string();
    let sql = "SELECT count(*), sum(duration_us), (SELECT count(*) FROM steps) FROM kernels";
    assert_eq!(answer(job.path(), &[sql, "--step", &last])["rows"], json!([[3, 10200.0, 1]]));
}

#[test]
fn names_stay_text_in_every_format() {
    let job = training();
    let sql = "SELECT '=cmd|x' AS \"+a\", -1.5 AS b, NULL AS c, 'x' || char(27) || '[2J,\"y\"' AS d, 0.1 + 0.2 AS e";
    assert_eq!(
        query(job.path(), &[sql, "--csv"]).stdout,
        "'+a,b,c,d,e\n'=cmd|x,-1.5,,\"x\x1b[2J,\"\"y\"\"\",0.3\n"
    );
    assert_eq!(rows(job.path(), sql), json!([["=cmd|x", -1.5, null, "x\x1b[2J,\"y\"", 0.3]]));
    let shown = query(job.path(), &[sql]).stdout;
    assert!(shown.contains("x\u{fffd}[2J") && shown.contains("-1.500"), "{shown}");
}

#[test]
fn parameters_are_values_and_sql_may_come_from_standard_input() {
    let job = training();
    let sql = "SELECT count(*) FROM kernels WHERE type = :type AND duration_us > :least";
    assert_eq!(answer(job.path(), &[sql, "type=MatMulV2", "least=1500"])["rows"], json!([[3]]));
    assert_eq!(answer(job.path(), &[sql, "type=x' OR 1 --", "least=0"])["rows"], json!([[0]]));
    let mut piped = msprof_analyze();
    piped.args(["query", "-", "--csv", "-d"]).arg(job.path());
    piped.write_stdin("-- all of them\nSELECT count(*) AS n\nFROM kernels; -- done\n");
    assert_eq!(Run::of(&mut piped).stdout, "n\n12\n");
}

#[test]
fn an_endless_answer_is_streamed_and_ends_with_its_reader() {
    let job = training();
    let sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n";
    for format in ["", "--csv", "--json"] {
        let script =
            format!("set -o pipefail; msprof-analyze query -d . '{sql}' {format} | head -3");
        let run = Run::of(
            shell(&script).current_dir(job.path()).timeout(std::time::Duration::from_secs(120)),
        );
        assert_eq!((run.status, run.stdout.lines().count(), &*run.stderr), (0, 3, ""), "{format}");
    }
}

#[test]
fn a_query_can_write_nothing() {
    let job = training();
    query(job.path(), &["--save", job.path().join("all.db").to_str().unwrap()])
        .assert_fails(0, &[]);
    let before = contents(job.path());
    for sql in [
        "DELETE FROM kernels",
        "UPDATE kernels SET name = 'x' RETURNING name",
        "WITH x AS (SELECT 1) INSERT INTO steps (step) SELECT * FROM x",
        "DROP TABLE kernels",
        "CREATE TEMP TABLE t AS SELECT 1",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'copy.db'",
        "PRAGMA journal_mode = WAL",
        "BEGIN",
        "SELECT load_extension('x')",
        "SELECT 1; DELETE FROM kernels",
    ] {
        for input in ["worker_ascend_pt", "all.db"] {
            let run =
                Run::of(msprof_analyze().args(["query", "-d", input, sql]).current_dir(job.path()));
            run.assert_fails(2, &["can only read"]);
        }
    }
    assert!(contents(job.path()) == before);
}

#[test]
fn the_schema_describes_every_column_that_a_query_can_use() {
    let job = training();
    let sql = "SELECT t.name, c.name, c.type FROM sqlite_schema t, pragma_table_info(t.name) c";
    for language in ["en", "cn"] {
        let schema = answer(job.path(), &["--schema", "-l", language]);
        let described =
            list(&schema, "rows").iter().filter(|it| it[1].is_string() && it[3].is_string());
        assert_eq!(
            Value::from_iter(described.map(|it| json!([it[0], it[1], it[2]]))),
            rows(job.path(), sql)
        );
    }
    let text = Run::of(msprof_analyze().args(["query", "--schema"])).stdout;
    assert!(
        text.contains("micro_batch") && text.lines().all(|it| it.chars().count() <= 100),
        "{text}"
    );
}
