//! `poll` and `select`.
//!
//! Real descriptors are looked at once, without waiting, because the simulation cannot wait in
//! real time. Only a wait without end on nothing but real descriptors is passed through.

use std::ffi::c_int;
use std::time::Duration;

use libc::{fd_set, nfds_t, pollfd, sigset_t, size_t, timespec, timeval};
use sim_kernel::thread;
use sim_os::fd::{self, Errno, PollEntry, Result, Wait, is_simulated};

use super::slices;
use crate::real::{answer, door, refuse};

door! {
    fn poll(entries: *mut pollfd, count: nfds_t, millis: c_int) -> c_int {
        let timeout = u64::try_from(millis).ok().map(Duration::from_millis);
        // SAFETY: the caller gives that many entries.
        answer(unsafe { poll_mixed(entries, count, timeout) })
    }

    fn __poll_chk(entries: *mut pollfd, count: nfds_t, millis: c_int, room: size_t) -> c_int
    where (count as usize <= room / size_of::<pollfd>()) {
        // SAFETY: the contract is that of `poll`.
        unsafe { poll(entries, count, millis) }
    }

    fn ppoll(
        entries: *mut pollfd,
        count: nfds_t,
        timeout: *const timespec,
        _signals: *const sigset_t,
    ) -> c_int {
        // SAFETY: the caller gives that many entries, and a timeout or null.
        answer(unsafe { read_timeout(timeout).and_then(|t| poll_mixed(entries, count, t)) })
    }

    /// No simulated descriptor fits in an `fd_set`, so this is at most a sleep.
    fn select(
        count: c_int,
        read: *mut fd_set,
        write: *mut fd_set,
        except: *mut fd_set,
        timeout: *mut timeval,
    ) -> c_int where (!timeout.is_null() || count == 0) {
        // SAFETY: the caller gives a timeout or null.
        let Some(left) = (unsafe { timeout.as_mut() }) else { return wait_for_ever() };
        let limit = timespec { tv_sec: left.tv_sec, tv_nsec: left.tv_usec.saturating_mul(1000) };
        // SAFETY: the sets are the caller's.
        let ready = unsafe { pselect(count, read, write, except, &limit, std::ptr::null()) };
        if ready == 0 {
            *left = timeval { tv_sec: 0, tv_usec: 0 };
        }
        ready
    }

    fn pselect(
        count: c_int,
        read: *mut fd_set,
        write: *mut fd_set,
        except: *mut fd_set,
        timeout: *const timespec,
        signals: *const sigset_t,
    ) -> c_int where (!timeout.is_null() || count == 0) {
        // SAFETY: the caller gives a timeout or null.
        let timeout = match unsafe { read_timeout(timeout) } {
            Ok(Some(timeout)) => timeout,
            Ok(None) => return wait_for_ever(),
            Err(_) => return refuse(Errno::INVAL),
        };
        let at_once = timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the sets and the mask are the caller's.
        let ready = unsafe { pselect::real(count, read, write, except, &at_once, signals) };
        if ready == 0 {
            thread::sleep(timeout);
        }
        ready
    }
}

fn wait_for_ever() -> c_int {
    thread::block_on("ever, in `select`", None, std::future::pending()).unwrap_or(-1)
}

/// # Safety
///
/// `timeout` must be null or valid.
unsafe fn read_timeout(timeout: *const timespec) -> Result<Option<Duration>> {
    // SAFETY: as the caller promises.
    (!timeout.is_null()).then(|| unsafe { crate::time::duration(timeout) }).transpose()
}

/// # Safety
///
/// `entries` must hold `count` entries.
unsafe fn poll_mixed(
    entries: *mut pollfd,
    count: nfds_t,
    timeout: Option<Duration>,
) -> Result<c_int> {
    // SAFETY: as the caller promises, and `PollEntry` has the layout of `pollfd`.
    let entries = unsafe { slices::array_mut(entries.cast::<PollEntry>(), count as usize)? };
    let is_endless = timeout.is_none() && !entries.iter().any(|entry| is_simulated(entry.fd));
    let mut real = 0;
    if entries.iter().any(|entry| (0..fd::FIRST).contains(&entry.fd)) {
        // Linux marks the simulated entries invalid, and they are overwritten below.
        // SAFETY: `entries` holds `count` entries.
        unsafe { poll::real(entries.as_mut_ptr().cast(), count, -c_int::from(is_endless)) };
        real = entries.iter().filter(|e| !is_simulated(e.fd) && !e.ready.is_empty()).count();
    } else {
        entries.iter_mut().for_each(|entry| entry.ready = fd::Ready::NONE);
    }
    let wait = if real > 0 { Wait::Never } else { Wait::at_most(timeout) };
    Ok((real + fd::poll(entries, wait)) as c_int)
}
