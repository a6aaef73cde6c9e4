//! Stops before pages take more than the window. A footer gives only their average size.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use crate::file::Cursor;

/// In Thrift's compact protocol: the next field, which is an `i32`.
const NEXT_INTEGER: u8 = 0x15;

/// The pages of one row group.
pub struct Pages {
    cursor: Cursor,
    window: u64,
    group_bytes: u64,
    load: Arc<Load>,
    /// The decoded size of each page whose header alone has been read, by where it starts.
    announced: Mutex<BTreeMap<u64, u64>>,
}

impl Pages {
    pub fn new(cursor: Cursor, window: u64, group_bytes: u64, load: Arc<Load>) -> Self {
        Self { cursor, window, group_bytes, load, announced: Mutex::default() }
    }
}

/// Kept beside the reader, which would reduce an error to a string.
#[derive(Default)]
pub struct Load {
    pub has_huge_page: AtomicBool,
    /// The pages that were read for the current batch, which may point into all of them.
    pub batch_bytes: AtomicU64,
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.cursor.len()
    }
}

impl ChunkReader for Pages {
    type T = Cursor;

    /// The reader asks this for each page's header.
    fn get_read(&self, start: u64) -> Result<Cursor> {
        let mut cursor = self.cursor.get_read(start)?;
        // A header starts with the page's type, its decoded size and its stored size.
        if let [_, Some(decoded), Some(stored)] = [(); 3].map(|()| integer(&mut cursor)) {
            // The page before may be as large, and still in use.
            if (2 * decoded).min(self.group_bytes) + stored > self.window {
                self.load.has_huge_page.store(true, Relaxed);
                return Err(too_large());
            }
            self.announced.lock().unwrap().insert(start, decoded);
        }
        cursor.position = start;
        Ok(cursor)
    }

    /// And this for its body, unless it skips the page.
    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let mut announced = self.announced.lock().unwrap();
        let header = announced.range(..start).next_back().map(|(&header, _)| header);
        let decoded = header.and_then(|header| announced.remove(&header)).unwrap_or(0);
        if self.load.batch_bytes.fetch_add(decoded, Relaxed) + decoded > self.window {
            return Err(too_large());
        }
        self.cursor.get_bytes(start, length)
    }
}

fn too_large() -> ParquetError {
    ParquetError::General("the pages are too large".into())
}

/// `None` leaves whatever else is there to the real parser.
fn integer(cursor: &mut Cursor) -> Option<u64> {
    let mut byte = || {
        let mut byte = [0];
        cursor.read_exact(&mut byte).ok().map(|()| byte[0])
    };
    byte().filter(|&field| field == NEXT_INTEGER)?;
    let mut zigzag = 0;
    for shift in (0..32).step_by(7) {
        let next = byte()?;
        zigzag |= u64::from(next & 0x7f) << shift;
        if next < 0x80 {
            return Some(zigzag / 2);
        }
    }
    None
}
