//! One run: from finding msPTI to the last database.

use std::ffi::OsString;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::Result;

use super::collect::Collection;
use super::injection::{self, Injection};
use super::live::Live;
use super::report::Report;
use super::spool::format::SPOOL_EXTENSION;
use super::spool::{Spool, files_in, process_id_in};
use super::workload::{POLL_PERIOD, Workload};
use super::{Kind, SPOOL_FOLDER_PREFIX, Selection, locate};
use crate::base::process::Temporary;
use crate::base::text::{Language, shell_word, text};
use crate::model::Warning;
use crate::output::console;
use crate::output::file::unwritable;

/// A launcher may end a moment before its workers have.
const STRAGGLER_PATIENCE: Duration = Duration::from_secs(3);

pub struct Request<'a> {
    pub program: &'a OsString,
    pub arguments: &'a [OsString],
    pub output: &'a Path,
    pub mspti: Option<&'a Path>,
    pub selection: Selection,
    pub live: bool,
    pub live_feed: Option<&'a Path>,
    pub interval: Duration,
    /// Whether the workload's standard output goes to standard error, to leave it to our result.
    pub reserve_stdout: bool,
    pub language: Language,
}

/// `warn_early` gets the warnings that should not wait for the end of a long job. The outcome has
/// them too.
pub fn record(request: &Request, warn_early: impl FnOnce(&[Warning])) -> Result<Report> {
    injection::ensure_supported()?;
    let mspti = locate::mspti(request.mspti)?;
    let is_new = !request.output.exists();
    fs::create_dir_all(request.output).map_err(|cause| unwritable(request.output, cause))?;
    let report = record_into(request, &mspti, warn_early);
    if is_new {
        // This removes the folder only if the run left it empty.
        let _ = fs::remove_dir(request.output);
    }
    report
}

fn record_into(request: &Request, mspti: &Path, warn: impl FnOnce(&[Warning])) -> Result<Report> {
    let Request { output, selection, language, .. } = request;
    let spools = spool_folder(output).map_err(|cause| unwritable(output, cause))?;
    let (injection, refusals) = Injection::prepare(mspti, output, selection)?;
    let mut collection = Collection::new(output);
    collection.warnings.extend(refusals.into_iter().map(|refusal| Warning::note(mspti, refusal)));
    if !files_in(output, "db").is_empty() {
        let message = text!(
            "it holds databases already; they are kept, and will be read together with the new ones",
            "其中已有数据库；它们会被保留，并与新生成的数据库一同被读取"
        );
        collection.warnings.push(Warning::note(output, message));
    }
    warn(&collection.warnings);
    let mut live = Live::new(request.live, request.live_feed, *language)?;

    let mut command = Command::new(request.program);
    injection.apply(command.args(request.arguments), spools.path());
    if request.reserve_stdout {
        command.stdout(io::stderr());
    }
    let (started, workload) = (Instant::now(), Workload::start(&mut command)?);
    // From here on, a failure must leave the spools for `--recover`.
    let spools = spools.keep();

    let (stop, stopped) = mpsc::channel::<()>();
    let window =
        selection.duration.map(|it| it.saturating_add(selection.delay.unwrap_or_default()));
    let ending = thread::scope(|scope| {
        // Signals are forwarded on the first thread, however long this one takes.
        let (live, collection, spools) = (&mut live, &mut collection, &spools);
        scope.spawn(move || {
            while stopped.recv_timeout(request.interval) == Err(RecvTimeoutError::Timeout) {
                let is_over = window.is_some_and(|window| started.elapsed() > window);
                let ready = if is_over { finished_spools(spools, collection) } else { Vec::new() };
                live.show(spools, started.elapsed());
                convert_early(ready, collection, *language);
            }
        });
        let ending = workload.wait();
        drop(stop);
        ending
    })?;

    let running = await_last_processes(&spools, &injection);
    if !running.is_empty() {
        injection.keep();
    }
    live.show(&spools, started.elapsed());
    finish(&spools, &running, &mut collection);
    warn_of_no_kernels(&mut collection, request, started.elapsed());
    Ok(collection.into_report(Some(ending)))
}

/// Each run has its own, since runs on several hosts may share the output folder.
fn spool_folder(output: &Path) -> io::Result<Temporary> {
    Temporary::folder(|| {
        tempfile::Builder::new().prefix(SPOOL_FOLDER_PREFIX).tempdir_in(path::absolute(output)?)
    })
}

