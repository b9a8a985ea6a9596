//! A program that `cargo sim` has built, and that a test has started as a real process or a traced one.
//!
//! It is there to serve that test, so it makes no sealed simulation of its own, and skips no time.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sim_image::Single;

use crate::outside;

/// An option of `prctl` that Linux refuses, and the tracer of a simulation accepts.
pub const PR_IS_TRACED: libc::c_int = i32::from_be_bytes(*b"sim?");

/// Set for all that descend from a process with the simulator's tokio. `cargo sim` unsets it.
pub const DESCENDANT_VARIABLE: &str = "__SIM_DESCENDANT";

static IS_DESCENDANT: Single<OnceLock<bool>> = Single::new(OnceLock::new());
static KEEPS_REAL_TIME: Single<AtomicBool> = Single::new(AtomicBool::new(false));

/// Sets that variable.
///
/// # Safety
/// It is called before `main`, when there is no other thread.
pub unsafe fn mark_descendants() {
    // A host's copy of the executable starts inside a run.
    if crate::inside() {
        return;
    }
    IS_DESCENDANT.get_or_init(|| {
        // SAFETY: the option takes no argument.
        let is_traced = outside(|| unsafe { libc::prctl(PR_IS_TRACED) }) == 0;
        KEEPS_REAL_TIME.store(is_traced, Relaxed);
        let is_marked = std::env::var_os(DESCENDANT_VARIABLE).is_some();
        // SAFETY: as the caller promises.
        unsafe { std::env::set_var(DESCENDANT_VARIABLE, "1") };
        is_traced || is_marked
    });
}

/// Whether the `main` that is about to run is that of such a program.
pub fn is_for_a_test() -> bool {
    let is_descendant = IS_DESCENDANT.get() == Some(&true);
    KEEPS_REAL_TIME.fetch_or(is_descendant, Relaxed);
    is_descendant
}

/// Whether this is such a program, whose clock is that of the machine that it is on.
pub(super) fn keeps_real_time() -> bool {
    KEEPS_REAL_TIME.load(Relaxed)
}
