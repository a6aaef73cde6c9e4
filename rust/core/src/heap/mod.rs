//! Keeps glibc from holding on to freed memory, which would break the memory bound.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc;

/// Call this after freeing many small blocks, which glibc would keep for the thread that had them.
pub fn return_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it touches only free memory, under the allocator's own locks.
    unsafe {
        libc::malloc_trim(0);
    }
}
