//! What the vendor's short samples do not cover: layouts, rotation, names and A5 features.

use std::fs;

use serde_json::{Value, json};

use super::kernel::Kernel;
use super::{Block, ONE_TILE, Sandbox, columns, trace_events};

#[test]
fn rotated_logs_read_as_one() {
    let sandbox = Sandbox::new();
    Kernel { tiles: 12, buffers: 2 }.write(&sandbox.path("whole"), "core0.veccore0").unwrap();
    for (kind, parts) in [("instr", 12), ("instr_popped", 3)] {
        let log = sandbox.read(&format!("whole/core0.veccore0.{kind}_log.dump"));
        let lines = Vec::from_iter(log.split_inclusive('\n'));
        for (age, part) in lines.rchunks(lines.len().div_ceil(parts)).enumerate() {
            let number = if age == 0 { String::new() } else { format!(".{age}") };
            sandbox
                .write(&format!("rotated/core0.veccore0.{kind}_log{number}.dump"), part.concat());
        }
    }
    sandbox.json("export whole -o a");
    assert_eq!(sandbox.json("export rotated -o b")["partial"], false);
    assert_eq!(sandbox.read("a/simulator/trace.json"), sandbox.read("b/simulator/trace.json"));

    fs::remove_file(sandbox.path("rotated/core0.veccore0.instr_log.5.dump")).unwrap();
    let run = sandbox.run(["export", "rotated", "-o", "b", "--strict"]);
    run.assert_fails(1, &["1 log missing from a rotated series"]);
}

#[test]
fn cores_get_their_logical_names_unless_those_clash() {
    let sandbox = Sandbox::new();
    let reads = |block, sub| {
        format!(
            "1 2 SCALAR MOV_XD_SPR  XD:X5={sub}, SPR:SUBBLOCKID,
             3 4 SCALAR MOV_XD_SPR  XD:X4={block}, SPR:BLOCKID,"
        )
    };
    sandbox.logs("dump/core20.veccore0", &reads("0x10", "0x1"));
    sandbox.logs("dump/core21.veccore0", &reads("10", "1"));
    sandbox.logs("dump/core22.cubecore0", "3 4 SCALAR MOV_XD_SPR  XD:X4=0, SPR:BLOCKID,");
    sandbox.logs("dump/core23.veccore1", "3 4 SCALAR MOV_XD_SPR  XD:X4=0x5, SPR:BLOCKID,");
    sandbox.logs("dump/core24.veccore0", "");
    let names = |result: &Value| columns(&result["exports"][0]["cores"], &["core"]);
    let all = sandbox.json("export dump -o out");
    let expected =
        json!([["core0.cubecore0"], ["core16.veccore1"], ["core21.veccore0"], ["core23.veccore1"]]);
    assert_eq!((names(&all), &all["partial"]), (expected, &json!(false)));
    assert!(all["warnings"].to_string().contains("keep their physical name"));
    assert_eq!(
        names(&sandbox.json("export dump -o out --core_id 16")),
        json!([["core16.veccore1"]])
    );
    sandbox.run(["report", "dump", "--core-id", "20"]).assert_fails(1, &["core16.veccore1"]);
}

#[test]
fn a_dump_is_found_from_every_level() {
    let sandbox = Sandbox::new();
    let path = "runs/OPPROF_20260101000000_A/device0/tmp_dump/core0.veccore0.instr_log.dump";
    sandbox.logs(path.strip_suffix(".instr_log.dump").unwrap(), ONE_TILE);
    for level in std::path::Path::new(path).ancestors().take(5) {
        let result = sandbox.json(&format!("export {} -o out", level.display()));
        assert_eq!(result["exports"][0]["output"], "out/simulator");
        assert_eq!(result["exports"][0]["cores"][0]["instructions"], 7);
    }
}

