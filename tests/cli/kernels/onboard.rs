//! What `msprof op` writes on a device. The tables are constructed, with its columns.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{comparison, json, run, unwrapped};
use crate::advisor_support::{advisor, edit, list, put};
use crate::schemas::assert_valid;
use crate::support::{Run, msprof_analyze};

/// A vector kernel of 40 blocks. Each that works reads 4 MiB and writes 1 MiB.
#[derive(Clone, Copy)]
struct Launch {
    micros: f64,
    working_blocks: u32,
    /// Vector, scalar and load.
    ratios: [f64; 3],
    loads: u32,
    hits_in_100: u32,
    conflicts: f64,
}

const GOOD: Launch = Launch {
    micros: 200.0,
    working_blocks: 40,
    ratios: [0.3, 0.1, 0.9],
    loads: 256,
    hits_in_100: 20,
    conflicts: 0.01,
};

impl Launch {
    /// `suffix` follows each table's name.
    fn write(self, folder: &Path, suffix: &str) {
        let Self {
            micros, ratios: [vec, scalar, load], loads, hits_in_100: hits, conflicts, ..
        } = self;
        let basic = "Op Name,Op Type,Task Duration(us),Block Dim,Mix Block Dim,Device Id,Pid,Current Freq,Rated Freq,";
        let row = format!("scale_custom,vector,{micros},40,NA,0,77,1650,1650,");
        put(&folder.join(format!("OpBasicInfo{suffix}.csv")), format!("{basic}\n{row}\n"));
        let table = |name: &str, columns: &str, cells: String| {
            let mut text = format!("block_id,sub_block_id,aic_time(us),aiv_time(us),{columns},\n");
            for block in 0..40 {
                let zeros = vec!["0"; columns.split(',').count()].join(",");
                let (time, cells) = if block < self.working_blocks {
                    (micros - 2.0, &cells)
                } else {
                    (2.0, &zeros)
                };
                text += &format!("{block},vector0,NA,{time},{cells},\n");
            }
            put(&folder.join(format!("{name}{suffix}.csv")), text);
        };
        table(
            "PipeUtilization",
            "aiv_vec_ratio,aiv_scalar_ratio,aiv_mte2_ratio",
            format!("{vec},{scalar},{load}"),
        );
        let memory = "aiv_mte2_instructions,read_main_memory_datas(KB),write_main_memory_datas(KB),GM_to_UB_bw_usage_rate(%)";
        table("Memory", memory, format!("{loads},4096.0,1024.0,10.5"));
        let cache = "aiv_r0_read_cache_hit,aiv_r0_read_cache_miss_allocate,aiv_write_cache_hit,aiv_read_hit_rate(%)";
        table("L2Cache", cache, format!("{hits},{},900,{hits}", 100 - hits));
        table("ResourceConflictRatio", "aiv_vec_total_cflt_ratio", conflicts.to_string());
    }

    fn saved(self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        self.write(&folder.path().join("OPPROF_20260101000000_ABC"), "");
        folder
    }

    fn judged(self) -> Value {
        json(self.saved().path(), &[])["kernels"][0].take()
    }
}

/// Several launches of one run, as `--launch-count` saves them.
fn launches(times: &[f64]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (number, &micros) in times.iter().enumerate() {
        let home =
            folder.path().join(format!("OPPROF_20260101000000_ABC/device0/scale_custom/{number}"));
        Launch { micros, ..GOOD }.write(&home, &format!("_2026010100000{number:04}"));
    }
    folder
}

#[test]
fn a_good_kernel_has_its_measured_bandwidth_and_no_fault() {
    let report = json(GOOD.saved().path(), &[]);
    assert_valid("kernels", &report);
    let row = &report["kernels"][0];
    // 40 times 5 MiB in 200 µs.
    assert_eq!(
        [&row["limit"], &row["faults"], &row["gb_per_s"]],
        [&json!("memory"), &json!([]), &json!(1048.576)]
    );
    let board =
        ["imbalance", "bytes_per_load", "bandwidth_share", "l2_hit_share", "conflict_share"];
    assert_eq!(json!(board.map(|key| &row["board"][key])), json!([1.0, 16384.0, 0.105, 0.2, 0.01]));
}

