//! Raw captures, built byte by byte.

use crate::export_support::{Project, assert_rows, export, saved};
use crate::support::{Run, msprof_analyze};

/// A record with little-endian values at byte offsets. A later value overwrites an earlier one.
fn record(size: usize, fields: &[(usize, u64)]) -> Vec<u8> {
    let mut bytes = vec![0; size + 8];
    fields.iter().for_each(|&(offset, value)| {
        bytes[offset..offset + 8].copy_from_slice(&value.to_le_bytes())
    });
    bytes.truncate(size);
    bytes
}

fn from_host(size: usize, level: u64, kind: u64, fields: &[(usize, u64)]) -> Vec<u8> {
    record(size, &[&[(0, 0x5a5a), (2, level), (4, kind), (8, 5)], fields].concat())
}

/// Two launches, of a vector kernel and of a mixed one, and then a copy. The device's anchor lies
/// 10 host ticks, or 0.1 µs, after the host's; a device tick is 20 ns.
fn capture(platform: &str) -> Project {
    let project = Project::with_clocks(platform);
    project.put(
        "host/data/unaging.additional.hash_dic.slice_0",
        "1:aclnnAdd_Add\n2:Add\n3:ns::attention\n4:Attention\n",
    );
    let types = "5000_0:KERNEL_AICORE\n5000_5:MEMCPY_ASYNC\n10000_5:launch\n20000_196609:aclrtMemcpyAsync\n";
    project.put("host/data/unaging.additional.type_info_dic.slice_0", types);
    let call = |level, kind, start, end, item| {
        from_host(40, level, kind, &[(16, start), (24, end), (32, item)])
    };
    let calls = [
        call(10000, 5, 2000, 3000, 1),
        call(10000, 5, 4000, 5000, 3),
        call(20000, 196609, 6000, 6250, 0),
    ];
    project.put("host/data/aging.api_event.data.slice_0", calls.concat());
    let node = |at, name, core, kind, blocks| {
        from_host(64, 10000, 0, &[(16, at), (24, name), (32, core), (36, kind), (44, blocks)])
    };
    project.put(
        "host/data/aging.compact.node_basic_info.slice_0",
        [node(3000, 1, 2, 2, 8), node(5000, 3, 4, 4, 0x2_0014)].concat(),
    );
    let sent =
        |at, task, kind| from_host(64, 5000, 802, &[(16, at), (26, 2), (28, task), (32, kind)]);
    project.put(
        "host/data/aging.compact.task_track.slice_0",
        [sent(2500, 1, 0), sent(4500, 2, 0), sent(6100, 3, 5)].concat(),
    );
    project.put("host/data/aging.additional.tensor_info.slice_0", [0; 256]);

    let marks = [
        (0, 1, 3000),
        (1, 1, 3100),
        (0, 2, 4000),
        (34, 2, 4050),
        (35, 2, 4550),
        (1, 2, 4600),
        (0, 3, 5000),
        (1, 3, 5010),
    ];
    let log = marks
        .map(|(function, task, at)| {
            record(64, &[(0, 0x180 | function), (4, 2), (6, task), (8, at)])
        })
        .concat();
    // Slices are cut anywhere, and the tenth follows the ninth.
    project.put("device_0/data/stars_soc.data.0.slice_9", &log[..100]);
    project.put("device_0/data/stars_soc.data.0.slice_10", &log[100..]);
    project.put("device_0/data/stars_soc.data.0.slice_10.done", "filesize:412");
    project.put(
        "device_0/data/ffts_profile.data.0.slice_0",
        record(128, &[(4, 2), (6, 1), (32, 1800)]),
    );
    project
}

#[test]
fn operators_tasks_and_calls_are_decoded() {
    let project = capture("5");
    let expected = [
        "N/A,4294967295,1,2,N/A,aclnnAdd_Add,Add,AI_VECTOR_CORE,1700000000000020.100,2,0,8,1800",
        "N/A,4294967295,2,2,N/A,ns::attention,Attention,MIX_AIC,1700000000000041.100,10,19,20,N/A",
    ];
    assert_rows(&project.path, "ai_core_op_summary", &expected);
    assert!(
        saved(&project.path, "task_time")
            .ends_with("\n0,N/A,MEMCPY_ASYNC,2,3,0.2,1700000000000060.100,1700000000000060.300\n")
    );
    assert_rows(&project.path, "acl", &["aclrtMemcpyAsync,ACL_RTS,1700000000000050.000,2.5,77,5"]);
    let run = export(&project.path, "--data_type op_counter");
    assert!(
        run.stderr.contains("experimental") && run.stderr.contains("tensor_info"),
        "{}",
        run.stderr
    );
    assert_eq!(saved(&project.path, "trace").matches(r#""cat":"HostToDevice""#).count(), 4);
}

#[test]
fn the_advisor_reads_a_raw_capture() {
    let (project, output) = (capture("7"), tempfile::tempdir().unwrap());
    let mut command = msprof_analyze();
    command.args(["advisor", "all", "--json", "-d"]).arg(&project.path).current_dir(output.path());
    let profile = &Run::of(&mut command).json()["profiles"][0];
    assert_eq!(
        (&profile["kernels"], &profile["steps"][0]["computing_us"]),
        (&2.into(), &12.0.into())
    );
}

#[test]
fn another_chip_gets_the_command_that_parses_it() {
    let project = capture("1");
    export(&project.path, "--data_type op_summary")
        .assert_fails(1, &["910B", "msprof --export=on --output="]);
}

#[test]
fn a_cut_log_gives_the_whole_tasks_and_says_so() {
    let project = capture("5");
    std::fs::remove_file(project.path.join("device_0/data/stars_soc.data.0.slice_10")).unwrap();
    let marks = [(0, 1, 3000), (1, 1, 3100), (0, 2, 4000)];
    let log =
        marks.map(|(function, task, at)| record(64, &[(0, function), (4, 2), (6, task), (8, at)]));
    project.put("device_0/data/stars_soc.data.0.slice_9", [&log.concat()[..], &[1, 2, 3]].concat());
    let run = export(&project.path, "--data_type op_summary --json");
    assert_eq!(
        (&run.json()["partial"], &run.json()["tables"][0]["row_count"]),
        (&true.into(), &1.into())
    );
    assert!(
        run.stderr.contains("cut off") && run.stderr.contains("a start or an end: 1"),
        "{}",
        run.stderr
    );
}

#[test]
fn raw_data_in_a_compressed_tar_must_be_unpacked() {
    let project = capture("5");
    let path = project.path.with_file_name("capture.tar.gz");
    let packed =
        flate2::write::GzEncoder::new(std::fs::File::create(&path).unwrap(), Default::default());
    let mut archive = tar::Builder::new(packed);
    archive.append_dir_all("PROF_1", &project.path).unwrap();
    archive.into_inner().unwrap().finish().unwrap();
    export(&path, "--data_type op_summary").assert_fails(1, &["capture.tar.gz", "unpack it first"]);
}
