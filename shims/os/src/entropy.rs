//! The random bytes that programs ask the system for.

use std::cell::RefCell;

use sim_kernel::{Rng, host};

use crate::memory::Sink;

/// One host's stream of the seed, made when it is first drawn from.
#[derive(Default)]
pub(crate) struct Pool(RefCell<Option<Box<Rng>>>);

/// Fills `bytes` from the current host's own stream of the seed. Never suspends.
pub fn fill(bytes: &mut [u8]) {
    // Libraries probe for `getrandom` with an empty buffer, once in the life of a real process.
    // That must leave no trace, or the first run in a process would differ from the others.
    if bytes.is_empty() {
        return;
    }
    let host = host::current();
    let stream = || Box::new(Rng::salted("entropy", host.index() as u64));
    crate::with_entropy(host, |pool| pool.0.borrow_mut().get_or_insert_with(stream).fill(bytes));
}

/// Fills all the room of `into`, and returns how much that was.
pub(crate) fn pour(into: &mut Sink<'_, '_>) -> usize {
    into.fill_with(|piece| {
        fill(piece);
        piece.len()
    })
}
