use super::prelude::*;
use crate::base::stats::{ratio, round_to};
use crate::model::{Collective, PlaneRole, PlaneTask};

pub const CHECK: Check = Check {
    family: Family::Communication,
    category: Phrase("Byte Alignment Analysis", "字节对齐分析"),
    summary: Phrase(
        "Transfers inside a node whose size is unaligned",
        "数据量未按字节对齐的节点内传输",
    ),
    doc: Phrase(
        "Looks at the SDMA copies between chips that are larger than the alignment, and fires if one is no multiple of it. The fix removes the unaligned copies' share of their collective's transfer, less what they would take at the bandwidth of the capture's aligned copies. With no aligned copy to compare, it is their whole share.",
        "检查大于对齐值的片间 SDMA 拷贝，只要有一次不是对齐值的整数倍即触发。优化即去掉未对齐拷贝在所属通信算子传输时间中所占的份额，减去按本次采集中已对齐拷贝的带宽所需的时间；若没有可比较的已对齐拷贝，则取全部份额。",
    ),
    settings: &[ALIGNMENT],
    sheet: Sheet::leading(&[
        ("op name", Field::Name),
        ("total size(Byte)", Field::Fact("bytes")),
        ("duration(us)", Field::Fact("copying_us")),
        ("abnormal duration(us)", Field::Fact("unaligned_us")),
        ("bandwidth(GB/s)", Field::Fact("gb_per_s")),
    ]),
    run: Run::Rank(run),
};

const ALIGNMENT: Setting = Setting {
    key: "alignment_bytes",
    default: 512.0,
    doc: Phrase("Sizes should be multiples of this", "传输量应为此值的整数倍"),
};

/// Bytes and nanoseconds of some copies.
fn volume<'a>(copies: impl Iterator<Item = &'a PlaneTask>) -> (f64, f64) {
    copies.fold((0.0, 0.0), |(bytes, time), copy| {
        (bytes + copy.bytes as f64, time + copy.span.duration().0 as f64)
    })
}

fn run(cx: &Context) -> Drafts {
    cx.require_planes(|collective| !collective.planes.is_empty())?;
    let alignment = (cx.setting(&ALIGNMENT) as u64).max(1);
    let between_chips = |task: &&PlaneTask| {
        task.role == PlaneRole::Copy
            && task.bytes > alignment
            && cx.profile.text(task.transport) == "SDMA"
            && cx.profile.text(task.link) != "ON_CHIP"
    };
    let aligned = |copy: &&PlaneTask| copy.bytes.is_multiple_of(alignment);
    let all_planes = cx.analysis.collectives().flat_map(|(_, collective)| &collective.planes);
    let (bytes, time) = volume(all_planes.filter(between_chips).filter(aligned));
    let aligned_bandwidth = ratio(bytes, time);

    let mut items = Items::default();
    for (index, collective) in cx.analysis.collectives() {
        let Collective { planes, .. } = collective;
        let unaligned = || planes.iter().filter(between_chips).filter(|copy| !aligned(copy));
        let Some(example) = unaligned().next() else { continue };
        let ((odd_bytes, odd_time), (bytes, time)) =
            (volume(unaligned()), volume(planes.iter().filter(between_chips)));
        let key = (cx.profile.collective_name(collective).kind, example.bytes);
        let item = cx.collective_row(&mut items, key, collective);
        let excess = odd_time - ratio(odd_bytes, aligned_bandwidth);
        item.shorten(Part::Transfer(index), ratio(excess, time));
        item.fact("unaligned_size", example.bytes)
            .fact("bytes", bytes as u64)
            .fact("gb_per_s", round_to(ratio(bytes, time), 4));
        item.fact("copying_us", time / 1e3).fact("unaligned_us", odd_time / 1e3);
    }
    let count = cx.count_per_step(items.count());
    let detail = text!(
        "Collectives with copies that are no multiple of {alignment} bytes, per step: {count}.",
        "每个 step 有 {count} 个通信算子的拷贝量不是 {alignment} 字节的整数倍。"
    );
    Draft::new(
        Phrase("Transfers inside the node have unaligned sizes", "节点内传输的数据量未对齐"),
        detail,
        items,
    )
    .advise([Phrase(
        "Pad the buffer, so that each rank's share of it is a multiple of 512 bytes.",
        "对 buffer 做 padding，使每个 rank 分到的部分都是 512 字节的整数倍。",
    )])
    .triggered(true)
    .into_drafts()
}
