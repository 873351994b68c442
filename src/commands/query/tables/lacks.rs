//! Why a profile has no rows for a table, or no values for a column.

use super::RankView;
use crate::base::text::Text;
use crate::model::{Layer, Missing, Profile};

pub struct Lack {
    pub reason: Text,
    /// Whether the capture cannot tell. Otherwise there was nothing to list.
    pub is_unknown: bool,
}

fn no_start_times() -> Text {
    Text::new(
        "no usable start times: pass the profiler's original trace, kernel table or database",
        "没有可用的开始时间：请提供 profiler 生成的原始 trace、kernel 表或数据库",
    )
}

/// For a table without rows. `None` if only the choice of steps left it so.
pub fn lack_of_table(view: &RankView, table: &str) -> Option<Lack> {
    let Profile { device, host, memory, ranges, counters, .. } = view.profile;
    let unknown = |reason| Some(Lack { reason, is_unknown: true });
    let missing = |what| unknown(view.profile.lack(what));
    let nothing = |en, zh| Some(Lack { reason: Text::new(en, zh), is_unknown: false });
    let communicates =
        || view.analysis.steps.all.iter().any(|it| it.vendor.communication.is_positive());
    match table {
        "kernels" if device.listed_kernels().next().is_none() => missing(Missing::KernelList),
        "collectives" if device.collectives.is_empty() => {
            match device.has_tasks() && !communicates() {
                true => nothing("the capture records no collectives", "采集中没有通信算子"),
                false => missing(Missing::KernelList),
            }
        }
        "gaps" if device.unordered => unknown(no_start_times()),
        "gaps" if view.analysis.steps.all.is_empty() => missing(Missing::DeviceTasks),
        "stacks" if !device.has_tasks() => missing(Missing::KernelList),
        "stacks" => missing(Missing::Stacks),
        "host_events" if host.threads().next().is_none() => missing(Missing::HostEvents),
        "ranges" if ranges.is_empty() => nothing(
            "no ranges: mark them with mstx, and turn mstx on in the profiler; `record_function` is in host_events",
            "没有区间：请用 mstx 标记，并在采集时开启 mstx；`record_function` 见 host_events",
        ),
        "memory" if memory.samples.is_empty() => missing(Missing::Memory),
        "allocations" if memory.allocations.is_empty() => missing(Missing::Memory),
        "counters" if counters.columns().is_empty() => missing(Missing::PipeCounters),
        _ => None,
    }
}

/// For a column that is null in every row.
pub fn lack_of_column(profile: &Profile, table: &str, column: &str) -> Option<Text> {
    let has_host = profile.host.threads().next().is_some();
    let has_stacks = profile.names.has_stacks() || profile.host.has(Layer::Python);
    Some(profile.lack(match (table, column) {
        (_, "start_us" | "gap_us" | "gap_cause") if profile.device.unordered => {
            return Some(no_start_times());
        }
        ("kernels", "layer") => {
            return Some(Text::new(
                "no layers were found: they need attention kernels, or module events from with_modules=True",
                "未识别出层：需要 attention kernel，或 with_modules=True 记录的模块事件",
            ));
        }
        (_, "operator" | "source" | "line" | "stack" | "host_event") if !has_host => Missing::HostEvents,
        (_, "operator") if !profile.host.has(Layer::Operator) => Missing::Operators,
        (_, "source" | "line" | "stack") if !has_stacks => Missing::Stacks,
        ("kernels", "type" | "shapes" | "data_types" | "formats" | "output_shapes")
        | ("kernels", "blocks" | "flops" | "bytes") => Missing::KernelDetails,
        ("collectives", "bytes" | "elements") => Missing::Traffic,
        _ => return None,
    }))
}
