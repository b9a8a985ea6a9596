//! Independent streams of randomness, all derived from the run's seed.

use std::ops::RangeInclusive;
use std::time::Duration;

use chacha20::ChaCha8Rng;
use chacha20::rand_core::{Rng as _, SeedableRng};

use super::branch::Variation;
use super::time::nanos;

/// One stream of the seed. Each concern has its own, so that an extra draw in one does not
/// reshuffle the others.
#[derive(Debug)]
pub struct Rng {
    stream: ChaCha8Rng,
    /// That of the run, if the stream is one of a run.
    variation: Option<Variation>,
}

impl Rng {
    /// Stream `number` of `concern`, for `seed`. Works outside a simulation.
    pub fn from_seed(seed: u64, concern: &str, number: u64) -> Rng {
        let mut key = [0; 32];
        key[..8].copy_from_slice(&seed.to_le_bytes());
        for (index, byte) in concern.bytes().enumerate() {
            key[8 + index % 24] ^= byte;
        }
        let mut stream = ChaCha8Rng::from_seed(key);
        stream.set_stream(number);
        Rng { stream, variation: None }
    }

    pub(crate) fn varied_by(self, variation: &Variation) -> Rng {
        Rng { variation: Some(variation.clone()), ..self }
    }

    #[inline(always)]
    fn vary(&self, bits: u64) -> u64 {
        self.variation.as_ref().map_or(bits, |variation| variation.vary(bits))
    }

    /// Any `u64`.
    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        let bits = self.stream.next_u64();
        self.vary(bits)
    }

    /// A number in `0..bound`, or 0 if `bound` is 0.
    #[inline(always)]
    pub fn below(&mut self, bound: u64) -> u64 {
        // Half a word is enough for a small bound: the bias stays under one in 4,000.
        if bound < 1 << 20 {
            let bits = self.stream.next_u32().into();
            return (u64::from(self.vary(bits) as u32) * bound) >> 32;
        }
        ((u128::from(self.next_u64()) * u128::from(bound)) >> 64) as u64
    }

    /// An index into `len` choices. A single choice takes no draw.
    #[inline(always)]
    pub fn pick(&mut self, len: usize) -> usize {
        if len <= 1 { 0 } else { self.below(len as u64) as usize }
    }

    /// True with the given probability.
    #[inline]
    pub fn chance(&mut self, probability: f64) -> bool {
        const SCALE: f64 = (1u64 << 53) as f64;
        ((self.next_u64() >> 11) as f64) < probability * SCALE
    }

    /// A duration drawn evenly from `range`.
    pub fn duration(&mut self, range: RangeInclusive<Duration>) -> Duration {
        let (low, high) = (nanos(*range.start()), nanos(*range.end()));
        Duration::from_nanos(low + self.below(high.saturating_sub(low).saturating_add(1)))
    }

    /// Fills `bytes`.
    pub fn fill(&mut self, bytes: &mut [u8]) {
        if self.variation.as_ref().is_none_or(|variation| variation.get() == 0) {
            return self.stream.fill_bytes(bytes);
        }
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&self.next_u64().to_le_bytes()[..chunk.len()]);
        }
    }
}
