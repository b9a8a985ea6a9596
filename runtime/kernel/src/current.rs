//! Whether the calling thread is in a run. What a run is, only `context.rs` knows.

use crate::words::{RUN, WORK};

#[inline(always)]
pub(crate) fn get() -> *const () {
    RUN.get() as *const ()
}

/// # Safety
/// `run` must point to a `Sim` that lasts for as long as the thread stays in it.
#[inline(always)]
pub(crate) unsafe fn enter(run: *const ()) {
    RUN.replace(run as u64);
}

#[inline(always)]
pub(crate) fn leave() {
    RUN.replace(0);
}

/// Whether the caller is a simulated thread or an event. Works anywhere.
#[inline(always)]
pub fn inside() -> bool {
    RUN.get() != 0
}

/// Runs `f` as if there were no simulation: libc calls are real, so is the heap, and no work is
/// counted. Works anywhere.
#[inline]
pub fn outside<R>(f: impl FnOnce() -> R) -> R {
    let _restore = scopeguard::guard((RUN.replace(0), WORK.replace(0)), |(run, work)| {
        RUN.replace(run);
        WORK.replace(work);
    });
    f()
}
