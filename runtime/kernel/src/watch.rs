//! Looking in on a run from a signal handler, which may have interrupted anything.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::time::Duration;

use sim_image::Single;

use crate::context::{Sim, sim, try_sim};
use crate::scheduler::World;
use crate::{Time, Whereabouts, outside};

/// The run that has the process to itself. Unlike the thread-local, it is also set `outside`.
static ISOLATED: Single<AtomicPtr<Sim>> = Single::new(AtomicPtr::new(null_mut()));

/// How far a run has got.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// How many steps have stopped.
    pub steps: u64,
    /// The world's clock.
    pub now: Time,
    /// Whether a step is under way.
    pub in_step: bool,
    /// Whether the kernel is in the middle of its own work, so that there are no [`whereabouts`].
    pub in_kernel: bool,
    /// False within [`unwatched`].
    pub is_watched: bool,
}

/// The real time for which the run may stand still.
pub fn watchdog() -> Duration {
    sim().watchdog
}

/// Runs `f`, which has to keep to the [`watchdog`] by itself. It must not block.
pub fn unwatched<R>(f: impl FnOnce() -> R) -> R {
    let _restore =
        scopeguard::guard(sim().is_watched.replace(false), |was| sim().is_watched.set(was));
    f()
}

/// Lets an isolated run be watched until the result is dropped.
pub(crate) fn expose(sim: &'static Sim) -> Option<impl Sized> {
    sim.isolated.then(|| {
        ISOLATED.store(std::ptr::from_ref(sim).cast_mut(), Relaxed);
        scopeguard::guard((), |()| ISOLATED.store(null_mut(), Relaxed))
    })
}

fn watched() -> Option<&'static Sim> {
    // SAFETY: the pointer is cleared before the run ends.
    try_sim().or_else(|| unsafe { ISOLATED.load(Relaxed).as_ref() })
}

/// How far the run has got, even in the middle of the kernel's own work. Allocates nothing.
pub fn progress() -> Option<Progress> {
    let Sim { world: cell, is_watched, .. } = watched()?;
    // SAFETY: the world lasts as long as its run.
    let (steps, now, in_step) = unsafe { World::glance(cell.as_ptr()) };
    Some(Progress {
        steps,
        now,
        in_step,
        in_kernel: cell.is_borrowed(),
        is_watched: is_watched.get(),
    })
}

/// Where the run is, or `None` if there is none or the kernel is in the middle of its own work.
/// It allocates, on libc's heap.
pub fn whereabouts() -> Option<Whereabouts> {
    let world = watched()?.world.try_borrow()?;
    Some(outside(|| world.whereabouts()))
}
