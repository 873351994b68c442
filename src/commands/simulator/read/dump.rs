//! Loads a simulator dump: its cores in parallel, then their names and source lines.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use super::core_logs::{self, Loss, Losses, ParsedCore};
use super::locate::{CoreLogs, Dump};
use super::{Options, unreadable};
use crate::base::error::{self, file_error};
use crate::base::progress::Progress;
use crate::base::text::{Text, counted, text};
use crate::commands::simulator::detail;
use crate::commands::simulator::model::{Core, CoreName, Format, Role, Run, Warnings};
use crate::commands::simulator::pipe::Pipe;
use crate::commands::simulator::soc::{Family, Soc};
use crate::commands::simulator::source::{SourceMap, dwarf};
use crate::read::InputFile;

pub fn read(dump: &Dump, options: &Options) -> Result<Run> {
    let (path, mut warnings, mut losses) = (&dump.folder, Warnings::default(), Losses::default());
    let (complete, lone): (Vec<&CoreLogs>, Vec<_>) = dump.cores.iter().partition(|c| c.has_both());
    for logs in lone {
        for file in logs.issued.files().chain(logs.completed.files()).take(1) {
            losses.add(Loss::MissingLog, 1, file);
        }
    }
    let sample = complete.iter().flat_map(|logs| logs.issued.files()).next();
    let apparent = sample.map_or(Ok(Family::A2), core_logs::detect_family)?;
    let family = choose_family(apparent, options, path, &mut warnings);
    let clock = options.clock(&Soc::typical(family), path, &mut warnings);

    let progress = Progress::new(complete.iter().map(|logs| logs.bytes()).sum());
    let parse = |logs: &&CoreLogs| core_logs::read(logs, family, &progress);
    let mut parsed: Vec<ParsedCore> = complete.par_iter().map(parse).collect::<Result<_>>()?;
    drop(progress);

    rename(&mut parsed, path, &mut warnings);
    let lowest_pc = parsed.iter().flat_map(|parsed| code_addresses(&parsed.core)).min();
    options.select(&mut parsed, |parsed| parsed.core.name, path)?;
    let mut cores = Vec::new();
    for ParsedCore { core, losses: of_core, .. } in parsed {
        losses.0.extend(of_core.0);
        if !core.instructions.is_empty() || !core.in_flight.is_empty() {
            cores.push(core);
        }
    }
    if cores.iter().all(|core| core.instructions.is_empty()) {
        let cause = text!(
            "no issued instruction in the logs has a matching completion",
            "日志中已发射的指令都找不到对应的完成记录"
        );
        let remedy = text!(
            "check that these are the simulator's own instr_popped and instr logs from \
                      one run, and let the simulator run for longer",
            "请确认 instr_popped 和 instr 日志都由仿真器在同一次运行中生成，并让仿真多运行一段时间"
        );
        return Err(file_error(path, cause, remedy));
    }
    report_losses(&losses, &mut warnings);

    let mut source = source_lines(dump, options, &cores, lowest_pc.unwrap_or(0), &mut warnings)?;
    source.library_prefixes.clone_from(&options.library_prefixes);
    Ok(Run { path: path.clone(), format: Format::Dump, clock, cores, source, warnings })
}

/// The family of the given SoC, unless that would pair the lines by the wrong key.
fn choose_family(apparent: Family, options: &Options, path: &Path, to: &mut Warnings) -> Family {
    match &options.soc {
        Some(Soc { name, family: Some(given), .. }) => {
            if (*given == Family::A5) == (apparent == Family::A5) {
                return *given;
            }
            let message = text!(
                "the logs are not in the format of {name}, and are read as they look; check \
                 --soc-version, which still sets the clock",
                "日志格式与 {name} 不符，已按实际格式读取；主频仍取自 --soc-version，请核对"
            );
            to.note(path, message);
            apparent
        }
        _ => apparent,
    }
}

/// Gives cores their logical names. Of two that claim one name, the later keeps its physical one.
fn rename(parsed: &mut [ParsedCore], path: &Path, warnings: &mut Warnings) {
    let mut names: Vec<Option<CoreName>> = parsed.iter().map(|p| p.logical_name).collect();
    let mut refused = 0;
    // Going back to a physical name can clash in turn with a logical one.
    loop {
        let keeping = parsed.iter().zip(&names).filter(|(_, name)| name.is_none());
        let mut taken: BTreeSet<CoreName> = keeping.map(|(p, _)| p.core.name).collect();
        let Some(clash) = names.iter_mut().find(|name| name.is_some_and(|n| !taken.insert(n)))
        else {
            break;
        };
        *clash = None;
        refused += 1;
    }
    for (parsed, name) in parsed.iter_mut().zip(names) {
        parsed.core.name = name.unwrap_or(parsed.core.name);
    }
    if refused > 0 {
        let message = text!(
            "cores that keep their physical name because the logical one is taken: {refused}",
            "{refused} 个核的逻辑名与其他核重复，已保留其物理名"
        );
        warnings.note(path, message);
    }
}

