//! Deals labelled rows out to parts, each of which gets a stated number of rows of each class.
//!
//! Every class has a deck with one card for each of its rows, and a card names a part. The decks
//! are shuffled, and one pass over the labels, a stretch for each thread, turns up a card for each
//! row. Cards are narrower than row numbers, so the random accesses stay in cache.

use std::iter::repeat_n;
use std::mem::replace;
use std::ops::Range;
use std::slice::IterMut;
use std::sync::Mutex;

use crate::buffer::prefetch;
use crate::error::Result;
use crate::permutation::Draws;
use crate::threads;

/// Fewer rows than this do not pay for starting a thread.
const MIN_ROWS_PER_THREAD: usize = 1 << 17;
/// A thread keeps a count for each class and part, so it should have several rows for each.
const MIN_ROWS_PER_COUNT: usize = 8;
/// Rows whose cards are turned up together.
const BATCH: usize = 256;
/// How far ahead each deck and part is fetched, in bytes: a processor follows only a few streams.
const LINE: usize = 64;

/// For each class, a range of cards.
type Hand = Vec<Range<usize>>;
/// For each part, where its rows go.
type Places<'a> = Vec<IterMut<'a, u64>>;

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
        C: Copy + Into<u64> + Sync,
    {
        if self.parts <= 1 << u16::BITS {
            self.with_cards::<C, u16>(codes, out)
        } else {
            self.with_cards::<C, u64>(codes, out)
        }
    }

    fn with_cards<C, Card>(&self, codes: &[C], out: &mut [u64]) -> Result<Option<Vec<usize>>>
    where
        C: Copy + Into<u64> + Sync,
        Card: Copy + Into<u64> + TryFrom<u64> + Send + Sync,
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
        let least = MIN_ROWS_PER_THREAD.max(MIN_ROWS_PER_COUNT * (self.classes + self.parts));
        let stretches: Vec<_> =
            codes.chunks(codes.len().div_ceil(self.threads.max(1)).max(least)).collect();
        let Some(hands) = self.hands(&stretches, &decks)? else { return Ok(None) };
        let places = self.places(&cards, &hands, out)?;
        let mut rows = 0..0;
        let work = stretches.into_iter().zip(hands).zip(places).map(|((codes, hand), places)| {
            rows = rows.end..rows.end + codes.len() as u64;
            (rows.clone(), codes, hand, places)
        });
        threads::map(work.collect(), |(rows, codes, hand, places)| {
            turn_up(rows, codes, &cards, hand, places);
            Ok(())
        })?;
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

    /// The cards of each deck that each stretch of rows turns up, if the decks match the codes.
    fn hands<C>(&self, stretches: &[&[C]], decks: &[usize]) -> Result<Option<Vec<Hand>>>
    where
        C: Copy + Into<u64> + Sync,
    {
        let counts = threads::map(stretches.to_vec(), |codes| Ok(count([codes], self.classes)))?;
        let mut next = decks[..self.classes].to_vec();
        let hand = |counts: Vec<usize>| {
            let take = |(next, count): (&mut usize, usize)| replace(next, *next + count)..*next;
            next.iter_mut().zip(counts).map(take).collect()
        };
        let hands = counts.into_iter().map(hand).collect();
        Ok((next == decks[1..]).then_some(hands))
    }

    /// Cuts `out` into room for the rows that each hand gives to each part.
    fn places<'o, Card>(
        &self,
        cards: &[Card],
        hands: &[Hand],
        mut out: &'o mut [u64],
    ) -> Result<Vec<Places<'o>>>
    where
        Card: Copy + Into<u64> + Sync,
    {
        let counts = threads::map(hands.iter().collect(), |hand: &Hand| {
            Ok(count(hand.iter().map(|range| &cards[range.clone()]), self.parts))
        })?;
        let mut places: Vec<_> = hands.iter().map(|_| Vec::with_capacity(self.parts)).collect();
        for part in 0..self.parts {
            for (places, counts) in places.iter_mut().zip(&counts) {
                places.push(out.split_off_mut(..counts[part]).unwrap_or_default().iter_mut());
            }
        }
        Ok(places)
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
                shuffle(range, Draws::new(index, self.seed, stage));
            }
            Ok(())
        };
        threads::alongside(vec![(); helpers], |()| work(), work).map(drop)
    }
}

/// How often each number below `limit` comes up.
pub fn count<'a, T>(slices: impl IntoIterator<Item = &'a [T]>, limit: usize) -> Vec<usize>
where
    T: Copy + Into<u64> + 'a,
{
    let mut counts = vec![0; limit];
    slices.into_iter().flatten().for_each(|&value| {
        if let Some(count) = counts.get_mut(value.into() as usize) {
            *count += 1;
        }
    });
    counts
}

/// Takes a batch through each step in turn: in one loop, every row would wait for the last.
fn turn_up<C: Copy + Into<u64>, Card: Copy + Into<u64>>(
    mut rows: Range<u64>,
    codes: &[C],
    cards: &[Card],
    mut hand: Hand,
    mut places: Places,
) {
    let (mut parts, mut targets) = (Vec::with_capacity(BATCH), Vec::with_capacity(BATCH));
    for codes in codes.chunks(BATCH) {
        parts.extend(codes.iter().map(|&code| {
            let deck = &mut hand[code.into() as usize];
            prefetch(cards.as_ptr().wrapping_add(deck.start).wrapping_byte_add(LINE));
            deck.start += 1;
            cards[deck.start - 1].into() as usize
        }));
        targets.extend(parts.drain(..).map(|part| places[part].next()));
        for (target, row) in targets.drain(..).flatten().zip(&mut rows) {
            *target = row;
            prefetch(std::ptr::from_ref(target).wrapping_byte_add(LINE));
        }
    }
}

/// Fisher-Yates, with two swaps from each random word where their ranges fit into one.
fn shuffle<T>(values: &mut [T], mut draws: Draws) {
    let mut left = values.len();
    while left > u32::MAX as usize {
        values.swap(left - 1, draws.below(left as u64) as usize);
        left -= 1;
    }
    while left > 1 {
        let (first, second) = draws.two_below(left as u64, left as u64 - 1);
        values.swap(left - 1, first as usize);
        values.swap(left - 2, second as usize);
        left -= 2;
    }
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
    fn every_order_is_as_likely() {
        for (len, orders) in [(4, 24), (5, 120)] {
            let mut seen = std::collections::HashMap::new();
            for seed in 0..orders * 1000 {
                let mut values: Vec<_> = (0..len).collect();
                shuffle(&mut values, Draws::new(0, seed, 0));
                *seen.entry(values).or_insert(0) += 1;
            }
            assert_eq!(seen.len() as u64, orders);
            assert!(seen.values().all(|count| (860..1140).contains(count)));
        }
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
