use super::host_stalls::cpu_rows;
use super::prelude::*;

pub const CHECK: Check = Check {
    family: Family::Schedule,
    category: Phrase("CPU Collectives", "CPU 侧通信"),
    summary: Phrase(
        "Collectives on the CPU, such as gloo's, that hold up the launches",
        "阻塞任务下发的 CPU 侧集合通信（如 gloo）",
    ),
    doc: Phrase(
        "Looks at collectives that run on the CPU, and takes the time in which the program runs no operator until one ends. `host.collectives` in the configuration file names them. The fix removes that time. On one rank, it includes any wait for a peer whose host is late.",
        "检查在 CPU 上执行的集合通信，统计程序为等它结束而不执行任何算子的时间；可在配置文件的 `host.collectives` 中补充名称。优化即去掉这段时间。只有一个 rank 时，其中也包含对 Host 侧迟到的对端的等待。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

const ON_SERVER: Phrase = Phrase(
    "Data-parallel ranks agree on their batch sizes this way before each pass. Exchange the numbers on the device's group, or skip the exchange where no rank needs it.",
    "数据并行的各 rank 在每次前向之前用它对齐 batch 大小。请改用设备侧的通信域交换这些数值，或在无需对齐时跳过。",
);
const ELSEWHERE: Phrase = Phrase(
    "Do it less often, or on a tensor on the device, or with async_op=True and read the result a step later.",
    "请降低其频率，或改用设备上的张量通信，或使用 async_op=True 并推迟一个 step 再读取结果。",
);
const CHECK_LINK: Phrase = Phrase(
    "If its time is far above the network's round trip, check the interface that GLOO_SOCKET_IFNAME names, and whether a peer's host arrives late.",
    "若其耗时远高于网络往返时间，请检查 GLOO_SOCKET_IFNAME 指定的网卡，以及是否有对端的主机迟到。",
);

fn run(cx: &Context) -> Drafts {
    cx.require_operators()?;
    let items = cpu_rows(cx, &cx.analysis.cpu.collectives, HostTime::Overhead);
    let Some(longest) = items.iter().max_by_key(|item| item.time) else { return Ok(Vec::new()) };
    let name = longest.name.en.clone();
    let title = text!(
        "The host waits for {name}, a collective on the CPU",
        "Host 在等待 CPU 侧的集合通信 {name}"
    );
    let (calls, mean) = (cx.count_per_step(items.count()), items.time().per(items.count()));
    let idle = cx.per_step(items.idle());
    let detail = text!(
        "Calls per step: {calls}, of {mean} on average. The host launches nothing meanwhile, and the device is idle for {idle} per step.",
        "每个 step 调用 {calls} 次，平均耗时 {mean}。其间 Host 不下发任何任务，每个 step 设备因此空闲 {idle}。"
    );
    Draft::new(title, detail, items)
        .advise([if cx.is_server() { ON_SERVER } else { ELSEWHERE }])
        .advise(name.starts_with("gloo").then_some(CHECK_LINK))
        .snippet(cx.options(Remedy::CpuCollective))
        .into_drafts()
}
