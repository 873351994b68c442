//! The system types, on constructed databases whose results are simple to work out.

use crate::export_support::{Project, assert_rows, saved};

fn parsed(file: &str, tables: &[(&str, &str)]) -> Project {
    let project = Project::with_clocks("5");
    project.database(&format!("device_0/sqlite/{file}.db"), tables);
    project
}

fn unified(tables: &[(&str, &str)]) -> Project {
    let project = Project::new();
    project.database("msprof_20260101120500.db", tables);
    project
}

#[test]
fn cpu_events_are_summed_and_named() {
    let rows = "('r8', 5), ('r11' || char(0), 30), ('r8', 7), ('r7ff', 1)";
    for (file, data_type) in
        [("ctrlcpu_0", "control_cpu_pmu_events"), ("aicpu", "ai_cpu_pmu_events")]
    {
        let project = parsed(file, &[("OriginalData(pmuevent, pmucount)", rows)]);
        assert_rows(
            &project.path,
            data_type,
            &["0x11,Cpu_cycles,30", "0x8,Inst_retired,12", "0x7ff,N/A,1"],
        );
    }
    let project = parsed("tscpu", &[("TsOriginalData(event, count)", "('0x11', 2), ('0x11', 3)")]);
    assert_eq!(saved(&project.path, "ts_cpu_pmu_events"), "Event,Name,Count\n0x11,Cpu_cycles,5\n");
}

#[test]
fn top_functions_are_five_with_shares_of_all_cycles() {
    let rows = "('a', 'm', 30), ('a', 'm', 20), ('c', 'm', 10), ('b', 'm', 10), ('a', 'n', 20), ('d', 'm', 6), ('e', 'm', 4)";
    for (file, data_type) in
        [("ctrlcpu", "control_cpu_top_functions"), ("aicpu", "ai_cpu_top_functions")]
    {
        let project = parsed(file, &[("EventCount(func, module, r11)", rows)]);
        assert_rows(
            &project.path,
            data_type,
            &["a,m,50,50", "a,n,20,20", "b,m,10,10", "c,m,10,10", "d,m,6,6"],
        );
    }
}

#[test]
fn cpu_usage_of_the_system_and_of_processes() {
    let system =
        "SysCpuUsage(cputype, user, nice, sys, idle, iowait, irq, soft, steal, guest, gnice)";
    let processes = "ProCpuUsage(pid, process_name, utime, stime, cutime, cstime, sys_usage)";
    let project = parsed(
        "cpu_usage",
        &[
            (
                system,
                "('aicpu', 30, 4, 10, 40, 2, 4, 6, 2, 1, 1), ('aicpu', 10, 0, 10, 80, 0, 0, 0, 0, 0, 0), ('', 9, 9, 9, 9, 9, 9, 9, 9, 9, 9)",
            ),
            (
                processes,
                "(1, 'init', 1, 0, 0, 0, 200), (9, 'train', 4, 3, 2, 1, 100), (9, 'train', 15, 0, 0, 0, 50)",
            ),
        ],
    );
    assert_rows(&project.path, "sys_cpu_usage", &["aicpu,20,10,1,2,3,60"]);
    assert_rows(&project.path, "process_cpu_usage", &["9,train,20", "1,init,0.5"]);
}

#[test]
fn memory_of_the_whole_host_is_found_in_its_folder() {
    let project = Project::with_clocks("5");
    let system = "sysmem(memtotal, memfree, buffers, cached, shmem, commitlimit, committed_as, hugepages_total, hugepages_free, unit)";
    project.database(
        "host/sqlite/memory.db",
        &[
            (system, "(100, 10, 1, 2, 3, 4, 5, 6, 7, 'KB'), (100, 21, 3, 4, 5, 6, 7, 8, 9, 'KB')"),
            (
                "pidmem(pid, name, size, resident, shared)",
                "(1, 'a', 10, 5, 1), (1, 'a', 13, 7, 1), (2, 'b', 9, 9, 9)",
            ),
        ],
    );
    let expected = "Memory Total(KB),Memory Free(KB),Buffers(KB),Cached(KB),Share Memory(KB),Commit Limit(KB),Committed AS(KB),Huge Pages Total(pages),Huge Pages Free(pages)\n100,15,2,3,4,5,6,7,8\n";
    assert_eq!(saved(&project.path, "sys_mem"), expected);
    assert_rows(&project.path, "process_mem", &["2,b,9,9,9", "1,a,11,6,1"]);
}

