//! Full disks, overload, a `record` that is killed, and damaged spools. Every loss is reported.

use super::*;
use crate::advisor_support::{assert_partial, contents, report};
use crate::export_support::export;

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// The records in the result, after checking that the database has as many.
fn kept(trial: &Trial, process: &Value) -> u64 {
    let kept = count(&process["records"]["kernel"]) + count(&process["records"]["api"]);
    let query = "SELECT (SELECT count(*) FROM TASK) + (SELECT count(*) FROM CANN_API)";
    assert_eq!(rows(&trial.path(process["database"].as_str().unwrap()), query), [kept.to_string()]);
    kept
}

#[test]
fn a_full_disk_costs_records_that_are_counted_and_spares_the_workload() {
    let trial = Trial::new();
    let outcome = trial.outcome("", "disk-size 200000; device 0; burst 5000 3");
    let process = &outcome["processes"][0];
    let (kept, dropped) = (kept(&trial, process), count(&process["dropped"]));
    assert!(kept > 2000 && kept + dropped == 10_000, "{outcome:#}");
    let message = format!("dropped {dropped} records: writing failed with File too large");
    assert_partial(&outcome, &[&message]);
    assert_partial(&report(&trial.path("out")), &[&message]);
    export(&trial.path("out"), "--data_type op_summary --strict").assert_fails(1, &[&message]);
}

#[test]
fn a_disk_that_has_room_again_costs_nothing() {
    let trial = Trial::new();
    let script = "disk-size 1000; device 0; burst 5000 3; await go; disk-size 99999999; burst 5 3";
    let run = trial.start("", script);
    eventually(|| {
        trial.files("spool").iter().any(|it| it.metadata().is_ok_and(|it| it.len() == 1000))
    });
    trial.release("go");
    let run = run.finish();
    assert!(run.status == 0 && !run.stderr.contains("warning"), "{}", run.stderr);
    assert_eq!(trial.kernel_names().len(), 5005);
}

#[test]
fn a_disk_with_no_room_at_all_is_an_error_of_ours_and_not_of_the_workload() {
    let run = Trial::new().play("", "disk-size 0; device 0; burst 5 1; say done");
    run.assert_fails(1, &[".spool: the spool is empty", "free space", "No database was written"]);
    assert_eq!(run.stdout, "done\n");
}

#[test]
fn memory_stays_bounded_while_the_disk_is_full() {
    let trial = Trial::new();
    // 156 MB of records.
    let run = trial.play("--json", "usage; disk-size 100000; device 0; burst 1500000 3");
    let peak = run.stderr.lines().find_map(|line| line.strip_prefix("peak_kib ")).unwrap();
    assert!(peak.parse::<u32>().unwrap() < 110 << 10, "{peak} KiB");
    assert!(count(&run.json()["processes"][0]["dropped"]) > 1_000_000);
}

#[test]
fn a_backlog_inside_mspti_is_bounded_and_reported() {
    let trial = Trial::new().with("STAND_IN", "hoarding");
    let outcome = trial.outcome("", "disk-size 100000; device 0; burst 600000 3");
    assert_partial(&outcome, &["msPTI was denied", "record fewer kinds"]);
}

#[test]
fn records_that_mspti_cannot_step_over_or_time_are_reported_and_the_next_buffer_is_read() {
    let trial = Trial::new();
    let script = "device 0; api 3 before 1 2 3 4; unknown-kind; flush; api 3 after 5 6 3 5; flush
        kernel untimed KERNEL_AICORE 0 0 2 4";
    let outcome = trial.outcome("", script);
    assert_partial(&outcome, &["could not read 8 bytes"]);
    assert_partial(&outcome, &["left out 1 record with no time"]);
    assert_eq!(trial.rows("SELECT [name] FROM CANN_API"), ["before", "after"]);
}

