//! Small orders, written out in both directions by a Fisher–Yates shuffle.

use std::sync::Arc;

use super::Direction;
use super::draws::Draws;

#[derive(Clone, Debug)]
pub(super) struct Table {
    forward: Arc<[u16]>,
    backward: Arc<[u16]>,
}

impl Table {
    pub(super) fn new(rows: u16, mut draws: Draws) -> Self {
        let mut forward: Vec<u16> = (0..rows).collect();
        for last in (1..forward.len()).rev() {
            forward.swap(last, draws.below(last as u64 + 1) as usize);
        }
        let mut backward = vec![0; forward.len()];
        for (position, &row) in (0..rows).zip(&forward) {
            backward[usize::from(row)] = position;
        }
        Self { forward: forward.into(), backward: backward.into() }
    }

    pub(super) fn apply(&self, direction: Direction, values: &mut [u64]) {
        let entries = match direction {
            Direction::Forward => &self.forward,
            Direction::Backward => &self.backward,
        };
        for value in values {
            *value = u64::from(entries[*value as usize]);
        }
    }
}
