//! An allocator that maps large blocks itself, and aligns blocks itself.
//!
//! Once glibc has freed a large block, each thread's arena keeps up to twice that size for good.
//! `mallopt` would end that, but for all of the user's process. And a block that it had to align is
//! too small for the next one like it, so a decoder for each of many files would leave a hole each.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;

use crate::buffer::PAGE;

const SMALLEST_MAPPED: usize = 4 << 20;
const MALLOC_ALIGNMENT: usize = 16;

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

enum Origin {
    System,
    Mapped,
    /// Within a larger block, whose address lies just before it.
    Aligned,
}

fn origin(size: usize, layout: Layout) -> Origin {
    match layout.align() {
        ..=PAGE if size >= SMALLEST_MAPPED => Origin::Mapped,
        ..=MALLOC_ALIGNMENT => Origin::System,
        _ => Origin::Aligned,
    }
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

/// `larger` is null, or from `malloc` and larger than `layout` by its alignment.
unsafe fn align_within(larger: *mut libc::c_void, layout: Layout) -> *mut u8 {
    if larger.is_null() {
        return null_mut();
    }
    // SAFETY: this moves on by at least `MALLOC_ALIGNMENT`, which holds an address.
    unsafe {
        let block = larger.byte_add(layout.align() - larger.addr() % layout.align());
        block.cast::<*mut libc::c_void>().sub(1).write(larger);
        block.cast()
    }
}

// SAFETY: a block's layout alone says where it came from, and a mapping is page-aligned and zeroed.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = layout.size();
        // SAFETY: the caller's promises are passed on.
        unsafe {
            match origin(size, layout) {
                Origin::System => System.alloc(layout),
                Origin::Mapped => map(size),
                Origin::Aligned => align_within(libc::malloc(size + layout.align()), layout),
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let size = layout.size();
        // SAFETY: as above.
        unsafe {
            match origin(size, layout) {
                Origin::System => System.alloc_zeroed(layout),
                Origin::Mapped => map(size),
                Origin::Aligned => align_within(libc::calloc(1, size + layout.align()), layout),
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block goes back to where it came from.
        unsafe {
            match origin(layout.size(), layout) {
                Origin::System => System.dealloc(block, layout),
                Origin::Mapped => _ = libc::munmap(block.cast(), layout.size()),
                Origin::Aligned => libc::free(block.cast::<*mut libc::c_void>().sub(1).read()),
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let old_size = layout.size();
        // SAFETY: the caller promises a live block, and a size that is valid for its alignment.
        unsafe {
            match (origin(old_size, layout), origin(size, layout)) {
                (Origin::System, Origin::System) => System.realloc(block, layout, size),
                (Origin::Mapped, Origin::Mapped) => {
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

    #[derive(Debug, PartialEq)]
    #[repr(align(128))]
    struct Line(usize);

    fn resize_across_the_threshold<T: PartialEq>(item: impl Fn(usize) -> T) {
        let mut items = Vec::new();
        for quarters in [1, 2, 8, 4, 3, 5, 1] {
            let len = quarters * SMALLEST_MAPPED / 4 / size_of::<T>();
            items.extend((items.len()..len).map(&item));
            items.truncate(len);
            items.shrink_to_fit();
            assert!(items.as_ptr().is_aligned());
            assert!(items.iter().enumerate().all(|(at, held)| *held == item(at)));
        }
    }

    #[test]
    fn a_block_keeps_its_bytes_and_its_alignment() {
        resize_across_the_threshold(|at| (at % 251) as u8);
        resize_across_the_threshold(Line);
    }
}
