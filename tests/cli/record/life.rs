//! The ways in which processes begin and end. In none may the workload notice that it is recorded.

use serde_json::json;

use super::*;
use crate::advisor_support::{assert_partial, report};

/// The device holds back the last two of these until it is drained.
fn five_kernels() -> String {
    format!("device 0; {}", kernels("abcde"))
}

#[test]
fn the_stand_in_has_the_hazards_that_these_tests_are_about() {
    let trial = Trial::new().with("LD_LIBRARY_PATH", CANN.library.parent().unwrap().display());
    let alone = |script: &str| finish(trial.program(&CANN.workload).arg(script));
    let client = "client; device 0; burst 1 1";
    assert_eq!(alone(client).status, 0);
    assert_eq!(alone(&format!("flush-at-exit; {client}")).status, -1, "a flush at exit crashes");
    assert_eq!(alone(&format!("{client}; fork 1")).status, 90, "a forked child cannot exit");
    assert_eq!(alone("enable 2; enable 5; enable 13").stdout, "0\n6\n1\n");
}

#[test]
fn the_workload_keeps_its_streams_and_its_status() {
    let trial = Trial::new();
    std::fs::write(trial.path("input"), "in\n").unwrap();
    let script = format!("cat; echo err >&2; \"$WORKLOAD\" '{}; exit 42'", five_kernels());
    let mut command = trial.record("");
    command.args(["sh", "-c", &script]).stdin(std::fs::File::open(trial.path("input")).unwrap());
    let run = finish(&mut command);
    run.assert_fails(42, &["err\nWrote 1 database to out:", "advisor all -d out"]);
    assert_eq!(run.stdout, "in\n");
    assert_eq!(trial.kernel_names(), letters("abcde"));
}

#[test]
fn an_exit_from_any_thread_drains_the_device() {
    for ending in ["", "exit 0", "thread exit 0"] {
        let trial = Trial::new();
        let outcome = trial.outcome("--kinds kernel", &format!("{}; {ending}", five_kernels()));
        assert_clean(&outcome);
        assert_eq!(outcome["workload"], json!({"status": 0, "signal": null}));
        assert_eq!(trial.kernel_names(), letters("abcde"), "{ending}");
    }
}

#[test]
fn a_python_program_is_recorded_across_its_forks_and_subprocesses() {
    let program = "
import ctypes, multiprocessing, os, struct, subprocess, sys
cann = ctypes.CDLL(None)
cann.cann_text.restype = ctypes.c_uint64
cann.cann_set_device()
for start, name in enumerate([b'a', b'caf\\xe9', b'c'], 1):
    texts = cann.cann_text(b'KERNEL_AIVEC'), cann.cann_text(name)
    cann.cann_report_from_device(struct.pack('<IQQIIQQQ4x', 2, start, start + 1, 0, 0, start, *texts))
if os.fork() == 0:
    sys.exit(5)
assert os.waitstatus_to_exitcode(os.wait()[1]) == 5
with multiprocessing.get_context('fork').Pool(2) as pool:
    assert pool.map(abs, [-1, -2]) == [1, 2]
subprocess.run(['true'], check=True)
";
    let trial = Trial::new();
    assert_clean(&finish(trial.record("--json").args(["python3", "-c", program])).json());
    assert_eq!(trial.kernel_names(), ["a", "caf\u{FFFD}", "c"]);
}

#[test]
fn a_forked_child_exits_in_peace_and_repeats_nothing() {
    let trial = Trial::new();
    let script =
        format!("device 0; {}; fork 60; fork 60 fork 60; {}", kernels("abc"), kernels("de"));
    assert_clean(&trial.outcome("", &script));
    assert_eq!(trial.kernel_names(), letters("abcde"));
}

#[test]
fn a_forked_child_that_uses_the_device_is_reported_as_unrecorded() {
    let trial = Trial::new();
    let outcome = trial.outcome("", "fork 60 device 0; fork 60 burst 3 1");
    assert_partial(&outcome, &["not recorded", "forked without exec", "spawn"]);
    let warned = list(&outcome, "warnings").iter().filter(|it| it["damage"] == true).count();
    assert_eq!((warned, list(&outcome, "processes").len()), (2, 0));
}

#[test]
fn no_child_is_forked_while_our_flush_holds_the_lock_of_mspti() {
    let trial = Trial::new().with("STAND_IN", "slow");
    let forks = "fork 60 mark 1 1 5 in-child default; sleep 3;".repeat(25);
    trial.outcome("--interval 50", &format!("burst 3 1; {forks}"));
    assert_eq!(trial.kernel_names().len(), 3);
}

#[test]
fn a_program_that_replaces_itself_gets_a_second_database() {
    let trial = Trial::new();
    let second = format!("device 0; {}", kernels("xyz")).replace(';', ",");
    let run =
        trial.start("--live-json feed", &format!("{}; await go; exec {second}", five_kernels()));
    trial.await_kernels(3);
    trial.release("go");
    run.finish().assert_fails(0, &["no orderly end", "Wrote 2 databases"]);
    let mut names = Vec::from_iter(trial.files("db").iter().map(|it| rows(it, KERNEL_NAMES)));
    names.sort();
    assert_eq!(names, [letters("abc"), letters("xyz")]);
}

