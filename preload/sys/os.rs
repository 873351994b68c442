//! Clocks, memory, files and threads.

use core::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;
use core::{mem, ptr, slice};

use crate::format::put;

pub type Errno = c_int;
pub const EEXIST: Errno = 17;
const ENOSPC: Errno = 28;
pub const ENAMETOOLONG: Errno = 36;

const SECOND: u64 = 1_000_000_000;
const SYS_GETTID: c_long = if cfg!(target_arch = "x86_64") { 186 } else { 178 };

/// Seconds and nanoseconds.
pub(super) type Timespec = [u64; 2];
type SignalSet = [u64; 16];

unsafe extern "C" {
    pub(super) fn syscall(number: c_long, ...) -> c_long;
    pub(super) safe fn malloc(size: usize) -> *mut c_void;
    pub(super) fn free(memory: *mut c_void);
    safe fn __errno_location() -> *mut c_int;
    safe fn _exit(status: c_int) -> !;
    safe fn getpid() -> c_int;
    safe fn usleep(microseconds: c_uint) -> c_int;
    safe fn clock_gettime(clock: c_int, time: &mut Timespec) -> c_int;
    safe fn sigfillset(set: &mut SignalSet) -> c_int;
    safe fn pthread_sigmask(how: c_int, new: &SignalSet, old: &mut SignalSet) -> c_int;
    safe fn pthread_key_create(key: &mut c_uint, destructor: Option<extern "C" fn()>) -> c_int;
    safe fn pthread_getspecific(key: c_uint) -> usize;
    fn pthread_setspecific(key: c_uint, value: usize) -> c_int;
    fn pthread_create(
        thread: &mut usize,
        attributes: *const c_void,
        start: extern "C" fn(*const ()) -> usize,
        argument: *const (),
    ) -> c_int;
    fn pthread_setname_np(thread: usize, name: *const c_char) -> c_int;
    fn pthread_detach(thread: usize) -> c_int;
    fn getenv(name: *const c_char) -> *const c_char;
    fn strdup(text: *const c_char) -> *const c_char;
    fn gethostname(name: *mut c_char, size: usize) -> c_int;
    fn mmap(at: usize, size: usize, access: c_int, flags: c_int, file: c_int, from: i64)
    -> *mut u8;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn pwrite(file: c_int, bytes: *const c_void, length: usize, offset: i64) -> isize;
    fn close(file: c_int) -> c_int;
}

/// Unix nanoseconds, which msPTI's records use too.
pub fn now() -> u64 {
    clock(0)
}

/// Nanoseconds on a clock that nobody sets.
pub fn uptime() -> u64 {
    clock(1)
}

fn clock(id: c_int) -> u64 {
    let mut time = Timespec::default();
    clock_gettime(id, &mut time);
    time[0] * SECOND + time[1]
}

pub(super) fn timespec(nanos: u64) -> Timespec {
    [nanos / SECOND, nanos % SECOND]
}

/// Polls, for waits that are rare and short.
pub fn wait_while(at_most_nanos: u64, condition: impl Fn() -> bool) {
    let deadline = uptime() + at_most_nanos;
    while condition() && uptime() < deadline {
        usleep(200);
    }
}

pub fn exit_now() -> ! {
    _exit(0)
}

pub fn process_id() -> u32 {
    getpid() as u32
}

/// One more than the key under which each thread remembers its id, to save a system call.
static THREAD_ID_KEY: AtomicU32 = AtomicU32::new(0);

pub(super) fn prepare_thread_ids() {
    let mut key = 0;
    if pthread_key_create(&mut key, None) == 0 {
        THREAD_ID_KEY.store(key + 1, SeqCst);
    }
}

pub fn thread_id() -> u32 {
    let key = THREAD_ID_KEY.load(SeqCst).checked_sub(1);
    if let Some(known @ 1..) = key.map(|key| pthread_getspecific(key)) {
        return known as u32;
    }
    // SAFETY: `gettid` takes no arguments, and the key is ours and has no destructor.
    unsafe {
        let id = syscall(SYS_GETTID) as usize;
        key.map(|key| pthread_setspecific(key, id));
        id as u32
    }
}

