//! Puts the embedded library where the loader can map it, proves in a throwaway process that it
//! starts msPTI, and gives a command the environment that loads it.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant, SystemTime};
use std::{env, io, thread};

use anyhow::{Error, Result};

use super::Selection;
use super::collect::reason_in;
use super::locate::{self, SOURCE_CANN};
use super::spool::format::{NOTE_EXTENSION, SPOOL_EXTENSION, setting};
use super::spool::{Spool, files_in};
use crate::base::error::{describe_io, failure, file_error, with_help};
use crate::base::process::Temporary;
use crate::base::text::{Text, text};

/// Empty on a platform that has no CANN.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
const LIBRARY_NAME: &str = "libmsprof_record.so";

const PRELOAD: &str = "LD_PRELOAD";
/// The probe is a shell, since this program may be static. It runs its script only if the library
/// was not loaded.
const SHELL: &str = "/bin/sh";
const NOT_LOADED: i32 = 97;
const PROBE_PATIENCE: Duration = Duration::from_secs(60);

pub fn ensure_supported() -> Result<()> {
    if LIBRARY.is_empty() {
        return Err(failure(with_help(
            text!(
                "`record` needs a build for Linux with glibc, on x86-64 or AArch64",
                "`record` 只支持 x86-64 或 AArch64 上使用 glibc 的 Linux 版本"
            ),
            text!(
                "record where CANN runs; the other subcommands read the result on any platform",
                "请在运行 CANN 的机器上采集；其他子命令可在任意平台上读取结果"
            ),
        )));
    }
    Ok(())
}

pub struct Injection<'a> {
    /// Private, so that nobody else can choose the code that the workload loads.
    folder: Temporary,
    mspti: PathBuf,
    selection: &'a Selection,
}

impl<'a> Injection<'a> {
    /// Also gives what msPTI refuses of the selection.
    pub fn prepare(
        mspti: &Path,
        output: &Path,
        selection: &'a Selection,
    ) -> Result<(Self, Vec<Text>)> {
        let runtime = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
        let places = [Some(output.to_owned()), runtime, Some(env::temp_dir())];
        let mut failures = Vec::new();
        for place in places.iter().flatten() {
            let failure = match Self::install(place, mspti, selection) {
                Ok(injection) => match injection.probe(mspti)? {
                    Ok(refusals) => return Ok((injection, refusals)),
                    Err(failure) => failure,
                },
                Err(cause) => describe_io(&cause),
            };
            let place = place.display();
            failures.push(text!("{place}: {failure}", "{place}：{failure}", failure));
        }
        let failures = Text::clauses(failures);
        Err(file_error(
            Path::new(LIBRARY_NAME),
            text!(
                "the workload could not load it from any folder ({failures})",
                "无论放在哪个目录，程序都无法加载它（{failures}）",
                failures
            ),
            text!(
                "set TMPDIR to a folder that is not mounted noexec and has no space or colon in its path",
                "请把 TMPDIR 设为未以 noexec 挂载、且路径中不含空格和冒号的目录"
            ),
        ))
    }

    fn install(place: &Path, mspti: &Path, selection: &'a Selection) -> io::Result<Self> {
        let place = path::absolute(place)?;
        if !fits_preload(&place) {
            return Err(io::Error::other(text!(
                "LD_PRELOAD cannot hold a space, a colon or a dollar",
                "LD_PRELOAD 中不能有空格、冒号或 $"
            )));
        }
        let private = Permissions::from_mode(0o700);
        let folder = Temporary::folder(|| {
            tempfile::Builder::new().prefix(".preload-").permissions(private).tempdir_in(place)
        })?;
        fs::write(folder.path().join(LIBRARY_NAME), LIBRARY)?;
        // msPTI looks for its own name in LD_PRELOAD.
        let mut mspti = mspti.to_owned();
        if !fits_preload(&mspti) || !mspti.to_string_lossy().contains(locate::FILE_NAME) {
            let link = folder.path().join(locate::FILE_NAME);
            symlink(std::mem::replace(&mut mspti, link.clone()), link)?;
        }
        Ok(Self { folder, mspti, selection })
    }

