//! Bytes in memory, read as if they were a file.

use std::ops::{Deref, Range};
use std::sync::Arc;

use super::Source;
use crate::buffer::{Buffer, Bytes};
use crate::error::Result;

#[derive(Clone)]
pub struct Held(pub Arc<Bytes>);

struct Slice(Arc<Bytes>, Range<usize>);

impl Deref for Slice {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

impl Source for Held {
    fn size(&self) -> Result<u64> {
        Ok(self.0.len() as u64)
    }

    fn read(&self, range: Range<u64>, buffer: &mut Buffer) -> Result<()> {
        buffer.extend(&self.0[range.start as usize..range.end as usize]);
        Ok(())
    }

    fn can_map(&self) -> bool {
        true
    }

    fn load(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(Box::new(Slice(self.0.clone(), range.start as usize..range.end as usize)))
    }
}
