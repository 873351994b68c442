//! The usual questions, as SQL with parameters.

use crate::base::text::Phrase;

pub struct NamedQuery {
    pub name: &'static str,
    pub doc: Phrase,
    pub parameters: &'static [Parameter],
    pub sql: &'static str,
}

pub struct Parameter {
    pub name: &'static str,
    pub kind: ValueKind,
    pub absent: Absent,
    pub doc: Phrase,
}

#[derive(Clone, Copy)]
pub enum ValueKind {
    /// Since the capture's start, or since the epoch.
    Moment,
    Duration,
    Count,
    Text,
}

/// What a parameter is if it is not given.
#[derive(Clone, Copy)]
pub enum Absent {
    Refused,
    Null,
    Default(&'static str),
}

const fn limit(rows: &'static str) -> Parameter {
    let doc = Phrase("The most rows to show, or `all`", "最多显示的行数，或 `all`");
    Parameter { name: "limit", kind: ValueKind::Count, absent: Absent::Default(rows), doc }
}

const fn text(name: &'static str, absent: Absent, doc: Phrase) -> Parameter {
    Parameter { name, kind: ValueKind::Text, absent, doc }
}

const FROM: Parameter = Parameter {
    name: "from",
    kind: ValueKind::Moment,
    absent: Absent::Refused,
    doc: Phrase(
        "Such as `40ms` since the capture's start, or a report's `timestamp_us` after `@`",
        "距采集开始的时间（如 `40ms`），或 `@` 加报告中的 `timestamp_us`",
    ),
};
const TO: Parameter =
    Parameter { name: "to", doc: Phrase("The window's end", "窗口的结束时刻"), ..FROM };
const SHORTEST: Parameter = Parameter {
    name: "shortest",
    kind: ValueKind::Duration,
    absent: Absent::Default("0"),
    doc: Phrase("Leaves out shorter events", "略去比这更短的事件"),
};

pub static ALL: [NamedQuery; 10] = [
    NamedQuery {
        name: "totals",
        doc: Phrase(
            "Kernel time by name, over the whole capture",
            "整份采集中按名称汇总的 kernel 耗时",
        ),
        parameters: &[limit("20")],
        sql: "\
SELECT count(*) AS calls, sum(duration_us) AS total_us, median(duration_us) AS median_us,
       max(duration_us) AS longest_us, name
FROM kernels WHERE role != 'carrier'
GROUP BY name ORDER BY total_us DESC, name LIMIT :limit",
    },
    NamedQuery {
        name: "window",
        doc: Phrase(
            "What the device ran between two times, and why it was idle",
            "两个时刻之间设备执行了什么、为何空闲",
        ),
        parameters: &[FROM, TO, SHORTEST, limit("all")],
        sql: "\
SELECT * FROM (
  SELECT rank, step, start_us, duration_us, 'kernel' AS kind, name, operator, line
  FROM kernels WHERE role = 'compute'
  UNION ALL
  SELECT rank, step, start_us, duration_us, 'collective', name, operator, line FROM collectives
  UNION ALL
  SELECT rank, step, start_us, duration_us, 'gap', cause, operator, line FROM gaps)
WHERE start_us < :to AND (start_us >= :from OR round(start_us + duration_us, 3) > :from)
  AND duration_us >= :shortest
ORDER BY start_us, rank LIMIT :limit",
    },
    NamedQuery {
        name: "host-window",
        doc: Phrase("What the host ran between two times", "两个时刻之间 Host 执行了什么"),
        parameters: &[FROM, TO, SHORTEST, limit("all")],
        sql: "\
SELECT rank, step, thread, start_us, duration_us, self_us, kind, name, line
FROM host_events
WHERE start_us < :to AND (start_us >= :from OR round(start_us + duration_us, 3) > :from)
  AND duration_us >= :shortest
ORDER BY start_us, rank, duration_us DESC LIMIT :limit",
    },
    NamedQuery {
        name: "slowest",
        doc: Phrase(
            "The slowest calls of a kernel, collective, operator or function",
            "某个 kernel、通信算子、算子或函数最慢的几次调用",
        ),
        parameters: &[
            text(
                "name",
                Absent::Refused,
                Phrase("A name or a type; `*` stands for any text", "名称或类型；`*` 代表任意文本"),
            ),
            text(
                "shapes",
                Absent::Null,
                Phrase("Only calls with these input shapes", "只看输入为这些 shape 的调用"),
            ),
            limit("10"),
        ],
        sql: "\
SELECT rank, step, start_us, duration_us, kind, name, shapes, line FROM (
  SELECT rank, step, start_us, duration_us, 'kernel' AS kind, name, type, shapes, line
  FROM kernels WHERE role = 'compute'
  UNION ALL
  SELECT rank, step, start_us, duration_us, 'collective', name, type, NULL, line FROM collectives
  UNION ALL
  SELECT rank, step, start_us, duration_us, kind, name, NULL, shapes, line FROM host_events)
WHERE (name = :name OR name GLOB :name OR type GLOB :name) AND (:shapes IS NULL OR shapes = :shapes)
ORDER BY duration_us DESC, start_us LIMIT :limit",
    },
    NamedQuery {
        name: "line",
        doc: Phrase(
            "The kernels and collectives that a source line launched, also through its callees",
            "某行源码（含其调用的函数）下发的 kernel 和通信算子",
        ),
        parameters: &[
            text(
                "line",
                Absent::Refused,
                Phrase(
                    "The end of a path and a line: `train.py:88`",
                    "路径的结尾和行号：`train.py:88`",
                ),
            ),
            limit("all"),
        ],
        sql: "\
SELECT count(*) AS calls, sum(duration_us) AS total_us, operator, name FROM (
  SELECT profile, stack, duration_us, operator, name FROM kernels WHERE role = 'compute'
  UNION ALL
  SELECT profile, stack, duration_us, operator, type FROM collectives)
