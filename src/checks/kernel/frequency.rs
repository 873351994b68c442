use super::prelude::*;
use crate::base::stats::round_to;
use crate::model::{Core, FrequencySample};

pub const CHECK: Check = Check {
    family: Family::Computation,
    category: Phrase("AI Core Frequency Issues", "AIcore频率"),
    summary: Phrase("Kernels run while the AI Core is throttled", "AI Core 降频期间执行的 kernel"),
    doc: Phrase(
        "Weights the frequency samples by time within each kernel, so a dip while the device is idle is not counted. The rated frequency comes from the configuration file, else from the device information, else it is the highest sample of any device in the capture. Kernels of a name are listed when their mean frequency is low. The fix shortens them by the drop; kernels bound by memory gain less.",
        "在每个 kernel 内按时间对频率采样加权，因此设备空闲时的降频不计入。额定频率依次取自配置文件、设备信息或本次采集中所有设备的最高采样值。同名 kernel 的平均频率偏低时列出。优化即按降频比例缩短其耗时；受内存带宽限制的 kernel 实际收益更小。",
    ),
    settings: &[DROP],
    sheet: Sheet::leading(&[
        ("Operator name", Field::Name),
        ("Count", Field::Calls),
        ("Total duration(us)", Field::Time),
        ("AI CORE frequency decreased ratio", Field::Fact("drop")),
        ("Average frequency", Field::Fact("mean_mhz")),
        ("Max frequency", Field::Fact("max_mhz")),
        ("Min frequency", Field::Fact("min_mhz")),
    ]),
    run: Run::Rank(run),
};

const DROP: Setting = Setting {
    key: "drop",
    default: 0.05,
    doc: Phrase(
        "Fires from this share below the rated frequency",
        "低于额定频率的比例达到此值时触发",
    ),
};

/// Cycles in MHz·ns, and the extremes in MHz.
#[derive(Clone, Copy)]
struct Clocked {
    cycles: f64,
    lowest: f64,
    highest: f64,
}

fn run(cx: &Context) -> Drafts {
    cx.require_npu()?;
    cx.require_kernels()?;
    cx.require_timeline()?;
    let samples = &cx.profile.device.frequency;
    cx.require_data(!samples.is_empty(), Missing::Frequency)?;
    let known = cx.config.chip.megahertz.or(cx.profile.info.chip.megahertz);
    let rated = known.unwrap_or(cx.profile.device.peak_megahertz);
    if samples.iter().all(|sample| sample.megahertz >= rated) {
        return Ok(Vec::new());
    }
    let mut items = Items::default();
    let mut totals = rustc_hash::FxHashMap::default();
    for (index, kernel) in cx.analysis.kernels().filter(|(_, kernel)| {
        !matches!(kernel.core, Core::AiCpu | Core::Dsa) && !kernel.task.span.is_empty()
    }) {
        let (span, name) = (kernel.task.span, kernel.task.name);
        let clocked = clock(samples, span);
        cx.kernel_row_by(&mut items, name, index)
            .shorten(Part::Kernel(index), 1.0 - clocked.cycles / span.duration().0 as f64 / rated);
        totals
            .entry(name)
            .and_modify(|total: &mut Clocked| *total = total.and(clocked))
            .or_insert(clocked);
    }
    for (name, item) in items.iter_mut() {
        let total = totals[name];
        let mean = total.cycles / item.time.0 as f64;
        if 1.0 - mean / rated < cx.setting(&DROP) {
            item.parts.clear();
        }
        item.fact("drop", round_to(1.0 - mean / rated, 4))
            .fact("mean_mhz", mean.round())
            .fact("max_mhz", total.highest)
            .fact("min_mhz", total.lowest);
    }
    let lowest = totals.values().map(|total| total.lowest).fold(rated, f64::min);
    let mut detail = text!(
        "Kernels run at as little as {lowest} MHz, against {rated} MHz.",
        "kernel 执行时的频率最低为 {lowest} MHz，而额定频率为 {rated} MHz。"
    );
    if known.is_none() {
        detail = detail.then(Text::new(
            "The rated frequency was not recorded, so the highest sample stands for it.",
            "采集中没有额定频率，以最高的采样值代替。",
        ));
    }
    Draft::new(Phrase("The AI Core is throttled", "AI Core 发生降频"), detail, items.into_iter().filter(|item| !item.parts.is_empty()))
        .advise([Phrase(
            "Watch the card's temperature and power under load, and check the server's cooling and power cap.",
            "在负载下观察该卡的温度和功耗，并检查服务器的散热与功率上限。",
        )])
        .snippet(Some("npu-smi info watch"))
        .triggered(true)
        .into_drafts()
}

impl Clocked {
    fn and(self, other: Self) -> Self {
        Self {
            cycles: self.cycles + other.cycles,
            lowest: self.lowest.min(other.lowest),
            highest: self.highest.max(other.highest),
        }
    }
}

/// The first sample also stands for the time before it.
fn clock(samples: &[FrequencySample], span: Span) -> Clocked {
    let first = samples.partition_point(|sample| sample.at <= span.start).saturating_sub(1);
    let mut total = Clocked { cycles: 0.0, lowest: f64::MAX, highest: 0.0 };
    let mut now = span.start;
    for (index, sample) in samples.iter().enumerate().skip(first) {
        let until = samples.get(index + 1).map_or(span.end, |next| next.at.clamp(now, span.end));
        let megahertz = sample.megahertz;
        total = total.and(Clocked {
            cycles: megahertz * (until - now).0 as f64,
            lowest: megahertz,
            highest: megahertz,
        });
        now = until;
        if now >= span.end {
            break;
        }
    }
    total
}
