//! Waiting for the real machine: for a descriptor to be ready, or for a call to return.
//!
//! Only one simulated thread runs at a time, so none may block in the real kernel. The loop does
//! that for all of them, in [`listen`].

use std::collections::BTreeMap;
use std::ffi::c_short;
use std::os::fd::RawFd;
use std::ptr;
use std::sync::{LazyLock, Mutex};
use std::task::Waker;
use std::time::Duration;

use futures_channel::oneshot;

use super::{pace, real_time};
use crate::{clock, outside, thread};

struct Watch {
    events: c_short,
    waker: Waker,
}

struct Waits {
    /// By descriptor and the watcher's key.
    watches: BTreeMap<(RawFd, usize), Watch>,
    /// How many calls are being made [`aside`].
    calls: usize,
    /// Whether a wait has begun since the loop last asked.
    is_fresh: bool,
}

static WAITS: Mutex<Waits> =
    Mutex::new(Waits { watches: BTreeMap::new(), calls: 0, is_fresh: false });

/// Ends a [`listen`] from another thread.
static DOORBELL: LazyLock<RawFd> = LazyLock::new(|| {
    // SAFETY: it takes no pointer.
    let fd = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
    assert!(fd >= 0, "could not open an eventfd: {}", std::io::Error::last_os_error());
    fd
});

/// Wakers may run any code, so `edit` returns those that it removes.
fn waits<R>(edit: impl FnOnce(&mut Waits) -> R) -> R {
    outside(|| edit(&mut WAITS.lock().unwrap()))
}

/// Wakes `waker` once, when the real descriptor `fd` has one of `poll`'s `events`, an error or a
/// hang-up. It replaces an earlier watch with the same `key`.
pub fn watch(fd: RawFd, key: usize, events: c_short, waker: &Waker) {
    let watch = Watch { events, waker: waker.clone() };
    waits(|waits| {
        let replaced = waits.watches.insert((fd, key), watch);
        waits.is_fresh |= replaced.is_none();
        replaced
    });
}

/// Ends a [`watch`]. Works anywhere.
pub fn unwatch(fd: RawFd, key: usize) {
    let removed = waits(|waits| waits.watches.remove(&(fd, key)));
    // A descriptor that the loop is polling stays open even if it is closed.
    if removed.is_some() && !super::is_current() {
        ring();
    }
}

/// Wakes all who [`watch`] `fd`, ready or not. Works anywhere.
pub fn wake_watchers(fd: RawFd) {
    waits(|waits| waits.take(fd, libc::POLLERR)).into_iter().for_each(Waker::wake);
}

/// Makes `call`, which may block, on a real thread, and blocks only the calling simulated one.
pub fn aside<R: Send>(call: impl FnOnce() -> R + Send) -> R {
    let began = clock::now();
    waits(|waits| (waits.calls, waits.is_fresh) = (waits.calls + 1, true));
    assert!(thread::current().get() != 0, "an event cannot wait for the real system");
    let (returned, has_returned) = oneshot::channel::<()>();
    let job = move || {
        let (_returned, began_really) = (returned, real_time());
        let result = call();
        // A call that timed out must be seen to have taken that long.
        pace::jump_to(began + (real_time() - began_really));
        result
    };
    // SAFETY: the thread is joined below. A simulated thread that dies first keeps its stack.
    let helper = outside(|| unsafe { std::thread::Builder::new().spawn_unchecked(job) });
    thread::block_on("a call to the real system", None, has_returned);
    let helper = helper.expect("could not start a real thread");
    let result = outside(|| helper.join()).expect("a system call does not panic");
    waits(|waits| waits.calls -= 1);
    result
}

pub(super) fn ring() {
    // SAFETY: it takes no pointer.
    outside(|| unsafe { libc::eventfd_write(*DOORBELL, 1) });
}

/// Whether anybody waits for the machine.
pub(super) fn is_awaited() -> bool {
    waits(|waits| waits.calls > 0 || !waits.watches.is_empty())
}

/// Whether a wait has begun since the last call.
pub(super) fn has_fresh_waits() -> bool {
    waits(|waits| std::mem::take(&mut waits.is_fresh))
}

/// Blocks the real thread until something happens, and returns the watchers to wake for it, or
/// `None` if nothing did within `timeout`.
pub(super) fn listen(timeout: Duration) -> Option<Vec<Waker>> {
    outside(|| {
        let mut entries = waits(Waits::entries);
        let timeout = libc::timespec {
            tv_sec: timeout.as_secs().min(i32::MAX as u64) as libc::time_t,
            tv_nsec: timeout.subsec_nanos().into(),
        };
        let count = entries.len() as libc::nfds_t;
        // SAFETY: there are `count` entries.
        if unsafe { libc::ppoll(entries.as_mut_ptr(), count, &timeout, ptr::null()) } == 0 {
            return None;
        }
        if entries[0].revents != 0 {
            // SAFETY: there is room for the count.
            unsafe { libc::eventfd_read(*DOORBELL, &mut 0) };
        }
        let ready = entries[1..].iter().filter(|entry| entry.revents != 0);
        Some(waits(|waits| ready.flat_map(|entry| waits.take(entry.fd, entry.revents)).collect()))
    })
}

impl Waits {
    /// The doorbell, and then each watched descriptor once.
    fn entries(&mut self) -> Vec<libc::pollfd> {
        let mut entries = vec![libc::pollfd { fd: *DOORBELL, events: libc::POLLIN, revents: 0 }];
        for (&(fd, _), &Watch { events, .. }) in &self.watches {
            match entries.last_mut() {
                Some(last) if last.fd == fd => last.events |= events,
                _ => entries.push(libc::pollfd { fd, events, revents: 0 }),
            }
        }
        entries
    }

    /// Ends the watches of `fd` that `happened` concerns.
    fn take(&mut self, fd: RawFd, happened: c_short) -> Vec<Waker> {
        const ALWAYS: c_short = libc::POLLERR | libc::POLLHUP | libc::POLLNVAL;
        let concerned = |_: &_, watch: &mut Watch| (watch.events | ALWAYS) & happened != 0;
        let ended = self.watches.extract_if((fd, 0)..=(fd, usize::MAX), concerned);
        ended.map(|(_, watch)| watch.waker).collect()
    }
}
