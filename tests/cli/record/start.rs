//! Finding and trying msPTI. If that fails, the workload is not started and nothing is left behind.

use super::*;
use crate::harness::ignore;

#[track_caller]
fn assert_not_started(trial: &Trial, flags: &str, status: i32, words: &[&str]) {
    trial.shell(flags, "touch started").assert_fails(status, words);
    assert!(!trial.path("started").exists() && !trial.path("out").exists());
}

#[test]
fn without_cann_it_says_what_to_source() {
    let trial = Trial::new().with("ASCEND_HOME_PATH", "");
    assert_not_started(
        &trial,
        "--mspti_lib lost/libmspti.so",
        1,
        &["lost/libmspti.so", "set_env.sh"],
    );
}

#[test]
fn cann_in_no_usual_place_is_reported_as_not_found() {
    if Path::new("/usr/local/Ascend").exists() {
        ignore("this machine has CANN");
    }
    let trial = Trial::new().with("ASCEND_HOME_PATH", "");
    assert_not_started(
        &trial,
        "",
        1,
        &["libmspti.so: not found", "source /usr/local/Ascend/cann/set_env.sh"],
    );
}

#[test]
fn a_library_that_cannot_start_is_caught_in_a_throwaway_process() {
    let broken = Trial::new().with("STAND_IN", "broken");
    assert_not_started(
        &broken,
        "",
        1,
        &["lib64/libmspti.so", "SIGABRT", "libascend_hal.so", "set_env.sh"],
    );
    assert_not_started(
        &Trial::new().with("STAND_IN", "taken"),
        "",
        1,
        &["has a subscriber already"],
    );

    let trial = Trial::new();
    std::fs::write(trial.path("notes.txt"), "not a library").unwrap();
    assert_not_started(&trial, "--mspti-lib notes.txt", 1, &["notes.txt", "no msPTI functions"]);
}

#[test]
fn an_old_cann_records_what_it_can_and_says_so_before_the_workload_starts() {
    let trial = Trial::new().with("STAND_IN", "old");
    assert_not_started(
        &trial,
        "--kinds acl-api",
        1,
        &["refuses --kinds acl-api", "nothing to record"],
    );

    let script = format!("echo started >&2; \"$WORKLOAD\" 'device 0; {}'", kernels("ab"));
    let run = trial.shell("--kinds kernel,acl-api", &script);
    run.assert_fails(0, &["refuses --kinds acl-api (result 1", "too old to have it)\nstarted"]);
    assert_eq!(run.stderr.matches("warning").count(), 1, "{}", run.stderr);
    assert_eq!(trial.kernel_names(), letters("ab"));
}

#[test]
fn an_earlier_preload_stays_behind_ours_and_mspti() {
    let trial = Trial::new()
        .with("LD_PRELOAD", "libm.so.6 libdl.so.2")
        .with("ASCEND_HOME_PATH", "/nowhere")
        .with("LD_LIBRARY_PATH", format!("/nowhere::{}/lib64", CANN.home.display()));
    let script = "echo \"$LD_PRELOAD\"; stat -c %a \"$(dirname \"${LD_PRELOAD%%:*}\")\"";
    let run = trial.shell("", script);
    let end =
        format!("/libmsprof_record.so:{}:libm.so.6 libdl.so.2\n700\n", CANN.library.display());
    assert!(run.stdout.ends_with(&end), "{}", run.stdout);
    run.assert_fails(0, &["no kernel arrived", "No database was written"]);
}

#[test]
fn paths_that_the_loader_cannot_take_are_worked_around() {
    let trial = Trial::new();
    std::fs::create_dir(trial.path("my cann: 9")).unwrap();
    std::fs::copy(&CANN.library, trial.path("my cann: 9/tracing.so")).unwrap();
    let record = |trial: &Trial| {
        let mut command = trial.program(env!("CARGO_BIN_EXE_msprof-analyze"));
        command.args(["record", "-o", "out/a b:c", "--mspti-lib", "my cann: 9/tracing.so"]);
        // This kind works only if LD_PRELOAD has msPTI's usual name.
        finish(
            command.args(["--kinds", "memset", "--"]).arg(&CANN.workload).arg("memset 0 1 2 3 4 0"),
        )
    };
    record(&trial).assert_fails(0, &["advisor all -d 'out/a b:c'"]);
    assert_eq!(trial.rows("SELECT bytes FROM MSPTI_MEMSET"), ["3"]);
    assert_eq!(names_in(trial.folder.path()), ["my cann: 9", "out"]);

    let nowhere = trial.path("my cann: 9");
    record(&trial.with("TMPDIR", nowhere.display()))
        .assert_fails(1, &["from any folder", "set TMPDIR"]);
}

#[test]
fn an_earlier_recording_in_the_folder_is_kept_and_pointed_out() {
    let trial = Trial::new();
    assert_clean(&trial.outcome("", "burst 1 1"));
    trial.play("", "burst 1 1").assert_fails(0, &["out: it holds databases already"]);
    assert_eq!(trial.files("db").len(), 2);
}

#[test]
fn wrong_usage_is_explained() {
    let trial = Trial::new();
    finish(&mut trial.record("")).assert_fails(2, &["no command", "record -- python train.py"]);
    finish(trial.record("").arg("python train.py"))
        .assert_fails(1, &["python train.py: cannot start", "separate words"]);
    let cases = [
        ("--kinds kernels", "kernel, api"),
        ("--delay soon", "such as 500ms"),
        ("--delay=-1", "such as 500ms"),
        ("--duration 0", "would record nothing"),
        ("--kinds kernel --mstx-domain a", "add marker"),
        ("--recover out", "cannot be used with"),
    ];
    cases.iter().for_each(|(flags, words)| assert_not_started(&trial, flags, 2, &[words]));
    assert_not_started(&trial, "--live-json no/feed", 1, &["no/feed: cannot write"]);
}
