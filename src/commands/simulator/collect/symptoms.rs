//! Reads msprof's log for the known ways in which a simulator run goes wrong.

use std::path::Path;
use std::process::ExitStatus;

use anyhow::Error;

use crate::base::error::file_error;
use crate::base::text::{Phrase, Text, text};
use crate::commands::simulator::model::Warnings;
use crate::commands::simulator::read::locate::Found;

/// Lower-case phrases of the log, then the cause and the remedy.
type Symptom = (&'static [&'static str], Phrase, Phrase);

/// In the order of a run, since an early failure also causes the later ones.
const SETUP_FAILURES: [Symptom; 3] = [
    (
        &["--soc-version is invalid"],
        Phrase("this CANN has no simulator for the SoC", "当前 CANN 没有该芯片的仿真器"),
        Phrase(
            "pass as --soc-version one of the folder names in $ASCEND_HOME_PATH/tools/simulator",
            "--soc-version 应为 $ASCEND_HOME_PATH/tools/simulator 下的某个目录名",
        ),
    ),
    (
        &["failed to load simulator so", "cannot open shared object file"],
        Phrase("a shared library could not be loaded", "有动态库加载失败"),
        Phrase(
            "source CANN's set_env.sh and add the library's folder to LD_LIBRARY_PATH; --dry-run \
         shows the path in use",
            "请先 source CANN 的 set_env.sh，并把该库所在目录加入 LD_LIBRARY_PATH；--dry-run 可显示实际使用的路径",
        ),
    ),
    (
        STOPPED,
        Phrase(
            "the program was stopped before the kernel left any log",
            "kernel 还没有产生日志，程序就被终止了",
        ),
        Phrase(
            "raise --timeout, which is in minutes, or launch the kernel on less data",
            "请调大 --timeout（单位为分钟），或减小 kernel 的数据量",
        ),
    ),
];
const STOPPED: &[&str] = &["the timeout has reached", "killed by signal"];
const PERMISSIONS: Symptom = (
    &["permission", "writable", "soft link", "symlink", "not belong", "owner"],
    Phrase("msprof refused a path for its permissions", "msprof 因权限问题拒绝了某个路径"),
    Phrase(
        "use an --output folder and a program that are your own, are not symbolic links, and have no \
     parent that others can write to (chmod go-w)",
        "--output 目录和程序都须属于当前用户、不是软链接，且各级父目录不允许他人写入（chmod go-w）",
    ),
);
const NO_DUMP: Symptom = (
    &["failed to get any available dump file"],
    Phrase("the simulator logged no kernel", "仿真器没有记录到任何 kernel"),
    Phrase(
        "check that the program launches the kernel and that --kernel-lib is the library that it \
     loads; `simulator-insight symbols` lists the names",
        "请确认程序确实下发了该 kernel，且 --kernel-lib 正是它加载的库；`simulator-insight symbols` 可列出各函数名",
    ),
);

pub struct RunLog<'a> {
    pub log: &'a Path,
    pub text: &'a str,
    pub status: ExitStatus,
}

impl RunLog<'_> {
    fn lines_with<'a>(&'a self, phrases: &'a [&str]) -> impl Iterator<Item = &'a str> {
        self.text.lines().map(str::trim).filter(|line| {
            let line = line.to_ascii_lowercase();
            phrases.iter().any(|phrase| line.contains(phrase))
        })
    }

    fn program_failed(&self) -> bool {
        let phrases = ["running task failed", "child process exited with"];
        !self.status.success() || self.lines_with(&phrases).next().is_some()
    }

    /// Why the run left nothing to read.
    pub fn failure(&self, found: &Found) -> Error {
        let explain = |&(phrases, cause, remedy): &Symptom, counts: fn(&str) -> bool| {
            let line = self.lines_with(phrases).find(|line| counts(line))?;
            let cause = Text::from(cause);
            Some(file_error(
                self.log,
                text!("{cause}\n    {line}", "{cause}\n    {line}", cause),
                remedy,
            ))
        };
        let empty_logs = || (!found.empty_dumps.is_empty()).then(|| found.why_no_dump(self.log));
        // msprof also warns about permissions, for example to root, and then continues.
        let is_error = |line: &str| !line.contains("WARN");
        let is_complaint = |line: &str| !line.contains("root permission");
        (SETUP_FAILURES.iter().find_map(|symptom| explain(symptom, |_| true)))
            .or_else(|| explain(&PERMISSIONS, is_error))
            .or_else(|| self.program_failure())
            .or_else(empty_logs)
            .or_else(|| explain(&NO_DUMP, |_| true))
            .or_else(|| explain(&PERMISSIONS, is_complaint))
            .unwrap_or_else(|| {
                let (status, tail) = (self.status, self.tail());
                let cause = text!(
                    "msprof left no dump ({status}){tail}",
                    "msprof 没有生成 dump（{status}）{tail}"
                );
                file_error(
                    self.log,
                    cause,
                    text!(
                        "read this log, and check that the program runs",
                        "请查看该日志，并确认程序能正常运行"
                    ),
                )
            })
    }

    fn program_failure(&self) -> Option<Error> {
        let under_wsl =
            ["WSL_DISTRO_NAME", "WSL_INTEROP"].iter().any(|name| std::env::var_os(name).is_some());
        let remedy = if under_wsl && self.program_failed() {
            text!(
                "under WSL a program on a Windows mount such as /mnt/c fails; move it and its \
             libraries into the Linux file system",
                "在 WSL 中，位于 /mnt/c 等 Windows 挂载点的程序无法仿真；请把程序及其依赖库移到 Linux 文件系统中"
            )
        } else if self.lines_with(&["child process exited with"]).next().is_some() {
            text!(
                "fix the error that this log shows; the program must run to its kernel launch",
                "请先解决日志中的错误；程序必须能运行到下发 kernel 的位置"
            )
        } else {
            return None;
        };
        let tail = self.tail();
        Some(file_error(self.log, text!("the program failed{tail}", "程序运行失败{tail}"), remedy))
    }

    fn tail(&self) -> String {
        let lines = Vec::from_iter(self.text.lines().filter(|line| !line.trim().is_empty()));
        lines[lines.len().saturating_sub(5)..].iter().map(|line| format!("\n    {line}")).collect()
    }

    /// What went wrong in a run that left something to read.
    pub fn warnings(&self) -> Warnings {
        let mut warnings = Warnings::default();
        if self.lines_with(STOPPED).next().is_some() {
            let message = text!(
                "the program timed out or was killed, so the dump is partial; raise --timeout",
                "程序超时或被终止，dump 不完整；请增大 --timeout"
            );
            warnings.damage(self.log, message);
        } else if self.program_failed() {
            let message = text!(
                "the program or msprof failed, so the dump may be partial; read this log",
                "程序或 msprof 运行失败，dump 可能不完整；请查看该日志"
            );
            warnings.damage(self.log, message);
        }
        if self.lines_with(&["debug_line"]).next().is_some() {
            let message = text!(
                "the kernel has no debug information, so only source lines are lost; build with -g",
                "算子不含调试信息，仅影响源码行关联；请加 -g 重新编译"
            );
            warnings.note(self.log, message);
        }
        warnings
    }
}
