//! `digest`, and the reports made from its files.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::advisor_support::{
    TRACE, advisor, assert_partial, contents, edit, finding, list, put, report, without_commands,
};
use crate::cluster_support::{cluster, traced};
use crate::support::{Run, installed, msprof_analyze, reference};
use crate::synthetic::Kernel;

const BINARY: &str = env!("CARGO_BIN_EXE_msprof-analyze");

fn job(ranks: u32) -> TempDir {
    traced(ranks, 8_000.0, |job| _ = job.run("aten::sort", &Kernel::vector("Sort", 8_000.0)))
}

/// How many digests were written, kept and failed.
#[track_caller]
fn digest(input: &Path, output: &Path, flags: &[&str]) -> [usize; 3] {
    let mut command = msprof_analyze();
    command.args(["digest", "--json", "-d"]).arg(input).arg("-o").arg(output).args(flags);
    let tally = Run::of(&mut command).json();
    ["written", "kept", "failed"].map(|key| list(&tally, key).len())
}

#[test]
fn real_profiles_and_their_digests_give_the_same_results() {
    for name in ["pytorch/db/level1", "pytorch/text/level2", "wild/llm-train-4rank"] {
        let input = reference(&format!("data/{name}"));
        let digests = tempdir().unwrap();
        digest(&input, digests.path(), &[]);
        assert_eq!(report(digests.path()), report(&input));
        for mode in
            ["all", "compute_op_sum", "cann_api_sum", "free_analysis", "cluster_time_summary"]
        {
            let [direct, digested] = [&input, digests.path()].map(|path| {
                let (run, output) = cluster(path, &["-m", mode, "--export_type", "text"]);
                // `all` opens no timeline, so only a digest can tell it that one is damaged.
                let mut verdict = run.stdout.split("Written:").next().unwrap().replace('\n', " ");
                if mode == "all" {
                    verdict = verdict.replace(" The result is partial; see the warnings.", "");
                }
                (run.status, verdict, contents(output.path()))
            });
            assert!(
                direct == digested && (direct.0 == 0 || mode == "cann_api_sum"),
                "{name}: {mode}"
            );
        }
    }
}

#[test]
fn four_workers_under_mpirun_give_the_single_process_report() {
    let (job, digests) = (job(10), tempdir().unwrap());
    let mut mpirun = std::process::Command::new(installed(&["mpirun"]));
    mpirun.args(["--allow-run-as-root", "--oversubscribe", "-n", "4", BINARY]);
    mpirun
        .args(["digest", "-l", "en", "--shard", "auto", "-d"])
        .arg(job.path())
        .arg("-o")
        .arg(digests.path());
    let output = mpirun.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    for (shard, count) in [3, 3, 2, 2].into_iter().enumerate() {
        assert!(printed.contains(&format!("Shard {shard}/4: {count} written")), "{printed}");
    }
    let digested = report(digests.path());
    assert_eq!(finding(&digested, "slow_rank").unwrap()["rank"], 1);
    assert_eq!(digested, report(job.path()));
}

#[test]
fn a_killed_worker_is_noticed_and_a_rerun_loses_nothing() {
    let (job, digests) = (job(120), tempdir().unwrap());
    assert_eq!(digest(job.path(), digests.path(), &["--shard", "0/2"]), [60, 0, 0]);
    let mut worker = std::process::Command::new(BINARY);
    worker.args(["digest", "--shard", "1/2", "-d"]).arg(job.path()).arg("-o").arg(digests.path());
    let mut worker = worker.env("RAYON_NUM_THREADS", "1").stdout(Stdio::null()).spawn().unwrap();
    while !digests.path().join("rank1.digest").exists() && worker.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    worker.kill().unwrap();
    worker.wait().unwrap();
    // However far it came, it is as if it had not reached its last rank.
    _ = std::fs::remove_file(digests.path().join("rank119.digest"));
    assert_partial(&report(digests.path()), &["of 120 captures have a digest"]);

    let [written, kept, _] = digest(job.path(), digests.path(), &[]);
    assert!(written + kept == 120 && written > 0 && kept > 60);
    assert_eq!(report(digests.path()), report(job.path()));
}

#[test]
fn a_rerun_redoes_only_what_is_stale_or_damaged() {
    let (job, digests) = (job(5), tempdir().unwrap());
    let (input, output) = (job.path(), digests.path());
    assert_eq!(digest(input, output, &[]), [5, 0, 0]);
    assert_eq!(digest(input, output, &[]), [0, 5, 0]);

    let spoil = |name: &str, change: fn(&mut Vec<u8>)| {
        let mut bytes = std::fs::read(output.join(name)).unwrap();
        change(&mut bytes);
        put(&output.join(name), bytes);
    };
    spoil("rank0.digest", |bytes| bytes.truncate(bytes.len() - 9));
    spoil("rank2.digest", |bytes| *bytes.iter_mut().nth_back(200).unwrap() ^= 1);
    let damaged = report(output);
    assert_partial(&damaged, &["rank0.digest", "damaged", "digest` again"]);
    assert_partial(&damaged, &["rank2.digest", "damaged"]);
    assert_eq!(finding(&damaged, "slow_rank").unwrap()["rank"], 1);
    edit(&input.join("rank3_ascend_pt").join(TRACE), |trace| trace + "\n");
    assert_eq!(digest(input, output, &[]), [3, 2, 0]);
    assert_eq!(report(output), report(input));

    advisor(output, &["--step", "2"]).assert_fails(2, &["rank0.digest", "--step"]);
    assert_eq!(digest(input, output, &["--step", "2"]), [5, 0, 0]);
    assert_eq!(
        without_commands(advisor(output, &["--step", "2", "--json"]).json()),
        without_commands(advisor(input, &["--step", "2", "--json"]).json())
    );
}

