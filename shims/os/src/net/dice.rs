//! Eight bytes of randomness, small enough for every host and socket to have a stream of its own.

use super::delay::Delay;

/// A SplitMix64 generator. The first one is keyed from the seed, and the rest are split off it.
#[derive(Clone, Copy)]
pub struct Dice(u64);

impl Dice {
    pub fn from_seed() -> Self {
        Self(sim_kernel::Rng::stream("network", 0).next_u64())
    }

    #[cfg(test)]
    pub fn fixed() -> Self {
        Self(0)
    }

    /// The stream called `label`. It does not advance this one.
    pub fn labelled(self, label: u64) -> Self {
        Self(scramble(self.0 ^ scramble(label)))
    }

    /// A new stream, independent of the rest of this one.
    pub fn split(&mut self) -> Self {
        Self(self.next())
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.next()) * u128::from(bound)) >> 64) as u64
    }

    pub fn one_in(&mut self, count: u64) -> bool {
        self.below(count) == 0
    }

    pub fn happens(&mut self, chance: Chance) -> bool {
        chance.is_possible() && self.next() >> 32 < chance.0
    }

    #[inline]
    pub fn up_to(&mut self, longest: Delay) -> Delay {
        if longest == Delay::ZERO {
            longest
        } else {
            Delay(self.below(longest.0.saturating_add(1)))
        }
    }

    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        sim_kernel::vary(scramble(self.0))
    }
}

fn scramble(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// A probability, in units of 2⁻³².
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Chance(u64);

impl Chance {
    pub const NEVER: Self = Self(0);

    pub fn new(probability: f64) -> Self {
        Self((probability * (1u64 << 32) as f64) as u64)
    }

    pub fn is_possible(self) -> bool {
        self.0 != 0
    }
}
