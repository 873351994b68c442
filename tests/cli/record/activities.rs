//! Each kind of record, from the workload to its table.

use serde_json::json;

use super::*;

#[test]
fn kernels_come_with_their_core_their_operator_and_their_launch() {
    let trial = Trial::new();
    let script = "device 3; api 3 launch 900 950 41 1
        kernel aclnnMm_MatMulCommon_MatMulV2 KERNEL_AICORE 1000 1500 2 1
        kernel trans_TransData_0 KERNEL_AIVEC 2000 2100 4 2
        kernel Unique KERNEL_AICPU 3000 2990 0xFFFFFFFF 0
        kernel NULL KERNEL_MIX_AIV 4000 4001 2 4
        kernel x')--\x1b[2J KERNEL_FUSION 5000 5001 2 5";
    let outcome = trial.outcome("", script);
    assert_clean(&outcome);
    let process = &outcome["processes"][0];
    assert_eq!(process["records"], json!({"kernel": 5, "api": 1}));
    let pid = &process["pid"];
    assert_eq!(process["database"], format!("out/msprof_{pid}.db"));
    assert_eq!(names_in(&trial.path("out")), [format!("msprof_{pid}.db")]);

    let query = "SELECT [name], [opType], [info.taskType], [inputShapes], startNs, endNs, deviceId, \
        streamId, connectionId FROM COMPUTE_TASK_INFO info JOIN TASK USING (globalTaskId)";
    let expected = [
        "aclnnMm_MatMulCommon_MatMulV2|MatMulV2|AI_CORE|N/A|1000|1500|3|2|1",
        "trans_TransData_0|trans_TransData_0|AI_VECTOR_CORE|N/A|2000|2100|3|4|2",
        "Unique|Unique|AI_CPU|N/A|3000|3000|3|NULL|NULL",
        "||MIX_AIV|N/A|4000|4001|3|2|4",
        "x')--\x1b[2J|x')--\x1b[2J|FUSION|N/A|5000|5001|3|2|5",
    ];
    assert_eq!(trial.rows(query), expected);
    let query =
        "SELECT [name], type, globalTid >> 32, globalTid & 0xFFFF, connectionId FROM CANN_API";
    assert_eq!(trial.rows(query), [format!("launch|10000|{pid}|41|1")]);
    let about =
        trial.rows("SELECT value FROM META_DATA WHERE name IN ('PRODUCER', 'MSPTI_VERSION')");
    assert_eq!(about, [concat!("msprof-analyze ", env!("CARGO_PKG_VERSION"), " record"), "1"]);
}

const OPT_IN: &str = "device 1; push 2 77; api 10 aclnnMm 10 19 5 6; push 3 0xFFFFFFFFFFFFFFFF
    api 12 KernelLaunch 11 12 5 7; pop 3; pop 2; api 11 MatMul 13 14 5 8; api 3 MatMul 13 14 5 8
    memory 0 20 21 0x12C000000000 4096 9; memory 1 22 23 0x12C000000000 4096 10
    memset 255 30 31 512 11 1; memcpy 2 40 41 1024 12 0
    hccl HcclAllReduce dp 50 60 12.5; collective hcom_allReduce_ dp 50 60 4 31 13 RING";

#[test]
fn every_other_kind_has_its_table() {
    let kinds = "acl_api,runtime-api,api,node-api,memory,memset,memcpy,external_correlation,hccl,communication";
    // A later CANN may lengthen its records.
    for mode in ["", "grown"] {
        let trial = Trial::new().with("STAND_IN", mode);
        assert_clean(&trial.outcome(&format!("--kinds {kinds}"), OPT_IN));
        let calls = ["aclnnMm|20000|6", "KernelLaunch|5000|7", "MatMul|10000|8"];
        assert_eq!(trial.rows("SELECT [name], type, connectionId FROM CANN_API"), calls);
        let memory = [
            "20|21|1|NULL|9|4096|allocate|device|20615843020800",
            "22|23|1|NULL|10|4096|release|device|20615843020800",
        ];
        assert_eq!(trial.rows("SELECT * FROM MSPTI_MEMORY"), memory);
        assert_eq!(trial.rows("SELECT * FROM MSPTI_MEMSET"), ["30|31|1|3|11|512|255|1"]);
        assert_eq!(
            trial.rows("SELECT * FROM MSPTI_MEMCPY"),
            ["40|41|1|3|12|1024|host_to_device|0"]
        );
        let external = ["custom0|77|6", "custom0|77|7", "custom1|-1|7"];
        assert_eq!(trial.rows("SELECT * FROM MSPTI_EXTERNAL_CORRELATION"), external);
        let query =
            "SELECT startNs, endNs, [name], [groupName], gigabytesPerSecond FROM MSPTI_HCCL";
        assert_eq!(trial.rows(query), ["50|60|HcclAllReduce|dp|12.5"]);
        let query = "SELECT [opType], [algType], name, count, connectionId, deviceId \
            FROM COMMUNICATION_OP JOIN ENUM_HCCL_DATA_TYPE types ON types.id = dataType";
        assert_eq!(trial.rows(query), ["hcom_allReduce_|RING|FP32|31|13|1"]);
    }
}

#[test]
fn other_kinds_are_off_unless_asked_for() {
    let outcome = Trial::new().outcome("", OPT_IN);
    assert_eq!(outcome["processes"][0]["records"], json!({"api": 1, "communication": 1}));
}

