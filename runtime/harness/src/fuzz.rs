//! Seeded damage for the tests of the parsers.

use sim_kernel::Rng;

pub(crate) struct Random(Rng);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Rng::from_seed(seed, "test", 0))
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0.pick(bound)
    }

    pub(crate) fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// `bytes` with a few of them changed, added or removed.
    pub(crate) fn damage(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for _ in 0..=self.below(3) {
            let at = self.below(bytes.len());
            match self.below(4) {
                0 => bytes[at] = self.below(256) as u8,
                1 => bytes[at] = *self.pick(&[0, 1, 0x7f, 0x80, 0xff]),
                2 => bytes.insert(at, *self.pick(&bytes)),
                _ => drop(bytes.remove(at)),
            }
        }
        bytes
    }
}
