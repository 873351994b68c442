use rustc_hash::FxHashMap;

use super::prelude::*;
use crate::analysis::PipeColumns;
use crate::base::stats::ratio;
use crate::base::text::clip;
use crate::model::{Collective, Layer, Name};

pub const CHECK: Check = Check {
    family: Family::General,
    category: Phrase("Capture Quality", "采集完整性"),
    summary: Phrase(
        "What this capture cannot show, and the settings that would",
        "本次采集无法反映的内容，以及所需的采集配置",
    ),
    doc: Phrase(
        "Lists what the capture lacks: host events, step marks, enough steps, call stacks, kernel shapes, counters, details of collectives, memory, garbage collections, and links from kernels to the host. Each entry names the file that was left out, or else the setting of this capture's profiler that supplies it. Kernels without shapes are named if they take 5% of the computing time. It has no price.",
        "列出本次采集缺少的内容：Host 侧事件、step 标记、足够的 step 数、调用栈、kernel shape、计数器、通信算子细节、内存、垃圾回收，以及 kernel 与 Host 侧的关联。每一项都指出缺少的文件，或所用 profiler 中对应的配置。没有 shape 的 kernel 占计算时间达到 5% 时会点名。不估算收益。",
    ),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::Rank(run),
};

/// A lack matters from this share of the kernels, or of their time.
const NOTICEABLE: f64 = 0.05;

struct Gap {
    what: Text,
    remedy: Text,
}

fn run(cx: &Context) -> Drafts {
    let missing = missing(cx);
    let listed = missing.iter().map(|&missing| Gap {
        what: describe(missing),
        remedy: match cx.profile.remedy(missing) {
            remedy if missing != Missing::StepMarks => remedy,
            remedy => text!(
                "{remedy}; marks come from prof.step()",
                "{remedy}；step 标记由 prof.step() 产生",
                remedy
            ),
        },
    });
    let (title, shapeless) = kernels_without_shapes(cx).unzip();
    let gaps: Vec<Gap> = shapeless.into_iter().chain(listed).chain(broken_links(cx)).collect();
    let list = |pick: fn(&Text) -> &str, separator| {
        Vec::from_iter(gaps.iter().map(|gap| pick(&gap.what))).join(separator)
    };
    let detail = Text::new(
        format!("It lacks {}.", list(|what| &what.en, "; ")),
        format!("缺少：{}。", list(|what| &what.zh, "；")),
    );
    let item = |gap: &Gap| {
        let mut item = Item::new(gap.what.clone());
        item.fact("setting", gap.remedy.en.as_str());
        item
    };
    let advice = |Gap { what, remedy }: &Gap| {
        text!("For {what}: {remedy}", "{what}：{remedy}", what, remedy)
    };
    let general = Text::new("A fuller capture would show more", "更完整的采集可以看到更多问题");
    Draft::new(title.unwrap_or(general), detail, gaps.iter().map(item))
        .blame(None)
        .advise(gaps.iter().map(advice))
        .snippet(match cx.is_server() {
            true => cx.options(Remedy::Stacks).filter(|_| missing.contains(&Missing::Stacks)),
            false => cx.profile.options_snippet(&missing),
        })
        .triggered(true)
        .into_drafts()
}

