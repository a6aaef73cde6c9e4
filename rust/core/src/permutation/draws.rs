//! The random words behind an order: SplitMix64, started from a hash of the order's arguments.

const GOLDEN_GAMMA: u64 = 0x9E37_79B9_7F4A_7C15;

pub(crate) struct Draws {
    state: u64,
}

impl Draws {
    pub(crate) fn new(rows: u64, seed: u64, epoch: u64) -> Self {
        let mut draws = Self { state: 0 };
        // Mixing between the arguments keeps (seed + 1, epoch) apart from (seed, epoch + 1).
        for argument in [seed, epoch, rows] {
            draws.state ^= argument;
            draws.state = draws.word();
        }
        draws
    }

    pub(crate) fn word(&mut self) -> u64 {
        self.state = self.state.wrapping_add(GOLDEN_GAMMA);
        let mut word = self.state;
        word = (word ^ (word >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        word = (word ^ (word >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        word ^ (word >> 31)
    }

    /// A draw from the open interval between 0 and 1.
    pub(crate) fn fraction(&mut self) -> f64 {
        ((self.word() >> 12) as f64 + 0.5) * f64::EPSILON
    }

    /// Independent draws from `0..first` and `0..second`, whose product must fit a word.
    pub(crate) fn two_below(&mut self, first: u64, second: u64) -> (u64, u64) {
        let bound = first * second;
        loop {
            let high = u128::from(self.word()) * u128::from(first);
            let low = u128::from(high as u64) * u128::from(second);
            let fraction = low as u64;
            if fraction >= bound || fraction >= bound.wrapping_neg() % bound {
                return ((high >> 64) as u64, (low >> 64) as u64);
            }
        }
    }

    /// A draw from `0..bound`, without bias.
    pub(crate) fn below(&mut self, bound: u64) -> u64 {
        loop {
            let product = u128::from(self.word()) * u128::from(bound);
            let fraction = product as u64;
            // The first test implies the second, and nearly always saves its division.
            if fraction >= bound || fraction >= bound.wrapping_neg() % bound {
                return (product >> 64) as u64;
            }
        }
    }
}