#[test]
fn several_launches_are_exported_apart_and_reported_one_at_a_time() {
    let sandbox = Sandbox::new();
    for launch in ["add/0", "add/1", "mul/0"] {
        sandbox.logs(&format!("OPPROF_1/{launch}/dump/core0.veccore0"), ONE_TILE);
    }
    let outputs = columns(&sandbox.json("export OPPROF_1 -o OPPROF_1")["exports"], &["output"]);
    let expected =
        ["add/0", "add/1", "mul/0"].map(|launch| [format!("OPPROF_1/{launch}/simulator")]);
    assert_eq!(outputs, json!(expected));
    sandbox.run(["report", "OPPROF_1"]).assert_fails(1, &["3 runs", "OPPROF_1/add/1/dump"]);
    assert_eq!(sandbox.json("report OPPROF_1/mul")["format"], "dump");
}

#[test]
fn an_a5_has_json_details_warps_and_flows_between_sub_cores() {
    let sandbox = Sandbox::new();
    let cube = "10 30 SCALAR (ID: 000001) SET_INTRA_BLOCK  PIPE:FIXP, sync_id:17,";
    let vector = "5 31 SCALAR (ID: 000001) WAIT_INTRA_BLOCK  PIPE:VEC, sync_id:1,
                  40 44 RVECEX (ID: 000002) SIMT_IADD  [Rd:5|R],[warpId:59],[schId:3]
                  50 90 MTE3 (ID: 000003) MOV  DETAIL";
    sandbox.logs("dump/core0.cubecore0", cube);
    sandbox.logs("dump/core0.veccore1", vector);
    let completed = "dump/core0.veccore1.instr_log.dump";
    sandbox
        .write(completed, sandbox.read(completed).replace("DETAIL", r#"{"processed_bytes":96}"#));
    sandbox.json("export dump -o . --clock-mhz 1");

    let mut events = trace_events(&sandbox.path("simulator/trace.json"));
    assert!(events.iter().any(|e| e["tid"] == "WARP_59" && e["args"]["sort_index"] == 159));
    events.retain(|event| event["ph"] != "M");
    let expected = json!([
        ["X", "core0.cubecore0", "FIXP", 10.0],
        ["X", "core0.veccore1", "VECTOR", 5.0],
        ["X", "core0.veccore1", "WARP_59", 40.0],
        ["X", "core0.veccore1", "MTE3", 50.0],
        ["s", "core0.cubecore0", "FIXP", 30.0],
        ["t", "core0.veccore1", "VECTOR", 31.0],
    ]);
    assert_eq!(columns(&json!(events), &["ph", "pid", "tid", "ts"]), expected);
    assert_eq!(
        (&events[3]["args"]["process_bytes"], &events[4]["id"]),
        (&json!("96"), &json!("intra_0"))
    );
    let table = sandbox.read("simulator/core0.veccore1/core0.veccore1_instr_exe.csv");
    assert!(
        table.contains(r#"MOV,4104,MTE3,1,40,40.000000,"{""processed_bytes"":96}""#),
        "{table}"
    );
}

#[test]
fn late_ticks_stay_exact_and_large_sums_saturate() {
    let sandbox = Sandbox::with_dump("3000000001 6000000001 VEC VADD");
    sandbox.json("export dump -o . --clock-mhz 1000");
    let events = trace_events(&sandbox.path("simulator/trace.json"));
    assert_eq!(events.last().unwrap()["ts"], 3_000_000.001);
    let table = Block::all(&sandbox.path("simulator/visualize_data.bin"))[1].json();
    assert_eq!(table["Instructions"][0]["Cycles"], json!([i32::MAX]));
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let sandbox = Sandbox::new();
    for core in 0..5 {
        let kernel = Kernel { tiles: 3 + core, buffers: 2 };
        kernel.write(&sandbox.path("dump"), &format!("core{core}.veccore0")).unwrap();
    }
    let outputs = ["1", "4"].map(|threads| {
        let run = |command| {
            let arguments = [command, "dump", "-o", "out", "--json"];
            sandbox.command().env("RAYON_NUM_THREADS", threads).args(arguments).unwrap().stdout
        };
        (
            run("export"),
            run("report"),
            fs::read(sandbox.path("out/simulator/visualize_data.bin")).unwrap(),
        )
    });
    assert!(outputs[0] == outputs[1]);
}
