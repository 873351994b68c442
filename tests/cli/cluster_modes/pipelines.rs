//! `pp_chart`, `p2p_pairing` and `mstx2commop`.

use std::collections::BTreeMap;
use std::path::Path;

use tempfile::TempDir;

use super::capture::ORIGIN;
use super::{jobs, rows};
use crate::cluster_support::{cluster, recipe, table_rows};
use crate::support::reference;

const CHART: [&str; 2] = ["-m", "pp_chart"];
const PAIRING: [&str; 2] = ["-m", "p2p_pairing"];
const RANK_0: &str = "rank0_ascend_pt/ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler_0.db";

/// The one column that a query gives in the copy of rank 0's database.
fn in_copy(output: &TempDir, folder: &str, sql: &str) -> Vec<String> {
    let path = output.path().join("cluster_analysis_output").join(folder).join(RANK_0);
    let connection = rusqlite::Connection::open(path).unwrap();
    let mut statement = connection.prepare(sql).unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

fn contents(folder: &Path) -> BTreeMap<std::path::PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    files.filter_map(|path| Some((path.clone(), std::fs::read(path).ok()?))).collect()
}

#[test]
fn passes_and_transfer_ids_go_into_a_copy_and_the_input_stays_as_it_was() {
    let [job, _] = jobs::pipeline(false);
    let before = contents(job.path());
    let (run, output) = cluster(job.path(), &CHART);
    assert!(
        run.stdout.contains("F0 F1 B0 B1\n") && run.stdout.contains("F0 B0 F1 B1\n"),
        "{}",
        run.stdout
    );
    let passes = format!(
        "SELECT name || ' ' || type || ' ' || ((startNs - {ORIGIN}) / 1000) || ' ' || (endNs - startNs) FROM StepTaskInfo"
    );
    assert_eq!(
        in_copy(&output, "PPChart", &passes)[..5],
        [
            "FP 0 3100 200000",
            "FP 0 3400 200000",
            "BP 1 4100 300000",
            "BP 1 4700 300000",
            "FP 0 6100 200000"
        ]
    );
    assert_eq!(
        in_copy(&output, "PPChart", "SELECT opConnectionId FROM COMMUNICATION_OP").join(" "),
        "612_0_1_0 612_0_1_1 612_1_0_0 612_1_0_1 612_0_1_2 612_0_1_3 612_1_0_2 612_1_0_3"
    );
    assert_eq!(contents(job.path()), before);
}

/// The Python tool lists the passes of every step.
#[test]
fn one_step_of_the_chart_can_be_chosen() {
    let flags = [&CHART[..], &["--step_id", "2", "--rank_list", "1"]].concat();
    assert_eq!(
        rows(&jobs::pipeline(false), &flags, "StepTaskInfo", "stage step name microBatch source"),
        ["1 2 FP 0 mstx", "1 2 BP 0 mstx", "1 2 FP 1 mstx", "1 2 BP 1 mstx"]
    );
}

#[test]
fn dual_pipe_passes_are_named_by_the_schedule() {
    let named = rows(&jobs::dual_pipe([18, 13]), &CHART, "StepTaskInfo", "name type");
    assert_eq!(
        named[..18].join(", "),
        "0 0, 1 0, 2 1, 4 1, logits 2, 4b 2, 4w 2, 5 2, logits 3, 3F+5B 3, 6F+0B 3, logits 4, 6B 4, 7F+1B 4, logits 5, 7B 5, 2B 6, 3B 6"
    );
    assert_eq!(
        named[18..].join(", "),
        "0 1, 4 1, 1 1, 5 1, 2F 3, 4B 3, 6F+0B 3, 3F+5B 3, 7F+1B 3, 6B 5, 2B 5, 7B 6, 3B 6"
    );
    let (run, _) = cluster(jobs::dual_pipe([17, 13])[0].path(), &CHART);
    assert!(run.stderr.contains("rank 0 do not fit the DualPipeV"), "{}", run.stderr);
}

#[test]
fn marks_become_collectives_in_a_copy() {
    let job = jobs::pipeline(true);
    let (run, output) = cluster(job[0].path(), &["-m", "mstx2commop"]);
    assert_eq!(run.stderr, "");
    let text = |column| format!("(SELECT value FROM STRING_IDS WHERE id = {column}) || ' '");
    let texts = ["opName", "opType", "groupName"].map(text).join(" || ");
    let sql = format!(
        "SELECT {texts} || dataType || ' ' || count || ' ' || (endNs - startNs) FROM COMMUNICATION_OP"
    );
    let collectives = in_copy(&output, "Mstx2Commop", &sql);
    assert_eq!(collectives.len(), 8);
    assert_eq!(collectives[1], "HcclRecv__612_0_1 HcclRecv_ group_name_0 11 4096 80000");
    assert_eq!(collectives[6], "HcclSend__612_3_1 HcclSend_ group_name_0 11 4096 80000");
    assert_eq!(
        rows(&job, &["-m", "mstx2commop"], "MstxCommunicationOp", "opName startNs").len(),
        16
    );

    let (run, _) = cluster(jobs::pipeline(false)[0].path(), &["-m", "mstx2commop"]);
    assert!(
        run.stdout.contains("nothing to rebuild") && !run.stdout.contains("Mstx2Commop"),
        "{}",
        run.stdout
    );
}

/// The Python tool pairs nothing without the tasks of level 1.
#[test]
fn marked_transfers_get_the_ids_of_recorded_ones() {
    let columns = "rankId startNs opConnectionId peerRankId";
    let [marked, recorded] =
        [true, false].map(|it| rows(&jobs::pipeline(it), &PAIRING, "P2PPairing", columns));
    assert_eq!(marked, recorded);
    assert_eq!(marked[8], format!("1 {} 612_0_1_0 0", ORIGIN + 3_310_000));
}

/// By what `SOURCES.md` says of the two jobs.
#[test]
fn real_transfers_find_their_partners() {
    let pairs = |job: &str| {
        let mut sides: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for line in recipe(&reference(job), &PAIRING, "P2PPairing", "opConnectionId rankId opName")
        {
            let (id, side) = line.split_once(' ').unwrap();
            sides.entry(id.into()).or_default().push(side.into());
        }
        Vec::from_iter(sides.into_values())
    };
    // 32 steps of 4 micro-batches cross 3 borders both ways, in 2 pipelines.
    let single = pairs("data/wild/pipeline-8rank");
    assert_eq!(single.len(), 32 * 4 * 3 * 2 * 2);
    assert!(
        single.iter().all(|it| it.len() == 2 && it[0].contains("send") != it[1].contains("send"))
    );
    let batches = pairs("data/wild/llm-train-4rank");
    assert_eq!(batches.len(), 6);
    assert_eq!(batches[1], ["0 hcom_batchSendRecv__128_4_1", "2 hcom_batchSendRecv__128_4_1"]);
}

/// By what `SOURCES.md` says of the job: 1F1B, with four micro-batches on four stages.
#[test]
fn passes_are_inferred_where_nothing_is_marked() {
    let (run, output) = cluster(&reference("data/wild/pipeline-8rank"), &CHART);
    let text = run.stdout.replace('\n', " ");
    assert!(
        text.contains("4 micro-batches on 4 captured stages") && text.contains("inferred"),
        "{text}"
    );
    assert!(
        text.contains("F0 F1 F2 B0 F3 B1 B2 B3") && text.contains("F0 B0 F1 B1 F2 B2 F3 B3"),
        "{text}"
    );
    assert_eq!(table_rows(&output, "StepTaskInfo").len(), 8 * 32 * 8);
}
