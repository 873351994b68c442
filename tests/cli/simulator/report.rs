//! The analyses and the advice, on kernels whose figures are known beforehand.

use serde_json::{Value, json};

use super::kernel::{ADD_TICKS, Kernel, LOAD_TICKS, STORE_TICKS};
use super::{ONE_TILE, Sandbox, columns, finding};

#[test]
fn one_tile_is_bound_by_its_load_with_no_overlap() {
    let report = Sandbox::with_dump(ONE_TILE).json("report dump");
    let (core, detail) = (&report["cores"][0], &report["details"][0]);
    assert_eq!((&report["schema_version"], &report["partial"]), (&json!(1), &json!(false)));
    assert_eq!(report["kernel"]["span_ticks"], 606);
    assert_eq!(
        columns(&core["pipes"], &["pipe", "work_ticks", "stall_ticks", "idle_ticks"]),
        json!([["MTE2", 300, 0, 306], ["VECTOR", 100, 300, 206], ["MTE3", 200, 400, 6]])
    );
    assert_eq!(report["verdict"]["bound"], "MTE2");
    assert_eq!(format!("{:.3}", report["verdict"]["utilization"].as_f64().unwrap()), "0.495");
    assert_eq!(core["overlap"]["ratio"], 0.0);
    assert_eq!(
        columns(
            &detail["flag_stalls"],
            &["producer", "consumer", "slot", "stall_ticks", "blame/mnemonic"]
        ),
        json!([["VECTOR", "MTE3", 1, 400, "VADD"], ["MTE2", "VECTOR", 0, 300, "MOV_OUT_TO_UB"]])
    );
    assert_eq!(
        columns(&detail["critical_path"], &["pipe", "ticks"]),
        json!([["MTE2", 301], ["MTE3", 202], ["VECTOR", 103]])
    );
    assert_eq!(
        columns(&detail["transfers"], &["pipe", "bytes", "sizes/0/up_to_bytes"]),
        json!([["MTE2", 8192, 8192], ["MTE3", 8192, 8192]])
    );
    let advice = finding(&report, "double_buffering").unwrap();
    assert_eq!((&advice["saving_ticks"], &advice["saving_max_ticks"]), (&Value::Null, &json!(306)));
}

#[test]
fn double_buffering_saves_what_the_advice_promised() {
    const TILES: u64 = 20;
    let sandbox = Sandbox::new();
    for (folder, buffers) in [("single", 1), ("double", 2)] {
        Kernel { tiles: TILES, buffers }.write(&sandbox.path(folder), "core0.veccore0").unwrap();
    }
    let before = sandbox.json("report single");
    let work = [("MTE2", 2 * LOAD_TICKS), ("VECTOR", ADD_TICKS), ("MTE3", STORE_TICKS)];
    let pipes = columns(&before["cores"][0]["pipes"], &["pipe", "work_ticks"]);
    assert_eq!(
        json!(pipes.as_array().unwrap()[2..]),
        json!(work.map(|(pipe, t)| (pipe, t * TILES)))
    );
    assert_eq!(before["findings"][0]["check"], "double_buffering");
    let promised = before["findings"][0]["saving_ticks"].as_f64().unwrap();

    let after = sandbox.json("report double --baseline single");
    assert_eq!(finding(&after, "double_buffering"), None);
    let comparison = &after["comparison"];
    assert_eq!(comparison["verdict"], "faster");
    let [base, new] =
        ["base_span_ticks", "span_ticks"].map(|key| comparison[key].as_f64().unwrap());
    assert!(((base - new) / promised - 1.0).abs() < 0.05, "{base} - {new} against {promised}");
    assert_eq!(sandbox.json("report single --baseline double")["comparison"]["verdict"], "slower");

    sandbox.json("export single -o exported");
    assert_eq!(
        sandbox.json("report single --baseline exported")["comparison"]["verdict"],
        "unchanged"
    );
}

#[test]
fn a_finding_that_several_cores_share_is_told_once_and_names_them() {
    let sandbox = Sandbox::new();
    for (core, tiles) in [("core0.veccore0", 20), ("core0.cubecore0", 12)] {
        Kernel { tiles, buffers: 1 }.write(&sandbox.path("dump"), core).unwrap();
    }
    let report = sandbox.json("report dump");
    let findings = report["findings"].as_array().unwrap();
    for check in ["double_buffering", "bounding_pipe"] {
        assert_eq!(findings.iter().filter(|it| it["check"] == check).count(), 1, "{check}");
    }
    assert_eq!(findings[0]["cores"], json!(["core0.veccore0", "core0.cubecore0"]));
    let text = sandbox.run(["report", "dump"]).stdout;
    assert!(text.contains("core0.veccore0, and likewise core0.cubecore0"), "{text}");
}

#[test]
fn imbalance_is_judged_among_cores_of_one_kind() {
    let sandbox = Sandbox::new();
    for (core, end) in
        [("0.veccore0", 100), ("0.veccore1", 100), ("1.veccore0", 400), ("0.cubecore0", 350)]
    {
        sandbox.logs(&format!("dump/core{core}"), &format!("0 {end} SCALAR LD"));
    }
    let report = sandbox.json("report dump");
    assert_eq!(report["kernel"]["last_core"], "core1.veccore0");
    assert_eq!(
        columns(&report["kernel"]["imbalance"], &["kind", "ratio"]),
        json!([["cube", 1.0], ["vector", 2.0]])
    );
    assert_eq!(finding(&report, "imbalance").unwrap()["saving_ticks"], 200);
}