    /// Makes `command` and its descendants record into `spools`, in a window that counts from now.
    pub fn apply(&self, command: &mut Command, spools: &Path) {
        let Selection { kinds, callbacks, kept_domains, delay, duration, .. } = self.selection;
        // Constructors run from last to first, and ours calls msPTI, which must be ready by then.
        let libraries = [self.folder.path().join(LIBRARY_NAME), self.mspti.clone()];
        let earlier = env::var_os(PRELOAD).filter(|earlier| !earlier.is_empty());
        let libraries: Vec<OsString> =
            libraries.map(Into::into).into_iter().chain(earlier).collect();
        command.env(PRELOAD, libraries.join(OsStr::new(":"))).env(name(setting::FOLDER), spools);

        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let from = now.saturating_add(delay.unwrap_or_default());
        let nanos = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX).to_string();
        let list = |names: &[String]| (!names.is_empty()).then(|| names.join(","));
        let settings = [
            (setting::KINDS, Some(bits(kinds.iter().map(|&kind| kind as u32)))),
            (setting::CALLBACKS, Some(bits(callbacks.iter().map(|&domain| domain as u32)))),
            (setting::FLUSH_NANOS, Some(nanos(self.selection.flush_period))),
            (setting::FROM, delay.map(|_| nanos(from))),
            (setting::UNTIL, duration.map(|duration| nanos(from.saturating_add(duration)))),
            (setting::KEPT_DOMAINS, list(kept_domains)),
            (setting::MUTED_DOMAINS, list(&self.selection.muted_domains())),
            (setting::PROBE, None),
        ];
        for (setting, value) in settings {
            match value {
                Some(value) => command.env(name(setting), value),
                None => command.env_remove(name(setting)),
            };
        }
    }

    /// Whether a process is running with this copy of the library, and so may write more.
    pub fn is_loaded_in(&self, process: u32) -> bool {
        let unique = self.folder.path().file_name().unwrap_or_default().as_bytes();
        let maps = fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
        memchr::memmem::find(&maps, unique).is_some()
    }

    /// Leaves the library in place, for the programs that such a process may yet start.
    pub fn keep(self) {
        self.folder.keep();
    }

    /// The outer error is msPTI's fault. The inner one is this folder's, and another may do.
    fn probe(&self, mspti: &Path) -> Result<Result<Vec<Text>, Text>> {
        let folder = self.folder.path();
        let log = folder.join("probe.log");
        let status = self.run_probe(&log).map_err(|cause| {
            let cause =
                text!("cannot run it to try msPTI: {cause}", "无法运行它来试用 msPTI：{cause}");
            file_error(
                Path::new(SHELL),
                cause,
                text!("record on a system that has this shell", "请在装有该 shell 的系统上采集"),
            )
        })?;
        let log = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
        let said = log.lines().take(4).fold(String::new(), |all, line| all + "\n  | " + line);
        let unusable = |cause: Text| -> Error {
            let cause = text!(
                "{cause}, so the workload was not started{said}",
                "{cause}，因此没有启动程序{said}",
                cause
            );
            file_error(mspti, cause, SOURCE_CANN)
        };
        match status {
            Some(status) if status.success() => {}
            Some(status) if status.code() == Some(NOT_LOADED) => {
                return Ok(Err(text!("{SHELL} does not load it", "{SHELL} 没有加载它")));
            }
            Some(status) => {
                return Err(unusable(text!(
                    "loading it ends a process ({status})",
                    "加载它会导致进程退出（{status}）"
                )));
            }
            None => {
                return Err(unusable(text!("loading it hangs a process", "加载它会导致进程卡死")));
            }
        }
        if let Some(reason) = files_in(folder, NOTE_EXTENSION).first().and_then(|it| reason_in(it))
        {
            let reason = &reason;
            return Err(unusable(text!(
                "a trial process failed: {reason}",
                "试运行失败：{reason}",
                reason
            )));
        }
        let spools = files_in(folder, SPOOL_EXTENSION);
        let Some(Ok(mut spool)) = spools.first().map(|path| Spool::open(path)) else {
            return Ok(Err(text!(
                "a trial process could not write there",
                "试运行的进程无法写入该目录"
            )));
        };
        spools.iter().try_for_each(fs::remove_file)?;
        spool.read(|_, _| Ok(()))?;
        let process = &spool.context().process;
        let refusals: Vec<Text> = process.refusals().collect();
        if let Some(first) = refusals.first().filter(|_| refusals.len() == process.feeds.len()) {
            let first = &first;
            let cause = text!(
                "{first}, which leaves nothing to record",
                "{first}，因此没有可采集的内容",
                first
            );
            return Err(file_error(
                mspti,
                cause,
                text!(
                    "choose other --kinds, or use a newer CANN",
                    "请用 --kinds 改选其他类型，或升级 CANN"
                ),
            ));
        }
        Ok(Ok(refusals))
    }

    /// `None` if it had to be killed.
    fn run_probe(&self, log: &Path) -> io::Result<Option<ExitStatus>> {
        let (mut shell, log) = (Command::new(SHELL), File::create(log)?);
        self.apply(&mut shell, self.folder.path());
        shell.env(name(setting::PROBE), "1").env_remove(name(setting::UNTIL));
        shell.args(["-c", &format!("exit {NOT_LOADED}")]);
        let mut probe = shell.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
        let started = Instant::now();
        while started.elapsed() < PROBE_PATIENCE {
            if let Some(status) = probe.try_wait()? {
                return Ok(Some(status));
            }
            thread::sleep(Duration::from_millis(2));
        }
        probe.kill().and_then(|()| probe.wait()).map(|_| None)
    }
}

/// The loader splits the list at spaces and colons, and expands words such as `$LIB`.
fn fits_preload(path: &Path) -> bool {
    !path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte))
}

fn name(setting: &CStr) -> &OsStr {
    OsStr::from_bytes(setting.to_bytes())
}

fn bits(numbers: impl Iterator<Item = u32>) -> String {
    numbers.fold(0_u64, |bits, number| bits | 1 << number).to_string()
}

#[cfg(all(test, target_os = "linux", target_env = "gnu"))]
mod tests {
    use object::{Object, ObjectSection};

    use super::*;

    #[test]
    fn the_library_loads_on_an_old_glibc_and_has_no_way_to_panic() {
        let library = object::File::parse(LIBRARY).unwrap();
        let names = library.section_by_name(".dynstr").unwrap().data().unwrap();
        let names: Vec<&str> = str::from_utf8(names).unwrap().split('\0').collect();
        let minor = |name: &&str| name.strip_prefix("GLIBC_2.")?.split('.').next()?.parse().ok();
        assert!(names.iter().filter_map(minor).max() <= Some(17), "{names:?}");
        // Only the panic handler calls `abort`, and the linker keeps it only if it is reachable.
        assert!(names.contains(&"pthread_create"), "{names:?}");
        assert!(!names.contains(&"abort") && !names.contains(&"rust_eh_personality"), "{names:?}");
    }
}
