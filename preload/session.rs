//! The recording of one process, and the code that runs on the workload's threads: at the start,
//! in msPTI's calls, around a fork and at the exit. Every wait in it has a time limit.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use crate::format::{COPIED_VARIABLES, Counters, note, tag};
use crate::queue::{Batch, MAX_TEXT_BYTES, Queue};
use crate::settings::Settings;
use crate::spool::{Spool, leave_note};
use crate::strings::Strings;
use crate::sys::mspti::{Mspti, Records};
use crate::sys::sync::{Global, Mutex, Signal};
use crate::sys::{hooks, os};
use crate::worker;

pub const MILLISECOND: u64 = 1_000_000;

/// Pages cost nothing until they are touched, and while the disk keeps up few of these are.
const BATCH_BYTES: usize = 16 << 20;
const STRING_BYTES: usize = 16 << 20;
/// How many of its buffers msPTI may hold at once.
const MAX_BUFFERS: u32 = 32;
/// A batch of this size is written without waiting for the next flush.
const WORTH_WRITING_BYTES: usize = 1 << 20;
/// Records copied in one hold of the lock, for which a callback on another thread may be waiting.
const RECORDS_PER_LOCK: usize = 256;

/// How long an exit waits for the last records, and a fork for a flush to end. Either may come from
/// a signal handler that interrupted msPTI, and then the wait is in vain.
const EXIT_PATIENCE: u64 = 10_000 * MILLISECOND;
const FORK_PATIENCE: u64 = 1_000 * MILLISECOND;

static SESSION: Global<Session> = Global::new();

pub struct Session {
    pub settings: Settings,
    pub mspti: Mspti,
    pub queue: Mutex<Queue<'static>>,
    pub spool: Mutex<Spool>,
    /// Wakes the worker.
    pub attention: Signal,
    pub exiting: AtomicBool,
    pub stopped: Signal,
    pub is_enabled: AtomicBool,
    pub uses_device: AtomicBool,
    pub denied_buffers: AtomicU64,
    /// Forks under way, and whether the worker is inside msPTI. Each waits for the other.
    pub forks: AtomicU32,
    pub in_mspti: AtomicBool,
    lent_buffers: AtomicU32,
    process_id: u32,
    /// Set in the child of a fork, which has this state but none of the threads that go with it.
    is_forked: AtomicBool,
    noted_fork: AtomicBool,
}

/// Runs before `main`, after msPTI's own constructors.
pub fn on_load() {
    let Some(settings) = Settings::read().filter(|settings| os::now() < settings.until) else {
        return;
    };
    let (folder, is_probe) = (settings.folder, settings.is_probe);
    // Threads inherit the mask. Neither ours nor msPTI's may take a signal meant for the workload.
    if let Err((reason, code)) = os::without_signals(|| start(settings)) {
        leave_note(folder, reason, code);
    }
    if is_probe {
        os::exit_now();
    }
}

fn start(settings: Settings) -> Result<(), (&'static str, u32)> {
    let mspti = Mspti::find().ok_or((note::NO_MSPTI, 0))?;
    let session = Session::new(settings, mspti).and_then(|session| SESSION.set(session));
    let session = session.ok_or((note::NO_RESOURCES, 0))?;
    session.describe_process();
    // Even with a delay: msPTI learns of a device only at the moment when it is selected.
    session.mspti.subscribe().map_err(|code| (note::REFUSED, code))?;
    if session.settings.is_probe {
        worker::enable(session);
        session.spool.with(|spool| spool.save(&session.queue));
        return Ok(());
    }
    if os::now() >= session.settings.from {
        worker::enable(session);
    }
    if !os::spawn(c"msprof-record", || SESSION.get().into_iter().for_each(worker::run)) {
        worker::disable(session);
        return Err((note::NO_RESOURCES, 0));
    }
    hooks::watch_forks();
    hooks::watch_main_thread();
    hooks::watch_exit();
    Ok(())
}

impl Session {
    fn new(settings: Settings, mspti: Mspti) -> Option<Self> {
        let batch = || os::zeroed(BATCH_BYTES).map(Batch::new);
        let strings = Strings::new(os::zeroed(STRING_BYTES)?)?;
        Some(Self {
            queue: Mutex::new(Queue { batch: batch()?, strings, counters: Counters::default() }),
            spool: Mutex::new(Spool::new(settings.folder, batch()?)),
            settings,
            mspti,
            attention: Signal::default(),
            exiting: false.into(),
            stopped: Signal::default(),
            is_enabled: false.into(),
            uses_device: false.into(),
            denied_buffers: 0.into(),
            forks: 0.into(),
            in_mspti: false.into(),
            lent_buffers: 0.into(),
            process_id: os::process_id(),
            is_forked: false.into(),
            noted_fork: false.into(),
        })
    }

