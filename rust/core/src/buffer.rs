//! Page-aligned memory that goes back to the system when dropped, unless it is small.
//!
//! The allocator keeps freed memory in per-thread arenas, which would break the memory bound.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;

use crate::error::{Error, Result};

/// The alignment that direct I/O needs.
pub const PAGE: usize = 4096;
/// Room past the capacity, for widening a transfer to whole pages at both ends.
const SLACK: usize = 3 * PAGE;
const HUGE_PAGE: usize = 2 << 20;
/// Mapping less would cost more than reading a small file, and stall every other thread.
const SMALLEST_MAPPED: usize = 64 << 10;

/// Far enough ahead to cover a miss in both the cache and the page table.
pub const PREFETCH_ROWS: usize = 16;
/// Past this, the hardware has noticed the row by itself.
const PREFETCH_BYTES: usize = 512;
pub const CACHE_LINE: usize = 64;

pub type Bytes = Box<dyn Deref<Target = [u8]> + Send + Sync>;

pub struct Buffer {
    memory: Memory,
    len: usize,
    capacity: usize,
}

impl Buffer {
    pub fn with_capacity(capacity: usize) -> Result<Self> {
        Ok(Self { memory: Memory::zeroed(capacity + SLACK)?, len: 0, capacity })
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    #[inline]
    pub fn room(&self) -> usize {
        self.capacity.saturating_sub(self.len)
    }

    #[inline]
    pub fn extend(&mut self, bytes: &[u8]) {
        self.memory[self.len..self.len + bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    /// Bytes that this uncovers are zero, or left from earlier use.
    pub fn set_len(&mut self, len: usize) {
        assert!(len <= self.capacity + SLACK);
        self.len = len;
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Lets `write` fill the room, and keeps as many bytes as it says it wrote.
    pub fn fill<E>(
        &mut self,
        write: impl FnOnce(&mut [u8]) -> std::result::Result<usize, E>,
    ) -> std::result::Result<usize, E> {
        let written = write(&mut self.memory[self.len..self.capacity])?;
        self.len += written;
        Ok(written)
    }

    /// Gives up the room for good, since part of it may share a huge page with the contents.
    pub fn freeze(mut self) -> Bytes {
        match &mut self.memory {
            Memory::Allocated(_) => return Box::new(self.to_vec()),
            #[cfg(target_os = "linux")]
            Memory::Mapped(map) if map.len() >= HUGE_PAGE => {
                // SAFETY: it is anonymous, and shrinks in place to a size that holds the contents.
                let _ = unsafe { map.remap(self.len.max(1), memmap2::RemapOptions::new()) };
            }
            Memory::Mapped(_) => {}
        }
        Box::new(self)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(4096))]
struct Page([u8; PAGE]);

enum Memory {
    Mapped(MmapMut),
    Allocated(Box<[Page]>),
}

impl Memory {
    fn zeroed(mut size: usize) -> Result<Self> {
        if size < SMALLEST_MAPPED {
            return Ok(Self::Allocated(bytemuck::zeroed_slice_box(size.div_ceil(PAGE))));
        }
        // The kernel aligns only whole multiples to huge pages.
        if size > HUGE_PAGE * 3 / 4 {
            size = size.next_multiple_of(HUGE_PAGE);
        }
        let map = MmapMut::map_anon(size).map_err(Error::System)?;
        #[cfg(target_os = "linux")]
        if size >= HUGE_PAGE {
            let _ = map.advise(memmap2::Advice::HugePage);
        }
        Ok(Self::Mapped(map))
    }
}

impl Deref for Memory {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Allocated(pages) => bytemuck::cast_slice(pages),
        }
    }
}

impl DerefMut for Memory {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Allocated(pages) => bytemuck::cast_slice_mut(pages),
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.memory[..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[..self.len]
    }
}

/// Starts loading the cache line that holds `address`.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that never faults, and every x86-64 CPU has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is a hint that never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
    }
}

/// Starts loading a row that will be copied `PREFETCH_ROWS` rows from now.
#[inline]
pub fn prefetch_row(row: &[u8]) {
    let len = row.len().min(PREFETCH_BYTES);
    // Three lines cover most rows of text, without a branch on their length to mispredict.
    prefetch(row.as_ptr());
    prefetch(row.as_ptr().wrapping_add(len.min(CACHE_LINE + 1).wrapping_sub(1)));
    prefetch(row.as_ptr().wrapping_add(len.wrapping_sub(1)));
    if len > 3 * CACHE_LINE {
        (2 * CACHE_LINE..len)
            .step_by(CACHE_LINE)
            .for_each(|at| prefetch(row.as_ptr().wrapping_add(at)));
    }
}

/// Copies a row that is unlikely to be in the CPU's cache.
///
/// For a long one, `memcpy` uses `rep movsb`. On AMD that is five times slower if `to` lies a few
/// bytes further into its page than `from`, as a new NumPy array does against page-aligned rows.
#[inline]
pub fn copy_row(to: &mut [u8], from: &[u8]) {
    const STEP: usize = 2 * CACHE_LINE;
    const AHEAD: usize = 1024;
    if from.len() < 2 * AHEAD {
        return to.copy_from_slice(from);
    }
    let (body, tail) = from.split_at((from.len() - AHEAD) / STEP * STEP);
    let (to_body, to_tail) = to.split_at_mut(body.len());
    for (to, from) in to_body.as_chunks_mut::<STEP>().0.iter_mut().zip(body.as_chunks().0) {
        *to = *from;
        std::hint::black_box(to); // or the compiler makes this loop a `memcpy` again
        prefetch(from.as_ptr().wrapping_add(AHEAD));
        prefetch(from.as_ptr().wrapping_add(AHEAD + CACHE_LINE));
    }
    to_tail.copy_from_slice(tail);
}