#[test]
fn collectives_are_named_in_start_order_and_hccl_records_can_stand_in() {
    // The vendor's tables call `group_name_0` 5862276093215481612.
    let expected =
        ["hcom_allReduce__612_0_1|10", "hcom_allReduce__612_1_1|30", "hcom_send__612_0_1|50"];
    let script = "device 0
        collective hcom_allReduce_ group_name_0 30 40 4 1 1 RING; hccl HcclAllReduce group_name_0 30 40 1
        collective hcom_send_ group_name_0 50 60 4 1 2 RING; hccl HcclSend group_name_0 50 60 1
        collective hcom_allReduce_ group_name_0 10 20 4 1 3 RING; hccl HcclAllReduce group_name_0 10 20 1";
    for kinds in ["communication", "hccl"] {
        let trial = Trial::new();
        assert_clean(&trial.outcome(&format!("--kinds {kinds}"), script));
        assert_eq!(trial.rows("SELECT [opName], startNs FROM COMMUNICATION_OP"), expected);
    }
}

/// A range on a stream, a mark, a range whose end comes first, and one that never ends.
const MARKS: &str = "device 0; mark 16 1 100 step train; mark 1 2 150 checkpoint default
    mark 4 3 190 EMPTY EMPTY; mark 2 3 160 load data; mark 32 1 200 EMPTY EMPTY
    device-mark 16 1 120; device-mark 32 1 260; mark 2 4 300 hang train";

#[test]
fn the_records_of_a_range_are_joined_in_any_order() {
    let trial = Trial::new();
    assert_clean(&trial.outcome("--kinds marker", MARKS));
    let query = "SELECT [message], [domainId], eventType, mstx.startNs, mstx.endNs, TASK.startNs, \
        TASK.endNs FROM MSTX_EVENTS mstx LEFT JOIN TASK USING (connectionId) ORDER BY rangeId";
    let expected = [
        "step|train|2|100|200|120|260",
        "checkpoint|default|0|150|150|NULL|NULL",
        "load|data|2|160|190|NULL|NULL",
        "hang|train|2|300|NULL|NULL|NULL",
    ];
    assert_eq!(trial.rows(query), expected);
}

#[test]
fn domains_are_filtered_and_mspti_is_spared_those_that_it_can_be() {
    let cases = [
        ("--mstx_domain train", "default", &["step", "hang"][..]),
        ("--mstx-domain data,other", "default", &["load"]),
        ("--mstx-exclude train", "train", &["checkpoint", "load"]),
    ];
    for (flags, muted, expected) in cases {
        let trial = Trial::new();
        trial.outcome(flags, &format!("is-muted {muted}; {MARKS}"));
        assert_eq!(trial.rows("SELECT [message] FROM MSTX_EVENTS ORDER BY rangeId"), expected);
        assert_eq!(trial.rows("SELECT * FROM TASK").len(), usize::from(expected[0] == "step"));
    }
}

const CALLS: &str = "device 0; enter 2 1 HcclAllReduce; enter 1 10 aclrtLaunchKernel
    thread enter 1 9 aclrtSynchronizeStream; leave 1 10 aclrtLaunchKernel; leave 2 1 HcclAllReduce";

#[test]
fn callbacks_pair_each_entry_with_its_exit_on_its_thread() {
    let trial = Trial::new();
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos();
    let before = now();
    let outcome = trial.outcome("--kinds api --callbacks runtime,hccl", CALLS);
    assert_eq!(outcome["processes"][0]["callbacks"], 7);
    let query = format!(
        "SELECT [name], domain, callbackId, globalTid >> 32 = (globalTid & 0xFFFFFFFF), \
        startNs > {before}, endNs BETWEEN startNs AND {} FROM MSPTI_CALLBACK ORDER BY startNs",
        now()
    );
    let expected = [
        "aclrtSetDevice|runtime|1|1|1|1",
        "HcclAllReduce|hccl|1|1|1|1",
        "aclrtLaunchKernel|runtime|10|1|1|1",
        "aclrtSynchronizeStream|runtime|9|0|1|NULL",
    ];
    assert_eq!(trial.rows(&query), expected);
    let calls = ["aclrtSetDevice|20000", "HcclAllReduce|5500", "aclrtLaunchKernel|20000"];
    assert_eq!(trial.rows("SELECT [name], type FROM CANN_API ORDER BY startNs"), calls);
}

#[test]
fn only_the_callbacks_that_were_asked_for_are_recorded_and_no_call_twice() {
    let trial = Trial::new();
    trial.outcome("--callbacks hccl", CALLS);
    assert_eq!(trial.rows("SELECT [name] FROM MSPTI_CALLBACK"), ["HcclAllReduce"]);

    let trial = Trial::new();
    trial.outcome("--kinds acl-api --callbacks runtime", "device 0; api 10 aclrtSetDevice 1 2 3 4");
    assert_eq!(trial.rows("SELECT [name], startNs FROM CANN_API"), ["aclrtSetDevice|1"]);
}

#[test]
fn full_buffers_and_more_names_than_the_library_remembers_lose_nothing() {
    let trial = Trial::new();
    assert_clean(&trial.outcome("", "device 0; burst 70000 35000"));
    // The workload numbers its kernels from 1, and gives number N the name with N - 1 in it.
    let query = "SELECT count(DISTINCT connectionId), sum(endNs - startNs) FROM TASK \
        JOIN COMPUTE_TASK_INFO USING (globalTaskId) \
        WHERE [name] = 'aclnnInplaceCopy_TensorMoveAiCore_TensorMove' || ((connectionId - 1) % 35000)";
    assert_eq!(trial.rows(query), ["70000|420000000"]);
    assert_eq!(trial.rows("SELECT count(*), count(DISTINCT name) FROM CANN_API"), ["70000|35000"]);
}
