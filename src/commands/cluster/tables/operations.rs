//! Every rank's record of every collective. They arrive by rank and leave by step or by group, so
//! they wait in a temporary file, and memory holds only an index.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};

use anyhow::Result;
use indexmap::IndexSet;
use serde_json::Value;

use super::groups::Groups;
use super::{TOTAL, step_label, string};
use crate::base::error::{failure, with_help};
use crate::base::stats::{ratio, round_to};
use crate::base::table::{Cell, row};
use crate::base::text::text;
use crate::commands::cluster::destination::{Destination, TableName};
use crate::model::tables::{Operation, OperationKey, Record};

pub struct Operations {
    spool: File,
    length: u64,
    keys: IndexSet<OperationKey>,
    entries: Vec<Entry>,
}

#[derive(Clone, Copy)]
struct Entry {
    key: u32,
    rank: u32,
    offset: u64,
    length: u32,
}

/// One level of nested JSON objects: whether two entries share a member, and that member's name.
type Level<'a> = (&'a dyn Fn(&Entry, &Entry) -> bool, &'a dyn Fn(&Entry) -> String);

impl Operations {
    pub fn new() -> Result<Self> {
        let spool = tempfile::tempfile().map_err(spool_failed)?;
        Ok(Self { spool, length: 0, keys: IndexSet::new(), entries: Vec::new() })
    }

    pub fn add(&mut self, rank: u32, operations: Vec<Operation>) -> Result<()> {
        let (totals, mut buffer) = (totals(&operations), Vec::new());
        for Operation { key, record } in operations.into_iter().chain(totals) {
            let start = buffer.len();
            serde_json::to_writer(&mut buffer, &record)?;
            let (key, length) =
                (self.keys.insert_full(key).0 as u32, (buffer.len() - start) as u32);
            self.entries.push(Entry { key, rank, offset: self.length + start as u64, length });
        }
        self.length += buffer.len() as u64;
        self.spool.write_all(&buffer).map_err(spool_failed)
    }

    fn key(&self, entry: &Entry) -> &OperationKey {
        &self.keys[entry.key as usize]
    }

    fn json(&self, entry: &Entry) -> Result<Vec<u8>> {
        let (mut spool, mut json) = (&self.spool, vec![0; entry.length as usize]);
        let read =
            spool.seek(SeekFrom::Start(entry.offset)).and_then(|_| spool.read_exact(&mut json));
        read.map(|()| json).map_err(spool_failed)
    }

    /// Rank set, step, operation, rank.
    pub fn write_json(&self, groups: &Groups, out: &mut dyn Write) -> Result<()> {
        let (rank_sets, mut entries) = (groups.rank_sets(), self.entries.clone());
        // A rank set can be kilobytes long, so sort by its place among them.
        let distinct: IndexSet<&str> = rank_sets.values().map(String::as_str).collect();
        let places: BTreeMap<&str, _> = rank_sets
            .iter()
            .map(|(hash, set)| (*hash, distinct.get_index_of(set.as_str())))
            .collect();
        let set_of: Vec<_> = self.keys.iter().map(|key| places[key.group.as_str()]).collect();
        let set = |entry: &Entry| set_of[entry.key as usize];
        entries
            .sort_by_key(|e| (set(e), self.key(e).step, self.key(e).is_summary(), e.key, e.rank));

        let key = |entry: &Entry| self.key(entry);
        let levels: [Level; 4] = [
            (&|a, b| set(a) == set(b), &|it| rank_sets[key(it).group.as_str()].clone()),
            (&|a, b| key(a).step == key(b).step, &|it| step_label(key(it).step)),
            (&|a, b| a.key == b.key, &|it| format!("{}@{}", key(it).name, key(it).group)),
            (&|a, b| a.rank == b.rank, &|it| it.rank.to_string()),
        ];
        self.write_nested(&entries, &levels, out)
    }

    fn write_nested(&self, entries: &[Entry], levels: &[Level], out: &mut dyn Write) -> Result<()> {
        let Some(((same, label), inner)) = levels.split_first() else {
            return Ok(out.write_all(&self.json(&entries[0])?)?);
        };
        out.write_all(b"{")?;
        for (index, run) in entries.chunk_by(same).enumerate() {
            write!(out, "{}{}:", if index == 0 { "" } else { "," }, Value::from(label(&run[0])))?;
            self.write_nested(run, inner, out)?;
        }
        Ok(out.write_all(b"}")?)
    }

