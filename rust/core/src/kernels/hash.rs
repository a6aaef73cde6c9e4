//! Tells arrays apart by their content.

use twox_hash::XxHash3_128;

pub fn hash_bytes(bytes: &[u8]) -> u128 {
    XxHash3_128::oneshot(bytes)
}
