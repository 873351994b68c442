//! Helps with work on several threads.

use std::sync::OnceLock;

/// Fewer small items than this are not worth another thread.
pub const PER_THREAD: usize = 4096;

/// Like `get_or_init`, but holds no lock meanwhile. A thread that waits for parallel work takes on
/// other work, which may ask for the same value.
pub fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let value = make();
        cell.get_or_init(|| value)
    })
}
