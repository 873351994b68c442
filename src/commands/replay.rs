//! How `advisor` and `what-if` word a critical path, and what a replay rests on.

use crate::analysis::replay::{PathPart, Trust};
use crate::base::table::{Table, row};
use crate::base::text::{Language, Text, clip, percent, text};
use crate::base::time::Nanos;
use crate::checks::short_frame;

/// The longest parts, and one row for all the rest.
pub fn path_table(path: &[PathPart], rows: usize, language: Language) -> Table {
    let whole: Nanos = path.iter().map(|part| part.time).sum();
    let has_ranks = path.iter().any(|part| part.rank != path[0].rank);
    let mut table = Table::new(
        language.pick(["time", "share", "cause", "what"], ["耗时", "占比", "原因", "内容"]),
    );
    for part in path.iter().take(rows) {
        let rank = part.rank.filter(|_| has_ranks).map(|rank| format!("rank {rank}"));
        let name = Some(clip(&short_frame(&part.name), 48)).filter(|name| !name.is_empty());
        let source = part.source.as_deref().map(short_frame).filter(|it| Some(it) != name.as_ref());
        let what = Vec::from_iter([rank, name, source].into_iter().flatten()).join(", ");
        let share = percent(part.time.share_of(whole));
        table.push(row![part.time.to_string(), share, part.cause.path_label().get(language), what]);
    }
    let rest: Nanos = path.iter().skip(rows).map(|part| part.time).sum();
    if rest.is_positive() {
        let label = language.pick("all the rest", "其余");
        table.push(row![rest.to_string(), percent(rest.share_of(whole)), label, ""]);
    }
    table
}

/// Empty if the prices need no caveat.
pub fn caveats(trust: Option<Trust>) -> Text {
    let Some(trust) = trust else {
        return Text::new(
            "These are estimates, from a digest of version 1. Run `digest` again to have them replayed.",
            "以上为估算值，来自版本 1 的摘要。重新运行 `digest` 即可通过重放计算。",
        );
    };
    let (share, cycles) = (percent(trust.explained_share), trust.cycles);
    let doubt = match () {
        () if trust.is_sound() => Text::default(),
        () if !trust.has_order => Text::new(
            "These are estimates from the steps' totals, since a capture does not say when its tasks ran.",
            "以上为根据各 step 总量得出的估算值，因为有采集未记录任务的执行时刻。",
        ),
        () if cycles > 0 => text!(
            "These are estimates: {cycles} recorded dependencies contradict each other, and were left out. A true gain lies between nothing and its upper bound.",
            "以上为估算值：有 {cycles} 条记录到的依赖相互矛盾，已被忽略。实际收益介于零和上限之间。"
        ),
        () => text!(
            "These are estimates: recorded work explains only {share} of the step. A true gain lies between nothing and its upper bound.",
            "以上为估算值：记录到的工作只能解释 step 的 {share}。实际收益介于零和上限之间。"
        ),
    };
    let host = (!trust.has_host).then(|| {
        Text::new(
            "Without host events, gains assume a host that keeps up.",
            "缺少 Host 侧事件，收益以 Host 下发跟得上为前提。",
        )
    });
    doubt.then(host.unwrap_or_default())
}
