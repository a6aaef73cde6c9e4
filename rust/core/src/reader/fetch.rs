//! Brings scattered rows of a mapped file to the CPU, with many loads or disk reads in flight.

use std::mem::MaybeUninit;

use crate::buffer::{PREFETCH_ROWS, prefetch_row};

/// The most rows between two looks at whether the thread had to wait for the disk.
const LONGEST_STRETCH: usize = 256;
/// The kernel cuts a request down to the device's read-ahead size, and this is the usual least.
const REQUEST_BYTES: usize = 128 << 10;

/// `rows`, each of which is on its way to the CPU's cache some time before its turn.
fn prefetched<'a>(rows: &'a [&'a [u8]]) -> impl Iterator<Item = &'a [u8]> {
    rows.iter().take(PREFETCH_ROWS).for_each(|row| prefetch_row(row));
    rows.iter().enumerate().map(|(index, &row)| {
        if let Some(ahead) = rows.get(index + PREFETCH_ROWS) {
            prefetch_row(ahead);
        }
        row
    })
}

/// Passes each row to `copy`. Once one had to come from the disk, asks for all the rest at once.
///
/// Asking costs more than copying a cached row. Page faults tell when it pays, where `mincore`
/// would not: it reports a file that the user may not write to as wholly cached.
pub fn fetch(rows: &[&[u8]], mut copy: impl FnMut(&[u8])) {
    let (faults, mut upcoming) = (major_faults(), prefetched(rows));
    let mut done = 0;
    while done < rows.len() {
        if done > 0 && major_faults() != faults {
            request(&rows[done..]);
            break;
        }
        let stretch = (4 * done).clamp(1, LONGEST_STRETCH);
        upcoming.by_ref().take(stretch).for_each(&mut copy);
        done += stretch;
    }
    upcoming.for_each(copy);
}

/// Starts reading the pages of `rows`, with neighbours joined.
fn request(rows: &[&[u8]]) {
    // SAFETY: this only reads a constant of the system.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let pages = |row: &&[u8]| {
        let start = row.as_ptr() as usize;
        (start / page * page, (start + row.len()).next_multiple_of(page))
    };
    let mut ranges: Vec<_> = rows.iter().filter(|row| !row.is_empty()).map(pages).collect();
    ranges.dedup_by(|next, joined| {
        let adjoins = (joined.0..=joined.1).contains(&next.0);
        joined.1 = if adjoins { joined.1.max(next.1) } else { joined.1 };
        adjoins
    });
    for (start, stop) in ranges {
        for at in (start..stop).step_by(REQUEST_BYTES) {
            // SAFETY: this advice changes no memory, wherever it points.
            unsafe { libc::madvise(at as _, REQUEST_BYTES.min(stop - at), libc::MADV_WILLNEED) };
        }
    }
}

fn major_faults() -> libc::c_long {
    #[cfg(target_os = "linux")]
    let whose = libc::RUSAGE_THREAD;
    #[cfg(not(target_os = "linux"))]
    let whose = libc::RUSAGE_SELF;
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the call writes only to `usage`, which is all integers and so valid when zeroed.
    unsafe {
        libc::getrusage(whose, usage.as_mut_ptr());
        usage.assume_init().ru_majflt
    }
}
