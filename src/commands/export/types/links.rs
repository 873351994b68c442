//! Types about what is attached to the device: network ports, buses and the media engines.

use super::query::{sqlite, unified};
use super::{DataType, Method};
use crate::base::text::Phrase;

const INTERCONNECTION: Phrase = Phrase(
    "collect with msprof --sys-interconnection-profiling=on",
    "请用 msprof --sys-interconnection-profiling=on 采集",
);

/// The counts are cumulative, so each port's first and last samples tell all. Its bandwidth is
/// labelled in bytes and set against bits, as the vendor does.
const PORT_SAMPLES: &str =
    "WITH ends AS (SELECT funcId port, min(timestampNs) opens, max(timestampNs) closes,
                          (max(timestampNs) - min(timestampNs)) / 1e9 seconds
                   FROM {table} WHERE deviceId = ?1 GROUP BY 1)
     SELECT printf('%d.%03d', opens / 1000, opens % 1000), b.bandwidth / 1048576.0,
            800 * (b.rxBytes - a.rxBytes) / (seconds * b.bandwidth), (b.rxPackets - a.rxPackets) / seconds,
            100.0 * (b.rxErrors - a.rxErrors) / (b.rxPackets - a.rxPackets),
            100.0 * (b.rxDropped - a.rxDropped) / (b.rxPackets - a.rxPackets),
            800 * (b.txBytes - a.txBytes) / (seconds * b.bandwidth), (b.txPackets - a.txPackets) / seconds,
            100.0 * (b.txErrors - a.txErrors) / (b.txPackets - a.txPackets),
            100.0 * (b.txDropped - a.txDropped) / (b.txPackets - a.txPackets), port
     FROM ends JOIN {table} a ON (a.deviceId, a.funcId, a.timestampNs) = (?1, port, opens)
               JOIN {table} b ON (b.deviceId, b.funcId, b.timestampNs) = (?1, port, closes)
     GROUP BY port ORDER BY port";

const PORT_REPORT: &str =
    "SELECT duration, bandwidth, rxbandwidth, rxpacket, rxerrorrate, rxdroppedrate,
            txbandwidth, txpacket, txerrorrate, txdroppedrate, funcid FROM {table} ORDER BY funcid";

const fn ports(name: &'static str, methods: &'static [Method]) -> DataType {
    DataType {
        name,
        columns: "Timestamp(us),Bandwidth(MB/s),Rx Bandwidth efficiency(%),rxPacket/s,rxError rate(%),rxDropped rate(%),Tx Bandwidth efficiency(%),txPacket/s,txError rate(%),txDropped rate(%),funcId",
        remedy: Phrase(
            "collect with msprof --sys-io-profiling=on",
            "请用 msprof --sys-io-profiling=on 采集",
        ),
        methods,
    }
}

pub const NIC: DataType = ports(
    "nic",
    &[
        unified("NIC", PORT_SAMPLES).method(),
        sqlite("nic", "NicReportData", PORT_REPORT).method(),
        Method::Copy("nic"),
    ],
);

pub const ROCE: DataType = ports(
    "roce",
    &[
        unified("ROCE", PORT_SAMPLES).method(),
        sqlite("roce", "RoceReportData", PORT_REPORT).method(),
        Method::Copy("roce"),
    ],
);

pub const DVPP: DataType = DataType {
    name: "dvpp",
    columns: "Dvpp Id,Engine Type,Engine ID,All Time(us),All Frame,All Utilization(%)",
    remedy: Phrase("collect with msprof --dvpp-profiling=on", "请用 msprof --dvpp-profiling=on 采集"),
    methods: &[
        sqlite(
            "peripheral",
            "DvppReportData",
            "SELECT dvppid,
                    CASE enginetype || '' WHEN '0' THEN 'VDEC' WHEN '1' THEN 'JPEGD' WHEN '2' THEN 'PNGD' WHEN '3' THEN 'JPEGE'
                         WHEN '4' THEN 'VPC' WHEN '5' THEN 'VENC' WHEN '6' THEN 'SCD' ELSE enginetype END,
                    engineid, alltime, allframe, iif(typeof(allutilization) = 'text', rtrim(allutilization, '%'), allutilization)
             FROM {table} ORDER BY dvppid, enginetype, engineid",
        )
        .method(),
        Method::Copy("dvpp"),
    ],
};

/// `$samples` gives `tx` and `rx` in MB/s.
macro_rules! throughputs {
    ($samples:literal) => {
        concat!(
            "WITH samples(tx, rx) AS (", $samples, ")
             SELECT 'Tx (MB/s)', max(tx), min(tx), avg(tx) FROM samples HAVING count(*) > 0
             UNION ALL SELECT 'Rx (MB/s)', max(rx), min(rx), avg(rx) FROM samples HAVING count(*) > 0"
        )
    };
}

pub const HCCS: DataType = DataType {
    name: "hccs",
    columns: "Mode,Max,Min,Average",
    remedy: INTERCONNECTION,
    methods: &[
        unified("HCCS", throughputs!("SELECT txThroughput / 1048576.0, rxThroughput / 1048576.0 FROM {table} WHERE deviceId = ?1"))
            .method(),
        sqlite("hccs", "HCCSEventsData", throughputs!("SELECT txThroughput, rxThroughput FROM {table}")).method(),
        Method::Copy("hccs"),
    ],
};

/// A row for each label, from the means of three columns that share a prefix.
macro_rules! mean_ranges {
    ($(($label:literal, $prefix:literal, $unit:literal)),+) => {
        concat!(
            "SELECT 0, 0, 0, 0 WHERE false",
            $(" UNION ALL SELECT '", $label, "', avg(", $prefix, "Min) / ", $unit, ", avg(", $prefix, "Max) / ", $unit,
              ", avg(", $prefix, "Avg) / ", $unit, " FROM {table} WHERE deviceId = ?1 HAVING count(*) > 0"),+
        )
    };
}

pub const PCIE: DataType = DataType {
    name: "pcie",
    columns: "Mode,Min,Max,Avg",
    remedy: INTERCONNECTION,
    methods: &[
        unified(
            "PCIE",
            mean_ranges![
                ("Tx_p_avg(MB/s)", "txPost", 1048576),
                ("Tx_np_avg(MB/s)", "txNonpost", 1048576),
                ("Tx_cpl_avg(MB/s)", "txCpl", 1048576),
                ("Tx_latency_avg(us)", "txNonpostLatency", 1000),
                ("Rx_p_avg(MB/s)", "rxPost", 1048576),
                ("Rx_np_avg(MB/s)", "rxNonpost", 1048576),
                ("Rx_cpl_avg(MB/s)", "rxCpl", 1048576)
            ],
        )
        .method(),
        Method::Copy("pcie"),
    ],
};
