//! Turns the SIGBUS of a mapped file that shrank, or that the disk cannot read, into an error.
//!
//! A check before reading would not do: a loader reads in the background, at any moment.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::zeroed;
use std::ptr::{self, null, null_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst, compiler_fence};

use libc::{SIGBUS, sigaction, siginfo_t};

thread_local! {
    /// The mappings that this thread is reading.
    static READING: Cell<Option<*const [Watched]>> = const { Cell::new(None) };
}

/// The addresses of a read-only mapping, and whether zeros have taken its place.
pub struct Watched {
    start: usize,
    len: usize,
    is_lost: AtomicBool,
}

impl Watched {
    /// # Safety
    /// `map` is a whole mapping that stays in place while this is passed to [`protect`], and its
    /// readers can bear its turning into zeros.
    pub unsafe fn new(map: &[u8]) -> Self {
        Self { start: map.as_ptr() as usize, len: map.len(), is_lost: false.into() }
    }

    /// Whether what was read may have been those zeros.
    pub fn is_lost(&self) -> bool {
        self.is_lost.load(SeqCst)
    }

    /// Puts zeros in place of the file, if `address` lies in it. A signal handler may call this.
    fn give_up(&self, address: usize) -> bool {
        if !(self.start..self.start + self.len).contains(&address) {
            return false;
        }
        self.is_lost.store(true, SeqCst);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_FIXED;
        // SAFETY: this replaces exactly the mapping that `new` was given, and it stays readable.
        let zeros = unsafe { libc::mmap(self.start as _, self.len, libc::PROT_READ, flags, -1, 0) };
        zeros != libc::MAP_FAILED
    }
}

/// The handler that ours displaced, which gets every signal that is not ours.
static DISPLACED: AtomicPtr<sigaction> = AtomicPtr::new(null_mut());

/// Runs `read`. If one of `maps` faults, it is lost, and reads as zeros from then on.
pub fn protect<T>(maps: &[Watched], read: impl FnOnce() -> T) -> T {
    struct Leave(Option<*const [Watched]>);
    impl Drop for Leave {
        fn drop(&mut self) {
            compiler_fence(SeqCst);
            READING.set(self.0);
        }
    }

    install();
    let _leave = Leave(READING.replace(Some(ptr::from_ref(maps))));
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
        let address = (*info).si_addr() as usize;
        if READING.get().is_some_and(|maps| (*maps).iter().any(|map| map.give_up(address))) {
            return;
        }
        // Passed on only once, since the other handler may pass it back. Zeros are the default.
        let displaced = DISPLACED.swap(null_mut(), SeqCst);
        libc::sigaction(SIGBUS, displaced.as_ref().unwrap_or(&zeroed()), null_mut());
        libc::raise(SIGBUS);
    }
}
