//! Watching a descriptor of the real system, such as a FIFO or a terminal.
//!
//! Only the ambient simulation hears from the real kernel. Any other asks from time to time.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::task::Waker;
use std::time::Duration;

use sim_kernel::{ambient, event};
use sim_os::fd::{self, Ready, WatchKey};

const SOONEST: Duration = Duration::from_millis(1);
const LATEST: Duration = Duration::from_secs(1);

/// Fails as adding the descriptor to an epoll set would.
pub(super) fn check(raw: RawFd) -> io::Result<()> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `status` has room for the answer.
    if sim_kernel::outside(|| unsafe { libc::fstat(raw, status.as_mut_ptr()) }) != 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the call succeeded, so it filled `status` in.
    match unsafe { status.assume_init() }.st_mode & libc::S_IFMT {
        libc::S_IFREG | libc::S_IFDIR => Err(io::Error::from_raw_os_error(libc::EPERM)),
        _ => Ok(()),
    }
}

/// The events that hold now.
pub(super) fn level(raw: RawFd, interest: Ready) -> Ready {
    let mut entry = libc::pollfd { fd: raw, events: interest.bits().cast_signed(), revents: 0 };
    // SAFETY: `entry` is an array of one.
    sim_kernel::outside(|| unsafe { libc::poll(&raw mut entry, 1, 0) });
    Ready::from_bits_retain(entry.revents.cast_unsigned())
}

/// Has `waker` ask again about `interest`, which it has asked about `misses` times in vain.
pub(super) fn watch(raw: RawFd, interest: Ready, (key, waker): (WatchKey, &Waker), misses: u32) {
    // An error that the waiter does not care for would end each wait at once.
    if ambient::is_current() && !level(raw, interest).intersects(Ready::ERR | Ready::HUP) {
        return ambient::watch(raw, key.0, interest.bits().cast_signed(), waker);
    }
    let waker = waker.clone();
    event::schedule((SOONEST * misses).clamp(SOONEST, LATEST), move || waker.wake());
}

/// Ends a [`watch`]. Any descriptor may be given.
#[inline]
pub(super) fn unwatch(raw: RawFd, key: WatchKey) {
    if (0..fd::FIRST).contains(&raw) {
        ambient::unwatch(raw, key.0);
    }
}
