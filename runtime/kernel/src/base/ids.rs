//! The names of hosts, processes, threads, tasks and pools.

use std::fmt;
use std::num::NonZeroU64;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::slab::Key;

/// Numbers the hosts of a run from 0, in the order in which they were added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub(crate) u32);

impl HostId {
    /// The hidden host of events and of [`shared`](crate::process::shared). It never goes down.
    pub const SHARED: HostId = HostId(0);
    /// Where the test's body runs.
    pub const TEST: HostId = HostId(1);

    /// The number.
    #[inline(always)]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// The host with this number, which should be below [`count`](crate::host::count).
    #[inline(always)]
    pub const fn from_index(index: usize) -> HostId {
        HostId(index as u32)
    }
}

/// One life of a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId {
    /// Where it runs.
    pub host: HostId,
    /// Counts the host's starts from 1.
    pub incarnation: u32,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// It was killed, and the machine goes on.
    Crash,
    /// The machine lost power.
    PowerCut,
    /// It exited with this code.
    Exit(i32),
    /// This signal ended it.
    Signal(i32),
}

impl End {
    /// What a Rust program exits with when its `main` panics.
    pub const PANIC_CODE: i32 = 101;
    /// That as an end.
    pub const PANIC: End = End::Exit(End::PANIC_CODE);

    /// What a parent would be told.
    pub fn status(self) -> ExitStatus {
        ExitStatus::from_raw(match self {
            End::Crash | End::PowerCut => libc::SIGKILL,
            End::Exit(code) => (code & 0xff) << 8,
            End::Signal(signal) => signal,
        })
    }

    /// Whether the process failed, and was not just stopped by one of the signals that ask for it.
    pub(crate) fn is_failure(self) -> bool {
        use libc::{SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
        let asked = [SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
        self.status().signal().map_or(!self.status().success(), |signal| !asked.contains(&signal))
    }
}

/// Numbers the threads of a run from 1. Events run as thread 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId(pub(crate) u64);

impl ThreadId {
    /// The number.
    pub fn get(self) -> u64 {
        self.0
    }
}

/// Numbers the tasks of a run from 1, in the order in which they were spawned.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(pub(crate) NonZeroU64);

impl TaskId {
    /// The number.
    #[inline(always)]
    pub fn get(self) -> u64 {
        self.0.get()
    }
}

/// As tokio's, which this is under the swap.
impl fmt::Debug for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Id({self})")
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Tells apart the runs of one process. It never affects a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SimId(pub(crate) u64);

// The tables name one another's entries by these, and so need not know one another.
pub(crate) enum OfTask {}
pub(crate) enum OfThread {}
pub(crate) enum OfPool {}
pub(crate) type TaskKey = Key<OfTask>;
pub(crate) type ThreadKey = Key<OfThread>;
pub(crate) type PoolKey = Key<OfPool>;

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            End::Crash => f.write_str("crashed"),
            End::PowerCut => f.write_str("power cut"),
            End::Exit(code) => write!(f, "exited with code {code}"),
            End::Signal(_) => write!(f, "exited with {}", self.status()),
        }
    }
}
