//! Types about the device's memories and its last-level cache. A megabyte is 1,048,576 bytes.

use std::collections::BTreeMap;

use super::query::{Rows, sqlite, unified};
use super::statistics::{average, mean};
use super::{DataType, MaybeSheet, Method, View, need};
use crate::base::table::{Cell, row};
use crate::base::text::Phrase;
use crate::base::time::Timestamp;
use crate::commands::export::sheet::Sheet;
use crate::read::csv::{Header, Rejected};
use crate::read::intern::Memo;
use crate::read::sources::Found;
use crate::read::sources::csv_tables;

const HARDWARE_MEMORY: Phrase = Phrase(
    "collect with msprof --sys-hardware-mem=on, or with profile_memory in PyTorch",
    "请用 msprof --sys-hardware-mem=on 采集，或在 PyTorch 中开启 profile_memory",
);
const LLC_CAPACITY: Phrase = Phrase(
    "on an Ascend 310, collect with msprof --sys-hardware-mem=on --llc-profiling=capacity",
    "请在 Ascend 310 上用 msprof --sys-hardware-mem=on --llc-profiling=capacity 采集",
);

pub const DDR: DataType = DataType {
    name: "ddr",
    columns: "Metric,Read(MB/s),Write(MB/s)",
    remedy: Phrase("collect with msprof --sys-hardware-mem=on; training chips have HBM instead, which is the type hbm", "请用 msprof --sys-hardware-mem=on 采集；训练芯片使用 HBM，见 hbm 类型"),
    methods: &[
        unified(
            "DDR",
            "SELECT 'Average', avg(read) / 1048576, avg(write) / 1048576 FROM {table} WHERE deviceId = ?1 HAVING count(*) > 0",
        )
        .method(),
        sqlite("ddr", "DDRMetricData", "SELECT 'Average', avg(flux_read), avg(flux_write) FROM {table} HAVING count(*) > 0")
            .method(),
        Method::Copy("ddr"),
    ],
};

pub const HBM: DataType = DataType {
    name: "hbm",
    columns: "Metric,Read(MB/s),Write(MB/s)",
    remedy: HARDWARE_MEMORY,
    methods: &[
        unified(
            "HBM",
            "SELECT hbmId, avg(iif(value = 'read', bandwidth, NULL)) / 1048576, avg(iif(value = 'write', bandwidth, NULL)) / 1048576
             FROM {table} JOIN STRING_IDS ON id = type WHERE deviceId = ?1 GROUP BY 1 ORDER BY 1",
        )
        .then(average_first),
        sqlite(
            "hbm",
            "HBMbwData",
            "SELECT hbmid, avg(iif(event_type = 'read', bandwidth, NULL)), avg(iif(event_type = 'write', bandwidth, NULL))
             FROM {table} GROUP BY 1 ORDER BY 1",
        )
        .then(average_first),
        Method::Copy("hbm"),
        Method::Derive(traced_hbm),
    ],
};

pub const LLC: DataType = DataType {
    name: "llc",
    columns: "Mode,Task,Hit Rate(%),Throughput(MB/s)",
    remedy: HARDWARE_MEMORY,
    methods: &[
        unified(
            "LLC",
            "SELECT value, llcId, avg(hitRate), avg(throughput) / 1048576
             FROM {table} LEFT JOIN STRING_IDS ON id = mode WHERE deviceId = ?1 GROUP BY 1, 2 ORDER BY 1, 2",
        )
        .then(average_each_mode),
        sqlite("llc", "LLCMetrics", "SELECT NULL, l3tid, 100 * avg(hitrate), avg(throughput) FROM {table} GROUP BY 2 ORDER BY 2")
            .then(|view, rows| {
                let mode = device_json(view, "sample.json")["llc_profiling"].as_str().map(str::to_owned);
                rows.iter_mut().for_each(|row| row[0] = mode.clone().into());
                average_each_mode(view, rows);
            }),
        Method::Derive(|view| {
            // The 310 counts accesses of 64 bytes, and stamps them in seconds.
            let sql = "WITH sums AS (SELECT total(read_allocate + read_noallocate) reads, total(read_hit) read_hits,
                                            total(write_allocate + write_noallocate) writes, total(write_hit) write_hits,
                                            64.0 / 1048576 / (max(timestamp) - min(timestamp)) rate
                                     FROM {table} HAVING count(*) > 0)
                       SELECT 'BandWidth(MB/s)', reads * rate, writes * rate FROM sums
                       UNION ALL SELECT 'Hit_Rate(%)', 100 * read_hits / reads, 100 * write_hits / writes FROM sums
                       UNION ALL SELECT 'Hit_BandWidth(MB/s)', read_hits * rate, write_hits * rate FROM sums";
            sqlite("llc", "LLCMetricData", sql).sheet(View { columns: "Metric,l3c_rd,l3c_wr", ..view })
        }),
        Method::Copy("llc_read_write"),
        Method::Copy("llc_bandwidth"),
        Method::Derive(traced_llc),
    ],
};

