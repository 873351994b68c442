//! How much memory the process may use, and a clear error when that is not enough.

use std::cell::Cell;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Resource, getrlimit};
use signal_hook::low_level;

use super::{field, temporary};
use crate::base::error::HELP;
use crate::base::text::{Language, Phrase};

/// A thread's stack, and the pages that the allocator keeps for it.
const THREAD_BYTES: u64 = 32 << 20;

/// The bytes that the process may use, by the tightest limit.
pub fn available() -> u64 {
    tightest_limit().map_or(u64::MAX, |(bytes, _)| bytes)
}

fn tightest_limit() -> Option<(u64, Phrase)> {
    let limits = [
        (getrlimit(Resource::Data).current, Phrase("`ulimit -d` allows", "`ulimit -d` 的上限为")),
        (getrlimit(Resource::As).current, Phrase("`ulimit -v` allows", "`ulimit -v` 的上限为")),
        (
            Cgroup::own().map(|group| group.room()),
            Phrase("the container or job has room for", "容器或作业的可用内存为"),
        ),
        (
            kibibytes("/proc/meminfo", "MemAvailable:"),
            Phrase("the machine has room for", "本机的可用内存为"),
        ),
    ];
    limits.into_iter().filter_map(|(bytes, source)| Some((bytes?, source))).min_by_key(|it| it.0)
}

/// Threads may take a quarter of the memory. At least one is affordable.
pub(super) fn affordable_threads() -> usize {
    usize::try_from(available() / 4 / THREAD_BYTES).unwrap_or(usize::MAX).max(1)
}

fn kibibytes(file: &str, key: &str) -> Option<u64> {
    Some(field(file, key)?.parse::<u64>().ok()? << 10)
}

/// A control group with a memory limit, as containers and Slurm jobs have.
struct Cgroup {
    limit: u64,
    statistics: PathBuf,
    /// The keys in `statistics` of what the kernel cannot reclaim.
    held: [&'static str; 2],
}

impl Cgroup {
    fn own() -> Option<Self> {
        Self::tightest(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").ok()?)
    }

    /// A limit may be set on any group above ours. A container sees its own group as the root.
    fn tightest(root: &Path, membership: &str) -> Option<Self> {
        // Version 1 writes "no limit" as a number near 2^63.
        const UNLIMITED: u64 = 1 << 60;
        let mut groups = Vec::new();
        for line in membership.lines() {
            let (mount, file, held, own) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", own] => (root.to_owned(), "memory.max", ["anon", "shmem"], own),
                [_, controllers, own] if controllers.split(',').any(|it| it == "memory") => (
                    root.join("memory"),
                    "memory.limit_in_bytes",
                    ["total_rss", "total_shmem"],
                    own,
                ),
                _ => continue,
            };
            groups.extend(Path::new(own.trim_start_matches('/')).ancestors().filter_map(|group| {
                let folder = mount.join(group);
                let limit = fs::read_to_string(folder.join(file)).ok()?.trim().parse().ok()?;
                (limit < UNLIMITED).then(|| Self {
                    limit,
                    statistics: folder.join("memory.stat"),
                    held,
                })
            }));
        }
        groups.into_iter().min_by_key(Self::room)
    }

    fn room(&self) -> u64 {
        let bytes = |key: &&str| field(&self.statistics, key)?.parse::<u64>().ok();
        self.limit.saturating_sub(self.held.iter().filter_map(bytes).sum())
    }
}

/// What the error says. It is prepared early, since nothing can be allocated by then.
static LIMIT: OnceLock<(u64, Phrase)> = OnceLock::new();
static LANGUAGE: OnceLock<Language> = OnceLock::new();
static LARGEST_INPUT: Mutex<Option<(u64, PathBuf)>> = Mutex::new(None);

pub fn note_language(language: Language) {
    LANGUAGE.get_or_init(|| language);
}

/// Notes a file that is being read, so that the error can name the largest.
pub fn note_input(path: &Path, size: u64) {
    let input = (size, path.to_owned());
    if let Ok(mut largest) = LARGEST_INPUT.lock()
        && largest.as_ref().is_none_or(|(most, _)| size > *most)
    {
        *largest = Some(input);
    }
}

/// Only the binary calls this. Under a control group's limit no allocation fails: the kernel kills
/// the process without a word. So a thread stops it just before that.
pub fn watch() {
    tightest_limit().inspect(|&limit| _ = LIMIT.set(limit));
    let Some(group) = Cgroup::own() else { return };
    let room = group.room();
    // Without the thread, the work can still be done.
    let _ = thread::Builder::new().spawn(move || {
        let is_ours =
            || kibibytes("/proc/self/status", "RssAnon:").is_some_and(|own| own > room / 2);
        while !(is_ours() && group.room() < (group.limit / 32).min(64 << 20)) {
            thread::sleep(Duration::from_millis(10));
        }
        exhausted()
    });
}

/// Ends the process with an error and status 1, after removing its temporary files.
pub fn exhausted() -> ! {
    static IS_ENDING: AtomicBool = AtomicBool::new(false);
    thread_local!(static IS_REPORTING: Cell<bool> = const { Cell::new(false) });
    // Removing a folder allocates, which may lead here again.
    if !IS_REPORTING.replace(true) {
        while IS_ENDING.swap(true, SeqCst) {
            thread::sleep(Duration::from_secs(1));
        }
        // There is nowhere left to report a failure to write here.
        let _ = report(&mut std::io::stderr());
        temporary::remove_all();
    }
    low_level::exit(1)
}

fn report(out: &mut impl Write) -> std::io::Result<()> {
    let language = LANGUAGE.get().copied().unwrap_or(Language::English);
    let say = |en, zh| language.pick(en, zh);
    write!(out, "{}", say("error: ", "错误："))?;
    if let Ok(Some((_, path))) = LARGEST_INPUT.try_lock().as_deref() {
        write!(out, "{}{}", path.display(), say(": ", "："))?;
    }
    write!(out, "{}", say("not enough memory to analyse the input", "内存不足，无法分析该输入"))?;
    if let Some((bytes, source)) = LIMIT.get() {
        write!(out, "{}{} {} MB", say("; ", "；"), source.get(language), bytes / 1_000_000)?;
    }
    let remedy = say(
        "raise the limit, use a machine with more memory, or capture fewer steps",
        "请提高内存上限、换用内存更大的机器，或少采集几个 step",
    );
    writeln!(out, "{}{remedy}", HELP.get(language))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_counts_and_the_page_cache_does_not() {
        let root = tempfile::tempdir().unwrap();
        for (name, content) in [
            ("job/memory.max", "2000\n"),
            ("job/memory.stat", "anon_thp 7\nanon 500\nfile 1400\nshmem 100\n"),
            ("job/step/memory.max", "max\n"),
            ("job/step/task/memory.max", "1900\n"),
            ("memory/memory.limit_in_bytes", "800\n"),
            ("memory/memory.stat", "rss 1\ntotal_cache 400\ntotal_rss 300\n"),
            ("memory/free/memory.limit_in_bytes", "9223372036854771712\n"),
        ] {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        let room = |membership| Cgroup::tightest(root.path(), membership).map(|it| it.room());
        assert_eq!(room("0::/job/step/task\n"), Some(1400));
        assert_eq!(room("4:memory:/docker/not-visible\n3:cpu:/job\n0::/\n"), Some(500));
        assert_eq!(room("4:memory:/free\n"), Some(500));
        assert_eq!(room("0::/other\n"), None);
    }
}