fn code_addresses(core: &Core) -> impl Iterator<Item = u64> {
    let code = core.sites.iter().filter(|s| s.pipe != Pipe::CacheMiss && s.role != Role::Label);
    code.map(|site| site.pc)
}

fn source_lines(
    dump: &Dump,
    options: &Options,
    cores: &[Core],
    lowest_pc: u64,
    warnings: &mut Warnings,
) -> Result<SourceMap> {
    let Some(object) = options.kernel_object.clone().or_else(|| dump.side_file("aicore_binary.o"))
    else {
        let message = text!(
            "no aicore_binary.o, so no source lines; pass the kernel's object as --kernel-object",
            "未找到 aicore_binary.o，无法关联源码行；可用 --kernel-object 指定算子的目标文件"
        );
        warnings.note(&dump.folder, message);
        return Ok(SourceMap::default());
    };
    let elf = match fs::read(&object) {
        Err(cause) if options.kernel_object.is_some() => return Err(unreadable(&object, cause)),
        elf => elf,
    };
    let recorded = dump.side_file("pc_start_addr.txt").and_then(|file| {
        let text = InputFile::on_disk(&file).ok()?.read_text().ok()?;
        detail::hex(&text.split_whitespace().next()?.to_ascii_lowercase())
    });
    let load_address = recorded.filter(|&address| address != 0).unwrap_or(lowest_pc);
    let stops = cores.iter().flat_map(|core| &core.marks).map(|mark| mark.stop_pc);
    let sites = cores.iter().flat_map(|core| &core.sites).map(|site| site.pc);
    let pcs = Vec::from_iter(sites.chain(stops).collect::<BTreeSet<u64>>());
    let resolved = elf.map_err(Into::into).and_then(|elf| dwarf::resolve(&elf, load_address, &pcs));
    Ok(resolved.unwrap_or_else(|cause| {
        let cause = error::describe(&cause);
        let message = text!(
            "no source lines, as {cause}; build the kernel with -g",
            "无法关联源码行（{cause}）；请加 -g 重新编译算子",
            cause
        );
        warnings.note(&object, message);
        SourceMap::default()
    }))
}

/// One warning for each kind of loss, under the first file that has it.
fn report_losses(losses: &Losses, warnings: &mut Warnings) {
    let mut totals: BTreeMap<Loss, (usize, &Path)> = BTreeMap::new();
    for (loss, count, file) in &losses.0 {
        totals.entry(*loss).or_insert((0, file)).0 += count;
    }
    for (loss, (count, file)) in totals {
        match loss {
            Loss::UnbalancedMark | Loss::MergedLine => warnings.note(file, describe(loss, count)),
            _ => warnings.damage(file, describe(loss, count)),
        }
    }
}

fn describe(loss: Loss, count: usize) -> Text {
    let [cores, logs, lines, instructions, marks] =
        ["core", "log", "line", "instruction", "mark"].map(|noun| counted(count, noun));
    match loss {
        Loss::MissingLog => text!(
            "skipped {cores} with only one of instr_popped_log and instr_log; copy the whole dump",
            "{count} 个核缺少 instr_popped_log 或 instr_log，已跳过；请完整复制 dump 目录"
        ),
        Loss::MissingRotation => text!(
            "{logs} missing from a rotated series; copy the numbered files too",
            "滚动日志缺少 {count} 个分片；请一并复制带编号的日志文件"
        ),
        Loss::CutLog => text!(
            "{logs} cut off mid-line; let the simulator finish, with a longer --timeout if needed",
            "{count} 个日志在行中被截断；请让仿真运行结束，必要时增大 --timeout"
        ),
        Loss::UnreadableLine => text!(
            "skipped {lines} that did not describe an instruction; check that the logs are intact",
            "{count} 行不是指令记录，已跳过；请检查日志是否完好"
        ),
        Loss::InFlight => text!(
            "{instructions} issued but never completed; the run hung or was stopped early",
            "{count} 条指令已发射但未完成；仿真卡死或被提前终止"
        ),
        Loss::NeverIssued => text!(
            "left out {instructions} with a completion but no issue; this log is incomplete",
            "{count} 条指令只有完成记录而没有发射记录，已忽略；该日志不完整"
        ),
        Loss::Reversed => text!(
            "left out {instructions} ending before the start; check that both logs are of one run",
            "{count} 条指令的结束早于开始，已忽略；请确认两份日志来自同一次仿真"
        ),
        Loss::UnbalancedMark => text!(
            "dropped regions of {marks}; give each TRACE_START one TRACE_STOP",
            "{count} 个打点未配对，相应区间已丢弃；每个 TRACE_START 须对应一个 TRACE_STOP"
        ),
        Loss::MergedLine => text!(
            "merged {lines} of micro-operations into whole instructions",
            "已将 {count} 行微操作合并到所属指令"
        ),
    }
}