#[test]
fn each_fault_that_the_cores_counters_show() {
    for (launch, limit, fault) in [
        (Launch { ratios: [0.02, 0.97, 0.05], ..GOOD }, "scalar", "scalar_bound"),
        (Launch { working_blocks: 20, ..GOOD }, "blocks", "imbalance"),
        (Launch { loads: 65_536, ..GOOD }, "memory", "small_transfers"),
        (Launch { hits_in_100: 97, ..GOOD }, "memory", "reloading"),
        (Launch { ratios: [0.9, 0.1, 0.3], conflicts: 0.4, ..GOOD }, "vector", "bank_conflicts"),
    ] {
        let row = launch.judged();
        assert_eq!([&row["limit"], &row["faults"]], [&json!(limit), &json!([fault])]);
    }
    let uneven = Launch { working_blocks: 20, ..GOOD }.judged();
    assert_eq!(
        [&uneven["board"]["imbalance"], &uneven["board"]["idle_blocks"]],
        [&json!(1.98), &json!(20)]
    );
}

#[test]
fn launches_of_one_run_are_calls_and_runs_stay_apart() {
    let base = launches(&[
        260.0, 200.0, 201.0, 199.0, 200.0, 200.5, 199.5, 200.0, 201.0, 199.0, 200.0, 200.0,
    ]);
    let row = &json(base.path(), &[])["kernels"][0];
    assert_eq!(
        json!([row["calls"], row["warm_up_calls"], row["median_us"]]),
        json!([12, 1, 200.0])
    );
    let new = launches(&[196.0, 197.0, 195.0, 196.0, 196.5, 195.5]);
    assert_eq!(comparison(new.path(), base.path())["verdict"], "faster");

    let rounds = tempfile::tempdir().unwrap();
    ["round_1", "round_2"].iter().for_each(|round| GOOD.write(&rounds.path().join(round), ""));
    let report = json(rounds.path(), &[]);
    assert_eq!(
        Vec::from_iter(list(&report, "kernels").iter().map(|it| &it["capture"])),
        ["round_1", "round_2"]
    );
    let one_table = json(&rounds.path().join("round_2/L2Cache.csv"), &[]);
    assert_eq!(one_table["kernels"][0]["limit"], "memory");
}

#[test]
fn missing_and_damaged_tables_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let (path, table) = (folder.path(), |name: &str| folder.path().join(format!("{name}.csv")));
    GOOD.write(path, "");
    std::fs::remove_file(table("PipeUtilization")).unwrap();
    put(&table("L2Cache"), "");
    edit(&table("Memory"), |text| text.replacen("4096.0", "#REF!", 1));
    let report = json(path, &[]);
    assert_eq!(
        [&report["kernels"][0]["limit"], &report["partial"]],
        [&json!("unknown"), &json!(true)]
    );
    assert!(
        report["missing"]
            .to_string()
            .contains("PipeUtilization.csv: run `msprof op` with --aic-metrics")
    );
    assert_eq!(report["kernels"][0]["gb_per_s"], Value::Null);
    run(path, &["--strict"]).assert_fails(1, &["L2Cache.csv", "empty", "Memory.csv", "line 2"]);
    edit(&table("OpBasicInfo"), |text| text.replace(",200,", ",soon,"));
    run(path, &[]).assert_fails(1, &["OpBasicInfo.csv", "line 2", "Task Duration"]);
    std::fs::remove_file(table("OpBasicInfo")).unwrap();
    run(path, &[]).assert_fails(1, &["no OpBasicInfo.csv"]);
}

#[test]
fn the_other_subcommands_know_it_and_point_to_kernels() {
    let folder = GOOD.saved();
    put(&folder.path().join("OPPROF_20260101000000_ABC/visualize_data.bin"), [0; 64]);
    let inspected = Run::of(msprof_analyze().args(["inspect", "-d"]).arg(folder.path()));
    let text = unwrapped(&inspected.stdout);
    assert!(inspected.status == 0 && text.contains("msprof op on a device, 1 kernel"), "{text}");
    assert!(text.contains("Next: msprof-analyze kernels -d"), "{text}");
    advisor(folder.path(), &[]).assert_fails(1, &["msprof op", "msprof-analyze kernels -d"]);
    Run::of(msprof_analyze().args(["simulator-insight", "report"]).arg(folder.path()))
        .assert_fails(1, &["msprof-analyze kernels -d"]);
}
