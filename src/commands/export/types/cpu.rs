//! Types about the CPUs of a device or its host, and the processes on them.

use super::query::{Rows, sqlite};
use super::{DataType, MaybeSheet, Method, View, need};
use crate::base::table::Cell;
use crate::base::text::Phrase;
use crate::commands::export::sheet::Sheet;

const CPU_PROFILING: Phrase =
    Phrase("collect with msprof --sys-cpu-profiling=on", "请用 msprof --sys-cpu-profiling=on 采集");
const SYSTEM_PROFILING: Phrase =
    Phrase("collect with msprof --sys-profiling=on", "请用 msprof --sys-profiling=on 采集");
const PROCESS_PROFILING: Phrase =
    Phrase("collect with msprof --sys-pid-profiling=on", "请用 msprof --sys-pid-profiling=on 采集");

const EVENTS: &str =
    "SELECT pmuevent, NULL, sum(pmucount) FROM {table} GROUP BY 1 ORDER BY 3 DESC, 1";
const TOP_FUNCTIONS: &str =
    "SELECT func, module, sum(r11), 100.0 * sum(r11) / (SELECT sum(r11) FROM {table})
     FROM {table} GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 5";

const fn events(name: &'static str, methods: &'static [Method]) -> DataType {
    DataType { name, columns: "Event,Name,Count", remedy: CPU_PROFILING, methods }
}

const fn functions(name: &'static str, methods: &'static [Method]) -> DataType {
    DataType { name, columns: "Function,Module,Cycles,Cycles(%)", remedy: CPU_PROFILING, methods }
}

pub const CONTROL_CPU_PMU_EVENTS: DataType = events(
    "control_cpu_pmu_events",
    &[
        sqlite("ctrlcpu", "OriginalData", EVENTS).then(name_events),
        Method::Copy("ctrl_cpu_pmu_events"),
    ],
);

pub const AI_CPU_PMU_EVENTS: DataType = events(
    "ai_cpu_pmu_events",
    &[sqlite("aicpu", "OriginalData", EVENTS).then(name_events), Method::Copy("ai_cpu_pmu_events")],
);

pub const TS_CPU_PMU_EVENTS: DataType = events(
    "ts_cpu_pmu_events",
    &[
        sqlite(
            "tscpu",
            "TsOriginalData",
            "SELECT event, NULL, sum(count) FROM {table} GROUP BY 1 ORDER BY 3 DESC, 1",
        )
        .then(name_events),
        Method::Copy("ts_cpu_pmu_events"),
    ],
);

pub const CONTROL_CPU_TOP_FUNCTIONS: DataType = functions(
    "control_cpu_top_functions",
    &[
        sqlite("ctrlcpu", "EventCount", TOP_FUNCTIONS).method(),
        Method::Copy("ctrl_cpu_top_function"),
    ],
);

pub const AI_CPU_TOP_FUNCTIONS: DataType = functions(
    "ai_cpu_top_functions",
    &[sqlite("aicpu", "EventCount", TOP_FUNCTIONS).method(), Method::Copy("ai_cpu_top_function")],
);

pub const SYS_CPU_USAGE: DataType = DataType {
    name: "sys_cpu_usage",
    columns: "Cpu Type,User(%),Sys(%),IoWait(%),Irq(%),Soft(%),Idle(%)",
    remedy: SYSTEM_PROFILING,
    methods: &[
        sqlite(
            "cpu_usage",
            "SysCpuUsage",
            "SELECT cputype, user / percent, sys / percent, iowait / percent, irq / percent, soft / percent, idle / percent
             FROM (SELECT cputype, sum(user) user, sum(sys) sys, sum(iowait) iowait, sum(irq) irq,
                          sum(soft) soft, sum(idle) idle,
                          sum(user + nice + sys + idle + iowait + irq + soft + steal + guest + gnice) / 100.0 percent
                   FROM {table} WHERE cputype != '' GROUP BY 1)
             ORDER BY 1",
        )
        .method(),
        Method::Copy("cpu_usage"),
    ],
};

pub const PROCESS_CPU_USAGE: DataType = DataType {
    name: "process_cpu_usage",
    columns: "PID,Name,CPU(%)",
    remedy: PROCESS_PROFILING,
    methods: &[
        sqlite(
            "cpu_usage",
            "ProCpuUsage",
            "SELECT pid, process_name, avg(100.0 * (utime + stime + cutime + cstime) / sys_usage)
             FROM {table} GROUP BY 1, 2 ORDER BY 3 DESC, 2, 1 LIMIT 50",
        )
        .method(),
        Method::Copy("process_cpu_usage"),
    ],
};

