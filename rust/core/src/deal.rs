//! Deals labelled rows out to parts, each of which gets a stated number of rows of each class.
//!
//! Every class has a deck with one card for each of its rows, and a card names a part. The decks
//! are shuffled, and one pass over the labels turns up a card for each row. Cards are narrower
//! than row numbers, so the random accesses stay in cache.

use std::iter::repeat_n;
use std::sync::Mutex;

use crate::error::Result;
use crate::permutation::Draws;
use crate::threads;

/// Fewer rows than this do not pay for starting a thread.
const MIN_ROWS_PER_THREAD: usize = 1 << 17;

pub struct Deal<'a> {
    /// `[class, part, rows]`, in order of class.
    pub shares: &'a [[u64; 3]],
    pub classes: usize,
    pub parts: usize,
    pub seed: u64,
    pub threads: usize,
}

impl Deal<'_> {
    /// Fills `out` with each part's rows in random order, part after part. `codes` holds each
    /// row's class. Returns the parts' bounds, or None if the shares do not match the codes.
    pub fn run<C>(&self, codes: &[C], out: &mut [u64]) -> Result<Option<Vec<usize>>>
    where
        C: Copy + Into<u64>,
    {
        if self.parts <= 1 << u16::BITS {
            self.with_cards::<C, u16>(codes, out)
        } else {
            self.with_cards::<C, u64>(codes, out)
        }
    }

    fn with_cards<C, Card>(&self, codes: &[C], out: &mut [u64]) -> Result<Option<Vec<usize>>>
    where
        C: Copy + Into<u64>,
        Card: Copy + Into<u64> + TryFrom<u64> + Send,
    {
        let bounds = |field, count| self.bounds(field, count, codes.len());
        let (Some(decks), Some(parts)) = (bounds(0, self.classes), bounds(1, self.parts)) else {
            return Ok(None);
        };
        if out.len() != codes.len() || !self.shares.is_sorted_by_key(|share| share[0]) {
            return Ok(None);
        }
        let mut cards = Vec::with_capacity(codes.len());
        for &[_, part, rows] in self.shares {
            let Ok(card) = Card::try_from(part) else { return Ok(None) };
            cards.extend(repeat_n(card, rows as usize));
        }
        self.shuffle_each(&mut cards, &decks, 0)?;
        if turn_up(codes, &cards, &decks, &parts, out).is_none() {
            return Ok(None);
        }
        self.shuffle_each(out, &parts, 1)?;
        Ok(Some(parts))
    }

    /// Where each class or part starts, if the shares name only `count` and add up to `rows`.
    fn bounds(&self, field: usize, count: usize, rows: usize) -> Option<Vec<usize>> {
        let mut bounds = vec![0_usize; count + 1];
        for share in self.shares {
            let size = bounds[1..].get_mut(share[field] as usize)?;
            *size = size.checked_add(share[2] as usize)?;
        }
        for index in 1..bounds.len() {
            bounds[index] = bounds[index].checked_add(bounds[index - 1])?;
        }
        (bounds[count] == rows).then_some(bounds)
    }

    /// Shuffles each range by draws of its own, so the result is the same on any threads.
    fn shuffle_each<T: Send>(&self, values: &mut [T], bounds: &[usize], stage: u64) -> Result<()> {
        let helpers = self.threads.min(values.len() / MIN_ROWS_PER_THREAD).saturating_sub(1);
        let mut rest = values;
        let ranges =
            bounds.windows(2).map_while(move |ends| rest.split_off_mut(..ends[1] - ends[0]));
        let ranges = Mutex::new(ranges.zip(0..));
        let next = || ranges.lock().ok()?.next();
        let work = || {
            while let Some((range, index)) = next() {
                let mut draws = Draws::new(index, self.seed, stage);
                for last in (1..range.len()).rev() {
                    range.swap(last, draws.below(last as u64 + 1) as usize);
                }
            }
            Ok(())
        };
        threads::alongside(vec![(); helpers], |()| work(), work).map(drop)
    }
}

fn turn_up<C: Copy + Into<u64>, Card: Copy + Into<u64>>(
    codes: &[C],
    cards: &[Card],
    decks: &[usize],
    parts: &[usize],
    out: &mut [u64],
) -> Option<()> {
    let (mut next_card, mut next_place) = (decks.to_vec(), parts.to_vec());
    for (row, &code) in (0..).zip(codes) {
        let card = next_card.get_mut(code.into() as usize)?;
        let place = next_place.get_mut((*cards.get(*card)?).into() as usize)?;
        *out.get_mut(*place)? = row;
        *card += 1;
        *place += 1;
    }
    (next_card[..decks.len() - 1] == decks[1..]).then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dealt(codes: &[u8], shares: &[[u64; 3]], threads: usize) -> Option<(Vec<u64>, Vec<usize>)> {
        let mut out = vec![0; codes.len()];
        let deal = Deal { shares, classes: 2, parts: 3, seed: 1, threads };
        deal.run(codes, &mut out).unwrap().map(|bounds| (out, bounds))
    }

    #[test]
    fn parts_get_their_shares_on_any_threads() {
        let codes: Vec<u8> = [0, 1].repeat(300_000);
        let shares = [[0, 2, 100_000], [0, 0, 200_000], [1, 2, 300_000]];
        let (mut rows, bounds) = dealt(&codes, &shares, 1).unwrap();
        assert_eq!(bounds, [0, 200_000, 200_000, 600_000]);
        assert!(rows[..200_000].iter().all(|row| row % 2 == 0));
        assert!(dealt(&codes, &shares, 4).unwrap().0 == rows);
        rows.sort_unstable();
        assert!(rows.into_iter().eq(0..600_000));
    }

    #[test]
    fn shares_that_do_not_match_the_codes_are_refused() {
        let wrong: [&[[u64; 3]]; 6] = [
            &[[0, 0, 1], [1, 0, 1]],
            &[[0, 0, 1], [1, 0, 2]],
            &[[1, 0, 1], [0, 0, 2]],
            &[[0, 3, 2], [1, 0, 1]],
            &[[0, 0, 2], [2, 0, 1]],
            &[[0, 0, u64::MAX], [1, 0, 4]],
        ];
        for shares in wrong {
            assert_eq!(dealt(&[0, 1, 0], shares, 1), None, "{shares:?}");
        }
    }
}