    pub fn write_rows(mut self, to: &mut Destination) -> Result<()> {
        self.entries.sort_by_key(|entry| (self.keys[entry.key as usize].step, entry.rank));
        let rows = |of: fn(&Record) -> Vec<Vec<Cell>>| {
            let this = &self;
            this.entries.iter().flat_map(move |entry| {
                let key = this.key(entry);
                let head =
                    row![step_label(key.step), entry.rank, string(&key.name), string(&key.group)];
                let parse = |json: Vec<u8>| {
                    serde_json::from_slice(&json).map_err(|cause| spool_failed(cause.into()))
                };
                let whole = |tail| Ok([head.clone(), tail].concat());
                match this.json(entry).and_then(parse) {
                    Ok(record) => of(&record).into_iter().map(whole).collect(),
                    Err(error) => vec![Err(error)],
                }
            })
        };
        to.stream(
            TableName("ClusterCommunicationTime", "cluster_communication_time.csv"),
            "step TEXT, rank_id INTEGER, hccl_op_name TEXT, group_name TEXT, start_timestamp REAL,
             elapsed_time REAL, transit_time REAL, wait_time REAL, synchronization_time REAL,
             idle_time REAL, synchronization_time_ratio REAL, wait_time_ratio REAL",
            rows(time_rows),
        )?;
        to.stream(
            TableName("ClusterCommunicationBandwidth", "cluster_communication_bandwidth.csv"),
            "step TEXT, rank_id INTEGER, hccl_op_name TEXT, group_name TEXT, band_type TEXT,
             transit_size REAL, transit_time REAL, bandwidth REAL, large_packet_ratio REAL,
             package_size REAL, count INTEGER, total_duration REAL",
            rows(bandwidth_rows),
        )
    }
}

fn spool_failed(cause: std::io::Error) -> anyhow::Error {
    let folder = std::env::temp_dir();
    let folder = folder.display();
    failure(with_help(
        text!(
            "{folder}: {cause}: cannot use a temporary file",
            "{folder}：无法使用临时文件：{cause}"
        ),
        text!(
            "set TMPDIR to a folder that you can write to and that has free space",
            "请把 TMPDIR 设为可写且有剩余空间的目录"
        ),
    ))
}

/// One rank's sum for each step and group.
fn totals(operations: &[Operation]) -> Vec<Operation> {
    let mut sums: BTreeMap<(Option<i64>, &str), Record> = BTreeMap::new();
    for Operation { key, record } in operations {
        let Record { times, transfers } = sums.entry((key.step, &key.group)).or_default();
        times.elapsed += record.times.elapsed;
        times.transit += record.times.transit;
        times.wait += record.times.wait;
        times.synchronization += record.times.synchronization;
        times.idle += record.times.idle;
        for (transport, transfer) in &record.transfers {
            let sum = transfers.entry(transport.clone()).or_default();
            (sum.size, sum.time) = (sum.size + transfer.size, sum.time + transfer.time);
            sum.bandwidth = round_to(ratio(sum.size, sum.time), 4);
            for (size, &(count, time)) in &transfer.packets {
                let packets = sum.packets.entry(size.clone()).or_default();
                *packets = (packets.0.saturating_add(count), packets.1 + time);
            }
        }
    }
    let total = |((step, group), record): ((_, &str), Record)| Operation {
        key: OperationKey { step, name: TOTAL.into(), group: group.into() },
        record: Record { times: record.times.with_ratios(), ..record },
    };
    sums.into_iter().map(total).collect()
}

fn time_rows(Record { times, .. }: &Record) -> Vec<Vec<Cell>> {
    let parts = row![times.elapsed, times.transit, times.wait, times.synchronization, times.idle];
    let ratios = row![times.synchronization_ratio, times.wait_ratio];
    vec![[row![times.start.unwrap_or(0.0)], parts, ratios].concat()]
}

/// A row for each packet size of each transport in use.
fn bandwidth_rows(record: &Record) -> Vec<Vec<Cell>> {
    let mut rows = Vec::new();
    for (transport, sum) in
        record.transfers.iter().filter(|(_, sum)| sum.size > 0.0 || sum.time > 0.0)
    {
        let large = sum.large_packet_ratio.unwrap_or(0.0);
        let packets =
            sum.packets.iter().map(|(size, &packets)| (size.parse().unwrap_or(0.0), packets));
        let unlisted = sum.packets.is_empty().then_some((0.0, (0, 0.0)));
        rows.extend(packets.chain(unlisted).map(|(size, (count, time)): (f64, (u64, f64))| {
            row![transport.as_str(), sum.size, sum.time, sum.bandwidth, large, size, count, time]
        }));
    }
    rows
}