pub fn host_name(room: &mut [u8]) -> &[u8] {
    // SAFETY: the size is that of the buffer.
    unsafe { gethostname(room.as_mut_ptr().cast(), room.len()) };
    room.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// A lasting copy of an environment variable. Only for use before `main`.
pub fn variable(name: &CStr) -> Option<&'static [u8]> {
    // SAFETY: both functions return null or a C string, and the copy is never freed.
    unsafe { Some(CStr::from_ptr(strdup(getenv(name.as_ptr()).as_ref()?).as_ref()?).to_bytes()) }
}

pub fn zeroed(size: usize) -> Option<&'static mut [u8]> {
    const READ_WRITE: c_int = 0x3;
    const PRIVATE_ANONYMOUS_UNRESERVED: c_int = 0x4022;
    // SAFETY: a new anonymous mapping is zeroed and known to nobody else. It is never unmapped.
    unsafe {
        let memory = mmap(0, size, READ_WRITE, PRIVATE_ANONYMOUS_UNRESERVED, -1, 0);
        (memory as isize != -1).then(|| slice::from_raw_parts_mut(memory, size))
    }
}

fn errno() -> Errno {
    // SAFETY: it points to this thread's `errno`.
    unsafe { *__errno_location() }
}

/// The workload must not see an `errno` of ours.
pub(super) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let (before, result) = (errno(), work());
    // SAFETY: it points to this thread's `errno`.
    unsafe { *__errno_location() = before };
    result
}

pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    const SET_MASK: c_int = 2;
    let [mut all, mut before] = [SignalSet::default(); 2];
    sigfillset(&mut all);
    pthread_sigmask(SET_MASK, &all, &mut before);
    let result = work();
    pthread_sigmask(SET_MASK, &before, &mut all);
    result
}

/// Whether the thread could be started.
pub fn spawn(name: &CStr, work: fn()) -> bool {
    extern "C" fn start(work: *const ()) -> usize {
        // SAFETY: the argument is the function that `spawn` was given.
        let work = unsafe { mem::transmute::<*const (), fn()>(work) };
        work();
        0
    }
    let mut thread = 0;
    // SAFETY: null asks for default attributes, and the handle stays valid until it is detached.
    unsafe {
        let started = pthread_create(&mut thread, ptr::null(), start, work as *const ()) == 0;
        if started {
            pthread_setname_np(thread, name.as_ptr());
            pthread_detach(thread);
        }
        started
    }
}

/// A C string no longer than a path may be. Its last byte is always zero.
pub struct CText([u8; 4096]);

impl CText {
    pub fn join<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Option<Self> {
        let (mut text, mut length) = ([0; 4096], 0);
        for part in parts {
            length += put(text.get_mut(length..4095)?, &[part])?;
        }
        Some(Self(text))
    }

    pub(super) fn as_ptr(&self) -> *const c_char {
        self.0.as_ptr().cast()
    }
}

pub struct File(c_int);

impl File {
    const WRITE_ONLY_CLOSE_ON_EXEC: c_int = 0o2000001;
    const CREATE_EXCLUSIVE: c_int = 0o300;

    pub fn create(path: &CText) -> Result<Self, Errno> {
        Self::with_flags(path, Self::WRITE_ONLY_CLOSE_ON_EXEC | Self::CREATE_EXCLUSIVE)
    }

    pub fn open(path: &CText) -> Result<Self, Errno> {
        Self::with_flags(path, Self::WRITE_ONLY_CLOSE_ON_EXEC)
    }

    fn with_flags(path: &CText, flags: c_int) -> Result<Self, Errno> {
        // SAFETY: the path is a C string.
        let file = unsafe { open(path.as_ptr(), flags, 0o666 as c_uint) };
        if file < 0 { Err(errno()) } else { Ok(Self(file)) }
    }

    /// How many of the bytes were written: at least one.
    pub fn write_at(&self, bytes: &[u8], offset: usize) -> Result<usize, Errno> {
        // SAFETY: the length is that of the slice.
        match unsafe { pwrite(self.0, bytes.as_ptr().cast(), bytes.len(), offset as i64) } {
            ..0 => Err(errno()),
            0 => Err(ENOSPC),
            written => Ok(written as usize),
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours, and is not used again.
        unsafe { close(self.0) };
    }
}