fn is_finished(spool: &Path) -> bool {
    Spool::open(spool)
        .ok()
        .and_then(|spool| spool.counters())
        .is_some_and(|counters| counters.finished)
}

fn new_spools(folder: &Path, collection: &Collection) -> Vec<PathBuf> {
    let mut spools = files_in(folder, SPOOL_EXTENSION);
    spools.retain(|spool| !collection.unconverted.contains(spool));
    spools
}

fn finished_spools(folder: &Path, collection: &Collection) -> Vec<PathBuf> {
    new_spools(folder, collection).into_iter().filter(|spool| is_finished(spool)).collect()
}

/// A server may run for weeks after its window has closed.
fn convert_early(spools: Vec<PathBuf>, collection: &mut Collection, language: Language) {
    let (processes, failures) = (collection.processes.len(), collection.unconverted.len());
    remove(&collection.convert(spools));
    for process in &collection.processes[processes..] {
        let path = process.database.display();
        let message = text!("{path} is ready; the workload goes on", "{path} 已生成；程序继续运行");
        console::note(&message, language);
    }
    for path in collection.unconverted[failures..].iter().map(|path| shell_word(path)) {
        let message = text!(
            "a spool could not be converted; try: msprof-analyze record --recover {path}",
            "有 spool 转换失败；请尝试：msprof-analyze record --recover {path}"
        );
        console::warn(&message, language);
    }
}

/// Gives the spools whose processes still run.
fn await_last_processes(folder: &Path, injection: &Injection) -> Vec<PathBuf> {
    let since = Instant::now();
    loop {
        let mut running = files_in(folder, SPOOL_EXTENSION);
        running.retain(|spool| {
            !is_finished(spool) && process_id_in(spool).is_some_and(|id| injection.is_loaded_in(id))
        });
        if running.is_empty() || since.elapsed() > STRAGGLER_PATIENCE {
            return running;
        }
        thread::sleep(POLL_PERIOD);
    }
}

fn finish(folder: &Path, running: &[PathBuf], collection: &mut Collection) {
    let mut done = collection.convert(new_spools(folder, collection));
    done.retain(|spool| !running.contains(spool));
    remove(&done);
    remove(&collection.read_notes(folder));
    let recover = format!("msprof-analyze record --recover {}", shell_word(folder));
    for spool in running {
        let message = text!(
            "its process outlives the command and goes on recording; when it has ended, run: {recover}",
            "其进程在命令结束后仍在运行并继续记录；待其结束后请运行：{recover}"
        );
        collection.warnings.push(Warning::damage(spool, message));
    }
    if !collection.unconverted.is_empty() {
        let message = text!(
            "spools without a database are kept here; to try again, run: {recover} -o FOLDER",
            "未能生成数据库的 spool 保留在此；如需重试，请运行：{recover} -o FOLDER"
        );
        collection.warnings.push(Warning::damage(folder, message));
    }
    // This succeeds only if no spool is left.
    let _ = fs::remove_dir(folder);
}

/// A spool that cannot be removed is converted again, into the same database.
fn remove(files: &[PathBuf]) {
    files.iter().for_each(|file| drop(fs::remove_file(file)));
}

/// msPTI reports success even if its device side failed to start.
fn warn_of_no_kernels(collection: &mut Collection, request: &Request, elapsed: Duration) {
    let (processes, selection) = (&collection.processes, &request.selection);
    let has_kernels = processes.iter().any(|process| process.count(Kind::Kernel) > 0);
    let is_as_wanted =
        has_kernels || !(processes.is_empty() || selection.kinds.contains(&Kind::Kernel));
    let message = if is_as_wanted || !collection.unconverted.is_empty() {
        return;
    } else if selection.delay.is_some_and(|delay| elapsed < delay) {
        text!("the workload ended before --delay was over", "程序在 --delay 结束之前就已退出")
    } else {
        text!(
            "no kernel arrived; check that the program uses an NPU that msPTI supports, that no other profiler is on, and that the launcher passes on LD_PRELOAD",
            "未收到任何 kernel；请确认程序使用了 msPTI 支持的 NPU、未同时开启其他 profiler，且启动器会传递 LD_PRELOAD"
        )
    };
    collection.warnings.push(Warning::note(request.output, message));
}
