//! An allocator that maps large blocks itself.
//!
//! Once glibc has freed a large block, each thread's arena keeps up to twice that size for good.
//! `mallopt` would end that, but for all of the user's process.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;

use crate::buffer::PAGE;

const SMALLEST_MAPPED: usize = 4 << 20;

/// The system's allocator, except that large blocks are mapped.
struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

fn is_mapped(size: usize, layout: Layout) -> bool {
    size >= SMALLEST_MAPPED && layout.align() <= PAGE
}

fn or_null(address: *mut libc::c_void) -> *mut u8 {
    if address == libc::MAP_FAILED { null_mut() } else { address.cast() }
}

fn map(size: usize) -> *mut u8 {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: a new anonymous mapping replaces nothing, and the advice changes no memory.
    unsafe {
        let address = libc::mmap(null_mut(), size, access, kind, -1, 0);
        libc::madvise(address, size, libc::MADV_HUGEPAGE);
        or_null(address)
    }
}

// SAFETY: a block's layout alone says where it came from, and a mapping is page-aligned and zeroed.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if is_mapped(layout.size(), layout) {
            return map(layout.size());
        }
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if is_mapped(layout.size(), layout) {
            return map(layout.size());
        }
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block goes back to where it came from.
        unsafe {
            if is_mapped(layout.size(), layout) {
                libc::munmap(block.cast(), layout.size());
            } else {
                System.dealloc(block, layout);
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let old_size = layout.size();
        // SAFETY: the caller promises a live block, and a size that is valid for its alignment.
        unsafe {
            match (is_mapped(old_size, layout), is_mapped(size, layout)) {
                (false, false) => System.realloc(block, layout, size),
                (true, true) => {
                    or_null(libc::mremap(block.cast(), old_size, size, libc::MREMAP_MAYMOVE))
                }
                _ => {
                    let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, old_size.min(size));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::SMALLEST_MAPPED;

    #[test]
    fn a_block_keeps_its_bytes_across_the_threshold() {
        let sizes = [1, 2, 8, 4, 3, 5, 1].map(|quarters| quarters * SMALLEST_MAPPED / 4);
        let mut bytes = Vec::new();
        for size in sizes {
            bytes.extend((bytes.len()..size).map(|at| (at % 251) as u8));
            bytes.truncate(size);
            bytes.shrink_to_fit();
            assert!(bytes.iter().enumerate().all(|(at, &byte)| byte == (at % 251) as u8));
        }
    }
}