#[test]
fn a_wait_for_the_cube_is_blamed_on_its_instruction() {
    let sandbox = Sandbox::with_dump("1 502 FC WAIT_FLAG_DEVI  UIMM:0x3,\n503 600 VEC VADD");
    let cube =
        "0 400 CUBE MMAD\n400 500 FIXP FIX_L0C_TO_DST\n2 501 FIXP SET_CROSS_CORE  XT:X1=0x321,";
    sandbox.logs("dump/core0.cubecore0", cube);
    let report = sandbox.json("report dump");
    assert_eq!(
        (&report["verdict"]["bound"], &report["verdict"]["core"]),
        (&json!("CUBE"), &json!("core0.cubecore0"))
    );
    assert_eq!(
        columns(
            &report["details"][1]["flag_stalls"],
            &["producer", "stall_ticks", "blame/mnemonic"]
        ),
        json!([["core0.cubecore0 FIXP", 501, "FIX_L0C_TO_DST"]])
    );
}

#[test]
fn a_wait_that_never_ends_is_a_likely_deadlock() {
    let hang = "707 - VEC WAIT_FLAG  PIPE:MTE3, TRIGGER PIPE:VEC, FLAG ID:5,";
    let report = Sandbox::with_dump(&format!("{ONE_TILE}\n{hang}")).json("report dump");
    assert_eq!((&report["verdict"]["deadlock"], &report["partial"]), (&json!(true), &json!(true)));
    assert_eq!(report["findings"][0]["check"], "deadlock");
    let fields = ["state", "producer", "slot", "pc", "tick"];
    assert_eq!(
        columns(&report["unmatched_flags"], &fields),
        json!([["blocked", "MTE3", 5, "0x101c", 707]])
    );

    let passed = Sandbox::with_dump(&format!("{ONE_TILE}\n{}", hang.replace('-', "708")))
        .json("report dump");
    assert_eq!(passed["verdict"]["deadlock"], false);
    assert!(finding(&passed, "unmatched_wait").is_some());
}

#[test]
fn barriers_small_transfers_and_cache_misses_are_priced() {
    let sandbox = Sandbox::with_dump(
        "0 10 SCALAR ADD
         10 310 MTE2 MOV_OUT_TO_UB  XM:X1=0x10010,
         11 311 ALL BAR  PIPE:ALL
         311 320 SCALAR ADD
         900 1000 SCALAR ADD",
    );
    let status = |report: &Value| columns(&report["checks"], &["check", "status"])[7].clone();
    assert_eq!(status(&sandbox.json("report dump")), json!(["icache_miss", "skipped"]));
    let miss = "[info] 321: icache read address is 0x1010, size is 0x80, status is MISS\n";
    sandbox.write("dump/core0.veccore0.ifu.icache_log.dump", miss);
    let report = sandbox.json("report dump");
    for (check, ticks) in [("full_barrier", 300), ("small_transfers", 300), ("icache_miss", 580)] {
        assert_eq!(finding(&report, check).unwrap()["saving_max_ticks"], ticks, "{check}");
    }
}

#[test]
fn a_mark_restricts_the_report_to_its_window() {
    let marks = "349 350 SCALAR MOV_SPR_XN  SPR:LPCNT, XN:X6=0x80000002,
                 549 550 SCALAR MOV_SPR_XN  SPR:LPCNT, XN:X6=0xc0000002,";
    let sandbox = Sandbox::with_dump(&format!("{ONE_TILE}\n{marks}"));
    let report = sandbox.json("report dump --mark 2");
    assert_eq!(
        columns(&report["cores"][0]["pipes"], &["pipe", "work_ticks", "stall_ticks"]),
        json!([["MTE2", 50, 0], ["VECTOR", 100, 52], ["MTE3", 44, 155]])
    );
    sandbox.run(["report", "dump", "--mark", "2:2"]).assert_fails(1, &["no pass 2", "2:1 to 2:1"]);
}

#[test]
fn terminal_and_page_speak_both_languages_and_keep_text_as_text() {
    let sandbox = Sandbox::new();
    sandbox.logs("<b>dump/core0.veccore0", ONE_TILE);
    for (language, verdict) in [("en", "MTE2 (loads from global memory)"), ("cn", "瓶颈是 MTE2")]
    {
        let run = sandbox.run(["report", "<b>dump", "-o", "out", "-l", language]);
        assert!(
            run.stdout.starts_with(verdict) && run.stdout.contains("InitBuffer"),
            "{}",
            run.stdout
        );
        let page = sandbox.read("out/simulator_insight.html");
        assert!(
            page.contains(verdict)
                && page.contains(r#"class="timeline""#)
                && page.contains("&#60;b&#62;dump")
        );
        assert!(!page.contains("<b>") && !page.contains("http:") && !page.contains("https:"));
    }
}

#[test]
fn waiting_for_the_first_tile_is_the_ramp_and_no_flag_stall() {
    let wait = "VEC WAIT_FLAG  PIPE:MTE2, TRIGGER PIPE:VEC, FLAG ID:0,";
    let lines = format!("0 100 MTE2 MOV\n100 400 MTE2 MOV\n0 100 {wait}\n100 700 VEC VADD");
    let report = Sandbox::with_dump(&lines).json("report dump");
    assert_eq!(finding(&report, "ramp").unwrap()["saving_max_ticks"], 100);
    assert_eq!(finding(&report, "flag_stall"), None);

    let again = format!("{lines}\n101 900 {wait}\n900 1000 VEC VADD");
    let report = Sandbox::with_dump(&again).json("report dump");
    assert_eq!(finding(&report, "flag_stall").unwrap()["saving_max_ticks"], 200);
}
