//! What bounds a step, in a word and in a sentence.

use serde::Serialize;

use super::{Breakdown, Cause, Ledger, TopKernel};
use crate::base::text::{Text, percent, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    Compute,
    Communication,
    Host,
    Unknown,
}

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Verdict {
    pub bound: Bound,
    pub summary: Text,
}

impl Bound {
    /// The largest part of the ledger.
    pub fn of(ledger: &Ledger) -> Self {
        let parts = [Self::Compute, Self::Host, Self::Communication, Self::Unknown];
        parts.into_iter().max_by_key(|&bound| ledger.bound_by(bound)).unwrap_or(Self::Unknown)
    }
}

impl Verdict {
    pub fn unknown(summary: Text) -> Self {
        Self { bound: Bound::Unknown, summary }
    }

    /// `ledger` and `kernels` are those of the mean step.
    pub fn of(ledger: &Ledger, kernels: &[TopKernel], is_server: bool) -> Self {
        let bound = Bound::of(ledger);
        let of_step = |time: crate::base::time::Nanos| percent(time.share_of(ledger.total()));
        let (share, computing) = (of_step(ledger.bound_by(bound)), of_step(ledger[Cause::Compute]));
        let mostly = mostly(ledger, bound);
        let summary = match bound {
            Bound::Communication => text!(
                "Communication-bound: collectives hold the device for {share} of the step{mostly}. It computes for {computing}.",
                "通信瓶颈：未被掩盖的通信占 step 的 {share}{mostly}。计算仅占 {computing}。",
                mostly
            ),
            Bound::Host => text!(
                "Host-bound: the device waits for the host for {share} of the step{mostly}. It computes for {computing}.",
                "Host 侧瓶颈：设备等待 Host 的时间占 step 的 {share}{mostly}。计算占 {computing}。",
                mostly
            ),
            Bound::Compute => {
                let time = Breakdown::of_ledger(ledger);
                let (communicating, idle) = (of_step(time.communication), of_step(time.free));
                let opening = match time.computing > time.communication + time.free {
                    // A decode's kernels mostly wait for memory, not for arithmetic.
                    true if is_server => Text::new("Device-bound", "设备侧瓶颈"),
                    true => Text::new("Compute-bound", "计算瓶颈"),
                    false => Text::new("No one limit dominates", "没有单一的主要瓶颈"),
                };
                let kernels = costliest(kernels);
                text!(
                    "{opening}: kernels run for {computing} of the step{kernels}. Exposed communication takes {communicating}, and the device is idle for {idle}.",
                    "{opening}：kernel 执行时间占 step 的 {computing}{kernels}。未被掩盖的通信占 {communicating}，设备空闲占 {idle}。",
                    opening,
                    kernels
                )
                .then(host_loss(ledger))
            }
            Bound::Unknown if ledger[Cause::IdleDevice] > ledger[Cause::IdleUnknown] => {
                let share = of_step(ledger[Cause::IdleDevice]);
                text!(
                    "The device is idle between tasks that are already launched for {share} of the step: it waits for an event, another stream or its own scheduler. It computes for {computing}.",
                    "任务已经下发，设备却在任务之间空闲，占 step 的 {share}：它在等待事件、其他 stream 或自身的调度。计算占 {computing}。"
                )
            }
            Bound::Unknown => text!(
                "The device is idle for {share} of the step, and the capture has no host events to say why. It computes for {computing}.",
                "设备空闲时间占 step 的 {share}，但采集中没有可解释原因的 Host 侧事件。计算占 {computing}。"
            ),
        };
        Self { bound, summary }
    }
}

/// A loss to the host that is not the largest part may still be the best thing to fix.
fn host_loss(ledger: &Ledger) -> Text {
    const WORTH_SAYING: f64 = 0.25;
    let share = ledger.bound_by(Bound::Host).share_of(ledger.total());
    let (shown, mostly) = (percent(share), mostly(ledger, Bound::Host));
    let sentence = text!(
        "It waits for the host for {shown}{mostly}.",
        "其中等待 Host 的时间占 {shown}{mostly}。",
        mostly
    );
    if share >= WORTH_SAYING { sentence } else { Text::default() }
}

/// The end of a sentence, naming up to three kernels.
fn costliest(kernels: &[TopKernel]) -> Text {
    const WORTH_NAMING: f64 = 0.03;
    let count = kernels.iter().take(3).filter(|kernel| kernel.share >= WORTH_NAMING).count();
    let Some(named) = kernels.get(..count.max(1)) else { return Text::default() };
    let list = |[open, close, separator]: [&str; 3]| {
        let one = |it: &TopKernel| format!("{}{open}{}{close}", it.label(named), percent(it.share));
        named.iter().map(one).collect::<Vec<_>>().join(separator)
    };
    Text::new(
        format!(", above all {}", list([" (", ")", ", "])),
        format!("，主要是 {}", list(["（", "）", "、"])),
    )
}

/// The end of a sentence, naming the largest cause of one part of the ledger.
fn mostly(ledger: &Ledger, part: Bound) -> Text {
    let causes = ledger.iter().filter(|(cause, _)| cause.bound() == part);
    let (en, zh) = match causes.max_by_key(|&(_, time)| time).map_or(Cause::Compute, |it| it.0) {
        Cause::CommTransfer => ("moving data", "传输数据"),
        Cause::CommWait => ("waiting for a peer", "等待对端"),
        Cause::IdleCopy => ("while memory is copied", "内存拷贝"),
        Cause::IdleDataloader => ("while it fetches batches", "加载数据"),
        Cause::IdleGc => ("while it collects garbage", "垃圾回收"),
        Cause::IdleCompile => ("while it compiles operators", "编译算子"),
        Cause::IdleMemory => ("while it allocates or frees memory", "申请或释放内存"),
        Cause::IdleSync => ("while it synchronises", "同步"),
        Cause::IdleDispatch => ("while it dispatches operators", "下发算子"),
        Cause::IdlePython => ("while it runs code between operators", "执行算子之间的代码"),
        _ => return Text::default(),
    };
    Text::new(format!(", above all {en}"), format!("，主要在{zh}"))
}