#[test]
fn a_broken_rank_is_reported_as_from_the_profiles() {
    let (job, digests) = (job(4), tempdir().unwrap());
    let broken = job.path().join("rank2_ascend_pt/ASCEND_PROFILER_OUTPUT");
    contents(&broken).keys().for_each(|name| put(&broken.join(name), "?"));
    assert_eq!(digest(job.path(), digests.path(), &[]), [3, 0, 1]);
    let digested: Value = report(digests.path());
    assert_partial(&digested, &["rank2_ascend_pt"]);
    assert_eq!(digested, report(job.path()));
}

#[test]
fn a_later_version_and_a_shard_without_a_launcher_are_refused() {
    let folder = tempdir().unwrap();
    put(
        &folder.path().join("rank0.digest"),
        "{\"format\": \"msprof-analyze digest\", \"version\": 99}\n",
    );
    advisor(folder.path(), &[]).assert_fails(1, &["rank0.digest", "version 99"]);
    let mut command = msprof_analyze();
    command.env_clear().args(["digest", "--shard", "auto", "-d", ".", "-o", "."]);
    Run::of(&mut command).assert_fails(2, &["srun, mpirun or torchrun"]);
}

fn released_demo() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/digest-v1")
}

/// Later releases may add fields.
#[track_caller]
fn assert_includes(found: &Value, expected: &Value, place: &str) {
    match (found, expected) {
        (_, Value::Object(fields)) => fields.iter().for_each(|(key, field)| {
            assert_includes(&found[key], field, &format!("{place}.{key}"));
        }),
        (Value::Array(items), Value::Array(wanted)) if items.len() == wanted.len() => {
            items
                .iter()
                .zip(wanted)
                .for_each(|(item, wanted)| assert_includes(item, wanted, place));
        }
        _ => assert_eq!(found, expected, "{place}"),
    }
}

#[test]
fn a_digest_of_version_1_gives_the_report_of_the_release_that_wrote_it() {
    let expected = std::fs::read(released_demo().join("report.json")).unwrap();
    let expected: Value = serde_json::from_slice(&expected).unwrap();
    assert_includes(&report(&released_demo()), &expected, "report");
}

/// The figures are those that release `bd43f66` prints.
#[test]
fn released_digests_of_real_jobs_give_the_figures_of_that_release() {
    let cases = [
        (
            "llm-train-4rank",
            json!([810022.36, 809431.66, 809803.2, 810150.34]),
            21,
            [("fusible_ops", 83922.094), ("layout_conversion", 37112.36), ("packet_size", 20.243)],
        ),
        (
            "text-level1",
            json!([155985.8, 153888.39]),
            18,
            [("slow_rank", 95178.712), ("host_bound", 25367.053), ("byte_alignment", 5.454)],
        ),
    ];
    for (name, steps, findings, savings) in cases {
        let report = report(&reference(&format!("data/released/digest-1/{name}")));
        let found = list(&report, "profiles").iter().map(|profile| profile["step_us"].clone());
        assert_eq!(Value::from_iter(found), steps);
        assert_eq!(list(&report, "findings").len(), findings);
        for (check, saving) in savings {
            assert_eq!(finding(&report, check).unwrap()["saving_us"], saving, "{check}");
        }
        let priced = list(&report, "findings").iter().filter(|it| !it["saving_us"].is_null());
        assert!(priced.into_iter().all(|it| it["estimate"] == true) && report["replay"].is_null());
    }
}

#[test]
fn a_finding_of_a_check_that_this_program_lacks_is_kept() {
    let stored = std::fs::read(released_demo().join("rank0.digest")).unwrap();
    let (header, packed) = stored.split_at(stored.iter().position(|&b| b == b'\n').unwrap() + 1);
    let body = String::from_utf8(zstd::decode_all(packed).unwrap()).unwrap();
    let body = body.replace(r#""check":"dataloader""#, r#""check":"slow_input""#);
    let folder = tempdir().unwrap();
    let packed = zstd::encode_all(body.as_bytes(), 0).unwrap();
    put(&folder.path().join("rank0.digest"), [header, &packed].concat());
    let report = report(folder.path());
    assert_eq!(report["partial"], false);
    assert_eq!(finding(&report, "slow_input").unwrap()["saving_us"], 45_500.0);
}
