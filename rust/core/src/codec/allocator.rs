//! Memory for the C codecs that goes back to the system when they free it.
//!
//! `malloc` would keep their windows and job buffers in the arena of each thread that ever used
//! one, which breaks the memory bound.

use std::ffi::c_void;
use std::ptr;

use memmap2::MmapMut;

use crate::buffer::CACHE_LINE;

/// A mapping's own handle lies in its first cache line, before the memory that the codec gets.
pub extern "C" fn map(_: *mut c_void, size: usize) -> *mut c_void {
    let Ok(mut memory) = MmapMut::map_anon(size.saturating_add(CACHE_LINE)) else {
        return ptr::null_mut();
    };
    let start = memory.as_mut_ptr();
    // SAFETY: the mapping is page-aligned and at least a cache line long, which holds the handle.
    unsafe {
        start.cast::<MmapMut>().write(memory);
        start.add(CACHE_LINE).cast()
    }
}

/// Only for a codec to call. It is not marked unsafe since liblzma's binding takes no such type.
pub extern "C" fn unmap(_: *mut c_void, address: *mut c_void) {
    if !address.is_null() {
        // SAFETY: a codec frees only what `map` gave it, and once.
        drop(unsafe { address.byte_sub(CACHE_LINE).cast::<MmapMut>().read() });
    }
}
