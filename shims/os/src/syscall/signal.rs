//! Sending signals. No simulated program can signal a real process.

use std::os::fd::RawFd;

use libc::{c_int, pid_t};
use sim_kernel::host;

use super::caller::{Caller, Outcome, real};
use crate::errno::{Errno, Result};
use crate::net::{Kind, Socket};
use crate::{fd, signal};

pub fn kill(_: Caller<'_>, target: pid_t, number: c_int) -> Outcome<()> {
    if !(0..=libc::SIGRTMAX()).contains(&number) {
        return Err(Errno::INVAL.into());
    }
    // A linked process is the whole of its process group.
    if target != 0 && target.saturating_abs() != crate::owner_pid() {
        return Err(Errno(libc::ESRCH).into());
    }
    if number != 0 {
        signal::send(host::current(), number);
    }
    Ok(())
}

#[cfg(target_arch = "x86_64")]
pub fn pause(_: Caller<'_>) -> Outcome {
    let never = sim_kernel::thread::block_on("ever, in `pause`", None, std::future::pending());
    never.ok_or(Errno(libc::EINTR).into())
}

/// Whether this `fcntl` duplicates a real Unix socket other than a standard stream.
///
/// Stock tokio's signal handler writes to a real pair that a static holds, and each runtime
/// watches a duplicate of its other end.
pub(super) fn copies_signal_socket(fd: RawFd, command: c_int) -> bool {
    let (mut domain, mut length) = (libc::AF_UNSPEC, size_of::<c_int>() as libc::socklen_t);
    let out = (&raw mut domain).cast();
    command == libc::F_DUPFD_CLOEXEC
        && (libc::STDERR_FILENO + 1..fd::FIRST).contains(&fd)
        // SAFETY: `length` is the size of `domain`.
        && real(|| unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_DOMAIN, out, &mut length) })
            .is_ok()
        && domain == libc::AF_UNIX
}

/// Stands in for that duplicate: a socket that is readable once a handler has run on this host.
pub(super) fn open_doorbell() -> Result<RawFd> {
    let [heard, rung] = Socket::pair(Kind::Stream, libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
    fd::get(rung).map(signal::add_doorbell).map(|()| heard)
}