pub const LLC_AICPU: DataType = DataType {
    name: "llc_aicpu",
    columns: "Metric",
    remedy: LLC_CAPACITY,
    methods: &[
        Method::Derive(|view| capacity(view, "ai_cpu", "4,5,6,7")),
        Method::Copy("llc_aicpu"),
    ],
};

pub const LLC_CTRLCPU: DataType = DataType {
    name: "llc_ctrlcpu",
    columns: "Metric",
    remedy: LLC_CAPACITY,
    methods: &[
        Method::Derive(|view| capacity(view, "ctrl_cpu", "0,1,2,3")),
        Method::Copy("llc_ctrlcpu"),
    ],
};

pub const NPU_MEM: DataType = DataType {
    name: "npu_mem",
    columns: "event,ddr(KB),hbm(KB),memory(KB),timestamp(us)",
    remedy: HARDWARE_MEMORY,
    methods: &[
        unified(
            "NPU_MEM",
            "SELECT CASE value WHEN 'app' THEN 'APP' WHEN 'device' THEN 'Device' ELSE value END,
                    ddr / 1024.0, hbm / 1024.0, (ddr + hbm) / 1024.0,
                    printf('%d.%03d', timestampNs / 1000, timestampNs % 1000)
             FROM {table} LEFT JOIN STRING_IDS ON id = type WHERE deviceId = ?1",
        )
        .method(),
        Method::Copy("npu_mem"),
        Method::Derive(traced_memory),
    ],
};

pub const NPU_MODULE_MEM: DataType = DataType {
    name: "npu_module_mem",
    columns: "Component,Timestamp(us),Total Reserved(KB),Device",
    remedy: HARDWARE_MEMORY,
    methods: &[
        unified(
            "NPU_MODULE_MEM",
            "SELECT coalesce(name, moduleId), printf('%d.%03d', timestampNs / 1000, timestampNs % 1000),
                    totalReserved / 1024.0, 'NPU:' || deviceId
             FROM {table} LEFT JOIN ENUM_MODULE ON id = moduleId WHERE deviceId = ?1",
        )
        .method(),
        Method::Derive(listed_modules),
    ],
};

fn average_first(_: View, rows: &mut Rows) {
    rows.insert(0, average(rows, 0));
}

fn average_each_mode(_: View, rows: &mut Rows) {
    let modes = rows.chunk_by(|a, b| a[0] == b[0]);
    *rows =
        modes.flat_map(|caches| [average(caches, 1)].into_iter().chain(caches.to_vec())).collect();
}

/// Null if the file is absent.
fn device_json(view: View, name: &str) -> serde_json::Value {
    let side = view.sources.device_sides().find(|side| side.device == Some(view.device));
    side.and_then(|side| side.json(name).ok()).unwrap_or_default()
}

/// How much of the cache each core of a kind holds. A line has 64 bytes.
fn capacity<'a>(view: View<'a>, kind: &str, usual_cores: &str) -> MaybeSheet<'a> {
    let sql = "SELECT sum(dsid0), sum(dsid1), sum(dsid2), sum(dsid3), sum(dsid4), sum(dsid5), sum(dsid6), sum(dsid7)
               FROM {table} HAVING count(*) > 0";
    let found = need!(sqlite("llc", "LLCDsidData", sql).rows(view)?);
    let info = device_json(view, "info.json");
    let cores = info["DeviceInfo"][0][kind].as_str().filter(|cores| !cores.is_empty());
    let kilobytes = |core: &str| {
        Some(found.data[0].get(core.trim().parse::<usize>().ok()?)?.number()? * 64.0 / 1024.0)
    };
    let sizes: Vec<Option<f64>> = cores.unwrap_or(usual_cores).split(',').map(kilobytes).collect();
    let titles = (0..sizes.len()).map(|index| format!("CPU{index}(KB)"));
    let headers = [view.columns.to_owned()].into_iter().chain(titles).chain(["Total(KB)".into()]);
    let mut row = row!["Used Capacity of LLC"];
    row.extend(sizes.iter().copied().chain([sizes.iter().copied().sum()]).map(Cell::from));
    Ok(Sheet::new(&found.origin, headers.collect(), [row]))
}

