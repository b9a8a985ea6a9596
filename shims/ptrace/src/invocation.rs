//! What to run, and how.

use std::ffi::CString;
use std::ops::RangeInclusive;
use std::os::fd::RawFd;

use libc::{c_int, mode_t, pid_t};

/// Where glibc looks for a program if there is no `PATH`.
pub const DEFAULT_PATH: &[u8] = b"/bin:/usr/bin";

/// The arguments of `execve`.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// The file to run.
    pub path: CString,
    /// Its arguments, from its own name on.
    pub arguments: Vec<CString>,
    /// Its variables, each as `NAME=value`.
    pub environment: Vec<CString>,
}

/// The arguments of `posix_spawn`.
#[derive(Clone, Debug, Default)]
pub struct Spawn {
    /// What the child runs.
    pub invocation: Invocation,
    /// The folders in which to look for a bare name, as in `PATH`.
    pub search: Option<Vec<u8>>,
    /// What the child does first.
    pub steps: Vec<Step>,
}

/// Something that a child does before it runs its program.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the fields are the arguments of the calls")]
pub enum Step {
    /// Gives this set of signals their default actions.
    Default(u64),
    /// Blocks this set of signals, and no others.
    Mask(u64),
    /// `setsid`.
    StartSession,
    /// `setpgid`.
    JoinGroup(pid_t),
    /// `dup2`.
    Duplicate { from: RawFd, to: RawFd },
    /// `close_range`.
    Close(RangeInclusive<RawFd>),
    /// `open`, as this descriptor.
    Open { fd: RawFd, path: CString, flags: c_int, mode: mode_t },
    /// `chdir`.
    Enter(CString),
    /// `fchdir`.
    EnterOpen(RawFd),
}
