//! Which unsynced changes a power cut spares.

use sim_kernel::Rng;

/// For each of `count` changes, in order, whether it reached the disk.
///
/// Tossing a coin for each would almost never keep all of many changes, or lose just one, and
/// those are the cases that recovery code gets wrong. So a pattern is drawn first.
pub(super) fn survivors(count: usize, rng: &mut Rng) -> Vec<bool> {
    if count == 0 {
        return Vec::new();
    }
    let chosen = rng.pick(count);
    match rng.below(5) {
        0 => vec![true; count],
        1 => vec![false; count],
        2 => (0..count).map(|change| change < chosen).collect(),
        3 => (0..count).map(|change| change != chosen).collect(),
        _ => (0..count).map(|_| rng.chance(0.5)).collect(),
    }
}