pub const SYS_MEM: DataType = DataType {
    name: "sys_mem",
    columns: "Memory Total,Memory Free,Buffers,Cached,Share Memory,Commit Limit,Committed AS,Huge Pages Total(pages),Huge Pages Free(pages)",
    remedy: SYSTEM_PROFILING,
    methods: &[Method::Derive(system_memory), Method::Copy("sys_mem")],
};

pub const PROCESS_MEM: DataType = DataType {
    name: "process_mem",
    columns: "PID,Name,Size(pages),Resident(pages),Shared(pages)",
    remedy: PROCESS_PROFILING,
    methods: &[
        sqlite(
            "memory",
            "pidmem",
            "SELECT * FROM (SELECT pid, max(name) name, cast(avg(size) AS INT) size,
                                   cast(avg(resident) AS INT) resident, cast(avg(shared) AS INT) shared
                            FROM {table} GROUP BY 1)
             ORDER BY size + resident + shared DESC, name, pid",
        )
        .method(),
        Method::Copy("process_mem"),
    ],
};

/// The table names the unit of its sizes, which is that of `/proc/meminfo` where it does not.
fn system_memory(view: View<'_>) -> MaybeSheet<'_> {
    let sql = "SELECT avg(memtotal), avg(memfree), avg(buffers), avg(cached), avg(shmem), avg(commitlimit),
                      avg(committed_as), avg(hugepages_total), avg(hugepages_free)
               FROM {table} HAVING count(*) > 0";
    let found = need!(sqlite("memory", "sysmem", sql).rows(view)?);
    let units =
        sqlite("memory", "sysmem", "SELECT unit FROM {table} LIMIT 1").rows(view).ok().flatten();
    let unit = match units.as_ref().map(|found| &found.data[0][0]) {
        Some(Cell::Text(unit)) => unit,
        _ => "kB",
    };
    let with_unit =
        |title: &str| if title.ends_with(')') { title.into() } else { format!("{title}({unit})") };
    let whole = found.data[0].iter().map(|mean| mean.number().map(f64::trunc).into()).collect();
    Ok(Sheet::new(&found.origin, view.columns.split(',').map(with_unit).collect(), [whole]))
}

/// Events are stored as `r11` or `0x11`.
fn name_events(_: View, rows: &mut Rows) {
    for row in rows {
        let (Cell::Text(stored) | Cell::Decimal(stored)) = &row[0] else { continue };
        let digits = stored.trim_start_matches("0x").trim_start_matches('r');
        if let Ok(number) = usize::from_str_radix(digits, 16) {
            row[0] = format!("{number:#x}").into();
            row[1] = COMMON_EVENTS.get(number).copied().into();
        }
    }
}

/// The common events of Armv8, by number.
const COMMON_EVENTS: [&str; 49] = [
    "Sw_incr",
    "L1i_cache_refill",
    "L1i_tlb_refill",
    "L1d_cache_refill",
    "L1d_cache",
    "L1d_tlb_refill",
    "Ld_retired",
    "St_retired",
    "Inst_retired",
    "Exc_taken",
    "Exc_return",
    "Cid_write_retired",
    "Pc_write_retired",
    "Br_immed_retired",
    "Br_return_retired",
    "Unaligned_ldst_retired",
    "Br_mis_pred",
    "Cpu_cycles",
    "Br_pred",
    "Mem_access",
    "L1i_cache",
    "L1d_cache_wb",
    "L2d_cache",
    "L2d_cache_refill",
    "L2d_cache_wb",
    "Bus_access",
    "Memory_error",
    "Inst_spec",
    "Ttbr_write_retired",
    "Bus_cycles",
    "Chain",
    "L1d_cache_allocate",
    "L2d_cache_allocate",
    "Br_retired",
    "Br_mis_pred_retired",
    "Stall_frontend",
    "Stall_backend",
    "L1d_tlb",
    "L1i_tlb",
    "L2i_cache",
    "L2i_cache_refill",
    "L3d_cache_allocate",
    "L3d_cache_refill",
    "L3d_cache",
    "L3d_cache_wb",
    "L2d_tlb_refill",
    "L2i_tlb_refill",
    "L2d_tlb",
    "L2i_tlb",
];
