use super::allocator;
use super::prelude::*;

pub const CHECK: Check = Check {
    family: Family::General,
    category: Phrase("Environment Variable Issues", "环境变量分析"),
    summary: Phrase("Environment variables that slow the job down", "影响性能的环境变量"),
    doc: Phrase(
        "Judges the variables that the profiler recorded: verbose CANN logs, blocking launches, a forced collective algorithm, and RoCE settings that differ from their defaults. The operator caches are mentioned only when dispatching leaves the device idle and shapes may change between steps, and the allocator only when allocations of device memory leave it idle. There is no price, because a profile cannot show what another setting would cost; blocking launches are priced by `sync_stream`.",
        "检查 profiler 记录的环境变量：过于详细的 CANN 日志、同步下发、强制指定的集合通信算法，以及非默认的 RoCE 配置。仅当算子下发导致设备空闲、且 shape 可能随 step 变化时才提示算子缓存，仅当设备内存申请导致设备空闲时才提示分配器配置。单份 profile 无法得知换一种配置的耗时，因此不估算收益；同步下发的收益由 `sync_stream` 估算。",
    ),
    settings: &[DISPATCH_SHARE],
    sheet: Sheet::leading(&[
        ("Environment", Field::Name),
        ("Value", Field::Fact("value")),
        ("Description", Field::Fact("effect")),
        ("Suggestion", Field::Fact("change")),
    ]),
    run: Run::Rank(run),
};

const DISPATCH_SHARE: Setting = Setting {
    key: "dispatch_share",
    default: 0.05,
    doc: Phrase(
        "Share of the step idle behind dispatch from which the caches matter",
        "下发导致的空闲占 step 的比例达到此值时提示缓存配置",
    ),
};

/// What makes a variable worth a mention, beside its value.
struct Symptoms {
    slow_dispatch: bool,
    /// Whether dispatch is slow, and the capture does not show that shapes repeat.
    caches_may_miss: bool,
    /// The shell lines to use, if allocation is slow and they would help.
    expandable_segments: Option<String>,
}

struct Rule {
    variable: &'static str,
    /// An empty value means unset.
    applies: fn(&str, &Symptoms) -> bool,
    effect: Phrase,
    /// Empty where it depends on the value.
    change: &'static str,
}

const ACLNN_CACHE_DEFAULT: u64 = 10_000;

const RULES: [Rule; 10] = [
    Rule {
        variable: "ASCEND_LAUNCH_BLOCKING",
        applies: |value, _| value == "1",
        effect: Phrase(
            "every launch waits for its kernel, which only helps with debugging",
            "每次下发都等待 kernel 执行完成，仅适用于调试",
        ),
        change: "unset ASCEND_LAUNCH_BLOCKING",
    },
    Rule {
        variable: "ASCEND_GLOBAL_LOG_LEVEL",
        applies: |value, _| matches!(value, "0" | "1"),
        effect: Phrase(
            "debug and info logs slow every CANN call",
            "debug 和 info 级别的日志会拖慢每次 CANN 调用",
        ),
        change: "export ASCEND_GLOBAL_LOG_LEVEL=3",
    },
    Rule {
        variable: "ASCEND_GLOBAL_LOG_LEVEL",
        applies: |value, _| value == "2",
        effect: Phrase(
            "warnings are logged, which costs time only if there are many",
            "会记录 warning 日志，仅在告警很多时影响性能",
        ),
        change: "export ASCEND_GLOBAL_LOG_LEVEL=3",
    },
    Rule {
        variable: "HCCL_ALGO",
        applies: |value, _| !value.is_empty(),
        effect: Phrase(
            "HCCL cannot choose the algorithm that suits each message size",
            "HCCL 无法按数据量自动选择合适的算法",
        ),
        change: "unset HCCL_ALGO",
    },
    Rule {
        variable: "HCCL_RDMA_TC",
        applies: |value, _| !matches!(value, "" | "132"),
        effect: Phrase(
            "it must be four times the DSCP value that the switches expect; the default is 132",
            "取值须为交换机所配置 DSCP 的 4 倍，默认值为 132",
        ),
        change: "# HCCL_RDMA_TC: compare with the switches' DSCP setting",
    },
    Rule {
        variable: "HCCL_RDMA_SL",
        applies: |value, _| !matches!(value, "" | "4"),
        effect: Phrase(
            "it must equal the network card's PFC priority; the default is 4",
            "取值须与网卡的 PFC 优先级一致，默认值为 4",
        ),
        change: "# HCCL_RDMA_SL: compare with the network card's PFC priority",
    },
    Rule {
        variable: "ACLNN_CACHE_LIMIT",
        applies: |value, symptoms| {
            symptoms.slow_dispatch && value.parse().is_ok_and(|it: u64| it < ACLNN_CACHE_DEFAULT)
        },
        effect: Phrase(
            "it is below the default of 10000, so aclnn operators are set up again more often",
            "低于默认值 10000，aclnn 算子需要更频繁地重新准备",
        ),
        change: "unset ACLNN_CACHE_LIMIT",
    },
    Rule {
        variable: "ACLNN_CACHE_LIMIT",
        applies: |value, symptoms| {
            symptoms.caches_may_miss
                && value.parse().unwrap_or(ACLNN_CACHE_DEFAULT) == ACLNN_CACHE_DEFAULT
        },
        effect: Phrase(
            "if shapes vary widely, the default of 10000 entries is too few; each takes about 2 KB per thread",
            "若 shape 变化范围很大，默认的 10000 条缓存可能不够；每条在每个线程约占 2 KB",
        ),
        change: "export ACLNN_CACHE_LIMIT=100000",
    },
    Rule {
        variable: "HOST_CACHE_CAPACITY",
        applies: |value, symptoms| symptoms.caches_may_miss && matches!(value, "" | "0"),
        effect: Phrase(
            "if shapes vary, caching the frequent ones speeds up dispatch, at a cost in host memory",
            "若 shape 会变化，缓存常见的 shape 可加快下发，但会占用更多 Host 内存",
        ),
        change: "export HOST_CACHE_CAPACITY=20",
    },
    Rule {
        variable: allocator::VARIABLE,
        applies: |_, symptoms| symptoms.expandable_segments.is_some(),
        effect: Phrase(
            "expandable segments let the allocator grow without freeing and allocating again",
            "可扩展内存段让分配器无需反复释放和申请即可扩容",
        ),
        change: "",
    },
];

