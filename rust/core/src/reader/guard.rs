//! Turns the SIGBUS of a mapped file that shrank, or that the disk cannot read, into an error.
//!
//! A check before reading would not do: a loader reads in the background, at any moment.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::zeroed;
use std::ptr::{self, null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst, compiler_fence};

use libc::{SIGBUS, sigaction, siginfo_t};

use super::mapped::Mapped;

thread_local! {
    /// The files that this thread is reading.
    static READING: Cell<Option<*const [Mapped]>> = const { Cell::new(None) };
}

/// The handler that ours displaced, which gets every signal that is not ours.
static DISPLACED: AtomicPtr<sigaction> = AtomicPtr::new(null_mut());

/// Runs `read`. If one of `maps` faults, it reads as zeros from then on and fails its check.
pub fn protect<T>(maps: &[Mapped], read: impl FnOnce() -> T) -> T {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            compiler_fence(SeqCst);
            READING.set(None);
        }
    }

    install();
    READING.set(Some(ptr::from_ref(maps)));
    let _leave = Leave;
    compiler_fence(SeqCst);
    read()
}

/// Done for every read, since others set handlers too, as torch does in each DataLoader worker.
fn install() {
    let handler = on_fault as *const () as libc::sighandler_t;
    // SAFETY: all zeros are a valid `sigaction`, and `on_fault` is a handler for `SA_SIGINFO`.
    unsafe {
        let (mut ours, mut current): (sigaction, sigaction) = zeroed();
        libc::sigaction(SIGBUS, null(), &mut current);
        if current.sa_sigaction != handler {
            // Never freed, since a handler on another thread may be reading the one before.
            DISPLACED.store(Box::into_raw(Box::new(current)), SeqCst);
            (ours.sa_sigaction, ours.sa_flags) = (handler, libc::SA_SIGINFO);
            libc::sigaction(SIGBUS, &ours, null_mut());
        }
    }
}

extern "C" fn on_fault(_: c_int, info: *mut siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`. `READING` is set only while `protect` borrows the
    // maps on this thread, and `DISPLACED` is null or never freed. Each call is a bare system call.
    unsafe {
        let address = (*info).si_addr().cast_const().cast();
        if READING.get().is_some_and(|maps| (*maps).iter().any(|map| map.give_up(address))) {
            return;
        }
        // Passed on only once, since the other handler may pass it back. Zeros are the default.
        let displaced = DISPLACED.swap(null_mut(), SeqCst);
        libc::sigaction(SIGBUS, displaced.as_ref().unwrap_or(&zeroed()), null_mut());
        libc::raise(SIGBUS);
    }
}