#[test]
fn bandwidths_are_means_under_an_average_row() {
    let project = parsed("ddr", &[("DDRMetricData(flux_read, flux_write)", "(1, 10), (2, 30)")]);
    assert_rows(&project.path, "ddr", &["Average,1.5,20"]);

    let rows = "(0, 10, 'read'), (0, 20, 'read'), (0, 4, 'write'), (1, 5, 'read'), (1, 2, 'write')";
    let project = parsed("hbm", &[("HBMbwData(hbmid, bandwidth, event_type)", rows)]);
    assert_rows(&project.path, "hbm", &["0,Average,10,3", "0,0,15,4", "0,1,5,2"]);

    let rows = "(0, 0.5, 100), (0, 0.7, 300), (1, 0.2, 50)";
    let project = parsed("llc", &[("LLCMetrics(l3tid, hitrate, throughput)", rows)]);
    project.put("device_0/sample.json", r#"{"llc_profiling": "write"}"#);
    assert_rows(&project.path, "llc", &["write,Average,40,125", "write,0,60,200", "write,1,20,50"]);
}

#[test]
fn the_cache_of_a_310_has_bandwidths_and_capacities() {
    // 16,384 accesses are one megabyte, and the samples are two seconds apart.
    let accesses = "LLCMetricData(timestamp, read_allocate, read_noallocate, read_hit, write_allocate, write_noallocate, write_hit)";
    let project = parsed(
        "llc",
        &[
            (
                accesses,
                "(10, 16384, 16384, 16384, 16384, 0, 0), (12, 32768, 0, 32768, 0, 16384, 8192)",
            ),
            (
                "LLCDsidData(dsid0, dsid1, dsid2, dsid3, dsid4, dsid5, dsid6, dsid7)",
                "(16, 0, 8, 0, 9, 9, 32, 48), (16, 16, 0, 0, 9, 9, 32, 0)",
            ),
        ],
    );
    let expected = "Metric,l3c_rd,l3c_wr\nBandWidth(MB/s),2,1\nHit_Rate(%),75,25\nHit_BandWidth(MB/s),1.5,0.25\n";
    assert_eq!(saved(&project.path, "llc"), expected);
    let expected = "Metric,CPU0(KB),CPU1(KB),Total(KB)\nUsed Capacity of LLC,4,3,7\n";
    assert_eq!(saved(&project.path, "llc_aicpu"), expected);
    assert_rows(&project.path, "llc_ctrlcpu", &["Used Capacity of LLC,2,1,0.5,0,3.5"]);
}

#[test]
fn media_engines_are_named() {
    let table = "DvppReportData(dvppid, enginetype, engineid, alltime, allframe, allutilization)";
    let project =
        parsed("peripheral", &[(table, "(0, 4, 1, 900, 30, '12.5%'), (0, '0', 0, 50, 2, 3)")]);
    let text = saved(&project.path, "dvpp");
    assert!(
        text.contains("\n0,VPC,1,900,30,12.5\n") && text.contains("\n0,VDEC,0,50,2,3\n"),
        "{text}"
    );
}

#[test]
fn ports_are_rated_between_their_first_and_last_samples() {
    let columns = "(deviceId, funcId, timestampNs, bandwidth, rxBytes, rxPackets, rxErrors, rxDropped, txBytes, txPackets, txErrors, txDropped)";
    let samples = "(0, 3, 1700000002000000500, 8388608, 1048676, 210, 3, 4, 524288, 50, 0, 5),
                   (0, 3, 1700000000000000500, 8388608, 100, 10, 1, 0, 0, 0, 0, 0)";
    let report = "(funcid, duration, bandwidth, txbandwidth, txpacket, txerrorrate, txdroppedrate, rxbandwidth, rxpacket, rxerrorrate, rxdroppedrate)";
    for (data_type, stem, device) in [("nic", "Nic", ""), ("roce", "Roce", "0,")] {
        let project = unified(&[(&format!("{}{columns}", stem.to_uppercase()), samples)]);
        assert_rows(
            &project.path,
            data_type,
            &[&format!("{device}1700000000000000.500,8,50,100,1,2,25,25,0,10,3")],
        );
        let project = parsed(
            data_type,
            &[(&format!("{stem}ReportData{report}"), "(0, 1, 2, 7, 8, 9, 10, 3, 4, 5, 6)")],
        );
        assert_rows(&project.path, data_type, &[&format!("{device}1,2,3,4,5,6,7,8,9,10,0")]);
    }
}

#[test]
fn buses_give_their_ranges() {
    let rows = "(0, 1048576, 0), (0, 3145728, 524288), (1, 99, 99)";
    let project = unified(&[("HCCS(deviceId, txThroughput, rxThroughput)", rows)]);
    assert_rows(
        &project.path,
        "hccs --deviceid 0",
        &["0,Tx (MB/s),3,1,2", "0,Rx (MB/s),0.5,0,0.25"],
    );
    let project =
        parsed("hccs", &[("HCCSEventsData(txthroughput, rxthroughput)", "(2, 1), (4, 1)")]);
    assert_rows(&project.path, "hccs", &["0,Tx (MB/s),4,2,3", "0,Rx (MB/s),1,1,1"]);

    let prefixes =
        ["txPost", "txNonpost", "txCpl", "txNonpostLatency", "rxPost", "rxNonpost", "rxCpl"];
    let columns = prefixes.map(|name| format!("{name}Min, {name}Max, {name}Avg")).join(", ");
    let sample = |factor: i64| {
        (1..=21).map(|n| (factor * n * 1048576).to_string()).collect::<Vec<_>>().join(", ")
    };
    let project = unified(&[(
        &format!("PCIE(deviceId, {columns})"),
        &format!("(0, {}), (0, {})", sample(0), sample(2)),
    )]);
    let expected = [
        "0,Tx_p_avg(MB/s),1,2,3",
        "0,Tx_np_avg(MB/s),4,5,6",
        "0,Tx_cpl_avg(MB/s),7,8,9",
        "0,Tx_latency_avg(us),10485.76,11534.336,12582.912",
        "0,Rx_p_avg(MB/s),13,14,15",
        "0,Rx_np_avg(MB/s),16,17,18",
        "0,Rx_cpl_avg(MB/s),19,20,21",
    ];
    assert_rows(&project.path, "pcie", &expected);
}

#[test]
fn sampled_counters_give_a_row_for_each_core() {
    let expected = "Core ID,mac_ratio,vec_ratio\nCore0,0.2,0.5\nCore1,0.4,N/A\nAverage,0.3,0.5\n";
    let rows = "('mac_ratio', 0.4, 1), ('mac_ratio', 0.2, 0), ('vec_ratio', 0.5, 0)";
    let project = parsed("aicore", &[("MetricSummary(metric, value, coreid)", rows)]);
    assert_eq!(saved(&project.path, "ai_core_pmu_events"), expected);
    let project = unified(&[
        ("STRING_IDS(id, value)", "(1, 'mac_ratio'), (2, 'vec_ratio'), (3, 'AIC')"),
        (
            "SAMPLE_PMU_SUMMARY(deviceId, metric, value, coreId, coreType)",
            "(0, 1, 0.4, 1, 3), (0, 1, 0.2, 0, 3), (0, 2, 0.5, 0, 3)",
        ),
    ]);
    assert_eq!(saved(&project.path, "ai_core_pmu_events"), expected);
}

#[test]
fn finished_tables_are_copied_for_their_device() {
    let project = Project::new();
    project
        .table("ddr", "Device_id,Metric,Read(MB/s),Write(MB/s)\n0,Average,1.50,2\n1,Average,3,4\n");
    project.table("cpu_usage", "Device_id,Cpu Type,User(%)\nhost,Host,12.5\n");
    project.table("l2_cache", "Device_id,Op Name,Hit Rate\n1,Add,N/A\n0,Mul,0.5\n");
    assert_eq!(
        saved(&project.path, "ddr --deviceid 0"),
        "Metric,Read(MB/s),Write(MB/s)\nAverage,1.50,2\n"
    );
    assert_rows(&project.path, "sys_cpu_usage --deviceid 1", &["Host,12.5"]);
    assert_eq!(
        saved(&project.path, "l2_cache --deviceid 1"),
        "Device_id,Op Name,Hit Rate\n1,Add,N/A\n"
    );

    let resaved = Project::new();
    resaved.table("ddr", "Metric;Read(MB/s);Write(MB/s)\r\nAverage;1,5;2\r\n");
    assert_rows(&resaved.path, "ddr", &["Average,1.5,2"]);
}
