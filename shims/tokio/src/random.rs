//! The randomness of `select!` and `watch`.

use std::hash::{BuildHasher, RandomState};

use sim_kernel::{Rng, Subsystem};

struct Choices(Box<Rng>);

impl Default for Choices {
    fn default() -> Self {
        Self(Box::new(Rng::stream("tokio", 0)))
    }
}

impl Subsystem for Choices {}

/// A number below `n`, or zero if there is none. In a simulation it comes from the seed.
pub fn below(n: u32) -> u32 {
    if n <= 1 {
        return 0;
    }
    let choice = if sim_kernel::inside() {
        sim_kernel::with(|choices: &mut Choices| choices.0.below(n.into()))
    } else {
        RandomState::new().hash_one(()) % u64::from(n)
    };
    choice as u32
}
