//! A small capture with mstx marks, which is written as a database or as text. Times are in µs.

use std::path::Path;

use rusqlite::{Connection, params};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::advisor_support::put;

pub const ORIGIN: i64 = 1_760_000_000_000_000_000;
const MAIN_THREAD: i64 = 100;
const QUEUE_THREAD: i64 = 101;
const NONE: i64 = u32::MAX as i64;
const SCHEMA: &str = include_str!("profiler.sql");

pub type Span = (i64, i64);

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Database,
    Text,
}

pub struct Capture {
    pub rank: u32,
    pub metadata: Map<String, Value>,
    database: Connection,
    events: Vec<Value>,
    kernel_table: String,
    last_id: i64,
}

/// The same ranks in both forms.
pub fn jobs(ranks: u32, describe: impl Fn(&mut Capture)) -> [TempDir; 2] {
    [Form::Database, Form::Text].map(|form| {
        let folder = tempfile::tempdir().unwrap();
        for rank in 0..ranks {
            let mut capture = Capture::new(rank);
            describe(&mut capture);
            capture.write(&folder.path().join(format!("rank{rank}_ascend_pt")), form);
        }
        folder
    })
}

fn nanos(micros: i64) -> i64 {
    ORIGIN + 1000 * micros
}

fn stamp(micros: i64) -> String {
    format!("{}.000", nanos(micros) / 1000)
}

impl Capture {
    fn new(rank: u32) -> Self {
        let database = Connection::open_in_memory().unwrap();
        database.execute_batch(SCHEMA).unwrap();
        database.execute("INSERT INTO RANK_DEVICE_MAP VALUES (?, 0)", [rank]).unwrap();
        let process = |(name, pid)| json!({"ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": {"name": name}});
        let events =
            ["Python", "Ascend Hardware", "Communication"].into_iter().zip(1..).map(process);
        let kernel_table = "Task ID,Stream ID,Name,Type,Accelerator Core,Start Time(us),Duration(us),Input Shapes,Input Data Types,Output Shapes\n";
        Self {
            rank,
            metadata: Map::new(),
            database,
            events: events.collect(),
            kernel_table: kernel_table.into(),
            last_id: 0,
        }
    }

    fn id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    fn insert(&self, table: &str, values: &[&dyn rusqlite::ToSql]) {
        let slots = vec!["?"; values.len()].join(",");
        self.database.execute(&format!("INSERT INTO {table} VALUES ({slots})"), values).unwrap();
    }

    fn string(&self, text: &str) -> i64 {
        self.database
            .execute("INSERT OR IGNORE INTO STRING_IDS (value) VALUES (?)", [text])
            .unwrap();
        self.database
            .query_row("SELECT id FROM STRING_IDS WHERE value = ?", [text], |row| row.get(0))
            .unwrap()
    }

    fn event(
        &mut self,
        category: &str,
        name: &str,
        (pid, tid): (i64, i64),
        (start, end): Span,
        args: Value,
    ) {
        self.events.push(json!({"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": stamp(start), "dur": end - start, "args": args}));
    }

    fn framework(&mut self, category: &str, name: &str, tid: i64, span: Span, connection: i64) {
        let (link, kind) = (self.id(), if category == "cpu_op" { 50001 } else { 50002 });
        self.insert("CONNECTION_IDS", params![link, connection]);
        self.insert(
            "PYTORCH_API",
            params![nanos(span.0), nanos(span.1), tid, link, self.string(name), kind],
        );
        let args =
            if category == "cpu_op" { json!({}) } else { json!({"correlation_id": connection}) };
        self.event(category, name, (1, tid), span, args);
    }

    /// Gives its global id.
    fn task(&mut self, kind: &str, span: Span, connection: i64, stream: i64) -> i64 {
        let id = self.id();
        self.insert(
            "TASK",
            params![
                nanos(span.0),
                nanos(span.1),
                0,
                connection,
                id,
                self.string(kind),
                NONE,
                stream,
                id,
                NONE
            ],
        );
        id
    }

    pub fn group(&mut self, id: &str, name: &str, ranks: &[u32]) {
        let groups = self.metadata.entry("parallel_group_info").or_insert(json!({}));
        groups[id] = json!({"group_name": name, "global_ranks": ranks});
    }

    pub fn step(&mut self, id: i64, span: Span) {
        self.insert("STEP_TIME", params![id, nanos(span.0), nanos(span.1)]);
        let unused = self.id();
        self.framework("cpu_op", &format!("ProfilerStep#{id}"), MAIN_THREAD, span, unused);
    }

    fn mstx(&mut self, name: &str, domain: &str, tid: i64, span: Span, connection: i64) {
        let (kind, label) = if span.0 == span.1 { (3, "marker_ex") } else { (2, "start/end") };
        self.insert(
            "MSTX_EVENTS",
            params![
                nanos(span.0),
                nanos(span.1),
                kind,
                self.string(name),
                tid,
                self.string(domain),
                connection
            ],
        );
        self.event("", name, (1, tid), span, json!({"event_type": label, "domain": domain}));
    }

    pub fn range(&mut self, name: &str, domain: &str, span: Span) {
        let connection = self.id();
        self.mstx(name, domain, MAIN_THREAD, span, connection);
    }

