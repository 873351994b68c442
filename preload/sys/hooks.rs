//! Where the process calls us: at loading, at forks and at the exit.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;
use core::{mem, ptr, slice};

use super::os::{keeping_errno, prepare_thread_ids};
use crate::session;

type Hook = extern "C" fn();
type ExitHandler = Option<unsafe extern "C" fn(*mut c_void)>;
/// `__cxa_atexit` and its twin for threads: a handler, its argument, and an address in its module.
type AtExit = unsafe extern "C" fn(ExitHandler, *mut c_void, *const c_void) -> c_int;

/// The start of `struct dl_phdr_info`.
#[repr(C)]
struct Module {
    base: usize,
    name: *const c_char,
    segments: *const Segment,
    count: u16,
}

/// `Elf64_Phdr`.
#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: usize,
    address: usize,
    physical_address: usize,
    file_size: usize,
    size: usize,
    alignment: usize,
}

unsafe extern "C" {
    safe fn abort() -> !;
    safe fn dlerror() -> *const c_char;
    fn dlsym(scope: isize, name: *const c_char) -> usize;
    safe fn dl_iterate_phdr(
        visit: extern "C" fn(&Module, usize, usize) -> c_int,
        _: usize,
    ) -> c_int;
    /// What `pthread_atfork` calls; that one exists only in a static library.
    safe fn __register_atfork(before: Hook, parent: Hook, child: Hook, module: usize) -> c_int;
}

/// Unreachable, but the language asks for one.
#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: Hook = {
    extern "C" fn construct() {
        keeping_errno(|| {
            next_at_exit();
            prepare_thread_ids();
            session::on_load();
        });
    }
    construct
};

/// The function `name` of the libraries that were loaded after this one.
///
/// # Safety
/// `F` is a pointer to a function with that function's signature.
pub(super) unsafe fn next_function<F>(name: &CStr) -> Option<F> {
    const RTLD_NEXT: isize = -1;
    // SAFETY: the name is a C string; the caller vouches for the type.
    unsafe {
        let address = dlsym(RTLD_NEXT, name.as_ptr());
        // This clears the error, which the workload would otherwise take for one of its own.
        dlerror();
        (address != 0).then(|| mem::transmute_copy(&address))
    }
}

pub fn watch_forks() {
    extern "C" fn before() {
        keeping_errno(session::before_fork);
    }
    extern "C" fn after<const IN_CHILD: bool>() {
        session::after_fork(IN_CHILD);
    }
    __register_atfork(before, after::<false>, after::<true>, 0);
}

unsafe extern "C" fn on_exit(_: *mut c_void) {
    session::on_exit();
}

/// glibc runs the exiting thread's destructors before any exit handler, while CANN is still whole.
/// Before glibc 2.18 there are none.
pub fn watch_main_thread() {
    // SAFETY: that is the function's signature, and this library is never unloaded.
    unsafe {
        if let Some(register) = next_function::<AtExit>(c"__cxa_thread_atexit_impl") {
            register(Some(on_exit), ptr::null_mut(), (&raw const CONSTRUCTOR).cast());
        }
    }
}

/// For an exit from any other thread.
pub fn watch_exit() {
    // SAFETY: the handler ignores its argument, and this library is never unloaded.
    next_at_exit().map(|register| unsafe { register(Some(on_exit), ptr::null_mut(), ptr::null()) });
}

static NEXT_AT_EXIT: AtomicUsize = AtomicUsize::new(0);
static MSPTI_START: AtomicUsize = AtomicUsize::new(0);
static MSPTI_END: AtomicUsize = AtomicUsize::new(0);

/// Stands in for glibc's function, to leave out msPTI's destructors. They free strings that
/// records still point to, and in a forked child they wait for threads that it does not have.
#[unsafe(no_mangle)]
unsafe extern "C" fn __cxa_atexit(run: ExitHandler, on: *mut c_void, by: *const c_void) -> c_int {
    match next_at_exit() {
        _ if (MSPTI_START.load(SeqCst)..MSPTI_END.load(SeqCst)).contains(&by.addr()) => 0,
        // SAFETY: these are the caller's own arguments for that function.
        Some(register) => unsafe { register(run, on, by) },
        None => -1,
    }
}

/// The first call, which may precede our constructor, also finds where msPTI lies. Asking `dladdr`
/// each time would search the symbols of a framework for each of its thousands of destructors.
fn next_at_exit() -> Option<AtExit> {
    // SAFETY: the stored address is zero or that of `__cxa_atexit`; the other is never called.
    unsafe {
        if NEXT_AT_EXIT.load(SeqCst) == 0 {
            let inside_mspti = next_function::<Hook>(c"msptiSubscribe");
            inside_mspti.map(|function| dl_iterate_phdr(note_mspti, function as usize));
            NEXT_AT_EXIT.store(next_function::<AtExit>(c"__cxa_atexit")? as usize, SeqCst);
        }
        mem::transmute::<usize, Option<AtExit>>(NEXT_AT_EXIT.load(SeqCst))
    }
}

extern "C" fn note_mspti(module: &Module, _: usize, inside_mspti: usize) -> c_int {
    const LOADED: u32 = 1;
    // SAFETY: the loader gives the module's program headers and their count.
    let segments = unsafe { slice::from_raw_parts(module.segments, module.count.into()) };
    let loaded = || segments.iter().filter(|segment| segment.kind == LOADED);
    let start = module.base + loaded().map(|part| part.address).min().unwrap_or(0);
    let end = module.base + loaded().map(|part| part.address + part.size).max().unwrap_or(0);
    let is_mspti = (start..end).contains(&inside_mspti);
    if is_mspti {
        MSPTI_START.store(start, SeqCst);
        MSPTI_END.store(end, SeqCst);
    }
    is_mspti.into()
}
