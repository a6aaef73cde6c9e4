//! Memory for the C codecs that goes back to the system when they free it, unless it is small.
//!
//! `malloc` would keep their windows and job buffers in the arena of each thread that ever used
//! one, which breaks the memory bound.

use std::ffi::c_void;
use std::ptr;

use memmap2::MmapMut;

use crate::buffer::CACHE_LINE;

/// Above all that a small file takes, for which mapping would cost more than decoding.
const SMALLEST_MAPPED: usize = 192 << 10;

/// Lies in the first cache line of a block, before the memory that the codec gets.
type Handle = Option<MmapMut>;

pub extern "C" fn allocate(_: *mut c_void, size: usize) -> *mut c_void {
    let size = size.saturating_add(CACHE_LINE);
    let mut handle: Handle = None;
    let start = if size < SMALLEST_MAPPED {
        // SAFETY: any size may be asked for.
        unsafe { libc::malloc(size) }
    } else {
        MmapMut::map_anon(size)
            .map_or(ptr::null_mut(), |map| handle.insert(map).as_mut_ptr().cast())
    };
    if start.is_null() {
        return start;
    }
    // SAFETY: the block is aligned for any type and at least a cache line long, which holds this.
    unsafe {
        start.cast::<Handle>().write(handle);
        start.byte_add(CACHE_LINE)
    }
}

/// Only for a codec to call. It is not marked unsafe since liblzma's binding takes no such type.
pub extern "C" fn free(_: *mut c_void, address: *mut c_void) {
    if !address.is_null() {
        // SAFETY: a codec frees only what `allocate` gave it, and once.
        unsafe {
            let start = address.byte_sub(CACHE_LINE);
            if start.cast::<Handle>().read().is_none() {
                libc::free(start);
            }
        }
    }
}
