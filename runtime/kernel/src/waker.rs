//! The functions behind every waker of a task or a thread.

use std::task::{RawWaker, RawWakerVTable, Waker};

use sim_image::Single;

use crate::base::SimId;
use crate::context::{Sim, try_sim};
use crate::cpu;
use crate::owners::IS_WAKING;
use crate::state::inbox::{self, Message};
use crate::state::{Target, Wakers};

static VTABLE: Single<RawWakerVTable> =
    Single::new(RawWakerVTable::new(|data| RawWaker::new(data, &VTABLE), wake, wake, |_| {}));

pub(crate) fn wakers(sim: SimId) -> Wakers {
    // SAFETY: the functions below treat the data as a plain number, and work on any thread.
    unsafe { Wakers::new(sim, &VTABLE) }
}

/// Clones `waker` with no switch of threads, which could come between finding that something is
/// not ready and leaving the waker with it. Works anywhere.
#[inline]
pub fn keep_waker(waker: &Waker) -> Waker {
    if std::ptr::eq(waker.vtable(), &*VTABLE) {
        return waker.clone();
    }
    cpu::uncharged(|| waker.clone())
}

fn wake(data: *const ()) {
    let target = Target(data.addr() as u64);
    match try_sim().filter(|sim| target.is_in(sim.id)) {
        Some(sim) if sim.world().wakes_itself(target) => {}
        sim => wake_another(sim, target),
    }
}

#[inline(never)]
fn wake_another(sim: Option<&Sim>, target: Target) {
    match sim {
        Some(sim) => cpu::uncharged(|| {
            sim.update(|world| {
                // What a socket wakes is the driver's doing, and not the caller's.
                if !IS_WAKING.get() {
                    world.will_wake(target);
                }
                world.stamp_wake(target);
            })
        }),
        None => inbox::post(|id| target.is_in(id), Message::Wake(target)),
    }
}
