//! The report's tables in one language, for the terminal and the page alike.

use super::compare::{Change, Comparison};
use super::totals::{Summary, Total};
use super::{Focus, Report};
use crate::simulator::analysis::bubbles::{Bubble, Cause};
use crate::simulator::analysis::deadlock::State;
use crate::simulator::analysis::{Place, ranked, short_line};
use crate::simulator::model::Ticks;
use crate::stats::ratio;
use crate::table::{Cell, Table, row};
use crate::text::{Language, Phrase, Text, percent, text};

pub struct Section {
    pub title: String,
    pub table: Table,
    /// How many rows were left off the end.
    pub omitted: usize,
}

/// Lays out tables of at most `rows` rows.
#[derive(Clone, Copy)]
pub struct Layout {
    pub language: Language,
    pub rows: usize,
}

const PIPE: Phrase = Phrase("pipe", "流水");
const CORE: Phrase = Phrase("core", "核");
const COUNT: Phrase = Phrase("count", "次数");
const TICKS: Phrase = Phrase("ticks", "tick");
const SHARE: Phrase = Phrase("of span", "占比");
const WORK: Phrase = Phrase("work", "工作");
const STALL: Phrase = Phrase("stall", "阻塞");
const OWN: Phrase = Phrase("own ticks", "自身 tick");
const CYCLES: Phrase = Phrase("cycles", "cycles");
const LINE: Phrase = Phrase("line", "源码行");
const INSTRUCTION: Phrase = Phrase("instruction", "指令");
const PRODUCER: Phrase = Phrase("waits for", "等待对象");
const SLOT: Phrase = Phrase("flag", "flag");
const BLAME: Phrase = Phrase("to blame", "被等待的指令");
const LONGEST: Phrase = Phrase("longest", "最长");

impl Layout {
    /// `None` if there are no rows.
    fn section(
        self,
        title: Phrase,
        headers: &[Phrase],
        rows: impl Iterator<Item = Vec<Cell>>,
    ) -> Option<Section> {
        let mut table = Table::new(headers.iter().map(|header| header.get(self.language)));
        table.rows.extend(rows);
        let omitted = table.rows.len().saturating_sub(self.rows);
        table.rows.truncate(self.rows);
        let title = title.get(self.language).to_owned();
        (!table.rows.is_empty()).then_some(Section { title, table, omitted })
    }

    fn unlimited(self) -> Self {
        Self { rows: usize::MAX, ..self }
    }

    pub fn pipes(self, focus: &Focus) -> Option<Section> {
        let path = |name| focus.detail.critical_path.iter().find(|share| share.pipe == name);
        let pipes = focus.usage.pipes.iter().map(|p| {
            let (used, on_path) =
                (percent(p.utilization), path(p.pipe.name()).map(|share| share.ticks));
            row![p.pipe.name(), p.count, p.work_ticks, used, p.stall_ticks, p.idle_ticks, on_path]
        });
        let is_pipe = |name| focus.usage.pipes.iter().any(|usage| usage.pipe.name() == name);
        let elsewhere = focus.detail.critical_path.iter().filter(|share| !is_pipe(share.pipe));
        let rows =
            pipes.chain(elsewhere.map(|share| row![share.pipe, "", "", "", "", "", share.ticks]));
        let (idle, on_path) = (Phrase("idle", "空闲"), Phrase("critical path", "关键路径"));
        let headers = [PIPE, COUNT, WORK, SHARE, STALL, idle, on_path];
        self.unlimited().section(Phrase("Pipes, in ticks", "各流水耗时（tick）"), &headers, rows)
    }

