//! Rows of text, back to back and without their terminators.

use std::cell::Cell;

const LARGEST_SPARE: usize = 32 << 20;

thread_local! {
    /// The thread's last buffer, since fresh pages cost more than copying rows into them.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub struct Texts {
    pub(super) bytes: Vec<u8>,
    pub(super) lengths: Vec<usize>,
}

impl Texts {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        self.lengths.iter().map(move |&length| rest.split_off(..length).unwrap_or_default())
    }
}

impl Default for Texts {
    fn default() -> Self {
        Self { bytes: SPARE.take(), lengths: Vec::new() }
    }
}

impl Drop for Texts {
    fn drop(&mut self) {
        if self.bytes.capacity() <= LARGEST_SPARE {
            self.bytes.clear();
            SPARE.set(std::mem::take(&mut self.bytes));
        }
    }
}
