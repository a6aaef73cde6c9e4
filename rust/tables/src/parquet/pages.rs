//! Stops at a page that is too large, before it is read. A footer gives only their average size.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use crate::file::Cursor;

/// In Thrift's compact protocol: the next field, which is an `i32`.
const NEXT_INTEGER: u8 = 0x15;

/// The pages of one row group.
pub struct Pages {
    pub cursor: Cursor,
    pub window: u64,
    pub group_bytes: u64,
    /// The reader would reduce an error to a string.
    pub is_too_large: Arc<AtomicBool>,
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
                self.is_too_large.store(true, Relaxed);
                return Err(ParquetError::General("a page is too large".into()));
            }
        }
        cursor.position = start;
        Ok(cursor)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.cursor.get_bytes(start, length)
    }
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