    /// The tables that say most about a core.
    pub fn main(self, focus: &Focus) -> Vec<Section> {
        let (detail, share) = (&focus.detail, |ticks| share(ticks, focus));
        let stalls = detail.flag_stalls.iter().map(|s| {
            let blame = s.blame.as_ref().map(Place::label);
            row![
                s.consumer.name(),
                &*s.producer,
                s.slot,
                s.count,
                s.stall_ticks,
                s.max_ticks,
                blame
            ]
        });
        let instructions = detail.hot.hot_instructions.iter().map(|hot| {
            let (place, cost) = (&hot.place, hot.cost);
            row![
                place.label(),
                place.pipe.name(),
                cost.count,
                cost.own_ticks,
                share(cost.own_ticks),
                cost.cycles
            ]
        });
        let lines = detail.hot.hot_lines.iter().map(|hot| {
            let inclusive = (hot.inclusive_own_ticks, hot.inclusive_stall_ticks);
            row![short_line(&hot.line), hot.own_ticks, hot.stall_ticks, inclusive.0, inclusive.1]
        });
        let with_calls = [
            Phrase("own with calls", "自身（含调用）"),
            Phrase("stall with calls", "阻塞（含调用）"),
        ];
        [
            self.section(
                Phrase("Flag stalls", "flag 阻塞"),
                &[PIPE, PRODUCER, SLOT, COUNT, TICKS, LONGEST, BLAME],
                stalls,
            ),
            self.longest_bubbles(focus),
            self.section(
                Phrase("Hot instructions", "热点指令"),
                &[INSTRUCTION, PIPE, COUNT, OWN, SHARE, CYCLES],
                instructions,
            ),
            self.section(
                Phrase("Hot lines", "热点代码行"),
                &[LINE, OWN, STALL, with_calls[0], with_calls[1]],
                lines,
            ),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// Those of the bounding pipe: a bubble elsewhere costs nothing.
    fn longest_bubbles(self, focus: &Focus) -> Option<Section> {
        let bubbles = focus.detail.bubbles.iter().find(|b| Some(b.pipe) == focus.usage.bound)?;
        let rows = bubbles.longest.iter().map(|b| {
            row![
                b.start_tick,
                b.ticks,
                cause(b).get(self.language),
                b.after.label(),
                b.before.label()
            ]
        });
        let title = Phrase("Longest bubbles of the bounding pipe", "瓶颈流水上最长的空泡");
        let (start, cause) = (Phrase("at tick", "起始 tick"), Phrase("cause", "原因"));
        let headers = [start, TICKS, cause, Phrase("after", "前一条"), Phrase("before", "后一条")];
        let section = self.section(title, &headers, rows)?;
        Some(Section { omitted: bubbles.count - section.table.rows.len(), ..section })
    }

    /// The tables for which only the page has room.
    pub fn further(self, focus: &Focus) -> Vec<Section> {
        let detail = &focus.detail;
        let bubbles = detail.bubbles.iter().map(|b| {
            let causes = (b.wait_ticks, b.barrier_ticks, b.nothing_issued_ticks);
            row![
                b.pipe.name(),
                b.lead_in_ticks,
                b.count,
                causes.0,
                causes.1,
                causes.2,
                b.tail_ticks
            ]
        });
        let bubble_headers = [
            PIPE,
            Phrase("lead-in", "启动"),
            Phrase("bubbles", "空泡数"),
            Phrase("wait", "等待 flag"),
            Phrase("barrier", "barrier"),
            Phrase("nothing issued", "无指令发射"),
            Phrase("tail", "收尾"),
        ];
        let waits = detail.wait_stalls.iter().map(|s| {
            let blame = s.blame.as_ref().map(Place::label);
            row![
                s.wait.label(),
                s.consumer.name(),
                &*s.producer,
                s.count,
                s.stall_ticks,
                s.max_ticks,
                blame
            ]
        });
        let barriers = detail.barriers.iter().map(|b| {
            row![
                b.place.label(),
                if b.all_pipes { "ALL" } else { b.place.pipe.name() },
                b.count,
                b.ticks
            ]
        });
        let mnemonics = detail.hot.hot_mnemonics.iter().map(|m| {
            let own = m.cost.own_ticks;
            row![&*m.mnemonic, m.pipe.name(), m.cost.count, own, share(own, focus), m.cost.cycles]
        });
        let transfers = detail.transfers.iter().map(|t| {
            let sizes = Vec::from_iter(
                t.sizes.iter().map(|s| format!("≤{} B: {}", s.up_to_bytes, s.count)),
            );
            row![
                t.pipe.name(),
                t.count,
                t.bytes,
                format!("{:.1}", t.bytes_per_work_tick),
                sizes.join(", ")
            ]
        });
        let (bytes, rate) = (Phrase("bytes", "字节数"), Phrase("bytes per tick", "字节/tick"));
        [
            self.section(
                Phrase("Bubbles by cause, in ticks", "空泡成因（tick）"),
                &bubble_headers,
                bubbles,
            ),
            self.section(
                Phrase("Stalls by wait", "各 wait 的阻塞"),
                &[INSTRUCTION, PIPE, PRODUCER, COUNT, TICKS, LONGEST, BLAME],
                waits,
            ),
            self.section(
                Phrase("Barriers", "barrier"),
                &[INSTRUCTION, PIPE, COUNT, TICKS],
                barriers,
            ),
            self.section(
                Phrase("Hot mnemonics", "热点指令类型"),
                &[INSTRUCTION, PIPE, COUNT, OWN, SHARE, CYCLES],
                mnemonics,
            ),
            self.section(
                Phrase("Transfers of known size", "已知大小的搬运"),
                &[PIPE, COUNT, bytes, rate, Phrase("sizes", "大小分布")],
                transfers,
            ),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// The tables about the run as a whole.
    pub fn overall(self, report: &Report) -> Vec<Section> {
        let by_span =
            ranked(report.cores.iter().filter(|_| report.cores.len() > 1), |c| c.span_ticks);
        let cores = by_span.into_iter().map(|core| {
            let bound = core.bounding();
            let (pipe, used) =
                (bound.map(|b| b.pipe.name()), bound.map(|b| percent(b.utilization)));
            row![
                core.core.to_string(),
                core.span_ticks,
                pipe,
                used,
                core.overlap.ratio.map(percent)
            ]
        });
        let (span, bound) = (Phrase("span", "总耗时"), Phrase("bound", "瓶颈"));
        let core_headers = [CORE, span, bound, WORK, Phrase("overlap", "重叠度")];
        let flags = report.unmatched_flags.iter().map(|flag| {
            let state = match flag.state {
                State::Blocked => Phrase("never ends", "始终未结束"),
                State::WaitWithoutSet => Phrase("has no set", "没有 set"),
                State::SetWithoutWait => Phrase("has no wait", "没有 wait"),
            };
            let (core, state) = (flag.core.to_string(), state.get(self.language));
            row![core, flag.place.label(), state, &*flag.producer, flag.slot, flag.count]
        });
        let flag_headers =
            [CORE, INSTRUCTION, Phrase("state", "状态"), Phrase("set by", "发出方"), SLOT, COUNT];
        let marks = report.marks.iter().map(|m| row![m.id, m.core.to_string(), m.passes, m.ticks]);
        let sections = [
            self.section(
                Phrase("Cores, slowest first", "各核耗时（由慢到快）"),
                &core_headers,
                cores,
            ),
            self.section(Phrase("Unmatched flags", "未配对的 flag"), &flag_headers, flags),
            self.section(Phrase("Marks", "打点"), &[Phrase("id", "id"), CORE, COUNT, TICKS], marks),
        ];
        let totals = report.totals.iter().flat_map(|summary| self.totals(summary));
        sections.into_iter().chain(totals).flatten().collect()
    }

    fn totals(self, summary: &Summary) -> [Option<Section>; 3] {
        let table = |title, name, totals: &[Total]| {
            let rows = totals.iter().map(|total| row![&*total.name, total.count, total.cycles]);
            self.section(title, &[name, COUNT, CYCLES], rows)
        };
        [
            table(Phrase("Cycles by pipe", "各流水 cycles"), PIPE, &summary.pipes),
            table(
                Phrase("Cycles by instruction", "各指令 cycles"),
                INSTRUCTION,
                &summary.instructions,
            ),
            table(Phrase("Cycles by line", "各代码行 cycles"), LINE, &summary.lines),
        ]
    }

    pub fn changes(self, comparison: &Comparison) -> Vec<Section> {
        let table = |title, name, changes: &[Change]| {
            let changed = changes.iter().filter(|change| change.ticks != change.base_ticks);
            let rows = changed.map(|c| {
                row![&*c.name, c.base_ticks, c.ticks, format!("{:+}", c.ticks - c.base_ticks)]
            });
            let headers =
                [name, Phrase("baseline", "基线"), Phrase("now", "本次"), Phrase("change", "变化")];
            self.section(title, &headers, rows)
        };
        let sections = [
            table(Phrase("Change in work", "工作量变化"), PIPE, &comparison.pipe_work),
            table(Phrase("Change in stall", "阻塞变化"), PIPE, &comparison.pipe_stall),
            table(
                Phrase("Change by mnemonic", "各类指令的变化"),
                INSTRUCTION,
                &comparison.mnemonics,
            ),
            table(Phrase("Change by line", "各代码行的变化"), LINE, &comparison.lines),
        ];
        sections.into_iter().flatten().collect()
    }
}

fn share(ticks: Ticks, focus: &Focus) -> String {
    percent(ratio(ticks as f64, focus.usage.span_ticks as f64))
}

fn cause(bubble: &Bubble) -> Text {
    match (bubble.cause, &bubble.producer) {
        (Cause::Wait, Some(producer)) => text!("waits for {producer}", "等待 {producer}"),
        (Cause::Wait, None) => text!("waits", "等待"),
        (Cause::Barrier, _) => Text::verbatim("barrier"),
        _ if bubble.cache_miss => text!("nothing issued: cache miss", "无指令发射：指令缓存未命中"),
        _ if bubble.long_scalar_load => {
            text!("nothing issued: scalar load", "无指令发射：标量读取耗时长")
        }
        _ => text!("nothing issued", "无指令发射"),
    }
}
