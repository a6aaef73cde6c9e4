//! Rows that start with their length, as Parquet and Arrow files are decoded to.

use rowdeal_tables::LENGTH_BYTES;

use super::Splitter;

#[derive(Default)]
pub struct Framed {
    length: [u8; LENGTH_BYTES],
    /// How much of `length` has been seen.
    seen: usize,
    /// Once all has, the bytes that the row still lacks.
    missing: usize,
}

impl Splitter for Framed {
    fn split(&mut self, block: &[u8], ends: &mut Vec<u32>) {
        let mut at = 0;
        loop {
            if self.seen < LENGTH_BYTES {
                if let (0, Some(length)) = (self.seen, block[at..].first_chunk()) {
                    (self.length, self.seen, at) = (*length, LENGTH_BYTES, at + LENGTH_BYTES);
                }
                while self.seen < LENGTH_BYTES {
                    let Some(&byte) = block.get(at) else { return };
                    self.length[self.seen] = byte;
                    (self.seen, at) = (self.seen + 1, at + 1);
                }
                self.missing = u32::from_le_bytes(self.length) as usize;
            }
            if self.missing > block.len() - at {
                self.missing -= block.len() - at;
                return;
            }
            (self.seen, at) = (0, at + self.missing);
            ends.push(at as u32);
        }
    }

    fn ending(&mut self) -> Result<&[u8], String> {
        Err("the data ends within a row".into())
    }
}

#[cfg(test)]
mod tests {
    use crate::format::{Format, assert_splits_in_any_blocks};

    #[test]
    fn rows_do_not_depend_on_where_blocks_end() {
        let long = [&[44, 1, 0, 0][..], &[7; 300]].concat();
        let rows: [&[u8]; 5] = [b"\0\0\0\0", b"\x01\0\0\0a", &long, b"\x02\0\0\0\0\0", b"\0\0\0\0"];
        assert_splits_in_any_blocks(Format::Framed, &rows);
    }
}
