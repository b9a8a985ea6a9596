//! Whether the calling thread is in a run. What a run is, only `context.rs` knows.

use std::cell::Cell;

use crate::count::WORK;

thread_local! {
    static RUN: Cell<*const ()> = const { Cell::new(std::ptr::null()) };
}

#[inline]
pub(crate) fn get() -> *const () {
    RUN.get()
}

/// # Safety
/// `run` must point to a `Sim` that lasts for as long as the thread stays in it.
#[inline]
pub(crate) unsafe fn enter(run: *const ()) {
    RUN.set(run);
}

#[inline]
pub(crate) fn leave() {
    RUN.set(std::ptr::null());
}

/// Whether the caller is a simulated thread or an event. Works anywhere.
#[inline]
pub fn inside() -> bool {
    !get().is_null()
}

/// Runs `f` as if there were no simulation: libc calls are real, so is the heap, and no work is
/// counted. Works anywhere.
#[inline]
pub fn outside<R>(f: impl FnOnce() -> R) -> R {
    let before = (RUN.replace(std::ptr::null()), WORK.replace(0));
    let _restore = scopeguard::guard(before, |(run, work)| {
        RUN.set(run);
        WORK.replace(work);
    });
    f()
}
