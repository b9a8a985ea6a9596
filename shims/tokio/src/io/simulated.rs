//! Watching a simulated descriptor.

use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use sim_os::fd::{self, Readiness, WatchKey};

/// Fails as adding the descriptor to an epoll set would.
pub(super) fn check(raw: RawFd) -> io::Result<()> {
    match fd::get(raw)?.description().readiness() {
        Some(_) => Ok(()),
        None => Err(io::Error::from_raw_os_error(libc::EPERM)),
    }
}

/// Gives `f` the descriptor's readiness, unless it has been closed or its simulation is over.
#[inline]
pub(super) fn with_readiness<R>(raw: RawFd, f: impl FnOnce(&Readiness) -> R) -> Option<R> {
    if !sim_kernel::inside() {
        return None;
    }
    fd::get(raw).ok()?.description().readiness().map(f)
}

/// A key that nobody else has. It is odd, where those made of addresses are even.
pub(super) fn new_key() -> WatchKey {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    WatchKey(NEXT.fetch_add(2, Relaxed))
}
