//! `query` beside DuckDB's `read_json`, on one trace: `cargo bench --bench query`.

mod support;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, from_value};
use support::{binary, grown, measure, print_header, print_row, python_environment, run, scratch};

/// A name, its calls and their time.
type Total = (String, f64, f64);

const RUNS: usize = 7;
const OURS: &str =
    "SELECT name, count(*), sum(duration_us) FROM kernels GROUP BY name ORDER BY name";

/// It is told the columns, which spares it the guessing of a schema. The last line is its own time,
/// without starting Python and loading the library.
const THEIRS: &str = r#"
import duckdb, json, sys, time
start = time.perf_counter()
rows = duckdb.execute("""
    SELECT name, count(*), sum(dur)
    FROM read_json(?, format = 'array', columns = {name: 'VARCHAR', dur: 'DOUBLE', args: 'STRUCT("Task Type" VARCHAR)'})
    WHERE args."Task Type" IN ('AI_CORE', 'AI_VECTOR_CORE', 'AI_CPU', 'MIX_AIC', 'MIX_AIV', 'DSA_SQE')
    GROUP BY name ORDER BY name""", [sys.argv[1]]).fetchall()
print(json.dumps({"rows": rows, "seconds": time.perf_counter() - start}))
"#;

fn main() -> Result<()> {
    let profile = grown("data/pytorch/text/level2/rank0_ascend_pt", &["--repeat", "49"])?;
    // Alone in its folder, so that both tools have only this file.
    let folder = tempfile::tempdir_in(scratch("")?)?;
    let trace = folder.path().join("trace_view.json");
    std::fs::copy(profile.join("ASCEND_PROFILER_OUTPUT/trace_view.json"), &trace)?;
    let (bin, version) = python_environment("duckdb", "duckdb==2.0.1")?;
    let query = |words: &[&str]| {
        let mut command = Command::new(binary());
        command.args(["query", "--json", "-d"]).arg(&trace).args(words);
        command
    };
    let mut duckdb = Command::new(bin.join("python"));
    duckdb.args(["-c", THEIRS]).arg(&trace);

    let answer = |command: &mut Command| anyhow::Ok(serde_json::from_str::<Value>(&run(command)?)?);
    let (found, expected) = (answer(&mut query(&[OURS]))?, answer(&mut duckdb)?);
    let [found, expected] =
        [found, expected].map(|mut it| from_value::<Vec<Total>>(it["rows"].take()));
    let (found, expected) = (found?, expected?);
    // The trace has digits finer than our nanoseconds.
    let is_alike =
        |(a, b): (&Total, &Total)| (&a.0, a.1) == (&b.0, b.1) && (a.2 - b.2).abs() <= 0.001 * a.1;
    let agree = found.len() == expected.len() && found.iter().zip(&expected).all(is_alike);
    ensure!(agree, "{found:?}\nagainst {expected:?}");

    print_header();
    let ours = measure(&mut query(&[OURS]), RUNS)?;
    print_row("totals by name, 100 MB trace", "msprof-analyze", &ours);
    let theirs = measure(&mut duckdb, RUNS)?;
    print_row("", &format!("DuckDB {version}"), &theirs);
    let own_time = |_| answer(&mut duckdb)?["seconds"].as_f64().context("DuckDB gave no time");
    let mut own_times = (0..RUNS).map(own_time).collect::<Result<Vec<f64>>>()?;
    own_times.sort_by(f64::total_cmp);
    let (whole, own) = (theirs.wall.div_duration_f64(ours.wall), own_times[RUNS / 2]);
    let bare = own / ours.wall.as_secs_f64();
    println!("{:34} {whole:.1} times faster; {bare:.1} against its query alone, {own:.3} s", "");

    let saved = folder.path().join("saved.db").display().to_string();
    for (work, words) in [
        ("window of 10 ms", &["window", "from=40ms", "to=50ms"][..]),
        ("slowest calls of a name", &["slowest", "name=*MatMul*"]),
        ("--save", &["--save", &saved]),
    ] {
        print_row(work, "msprof-analyze", &measure(&mut query(words), RUNS)?);
    }
    Ok(())
}
