use super::host_stalls::Stalls;
use super::prelude::*;
use crate::model::Layer;

pub const CHECK: Check = Check {
    family: Family::Schedule,
    category: Phrase("GC Analysis", "GC分析"),
    summary: Phrase("Python's garbage collector stops the launches", "Python 垃圾回收打断算子下发"),
    doc: Phrase(
        "Needs the profiler's `gc_detect_threshold`. A collection on any thread stops every Python thread. The fix removes the collections; a pause that the device never notices does not fire. It also fires when a collection is long and collections idle the device for 1 ms per step.",
        "需要开启 profiler 的 `gc_detect_threshold`。任一线程上的垃圾回收都会暂停所有 Python 线程。优化即去掉这些回收；设备感知不到的停顿不会触发。若存在长时间回收，且每个 step 因回收空闲达到 1 ms，也会触发。",
    ),
    settings: &[LONG_PAUSE],
    sheet: SHEET,
    run: Run::Rank(run),
};

pub const SHEET: Sheet =
    Sheet::leading(&[("timestamp", Field::Timestamp), ("duration(us)", Field::Longest)]);

const LONG_PAUSE: Setting = Setting {
    key: "long_pause_us",
    default: 1_000.0,
    doc: Phrase("A collection is long from this length", "单次回收达到此耗时即视为过长"),
};

pub(super) const FREEZE: Phrase = Phrase(
    "Freeze the objects made at start-up, so that collections stop scanning them, and collect less often.",
    "冻结启动阶段创建的对象，使回收不再扫描它们，并降低回收频率。",
);

pub(super) fn snippet(cx: &Context) -> String {
    let when = match cx.is_server() {
        true => "in each worker, after its warm-up",
        false => "after building the model and the loader",
    };
    let code = format!(
        "import gc\ngc.collect()\ngc.freeze()  # {when}\ngc.set_threshold(50_000, 20, 100)"
    );
    Vec::from_iter([code].into_iter().chain(cx.options(Remedy::Gc))).join("\n")
}

fn run(cx: &Context) -> Drafts {
    cx.require_npu()?;
    let recorded = cx.profile.info.settings.records_gc || cx.profile.host.has(Layer::Gc);
    cx.require_host_data(recorded, Missing::Collections)?;
    let collections = Stalls::of(cx, Cause::IdleGc);
    let (detail, idles_device) =
        (collections.figures(cx), collections.idles_device(cx, cx.time_setting(&LONG_PAUSE)));
    (collections.draft(Phrase("Garbage collection stalls the device", "垃圾回收导致设备停顿"), detail))
        .advise([
            FREEZE,
            Phrase("Break reference cycles among objects made in every step.", "消除每个 step 新建对象之间的循环引用。"),
        ])
        .advise((!cx.is_server()).then_some(Phrase(
            "In a distributed job, turn automatic collection off and call gc.collect() at the same step on every rank, so that the pauses coincide.",
            "分布式任务可关闭自动回收，改为所有 rank 在同一个 step 调用 gc.collect()，让停顿彼此重合。",
        )))
        .snippet(Some(snippet(cx)))
        .triggered(idles_device)
        .into_drafts()
}
