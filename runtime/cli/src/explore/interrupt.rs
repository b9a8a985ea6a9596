//! Ctrl-C, and the signals by which a scheduler or a closing terminal ends a job.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HAS_COME: AtomicBool = AtomicBool::new(false);

/// From now on those signals only ask the sweep to stop.
pub fn listen() {
    extern "C" fn note(_signal: libc::c_int) {
        HAS_COME.store(true, Relaxed);
    }
    let handler = note as *const () as libc::sighandler_t;
    // SAFETY: the handler only stores to an atomic.
    unsafe {
        libc::signal(libc::SIGINT, handler);
        libc::signal(libc::SIGTERM, handler);
        // Under `nohup` the sweep is meant to outlive its terminal.
        if libc::signal(libc::SIGHUP, handler) == libc::SIG_IGN {
            libc::signal(libc::SIGHUP, libc::SIG_IGN);
        }
    }
}

pub fn has_come() -> bool {
    HAS_COME.load(Relaxed)
}