/// msprof gives kilobytes here, and PyTorch megabytes.
fn listed_modules(view: View<'_>) -> MaybeSheet<'_> {
    const COLUMNS: [&str; 3] = ["Component", "Timestamp", "Total Reserved"];
    let (sources, files) = (view.sources, view.sources.table("npu_module_mem"));
    let (origin, mut samples, mut memo) = (&need!(files.first()).path, Vec::new(), Memo::default());
    let locate = |header: &Header| (COLUMNS.map(|name| header.find(name)), header.find("Device"));
    csv_tables::for_each_row(
        sources,
        files,
        &COLUMNS,
        locate,
        |&([component, at, size], named), row, device| {
            if view.owns(device.or_else(|| csv_tables::named_device(row.bytes(named)))) {
                let at = row.moment(at)?.ok_or(Rejected::Lacks("Timestamp"))?.at;
                samples.push((
                    row.name(component, &mut memo, &sources.names),
                    at,
                    row.number(size)?,
                ));
            }
            Ok(())
        },
    )?;
    let rows = samples.into_iter().map(move |(component, at, bytes)| {
        row![
            view.text(component),
            at,
            bytes.map(|bytes| bytes / 1024.0),
            format!("NPU:{}", view.device)
        ]
    });
    view.sheet(origin, rows)
}

type Series<K> = BTreeMap<K, [Vec<f64>; 2]>;

/// Sorts the trace's samples into two columns under a key. `place` gets a sample's name and time.
fn traced<K: Ord>(
    view: View,
    place: impl Fn(&str, Timestamp) -> Option<(K, usize)>,
) -> Option<Found<Series<K>>> {
    let (found, mut series) = (view.sources.traced_samples()?, Series::new());
    let names = view.sources.names.lock();
    for sample in found.data.iter().filter(|sample| view.owns(sample.device)) {
        if let Some((key, column)) = place(names.text(sample.series), sample.at) {
            series.entry(key).or_default()[column].push(sample.value);
        }
    }
    (!series.is_empty()).then(|| Found { origin: found.origin, data: series })
}

fn column_of(name: &str, columns: [&str; 2]) -> Option<usize> {
    columns.iter().position(|column| column.eq_ignore_ascii_case(name))
}

fn means(columns: [Vec<f64>; 2]) -> [f64; 2] {
    columns.map(|values| mean(values.into_iter()))
}

fn traced_hbm(view: View<'_>) -> MaybeSheet<'_> {
    let found = need!(traced(view, |name, _| {
        let (id, direction) = name.strip_prefix("HBM ")?.split_once('/')?;
        Some((id.parse::<u32>().ok()?, column_of(direction, ["Read", "Write"])?))
    }));
    let row = |(id, [read, write]): (u32, [f64; 2])| row![id, read, write];
    let mut rows = found.data.into_iter().map(|(id, columns)| row((id, means(columns)))).collect();
    average_first(view, &mut rows);
    view.sheet(&found.origin, rows)
}

fn traced_llc(view: View<'_>) -> MaybeSheet<'_> {
    let found = need!(traced(view, |name, _| {
        let (cache, measure) = name.strip_prefix("LLC ")?.split_once('/')?;
        let (id, mode) = cache.split_once(' ')?;
        Some((
            (mode.to_lowercase(), id.parse::<u32>().ok()?),
            column_of(measure, ["Hit Rate", "Throughput"])?,
        ))
    }));
    // Traces label the rate as a percentage and give a fraction.
    let is_fraction = found.data.values().flat_map(|[rates, _]| rates).all(|&rate| rate <= 1.0);
    let row = |((mode, id), columns)| {
        let [rate, throughput] = means(columns);
        row![mode, id, if is_fraction { 100.0 * rate } else { rate }, throughput]
    };
    let mut rows = found.data.into_iter().map(row).collect();
    average_each_mode(view, &mut rows);
    view.sheet(&found.origin, rows)
}

fn traced_memory(view: View<'_>) -> MaybeSheet<'_> {
    let found = need!(traced(view, |name, at| {
        let (owner, memory) = name.split_once('/')?;
        let owner = ["APP", "Device"].into_iter().find(|known| *known == owner)?;
        Some(((owner, at), column_of(memory, ["DDR", "HBM"])?))
    }));
    let rows = found.data.into_iter().map(|((owner, at), columns)| {
        let [ddr, hbm] = means(columns);
        row![owner, ddr, hbm, ddr + hbm, at]
    });
    view.sheet(&found.origin, rows)
}
