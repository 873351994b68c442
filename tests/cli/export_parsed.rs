//! Operators, calls and graph models from constructed `sqlite` folders.

use crate::export_support::{Project, assert_rows, saved};

const NONE: u32 = u32::MAX;

/// Model 1 runs twice, at 100 µs and 300 µs after the clocks' anchor: a convolution, then an
/// addition. A host tick is 10 ns.
fn two_inferences() -> Project {
    let project = Project::with_clocks("5");
    let runs = [(1, 150, 10, 1, 4), (2, 165, 5, 1, 4), (1, 350, 20, 2, 9), (2, 368, 5, 2, 9)];
    let rows = |row: &dyn Fn(i32, i64, i64, i32, i32) -> String| {
        runs.map(|(id, start, time, index, link)| {
            row(id, 1_000_000_000 + start * 1000, time * 1000, index, link)
        })
        .join(",")
    };
    project.database(
        "device_0/sqlite/ai_core_op_summary.db",
        &[
            (
                "task_time(stream_id, task_id, batch_id, subtask_id, start_time, duration_time, index_id, model_id)",
                &rows(&|id, start, time, index, _| format!("(3, {id}, 0, {NONE}, {start}.2, {time}, {index}, 1)")),
            ),
            (
                "ge_summary(stream_id, task_id, batch_id, context_id, op_name, op_type, task_type, op_state, op_flag, block_num, mix_block_num, input_formats, input_data_types, input_shapes, output_formats, output_data_types, output_shapes)",
                &format!(
                    "(3, 1, 0, {NONE}, 'conv_relu', 'Conv2D', 'AI_CORE', '0', '1', 8, 0, 'NCHW;ND', 'FLOAT;INT32', '\"2,3;\"', 'NCHW', 'FLOAT', '\"2\"'),
                     (3, 2, 0, {NONE}, 'add', 'Add', 'AI_VECTOR_CORE', '1', '0', 1, 0, 'N/A', 'N/A', 'N/A', 'ND', 'FLOAT', '\"2\"')"
                ),
            ),
            (
                "ai_core_metrics(aic_total_time, aic_total_cycles, aic_mac_ratio_extra, aiv_mac_ratio, task_id, stream_id, batch_id)",
                "(9.5, 100000, 0.25, 0, 1, 3, 0), (19, 100000, 0.5, 0, 1, 3, 0)",
            ),
        ],
    );
    project.database(
        "device_0/sqlite/ascend_task.db",
        &[(
            "AscendTask(stream_id, task_id, context_id, start_time, duration, host_task_type, device_task_type, connection_id, model_id)",
            &(rows(&|id, start, time, _, link| format!("(3, {id}, {NONE}, {start}, {time}, 'KERNEL_AICORE', 'AI_CORE', {link}, 1)"))
                + &format!(", (4, 7, {NONE}, 1000400000, 10000, 'MEMCPY_ASYNC', 'SDMA_SQE', -1, {NONE})")),
        )],
    );
    project.database(
        "host/sqlite/api_event.db",
        &[
            (
                "ApiData(level, struct_type, id, item_id, thread_id, start, end, connection_id)",
                "('acl', 'ACL_RTS', 'aclrtSetDevice', '0', 5, 0, 2000, 0),
                 ('acl', 'ACL_MODEL', 'aclmdlExecute', '0', 5, 11000, 21000, 1),
                 ('runtime', 'KernelLaunch', '0', '0', 5, 14000, 14500, 4),
                 ('runtime', 'MemCopy', '0', '0', 5, 19000, 19200, 5),
                 ('acl', 'ACL_MODEL', 'aclmdlExecute', '0', 5, 31000, 43000, 6),
                 ('runtime', 'KernelLaunch', '0', '0', 5, 34000, 34300, 9)",
            ),
            (
                "EventData(level, struct_type, thread_id, item_id, request_id, timestamp, connection_id)",
                "('model', 'InputCopy', 5, '1', 41, 12000, 2), ('model', 'InputCopy', 5, '1', 41, 12500, 2),
                 ('model', 'ModelExecute', 5, '1', 41, 13000, 3), ('model', 'ModelExecute', 5, '1', 41, 18500, 3),
                 ('model', 'OutputCopy', 5, '1', 41, 18800, 3), ('model', 'OutputCopy', 5, '1', 41, 19600, 3),
                 ('model', 'ModelExecute', 5, '1', 42, 33000, 7), ('model', 'ModelExecute', 5, '1', 42, 39000, 7)",
            ),
        ],
    );
    project.database(
        "host/sqlite/ge_model_info.db",
        &[
            ("ModelName(model_id, model_name)", "(1, '18446744073709551000')"),
            (
                "GeFusionOpInfo(model_id, fusion_name, op_names, memory_input, memory_output, memory_weight, memory_workspace, memory_total)",
                "(1, 'conv_relu', '11,relu', 1024, 2048, 512, 0, 3584)",
            ),
        ],
    );
    let hashes = "('18446744073709551000', 'resnet'), ('11', 'conv')";
    project.database("host/sqlite/ge_hash.db", &[("GeHashInfo(hash_key, hash_value)", hashes)]);
    project.put("device_0/sqlite/step_trace.db", "");
    project
}

