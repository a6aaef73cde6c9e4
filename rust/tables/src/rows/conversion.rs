//! Turns numbers as Parquet stores them into what Arrow holds.

use arrow_schema::{DataType, TimeUnit};

use super::builder::length;

const JULIAN_DAY_OF_EPOCH: i64 = 2_440_588;
const MILLISECONDS_A_DAY: i64 = 86_400_000;

#[derive(Clone, Copy)]
pub enum Conversion {
    /// An integer or decimal of so many bytes.
    LittleEndian(usize),
    /// A decimal of so many bytes, or of as many as it says.
    BigEndian(Option<usize>),
    Int96,
    Days,
}

impl Conversion {
    /// `None` if the bytes stay as they are, or cannot be converted.
    pub fn between(stored: &DataType, seen: &DataType) -> Option<Self> {
        use DataType::*;
        match (stored, seen) {
            (Int32, Int8 | Int16 | UInt8 | UInt16) => Some(Self::LittleEndian(4)),
            (Int32, Date64) => Some(Self::Days),
            (FixedSizeBinary(12), Timestamp(TimeUnit::Nanosecond, _)) => Some(Self::Int96),
            (_, seen) if !seen.is_decimal() => None,
            (FixedSizeBinary(width), _) => Some(Self::BigEndian(Some(*width as usize))),
            (Binary, _) => Some(Self::BigEndian(None)),
            _ => stored.primitive_width().map(Self::LittleEndian),
        }
    }

    /// Takes a value off `input`, and fills `out` with it.
    pub fn apply(self, input: &mut &[u8], out: &mut [u8]) -> Option<()> {
        match self {
            Self::LittleEndian(width) => extend_sign(input.split_off(..width)?.iter(), out),
            Self::BigEndian(width) => {
                let width = width.or_else(|| length(input))?;
                extend_sign(input.split_off(..width)?.iter().rev(), out);
            }
            Self::Days => {
                let days = i64::from(length(input)? as i32);
                out.copy_from_slice(&(days * MILLISECONDS_A_DAY).to_le_bytes());
            }
            Self::Int96 => {
                let nanoseconds = i64::from_le_bytes(input.split_off(..8)?.try_into().ok()?);
                let days = length(input)? as i64 - JULIAN_DAY_OF_EPOCH;
                // Years beyond 2262 wrap round, as they do in pyarrow.
                let midnight = days.wrapping_mul(MILLISECONDS_A_DAY * 1_000_000);
                out.copy_from_slice(&midnight.wrapping_add(nanoseconds).to_le_bytes());
            }
        }
        Some(())
    }
}

fn extend_sign<'a>(mut lowest_first: impl Iterator<Item = &'a u8>, out: &mut [u8]) {
    let mut last = 0;
    for byte in out {
        last = lowest_first.next().copied().unwrap_or((last as i8 >> 7) as u8);
        *byte = last;
    }
}
