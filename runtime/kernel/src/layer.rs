//! The state that the layers above the kernel keep in a run.

use std::task::Waker;

use crate::context::sim;
pub use crate::owners::{Aspect, Layer, Owner};

/// Lends this run's `O` to `f`, which is not charged as the user's work.
///
/// `f` may call the kernel, and this again. It must not block or run the user's code, wakers
/// included: see [`wake_later`].
#[inline(always)]
#[track_caller]
pub fn with<O: Owner, R>(f: impl FnOnce(&O) -> R) -> R {
    let sim = sim();
    let _restart = sim.pause_stopwatch();
    sim.owners.lend(f)
}

/// Wakes `waker` as soon as that is safe: no later than when the outermost [`with`] returns, or
/// the event that called it.
pub fn wake_later(waker: Waker) {
    let sim = sim();
    if !sim.owners.are_lent() {
        return waker.wake();
    }
    match sim.wakers.take(waker) {
        Ok(target) => {
            let mut world = sim.world();
            if world.running().is_none() {
                // The loop may be able to start it at once.
                return world.to_wake.push_back(sim.wakers.make(target));
            }
            world.wake(target);
            if !world.to_wake.is_empty() {
                sim.owners.to_wake.borrow().append(&mut world.to_wake);
            }
        }
        Err(waker) => sim.owners.to_wake.borrow().push_back(waker),
    }
}
