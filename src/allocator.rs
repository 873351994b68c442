//! The binary's allocator.
//!
//! mimalloc takes about a fifth off a run. It copies a list that grows, though, and keeps the old
//! one for a while, which for the lists of a large trace adds a third to the peak memory. So each
//! of those is a mapping of its own, which grows in place and is given back at once. And a run that
//! needs such a block is one whose peak matters, so from then on mimalloc keeps nothing spare.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::null_mut;
use std::sync::Once;

use libmimalloc_sys::{mi_collect, mi_option_purge_delay, mi_option_set};
use mimalloc::MiMalloc;
use msprof_analyze::process::out_of_memory;
use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};

const LARGE_BYTES: usize = 8 << 20;

pub struct BySize;

/// It asks for huge pages: faulting in small ones takes a fifth of a large run.
struct Mappings;

// SAFETY: Each block is a private mapping, which starts on a page and is zeroed. Callers name the
// size that it was made with.
unsafe impl GlobalAlloc for Mappings {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        const SMALLEST_PAGE: usize = 4096;
        if layout.align() > SMALLEST_PAGE {
            return null_mut();
        }
        let (size, access) = (layout.size(), ProtFlags::READ | ProtFlags::WRITE);
        let block = unsafe { mm::mmap_anonymous(null_mut(), size, access, MapFlags::PRIVATE) };
        let advise = |&block: &_| _ = unsafe { mm::madvise(block, size, Advice::LinuxHugepage) };
        block.inspect(advise).map_or(null_mut(), <*mut _>::cast)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { self.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        _ = unsafe { mm::munmap(block.cast(), layout.size()) };
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let moved = unsafe { mm::mremap(block.cast(), layout.size(), size, MremapFlags::MAYMOVE) };
        moved.map_or(null_mut(), <*mut _>::cast)
    }
}

fn for_large_blocks() -> Mappings {
    static FIRST: Once = Once::new();
    // SAFETY: Neither call moves or frees a block that is in use. The option is one word, which
    // only this thread writes; another that still sees the old value merely waits longer.
    FIRST.call_once(|| unsafe {
        mi_collect(true);
        mi_option_set(mi_option_purge_delay, 0);
    });
    Mappings
}

/// Gives a clear error where Rust would abort for lack of memory.
fn or_stop(block: *mut u8) -> *mut u8 {
    if block.is_null() { out_of_memory() } else { block }
}

/// Calls a method of the allocator that blocks of a size belong to.
macro_rules! of_size {
    ($size:expr => $($call:tt)*) => {
        if $size < LARGE_BYTES { MiMalloc.$($call)* } else { for_large_blocks().$($call)* }
    };
}

// SAFETY: A block's size alone says whose it is, and callers must name that size on every call. So
// each call passes the caller's guarantees on to the allocator that made the block.
// `out_of_memory` does not unwind.
unsafe impl GlobalAlloc for BySize {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        or_stop(unsafe { of_size!(layout.size() => alloc(layout)) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        or_stop(unsafe { of_size!(layout.size() => alloc_zeroed(layout)) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { of_size!(layout.size() => dealloc(block, layout)) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if (layout.size() < LARGE_BYTES) == (size < LARGE_BYTES) {
            return or_stop(unsafe { of_size!(size => realloc(block, layout, size)) });
        }
        // SAFETY: The caller vouches for the new size, and both blocks hold the bytes copied.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            moved.copy_from_nonoverlapping(block, layout.size().min(size));
            self.dealloc(block, layout);
            moved
        }
    }
}

/// glibc reserves 64 MiB of address space for each thread, which soon uses up `ulimit -v`.
#[cfg(target_env = "gnu")]
pub fn share_one_malloc_arena() {
    use std::ffi::c_int;

    use rustix::process::{Resource, getrlimit};

    const M_ARENA_MAX: c_int = -8;
    // SAFETY: This is the function's signature in glibc, and it accepts any two numbers.
    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
    if getrlimit(Resource::As).current.is_some() {
        mallopt(M_ARENA_MAX, 1);
    }
}

#[cfg(test)]
mod tests {
    use super::LARGE_BYTES;

    #[test]
    fn a_list_keeps_its_items_from_one_allocator_to_the_other_and_back() {
        let mut list: Vec<usize> = (0..1000).collect();
        for count in [LARGE_BYTES / 8, LARGE_BYTES / 4, LARGE_BYTES / 8 - 1, 10] {
            list.extend(list.len()..count);
            list.truncate(count);
            list.shrink_to_fit();
            assert!(list.iter().copied().eq(0..count));
        }
    }
}