    /// A mark if `host` is empty. It reaches CANN `lag` after the framework's call.
    pub fn on_stream(&mut self, name: &str, host: Span, lag: i64, device: Span) {
        let connection = self.id();
        let calls = match host.0 == host.1 {
            true => vec![("mstx_mark_op", host.0)],
            false => vec![("mstx_range_start_op", host.0), ("mstx_range_end_op", host.1)],
        };
        for (call, at) in calls {
            let [trip, unused] = [self.id(), self.id()];
            let link = if host.0 == host.1 { connection } else { unused };
            self.framework("cpu_op", call, MAIN_THREAD, (at, at + 3), link);
            self.framework(
                "enqueue",
                &format!("Enqueue@{call}"),
                MAIN_THREAD,
                (at + 1, at + 2),
                trip,
            );
            self.framework(
                "dequeue",
                &format!("Dequeue@{call}"),
                QUEUE_THREAD,
                (at + lag - 1, at + lag + 1),
                trip,
            );
        }
        self.mstx(name, "default", QUEUE_THREAD, (host.0 + lag, host.1 + lag), connection);
        let id = self.task("MsTx", device, connection, 2);
        self.event("", name, (2, 2), device, json!({"Physic Stream Id": 2, "Task Id": id}));
    }

    /// An operator that lasts 10 µs, and its kernels: each with its type, its input and output shapes
    /// and its time on the device.
    pub fn operator(&mut self, name: &str, at: i64, kernels: &[(&str, [&str; 2], Span)]) {
        let connection = self.id();
        self.framework("cpu_op", name, MAIN_THREAD, (at, at + 10), connection);
        self.insert(
            "CANN_API",
            params![
                nanos(at + 2),
                nanos(at + 4),
                10000,
                MAIN_THREAD,
                connection,
                self.string("launch")
            ],
        );
        for &(kind, [inputs, outputs], span) in kernels {
            let core =
                if kind.to_lowercase().contains("matmul") { "AI_CORE" } else { "AI_VECTOR_CORE" };
            let (id, name) = (self.task(core, span, connection, 2), format!("aclnn{kind}"));
            let types = vec!["FLOAT16"; inputs.split(';').count()].join(";");
            let texts =
                [&name, core, kind, &types, &format!("\"{inputs}\""), &format!("\"{outputs}\"")]
                    .map(|it| self.string(it));
            self.insert(
                "COMPUTE_TASK_INFO",
                params![id, texts[0], texts[1], texts[2], texts[3], texts[4], texts[5]],
            );
            self.event(
                "",
                &name,
                (2, 2),
                span,
                json!({"Task Type": core, "Physic Stream Id": 2, "Task Id": id}),
            );
            for (phase, pid, tid, time) in [("s", 1, MAIN_THREAD, at), ("f", 2, 2, span.0)] {
                self.events.push(json!({"ph": phase, "cat": "async_npu", "name": "torch_to_npu", "id": id, "pid": pid, "tid": tid, "ts": stamp(time)}));
            }
            let (start, duration) = (stamp(span.0), span.1 - span.0);
            self.kernel_table += &format!(
                "{id},2,{name},{kind},{core},{start},{duration},\"{inputs}\",{types},\"{outputs}\"\n"
            );
        }
    }

    /// A send or a receive, with this rank's position in the group and its peer's.
    pub fn transfer(&mut self, name: &str, group: &str, span: Span, [own, peer]: [u32; 2]) {
        let connection = self.id();
        let kind = format!("{}_", name.split("__").next().unwrap());
        let [stored, kind, group, wait] =
            [name, &kind, group, "Notify_Wait"].map(|it| self.string(it));
        self.insert(
            "CANN_API",
            params![
                nanos(span.0 - 2),
                nanos(span.0 - 1),
                10000,
                MAIN_THREAD,
                connection,
                self.string("launch")
            ],
        );
        self.insert(
            "COMMUNICATION_OP",
            params![stored, nanos(span.0), nanos(span.1), connection, group, connection, kind],
        );
        let task = self.task("NOTIFY_WAIT_SQE", span, connection, 5);
        self.insert(
            "COMMUNICATION_TASK_INFO",
            params![task, wait, 0, group, own, peer, connection],
        );
        self.event("", name, (3, 0), span, json!({}));
        self.event(
            "",
            "Notify_Wait",
            (3, 1),
            span,
            json!({"src rank": own, "dst rank": peer, "transport type": "LOCAL"}),
        );
    }

    fn write(self, folder: &Path, form: Form) {
        let (rank, output) = (self.rank, folder.join("ASCEND_PROFILER_OUTPUT"));
        put(&folder.join(format!("profiler_info_{rank}.json")), "{}");
        let chip = json!({"DeviceInfo": [{"id": 0, "ai_core_num": 20, "aic_frequency": "1800"}]});
        put(&folder.join("PROF_1/device_0/info.json.0"), chip.to_string());
        if form == Form::Text {
            put(&folder.join("profiler_metadata.json"), json!(self.metadata).to_string());
            put(&output.join("trace_view.json"), json!(self.events).to_string());
            if self.kernel_table.lines().count() > 1 {
                put(&output.join("kernel_details.csv"), &self.kernel_table);
            }
            return;
        }
        self.metadata
            .iter()
            .for_each(|(name, value)| self.insert("META_DATA", params![name, value.to_string()]));
        // The exporter leaves out the tables that it has no rows for.
        for table in ["COMMUNICATION_OP", "COMMUNICATION_TASK_INFO", "STEP_TIME"] {
            if self.database.query_row(&format!("SELECT 1 FROM {table}"), [], |_| Ok(())).is_err() {
                self.database.execute(&format!("DROP TABLE {table}"), []).unwrap();
            }
        }
        std::fs::create_dir_all(&output).unwrap();
        let path = output.join(format!("ascend_pytorch_profiler_{rank}.db"));
        self.database.execute("VACUUM INTO ?", [path.to_str()]).unwrap();
    }
}