    fn describe_process(&self) {
        let (id, now, host) = (self.process_id, os::now(), &mut [0; 256]);
        self.queue.with(|Queue { batch, .. }| {
            batch.push(tag::PROCESS, [&id.to_le_bytes(), &now.to_le_bytes(), os::host_name(host)]);
            for name in COPIED_VARIABLES {
                if let Some(value) = os::variable(name).filter(|text| text.len() < MAX_TEXT_BYTES) {
                    batch.push(tag::VARIABLE, [name.to_bytes(), b"=", value]);
                }
            }
        });
    }

    /// The session, unless this is the child of a fork, for which a note is left once.
    fn at_work() -> Option<&'static Self> {
        let session = SESSION.get()?;
        if session.is_forked.load(SeqCst) {
            if !session.noted_fork.swap(true, SeqCst) {
                leave_note(session.settings.folder, note::FORKED, 0);
            }
            return None;
        }
        if !session.uses_device.load(SeqCst) && !session.uses_device.swap(true, SeqCst) {
            // Exit handlers run last to first, and CANN has registered its own by now.
            hooks::watch_exit();
        }
        Some(session)
    }

    fn enqueue<T>(&self, add: impl FnOnce(&mut Queue) -> T) -> T {
        let (result, queued) = self.queue.with(|queue| (add(queue), queue.batch.bytes().len()));
        if queued >= WORTH_WRITING_BYTES {
            self.attention.raise();
        }
        result
    }
}

/// Lends msPTI a buffer from `allocate`, if it may have one more.
pub fn on_request<B>(allocate: impl FnOnce() -> Option<B>) -> Option<B> {
    let session = Session::at_work()?;
    let may_lend = session.lent_buffers.fetch_add(1, SeqCst) < MAX_BUFFERS;
    let buffer = may_lend.then(allocate).flatten();
    if buffer.is_none() {
        session.lent_buffers.fetch_sub(1, SeqCst);
        session.denied_buffers.fetch_add(1, SeqCst);
    }
    buffer
}

/// Copies a buffer that msPTI has handed back. Several threads may be here at once.
pub fn on_complete<'a>(open: impl FnOnce(&'static Mspti) -> Records<'a>) {
    let Some(session) = Session::at_work() else { return };
    let mut records = open(&session.mspti);
    let mut copy_some = |queue: &mut Queue| {
        for _ in 0..RECORDS_PER_LOCK {
            match records.next() {
                Some(Some(record)) => queue.activity(record.bytes(), record.texts()),
                Some(None) => queue.count(false),
                None => {
                    queue.counters.unreadable_bytes += records.unreadable_bytes() as u64;
                    return false;
                }
            }
        }
        true
    };
    while session.enqueue(&mut copy_some) {}
    session.lent_buffers.fetch_sub(1, SeqCst);
}

pub fn on_callback(domain: u32, id: u32, site: u32, name: &[u8]) {
    let Some(session) = Session::at_work() else { return };
    if session.settings.wants_callbacks(domain) && session.is_enabled.load(SeqCst) {
        let (time, thread) = (os::now(), os::thread_id());
        session.enqueue(|queue| queue.callback([domain, id, site, thread], name, time));
    }
}

/// A child that was forked during our flush would find msPTI's lock taken for ever.
pub fn before_fork() {
    let Some(session) = SESSION.get().filter(|session| !session.is_forked.load(SeqCst)) else {
        return;
    };
    session.forks.fetch_add(1, SeqCst);
    os::wait_while(FORK_PATIENCE, || session.in_mspti.load(SeqCst));
}

pub fn after_fork(in_child: bool) {
    let Some(session) = SESSION.get() else { return };
    session.forks.fetch_sub(1, SeqCst);
    if in_child {
        session.is_forked.store(true, SeqCst);
        session.noted_fork.store(false, SeqCst);
    }
}

pub fn on_exit() {
    let own = SESSION.get().filter(|session| session.process_id == os::process_id());
    if let Some(session) = own.filter(|session| !session.exiting.swap(true, SeqCst)) {
        session.attention.raise();
        session.stopped.wait(EXIT_PATIENCE);
    }
}
