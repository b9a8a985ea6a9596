//! The randomness of `select!` and `watch`.

use std::hash::{BuildHasher, RandomState};

use sim_kernel::{Rng, layer};

use crate::runtime::Run;

/// A number below `n`, or zero if there is none. In a simulation it comes from the seed.
pub fn below(n: u32) -> u32 {
    if n <= 1 {
        return 0;
    }
    let choice = if sim_kernel::inside() {
        let new = || Rng::stream("tokio", 0).into();
        layer::with(|run: &Run| run.choices.get_or_init(new).borrow_mut().below(n.into()))
    } else {
        RandomState::new().hash_one(()) % u64::from(n)
    };
    choice as u32
}
