//! Consecutive ranges of numbers, and which of them holds a given number.
//!
//! Rows are cut into segments, and positions into buckets and parts. Each is looked up once a row,
//! where a binary search would mispredict.

use std::ops::Range;

const CELLS_PER_RANGE: u64 = 16;
const MOST_CELLS: u64 = 1 << 18;

pub struct Cuts {
    bounds: Vec<u64>,
    shift: u32,
    /// The first range that reaches into each cell of `1 << shift` numbers.
    cells: Vec<u32>,
}

impl Cuts {
    /// Range `i` is `bounds[i]..bounds[i + 1]`, and may be empty.
    pub fn new(bounds: Vec<u64>) -> Self {
        let (first, span) = (bounds[0], bounds[bounds.len() - 1] - bounds[0]);
        let wanted_cells = (bounds.len() as u64 * CELLS_PER_RANGE).min(MOST_CELLS);
        let shift = span.div_ceil(wanted_cells).next_power_of_two().ilog2();
        let cells = (0..span.div_ceil(1 << shift))
            .map(|cell| {
                bounds.partition_point(|&bound| bound <= first + (cell << shift)) as u32 - 1
            })
            .collect();
        Self { bounds, shift, cells }
    }

    pub fn from_lengths(first: u64, lengths: impl IntoIterator<Item = u64>) -> Self {
        let mut bounds = vec![first];
        for length in lengths {
            bounds.push(bounds[bounds.len() - 1] + length);
        }
        Self::new(bounds)
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    #[inline]
    pub fn range(&self, index: usize) -> Range<u64> {
        self.bounds[index]..self.bounds[index + 1]
    }

    pub fn span(&self) -> Range<u64> {
        self.bounds[0]..self.bounds[self.len()]
    }

    /// The range that holds `number`, and how far into it `number` lies.
    #[inline]
    pub fn locate(&self, number: u64) -> (usize, u64) {
        let mut index = self.cells[((number - self.bounds[0]) >> self.shift) as usize] as usize;
        while self.bounds[index + 1] <= number {
            index += 1;
        }
        (index, number - self.bounds[index])
    }
}

/// `range` in consecutive steps of at most `step`.
pub fn steps(range: Range<u64>, step: u64) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range.step_by(step as usize).map(move |start| start..end.min(start + step))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locate_agrees_with_a_linear_search() {
        for lengths in [vec![1], vec![0, 3, 0, 0, 1, 0], vec![1, 1, 90_000, 2, 0, 777]] {
            let cuts = Cuts::from_lengths(5, lengths);
            for number in cuts.span() {
                let index = (0..cuts.len()).find(|&i| cuts.range(i).contains(&number)).unwrap();
                assert_eq!(cuts.locate(number), (index, number - cuts.range(index).start));
            }
        }
    }
}
