//! Linux's error numbers.

use std::{fmt, io};

/// The result of a simulated system call.
pub type Result<T> = std::result::Result<T, Errno>;

/// An error number, such as `Errno(libc::EAGAIN)`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Errno(pub libc::c_int);

impl Errno {
    /// The call would have to wait.
    pub const AGAIN: Self = Self(libc::EAGAIN);
    /// The descriptor is not open.
    pub const BADF: Self = Self(libc::EBADF);
    /// An address is out of the caller's reach.
    pub const FAULT: Self = Self(libc::EFAULT);
    /// An argument makes no sense.
    pub const INVAL: Self = Self(libc::EINVAL);
    /// A signal has ended the wait.
    pub const INTR: Self = Self(libc::EINTR);
    /// `ERESTARTSYS`, which only a traced caller gets: `EINTR` if the signal runs a handler
    /// without `SA_RESTART`, and otherwise the call is to be made again.
    pub const RESTART: Self = Self(512);
}

/// Whether a wait goes on after a signal's handler has run. `signal(7)` says which does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    /// It gives `EINTR`.
    Never,
    /// If the handler has `SA_RESTART`.
    IfAsked,
    /// As the locks of POSIX threads do.
    Always,
}

impl From<Errno> for libc::c_int {
    fn from(errno: Errno) -> Self {
        errno.0
    }
}

impl From<Errno> for io::Error {
    fn from(errno: Errno) -> Self {
        Self::from_raw_os_error(errno.0)
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        io::Error::from(*self).fmt(f)
    }
}

impl fmt::Debug for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Errno {}