#[test]
fn the_workers_of_a_launcher_are_found_as_ranks() {
    let launchers = [
        "RANK=$rank LOCAL_RANK=0 SLURM_PROCID=0",
        "OMPI_COMM_WORLD_RANK=$rank RANK=0",
        "SLURM_PROCID=$rank",
    ];
    for variables in launchers {
        let trial = Trial::new();
        let worker = format!("{variables} \"$WORKLOAD\" \"device $rank; burst $((rank + 2)) 1\"");
        let script = format!("for rank in 1 0; do {worker} & done; wait");
        let outcome = trial.shell("--json", &script).json();
        assert_clean(&outcome);
        let ranks = list(&outcome, "processes")
            .iter()
            .map(|it| json!([it["rank"], it["records"]["kernel"]]));
        assert_eq!(Value::from_iter(ranks), json!([[0, 2], [1, 3]]), "{variables}");

        let report = report(&trial.path("out"));
        assert_eq!([0, 1].map(|rank| &profile_of(&report, rank)["kernels"]), [2, 3]);
        assert_eq!(report["profiles"][0]["rank"], 0, "listed by rank, not by process id");
    }
}

#[test]
fn a_sudden_end_keeps_what_was_flushed_and_says_so() {
    for (ending, status) in [("_exit 7", 7), ("raise 9", 137), ("raise 11", 139)] {
        let trial = Trial::new();
        let run =
            trial.start("--live-json feed", &format!("{}; await go; {ending}", five_kernels()));
        trial.await_kernels(3);
        trial.release("go");
        run.finish().assert_fails(status, &["no orderly end"]);
        assert_eq!(trial.kernel_names(), letters("abc"));
        let report = report(&trial.path("out"));
        assert_partial(&report, &["msprof_", "no orderly end"]);
        assert_eq!(report["profiles"][0]["kernels"], 3);
    }
}

#[test]
fn signals_reach_the_workload_and_no_thread_of_ours_takes_them() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::USR1] {
        let (trial, number) = (Trial::new(), signal.as_raw());
        // The signal is pending before the wait, so any thread that does not block it would die of it.
        let waits = format!("raise {number}; sigwait {number}; say ready; sigwait {number}");
        let mut run =
            trial.start("", &format!("block {number}; {}; {waits}; exit 3", five_kernels()));
        assert_eq!(run.line(), "ready");
        run.signal(signal);
        run.finish().assert_fails(3, &["Wrote 1 database"]);
        assert_eq!(trial.kernel_names(), letters("abcde"));
    }
}

#[test]
fn a_workload_that_dies_of_an_interrupt_still_gets_its_database() {
    let trial = Trial::new();
    let run = trial.start("--live-json feed", &format!("{}; await never", five_kernels()));
    trial.await_kernels(3);
    run.signal(Signal::INT);
    run.finish().assert_fails(130, &["no orderly end"]);
    assert_eq!(trial.kernel_names(), letters("abc"));
}

#[test]
fn ctrl_c_at_a_terminal_reaches_the_workload_once() {
    let terminal = "
import os, pty, sys
child, screen = pty.fork()
if child == 0:
    os.execv(sys.argv[1], sys.argv[1:])
shown = b''
while b'ready' not in shown:
    shown += os.read(screen, 100)
os.write(screen, b'\\x03')
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
";
    let trial = Trial::new();
    let script =
        format!("block 2; {}; say ready; sigwait 2; sleep 300; not-pending 2", five_kernels());
    let mut python = trial.program("python3");
    python.args([
        "-c",
        terminal,
        env!("CARGO_BIN_EXE_msprof-analyze"),
        "record",
        "-o",
        "out",
        "--",
    ]);
    assert_eq!(finish(python.arg(&CANN.workload).arg(script)).status, 0);
    assert_eq!(trial.kernel_names(), letters("abcde"));
}

#[test]
fn under_nohup_the_workload_still_ignores_a_hangup() {
    let trial = Trial::new();
    let mut nohup = trial.program("nohup");
    nohup.args([env!("CARGO_BIN_EXE_msprof-analyze"), "record", "-o", "out", "--"]);
    let run = finish(nohup.arg(&CANN.workload).arg("is-ignored 1; say so"));
    assert_eq!((run.status, run.stdout.as_str()), (0, "so\n"), "{}", run.stderr);
}

#[test]
fn an_exit_from_inside_mspti_does_not_hang() {
    let trial = Trial::new();
    let run =
        trial.start("--live-json feed", &format!("{}; await go; seize; exit 5", five_kernels()));
    trial.await_kernels(3);
    trial.release("go");
    run.finish().assert_fails(5, &["no orderly end"]);
    assert_eq!(trial.kernel_names(), letters("abc"));
}

#[test]
fn a_workload_that_reuses_every_descriptor_gets_none_of_our_bytes() {
    let trial = Trial::new();
    let script = format!("{}; await go; take-descriptors own; {}", five_kernels(), kernels("fg"));
    let run = trial.start("--live-json feed", &script);
    trial.await_kernels(3);
    trial.release("go");
    assert_eq!(run.finish().status, 0);
    assert_eq!(std::fs::read(trial.path("own")).unwrap(), b"");
    assert_eq!(trial.kernel_names(), letters("abcdefg"));
}

#[test]
fn a_process_that_outlives_the_command_keeps_its_spool() {
    let trial = Trial::new();
    let daemon = format!("\"$WORKLOAD\" '{}; await go'", five_kernels());
    let script =
        format!("({daemon}; touch ended) >log 2>&1 & until [ -s feed ]; do sleep 0.05; done");
    trial
        .shell("--live-json feed", &script)
        .assert_fails(0, &["outlives the command", "--recover"]);
    assert_eq!(trial.kernel_names(), letters("abc"));

    trial.release("go");
    eventually(|| trial.path("ended").exists());
    assert_eq!(std::fs::read_to_string(trial.path("log")).unwrap(), "", "the loader complains");
    assert_clean(&trial.recover("out").json());
    assert_eq!(trial.kernel_names(), letters("abcde"));
}
