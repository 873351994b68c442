//! The binary's allocator.
//!
//! mimalloc takes about a fifth off a run. It copies a list that grows, though, and keeps the old
//! one for a while, which for the lists of a large trace adds a third to the peak memory. The
//! system grows those in place and takes them back at once, so they go there. And a run that needs
//! such a block is one whose peak matters, so from then on mimalloc keeps nothing spare.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Once;

use libmimalloc_sys::{mi_collect, mi_option_purge_delay, mi_option_set};
use mimalloc::MiMalloc;

const LARGE_BYTES: usize = 8 << 20;

pub struct BySize;

fn for_large_blocks() -> System {
    static FIRST: Once = Once::new();
    // SAFETY: Neither call moves or frees a block that is in use. The option is one word, which
    // only this thread writes; another that still sees the old value merely waits longer.
    FIRST.call_once(|| unsafe {
        mi_collect(true);
        mi_option_set(mi_option_purge_delay, 0);
    });
    System
}

/// Calls a method of the allocator that blocks of a size belong to.
macro_rules! of_size {
    ($size:expr => $($call:tt)*) => {
        if $size < LARGE_BYTES { MiMalloc.$($call)* } else { for_large_blocks().$($call)* }
    };
}

// SAFETY: A block's size alone says whose it is, and callers must name that size on every call. So
// each call passes the caller's guarantees on to the allocator that made the block.
unsafe impl GlobalAlloc for BySize {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { of_size!(layout.size() => alloc(layout)) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { of_size!(layout.size() => alloc_zeroed(layout)) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { of_size!(layout.size() => dealloc(block, layout)) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if (layout.size() < LARGE_BYTES) == (size < LARGE_BYTES) {
            return unsafe { of_size!(size => realloc(block, layout, size)) };
        }
        // SAFETY: The caller vouches for the new size, and both blocks hold the bytes copied.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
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