fn symptoms(cx: &Context) -> Symptoms {
    let ledger = cx.analysis.steps.mean_ledger();
    let dispatching = ledger[Cause::IdleDispatch].share_of(ledger.total());
    let slow_dispatch = dispatching >= cx.setting(&DISPATCH_SHARE);
    let is_for_device =
        |call| !allocator::is_for_host_memory(cx.profile.text(cx.profile.host.event(call).name));
    let allocating = cx
        .analysis
        .counted_idle()
        .filter(|slice| slice.cause == Cause::IdleMemory && slice.event.is_some_and(is_for_device));
    let allocating = cx.share(allocating.map(|slice| slice.span.duration()).sum());
    let slow_allocation = allocating > cx.config.priority.low;
    Symptoms {
        slow_dispatch,
        caches_may_miss: slow_dispatch && !cx.shapes_repeat(),
        expandable_segments: slow_allocation
            .then(|| allocator::expandable_segments_snippet(cx))
            .flatten(),
    }
}

fn run(cx: &Context) -> Drafts {
    cx.require_npu()?;
    let environment = cx.profile.info.environment.as_ref();
    let environment = environment.ok_or_else(|| cx.lacks(Missing::Environment))?;
    let symptoms = symptoms(cx);
    let change = |rule: &Rule| match rule.change {
        "" => symptoms.expandable_segments.as_deref().unwrap_or_default(),
        change => change,
    };
    let judge = |rule: &'static Rule| {
        environment
            .get(rule.variable)
            .map(|value| (rule, value.trim()))
            .filter(|(_, value)| (rule.applies)(value, &symptoms))
    };
    let hits: Vec<(&Rule, &str)> = RULES.iter().filter_map(judge).collect();
    let item = |&(rule, value): &(&Rule, &str)| {
        let mut item = Item::named(rule.variable);
        item.fact("value", if value.is_empty() { "(unset)" } else { value })
            .fact("effect", rule.effect.0)
            .fact("change", change(rule));
        item
    };
    let advice = |(Rule { variable, effect: Phrase(en, zh), .. }, _): &(&Rule, &str)| {
        Text::new(format!("{variable}: {en}."), format!("{variable}：{zh}。"))
    };
    let variables = hits.iter().map(|(rule, _)| rule.variable).collect::<Vec<_>>().join(", ");
    let detail = text!("Worth a look: {variables}.", "建议检查：{variables}。");
    let title = Phrase("Environment variables to review", "需要检查的环境变量");
    let changes: Vec<&str> = hits.iter().map(|(rule, _)| change(rule)).collect();
    Draft::new(title, detail, hits.iter().map(item))
        .advise(hits.iter().map(advice))
        .snippet(Some(changes.join("\n")))
        .triggered(true)
        .into_drafts()
}
