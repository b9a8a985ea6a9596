//! Input for the tests of parsers.

use super::dice::Dice;

/// `count` copies of `sample`, each with a few bytes changed, added or cut off.
pub fn damaged(sample: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut dice = Dice::fixed();
    let damage = move || {
        let mut bytes = sample.to_vec();
        for _ in 0..=dice.below(3) {
            let (at, byte) = (dice.below(bytes.len() as u64) as usize, dice.below(256) as u8);
            match dice.below(8) {
                0 => bytes.truncate(at + 1),
                1 => bytes.insert(at, byte),
                2 | 3 => bytes[at] = byte % 4,
                _ => bytes[at] = byte,
            }
        }
        bytes
    };
    std::iter::repeat_with(damage).take(count)
}
