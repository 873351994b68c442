//! What threads share.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_long};
use core::ptr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicPtr, AtomicU32};

use super::os::{malloc, syscall, timespec, uptime};

const SYS_FUTEX: c_long = if cfg!(target_arch = "x86_64") { 202 } else { 98 };
const FUTEX_WAIT_PRIVATE: c_long = 128;
const FUTEX_WAKE_PRIVATE: c_long = 129;

/// Room for a `pthread_mutex_t` on either platform. All zeros is an unlocked one.
type RawMutex = [u64; 6];

unsafe extern "C" {
    fn pthread_mutex_lock(mutex: *mut RawMutex) -> c_int;
    fn pthread_mutex_unlock(mutex: *mut RawMutex) -> c_int;
}

pub struct Mutex<T> {
    raw: UnsafeCell<RawMutex>,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only under the lock.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self { raw: UnsafeCell::default(), value: value.into() }
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: the lock is held for as long as the reference lives, and cannot move meanwhile.
        unsafe {
            pthread_mutex_lock(self.raw.get());
            let result = work(&mut *self.value.get());
            pthread_mutex_unlock(self.raw.get());
            result
        }
    }
}

/// Wakes the one thread that waits for it. Raising it never blocks.
#[derive(Default)]
pub struct Signal(AtomicU32);

impl Signal {
    pub fn raise(&self) {
        if self.0.swap(1, SeqCst) == 0 {
            // SAFETY: the address is that of a live 32-bit word.
            unsafe { syscall(SYS_FUTEX, self.0.as_ptr(), FUTEX_WAKE_PRIVATE, 1 as c_long) };
        }
    }

    /// Returns once it is raised, and lowers it; or when the time is up.
    pub fn wait(&self, at_most_nanos: u64) {
        let deadline = uptime().saturating_add(at_most_nanos);
        while self.0.swap(0, SeqCst) == 0
            && let left @ 1.. = deadline.saturating_sub(uptime())
        {
            let (word, left) = (self.0.as_ptr(), timespec(left));
            // SAFETY: the word and the timeout outlive the call.
            unsafe { syscall(SYS_FUTEX, word, FUTEX_WAIT_PRIVATE, 0 as c_long, &raw const left) };
        }
    }
}

/// A value that is made at run time and lives as long as the process.
pub struct Global<T>(AtomicPtr<T>);

impl<T: Sync> Global<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub fn set(&self, value: T) -> Option<&T> {
        const { assert!(align_of::<T>() <= 16) };
        let home = ptr::NonNull::new(malloc(size_of::<T>()))?.cast();
        // SAFETY: the memory is new, large enough and aligned to 16 bytes.
        unsafe { home.write(value) };
        self.0.store(home.as_ptr(), SeqCst);
        self.get()
    }

    pub fn get(&self) -> Option<&T> {
        // SAFETY: it is null, or points to a value that is never freed or borrowed mutably.
        unsafe { self.0.load(SeqCst).as_ref() }
    }
}