WHERE (profile, stack) IN (
  SELECT profile, stack FROM stacks
  WHERE instr('/' || source, '/' || ltrim(replace(:line, ':', '('), '/') || '):'))
GROUP BY operator, name ORDER BY total_us DESC, name LIMIT :limit",
    },
    NamedQuery {
        name: "lines",
        doc: Phrase("Kernel time by source line", "按源码行汇总的 kernel 耗时"),
        parameters: &[limit("20")],
        sql: "\
SELECT count(*) AS calls, sum(duration_us) AS total_us, line
FROM kernels WHERE role != 'carrier'
GROUP BY line ORDER BY total_us DESC, line LIMIT :limit",
    },
    NamedQuery {
        name: "layers",
        doc: Phrase(
            "Kernel time by layer and phase, in the steps that count",
            "计入统计的 step 中按层和阶段汇总的 kernel 耗时",
        ),
        parameters: &[],
        sql: "\
SELECT rank, layer, phase, count(*) AS calls, sum(duration_us) AS total_us
FROM kernels WHERE counted AND role = 'compute'
GROUP BY profile, layer, phase ORDER BY profile, layer NULLS LAST, min(id)",
    },
    NamedQuery {
        name: "gaps",
        doc: Phrase("The device's longest gaps, with their causes", "设备最长的几段空闲及其原因"),
        parameters: &[limit("10")],
        sql: "\
SELECT rank, step, start_us, duration_us, cause, operator, line, next_task
FROM gaps ORDER BY duration_us DESC, start_us LIMIT :limit",
    },
    NamedQuery {
        name: "ledger",
        doc: Phrase("Each rank's mean step, by cause", "各 rank 的平均 step 按原因的划分"),
        parameters: &[],
        sql: "\
SELECT rank, cause, avg(time_us) AS mean_us, max(time_us) AS longest_us
FROM ledger WHERE counted
GROUP BY profile, cause HAVING mean_us > 0 ORDER BY profile, mean_us DESC",
    },
    NamedQuery {
        name: "evidence",
        doc: Phrase("Every row of a finding's evidence", "某条发现的全部证据"),
        parameters: &[
            text(
                "check",
                Absent::Refused,
                Phrase("A check's id, as in `advisor list`", "检查项，同 `advisor list`"),
            ),
            Parameter {
                name: "nth",
                kind: ValueKind::Count,
                absent: Absent::Null,
                doc: Phrase(
                    "Which of that check's findings, from 1",
                    "该检查项的第几条发现，从 1 起",
                ),
            },
        ],
        sql: "\
SELECT e.rank, e.calls, e.time_us, e.saving_us, e.longest_us, e.start_us, e.name, e.operator,
       e.line, e.facts
FROM evidence e JOIN findings f USING (finding)
WHERE f.check_id = :check AND (:nth IS NULL OR :nth < 0 OR f.nth = :nth)
ORDER BY e.rowid",
    },
];
