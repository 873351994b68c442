//! The tables about a whole run, or two.

use super::*;
use crate::base::table::row;
use crate::base::text::percent;
use crate::commands::simulator::analysis::deadlock::State;
use crate::commands::simulator::analysis::ranked;
use crate::commands::simulator::report::Report;
use crate::commands::simulator::report::compare::{Change, Comparison};
use crate::commands::simulator::report::totals::{Summary, Total};

impl Layout {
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
                [name, Phrase("baseline", "基准"), Phrase("now", "本次"), Phrase("change", "变化")];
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