#[test]
fn operators_are_joined_with_their_descriptions_and_counters() {
    let project = two_inferences();
    // 100,000 cycles of 20 cores at 1,000 MHz fill 5 µs.
    let expected = [
        "resnet,1,1,3,1,conv_relu,Conv2D,AI_CORE,1700000000000150.000,10,0,8,9.5,100000,0.25,50",
        "resnet,1,2,3,1,add,Add,AI_VECTOR_CORE,1700000000000165.000,5,5,1,N/A,N/A,N/A,N/A",
        "resnet,1,1,3,2,conv_relu,Conv2D,AI_CORE,1700000000000350.000,20,180,8,19,100000,0.5,25",
        "resnet,1,2,3,2,add,Add,AI_VECTOR_CORE,1700000000000368.000,5,0,1,N/A,N/A,N/A,N/A",
    ];
    assert_rows(&project.path, "ai_core_op_summary", &expected);
    let expected = "Task ID,Stream ID,Op Name,aicore_time(us),aic_total_cycles,aic_mac_ratio,cube_utilization(%)\n\
                    1,3,conv_relu,9.5,100000,0.25,50\n1,3,conv_relu,19,100000,0.5,25\n";
    assert_eq!(saved(&project.path, "ai_core_pmu_events"), expected);
    let expected =
        ["resnet,Conv2D,AI_CORE,2,30,10,15,20,75", "resnet,Add,AI_VECTOR_CORE,2,10,5,5,5,25"];
    assert_rows(&project.path, "op_counter", &expected);
    let expected = [
        "resnet,conv_relu,Conv2D,1,8,3,2,NCHW;ND,\"2,3;\",FLOAT;INT32,1,NCHW,2,FLOAT",
        "resnet,add,Add,2,1,3,0,N/A,N/A,N/A,1,ND,2,FLOAT",
    ];
    assert_rows(&project.path, "ge_basic", &expected);
    let first = "\n0,1,1,3,conv_relu,Conv2D,static,AI_CORE,1700000000000150.000,10,0,8,0,YES,";
    assert!(saved(&project.path, "op_summary").contains(first));
}

#[test]
fn collectives_come_from_the_csv_table_beside_the_sqlite_folders() {
    let project = two_inferences();
    let header = "Device_id,Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us)";
    project.table(
        "op_summary",
        &format!("{header}\n0,hcom_send__1,hcom_send_,HCCL,1700000000000200,40\n"),
    );
    assert_rows(&project.path, "communication_statistic", &["0,hcom_send_,1,40,40,40,40,100"]);
    assert!(saved(&project.path, "ai_core_op_summary").contains(",1700000000000350.000,20,110,"));
}