#[test]
fn a_database_that_cannot_be_written_leaves_its_spool_for_another_try() {
    let trial = Trial::new();
    // Room for the library and for a spool of 210 KB, but not for its database.
    let script = "trap '' XFSZ; ulimit -S -f 440; exec \"$@\"";
    let mut command = trial.program("sh");
    command.args([
        "-c",
        script,
        "sh",
        env!("CARGO_BIN_EXE_msprof-analyze"),
        "record",
        "-o",
        "out",
        "--",
    ]);
    let run = finish(command.arg(&CANN.workload).arg("device 0; burst 2000 3"));
    run.assert_fails(1, &["msprof_", "are kept here", "record --recover"]);
    assert_eq!((trial.files("db").len(), trial.files("spool").len()), (0, 1));

    let outcome = trial.recover("out -o elsewhere").json();
    assert_clean(&outcome);
    assert_eq!(kept(&trial, &outcome["processes"][0]), 4000);
}

/// Kills `record` and lets its workload finish, with 6,000 records.
fn orphaned() -> Trial {
    let trial = Trial::new();
    let mut run =
        trial.start("", "device 0; burst 1000 3; say ready; await go; burst 2000 3; say done");
    assert_eq!(run.line(), "ready");
    run.signal(Signal::KILL);
    trial.release("go");
    assert_eq!(run.finish().stdout, "done\n");
    trial
}

#[test]
fn the_spools_of_a_killed_recorder_are_recovered_and_left_as_they_are() {
    let trial = orphaned();
    assert!(trial.files("db").is_empty());
    let spool = trial.files("spool").remove(0);
    let (folder, before) = (spool.parent().unwrap(), contents(spool.parent().unwrap()));
    for path in [&trial.path("out"), folder, &spool] {
        let outcome = trial.recover(path.to_str().unwrap()).json();
        assert_clean(&outcome);
        assert_eq!(kept(&trial, &outcome["processes"][0]), 6000);
        assert_eq!(trial.kernel_names().len(), 3000, "the one database is replaced");
    }
    assert_eq!(contents(folder), before);

    // Another process had the same id, on another host or in another run.
    let taken = trial.database();
    std::fs::write(&taken, "precious").unwrap();
    let outcome = trial.recover("out").json();
    assert!(outcome["processes"][0]["database"].as_str().unwrap().ends_with("_1.db"));
    assert_eq!(std::fs::read(taken).unwrap(), b"precious");
}

#[test]
fn a_cut_off_or_corrupt_spool_gives_the_rest_and_counts_the_loss() {
    let trial = orphaned();
    let whole = std::fs::read(trial.files("spool").remove(0)).unwrap();
    let recover = |bytes: &[u8]| {
        std::fs::write(trial.path("7.spool"), bytes).unwrap();
        trial.recover("7.spool")
    };
    let changed = |offset: usize| {
        let mut bytes = whole.clone();
        bytes[offset] ^= 2;
        bytes
    };
    for damaged in [whole[..whole.len() - 1].to_vec(), changed(150_000), changed(100)] {
        let outcome = recover(&damaged).json();
        let process = &outcome["processes"][0];
        let (kept, dropped) = (kept(&trial, process), count(&process["dropped"]));
        // A block holds 1,260 of these records.
        assert!((1..=1300).contains(&dropped) && kept + dropped == 6000, "{outcome:#}");
        assert_partial(&outcome, &["cut off or damaged"]);
    }
    assert_partial(&recover(&changed(20)).json(), &["head is damaged"]);
    recover(&changed(8)).assert_fails(1, &["7.spool", "version 3", "reads version 1"]);
    recover(b"name,time\n").assert_fails(1, &["7.spool", "not a spool"]);
    recover(&whole[..30]).assert_fails(1, &["7.spool", "empty"]);
    trial.recover("nowhere").assert_fails(1, &["nowhere"]);
    std::fs::create_dir(trial.path("empty")).unwrap();
    trial.recover("empty").assert_fails(1, &["empty: there are no spools"]);
}