/// What the capture lacks, of that which its profiler can collect.
fn missing(cx: &Context) -> Vec<Missing> {
    let (profile, steps) = (cx.profile, &cx.analysis.steps);
    let (host, device) = (&profile.host, &profile.device);
    let sees_host = cx.analysis.host.coverage.is_some();
    let unmarked = profile.step_marks.is_empty()
        && steps.all.iter().all(|step| step.inferred || step.id.is_none());
    let collectives_lack = |has: fn(&Collective) -> bool| {
        // No level records details of a collective that is a kernel.
        device.collectives.iter().any(|it| it.kernel.is_none())
            && !device.collectives.iter().any(has)
    };
    let lacks_calls = !host.has(Layer::Runtime) || profile.info.settings.launches_only;
    let lacks = [
        (Missing::HostEvents, !sees_host),
        (Missing::StepMarks, unmarked),
        (Missing::MoreSteps, !unmarked && steps.counted < 3 && profile.step_marks.len() < 5),
        (Missing::Stacks, !profile.names.has_stacks() && !host.has(Layer::Python)),
        (Missing::KernelDetails, device.kernels.iter().all(|it| it.inputs.shapes.is_empty())),
        (Missing::CannCalls, sees_host && lacks_calls),
        (Missing::PipeCounters, PipeColumns::of(profile).is_none()),
        (Missing::Traffic, collectives_lack(|it| it.traffic.is_some())),
        (Missing::Planes, collectives_lack(|it| !it.planes.is_empty())),
        (Missing::Memory, profile.memory.samples.is_empty()),
        (Missing::Collections, !profile.info.settings.records_gc && !host.has(Layer::Gc)),
    ];
    let lacking = lacks.into_iter().filter_map(|(missing, lacks)| lacks.then_some(missing));
    // An engine sets the profiler up itself, and offers none of these.
    let of_scripts =
        [Missing::StepMarks, Missing::MoreSteps, Missing::Memory, Missing::Collections];
    let is_offered = |missing| !(cx.is_server() && of_scripts.contains(&missing));
    lacking.filter(|&missing| profile.can_collect(missing) && is_offered(missing)).collect()
}

fn describe(missing: Missing) -> Text {
    Text::from(match missing {
        Missing::HostEvents => Phrase(
            "host events, which say why the device is idle",
            "Host 侧事件（用于解释设备空闲）",
        ),
        Missing::MoreSteps => Phrase(
            "three or more steps, to tell a habit from an accident",
            "至少三个 step（用于区分常态与偶发）",
        ),
        Missing::Stacks => {
            Phrase("call stacks, which give your source lines", "调用栈（用于定位源码行）")
        }
        other => other.label(),
    })
}

/// A title and a gap, if most kernels have shapes and those without take much of the time.
fn kernels_without_shapes(cx: &Context) -> Option<(Text, Gap)> {
    let (mut computing, mut by_name) = (Nanos::ZERO, FxHashMap::<Name, Nanos>::default());
    for (_, kernel) in cx.analysis.kernels() {
        computing += kernel.task.span.duration();
        if kernel.inputs.shapes.is_empty() && kernel.outputs.shapes.is_empty() {
            *by_name.entry(kernel.task.name).or_default() += kernel.task.span.duration();
        }
    }
    let share = by_name.values().copied().sum::<Nanos>().share_of(computing);
    let has_shapes = cx.profile.device.kernels.iter().any(|it| !it.inputs.shapes.is_empty());
    (has_shapes && share >= NOTICEABLE).then_some(())?;
    let named = by_name.into_iter().map(|(name, time)| (time, cx.profile.names.readable(name)));
    let (share, name) = (percent(share), clip(&named.max()?.1, 80));
    let gap = Gap {
        what: text!(
            "the shapes of {share} of the computing",
            "占计算时间 {share} 的 kernel 的 shape"
        ),
        remedy: text!(
            "no setting adds them. {name} takes most of that time and reports none, as is common for custom kernels, so the checks that need shapes pass it over",
            "任何采集配置都无法补全。其中耗时最多的 {name} 没有上报 shape（自定义 kernel 常见），依赖 shape 的检查项会略过它"
        ),
    };
    Some((text!("{share} of the computing has no shapes", "{share} 的计算没有 shape 信息"), gap))
}

fn broken_links(cx: &Context) -> Option<Gap> {
    let kernels = &cx.profile.device.kernels;
    let launches = kernels.iter().map(|kernel| kernel.task.launch);
    let linked = launches.filter(|it| it.origin().is_some() || it.replay.is_some()).count();
    let linked = ratio(linked as f64, kernels.len() as f64);
    let is_broken = !kernels.is_empty() && linked < 1.0 - NOTICEABLE;
    let linked = percent(linked);
    (is_broken && cx.analysis.host.coverage.is_some()).then(|| Gap {
        what: text!(
            "links from kernels to the host ({linked} have a known launcher)",
            "kernel 与 Host 侧的关联（{linked} 的 kernel 有已知的下发来源）"
        ),
        remedy: Text::new(
            "kernels that were launched before the capture have none; otherwise let the export finish, as it writes the links last",
            "采集开始前下发的 kernel 没有此关联；否则请等待导出完成，关联信息最后写入",
        ),
    })
}
