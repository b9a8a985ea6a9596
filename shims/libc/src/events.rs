//! The functions on descriptors whose arguments or results differ from their system call's.

use std::ffi::c_int;
use std::ptr;
use std::time::Duration;

use libc::{fd_set, nfds_t, pollfd, sigset_t, timespec, timeval};
use sim_os::clock::{finer, to_timespec};

use crate::real::door;
use crate::syscall::sys;

/// The size of a set of signals, to the kernel.
const SET_BYTES: usize = 8;

door! {
    fn poll(entries: *mut pollfd, count: nfds_t, millis: c_int) -> c_int {
        let timeout = u64::try_from(millis).ok().map(Duration::from_millis).map(to_timespec);
        // SAFETY: the caller gives that many entries.
        unsafe { ppoll(entries, count, timeout.as_ref(), ptr::null()) }
    }

    fn __poll_chk(entries: *mut pollfd, count: nfds_t, millis: c_int, room: usize) -> c_int
    where (count as usize <= room / size_of::<pollfd>()) {
        // SAFETY: the contract is that of `poll`.
        unsafe { poll(entries, count, millis) }
    }

    fn ppoll(entries: *mut pollfd, count: nfds_t, timeout: Option<&timespec>, mask: *const sigset_t) -> c_int {
        let mut left = timeout.copied();
        // SAFETY: the caller gives that many entries, and a mask or null.
        unsafe { sys!(SYS_ppoll(entries, count, or_null(&mut left), mask, SET_BYTES)) as c_int }
    }

    fn __ppoll_chk(entries: *mut pollfd, count: nfds_t, timeout: Option<&timespec>, mask: *const sigset_t, room: usize) -> c_int
    where (count as usize <= room / size_of::<pollfd>()) {
        // SAFETY: the contract is that of `ppoll`.
        unsafe { ppoll(entries, count, timeout, mask) }
    }

    fn select(count: c_int, read: *mut fd_set, write: *mut fd_set, except: *mut fd_set, timeout: Option<&mut timeval>) -> c_int {
        let mut left = timeout.as_deref().copied().map(finer);
        // SAFETY: the sets are the caller's.
        let ready = unsafe { sys!(SYS_pselect6(count, read, write, except, or_null(&mut left))) };
        if let Some((timeout, left)) = timeout.zip(left) {
            *timeout = timeval { tv_sec: left.tv_sec, tv_usec: left.tv_nsec / 1000 };
        }
        ready as c_int
    }

    fn pselect(
        count: c_int,
        read: *mut fd_set,
        write: *mut fd_set,
        except: *mut fd_set,
        timeout: Option<&timespec>,
        mask: *const sigset_t,
    ) -> c_int {
        let (mut left, mask) = (timeout.copied(), [mask as usize, SET_BYTES]);
        // SAFETY: the sets and the mask are the caller's.
        unsafe { sys!(SYS_pselect6(count, read, write, except, or_null(&mut left), &raw const mask)) as c_int }
    }

    fn dup2(fd: c_int, target: c_int) -> c_int {
        // SAFETY: neither takes a pointer.
        match unsafe { if fd == target { sys!(SYS_fcntl(fd, libc::F_GETFD)) } else { sys!(SYS_dup3(fd, target)) } } {
            -1 => -1,
            _ => target,
        }
    }

    fn eventfd_read(fd: c_int, count: *mut u64) -> c_int {
        // SAFETY: the caller gives room for a count.
        unsafe { sys!(SYS_read(fd, count, size_of::<u64>())) }.min(0) as c_int
    }

    fn eventfd_write(fd: c_int, count: u64) -> c_int {
        // SAFETY: the count is a local.
        unsafe { sys!(SYS_write(fd, &raw const count, size_of::<u64>())) }.min(0) as c_int
    }
}

fn or_null<T>(value: &mut Option<T>) -> *mut T {
    value.as_mut().map_or(ptr::null_mut(), ptr::from_mut)
}