#[test]
fn tasks_are_grouped_and_tied_to_their_calls() {
    let project = two_inferences();
    let expected = [
        "60,30,2,15,10,20,N/A,30,N/A,AI_CORE,KernelLaunch,1,conv_relu,3",
        "20,10,1,10,10,10,N/A,10,N/A,MEMCPY_ASYNC,N/A,7,N/A,4",
        "20,10,2,5,5,5,N/A,10,N/A,AI_VECTOR_CORE,KernelLaunch,2,add,3",
    ];
    assert_rows(&project.path, "task_scheduler", &expected);
    let last = "\n0,N/A,MEMCPY_ASYNC,4,7,10,1700000000000400.000,1700000000000410.000\n";
    assert!(saved(&project.path, "task_time").ends_with(last));

    let report = "ReportTask(timeratio, time, count, avg, min, max, waiting, running, pending, type, api, task_id, stream_id)";
    project.database(
        "device_0/sqlite/runtime.db",
        &[(report, "(100, 9, 2, 4.5, 4, 5, 1, 7, 1, 'kernel', 'launch', 6, 2)")],
    );
    assert_rows(&project.path, "task_scheduler", &["100,9,2,4.5,4,5,1,7,1,kernel,launch,6,N/A,2"]);
}

#[test]
fn calls_are_timed_by_the_hosts_counter() {
    let project = two_inferences();
    let expected = [
        "aclmdlExecute,ACL_MODEL,1700000000000100.000,100,77,5",
        "aclmdlExecute,ACL_MODEL,1700000000000300.000,120,77,5",
    ];
    assert_rows(&project.path, "acl", &expected);
    let expected =
        ["KernelLaunch,N/A,80,8000,2,4000,3000,5000", "MemCopy,N/A,20,2000,1,2000,2000,2000"];
    assert_rows(&project.path, "runtime_api", &expected);
    assert!(
        saved(&project.path, "api_statistic")
            .contains("\nhost,acl,aclmdlExecute,220,2,110,100,120,100\n")
    );
}

#[test]
fn each_inference_is_broken_down() {
    let project = two_inferences();
    let expected = [
        "resnet,1,1,41,1700000000000110.000,5,1700000000000120.000,55,1700000000000178.000,8",
        "resnet,1,2,42,N/A,N/A,1700000000000320.000,60,N/A,N/A",
    ];
    assert_rows(&project.path, "ge_model_time", &expected);
    let expected = [
        "1,ACL,aclmdlExecute,1700000000000100.000,100000",
        "1,GE,Input,1700000000000110.000,5000",
        "1,GE,Infer,1700000000000120.000,55000",
        "1,GE,Output,1700000000000178.000,8000",
        "1,Runtime,N/A,1700000000000130.000,5000",
        "1,Task Scheduler,N/A,1700000000000150.000,20000",
        "2,ACL,aclmdlExecute,1700000000000300.000,120000",
        "2,GE,Infer,1700000000000320.000,60000",
        "2,Runtime,N/A,1700000000000330.000,3000",
        "2,Task Scheduler,N/A,1700000000000350.000,60000",
    ];
    assert_rows(&project.path, "top_down", &expected);
}

#[test]
fn fused_operators_come_from_either_source_in_bytes() {
    let project = two_inferences();
    let expected = ["resnet,1,3,conv_relu,conv;relu,1024,2048,512,0,3584,1"];
    assert_rows(&project.path, "ge_model_load", &expected);

    std::fs::remove_file(project.path.join("host/sqlite/ge_model_info.db")).unwrap();
    let header = "Device_id,Model Name,Model ID,Fusion Op,Original Ops,Memory Input(KB),Memory Output(KB),Memory Weight(KB),Memory Workspace(KB),Memory Total(KB)";
    project.table(
        "fusion_op",
        &format!("{header}\nhost,resnet,1,conv_relu,conv;relu,1,2,0.5,0,3.5\n"),
    );
    assert_rows(&project.path, "ge_model_load", &expected);
}
